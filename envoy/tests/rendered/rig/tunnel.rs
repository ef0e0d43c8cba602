//! Real relays and connectors in the test's process, with the records that their watches would give them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fairlead_api::Lifetimes;
use fairlead_api::tenant_cluster::{PublishedPort, PublishedServiceSpec, RELAY_ADDRESS};
use fairlead_pki::authority::{SecretData, new_key};
use fairlead_pki::identity::{Agent, Identity, fingerprint};
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, Origin, Pod, PodSet, Tunnel};
use fairlead_runtime::metrics::Exposition;
use fairlead_runtime::{Event, Key, Revision};
use fairlead_tunnel::connector::{self, Connector, Credentials};
use fairlead_tunnel::relay::{self, Limits, Peer, ProxyGrant, Relay, TenantGrant};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::hub::{ENVOY_ID, PROXY};
use super::model::{Model, node_ip};
use super::peers::V4;
use super::{Rig, eventually, peers};

pub const AGENT_ID: &str = "agent-1";
const SERVICE_UID: &str = "uid-1";

/// Where connectors listen for imports. Envoy has the same port numbers, so it binds another address.
pub const CONNECTOR_IP: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 78, 0, 1));

/// A new version of the object `key`.
pub fn put<T>(key: Key, value: T) -> Event<T> {
    static VERSION: AtomicU64 = AtomicU64::new(0);
    let version = VERSION.fetch_add(1, Ordering::Relaxed).to_string().into();
    Event::Put(key, Revision { uid: "u".into(), version }, value)
}

/// A program that runs until it is stopped, or is killed by being dropped.
pub struct Running<T> {
    pub program: Arc<T>,
    pub stop: CancellationToken,
    pub task: JoinSet<()>,
}

impl<T> Running<T> {
    fn start<F: Future<Output: Send> + Send + 'static>(
        program: Arc<T>,
        serve: impl FnOnce(Arc<T>, CancellationToken) -> F,
    ) -> Self {
        let (stop, mut task) = (CancellationToken::new(), JoinSet::new());
        let served = serve(program.clone(), stop.clone());
        task.spawn(async { drop(served.await) });
        Self { program, stop, task }
    }

    pub fn has_ended(&mut self) -> bool {
        self.task.try_join_next();
        self.task.is_empty()
    }
}

/// One address for several servers, as a Service is, on a network that can lose its connections as a NAT does.
pub struct Balancer {
    pub port: u16,
    pub servers: Arc<Mutex<Vec<SocketAddr>>>,
    accepted: Arc<AtomicU64>,
    forgotten: watch::Sender<()>,
}

impl Balancer {
    async fn start(port: u16) -> Self {
        let listener = TcpListener::bind((V4, port)).await.unwrap();
        let balancer =
            Self { port, servers: Arc::default(), accepted: Arc::default(), forgotten: watch::Sender::new(()) };
        let (servers, accepted, forgotten) =
            (balancer.servers.clone(), balancer.accepted.clone(), balancer.forgotten.clone());
        tokio::spawn(async move {
            for turn in 0_usize.. {
                let (mut client, mut forgotten) = (listener.accept().await.unwrap().0, forgotten.subscribe());
                let servers = servers.lock().clone();
                accepted.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(servers.get(turn.checked_rem(servers.len())?)?).await.ok()?;
                    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => Some(()),
                        _ = forgotten.changed() => std::future::pending().await,
                    }
                });
            }
        });
        balancer
    }

    pub fn accepted(&self) -> u64 {
        self.accepted.load(Ordering::Relaxed)
    }

    /// Drops all further packets of the open connections, and tells neither end.
    pub fn forget(&self) {
        self.forgotten.send_replace(());
    }
}

/// The relays of one hub, with one address for Envoy and another for connectors.
pub struct Relays<'a> {
    rig: &'a Rig,
    pub running: Vec<(Running<Relay>, SocketAddr)>,
    pub for_envoy: Balancer,
    pub for_connectors: Balancer,
    pub limits: Limits,
    grants: BTreeMap<String, TenantGrant>,
}

impl<'a> Relays<'a> {
    /// No relay yet.
    pub async fn new(rig: &'a Rig) -> Self {
        let (for_envoy, for_connectors) =
            (Balancer::start(rig.hub.relay_port).await, Balancer::start(peers::port()).await);
        Self { rig, running: Vec::new(), for_envoy, for_connectors, limits: Limits::default(), grants: BTreeMap::new() }
    }

    pub async fn start(rig: &'a Rig, count: usize) -> Self {
        let mut relays = Self::new(rig).await;
        for _ in 0..count {
            relays.add().await;
        }
        relays
    }

