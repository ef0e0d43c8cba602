//! `tenant`: adds a cluster to the fleet, and manages its agent's right to join.

mod address;
mod chart;
mod install;
mod nodes;
mod token;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use fairlead_api::tenant_cluster::READY;
use fairlead_api::{Tenant, TenantPolicy, TenantSpec, Topology, Transport};
use fairlead_proto::Reason;
use ipnet::IpNet;
use kube::ResourceExt;
use kube::api::PostParams;
use serde::Serialize;

pub use self::address::{hub_address, parse_address};
use self::install::InstallPlan;
use self::token::{Secrets, Token};
use crate::cluster::{Cluster, Side};
use crate::exit::Exit;
use crate::output::Output;
use crate::{cluster, exit};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create a Tenant, and print the command that installs its agent.
    Create(Create),
    /// Print a join token that works. One that was used or has expired is replaced.
    Token(Reissue),
    /// Disconnect the agent and void its certificate and any token. That ends its tunnels; NodePorts keep serving.
    Revoke(Named),
}

#[derive(Debug, Args)]
pub struct Named {
    /// The Tenant.
    #[arg(value_name = "NAME", value_parser = cluster::dns_label)]
    tenant: String,
}

#[derive(Debug, Args)]
pub struct Create {
    /// The new Tenant.
    #[arg(value_name = "NAME", value_parser = cluster::dns_label)]
    new_tenant: String,
    /// Whether it gets Envoys of its own, or uses shared ones [default: the HubConfig's, or PerTenant].
    #[arg(long, ignore_case = true)]
    topology: Option<Layout>,
    /// How Envoy reaches its pods [default: the HubConfig's, or Auto].
    #[arg(long, ignore_case = true)]
    transport: Option<TransportFlag>,
    /// The AddressPool of its load balancers [default: the HubConfig's, or the cluster's own provider].
    #[arg(long, value_name = "NAME", value_parser = cluster::object_name)]
    address_pool: Option<String>,
    /// The networks of its nodes, separated by commas, for traffic by NodePort [default: the HubConfig's, or none].
    #[arg(long, value_name = "CIDRS", value_delimiter = ',', value_parser = nodes::parse_network)]
    backend_cidrs: Option<Vec<IpNet>>,
    #[command(flatten)]
    install: install::Options,
}

#[derive(Debug, Args)]
pub struct Reissue {
    #[command(flatten)]
    named: Named,
    /// Replace the token even if it still works.
    #[arg(long)]
    rotate: bool,
    /// Print the command that installs the agent with the token, or gives it to an installed one.
    #[arg(long)]
    install_command: bool,
    #[command(flatten)]
    install: install::Options,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "verbatim")]
enum Layout {
    PerTenant,
    Global,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "verbatim")]
enum TransportFlag {
    Auto,
    NodePort,
    Tunnel,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IssuedToken {
    tenant: String,
    token: String,
    expires: String,
    #[serde(flatten)]
    installation: Option<install::Installation>,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        cluster.require(Side::Hub)?;
        match self {
            Self::Create(command) => command.run(cluster, output).await?,
            Self::Token(command) => command.run(cluster, output).await?,
            Self::Revoke(Named { tenant }) => revoke(&tenant, cluster, output).await?,
        }
        Ok(Exit::Success)
    }
}

