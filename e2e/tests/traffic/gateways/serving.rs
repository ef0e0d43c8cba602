//! One Gateway through its life, in each topology.

use anyhow::{Context, ensure};
use fairlead_e2e::{Authority, Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, port, status};
use serde_json::json;

use super::manifests::{await_accepted, await_answers, gateway, listener, on, route};

const HOST: &str = "shop.test";
const CHALLENGE: &str = "/.well-known/acme-challenge/token";

#[test]
fn a_gateway_on_its_tenants_own_proxy_serves_through_every_change() {
    serves_through_every_change(Cluster::East);
}

#[test]
fn a_gateway_on_a_shared_proxy_serves_through_every_change() {
    serves_through_every_change(Cluster::West);
}

fn serves_through_every_change(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "gateway");
    let mut https = listener("HTTPS", 443);
    https["hostname"] = json!(HOST);
    https["tls"] = json!({ "certificateRefs": [{ "name": "issued" }] });
    namespace.apply(gateway("front", &[listener("HTTP", 80), https, listener("TCP", 53), listener("UDP", 53)]));
    for name in ["blue", "green"] {
        namespace.apply(Echo::new(name));
        namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP).tcp(53, port::IDENTITY).udp(53, port::IDENTITY));
    }
    let site = |service| {
        let mut site = on("front", route("HTTPRoute", "site", service, 80));
        site["spec"]["hostnames"] = json!([HOST]);
        namespace.apply(site);
    };
    site("blue");
    namespace.apply(on("front", route("TCPRoute", "stream", "blue", 53)));
    namespace.apply(on("front", route("UDPRoute", "datagrams", "blue", 53)));
    drop(["blue", "green"].map(|name| namespace.start(Echo::new(name))));

    // The certificate is not issued yet, and everything else serves meanwhile.
    let address = namespace.gateway_address("front", Family::V4);
    let (web, stream) = (Probe::to(address, 80).web(HOST), Probe::to(address, 53));
    await_answers(&web, "/", "blue");
    assert_eq!(eventually("the TCPRoute serves", PATIENCE, || stream.tcp()).name, "blue");
    assert_eq!(eventually("the UDPRoute serves", PATIENCE, || stream.udp()).name, "blue");

    // external-dns pairs a route's status with its parentRefs, and takes the Gateway's addresses by their type.
    let accepted = await_accepted(&namespace, "site", "front");
    assert_eq!(accepted["status"]["parents"][0]["parentRef"], accepted["spec"]["parentRefs"][0]);
    let shown = namespace.objects("Gateway").get("front").unwrap()["status"]["addresses"].take();
    assert_eq!(shown, json!([{ "type": "IPAddress", "value": address }]));

    // cert-manager's solver is a younger route for the same host, to a Service that has never had a NodePort.
    let load = web.load("/");
    let solving = web.load(CHALLENGE);
    let mut solver = on("front", route("HTTPRoute", "solver", "green", 80));
    solver["spec"]["hostnames"] = json!([HOST]);
    solver["spec"]["rules"][0]["matches"] = json!([{ "path": { "type": "Exact", "value": CHALLENGE } }]);
    namespace.apply(solver);
    await_answers(&web, CHALLENGE, "green");
    let authority = Authority::new();
    namespace.apply(authority.issue(&[HOST]).secret("issued"));
    await_answers(&Probe::to(address, 443).web(HOST).tls(&authority), "/", "blue");
    namespace.objects("HTTPRoute").delete("solver").unwrap();
    await_answers(&web, CHALLENGE, "blue");
    solving.finish().assert_clean();

    namespace.apply(Service::cluster_ip("next").selecting("green").tcp(80, port::HTTP));
    site("next");
    load.await_answer_from("green");
    await_answers(&web, "/", "green");
    load.finish().assert_clean();

    eventually("every listener is programmed and counts its route", PATIENCE, || {
        let gateway = namespace.objects("Gateway").get("front")?;
        ensure!(status::condition(&gateway, "Accepted", true)?["reason"] == "Accepted", "{gateway}");
        for listener in status::items(&gateway["status"]["listeners"]) {
            let programmed = status::items(&listener["conditions"]).find(|one| one["type"] == "Programmed");
            ensure!(programmed.context("no condition")?["status"] == "True" && listener["attachedRoutes"] == 1);
        }
        Ok(())
    });

    namespace.objects("Gateway").delete("front").unwrap();
    eventually("the hub holds nothing of the Gateway", PATIENCE, || {
        for kind in ["LoadBalancer", "Route"] {
            let origin = format!("fairlead.dev/origin-namespace={}", namespace.name());
            ensure!(Cluster::Hub.objects(kind).labelled(&origin)?.is_empty(), "a {kind} is left");
        }
        Ok(())
    });
}
