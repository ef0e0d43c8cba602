//! Imports of the tenant `east`, from its connector through the relay to Envoy, and on to what `west` exports.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::tenant_cluster::ImportListenersSpec;
use fairlead_envoy::render_credentials;
use fairlead_hub::resolve::Nodes;
use fairlead_pki::authority::new_key;
use fairlead_pki::identity::{Agent, Identity};
use fairlead_pki::{dial, possession};
use fairlead_proto::tunnel::import_server_name;
use fairlead_proto::{Audience, Listener, NodePort, NodeSet, Protocol};
use fairlead_runtime::{Event, Key};
use fairlead_tunnel::connector::Connector;
use fairlead_tunnel::relay::ProxyGrant;
use jiff::{SignedDuration, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::half_close::{every_upload_is_answered, run_counter};
use super::{import, run_pods};
use crate::rig::hub::{ENVOY_ID, PROXY};
use crate::rig::model::{Model, node, node_ip};
use crate::rig::peers::{self, Connection, V6};
use crate::rig::tunnel::{AGENT_ID, CONNECTOR_IP, Relays, Running, Service, put};
use crate::rig::{DEADLINE, Rig, eventually};

/// What stands for the cluster IP of the front Service.
const FRONT_IP: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 79, 0, 1));
const BALANCER: &str = "imports";

#[derive(Clone, Copy, Debug)]
enum Exporter {
    NodePort,
    Tunnel,
}

const EXPORTERS: [Exporter; 2] = [Exporter::NodePort, Exporter::Tunnel];

/// `east` imports a TCP port and a UDP port of one Service. Nothing listens for that Service yet.
struct Scene<'a> {
    rig: &'a Rig,
    relays: Relays<'a>,
    east: Running<Connector>,
    west: Running<Connector>,
    service: Service,
    model: Model,
    tcp: u16,
    udp: u16,
}

impl<'a> Scene<'a> {
    async fn start(rig: &'a Rig) -> Self {
        let mut relays = Relays::start(rig, 1).await;
        relays.grant("west", |west| west.peers = vec!["east".into()]);
        relays.grant("east", |east| east.imports = [(BALANCER.into(), vec![FRONT_IP])].into());
        let (east, west) = (relays.connector("east").await, relays.connector("west").await);
        let service = Service { exported_to: vec!["east"], ..Service::new("web", [0]) };
        service.publish(&west);

        let (tcp, udp, mut model) = (peers::port(), peers::port(), Model::new(BALANCER, "TCP", 0));
        let listener = |port: u16, carries_datagrams| Listener {
            port: port.into(),
            protocol: Protocol::Tcp.into(),
            backends: vec![import("web", 0)],
            carries_datagrams,
            ..Listener::default()
        };
        model.spec.listeners = vec![listener(tcp, false), listener(udp, true)];
        (model.spec.audience, model.spec.through_relay) = (Audience::Importer.into(), true);
        model.listener_ports = [tcp, udp].map(|port| (format!("{port}/TCP"), port)).into();
        model.addresses = Some(vec![FRONT_IP]);
        let scene = Self { rig, relays, east, west, service, model, tcp, udp };
        scene.give_envoy(ENVOY_ID).await;
        listen(&scene.east, &[format!("{tcp}/TCP"), format!("{udp}/UDP")]).await;
        scene
    }

    /// A new certificate for `identity`, and its key.
    fn issue(&self, identity: &Identity) -> (String, String) {
        let (key, day) = (new_key().unwrap(), SignedDuration::from_hours(24));
        (self.rig.hub.authority().issue_client(identity, &key, day, Timestamp::now()).unwrap(), key.serialize_pem())
    }

    /// Serves Envoy a new certificate with this id.
    async fn give_envoy(&self, id: &str) {
        let (certificate, key) = self.issue(&Identity::Envoy { proxy: Key::parse(PROXY), id: id.into() });
        self.rig.set("credentials", render_credentials(&certificate, &key, self.rig.hub.authority().bundle())).await;
    }

    async fn export(&mut self, exporter: Option<Exporter>) {
        let (model, service) = (&mut self.model, &self.service);
        (model.exports, model.tunnel_exports) = Default::default();
        match exporter {
            Some(Exporter::NodePort) => {
                let port = NodePort { port: service.pod_port.into(), families: vec![1], ..NodePort::default() };
                let nodes = Nodes::new(&NodeSet { nodes: vec![node(0)], ..NodeSet::default() });
                model.exports.insert("web".into(), (port, nodes));
            }
            Some(Exporter::Tunnel) => drop(model.tunnel_exports.insert("web".into(), service.tunnel())),
            None => {}
        }
        self.rig.serve(model).await;
    }

