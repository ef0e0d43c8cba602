//! The checks that every object passes before the hub stores it. Envoy and the API server accept whatever does.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use prost::Message;

use crate::upstream::{Algorithm, ProxyProtocol};
use crate::{
    Addressing, Backend, Family, Listener, LoadBalancer, Node, NodeSet, Origin, Protocol, Upstream, limits, names,
};

/// Why an object is not valid: the field, and what it must be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

type Checked = Result<(), Invalid>;

const PORTS: RangeInclusive<u32> = 1..=65_535;
const OPTIONAL_PORTS: RangeInclusive<u32> = 0..=65_535;

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(Invalid(format!($($message)+)));
        }
    };
}

/// Checks a load balancer.
pub fn load_balancer(balancer: &LoadBalancer) -> Checked {
    within("its size in bytes", balancer.encoded_len(), 0..=limits::LOAD_BALANCER_BYTES)?;
    origin(present("origin", &balancer.origin)?)?;
    addressing(present("addressing", &balancer.addressing)?).map_err(inside("addressing"))?;

    within("the number of listeners", balancer.listeners.len(), 1..=limits::LISTENERS)?;
    for (index, one) in balancer.listeners.iter().enumerate() {
        listener(one).map_err(inside(format_args!("listeners[{index}]")))?;
    }
    distinct("listeners", balancer.listeners.iter().map(Listener::key))?;

    let cidrs = balancer.source_ranges.as_ref().map_or(&[][..], |ranges| &ranges.cidrs);
    within("the number of source ranges", cidrs.len(), 0..=limits::SOURCE_RANGES)?;
    for cidr in cidrs {
        let plain = cidr.parse::<IpNet>().is_ok_and(|net| net.addr() == net.addr().to_canonical());
        require!(plain, "source range {} must be a network such as 192.0.2.0/24", quoted(cidr));
    }
    within("affinitySeconds", balancer.affinity_seconds, 0..=limits::AFFINITY_SECONDS)?;

    let bytes = balancer.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    within("the size of the annotations in bytes", bytes, 0..=limits::ANNOTATION_BYTES)?;
    for key in balancer.annotations.keys() {
        require!(names::is_annotation_key(key), "{} must be a valid annotation key", quoted(key));
    }
    Ok(())
}

/// Checks a node set. Whether its addresses may be used is the hub's policy, and decided node by node.
pub fn node_set(set: &NodeSet) -> Checked {
    within("the number of nodes", set.nodes.len(), 0..=limits::NODES)?;
    within("healthPort", set.health_port, OPTIONAL_PORTS)?;
    for one in &set.nodes {
        node(one).map_err(inside(format_args!("node {}", quoted(&one.name))))?;
    }
    distinct("nodes", set.nodes.iter().map(|node| &node.name))
}

fn node(node: &Node) -> Checked {
    require!(names::is_dns_subdomain(&node.name), "name must be a valid node name");
    require!(names::is_label_value(&node.zone), "zone must be a valid label value");
    within("the number of addresses", node.addresses.len(), 1..=2)?;
    let ips = node.addresses.iter().map(|address| ip(&address.ip)).collect::<Result<Vec<_>, _>>()?;
    distinct("the families of its addresses", ips.into_iter().map(Family::of))
}

