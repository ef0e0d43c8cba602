//! A load balancer and a route to the same pods, and their clients.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Connection, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, TunnelEnd, eventually, port,
};

use crate::fleet::Fleet;

/// Neither is 80, since on an outside Envoy all of a tenant has one address, and its Ingresses have that port.
const STREAM_PORT: u16 = 7000;
const HTTP_PORT: u16 = 8080;
/// For an attempt that is repeated, or should fail.
const BRIEF: Duration = Duration::from_secs(1);
/// A busy machine makes an answer late, which is not a failure.
const AMPLE: Duration = Duration::from_secs(10);
/// Enough attempts in a row to pass through every relay and connector.
const STREAK: usize = 10;

/// The Service `web` and the Gateway `front` in one tenant, whose pods answer with that tenant's name.
pub struct Site {
    pub namespace: Namespace,
}

/// Clients that keep opening connections to both, through each hub node, and hold some open.
pub struct Clients {
    loads: Vec<Load>,
    held: Vec<Connection>,
}

impl Site {
    /// Creates the objects, and does not wait.
    pub fn create(tenant: Cluster, label: &str) -> Self {
        let namespace = Namespace::new(tenant, &format!("{label}-tunnel"));
        namespace.apply(Echo::new("web").answering(tenant.name()).replicas(2));
        namespace
            .apply(Service::load_balancer("web").tcp(STREAM_PORT, port::IDENTITY).udp(STREAM_PORT, port::IDENTITY));
        namespace.apply(Service::cluster_ip("app").selecting("web").tcp(80, port::HTTP));
        namespace.apply_yaml(&format!(
            "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: front}}
spec: {{gatewayClassName: fairlead, listeners: [{{name: http, protocol: HTTP, port: {HTTP_PORT}}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: app}}
spec: {{parentRefs: [{{name: front}}], rules: [{{backendRefs: [{{name: app, port: 80}}]}}]}}"
        ));
        Self { namespace }
    }

    /// Waits until TCP, UDP and HTTP are answered every time, through each hub node.
    #[track_caller]
    pub fn await_answers(&self) {
        let (tenant, ways) = (self.namespace.cluster(), self.ways());
        eventually(&format!("{tenant} answers every time"), PATIENCE, || {
            for way in ways.iter().cycle().take(STREAK * ways.len()).map(|way| way.timeout(BRIEF)) {
                way.peers(tenant)?;
                way.stream.udp()?;
            }
            Ok(())
        });
    }

    /// Waits until no new connection is answered.
    #[track_caller]
    pub fn await_silence(&self) {
        let ways = self.ways();
        eventually("nothing answers", PATIENCE, || {
            for way in ways.iter().map(|way| way.timeout(BRIEF)) {
                let answers = (way.stream.tcp(), way.http.http("/"));
                ensure!(answers.0.is_err() && answers.1.is_err(), "{answers:?}");
            }
            Ok(())
        });
    }

    /// Waits until the pods see only connectors as their peers, or none.
    #[track_caller]
    pub fn await_path(&self, by_tunnel: bool) {
        let (tenant, ways) = (self.namespace.cluster(), self.ways());
        eventually(&format!("{tenant} is reached by tunnel: {by_tunnel}"), PATIENCE, || {
            for way in ways.iter().cycle().take(STREAK) {
                for peer in way.peers(tenant)? {
                    ensure!(TunnelEnd::connector(tenant).has_address(peer)? == by_tunnel, "a pod's peer is {peer}");
                }
            }
            Ok(())
        });
    }

    /// Runs a fault that may cost traffic, waits until all is answered again, and prints how long that took.
    #[track_caller]
    pub fn recovers_from(&self, name: &str, harm: impl FnOnce()) {
        let (tenant, ways) = (self.namespace.cluster(), self.ways());
        let mut turns = ways.into_iter().cycle();
        let load = Load::start(move || turns.next().context("no way")?.timeout(BRIEF).peers(tenant));
        harm();
        let harmed = Instant::now();
        self.await_answers();
        let (whole, report) = (harmed.elapsed(), load.finish());
        println!(
            "  {} of {} attempts failed, and all was answered {whole:.1?} after {name}",
            report.failures.len(),
            report.attempts
        );
    }

    /// Waits until the Envoys have settled and everything answers, and starts clients.
    #[track_caller]
    pub fn clients(&self) -> Clients {
        let tenant = self.namespace.cluster();
        // A fleet that was idle a moment ago may still have old pods, which take connections and then close them.
        let fleet = Fleet::of(tenant);
        eventually("the Envoys have settled", PATIENCE, || {
            fleet.rolled_out()?;
            let pods = fleet.objects("Pod").labelled(&format!("fairlead.dev/proxy={}", fleet.proxy))?;
            ensure!(pods.len() == Cluster::Hub.nodes().len(), "there are {}", pods.len());
            Ok(())
        });
        self.await_answers();
        let loads = self.ways().into_iter().map(|way| Load::start(move || way.peers(tenant))).collect();
        Clients { loads, held: self.hold() }
    }

    /// Opens a connection to a pod through each hub node.
    pub fn hold(&self) -> Vec<Connection> {
        self.ways().iter().map(|way| way.stream.hold().expect("a connection opens")).collect()
    }

    fn ways(&self) -> Vec<Way> {
        let stream = Probe::to(self.namespace.address("web", Family::V4), STREAM_PORT);
        let http = Probe::to(self.namespace.gateway_address("front", Family::V4), HTTP_PORT);
        let through = |node| Way { stream: stream.via(node), http: http.via(node) }.timeout(AMPLE);
        Cluster::Hub.nodes().into_iter().map(through).collect()
    }
}

impl Clients {
    /// Closes the held connections, before a change that is allowed to end them. Panics if one has closed already.
    pub fn let_go(&mut self) {
        self.held.drain(..).for_each(|connection| connection.assert_open());
    }

    /// Stops, and panics if a new connection has failed or a held one has closed.
    #[track_caller]
    pub fn assert_unharmed(self) {
        for load in self.loads {
            load.finish().assert_no_failures();
        }
        self.held.iter().for_each(Connection::assert_open);
    }
}

/// The load balancer and the route, through one hub node.
#[derive(Clone, Copy)]
struct Way {
    stream: Probe,
    http: Probe,
}

impl Way {
    fn timeout(self, timeout: Duration) -> Self {
        Self { stream: self.stream.timeout(timeout), http: self.http.timeout(timeout) }
    }

    /// Makes a new connection to each, which the tenant's own pods must answer. Returns where they saw those come from.
    fn peers(self, tenant: Cluster) -> Result<[IpAddr; 2]> {
        let (stream, http) = (self.stream.tcp()?, self.http.http("/")?);
        ensure!(stream.name == tenant.name() && http["name"] == tenant.name(), "{stream:?} and {http} answered");
        let peer: SocketAddr = http["peer"].as_str().context("the answer has no peer")?.parse()?;
        Ok([stream.peer.ip(), peer.ip()])
    }
}
