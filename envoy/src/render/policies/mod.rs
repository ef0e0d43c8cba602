//! A rule's policies: sign-in, limits, and changes to its answers.
//!
//! Two filters of each listener carry them all, so a route without a policy pays for none:
//!
//! - One script runs the [`steps`] that the route lists. Most of them call a destination and judge its answer.
//! - One slot holds a [`chain`] of Envoy's own filters, which the route brings along.
//!
//! Buckets and key sets must outlive an edit of the route table, and be the same for all filter chains. So each rate
//! limiter and each token verifier is a server in Envoy's memory, which the script calls like any other destination.

mod built_in;
mod chain;
mod rate_limiter;
mod steps;
mod token_verifier;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::filters::FilterRef;
use prost::Message;

pub use self::built_in::{BUILT_IN_BACKENDS, resources};
pub use self::chain::SLOT;
pub use self::steps::{AUTHORITIES_HEADER, SCRIPT, authorities, script_on_listener, script_resource};
use super::routes::HOST_HEADER;
use super::routes::action::answer;
use super::routes::condition::{Condition, header};
use super::wire::text;

/// The most bytes of an error that Envoy holds while it fetches the page for it.
const HELD_ERROR_BYTES: u64 = 1 << 20;

/// Gives the cluster of a destination, by the destination's name.
pub type ClusterOf<'a> = &'a dyn Fn(&str) -> String;

/// What to join to each Envoy route of a rule with `policies`. The filters form a map, so each is encoded alone.
pub fn encoded(policies: &[FilterRef], cluster: ClusterOf) -> Vec<u8> {
    let settings = [(SCRIPT, steps::on_route(policies, cluster)), (SLOT, chain::on_route(policies, cluster))];
    let filters = settings.into_iter().filter_map(|(name, config)| {
        Some(Route { typed_per_filter_config: [(name.into(), config?)].into(), ..Default::default() })
    });
    let has_pages = policies.iter().any(|policy| matches!(policy, FilterRef::ErrorPages(_)));
    let limit = has_pages.then_some(envoy_types::pb::google::protobuf::UInt64Value { value: HELD_ERROR_BYTES });
    let buffer = Route { request_body_buffer_limit: limit, ..Default::default() };
    filters.chain([buffer]).flat_map(|route| route.encode_to_vec()).collect()
}

/// Stands for what `policies` ask a client to prove. None if they ask for nothing.
pub fn proof(policies: &[FilterRef]) -> Option<u64> {
    let asking = policies.iter().filter(|it| it.authenticates() || matches!(it, FilterRef::SatisfyAny(_)));
    let hash = || BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{:?}", Vec::from_iter(asking)));
    policies.iter().any(|policy| policy.authenticates()).then(hash)
}

/// Whether a client's address can spare it a proof, so that Envoy must see that address.
pub fn exempt_by_address(policies: &[FilterRef]) -> bool {
    policies.iter().any(|policy| matches!(policy, FilterRef::SatisfyAny(any) if !any.exempt.is_empty()))
}

/// The route that refuses `condition` on a connection which lacks the two filters, and would skip every proof. Such a
/// connection was accepted under 0.1.0 and is draining. It shows by how it writes [`HOST_HEADER`].
pub fn without_filters(condition: &Condition) -> Route {
    let mut matched = condition.to_match();
    matched.headers.insert(0, header(HOST_HEADER, text(MatchPattern::Suffix(":".into()))));
    answer(matched, 503)
}

/// The regular expressions that `policies` can try on one request.
pub fn expressions<'a>(policies: &[FilterRef<'a>]) -> impl Iterator<Item = String> {
    policies.iter().filter_map(|policy| match policy {
        FilterRef::ClientCertificate(it) if !it.subject_pattern.is_empty() => Some(it.subject_pattern.clone()),
        _ => None,
    })
}
