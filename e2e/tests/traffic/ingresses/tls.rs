//! Certificates, from their issuance to their removal.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{Authority, Cluster, PATIENCE, Probe, Service, Web, eventually, port, status};
use serde_json::{Value, json};

use super::site::{Site, answers, nginx, reaches};

in_both_topologies! { certificates_are_issued_served_by_name_renewed_and_removed }

const CHALLENGE: &str = "/.well-known/acme-challenge/token";

fn secured(site: &Site, name: &str) -> Value {
    let mut ingress = site.ingress(name, name, &[("Prefix", "/", "web")]);
    ingress["spec"]["tls"] = json!([{ "hosts": [site.host(name)], "secretName": name }]);
    ingress
}

#[track_caller]
fn await_at_hub(site: &Site, expected: &[&str]) {
    let secrets = Cluster::Hub.objects("Secret").within(&format!("tenant-{}", site.namespace.cluster()));
    eventually(&format!("the hub has the Secrets {expected:?}"), PATIENCE, || {
        let found = secrets.labelled(&format!("fairlead.dev/origin-namespace={}", site.namespace.name()))?;
        let origins: Vec<_> = found.iter().map(|it| &it["metadata"]["labels"]["fairlead.dev/origin-name"]).collect();
        ensure!(json!(origins) == json!(expected), "it has {:?}", found.iter().map(status::name).collect::<Vec<_>>());
        Ok(())
    });
}

/// The host `shop` has a certificate. The host `blog` has one too, and turns the redirect off.
fn the_redirect_and_hsts_go_by_host(site: &Site, address: IpAddr, authority: &Authority) {
    let (plain, https) = (|host| site.web(address, 80, host), |host| site.web(address, 443, host).tls(authority));
    site.namespace.apply(site.ingress("login", "shop", &[("Prefix", "/login", "web")]));
    site.namespace.apply(site.ingress("wild", "*.wild", &[("Prefix", "/", "web")]));
    let mut narrow = site.ingress("narrow", "a.wild", &[("Prefix", "/narrow", "web")]);
    narrow["spec"]["tls"] = json!([{ "secretName": "shop" }]);
    site.namespace.apply(narrow);
    assert!(["login", "wild", "narrow"].into_iter().all(|name| site.address(name) == address));

    assert_eq!(answers(&plain("shop"), "/login", 308), format!("https://{}/login", site.host("shop")));
    reaches(&plain("b.wild"), "/other", "web");
    answers(&plain("a.wild"), "/other", 308);
    assert!(site.event("narrow", "CertificateMismatch").contains(&site.host("a.wild")));

    let hsts = |web: Web, path| web.send(path).unwrap().headers.remove("strict-transport-security");
    for host in ["shop", "blog"] {
        assert_eq!(hsts(https(host), "/login").as_deref(), Some("max-age=31536000; includeSubDomains"), "{host}");
        assert_eq!(hsts(plain(host).header("x-forwarded-proto", "https"), "/login"), None, "{host}");
    }
}

fn certificates_are_issued_served_by_name_renewed_and_removed(cluster: Cluster) {
    let site = Site::new(cluster, "ingress-tls", &["web"]);
    let (namespace, authority) = (&site.namespace, Authority::new());
    let issue = |name| authority.issue(&[&site.host(name)]);
    let [blog, shop, unused] = ["blog", "shop", "unused"].map(issue);
    namespace.apply(unused.secret("unused"));
    namespace.apply(blog.secret("blog"));
    namespace.apply(nginx(secured(&site, "blog"), &[("ssl-redirect", "false")]));
    namespace.apply(secured(&site, "shop"));
    let address = site.address("shop");
    let https = |name| site.web(address, 443, name).tls(&authority);

    // What cert-manager makes while the Secret does not exist.
    let solver = "cm-acme-http-solver-x";
    namespace.apply(Service::cluster_ip(solver).selecting("web").spec("type", "NodePort").tcp(80, port::HTTP));
    let challenge = site.ingress(solver, "shop", &[("ImplementationSpecific", CHALLENGE, solver)]);
    namespace.apply(nginx(challenge, &[("whitelist-source-range", "0.0.0.0/0,::/0")]));
    let plain = site.web(address, 80, "shop");
    reaches(&plain, CHALLENGE, "web");
    assert_eq!(answers(&plain, "/cart?a=b", 308), format!("https://{}/cart?a=b", site.host("shop")));
    assert!(site.event("shop", "InvalidCertificate").contains("does not exist"));
    reaches(&site.web(address, 80, "blog"), "/", "web");
    assert_eq!(reaches(&https("blog"), "/", "web")["headers"]["x-forwarded-proto"], "https");
    assert!(https("shop").peer_certificate().is_err());

    namespace.apply(shop.secret("shop"));
    for node in Cluster::Hub.nodes() {
        for name in ["shop", "blog"] {
            reaches(&Probe::to(address, 443).via(node).web(&site.host(name)).tls(&authority).http2(), "/", "web");
        }
    }
    assert_eq!(https("shop").peer_certificate().unwrap(), shop.der());
    assert_eq!(https("blog").peer_certificate().unwrap(), blog.der());
    await_at_hub(&site, &["blog", "shop"]);

    the_redirect_and_hsts_go_by_host(&site, address, &authority);

    let load = https("shop").load("/");
    let mut socket = https("shop").upgrade("/").unwrap();
    load.await_more(2);
    let renewed = issue("shop");
    namespace.apply(renewed.secret("shop"));
    eventually("the new certificate is served", PATIENCE, || {
        ensure!(https("shop").peer_certificate()? == renewed.der(), "the old one is");
        Ok(())
    });

    namespace.apply(blog.with_key_of(&unused).secret("blog"));
    assert!(site.event("blog", "InvalidCertificate").contains("does not belong"));
    eventually("its host alone is refused", PATIENCE, || {
        ensure!(https("blog").peer_certificate().is_err(), "it is served");
        Ok(())
    });
    await_at_hub(&site, &["shop"]);
    load.await_more(10);
    load.finish().assert_clean();
    assert_eq!(socket.exchange("still here").unwrap(), "still here");
}
