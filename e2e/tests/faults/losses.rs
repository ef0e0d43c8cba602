//! The hub loses objects that it stored.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, Undo, eventually, port, status,
};
use serde_json::json;

use crate::frame::{Frame, at_once};
use crate::secrets;

const READY: &str = "fairlead.dev/Ready";

#[test]
fn deleting_all_ledgers_fails_no_request_and_moves_nothing() {
    let frame = Frame::begin("ledgers");
    let delete =
        || drop(Cluster::Hub.kubectl(&["delete", "ledgers", "--all", "--all-namespaces", "--wait=false"]).unwrap());

    // The audit after each step requires that the ledger is whole again.
    frame.step("all Ledgers are deleted", |_| delete());
    frame.step("they are deleted while no hub runs", |_| {
        let _stopped = Controller::HUB.stop();
        delete();
    });
}

/// Who holds a pool address, by the ledger.
fn holder(address: IpAddr) -> Result<String> {
    let pages = Cluster::Hub.objects("Ledger").list()?;
    let mut claims = pages.iter().flat_map(|page| status::items(&page["spec"]["claims"]));
    let held = claims.find(|claim| claim["value"] == json!(address) && claim["releasedAt"].is_null());
    Ok(held.with_context(|| format!("nobody holds {address}"))?["owner"].to_string())
}

#[test]
fn a_tenant_whose_namespace_is_deleted_is_not_ready_and_gets_its_addresses_back() {
    let service = |name: &str| Service::load_balancer(name).selecting("web").tcp(80, port::IDENTITY);
    let [(east, neighbour), (west, address)] = at_once(Cluster::TENANTS, |tenant| {
        let namespace = Namespace::new(tenant, "lost-namespace");
        namespace.apply(service("web"));
        namespace.start(Echo::new("web"));
        let address = namespace.address("web", Family::V4);
        for node in Cluster::Hub.nodes() {
            eventually("the Service answers", PATIENCE, || Probe::to(address, 80).via(node).tcp());
        }
        (namespace, address)
    });
    west.apply(service("deleted-meanwhile"));
    let unwanted = west.address("deleted-meanwhile", Family::V4);
    let owner = holder(address).unwrap();
    let load = Load::start(move || Probe::to(neighbour, 80).timeout(PATIENCE).tcp());

    let (namespaces, stored) = (Cluster::Hub.objects("Namespace"), secrets::of_tenant(Cluster::West));
    let uid = || Ok::<_, anyhow::Error>(namespaces.get("tenant-west")?["metadata"]["uid"].take());
    let old = uid().unwrap();
    let new_token = || {
        eventually("the namespace is made again, with a token", PATIENCE, || {
            ensure!(uid()? != old, "the old one is still there");
            secrets::read(&stored, "join-token", "token")
        })
    };
    namespaces.delete("tenant-west").unwrap();
    let rejoin = Undo::by(|| Controller::agent(Cluster::West).upgrade(&json!({ "hub": { "token": new_token() } })));
    let shown = eventually("the Service is not ready", PATIENCE, || {
        let web = west.objects("Service").get("web")?;
        status::condition(&web, READY, false)?;
        status::address(&web, Family::V4)
    });
    assert_eq!(shown, address);

    new_token();
    west.objects("Service").delete("deleted-meanwhile").unwrap();
    east.apply(service("coveting").spec("loadBalancerIP", address.to_string()));
    eventually("another tenant finds the address held", PATIENCE, || {
        let ready = east.objects("Service").condition("coveting", READY, false)?;
        ensure!(ready["message"].to_string().contains("is held by another"), "{ready}");
        Ok(())
    });
    assert_eq!(holder(address).unwrap(), owner);
    holder(unwanted).unwrap();

    drop(rejoin);
    eventually("the Service answers at its address again", PATIENCE, || {
        west.objects("Service").condition("web", READY, true)?;
        Probe::to(address, 80).tcp()
    });
    assert_eq!((west.address("web", Family::V4), holder(address).unwrap()), (address, owner));
    eventually("the address that nothing shows is released", PATIENCE, || holder(unwanted).err().context("it is held"));
    load.finish().assert_no_failures();
}
