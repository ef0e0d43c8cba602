//! One tenant on an Envoy outside Kubernetes. These tests take turns with the addresses of `west-api`, in a group of
//! `.config/nextest.toml`.

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Authority, Certificate, Cluster, ExternalProxy, Family, Load, PATIENCE, Probe, ScratchTenant, Undo, eventually,
    lab, model, plan, status,
};
use fairlead_proto::server::Mode;
use fairlead_proto::{Addressing, Listener, LoadBalancer, Server, SourceRanges};
use ipnet::IpNet;
use serde_json::json;

use super::external::{await_state, held};
use super::stage::{SYSTEM, Stage, answers, assert_says, envoys, falls_silent, reports};

const HOST: &str = "west-api";

/// A tenant on an external Proxy, with the load balancer `web` on port 80 of IPv4. The tenant is dropped first.
struct Site {
    stage: Stage,
    edge: ExternalProxy,
    pod: Pod,
    /// The name under which the hub stores `web`.
    name: String,
    ipv4: IpAddr,
    ipv6: IpAddr,
}

impl Site {
    /// Starts Envoy once the hub has said that the Proxy lacks one, and waits until `web` answers.
    fn serving(label: &str) -> Self {
        let (pod, mut edge) = (Pod::start(label), ExternalProxy::new(label, HOST));
        let stage = Stage::serving(ScratchTenant::new(label, edge.users()));
        let (name, [ipv4, ipv6]) = (stage.agent.put(web(&pod)), Family::BOTH.map(|family| edge.address(family)));
        assert_says(&stage.lacks(&name, "Ready", "ProxyNotReady"), "no Envoy");
        assert_says(&reports(|| edge.get(), "Ready", false, "NoEnvoys"), "proxy bootstrap");
        edge.start();
        assert_eq!(stage.agent.address(&name), ipv4);
        answers(Probe::to(ipv4, 80));
        Self { stage, edge, pod, name, ipv4, ipv6 }
    }

    /// Makes `web` dual-stack, and admits only the host `client`.
    fn restrict_in_both_families(&self) {
        let families = vec![fairlead_proto::Family::IPv4.into(), fairlead_proto::Family::IPv6.into()];
        let allowed = Family::BOTH.map(|family| IpNet::from(plan::address("client", family)).to_string());
        self.stage.agent.put(LoadBalancer {
            addressing: Some(Addressing { families, ..Addressing::default() }),
            source_ranges: Some(SourceRanges { cidrs: allowed.into() }),
            ..web(&self.pod)
        });
        answers(Probe::to(self.ipv6, 80));
    }

    /// Adds an HTTPS server on port 443, waits until it answers, and returns its certificate.
    fn serve_https(&self) -> Certificate {
        let (agent, authority) = (&self.stage.agent, Authority::new());
        let certificate = authority.issue(&["shop.test"]);
        let tls = agent.put(model::secret("shop", certificate.pem(), certificate.key_pem()));
        let servers = vec![Server { mode: Mode::Https.into(), certificates: vec![tls], ..Server::default() }];
        let listener = Listener { backends: Vec::new(), servers, ..model::tcp(443, 0) };
        let gateway = agent.put(model::balancer("gateway", [listener]));
        agent.put(model::route("shop", &gateway, 443, &["shop.test"], self.pod.http(80)));
        let https = Probe::to(self.ipv4, 443).web("shop.test").tls(&authority);
        eventually("HTTPS is answered", PATIENCE, || https.echo("/"));
        certificate
    }

    fn envoy_key(&self) -> String {
        fs::read_to_string(self.edge.folder().join("tls.key")).unwrap()
    }
}

fn web(pod: &Pod) -> LoadBalancer {
    model::balancer("web", [pod.tcp(80), pod.udp(80)])
}

/// The flags with which the plugin runs as the user of [`least_rights`].
fn as_timer(edge: &ExternalProxy) -> [&str; 4] {
    ["--namespace", SYSTEM, "--as", edge.name()]
}

