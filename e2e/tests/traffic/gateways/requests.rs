//! Unusual requests, and requests from a trusted proxy.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port};
use serde_json::json;

use super::manifests::{await_answers, gateway, listener, on, route};

#[test]
fn calls_upgrades_and_odd_paths_reach_their_backends_on_one_host() {
    let namespace = Namespace::new(Cluster::West, "gateway-requests");
    namespace.apply(gateway("front", &[listener("HTTP", 80)]));
    for name in ["calls", "site"] {
        namespace.apply(Echo::new(name));
        namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP).app_protocol("kubernetes.io/h2c"));
    }
    namespace.apply(on("front", route("GRPCRoute", "calls", "calls", 80)));
    let mut site = on("front", route("HTTPRoute", "site", "site", 80));
    site["metadata"]["annotations"] = json!({ "fairlead.dev/upgrade-protocols": "mine" });
    namespace.apply(site);
    let web = Probe::to(namespace.gateway_address("front", Family::V4), 80).web("shop.test");
    await_answers(&web, "/", "site");

    let path = "/api/v4/projects/team%2Fapp//a%5Cb";
    let seen = web.clone().method("LIST").echo(path).unwrap();
    assert_eq!([&seen["method"], &seen["path"], &seen["version"]], ["LIST", path, "HTTP/2.0"]);
    assert_eq!(web.upgrade("/").unwrap().exchange("hello").unwrap(), "hello");
    web.clone().header("connection", "upgrade").header("upgrade", "mine").expect("/", 101).unwrap();
    eventually("a call goes to the GRPCRoute", PATIENCE, || {
        let call = web.grpc("/shop.Cart/Add")?;
        ensure!(call.name() == "calls", "it went to {}", call.name());
        Ok(())
    });
    let typed = |content_type: &str| web.clone().header("content-type", content_type).echo("/").unwrap()["name"].take();
    eventually("any subtype is a call", PATIENCE, || {
        let name = typed(&format!("Application/gRPC+{}", "x".repeat(100)));
        ensure!(name == "calls", "it went to {name}");
        Ok(())
    });
    assert_eq!(typed("Application/gRPC-Web"), "site");
}

#[test]
fn only_a_trusted_proxy_names_the_client_of_a_guarded_gateway() {
    let namespace = Namespace::new(Cluster::East, "gateway-cdn");
    let [cdn, other] = ["client-via-hub-1", "client-via-hub-2"].map(|key| plan::address(key, Family::V4));
    let mut front = gateway("front", &[listener("HTTP", 80)]);
    front["metadata"]["annotations"] = json!({
        "fairlead.dev/trusted-proxies": format!("{cdn}, header=CF-Connecting-IP"),
        "fairlead.dev/source-ranges": format!("192.0.2.0/24, {other}"),
    });
    namespace.apply(front);
    namespace.apply(Echo::new("web"));
    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    namespace.apply(on("front", route("HTTPRoute", "web", "web", 80)));
    let address = namespace.gateway_address("front", Family::V4);
    let claiming = |source, client| {
        let web = Probe::to(address, 80).source(source).web("shop.test");
        web.header("cf-connecting-ip", client).header("x-forwarded-proto", "https")
    };
    for (source, expected) in
        [(cdn, ["192.0.2.7".into(), "https".to_owned()]), (other, [other.to_string(), "http".into()])]
    {
        let seen = eventually("the backend answers", PATIENCE, || claiming(source, "192.0.2.7").echo("/"));
        assert_eq!([&seen["headers"]["x-forwarded-for"], &seen["headers"]["x-forwarded-proto"]], expected.each_ref());
    }
    claiming(cdn, "198.51.100.1").expect("/", 403).unwrap();
}
