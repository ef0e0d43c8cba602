//! What the rules export, and what both sides are told.

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Controller, Namespace, PATIENCE, Service, Undo, eventually, port, sharing};
use serde_json::{Value, json};

use super::entry;

fn service(name: &str, labels: Value) -> Value {
    let mut service = Value::from(Service::cluster_ip(name).tcp(80, port::HTTP));
    service["metadata"]["labels"] = labels;
    service
}

fn wanted(name: &str) -> Value {
    service(name, json!({ sharing::LABEL: "true" }))
}

fn set(namespace: &str, name: &str, selector: Value) -> Value {
    json!({
        "apiVersion": "fairlead.dev/v1alpha1",
        "kind": "ExportedServiceSet",
        "metadata": { "namespace": namespace, "name": name },
        "spec": { "exportRules": [{ "nameSelector": selector }] },
    })
}

#[track_caller]
fn await_service(namespace: &Namespace, name: &str) -> Value {
    eventually(&format!("{name} exists"), PATIENCE, || namespace.objects("Service").get(name))
}

#[test]
fn aliases_conflicts_and_obstacles_show_on_both_sides() {
    let shop = Namespace::new(Cluster::East, "shop");
    let store = shop.name().replace("shop", "store");
    let tracked = json!({ sharing::LABEL: "true", "team": "a", "app.kubernetes.io/instance": "shop" });
    for manifest in [service("cart", tracked), wanted("basket"), wanted("taken"), service("unwanted", json!({}))] {
        shop.apply(manifest);
    }
    shop.apply_yaml(
        "{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: a.test}}",
    );
    let rules = [("cart", json!({ "namespace": store, "name": "basket" })), ("*", json!({ "namespace": store }))];
    let rule = |(name, alias)| json!({ "nameSelector": { "namespace": shop.name(), "name": name, "alias": alias } });
    let _rules = sharing::add_rules(Cluster::East, "west", rules.map(rule).into());

    let listed = |list: &str, name: &str| {
        let service = format!("{}/{name}", shop.name());
        eventually("status lists it", PATIENCE, || entry(&sharing::sets(Cluster::East), "west", list, &service))
    };
    assert_eq!(listed("exportedServices", "cart")["exportedAs"], format!("{store}/basket"));
    assert_eq!(listed("refusedServices", "alias")["reason"], "ExternalName");
    let conflict = listed("refusedServices", "basket")["message"].to_string();
    assert!(conflict.contains(&format!("{0}/basket and {0}/cart", shop.name())), "{conflict}");

    sharing::await_report(Cluster::West, "offers", &[&format!("{store}/basket"), "NamespaceMissing"]);
    sharing::await_report(Cluster::West, "offers", &[&format!("{store}/unwanted"), "NotSelected"]);
    eventually("an Event names the missing namespace", PATIENCE, || {
        let events = Controller::agent(Cluster::West).objects("ConfigMap").events("service-selector")?;
        let names_it =
            |event: &Value| event["message"].to_string().contains(&format!("namespace {store} does not exist"));
        events.iter().any(names_it).then_some(()).context("there is none")
    });
    let at_hub = Cluster::Hub.objects("LoadBalancer").within("tenant-west").list().unwrap();
    assert!(!json!(at_hub).to_string().contains(&store), "what nobody imports has a listener");
    assert_eq!(shop.objects("Service").labelled("fairlead.dev/companion-of").unwrap(), [] as [Value; 0]);

    shop.objects("Service").patch("taken", json!({ "metadata": { "labels": { sharing::LABEL: null } } })).unwrap();
    sharing::await_report(Cluster::West, "offers", &[&format!("{store}/taken"), "NotSelected"]);
    let importer = Namespace::new(Cluster::West, "store");
    let mine = importer.apply(Service::cluster_ip("taken-east").tcp(81, port::HTTP));
    shop.apply(wanted("taken"));
    sharing::await_report(Cluster::West, "offers", &[&format!("{store}/taken"), "NameTaken"]);
    assert_eq!(importer.objects("Service").get("taken-east").unwrap(), mine);

    let labels = await_service(&importer, "basket-east")["metadata"]["labels"].take();
    assert!(labels["team"] == "a" && labels["app.kubernetes.io/instance"].is_null(), "{labels}");
    await_service(&shop, "cart-nodeport");
    assert_eq!(shop.objects("Service").labelled("fairlead.dev/companion-of").unwrap().len(), 1);

    shop.apply(service("cart", json!({})));
    sharing::await_absence(&importer.objects("Service"), "basket-east");
}

#[test]
fn a_team_exports_its_own_services_while_the_admin_delegates() {
    let [team, importer] = [Cluster::West, Cluster::East].map(|cluster| Namespace::new(cluster, "team"));
    let neighbour = Namespace::new(Cluster::West, "neighbour");
    team.apply(wanted("chess"));
    neighbour.apply(wanted("secret"));
    team.apply(set("", "east", json!({ "namespace": "*", "name": "*" })));
    let sets = team.objects("ExportedServiceSet");
    let refused = eventually("the set is refused", PATIENCE, || sets.condition("east", "Accepted", false));
    assert_eq!(refused["reason"], "NotDelegated");

    let delegation = sharing::delegate(&team, "east");
    await_service(&importer, "chess-west");
    eventually("the team's one Service is all that it exports", PATIENCE, || {
        let listed = sets.get("east")?["status"]["exportedServices"].take();
        let name = format!("{}/chess", team.name());
        ensure!(listed == json!([{ "service": name, "exportedAs": name, "importers": ["east"] }]), "{listed}");
        sets.condition("east", "Ready", true)
    });

    drop(delegation);
    sharing::await_absence(&importer.objects("Service"), "chess-west");
}

#[test]
fn a_set_that_cannot_work_is_told_why() {
    let apply = |name: &str, selector: Value| Cluster::East.apply(set(Controller::NAMESPACE, name, selector));
    for (name, selector, cause) in [
        ("nowhere", json!({ "namespace": "a", "name": "*", "alias": { "name": "b" } }), "alias.name"),
        ("nowhere", json!({ "namespace": "a", "name": "web-*" }), "should match"),
        ("nowhere", json!({ "namespace": "a" }), "Required"),
        ("not.a.tenant", json!({ "namespace": "a", "name": "b" }), "name the set after"),
    ] {
        let error = format!("{:#}", apply(name, selector).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }

    let sets = sharing::sets(Cluster::East);
    let _removed = Undo::by(|| sets.delete("nowhere").unwrap());
    apply("nowhere", json!({ "namespace": "a", "name": "*" })).unwrap();
    let ready = eventually("the set is not ready", PATIENCE, || sets.condition("nowhere", "Ready", false));
    assert!(ready["reason"] == "PeerNotAllowed" && ready["message"].to_string().contains("spec.peers"), "{ready}");
}
