//! Takes Fairlead out of the lab as docs/install.md says, and installs it again from the packages of `make dist`.
//!
//! The module's name makes this the last test of all.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, Undo, eventually, lab, port, status,
};
use serde_json::{Value, json};

use crate::frame::at_once;
use crate::tunnel;

const SYSTEM: &str = Controller::NAMESPACE;
const OF_THE_HUB: &str = "app.kubernetes.io/managed-by=fairlead-hub";
const WEST: Controller = Controller::agent(Cluster::West);

#[test]
fn an_uninstall_ends_only_tunnelled_traffic_until_it_is_meant_to_end_all_and_then_leaves_nothing() {
    let installed = Undo::by(|| drop(lab::run(&["install"]).unwrap()));
    let edge = tunnel::Site::create(Cluster::Edge, "uninstall");
    let pair = Pair::importing(Cluster::West, "uninstall");
    pair.exporter.apply(Service::load_balancer("own").selecting("web").tcp(80, port::IDENTITY));
    let probes = [Probe::to(pair.exporter.address("own", Family::V4), 80), pair.with_failover()];
    let route = pair.with_route();
    let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
    pair.importer.apply(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": "web" },
        "spec": { "ingressClassName": "fairlead", "defaultBackend": backend },
    }));
    pair.importer.ingress_address("web", Family::V4);
    eventually("the route answers", PATIENCE, || route.web("shop.test").echo("/"));
    edge.await_answers();

    by_accident(&pair, probes, &edge);
    purge_the_agents(&pair);
    drop((pair, edge));
    remove_everything();

    drop(installed);
    at_once(Cluster::TENANTS_AND_EDGE, |tenant| {
        let namespace = Namespace::new(tenant, "reinstalled");
        namespace.start(Echo::new("web"));
        serve_a_new_service(&namespace);
    });
}

/// All four releases go and come back. Only the clients of the tunnel notice.
fn by_accident(pair: &Pair, probes: [Probe; 2], edge: &tunnel::Site) {
    for (probe, node) in probes.into_iter().flat_map(|probe| ["hub-1", "hub-2"].map(|node| (probe, node))) {
        eventually("each topology answers through each node", PATIENCE, || probe.via(node).tcp());
    }
    let loads = probes.map(|probe| Load::start(move || probe.timeout(PATIENCE).tcp()));
    let held = probes.map(|probe| probe.hold().unwrap());
    let tenants = Cluster::Hub.objects("Tenant");
    let idle =
        json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Tenant", "metadata": { "name": "uninstalled" } });
    Cluster::Hub.apply(idle).unwrap();
    let has_finalizer = |name| {
        ensure!(tenants.get(name)?["metadata"]["finalizers"] == json!(["fairlead.dev/teardown"]), "{name} has none");
        Ok(())
    };
    eventually("a further Tenant is set up", PATIENCE, || {
        has_finalizer("uninstalled").and(Cluster::Hub.objects("Namespace").get("tenant-uninstalled"))
    });

    let values = at_once(Controller::ALL_AND_EDGE, |controller| {
        let values = controller.cluster.helm(&["get", "values", controller.name, "-n", SYSTEM, "-o", "json"]).unwrap();
        uninstall(controller);
        (controller, serde_json::from_str::<Value>(&values).unwrap())
    });
    tenants.delete("uninstalled").unwrap();
    assert_eq!(tenants.find("uninstalled").unwrap(), None, "a Tenant waits for a hub that is gone");
    pair.await_mirror();
    edge.await_silence();

    at_once(values, |(controller, mut values)| {
        // The charts' default is the image in the archive.
        values.as_object_mut().unwrap().remove("image");
        values["uninstall"] = if controller == Controller::HUB { json!({}) } else { json!({ "purge": true }) };
        let chart = lab::packaged_chart(controller.name);
        let install = ["helm", controller.cluster.name(), "install", controller.name, &chart, "-n", SYSTEM, "-f", "-"];
        lab::run_with_input(&install, &values.to_string()).unwrap();
        controller.replicas();
    });
    at_once([&pair.exporter, &pair.importer], serve_a_new_service);
    edge.await_answers();
    eventually("the finalizers are back", PATIENCE, || has_finalizer("east").and(has_finalizer("west")));
    for (load, held) in loads.into_iter().zip(held) {
        load.finish().assert_no_failures();
        held.assert_open();
    }
    a_hook_applied_beside_the_agent_changes_nothing(pair);
}

/// As after `helm template | kubectl apply`.
fn a_hook_applied_beside_the_agent_changes_nothing(pair: &Pair) {
    let hooks = Cluster::West.helm(&["get", "hooks", WEST.name, "-n", SYSTEM]).unwrap();
    assert!(hooks.contains("--purge"), "{hooks}");
    let mirror = || pair.importer.objects("Service").get(&pair.mirror).unwrap()["metadata"]["uid"].take();
    let before = mirror();
    Cluster::West.apply_yaml(&hooks).unwrap();
    let job = "fairlead-agent-uninstall";
    eventually("the Job has run", PATIENCE, || WEST.objects("Job").condition(job, "Complete", true));
    assert_eq!(mirror(), before);
}

