//! Chooses the way to a port of a Service, and prepares the other way while the transport changes.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::backend::Target;
use fairlead_proto::{Placement, Port, Reason, Tunnel};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

use super::tunnel::Peers;
use super::{alias, node_port, tunnel};
use crate::cache::Service;
use crate::engine::JobContext;
use crate::notice::Notice;
use crate::transport::{Class, Need, Stage};
use crate::{nodes, transport};

pub(crate) enum Reach {
    /// The port is reached through this NodePort, or by tunnel.
    By(Target),
    /// The Service's companion is about to have a NodePort, or nobody has asked for a way to the port.
    Pending,
    /// The Service's companion cannot be made.
    Blocked,
    /// The port needs the tunnel, and cannot have it.
    Refused(Notice),
    /// The transport is not known, so whatever the hub has must stay.
    Undecided,
}

/// What a caller asks of the way to a port.
#[derive(Clone, Copy)]
pub(crate) struct ReachOptions<'a> {
    pub class: Class,
    pub need: Need,
    /// Whether traffic must stay on the node that gets it.
    pub node_local: bool,
    /// The nodes to keep to.
    pub within: Option<&'a Placement>,
    /// Whether to ask for a companion or a PublishedService. One that exists is used in any case.
    pub ask: bool,
    /// The peers that may use the port, if the caller is its export.
    pub peers: Option<&'a Peers>,
}

impl ReachOptions<'_> {
    pub const ROUTE: Self =
        Self { class: Class::Route, need: Need::Nothing, node_local: false, within: None, ask: true, peers: None };
}

pub(crate) fn reach(cx: &JobContext, key: &Key, service: &Service, port: &ServicePort, options: ReachOptions) -> Reach {
    let Some(carried) = carried_port(port) else { return Reach::Blocked };
    let Some(transport) = transport::in_force(cx) else { return Reach::Undecided };
    let need = if service.external_name().is_some() { Need::Tunnel } else { options.need };
    if need == Need::Tunnel && !transport.hub_has_tunnel {
        let message = format!("The Service {key} needs the tunnel, which this hub lacks. Have the hub upgraded.");
        return Reach::Refused(Notice::warning(Reason::HubIncompatible, message));
    }
    let by_node_port = |ask| node_port::reach(cx, key, service, port, ReachOptions { ask, ..options });
    match transport.stage(options.class, need) {
        Stage::NodePort => by_node_port(options.ask),
        Stage::ToTunnel if matches!(by_node_port(false), Reach::By(_)) => {
            if options.ask && alias::is_api_server(key) {
                transport::hold_move(cx, format!("the end of all routes to {key}, which a connector never dials"));
            } else if options.ask && matches!(by_tunnel(cx, key, carried, options), Reach::By(_)) {
                let stored = tunnel::stored(cx, key, carried);
                if stored.is_none_or(|stored| options.peers.is_some_and(|peers| *peers != stored.exported_to)) {
                    transport::hold_move(cx, format!("the PublishedService of the Service {key} to be stored"));
                }
            }
            by_node_port(options.ask)
        }
        Stage::ToTunnel | Stage::Tunnel => by_tunnel(cx, key, carried, options),
        Stage::ToNodePort => {
            let way = by_tunnel(cx, key, carried, options);
            if options.ask && !matches!(by_node_port(true), Reach::By(_)) {
                transport::hold_move(cx, format!("a NodePort of the Service {key}, whose Events say more"));
            } else if options.ask && nodes::outage(cx).is_some() {
                transport::hold_move(cx, "a node that can take traffic".into());
            }
            way
        }
    }
}

fn by_tunnel(cx: &JobContext, key: &Key, port: Port, options: ReachOptions) -> Reach {
    if alias::is_api_server(key) {
        let message = format!("The Service {key} is the API server, which a connector never dials. Name another.");
        return Reach::Refused(Notice::warning(Reason::RefNotPermitted, message));
    }
    if options.ask {
        tunnel::need(cx, key, port, options.peers);
    } else if tunnel::stored(cx, key, port).is_none() {
        return Reach::Pending;
    }
    let (namespace, service) = (key.namespace.to_string(), key.name.to_string());
    Reach::By(Target::Tunnel(Tunnel { namespace, service, port: port.number.into() }))
}
