//! The record of the transport, and changes of it under traffic.

use fairlead_proto::agent_message::Body;

use super::*;

const BY_NODE_PORT: [&str; 2] = ["node 30432", "node 31080"];
const BY_TUNNEL: [&str; 2] = ["tunnel shop/db:5432", "tunnel shop/web:80"];
const RECORD: &str = "fairlead-system/fairlead-agent-transport";
/// Longer than any move and its drain.
const LONG: Duration = Duration::from_secs(45);

/// A tenant with a load balancer and a route.
fn live(transport: Option<(bool, bool)>) -> Tenant {
    let mut tenant = Tenant::unconnected(&[]);
    tenant.connect(transport);
    tenant.apply("Service", "db", "", BALANCER);
    tenant.route("HTTPRoute", "site", "name: web, port: 80");
    tenant.wait(SETTLE);
    tenant
}

/// A new leader in a cluster that has been served without a record, as by 0.1.0.
fn upgraded(mut tenant: Tenant) -> Tenant {
    tenant.rig.remove("ConfigMap", RECORD);
    tenant.restart();
    tenant
}

fn ways(tenant: &mut Tenant) -> Vec<String> {
    [tenant.ways("db"), tenant.ways("site")].concat()
}

#[test]
fn with_no_record_and_no_word_from_the_hub_nothing_is_opened_removed_or_sent() {
    for transport in [NODE_PORT, TUNNEL] {
        let mut tenant = live(Some(transport));
        tenant.apply("Service", "unused", "", "ports: [{port: 80}]");
        tenant.ingress("gone", "unused", "number: 80");
        tenant.remove("Ingress", "gone");
        let mut before = tenant.rig.objects.clone();
        let mut tenant = upgraded(tenant);
        before.remove(&("ConfigMap".into(), key(RECORD)));
        tenant.wait(LONG);
        assert_eq!(tenant.rig.objects, before);
        assert_eq!(tenant.rig.hub().values().filter(|desired| **desired == Desired::Held).count(), 3);
        assert_eq!(ways(&mut tenant), ["not sent"; 2]);
    }
    let mut tenant = Tenant::unconnected(&[]);
    tenant.apply("Service", "db", "", "type: LoadBalancer, ports: [{port: 5432}]");
    tenant.ingress("site", "web", "number: 80");
    tenant.wait(SETTLE);
    assert!(tenant.companions().is_empty() && tenant.published().is_empty());
    assert!(tenant.condition("Service", "db", "fairlead.dev/Ready").starts_with("False Pending: Waiting for the hub"));
}

#[test]
fn a_new_tenant_uses_the_tunnel_at_once_also_for_what_was_there_before_it_joined() {
    let mut tenant = Tenant::unconnected(&[]);
    tenant.apply("Service", "db", "", BALANCER);
    tenant.route("HTTPRoute", "site", "name: web, port: 80");
    tenant.wait(SETTLE);
    tenant.connect(Some(TUNNEL));
    assert_eq!((ways(&mut tenant), tenant.companions()), (BY_TUNNEL.map(String::from).into(), vec![]));
}

#[test]
fn a_new_leader_without_a_hub_changes_nothing_at_any_stage() {
    for (from, to) in [(NODE_PORT, NODE_PORT), (TUNNEL, TUNNEL), (NODE_PORT, TUNNEL), (TUNNEL, NODE_PORT)] {
        for seconds in [0, 4] {
            let mut tenant = live(Some(from));
            tenant.tunnel(TunnelState::Up);
            tenant.tell(to);
            tenant.wait(Duration::from_secs(seconds));
            let before = (tenant.rig.objects.clone(), ways(&mut tenant));
            tenant.restart();
            tenant.wait(LONG);
            assert_eq!((tenant.rig.objects.clone(), ways(&mut tenant)), before, "{from:?} {to:?} {seconds}");
        }
    }
}

#[test]
fn node_ports_serve_until_a_tunnel_is_up_and_every_service_is_published() {
    let mut tenant = live(Some(NODE_PORT));
    tenant.tunnel(down());
    tenant.tell(TUNNEL);
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    assert!(tenant.condition("Service", "db", "fairlead.dev/Ready").starts_with("True"));
    assert!(tenant.told("Pod fairlead-system/agent", &["TransportPending", "cannot reach the relay"]));

    let name = tenant.all("PublishedService").next().unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    tenant.unwritable.push("PublishedService");
    tenant.remove("PublishedService", &format!("fairlead-system/{name}"));
    tenant.tunnel(TunnelState::Up);
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    assert!(tenant.told("Pod fairlead-system/agent", &["TransportPending", "PublishedService of the Service shop/db"]));

    tenant.unwritable.clear();
    tenant.rest();
    tenant.wait(SETTLE);
    assert_eq!((ways(&mut tenant), tenant.companions()), (BY_TUNNEL.map(String::from).into(), vec!["web-nodeport"]));
    tenant.wait(LONG);
    assert!(tenant.companions().is_empty());
}

#[test]
fn a_move_to_the_tunnel_opens_no_new_node_port() {
    let mut tenant = live(Some(NODE_PORT));
    tenant.tell(TUNNEL);
    tenant.apply("Service", "cart", "", "ports: [{port: 80}]");
    tenant.ingress("new", "cart", "number: 80");
    assert_eq!((tenant.ways("new"), tenant.companions()), (vec!["tunnel shop/cart:80".into()], vec!["web-nodeport"]));
}

#[test]
fn the_old_path_stays_until_the_hub_has_confirmed_the_new_one() {
    let mut tenant = live(Some(NODE_PORT));
    tenant.tunnel(TunnelState::Up);
    tenant.tell(TUNNEL);
    tenant.hub_answers = false;
    tenant.wait(LONG);
    assert_eq!((ways(&mut tenant), tenant.companions()), (BY_TUNNEL.map(String::from).into(), vec!["web-nodeport"]));
    tenant.hub_answers = true;
    tenant.wait(LONG);
    assert!(tenant.companions().is_empty());
}

