//! Who can reach what, and what one tenant can do to another.

use fairlead_runtime::Key;
use fairlead_tunnel::relay::Limits;
use jiff::SignedDuration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{distinct, import, run_pods};
use crate::rig::client::ask;
use crate::rig::model::{Model, node_ip};
use crate::rig::peers::{V4, answers, connect, greeter};
use crate::rig::tunnel::{Relays, Service};
use crate::rig::{Rig, backend, eventually};

/// Whether a connection to `model` is closed, and `count` has risen by `expected` for it.
async fn is_refused(model: &Model, count: impl Fn() -> u64, expected: u64) -> bool {
    let before = count();
    connect(V4, model.port()).await.is_none() && count() == before + expected
}

#[tokio::test]
async fn two_tenants_with_one_service_and_one_pod_address_each_reach_their_own() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let mut tenants = Vec::new();
    for tenant in ["east", "west"] {
        let (connector, service) = (relays.connector(tenant).await, Service::new("web", [0]));
        service.publish(&connector);
        backend::http1(tenant, (node_ip(0), service.pod_port), None).await;
        let mut model = Model { tenant: tenant.into(), ..service.balancer("TCP") };
        service.announce(&mut model, tenant);
        rig.serve(&model).await;
        tenants.push((model, connector));
    }
    for (model, _) in tenants.iter().cycle().take(6) {
        assert_eq!(ask(model.port(), "any.web.shop.west:80/|fairlead-tenant: west").await.outcome(), model.tenant);
    }
    assert_eq!(relays.for_envoy.accepted(), 2, "each tenant has its own connection to the relay");
}

#[tokio::test]
async fn a_stream_needs_the_grant_of_the_hub_and_the_word_of_the_tenant() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    relays.grant("east", |_| {});
    let (connector, mut service) = (relays.connector("west").await, Service::new("web", [0]));
    run_pods(&service, [0]).await;
    service.list(&connector);
    let mut model = Model::new("import", "TCP", 0);
    model.listener().backends = vec![import("web", 0)];
    model.tunnel_exports.insert("web".into(), service.tunnel());
    rig.serve(&model).await;
    let asked = || connector.metric("opens_total", "");
    let unpublished = || connector.metric("opens_total", "NotPublished");

    assert!(is_refused(&model, asked, 0).await, "east is no peer of west");
    relays.grant("west", |west| west.peers = vec!["east".into()]);
    assert!(is_refused(&model, unpublished, 1).await, "the Service is not published");
    service.exported_to = vec!["north"];
    service.publish(&connector);
    assert!(is_refused(&model, unpublished, 1).await, "the Service is not for east");
    assert_eq!(connector.metric("opens_total", "Connected"), 0);
    service.exported_to = vec!["east"];
    service.publish(&connector);
    assert_eq!(answers(model.port(), 1).await, ["0"]);

    relays.grant("west", |west| west.suspended = true);
    assert!(is_refused(&model, asked, 0).await, "west is suspended");
    relays.grant("west", |west| west.suspended = false);
    relays.grant("east", |east| east.proxies[0].proxy = Key::new("tenant-east", "other"));
    assert!(is_refused(&model, asked, 0).await, "this Proxy does not carry east");
}

#[tokio::test]
async fn the_end_of_an_export_closes_its_connections_and_no_others() {
    let rig = Rig::without_drain_time();
    let mut relays = Relays::start(&rig, 1).await;
    relays.grant("west", |west| west.peers = vec!["east".into()]);
    let (east, west) = (relays.connector("east").await, relays.connector("west").await);
    let (own, exported) = (Service::new("own", [0]), Service { exported_to: vec!["east"], ..Service::new("web", [1]) });
    own.publish(&east);
    exported.publish(&west);
    run_pods(&own, [0]).await;
    run_pods(&exported, [1]).await;
    let mut model = own.balancer("TCP");
    model.listener().backends.push(import("web", 0));
    model.tunnel_exports.insert("web".into(), exported.tunnel());
    rig.serve(&model).await;
    let mut open = std::collections::BTreeMap::new();
    eventually("both have a connection", async || {
        open.extend(connect(V4, model.port()).await.map(|connection| (connection.name.clone(), connection)));
        open.len() == 2
    })
    .await;
    model.tunnel_exports.clear();
    rig.serve(&model).await;
    assert_eq!(open.get_mut("1").unwrap().line().await, None);
    assert!(open.get_mut("0").unwrap().echoes().await);
}

