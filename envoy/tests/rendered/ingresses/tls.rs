//! Client certificates, TLS that the backend ends, TLS to the backend, and a class's default certificate.

use fairlead_proto::Secret;
use serde_json::json;

use super::{ingress, site, with_tls};
use crate::rig::client::{Answer, Client};
use crate::rig::cluster::Cluster;
use crate::rig::pki::Authority;
use crate::rig::{Rig, backend};

const CLIENTS: &str = "auth-tls-secret: shop/clients";

/// The answer to a client with `identity`. None if it loses its connection.
async fn ask(cluster: &Cluster<'_>, identity: Option<&Secret>, request: &str) -> Option<Answer> {
    cluster.connect(request.split('/').next().unwrap(), identity).await?.ask(request).await
}

#[tokio::test]
async fn a_host_admits_the_clients_that_its_authority_has_signed() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let clients = Authority::new();
    cluster.certificate("tls", "on.test optional.test any.test named.test page.test deep.test open.test");
    cluster.secret("clients", &[("ca.crt", &clients.secret().certificates)]);
    for (name, annotation) in [
        ("on", "auth-tls-pass-certificate-to-upstream: true"),
        ("optional", "auth-tls-verify-client: optional"),
        ("any", "auth-tls-verify-client: optional_no_ca"),
        ("named", "auth-tls-match-cn: CN=(till|desk)"),
        ("page", "auth-tls-error-page: https://help.test/"),
        ("deep", "auth-tls-verify-depth: 2"),
    ] {
        cluster.put(with_tls(site(name, &[CLIENTS, annotation])));
    }
    cluster.put(ingress("beside", "on.test/beside", "web", &[]));
    cluster.put(with_tls(site("open", &[])));
    cluster.serve().await;
    let first = clients.intermediate("first");
    let [till, near, far] = [&clients, &first, &first.intermediate("second")].map(|issuer| issuer.issue("till"));
    let (cook, stranger) = (clients.issue("cook"), Authority::new().issue("till"));
    for (request, identity, outcome) in [
        ("on.test/", Some(&till), "web"),
        ("on.test/", Some(&near), "web"),
        ("on.test/", Some(&far), "400"),
        ("deep.test/", Some(&far), "web"),
        ("on.test/", Some(&stranger), "400"),
        ("on.test/", None, "400"),
        ("on.test/beside", None, "400"),
        ("on.test/beside", Some(&till), "web"),
        ("optional.test/", None, "web"),
        ("optional.test/", Some(&stranger), "400"),
        ("any.test/", Some(&stranger), "web"),
        ("named.test/", Some(&till), "web"),
        ("named.test/|ssl-client-subject-dn: CN=till", Some(&cook), "403"),
        ("page.test/", None, "302"),
        ("open.test/", None, "web"),
    ] {
        let answer = ask(&cluster, identity, request).await;
        assert_eq!(answer.as_ref().map(Answer::outcome).as_deref(), Some(outcome), "{request}: {answer:?}");
    }
    let answer = ask(&cluster, Some(&till), "on.test/").await.unwrap();
    assert_eq!([answer.sent("ssl-client-verify"), answer.sent("ssl-client-subject-dn")], ["SUCCESS", "CN=till"]);
    assert!(answer.sent("ssl-client-cert").starts_with("-----BEGIN%20CERTIFICATE-----"));
    let forged = ask(&cluster, None, "optional.test/|ssl-client-verify: SUCCESS|ssl-client-cert: x").await.unwrap();
    assert_eq!([forged.sent("ssl-client-verify"), forged.sent("ssl-client-cert")], ["NONE", ""]);
    let mut to_another_host = cluster.connect("open.test", None).await.unwrap();
    assert_eq!(to_another_host.ask("on.test/").await.unwrap().status, 421);
    assert_ne!(cluster.http("on.test/").await.status, 200);
}

#[tokio::test]
async fn a_backend_ends_the_tls_of_its_host_beside_other_hosts() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let own = Authority::new();
    backend::http1("vault", cluster.service("vault", 1)[0], Some(own.server("vault.test", false))).await;
    cluster.certificate("tls", "shop.test");
    cluster.put(with_tls(site("shop", &[])));
    cluster.put(ingress("vault", "vault.test/", "vault", &["ssl-passthrough: true"]));
    cluster.serve().await;
    let mut client = Client::tls(cluster.port(443), "vault.test", own.client(None)).await.unwrap();
    assert_eq!(client.ask("vault.test/").await.unwrap().outcome(), "vault");
    assert_eq!(cluster.https("shop.test/").await.outcome(), "web");
    assert_eq!(cluster.http("vault.test/").await.header("location"), "https://vault.test/");

    cluster.put(ingress("admin", "vault.test/admin", "vault", &["allowlist-source-range: 127.88.0.1"]));
    cluster.apply("").await;
    assert!(Client::tls(cluster.port(443), "vault.test", own.client(None)).await.is_none());
}

