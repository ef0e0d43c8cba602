//! What a Router's spec means, given the Services of its cluster. The agent and the plugin both ask here.
//!
//! ```text
//! RouterSpec ──▶ Config ──┬──▶ Resolution ──▶ Routing ──▶ cases of a route's rule
//! Cluster ──▶ Services ───┴──▶ Delegation of one name
//! ```

pub mod cases;
mod config;
mod delegation;
mod directory;
mod identifier;
mod routing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use fairlead_api::tenant_cluster::RouterSpec;
use fairlead_proto::Reason;
use fairlead_runtime::Key;

use self::config::Config;
pub use self::delegation::Delegation;
use self::directory::Services;
pub use self::directory::{Age, Cluster, ROUTER, Service, miss, not_permitted};
pub use self::routing::Routing;
use crate::{Compiled, Table};

/// Why a Router, or a part of its table, cannot serve.
#[derive(Debug)]
pub struct Refusal {
    /// The reason for a condition.
    pub reason: Reason,
    /// The cause and the remedy.
    pub message: String,
}

impl Refusal {
    /// A refusal with this reason.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// A Router's spec, worked out for the Services of the moment.
pub struct Resolution {
    /// Where requests go.
    pub routing: Routing,
    /// The parsed table.
    pub table: Table,
    /// What each rule did, and what the table names in vain.
    pub compiled: Compiled,
    /// The namespaces that the table leads into, and that lack a ReferenceGrant.
    pub closed: BTreeSet<String>,
    /// The oldest of the Services that are left out for lack of room.
    pub left_out: Option<Age>,
}

impl Resolution {
    /// Works out `spec` for the Router at `router`, without the Service `left_out` and all younger ones.
    pub fn of(cluster: &dyn Cluster, router: &Key, spec: &RouterSpec, left_out: Option<Age>) -> Result<Self, Refusal> {
        let (config, services) = (Config::of(spec)?, Services::new(cluster, router, left_out.clone()));
        let (routing, compiled) = Routing::of(&config, &services)?;
        Ok(Self { routing, table: config.table, compiled, closed: services.closed.into_inner(), left_out })
    }

    /// Works out a spec that was accepted once. If the Services have since outgrown it, the youngest are left out: one
    /// Service too many must neither take the others down, nor freeze them with their grants.
    pub fn fitted(cluster: &dyn Cluster, router: &Key, spec: &RouterSpec) -> Result<Self, Refusal> {
        let without = |age: Option<&Age>| Self::of(cluster, router, spec, age.cloned());
        without(None).or_else(|refusal| {
            let mut ages = cluster.ages();
            ages.sort_unstable();
            let fitting = ages.partition_point(|age| without(Some(age)).is_ok());
            without(Some(&ages[fitting.checked_sub(1).ok_or(refusal)?]))
        })
    }
}
