//! The forwarder's watches, and the loop that brings their changes to the kernel.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::time::Duration;

use anyhow::{Context, Result};
use fairlead_api::{labels, names};
use fairlead_proto::Protocol;
use fairlead_runtime::{Event, Scope, Watch, shutdown};
use k8s_openapi::api::core::v1 as core;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::kernel::conntrack;
use crate::kernel::nftables::{MOST_CHANGES, Table};
use crate::plan::Plan;
use crate::records::{Envoy, Front};
use crate::socket::Socket;

const EVENTS_AT_ONCE: usize = 256;
const RETRY: Duration = Duration::from_secs(1);
/// Finding stale UDP flows reads the node's whole connection table, so the changes of this time share one reading.
const CLEANING_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The node that this pod runs on.
    #[arg(long, env = "NODE_NAME")]
    node_name: String,
    #[command(flatten)]
    pod: Pod,
    #[command(flatten)]
    pub logging: fairlead_runtime::logging::Options,
}

#[derive(Debug, clap::Args)]
pub struct Pod {
    /// This pod, which gives the nftables table its name.
    #[arg(long, env = "POD_NAME")]
    pod_name: String,
}

impl Pod {
    /// Two forwarders share a node's network during a rollout, so a ready one shows a socket with its name and no port.
    fn ready_socket(&self) -> io::Result<net::SocketAddr> {
        net::SocketAddr::from_abstract_name(&self.pod_name)
    }

    pub fn is_ready(&self) -> bool {
        self.ready_socket().and_then(|address| UnixDatagram::unbound()?.connect_addr(&address)).is_ok()
    }
}

enum Input {
    Front(Event<Front>),
    Envoy(Event<Envoy>),
}

struct Forwarder {
    plan: Plan,
    table: Table,
    /// The UDP sockets that have changed since their flows were last checked.
    unchecked: HashSet<Socket>,
    /// Whether flows may be left that an earlier forwarder translated, from sockets that are gone by now.
    has_inherited_flows: bool,
    next_cleaning: Instant,
}

/// Runs until the process is told to stop.
pub async fn run(options: Options) -> Result<()> {
    let stop = shutdown::on_signal()?;
    let table = Table::create(&options.pod.pod_name).context(
        "cannot create an nftables table, which takes Linux 5.13 or later and the capability NET_ADMIN in the node's network",
    )?;
    let mut inputs = watch(&kube::Client::try_default().await?, &options.node_name);
    let mut forwarder = Forwarder {
        plan: Plan::default(),
        table,
        unchecked: HashSet::new(),
        has_inherited_flows: true,
        next_cleaning: Instant::now(),
    };
    let (mut batch, mut ready, mut due) = (Vec::new(), None, None);
    loop {
        tokio::select! {
            () = stop.cancelled() => return Ok(()),
            received = inputs.recv_many(&mut batch, EVENTS_AT_ONCE) => anyhow::ensure!(received > 0, "the watches ended"),
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
        for input in batch.drain(..) {
            match input {
                Input::Front(event) => forwarder.plan.front(event),
                Input::Envoy(event) => forwarder.plan.envoy(event),
            }
        }
        if !forwarder.plan.is_listed() {
            continue;
        }
        match forwarder.write() {
            Ok(again) => due = again,
            Err(error) => {
                tracing::warn!("{error:#}");
                due = Some(Instant::now() + RETRY);
                continue;
            }
        }
        if ready.is_none() {
            tracing::info!("forwarding");
            ready = Some(UnixDatagram::bind_addr(&options.pod.ready_socket()?)?);
        }
    }
}

/// Starts the watches of the forwarded front Services, and of the Envoys on `node`.
fn watch(client: &kube::Client, node: &str) -> mpsc::Receiver<Input> {
    let (sender, inputs) = mpsc::channel(EVENTS_AT_ONCE);
    let fronts = Scope { labels: Some(labels::FORWARDED.into()), ..Scope::default() };
    let envoys = Scope {
        labels: Some(format!("{}={},{}", labels::MANAGED_BY, names::HUB, labels::PROXY)),
        fields: Some(format!("spec.nodeName={node}")),
        ..Scope::default()
    };
    let (fronts, envoys) = (Watch::new::<core::Service>(client, fronts), Watch::new::<core::Pod>(client, envoys));
    tokio::spawn(async move {
        tokio::join!(
            fronts.run(|it: core::Service| it.into(), |event| sender.send(Input::Front(event))),
            envoys.run(|it: core::Pod| it.into(), |event| sender.send(Input::Envoy(event))),
        )
    });
    inputs
}

impl Forwarder {
    /// Brings the kernel up to date. Returns when to do so again, if UDP flows are left to check.
    fn write(&mut self) -> Result<Option<Instant>> {
        let written = self.plan.flush(MOST_CHANGES, |changes| {
            let sockets = changes.iter().map(|change| change.socket);
            self.unchecked.extend(sockets.filter(|socket| socket.port.protocol == Protocol::Udp));
            self.table.change(changes)
        });
        written.context("cannot change the nftables map")?;
        if self.unchecked.is_empty() && !self.has_inherited_flows {
            return Ok(None);
        }
        if Instant::now() < self.next_cleaning {
            return Ok(Some(self.next_cleaning));
        }
        self.delete_stale_flows().context("cannot delete the UDP flows that lead to an earlier listener")?;
        self.next_cleaning = Instant::now() + CLEANING_PAUSE;
        Ok(None)
    }

    fn delete_stale_flows(&mut self) -> Result<()> {
        let envoys = if self.has_inherited_flows { self.plan.envoys_in_use() } else { Default::default() };
        conntrack::delete_udp_flows(|dialled, target: SocketAddr| {
            let may_be_inherited = envoys.contains(&target.ip()) && dialled.address != target.ip();
            (may_be_inherited || self.unchecked.contains(&dialled)) && self.plan.target(dialled) != Some(target)
        })?;
        (self.unchecked, self.has_inherited_flows) = (HashSet::new(), false);
        Ok(())
    }
}
