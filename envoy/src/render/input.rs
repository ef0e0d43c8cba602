//! The backends of one cluster, and what follows from them for its settings.

use fairlead_proto::Upstream;
use fairlead_proto::upstream::Algorithm;

use super::ListenerContext;
use crate::resolved::{Backend, Endpoints, Target, Tenant, Transport};
use crate::resource::Name;

/// What one cluster and its endpoints are made from.
pub struct ClusterInput<'a> {
    pub tenant: Tenant<'a>,
    pub name: Name,
    pub udp: bool,
    pub upstream: Option<&'a Upstream>,
    pub algorithm: Algorithm,
    pub backends: &'a [Backend],
    /// Whether a connection [picks its backend](super::split) before its endpoint.
    pub splits: bool,
}

/// How the weight of the first priority divides between the backends that refuse and those with endpoints.
#[derive(Clone, Copy)]
pub struct Refusal {
    pub refused: u32,
    pub served: u32,
}

impl<'a> ClusterInput<'a> {
    /// The pool of some TCP backends.
    pub fn new(tenant: Tenant<'a>, name: Name, backends: &'a [Backend], upstream: Option<&'a Upstream>) -> Self {
        let algorithm = upstream.map_or(Algorithm::RoundRobin, Upstream::algorithm);
        Self { tenant, name, udp: false, upstream, algorithm, backends, splits: false }
    }

    pub(super) fn of_listener(context: &ListenerContext<'a>, backends: &'a [Backend]) -> Self {
        let mut input =
            Self::new(context.balancer.tenant, context.name.clone(), backends, context.listener.upstream.as_ref());
        input.udp = context.is_udp();
        if context.balancer.has_affinity {
            input.algorithm = Algorithm::SourceHash;
        }
        // The pick is random, and knows nothing of priorities.
        input.splits = input.available().count() > 1
            && !input.udp
            && !input.fails_over()
            && input.algorithm != Algorithm::SourceHash;
        input
    }

    /// The backends that lead somewhere, with their endpoints.
    pub fn available(&self) -> impl Iterator<Item = (&'a Backend, &'a Endpoints)> + use<'a> {
        self.backends.iter().filter_map(|backend| Some((backend, backend.endpoints()?)))
    }

    /// Whether some backend is reached through [a listener of its own](super::isolated), or would be if it were available.
    pub fn has_isolated(&self) -> bool {
        self.backends.iter().any(|backend| match backend.transport {
            Transport::Isolated { .. } => true,
            Transport::Direct | Transport::Revocable { .. } => false,
        })
    }

    pub fn fails_over(&self) -> bool {
        self.backends.iter().any(|backend| backend.priority > 0)
    }

    /// Whether some backends share a priority. Priorities have no gaps.
    pub fn divides(&self) -> bool {
        let last = self.backends.iter().map(|backend| backend.priority).max();
        last.is_some_and(|last| self.backends.len() > last as usize + 1)
    }

    /// How the first priority's weight divides between refusing and serving. `None` if nothing is refused.
    pub fn refusal(&self) -> Option<Refusal> {
        let first = || self.backends.iter().filter(|backend| backend.priority == 0);
        let refused = first().filter(|backend| backend.target == Target::Refused).map(|backend| backend.weight).sum();
        let served = first().filter(|backend| backend.endpoints().is_some()).map(|backend| backend.weight).sum();
        (refused > 0).then_some(Refusal { refused, served })
    }
}
