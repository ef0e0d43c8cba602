//! Who may connect. `client` has one address for each hub node, and a third for either.

use std::thread;

use fairlead_e2e::{Cluster, Echo, Family, Namespace, Probe, Service, plan, port};
use serde_json::json;

use super::answers::{BRIEF, TCP_AND_UDP, await_answers, await_answers_to, await_silence, hold};
use super::exposed::{ACCEPTED, Exposed};

const OLDER_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

in_both_topologies! {
    ranges_hold_in_both_families_and_an_edit_closes_no_allowed_connection,
    services_that_share_an_address_keep_their_own_ranges,
}

fn service(name: &str, port: u16) -> Service {
    Service::load_balancer(name).selecting("web").dual_stack().tcp(port, port::IDENTITY).udp(port, port::IDENTITY)
}

fn only(client: &str, family: Family) -> String {
    ipnet::IpNet::from(plan::address(client, family)).to_string()
}

/// Each refusal takes a timeout to see, so they are tried side by side.
fn assert_refused(probes: &[Probe]) {
    thread::scope(|scope| {
        for (probe, ask) in probes.iter().flat_map(|probe| TCP_AND_UDP.iter().map(move |ask| (probe, ask))) {
            scope.spawn(move || assert!(ask(&probe.timeout(BRIEF)).is_err(), "{probe:?} was admitted"));
        }
    });
}

fn ranges_hold_in_both_families_and_an_edit_closes_no_allowed_connection(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "ranges");
    namespace.apply(Echo::new("web"));
    let ranges = |clients: &[&str]| {
        json!(clients.iter().flat_map(|client| Family::BOTH.map(|family| only(client, family))).collect::<Vec<_>>())
    };
    let allowing = |clients| service("web", 80).spec("loadBalancerSourceRanges", ranges(clients));
    let web = Exposed::new(&namespace, allowing(&["client-via-hub-1", "client-via-hub-2"]));
    let probes = [web.probe(80), Probe::to(namespace.address("web", Family::V6), 80)];
    probes.iter().for_each(|probe| await_answers(*probe, TCP_AND_UDP, "web"));
    assert_refused(&probes);
    let connections = probes.map(|probe| hold(probe.via("hub-1")));

    namespace.apply(allowing(&["client-via-hub-1", "client"]));
    for probe in probes {
        await_answers_to(probe, TCP_AND_UDP, "web");
        await_answers_to(probe.via("hub-1"), TCP_AND_UDP, "web");
        await_silence(probe.via("hub-2"), TCP_AND_UDP);
    }
    connections.iter().for_each(|connection| connection.assert_open());
}

/// Their one front Service cannot tell them apart, so here it is Envoy that refuses.
fn services_that_share_an_address_keep_their_own_ranges(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "shared-ranges");
    namespace.apply(Echo::new("web"));
    let share =
        |service: Service| Exposed::new(&namespace, service.annotation("fairlead.dev/share-address", namespace.name()));
    let first = [only("client-via-hub-1", Family::V4), only("client-via-hub-2", Family::V6)].join(", ");
    share(service("older", 81).annotation(OLDER_ANNOTATION, &first));
    share(service("one-family", 82).spec("loadBalancerSourceRanges", json!(["0.0.0.0/0"])));
    // The API server refuses what is no range at all, but not this, which parsers read in different ways.
    let mapped = format!("::ffff:{}/128", plan::address("client", Family::V4));
    let unreadable = share(service("unreadable", 83).annotation(OLDER_ANNOTATION, &mapped));
    unreadable.await_false(ACCEPTED, "InvalidSourceRange");
    unreadable.load_balancer();
    share(service("open", 80));

    let [v4, v6] = Family::BOTH.map(|family| namespace.address("open", family));
    for address in [v4, v6] {
        await_answers(Probe::to(address, 80), TCP_AND_UDP, "web");
    }
    await_answers_to(Probe::to(v4, 81).via("hub-1"), TCP_AND_UDP, "web");
    await_answers_to(Probe::to(v6, 81).via("hub-2"), TCP_AND_UDP, "web");
    await_answers(Probe::to(v4, 82), TCP_AND_UDP, "web");
    assert_refused(&[
        Probe::to(v4, 81).via("hub-2"),
        Probe::to(v6, 81).via("hub-1"),
        Probe::to(v6, 82),
        Probe::to(v4, 83),
        Probe::to(v6, 83),
    ]);
}
