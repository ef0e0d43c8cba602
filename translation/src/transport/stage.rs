//! The transport of each class of backend, and the stages by which it changes.

use crate::engine::HubTransport;

/// How the backends of one class are reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    NodePort,
    /// By the NodePorts that exist, while the tunnel is prepared. No new NodePort is opened.
    ToTunnel,
    Tunnel,
    /// By tunnel, while the NodePorts are opened.
    ToNodePort,
}

/// What sends to a backend. The Tenant's `transport` can differ between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A Service of the type LoadBalancer.
    Service,
    /// A route, an Ingress or an export. Imports follow this class too.
    Route,
}

/// What a backend's settings ask of its transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// A hash. It keeps a client on one pod by tunnel, and only on one node by NodePort.
    Hash,
    /// Something that only the tunnel can do.
    Tunnel,
}

/// The transport in force. The default is that of 0.1.0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transport {
    pub services: Stage,
    pub routes: Stage,
    /// The stage of backends with a hash, which take the tunnel also where their class does not.
    pub hashes: Stage,
    pub hub_has_tunnel: bool,
    /// Whether the hub has yet to confirm the backends that the last change of a stage has led to.
    pub unconfirmed: bool,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::NodePort, Self::ToTunnel, Self::Tunnel, Self::ToNodePort];

    fn new(is_by_tunnel: bool, wants_tunnel: bool) -> Self {
        match (is_by_tunnel, wants_tunnel) {
            (false, false) => Self::NodePort,
            (false, true) => Self::ToTunnel,
            (true, true) => Self::Tunnel,
            (true, false) => Self::ToNodePort,
        }
    }

    /// The stage's name in the record, which later releases read too.
    pub fn name(self) -> &'static str {
        match self {
            Self::NodePort => "NodePort",
            Self::ToTunnel => "MovingToTunnel",
            Self::Tunnel => "Tunnel",
            Self::ToNodePort => "MovingToNodePort",
        }
    }

    /// Whether traffic takes the tunnel at this stage.
    pub fn is_by_tunnel(self) -> bool {
        matches!(self, Self::Tunnel | Self::ToNodePort)
    }

    fn wants_tunnel(self) -> bool {
        matches!(self, Self::Tunnel | Self::ToTunnel)
    }
}

impl Transport {
    /// The transport of a cluster that has no traffic to move.
    pub(super) fn as_told(told: HubTransport) -> Self {
        let HubTransport::Settings { services_by_tunnel, routes_by_tunnel, .. } = told else { return Self::default() };
        let [services, routes] = [services_by_tunnel, routes_by_tunnel].map(|tunnel| Stage::new(tunnel, tunnel));
        // Where the tunnel need not work, hashes wait until it does.
        Self { services, routes, hashes: services, hub_has_tunnel: true, unconfirmed: false }
    }

    /// The stage of one backend.
    pub fn stage(&self, class: Class, need: Need) -> Stage {
        let own = match class {
            Class::Service => self.services,
            Class::Route => self.routes,
        };
        match need {
            Need::Nothing => own,
            Need::Hash => Stage::new(
                own.is_by_tunnel() || self.hashes.is_by_tunnel(),
                own.wants_tunnel() || self.hashes.wants_tunnel(),
            ),
            Need::Tunnel => Stage::Tunnel,
        }
    }

    /// Begins or calls off the moves that `told` asks for.
    pub(super) fn heading_for(self, told: HubTransport, tunnel_is_up: bool) -> Self {
        let HubTransport::Settings { services_by_tunnel, routes_by_tunnel, .. } = told else {
            return Self { unconfirmed: self.unconfirmed, ..Self::default() };
        };
        Self {
            services: Stage::new(self.services.is_by_tunnel(), services_by_tunnel),
            routes: Stage::new(self.routes.is_by_tunnel(), routes_by_tunnel),
            // Nobody has asked for this move, so a cluster whose tunnel never works must not notice it.
            hashes: Stage::new(self.hashes.is_by_tunnel(), self.hashes.wants_tunnel() || tunnel_is_up),
            hub_has_tunnel: true,
            ..self
        }
    }

    /// Completes the moves in the directions that are ready.
    pub(super) fn switched(self, to_tunnel: bool, to_node_ports: bool) -> Self {
        let [services, routes, hashes] = self.stages().map(|stage| match stage {
            Stage::ToTunnel if to_tunnel => Stage::Tunnel,
            Stage::ToNodePort if to_node_ports => Stage::NodePort,
            Stage::NodePort | Stage::ToTunnel | Stage::Tunnel | Stage::ToNodePort => stage,
        });
        Self { services, routes, hashes, ..self }
    }

    pub(super) fn is_moving(&self) -> bool {
        self.stages().iter().any(|stage| stage.is_by_tunnel() != stage.wants_tunnel())
    }

    /// A number that changes with any stage, so that waits start again.
    pub(super) fn round(&self) -> i64 {
        self.stages().into_iter().fold(0, |round, stage| round * 4 + stage as i64)
    }

    pub(super) fn stages(&self) -> [Stage; 3] {
        [self.services, self.routes, self.hashes]
    }
}
