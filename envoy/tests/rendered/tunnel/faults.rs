//! Relays and connectors that come, go and fall silent, and tenants that change their transport.

use std::cell::Cell;

use fairlead_hub::resolve::Nodes;
use fairlead_proto::{NodePort, NodeSet};
use jiff::SignedDuration;

use super::requests::{destination, run_servers};
use super::{import, run_pods};
use crate::rig::client::Client;
use crate::rig::gateway::{Gateway, under};
use crate::rig::model::node;
use crate::rig::peers::{self, V4, answers, connect};
use crate::rig::tunnel::{Relays, Service};
use crate::rig::{Rig, eventually};

/// Repeats `step`, which must not fail, until `changes` are done. They can wait for some more steps with their argument.
async fn under_load(mut step: impl AsyncFnMut(), changes: impl AsyncFnOnce(&Steps)) {
    let steps = Steps::default();
    let load = async {
        while steps.0.get() < 200_000 {
            step().await;
            steps.0.update(|count| count + 1);
        }
    };
    tokio::select! {
        () = changes(&steps) => {}
        () = load => panic!("the changes took longer than the load"),
    }
}

#[derive(Default)]
struct Steps(Cell<usize>);

impl Steps {
    async fn some(&self) {
        let wanted = self.0.get() + 10;
        eventually("the load goes on", async || self.0.get() >= wanted).await;
    }
}

#[tokio::test]
async fn a_relay_that_lacks_the_tunnel_passes_its_streams_to_one_that_has_it() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 3).await;
    relays.for_envoy.servers.lock().truncate(1);
    relays.for_connectors.servers.lock().drain(..2);
    let (connector, service) = (relays.connector("east").await, Service::new("web", 0..2));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 4).await, ["0"; 4]);
    assert!(connect(V4, model.port()).await.unwrap().echoes().await);
    assert_eq!(relays.metric("tunnels", ""), 1);

    *relays.for_connectors.servers.lock() = relays.running.iter().map(|(_, address)| *address).collect();
    eventually("the connector has reached every relay", async || connector.metric("tunnels", "") == 3).await;
}

#[tokio::test]
async fn a_stopping_connector_gets_no_stream_while_another_relay_has_its_successor() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    relays.for_envoy.servers.lock().truncate(1);
    let [first, second] = [0, 1].map(|index| relays.running[index].1);
    *relays.for_connectors.servers.lock() = vec![first];
    let (old, service) = (relays.connector("east").await, Service::new("web", [0]));
    service.publish(&old);
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    let mut open = connect(V4, model.port()).await.unwrap();
    old.stop.cancel();
    *relays.for_connectors.servers.lock() = vec![second];
    let new = relays.connector("east").await;
    service.publish(&new);
    eventually("the successor gets streams", async || {
        connect(V4, model.port()).await.unwrap().echoes().await && new.metric("opens_total", "Connected") > 0
    })
    .await;
    assert!(open.echoes().await);
}

#[tokio::test]
async fn relays_and_connectors_are_replaced_with_no_failed_connection_and_drain_the_open_ones() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (mut old, service) = (relays.connector("east").await, Service::new("web", [0]));
    service.publish(&old);
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    let mut open = connect(V4, model.port()).await.unwrap();
    let step = async || assert!(connect(V4, model.port()).await.expect("a connection failed").echoes().await);
    under_load(step, async |steps| {
        relays.renew();
        old.program.credentials.send_replace(Some(relays.credentials("east", SignedDuration::ZERO)));
        relays.add().await;
        relays.stop(0);
        eventually("Envoy has moved", async || relays.for_envoy.accepted() > 1).await;
        steps.some().await;
        let new = relays.idle_connector();
        service.publish(&new);
        new.program.credentials.send_replace(Some(relays.credentials("east", SignedDuration::ZERO)));
        eventually("the new connector is ready", async || new.program.readiness().is_ok()).await;
        old.stop.cancel();
        eventually("the new connector carries traffic", async || new.metric("opens_total", "") > 20).await;

        assert!(open.echoes().await && !old.has_ended() && !relays.running[0].0.has_ended());
        drop(open);
        eventually("both have drained", async || old.has_ended() && relays.running[0].0.has_ended()).await;
        steps.some().await;
    })
    .await;
}

