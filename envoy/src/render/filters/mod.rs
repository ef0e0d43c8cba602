//! The HTTP filters: what every listener has, and how a rule turns one on.
//!
//! Envoy ignores a route's settings for a filter that the connection lacks, and drains a listener's connections when
//! its filters change. Those connections still use the new route table. So every listener has all filters from the
//! start, disabled: a new policy changes only the table, and holds on every open connection, draining or not.
//!
//! A request passes the filters in this order:
//!
//! 1. Only from a trusted proxy: `forwarded`, and then the source ranges of the load balancer.
//! 2. `routed_path` and `spellings` route the request again, so they come before all that depend on the rule.
//! 3. The filters of a rule, as listed in `rule_filters!` below. That of sessions has a script before it.
//! 4. `each_request`, `own_connection` and `sent_path`.
//! 5. The script and the slot of [the policies](super::policies). They see the path as it was sent, and nothing routes
//!    a request again once they have changed its headers. A new filter belongs in the slot, since a route can fill
//!    that on the connections that an earlier release accepted.
//! 6. The router.
//!
//! Envoy decides which disabled filters a request gets by the first route that it finds. So a request that may move to
//! another rule gets all of the rules' filters, each of which then reads its settings from the final route.

mod cors;
pub mod persistence;
pub mod script;
pub mod sign_in;
mod source_ranges;

use std::sync::LazyLock;

use envoy_types::pb::envoy::config::core::v3::Metadata;
use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::Composite;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::{Any, value};
use fairlead_proto::{Cors, Match, Rule, SourceRanges};
use prost::Message;

use super::policies;
use super::wire::{any, metadata, one_field};
use crate::resolved::{Filter, Sessions};

/// The filter that writes a request's path in a plain spelling. A virtual host with a guard turns it on.
pub const SPELLINGS: &str = "spellings";
const ROUTED_PATH: &str = "routed_path";
const SENT_PATH: &str = "sent_path";

/// The protocols that every rule lets a request upgrade to: those of browsers, kubectl, Docker and Tailscale. Envoy has
/// no wildcard here, and one would let in protocols that carry requests past the rules.
pub const UPGRADES: [&str; 5] = ["websocket", "spdy/3.1", "tcp", "derp", "tailscale-control-protocol"];

/// The settings of one kind of filter, which a rule turns on.
trait RuleFilter {
    /// The name under which listeners have the filter.
    const NAME: &str;

    /// The filter as every listener has it. It must not depend on any tenant, since a change drains connections.
    /// It must let a request pass whose route has no settings for it.
    fn on_listener() -> Any;

    /// The settings that turn the filter on for one Envoy route.
    fn on_route(&self) -> Any;

    /// A route for requests that the filter must see although `matched` does not take them.
    fn extra_route(&self, _rule: &Rule, _matched: &Match) -> Option<Route> {
        None
    }

