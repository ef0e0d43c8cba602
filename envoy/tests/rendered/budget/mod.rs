//! An Envoy with few descriptors, under more traffic than it has room for.

mod endpoints;
mod lowered;
mod memory;

use fairlead_envoy::Capacity;
use h2::SendStream;
use h2::client::ResponseFuture;
use prost::bytes::Bytes;
use tokio::net::TcpStream;

use super::rig::client::ask;
use super::rig::gateway::Gateway;
use super::rig::model::Model;
use super::rig::peers::{V4, connect, exchange};
use super::rig::{Rig, eventually, peers};

const DESCRIPTORS: u32 = 400;

/// An Envoy of a shared Proxy, with a budget for what it has reported.
async fn limited(descriptors: u32) -> Rig {
    let rig = Rig::with_descriptors(descriptors);
    let limits = rig.settle().await.limits.expect("Envoy has reported its limits");
    assert!(limits.descriptors == descriptors && limits.heap_mib > 0, "{limits:?}");
    rig.limit(Capacity { descriptors, heap_mib: 1_024, workers: 1, max_connections: 1_000 }, true).await;
    rig
}

/// Serves `models` as the hub does, and counts the open connections if the budget asks for that.
async fn serve(rig: &Rig, models: &mut [&mut Model]) {
    for model in &*models {
        rig.budget.lock().note(&format!("{}/{}", model.tenant, model.name), &model.render());
    }
    for model in &mut *models {
        let mut budget = rig.budget.lock();
        model.uses_gate = budget.uses_gate(&model.tenant);
        model.endpoint_limits = budget.endpoint_limits().get(&*model.tenant).copied().unwrap_or_default();
        budget.note(&format!("{}/{}", model.tenant, model.name), &model.render());
    }
    for model in models {
        rig.serve(model).await;
    }
    if rig.budget.lock().urgency().is_some() {
        rig.count().await;
    }
}

/// Requests on one HTTP/2 connection, whose answers nobody reads.
struct Streams(Vec<(ResponseFuture, SendStream<Bytes>)>);

impl Streams {
    async fn open(port: u16, urls: impl Iterator<Item = String>) -> Self {
        let (sender, connection) = h2::client::handshake(TcpStream::connect((V4, port)).await.unwrap()).await.unwrap();
        tokio::spawn(connection);
        let mut streams = Vec::new();
        for url in urls {
            let request = http::Request::get(url).body(()).unwrap();
            streams.push(sender.clone().ready().await.unwrap().send_request(request, true).unwrap());
        }
        Self(streams)
    }

    fn cancel_first(&mut self) {
        self.0[0].1.send_reset(h2::Reason::CANCEL);
    }
}

