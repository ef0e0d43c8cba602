//! The management cluster comes back from an old backup.

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, Undo, eventually, status};
use serde_json::{Value, json};

use crate::frame::Frame;
use crate::secrets;
use crate::secrets::AUTHORITY;

const KINDS: [&str; 10] =
    ["HubConfig", "AddressPool", "Tenant", "Proxy", "Ledger", "NodeSet", "PodSet", "LoadBalancer", "Route", "Export"];

#[test]
fn a_restored_hub_gives_back_the_addresses_that_tenants_show() {
    let frame = Frame::begin("restore");
    let [east, west] = &frame.sites;
    east.create("deleted-since");
    east.await_traffic("deleted-since");
    eventually("the Tenants of earlier tests are gone", PATIENCE, || {
        ensure!(Cluster::Hub.objects("Tenant").list()?.len() == Cluster::TENANTS_AND_EDGE.len(), "they are not");
        Ok(())
    });
    let backup = objects();
    let token = || secrets::read(&secrets::of_tenant(Cluster::East), "join-token", "token").unwrap();
    let first_token = token();

    // The restored ledger offers this Service's address to the next that asks.
    east.create("created-since");
    let address = east.await_traffic("created-since");
    east.delete("deleted-since");

    frame.step("the hub is restored, at first without its CA, and one agent is late", |frame| {
        let late_agent = Controller::agent(Cluster::East).stop();
        frame.without_clients(|| {
            let stopped = Controller::HUB.stop();
            let authority = Controller::HUB.objects("Secret").get(AUTHORITY).unwrap();
            let authority_restored = Undo::by(|| {
                create(&authority);
                Controller::HUB.pods().unwrap().iter().for_each(|pod| Controller::HUB.replace(pod));
            });
            Controller::HUB.objects("Secret").delete(AUTHORITY).unwrap();
            let restored = Undo::by(|| backup.iter().for_each(create));
            objects().iter().for_each(remove);
            drop((restored, stopped));

            await_refusal_to_start();
            assert!(Controller::HUB.objects("Secret").find(AUTHORITY).unwrap().is_none(), "the hub made a new CA");
            drop(authority_restored);
            for site in &frame.sites {
                site.await_traffic("web");
            }
        });

        west.create("newcomer");
        eventually("a new Service is told to wait for the late agent", PATIENCE, || {
            let ready = west.namespace.objects("Service").condition("newcomer", "fairlead.dev/Ready", false)?;
            ensure!(ready["message"].to_string().contains("restored from a backup"), "{ready}");
            Ok(())
        });
        drop(late_agent);
    });

    let created = east.namespace.objects("Service").get("created-since").unwrap();
    assert_eq!(status::address(&created, Family::V4).unwrap(), address);
    assert!(token() == first_token, "the hub issued a new token");
    let edge = eventually("edge is ready again", PATIENCE, || {
        let edge = Cluster::Hub.objects("Tenant").get("edge")?;
        status::condition(&edge, "Ready", true).map(|_| edge)
    });
    assert_eq!(edge["spec"]["transport"], Value::Null, "the hub took a restored Tenant for one of 0.1.0");
}

fn await_refusal_to_start() {
    let end = eventually("a hub exits", PATIENCE, || {
        let pods = Controller::HUB.pods()?;
        let containers = pods.iter().map(|pod| &pod["status"]["containerStatuses"][0]);
        let mut ends = containers.flat_map(|one| [&one["state"]["terminated"], &one["lastState"]["terminated"]]);
        ends.find(|end| end.is_object()).cloned().context("none has")
    });
    assert!(end["exitCode"] != 0 && end["message"].to_string().contains("Restore that Secret"), "{end}");
}

/// Fairlead's own objects, and the front Services and Secrets in the tenants' namespaces.
fn objects() -> Vec<Value> {
    let mut all: Vec<Value> = KINDS.iter().flat_map(|kind| Cluster::Hub.objects(kind).list().unwrap()).collect();
    for tenant in Cluster::TENANTS_AND_EDGE {
        for kind in ["Secret", "Service"] {
            for mut object in Cluster::Hub.objects(kind).within(&format!("tenant-{tenant}")).list().unwrap() {
                (object["apiVersion"], object["kind"]) = (json!("v1"), json!(kind));
                all.push(object);
            }
        }
    }
    all
}

fn remove(object: &Value) {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let objects = Cluster::Hub.objects(object["kind"].as_str().unwrap()).within(namespace);
    if object["metadata"]["finalizers"].is_array() {
        objects.patch(status::name(object), json!({ "metadata": { "finalizers": null } })).unwrap();
    }
    objects.delete(status::name(object)).unwrap();
}

/// Creates an object as a restore does: with a new UID, and no status.
fn create(saved: &Value) {
    let mut object = saved.clone();
    object.as_object_mut().unwrap().remove("status");
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    let created = Cluster::Hub.apply(object).unwrap();
    assert_ne!(created["metadata"]["uid"], saved["metadata"]["uid"], "{} was never gone", status::name(saved));
}
