//! What the renderer knows of a tenant, beyond the object that it renders.

use std::fmt;

use fairlead_proto::{ExportRef, Family, NodePort, Protocol, SecretKind};

use crate::{EndpointLimits, Nodes};

/// A tenant, and what the hub decided for it.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy<'a> {
    /// The Tenant's name.
    pub tenant: &'a str,
    /// Its admitted nodes.
    pub nodes: &'a Nodes,
    /// Whether the health port of those nodes is closed to the hub, so that a check of it would fail healthy nodes.
    pub health_port_is_silent: bool,
    /// The most nodes that one backend uses. Zero: all.
    pub subset_size: u32,
    /// How its backends are cut back, as [`Budget::endpoint_limits`](crate::Budget::endpoint_limits) says.
    pub endpoint_limits: EndpointLimits,
    /// The families that the Envoy pods have. Envoy binds these, and reaches nodes in these.
    pub families: &'a [Family],
    /// The limit that was given to [`render_tenant`](crate::render_tenant).
    pub connection_limit: Option<u32>,
    /// The hostnames that it may serve, each a name or `*.` and a suffix. None: any.
    pub allowed_domains: Option<&'a [String]>,
    /// What its objects refer to.
    pub directory: &'a dyn Directory,
}

/// Resolves a tenant's references. When an answer changes, whatever asked for it must be rendered again.
pub trait Directory {
    /// Where an export is reached. None leaves the backend out.
    fn export(&self, export: &ExportRef, protocol: Protocol) -> Option<Exported<'_>>;

    /// What the tenant's Secret `name` holds, if it is in the fleet.
    fn secret(&self, name: &str) -> Option<SecretKind>;
}

/// Knows of nothing.
impl Directory for () {
    fn export(&self, _: &ExportRef, _: Protocol) -> Option<Exported<'_>> {
        None
    }

    fn secret(&self, _: &str) -> Option<SecretKind> {
        None
    }
}

impl fmt::Debug for dyn Directory + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Directory")
    }
}

/// Where one port of an export is reached.
#[derive(Clone, Copy, Debug)]
pub struct Exported<'a> {
    /// Its NodePort.
    pub node_port: &'a NodePort,
    /// The exporter's admitted nodes.
    pub nodes: &'a Nodes,
}
