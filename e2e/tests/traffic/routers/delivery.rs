//! How a Service is called, as a Router says it and as a plain backend's annotations do.

use std::net::SocketAddr;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, PATIENCE, Web, eventually, plan};
use serde_json::{Value, json};

use super::site::{Site, asking_for, await_echo, by_token, service, tally, with_pods};

/// One pod of the echo `web`, in a Deployment named after its node.
fn pod_on(node: &str) -> Value {
    let mut deployment = Value::from(Echo::new("web").on_node(node));
    deployment["metadata"]["name"] = json!(node);
    deployment
}

/// The same settings twice: on a Router, and as annotations of a plain route's backend. Each has its own Service.
fn both_ways(site: &Site, name: &str, settings: Value, annotations: &[(&str, &str)]) -> [Web; 2] {
    let mut spec = by_token();
    spec.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    site.namespace.apply(service(name, "web"));
    let routed = site.routed(name, &format!("/svc/{name} => /here/{name}"), spec);

    let plain = format!("{name}-plain");
    let annotate = |service: fairlead_e2e::Service, (key, value): &(&str, &str)| {
        service.annotation(&format!("fairlead.dev/{key}"), value)
    };
    site.namespace.apply(annotations.iter().fold(service(&plain, "web"), annotate));
    [asking_for(&routed, name), site.route("HTTPRoute", &plain, json!([{ "name": plain, "port": 80 }]))]
}

#[test]
fn client_settings_hold_on_a_router_and_by_annotation() {
    let site = Site::new(with_pods(Cluster::East, "delivery", [pod_on("east-2")]));
    let local = ("node-local", "true");
    let in_turn = both_ways(
        &site,
        "turns",
        json!({ "nodeLocal": true, "loadBalancer": "RoundRobin" }),
        &[local, ("algorithm", "round-robin")],
    );
    let hashed = both_ways(
        &site,
        "hashed",
        json!({ "nodeLocal": true, "loadBalancer": "ConsistentHash", "hashHeader": "X-User" }),
        &[local, ("algorithm", "consistent-hash"), ("hash-header", "X-User")],
    );
    let limited =
        both_ways(&site, "limited", json!({ "maxConcurrentRequests": 2 }), &[("max-concurrent-requests", "2")]);

    in_turn.iter().for_each(requests_go_straight_to_the_node_with_the_pod);
    limited.iter().for_each(|web| requests_over_the_limit_get_503(&site, web));
    site.namespace.apply(pod_on("east-1"));
    in_turn.iter().for_each(nodes_take_turns_once_both_have_a_pod);
    hashed.iter().for_each(each_user_keeps_to_one_pod);
}

/// A node that may pass a connection on hides where it came from. So the pod sees a hub node only on the direct way.
fn requests_go_straight_to_the_node_with_the_pod(web: &Web) {
    await_echo(web, "/", "web");
    for peer in tally(web, "peer", 20).unwrap().into_keys() {
        assert_eq!(peer.parse::<SocketAddr>().unwrap().ip(), plan::address("hub-1", Family::V4));
    }
}

fn requests_over_the_limit_get_503(site: &Site, web: &Web) {
    await_echo(web, "/", "web");
    let held = [(); 2].map(|()| web.clone().header("x-echo-hold", "release").begin("/"));
    eventually("two requests are open", PATIENCE, || {
        ensure!(site.namespace.held("web")? == 2, "they are not");
        Ok(())
    });
    web.expect("/", 503).unwrap();
    site.namespace.release("web").unwrap();
    for request in held {
        assert_eq!(request.finish().unwrap().status, 200);
    }
    await_echo(web, "/", "web");
}

fn nodes_take_turns_once_both_have_a_pod(web: &Web) {
    eventually("the nodes take turns", PATIENCE, || {
        let mut connection = web.connect()?;
        let nodes = (0..20).map(|_| Ok(connection.echo("/")?["node"].take())).collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(nodes.windows(2).all(|pair| pair[0] != pair[1]), "{nodes:?}");
        Ok(())
    });
}

fn each_user_keeps_to_one_pod(web: &Web) {
    eventually("users are spread over the pods, and keep to theirs", PATIENCE, || {
        let mut pods = Vec::new();
        for user in 0..24 {
            let own = tally(&web.clone().header("x-user", &format!("user-{user}")), "pod", 4)?;
            ensure!(own.len() == 1, "user {user} reached {own:?}");
            pods.extend(own.into_keys());
        }
        ensure!(pods.iter().any(|pod| *pod != pods[0]), "all reached {}", pods[0]);
        Ok(())
    });
}
