//! Which pods Envoy gets for a backend behind a tunnel, and whom the relay is told to admit.

use std::collections::BTreeMap;

use fairlead_api::{RelayPorts, names};
use fairlead_envoy::resolved::Pods;
use fairlead_pki::identity::fingerprint;
use fairlead_proto::tunnel::PodId;
use fairlead_proto::{Audience, Listener};
use fairlead_runtime::{Event, Key};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::rig::{SYSTEM, Stored, gone, http_gateway, namespace, pods, tenant};
use super::rounds::{Leader, Round};
use super::writes::bridge;
use super::{OWN, SHARED, hub, imported, proxy, route, tunnelled, tunnelled_export, with_agent};
use crate::credentials::create_ca;

/// What `west` gets for a backend of a listener, if its Envoys have room for `most` pods.
fn resolved(hub: &mut Leader, backend: Value, protocol: &str, most: Option<u32>) -> Pods {
    hub.update();
    let (crds, state) = (&hub.replica.crds, &hub.replica.state);
    let policy = &state.admissions.policies["tenant-west"];
    let mut view = state.serving.tenant_view(&state.settings, crds, &state.admissions, policy, Audience::Public);
    view.most_nodes = most;
    let listener: Listener = serde_json::from_value(json!({"protocol": protocol, "backends": [backend]})).unwrap();
    view.resolver("west").listener("web", &listener)[0].backend.pods().unwrap().clone()
}

fn ids(ips: &[&str]) -> Vec<PodId> {
    let mut ids: Vec<_> = ips.iter().map(|ip| PodId::new("1", ip.parse().unwrap())).collect();
    ids.sort();
    ids
}

fn west(spec: Value, phase: &str) -> Stored {
    with_agent(tenant("west", spec), phase)
}

#[test]
fn a_backend_has_the_pods_that_serve_its_port_and_the_lowest_of_them_if_room_is_short() {
    const ALL: [&str; 3] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];
    let mut set = pods("west", "web", &ALL);
    set.2["spec"]["pods"][2]["missingPorts"] = json!(["80/UDP"]);
    let mut hub = Leader::with([west(json!({}), "Synced"), namespace("west"), set.clone()]);
    let chosen = |hub: &mut Leader, protocol, most| {
        let Pods { ids, wanted, is_subset, .. } = resolved(hub, tunnelled("web"), protocol, most);
        (Vec::from_iter(ids), wanted, is_subset)
    };
    assert_eq!(chosen(&mut hub, "TCP", Some(3)), (ids(&ALL), 3, false));
    assert_eq!(chosen(&mut hub, "UDP", None), (ids(&ALL[..2]), 2, false));
    assert_eq!(chosen(&mut hub, "TCP", Some(2)), (ids(&ALL)[..2].to_vec(), 3, true));
    set.2["spec"]["more"] = json!(1);
    hub.put(set);
    assert_eq!(chosen(&mut hub, "TCP", None), (ids(&ALL), 3, true));
}

#[test]
fn a_service_is_known_to_have_no_pod_only_by_a_set_that_its_agent_keeps_current() {
    let empty = || pods("west", "web", &[]);
    for (tenant, set, known) in [
        (west(json!({}), "Synced"), empty(), true),
        (west(json!({}), "Synced"), gone(empty()), false),
        (west(json!({}), "Lost"), empty(), false),
        (west(json!({"paused": true}), "Synced"), empty(), false),
    ] {
        let mut hub = Leader::with([tenant.clone(), namespace("west"), set.clone()]);
        let Pods { ids, have_no_pods, .. } = resolved(&mut hub, tunnelled("web"), "TCP", None);
        assert_eq!((ids.len(), have_no_pods), (0, known), "{tenant:?} {set:?}");
    }
}

#[test]
fn an_import_has_the_exporters_pods_and_not_those_of_its_own_service_with_that_name() {
    let east = [tenant("east", json!({"peers": ["west"]})), namespace("east"), tunnelled_export("e")];
    let sets = [pods("east", "login", &["10.0.0.1"]), pods("west", "login", &["10.0.0.2"])];
    let mut hub = Leader::with(east.into_iter().chain(sets).chain([tenant("west", json!({})), namespace("west")]));
    let found = resolved(&mut hub, imported("east"), "TCP", None);
    assert_eq!(
        (found.service.to_string(), Vec::from_iter(found.ids)),
        ("any.login.shop.east:80".into(), ids(&["10.0.0.1"]))
    );
}

