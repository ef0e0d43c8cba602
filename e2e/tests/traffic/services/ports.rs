//! The ports of a Service, and what its edits do to the traffic on them.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, eventually, plan, port, status};
use serde_json::{Value, json};

use super::answers::{AMPLE, TCP, TCP_AND_UDP, UDP, await_answers, await_silence, entrances, hold, sample};
use super::exposed::{ACCEPTED, Exposed, READY};

in_both_topologies! {
    ports_come_change_and_go_while_another_keeps_its_connections,
    an_edit_that_changes_no_behaviour_moves_nothing,
    edits_of_behaviour_fail_no_request_and_close_no_connection,
    an_sctp_port_is_refused_alone,
}

#[test]
fn tenants_with_the_same_names_ports_and_node_ports_stay_apart() {
    let namespaces = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "twins"));
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY).node_port(30001);
    let service = service.udp(80, port::IDENTITY).node_port(30001).udp(81, port::ECHO);
    let twins = namespaces.each_ref().map(|namespace| {
        namespace.apply(Echo::new("web").answering(namespace.cluster().name()));
        Exposed::new(namespace, service.clone())
    });

    assert_ne!(twins[0].address(), twins[1].address());
    for (web, cluster) in twins.iter().zip(Cluster::TENANTS) {
        await_answers(web.probe(80), TCP_AND_UDP, cluster.name());
        let answers = sample(web.probe(80).timeout(AMPLE), Probe::tcp, 20).unwrap();
        assert!(answers.iter().all(|answer| answer.name == cluster.name()), "{answers:?}");

        let (probe, fragmented) = (web.probe(81), [7; 4000]);
        assert_eq!(eventually("a large datagram returns", PATIENCE, || probe.datagram(&fragmented)), fragmented);
    }
}

fn ports_come_change_and_go_while_another_keeps_its_connections(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "port-edits");
    namespace.apply(Echo::new("web"));
    let base = Service::load_balancer("web").tcp(80, port::IDENTITY);
    let web = Exposed::new(&namespace, base.clone());
    let address = web.address();
    let connections: Vec<_> = entrances(web.probe(80)).map(hold).collect();

    // A lower number, so that the port which stays changes its place in any sorted list.
    namespace.apply(base.clone().tcp(70, port::IDENTITY).udp(70, port::IDENTITY));
    await_answers(web.probe(70), TCP_AND_UDP, "web");

    namespace.apply(base.clone().tcp(71, port::IDENTITY).node_port(30002).udp(70, port::IDENTITY));
    await_answers(web.probe(71), TCP, "web");
    await_silence(web.probe(70), TCP);
    await_answers(web.probe(70), UDP, "web");

    namespace.apply(base.clone().tcp(71, port::HTTP).node_port(30003));
    for probe in entrances(web.probe(71)) {
        assert_eq!(eventually("the new NodePort answers", PATIENCE, || probe.http("/new"))["path"], "/new");
    }
    await_silence(web.probe(70), UDP);

    namespace.apply(base);
    let front = web.front();
    eventually("only the address and one listener port are held", PATIENCE, || {
        let claims = web.claims(status::name(&front))?;
        ensure!(claims.len() == 2, "{claims:?}");
        Ok(())
    });
    assert_eq!(web.address(), address);
    connections.iter().for_each(|connection| connection.assert_open());
}

fn an_edit_that_changes_no_behaviour_moves_nothing(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "idle-edit");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY).tcp(81, port::ECHO));
    let connections: Vec<_> = entrances(web.probe(80)).map(hold).collect();
    let (paths, front) = (web.load_balancer()["status"]["ports"].take(), web.front());
    let await_note = |note: Value| {
        eventually(&format!("the hub has the note {note}"), PATIENCE, || {
            let spec = web.load_balancer()["spec"].take();
            ensure!(spec["annotations"]["example.com/note"] == note, "{spec}");
            Ok(())
        })
    };

    let mut ports: Vec<_> = status::items(&web.service().unwrap()["spec"]["ports"]).cloned().collect();
    ports.reverse();
    ports[0]["name"] = json!("renamed");
    web.patch(json!({ "metadata": { "labels": { "team": "blue" } }, "spec": { "ports": ports } }));
    web.annotate("fairlead.dev/algorithm", "round-robin");
    web.annotate("example.com/note", "new");
    await_note(json!("new"));
    web.annotate("example.com/note", Value::Null);
    await_note(Value::Null);

    assert_eq!(web.load_balancer()["status"]["ports"], paths);
    assert_eq!(web.front(), front);
    connections.iter().for_each(|connection| connection.assert_open());
}

fn edits_of_behaviour_fail_no_request_and_close_no_connection(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "live-edits");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY));
    let probe = web.probe(80);
    await_answers(probe, TCP, "web");
    let connections: Vec<_> = entrances(probe).map(hold).collect();
    let loads: Vec<_> = entrances(probe.timeout(AMPLE)).map(|probe| Load::start(move || probe.tcp())).collect();

    let annotation =
        |key: &str, value| json!({ "metadata": { "annotations": { format!("fairlead.dev/{key}"): value } } });
    let spec = |field: &str, value: Value| json!({ "spec": { field: value } });
    let entering =
        Cluster::Hub.nodes().into_iter().map(|node| plan::address(&format!("client-via-{node}"), Family::V4));
    for edit in [
        annotation("algorithm", "least-connections"),
        annotation("connection-limit", "100"),
        spec("externalTrafficPolicy", json!("Local")),
        annotation("health-check", "tcp"),
        annotation("idle-timeout", "1h"),
        spec("externalTrafficPolicy", json!("Cluster")),
        spec("sessionAffinity", json!("ClientIP")),
        spec("loadBalancerSourceRanges", entering.map(|client| format!("{client}/32")).collect()),
    ] {
        let before = web.load_balancer()["metadata"]["generation"].take();
        web.patch(edit);
        eventually("the hub serves the edit", PATIENCE, || {
            ensure!(web.load_balancer()["metadata"]["generation"] != before, "it has generation {before}");
            Ok(())
        });
    }

    await_silence(probe, TCP);
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
    connections.iter().for_each(|connection| connection.assert_open());
}

fn an_sctp_port_is_refused_alone(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "sctp");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY).port("SCTP", 90, 90));
    let only = Exposed::new(&namespace, Service::load_balancer("only").port("SCTP", 90, 90));

    await_answers(web.probe(80), TCP, "web");
    web.await_true(READY);
    web.await_false(ACCEPTED, "UnsupportedProtocol");
    web.await_event("UnsupportedProtocol", "90/SCTP");
    let expected = json!([
        { "port": 80, "protocol": "TCP" },
        { "port": 90, "protocol": "SCTP", "error": "fairlead.dev/UnsupportedProtocol" },
    ]);
    assert_eq!(web.service().unwrap()["status"]["loadBalancer"]["ingress"][0]["ports"], expected);

    only.await_false(READY, "UnsupportedProtocol");
    only.await_addresses(&[]);
}
