//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use fairlead_pki::dial;
use fairlead_pki::dial::DialError;
use fairlead_proto::tunnel::RELAY_PORT;
use fairlead_runtime::{Key, ObjectRef, logging};

/// Gives this cluster's LoadBalancer Services addresses on a Fairlead hub.
#[derive(Debug, clap::Parser)]
#[command(name = "fairlead-agent", version)]
#[group(skip)]
pub struct Options {
    /// How to reach the hub.
    #[command(flatten)]
    pub hub: Hub,
    /// Where this process runs.
    #[command(flatten)]
    pub pod: Pod,
    /// What to describe.
    #[command(flatten)]
    pub policy: Policy,
    /// What the tunnel needs.
    #[command(flatten)]
    pub tunnel: Tunnel,
    /// The Lease that chooses the active replica, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent")]
    pub lease: String,
    /// How long a companion, a PublishedService or an import's old path outlives the last need for it, so that open
    /// connections can end.
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    pub companion_drain: Duration,
    /// How often a key set for tokens is downloaded again. The least is one second.
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    pub key_set_refresh: Duration,
    /// The port of /healthz and /readyz.
    #[arg(long, default_value_t = 8081)]
    pub probe_port: u16,
    /// The port of /metrics.
    #[arg(long, default_value_t = 8080)]
    pub metrics_port: u16,
    /// What to log.
    #[command(flatten)]
    pub logging: logging::Options,
}

/// How to reach the hub and prove who we are.
#[derive(Clone, Debug, clap::Args)]
pub struct Hub {
    /// The hub's address, as host:port. The port defaults to 8443.
    #[arg(long = "hub", value_parser = hub_address)]
    pub address: String,
    /// A file with the Tenant's join token. It is read at each attempt to join, and not needed otherwise.
    #[arg(long)]
    pub token_file: Option<PathBuf>,
    /// The Secret that keeps the agent's key and certificate, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent-identity")]
    pub identity_secret: String,
}

/// The connectors, and what they may dial.
#[derive(Clone, Debug, clap::Args)]
pub struct Tunnel {
    /// The Secret in which the agent keeps the connectors' credentials, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent-connector")]
    pub connector_secret: String,
    /// The headless Service that lists the connectors' pods, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent-connector")]
    pub connector_service: String,
    /// The ConfigMap in which the agent records the transport in force, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent-transport")]
    pub transport_config_map: String,
    /// The Secret in which the agent keeps the password files for the connectors, in the agent's namespace.
    #[arg(long, default_value = "fairlead-agent-passwords")]
    pub password_secret: String,
    /// The relay's address, as host:port. Default: the hub's host, and the port that the hub names.
    #[arg(long, value_parser = relay_address)]
    pub relay_address: Option<String>,
    /// The names outside the cluster that an ExternalName backend or the URL of a key set may have,
    /// such as db.example.com,*.example.net.
    #[arg(long, value_delimiter = ',')]
    pub external_names: Vec<String>,
    /// The cluster's DNS domain, by which an ExternalName is known as an alias of one of its Services.
    #[arg(long, default_value = "cluster.local")]
    pub cluster_domain: String,
}

/// The pod that this process runs in.
#[derive(Clone, Debug, clap::Args)]
pub struct Pod {
    /// The namespace of the agent's Secret and Lease.
    #[arg(long, env = "POD_NAMESPACE", default_value = "fairlead-system")]
    pub namespace: String,
    /// The pod that gets Events about the connection to the hub.
    #[arg(long, env = "POD_NAME")]
    pub pod_name: Option<String>,
    /// The UID of the agent's pod, by which `kubectl describe` finds its Events.
    #[arg(long, env = "POD_UID")]
    pub pod_uid: Option<String>,
}

