//! The bootstrap and the ADS service, as a real Envoy meets them.

use std::sync::atomic::Ordering;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::google::protobuf::Duration;
use fairlead_envoy::{Kind, Resource};
use prost::Message;

use super::rig::hub::Hub;
use super::rig::model::{Model, node};
use super::rig::peers::{V4, answers, connect};
use super::rig::{NODE, Rig, eventually, peers};

async fn logs(rig: &Rig, text: &str) {
    eventually(&format!("Envoy logs {text:?}"), async || rig.output("stderr").replace("%20", " ").contains(text)).await;
}

#[tokio::test]
async fn envoy_is_ready_only_once_it_is_configured() {
    let hub = Hub::start();
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    hub.xds_cache.set("web", model.render());
    hub.authorizer.caught_up.send_replace(false);
    let rig = Rig::launch(hub, |_| {});
    eventually("Envoy has connected", async || rig.hub.authorizer.streams_opened.load(Ordering::SeqCst) > 0).await;
    assert_eq!(rig.probe("GET /ready").await, "");

    rig.hub.authorizer.caught_up.send_replace(true);
    eventually("Envoy is ready", async || rig.probe("GET /ready").await.starts_with("HTTP/1.1 200")).await;
    assert!(connect(V4, model.port()).await.is_some());
    // Nothing else lets the hub change the limit on clients while Envoy runs.
    let log = rig.output("stderr");
    assert!(
        log.lines().all(|line| !line.contains("eprecated") || line.contains(fairlead_bootstrap::CLIENTS_KEY)),
        "{log}"
    );
}

#[tokio::test]
async fn the_probe_port_offers_nothing_else() {
    let rig = Rig::start().await;
    for request in ["GET /config_dump", "POST /quitquitquit", "POST /ready", "GET /ready/../certs", "GET /stats"] {
        assert!(rig.probe(request).await.starts_with("HTTP/1.1 404"), "{request}");
    }
}

/// Makes Envoy open its probe port though it has not reached a hub.
fn start_unconfigured(config: &mut serde_json::Value) {
    config["dynamic_resources"]["cds_config"]["initial_fetch_timeout"] = "0.001s".into();
    config["dynamic_resources"]["lds_config"]["initial_fetch_timeout"] = "0.001s".into();
    config["layered_runtime"]["layers"][1]["rtds_layer"]["rtds_config"]["initial_fetch_timeout"] = "0.001s".into();
}

