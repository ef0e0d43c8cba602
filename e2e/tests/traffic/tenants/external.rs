//! Envoys outside Kubernetes, and `proxy config`. These tests own the addresses of `west-api` and `hub-api`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Authority, Cluster, Edge, Family, Load, PATIENCE, Probe, ScratchTenant, Undo, eventually, lab, model, plan, status,
};
use fairlead_proto::server::Mode;
use fairlead_proto::{Addressing, Audience, Listener, LoadBalancer, Server, SourceRanges};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::peering::import;
use super::stage::{SYSTEM, Stage, answers, assert_says, envoys, falls_silent, reports};

/// Waits until the only Envoy of a Proxy is in some state, and returns all that `proxy config` says of it.
#[track_caller]
fn await_state(proxy: &[&str], state: &str) -> Value {
    eventually(&format!("the Envoy is {state}"), PATIENCE, || {
        let run = Cluster::Hub.fairlead(&[&["proxy", "config", "--output=json"], proxy].concat());
        let envoy = run.json()?["envoys"][0].take();
        ensure!(envoy["state"] == state && run.code == i32::from(state != "Synced"), "{run}");
        Ok(envoy)
    })
}

#[track_caller]
fn held<'a>(envoy: &'a Value, kind: &str, name: &str) -> &'a Value {
    let found = status::items(&envoy["resources"]).find(|held| held["kind"] == kind && held["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {envoy:#}"))
}

/// Gives the user of the Proxy's name what the manual says that a timer needs.
fn least_rights(edge: &Edge) -> Undo<'static> {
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
    let remove = move || {
        ["RoleBinding", "Role"]
            .iter()
            .for_each(|kind| Cluster::Hub.objects(kind).within(SYSTEM).delete(&name).unwrap());
    };
    Undo::by(remove)
}