#[tokio::test]
async fn new_connections_work_after_a_kill_and_after_the_network_forgets_the_tunnels() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    let (service, mut connectors) = (Service::new("web", [0]), Vec::new());
    // One dials at a time. Two that took turns at the round robin could each reach the same relay again and again.
    for tunnels in [2, 4] {
        connectors.push(relays.connector("east").await);
        eventually("it has reached both relays", async || relays.metric("tunnels", "") == tunnels).await;
    }
    connectors.iter().for_each(|connector| service.publish(connector));
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 4).await, ["0"; 4]);

    connectors.pop();
    assert_eq!(answers(model.port(), 4).await, ["0"; 4]);
    relays.for_connectors.forget();
    assert_eq!(answers(model.port(), 4).await, ["0"; 4]);
    eventually("both tunnels are replaced", async || relays.metric("tunnels", "") == 2).await;
    // The dead relay stays behind both addresses, as it does until its pod is found unready.
    relays.running.remove(0);
    assert_eq!(answers(model.port(), 4).await, ["0"; 4]);
}

#[tokio::test]
async fn a_request_does_not_wait_for_a_forgotten_tunnel_to_be_closed() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut gateway) = (relays.connector("east").await, Gateway::http("").await);
    run_servers(&destination(&mut gateway, &connector, 'a', 1, ""), [0]).await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    let service = Service::new("web", [0]);
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let mut model = service.balancer("TCP");
    // Its connections have the same inner handshake as HTTP's.
    model.listener().backends.push(import("standby", 1));
    model.endpoint_limits.unchecked = true;
    rig.serve(&model).await;
    let (mut client, _idle) = (Client::plain(gateway.port()).await, connect(V4, model.port()).await.unwrap());
    assert_eq!(client.ask("t/").await.unwrap().outcome(), "0");

    relays.for_connectors.forget();
    assert_eq!(client.ask("t/").await.unwrap().outcome(), "0");
    assert_eq!(relays.metric("streams", ""), 2, "the idle TCP connection is still on the old tunnel");
}

#[tokio::test]
async fn a_connector_replaces_its_tunnel_when_the_cas_change_and_keeps_the_open_connections() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, service) = (relays.connector("east").await, Service::new("web", [0]));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    let mut open = connect(V4, model.port()).await.unwrap();

    let credentials = relays.credentials_trusting("east", SignedDuration::ZERO, rig.hub.authority().bundle());
    connector.program.credentials.send_replace(Some(credentials));
    eventually("there is a second tunnel", async || relays.metric("tunnels", "") == 2).await;
    assert!(open.echoes().await);
    drop(open);
    eventually("the first has gone", async || relays.metric("tunnels", "") == 1).await;
    assert_eq!(answers(model.port(), 1).await, ["0"]);
}

#[tokio::test]
async fn a_tenant_and_an_exporter_change_their_transport_with_no_failed_request() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    relays.grant("west", |west| west.peers = vec!["east".into()]);
    let (east, west) = (relays.connector("east").await, relays.connector("west").await);
    let service = Service::new("web", [1]);
    service.publish(&east);
    run_pods(&service, [1]).await;
    let mut model = crate::rig::model::Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    service.announce(&mut model, "east");
    let by_node = model.listener().backends.clone();

    let mut gateway = Gateway::http("").await;
    let mut exported = destination(&mut gateway, &west, 'a', 1, "");
    exported.exported_to = vec!["east"];
    exported.publish(&west);
    exported.announce(&mut gateway, "west");
    run_servers(&exported, 0..2).await;
    gateway.destinations.get_mut(&'a').unwrap().backends = vec![import("a", 0)];
    gateway.rules(&[&under("/", "shares: @a")]);
    let node_port = NodePort { port: exported.pod_port.into(), families: vec![1], ..Default::default() };
    let on_node = (node_port, Nodes::new(&NodeSet { nodes: vec![node(1)], ..Default::default() }));
    gateway.exports.insert("a".into(), on_node.clone());
    rig.serve(&model).await;
    rig.serve(&gateway).await;

    let (port, http_port, last) = (model.port(), gateway.port(), Cell::new(String::new()));
    let mut open = connect(V4, port).await.unwrap();
    let step = async || {
        let name = connect(V4, port).await.expect("a connection failed").name;
        let answer = Client::plain(http_port).await.ask("POST t/").await.unwrap();
        assert_eq!(answer.status, 200);
        last.set(format!("{name} {}", answer.outcome()));
    };
    under_load(step, async |steps| {
        for by_tunnel in [true, false].repeat(4) {
            model.listener().backends = if by_tunnel { vec![service.backend()] } else { by_node.clone() };
            gateway.exports = [("a".to_owned(), on_node.clone())].into_iter().filter(|_| !by_tunnel).collect();
            gateway.tunnel_exports.insert("a".into(), exported.tunnel());
            rig.serve(&model).await;
            rig.serve(&gateway).await;
            steps.some().await;
            assert_eq!(last.take(), if by_tunnel { "1 0" } else { "0 1" });
        }
    })
    .await;
    assert!(open.echoes().await);
}
