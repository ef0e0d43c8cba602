//! Requested and shared addresses. To ask for one that no other test holds, a test first gets it from the pool.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port};
use serde_json::Value;

use super::answers::{TCP, UDP, await_answers, await_silence, entrances, hold};
use super::exposed::{ACCEPTED, Exposed, READY};

const ADDRESS: &str = "fairlead.dev/address";
const SHARE: &str = "fairlead.dev/share-address";

in_both_topologies! {
    a_requested_address_is_granted_as_soon_as_its_holder_leaves,
    a_live_service_keeps_its_address_until_it_can_have_the_one_it_asks_for,
    services_with_one_key_and_distinct_ports_share_an_address,
    a_live_service_brings_its_address_to_a_key_and_leaves_it_to_those_who_stay,
}

fn service(name: &str, port: u16) -> Service {
    Service::load_balancer(name).selecting("web").tcp(port, port::IDENTITY)
}

fn a_requested_address_is_granted_as_soon_as_its_holder_leaves(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "contested");
    namespace.apply(Echo::new("web"));
    let holder = Exposed::new(&namespace, service("holder", 80));
    let address = holder.address();

    let by_field = Exposed::new(&namespace, service("by-field", 81).spec("loadBalancerIP", address.to_string()));
    by_field.await_false(READY, "AddressUnavailable");
    by_field.await_event("AddressUnavailable", &address.to_string());
    by_field.await_addresses(&[]);
    holder.delete();
    assert_eq!(by_field.address(), address);
    await_answers(by_field.probe(81), TCP, "web");

    by_field.release_by(Exposed::delete);
    let by_annotation =
        Exposed::new(&namespace, service("by-annotation", 82).annotation(ADDRESS, &format!(" {address} ")));
    assert_eq!(by_annotation.address(), address);
    await_answers(by_annotation.probe(82), TCP, "web");
}

fn a_live_service_keeps_its_address_until_it_can_have_the_one_it_asks_for(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "moving");
    namespace.apply(Echo::new("web"));
    let [holder, web] = ["holder", "web"].map(|name| Exposed::new(&namespace, service(name, 80)));
    let (wanted, old) = (holder.address(), web.address());
    let connection = hold(web.probe(80));

    web.annotate(ADDRESS, "not-an-address");
    web.await_false(ACCEPTED, "InvalidAnnotation");
    web.annotate(ADDRESS, plan::routed_block(254, Family::V4).network().to_string());
    web.await_event("AddressUnavailable", "is not in the AddressPool default");
    web.annotate(ADDRESS, wanted.to_string());
    web.await_event("AddressUnavailable", "is held by another");
    assert_eq!(web.address(), old);
    connection.assert_open();

    holder.delete();
    web.await_addresses(&[wanted]);
    web.await_true(READY);
    await_answers(web.probe(80), TCP, "web");
    await_silence(Probe::to(old, 80), TCP);
}

fn services_with_one_key_and_distinct_ports_share_an_address(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "sharing");
    namespace.apply(Echo::new("web"));
    namespace.apply(Echo::new("dns"));
    let share = |service: Service| Exposed::new(&namespace, service.annotation(SHARE, namespace.name()));
    let web = share(service("web", 80));
    let address = web.address();
    let dns = share(Service::load_balancer("dns").udp(80, port::IDENTITY).tcp(53, port::IDENTITY));
    assert_eq!(dns.address(), address);
    await_answers(web.probe(80), TCP, "web");
    await_answers(dns.probe(80), UDP, "dns");
    let connections: Vec<_> = entrances(dns.probe(53)).map(hold).collect();

    let rival = share(service("rival", 80).selecting("dns"));
    assert!(rival.await_false(ACCEPTED, "ShareConflict").contains("80/TCP"));
    rival.await_addresses(&[]);

    web.delete();
    assert_eq!(rival.address(), address);
    await_answers(rival.probe(80), TCP, "dns");
    rival.await_true(ACCEPTED);
    connections.iter().for_each(|connection| connection.assert_open());
}

fn a_live_service_brings_its_address_to_a_key_and_leaves_it_to_those_who_stay(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "rekeyed");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, service("web", 80));
    let (address, connection) = (web.address(), hold(web.probe(80)));

    web.annotate(SHARE, namespace.name());
    // The other order works only within seconds, which a busy machine cannot promise.
    eventually("the hub has the key", PATIENCE, || {
        let spec = web.derived("LoadBalancer")?.remove(0)["spec"].take();
        ensure!(spec["addressing"]["shareKey"] == namespace.name(), "{spec}");
        Ok(())
    });
    let joiner = Exposed::new(&namespace, service("joiner", 81).annotation(SHARE, namespace.name()));
    assert_eq!(joiner.address(), address);
    web.await_addresses(&[address]);
    await_answers(web.probe(80), TCP, "web");
    connection.assert_open();
    let connection = hold(joiner.probe(81));

    web.annotate(SHARE, Value::Null);
    eventually("the leaver has an address of its own", PATIENCE, || {
        ensure!(web.address() != address, "it has the shared one");
        Ok(())
    });
    await_answers(web.probe(80), TCP, "web");
    assert_eq!(joiner.address(), address);
    connection.assert_open();
}

#[test]
fn no_key_or_request_gives_a_tenant_the_address_of_another() {
    let [east, west] = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "covetous"));
    let holder = Exposed::new(&east, service("web", 80).annotation(SHARE, east.name()));
    let address = holder.address();
    let same_key = Exposed::new(&west, service("web", 81).annotation(SHARE, east.name()));
    let asking = Exposed::new(&west, service("asking", 82).annotation(ADDRESS, &address.to_string()));

    assert_ne!(same_key.address(), address);
    assert!(!asking.await_false(READY, "AddressUnavailable").contains("east"), "the holder is not named");
    assert_eq!(holder.address(), address);
}
