//! Runs MetalLB for one test.

use std::net::IpAddr;

use fairlead_e2e::manual::{Example, Page};
use fairlead_e2e::{Cluster, Family, Undo, interop, lab, plan};
use serde_json::{Value, json};

/// How MetalLB tells the network where an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    L2,
    /// The manual's example, without its BFD profile.
    Bgp,
    /// The manual's example.
    BgpWithBfd,
}

/// MetalLB with one pool. It is removed on drop.
pub struct MetalLb {
    /// The pool's key in the address plan.
    pool: &'static str,
    _repairs: Vec<Undo<'static>>,
}

impl MetalLb {
    /// Starts it in the management cluster, as the provider of `east` and `west`. They may request any routed address.
    pub fn for_tenants(mode: Mode) -> Self {
        let pool = if mode == Mode::L2 { "l2-pool" } else { "bgp-pool" };
        let running = start(Cluster::Hub, pool, mode);
        let edit = |spec: Value| {
            for tenant in Cluster::TENANTS {
                Cluster::Hub.objects("Tenant").patch(tenant.name(), json!({ "spec": spec })).unwrap();
            }
        };
        let restored = Undo::by(move || edit(json!({ "addressPool": null, "requestableCIDRs": null })));
        let requestable = [plan::words("l2-pool"), plan::words("bgp-pool"), plan::words("east-l2-pool")].concat();
        edit(json!({ "addressPool": "", "requestableCIDRs": requestable }));
        Self { pool, _repairs: vec![restored, running] }
    }

    /// Starts it in `east`, in L2 mode.
    pub fn in_east() -> Self {
        Self { pool: "east-l2-pool", _repairs: vec![start(Cluster::East, "east-l2-pool", Mode::L2)] }
    }

    /// An address of its pool. MetalLB gives out the lowest first, so tests request numbers from 100.
    pub fn address(&self, number: usize, family: Family) -> IpAddr {
        plan::range(self.pool, family).hosts().nth(number).unwrap()
    }

    pub fn has(&self, address: IpAddr) -> bool {
        plan::range(self.pool, Family::of(address)).contains(&address)
    }
}

/// Gives a cluster's MetalLB these networks in place of those that it has.
pub fn set_pool(cluster: Cluster, networks: &[&str]) {
    apply(cluster, object("IPAddressPool", json!({ "addresses": networks, "avoidBuggyIPs": true })));
}

fn start(cluster: Cluster, pool: &str, mode: Mode) -> Undo<'static> {
    interop::require();
    let running = Undo::by(move || drop(lab::run(&["stop", cluster.name(), "metallb"]).unwrap()));
    lab::run(&["start", cluster.name(), "metallb"]).unwrap();
    if mode == Mode::L2 {
        set_pool(cluster, &plan::words(pool));
        apply(cluster, object("L2Advertisement", json!({})));
    } else {
        apply_manual(mode);
    }
    running
}

/// Applies the example of docs/bare-metal.md with the lab's addresses, and a peer for each family.
fn apply_manual(mode: Mode) {
    for example in Page::read("docs/bare-metal.md").examples().unwrap() {
        let Example::MetalLb(mut example) = example else { continue };
        if example["kind"] == "IPAddressPool" {
            example["spec"]["addresses"] = json!(plan::words("bgp-pool"));
        }
        if example["kind"] != "BGPPeer" {
            apply(Cluster::Hub, example);
            continue;
        }
        if mode == Mode::Bgp {
            example["spec"].as_object_mut().unwrap().remove("bfdProfile").unwrap();
        }
        for (family, name) in Family::BOTH.into_iter().zip(["router-v4", "router-v6"]) {
            example["metadata"]["name"] = json!(name);
            example["spec"]["peerAddress"] = json!(plan::address("router", family));
            apply(Cluster::Hub, example.clone());
        }
    }
}

fn object(kind: &str, spec: Value) -> Value {
    let metadata = json!({ "name": "public", "namespace": "metallb-system" });
    json!({ "apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec })
}

fn apply(cluster: Cluster, object: Value) {
    cluster.apply(object).unwrap();
}
