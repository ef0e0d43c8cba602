//! The backends of a listener or a destination, resolved to NodePorts and nodes.

use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Backend, ExportRef, NodePort, Protocol, Upstream, backend};

use super::Plan;
use crate::resource::Name;
use crate::{Exported, Nodes, Tenancy, nodes};

/// What one cluster and its endpoints are made from.
#[derive(Clone)]
pub struct Pool<'a> {
    pub tenancy: Tenancy<'a>,
    pub name: Name,
    /// Picks the subset of the nodes.
    pub seed: u64,
    pub udp: bool,
    pub upstream: Option<&'a Upstream>,
    pub algorithm: Algorithm,
    pub targets: Vec<Target<'a>>,
    /// Whether a connection [picks its backend](super::split) before its node.
    pub splits: bool,
    /// Whether each export is reached [through a listener of its own](super::export).
    pub isolates_exports: bool,
    backends: &'a [Backend],
}

/// A backend that leads somewhere.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub weight: u32,
    pub priority: u32,
    pub node_port: &'a NodePort,
    pub nodes: &'a Nodes,
    pub export: Option<&'a ExportRef>,
}

/// How the weight of the first priority divides between backends without a target and those with one.
#[derive(Clone, Copy)]
pub struct Refusal {
    pub refused: u32,
    pub served: u32,
}

impl<'a> Pool<'a> {
    /// Pools with one `owner` share a subset, so that a node's change touches few owners.
    pub fn new(
        tenancy: Tenancy<'a>,
        name: Name,
        owner: &str,
        protocol: Protocol,
        backends: &'a [Backend],
        upstream: Option<&'a Upstream>,
    ) -> Self {
        let resolve = |backend: &'a Backend| {
            let Exported { node_port, nodes } = match backend.target.as_ref()? {
                backend::Target::NodePort(node_port) => Exported { node_port, nodes: tenancy.nodes },
                backend::Target::Export(export) => tenancy.directory.export(export, protocol)?,
            };
            Some(Target {
                weight: backend.weight,
                priority: backend.priority,
                node_port,
                nodes,
                export: backend.export(),
            })
        };
        Self {
            tenancy,
            name,
            seed: nodes::hash(&format!("{}/{owner}", tenancy.tenant)),
            udp: protocol == Protocol::Udp,
            upstream,
            algorithm: upstream.map_or(Algorithm::RoundRobin, Upstream::algorithm),
            targets: backends.iter().filter_map(resolve).collect(),
            splits: false,
            isolates_exports: false,
            backends,
        }
    }

    pub(super) fn of_listener(plan: &Plan<'a>) -> Self {
        let Plan { balancer, listener, .. } = *plan;
        let (name, upstream) = (plan.name.clone(), listener.upstream.as_ref());
        let mut pool =
            Self::new(balancer.tenancy, name, balancer.name, listener.protocol(), &listener.backends, upstream);
        if balancer.spec.affinity_seconds > 0 {
            pool.algorithm = Algorithm::SourceHash;
        }
        // The pick is random, and knows nothing of priorities.
        pool.splits =
            pool.targets.len() > 1 && !pool.udp && !pool.fails_over() && pool.algorithm != Algorithm::SourceHash;
        // With one backend, the port's own filter chain can go with the export.
        pool.isolates_exports = pool.mixes_exports();
        pool
    }

    /// A pool of `target` alone, which does not depend on where `target` stands in this one.
    pub fn only(&self, target: &Target<'a>, name: Name) -> Self {
        let hashed = self.algorithm == Algorithm::SourceHash;
        let mut pool = Self::new(self.tenancy, name.clone(), &name, Protocol::Tcp, &[], None);
        pool.targets.push(Target { weight: 1, priority: 0, ..*target });
        Self { algorithm: if hashed { Algorithm::SourceHash } else { Algorithm::RoundRobin }, ..pool }
    }

    /// The port that shows whether a node of `target` is alive. Zero: there is none.
    pub fn health_port(&self, target: &Target) -> u32 {
        if target.export.is_none() && self.tenancy.health_port_is_silent { 0 } else { target.nodes.health_port() }
    }

    /// Whether connections go to an export, and to some other backend too.
    pub fn mixes_exports(&self) -> bool {
        !self.udp && self.backends.len() > 1 && self.backends.iter().any(|backend| backend.export().is_some())
    }

    /// How many backends it has, with those that lead nowhere at present. A pool counts as having at least one.
    pub fn backends(&self) -> u32 {
        u32::try_from(self.backends.len().max(1)).unwrap_or(u32::MAX)
    }

    pub fn fails_over(&self) -> bool {
        self.backends.iter().any(|backend| backend.priority > 0)
    }

    /// Whether some backends share a priority. Priorities have no gaps.
    pub fn divides(&self) -> bool {
        let last = self.backends.iter().map(|backend| backend.priority).max();
        last.is_some_and(|last| self.backends.len() > last as usize + 1)
    }

    /// None if nothing is refused.
    pub fn refusal(&self) -> Option<Refusal> {
        let void = self.backends.iter().filter(|backend| backend.priority == 0 && backend.target.is_none());
        let refused = void.map(|backend| backend.weight).sum();
        let served = self.targets.iter().filter(|target| target.priority == 0).map(|target| target.weight).sum();
        (refused > 0).then_some(Refusal { refused, served })
    }
}