    /// The regular expressions that the filter can try on one request, which count towards the route's budget.
    fn expressions(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One list gives the listeners their filters and the rules their settings, so no rule can name a missing filter.
macro_rules! rule_filters {
    ($($variant:ident($settings:ty),)+) => {
        fn disabled_rule_filters() -> Vec<(&'static str, Any)> {
            vec![$((<$settings>::NAME, <$settings>::on_listener())),+]
        }

        impl Filter<'_> {
            /// The filter's place in the order in which a request passes a rule's filters.
            pub fn position(&self) -> usize {
                [$(matches!(self, Self::$variant(_))),+].into_iter().take_while(|is_it| !is_it).count()
            }

            fn on_route(&self) -> (&'static str, Any) {
                match self { $(Self::$variant(settings) => (<$settings>::NAME, settings.on_route()),)+ }
            }

            pub(super) fn extra_route(&self, rule: &Rule, matched: &Match) -> Option<Route> {
                match self { $(Self::$variant(settings) => settings.extra_route(rule, matched),)+ }
            }

            pub(super) fn expressions(&self) -> Vec<String> {
                match self { $(Self::$variant(settings) => settings.expressions(),)+ }
            }
        }
    };
}

rule_filters! {
    // A client that is kept out must learn nothing of the rule, so this comes first.
    SourceRanges(SourceRanges),
    // A preflight request has no credentials, so this comes before any filter that asks for them.
    Cors(Cors),
    // It refuses nothing, and only names the pod for the router.
    Sessions(Sessions<'_>),
}

/// The names of the filters that a request needs if it is routed again by another path.
pub fn for_another_path() -> impl Iterator<Item = &'static str> {
    of_rules().map(|(name, _)| name).chain([ROUTED_PATH, SENT_PATH, policies::SCRIPT, policies::SLOT])
}

/// The metadata that tells `sent_path.lua` the further `protocols` of a route, if it has any.
pub fn further_upgrades(protocols: &[String]) -> Option<Metadata> {
    (!protocols.is_empty()).then(|| {
        let listed = value::Kind::StringValue(protocols.join(" ").to_ascii_lowercase());
        metadata(SENT_PATH, one_field("upgrades", listed))
    })
}

/// The filters that rules turn on.
fn of_rules() -> impl Iterator<Item = (&'static str, Any)> {
    let mut filters = disabled_rule_filters();
    let sessions = filters.iter().take_while(|(name, _)| *name != Sessions::NAME).count();
    filters.insert(sessions, script(persistence::SCRIPT, include_str!("persistence.lua")));
    filters.into_iter()
}

/// The filters for the requests that clients send themselves, in order.
pub static DIRECT: LazyLock<Vec<HttpFilter>> = LazyLock::new(|| in_order(true));

/// The filters for the requests of a trusted proxy, whose clients must be within all of `ranges`.
pub fn proxied<'a>(ranges: impl Iterator<Item = &'a SourceRanges>) -> Vec<HttpFilter> {
    let forwarded = filter(script("forwarded", include_str!("forwarded.lua")), false);
    let guards = ranges.map(|ranges| filter(("balancer_ranges", any(&source_ranges::admitting(ranges))), false));
    [forwarded].into_iter().chain(guards).chain(in_order(false)).collect()
}

fn in_order(rule_filters_are_disabled: bool) -> Vec<HttpFilter> {
    const EACH_REQUEST: &str = concat!(
        include_str!("recent.lua"),
        include_str!("sign_in.lua"),
        include_str!("repeatable.lua"),
        include_str!("unsound.lua"),
        include_str!("each_request.lua"),
    );
    let sent_path = format!("local UPGRADES = \"{}\"\n{}", UPGRADES.join(" "), include_str!("sent_path.lua"));
    let before = [
        filter(script(ROUTED_PATH, include_str!("routed_path.lua")), true),
        filter(script(SPELLINGS, concat!(include_str!("address.lua"), include_str!("spellings.lua"))), true),
    ];
    let after = [
        filter(script("each_request", EACH_REQUEST), false),
        filter(("own_connection", sign_in::own_connection()), false),
        filter(script(SENT_PATH, &sent_path), true),
        HttpFilter {
            name: policies::SCRIPT.into(),
            config_type: Some(http_filter::ConfigType::ConfigDiscovery(policies::script_on_listener())),
            disabled: rule_filters_are_disabled,
            ..Default::default()
        },
        filter((policies::SLOT, any(&Composite::default())), rule_filters_are_disabled),
        filter(("router", any(&Router { suppress_envoy_headers: true, ..Default::default() })), false),
    ];
    before.into_iter().chain(of_rules().map(|one| filter(one, rule_filters_are_disabled))).chain(after).collect()
}

fn script<'a>(name: &'a str, source: &str) -> (&'a str, Any) {
    (name, script::filter(name, source))
}

pub fn filter((name, config): (&str, Any), disabled: bool) -> HttpFilter {
    let config_type = Some(http_filter::ConfigType::TypedConfig(config));
    HttpFilter { name: name.into(), config_type, disabled, ..Default::default() }
}

/// What to join to each Envoy route of a rule with `filters`. They form a map, so each is encoded alone to fix the order.
pub fn encoded(filters: &[Filter]) -> Vec<u8> {
    let route = |(name, config): (&str, Any)| Route {
        typed_per_filter_config: [(name.into(), config)].into(),
        ..Default::default()
    };
    filters.iter().flat_map(|filter| route(filter.on_route()).encode_to_vec()).collect()
}
