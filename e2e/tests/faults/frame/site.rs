//! One tenant's part of the frame.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, port, status};
use serde_json::{Value, json};

/// The port that every Service here has for as long as it exists.
pub const PORT: u16 = 80;
const CHANGE_EVERY: Duration = Duration::from_millis(600);
/// Ten minutes' worth, like a load.
const MOST_CHANGES: usize = 1_000;
/// How many of the passing Services exist at a time.
const PASSING: usize = 2;
/// A busy machine makes an answer late, which is not a failure.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// A namespace with one pod, and the Service `web` that clients use.
pub struct Site {
    pub namespace: Namespace,
    address: IpAddr,
    changes: AtomicUsize,
}

impl Site {
    pub(super) fn new(tenant: Cluster, label: &str) -> Self {
        let namespace = Namespace::new(tenant, label);
        namespace.apply(service("web"));
        // On the first node, so that another can be lost without the pod.
        namespace.start(Echo::new("web").answering(tenant.name()).on_node(tenant.nodes()[0]));
        Self { address: namespace.address("web", Family::V4), namespace, changes: AtomicUsize::new(0) }
    }

    pub fn tenant(&self) -> Cluster {
        self.namespace.cluster()
    }

    /// The ways to `web`, one through each hub node.
    pub fn probes(&self) -> Vec<Probe> {
        probes(self.address, PORT).map(|probe| probe.timeout(ANSWER_TIMEOUT)).collect()
    }

    /// Creates a Service, and does not wait.
    pub fn create(&self, name: &str) {
        self.namespace.apply(service(name));
    }

    pub fn delete(&self, name: &str) {
        self.namespace.objects("Service").delete(name).expect("the Service is deleted");
    }

    /// Waits until a Service answers through both hub nodes, and returns its address.
    pub fn await_traffic(&self, name: &str) -> IpAddr {
        let address = self.namespace.address(name, Family::V4);
        eventually(&format!("{name} in {} answers", self.tenant()), PATIENCE, || self.answers(address, PORT));
        address
    }

    /// The hub's LoadBalancers for the Services here.
    pub fn load_balancers(&self) -> Result<Vec<Value>> {
        let stored = Cluster::Hub.objects("LoadBalancer").within(&format!("tenant-{}", self.tenant()));
        stored.labelled(&format!("fairlead.dev/origin-namespace={}", self.namespace.name()))
    }

    pub(super) fn answers(&self, address: IpAddr, port: u16) -> Result<()> {
        probes(address, port).try_for_each(|probe| ask(self.tenant(), probe.timeout(Duration::from_secs(1))))
    }

    pub(super) fn serve_new_service(&self) {
        let name = format!("new-{}", self.changes.load(Ordering::Relaxed));
        self.create(&name);
        self.await_traffic(&name);
        self.delete(&name);
    }

    /// Creates, edits and deletes Services until the sender of `stopped` is gone.
    pub(super) fn churn(&self, stopped: &Receiver<()>) {
        for done in 0..MOST_CHANGES {
            // A change fails only while the API server is down, and is then made again.
            if self.change(self.changes.load(Ordering::Relaxed)).is_ok() {
                self.changes.fetch_add(1, Ordering::Relaxed);
            }
            // However short the fault, it sees a change of each kind.
            if stopped.recv_timeout(CHANGE_EVERY) != Err(RecvTimeoutError::Timeout) && done >= 2 {
                return;
            }
        }
    }

    fn change(&self, number: usize) -> Result<()> {
        let round = number / 3;
        match number % 3 {
            0 => self.apply(service(&format!("passing-{}", round + PASSING))).map(drop),
            1 => self.namespace.objects("Service").delete(&format!("passing-{round}")),
            _ => {
                let web = self.apply(service("web").tcp([81, 82, 83][round % 3], port::IDENTITY))?;
                let shown = status::address(&web, Family::V4).ok();
                assert_eq!(shown, Some(self.address), "web in {} lost its address for a time", self.tenant());
                Ok(())
            }
        }
    }

    fn apply(&self, service: Service) -> Result<Value> {
        let mut manifest = Value::from(service);
        manifest["metadata"]["namespace"] = json!(self.namespace.name());
        self.tenant().apply(manifest)
    }
}

/// Makes one request, which the tenant's own pod must answer.
pub(super) fn ask(tenant: Cluster, probe: Probe) -> Result<()> {
    let answer = probe.tcp().with_context(|| format!("{tenant}: {probe:?}"))?;
    ensure!(answer.name == tenant.name(), "a request for {tenant} reached {answer:?}");
    Ok(())
}

fn service(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").tcp(PORT, port::IDENTITY)
}

fn probes(address: IpAddr, port: u16) -> impl Iterator<Item = Probe> {
    Cluster::Hub.nodes().into_iter().map(move |node| Probe::to(address, port).via(node))
}
