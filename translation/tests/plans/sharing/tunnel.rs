//! Imports that take the tunnel, and changes of transport under them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_api::tenant_cluster::ImportListeners;
use fairlead_proto::hub_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Offer, Offers, Peering, Status, TransportSettings, Welcome, tunnel};
use fairlead_runtime::{Key, ObjectRef};
use fairlead_translation::cache::{TunnelState, Update};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use super::imports::{balancers, importer, of_kind, offer, report};
use super::{find, store, store_writes};
use crate::rig::{Leads, Rig};

const CART: &str = "cart-east";
const CONNECTORS: [&str; 2] = ["10.1.0.1", "10.1.0.2"];
/// The address of each load balancer on the direct way, and of each behind the relay.
const DIRECT: &str = "192.0.2.1";
const RELAYED: &str = "10.96.0.1";
const SERVING: &str = "Serving";
/// More than a change of transport takes, and less than its drain.
const MOVE: u64 = 10;
const DRAIN: u64 = 30;

/// A cluster with two ready connectors, and a hub that answers about every load balancer.
struct Importer {
    rig: Rig,
    offers: Vec<Offer>,
    /// The reason of the condition Ready, on the direct way and behind the relay. `None`: the hub does not answer.
    verdicts: [Option<&'static str>; 2],
    unwritable: &'static str,
}

impl Importer {
    fn new(by_tunnel: bool, offers: Vec<Offer>) -> Self {
        let mut rig = importer(&[], "- {matchLabels: {way: edge}, gateway: edge}\n- {}");
        rig.apply(Update::Tunnel(TunnelState::Up));
        let mut importer = Self { rig, offers: Vec::new(), verdicts: [None; 2], unwritable: "" };
        importer.connectors(&CONNECTORS.map(|address| (address, "ready")));
        importer.connect(by_tunnel);
        importer.wait(MOVE);
        importer.offers = offers;
        importer.connect(by_tunnel);
        importer.wait(1);
        importer
    }

    fn of_cart(by_tunnel: bool) -> Self {
        Self::new(by_tunnel, vec![offer("east", "shop/cart", &[])])
    }

    fn connect(&mut self, by_tunnel: bool) {
        let features = vec![tunnel::FEATURE.into()];
        self.rig.hear(Body::Welcome(Welcome { tenant: "west".into(), features, ..Default::default() }));
        self.rig.connect();
        self.verdicts = [Some(SERVING); 2];
        self.tell(by_tunnel);
        self.rig.hear(Body::Peering(Peering { import_proxies: vec!["edge".into()], ..Default::default() }));
        self.rig.hear(Body::Offers(Offers { offered: self.offers.clone(), withdrawn: Vec::new(), complete: true }));
        self.rest();
    }

    fn tell(&mut self, routes_by_tunnel: bool) {
        self.rig.hear(Body::Transport(TransportSettings { routes_by_tunnel, ..Default::default() }));
    }

    /// Hands over to a new leader, which has not reached the hub.
    fn restart(&mut self) {
        self.verdicts = [None; 2];
        self.rig.restart();
    }

    /// Lists pods as the connectors' Service does, to which all are `ready`. Each is ready, starting or stopping.
    fn connectors(&mut self, pods: &[(&str, &str)]) {
        for (address_type, is_v6) in [("IPv4", false), ("IPv6", true)] {
            let endpoint = |(address, state): &(&str, &str)| {
                let (serving, terminating) = (*state != "starting", *state == "stopping");
                let conditions = json!({"ready": true, "serving": serving, "terminating": terminating});
                json!({"addresses": [address], "conditions": conditions})
            };
            let endpoints: Vec<_> = pods.iter().filter(|pod| pod.0.contains(':') == is_v6).map(endpoint).collect();
            let labels = json!({"kubernetes.io/service-name": "fairlead-agent-connector"});
            let metadata = json!({"namespace": "fairlead-system", "name": address_type, "labels": labels});
            self.rig.put(json!({
                "kind": "EndpointSlice", "metadata": metadata, "addressType": address_type, "endpoints": endpoints,
            }));
        }
    }