#[test]
fn a_pods_change_sends_only_the_endpoints_of_its_users_also_to_an_importer() {
    let mut hub = hub();
    let routes = [route("own", tunnelled("web")), route("other", tunnelled("cart")), route("imp", imported("east"))];
    hub.change(routes.into_iter().chain([tunnelled_export("e"), west(json!({}), "Synced")]));
    assert_eq!([hub.verdict("own"), hub.verdict("imp"), hub.verdict("e")], ["True Accepted"; 3]);
    let changes = [
        pods("west", "web", &["10.0.0.1"]),
        pods("east", "login", &["10.0.0.1"]),
        pods("west", "web", &[]),
        west(json!({}), "Lost"),
    ];
    for change in changes {
        let resent = hub.resent([change.clone()]);
        assert!(resent.len() == 1 && resent[0].contains("Endpoints"), "{change:?}: {resent:?}");
    }
    assert!(hub.resent([pods("east", "web", &["10.0.0.9"])]).is_empty());
}

/// One of the hub's own Secrets, with an id.
fn with_id(key: Key, id: &str) -> Stored {
    ("Secret", key, json!({"data": {"id": ByteString(id.into())}}))
}

fn granted(hub: &Leader) -> Vec<&str> {
    access(hub)["proxies"].as_array().unwrap().iter().map(|proxy| proxy["name"].as_str().unwrap()).collect()
}

pub(super) fn access(hub: &Leader) -> &Value {
    &hub.get("Tenant", "west")["status"]["tunnel"]
}

#[test]
fn the_relay_admits_an_agent_from_its_join_to_its_revocation_also_while_secrets_are_loading() {
    let identity = |id| with_id(Key::new("tenant-west", names::AGENT_IDENTITY), id);
    let mut hub = Leader::with([tenant("west", json!({})), namespace("west")]);
    hub.settle();
    assert_eq!(access(&hub), &json!({"proxies": [{"name": OWN}]}));
    for id in ["first", "second"] {
        hub.put(identity(id));
        hub.settle();
        assert_eq!(access(&hub)["agent"], fingerprint(id));
    }

    let mut loading = hub.successor();
    loading.replica.crds.secrets = Default::default();
    loading.settle();
    assert_eq!(access(&loading)["agent"], fingerprint("second"));
    loading.replica.observe("Secret", Event::Listed("tenant-west".into()));
    loading.settle();
    assert_eq!(access(&loading)["agent"], Value::Null);

    hub.put(gone(identity("")));
    hub.settle();
    assert_eq!(access(&hub)["agent"], Value::Null);
}

/// A hub whose shared Proxy carries a load balancer of `west`.
fn carrying() -> Leader {
    let pool = ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.18.0.0/24"]}}));
    let identity = with_id(Key::new("tenant-west", names::AGENT_IDENTITY), "agent");
    let west = tenant("west", json!({"topology": "Global", "addressPool": "pool"}));
    let objects = [pool, west, namespace("west"), identity, http_gateway("west", 80)];
    let mut hub = Leader::with(objects.into_iter().chain(bridge("10.1.0.1")));
    hub.settle();
    hub
}

#[test]
fn the_relay_admits_a_proxy_before_it_carries_the_tenant_and_until_it_has_drained() {
    let (mut hub, both) = (carrying(), ["system/shared", OWN]);
    hub.send(tenant("west", json!({"addressPool": "pool"})));
    hub.round();
    assert_eq!(granted(&hub), both);

    hub.send(gone(http_gateway("west", 80)));
    (0..20).for_each(|_| drop(hub.rest()));
    assert!(!hub.replica.state.allocations.is_held_from("tenant-west"));
    assert_eq!(granted(&hub), both);
    (0..10).for_each(|_| drop(hub.rest()));
    assert_eq!(granted(&hub), [OWN]);
}

#[test]
fn a_deleted_tenant_keeps_its_tunnel_until_the_deletion_is_confirmed() {
    let mut hub = carrying();
    let (before, mut deleted) = (access(&hub).clone(), hub.get("Tenant", "west").clone());
    deleted["metadata"]["deletionTimestamp"] = json!("2027-01-01T00:00:00Z");
    hub.put(("Tenant", Key::cluster("west"), deleted));
    hub.settle();
    assert_eq!((access(&hub), &before["agent"]), (&before, &json!(fingerprint("agent"))));

    let mut closing = namespace("west");
    closing.2["metadata"]["deletionTimestamp"] = json!("2027-01-01T00:00:00Z");
    hub.put(closing);
    hub.settle();
    assert_eq!(access(&hub), &json!({}));
}

