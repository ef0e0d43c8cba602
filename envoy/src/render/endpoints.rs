//! A pool's backends as weighted, prioritised endpoints: the only resource that names their addresses.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use envoy_types::pb::envoy::config::core::v3::Metadata;
use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::endpoint::v3::cluster_load_assignment::Policy;
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use prost::Message;

use super::health::Check;
use super::input::ClusterInput;
use super::tunnel::{PodEndpoint, datagrams};
use super::wire::{embed, number};
use super::{isolated, socket, split, tunnel};
use crate::Resource;
use crate::demand::{Demand, EndpointDemand, Limited};
use crate::resolved::{Backend, Endpoints, Target};
use crate::resource::Kind;

/// A factor so large that one healthy endpoint in ten thousand keeps all traffic in its priority.
const OVERPROVISIONING_PERCENT: u32 = 1_000_000;

/// What the backends of one priority divide between them. Envoy refuses a sum over 32 bits, and this leaves room for
/// rounding every endpoint up.
const TOTAL_WEIGHT: u32 = 1_000_000_000;

/// The numbers of the fields that are encoded here, since prost would give an endpoint's metadata in random order.
const LEVELS_TAG: u32 = 2;
const ENDPOINTS_TAG: u32 = 2;
const METADATA_TAG: u32 = 3;

/// A backend that has endpoints.
struct Placed<'a> {
    backend: &'a Backend,
    members: Vec<Member>,
}

/// One endpoint, with its weight within its backend.
struct Member {
    endpoint: Endpoint,
    weight: u32,
    metadata: Option<Metadata>,
}

struct Assignment {
    encoded: Vec<u8>,
    count: u32,
    /// What the endpoints would be with no limits.
    demand: EndpointDemand,
}

/// The endpoints of a listener's or an isolated backend's `input`.
pub fn resource(input: &ClusterInput) -> Resource {
    let Assignment { encoded, demand, .. } = assignment(input);
    let endpoints = if demand.checked { demand } else { EndpointDemand::default() };
    let resource = Resource::encoded(Kind::Endpoints, &input.endpoints_name(), encoded, Vec::new());
    resource.demanding(Demand { endpoints, ..Demand::default() })
}

/// The endpoints of a destination's `input`. `limited` makes, from their number, what the budget is to limit.
pub fn of_destination(input: &ClusterInput, limited: impl FnOnce(u32) -> Limited) -> Resource {
    let Assignment { encoded, count, demand } = assignment(input);
    let (endpoints, cluster) = (EndpointDemand { has_pools: true, ..demand }, Some(input.name.clone()));
    let resource = Resource::encoded(Kind::Endpoints, &input.endpoints_name(), encoded, Vec::new());
    resource.demanding(Demand { addresses: 0, endpoints, limited: Some(limited(count)), cluster })
}

fn assignment(input: &ClusterInput) -> Assignment {
    let (check, mut priorities) = (Check::of(input), BTreeMap::<u32, Vec<Placed>>::new());
    // A backend that leads nowhere at present counts too, and so does an empty pool.
    let backends = u32::try_from(input.backends.len().max(1)).unwrap_or(u32::MAX);
    let mut demand = EndpointDemand { backends, checked: Check::wanted(input).is_some(), ..EndpointDemand::default() };
    for backend in input.backends {
        let (members, wanted, have_no_pods) = match &backend.target {
            Target::Endpoints(endpoints) if endpoints.addresses.is_empty() => continue,
            Target::Endpoints(endpoints) if isolated::is_one_endpoint(input, backend) => (
                vec![node(input, check, backend, endpoints, (Ipv4Addr::UNSPECIFIED.into(), 1))],
                1,
                endpoints.have_no_pods,
            ),
            Target::Endpoints(endpoints) => {
                let nodes = endpoints
                    .addresses
                    .iter()
                    .map(|(ip, weight)| node(input, check, backend, endpoints, (*ip, *weight)));
                (nodes.collect(), endpoints.wanted, endpoints.have_no_pods)
            }
            Target::Pods(pods) => {
                let members = tunnel::endpoints(input, pods).into_iter().map(|it| pod(input, check, backend, &it));
                (members.collect(), pods.wanted.max(1), pods.have_no_pods)
            }
            Target::Unavailable | Target::Refused => continue,
        };
        demand.per_backend = demand.per_backend.max(wanted);
        // Its demand still counts, so that the first pod finds the room.
        if !have_no_pods {
            priorities.entry(backend.priority).or_default().push(Placed { backend, members });
        }
    }
    let count = priorities.values().flatten().map(|placed| placed.members.len()).sum::<usize>();
    let mut encoded = ClusterLoadAssignment {
        cluster_name: input.endpoints_name().to_string(),
        policy: Some(Policy { overprovisioning_factor: number(OVERPROVISIONING_PERCENT), ..Default::default() }),
        ..Default::default()
    }
    .encode_to_vec();
    // Numbered afresh, since Envoy wants no gap where a priority has no endpoints.
    for (priority, backends) in (0..).zip(priorities.into_values()) {
        let head = LocalityLbEndpoints { priority, ..Default::default() }.encode_to_vec();
        embed(LEVELS_TAG, &[&head, &level(input, backends)], &mut encoded);
    }
    Assignment { encoded, count: u32::try_from(count).unwrap_or(u32::MAX), demand }
}