    /// Plans, stores and answers until nothing is left to do. Returns what the agent wrote to.
    fn rest(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        for _ in 0..20 {
            self.rig.written();
            for (id, balancer) in balancers(&mut self.rig) {
                let way = usize::from(balancer.through_relay);
                let Some(reason) = self.verdicts[way] else { continue };
                let (holds, addresses) = (reason == SERVING, vec![[DIRECT, RELAYED][way].into()]);
                let ready = Condition { r#type: "Ready".into(), holds, reason: reason.into(), message: String::new() };
                self.rig.answer(&id, Status { addresses, conditions: vec![ready], ..Default::default() });
            }
            let writes = self.rig.writes().into_iter().filter(|write| *write.target.kind.name != *self.unwritable);
            let writes: BTreeMap<_, _> = writes.map(|write| (write.target.to_string(), write.clone())).collect();
            if writes.is_empty() {
                return written;
            }
            written.extend(writes.keys().cloned());
            writes.into_values().for_each(|write| store(&mut self.rig, write));
        }
        panic!("the agent keeps writing: {:?}", self.rig.writes());
    }

    fn wait(&mut self, seconds: u64) -> Vec<String> {
        let second = |_| {
            self.rig.advance(Duration::from_secs(1));
            self.rest()
        };
        (0..seconds).flat_map(second).collect()
    }

    /// Lets time pass, and checks each second that the mirror leads to listeners of its own.
    fn wait_served(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.wait(1);
            assert_eq!(self.checked_paths(), 2);
        }
    }

    fn slices(&self) -> impl Iterator<Item = &Value> {
        of_kind(&self.rig, "EndpointSlice").filter(|(key, _)| &*key.namespace == "shop").map(|(_, slice)| slice)
    }

    fn leads_to(&self, mirror: &str) -> Vec<&str> {
        let slices = self.slices().filter(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == mirror);
        let endpoints = slices.flat_map(|slice| slice["endpoints"].as_array().unwrap());
        Vec::from_iter(BTreeSet::from_iter(endpoints.map(|endpoint| endpoint["addresses"][0].as_str().unwrap())))
    }