    /// Connects as a pod of `east` does, and waits for the greeting. `None` if the connection is refused or closed.
    async fn connect(&self) -> Option<Connection> {
        greeted((CONNECTOR_IP, self.tcp).into()).await
    }

    async fn session(&self, ip: IpAddr) -> UdpSocket {
        let socket = UdpSocket::bind((ip, 0)).await.unwrap();
        socket.connect((ip, self.udp)).await.unwrap();
        socket
    }

    /// Dials Envoy's listener itself, and says whether a pod's greeting arrives.
    async fn is_served_as(&self, identity: Option<&Identity>, tenant: &str) -> bool {
        let issued = identity.map(|identity| self.issue(identity));
        let issued = issued.map(|(certificate, key)| (dial::Key::from_pem(&key).unwrap(), certificate));
        let identity = issued.as_ref().map(|(key, certificate)| (key, certificate.as_str()));
        let config = dial::client_config(self.rig.hub.authority().bundle(), identity).unwrap();
        let tls = TlsConnector::from(Arc::new(possession::client_config(config)));
        let tcp = TcpStream::connect((FRONT_IP, self.tcp)).await.unwrap();
        let name = import_server_name(tenant, Protocol::Tcp).try_into().unwrap();
        let greeting = async { tls.connect(name, tcp).await?.read_u8().await };
        timeout(DEADLINE, greeting).await.unwrap().is_ok()
    }

    async fn await_no_streams(&self) {
        let open =
            || self.relays.metric("streams", "") + self.east.metric("streams", "") + self.west.metric("streams", "");
        eventually("no stream is left", async || open() == 0).await;
    }
}

/// Gives a connector its ImportListeners, the first of whose ports is TCP, and waits until it listens.
async fn listen(connector: &Running<Connector>, ports: &[String]) {
    let spec = ImportListenersSpec { load_balancer: BALANCER.into(), ports: ports.into() };
    let first = format!(":{:04X} 00000000:0000 0A", spec.listened().next().unwrap().number);
    connector.program.import_ports.send_modify(|all| all.apply(put(Key::new("fairlead-system", BALANCER), spec)));
    // A connect would open a stream.
    let listens = |line: &str| line.contains(&format!("01004E7F{first}"));
    eventually("the connector listens", async || listens(&std::fs::read_to_string("/proc/net/tcp").unwrap())).await;
}

async fn greeted(address: SocketAddr) -> Option<Connection> {
    let stream = BufReader::new(TcpStream::connect(address).await.ok()?);
    let mut connection = Connection { name: String::new(), stream };
    connection.name = connection.line().await?;
    Some(connection)
}

/// The reply to one datagram, if it comes within `time`.
async fn reply(session: &UdpSocket, datagram: &[u8], time: Duration) -> Option<Vec<u8>> {
    let mut reply = vec![0; 65_536];
    session.send(datagram).await.ok()?;
    let length = timeout(time, session.recv(&mut reply)).await.ok()?.ok()?;
    Some(reply[..length].to_vec())
}

