//! Turns one port of a Service into somewhere that Envoy can send to.

pub(crate) mod alias;
mod client;
pub(crate) mod companion;
pub(crate) mod failover;
pub(crate) mod grants;
pub(crate) mod mirror;
mod node_port;
pub(crate) mod outside;
pub(crate) mod passwords;
pub(crate) mod persistence;
pub(crate) mod pods;
mod protocol;
mod reach;
mod review;
pub(crate) mod slices;
pub(crate) mod tunnel;

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::backend::Target;
use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Backend, Destination, DestinationName, ExportRef, Persistence, Port, Protocol, Reason, names};
use fairlead_runtime::Key;

use self::alias::Located;
pub(crate) use self::alias::service_named;
pub use self::client::Client;
pub(crate) use self::failover::with_failover;
pub use self::persistence::Traffic;
pub use self::protocol::{AppProtocol, vary, with_upgrade_variants};
pub(crate) use self::reach::{Reach, ReachOptions, reach};
pub(crate) use self::review::unguarded_ways;
use self::tunnel::Peers;
use crate::annotations::{Guard, Settings};
use crate::cache::{Published, Service, Slice};
use crate::engine::{JobContext, Reader, Registry};
use crate::notice::Notice;
use crate::transport::Need;

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Where the port is reached, and how to speak to it.
    pub destination: Destination,
    /// The Service that gets the traffic, which is another than the one that was named if that is an alias.
    pub service: Key,
    pub port: Port,
    /// Each alias on the way and then the Service, with the name that the port has there, which may be empty.
    pub port_names: Vec<(Key, String)>,
    pub protocol: AppProtocol,
    /// The sessions that the Service asks for, if they hold for this traffic.
    pub persistence: Option<Persistence>,
    /// What to tell the object that named the port, such as that the Service's companion cannot be made.
    pub notices: Vec<Notice>,
    /// Why the tunnel carries nothing to the destination, if the destination takes it and that is so.
    pub outage: Option<Notice>,
}

pub(crate) fn register(registry: &mut Registry) {
    registry.watch::<Slice>();
    registry.for_each::<Service>(review::JOB);
    registry.for_each::<Service>(companion::OBSERVE_EXISTING);
    registry.for_each::<Published>(tunnel::OBSERVE_EXISTING);
    passwords::register(registry);
}

/// Resolves a port, and asks for the companion or the PublishedService that it needs. While a companion is on its way
/// or the transport is unknown, the run is [incomplete](crate::engine::Output::mark_incomplete). If no companion can be
/// made, the Service's own backend is left out.
pub fn resolve(
    cx: &JobContext,
    named: &Key,
    port: PortRef,
    protocol: Protocol,
    client: &Client,
    traffic: Traffic,
) -> Result<Resolved, Notice> {
    let located = alias::locate(cx, named, port, protocol)?;
    let (mut notices, mut effective) = (Vec::new(), client.clone());
    let persistence = persistence::of_service(cx, &located, traffic, &mut notices);
    let has_sessions = persistence.is_some() || traffic == Traffic::Sessions;
    let Located { aliases, alias_ports, key, service, port: found, carried: port } = located;
    for (alias, service) in &aliases {
        let settings = Settings::of(&service.annotations);
        effective = effective.overridden_by(&settings);
        if !settings.failover_to.is_empty() {
            let message =
                format!("The annotation fairlead.dev/failover-to does nothing on the alias {alias}. Put it on {key}.");
            notices.push(Notice::caution(Reason::IgnoredSettings, message));
        }
    }
    let settings = Settings::of(&service.annotations);
    effective = effective.overridden_by(&settings);
    let hashes = effective.algorithm == Some(Algorithm::SourceHash) || service.has_client_affinity();
    let need = match (has_sessions, hashes) {
        (true, _) => Need::Tunnel,
        (false, true) => Need::Hash,
        (false, false) => Need::Nothing,
    };
    let options = ReachOptions { need, node_local: effective.node_local, ..ReachOptions::ROUTE };
    let own = match mirror::mirror_of(service) {
        Some(_) => mirror::imported(cx, &key, service)
            .map(|export| Target::Export(ExportRef { port: port.number.into(), ..export })),
        None => match reach(cx, &key, service, &found, options) {
            Reach::By(target) => Some(target),
            Reach::Refused(notice) => return Err(notice),
            Reach::Blocked => {
                let message = format!("The Service {key} cannot be reached, since it has no NodePort. See its Events.");
                notices.push(Notice::warning(Reason::CompanionFailed, message));
                None
            }
            Reach::Pending | Reach::Undecided => {
                cx.out.mark_incomplete();
                None
            }
        },
    };
    if matches!(own, Some(Target::Tunnel(_))) {
        notices.extend(without_nodes(&key, service, effective.node_local));
        // Behind a NodePort this is left to kube-proxy, which a connector bypasses.
        if service.has_client_affinity() {
            effective.algorithm = Some(Algorithm::SourceHash);
        }
    }
    let protocol = AppProtocol::of(&found);
    let mut destination = Destination {
        name: destination_name(&key, port.number),
        backends: with_failover(cx, (&key, &found), own, &settings.failover_to, options, &mut Vec::new()),
        http_version: protocol.http_version().into(),
        ..effective.destination()
    };
    if *client != Client::default() {
        vary(&mut destination, &names::hashed("c", &client.identity()));
    }
    // Another rule of the route may reach the same port by NodePort.
    if has_sessions {
        vary(&mut destination, "sessions");
    }
    if !aliases.is_empty() {
        vary(&mut destination, &names::hashed("alias", &named.to_string()));
    }
    let outage = tunnel::outage(cx, &destination.backends);
    let last = found.name.as_deref().unwrap_or_default();
    let holders = aliases.iter().map(|(alias, _)| alias).zip(alias_ports).chain([(&key, None)]);
    let port_names = holders.map(|(holder, name)| (holder.clone(), name.unwrap_or(last).to_owned())).collect();
    Ok(Resolved { destination, service: key, port, port_names, protocol, persistence, notices, outage })
}