    /// The names in the origins of the load balancers.
    fn origins(&mut self) -> Vec<String> {
        let names = balancers(&mut self.rig).into_values().map(|balancer| balancer.origin.unwrap().name);
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    /// Follows each port of each slice with endpoints to a listener for its mirror's export, and counts the ports.
    fn checked_paths(&mut self) -> usize {
        let (balancers, mut paths) = (balancers(&mut self.rig), 0);
        let told: Vec<_> = of_kind(&self.rig, "ImportListeners").map(|(_, object)| &object["spec"]).collect();
        for slice in self.slices().filter(|slice| slice["endpoints"] != json!([])) {
            let is_direct = slice["endpoints"][0]["addresses"][0] == DIRECT;
            for port in slice["ports"].as_array().unwrap() {
                let listened = json!(format!("{}/{}", port["port"], port["protocol"].as_str().unwrap()));
                let has_it = |spec: &&&Value| spec["ports"].as_array().unwrap().contains(&listened);
                let named: Vec<_> = told.iter().filter(has_it).map(|spec| &spec["loadBalancer"]).collect();
                assert!(is_direct || named.len() == 1, "{listened} leads to {named:?}");
                let reached = balancers.iter().filter(|((_, name), balancer)| match balancer.through_relay {
                    true => !is_direct && named[0] == name,
                    false => is_direct,
                });
                let mut listeners = reached.flat_map(|(_, balancer)| &balancer.listeners);
                let listener = listeners.find(|listener| port["port"] == listener.port).unwrap();
                let export = listener.backends[0].to_export().unwrap();
                let mirror = format!("{}-{}", export.name, export.exporter);
                assert_eq!(slice["metadata"]["labels"]["kubernetes.io/service-name"], mirror);
                assert_eq!(port["protocol"], listener.backend_protocol().as_str_name());
                paths += 1;
            }
        }
        paths
    }

    /// How many listeners there are, and how many different numbers they have.
    fn numbers(&mut self) -> (usize, usize) {
        let listeners = balancers(&mut self.rig).into_values().flat_map(|balancer| balancer.listeners);
        let numbers: Vec<_> = listeners.map(|listener| listener.port).collect();
        (numbers.len(), BTreeSet::from_iter(numbers).len())
    }

    fn edit(&mut self, mirror: &str, change: impl FnOnce(&mut Value)) {
        let mut object = find(&self.rig, "Service", &format!("shop/{mirror}")).unwrap().clone();
        change(&mut object);
        self.rig.put(object);
    }
}

fn many(count: usize) -> Vec<Offer> {
    let way = |n: usize| if n.is_multiple_of(3) { "edge" } else { "plain" };
    (0..count).map(|n| offer("east", &format!("shop/s{n}"), &[("way", way(n))])).collect()
}

#[test]
fn a_mirror_leads_through_the_connectors_and_leaves_nothing_behind() {
    let mut importer = Importer::of_cart(true);
    assert_eq!((importer.checked_paths(), importer.origins()), (2, vec!["tunnel-imports".into()]));
    assert_eq!(importer.leads_to(CART), CONNECTORS);
    assert_eq!(report(&importer.rig, "summary"), "1 on offer, 1 imported, 0 pending, 0 blocked\n");
    assert!(report(&importer.rig, "loadBalancers").ends_with("): Ready at 10.96.0.1, through the tunnel.\n"));

    importer.offers.clear();
    importer.restart();
    importer.connect(true);
    assert_eq!((importer.origins().len(), of_kind(&importer.rig, "ImportListeners").count()), (0, 0));
}

#[test]
fn slices_list_the_ready_connectors_of_their_family_also_while_the_hub_is_away() {
    let mut importer = Importer::of_cart(true);
    importer.restart();
    importer.connectors(&[
        ("10.1.0.1", "stopping"),
        ("10.1.0.2", "ready"),
        ("10.1.0.3", "starting"),
        ("fd00::2", "ready"),
    ]);
    importer.rest();
    assert_eq!(importer.leads_to(CART), ["10.1.0.2"]);
    importer.edit(CART, |mirror| mirror["spec"]["ipFamilies"] = json!(["IPv4", "IPv6"]));
    importer.rest();
    assert_eq!(importer.checked_paths(), 4);
    assert_eq!(importer.leads_to(CART), ["10.1.0.2", "fd00::2"]);
}

#[test]
fn a_change_of_connectors_costs_each_mirror_the_same_and_touches_nothing_else() {
    let [few, more] = [20, 200].map(|mirrors| {
        let mut importer = Importer::new(true, many(mirrors));
        let (hub, reads) = (importer.rig.hub(), importer.rig.planner().reads());
        importer.verdicts = [None; 2];
        importer.connectors(&[("10.1.0.1", "ready"), ("10.1.0.2", "ready"), ("10.1.0.3", "starting")]);
        assert!(importer.rig.settle().iter().all(|work| work.job.name != "mirror"));
        importer.connectors(&[("10.1.0.2", "ready"), ("10.1.0.3", "ready")]);
        let written = importer.wait(1);
        assert!(written.len() == mirrors && written.iter().all(|to| to.starts_with("EndpointSlice ")), "{written:?}");
        assert_eq!(importer.rig.hub(), hub);
        importer.rig.planner().reads() - reads
    });
    assert!(more <= 10 * few, "{few} reads, and {more} for ten times the mirrors");
}

#[test]
fn numbers_differ_across_parts_and_proxies_and_outlast_a_restart() {
    let mut importer = Importer::new(true, many(300));
    assert_eq!(importer.origins(), ["tunnel-imports", "tunnel-imports-edge", "tunnel-imports.1"]);
    assert_eq!((importer.checked_paths(), importer.numbers()), (600, (600, 600)));

    // Numbers that these had pushed aside must not move back, not even while no connector is ready.
    importer.rig.hear(Body::Offers(Offers { withdrawn: importer.offers.drain(..150).collect(), ..Default::default() }));
    importer.connectors(&[]);
    importer.wait(2);
    let before = importer.rig.hub();
    importer.restart();
    assert_eq!((importer.wait(MOVE), importer.rig.hub()), (Vec::new(), before.clone()));
    importer.connect(true);
    assert_eq!((importer.wait(MOVE), importer.rig.hub()), (Vec::new(), before));
}

#[test]
fn an_edited_record_takes_no_port_from_a_mirror_on_another_proxy() {
    for (editor, other) in [("s0-east", "s1-east"), ("s1-east", "s0-east")] {
        let mut importer = Importer::new(true, many(2));
        let record = "/metadata/annotations/mirror.fairlead.dev~1tunnel-place";
        let place = |mirror: &Value| serde_json::from_str::<Value>(mirror.pointer(record).unwrap().as_str().unwrap());
        let theirs = place(find(&importer.rig, "Service", &format!("shop/{other}")).unwrap()).unwrap();
        importer.edit(editor, |mirror| {
            let mut own = place(mirror).unwrap();
            own["ports"] = theirs["ports"].clone();
            *mirror.pointer_mut(record).unwrap() = json!(own.to_string());
        });
        let written = importer.rest();
        assert!(written.iter().all(|to| !to.contains(other)), "{written:?}");
        assert_eq!((importer.checked_paths(), importer.numbers()), (4, (4, 4)));
    }
}

#[test]
fn a_change_of_transport_leaves_no_gap_and_drains_the_old_load_balancer_whenever_the_leader_changes() {
    for (by_tunnel, new, origin) in [(true, &CONNECTORS[..], "tunnel-imports"), (false, &[DIRECT], "imports")] {
        for seconds in 0..MOVE {
            let mut importer = Importer::of_cart(!by_tunnel);
            importer.tell(by_tunnel);
            importer.wait_served(seconds);
            importer.restart();
            importer.wait_served(2);
            importer.connect(by_tunnel);
            importer.wait_served(MOVE);
            assert_eq!(importer.leads_to(CART), new);
            assert_eq!(importer.numbers(), (4, 4), "an external Proxy serves both ways at one address");

            importer.wait_served(DRAIN);
            assert_eq!((importer.origins(), importer.slices().count()), (vec![origin.into()], 1));
            assert_eq!(of_kind(&importer.rig, "ImportListeners").count(), usize::from(by_tunnel));
            let annotations = &find(&importer.rig, "Service", "shop/cart-east").unwrap()["metadata"]["annotations"];
            assert_eq!(annotations.as_object().unwrap().len(), 1, "{annotations}");
        }
    }
}

#[test]
fn a_mirror_keeps_its_old_way_until_all_of_the_new_one_is_ready() {
    type Obstacle = fn(&mut Importer);
    let obstacles: [(bool, Obstacle); 6] = [
        (true, |importer| importer.verdicts[1] = None),
        (true, |importer| importer.verdicts[1] = Some("ProxyStarting")),
        (true, |importer| importer.unwritable = "ImportListeners"),
        (true, |importer| importer.connectors(&[("10.1.0.1", "starting")])),
        (false, |importer| importer.verdicts[0] = Some("NoEgressCIDRs")),
        (false, |importer| importer.verdicts[0] = Some("NoNodes")),
    ];
    for (by_tunnel, obstacle) in obstacles {
        let mut importer = Importer::of_cart(!by_tunnel);
        obstacle(&mut importer);
        importer.tell(by_tunnel);
        importer.wait_served(MOVE + DRAIN);
        assert_eq!(importer.leads_to(CART) == [DIRECT], by_tunnel);

        (importer.verdicts, importer.unwritable) = ([Some(SERVING); 2], "");
        importer.connectors(&[("10.1.0.1", "ready")]);
        importer.wait_served(MOVE);
        assert_eq!(importer.leads_to(CART), [if by_tunnel { "10.1.0.1" } else { DIRECT }]);
    }
}

#[test]
fn an_exporter_that_is_down_keeps_no_mirror_out_of_the_tunnel() {
    let mut importer = Importer::of_cart(false);
    importer.verdicts = [Some("NoNodes"); 2];
    importer.tell(true);
    importer.wait_served(MOVE);
    assert_eq!(importer.leads_to(CART), CONNECTORS);
}

#[test]
fn a_change_that_is_taken_back_during_the_drain_returns_to_the_same_listeners() {
    let mut importer = Importer::of_cart(false);
    let before = balancers(&mut importer.rig);
    for by_tunnel in [true, false] {
        importer.tell(by_tunnel);
        importer.wait_served(MOVE);
        assert_eq!(importer.leads_to(CART) == [DIRECT], !by_tunnel);
    }
    importer.wait_served(DRAIN);
    assert_eq!(balancers(&mut importer.rig), before);
}

#[test]
fn a_tunnel_that_is_down_shows_in_the_report_and_at_the_hub() {
    let mut importer = Importer::of_cart(true);
    importer.connectors(&[("10.1.0.1", "starting")]);
    importer.wait(2);
    assert!(report(&importer.rig, "offers").contains("cart-east  Pending"));
    importer.rig.apply(Update::Tunnel(TunnelState::Down("the relay refuses".into())));
    importer.wait(2);
    assert!(report(&importer.rig, "offers").contains("cart-east  TunnelDown"));
    assert!(
        report(&importer.rig, "loadBalancers").contains("TunnelDown: No connector has a tunnel to the hub: the relay")
    );
    let has_fault =
        |desired| matches!(desired, Desired::Present(_, Object::NodeSet(set)) if !set.tunnel_fault.is_empty());
    assert!(importer.rig.hub().into_values().any(has_fault));
}

#[test]
fn import_listeners_that_cannot_be_written_show_in_the_report() {
    let mut importer = Importer::of_cart(true);
    let key: Key = of_kind(&importer.rig, "ImportListeners").next().unwrap().0.clone();
    importer.unwritable = "ImportListeners";
    importer.rig.failures.insert(ObjectRef::of::<ImportListeners>(&key), "exceeded quota".into());
    importer.offers.push(offer("east", "shop/db", &[]));
    importer.connect(true);
    importer.wait(MOVE);
    assert_eq!(report(&importer.rig, "summary"), "2 on offer, 1 imported, 1 pending, 0 blocked\n");
    assert!(report(&importer.rig, "loadBalancers").contains("exceeded quota"));
}

#[test]
fn a_lost_record_of_the_transport_moves_no_mirror() {
    for by_tunnel in [true, false] {
        let mut importer = Importer::of_cart(by_tunnel);
        let before = balancers(&mut importer.rig);
        importer.rig.remove("ConfigMap", "fairlead-system/fairlead-agent-transport");
        importer.restart();
        assert_eq!((importer.wait(MOVE + DRAIN), balancers(&mut importer.rig)), (Vec::new(), before));
    }
}

#[test]
fn a_hub_without_the_tunnel_gets_only_direct_imports() {
    let mut importer = Importer::of_cart(true);
    importer.restart();
    super::join(&mut importer.rig, "west", &[], &[]);
    store_writes(&mut importer.rig);
    assert_eq!(importer.origins(), ["imports"]);
    importer.verdicts[0] = Some(SERVING);
    importer.rest();
    assert_eq!(importer.leads_to(CART), [DIRECT]);
}
