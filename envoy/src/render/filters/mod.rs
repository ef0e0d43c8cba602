//! The HTTP filters: what every listener has, and how a rule turns one on.
//!
//! Envoy ignores a route's settings for a filter that the connection lacks, and drains a listener's connections when
//! its filters change. Those connections still use the new route table. So every listener has all filters from the
//! start, disabled: a new policy changes only the table, and holds on every open connection, draining or not.
//!
//! A request passes the filters in this order:
//!
//! 1. `spellings` routes the request again, so it comes before all that depend on which rule was chosen.
//! 2. The filters of a rule, as listed in `rule_filters!` below.
//! 3. `later` is an empty slot. A later release puts its new filters there, since a route can fill the slot on the
//!    connections that an earlier release accepted.
//! 4. `sign_in` and `own_connection` act only on requests that will be forwarded.
//! 5. The router.

mod cors;
mod script;
pub mod sign_in;
mod source_ranges;

use std::sync::LazyLock;

use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::extensions::filters::http::filter_chain::v3::FilterChainConfig;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::{Cors, Match, Rule, SourceRanges};
use prost::Message;

use super::wire::any;
use crate::resolved::Filter;

/// The filter that writes a request's path in a plain spelling. A virtual host with a guard turns it on.
pub const SPELLINGS: &str = "spellings";

/// The settings of one kind of filter, which a rule turns on.
trait RuleFilter {
    /// The name under which listeners have the filter.
    const NAME: &str;

    /// The filter as every listener has it. It must not depend on any tenant, since a change drains connections.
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
}

/// The filters of every HTTP listener, in order.
pub static ON_LISTENER: LazyLock<Vec<HttpFilter>> = LazyLock::new(|| {
    let filter = |(name, config): (&str, Any), disabled| HttpFilter {
        name: name.into(),
        config_type: Some(http_filter::ConfigType::TypedConfig(config)),
        disabled,
        ..Default::default()
    };
    let spellings = (SPELLINGS, script::filter(SPELLINGS, include_str!("spellings.lua")));
    let disabled = [spellings].into_iter().chain(disabled_rule_filters());
    let disabled = disabled.chain([("later", any(&FilterChainConfig::default()))]);
    let router = ("router", any(&Router { suppress_envoy_headers: true, ..Default::default() }));
    let always = sign_in::filters().into_iter().chain([router]);
    disabled.map(|one| filter(one, true)).chain(always.map(|one| filter(one, false))).collect()
});

/// What to join to each Envoy route of a rule with `filters`. They form a map, so each is encoded alone to fix the order.
pub fn encoded(filters: &[Filter]) -> Vec<u8> {
    let route = |(name, config): (&str, Any)| Route {
        typed_per_filter_config: [(name.into(), config)].into(),
        ..Default::default()
    };
    filters.iter().flat_map(|filter| route(filter.on_route()).encode_to_vec()).collect()
}
