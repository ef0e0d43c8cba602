//! How Envoy behaves as the client of a backend.

use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Destination, RetryBudget, Upstream};

use crate::annotations::Settings;

/// The client settings that a route or an Ingress asks for. The Service's own annotations override each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    /// Whether requests go only to nodes with a ready pod, and stay there.
    pub node_local: bool,
    /// How a node is chosen. `None`: by the fewest requests.
    pub algorithm: Option<Algorithm>,
    /// The header that a hash is taken of, in lower case. Empty: the client's address.
    pub hash_header: String,
    /// Retries, as a percentage of the open requests. `None`: 20.
    pub retry_budget: Option<u32>,
    /// The most open requests for each Envoy. Zero: no limit.
    pub max_concurrent_requests: u32,
}

impl Client {
    pub(super) fn overridden_by(&self, settings: &Settings) -> Self {
        let implied = settings.hash_header.as_ref().map(|_| Algorithm::SourceHash);
        Self {
            node_local: settings.node_local.unwrap_or(self.node_local),
            algorithm: settings.algorithm.or(implied).or(self.algorithm),
            hash_header: settings.hash_header.as_ref().unwrap_or(&self.hash_header).clone(),
            retry_budget: settings.retry_budget.or(self.retry_budget),
            max_concurrent_requests: settings.max_concurrent_requests.unwrap_or(self.max_concurrent_requests),
        }
    }

    /// A destination with these settings, and nothing else.
    pub(super) fn destination(self) -> Destination {
        let algorithm = self.algorithm.unwrap_or(Algorithm::LeastConnections);
        Destination {
            upstream: Some(Upstream { algorithm: algorithm.into(), ..Default::default() }),
            hash_header: if algorithm == Algorithm::SourceHash { self.hash_header } else { String::new() },
            retry_budget: self.retry_budget.map(|percent| RetryBudget { percent }),
            max_concurrent_requests: self.max_concurrent_requests,
            ..Default::default()
        }
    }

    /// Text that differs between any two settings, and stays the same between releases.
    pub(super) fn identity(&self) -> String {
        let Self { node_local, algorithm, hash_header, retry_budget, max_concurrent_requests } = self;
        let algorithm = algorithm.map_or("", |algorithm| algorithm.as_str_name());
        let budget = retry_budget.map(|percent| percent.to_string()).unwrap_or_default();
        format!("{node_local} {algorithm} {hash_header} {budget} {max_concurrent_requests}")
    }
}
