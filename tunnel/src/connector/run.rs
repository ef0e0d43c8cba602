//! The connector as a process: its flags, its watches, its probes and its metrics.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::Context;
use fairlead_api::tenant_cluster::{ImportListeners, PublishedService};
use fairlead_proto::tunnel::STATE_PATH;
use fairlead_runtime::{Event, Scope, metrics, probes, shutdown};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;

use super::{Connector, Credentials, Settings};
use crate::process::{self, follow, follow_secret};

/// Long enough for the agent to take a stopping connector out of the mirrors' slices, and for kube-proxy to follow.
const HANDOVER: Duration = Duration::from_secs(5);

/// The connector's flags.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The Secret in which the agent keeps the connector's certificate and the relay's address.
    #[arg(long)]
    pub secret: String,
    /// The Secret in which the agent keeps the password files.
    #[arg(long, default_value = "fairlead-agent-passwords")]
    pub password_secret: String,
    /// The names outside the cluster that an ExternalName Service may lead to. Each is a name, or `*.` and a suffix.
    #[arg(long, value_delimiter = ',')]
    pub external_names: Vec<String>,
    /// The API server's address as pods dial it, which the connector never dials for a stream.
    #[arg(long, env = "KUBERNETES_SERVICE_HOST", hide = true)]
    pub api_service: Option<String>,
    /// The flags that the relay has too.
    #[command(flatten)]
    pub process: process::Options,
}

/// Runs a connector until it is told to stop, and has drained.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = shutdown::on_signal()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let client = Client::try_default().await.context("cannot find the tenant cluster's API server")?;
    let listen = |port| probes::listen(port).with_context(|| format!("cannot listen on port {port}"));
    let process = &options.process;
    let connector = Connector::new(Settings {
        limits: process.limits(),
        external_names: options.external_names.clone(),
        may_dial: fairlead_pki::dial::egress::is_routable,
        import_addresses: vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()],
        handover: HANDOVER,
        drain: process.drain,
    });
    let api_service = options.api_service.as_ref().and_then(|host| host.parse::<IpAddr>().ok());
    connector.directory.send_modify(|directory| directory.api_service = api_service);

    let (probed, asked, scraped) = (connector.clone(), connector.clone(), connector.clone());
    let routes =
        probes::routes(move || probed.readiness()).route(STATE_PATH, probes::state(move || asked.tunnel_state()));
    let probes = tokio::spawn(axum::serve(listen(process.probe_port)?, routes).into_future());
    let record = move |mut exposition| {
        scraped.record(&mut exposition);
        std::future::ready(exposition)
    };
    let metrics = metrics::serve(listen(process.metrics_port)?, "fairlead_connector", record);
    tokio::select! {
        outcome = tokio::spawn(connector.clone().serve(stop)) => Ok(outcome?),
        outcome = probes => outcome?.context("cannot serve probes"),
        outcome = metrics => outcome.context("cannot serve metrics"),
        () = watch(&client, &options, &connector) => Err(anyhow::anyhow!("the watches have ended")),
    }
}

async fn watch(client: &Client, options: &Options, connector: &Connector) {
    let directory = &connector.directory;
    let secret = follow_secret(client, &options.process, &options.secret, |secret| match Credentials::read(&secret) {
        Ok(credentials) => drop(connector.credentials.send_replace(Some(credentials))),
        Err(cause) => tracing::error!("cannot use the Secret {}, which the agent writes: {cause:#}", options.secret),
    });
    let own = options.process.own_namespace();
    let published = follow::<PublishedService, _>(client, own, |event: Event<PublishedService>| {
        directory.send_modify(|directory| directory.apply_published(event.map(|published| published.spec)));
    });
    let slices = follow::<EndpointSlice, _>(client, Scope::default(), |event| {
        directory.send_modify(|directory| directory.apply_slice(event));
    });
    let own = options.process.own_namespace();
    let imports = follow::<ImportListeners, _>(client, own, |event: Event<ImportListeners>| {
        connector.import_ports.send_modify(|ports| ports.apply(event.map(|listeners| listeners.spec)));
    });
    let passwords = follow::<Secret, _>(client, options.process.own_object(&options.password_secret), |event| {
        connector.password_files.send_modify(|files| files.apply(event));
    });
    tokio::join!(secret, published, slices, imports, passwords);
}