#[tokio::test]
async fn connections_and_datagrams_reach_either_kind_of_exporter_in_both_families_also_through_the_gate() {
    let rig = Rig::without_drain_time();
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    for (exporter, limit) in EXPORTERS.into_iter().flat_map(|it| [(it, None), (it, Some(100))]) {
        scene.model.tenant_connection_limit = limit;
        scene.export(Some(exporter)).await;
        for ip in [CONNECTOR_IP, V6] {
            let mut connection = greeted((ip, scene.tcp).into()).await.expect("the server speaks first");
            assert!(connection.name == "0" && connection.echoes().await, "{exporter:?}");
            let (session, before) = (scene.session(ip).await, scene.east.metric("import_opens_total", ""));
            for size in [1, 1_400, 9_000, 65_000] {
                let expected = [&b"0"[..], &vec![b'x'; size]].concat();
                let reply = reply(&session, &expected[1..], Duration::from_secs(10)).await;
                assert!(reply == Some(expected), "{exporter:?} {limit:?} {size}: {:?}", reply.map(|it| it.len()));
            }
            assert_eq!(scene.east.metric("import_opens_total", ""), before + 1, "a session has one stream");
        }
    }
    assert_eq!(scene.relays.metric("import_opens_total", r#"tenant="east",outcome="Connected""#), 16);
    assert_eq!(scene.west.metric("opens_total", "Connected"), 8);
    let gone = Event::Gone(Key::new("fairlead-system", BALANCER));
    scene.east.program.import_ports.send_modify(|ports| ports.apply(gone));
    scene.await_no_streams().await;
    assert!(TcpStream::connect((CONNECTOR_IP, scene.tcp)).await.is_err());
}

#[tokio::test]
async fn each_direction_closes_alone_whatever_was_sent_before() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    let pod = TcpListener::bind((node_ip(0), scene.service.pod_port)).await.unwrap();
    for (exporter, length) in EXPORTERS.into_iter().flat_map(|it| [(it, 0), (it, 5), (it, 2 << 20)]) {
        scene.export(Some(exporter)).await;
        let sent: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
        let send = async |to: &mut TcpStream| to.write_all(&sent).await.and(to.shutdown().await).unwrap();
        let receive = async |from: &mut TcpStream| {
            let mut received = Vec::new();
            from.read_to_end(&mut received).await.unwrap();
            assert!(received == sent, "{exporter:?}: {} of {length} bytes", received.len());
        };
        for client_first in [true, false] {
            let client = async {
                let client = &mut TcpStream::connect((CONNECTOR_IP, scene.tcp)).await.unwrap();
                if client_first {
                    (send(client).await, receive(client).await)
                } else {
                    (receive(client).await, send(client).await)
                }
            };
            let server = async {
                let server = &mut pod.accept().await.unwrap().0;
                if client_first {
                    (receive(server).await, send(server).await)
                } else {
                    (send(server).await, receive(server).await)
                }
            };
            let both = timeout(Duration::from_secs(20), async { tokio::join!(client, server) }).await;
            assert!(both.is_ok(), "{exporter:?}, {length} bytes, client first: {client_first}");
        }
    }
    scene.await_no_streams().await;
}

#[tokio::test]
async fn only_the_relay_is_served_and_only_for_the_importer_and_nobody_else_causes_a_dial() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    scene.export(Some(Exporter::NodePort)).await;

    let mut plain = TcpStream::connect((FRONT_IP, scene.tcp)).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(timeout(DEADLINE, plain.read_u8()).await.unwrap().is_err());
    let connector = Identity::Connector(Agent { tenant: "east".into(), id: AGENT_ID.into(), cluster: "c".into() });
    let envoy = Identity::Envoy { proxy: Key::parse(PROXY), id: ENVOY_ID.into() };
    for (identity, tenant) in
        [(None, "east"), (Some(&connector), "east"), (Some(&envoy), "east"), (Some(&Identity::Relay), "west")]
    {
        assert!(!scene.is_served_as(identity, tenant).await, "{identity:?} for {tenant}");
    }

    // The connector of west takes over the port, and names east's load balancer.
    let ports = [format!("{}/TCP", scene.tcp)];
    let gone = Event::Gone(Key::new("fairlead-system", BALANCER));
    scene.east.program.import_ports.send_modify(|ports| ports.apply(gone));
    eventually("east has let go", async || TcpListener::bind((CONNECTOR_IP, scene.tcp)).await.is_ok()).await;
    listen(&scene.west, &ports).await;
    assert!(scene.connect().await.is_none());
    assert_eq!(scene.relays.metric("import_opens_total", r#"tenant="west",outcome="NotPublished""#), 1);
    // The relay still has an address for west that has passed to east.
    scene.relays.grant("west", |west| west.imports = [(BALANCER.into(), vec![FRONT_IP])].into());
    assert!(scene.connect().await.is_none());
    assert_eq!(scene.relays.metric("import_opens_total", r#"tenant="west",outcome="Unreachable""#), 1);

    assert_eq!(rig.stat("cluster_upstream_cx_total", BALANCER).await, 0);
    assert!(scene.is_served_as(Some(&Identity::Relay), "east").await);
    assert_eq!(rig.stat("cluster_upstream_cx_total", BALANCER).await, 1);
}

#[tokio::test]
async fn a_tcp_stream_does_not_reach_the_listener_of_a_udp_port() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    scene.export(Some(Exporter::NodePort)).await;
    listen(&scene.east, &[format!("{}/TCP", scene.udp)]).await;
    let mut client = TcpStream::connect((CONNECTOR_IP, scene.udp)).await.unwrap();
    assert!(timeout(DEADLINE, client.read_u8()).await.unwrap().is_err());
    assert_eq!(scene.relays.metric("import_opens_total", "Unreachable"), 1);
    assert_eq!(rig.stat("cluster_upstream_cx_total", BALANCER).await, 0);
}

#[tokio::test]
async fn a_session_counts_once_against_the_limit_of_its_port() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    scene.export(Some(Exporter::Tunnel)).await;
    let session = scene.session(CONNECTOR_IP).await;
    assert!(reply(&session, b"x", DEADLINE).await.is_some());
    assert_eq!(rig.stat("cluster_circuit_breakers_default_remaining_cx", &scene.udp.to_string()).await, 13_999);
}

#[tokio::test]
async fn a_session_leaves_a_forgotten_tunnel_while_a_connection_waits_for_it() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    scene.export(Some(Exporter::NodePort)).await;
    let (_idle, session) = (scene.connect().await.unwrap(), scene.session(CONNECTOR_IP).await);
    let is_served = async || reply(&session, b"x", Duration::from_millis(300)).await.is_some();
    eventually("the session is served", is_served).await;
    scene.relays.for_connectors.forget();
    eventually("the session is served again", is_served).await;
    assert_eq!(scene.east.metric("streams", ""), 2, "the idle TCP connection is still on the old tunnel");
}

#[tokio::test]
async fn a_half_close_follows_an_upload_that_the_pod_is_slow_to_read() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    run_counter(&scene.service).await;
    for exporter in EXPORTERS {
        scene.export(Some(exporter)).await;
        every_upload_is_answered(async || TcpStream::connect((CONNECTOR_IP, scene.tcp)).await.unwrap()).await;
    }
}

