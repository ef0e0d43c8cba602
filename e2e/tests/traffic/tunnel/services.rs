//! Services of type `LoadBalancer`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr};

use anyhow::{Context, ensure};
use fairlead_e2e::{
    Cluster, Echo, Family, Identity, Namespace, PATIENCE, Probe, Service, eventually, lab, plan, port, status,
};
use serde_json::json;

use super::pods_answering;
use crate::services::answers::{AMPLE, TCP, TCP_AND_UDP, await_answers, await_silence};
use crate::services::exposed::{Exposed, READY, text};

/// Larger than any window on the way, so that flow control has to work.
const UPLOAD_BYTES: usize = 6 << 20;

fn without_node_ports(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").spec("allocateLoadBalancerNodePorts", false)
}

#[test]
fn tcp_and_udp_pass_in_both_families_with_no_node_port() {
    let namespace = Namespace::new(Cluster::Edge, "streams");
    let ports = |service: Service| {
        service.tcp(1, port::IDENTITY).udp(1, port::IDENTITY).udp(2, port::ECHO).tcp(3, port::GREETING)
    };
    let both = Exposed::new(&namespace, ports(without_node_ports("both")).dual_stack());
    // The connector reaches this Service's pods over IPv6, and the other's over IPv4.
    Exposed::new(&namespace, ports(without_node_ports("six")).spec("ipFamilies", json!(["IPv6"])));
    namespace.start(Echo::new("web"));
    both.envoys();

    for (service, family) in [("both", Family::V4), ("both", Family::V6), ("six", Family::V6)] {
        let probe = |port| Probe::to(namespace.address(service, family), port).timeout(AMPLE);
        await_answers(probe(1), TCP_AND_UDP, "web");
        assert_eq!(probe(1).tcp().unwrap().peer.is_ipv6(), service == "six");
        assert_eq!(eventually("a datagram returns", PATIENCE, || probe(2).datagram(&[7; 1200])), [7; 1200]);
        the_server_speaks_first_and_answers_after_a_half_close(probe(3));
    }

    both.await_true(READY);
    let services = namespace.objects("Service").list().unwrap();
    assert_eq!(services.iter().map(status::name).collect::<Vec<_>>(), ["both", "six"], "there is a companion");
    assert!(services.iter().all(|service| status::node_port(service, "TCP", 1).is_err()), "{services:?}");
}

fn the_server_speaks_first_and_answers_after_a_half_close(probe: Probe) {
    let (mut stream, mut lines) = eventually("the server greets", PATIENCE, || {
        let stream = probe.connect()?;
        let mut lines = BufReader::new(stream.try_clone()?).lines();
        lines.next().context("the connection was closed")??.parse::<Identity>()?;
        Ok((stream, lines))
    });
    stream.write_all(&vec![7; UPLOAD_BYTES]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), UPLOAD_BYTES.to_string());
    assert!(lines.next().is_none(), "the server's close did not arrive as a close");
}

#[test]
fn the_proxy_protocol_names_the_client_in_both_families() {
    let namespace = Namespace::new(Cluster::Edge, "tunnelled-header");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, without_node_ports("web").dual_stack().tcp(80, port::PROXY_HEADER));

    for version in ["v1", "v2"] {
        web.annotate("fairlead.dev/proxy-protocol", version);
        for family in Family::BOTH {
            let probe = Probe::to(namespace.address("web", family), 80);
            let client: SocketAddr = eventually(&format!("the pod gets a {version} header"), PATIENCE, || {
                let line = probe.tcp_line("hello")?;
                Ok(line.strip_prefix(version).with_context(|| format!("it got {line}"))?.trim().parse()?)
            });
            assert_eq!(client.ip(), plan::address("client", family));
        }
    }
}

#[test]
fn a_pod_that_fails_its_health_check_gets_no_connections() {
    let namespace = Namespace::new(Cluster::Edge, "tunnelled-check");
    // Its pods stay in its slices when they fail, so that only Envoy's own check can tell.
    let service = without_node_ports("web").dual_stack().tcp(80, port::HTTP).spec("publishNotReadyAddresses", true);
    let service = service.annotation("fairlead.dev/health-check", "/-/ready");
    Exposed::new(&namespace, service.annotation("fairlead.dev/health-check-interval", "1s"));
    let pods = namespace.start(Echo::new("web").replicas(2));
    let await_pods = |wanted: &[String]| {
        for family in Family::BOTH {
            let web = Probe::to(namespace.address("web", family), 80).web("web.test");
            eventually(&format!("exactly {wanted:?} answer"), PATIENCE, || {
                let found = pods_answering(&web, 20)?;
                ensure!(found == BTreeSet::from_iter(wanted.iter().cloned()), "{found:?} do");
                Ok(())
            });
        }
    };
    let failing = namespace.objects("Pod").get(&pods[0]).unwrap();
    let failing = Probe::to(text(&failing["status"]["podIP"]).parse().unwrap(), port::HTTP).timeout(AMPLE);
    let set_ready = |state| lab::on_host("edge-1", || failing.request("POST", &format!("/-/ready/{state}"), &[]));

    await_pods(&pods);
    set_ready("off").unwrap();
    await_pods(&pods[1..]);
    set_ready("on").unwrap();
    await_pods(&pods);
}

#[test]
fn source_ranges_hold_and_an_event_says_how_to_close_the_node_ports_that_bypass_them() {
    let namespace = Namespace::new(Cluster::Edge, "open-ports");
    namespace.apply(Echo::new("web"));
    let ranges = json!([format!("{}/32", plan::address("client-via-hub-1", Family::V4))]);
    let guarded = |service: Service| service.tcp(80, port::IDENTITY).spec("loadBalancerSourceRanges", ranges.clone());
    let closed = Exposed::new(&namespace, guarded(without_node_ports("closed")));
    let open = Exposed::new(&namespace, guarded(Service::load_balancer("open").selecting("web")));

    open.await_event("NodePortsOpen", "allocateLoadBalancerNodePorts");
    let probe = closed.probe(80);
    eventually("the admitted client is answered", PATIENCE, || probe.via("hub-1").tcp());
    await_silence(probe.via("hub-2"), TCP);
    let events = closed.events().unwrap();
    assert!(events.iter().all(|event| event["reason"] != "NodePortsOpen"), "{events:?}");
}