#[test]
fn the_relay_admits_envoys_by_their_secret_whether_they_are_pods_or_not_also_while_secrets_are_loading() {
    let identity = |hub: &Leader| access(hub)["proxies"][0]["identity"].clone();
    for spec in [json!({}), json!({"external": {"addresses": ["203.0.113.1"]}})] {
        let credentials = |id| with_id(Key::parse(SHARED).sibling(names::workload("edge")), id);
        let west = tenant("west", json!({"topology": "Global", "proxy": "edge"}));
        let mut hub = Leader::with([proxy(SHARED, json!({ "spec": spec })), west, namespace("west")]);
        hub.settle();
        for id in ["first", "second"] {
            hub.put(credentials(id));
            hub.round();
            assert_eq!(identity(&hub), fingerprint(id));
        }

        let mut loading = hub.successor();
        loading.replica.crds.secrets = Default::default();
        loading.settle();
        assert_eq!(identity(&loading), fingerprint("second"));
        loading.replica.observe("Secret", Event::Listed(SYSTEM.into()));
        loading.settle();
        assert_eq!(identity(&loading), Value::Null);

        hub.put(gone(credentials("")));
        hub.round();
        assert_eq!(identity(&hub), Value::Null);
    }
}

#[test]
fn deleting_a_proxy_that_carries_a_tenant_changes_nothing_for_the_relay() {
    let mut hub = carrying();
    hub.put(with_id(Key::new(SYSTEM, names::workload("shared")), "envoys"));
    hub.settle();
    let before = access(&hub).clone();
    assert_eq!(before["proxies"], json!([{"name": "system/shared", "identity": fingerprint("envoys")}]));
    hub.put(gone(proxy("system/shared", json!({}))));
    for _ in 0..10 {
        hub.round();
        assert_eq!(access(&hub), &before);
    }
}

/// A hub with a CA, and these objects.
pub(super) fn with_authority(objects: impl IntoIterator<Item = Stored>) -> Leader {
    let mut hub = Leader::with(objects);
    hub.put(authority(&hub));
    hub.settle();
    hub
}

pub(super) fn authority(hub: &Leader) -> Stored {
    let fields = create_ca::generate(hub.now()).unwrap().into_iter();
    let data: BTreeMap<_, _> = fields.map(|(key, value)| (key, ByteString(value.into()))).collect();
    ("Secret", Key::new(SYSTEM, "ca"), json!({ "data": data }))
}

#[test]
fn the_relays_secret_is_written_once_and_again_when_it_is_deleted_or_the_ca_is_replaced() {
    let mut hub = with_authority([]);
    assert_eq!(hub.successor().rest(), Round::new());
    for change in [("Secret", Key::new(SYSTEM, names::RELAY), Value::Null), authority(&hub)] {
        let before = hub.get("Secret", "system/fairlead-relay")["data"].clone();
        hub.put(change);
        assert_eq!(hub.rest(), Round::from([("Secret".to_owned(), 1)]));
        assert_ne!(hub.get("Secret", "system/fairlead-relay")["data"], before);
    }
}

#[test]
fn outside_envoys_are_told_the_relays_ports_in_the_hubs_own_service() {
    let service = |namespace: &str, first: u16| {
        let port = |name, port: u16| json!({"name": name, "port": port, "nodePort": port + 30_000});
        let ports = [port("agents", first), port("tunnel", first + 2)];
        ("Service", Key::new(namespace, names::HUB), json!({"spec": {"ports": ports}}))
    };
    let mut hub = with_authority([proxy(SHARED, json!({"spec": {"external": {"addresses": ["203.0.113.1"]}}}))]);
    [service(SYSTEM, 443), service("elsewhere", 100)].into_iter().for_each(|service| hub.put(service));
    hub.settle();
    let secret = hub.replica.crds.secrets.get(&Key::new(SYSTEM, names::workload("edge"))).unwrap();
    let ports: RelayPorts = serde_json::from_str(secret.text(names::RELAY_PORTS).unwrap()).unwrap();
    assert_eq!([443, 30_443, 100].map(|port| ports.beside(port)), [445, 30_445, 445]);
}

#[test]
fn a_destinations_cluster_follows_whether_requests_or_connections_or_both_go_there() {
    let (mut hub, requests, mut connections) = (hub(), route("http", tunnelled("web")), route("tls", tunnelled("web")));
    let spec = &mut connections.2["spec"];
    (spec["stream"], spec["rules"]) = (spec["rules"][0]["shares"].clone(), json!([]));
    let changes = [requests.clone(), connections.clone(), gone(requests.clone()), requests, gone(connections)];
    let [for_requests, for_both, for_connections, both_again, requests_again] = changes.map(|change| {
        hub.change([change]);
        hub.served().into_iter().find(|(name, _)| name.contains("Cluster west/shop/web/80")).unwrap().1
    });
    assert!(for_requests != for_both && for_both != for_connections && for_connections != for_requests);
    assert_eq!((both_again, requests_again), (for_both, for_requests));
}