impl Create {
    async fn run(self, cluster: &Cluster, output: &Output) -> Result<()> {
        let name = &self.new_tenant;
        // Whatever can be found wrong is found before anything is created.
        let plan = InstallPlan::find(cluster, &self.install, output).await?;
        if let Some(networks) = &self.backend_cidrs {
            nodes::check_unused(cluster, networks).await?;
        }
        let topology = self.topology.map(|layout| match layout {
            Layout::PerTenant => Topology::PerTenant,
            Layout::Global => Topology::Global,
        });
        let transport = self.transport.map(|flag| match flag {
            TransportFlag::Auto => Transport::Auto,
            TransportFlag::NodePort => Transport::NodePort,
            TransportFlag::Tunnel => Transport::Tunnel,
        });
        let backend_cidrs = self.backend_cidrs.map(|networks| networks.iter().map(ToString::to_string).collect());
        let policy = TenantPolicy {
            topology,
            transport,
            address_pool: self.address_pool,
            backend_cidrs,
            ..TenantPolicy::default()
        };
        let tenant = Tenant::new(name, TenantSpec { policy, ..TenantSpec::default() });
        let again = format!("`kubectl fairlead tenant token {name} --install-command` prints its command");
        let creation = PostParams { field_manager: Some("kubectl-fairlead".into()), ..PostParams::default() };
        cluster.all().create(&creation, &tenant).await.map_err(anyhow::Error::from).map_err(|error| {
            match exit::status_code(&error) {
                Some(409) => Exit::Failed.because(format!("the Tenant {name} exists already. {again}")),
                _ => error,
            }
        })?;
        output.note(format!("tenant.fairlead.dev/{name} created"));
        let token = async { Secrets::of(cluster, name).await?.usable_token(false).await }.await.map_err(|error| {
            Exit::Failed.because(format!("{}. Once that is mended, {again}", exit::describe(&error)))
        })?;
        let tenant = find(cluster, name).await?;
        let ready = tenant.status.iter().flat_map(|status| &status.conditions).find(|it| it.type_ == READY);
        if let Some(ready) =
            ready.filter(|ready| ready.reason == Reason::PoolNotFound || ready.reason == Reason::ProxyNotFound)
        {
            output.warning(&ready.message);
        }
        if self::transport(&tenant) == Transport::NodePort && !may_have_nodes(&tenant) {
            nodes::advise(cluster, name, self.install.tenant_context.as_deref(), output).await;
        }
        print_token(name, token, Some(&plan), false, output)
    }
}

impl Reissue {
    async fn run(self, cluster: &Cluster, output: &Output) -> Result<()> {
        let name = &self.named.tenant;
        let plan = match self.install_command {
            true => Some(InstallPlan::find(cluster, &self.install, output).await?),
            false if self.install == install::Options::default() => None,
            false => {
                return Err(Exit::Usage.because("--hub-address, --chart and --tenant-context need --install-command"));
            }
        };
        let token = Secrets::of(cluster, name).await?.usable_token(self.rotate).await?;
        if token.replaces_agent {
            output.warning(&format!("{name} has an agent. It stays until this token is used, and is revoked then."));
        }
        print_token(name, token, plan.as_ref(), true, output)
    }
}

/// Prints a token or an install command. Nothing else goes to standard output, so that a script can take it.
fn print_token(tenant: &str, token: Token, plan: Option<&InstallPlan>, again: bool, output: &Output) -> Result<()> {
    let Token { text, expires, .. } = token;
    let installation = plan.map(|plan| plan.installation(&text, again));
    let expires = format!("{expires:.0}");
    if !output.is_structured() {
        let lead = if plan.is_some() { format!("Run this against the cluster of {tenant}. Its") } else { "The".into() };
        output.note(format!("{lead} token works once, until {expires}."));
    }
    output.show(&IssuedToken { tenant: tenant.into(), token: text, expires, installation }, |issued| {
        vec![issued.installation.as_ref().map_or(&issued.token, |installation| &installation.command).into()]
    })
}

async fn revoke(name: &str, cluster: &Cluster, output: &Output) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Revocation<'a> {
        tenant: &'a str,
        had_agent: bool,
    }
    let had_agent = Secrets::of(cluster, name).await?.revoke().await?;
    output.show(&Revocation { tenant: name, had_agent }, |_| {
        let done = if had_agent {
            "its agent is revoked. Its tunnels end, and what it serves by NodePort serves as it was"
        } else {
            "it had no agent"
        };
        vec![
            format!("tenant.fairlead.dev/{name} revoked: {done}. Earlier tokens are void.").into(),
            format!("To join again: kubectl fairlead tenant token {name} --install-command").into(),
        ]
    })
}

pub async fn find(cluster: &Cluster, name: &str) -> Result<Tenant> {
    let missing =
        || Exit::NotFound.because(format!("there is no Tenant {name}. `kubectl get tenants.fairlead.dev` lists them"));
    cluster.all::<Tenant>().get_opt(name).await?.ok_or_else(missing)
}

