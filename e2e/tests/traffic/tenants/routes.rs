//! What the hub makes of a tenant's Routes and Secrets.

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Authority, Cluster, PATIENCE, ScratchTenant, eventually, model};
use fairlead_proto::server::Mode;
use fairlead_proto::{Listener, LoadBalancer, Server};
use serde_json::json;

use super::stage::{SharedProxy, Stage, assert_says, one_envoy, probe, reports};

fn gateway(port: u16, servers: Vec<Server>) -> LoadBalancer {
    model::balancer("gateway", [Listener { backends: Vec::new(), servers, ..model::tcp(port, 0) }])
}

#[test]
fn only_routes_within_the_allowed_domains_and_the_limit_are_served() {
    let pod = Pod::start("domains");
    let stage = Stage::serving(ScratchTenant::new("domains", json!({ "allowedDomains": ["*.shop.test"] })));
    let servers = ["", "vault.test"].map(|hostname| Server { hostname: hostname.into(), ..Server::default() });
    let name = stage.agent.put(gateway(80, servers.into()));
    let address = stage.agent.address(&name);
    assert_says(&stage.remarks(&name, "DomainNotAllowed"), "vault.test");
    let gives = |host: &str, status| {
        eventually(&format!("{host} gives {status}"), PATIENCE, || probe(address, 80).web(host).expect("/", status));
    };

    // Each is stored before the next is sent, and their names sort against their age.
    let mixed = stage.agent.put(model::route("z", &name, 80, &["a.shop.test", "bank.test"], pod.http(80)));
    assert_says(&stage.remarks(&mixed, "DomainNotAllowed"), "bank.test");
    let foreign = stage.agent.put(model::route("y", &name, 80, &["shop.test"], pod.http(80)));
    assert_says(&stage.lacks(&foreign, "Accepted", "DomainNotAllowed"), "allowedDomains");
    let newest = stage.agent.put(model::route("x", &name, 80, &["b.shop.test"], pod.http(80)));
    for (host, status) in [("b.shop.test", 200), ("a.shop.test", 200), ("bank.test", 404), ("shop.test", 404)] {
        gives(host, status);
    }

    stage.edit(json!({ "allowedDomains": null, "limits": { "routes": 2 } }));
    assert_says(&stage.lacks(&newest, "Accepted", "OverLimit"), "limits.routes");
    reports(|| stage.tenant.get(), "Ready", false, "OverLimit");
    for (host, status) in [("b.shop.test", 404), ("bank.test", 200), ("shop.test", 200)] {
        gives(host, status);
    }
    stage.agent.delete(&foreign);
    gives("b.shop.test", 200);
    reports(|| stage.tenant.get(), "Ready", true, "Serving");
}

#[test]
fn a_key_is_stored_in_a_secret_alone_and_follows_its_routes_to_another_proxy() {
    let (pod, shared) = (Pod::start("keys"), SharedProxy::new("keys", one_envoy()));
    let stage = Stage::serving(ScratchTenant::new("keys", json!({})));
    stage.edit_proxy(json!({ "drainSeconds": 30 }));
    let authority = Authority::new();
    let certificate = authority.issue(&["shop.test"]);
    let secret = stage.agent.put(model::secret("shop", certificate.pem(), certificate.key_pem()));
    let server = Server { mode: Mode::Https.into(), certificates: vec![secret.clone()], ..Server::default() };
    let name = stage.agent.put(gateway(443, vec![server]));
    stage.agent.put(model::route("shop", &name, 443, &[], pod.http(80)));
    let web = probe(stage.agent.address(&name), 443).timeout(PATIENCE).web("shop.test").tls(&authority);
    eventually("HTTPS is answered", PATIENCE, || web.echo("/"));

    assert_eq!(stage.tenant.secret(&secret, "tls.key").unwrap(), certificate.key_pem());
    let everything = Cluster::Hub.kubectl(&["get", "fairlead", "--all-namespaces", "--output=json"]).unwrap();
    assert!(everything.contains(&secret), "the listing lacks the load balancer");
    assert!(!certificate.key_pem().lines().any(|line| line.len() > 20 && everything.contains(line)));

    let load = web.load("/");
    stage.edit(shared.users());
    eventually("the shared Proxy has the traffic", PATIENCE, || {
        let front = stage.front(&name)?;
        ensure!(front["spec"]["selector"].is_null(), "{front}");
        Ok(())
    });
    reports(|| stage.tenant.get(), "Ready", true, "Serving");
    load.await_more(10);
    load.finish().assert_no_failures();

    stage.agent.delete(&secret);
    eventually("the key is gone", PATIENCE, || {
        ensure!(stage.tenant.objects("Secret").find(&secret)?.is_none(), "it is stored");
        ensure!(web.echo("/").is_err(), "it is served");
        Ok(())
    });
}