impl Pod {
    /// The pod and its UID, for Events, if the process runs in one.
    pub fn identity(&self) -> Option<(ObjectRef, &str)> {
        let key = Key::new(&*self.namespace, self.pod_name.as_deref()?);
        Some((ObjectRef::of::<k8s_openapi::api::core::v1::Pod>(&key), self.pod_uid.as_deref().unwrap_or_default()))
    }
}

/// Which Services and nodes the agent describes.
#[derive(Clone, Debug, clap::Args)]
pub struct Policy {
    /// Whether to take LoadBalancer Services that name no class.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub classless: bool,
    /// Whether to serve Ingresses.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub ingress: bool,
    /// IngressClasses of other controllers to serve too, such as nginx. They need not exist. With NAME=CLASS, one is
    /// served on the load balancer of that class of Fairlead's, and not on the shared one.
    #[arg(long, value_delimiter = ',')]
    pub ingress_other_classes: Vec<OtherClass>,
    /// Whether to write the address into the Ingresses of those classes. Leave it off while their controller runs.
    #[arg(long, default_value_t = false, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub ingress_other_classes_status: bool,
    /// Whether to serve Gateway API, once its CRDs are installed.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub gateway_api: bool,
    /// The GatewayClass to create if it does not exist. Empty: none.
    #[arg(long, default_value = "fairlead")]
    pub gateway_class: String,
    /// The types of node address to use, the preferred one first.
    #[arg(long, value_delimiter = ',', default_value = "InternalIP,ExternalIP", value_parser = AddressType::parse)]
    pub node_address_types: Vec<AddressType>,
    /// Also use nodes labelled node.kubernetes.io/exclude-from-external-load-balancers.
    #[arg(long, default_value_t = false, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub include_excluded_nodes: bool,
    /// The port on which every node answers GET /healthz. 0: there is none. auto: kube-proxy's, if a node answers there.
    #[arg(long, default_value = "auto", value_parser = HealthPort::parse)]
    pub node_health_port: HealthPort,
    /// Create the namespace of an import if it is missing.
    #[arg(long, default_value_t = false, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub create_namespaces: bool,
}

/// Where nodes show that they are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthPort {
    /// The nodes answer on kube-proxy's port, if the agent finds one that does.
    Auto,
    /// The nodes answer on this port. Zero: on none.
    Fixed(u16),
}

impl HealthPort {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => text.parse().map(Self::Fixed).map_err(|_| "use auto, a port, or 0 for none"),
        }
    }
}

/// A type of node address that holds an IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressType {
    /// `InternalIP`.
    Internal,
    /// `ExternalIP`.
    External,
}

impl AddressType {
    /// Reads the name that Kubernetes uses, in any case.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let named = |kind: &Self| kind.name().eq_ignore_ascii_case(text.trim());
        [Self::Internal, Self::External].into_iter().find(named).ok_or("use InternalIP or ExternalIP")
    }

    /// The name that Kubernetes uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Internal => "InternalIP",
            Self::External => "ExternalIP",
        }
    }
}

fn hub_address(text: &str) -> Result<String, DialError> {
    dial::host_and_port(text).map(|_| text.trim().to_owned())
}

/// Reads an address as the hub's is read, but with the relay's port as the default.
fn relay_address(text: &str) -> Result<String, &'static str> {
    let (host, port) = dial::host_and_port(text).map_err(|_| "write it like relay.example.com:8445")?;
    let names_port = text.trim().trim_end_matches('/').ends_with(&format!(":{port}"));
    let port = if names_port { port } else { RELAY_PORT };
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

/// An IngressClass of another controller that Fairlead serves too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherClass {
    /// The class's name.
    pub name: String,
    /// The class of Fairlead's whose load balancer and settings it gets. `None`: that of the shared load balancer.
    pub served_as: Option<String>,
}

impl From<&str> for OtherClass {
    fn from(text: &str) -> Self {
        let (name, own) = text.split_once('=').map_or((text, None), |(name, own)| (name, Some(own)));
        Self { name: name.into(), served_as: own.map(String::from) }
    }
}