fn purge_the_agents(pair: &Pair) {
    let services = |namespace: &Namespace| names(&namespace.objects("Service").list().unwrap());
    assert_eq!(services(&pair.exporter), ["new", "own", "web", "web-nodeport"]);
    assert_eq!(services(&pair.importer), ["new", "web", "web-east"]);
    assert_ne!(Controller::EDGE.objects("PublishedService").list().unwrap().len(), 0);
    let agents = Cluster::TENANTS_AND_EDGE.map(Controller::agent);
    at_once(agents, uninstall);
    assert_eq!(services(&pair.exporter), ["new", "own", "web"]);
    assert_eq!(services(&pair.importer), ["new", "web"]);

    for kind in ["Service", "Ingress", "Gateway", "HTTPRoute"] {
        let status = pair.importer.objects(kind).get("web").unwrap()["status"].to_string();
        assert!(!status.to_lowercase().contains("fairlead") && !status.contains("10.98."), "{kind} has {status}");
    }
    for agent in agents {
        for kind in ["IngressClass", "GatewayClass"] {
            assert_eq!(agent.objects(kind).find("fairlead").unwrap(), None);
        }
        for kind in ["Secret", "PublishedService"] {
            assert_eq!(names(&agent.objects(kind).list().unwrap()), [""; 0], "{agent:?}");
        }
        let mut config_maps = names(&agent.objects("ConfigMap").list().unwrap());
        config_maps.retain(|name| name != "kube-root-ca.crt" && name != "service-selector");
        assert_eq!(config_maps, [""; 0]);
    }
    let set = fairlead_e2e::sharing::sets(Cluster::East).get("west").unwrap();
    assert!(set["status"].is_null() && set["spec"]["exportRules"].is_array(), "{set}");
}

/// With the Tenants and their load balancers still there, which is when the most could hang.
fn remove_everything() {
    uninstall(Controller::HUB);
    // The lab would give an agent its old token, if it came before the new hub had issued one.
    for tenant in Cluster::TENANTS_AND_EDGE {
        fs::remove_file(tenant.kubeconfig().with_file_name("join-token")).unwrap();
    }
    Cluster::Hub.kubectl(&["delete", "namespace", "--selector", OF_THE_HUB, "--wait=false"]).unwrap();
    at_once(Controller::ALL_AND_EDGE, |Controller { cluster, .. }| {
        let ours = |kind| -> Result<Vec<String>> {
            let mut found = names(&cluster.objects(kind).list()?);
            found.retain(|name| name.contains("fairlead") || name.starts_with("tenant-"));
            Ok(found)
        };
        cluster.objects("Namespace").delete(SYSTEM).unwrap();
        for definition in ours("CustomResourceDefinition").unwrap() {
            cluster.objects("CustomResourceDefinition").delete(&definition).unwrap();
        }
        for kind in ["CustomResourceDefinition", "Namespace", "ClusterRole", "ValidatingAdmissionPolicy"] {
            eventually(&format!("{cluster} has no {kind} of Fairlead's"), PATIENCE, || {
                let left = ours(kind)?;
                ensure!(left.is_empty(), "it has {left:?}");
                Ok(())
            });
        }
    });
}

/// Uninstalls a release, and waits until neither it nor its hook has left anything that runs or grants a right.
fn uninstall(controller: Controller) {
    controller.cluster.helm(&["uninstall", controller.name, "--namespace", SYSTEM]).unwrap();
    let kinds = ["Pod", "Job", "Service", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];
    eventually(&format!("{controller:?} is gone"), PATIENCE, || {
        let mut left = names(&controller.objects("Lease").list()?);
        for kind in kinds {
            let found = names(&controller.objects(kind).list()?);
            left.extend(found.iter().filter(|name| name.contains("fairlead")).map(|name| format!("{kind} {name}")));
        }
        ensure!(left.is_empty(), "there are {left:?}");
        Ok(())
    });
}

fn serve_a_new_service(namespace: &Namespace) {
    namespace.apply(Service::load_balancer("new").selecting("web").tcp(80, port::IDENTITY));
    let probe = Probe::to(namespace.address("new", Family::V4), 80);
    let answer = eventually("a new Service answers", PATIENCE, || probe.tcp());
    assert!(namespace.pods("web").unwrap().contains(&answer.pod), "{answer:?}");
}

fn names(objects: &[Value]) -> Vec<String> {
    let sorted: BTreeSet<_> = objects.iter().map(|object| status::name(object).to_owned()).collect();
    sorted.into_iter().collect()
}
