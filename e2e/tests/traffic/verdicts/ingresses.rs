//! The table of Ingresses, which have no conditions to read.

use anyhow::ensure;
use fairlead_e2e::{Authority, Cluster, Family, Namespace, PATIENCE, Question, Service, eventually, port};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Verdict::{Caution, Healthy};
use super::{Row, agents_metrics, broken, check, route_client, stage, sum};

const NGINX: &str = "nginx.ingress.kubernetes.io";

fn ingress(name: &str, host: &str, service: &str) -> Value {
    let backend = json!({ "service": { "name": service, "port": { "number": 80 } } });
    let paths = [json!({ "path": "/", "pathType": "Prefix", "backend": backend })];
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": name },
        "spec": { "ingressClassName": "fairlead", "rules": [{ "host": host, "http": { "paths": paths } }] },
    })
}

/// How a row's Ingress differs from a plain one.
enum With {
    Nothing,
    Annotation(&'static str, &'static str),
    /// TLS, from the Secret with the row's name.
    Tls,
    Class(&'static str),
}

#[test]
fn each_ingress_is_called_broken_exactly_if_its_requests_fail() {
    use With::{Annotation, Class, Nothing, Tls};

    let (open, capped) = (stage(Cluster::East, "verdict-ingress"), Namespace::new(Cluster::East, "verdict-quota"));
    capped.apply_yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {services.nodeports: '0'}}}",
    );
    eventually("the quota is in force", PATIENCE, || {
        ensure!(capped.objects("ResourceQuota").get("none")?["status"]["used"].is_object(), "it has no status");
        Ok(())
    });
    capped.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    open.apply(Service::cluster_ip("plain-text").selecting("web").tcp(80, port::HTTP));
    open.apply(Service::cluster_ip("wrong-port").selecting("web").tcp(80, 1));

    let host = |name: &str| format!("{name}.{}.test", open.name());
    let (authority, end) = (Authority::new(), Timestamp::now() + SignedDuration::from_secs(10));
    open.apply(authority.issue(&[&host("secure")]).secret("secure"));
    open.apply(authority.issue(&["elsewhere.test"]).secret("misnamed"));
    open.apply(authority.issue_until(&[&host("lapsing")], end).secret("lapsing"));

    let table = [
        (&open, "healthy", "web", Nothing, Healthy),
        (&open, "secure", "web", Tls, Healthy),
        (&open, "ignoring", "web", Annotation("limit-connections", "10"), Caution("IgnoredAnnotations")),
        (
            &open,
            "closed",
            "web",
            Annotation("enable-modsecurity", "true"),
            broken("403", "Route", "AccessControlUnsupported", "enable-modsecurity"),
        ),
        (
            &open,
            "outside-auth",
            "web",
            Annotation("auth-url", "http://auth.other.test/check"),
            broken("403", "Route", "ExternalNameNotAllowed", "auth.other.test"),
        ),
        (&open, "misspelt", "web", Class("fairled"), broken("status", "Settings", "UnknownClass", "mean fairlead?")),
        (&open, "no-service", "absent", Nothing, broken("503", "Backend", "BackendNotFound", "Service")),
        (&open, "no-pods", "idle", Nothing, broken("", "Pods", "NoReadyPods", "pod")),
        (&open, "wrong-port", "wrong-port", Nothing, broken("503", "NodePort", "NodePortRefused", "refused")),
        (
            &open,
            "plain-text",
            "plain-text",
            Annotation("backend-protocol", "HTTPS"),
            broken("503", "BackendTLS", "BackendTLSFailed", "TLS"),
        ),
        (&open, "no-secret", "web", Tls, broken("", "Certificate", "InvalidCertificate", "does not exist")),
        (
            &open,
            "misnamed",
            "web",
            Tls,
            broken("not valid for name", "Certificate", "CertificateMismatch", "elsewhere.test"),
        ),
        (&open, "lapsing", "web", Tls, broken("expired", "Certificate", "CertificateExpired", "expired at")),
        (&capped, "no-companion", "web", Nothing, broken("503", "Companion", "CompanionFailed", "NodePort")),
    ];
    for (namespace, name, service, with, _) in &table {
        let mut ingress = ingress(name, &host(name), service);
        match with {
            Nothing => {}
            Annotation(key, value) => ingress["metadata"]["annotations"][format!("{NGINX}/{key}")] = json!(value),
            Tls => ingress["spec"]["tls"] = json!([{ "hosts": [host(name)], "secretName": name }]),
            Class(class) => ingress["spec"]["ingressClassName"] = json!(class),
        }
        namespace.apply(ingress);
    }
    let address = open.ingress_address("healthy", Family::V4);
    check(&table.map(|(namespace, name, _, with, verdict)| {
        let client = match with {
            Tls => route_client(address, 443, &host(name)).tls(&authority),
            _ => route_client(address, 80, &host(name)),
        };
        Row { namespace, kind: "Ingress", name, client: Some(client), verdict }
    }));

    // The hub is not told the cause, but it knows that the rule leads nowhere.
    Question::from_both_sides(&capped, "ingress/no-companion")[1].finds("Route", "NoDestination");
    let on_hub = Cluster::Hub.fairlead(&["status", "--tenant", "east", "-owide"]);
    assert!(
        on_hub.code == 1 && on_hub.stdout.contains(&format!("NoDestination: Ingress {}/no-companion", capped.name())),
        "{on_hub}"
    );

    let (scraped, origin) = (agents_metrics(Cluster::East).unwrap(), format!("Secret/{}/lapsing\"", open.name()));
    assert_eq!(sum(&scraped, "fairlead_agent_tls_expiry_timestamp_seconds", &origin), end.as_second() as f64);
    let told = open.objects("Ingress").events("lapsing").unwrap();
    assert!(told.iter().any(|event| event["reason"] == "CertificateExpired"), "{told:?}");
}
