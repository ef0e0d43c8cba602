//! Gateway API under CRDs that go, come and are upgraded, and under the operator's policy.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

#[path = "../traffic/gateways/manifests.rs"]
mod manifests;

use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Namespace, PATIENCE, Probe, Service, Undo, consistently, eventually, fault, lab,
    plan, port, status,
};
use serde_json::{Value, json};

use self::manifests::{await_accepted, await_answers, gateway, listener, object, on, route};

const WEST: Cluster = Cluster::West;
const AGENT: Controller = Controller::agent(WEST);

fn crds(verb: &[&str], set: &str) {
    // The folder is a link, which kubectl follows only with the slash.
    let folder = format!("{}/", lab::gateway_crds(set).display());
    WEST.kubectl(&[verb, &["--filename", &folder]].concat()).unwrap();
}

fn install(set: &str) {
    crds(&["apply", "--server-side", "--force-conflicts", "--validate=false"], set);
    crds(&["wait", "--for=condition=Established"], set);
}

/// The API server's own count of writes to a status of Gateway API, which includes those that changed nothing.
fn status_writes() -> Result<f64> {
    let metrics = WEST.kubectl(&["get", "--raw", "/metrics"])?;
    let parts = ["apiserver_request_total{", "gateway.networking.k8s.io", "subresource=\"status\"", "verb=\"PATCH\""];
    let lines = metrics.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    lines.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
}

#[test]
fn the_agent_follows_the_crds_from_none_to_the_oldest_and_the_newest() {
    let namespace = Namespace::new(WEST, "gateway-crds");
    namespace.apply(Echo::new("web"));
    let restore = Undo::by(|| install("experimental"));
    crds(&["delete"], "experimental");
    AGENT.replicas().iter().for_each(|pod| AGENT.replace(pod));
    namespace.apply(Service::load_balancer("web").tcp(80, port::HTTP).tcp(90, port::IDENTITY));
    let service = Probe::to(namespace.address("web", Family::V4), 90);
    eventually("a Service is served without the CRDs", PATIENCE, || service.tcp());
    let agents: Vec<_> = AGENT.replicas().iter().map(|pod| pod["metadata"]["uid"].clone()).collect();

    install("standard-1.2");
    let chart_gateway = |enabled| AGENT.upgrade(&json!({ "gatewayAPI": { "defaultGateway": { "enabled": enabled } } }));
    let _no_default = Undo::by(|| chart_gateway(false));
    chart_gateway(true);
    let mut site = route("HTTPRoute", "site", "web", 80);
    site["metadata"]["annotations"] = json!({ "fairlead.dev/use-default-gateways": "All" });
    namespace.apply(site);
    await_accepted(&namespace, "site", "default");
    let address = eventually("the chart's Gateway is programmed", PATIENCE, || {
        let gateway = AGENT.objects("Gateway").get("default")?;
        WEST.objects("GatewayClass").condition("fairlead", "Accepted", true)?;
        status::condition(&gateway, "Programmed", true)?;
        ensure!(gateway["status"]["listeners"][0]["attachedRoutes"] == 1, "{gateway}");
        status::gateway_address(&gateway, Family::V4)
    });
    let web = Probe::to(address, 80).web("shop.test");
    await_answers(&web, "/", "web");
    // A write whose fields were pruned would be repeated every two seconds.
    let writes = status_writes().unwrap();
    assert!(writes > 0.0);
    consistently("status has settled", Duration::from_secs(3), || {
        ensure!(status_writes()? == writes);
        Ok(())
    });

    let load = web.load("/");
    drop(restore);
    namespace.apply(gateway("streams", &[listener("TCP", 90)]));
    namespace.apply(on("streams", route("TCPRoute", "stream", "web", 90)));
    let stream = Probe::to(namespace.gateway_address("streams", Family::V4), 90);
    eventually("a kind that came with the upgrade is served", PATIENCE, || stream.tcp());
    eventually("the class lists it", PATIENCE, || {
        let class = WEST.objects("GatewayClass").get("fairlead")?;
        ensure!(status::items(&class["status"]["supportedFeatures"]).any(|one| one["name"] == "TCPRoute"), "{class}");
        Ok(())
    });
    load.finish().assert_clean();
    for pod in AGENT.replicas() {
        assert!(agents.contains(&pod["metadata"]["uid"]) && pod["status"]["containerStatuses"][0]["restartCount"] == 0);
    }
}

