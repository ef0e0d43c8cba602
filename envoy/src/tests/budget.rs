//! An Envoy with few descriptors, under more traffic than it has room for.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::google::protobuf::value;
use prost::Message;
use rand::RngExt;
use tokio::net::TcpStream;

use super::rig::client::ask;
use super::rig::gateway::Gateway;
use super::rig::model::Model;
use super::rig::peers::{self, V4, connect, exchange};
use super::rig::{Rig, eventually};
use super::seeded;
use crate::budget::{CLIENTS_KEY, Demand, Traffic};
use crate::resource::Kind;
use crate::{BUDGET_GROUP, Budget, Capacity, Resource};

const DESCRIPTORS: u32 = 400;

/// Serves `models` on a shared Proxy as the hub does, from what the Envoy has reported.
async fn serve(rig: &Rig, models: &mut [&mut Model]) {
    let limits = rig.settle().await.limits.expect("Envoy has reported its limits");
    assert!(limits.descriptors == DESCRIPTORS && limits.heap_mib > 0, "{limits:?}");
    let mut budget = Budget::default();
    models.iter().for_each(|model| budget.note(&format!("{}/{}", model.tenant, model.name), &model.render()));
    for model in models {
        model.pooled = budget.pools(&model.tenant);
        rig.serve(model).await;
    }
    let capacity = Capacity { descriptors: limits.descriptors, heap_mib: 1_024, workers: 1, max_connections: 1_000 };
    assert_eq!(rig.set(BUDGET_GROUP, budget.render(capacity, true).unwrap()).await.rejected, [].into());
}

#[tokio::test]
async fn a_tenant_that_floods_every_kind_of_port_leaves_its_neighbour_room() {
    let rig = Rig::with_descriptors(DESCRIPTORS);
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
        let (sender, connection) =
            h2::client::handshake(TcpStream::connect((V4, gateway.port())).await.unwrap()).await.unwrap();
        tokio::spawn(connection);
        for _ in 0..225 {
            let request = http::Request::get("http://t/hang").body(()).unwrap();
            streams.push(sender.clone().ready().await.unwrap().send_request(request, true).unwrap());
        }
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
    let rig = Rig::with_descriptors(DESCRIPTORS);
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
    for _ in 0..20 {
        held.push(connect(V4, web.port()).await.unwrap());
        exchange(V4, dns.port(), b"?").await;
    }
    serve(&rig, &mut [&mut web, &mut mail, &mut dns, &mut time]).await;
    assert!(connect(V4, web.port()).await.is_none());
    assert_eq!(rig.stat("udp_downstream_sess_active", "").await, 20);
    for connection in &mut held {
        assert!(connection.echoes().await);
    }
}

#[tokio::test]
async fn a_request_over_its_backends_own_limit_gets_503_and_does_not_wait() {
    let rig = Rig::with_descriptors(DESCRIPTORS);
    let mut gateway = Gateway::http("").await;
    let seen = gateway.backend('a', "maxConcurrentRequests: 2").await;
    gateway.rules(&["shares: @a"]);
    serve(&rig, &mut [&mut gateway]).await;
    let _open = [(); 2].map(|()| tokio::spawn(ask(gateway.port(), "t/hang")));
    eventually("both have arrived", async || seen.lock().len() == 2).await;
    gateway.expect(&[("t/", "503")]).await;
}

#[tokio::test]
async fn a_heap_that_the_hub_sets_takes_effect_without_a_restart() {
    let rig = Rig::start().await;
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    let capacity = Capacity { descriptors: 20_000, heap_mib: 1, workers: 1, max_connections: 1_000 };
    rig.set(BUDGET_GROUP, Budget::default().render(capacity, false).unwrap()).await;
    eventually("Envoy refuses", async || connect(V4, model.port()).await.is_none()).await;
    eventually("it counts", async || {
        connect(V4, model.port()).await;
        rig.stat("listener_downstream_cx_overload_reject", "").await > 0
    })
    .await;
}

/// The value of each runtime key.
fn keys(resources: &[Resource]) -> BTreeMap<String, u64> {
    let part = resources.iter().find(|resource| resource.kind() == Kind::Runtime).unwrap();
    let fields = Runtime::decode(part.bytes()).unwrap().layer.unwrap().fields.into_iter();
    let number = |kind| if let Some(value::Kind::NumberValue(number)) = kind { number as u64 } else { panic!() };
    fields.map(|(key, value)| (key, number(value.kind))).collect()
}

#[test]
fn the_limits_fit_the_descriptors_and_do_not_depend_on_the_order_of_changes() {
    let kinds = [Traffic::Poolable, Traffic::Tcp, Traffic::Servers, Traffic::Udp, Traffic::Destination(2)];
    for mut rng in seeded(100) {
        let descriptors = [4_096, 20_000, 1_048_576][rng.random_range(..3_usize)];
        let capacity = Capacity { descriptors, heap_mib: 8_192, workers: 2, max_connections: 100_000 };
        let (shared, mut budget, mut groups) = (rng.random_bool(0.5), Budget::default(), BTreeMap::new());
        let mut served = budget.render(capacity, shared).unwrap();
        for _ in 0..60 {
            let name = format!("t{}/{}", rng.random_range(..3_u8), rng.random_range(..12_u8));
            let traffic = Some(kinds[rng.random_range(..kinds.len())]);
            let stated = if rng.random_bool(0.2) { rng.random_range(1..50_000) } else { 0 };
            let demand = Demand {
                addresses: 2,
                checks: rng.random_range(..16_u32),
                traffic,
                stated,
                via_export: rng.random_bool(0.1),
            };
            let resource = Resource::new(Kind::Listener, &name.as_str().into(), &()).demanding(demand);
            let resources = Vec::from_iter(rng.random_bool(0.8).then_some(resource));
            budget.note(&name, &resources);
            groups.insert(name, resources);
            served = budget.render(capacity, shared).unwrap_or(served);
        }
        let mut afresh = Budget::default();
        groups.iter().for_each(|(name, resources)| afresh.note(name, resources));
        assert_eq!(afresh.render(capacity, shared).unwrap(), served);

        let keys = keys(&served);
        let outright = groups.values().flatten().filter_map(|resource| match resource.demand().traffic? {
            Traffic::Udp | Traffic::Destination(_) => {
                Some(keys[&format!("circuit_breakers.{}.default.max_connections", resource.name())])
            }
            _ => None,
        });
        let most = budget.fixed(2) + 2 * keys[CLIENTS_KEY] + outright.sum::<u64>();
        assert!(most < u64::from(descriptors) * 95 / 100, "{most} of {descriptors}");
    }
}

#[test]
fn listeners_that_are_already_too_many_still_get_traffic() {
    let capacity = Capacity { descriptors: 20_000, heap_mib: 8_192, workers: 2, max_connections: 100_000 };
    let totals = capacity.totals(18_287);
    assert!(totals.clients > 200 && 18_287 + 2 * totals.clients + totals.sessions + totals.backends < 19_900);
}
