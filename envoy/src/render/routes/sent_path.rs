//! Lets a path reach the backend as it was sent, while rules match it as servers read it.
//!
//! Rules read `//api//x` as `/api/x`. And `/public/..%2Fadmin` is `/admin` to a server that decodes slashes, so a rule
//! for `/public` must not take it. Envoy can only change such paths for the backend too. So the first route of each
//! virtual host takes them and turns on `filters/routed_path.lua`, which has Envoy route the request again. Just before
//! the router, `filters/sent_path.lua` puts the path back. Other requests run neither script.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{FilterConfig, Route, RouteAction, RouteMatch};
use envoy_types::pb::google::protobuf::Any;
use prost::Message;

use super::action;
use super::condition::is_absent;
use crate::render::wire::{any, regex};
use crate::render::{NO_CLUSTER, filters};

/// The path and query as they were sent. The header does not leave Envoy.
pub const HEADER: &str = "x-fairlead-sent-path";

/// The first route, encoded. Envoy judges an upgrade by it, so it allows the `upgrades` of every rule that may follow.
/// `filters/sent_path.lua` then refuses those that the final rule lacks.
pub fn first_route(upgrades: &BTreeSet<&String>) -> Vec<u8> {
    let matched = RouteMatch {
        path_specifier: Some(PathSpecifier::SafeRegex(regex(r"\C*(?://|\.\.)\C*"))),
        headers: vec![is_absent(HEADER)],
        ..Default::default()
    };
    // The request stays on this route only if the script fails.
    let nowhere = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(NO_CLUSTER.into())),
        upgrade_configs: action::upgrades(upgrades.iter().copied()),
        ..Default::default()
    };
    let route = Route { r#match: Some(matched), action: Some(Action::Route(nowhere)), ..Default::default() };
    [&route.encode_to_vec()[..], &ENABLE].concat()
}

/// What to join to a route to turn the scripts on. The filters form a map, so each is encoded alone to fix the order.
static ENABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let enabled = any(&FilterConfig { config: Some(Any::default()), ..Default::default() });
    let enable =
        |name: &str| Route { typed_per_filter_config: [(name.into(), enabled.clone())].into(), ..Default::default() };
    filters::for_another_path().flat_map(|name| enable(name).encode_to_vec()).collect()
});