#[test]
fn a_route_says_when_the_operator_forbids_its_hostname() {
    let namespace = Namespace::new(WEST, "gateway-domains");
    namespace.apply(gateway("front", &[listener("HTTP", 80)]));
    let redirect = json!({ "type": "RequestRedirect", "requestRedirect": { "scheme": "https" } });
    let spec = json!({ "hostnames": ["shop.test", "www.other.test"], "rules": [{ "filters": [redirect] }] });
    namespace.apply(on("front", object("HTTPRoute", "site", spec)));
    let web = Probe::to(namespace.gateway_address("front", Family::V4), 80).web("shop.test");
    let becomes = |accepted, reason: &str, code| {
        eventually(&format!("the route's reason is {reason}"), PATIENCE, || {
            let route = namespace.objects("HTTPRoute").get("site")?;
            ensure!(status::parent_condition(&route, "front", "Accepted", accepted)?["reason"] == reason, "{route}");
            web.expect("/", code)
        })
    };
    becomes(true, "Accepted", 302);

    let allow = |domains: Value| {
        Cluster::Hub.objects("Tenant").patch(WEST.name(), json!({ "spec": { "allowedDomains": domains } })).unwrap();
    };
    let forbidden = Undo::by(|| allow(Value::Null));
    allow(json!(["*.other.test"]));
    becomes(true, "DomainNotAllowed", 404);
    eventually("the status and the metrics tell of a route that is served in part", PATIENCE, || {
        let run = WEST.fairlead(&["status", "-n", namespace.name(), "-ojson"]);
        let names_it = |problem: &Value| problem["name"] == "site" && problem["reason"] == "DomainNotAllowed";
        ensure!(run.code == 1 && status::items(&run.json()?["problems"]).any(names_it), "{run}");
        let scraped = fairlead_e2e::monitoring::scrape(AGENT, &AGENT.replicas()[0])?;
        let counts_it =
            |line: &str| line.starts_with("fairlead_agent_failing_objects") && line.contains("DomainNotAllowed");
        ensure!(scraped.lines().any(counts_it), "no metric counts it");
        Ok(())
    });
    allow(json!(["*.third.test"]));
    becomes(false, "DomainNotAllowed", 404);
    drop(forbidden);
    becomes(true, "Accepted", 302);
}

/// The two share one restart of the agent, which is the slow part.
#[test]
fn a_new_agent_narrows_ranges_despite_a_bad_annotation_and_finds_the_health_port_closed() {
    let namespace = Namespace::new(WEST, "bad-annotation");
    let annotate = |key: &str, ranges: &str| {
        let annotations = json!({ "fairlead.dev/share-address": key, "fairlead.dev/source-ranges": ranges });
        let service = Service::load_balancer("web").tcp(90, port::IDENTITY).udp(90, port::IDENTITY);
        for mut object in [gateway("front", &[listener("HTTP", 80)]), service.into()] {
            object["metadata"]["annotations"] = annotations.clone();
            namespace.apply(object);
        }
    };
    annotate(namespace.name(), "");
    namespace.start(Echo::new("web"));
    let address = namespace.gateway_address("front", Family::V4);
    assert_eq!(namespace.address("web", Family::V4), address);
    let from = |node, port| Probe::to(address, port).via(node).timeout(Duration::from_secs(1));
    let reach = |node| [from(node, 90).tcp().map(drop), from(node, 80).web("shop.test").expect("/", 404).map(drop)];
    eventually("everyone gets in", PATIENCE, || reach("hub-2").into_iter().collect::<Result<()>>());
    let await_health_port = |port: Value| {
        eventually(&format!("the health port is {port}"), PATIENCE, || {
            let nodes = Cluster::Hub.objects("NodeSet").within("tenant-west").list()?;
            ensure!(nodes.iter().any(|set| set["spec"]["healthPort"] == port), "{nodes:?}");
            Ok(())
        });
    };
    await_health_port(json!(10256));

    let stopped = AGENT.stop();
    let closed: Vec<_> = WEST.nodes().into_iter().map(|node| fault::drop_packets(node, "tcp dport 10256")).collect();
    annotate("no/key", &plan::address("client-via-hub-1", Family::V4).to_string());
    drop(stopped);
    await_health_port(Value::Null);
    eventually("only the allowed client gets in, at the same address", PATIENCE, || {
        from("hub-1", 90).udp()?;
        reach("hub-1").into_iter().collect::<Result<()>>()?;
        ensure!(reach("hub-2").iter().all(Result::is_err), "the other client got in");
        Ok(())
    });
    let service = namespace.objects("Service").get("web").unwrap();
    assert_eq!(status::address(&service, Family::V4).unwrap(), address);
    assert_eq!(status::condition(&service, "fairlead.dev/Accepted", false).unwrap()["reason"], "InvalidAnnotation");

    drop(closed);
    await_health_port(json!(10256));
}
