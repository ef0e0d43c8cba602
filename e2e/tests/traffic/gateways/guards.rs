//! `fairlead.dev/source-ranges` on each kind of route, and on a Service.

use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_e2e::{Authority, Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port};
use serde_json::{Value, json};

use super::manifests::{gateway, listener, on, route};

const RANGES: &str = "fairlead.dev/source-ranges";
const HOST: &str = "shop.test";

#[test]
fn source_ranges_hold_on_every_kind_of_route_and_on_a_service() {
    let namespace = Namespace::new(Cluster::West, "route-guards");
    let insider = plan::address("client-via-hub-1", Family::V4).to_string();
    let authority = Authority::new();
    namespace.apply(authority.issue(&[HOST]).secret("issued"));
    let mut tls = listener("TLS", 443);
    tls["tls"] = json!({ "mode": "Terminate", "certificateRefs": [{ "name": "issued" }] });
    namespace.apply(gateway("front", &[listener("HTTP", 80), tls, listener("TCP", 53), listener("UDP", 53)]));
    let ports = |service: Service| service.tcp(80, port::HTTP).tcp(53, port::IDENTITY).udp(53, port::IDENTITY);
    namespace.apply(ports(Service::cluster_ip("web")));
    namespace.apply(ports(Service::load_balancer("guarded").selecting("web")).annotation(RANGES, &insider));

    let apply = |mut route: Value, key: &str| {
        route["metadata"]["annotations"] = json!({ key: insider });
        namespace.apply(on("front", route));
    };
    let path = |name: &str, service: &str| {
        let mut route = route("HTTPRoute", name, service, 80);
        route["spec"]["rules"][0]["matches"] = json!([{ "path": { "value": format!("/{name}") } }]);
        route
    };
    namespace.apply(on("front", route("HTTPRoute", "open", "web", 80)));
    namespace.apply(on("front", path("backend", "guarded")));
    apply(path("admin", "web"), RANGES);
    apply(path("misspelt", "web"), "fairlead.dev/source-range");
    apply(route("TCPRoute", "stream", "web", 53), RANGES);
    apply(route("UDPRoute", "datagrams", "web", 53), RANGES);
    let mut secure = route("TLSRoute", "secure", "web", 80);
    secure["spec"]["hostnames"] = json!([HOST]);
    apply(secure, RANGES);
    namespace.start(Echo::new("web"));

    let (front, service) = (namespace.gateway_address("front", Family::V4), namespace.address("guarded", Family::V4));
    let from = |node, address, port| Probe::to(address, port).via(node).timeout(Duration::from_secs(1));
    let streams = |node| -> [Result<()>; 4] {
        [
            from(node, front, 53).tcp().map(drop),
            from(node, front, 53).udp().map(drop),
            from(node, front, 443).web(HOST).tls(&authority).expect("/", 200).map(drop),
            from(node, service, 53).tcp().map(drop),
        ]
    };
    eventually("only the insider passes the guards", PATIENCE, || {
        for (path, insider, outsider) in
            [("/", 200, 200), ("/admin", 200, 403), ("/backend", 200, 403), ("/misspelt", 403, 403)]
        {
            from("hub-1", front, 80).web(HOST).expect(path, insider)?;
            from("hub-2", front, 80).web(HOST).expect(path, outsider)?;
        }
        streams("hub-1").into_iter().collect::<Result<()>>()?;
        let outsider = streams("hub-2");
        ensure!(outsider.iter().all(Result::is_err), "the outsider got {outsider:?}");
        Ok(())
    });
}