#[tokio::test]
async fn revoking_an_agent_or_a_proxy_ends_its_connections() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    let (connector, service) = (relays.connector("east").await, Service::new("web", [0]));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    let (mut open, mut agent) = (connect(V4, model.port()).await.unwrap(), None);
    relays.grant("east", |east| agent = east.agent.replace("another".into()));
    assert_eq!(open.line().await, None);
    let says = |text: &str| connector.program.tunnel_state().is_err_and(|cause| cause.contains(text));
    eventually("the connector says why", async || says("the relay refused it: the certificate has been revoked")).await;
    assert!(connector.program.readiness().is_err() && relays.metric("tunnels", "") == 0);

    relays.grant("east", |east| east.agent = agent);
    eventually("the tunnels are back", async || relays.metric("tunnels", "") == 2).await;
    let mut open = connect(V4, model.port()).await.unwrap();
    relays.grant("east", |east| east.proxies[0].identity = "another".into());
    assert_eq!(open.line().await, None);
}

#[tokio::test]
async fn a_certificate_opens_a_tunnel_within_its_grace_and_only_from_this_hub() {
    let (rig, other) = (Rig::start().await, Rig::start().await);
    let (mut relays, mut strangers) = (Relays::start(&rig, 1).await, Relays::new(&other).await);
    relays.grant("east", |_| {});
    strangers.for_connectors.port = relays.for_connectors.port;
    let connector = relays.idle_connector();
    let days = |count: i64| SignedDuration::from_hours(24 * count);
    let refusals = [
        (relays.credentials("east", days(32)), "expired too long ago"),
        (relays.credentials("north", days(0)), "has been revoked"),
        (strangers.credentials("east", days(0)), "invalid peer certificate"),
    ];
    for (credentials, text) in refusals {
        connector.program.credentials.send_replace(Some(credentials));
        eventually(text, async || connector.program.tunnel_state().is_err_and(|cause| cause.contains(text))).await;
    }
    connector.program.credentials.send_replace(Some(relays.credentials("east", days(20))));
    eventually("it has a tunnel", async || relays.metric("tunnels", "east") == 1).await;
}

#[tokio::test]
async fn stalled_streams_hold_up_no_other_and_are_reset_at_the_tenants_limit() {
    const LIMIT: usize = 12 << 20;
    let rig = Rig::start().await;
    let mut relays = Relays::new(&rig).await;
    relays.limits = Limits { streams: 150, buffered_bytes: LIMIT };
    relays.add().await;
    let (east, west) = (relays.connector("east").await, relays.connector("west").await);
    let (flood, calm) = (Service::new("flood", [0]), Service::new("calm", [0]));
    flood.publish(&east);
    [&east, &west].into_iter().for_each(|connector| calm.publish(connector));
    greeter("calm", (node_ip(0), calm.pod_port)).await;
    let pod = TcpListener::bind((node_ip(0), flood.pod_port)).await.unwrap();
    let models = [flood.balancer("TCP"), calm.balancer("TCP"), Model { tenant: "west".into(), ..calm.balancer("TCP") }];
    for model in &models {
        rig.serve(model).await;
    }
    // The pod sends without end, and its clients read one byte.
    let mut stalled = Vec::new();
    while relays.metric("buffer_overflows_total", "east") == 0 {
        assert!(stalled.len() < 140, "the limit on buffers was not reached");
        let mut client = TcpStream::connect((V4, models[0].port())).await.unwrap();
        let mut server = pod.accept().await.unwrap().0;
        tokio::spawn(async move { tokio::io::copy(&mut tokio::io::repeat(0).take(64 << 20), &mut server).await });
        client.read_u8().await.unwrap();
        client.write_u8(0).await.unwrap();
        stalled.push(client);
        for model in &models[1..] {
            assert!(connect(V4, model.port()).await.unwrap().echoes().await);
        }
        assert!(relays.metric("buffered_bytes", "east") <= 2 * LIMIT as u64);
    }
    drop(stalled);
    eventually("no stream is left", async || relays.metric("streams", "") + relays.metric("buffered_bytes", "") == 0)
        .await;

    let mut held = Vec::new();
    for _ in 0..150 {
        held.push(connect(V4, models[1].port()).await.unwrap());
    }
    assert!(is_refused(&models[1], || relays.metric("opens_total", "Busy"), 1).await);
    assert_eq!(distinct(answers(models[2].port(), 3).await), "calm");
}
