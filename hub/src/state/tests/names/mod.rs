//! Which tenant gets which DNS record and which certificate. The tests play external-dns and cert-manager.

mod certificates;
mod ownership;
mod records;

use fairlead_proto::hub_names;
use fairlead_runtime::{Event, Key};
use serde_json::{Value, json};

use super::addresses::{front, global, outcome, pool, provide, requesting, service, start, then};
use super::rig::{Stored, gone, home, http_gateway, sent};
use super::rounds::{Leader, PEER};

/// A tenant with the domain `NAME.test`, an issuer, a pool and an agent that has sent all it has. `spec` overrides those.
fn named(name: &str, spec: Value) -> Stored {
    let mut all = json!({"domain": format!("{name}.test"), "issuer": {"name": "acme"}, "addressPool": "pool"});
    all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    all.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let mut tenant = global(name, all);
    tenant.2["status"]["agent"] = json!({
        "epoch": 1, "phase": "Synced", "since": "2026-01-01T00:00:00Z", "replica": PEER, "process": "1", "cluster": name,
        "version": "0",
    });
    tenant
}

/// A hub with the tenants `east` and `west`, which may both serve the names under `shared.test`.
fn hub() -> Leader {
    let shared = json!({"allowedDomains": ["*.shared.test"]});
    start([pool("198.18.0.0/24"), named("east", shared.clone()), named("west", shared)])
}

fn asking(mut object: Stored, field: &str, hostnames: &[&str]) -> Stored {
    object.2["spec"]["names"][field] = json!(hostnames);
    object
}

/// The Service `TENANT/NAME`, which asks for records.
fn with_records(name: &str, hostnames: &[&str]) -> Stored {
    asking(service(name), "records", hostnames)
}

/// The Service `TENANT/NAME`, which asks for certificates.
fn with_certificates(name: &str, hostnames: &[&str]) -> Stored {
    asking(service(name), "certificates", hostnames)
}

/// The route `TENANT/NAME`, on the tenant's `gateway`.
fn route(name: &str, hostnames: &[&str]) -> Stored {
    let (tenant, name) = name.split_once('/').unwrap();
    let attachments = json!([{"loadBalancer": "gateway", "port": 80, "hostnames": hostnames}]);
    sent("Route", tenant, name, json!({"attachments": attachments, "rules": [{"status": 404}]}))
}

/// Each record, as in `a.east.test A 198.18.0.1`.
fn records(hub: &Leader) -> Vec<String> {
    let sets = hub.all("DNSEndpoint").flat_map(|(_, it)| it["spec"]["endpoints"].as_array().into_iter().flatten());
    let line = |set: &Value| {
        let targets = set["targets"].as_array().unwrap();
        let words = [&set["dnsName"], &set["recordType"]].into_iter().chain(targets);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let mut all: Vec<_> = sets.map(line).collect();
    all.sort();
    all
}

/// Each Certificate, as its namespace and its hostname.
fn certificates(hub: &Leader) -> Vec<String> {
    let line = |(key, it): (&Key, &Value)| format!("{} {}", key.namespace, it["spec"]["dnsNames"][0].as_str().unwrap());
    let mut all: Vec<_> = hub.all("Certificate").map(line).collect();
    all.sort();
    all
}

/// The entries of `names` in the status of the load balancer or the route `TENANT/NAME`.
fn statuses<'a>(hub: &'a Leader, name: &str) -> impl Iterator<Item = &'a Value> {
    let key = Key::parse(&home(name));
    let (_, object) = hub.all("LoadBalancer").chain(hub.all("Route")).find(|(found, _)| **found == key).unwrap();
    object["status"]["names"].as_array().into_iter().flatten()
}

