//! Every listener has all filters from the start, so a rule can turn one on under open connections.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::Action;
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::listener::v3::filter::ConfigType;
use envoy_types::pb::envoy::config::rbac::v3 as rbac;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{CompositePerRoute, ExecuteFilterAction};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation;
use envoy_types::pb::google::protobuf::Any;
use envoy_types::pb::xds::core::v3 as xds;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{OnMatch, on_match};
use fairlead_envoy::{Kind, Resource};
use prost::{Message, Name};

use super::rig::Rig;
use super::rig::client::{Client, ask};
use super::rig::gateway::{Gateway, under};

const DRAINING: &str = "listener_manager_total_filter_chains_draining";
const ELSEWHERE: &str = "{sourceRanges: {cidrs: [192.0.2.0/24]}}";
const ANY_ORIGIN: &str = "{cors: {origins: ['*'], methods: [GET]}}";
const PREFLIGHT: &str = "OPTIONS /x|origin: https://shop.example|access-control-request-method: GET";

fn set_filters(gateway: &mut Gateway, filters: &str) {
    gateway.routes.clear();
    gateway.rules(&[&format!("shares: @a, filters: [{filters}]")]);
}

/// A gateway with one rule and no filter, and a connection that has had an answer.
async fn connected(rig: &Rig) -> (Gateway, Client) {
    let mut gateway = Gateway::http("a").await;
    set_filters(&mut gateway, "");
    rig.serve(&gateway).await;
    let mut client = Client::plain(gateway.port()).await;
    assert_eq!(client.ask("GET /").await.unwrap().outcome(), "a");
    (gateway, client)
}

#[tokio::test]
async fn a_new_filter_holds_on_an_open_connection_and_drains_none() {
    let rig = Rig::start().await;
    let (mut gateway, mut client) = connected(&rig).await;
    // Envoy answers the preflight itself, so no backend names itself in that answer.
    let cases = [(ANY_ORIGIN, PREFLIGHT, ["", "https://shop.example"]), (ELSEWHERE, "GET /", ["403", ""])];
    for (filters, request, expected) in cases {
        set_filters(&mut gateway, filters);
        rig.serve(&gateway).await;
        let answer = client.ask(request).await.unwrap();
        assert_eq!([answer.outcome(), answer.header("access-control-allow-origin")], expected);
        assert_eq!(rig.stat(DRAINING, "").await, 0);
    }
}

#[tokio::test]
async fn a_new_filter_holds_on_a_connection_that_is_draining() {
    let rig = Rig::start().await;
    let (mut gateway, mut client) = connected(&rig).await;
    gateway.listener().idle_timeout_seconds = 77;
    rig.serve(&gateway).await;
    set_filters(&mut gateway, ELSEWHERE);
    rig.serve(&gateway).await;
    assert_ne!(rig.stat(DRAINING, "").await, 0);
    assert_eq!(client.ask("GET /").await.unwrap().outcome(), "403");
}

#[tokio::test]
async fn source_ranges_come_before_cors_however_the_rule_lists_them() {
    let rig = Rig::start().await;
    let (mut gateway, _) = connected(&rig).await;
    set_filters(&mut gateway, &format!("{ANY_ORIGIN}, {ELSEWHERE}"));
    rig.serve(&gateway).await;
    let answer = ask(gateway.port(), PREFLIGHT).await;
    assert_eq!([answer.outcome(), answer.header("access-control-allow-origin")], ["403", ""]);
}

#[tokio::test]
async fn an_unknown_filter_closes_its_rule_alone_and_no_request_falls_to_a_wider_one() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    gateway.rules(&[&under("/admin", "shares: @a, filters: [{fromALaterRelease: {}}]"), "shares: @b"]);
    rig.serve(&gateway).await;
    gateway.expect(&[("GET /admin/x", "403"), ("GET /Admin", "403"), ("GET /shop", "b")]).await;
}

#[tokio::test]
async fn a_route_can_fill_the_slot_for_later_filters_on_an_open_connection() {
    fn any<M: Name>(message: M) -> Any {
        Any { type_url: M::type_url(), value: message.encode_to_vec() }
    }
    let rig = Rig::start().await;
    let (gateway, mut client) = connected(&rig).await;
    let admits_nobody = any(Rbac { rules: Some(rbac::Rbac::default()), ..Default::default() });
    let typed_config = Some(TypedExtensionConfig { name: "new".into(), typed_config: Some(admits_nobody) });
    let run = Some(any(ExecuteFilterAction { typed_config, ..Default::default() }));
    let action = on_match::OnMatch::Action(xds::TypedExtensionConfig { name: "run".into(), typed_config: run });
    let on_no_match = Some(OnMatch { on_match: Some(action), ..Default::default() }.into());
    let slot = any(CompositePerRoute { matcher: Some(Matcher { matcher_type: None, on_no_match }) });

    let mut resources = gateway.render();
    let resource = resources.iter_mut().find(|resource| resource.kind() == Kind::Routes).unwrap();
    let mut table = RouteConfiguration::decode(resource.bytes()).unwrap();
    table.virtual_hosts[0].routes[1].typed_per_filter_config.insert("per_route".into(), slot);
    *resource = Resource::new(Kind::Routes, resource.name(), &table);
    assert_eq!(rig.set("east/edge", resources).await.rejected, [].into());
    for request in ["GET /", "GET //routed/again"] {
        assert_eq!(client.ask(request).await.unwrap().outcome(), "403");
    }
}

/// 0.1.0 had no filters for policies, and ended this header in a colon alone.
#[tokio::test]
async fn a_filter_chain_of_the_first_release_serves_no_rule_that_asks_for_a_proof() {
    fn as_in_the_first_release(listener: &mut Listener) {
        for filter in listener.filter_chains.iter_mut().flat_map(|chain| &mut chain.filters) {
            let Some(ConfigType::TypedConfig(config)) = &mut filter.config_type else { continue };
            if config.type_url != HttpConnectionManager::type_url() {
                continue;
            }
            let mut manager = HttpConnectionManager::decode(&*config.value).unwrap();
            let early = manager.early_header_mutation_extensions[0].typed_config.as_mut().unwrap();
            let mut mutation = HeaderMutation::decode(&*early.value).unwrap();
            let written = mutation.mutations.iter_mut().filter_map(|it| match &mut it.action {
                Some(Action::Append(option)) => option.header.as_mut(),
                _ => None,
            });
            written.filter(|it| it.key == "x-fairlead-host").for_each(|it| assert_eq!(it.value.pop(), Some('+')));
            early.value = mutation.encode_to_vec();
            config.value = manager.encode_to_vec();
        }
    }
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    let asks_b = "shares: @a, filters: [{externalAuth: {destination: $b}}]";
    gateway.rules(&[&under("/admin", asks_b), "shares: @a"]);
    rig.serve(&gateway).await;
    gateway.expect(&[("GET /admin", "a"), ("GET /", "a")]).await;

    let mut resources = gateway.render();
    let resource = resources.iter_mut().find(|resource| resource.kind() == Kind::Listener).unwrap();
    let mut listener = Listener::decode(resource.bytes()).unwrap();
    as_in_the_first_release(&mut listener);
    *resource = Resource::new(Kind::Listener, resource.name(), &listener);
    assert_eq!(rig.set("east/edge", resources).await.rejected, [].into());
    gateway.expect(&[("GET /admin", "503"), ("GET /", "a")]).await;
}