    /// Starts another relay behind both addresses, and returns its own.
    pub async fn add(&mut self) -> SocketAddr {
        let address = SocketAddr::new(V4, peers::port());
        let (handover, drain) = (Duration::from_millis(300), Duration::from_secs(600));
        let relay =
            Relay::new(relay::Settings { name: address.to_string(), limits: self.limits, handover, drain }).unwrap();
        let listener = TcpListener::bind(address).await.unwrap();
        self.running.push((Running::start(relay, |relay, stop| relay.serve(listener, stop)), address));
        self.renew();
        self.update();
        [&self.for_envoy, &self.for_connectors].iter().for_each(|it| it.servers.lock().push(address));
        address
    }

    /// Takes a relay out of both addresses, and tells it to stop.
    pub fn stop(&self, index: usize) {
        let (relay, address) = &self.running[index];
        [&self.for_envoy, &self.for_connectors]
            .iter()
            .for_each(|it| it.servers.lock().retain(|other| other != address));
        relay.stop.cancel();
        self.update();
    }

    /// Gives the relays a new certificate.
    pub fn renew(&self) {
        let fields = self.rig.hub.authority().issue_relay(Lifetimes::default(), Timestamp::now()).unwrap();
        let secret: SecretData = fields.into_iter().map(|(key, text)| (key.into(), text.into_bytes())).collect();
        for (relay, _) in &self.running {
            relay.program.access.send_modify(|access| access.set_credentials(&secret).unwrap());
        }
    }

    /// Changes what the hub has granted a tenant. At first that is its agent, and the rig's Proxy.
    pub fn grant(&mut self, tenant: &str, change: impl FnOnce(&mut TenantGrant)) {
        let agent = Some(fingerprint(AGENT_ID));
        let first = TenantGrant {
            agent,
            proxies: vec![ProxyGrant::new(&Key::parse(PROXY), ENVOY_ID)],
            ..TenantGrant::default()
        };
        change(self.grants.entry(tenant.into()).or_insert(first));
        self.update();
    }

    fn update(&self) {
        let peer = |(relay, address): &(Running<Relay>, SocketAddr)| Peer {
            name: address.to_string(),
            address: *address,
            is_ready: !relay.stop.is_cancelled(),
        };
        for (relay, _) in &self.running {
            relay.program.set_peers(self.running.iter().map(peer).collect());
            for (tenant, grant) in &self.grants {
                let event = put(Key::cluster(tenant.as_str()), grant.clone());
                relay.program.access.send_if_modified(|access| access.apply_tenant(event));
            }
        }
    }

    /// The sum of a metric's samples that contain `labels`, over all relays.
    pub fn metric(&self, name: &str, labels: &str) -> u64 {
        self.running.iter().map(|(relay, _)| sum(|out| relay.program.record(out), name, labels)).sum()
    }

    /// The Secret of a tenant's connectors, with a certificate that was issued `age` ago for a day.
    pub fn credentials(&self, tenant: &str, age: SignedDuration) -> Credentials {
        self.credentials_trusting(tenant, age, "")
    }

    /// The same, with `further` CAs in its bundle.
    pub fn credentials_trusting(&self, tenant: &str, age: SignedDuration, further: &str) -> Credentials {
        let (authority, key) = (self.rig.hub.authority(), new_key().unwrap());
        let identity = Identity::Connector(Agent { tenant: tenant.into(), id: AGENT_ID.into(), cluster: "c".into() });
        let certificate =
            authority.issue_client(&identity, &key, SignedDuration::from_hours(24), Timestamp::now() - age);
        let fields = [
            ("tls.key", key.serialize_pem()),
            ("tls.crt", certificate.unwrap()),
            ("ca.crt", format!("{}{further}", authority.bundle())),
            (RELAY_ADDRESS, format!("{V4}:{}", self.for_connectors.port)),
        ];
        Credentials::read(&fields.into_iter().map(|(key, text)| (key.into(), text.into_bytes())).collect()).unwrap()
    }

    /// A connector that has yet to get its Secret. Its pods are on loopback, where it dials all but 127.0.0.0/16.
    pub fn idle_connector(&self) -> Running<Connector> {
        let connector = Connector::new(connector::Settings {
            limits: Limits::default(),
            external_names: vec!["localhost".into(), node_ip(0).to_string()],
            may_dial: |ip| matches!(ip, IpAddr::V4(v4) if v4.is_loopback() && v4.octets()[1] > 0) || ip == peers::V6,
            import_addresses: vec![CONNECTOR_IP, peers::V6],
            handover: Duration::from_secs(4),
            drain: Duration::from_secs(600),
        });
        connector.import_ports.send_modify(|ports| ports.apply(Event::Listed("fairlead-system".into())));
        connector.password_files.send_modify(|files| files.apply(Event::Listed("fairlead-system".into())));
        connector.directory.send_modify(|directory| {
            directory.apply_published(Event::Listed("fairlead-system".into()));
            directory.apply_slice(Event::Listed("".into()));
        });
        Running::start(connector, Connector::serve)
    }

