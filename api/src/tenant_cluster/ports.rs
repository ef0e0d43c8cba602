//! Finds the port of a Service that a route, an Ingress or a delegation table names.

use std::fmt;

use fairlead_proto::{Port, Protocol};
use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};

/// A port of a Service, as something else names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortRef<'a> {
    /// The port with this `port`.
    Number(u32),
    /// The port with this `name`.
    Name(&'a str),
}

impl fmt::Display for PortRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// Why a reference leads nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The Service does not exist.
    NoService,
    /// The Service has no such port of that protocol.
    NoPort,
    /// The Service is only a name in DNS.
    ExternalName,
}

impl Unresolved {
    /// The cause and the remedy.
    pub fn explain(self, service: &impl fmt::Display, port: PortRef, protocol: Protocol) -> String {
        let protocol = protocol.as_str_name();
        match self {
            Self::NoService => format!("The Service {service} does not exist. Create it, or name another."),
            Self::NoPort => format!("The Service {service} has no {protocol} port {port}. Name one of its ports."),
            Self::ExternalName => format!(
                "The Service {service} is an ExternalName, which a Router does not bind. \
                 Name the Service that it stands for, or give it a backendRef of its own."
            ),
        }
    }
}

/// The number and protocol of a Service's port. `None` if Fairlead does not carry that protocol.
pub fn carried_port(port: &ServicePort) -> Option<Port> {
    let protocol = Protocol::from_str_name(port.protocol.as_deref().unwrap_or("TCP"))?;
    Some(Port { number: port.port.try_into().ok()?, protocol })
}

/// The port of `spec` that `wanted` names, if traffic can be sent to it.
pub fn find_port<'a>(
    spec: &'a ServiceSpec,
    wanted: PortRef,
    protocol: Protocol,
) -> Result<(&'a ServicePort, Port), Unresolved> {
    if spec.type_.as_deref() == Some("ExternalName") {
        return Err(Unresolved::ExternalName);
    }
    let is_wanted = |(found, port): &(&ServicePort, Port)| match wanted {
        PortRef::Number(number) => number == u32::from(port.number),
        PortRef::Name(name) => found.name.as_deref() == Some(name),
    };
    let carried = spec.ports.iter().flatten().filter_map(|found| Some((found, carried_port(found)?)));
    carried.filter(|(_, port)| port.protocol == protocol).find(is_wanted).ok_or(Unresolved::NoPort)
}
