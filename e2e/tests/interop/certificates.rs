//! A tenant's cert-manager gets certificates from Pebble by HTTP-01, at names that its external-dns publishes.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, Web, eventually, guard, interop, plan, status};
use serde_json::{Value, json};

use crate::records::{gateway, ingress, route, shop};

/// The name of the Secret, and so of the Certificate that cert-manager makes for it.
const SECRET: &str = "shop-tls";
/// The user `ada`, with the password `abc`.
const USERS: &str = "ada:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=";
const CREDENTIALS: &str = "Basic YWRhOmFiYw==";

#[test]
fn an_ingress_gets_a_certificate_and_renews_it_under_traffic() {
    let (namespace, host) = shop(Cluster::East, "acme-ingress");
    namespace.apply(secured_ingress(&host, json!({})));
    let web = await_https(&host, 200);
    assert_redirected(&host);
    renew_own(&namespace, &web);
}

#[test]
fn a_guarded_ingress_behind_the_tunnel_gets_and_renews_a_certificate_by_a_solver_ingress() {
    guarded_ingress_is_certified(Cluster::Edge, "acme-guarded", false);
}

#[test]
fn a_guarded_ingress_gets_and_renews_a_certificate_by_a_solver_path_in_place() {
    guarded_ingress_is_certified(Cluster::East, "acme-in-place", true);
}

/// Neither Pebble nor cert-manager has the password or an admitted address.
fn guarded_ingress_is_certified(tenant: Cluster, label: &str, in_place: bool) {
    let (namespace, host) = shop(tenant, label);
    namespace.apply(users());
    let annotations = json!({
        "acme.cert-manager.io/http01-edit-in-place": in_place.to_string(),
        "nginx.ingress.kubernetes.io/force-ssl-redirect": "true",
        "nginx.ingress.kubernetes.io/allowlist-source-range": format!("{}/32", plan::address("client", Family::V4)),
        "nginx.ingress.kubernetes.io/auth-type": "basic",
        "nginx.ingress.kubernetes.io/auth-secret": "users",
    });
    namespace.apply(secured_ingress(&host, annotations));
    let web = await_https(&host, 401).header("Authorization", CREDENTIALS);
    let stranger = Probe::to(namespace.ingress_address("shop", Family::V4), 443).via("hub-1");
    stranger
        .web(&host)
        .trusting(&interop::pebble_root())
        .header("Authorization", CREDENTIALS)
        .expect("/", 403)
        .unwrap();
    renew_own(&namespace, &web);
}

#[test]
fn a_gateway_gets_a_certificate_and_renews_it_under_traffic() {
    let (namespace, host) = shop(Cluster::Edge, "acme-gateway");
    apply_secured_gateway(&namespace, &host);
    namespace.apply(route("http", &host));
    renew_own(&namespace, &await_https(&host, 200));
}

#[test]
fn a_gateway_with_a_redirect_and_guarded_routes_gets_and_renews_a_certificate() {
    let (namespace, host) = shop(Cluster::East, "acme-redirect");
    namespace.apply(users());
    let targets = ["http", "https"].map(|name| json!({ "kind": "HTTPRoute", "name": name }));
    namespace.apply(json!({
        "apiVersion": "fairlead.dev/v1alpha1", "kind": "RoutePolicy", "metadata": { "name": "password" },
        "spec": { "targetRefs": targets, "basicAuth": { "secretName": "users" } },
    }));
    let mut redirect = route("http", &host);
    let to_https = json!({ "type": "RequestRedirect", "requestRedirect": { "scheme": "https", "statusCode": 308 } });
    redirect["spec"]["rules"] = json!([{ "filters": [to_https] }]);
    namespace.apply(redirect);
    apply_secured_gateway(&namespace, &host);

    let web = await_https(&host, 401).header("Authorization", CREDENTIALS);
    assert_redirected(&host);
    renew_own(&namespace, &web);
}

fn users() -> Value {
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "users" }, "stringData": { "auth": USERS } })
}

fn secured_ingress(host: &str, mut annotations: Value) -> Value {
    let mut ingress = ingress(host);
    annotations["cert-manager.io/cluster-issuer"] = json!("pebble-http01");
    ingress["metadata"]["annotations"] = annotations;
    ingress["spec"]["tls"] = json!([{ "hosts": [host], "secretName": SECRET }]);
    ingress
}

/// The Gateway with an HTTPS listener and its route, and an Issuer whose solver attaches to the HTTP listener.
fn apply_secured_gateway(namespace: &Namespace, host: &str) {
    let parent = json!({ "name": "front", "namespace": namespace.name(), "kind": "Gateway", "sectionName": "http" });
    namespace.apply(json!({
        "apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": { "name": "pebble" },
        "spec": { "acme": {
            "server": format!("https://{}:14000/dir", plan::address("infra", Family::V4)),
            "caBundle": BASE64_STANDARD.encode(fs::read(Path::new(guard::STATE).join("ca.crt")).unwrap()),
            "privateKeySecretRef": { "name": "account" },
            "solvers": [{ "http01": { "gatewayHTTPRoute": { "parentRefs": [parent] } } }],
        } },
    }));
    let mut gateway = gateway();
    gateway["metadata"]["annotations"] = json!({ "cert-manager.io/issuer": "pebble" });
    gateway["spec"]["listeners"].as_array_mut().unwrap().push(json!({
        "name": "https", "protocol": "HTTPS", "port": 443, "hostname": host,
        "tls": { "certificateRefs": [{ "name": SECRET }] },
    }));
    namespace.apply(gateway);
    namespace.apply(route("https", host));
}

pub fn await_https(host: &str, status: u16) -> Web {
    eventually(&format!("{host} answers over verified HTTPS, through both nodes"), PATIENCE * 2, || {
        let web = interop::https(host)?;
        (0..20).try_for_each(|_| web.expect("/", status).map(drop))?;
        Ok(web)
    })
}

pub fn assert_redirected(host: &str) {
    let plain = Probe::to(interop::resolve(host, Family::V4).unwrap()[0], 80).web(host);
    let answer = plain.header("Authorization", CREDENTIALS).expect("/", 308).unwrap();
    assert_eq!(answer.headers["location"], format!("https://{host}/"));
}

fn renew_own(namespace: &Namespace, web: &Web) {
    renew_under_traffic(namespace.cluster(), namespace.name(), SECRET, web);
}

pub fn renew_under_traffic(cluster: Cluster, namespace: &str, name: &str, web: &Web) {
    let (first, load) = (web.peer_certificate().unwrap(), web.load("/"));
    renew(cluster, namespace, name);
    eventually("the new certificate is served, and the solver has gone", PATIENCE * 2, || {
        ensure!(web.peer_certificate()? != first, "the first is still served");
        ensure!(cluster.objects("Challenge").within(namespace).list()?.is_empty(), "a Challenge is left");
        Ok(())
    });
    load.finish().assert_clean();
}

/// Has cert-manager renew a certificate now, by the condition that `cmctl renew` sets.
pub fn renew(cluster: Cluster, namespace: &str, name: &str) {
    let certificates = cluster.objects("Certificate").within(namespace);
    let ready = eventually("the certificate is issued", PATIENCE, || {
        let certificate = certificates.get(name)?;
        ensure!(status::condition(&certificate, "Issuing", true).is_err(), "it is still being issued");
        status::condition(&certificate, "Ready", true)
    });
    let issuing = json!({
        "type": "Issuing", "status": "True", "reason": "ManuallyTriggered", "lastTransitionTime": jiff::Timestamp::now(),
    });
    certificates.patch_status(name, json!({ "conditions": [ready, issuing] })).unwrap();
}
