//! A pool's backends as weighted, prioritised endpoints: the only resource that names their addresses.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::endpoint::v3::cluster_load_assignment::Policy;
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};

use super::health::Check;
use super::input::ClusterInput;
use super::wire::number;
use super::{isolated, socket, split};
use crate::Resource;
use crate::demand::{Demand, EndpointDemand, Limited};
use crate::resolved::{Backend, Endpoints};
use crate::resource::Kind;

/// A factor so large that one healthy endpoint in ten thousand keeps all traffic in its priority.
const OVERPROVISIONING_PERCENT: u32 = 1_000_000;

/// What the backends of one priority divide between them. Envoy refuses a sum over 32 bits, and this leaves room for
/// rounding every endpoint up.
const TOTAL_WEIGHT: u32 = 1_000_000_000;

/// A backend that has endpoints.
struct Placed<'a> {
    backend: &'a Backend,
    endpoints: &'a Endpoints,
    addresses: &'a BTreeMap<IpAddr, u32>,
}

/// The endpoints of a listener's or an isolated backend's `input`.
pub fn resource(input: &ClusterInput) -> Resource {
    let (assignment, endpoints) = assignment(input);
    let endpoints = if endpoints.checked { endpoints } else { EndpointDemand::default() };
    Resource::new(Kind::Endpoints, &input.name, &assignment).demanding(Demand { endpoints, ..Demand::default() })
}

/// The endpoints of a destination's `input`. `limited` makes, from their number, what the budget is to limit.
pub fn of_destination(input: &ClusterInput, limited: impl FnOnce(u32) -> Limited) -> Resource {
    let (assignment, endpoints) = assignment(input);
    let count = assignment.endpoints.iter().flat_map(|level| &level.lb_endpoints).count();
    let limited = Some(limited(u32::try_from(count).unwrap_or(u32::MAX)));
    let demand = Demand { addresses: 0, endpoints: EndpointDemand { has_pools: true, ..endpoints }, limited };
    Resource::new(Kind::Endpoints, &input.name, &assignment).demanding(demand)
}

/// The endpoints of `input`, and what they would be with no limits.
fn assignment(input: &ClusterInput) -> (ClusterLoadAssignment, EndpointDemand) {
    let one_endpoint = [(Ipv4Addr::UNSPECIFIED.into(), 1)].into();
    let mut priorities = BTreeMap::<u32, Vec<Placed>>::new();
    // A backend that leads nowhere at present counts too, and so does an empty pool.
    let backends = u32::try_from(input.backends.len().max(1)).unwrap_or(u32::MAX);
    let mut demand = EndpointDemand { backends, checked: Check::wanted(input).is_some(), ..EndpointDemand::default() };
    for (backend, endpoints) in input.available().filter(|(_, endpoints)| !endpoints.addresses.is_empty()) {
        let is_one = isolated::is_one_endpoint(input, backend);
        let (addresses, wanted) = if is_one { (&one_endpoint, 1) } else { (&endpoints.addresses, endpoints.wanted) };
        demand.per_backend = demand.per_backend.max(wanted);
        // Its demand still counts, so that the first pod finds the room.
        if !endpoints.have_no_pods {
            priorities.entry(backend.priority).or_default().push(Placed { backend, endpoints, addresses });
        }
    }
    // Numbered afresh, since Envoy wants no gap where a priority has no endpoints.
    let levels = (0..).zip(priorities.values()).map(|(priority, backends)| LocalityLbEndpoints {
        priority,
        lb_endpoints: level(input, backends),
        ..Default::default()
    });
    let assignment = ClusterLoadAssignment {
        cluster_name: input.name.to_string(),
        endpoints: levels.collect(),
        policy: Some(Policy { overprovisioning_factor: number(OVERPROVISIONING_PERCENT), ..Default::default() }),
        ..Default::default()
    };
    (assignment, demand)
}

/// Each backend gets its part however many endpoints it has, and divides that by their weights.
fn level(input: &ClusterInput, backends: &[Placed]) -> Vec<LbEndpoint> {
    let check = Check::of(input);
    let all_backends: u128 = backends.iter().map(|placed| u128::from(placed.backend.weight)).sum();
    let mut endpoints = Vec::new();
    for placed in backends {
        let all_endpoints: u128 = placed.addresses.values().copied().map(u128::from).sum();
        for (&ip, &own_weight) in placed.addresses {
            let weight = if backends.len() == 1 {
                own_weight
            } else {
                let part = u128::from(TOTAL_WEIGHT) * u128::from(placed.backend.weight) * u128::from(own_weight);
                u32::try_from(part / (all_backends * all_endpoints).max(1)).unwrap_or(TOTAL_WEIGHT)
            };
            endpoints.push(LbEndpoint {
                host_identifier: Some(HostIdentifier::Endpoint(endpoint(input, check, placed, ip))),
                load_balancing_weight: number(weight.max(1)),
                metadata: split::mark(input, placed.endpoints),
                ..Default::default()
            });
        }
    }
    endpoints
}

fn endpoint(
    input: &ClusterInput,
    check: Option<Check>,
    Placed { backend, endpoints, .. }: &Placed,
    ip: IpAddr,
) -> Endpoint {
    // The listener decides the protocol. Envoy reads only the address and port.
    let at = |port| Some(socket::address(ip, port, Protocol::Tcp));
    let health_check_config = check.and_then(|check| check.for_endpoint(input, endpoints));
    let Some(inside) = isolated::address(input, backend, ip) else {
        return Endpoint { address: at(endpoints.port), health_check_config, ..Default::default() };
    };
    let config = health_check_config.unwrap_or_default();
    let address = at(if config.port_value == 0 { endpoints.port } else { config.port_value });
    let outside = HealthCheckConfig { address, port_value: 0, ..config };
    Endpoint { address: Some(inside), health_check_config: check.map(|_| outside), ..Default::default() }
}