#[test]
fn a_move_does_not_switch_while_the_hub_is_away() {
    let mut tenant = live(Some(NODE_PORT));
    tenant.tell(TUNNEL);
    tenant.disconnect();
    tenant.tunnel(TunnelState::Up);
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    tenant.connect(Some(TUNNEL));
    tenant.wait(SETTLE);
    assert_eq!(ways(&mut tenant), BY_TUNNEL);
}

#[test]
fn the_tunnel_serves_until_every_node_port_is_open() {
    let mut tenant = live(Some(TUNNEL));
    tenant.tunnel(TunnelState::Up);
    tenant.unwritable.push("Service");
    tenant.tell(NODE_PORT);
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_TUNNEL);
    tenant.unwritable.clear();
    tenant.rest();
    assert_eq!((ways(&mut tenant), tenant.companions()), (BY_TUNNEL.map(String::from).into(), vec!["web-nodeport"]));
    tenant.wait(SETTLE);
    assert_eq!((ways(&mut tenant), tenant.published().len()), (BY_NODE_PORT.map(String::from).into(), 2));
    tenant.wait(LONG);
    assert!(tenant.published().is_empty());
}

#[test]
fn the_tunnel_serves_until_the_hub_has_admitted_a_node() {
    let mut tenant = live(Some(TUNNEL));
    tenant.tunnel(TunnelState::Up);
    tenant
        .rig
        .hear(hub_message::Body::Transport(TransportSettings { lacks_admitted_node: true, ..Default::default() }));
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_TUNNEL);
    assert!(tenant.told("Pod fairlead-system/agent", &["TransportPending", "backendCIDRs"]));
    tenant.tell(NODE_PORT);
    tenant.wait(SETTLE);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
}

#[test]
fn a_route_to_the_api_server_holds_a_move_to_the_tunnel_back() {
    let mut tenant = live(Some(NODE_PORT));
    tenant.apply("Service", "default/kubernetes", "", "type: NodePort, ports: [{port: 80, nodePort: 30443}]");
    tenant.ingress("default/api", "kubernetes", "number: 80");
    tenant.tunnel(TunnelState::Up);
    tenant.tell(TUNNEL);
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    assert!(tenant.told("Pod fairlead-system/agent", &["TransportPending", "default/kubernetes"]));
    tenant.remove("Ingress", "default/api");
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_TUNNEL);
}

#[test]
fn only_the_hub_brings_node_ports_back_when_the_tunnel_is_down() {
    let mut tenant = live(Some(TUNNEL));
    tenant.tunnel(down());
    tenant.wait(LONG);
    let mut tenant = upgraded(tenant);
    tenant.connect(Some(TUNNEL));
    assert_eq!((ways(&mut tenant), tenant.companions()), (BY_TUNNEL.map(String::from).into(), vec![]));
    tenant.tell(NODE_PORT);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
}

#[test]
fn a_cluster_that_was_served_without_a_record_is_moved_and_not_cut_over() {
    let mut tenant = upgraded(live(None));
    tenant.connect(Some(TUNNEL));
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    tenant.tunnel(TunnelState::Up);
    tenant.wait(SETTLE);
    assert_eq!(ways(&mut tenant), BY_TUNNEL);
}

#[test]
fn a_hash_that_was_served_by_node_port_stays_there_until_a_tunnel_has_been_seen() {
    let mut tenant = live(None);
    tenant.apply("Service", "db", "", &format!("{BALANCER}, sessionAffinity: ClientIP"));
    let mut tenant = upgraded(tenant);
    tenant.connect(Some(NODE_PORT));
    tenant.tunnel(down());
    tenant.wait(LONG);
    assert_eq!((ways(&mut tenant), tenant.published()), (BY_NODE_PORT.map(String::from).into(), vec![]));
    tenant.tunnel(TunnelState::Up);
    tenant.wait(SETTLE);
    tenant.tunnel(down());
    tenant.restart();
    tenant.connect(Some(NODE_PORT));
    tenant.wait(LONG);
    assert_eq!(ways(&mut tenant), [BY_TUNNEL[0], BY_NODE_PORT[1]]);
}

#[test]
fn a_hub_without_the_tunnel_means_node_ports_and_hears_nothing_of_the_tunnel() {
    let mut tenant = live(Some(TUNNEL));
    tenant.rig.put(slice("web", "web-1", "http", &[("10.1.0.1", "ready")]));
    tenant.tunnel(down());
    tenant.disconnect();
    let planner = tenant.rig.planner();
    let woken = planner.hear(hub_message::Body::Welcome(Welcome::default()), tokio::time::Instant::now());
    assert!(!woken.is_empty());
    planner.on_connect();
    // The hub asks for everything before any job has run again.
    for (kind, name) in planner.catalog().iter().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
        planner.catalog().want(fairlead_proto::Want { kind: kind.into(), names: vec![name] });
    }
    for message in std::iter::from_fn(|| planner.catalog().next_message()) {
        assert!(!matches!(&message, Body::Inventory(chunk) if chunk.kind() == Kind::PodSet));
        let text = format!("{message:?}");
        assert!(["Tunnel(", "PodSet(", "the relay"].iter().all(|word| !text.contains(word)), "{text}");
    }

    tenant.restart();
    tenant.connect(None);
    assert_eq!(ways(&mut tenant), BY_NODE_PORT);
    assert!(matches!(tenant.sent(Kind::NodeSet, ""), Some(Object::NodeSet(set)) if set.tunnel_fault.is_empty()));
}
