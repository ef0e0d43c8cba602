//! What an Envoy holds, in words for people.
//!
//! A summary is made of chosen fields, so it cannot come to hold a key or a header's value. A secret is never decoded.

use std::net::{IpAddr, SocketAddr};

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::socket_address::PortSpecifier;
use envoy_types::pb::envoy::config::core::v3::{Address, address};
use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use fairlead_proto::inventory::{Holding, SyncState};
use prost::Message;

use crate::Resource;
use crate::resource::Kind;

/// Describes one resource of an Envoy. `resource` is the current version, unless Envoy is to remove it.
pub(crate) fn holding(
    kind: Kind,
    name: &str,
    resource: Option<&Resource>,
    state: SyncState,
    rejection: Option<String>,
) -> Holding {
    Holding {
        kind: format!("{kind:?}"),
        name: name.to_owned(),
        version: resource.map(|resource| resource.version().to_string()),
        state,
        rejection,
        summary: resource.and_then(summary).unwrap_or_default(),
    }
}

fn summary(resource: &Resource) -> Option<Vec<String>> {
    let bytes = resource.bytes();
    Some(match resource.kind() {
        Kind::Listener => {
            let listener = Listener::decode(bytes).ok()?;
            let further = listener.additional_addresses.iter().flat_map(|further| &further.address);
            listener.address.iter().chain(further).filter_map(socket).collect()
        }
        Kind::Cluster => {
            let cluster = Cluster::decode(bytes).ok()?;
            let checked = (!cluster.health_checks.is_empty()).then_some("health checks");
            let algorithm = cluster.lb_policy().as_str_name().to_ascii_lowercase().replace('_', " ");
            [algorithm].into_iter().chain(checked.map(str::to_owned)).collect()
        }
        Kind::Endpoints => {
            let groups = ClusterLoadAssignment::decode(bytes).ok()?.endpoints;
            let hosts = groups.iter().flat_map(|group| &group.lb_endpoints).flat_map(|host| &host.host_identifier);
            let address = |host: &HostIdentifier| match host {
                HostIdentifier::Endpoint(endpoint) => socket(endpoint.address.as_ref()?),
                HostIdentifier::EndpointName(_) => None,
            };
            hosts.filter_map(address).collect()
        }
        Kind::Routes => {
            RouteConfiguration::decode(bytes).ok()?.virtual_hosts.into_iter().flat_map(|host| host.domains).collect()
        }
        Kind::Filter | Kind::Secret | Kind::Runtime => return None,
    })
}

fn socket(address: &Address) -> Option<String> {
    let Some(address::Address::SocketAddress(socket)) = &address.address else { return None };
    let Some(PortSpecifier::PortValue(port)) = socket.port_specifier else { return None };
    Some(SocketAddr::new(socket.address.parse::<IpAddr>().ok()?, port.try_into().ok()?).to_string())
}
