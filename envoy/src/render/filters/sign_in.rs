//! Keeps a backend connection to one client once that client has signed in on it with NTLM or Negotiate.
//!
//! Those schemes authenticate a connection, not a request. So `sign_in.lua` marks a client's connection at its first
//! such request. A filter then acts only on marked requests: it gives them a connection pool of their own, and
//! keeps them on one endpoint. The mark also fixes a rule's weighted destination. Other traffic shares connections.
//!
//! If a script forgets a connection, its client has to sign in again. No other client can get its backend connection.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;
use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::Action;
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::FilterStateValue;
use envoy_types::pb::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::{
    Key, SharedWithUpstream, Value,
};
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{
    Composite, ExecuteFilterAction, FilterChainConfiguration,
};
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3 as mutation;
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::Mutations;
use envoy_types::pb::envoy::extensions::filters::http::set_filter_state::v3::Config;
use envoy_types::pb::envoy::extensions::filters::http::stateful_session::v3::StatefulSession;
use envoy_types::pb::envoy::extensions::http::stateful_session::header::v3::HeaderBasedSessionState;
use envoy_types::pb::envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput;
use envoy_types::pb::google::protobuf::Any;
use envoy_types::pb::xds::core::v3 as xds;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_tree::{MatchMap, TreeType};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherTree, MatcherType};

use super::script;
use crate::render::matcher;
use crate::render::wire::{any, template};

const SAME_NODE: &str = concat!(include_str!("recent.lua"), include_str!("same_node.lua"));

/// Envoy's number for the client's connection, and its protocol. The header does not leave Envoy.
pub const CONNECTION_HEADER: &str = "x-fairlead-connection";

/// A number that stays the same for a marked connection. The header does not leave Envoy.
pub const MARK_HEADER: &str = "x-fairlead-sign-in";

/// The endpoint that answered. It goes from one filter to the next, and neither to the client nor to the backend.
const NODE_HEADER: &str = "x-fairlead-node";

/// The filter for marked requests.
pub fn own_connection() -> Any {
    let state = |key: &str, factory: &str, value: &str, shared: SharedWithUpstream| FilterStateValue {
        key: Some(Key::ObjectKey(key.into())),
        factory_key: factory.into(),
        value: Some(Value::FormatString(template(value.into()))),
        shared_with_upstream: shared.into(),
        ..Default::default()
    };
    let on_request_headers = vec![
        // Envoy has a pool for each value of the hashable states that it shares with the upstream connection.
        state("fairlead.connection", "envoy.hashable_string", "%CONNECTION_ID%", SharedWithUpstream::Once),
        state("fairlead.session", "envoy.string", "%CONNECTION_ID% %UPSTREAM_CLUSTER_RAW%", SharedWithUpstream::None),
    ];
    // A script can name only an IP address to Envoy. This filter can also name a pod, or the listener of an export.
    let typed_config = Some(any(&HeaderBasedSessionState { name: NODE_HEADER.into() }));
    let session_state = Some(TypedExtensionConfig { name: "envoy.http.stateful_session.header".into(), typed_config });
    let removal = || vec![HeaderMutation { action: Some(Action::Remove(NODE_HEADER.into())) }];
    let mutations = Mutations { request_mutations: removal(), response_mutations: removal(), ..Default::default() };
    // A response passes them from the last to the first.
    let stages = [
        ("pool", any(&Config { on_request_headers, ..Default::default() })),
        ("same_node", script::filter("same_node", SAME_NODE)),
        ("endpoint", any(&StatefulSession { session_state, ..Default::default() })),
        ("private", any(&mutation::HeaderMutation { mutations: Some(mutations), ..Default::default() })),
    ];
    let typed_config =
        stages.map(|(name, config)| TypedExtensionConfig { name: name.into(), typed_config: Some(config) });
    let filter_chain = Some(FilterChainConfiguration { typed_config: typed_config.into() });
    let run = matcher::action(&ExecuteFilterAction { filter_chain, ..Default::default() });

    let mark = any(&HttpRequestHeaderMatchInput { header_name: MARK_HEADER.into() });
    let if_marked = MatcherTree {
        input: Some(xds::TypedExtensionConfig { name: "mark".into(), typed_config: Some(mark) }),
        // Every mark starts with 1.
        tree_type: Some(TreeType::PrefixMatchMap(MatchMap { map: [("1".into(), run)].into() })),
    };
    let matcher = Matcher { matcher_type: Some(MatcherType::MatcherTree(if_marked)), on_no_match: None };
    any(&Composite { matcher: Some(matcher), ..Default::default() })
}
