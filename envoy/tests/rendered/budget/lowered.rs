//! A tenant that fills its limits, has them divided anew, and fills them again.

use super::{DESCRIPTORS, Streams, limited, serve};
use crate::rig::client::Client;
use crate::rig::gateway::{Gateway, yaml};
use crate::rig::model::Model;
use crate::rig::peers::{V4, connect};
use crate::rig::{Rig, eventually, peers};

/// Opens connections to an HTTP port until one is refused.
async fn fill(port: u16) -> Vec<Client> {
    let mut open = Vec::new();
    for _ in 0..DESCRIPTORS {
        let mut client = Client::plain(port).await;
        if client.ask("t/").await.is_none() {
            break;
        }
        open.push(client);
    }
    open
}

async fn site(name: &str) -> Gateway {
    let mut gateway = Gateway::http("").await;
    gateway.name = name.into();
    gateway.spec.origin.as_mut().unwrap().name = name.into();
    gateway
}

async fn neighbour(rig: &Rig) -> Model {
    let mut model = Model::new("web", "TCP", 1);
    model.tenant = "west".into();
    peers::nodes(&model, [0]).await;
    serve(rig, &mut [&mut model]).await;
    model
}

#[tokio::test]
async fn ports_that_are_filled_in_turn_hold_one_share_and_get_theirs_back() {
    let rig = limited(DESCRIPTORS).await;
    let neighbour = neighbour(&rig).await;
    let (mut ports, mut held) = (Vec::new(), Vec::new());
    for number in 0..8 {
        let mut gateway = site(&format!("site-{number}")).await;
        serve(&rig, &mut [&mut gateway]).await;
        ports.push(gateway.port());
        held.push(fill(gateway.port()).await);
    }
    let (share, all) = (held[0].len(), held.iter().flatten().count());
    assert!(share > 20 && all <= share + share / 8, "{all} against a share of {share}");
    assert!(connect(V4, neighbour.port()).await.is_some());

    drop(held);
    rig.await_stat("listener_downstream_cx_active", r#"tenant="east""#, 0).await;
    rig.count().await;
    assert!(fill(ports[7]).await.len() >= share / 8 - 1);
    assert_eq!(rig.budget.lock().urgency(), None);
}

#[tokio::test]
async fn a_limit_that_moves_from_port_to_port_leaves_its_connections_charged() {
    let rig = limited(DESCRIPTORS).await;
    let mut sites = [site("a").await, site("b").await, site("c").await, site("d").await];
    let (mut held, mut share) = (Vec::new(), 0);
    for favoured in 0..sites.len() {
        for (number, site) in sites.iter_mut().enumerate() {
            site.listener().connection_limit = if number == favoured { 1_000 } else { 0 };
        }
        serve(&rig, &mut sites.each_mut().map(|site| &mut **site)).await;
        for site in &sites {
            held.extend(fill(site.port()).await);
        }
        share = if favoured == 0 { held.len() } else { share };
    }
    assert!(share > 15 && held.len() <= share + share / 4, "{} against a share of {share}", held.len());
}

#[tokio::test]
async fn connections_from_before_the_gate_are_charged_until_they_close_and_those_through_it_only_once() {
    let rig = limited(DESCRIPTORS).await;
    let [mut web, mut mail] = ["web", "mail"].map(|name| Model::new(name, "TCP", 1));
    peers::nodes(&web, [0]).await;
    let port = web.port();
    let fill = async || {
        let mut open = Vec::new();
        while let Some(connection) = connect(V4, port).await {
            open.push(connection);
        }
        open
    };
    serve(&rig, &mut [&mut web]).await;
    let direct = fill().await;
    let share = direct.len();
    serve(&rig, &mut [&mut web, &mut mail]).await;
    let mut gated = fill().await;
    assert!(share > 20 && (1..=share / 8).contains(&gated.len()), "{} beside {share}", gated.len());

    drop(direct);
    rig.await_stat("listener_downstream_cx_active", "shop/web", gated.len() as u64).await;
    rig.count().await;
    gated.extend(fill().await);
    assert!(gated.len() >= share - 1, "{} of {share}", gated.len());
    assert_eq!(rig.budget.lock().urgency(), None);
}

#[tokio::test]
async fn a_backend_that_is_edited_again_and_again_holds_one_share() {
    let rig = limited(DESCRIPTORS).await;
    let neighbour = neighbour(&rig).await;
    let mut gateway = Gateway::http("").await;
    let seen = gateway.backend('a', "").await;
    let (mut streams, mut share) = (Vec::new(), 0);
    for edit in 0..12 {
        gateway.destinations.get_mut(&'a').unwrap().hash_header = format!("x-{edit}");
        gateway.destinations.get_mut(&'a').unwrap().upstream = Some(yaml("{algorithm: SourceHash}"));
        gateway.routes.clear();
        gateway.rules(&["shares: @a"]);
        serve(&rig, &mut [&mut gateway]).await;
        // Most of these wait for a connection, in a cluster that the next edit replaces.
        streams.push(Streams::open(gateway.port(), (0..100).map(|_| "http://t/hang".into())).await);
        rig.await_stat("http_downstream_rq_total", "", 100 * (edit + 1)).await;
        if edit == 0 {
            eventually("the first requests have their connections", async || {
                share = seen.lock().len();
                share as u64 + rig.stat("cluster_upstream_rq_pending_active", "").await == 100 && share > 20
            })
            .await;
        }
    }
    // A connection that ends makes its pool look for room for the requests that wait.
    let before = seen.lock().len();
    streams[0].cancel_first();
    eventually("a waiting request has taken its place, or none can", async || {
        rig.stat("cluster_upstream_cx_active", "Backend").await < before as u64 || seen.lock().len() > before
    })
    .await;
    assert!(connect(V4, neighbour.port()).await.is_some());
    let open = rig.stat("cluster_upstream_cx_total", "Backend").await as usize;
    assert!(open <= share + share / 4 + 2, "{open} against a share of {share}");
}
