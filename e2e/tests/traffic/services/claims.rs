//! Which Services the agent takes, and moving one in and out.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, eventually, plan, port, status};
use serde_json::{Value, json};

use super::answers::{TCP, await_answers, await_silence};
use super::exposed::{Exposed, READY};

const ADOPT: &str = "fairlead.dev/adopt";
const ADOPTED: &str = "fairlead.dev/Adopted";

in_both_topologies! {
    only_our_class_and_unserved_classless_services_are_taken,
    an_adopted_service_keeps_its_address_on_the_way_in_and_out,
    a_declined_service_is_released_until_the_annotation_goes,
}

fn service(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").tcp(80, port::IDENTITY)
}

/// A classless Service to which another implementation gave an address before the agent could.
fn served_by_another<'a>(namespace: &'a Namespace, name: &str, address: IpAddr) -> Exposed<'a> {
    let exposed = Exposed::new(namespace, service(name).annotation(ADOPT, "false"));
    let status = json!({ "loadBalancer": { "ingress": [{ "ip": address }] } });
    namespace.objects("Service").patch_status(name, status).unwrap();
    exposed.annotate(ADOPT, Value::Null);
    exposed
}

fn only_our_class_and_unserved_classless_services_are_taken(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "classes");
    namespace.apply(Echo::new("web"));
    let outside_the_pool = plan::routed_block(254, Family::V4).network();
    let other_class = service("other-class").spec("loadBalancerClass", "example.com/lb").annotation(ADOPT, "true");
    let foreign = [
        Exposed::new(&namespace, other_class.spec("allocateLoadBalancerNodePorts", false)),
        served_by_another(&namespace, "served", outside_the_pool),
    ];
    let before = foreign.each_ref().map(|foreign| foreign.service().unwrap());

    // The agent sees Services in order, so it has judged those by the time that it serves these.
    let ours = Exposed::new(&namespace, service("our-class").spec("loadBalancerClass", "fairlead.dev/lb"));
    let classless = Exposed::new(&namespace, service("classless"));
    await_answers(ours.probe(80), TCP, "web");
    await_answers(classless.probe(80), TCP, "web");

    for (foreign, before) in foreign.iter().zip(before) {
        assert!(before["status"]["conditions"].is_null(), "{before}");
        assert_eq!(foreign.service().unwrap(), before);
        assert!(foreign.derived("LoadBalancer").unwrap().is_empty());
        // That one comes from the way in which the Service was set up.
        let events = foreign.events().unwrap();
        assert!(events.iter().all(|event| event["reason"] == "Declined"), "{}", json!(events));
    }
    assert_eq!(namespace.objects("Service").list().unwrap().len(), 4, "no companion is made");

    ours.release_by(|ours| {
        ours.patch(json!({ "spec": { "type": "NodePort", "loadBalancerClass": null } }));
        ours.patch(json!({ "spec": { "type": "LoadBalancer", "loadBalancerClass": "example.com/lb" } }));
    });
    ours.await_addresses(&[]);
}

fn an_adopted_service_keeps_its_address_on_the_way_in_and_out(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "adoption");
    namespace.apply(Echo::new("web"));
    let holder = Exposed::new(&namespace, Service::load_balancer("holder").tcp(81, port::IDENTITY));
    let address = holder.address();
    let web = served_by_another(&namespace, "web", address);

    web.annotate(ADOPT, " True ");
    web.await_false(READY, "AddressUnavailable");
    web.await_false(ADOPTED, "Adopting");
    assert_eq!(status::address(&web.service().unwrap(), Family::V4).unwrap(), address);

    holder.delete();
    web.await_true(ADOPTED);
    web.await_true(READY);
    assert_eq!(web.address(), address);
    await_answers(web.probe(80), TCP, "web");

    web.release_by(|web| web.annotate(ADOPT, Value::Null));
    web.await_event("Released", "no longer serves");
    let status = eventually("our conditions are gone", PATIENCE, || {
        let status = web.service()?["status"].take();
        ensure!(status::items(&status["conditions"]).count() == 0, "{status}");
        Ok(status)
    });
    assert_eq!(status["loadBalancer"]["ingress"][0]["ip"], json!(address));
    await_silence(Probe::to(address, 80), TCP);
}

fn a_declined_service_is_released_until_the_annotation_goes(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "declined");
    let web = Exposed::new(&namespace, service("web"));
    let address = web.address();

    web.release_by(|web| web.annotate(ADOPT, "false"));
    web.await_event("Declined", ADOPT);
    web.await_addresses(&[]);
    web.annotate(ADOPT, Value::Null);
    web.await_addresses(&[address]);
}

#[test]
fn a_rival_that_keeps_rewriting_the_address_is_named() {
    let namespace = Namespace::new(Cluster::West, "rival");
    let web = Exposed::new(&namespace, service("web"));
    let (address, services) = (web.address(), namespace.objects("Service"));

    let theirs = json!({ "loadBalancer": { "ingress": [{ "ip": plan::routed_block(254, Family::V4).network() }] } });
    let rival = Load::start(move || services.patch_status("web", theirs.clone()));
    web.await_event("AddressContested", "Stop the other implementation");
    rival.finish().assert_no_failures();
    web.await_addresses(&[address]);
}