fn origin(origin: &Origin) -> Checked {
    let word =
        |text: &str| (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    require!(word(&origin.kind), "origin.kind must be the name of a kind");
    require!(names::is_dns_label(&origin.namespace), "origin.namespace must be a valid namespace");
    require!(names::is_dns_subdomain(&origin.name), "origin.name must be a valid name");
    require!(word(&origin.uid), "origin.uid must be a UID");
    Ok(())
}

fn addressing(addressing: &Addressing) -> Checked {
    families(&addressing.families)?;
    within("the number of requested addresses", addressing.requested.len(), 0..=2)?;
    let requested = addressing.requested.iter().map(|text| ip(text).map(Family::of)).collect::<Result<Vec<_>, _>>()?;
    for family in &requested {
        require!(addressing.families().any(|f| f == *family), "families must include {family}, which is requested");
    }
    distinct("the families of the requested addresses", requested)?;
    require!(
        names::is_label_value(&addressing.share_key),
        "shareKey must be up to 63 letters, digits, '-', '_' or '.'"
    );
    Ok(())
}

fn listener(listener: &Listener) -> Checked {
    within("port", listener.port, PORTS)?;
    require!(listener.protocol() != Protocol::Unspecified, "protocol must be TCP or UDP");
    within("idleTimeoutSeconds", listener.idle_timeout_seconds, 0..=limits::IDLE_TIMEOUT_SECONDS)?;
    within("the number of backends", listener.backends.len(), 0..=limits::BACKENDS)?;
    for (index, one) in listener.backends.iter().enumerate() {
        backend(one).map_err(inside(format_args!("backends[{index}]")))?;
    }
    distinct("the NodePorts of the backends", listener.backends.iter().filter_map(Backend::node_port).map(|n| n.port))?;
    let priorities: BTreeSet<u32> = listener.backends.iter().map(|backend| backend.priority).collect();
    require!((0..).zip(priorities).all(|(rank, p)| rank == p), "priorities must start at 0 and have no gaps");
    listener.upstream.as_ref().map_or(Ok(()), |settings| upstream(settings, listener.protocol()))
}

fn backend(backend: &Backend) -> Checked {
    within("weight", backend.weight, 1..=limits::BACKEND_WEIGHT)?;
    let node_port = *present("nodePort", &backend.node_port())?;
    within("nodePort.port", node_port.port, PORTS)?;
    within("nodePort.healthCheckPort", node_port.health_check_port, OPTIONAL_PORTS)?;
    families(&node_port.families)?;
    if let Some(placement) = &node_port.placement {
        within("the number of nodes", placement.nodes.len(), 0..=limits::NODES)?;
        for (name, weight) in &placement.nodes {
            require!(names::is_dns_subdomain(name), "{} must be a valid node name", quoted(name));
            within("a node's weight", *weight, 1..=limits::NODE_WEIGHT)?;
        }
    }
    Ok(())
}

fn upstream(upstream: &Upstream, protocol: Protocol) -> Checked {
    require!(Algorithm::try_from(upstream.algorithm).is_ok(), "the algorithm is unknown to this hub: upgrade the hub");
    require!(
        ProxyProtocol::try_from(upstream.proxy_protocol).is_ok(),
        "the PROXY protocol version is unknown to this hub: upgrade the hub"
    );
    let tcp_only = upstream.proxy_protocol() != ProxyProtocol::Off || upstream.health_check.is_some();
    require!(protocol == Protocol::Tcp || !tcp_only, "the PROXY protocol and health checks need TCP");
    if let Some(check) = &upstream.health_check {
        within("healthCheck.intervalSeconds", check.interval_seconds, 0..=limits::HEALTH_CHECK_INTERVAL_SECONDS)?;
        require!(
            check.http_path.is_empty() || is_http_path(&check.http_path),
            "healthCheck.httpPath must start with '/' and have up to {} visible ASCII characters",
            limits::PATH_BYTES
        );
    }
    Ok(())
}

/// Whether `path` can be the path of a health check.
pub fn is_http_path(path: &str) -> bool {
    path.starts_with('/') && path.len() <= limits::PATH_BYTES && path.chars().all(|c| c.is_ascii_graphic())
}

fn families(families: &[i32]) -> Checked {
    let known = |family: &i32| Family::try_from(*family).is_ok_and(|family| family != Family::Unspecified);
    require!(!families.is_empty() && families.iter().all(known), "families must list IPv4, IPv6 or both");
    distinct("families", families)
}

/// An IPv4 address written as IPv6 would slip past every check of IPv4 ranges.
fn ip(text: &str) -> Result<IpAddr, Invalid> {
    let address = text.parse::<IpAddr>().ok().filter(|address| *address == address.to_canonical());
    address.ok_or_else(|| Invalid(format!("{} must be a plain IPv4 or IPv6 address", quoted(text))))
}

fn present<'a, T>(field: &str, value: &'a Option<T>) -> Result<&'a T, Invalid> {
    value.as_ref().ok_or_else(|| Invalid(format!("{field} must be set")))
}

fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Checked {
    require!(range.contains(&value), "{what} must be from {} to {}, not {value}", range.start(), range.end());
    Ok(())
}

fn distinct<T: Hash + Eq + Display>(what: &str, values: impl IntoIterator<Item = T>) -> Checked {
    let mut seen = std::collections::HashSet::new();
    match values.into_iter().find_map(|value| seen.replace(value)) {
        Some(twice) => Err(Invalid(format!("{what} must not have {twice} twice"))),
        None => Ok(()),
    }
}

fn inside(place: impl Display) -> impl FnOnce(Invalid) -> Invalid {
    move |Invalid(cause)| Invalid(format!("{place}: {cause}"))
}

/// A sender's text, cut and escaped so that it is safe in a message.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
