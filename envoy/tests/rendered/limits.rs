//! Limits on connections: of a listener, of a tenant and of a whole Envoy.

use fairlead_bootstrap::CLIENTS_KEY;
use fairlead_envoy::Capacity;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::rig::hub::Hub;
use super::rig::model::Model;
use super::rig::peers::{V4, connect, exchange};
use super::rig::{DEADLINE, Rig, eventually, peers};

#[tokio::test]
async fn a_listener_holds_no_more_than_its_limit() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 2);
    model.listener().connection_limit = 2;
    peers::nodes(&model, 0..2).await;
    rig.serve(&model).await;
    let mut held = vec![connect(V4, model.port()).await.unwrap(), connect(V4, model.port()).await.unwrap()];
    assert!(connect(V4, model.port()).await.is_none());
    held.pop();
    eventually("there is room", async || connect(V4, model.port()).await.is_some()).await;
}

#[tokio::test]
async fn a_tenant_has_one_budget_for_all_its_listeners_and_spares_others() {
    let rig = Rig::start().await;
    let [mut web, mut mail, mut other] = ["web", "mail", "web"].map(|name| Model::new(name, "TCP", 1));
    other.tenant = "west".into();
    for model in [&mut web, &mut mail, &mut other] {
        model.tenant_connection_limit = Some(3);
        peers::nodes(model, [0]).await;
        rig.serve(model).await;
    }
    let mut held = Vec::new();
    for port in [web.port(), mail.port(), web.port()] {
        held.push(connect(V4, port).await.unwrap());
    }
    assert!(connect(V4, web.port()).await.is_none());
    assert!(connect(V4, mail.port()).await.is_none());
    assert!(connect(V4, other.port()).await.unwrap().echoes().await);
    assert_eq!(rig.stat("cluster_gate_upstream_cx_overflow", r#"tenant="east""#).await, 2);
    assert_eq!(rig.stat("cluster_upstream_cx_active", "Service/shop/mail").await, 1);

    held.pop();
    eventually("there is room", async || connect(V4, mail.port()).await.is_some()).await;
    held.clear();
    rig.await_stat("cluster_gate_upstream_cx_active", "", 0).await;
}

#[tokio::test]
async fn the_gate_passes_a_large_stream_and_a_half_close() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    model.tenant_connection_limit = Some(1);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    let (mut reader, mut writer) = connect(V4, model.port()).await.unwrap().stream.into_inner().into_split();
    let sent: Vec<u8> = (0..=250).cycle().take(8 << 20).collect();
    let mut received = Vec::new();
    let send = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
    timeout(DEADLINE, async { tokio::try_join!(send, reader.read_to_end(&mut received)) }).await.unwrap().unwrap();
    assert!(received == sent);
}

#[tokio::test]
async fn a_tenant_limit_caps_udp_sessions() {
    let rig = Rig::start().await;
    let mut model = Model::new("dns", "UDP", 1);
    model.tenant_connection_limit = Some(2);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    for index in 0..2 {
        assert_eq!(exchange(peers::client(index), model.port(), b"?").await, "0?");
    }
    peers::send(V4, model.port(), b"?").await;
    rig.await_stat("cluster_upstream_cx_overflow", "", 1).await;
}

#[tokio::test]
async fn a_full_envoy_still_answers_its_probes() {
    let rig = Rig::launch(Hub::start(), |config| {
        config["layered_runtime"]["layers"][0]["static_layer"][CLIENTS_KEY] = 4.into();
    });
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    let mut held = Vec::new();
    eventually("Envoy is full", async || {
        held.extend(connect(V4, model.port()).await);
        held.len() == 4
    })
    .await;
    assert!(connect(V4, model.port()).await.is_none());
    assert!(rig.probe("GET /ready").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn an_envoy_out_of_memory_still_answers_its_probes() {
    // Envoy spares the probe port only if that was open before the memory ran out.
    let rig = Rig::start().await;
    rig.limit(Capacity { descriptors: 20_000, heap_mib: 1, workers: 1, max_connections: 1_000 }, false).await;
    rig.await_stat("overload_envoy_overload_actions_reject_incoming_connections_active", "", 1).await;
    assert!(rig.probe("GET /ready").await.starts_with("HTTP/1.1 200"));
}
