//! Routes that change under traffic, and what a change sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use fairlead_envoy::{Kind, Resource};

use super::rig::client::Client;
use super::rig::gateway::{Gateway, under, yaml};
use super::rig::hub::Hub;
use super::rig::model::node_ip;
use super::rig::pki::Authority;
use super::rig::{DEADLINE, Rig, peers};

#[tokio::test]
async fn moving_a_route_under_load_fails_no_request_in_any_order_of_groups() {
    let rig = Rig::without_drain_time();
    let mut gateway = Gateway::http("ab").await;
    // This cluster is warm only once the check of its silent standby has timed out.
    gateway.backend('c', "").await;
    let silent = peers::port();
    let _hole = peers::black_hole((node_ip(0), silent)).await;
    let standby = yaml(&format!("{{weight: 1, priority: 1, nodePort: {{port: {silent}, families: [IPv4]}}}}"));
    gateway.destinations.get_mut(&'c').unwrap().backends.push(standby);
    let mut move_to = async |letter: char, clusters_first: bool| {
        gateway.routes.clear();
        gateway.rules(&[&format!("shares: @{letter}")]);
        let is_cluster = |resource: &Resource| matches!(resource.kind(), Kind::Cluster | Kind::Endpoints);
        let (clusters, rest) = gateway.render().into_iter().partition(is_cluster);
        let mut groups = [("clusters", clusters), ("listener", rest)];
        groups.rotate_left(usize::from(!clusters_first));
        let batch = rig.hub.xds_cache.batch();
        for (group, resources) in groups {
            rig.hub.xds_cache.set(group, resources);
            // Time for the stream to send, if it were going to.
            rig.probe("GET /ready").await;
        }
        drop(batch);
        assert_eq!(rig.settle().await.rejected, [].into());
        gateway.expect(&[("t/", &letter.to_string())]).await;
        gateway.port()
    };
    let port = move_to('a', true).await;

    let done = Arc::new(AtomicBool::new(false));
    let load = [(); 4].map(|()| {
        let (done, start) = (done.clone(), Instant::now());
        tokio::spawn(async move {
            let mut client = Client::plain(port).await;
            while !done.load(Ordering::Relaxed) && start.elapsed() < DEADLINE {
                assert_eq!(client.ask("t/").await.expect("the connection closed").status, 200);
            }
        })
    });
    for (step, letter) in "bababcabab".chars().enumerate() {
        move_to(letter, step % 3 == 0).await;
    }
    done.store(true, Ordering::Relaxed);
    for client in load {
        client.await.unwrap();
    }
}

#[tokio::test]
async fn a_reconnect_resends_no_table_secret_or_limit() {
    let rig = Rig::launch(Hub::start(), |config| drop(config["stats_config"]["stats_matcher"].take()));
    let mut gateway = Gateway::new(443, "{mode: HTTPS, certificates: [tls]}");
    gateway.secrets.insert("tls".into(), Authority::new().issue("a.test"));
    gateway.listener().connection_limit = 9;
    gateway.backends("a").await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    let updates = async || {
        let text = rig.probe("GET /stats/prometheus").await;
        text.lines().filter(|line| line.contains("update_success{")).map(String::from).collect::<Vec<_>>()
    };
    let before = updates().await;
    assert!(["_rds_", "sds_", "runtime_"].iter().all(|kind| before.concat().contains(kind)), "{before:?}");
    rig.hub.xds_cache.close();
    rig.settle().await;
    assert_eq!(updates().await, before);
}

#[test]
fn a_table_grows_only_in_step_with_the_protocols_that_its_hosts_may_upgrade_to() {
    let size = |hosts: usize| {
        let mut gateway = Gateway::new(80, "{}");
        gateway.destination('a', "");
        for host in 0..hosts {
            let protocols = Vec::from_iter((0..16).map(|at| format!("p{host}-{at}-{}", "x".repeat(200))));
            let rules = format!("rules: [{{shares: @a, upgrades: [{}]}}]", protocols.join(", "));
            gateway.route("", &format!("h{host}.test"), &rules);
        }
        gateway.render().iter().map(|resource| resource.bytes().len()).sum::<usize>()
    };
    assert!(size(40) < 5 * size(10));
}

#[test]
fn a_new_route_changes_only_its_table_whatever_the_order_of_the_routes() {
    let mut gateway =
        Gateway::new(443, "{hostname: a.test, mode: HTTPS, certificates: [tls]}, {mode: HTTPS, certificates: [tls]}");
    gateway.promised.insert("tls".into());
    gateway.listener().access_log = true;
    gateway.destination('a', "");
    let guarded = "shares: @a, cors: {origins: ['*']}, sourceRanges: {cidrs: [127.0.0.0/8]}";
    for index in 0..20 {
        gateway.route("", &format!("h{}.test", index % 5), &format!("rules: [{{{guarded}}}]")).created = 0;
    }
    let before = gateway.render();
    gateway.routes.reverse();
    assert_eq!(gateway.render(), before);

    gateway.route("a.test", "", &format!("rules: [{{{}}}]", under("/new", "shares: @a")));
    let changed: Vec<_> = gateway.render().into_iter().filter(|resource| !before.contains(resource)).collect();
    assert_eq!(changed.iter().map(|one| &**one.name()).collect::<Vec<_>>(), ["east/edge/443/TCP/https/a.test"]);
}
