//! Default Gateways. Each admits only its own namespace, so that no other test's route binds to it.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, port, status};
use serde_json::{Value, json};

use super::manifests::{await_accepted, await_answers, gateway, listener, route};

#[test]
fn a_default_gateway_is_replaced_under_traffic_with_the_fields() {
    is_replaced_under_traffic(Cluster::East, |object, field, _| object["spec"][field] = json!("All"));
}

#[test]
fn a_default_gateway_is_replaced_under_traffic_with_the_annotations() {
    is_replaced_under_traffic(Cluster::West, |object, _, key| object["metadata"]["annotations"][key] = json!("All"));
}

/// `opt_in` gets an object, the field of its spec, and the annotation that does the same.
fn is_replaced_under_traffic(cluster: Cluster, opt_in: fn(&mut Value, &str, &str)) {
    let namespace = Namespace::new(cluster, "default-gateway");
    let routes = namespace.objects("HTTPRoute");
    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    let [quiet, mut asking] = ["quiet", "asking"].map(|name| {
        let mut route = route("HTTPRoute", name, "web", 80);
        route["spec"]["hostnames"] = json!([format!("{name}.test")]);
        route
    });
    opt_in(&mut asking, "useDefaultGateways", "fairlead.dev/use-default-gateways");
    namespace.apply(quiet);
    let asked = namespace.apply(asking);
    namespace.start(Echo::new("web"));
    eventually("the route hears that there is no default", PATIENCE, || {
        ensure!(routes.events("asking")?.iter().any(|event| event["reason"] == "NoDefaultGateway"));
        Ok(())
    });

    let add_default = |name| {
        let mut gateway = gateway(name, &[listener("HTTP", 80)]);
        opt_in(&mut gateway, "defaultScope", "fairlead.dev/default-scope");
        namespace.apply(gateway);
        let probe = Probe::to(namespace.gateway_address(name, Family::V4), 80);
        namespace.objects("Gateway").condition(name, "DefaultGateway", true).unwrap();
        await_accepted(&namespace, "asking", name);
        await_answers(&probe.web("asking.test"), "/", "web");
        probe.web("quiet.test").expect("/", 404).unwrap();
        probe.web("asking.test")
    };
    let old = add_default("old").load("/");
    let new = add_default("new").load("/");
    old.finish().assert_clean();

    namespace.objects("Gateway").delete("old").unwrap();
    let route = eventually("only the new Gateway is a parent", PATIENCE, || {
        let route = routes.get("asking")?;
        let parents: Vec<_> = status::items(&route["status"]["parents"]).map(|one| &one["parentRef"]["name"]).collect();
        ensure!(parents == ["new"], "{parents:?}");
        Ok(route)
    });
    new.await_more(20);
    new.finish().assert_clean();
    assert_eq!(route["spec"], asked["spec"]);
    assert!(routes.get("quiet").unwrap()["status"].is_null() && routes.events("quiet").unwrap().is_empty());
}