/// The reason of each of those entries.
fn reasons(hub: &Leader, name: &str) -> String {
    statuses(hub, name).map(|status| status["reason"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// The reason and the message of a Tenant's condition `Names`.
fn tenant_verdict(hub: &Leader, name: &str) -> String {
    let mut conditions = hub.get("Tenant", name)["status"]["conditions"].as_array().unwrap().iter();
    let names = conditions.find(|it| it["type"] == "Names").unwrap();
    format!("{}: {}", names["reason"].as_str().unwrap(), names["message"].as_str().unwrap())
}

/// Plays external-dns, which reads the present version of every DNSEndpoint.
fn read_records(hub: &mut Leader) {
    for (key, mut object) in hub.all("DNSEndpoint").map(|(key, it)| (key.clone(), it.clone())).collect::<Vec<_>>() {
        object["status"] = json!({"observedGeneration": object["metadata"]["generation"]});
        hub.put(("DNSEndpoint", key, object));
    }
    hub.rest();
}

/// Lets so many minutes pass, in which external-dns runs.
fn wait(hub: &mut Leader, minutes: u32) {
    for _ in 0..minutes {
        read_records(hub);
        hub.wait_a_minute();
    }
}

#[test]
fn without_the_crds_only_an_object_that_asks_hears_of_it_and_with_them_it_gets_its_names() {
    let mut hub = hub();
    let kinds = ["DNSEndpoint", "Certificate"];
    kinds.iter().for_each(|kind| hub.replica.observe(kind, Event::NotInstalled));
    let asks = asking(with_records("east/a", &["a.east.test"]), "certificates", &["*.east.test"]);
    then(&mut hub, [asks, http_gateway("east", 80), route("east/web", &["web.east.test"])]);
    assert_eq!([reasons(&hub, "east/a"), reasons(&hub, "east/web")], ["NamesUnavailable NamesUnavailable", ""]);
    assert!(tenant_verdict(&hub, "east").contains("lacks the CRD DNSEndpoint"));
    assert_eq!((outcome(&hub, "east/a"), records(&hub).len() + certificates(&hub).len()), ("198.18.0.1".into(), 0));

    kinds.iter().for_each(|kind| hub.replica.observe(kind, Event::Listing("".into())));
    hub.rest();
    assert_eq!(records(&hub), ["a.east.test A 198.18.0.1", "web.east.test A 198.18.0.2"]);
    assert_eq!(certificates(&hub), ["tenant-east *.east.test"]);
    assert_eq!(tenant_verdict(&hub, "east"), "Serving: ");
}

#[test]
fn a_tenant_without_a_domain_or_an_issuer_costs_no_write() {
    let mut hub = start([pool("198.18.0.0/24"), global("east", json!({"allowedDomains": ["*.east.test"]}))]);
    let asks = asking(with_records("east/a", &["a.east.test"]), "certificates", &["a.east.test"]);
    then(&mut hub, [asks, http_gateway("east", 80), route("east/web", &["web.east.test"])]);
    assert_eq!([reasons(&hub, "east/a"), reasons(&hub, "east/web")], ["NamesUnavailable NamesUnavailable", ""]);
    assert_eq!(records(&hub).len() + certificates(&hub).len(), 0);
    assert!(hub.all("Ledger").all(|(key, _)| !key.name.starts_with("names")));
}

#[test]
fn a_default_domain_gives_each_tenant_its_own_part() {
    let config = (
        "HubConfig",
        Key::cluster(fairlead_api::names::HUB_CONFIG),
        json!({"spec": {"tenant": {"domain": "apps.test"}}}),
    );
    let tenants = [named("east", json!({"domain": null})), named("west", json!({"domain": ""}))];
    let mut hub = start([pool("198.18.0.0/24"), config].into_iter().chain(tenants));
    then(&mut hub, [with_records("east/a", &["a.east.apps.test", "a.apps.test"])]);
    then(&mut hub, [with_records("west/a", &["a.west.apps.test"])]);
    assert_eq!(records(&hub), ["a.east.apps.test A 198.18.0.1"]);
    assert_eq!(
        [reasons(&hub, "east/a"), reasons(&hub, "west/a")],
        ["DomainNotAllowed RecordPending", "NamesUnavailable"]
    );
}