/// What to say of a backend's settings about nodes, when it is reached by tunnel.
fn without_nodes(key: &Key, service: &Service, node_local: bool) -> Option<Notice> {
    let (notice, setting): (fn(Reason, String) -> Notice, _) = match (node_local, service.is_local()) {
        (true, _) => (Notice::caution, "The setting node-local"),
        // The policy still holds for the Service's own address, so nobody need remove it.
        (false, true) => (Notice::normal, "externalTrafficPolicy: Local"),
        (false, false) => return None,
    };
    let message = format!(
        "{setting} has no effect on the way to the Service {key}, which is the tunnel. Envoy chooses among all ready \
         pods, and a connector dials the pod from whichever node it runs on."
    );
    Some(notice(Reason::IgnoredSettings, message))
}

/// The guard on a Service, which holds for whatever sends to that Service. An alias also has the guard of the Service
/// that it leads to, and a companion that of its original. Each fault names its Service.
pub fn guard(cx: &Reader, key: &Key) -> Guard {
    let chain = alias::chain(cx, key);
    let original = chain.last().and_then(|(key, service)| Some(key.sibling(service.companion_of.as_deref()?)));
    let each = chain.into_iter().chain(original.iter().flat_map(|original| alias::chain(cx, original)));
    let guards = each.map(|(key, service)| Guard::of_backend(service).on(&format!("Service {key}")));
    guards.reduce(|all, next| all.and(&next)).unwrap_or_default()
}

/// Whether no ready pod is behind a port of a Service, and the port's `backends` have nothing to fail over to.
pub(crate) fn has_no_pods(cx: &JobContext, service: &Key, port: Port, backends: &[Backend]) -> bool {
    let [Backend { target: Some(target), .. }] = backends else { return false };
    match target {
        Target::NodePort(_) => pods::emptiness(cx, service, port).is_some(),
        Target::Tunnel(to) => *to.service == *service.name && tunnel::pod_set::is_empty(cx, service, port),
        Target::Export(_) => false,
    }
}

/// The number of a Service's first port, or 80 if there is none.
pub(crate) fn first_port(cx: &Reader, service: &Key) -> u32 {
    cx.service(service).and_then(|it| it.ports().first()).map_or(80, |port| port.port.unsigned_abs())
}

/// Checks that a port can be sent to. Unlike [`resolve`], this asks for nothing.
pub fn lookup(cx: &Reader, key: &Key, port: u32, protocol: Protocol) -> Result<(), Notice> {
    alias::locate(cx, key, PortRef::Number(port), protocol).map(drop)
}

/// The way to an exported port, if it has one by now. With `ask`, the port gets a companion or a PublishedService if
/// it needs one. The tunnel is then open to `peers`, or with `None` to the peers that it is open to already.
pub fn exported(cx: &JobContext, key: &Key, port: Port, ask: bool, peers: Option<&Peers>) -> Option<Target> {
    let located = alias::locate(cx, key, PortRef::Number(port.number.into()), port.protocol).ok()?;
    let peers = peers.or_else(|| Some(&tunnel::stored(cx, key, port)?.exported_to));
    match reach(cx, key, located.service, &located.port, ReachOptions { ask, peers, ..ReachOptions::ROUTE }) {
        Reach::By(target) => Some(target),
        Reach::Undecided => {
            cx.out.mark_incomplete();
            None
        }
        Reach::Pending | Reach::Blocked | Reach::Refused(_) => None,
    }
}

/// The name of the destination for a port of a Service, with the default settings.
pub fn destination_name(Key { namespace, name }: &Key, port: u16) -> String {
    DestinationName {
        namespace: namespace.to_string(),
        service: name.to_string(),
        port: port.to_string(),
        variant: None,
    }
    .to_string()
}
