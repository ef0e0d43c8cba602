//! Changes to headers. Envoy would make a weighted destination's before its rule's, so the two are composed here.

use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HeaderValueOption};
use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::config::route::v3::weighted_cluster::ClusterWeight;
use fairlead_proto::{HeaderChanges, Rule, WeightedDestination};

use crate::render::wire::literal;

pub struct Changes {
    request: Edits,
    response: Edits,
}

/// Envoy removes first, and then writes.
#[derive(Default)]
struct Edits {
    remove: Vec<String>,
    write: Vec<HeaderValueOption>,
}

impl Changes {
    pub fn of(rule: &Rule, weighted: Option<&WeightedDestination>) -> Self {
        Self {
            request: Edits::of([
                rule.request_headers.as_ref(),
                weighted.and_then(|weighted| weighted.request_headers.as_ref()),
            ]),
            response: Edits::of([
                rule.response_headers.as_ref(),
                weighted.and_then(|weighted| weighted.response_headers.as_ref()),
            ]),
        }
    }

    pub fn on_route(self, route: Route) -> Route {
        Route {
            request_headers_to_remove: self.request.remove,
            request_headers_to_add: self.request.write,
            response_headers_to_remove: self.response.remove,
            response_headers_to_add: self.response.write,
            ..route
        }
    }

    pub fn on_cluster(self, cluster: ClusterWeight) -> ClusterWeight {
        ClusterWeight {
            request_headers_to_remove: self.request.remove,
            request_headers_to_add: self.request.write,
            response_headers_to_remove: self.response.remove,
            response_headers_to_add: self.response.write,
            ..cluster
        }
    }
}

impl Edits {
    fn of(steps: [Option<&HeaderChanges>; 2]) -> Self {
        let mut edits = Self::default();
        for step in steps.into_iter().flatten() {
            let undone = |name: &String| step.remove.contains(name) || step.set.contains_key(name);
            edits.write.retain(|earlier| !earlier.header.as_ref().is_some_and(|header| undone(&header.key)));
            edits.remove.extend_from_slice(&step.remove);
            edits.write.extend(step.set.iter().map(|(name, value)| set(name, literal(value))));
            edits.write.extend(step.add.iter().map(|(name, value)| add(name, literal(value))));
        }
        edits
    }
}

/// Adds a header `name` with what `template` expands to.
pub fn add(name: &str, template: String) -> HeaderValueOption {
    HeaderValueOption { append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(), ..set(name, template) }
}

/// Replaces the header `name` with what `template` expands to.
pub fn set(name: &str, template: String) -> HeaderValueOption {
    HeaderValueOption {
        keep_empty_value: template.is_empty(),
        header: Some(HeaderValue { key: name.into(), value: template, ..Default::default() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}