    /// A connector of `tenant` that holds a tunnel.
    pub async fn connector(&mut self, tenant: &str) -> Running<Connector> {
        self.grant(tenant, |_| {});
        let before = self.metric("tunnels", &format!("\"{tenant}\""));
        let connector = self.idle_connector();
        connector.program.credentials.send_replace(Some(self.credentials(tenant, SignedDuration::ZERO)));
        eventually("a relay has the tunnel", async || self.metric("tunnels", &format!("\"{tenant}\"")) > before).await;
        connector
    }
}

fn sum(record: impl FnOnce(&mut Exposition), name: &str, labels: &str) -> u64 {
    let mut out = Exposition::new("x");
    record(&mut out);
    let text = out.text().unwrap();
    let samples = text
        .lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(&format!("x_{name}")) && line.contains(labels));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
}

impl Running<Connector> {
    pub fn metric(&self, name: &str, labels: &str) -> u64 {
        sum(|out| self.program.record(out), name, labels)
    }
}

/// A Service in the namespace `shop`, whose port 80 leads to one port of its pods, over TCP and UDP.
#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub pod_port: u16,
    pub pods: Vec<IpAddr>,
    pub exported_to: Vec<&'static str>,
    pub external_name: Option<String>,
}

impl Service {
    /// A Service whose pods have the addresses of the nodes with these numbers. Nothing listens there yet.
    pub fn new(name: &str, pods: impl IntoIterator<Item = u8>) -> Self {
        let pods = pods.into_iter().map(|index| node_ip(index).into()).collect();
        Self { name: name.into(), pod_port: peers::port(), pods, exported_to: Vec::new(), external_name: None }
    }

    pub fn tunnel(&self) -> Tunnel {
        Tunnel { namespace: "shop".into(), service: self.name.clone(), port: 80 }
    }

    pub fn backend(&self) -> Backend {
        Backend { weight: 1, priority: 0, target: Some(Target::Tunnel(self.tunnel())) }
    }

    /// Tells the hub of the present pods of this Service of `tenant`.
    pub fn announce<'m>(&self, model: &'m mut Model, tenant: &str) -> &'m mut PodSet {
        let (kind, namespace, uid) = ("Service".into(), "shop".into(), SERVICE_UID.into());
        let origin = Some(Origin { kind, namespace, name: self.name.clone(), uid });
        let pods = self.pods.iter().map(|ip| Pod { address: ip.to_string(), missing_ports: Vec::new() }).collect();
        let sets = model.pod_sets.entry(tenant.into()).or_default();
        sets.retain(|set| set.origin != origin);
        sets.push(PodSet { origin, pods, more: 0 });
        sets.last_mut().unwrap()
    }

    /// Gives a connector the Service's PublishedService and its EndpointSlice.
    pub fn publish(&self, connector: &Running<Connector>) {
        let port = |protocol: &str| PublishedPort {
            port: format!("80/{protocol}"),
            name: protocol.into(),
            target_port: Some(self.pod_port),
            exported_to: self.exported_to.iter().map(|peer| ((*peer).into(), true)).collect(),
        };
        let published = PublishedServiceSpec {
            namespace: "shop".into(),
            service: self.name.clone(),
            uid: SERVICE_UID.into(),
            family: "IPv4".into(),
            external_name: self.external_name.clone(),
            ports: vec![port("TCP"), port("UDP")],
        };
        self.list(connector);
        let event = put(Key::new("fairlead-system", &*self.name), published);
        connector.program.directory.send_modify(|directory| directory.apply_published(event));
    }

    /// Gives a connector only the Service's EndpointSlice.
    pub fn list(&self, connector: &Running<Connector>) {
        let ports =
            ["TCP", "UDP"].map(|protocol| json!({"name": protocol, "protocol": protocol, "port": self.pod_port}));
        let endpoints: Vec<_> = self.pods.iter().map(|ip| json!({"addresses": [ip]})).collect();
        let metadata = json!({"labels": {"kubernetes.io/service-name": self.name}});
        let slice = json!({"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints});
        let event = put(Key::new("shop", &*self.name), serde_json::from_value::<EndpointSlice>(slice).unwrap().into());
        connector.program.directory.send_modify(|directory| directory.apply_slice(event));
    }

    /// A load balancer of the tenant `east` for this Service.
    pub fn balancer(&self, protocol: &str) -> Model {
        let mut model = Model::new(&format!("{}-{}", self.name, protocol.to_lowercase()), protocol, 0);
        model.listener().backends = vec![self.backend()];
        self.announce(&mut model, "east");
        model
    }
}
