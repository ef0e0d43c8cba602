//! A pool's backends as weighted, prioritised endpoints: the only resource that names nodes.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::endpoint::v3::cluster_load_assignment::Policy;
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};

use super::health::Check;
use super::pool::{Pool, Target};
use super::wire::number;
use super::{export, socket, split};
use crate::budget::{Carrier, Demand, Endpoints};
use crate::nodes::Choice;
use crate::resource::Kind;
use crate::{Resource, Tenancy};

/// So large that one healthy node in ten thousand keeps all traffic in its priority.
const OVERPROVISIONING_PERCENT: u32 = 1_000_000;

/// What the backends of one priority divide between them. Envoy refuses a sum over 32 bits, and this leaves room for
/// rounding every endpoint up.
const TOTAL_WEIGHT: u32 = 1_000_000_000;

/// A backend that has nodes.
struct Placed<'a> {
    target: &'a Target<'a>,
    nodes: BTreeMap<IpAddr, u32>,
}

/// The endpoints of a listener's or an export's `pool`.
pub fn resource(pool: &Pool) -> Resource {
    let (assignment, endpoints) = assignment(pool);
    let endpoints = if endpoints.checked { endpoints } else { Endpoints::default() };
    Resource::new(Kind::Endpoints, &pool.name, &assignment).demanding(Demand { endpoints, ..Demand::default() })
}

/// The endpoints of a destination's `pool`. `carrier` makes, from their number, what the budget is to limit.
pub fn of_destination(pool: &Pool, carrier: impl FnOnce(u32) -> Carrier) -> Resource {
    let (assignment, endpoints) = assignment(pool);
    let count = assignment.endpoints.iter().flat_map(|level| &level.lb_endpoints).count();
    let carrier = Some(carrier(u32::try_from(count).unwrap_or(u32::MAX)));
    let demand = Demand { addresses: 0, endpoints: Endpoints { pooled: true, ..endpoints }, carrier };
    Resource::new(Kind::Endpoints, &pool.name, &assignment).demanding(demand)
}

/// The endpoints of `pool`, and what they would be with no limits.
fn assignment(pool: &Pool) -> (ClusterLoadAssignment, Endpoints) {
    let mut priorities = BTreeMap::<u32, Vec<Placed>>::new();
    let mut endpoints =
        Endpoints { backends: pool.backends(), checked: Check::wanted(pool).is_some(), ..Endpoints::default() };
    for target in &pool.targets {
        let Tenancy { families, subset_size, endpoint_limits, .. } = pool.tenancy;
        let sizes = (subset_size, endpoint_limits.nodes);
        let Choice { weights: mut nodes, mut wanted } =
            target.nodes.choose(target.node_port, families, sizes, pool.seed);
        if !nodes.is_empty() && export::is_one_endpoint(pool, target) {
            (nodes, wanted) = ([(Ipv4Addr::UNSPECIFIED.into(), 1)].into(), 1);
        }
        endpoints.nodes = endpoints.nodes.max(wanted);
        if !nodes.is_empty() {
            priorities.entry(target.priority).or_default().push(Placed { target, nodes });
        }
    }
    // Numbered afresh, since Envoy wants no gap where a priority has no nodes.
    let levels = (0..).zip(priorities.values()).map(|(priority, backends)| LocalityLbEndpoints {
        priority,
        lb_endpoints: level(pool, backends),
        ..Default::default()
    });
    let assignment = ClusterLoadAssignment {
        cluster_name: pool.name.to_string(),
        endpoints: levels.collect(),
        policy: Some(Policy { overprovisioning_factor: number(OVERPROVISIONING_PERCENT), ..Default::default() }),
        ..Default::default()
    };
    (assignment, endpoints)
}

/// Each backend gets its share however many nodes it has, and divides that by its nodes' weights.
fn level(pool: &Pool, backends: &[Placed]) -> Vec<LbEndpoint> {
    let check = Check::of(pool);
    let all_backends: u128 = backends.iter().map(|backend| u128::from(backend.target.weight)).sum();
    let mut endpoints = Vec::new();
    for backend in backends {
        let all_nodes: u128 = backend.nodes.values().copied().map(u128::from).sum();
        for (&ip, &node_weight) in &backend.nodes {
            let weight = if backends.len() == 1 {
                node_weight
            } else {
                let share = u128::from(TOTAL_WEIGHT) * u128::from(backend.target.weight) * u128::from(node_weight);
                u32::try_from(share / (all_backends * all_nodes).max(1)).unwrap_or(TOTAL_WEIGHT)
            };
            endpoints.push(LbEndpoint {
                host_identifier: Some(HostIdentifier::Endpoint(endpoint(pool, check, backend.target, ip))),
                load_balancing_weight: number(weight.max(1)),
                metadata: split::mark(pool, backend.target),
                ..Default::default()
            });
        }
    }
    endpoints
}

fn endpoint(pool: &Pool, check: Option<Check>, target: &Target, ip: IpAddr) -> Endpoint {
    // The listener decides the protocol. Envoy reads only the address and port.
    let at = |port| Some(socket::address(ip, port, Protocol::Tcp));
    let health_check_config = check.and_then(|check| check.for_endpoint(pool, target));
    let Some(inside) = export::address(pool, target, ip) else {
        return Endpoint { address: at(target.node_port.port), health_check_config, ..Default::default() };
    };
    let config = health_check_config.unwrap_or_default();
    let address = at(if config.port_value == 0 { target.node_port.port } else { config.port_value });
    let on_the_node = HealthCheckConfig { address, port_value: 0, ..config };
    Endpoint { address: Some(inside), health_check_config: check.map(|_| on_the_node), ..Default::default() }
}