#[tokio::test]
async fn a_hub_with_another_name_is_not_trusted() {
    let rig = Rig::launch(Hub::named("other.test"), |config| {
        start_unconfigured(config);
        config["stats_config"] = serde_json::json!({});
    });
    eventually("Envoy refuses the hub", async || rig.stat("cluster_ssl_fail_verify_san", "").await > 0).await;
    assert_eq!(rig.hub.authorizer.streams_opened.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn new_credentials_are_used_with_no_restart() {
    let hub = Hub::start();
    let port = hub.port;
    // Envoy starts with the credentials of another authority.
    let rig = Rig::launch(Hub::start(), |config| {
        let endpoint = &mut config["static_resources"]["clusters"][0]["load_assignment"]["endpoints"][0];
        endpoint["lb_endpoints"][0]["endpoint"]["address"]["socket_address"]["port_value"] = port.into();
        start_unconfigured(config);
    });
    eventually("Envoy has started", async || rig.probe("GET /ready").await.starts_with("HTTP/1.1 200")).await;
    assert!(hub.xds_cache.reports().is_empty());
    hub.mount_credentials(&rig.dir.path().join("credentials"));
    eventually("Envoy has connected", async || hub.xds_cache.reports().contains_key(NODE)).await;
}

#[tokio::test]
async fn an_envoy_of_another_proxy_is_refused() {
    let rig = Rig::launch(Hub::start(), |config| config["node"]["cluster"] = "tenant-west/west".into());
    logs(&rig, "7, this Envoy asks for the Proxy tenant-west/west, but its certificate is for").await;
    assert!(rig.hub.xds_cache.reports().is_empty());
    assert_eq!(rig.hub.authorizer.announcements.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn state_of_the_world_is_refused() {
    let rig = Rig::launch(Hub::start(), |config| config["dynamic_resources"]["ads_config"]["api_type"] = "GRPC".into());
    logs(&rig, "the hub serves only delta xDS").await;
}

#[tokio::test]
async fn a_reconnect_sends_only_what_changed_meanwhile() {
    let rig = Rig::launch(Hub::start(), |config| drop(config["stats_config"]["stats_matcher"].take()));
    let [steady, mut edited, deleted] = ["steady", "edited", "deleted"].map(|name| Model::new(name, "TCP", 1));
    for model in [&steady, &edited, &deleted] {
        peers::nodes(model, 0..2).await;
        rig.serve(model).await;
    }
    let mut open = connect(V4, steady.port()).await.unwrap();
    let updates = async || {
        let roots = rig.stat("cluster_manager_cds_update_success", "").await
            + rig.stat("listener_manager_lds_update_success", "").await;
        (rig.stat("cluster_update_success", "steady").await, roots)
    };
    let before = updates().await;
    assert_eq!(before.0, 1);
    rig.hub.xds_cache.close();
    rig.settle().await;
    assert_eq!(updates().await, before);

    rig.hub.authorizer.caught_up.send_replace(false);
    rig.hub.xds_cache.close();
    edited.nodes.nodes = vec![node(1)];
    rig.hub.xds_cache.set("east/edited", edited.render());
    rig.hub.xds_cache.set("east/deleted", Vec::new());
    rig.hub.authorizer.caught_up.send_replace(true);
    rig.settle().await;
    assert_eq!(updates().await.0, 1);
    assert_eq!(answers(edited.port(), 1).await, ["1"]);
    assert!(connect(V4, deleted.port()).await.is_none() && open.echoes().await);
}

#[tokio::test]
async fn the_hub_hears_only_of_real_changes_to_the_reports() {
    let rig = Rig::start().await;
    let heard = || rig.hub.authorizer.announcements.load(Ordering::SeqCst);
    let before = heard();
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    rig.hub.xds_cache.set("web", model.render());
    eventually("it serves", async || connect(V4, model.port()).await.is_some()).await;
    assert_eq!(heard(), before);

    rig.hub.authorizer.caught_up.send_replace(false);
    rig.hub.xds_cache.close();
    eventually("the hub hears", async || heard() == before + 1).await;
    assert!(rig.hub.xds_cache.reports().is_empty());
}

/// The resources of `model`, with the one of `kind` changed by `spoil`.
fn spoiled<M: Message + Default>(model: &Model, kind: Kind, spoil: fn(&mut M)) -> Vec<Resource> {
    let mut resources = model.render();
    let resource = resources.iter_mut().find(|resource| resource.kind() == kind).unwrap();
    let mut message = M::decode(&resource.to_any().value[..]).unwrap();
    spoil(&mut message);
    *resource = Resource::needing(kind, resource.name(), &message, resource.needs().into());
    resources
}

#[tokio::test]
async fn a_cluster_that_was_warming_at_a_reconnect_finishes() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    // Endpoints are resent by their cluster's name. Another name leaves Envoy as if the stream had broken first.
    let misnamed = |model: &Model| {
        let resources = model.render();
        let mut cluster = Cluster::decode(&resources[0].to_any().value[..]).unwrap();
        cluster.eds_cluster_config.as_mut().unwrap().service_name =
            std::mem::replace(&mut cluster.name, "other".into());
        vec![Resource::new(Kind::Cluster, &"other".into(), &cluster), resources[1].clone()]
    };
    rig.set("web", misnamed(&model)).await;
    model.listener().connection_limit = 1;
    rig.hub.xds_cache.set("web", misnamed(&model));
    rig.await_stat("cluster_manager_warming_clusters", "", 1).await;

    rig.hub.xds_cache.close();
    rig.settle().await;
    assert_eq!(rig.stat("cluster_manager_warming_clusters", "").await, 0);
}

#[tokio::test]
async fn the_hub_is_found_by_name() {
    let rig = Rig::launch(Hub::start(), |config| {
        let hub = &mut config["static_resources"]["clusters"][0];
        hub["type"] = "STRICT_DNS".into();
        let endpoint = &mut hub["load_assignment"]["endpoints"][0]["lb_endpoints"][0]["endpoint"];
        endpoint["address"]["socket_address"]["address"] = "localhost".into();
    });
    rig.settle().await;
}

#[tokio::test]
async fn a_rejection_is_pinned_on_its_group_and_spares_the_rest() {
    let rig = Rig::start().await;
    let mut models: Vec<_> = (0..8).map(|index| Model::new(&format!("web-{index}"), "TCP", 1)).collect();
    for model in &models {
        peers::nodes(model, 0..2).await;
    }
    // With no await between them, these go out in the same responses.
    for model in &models {
        rig.hub.xds_cache.set(&model.name, model.render());
    }
    let negative = |cluster: &mut Cluster| cluster.connect_timeout = Some(Duration { seconds: -1, nanos: 0 });
    rig.hub.xds_cache.set("web-2", spoiled(&models[2], Kind::Cluster, negative));
    rig.hub
        .xds_cache
        .set("web-5", spoiled(&models[5], Kind::Listener, |listener: &mut Listener| listener.address = None));
    let rejected = rig.settle().await.rejected;
    assert_eq!(rejected.keys().collect::<Vec<_>>(), ["web-2", "web-5"], "{rejected:?}");
    assert_eq!(
        rig.hub.xds_cache.sync_summary(),
        fairlead_envoy::SyncSummary { envoys: 1, lag: Default::default(), rejected: 2 }
    );
    for index in [0, 1, 3, 4, 6, 7] {
        assert_eq!(answers(models[index].port(), 1).await, ["0"]);
    }

    let refusals = rig.stat("cluster_manager_cds_update_rejected", "").await;
    models[0].nodes.nodes = vec![node(1)];
    models[0].listener().connection_limit = 9;
    assert_eq!(rig.set("web-0", models[0].render()).await.rejected, rejected);
    assert_eq!(answers(models[0].port(), 1).await, ["1"]);
    assert_eq!(rig.stat("cluster_manager_cds_update_rejected", "").await, refusals);

    rig.set("web-5", Vec::new()).await;
    assert_eq!(rig.set("web-2", models[2].render()).await.rejected, [].into());
    assert_eq!(answers(models[2].port(), 1).await, ["0"]);
}

#[tokio::test]
async fn a_listener_refused_for_its_port_gets_it_when_the_holder_leaves() {
    let rig = Rig::start().await;
    let [holder, mut next] = ["holder", "next"].map(|name| Model::new(name, "TCP", 1));
    next.listener_ports = holder.listener_ports.clone();
    peers::nodes(&next, [0]).await;
    rig.serve(&holder).await;
    assert!(rig.set("next", next.render()).await.rejected["next"].contains("duplicate address"));
    assert_eq!(rig.set("east/holder", Vec::new()).await.rejected, [].into());
    assert_eq!(answers(next.port(), 1).await, ["0"]);
}
