//! The relay as a process: its flags, its watches, its probes and its metrics.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use fairlead_api::{Tenant, labels, names};
use fairlead_proto::tunnel::RELAY_PORT;
use fairlead_runtime::{Event, Scope, Store, metrics, probes, shutdown};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;

use super::{Peer, Relay, Settings};
use crate::process::{self, follow, follow_secret};

/// Long enough for kube-proxy to take a stopping relay out of its Services, and for the connectors to find another.
const HANDOVER: Duration = Duration::from_secs(5);

/// The relay's flags.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// This relay's pod.
    #[arg(long, env = "POD_NAME")]
    pub pod_name: String,
    /// The port for Envoys, connectors and other relays.
    #[arg(long, default_value_t = RELAY_PORT)]
    pub port: u16,
    /// The flags that the connector has too.
    #[command(flatten)]
    pub process: process::Options,
}

/// Runs a relay until it is told to stop, and has drained.
pub async fn run(Options { pod_name, port, process }: Options) -> anyhow::Result<()> {
    let stop = shutdown::on_signal()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let client = Client::try_default().await.context("cannot find the management cluster's API server")?;
    let listen = |port| probes::listen(port).with_context(|| format!("cannot listen on port {port}"));
    let settings = Settings { name: pod_name, limits: process.limits(), handover: HANDOVER, drain: process.drain };
    let relay = Relay::new(settings)?;

    let (probed, scraped) = (relay.clone(), relay.clone());
    let ready = move || probed.access.borrow().readiness().map_err(str::to_owned);
    let probes = tokio::spawn(probes::serve(listen(process.probe_port)?, ready));
    let record = move |mut exposition| {
        scraped.record(&mut exposition);
        std::future::ready(exposition)
    };
    let metrics = metrics::serve(listen(process.metrics_port)?, "fairlead_relay", record);
    let served = tokio::spawn(relay.clone().serve(listen(port)?, stop));
    tokio::select! {
        outcome = served => outcome?,
        outcome = probes => outcome?.context("cannot serve probes"),
        outcome = metrics => outcome.context("cannot serve metrics"),
        () = watch(&client, &process, port, &relay) => Err(anyhow::anyhow!("the watches have ended")),
    }
}

async fn watch(client: &Client, options: &process::Options, port: u16, relay: &Relay) {
    let access = &relay.access;
    let secret = follow_secret(client, options, names::RELAY, |secret| {
        access.send_modify(|access| match access.set_credentials(&secret) {
            Ok(()) => tracing::info!("loaded the relay's certificate"),
            Err(cause) => tracing::error!("cannot use the Secret {}, which the hub writes: {cause:#}", names::RELAY),
        });
    });
    let tenants = follow::<Tenant, _>(client, Scope::default(), |event| {
        access.send_if_modified(|access| access.apply_tenant(event));
    });
    let slices = RefCell::new(Store::default());
    let own = Scope { labels: Some(format!("{}={}", labels::SLICE_SERVICE, names::RELAY)), ..options.own_namespace() };
    let peers = follow::<EndpointSlice, EndpointSlice>(client, own, |event: Event<EndpointSlice>| {
        let mut slices = slices.borrow_mut();
        slices.apply(event.map(|slice| peers(slice, port)));
        let mut all: Vec<Peer> = slices.iter().flat_map(|(_, slice)| slice.value.clone()).collect();
        all.sort();
        // A pod is listed once for each IP family.
        all.dedup_by(|a, b| a.name == b.name);
        relay.set_peers(all);
    });
    tokio::join!(secret, tenants, peers);
}

fn peers(slice: EndpointSlice, port: u16) -> Vec<Peer> {
    let peer = |endpoint: k8s_openapi::api::discovery::v1::Endpoint| {
        let conditions = endpoint.conditions.unwrap_or_default();
        conditions.serving.or(conditions.ready).unwrap_or(true).then_some(())?;
        Some(Peer {
            name: endpoint.target_ref?.name?,
            address: SocketAddr::new(endpoint.addresses.first()?.parse::<IpAddr>().ok()?, port),
            is_ready: conditions.ready.unwrap_or(true),
        })
    };
    slice.endpoints.into_iter().filter_map(peer).collect()
}