/// Gives the user of the Proxy's name what the manual says that a timer needs.
fn least_rights(edge: &ExternalProxy) -> Undo<'static> {
    let (name, group) = (edge.name().to_owned(), "rbac.authorization.k8s.io");
    let rule = |group: &str, resource: &str, name: &str| {
        let names = [name];
        json!({ "apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": ["get"] })
    };
    let metadata = json!({ "namespace": SYSTEM, "name": name });
    let rules = [rule("fairlead.dev", "proxies", &name), rule("", "secrets", &format!("envoy-{name}"))];
    let (role, user) = (json!({ "kind": "Role", "name": name }), json!({ "kind": "User", "name": name }));
    let version = format!("{group}/v1");
    Cluster::Hub.apply(json!({ "apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules })).unwrap();
    let binding = json!({ "apiVersion": version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [user] });
    Cluster::Hub.apply(binding).unwrap();
    eventually("the rights are in force", PATIENCE, || {
        lab::run(&[&["kubectl", "hub", "get", "proxies.fairlead.dev", &name][..], &as_timer(edge)].concat())
    });
    let remove = move || {
        ["RoleBinding", "Role"]
            .iter()
            .for_each(|kind| Cluster::Hub.objects(kind).within(SYSTEM).delete(&name).unwrap());
    };
    Undo::by(remove)
}

#[test]
fn an_envoy_on_a_host_serves_its_own_ports_with_no_service_and_opens_nothing_else() {
    let Site { stage, edge, ipv4, ipv6, .. } = &Site::serving("edge");
    answers(Probe::to(*ipv4, 80).via("hub-1"));
    assert_eq!(eventually("UDP is answered", PATIENCE, || Probe::to(*ipv4, 80).udp()).name, "edge");
    assert!(stage.tenant.objects("Service").list().unwrap().is_empty());
    assert!(envoys(SYSTEM, edge.name()).unwrap().is_empty());
    assert!(Probe::to(*ipv6, 80).connect().is_err(), "it listens on an address that it was not given");
    assert!(Probe::to(*ipv4, 8002).connect().is_err(), "its statistics are public");
    assert_eq!(fs::metadata(edge.folder().join("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_envoy_on_a_host_enforces_source_ranges_on_a_dual_stack_load_balancer() {
    let site = Site::serving("edge-ranges");
    answers(Probe::to(site.ipv4, 80).via("hub-1"));
    site.restrict_in_both_families();
    eventually("UDP is answered over IPv6", PATIENCE, || Probe::to(site.ipv6, 80).udp());
    falls_silent(Probe::to(site.ipv4, 80).via("hub-1"));
    answers(Probe::to(site.ipv4, 80));
}

#[test]
fn an_envoy_on_a_host_keeps_its_connections_through_renewal_and_revocation() {
    let site = Site::serving("edge-renewal");
    let (edge, _rights) = (&site.edge, least_rights(&site.edge));
    let probe = Probe::to(site.ipv4, 80).timeout(PATIENCE);
    let (connection, load) = (probe.hold().unwrap(), Load::start(move || probe.tcp()));
    let (secrets, secret) = (Cluster::Hub.objects("Secret").within(SYSTEM), format!("envoy-{}", edge.name()));
    let renew = |why: &str| {
        let before = site.envoy_key();
        eventually(why, PATIENCE, || {
            let issued = secrets.get(&secret)?["data"]["tls.crt"].is_string();
            ensure!(
                issued && edge.bootstrap(&as_timer(edge))["credentials"] == "Updated",
                "the hub has not issued others"
            );
            Ok(())
        });
        assert_ne!(site.envoy_key(), before);
    };
    let report = edge.bootstrap(&as_timer(edge));
    assert_eq!([&report["credentials"], &report["bootstrap"]], ["Unchanged", "Unchanged"]);
    // The hub replaces a missing certificate as it does one that is half spent.
    secrets.patch(&secret, json!({ "data": { "tls.crt": null } })).unwrap();
    renew("the credentials are renewed");
    await_state(&[edge.name()], "Synced");

    secrets.delete(&secret).unwrap();
    eventually("the revoked Envoy is cut off", PATIENCE, || {
        let status = edge.get()?["status"].take();
        ensure!(status["connectedEnvoys"] == 0, "{status}");
        Ok(())
    });
    renew("the revoked credentials are replaced");

    // Only an Envoy that has reconnected with the new credentials can learn of this server.
    site.serve_https();
    connection.assert_open();
    load.finish().assert_no_failures();
}

#[test]
fn proxy_config_shows_what_an_envoy_on_a_host_holds_but_no_key() {
    let site = Site::serving("edge-config");
    site.restrict_in_both_families();
    let (certificate, Site { stage, edge, name, ipv4, ipv6, .. }) = (site.serve_https(), &site);
    let envoy = await_state(&[edge.name()], "Synced");
    let listener = format!("{}/{name}/80/TCP", stage.tenant.name());
    assert_eq!(held(&envoy, "Listener", &listener)["summary"], json!([format!("{ipv4}:80"), format!("[{ipv6}]:80")]));
    assert!(status::items(&envoy["resources"]).any(|held| held["kind"] == "Secret" && held["state"] == "Synced"));
    let table = eventually("the table is shown", PATIENCE, || {
        Cluster::Hub.fairlead(&["proxy", "config", edge.name(), "--output=wide"]).success()
    });
    assert_says(&table, &listener);
    for shown in [envoy.to_string(), table] {
        let keys = [certificate.key_pem(), &site.envoy_key()].concat();
        assert!(!keys.lines().any(|line| shown.contains(&line[..line.len().min(24)]) && line.len() > 20), "{shown}");
    }
}

#[test]
fn the_rights_that_renew_credentials_do_not_open_proxy_config() {
    let edge = ExternalProxy::new("edge-rights", HOST);
    let _rights = least_rights(&edge);
    let refused = Cluster::Hub.fairlead(&[&["proxy", "config", edge.name()][..], &as_timer(&edge)].concat());
    assert!(refused.code == 3 && refused.stdout.is_empty(), "{refused}");
    assert_says(&refused.stderr, &format!(r#"User "{}" cannot list resource "pods""#, edge.name()));
}
