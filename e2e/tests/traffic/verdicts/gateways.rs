//! The table of routes, Gateways and Services.

use fairlead_e2e::{Authority, Cluster, Family, PATIENCE, Probe, Question, Service, eventually, port};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Verdict::Healthy;
use super::{Row, broken, check, route_client, stage};
use crate::gateways::manifests::{gateway, listener, object, on, route};

#[test]
fn each_route_gateway_and_service_is_called_broken_exactly_if_its_requests_fail() {
    let (namespace, authority) = (stage(Cluster::West, "verdict-gateway"), Authority::new());
    let secure = |name: &str| {
        let tls = json!({ "certificateRefs": [{ "name": name }] });
        json!({ "name": name, "protocol": "HTTPS", "port": 443, "hostname": format!("{name}.test"), "tls": tls })
    };
    namespace.apply(authority.issue(&["secure.test"]).secret("secure"));
    namespace.apply(
        authority.issue_until(&["expired.test"], Timestamp::now() - SignedDuration::from_hours(1)).secret("expired"),
    );
    namespace.apply(gateway("front", &[listener("HTTP", 80), secure("secure"), secure("expired")]));
    namespace.apply(authority.config_map("ca"));
    namespace.apply(Service::cluster_ip("plain-text").selecting("web").tcp(80, port::HTTP));
    let validation =
        json!({ "hostname": "web.test", "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] });
    let target = json!({ "group": "", "kind": "Service", "name": "plain-text" });
    namespace.apply(object("BackendTLSPolicy", "tls", json!({ "targetRefs": [target], "validation": validation })));

    let routes = [
        ("healthy", "front", "http", Some("web"), Healthy),
        ("secure", "front", "secure", Some("web"), Healthy),
        ("lacks-one", "front", "http", Some("one"), broken("500", "Backend", "BackendNotFound", "/one")),
        ("lacks-two", "front", "http", Some("two"), broken("500", "Backend", "BackendNotFound", "/two")),
        ("nowhere", "front", "http", None, broken("500", "Backend", "NoDestination", "refused")),
        ("no-pods", "front", "http", Some("idle"), broken("", "Pods", "NoReadyPods", "pod")),
        (
            "plain-text",
            "front",
            "http",
            Some("plain-text"),
            broken("503", "BackendTLS", "BackendTLSFailed", "not answer in TLS"),
        ),
        ("misspelt", "fornt", "http", Some("web"), broken("404", "Listener", "UnknownParent", "/front?")),
    ];
    let attach = |name: &str, parent, section: &str, service: Option<&str>| {
        let mut route = on(parent, route("HTTPRoute", name, service.unwrap_or_default(), 80));
        route["spec"]["parentRefs"][0]["sectionName"] = json!(section);
        route["spec"]["hostnames"] = json!([format!("{name}.test")]);
        if service.is_none() {
            route["spec"]["rules"] = json!([{}]);
        }
        namespace.apply(route);
    };
    routes.iter().for_each(|(name, parent, section, service, _)| attach(name, parent, section, *service));
    attach("expired", "front", "expired", Some("web"));
    let balancer = |name| Service::load_balancer(name).tcp(80, port::HTTP);
    namespace.apply(balancer("direct").selecting("web"));
    namespace.apply(balancer("empty"));
    namespace.apply(balancer("full").selecting("web").annotation("fairlead.dev/connection-limit", "1"));
    namespace.apply(balancer("near-miss").selecting("web").spec("loadBalancerClass", "fairlead.dev/loadbalancer"));

    let address = namespace.gateway_address("front", Family::V4);
    let client = |name: &str, section: &str| match section {
        "http" => route_client(address, 80, &format!("{name}.test")),
        _ => route_client(address, 443, &format!("{name}.test")).tls(&authority),
    };
    let direct = |name| Some(Probe::to(namespace.address(name, Family::V4), 80).web(name));
    let full = Probe::to(namespace.address("full", Family::V4), 80);
    let _only_connections = Cluster::Hub
        .nodes()
        .into_iter()
        .map(|node| {
            eventually("each Envoy takes one connection", PATIENCE, || {
                let mut connection = full.via(node).web("full").connect()?;
                connection.echo("/").map(|_| connection)
            })
        })
        .collect::<Vec<_>>();
    let row = |kind, name, client, verdict| Row { namespace: &namespace, kind, name, client, verdict };
    let mut rows: Vec<_> = routes
        .map(|(name, _, section, _, verdict)| row("HTTPRoute", name, Some(client(name, section)), verdict))
        .into();
    rows.extend([
        row(
            "Gateway",
            "front",
            Some(client("expired", "expired")),
            broken("expired", "Certificate", "CertificateExpired", "/expired"),
        ),
        row("Service", "direct", direct("direct"), Healthy),
        row("Service", "empty", direct("empty"), broken("", "Pods", "NoReadyPods", "pod")),
        row("Service", "full", direct("full"), broken("", "ListenerPort", "LimitReached", "80/TCP")),
        row("Service", "near-miss", None, broken("no address", "Settings", "UnknownClass", "mean fairlead.dev/lb?")),
    ]);
    check(&rows);
    Question::to(Cluster::West, &["httproute/expired", "-n", namespace.name()])
        .finds("Certificate", "CertificateExpired");

    // A problem ends with its cause, although its Event stays and Envoy's counts of failures never fall.
    namespace.apply(authority.issue(&["expired.test"]).secret("expired"));
    namespace.objects("BackendTLSPolicy").delete("tls").unwrap();
    namespace.objects("Service").patch("idle", json!({ "spec": { "selector": { "app": "web" } } })).unwrap();
    let mended = [
        row("Gateway", "front", Some(client("expired", "expired")), Healthy),
        row("HTTPRoute", "plain-text", Some(client("plain-text", "http")), Healthy),
        row("HTTPRoute", "no-pods", Some(client("no-pods", "http")), Healthy),
    ];
    eventually("what is mended is ready", PATIENCE, || {
        mended.iter().try_for_each(Row::send)?;
        let report = Cluster::West.fairlead(&["status", "-n", namespace.name(), "-ojson"]).json()?;
        mended.iter().try_for_each(|row| row.listed(&report).map_err(|cause| cause.context(report.to_string())))
    });
}