#[tokio::test]
async fn the_relay_sends_only_to_the_tenants_own_envoys_and_a_renewal_closes_nothing() {
    let rig = Rig::without_drain_time();
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    scene.export(Some(Exporter::NodePort)).await;
    let mut open = scene.connect().await.unwrap();
    scene.give_envoy(ENVOY_ID).await;
    assert!(open.echoes().await && scene.connect().await.is_some());

    // Another tenant's grant is of no use.
    let successor = ProxyGrant::new(&Key::parse(PROXY), "successor");
    scene.relays.grant("west", |west| west.proxies = vec![successor.clone()]);
    scene.give_envoy("successor").await;
    assert!(scene.connect().await.is_none() && open.echoes().await);
    assert_eq!(scene.relays.metric("import_opens_total", "Forbidden"), 1);
    scene.relays.grant("east", |east| east.proxies = vec![successor]);
    assert_eq!(open.line().await, None);
    assert!(scene.connect().await.is_some());

    scene.relays.grant("east", |east| east.suspended = true);
    assert!(scene.connect().await.is_none());
}

#[tokio::test]
async fn withdrawing_the_export_closes_its_connections_and_sessions() {
    let rig = Rig::without_drain_time();
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    let session = scene.session(CONNECTOR_IP).await;
    for exporter in EXPORTERS {
        scene.export(Some(exporter)).await;
        let mut open = scene.connect().await.unwrap();
        let soon = Duration::from_millis(300);
        eventually("the session is served", async || reply(&session, b"x", soon).await.is_some()).await;
        scene.export(None).await;
        assert_eq!(open.line().await, None, "{exporter:?}");
        drop(open);
        scene.await_no_streams().await;
        assert!(scene.connect().await.is_none());
    }
}

#[tokio::test]
async fn a_stopping_connector_accepts_until_its_handover_and_it_and_a_stopping_relay_drain_their_imports() {
    let rig = Rig::start().await;
    let mut scene = Scene::start(&rig).await;
    run_pods(&scene.service, [0]).await;
    scene.export(Some(Exporter::NodePort)).await;
    let mut first = scene.connect().await.unwrap();
    scene.relays.add().await;
    scene.relays.stop(0);
    eventually("east has both relays", async || scene.relays.metric("tunnels", "east") == 2).await;
    let mut second = scene.connect().await.unwrap();
    assert!(first.echoes().await && !scene.relays.running[0].0.has_ended());
    drop(first);
    eventually("the old relay has ended", async || scene.relays.running[0].0.has_ended()).await;
    assert!(second.echoes().await);
    drop(second);

    scene.east.stop.cancel();
    eventually("the connector is stopping", async || scene.east.program.readiness().is_err()).await;
    let mut last = scene.connect().await.unwrap();
    eventually("it has handed over", async || TcpListener::bind((CONNECTOR_IP, scene.tcp)).await.is_ok()).await;
    assert!(last.echoes().await && !scene.east.has_ended());
    drop(last);
    eventually("the connector has ended", async || scene.east.has_ended()).await;
}

#[tokio::test]
async fn a_connector_with_imports_needs_a_tunnel_to_be_ready_and_binds_a_port_once_that_is_free() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, port) = (relays.idle_connector(), peers::port());
    eventually("it is ready with no imports", async || connector.program.readiness().is_ok()).await;
    let occupant = TcpListener::bind((V6, port)).await.unwrap();
    let frees = async {
        eventually("the port is reported", async || connector.metric("unbound_import_ports", "") == 1).await;
        drop(occupant);
    };
    let ports = [format!("{port}/TCP")];
    tokio::join!(listen(&connector, &ports), frees);
    eventually("the port is bound", async || connector.metric("unbound_import_ports", "") == 0).await;
    assert!(connector.program.readiness().is_err());
    relays.grant("east", |_| {});
    connector.program.credentials.send_replace(Some(relays.credentials("east", SignedDuration::ZERO)));
    eventually("it is ready with a tunnel", async || connector.program.readiness().is_ok()).await;
}
