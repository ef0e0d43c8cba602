//! IPv4 and IPv6, on either side of Envoy.

use fairlead_e2e::{Cluster, Echo, Family, Namespace, Probe, Service, port};
use serde_json::json;

use super::answers::{AMPLE, TCP_AND_UDP, await_answers, hold};
use super::exposed::Exposed;

in_both_topologies! {
    the_family_of_the_address_is_independent_of_that_of_the_pods,
    a_second_family_comes_and_goes_without_disturbing_the_first,
}

fn service(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY)
}

fn the_family_of_the_address_is_independent_of_that_of_the_pods(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "families");
    namespace.apply(Echo::new("web"));
    let ipv6 = |name| service(name).spec("ipFamilies", json!(["IPv6"]));
    let cases = [
        ("six", ipv6("six"), &[Family::V6][..], Family::V6),
        ("four-to-six", ipv6("four-to-six").annotation("fairlead.dev/ip-families", "ipv4"), &[Family::V4], Family::V6),
        (
            "six-to-four",
            service("six-to-four").annotation("fairlead.dev/ip-families", "IPv6"),
            &[Family::V6],
            Family::V4,
        ),
        (
            "both",
            service("both").dual_stack().spec("ipFamilies", json!(["IPv6", "IPv4"])),
            &[Family::V6, Family::V4],
            Family::V6,
        ),
    ];
    let cases =
        cases.map(|(name, service, outside, inside)| (name, Exposed::new(&namespace, service), outside, inside));

    for (name, exposed, outside, inside) in cases {
        let addresses: Vec<_> = outside.iter().map(|family| namespace.address(name, *family)).collect();
        exposed.await_addresses(&addresses);
        exposed.envoys();
        for probe in addresses.into_iter().map(|address| Probe::to(address, 80)) {
            await_answers(probe, TCP_AND_UDP, "web");
            assert_eq!(Family::of(probe.timeout(AMPLE).tcp().unwrap().peer.ip()), inside, "{name}");
        }
    }
}

fn a_second_family_comes_and_goes_without_disturbing_the_first(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "second-family");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, service("web"));
    let (first, connection) = (web.address(), hold(web.probe(80)));

    web.patch(json!({ "spec": { "ipFamilyPolicy": "PreferDualStack" } }));
    let second = namespace.address("web", Family::V6);
    web.await_addresses(&[first, second]);
    await_answers(Probe::to(second, 80), TCP_AND_UDP, "web");

    web.patch(json!({ "spec": { "ipFamilyPolicy": "SingleStack" } }));
    web.await_addresses(&[first]);
    await_answers(web.probe(80), TCP_AND_UDP, "web");
    connection.assert_open();
}
