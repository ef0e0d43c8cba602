//! The chart's hook after an uninstall. It deletes nothing that carries traffic, or that a new hub would need.

use anyhow::Result;
use fairlead_api::{Tenant, labels, names};
use fairlead_runtime::uninstall::{Found, client_unless_installed, sweep};
use fairlead_runtime::{Key, Kind, logging};
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;

use crate::run::HEARTBEAT_LABEL;

/// Once the hub's Deployment is gone, removes the Tenants' finalizers and the hub's Leases.
#[derive(Debug, clap::Parser)]
#[command(name = "uninstall")]
pub struct Uninstall {
    /// The namespace that the hub ran in.
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
    #[allow(missing_docs, reason = "a comment here would become the command's description")]
    #[command(flatten)]
    pub logging: logging::Options,
}

impl Uninstall {
    /// Removes the Tenants' finalizers and the hub's Leases, and says what stays.
    pub async fn run(self) -> Result<()> {
        let namespace = &*self.namespace;
        let Some(client) = client_unless_installed(&Key::new(namespace, names::HUB)).await? else { return Ok(()) };
        // With no hub, the finalizer would hold a Tenant, and so the CRD, for ever. A new hub puts it back.
        let release = |tenant: &Found| {
            let mut finalizers = tenant.meta.finalizers.clone()?;
            let held = finalizers.extract_if(.., |finalizer| finalizer == names::TEARDOWN).count() > 0;
            held.then(|| tenant.set("/metadata/finalizers", json!(finalizers)))
        };
        let tenants = sweep(&client, &Kind::of::<Tenant>(), "", release).await?;
        let expire = |lease: &Found| {
            let heartbeat = lease.meta.labels.as_ref().is_some_and(|labels| labels.contains_key(HEARTBEAT_LABEL));
            lease.delete().filter(|_| heartbeat || *lease.target.key.name == *names::HUB)
        };
        sweep(&client, &Kind::of::<Lease>(), namespace, expire).await?;

        if tenants > 0 {
            let selector = format!("{}={}", labels::MANAGED_BY, names::HUB);
            tracing::info!(
                "the Tenants stay ({tenants}), and their Envoys keep serving until they restart. Install the chart \
                 again to carry on. To end all traffic and release the addresses: kubectl delete namespace --selector \
                 {selector}"
            );
        }
        tracing::info!("the CRDs stay, and so do the CA and any shared Envoys in the namespace {namespace}");
        Ok(())
    }
}
