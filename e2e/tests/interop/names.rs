//! The hub gives names and certificates through the management cluster's external-dns and cert-manager.
//!
//! The objects are the examples of docs/names.md, with the lab's zone and issuer.

use anyhow::{Context, ensure};
use fairlead_e2e::manual::{Example, Page};
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, Service, Undo, eventually, interop, port, status};
use serde_json::{Value, json};

use crate::certificates::{assert_redirected, await_https, renew_under_traffic};
use crate::records::{await_records, ingress, route, shop};

/// The manual's example of this kind.
fn example(kind: &str) -> Value {
    let mut page = Page::read("docs/names.md");
    page.text =
        page.text.replace("apps.example", &interop::zone(Cluster::Hub)).replace("letsencrypt}", "pebble-dns01}");
    let of_kind = |example| match example {
        Example::Named(object) | Example::Shared(_, object) if object["kind"] == kind => Some(object),
        _ => None,
    };
    page.examples().unwrap().into_iter().find_map(of_kind).unwrap()
}

/// Gives every tenant a domain and the issuer, until the result is dropped.
fn grant() -> Undo<'static> {
    let set = |tenant: &Value| {
        Cluster::Hub.objects("HubConfig").patch("default", json!({ "spec": { "tenant": tenant } })).unwrap();
    };
    let undo = Undo::by(move || set(&json!({ "domain": null, "issuer": null })));
    set(&example("HubConfig")["spec"]["tenant"]);
    undo
}

/// The name `label` under a tenant's domain.
fn within(tenant: Cluster, label: &str) -> String {
    format!("{label}.{tenant}.{}", interop::zone(Cluster::Hub))
}

/// The first hostname in an object's status. cert-manager waits a minute for a DNS-01 record to spread.
fn await_name(namespace: &Namespace, kind: &str, name: &str) -> String {
    eventually(&format!("the {kind} shows a name"), PATIENCE * 3, || {
        let object = namespace.objects(kind).get(name)?;
        let mut entries = object["status"]["loadBalancer"]["ingress"].as_array().into_iter().flatten();
        entries.find_map(|entry| entry["hostname"].as_str().map(String::from)).context("it has none")
    })
}

fn await_event(namespace: &Namespace, kind: &str, name: &str, reason: &str) {
    eventually(&format!("the {kind} {name} has the Event {reason}"), PATIENCE, || {
        let events = namespace.objects(kind).events(name)?;
        ensure!(events.iter().any(|event| event["reason"] == reason), "it has {events:?}");
        Ok(())
    });
}

#[test]
fn an_ingress_with_one_annotation_answers_over_verified_https_and_a_listener_and_a_host_get_certificates() {
    let _granted = grant();
    let shops = [Cluster::East, Cluster::Edge].map(|tenant| shop(tenant, "hub-names").0);
    shops.iter().for_each(|namespace| drop(namespace.apply(example("Ingress"))));
    let (east, www, deep) = (&shops[0], within(Cluster::East, "www"), within(Cluster::East, "a.b"));
    let mut secured = route("https", &www);
    secured["spec"]["parentRefs"][0]["name"] = json!("shop");
    let mut own_host = ingress(&deep);
    own_host["metadata"] = json!({ "name": "deep", "annotations": { "fairlead.dev/issue-certificate": "true" } });
    [example("Gateway"), secured, own_host].into_iter().for_each(|object| drop(east.apply(object)));

    for namespace in &shops {
        let name = await_name(namespace, "Ingress", "shop");
        assert!(name.ends_with(&within(namespace.cluster(), "")), "{name}");
        await_https(&name, 200);
        assert_redirected(&name);
        assert!(namespace.objects("Secret").list().unwrap().is_empty());
    }
    await_https(&deep, 200);
    let web = await_https(&www, 200);
    eventually("the Gateway is programmed", PATIENCE, || east.objects("Gateway").condition("shop", "Programmed", true));

    let await_explained = |words: &str| {
        for (cluster, more) in [(Cluster::East, &[][..]), (Cluster::Hub, &["--tenant", "east"])] {
            for object in ["ingress/shop", "httproute/https"] {
                eventually(&format!("explain says that {words}"), PATIENCE, || {
                    let explained =
                        cluster.fairlead(&[&["explain", object, "-n", east.name()], more].concat()).success()?;
                    ensure!(explained.contains(words), "{explained}");
                    Ok(())
                });
            }
        }
    };
    await_explained("external-dns has read it");
    await_explained("cert-manager has issued it");

    let certificates = Cluster::Hub.objects("Certificate").within("tenant-east").list().unwrap();
    let wildcard = certificates.iter().find(|it| it["spec"]["dnsNames"] == json!([within(Cluster::East, "*")]));
    assert_eq!(certificates.len(), 2);
    renew_under_traffic(Cluster::Hub, "tenant-east", status::name(wildcard.unwrap()), &web);

    let mistyped = json!({"spec": {"tenant": {"issuer": {"name": "missing"}}}});
    Cluster::Hub.objects("HubConfig").patch("default", mistyped).unwrap();
    await_explained("cert-manager has yet to issue");
    await_https(&www, 200);
}

#[test]
fn a_services_records_go_before_another_tenant_gets_its_address() {
    let _granted = grant();
    let ((east, _), west) = (shop(Cluster::East, "hub-records"), Namespace::new(Cluster::West, "hub-records"));
    let mut db = example("Service");
    db["spec"]["selector"] = Value::from(Service::load_balancer("db").selecting("web"))["spec"]["selector"].take();
    db["spec"]["ports"][0]["targetPort"] = json!(port::HTTP);
    let (wildcard, below) = (within(Cluster::East, "*.db"), within(Cluster::East, "any.db"));
    let listed = &mut db["metadata"]["annotations"]["fairlead.dev/hostname"];
    *listed = json!(format!("{}, {wildcard}", listed.as_str().unwrap()));
    east.apply(db);
    let (address, names) =
        (east.address("db", Family::V4), [await_name(&east, "Service", "db"), within(Cluster::East, "db"), below]);
    names.iter().for_each(|name| await_records(name, Family::V4, &[address]));
    eventually("the Service answers", PATIENCE, || Probe::to(address, 5432).web(&names[0]).echo("/"));

    let rival = Service::load_balancer("rival").tcp(80, port::HTTP).annotation("fairlead.dev/hostname", &names[1]);
    west.apply(rival);
    await_event(&west, "Service", "rival", "DomainNotAllowed");

    east.objects("Service").delete("db").unwrap();
    west.apply(
        Service::load_balancer("next").tcp(80, port::HTTP).annotation("fairlead.dev/address", &address.to_string()),
    );
    names.iter().for_each(|name| await_records(name, Family::V4, &[]));
    let endpoints = Cluster::Hub.objects("DNSEndpoint").within("tenant-east");
    let is_withdrawing =
        |endpoint: &Value| endpoint["metadata"]["annotations"]["fairlead.dev/former-targets"] == json!(address);
    assert!(endpoints.list().unwrap().iter().any(is_withdrawing));
    eventually("the other tenant has the address", PATIENCE * 2, || {
        status::address(&west.objects("Service").get("next")?, Family::V4)
    });
    assert!(!endpoints.list().unwrap().iter().any(is_withdrawing));
}
