//! The annotations that shape a connection, and those that are wrong.

use std::io;
use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, lab, plan, port, status};
use serde_json::Value;

use super::answers::{AMPLE, TCP, TCP_AND_UDP, await_answers, entrances, hold};
use super::exposed::{ACCEPTED, Exposed, READY, text};

const PROXY_PROTOCOL: &str = "fairlead.dev/proxy-protocol";

in_both_topologies! {
    the_proxy_protocol_names_the_client_even_if_that_is_a_pod_of_the_service,
    an_idle_timeout_and_an_access_log_apply_to_new_connections,
    a_connection_limit_holds_on_each_envoy,
    wrong_and_foreign_annotations_are_named_while_the_rest_applies,
}

/// Waits until the pod reports a PROXY header of this version, and returns the client that it names.
#[track_caller]
fn await_header(probe: Probe, version: &str) -> SocketAddr {
    eventually(&format!("the pod gets a {version} header"), PATIENCE, || {
        let line = probe.tcp_line("hello")?;
        Ok(line.strip_prefix(version).with_context(|| format!("it got {line}"))?.trim().parse()?)
    })
}

fn the_proxy_protocol_names_the_client_even_if_that_is_a_pod_of_the_service(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "proxy-protocol");
    let service = Service::load_balancer("web").dual_stack().tcp(80, port::PROXY_HEADER);
    let web = Exposed::new(&namespace, service);
    let node = cluster.nodes()[0];
    let pod = namespace.start(Echo::new("web").on_node(node)).remove(0);
    let probe = web.probe(80);
    assert_eq!(eventually("the pod answers", PATIENCE, || probe.tcp_line("hello")), "none");

    for (value, version) in [(" V1 ", "v1"), ("v2", "v2")] {
        web.annotate(PROXY_PROTOCOL, value);
        for family in Family::BOTH {
            for entrance in Cluster::Hub.nodes() {
                let client = await_header(Probe::to(namespace.address("web", family), 80).via(entrance), version);
                assert_eq!(client.ip(), plan::address(&format!("client-via-{entrance}"), family));
            }
        }
    }

    // Had the tenant's kube-proxy answered for the address, there would be no header.
    let caller = lab::on_host(&namespace.host(&pod), || await_header(probe, "v2"));
    assert_eq!(caller.ip(), plan::address(node, Family::V4));
}

fn an_idle_timeout_and_an_access_log_apply_to_new_connections(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "idle-and-log");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY));
    let probe = web.probe(80).via("hub-1");
    await_answers(web.probe(80), TCP_AND_UDP, "web");
    let earlier = hold(probe);

    web.annotate("fairlead.dev/access-log", "TRUE");
    web.annotate("fairlead.dev/idle-timeout", "1 s");
    let client = eventually("a silent connection is closed", PATIENCE, || {
        let mut stream = probe.connect()?;
        stream.write_all(b"who\n")?;
        ensure!(io::copy(&mut stream, &mut io::sink())? > 0, "it was closed before the pod answered");
        Ok(stream.local_addr()?)
    });
    earlier.assert_open();

    // A UDP session is logged when it ends, which without the timeout takes a minute.
    let origin = format!("Service/{}/web", namespace.name());
    let envoy = web.envoys().into_iter().find(|envoy| envoy["spec"]["nodeName"] == "hub-1").unwrap();
    let lines = eventually("the Envoy has logged both protocols", PATIENCE, || {
        probe.udp()?;
        let log = Cluster::Hub.logs(text(&envoy["metadata"]["namespace"]), status::name(&envoy))?;
        let lines = log.lines().filter(|line| line.contains(&origin)).map(serde_json::from_str);
        let lines: Vec<Value> = lines.collect::<Result<_, _>>()?;
        let tcp = lines.iter().find(|line| line["port"] == "80/TCP" && line["client"] == client.to_string());
        let udp = lines.iter().find(|line| line["port"] == "80/UDP");
        tcp.cloned().zip(udp.cloned()).with_context(|| format!("{lines:?}"))
    });
    for line in <[Value; 2]>::from(lines) {
        assert!(line["tenant"] == cluster.name() && line["bytes_received"] == 4, "{line}");
    }
}

fn a_connection_limit_holds_on_each_envoy(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "limit");
    namespace.start(Echo::new("web"));
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY).tcp(81, port::IDENTITY);
    let web = Exposed::new(&namespace, service.annotation("fairlead.dev/connection-limit", "2"));

    let mut held = Vec::new();
    for probe in entrances(web.probe(80).timeout(AMPLE)) {
        held.extend([hold(probe), hold(probe)]);
        probe.hold().expect_err("a third connection is refused");
    }
    await_answers(web.probe(81), TCP, "web");
    held.iter().for_each(|connection| connection.assert_open());
    drop(held);
    await_answers(web.probe(80), TCP, "web");
}

fn wrong_and_foreign_annotations_are_named_while_the_rest_applies(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "misspelt");
    namespace.apply(Echo::new("web"));
    let service = Service::load_balancer("web").tcp(80, port::PROXY_HEADER).annotation(PROXY_PROTOCOL, "v1");
    let foreign =
        service.annotation("metallb.io/address-pool", "office").annotation("kubelb.k8c.io/proxy-protocol", "v2");
    let wrong =
        foreign.clone().annotation("fairlead.dev/idle-timout", "5m").annotation("fairlead.dev/algorithm", "fastest");
    let web = Exposed::new(&namespace, wrong);

    web.await_event("UnknownAnnotation", "Did you mean fairlead.dev/idle-timeout?");
    web.await_event("InvalidAnnotation", "use round-robin, least-connections");
    web.await_event("IgnoredAnnotations", "metallb.io/address-pool (use fairlead.dev/address-pool)");
    web.await_event("IgnoredAnnotations", "kubelb.k8c.io/proxy-protocol");
    let message = web.await_false(ACCEPTED, "InvalidAnnotation");
    assert!(message.contains("idle-timout") && message.contains("fastest"), "{message}");
    web.await_true(READY);
    await_header(web.probe(80), "v1");

    namespace.apply(foreign);
    web.await_true(ACCEPTED);
}

#[test]
fn metallbs_keys_share_a_requested_address_which_the_proxy_header_names() {
    let namespace = Namespace::new(Cluster::West, "metallb-keys");
    let wish = plan::requestable_address(1);
    namespace.apply(Echo::new("web"));
    for (name, port) in [("web", 80), ("other", 81)] {
        let service =
            Service::load_balancer(name).selecting("web").tcp(port, port::ECHO).annotation(PROXY_PROTOCOL, "v1");
        let service = service.annotation("metallb.universe.tf/allow-shared-ip", "One key for both!");
        namespace.apply(service.annotation("metallb.io/loadBalancerIPs", &wish.to_string()));
    }
    for (name, port) in [("web", 80), ("other", 81)] {
        assert_eq!(namespace.address(name, Family::V4), wish);
        let header =
            eventually("the pod echoes the header", PATIENCE, || Probe::to(wish, port).via("hub-1").tcp_line("hello"));
        let words: Vec<_> = header.split_whitespace().collect();
        let client = plan::address("client-via-hub-1", Family::V4);
        assert_eq!([words[2], words[3], words[5]], [client.to_string(), wish.to_string(), port.to_string()]);
    }
    namespace
        .apply(Service::load_balancer("inner").tcp(80, port::ECHO).annotation("fairlead.dev/address-pool", "absent"));
    let refused = eventually("the pool is refused", PATIENCE, || {
        namespace.objects("Service").condition("inner", ACCEPTED, false)
    });
    assert_eq!(refused["reason"], "PoolNotAllowed");
}