#[test]
fn an_envoy_on_a_host_serves_each_port_as_itself_and_keeps_its_connections_through_renewal_and_revocation() {
    let (pod, mut edge) = (Pod::start("edge"), Edge::new("edge", "west-api"));
    let _rights = least_rights(&edge);
    let stage = Stage::serving(ScratchTenant::new("edge", edge.users()));
    let [ipv4, ipv6] = Family::BOTH.map(|family| edge.address(family));
    let web = model::balancer("web", [pod.tcp(80), pod.udp(80)]);
    let name = stage.agent.put(web.clone());
    assert_says(&stage.lacks(&name, "Ready", "ProxyNotReady"), "no Envoy");
    assert_says(&reports(|| edge.get(), "Ready", false, "NoEnvoys"), "proxy bootstrap");

    edge.start();
    assert_eq!(stage.agent.address(&name), ipv4);
    answers(Probe::to(ipv4, 80));
    answers(Probe::to(ipv4, 80).via("hub-1"));
    assert_eq!(eventually("UDP is answered", PATIENCE, || Probe::to(ipv4, 80).udp()).name, "edge");
    assert!(stage.tenant.objects("Service").list().unwrap().is_empty());
    assert!(envoys(SYSTEM, edge.name()).unwrap().is_empty());
    assert!(Probe::to(ipv6, 80).connect().is_err(), "it listens on an address that it was not given");
    assert!(Probe::to(ipv4, 8002).connect().is_err(), "its statistics are public");
    assert_eq!(fs::metadata(edge.folder().join("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);

    let families = vec![fairlead_proto::Family::IPv4.into(), fairlead_proto::Family::IPv6.into()];
    let allowed = Family::BOTH.map(|family| IpNet::from(plan::address("client", family)).to_string());
    let web = LoadBalancer {
        addressing: Some(Addressing { families, ..Addressing::default() }),
        source_ranges: Some(SourceRanges { cidrs: allowed.into() }),
        ..web
    };
    stage.agent.put(web);
    answers(Probe::to(ipv6, 80));
    eventually("UDP is answered over IPv6", PATIENCE, || Probe::to(ipv6, 80).udp());
    falls_silent(Probe::to(ipv4, 80).via("hub-1"));

    let probe = Probe::to(ipv4, 80).timeout(PATIENCE);
    let (connection, load) = (probe.hold().unwrap(), Load::start(move || probe.tcp()));
    let (secrets, secret) = (Cluster::Hub.objects("Secret").within(SYSTEM), format!("envoy-{}", edge.name()));
    let as_timer = ["--namespace", SYSTEM, "--as", edge.name()];
    let key = || fs::read_to_string(edge.folder().join("tls.key")).unwrap();
    let renew = |why: &str| {
        let before = key();
        eventually(why, PATIENCE, || {
            let issued = secrets.get(&secret)?["data"]["tls.crt"].is_string();
            ensure!(issued && edge.bootstrap(&as_timer)["credentials"] == "Updated", "the hub has not issued others");
            Ok(())
        });
        assert_ne!(key(), before);
    };
    let report = edge.bootstrap(&as_timer);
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

    // Only an Envoy that has reconnected with those can learn of this.
    let authority = Authority::new();
    let certificate = authority.issue(&["shop.test"]);
    let tls = stage.agent.put(model::secret("shop", certificate.pem(), certificate.key_pem()));
    let servers = vec![Server { mode: Mode::Https.into(), certificates: vec![tls], ..Server::default() }];
    let listener = Listener { backends: Vec::new(), servers, ..model::tcp(443, 0) };
    let gateway = stage.agent.put(model::balancer("gateway", [listener]));
    stage.agent.put(model::route("shop", &gateway, 443, &["shop.test"], pod.http(80)));
    let https = Probe::to(ipv4, 443).web("shop.test").tls(&authority);
    eventually("HTTPS is answered", PATIENCE, || https.echo("/"));
    connection.assert_open();
    load.finish().assert_no_failures();

    let envoy = await_state(&[edge.name()], "Synced");
    let listener = format!("{}/{name}/80/TCP", stage.tenant.name());
    assert_eq!(held(&envoy, "Listener", &listener)["summary"], json!([format!("{ipv4}:80"), format!("[{ipv6}]:80")]));
    assert!(status::items(&envoy["resources"]).any(|held| held["kind"] == "Secret" && held["state"] == "Synced"));
    let table = eventually("the table is shown", PATIENCE, || {
        Cluster::Hub.fairlead(&["proxy", "config", edge.name(), "--output=wide"]).success()
    });
    assert_says(&table, &listener);
    for shown in [envoy.to_string(), table] {
        let keys = [certificate.key_pem(), &key()].concat();
        assert!(!keys.lines().any(|line| shown.contains(&line[..line.len().min(24)]) && line.len() > 20), "{shown}");
    }
    let refused = Cluster::Hub.fairlead(&[&["proxy", "config", edge.name()][..], &as_timer].concat());
    assert!(refused.code != 0 && refused.stdout.is_empty(), "{refused}");
}

#[test]
fn tenants_on_one_address_get_only_free_ports_and_an_import_there_admits_only_its_importer() {
    let (pod, mut edge) = (Pod::start("clash"), Edge::new("clash", "hub-api"));
    let address = edge.address(Family::V4);
    let [first, second] = ["clash-a", "clash-b"].map(|label| Stage::serving(ScratchTenant::new(label, edge.users())));
    let taken = lab::on_host("hub-api", || TcpListener::bind((address, 8088))).unwrap();
    edge.start();
    let web = first.agent.put(model::balancer("web", [pod.tcp(80)]));
    assert_eq!(first.agent.address(&web), address);

    let rival = second.agent.put(model::balancer("rival", [pod.http(80)]));
    assert_says(&second.lacks(&rival, "Ready", "AddressUnavailable"), "shareBetweenTenants");
    edge.edit(json!({ "external": { "shareBetweenTenants": true } })).unwrap();
    assert_says(&second.lacks(&rival, "Ready", "PortUnavailable"), "another tenant has port 80/TCP");
    let neighbour = second.agent.put(model::balancer("neighbour", [pod.tcp(81)]));
    assert_eq!(second.agent.address(&neighbour), address);
    [80, 81].into_iter().for_each(|port| answers(Probe::to(address, port)));

    let clash = first.agent.put(model::balancer("clash", [pod.tcp(taken.local_addr().unwrap().port())]));
    assert_says(&first.lacks(&clash, "Ready", "PortUnavailable"), "Address already in use");
    let envoy = await_state(&[edge.name()], "Rejected");
    let listener = held(&envoy, "Listener", &format!("{}/{clash}/8088/TCP", first.tenant.name()));
    assert_says(listener["rejection"].as_str().unwrap(), "Address already in use");

    first.agent.delete(&clash);
    await_state(&[edge.name()], "Synced");
    second.agent.delete(&rival);
    first.agent.delete(&web);
    falls_silent(Probe::to(address, 80));

    second.edit(json!({ "peers": [first.tenant.name(), "hub"] }));
    first.edit(json!({ "egressCIDRs": [IpNet::from(plan::address("client", Family::V4))] }));
    second.agent.put(model::export("auth", [pod.tcp(80)]));
    first.agent.put(import(Audience::Importer, second.tenant.name()));
    answers(Probe::to(address, 80));
    Probe::to(address, 80).via("hub-1").tcp().unwrap_err();
    answers(Probe::to(address, 81).via("hub-1"));
    let to_hub = second.agent.put(import(Audience::Management, ""));
    assert_says(&second.lacks(&to_hub, "Accepted", "ExternalProxy"), "no pods");

    for (spec, words) in [
        (json!({ "external": null }), "cannot be added or removed"),
        (json!({ "replicas": 3 }), "has no pods"),
        (json!({ "external": { "addresses": [] } }), "addresses"),
        (json!({ "external": { "addresses": ["192.0.2.0/24"] } }), "addresses"),
    ] {
        assert_says(&format!("{:#}", edge.edit(spec).unwrap_err()), words);
    }
}

#[test]
fn proxy_config_shows_a_pods_envoy_and_is_closed_to_the_network() {
    let pod = Pod::start("inventory");
    let stage = Stage::serving(ScratchTenant::new("inventory", json!({})));
    let (name, _) = stage.serve("web", &pod);
    let namespace = stage.tenant.namespace();
    let envoy = await_state(&["default", "--namespace", &namespace], "Synced");
    assert!(envoys(&namespace, "default").unwrap().iter().any(|pod| envoy["name"] == status::name(pod)), "{envoy}");
    let endpoints = held(&envoy, "Endpoints", &format!("{}/{name}/80/TCP", stage.tenant.name()));
    assert_says(endpoints["summary"][0].as_str().unwrap(), &Pod::node().to_string());

    let hub = Cluster::Hub.objects("Pod").within(SYSTEM).get(envoy["hub"].as_str().unwrap()).unwrap();
    let address = hub["status"]["podIP"].as_str().context("the hub has no address").unwrap().parse().unwrap();
    let open = |port| lab::on_host("hub-1", || Probe::to(address, port).connect().is_ok());
    assert_eq!([open(8081), open(8082)], [true, false]);

    let run = Cluster::Hub.fairlead(&["proxy", "bootstrap", "default", "--namespace", &namespace]);
    assert!(run.code == 2 && run.stderr.contains("runs as pods"), "{run}");
}
