//! Where listeners and destinations send to.

use std::collections::BTreeSet;

use super::field::{OPTIONAL_PORTS, PORTS, distinct, each, families, known, label, quoted, within};
use super::{Checked, is_http_path};
use crate::backend::Target;
use crate::upstream::{Algorithm, ProxyProtocol};
use crate::{Audience, Backend, ExportRef, NodePort, Protocol, Tunnel, Upstream, limits, names};

pub fn backends(backends: &[Backend], audience: Audience) -> Checked {
    each("backends", backends, limits::BACKENDS, |backend| {
        within("weight", backend.weight, 1..=limits::BACKEND_WEIGHT)?;
        match &backend.target {
            Some(Target::NodePort(target)) => node_port(target),
            Some(Target::Export(target)) => export(target, audience),
            Some(Target::Tunnel(target)) => tunnel(target),
            None => Ok(()),
        }
    })?;
    let (mut node_ports, mut exports, mut services) = (Vec::new(), Vec::new(), Vec::new());
    for backend in backends {
        match &backend.target {
            Some(Target::NodePort(target)) => node_ports.push(target.port),
            Some(Target::Export(ExportRef { exporter, namespace, name, port })) => {
                exports.push(format!("{namespace}/{name}:{port} of {exporter:?} at priority {}", backend.priority));
            }
            Some(Target::Tunnel(Tunnel { namespace, service, port })) => {
                services.push(format!("{namespace}/{service}:{port}"));
            }
            None => {}
        }
    }
    distinct("the NodePorts of the backends", node_ports)?;
    distinct("the exports of the backends", exports)?;
    distinct("the Services of the backends", services)?;
    let priorities: BTreeSet<u32> = backends.iter().map(|backend| backend.priority).collect();
    require!((0..).zip(priorities).all(|(rank, p)| rank == p), "priorities must start at 0 and have no gaps");
    Ok(())
}

pub fn node_port(node_port: &NodePort) -> Checked {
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

pub fn tunnel(tunnel: &Tunnel) -> Checked {
    label("tunnel.namespace", &tunnel.namespace)?;
    label("tunnel.service", &tunnel.service)?;
    within("tunnel.port", tunnel.port, PORTS)
}

fn export(export: &ExportRef, audience: Audience) -> Checked {
    if audience == Audience::Management {
        require!(export.exporter.is_empty(), "export.exporter must be empty for the audience Management");
    } else {
        label("export.exporter", &export.exporter)?;
    }
    label("export.namespace", &export.namespace)?;
    label("export.name", &export.name)?;
    within("export.port", export.port, PORTS)
}

pub fn upstream(upstream: &Upstream, protocol: Protocol) -> Checked {
    known::<Algorithm>("the algorithm", upstream.algorithm)?;
    known::<ProxyProtocol>("the PROXY protocol version", upstream.proxy_protocol)?;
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
