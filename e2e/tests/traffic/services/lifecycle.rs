//! A Service from its first status to its release, and its return.

use std::process;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Namespace, PATIENCE, Service, eventually, port, status};
use serde_json::json;

use super::answers::{TCP, await_answers, await_silence, entrances};
use super::exposed::{ACCEPTED, Exposed, READY};

in_both_topologies! {
    a_service_tells_its_address_and_loses_everything_with_its_type,
    a_deleted_service_releases_everything_and_gets_its_address_back,
    a_replacement_of_the_same_name_outlives_the_deletion_of_the_old,
    the_longest_names_stay_valid_and_distinct,
}

fn web() -> Service {
    Service::load_balancer("web").tcp(80, port::IDENTITY)
}

fn a_service_tells_its_address_and_loses_everything_with_its_type(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "retyped");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, web());
    let (address, probe) = (web.address(), web.probe(80));
    await_answers(probe, TCP, "web");
    web.await_true(READY);
    web.await_true(ACCEPTED);
    let service = web.service().unwrap();
    assert_eq!(service["status"]["loadBalancer"]["ingress"], json!([{ "ip": address, "ipMode": "Proxy" }]));
    assert!(service["metadata"]["finalizers"].is_null());
    let warnings: Vec<_> = web.events().unwrap().into_iter().filter(|event| event["type"] == "Warning").collect();
    assert!(warnings.is_empty(), "{}", json!(warnings));

    // The NodePort stays, so only the load balancer's end can silence the address.
    web.release_by(|web| web.patch(json!({ "spec": { "type": "NodePort" } })));
    entrances(probe).for_each(|probe| await_silence(probe, TCP));
    web.await_addresses(&[]);
    eventually("its conditions are gone", PATIENCE, || {
        let service = web.service()?;
        ensure!(status::items(&service["status"]["conditions"]).count() == 0, "{}", service["status"]);
        Ok(())
    });
}

fn a_deleted_service_releases_everything_and_gets_its_address_back(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "recreated");
    namespace.apply(Echo::new("web"));
    let first = Exposed::new(&namespace, web());
    let address = first.address();
    first.release_by(Exposed::delete);

    let between = Exposed::new(&namespace, Service::load_balancer("between").tcp(80, port::IDENTITY));
    assert_ne!(between.address(), address);
    let second = Exposed::new(&namespace, web());
    assert_eq!(second.address(), address);
    await_answers(second.probe(80), TCP, "web");
}

fn a_replacement_of_the_same_name_outlives_the_deletion_of_the_old(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "replaced");
    namespace.apply(Echo::new("new"));
    let service = Exposed::new(&namespace, web());
    let address = service.address();

    for _ in 0..5 {
        service.delete();
        namespace.apply(web());
    }
    service.delete();
    let last = namespace.apply(web().selecting("new"));

    assert_eq!(service.address(), address);
    await_answers(service.probe(80), TCP, "new");
    service.await_true(READY);
    assert_eq!(service.load_balancer()["spec"]["origin"]["uid"], last["metadata"]["uid"]);
}

fn the_longest_names_stay_valid_and_distinct(cluster: Cluster) {
    let room = 63 - format!("-{}", process::id()).len();
    let namespace = Namespace::new(cluster, &format!("{:n<room$}", "9-long-"));
    assert_eq!(namespace.name().len(), 63);
    namespace.apply(Echo::new("web"));
    let [a, b] = [('a', 80), ('b', 81)].map(|(last, port)| {
        let service = Service::load_balancer(&format!("{}{last}", "s".repeat(62))).selecting("web");
        // The name of an Event must be valid too.
        let service = service.annotation("fairlead.dev/misspelt", "true");
        Exposed::new(&namespace, service.tcp(port, port::IDENTITY).spec("allocateLoadBalancerNodePorts", false))
    });

    assert_ne!(a.address(), b.address());
    for (service, port) in [(a, 80), (b, 81)] {
        await_answers(service.probe(port), TCP, "web");
        service.await_event("UnknownAnnotation", "misspelt");
        assert_eq!(service.derived("LoadBalancer").unwrap().len(), 1);
    }
}
