//! `explain`: the path of one object's traffic, and the first step on it that is broken.
//!
//! ```text
//! target ─▶ tenant ─┬─ this cluster's API ─────────┬─▶ frontend, backend_path ─▶ Steps ─▶ report
//!       └─▶ hub ────┴─ controller ─▶ hub's trace ──┘
//! ```
//!
//! The command only reads. A step is healthy only on evidence from this run, and a stale status is no evidence.

pub mod backend_path;
mod controller;
mod frontend;
mod hub;
mod names;
pub mod overflow;
mod report;
mod step;
mod target;
mod tenant;

use anyhow::Result;

pub use self::controller::Controller;
use self::report::Explanation;
pub use self::step::{Health, Step};
pub use self::target::Kind;
use self::target::Target;
pub use self::tenant::items;
use crate::cluster::{Cluster, Side, dns_label};
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
In a tenant cluster, KIND is service, ingress, gateway, httproute, grpcroute, tlsroute, tcproute, udproute,
routepolicy or router. In the management cluster it is loadbalancer, route, export, tenant, proxy, addresspool or
service, or the kind of a tenant's object. Short names and plurals work too. The exit code is 1 if a step is broken.

Examples:
  kubectl fairlead explain service/web -n shop
  kubectl fairlead explain httproute shop -o json
  kubectl fairlead explain service/web -n shop --tenant east --context hub")]
pub struct Command {
    /// The object, or only its kind
    #[arg(value_name = "KIND[/NAME]")]
    object: String,
    /// Its name, after a kind alone
    #[arg(value_name = "NAME")]
    object_name: Option<String>,
    /// In the management cluster: the Tenant that the object belongs to
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    tenant: Option<String>,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let target = Target::parse(&self.object, self.object_name.as_deref())?;
        let explanation = self.explain(cluster, &target).await?;
        output.show(&explanation, Explanation::lines)?;
        Ok(Exit::problem_if(explanation.health == Health::Broken))
    }

    async fn explain(&self, cluster: &Cluster, target: &Target) -> Result<Explanation> {
        if self.tenant.is_some() || !target.kind.is_a_tenants() {
            cluster.require(Side::Hub)?;
        } else if cluster.side()? == Side::Tenant || (cluster.is(Side::Tenant) && tenant::has(cluster, target).await?) {
            return tenant::explain(cluster, target).await;
        }
        hub::explain(cluster, target, self.tenant.as_deref()).await
    }
}