#[tokio::test]
async fn a_tenant_that_floods_every_kind_of_port_leaves_its_neighbour_room() {
    let rig = limited(DESCRIPTORS).await;
    let [mut a, mut b, mut c, mut web] = ["a", "b", "c", "web"].map(|name| Model::new(name, "TCP", 1));
    let [mut d, mut e, mut dns] = ["d", "e", "dns"].map(|name| Model::new(name, "UDP", 1));
    let (mut gateway, mut site) = (Gateway::http("").await, Gateway::http("a").await);
    let hanging = gateway.backend('a', "").await;
    gateway.rules(&["shares: @a"]);
    site.rules(&["shares: @a"]);
    for neighbour in [&mut web, &mut dns, &mut site] {
        neighbour.tenant = "west".into();
    }
    for model in [&a, &b, &c, &d, &e, &web, &dns] {
        peers::nodes(model, [0]).await;
    }
    serve(&rig, &mut [&mut a, &mut b, &mut c, &mut d, &mut e, &mut gateway, &mut web, &mut dns, &mut site]).await;

    // Each kind alone asks for more descriptors than Envoy has.
    let mut held = Vec::new();
    for port in [a.port(), b.port(), c.port()].repeat(100) {
        held.extend(connect(V4, port).await);
    }
    let mut flows = Vec::new();
    for port in [d.port(), e.port()].repeat(225) {
        flows.push(peers::send(V4, port, b"?").await);
        rig.probe("GET /ready").await;
    }
    let mut streams = Vec::new();
    for _ in 0..2 {
        streams.push(Streams::open(gateway.port(), (0..225).map(|_| "http://t/hang".into())).await);
    }
    rig.await_stat("http_downstream_rq_active", r#"tenant="east""#, 450).await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect((V4, gateway.port())).await.unwrap());
    }

    assert_eq!(rig.stat("cluster_gate_upstream_cx_overflow", r#"tenant="east""#).await, 300 - held.len() as u64);
    for (metric, labels) in [
        ("cluster_upstream_cx_overflow", "Service/shop/d\""),
        ("cluster_upstream_cx_overflow", "Backend/shop/a"),
        ("listener_downstream_cx_overflow", "Gateway/shop/edge"),
    ] {
        eventually(&format!("{metric} counts {labels}"), async || rig.stat(metric, labels).await > 0).await;
    }
    let remaining = "circuit_breakers_default_remaining_cx";
    assert_eq!(rig.stat(&format!("cluster_gate_{remaining}"), r#"tenant="east""#).await, 0);
    assert!(rig.stat(&format!("cluster_{remaining}"), "Service/shop/dns").await > 0);
    assert!(rig.stat(&format!("cluster_budget_{remaining}"), r#"tenant="east""#).await > 0);
    assert!(rig.stat(&format!("cluster_budget_{remaining}"), "{}").await > 3 * held.len() as u64);
    assert!(held.len() > 20 && hanging.lock().len() > 20, "{} and {}", held.len(), hanging.lock().len());

    let mut neighbours = Vec::new();
    for _ in 0..10 {
        neighbours.push(connect(V4, web.port()).await.expect("the neighbour was refused"));
        assert_eq!(exchange(V4, dns.port(), b"?").await, "0?");
        site.expect(&[("t/", "a")]).await;
    }
    for connection in held.iter_mut().chain(&mut neighbours) {
        assert!(connection.echoes().await);
    }
}

#[tokio::test]
async fn a_smaller_share_closes_nothing_and_forgets_no_count() {
    let rig = limited(DESCRIPTORS).await;
    let [mut web, mut mail] = ["web", "mail"].map(|name| Model::new(name, "TCP", 1));
    let [mut dns, mut time] = ["dns", "time"].map(|name| Model::new(name, "UDP", 1));
    // A port with an access log has a part of its own, which a second such port halves.
    for logged in [&mut web, &mut mail] {
        logged.listener().access_log = true;
    }
    peers::nodes(&web, [0]).await;
    peers::nodes(&dns, [0]).await;
    serve(&rig, &mut [&mut web, &mut dns]).await;
    let mut held = Vec::new();
    for _ in 0..10 {
        held.push(connect(V4, web.port()).await.unwrap());
        exchange(V4, dns.port(), b"?").await;
    }
    serve(&rig, &mut [&mut web, &mut mail, &mut dns, &mut time]).await;
    assert!(connect(V4, web.port()).await.is_none());
    assert_eq!(rig.stat("udp_downstream_sess_active", "").await, 10);
    for connection in &mut held {
        assert!(connection.echoes().await);
    }
}

#[tokio::test]
async fn a_request_over_its_backends_own_limit_gets_503_and_does_not_wait() {
    let rig = limited(DESCRIPTORS).await;
    let mut gateway = Gateway::http("").await;
    let seen = gateway.backend('a', "maxConcurrentRequests: 2").await;
    gateway.rules(&["shares: @a"]);
    serve(&rig, &mut [&mut gateway]).await;
    let _open = [(); 2].map(|()| tokio::spawn(ask(gateway.port(), "t/hang")));
    eventually("both have arrived", async || seen.lock().len() == 2).await;
    gateway.expect(&[("t/", "503")]).await;
}
