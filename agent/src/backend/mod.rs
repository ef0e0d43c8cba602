//! Turns one port of a Service into somewhere that Envoy can send to.

mod client;
pub(crate) mod companion;
mod failover;
pub(crate) mod grants;
pub(crate) mod mirror;
pub(crate) mod pods;
mod protocol;
mod reach;
mod review;
pub(crate) mod slices;

use fairlead_api::tenant_cluster::{PortRef, Unresolved, find_port};
use fairlead_proto::backend::Target;
use fairlead_proto::{Destination, DestinationName, ExportRef, NodePort, Port, Protocol, Reason, names};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::ServicePort;

pub use self::client::Client;
pub(crate) use self::failover::with_failover;
pub use self::protocol::{AppProtocol, vary, with_upgrade_variants};
pub(crate) use self::reach::{Reach, ReachOptions, reach};
pub(crate) use self::review::unguarded_ways;
use crate::annotations::{Guard, Settings};
use crate::cache::{Service, Slice};
use crate::engine::{JobContext, Reader, Registry};
use crate::notice::Notice;

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Where the port is reached, and how to speak to it.
    pub destination: Destination,
    pub port: u32,
    /// The port's name, which may be empty.
    pub port_name: String,
    pub protocol: AppProtocol,
    /// What to tell the object that named the port, if the Service's companion cannot be made.
    pub obstacle: Option<Notice>,
}

pub(crate) fn register(registry: &mut Registry) {
    registry.watch::<Slice>();
    registry.for_each::<Service>(review::JOB);
    registry.for_each::<Service>(companion::OBSERVE_EXISTING);
}

/// Resolves a port, and asks for the companion that it needs. While the companion is on its way, the run is
/// [incomplete](crate::engine::Output::mark_incomplete). If none can be made, the Service's own backend is left out.
pub fn resolve(
    cx: &JobContext,
    key: &Key,
    port: PortRef,
    protocol: Protocol,
    client: &Client,
) -> Result<Resolved, Unresolved> {
    let (service, found, port) = find(cx, key, port, protocol)?;
    let settings = Settings::of(&service.annotations);
    let effective = client.overridden_by(&settings);
    let mut obstacle = None;
    let own = match mirror::mirror_of(service) {
        Some(_) => mirror::imported(cx, key, service)
            .map(|export| Target::Export(ExportRef { port: port.number.into(), ..export })),
        None => {
            match reach(cx, key, service, found, ReachOptions { node_local: effective.node_local, ..ReachOptions::ANY })
            {
                Reach::By(node_port) => Some(Target::NodePort(node_port)),
                Reach::Blocked => {
                    let message =
                        format!("The Service {key} cannot be reached, since it has no NodePort. See its Events.");
                    obstacle = Some(Notice::warning(Reason::CompanionFailed, message));
                    None
                }
                Reach::Pending => {
                    cx.out.mark_incomplete();
                    None
                }
            }
        }
    };
    let protocol = AppProtocol::of(found);
    let mut destination = Destination {
        name: destination_name(key, port.number),
        backends: with_failover(cx, key, found, own, &settings.failover_to, &mut Vec::new()),
        http_version: protocol.http_version().into(),
        ..effective.destination()
    };
    if *client != Client::default() {
        vary(&mut destination, &names::hashed("c", &client.identity()));
    }
    Ok(Resolved {
        destination,
        port: port.number.into(),
        port_name: found.name.clone().unwrap_or_default(),
        protocol,
        obstacle,
    })
}

/// The guard on a Service, which holds for whatever sends to that Service. Its faults name the Service.
pub fn guard(cx: &Reader, key: &Key) -> Guard {
    let read = |service: &Service| Guard::of_backend(service).on(&format!("Service {key}"));
    cx.service(key).map(|service| read(service)).unwrap_or_default()
}

/// The number of a port. Unlike [`resolve`], this asks for no companion.
pub fn lookup(cx: &Reader, key: &Key, port: PortRef, protocol: Protocol) -> Result<u32, Unresolved> {
    find(cx, key, port, protocol).map(|(_, _, port)| port.number.into())
}

/// The NodePort of a port, if it has one by now. With `companion`, a companion is asked for if the port needs one.
pub fn node_port(cx: &JobContext, key: &Key, port: u32, protocol: Protocol, companion: bool) -> Option<NodePort> {
    let (service, found, _) = find(cx, key, PortRef::Number(port), protocol).ok()?;
    match reach(cx, key, service, found, ReachOptions { ask: companion, ..ReachOptions::ANY }) {
        Reach::By(node_port) => Some(node_port),
        Reach::Pending | Reach::Blocked => None,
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

fn find<'a>(
    cx: &Reader<'a>,
    key: &Key,
    port: PortRef,
    protocol: Protocol,
) -> Result<(&'a Service, &'a ServicePort, Port), Unresolved> {
    let service: &Service = cx.service(key).ok_or(Unresolved::NoService)?;
    find_port(&service.spec, port, protocol).map(|(found, port)| (service, found, port))
}
