//! The backends of one cluster, and what follows from them for its settings.

use fairlead_proto::Upstream;
use fairlead_proto::upstream::Algorithm;

use super::ListenerContext;
use super::health::Check;
use super::tunnel::datagrams;
use crate::resolved::{Backend, Endpoints, Target, Tenant, Transport};
use crate::resource::Name;

/// What one cluster and its endpoints are made from.
pub struct ClusterInput<'a> {
    pub tenant: Tenant<'a>,
    pub name: Name,
    pub udp: bool,
    /// Whether the UDP sessions come from [the relay](super::relayed), each on a connection of its own.
    pub has_relayed_sessions: bool,
    pub upstream: Option<&'a Upstream>,
    pub algorithm: Algorithm,
    pub backends: &'a [Backend],
    /// Whether a connection [picks its backend](super::split) before its endpoint.
    pub splits: bool,
    /// Whether clients' TCP connections are passed on one to one, as those of a TCP port or a TLS route are.
    pub passes_connections: bool,
    /// Whether Envoy keeps connections for further requests.
    pub takes_requests: bool,
    /// Whether some route keeps a session on one endpoint.
    pub is_persistent: bool,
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
        Self {
            tenant,
            name,
            udp: false,
            has_relayed_sessions: false,
            upstream,
            algorithm,
            backends,
            splits: false,
            passes_connections: false,
            takes_requests: false,
            is_persistent: false,
        }
    }

    pub(super) fn of_listener(context: &ListenerContext<'a>, backends: &'a [Backend]) -> Self {
        let mut input =
            Self::new(context.balancer.tenant, context.name.clone(), backends, context.listener.upstream.as_ref());
        input.has_relayed_sessions = context.listener.carries_datagrams;
        input.udp = context.is_udp() || input.has_relayed_sessions;
        input.passes_connections = !input.udp;
        if input.has_streams() && context.is_udp() {
            input.name = datagrams::cluster_name(&context.name);
        }
        if context.balancer.has_affinity {
            input.algorithm = Algorithm::SourceHash;
        }
        // The pick is random, and knows nothing of priorities or of health. It needs a failed connect to move on.
        input.splits = input.leading().count() > 1
            && !input.udp
            && !input.fails_over()
            && input.algorithm != Algorithm::SourceHash
            && !input.mixes_clusters()
            && !input.checks_pods();
        input
    }

    /// The backends that lead somewhere.
    pub fn leading(&self) -> impl Iterator<Item = &'a Backend> + use<'a> {
        self.backends.iter().filter(|backend| backend.leads_somewhere())
    }

    /// Whether some backend is reached through [a tunnel](super::tunnel).
    pub fn has_pods(&self) -> bool {
        self.backends.iter().any(|backend| backend.pods().is_some())
    }

    /// Whether the cluster is for UDP sessions that travel [as streams](datagrams).
    pub fn has_streams(&self) -> bool {
        self.has_relayed_sessions || (self.udp && self.has_pods())
    }

    /// Whether Envoy asks the relay how each pod is.
    pub fn checks_pods(&self) -> bool {
        matches!(Check::of(self), Some(Check::Pods(_)))
    }

    /// Whether a client must keep its pod.
    pub fn keeps_pods(&self) -> bool {
        self.algorithm == Algorithm::SourceHash || self.is_persistent
    }

    /// Whether a connection may pass a listener in Envoy's memory.
    pub fn has_hop(&self) -> bool {
        self.has_isolated() || self.has_pods() || self.has_relayed_sessions
    }

    /// The name of the cluster's endpoints. Pods need other settings than nodes, so when a cluster changes between
    /// them, each of its versions has its own endpoints until the new one is warm.
    pub fn endpoints_name(&self) -> Name {
        if self.has_relayed_sessions {
            format!("{}/sessions", self.name).into()
        } else if self.has_pods() && !self.udp {
            format!("{}/pods", self.name).into()
        } else {
            self.name.clone()
        }
    }

    /// The backends that Envoy dials itself, with their endpoints.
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

    /// Whether an isolated backend, which is in another cluster, has other backends beside it.
    pub fn mixes_clusters(&self) -> bool {
        self.backends.len() > 1 && self.has_isolated()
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
        let served = first().filter(|backend| backend.leads_somewhere()).map(|backend| backend.weight).sum();
        (refused > 0).then_some(Refusal { refused, served })
    }
}
