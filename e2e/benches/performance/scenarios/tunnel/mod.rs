//! The tunnel, in `edge`, against the NodePorts of `east`. Each of the two has a Proxy to itself.

pub mod cost;
pub mod delay;
pub mod memory;
pub mod pods;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use fairlead_e2e::{Family, PATIENCE, eventually, plan};
use serde_json::{Value, json};

use crate::rig::envoy::Envoy;
use crate::rig::transfer;
use crate::site::Site;

/// Has a Service of this type lead to a [`transfer::Server`] on the cluster's first node. Returns that Service.
fn serve_transfers(site: &Site, name: &str, kind: &str, server: &transfer::Server) -> Result<Value> {
    let node = plan::address(site.namespace.cluster().nodes()[0], Family::V4);
    site.namespace.service_for(name, node, server.port);
    site.namespace.objects("Service").patch(name, json!({ "spec": { "type": kind } }))
}

/// Where the first Envoy of the site's Proxy listens for the load balancer of the object `origin`.
fn listener(site: &Site, origin: &str) -> Result<SocketAddr> {
    let port = eventually("the load balancer has a port", PATIENCE, || site.listener_port(origin));
    Ok((Envoy::all(site.proxy()).first().context("there is no Envoy")?.address()?, port).into())
}