/// The encoded endpoints of one priority. Each backend gets its part however many endpoints it has, and divides that
/// by their weights.
fn level(input: &ClusterInput, backends: Vec<Placed>) -> Vec<u8> {
    let all_backends: u128 = backends.iter().map(|placed| u128::from(placed.backend.weight)).sum();
    let (is_alone, mut encoded) = (backends.len() == 1, Vec::new());
    for Placed { backend, members } in backends {
        let all_members: u128 = members.iter().map(|member| u128::from(member.weight)).sum();
        let mark = split::mark(input, backend).map(|mark| mark.encode_to_vec());
        for Member { endpoint, weight, metadata } in members {
            let part = u128::from(TOTAL_WEIGHT) * u128::from(backend.weight) * u128::from(weight);
            let shared = u32::try_from(part / (all_backends * all_members).max(1)).unwrap_or(TOTAL_WEIGHT);
            let mut one = LbEndpoint {
                host_identifier: Some(HostIdentifier::Endpoint(endpoint)),
                load_balancing_weight: number(if is_alone { weight } else { shared }.max(1)),
                ..Default::default()
            }
            .encode_to_vec();
            let metadata = metadata.map(|metadata| metadata.encode_to_vec());
            let parts: Vec<&[u8]> = mark.iter().chain(&metadata).map(Vec::as_slice).collect();
            if !parts.is_empty() {
                embed(METADATA_TAG, &parts, &mut one);
            }
            embed(ENDPOINTS_TAG, &[&one], &mut encoded);
        }
    }
    encoded
}

fn node(
    input: &ClusterInput,
    check: Option<Check>,
    backend: &Backend,
    endpoints: &Endpoints,
    (ip, weight): (IpAddr, u32),
) -> Member {
    // The listener decides the protocol. Envoy reads only the address and port.
    let at = |port| Some(socket::address(ip, port, Protocol::Tcp));
    let health_check_config = check.and_then(|check| check.for_endpoint(input, endpoints));
    let socket = SocketAddr::new(ip, u16::try_from(endpoints.port).unwrap_or_default());
    let endpoint =
        match datagrams::node_address(input, backend, socket).or_else(|| isolated::address(input, backend, ip)) {
            None => Endpoint { address: at(endpoints.port), health_check_config, ..Default::default() },
            Some(inside) => {
                let config = health_check_config.unwrap_or_default();
                let address = at(if config.port_value == 0 { endpoints.port } else { config.port_value });
                let outside = HealthCheckConfig { address, port_value: 0, ..config };
                Endpoint { address: Some(inside), health_check_config: check.map(|_| outside), ..Default::default() }
            }
        };
    Member { endpoint, weight, metadata: tunnel::direct_mark(input) }
}

fn pod(input: &ClusterInput, check: Option<Check>, backend: &Backend, pod: &PodEndpoint) -> Member {
    // A cluster has one check. Where that is for nodes, failed connects alone eject a pod.
    let health_check_config = check.map(|check| HealthCheckConfig {
        disable_active_health_check: !matches!(check, Check::Pods(_)),
        ..tunnel::checks::config(input, pod)
    });
    let endpoint = Endpoint { address: Some(pod.address(input, backend)), health_check_config, ..Default::default() };
    Member { endpoint, weight: 1, metadata: Some(pod.metadata()) }
}