#[tokio::test]
async fn no_ingress_takes_the_tls_of_another_namespaces_host_by_passing_it_through() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.certificate("tls", "*.apps.test");
    let mut older = with_tls(site("shop.apps", &[]));
    older["spec"]["tls"][0]["hosts"] = json!(["*.apps.test"]);
    cluster.put(older);
    for (name, prefix) in [("exact", "shop.apps.test/other"), ("wild", "*.apps.test/")] {
        let mut younger = ingress(name, prefix, "web", &["ssl-passthrough: true"]);
        younger["metadata"]["namespace"] = json!("team");
        cluster.put(younger);
    }
    cluster.apply("").await;
    assert_eq!(cluster.https("shop.apps.test/").await.outcome(), "web");
    cluster.assert_told("Ingress exact", "the older Ingress shop/shop.apps");
    cluster.assert_told("Ingress wild", "an exact name");
}

#[tokio::test]
async fn a_backend_is_verified_and_shown_a_certificate() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    let authority = Authority::new();
    let deep = authority.intermediate("first").intermediate("second").server("deep.shop.svc", false);
    backend::http1("deep", cluster.service("deep", 1)[0], Some(deep)).await;
    backend::http1("web", cluster.service("web", 1)[0], Some(authority.server("web.internal", false))).await;
    backend::http1("mutual", cluster.service("mutual", 1)[0], Some(authority.server("mutual.shop.svc", true))).await;
    let (trusted, Secret { certificates, key, .. }) = (authority.secret().certificates, authority.issue("envoy"));
    cluster.secret("ca", &[("ca.crt", &trusted)]);
    cluster.secret("both", &[("ca.crt", &trusted), ("tls.crt", &certificates), ("tls.key", &key)]);
    let (verify, ca) = ("proxy-ssl-verify: on", "proxy-ssl-secret: shop/ca");
    let cases: [(&str, &[&str], &str); 7] = [
        ("web", &[], "web"),
        ("web", &[verify, ca], "503"),
        ("web", &[verify, ca, "proxy-ssl-name: web.internal"], "web"),
        ("web", &[verify, "proxy-ssl-secret: shop/missing", "proxy-ssl-name: web.internal"], "503"),
        ("mutual", &[verify, ca], "503"),
        ("mutual", &[verify, "proxy-ssl-secret: shop/both"], "mutual"),
        ("deep", &[verify, ca], "deep"),
    ];
    for (at, (service, annotations, _)) in cases.iter().enumerate() {
        let annotations = [&["backend-protocol: HTTPS", "proxy-next-upstream: off"], *annotations].concat();
        cluster.put(ingress(&format!("i{at}"), &format!("i{at}.test/"), service, &annotations));
    }
    cluster.apply("").await;
    for (at, (_, _, outcome)) in cases.iter().enumerate() {
        cluster.expect(&[(&format!("i{at}.test/"), outcome)]).await;
    }
}

#[tokio::test]
async fn a_backend_is_told_a_name_by_sni_only_on_request() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    let listener = tokio::net::TcpListener::bind(cluster.service("web", 1)[0]).await.unwrap();
    let usual = ["backend-protocol: HTTPS", "proxy-next-upstream: off", "proxy-ssl-name: web.internal"];
    cluster.put(site("off", &usual));
    cluster.put(site("on", &[&usual[..], &["proxy-ssl-server-name: on"]].concat()));
    cluster.serve().await;
    for (request, name) in [("off.test/", None), ("on.test/", Some("web.internal"))] {
        let hello = async {
            let stream = listener.accept().await.unwrap().0;
            let start =
                tokio_rustls::LazyConfigAcceptor::new(rustls::server::Acceptor::default(), stream).await.unwrap();
            start.client_hello().server_name().map(String::from)
        };
        assert_eq!(tokio::join!(cluster.http(request), hello).1.as_deref(), name);
    }
}

#[tokio::test]
async fn the_default_certificate_of_a_class_serves_the_hosts_that_have_none() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.certificate("wildcard", "*.apps.test");
    cluster.certificate("tls", "own.test");
    let annotations = json!({"ingressclass.kubernetes.io/is-default-class": "true", "fairlead.dev/default-certificate": "shop/wildcard"});
    let spec = json!({"controller": "fairlead.dev/ingress"});
    cluster.put(
        json!({"kind": "IngressClass", "metadata": {"name": "fairlead", "annotations": annotations}, "spec": spec}),
    );
    for (name, secret) in [("listed.apps", None), ("pending.apps", Some("missing"))] {
        let mut ingress = with_tls(site(name, &[]));
        ingress["spec"]["tls"][0]["secretName"] = json!(secret);
        cluster.put(ingress);
    }
    cluster.put(site("plain.apps", &[]));
    cluster.put(with_tls(site("own", &[])));
    cluster.apply("").await;
    for (host, over_http, has_hsts) in [
        ("listed.apps", "308", true),
        ("pending.apps", "308", true),
        ("plain.apps", "web", false),
        ("own", "308", true),
    ] {
        let (request, answer) = (format!("{host}.test/"), cluster.https(&format!("{host}.test/")).await);
        assert_eq!((&*answer.outcome(), !answer.header("strict-transport-security").is_empty()), ("web", has_hsts));
        cluster.expect(&[(&request, over_http)]).await;
    }
    let problems = cluster.problems();
    assert!(problems.len() == 1 && problems[0].contains("shop/missing does not exist"), "{problems:#?}");
}
