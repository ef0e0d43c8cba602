//! Every listener has all filters from the start, so a rule can turn one on under open connections.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::rbac::v3 as rbac;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{CompositePerRoute, ExecuteFilterAction};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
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