/// `--tenant`, for the commands that look at the whole fleet.
#[derive(Debug, Args)]
pub struct Choice {
    /// On the hub: only this Tenant. -n with its namespace does the same.
    #[arg(long, value_name = "NAME", value_parser = cluster::dns_label)]
    tenant: Option<String>,
}

impl Choice {
    /// The one Tenant to look at, if `--tenant` or `-n` names one.
    pub async fn on_hub(&self, cluster: &Cluster) -> Result<Option<Tenant>> {
        match (&self.tenant, cluster.chosen_namespace()) {
            (Some(_), Some(_)) => Err(Exit::Usage.because("on the hub, pass either --tenant or -n")),
            (Some(name), None) => find(cluster, name).await.map(Some),
            (None, Some(namespace)) => {
                let tenants = cluster.list_all::<Tenant>().await?;
                let owner = tenants.into_iter().find(|tenant| tenant.wanted_namespace() == namespace);
                if owner.is_none() && cluster.installation(Side::Hub).await?.namespace != namespace {
                    let cause = format!("{namespace} is the namespace of no Tenant. Leave -n out for the whole fleet");
                    return Err(Exit::NotFound.because(cause));
                }
                Ok(owner)
            }
            (None, None) => Ok(None),
        }
    }

    /// Refuses `--tenant` in a tenant's own cluster.
    pub fn in_tenant(&self, cluster: &Cluster) -> Result<()> {
        let needless = format!("--tenant is for the management cluster, and {} is a tenant's", cluster.name);
        self.tenant.as_ref().map_or(Ok(()), |_| Err(Exit::Usage.because(needless)))
    }
}

/// The tenant of an object that the hub has stored.
pub fn of(object: &impl ResourceExt) -> String {
    object.labels().get(fairlead_api::labels::TENANT).cloned().or_else(|| object.namespace()).unwrap_or_default()
}

/// The policy in force, or the spec's until the hub has said.
pub fn policy(tenant: &Tenant) -> &TenantPolicy {
    let applied = tenant.status.as_ref().and_then(|status| status.applied.as_ref());
    applied.map_or(&tenant.spec.policy, |applied| &applied.policy)
}

/// The transport in force. A hub that names none in the status is older, and has only NodePorts.
pub fn transport(tenant: &Tenant) -> Transport {
    let is_applied = tenant.status.as_ref().is_some_and(|status| status.applied.is_some());
    policy(tenant).transport.unwrap_or(if is_applied { Transport::NodePort } else { Transport::Auto })
}

/// Whether the hub may admit some of a tenant's nodes.
fn may_have_nodes(tenant: &Tenant) -> bool {
    let kept = tenant.status.as_ref().and_then(|status| status.kept.as_ref());
    policy(tenant).backend_cidrs.iter().chain(kept.map(|kept| &kept.nodes)).any(|list| !list.is_empty())
}

/// Whether a tenant's routes take the tunnel, if its agent has one.
pub fn uses_tunnel(tenant: &Tenant) -> bool {
    transport(tenant) != Transport::NodePort || !may_have_nodes(tenant)
}

/// Whether a tenant needs admitted nodes, because of its transport or of an agent that has no tunnel.
pub fn needs_nodes(tenant: &Tenant) -> bool {
    tenant.connection().is_some_and(|agent| !agent.has_tunnel)
        || match transport(tenant) {
            Transport::Auto => may_have_nodes(tenant),
            Transport::NodePort => true,
            Transport::Tunnel => false,
        }
}

/// Whether a Proxy may carry a tenant's traffic, with the hub in the namespace `hub`.
pub fn may_use(tenant: &Tenant, hub: &str, namespace: &str, proxy: &str) -> bool {
    let policy = policy(tenant);
    let global = policy.topology == Some(Topology::Global);
    let mut shared = policy.import_proxies.iter().flatten().map(String::as_str);
    namespace == tenant.wanted_namespace()
        || namespace == hub
            && (global && policy.proxy.as_deref().unwrap_or(Topology::Global.default_proxy()) == proxy
                || shared.any(|name| name == proxy))
}
