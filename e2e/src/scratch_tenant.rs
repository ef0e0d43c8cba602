//! A Tenant and an AddressPool of one test's own, so that it can change policy while other tests run.

use std::net::IpAddr;
use std::{process, thread};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{Cluster, Family, Objects, PATIENCE, eventually, lab, plan, status};

/// A Tenant that is torn down on drop. If the test is failing, it first prints its objects and Fairlead's logs.
pub struct ScratchTenant {
    name: String,
    pool: Option<ScratchPool>,
}

impl ScratchTenant {
    /// Creates a Tenant for the test `label`, and waits for its namespace. Its name differs between runs.
    #[track_caller]
    pub fn new(label: &str, spec: Value) -> Self {
        let tenant = Self::declare(label, spec);
        tenant.namespace();
        tenant
    }

    /// Like [`new`](Self::new), with a pool of the same name: [`plan::routed_block`] `block`, in both families.
    #[track_caller]
    pub fn with_pool(label: &str, block: u8, mut spec: Value) -> Self {
        let pool = ScratchPool::new(label, &Family::BOTH.map(|family| plan::routed_block(block, family)));
        spec["addressPool"] = json!(pool.name());
        let mut tenant = Self::new(label, spec);
        tenant.pool = Some(pool);
        tenant
    }

    /// Creates the Tenant, and does not wait for the hub.
    #[track_caller]
    pub fn declare(label: &str, spec: Value) -> Self {
        Self { name: create("Tenant", label, spec), pool: None }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its namespace in the management cluster, once the hub has made it.
    #[track_caller]
    pub fn namespace(&self) -> String {
        eventually(&format!("Tenant {} has a namespace", self.name), PATIENCE, || {
            let status = &self.get()?["status"];
            Ok(status["namespace"].as_str().with_context(|| format!("its status is {status}"))?.into())
        })
    }

    /// The pool that it was created with.
    #[track_caller]
    pub fn pool(&self) -> &ScratchPool {
        self.pool.as_ref().expect("the Tenant was created with a pool")
    }

    /// The Tenant as stored.
    pub fn get(&self) -> Result<Value> {
        tenants().get(&self.name)
    }

    /// One of its conditions, if that has the given status.
    pub fn condition(&self, condition: &str, status: bool) -> Result<Value> {
        tenants().condition(&self.name, condition, status)
    }

    /// Merges fields into its `spec`.
    #[track_caller]
    pub fn edit(&self, spec: Value) {
        tenants().patch(&self.name, json!({ "spec": spec })).expect("the Tenant takes the edit");
    }

    /// Sets one of its annotations.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: &str) {
        let patch = json!({ "metadata": { "annotations": { key: value } } });
        tenants().patch(&self.name, patch).expect("the Tenant takes the annotation");
    }

    /// The objects of a kind in its namespace.
    #[track_caller]
    pub fn objects(&self, kind: &str) -> Objects {
        Cluster::Hub.objects(kind).within(&self.namespace())
    }

    /// The text under a key of a Secret in its namespace.
    pub fn secret(&self, secret: &str, key: &str) -> Result<String> {
        status::secret_text(&self.objects("Secret").get(secret)?, key)
    }

    /// Waits for its join token.
    #[track_caller]
    pub fn token(&self) -> String {
        eventually(&format!("Tenant {} has a join token", self.name), PATIENCE, || self.secret("join-token", "token"))
    }

    /// Succeeds once the Tenant no longer exists.
    pub fn gone(&self) -> Result<()> {
        let found = tenants().find(&self.name)?;
        ensure!(found.is_none(), "Tenant {} is still there: {}", self.name, found.unwrap_or_default()["status"]);
        Ok(())
    }

    fn dump(&self) {
        let print = |args: &[&str]| eprintln!("{}", lab::run(args).unwrap_or_else(|error| format!("{error:#}")));
        if let Ok(tenant) = self.get() {
            eprintln!("Tenant {}: {:#}\n{:#}", self.name, tenant["spec"], tenant["status"]);
            if let Some(namespace) = tenant["status"]["namespace"].as_str() {
                print(&["dump", "hub", namespace]);
            }
        }
        print(&["dump"]);
    }

    fn remove(&self) -> Result<()> {
        if tenants().find(&self.name)?.is_some() {
            let confirmed = json!({ "annotations": { "fairlead.dev/confirm-delete": "true" } });
            tenants().patch(&self.name, json!({ "metadata": confirmed, "spec": { "paused": null } }))?;
        }
        tenants().delete(&self.name)
    }
}

impl Drop for ScratchTenant {
    fn drop(&mut self) {
        if thread::panicking() {
            self.dump();
        }
        if let Err(error) = self.remove() {
            eprintln!("Tenant {} stays: {error:#}", self.name);
        }
    }
}

/// An AddressPool on all of the hub's nodes, which is deleted on drop.
pub struct ScratchPool {
    name: String,
    cidrs: Vec<IpNet>,
}

impl ScratchPool {
    /// Creates a pool for the test `label`, from parts of [`plan::routed_block`]s.
    #[track_caller]
    pub fn new(label: &str, cidrs: &[IpNet]) -> Self {
        Self { name: create("AddressPool", label, json!({ "cidrs": cidrs })), cidrs: cidrs.into() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether an address lies in the networks that it was created with.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.cidrs.iter().any(|cidr| cidr.contains(&address))
    }

    /// The AddressPool as stored.
    pub fn get(&self) -> Result<Value> {
        Cluster::Hub.objects("AddressPool").get(&self.name)
    }

    /// Merges fields into its `spec`.
    #[track_caller]
    pub fn edit(&self, spec: Value) {
        Cluster::Hub
            .objects("AddressPool")
            .patch(&self.name, json!({ "spec": spec }))
            .expect("the pool takes the edit");
    }
}

impl Drop for ScratchPool {
    fn drop(&mut self) {
        if let Err(error) = Cluster::Hub.objects("AddressPool").delete(&self.name) {
            eprintln!("AddressPool {} stays: {error:#}", self.name);
        }
    }
}

fn tenants() -> Objects {
    Cluster::Hub.objects("Tenant")
}

#[track_caller]
fn create(kind: &str, label: &str, spec: Value) -> String {
    let name = format!("{label}-{}", process::id());
    let manifest =
        json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    Cluster::Hub.apply(manifest).expect("the manifest is applied");
    name
}
