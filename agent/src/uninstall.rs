//! The chart's hook after an uninstall. Unless it is told to purge, it deletes nothing that carries traffic, or that a
//! new agent would need.

use anyhow::Result;
use fairlead_api::tenant_cluster::{ExportedServiceSet, IMPORT_CONFIG_MAPS, ImportListeners, PublishedService, Router};
use fairlead_runtime::uninstall::{Found, client_unless_installed, sweep};
use fairlead_runtime::{Action, Key, Kind, Write, logging};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

/// Once the agent's Deployment is gone, removes its Lease, and with --purge all else that it wrote.
#[derive(Debug, clap::Parser)]
#[command(name = "uninstall")]
pub struct Uninstall {
    /// The namespace that the agent ran in.
    #[arg(long, env = "POD_NAMESPACE", default_value = "fairlead-system")]
    namespace: String,
    /// The name of its Deployment and its Lease.
    #[arg(long, default_value = "fairlead-agent")]
    name: String,
    /// The Secret that keeps its key and certificate.
    #[arg(long, default_value = "fairlead-agent-identity")]
    identity_secret: String,
    /// The Secret that keeps its connectors' credentials. Default: NAME-connector.
    #[arg(long)]
    connector_secret: Option<String>,
    /// The ConfigMap in which it records the transport. Default: NAME-transport.
    #[arg(long)]
    transport_config_map: Option<String>,
    /// The Secret that keeps its connectors' password files. Default: NAME-passwords.
    #[arg(long)]
    password_secret: Option<String>,
    /// Delete its identity and its connectors', its copies of password files, its companions, PublishedServices,
    /// ImportListeners, mirrors and GatewayClass, and take back all status.
    #[arg(long)]
    purge: bool,
    #[allow(missing_docs, reason = "a comment here would become the command's description")]
    #[command(flatten)]
    pub logging: logging::Options,
}

impl Uninstall {
    /// Removes what the flags ask for, and logs what stays.
    pub async fn run(self) -> Result<()> {
        let own = Key::new(&*self.namespace, &*self.name);
        let Some(client) = client_unless_installed(&own).await? else { return Ok(()) };
        Write::new::<Lease>(&own, Action::Delete(None)).send(&client).await?;
        if !self.purge {
            tracing::info!(
                "addresses, companions, mirrors, the GatewayClass and the Secret {} stay, so traffic keeps flowing \
                 through NodePorts. The tunnel ends with the connectors. Install the chart again to carry on. To \
                 remove them, install it with uninstall.purge=true and uninstall it",
                self.identity_secret
            );
            return Ok(());
        }

        let mut writes = fairlead_translation::purge(&client).await?;
        let clear = |found: &Found| found.object.get("status").map(|_| found.set("/status", Value::Null));
        for kind in [Kind::of::<Router>(), Kind::of::<ExportedServiceSet>()] {
            writes += sweep(&client, &kind, "", clear).await?;
        }
        for &name in &IMPORT_CONFIG_MAPS[1..] {
            Write::new::<ConfigMap>(&own.sibling(name), Action::Delete(None)).send(&client).await?;
        }
        for kind in [Kind::of::<PublishedService>(), Kind::of::<ImportListeners>()] {
            writes += sweep(&client, &kind, &self.namespace, Found::delete).await?;
        }
        let named =
            |flag: Option<String>, suffix| own.sibling(flag.unwrap_or_else(|| format!("{}-{suffix}", self.name)));
        Write::new::<ConfigMap>(&named(self.transport_config_map, "transport"), Action::Delete(None))
            .send(&client)
            .await?;
        Write::new::<Secret>(&named(self.password_secret, "passwords"), Action::Delete(None)).send(&client).await?;
        Write::new::<Secret>(&named(self.connector_secret, "connector"), Action::Delete(None)).send(&client).await?;
        Write::new::<Secret>(&own.sibling(&*self.identity_secret), Action::Delete(None)).send(&client).await?;
        tracing::info!(
            "deleted the agent's identity, and removed or reset {writes} objects. The CRDs and what you wrote stay. \
             The hub holds this cluster's addresses until its Tenant is deleted"
        );
        Ok(())
    }
}
