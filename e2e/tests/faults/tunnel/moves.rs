//! A live tenant changes its transport, or the Envoys that reach it through the tunnel.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{Cluster, ExternalProxy, Family, PATIENCE, Undo, eventually, status};
use serde_json::{Value, json};

use super::import::Import;
use super::{Site, step};
use crate::fleet::Fleet;

fn edit(tenant: Cluster, spec: Value) {
    Cluster::Hub.objects("Tenant").patch(tenant.name(), json!({ "spec": spec })).unwrap();
}

/// Waits until all of a tenant's load balancers are ready on one Proxy.
fn await_proxy(tenant: Cluster, Fleet { namespace, proxy }: Fleet) {
    eventually(&format!("{tenant} is on the Proxy {namespace}/{proxy}"), PATIENCE, || {
        for balancer in Cluster::Hub.objects("LoadBalancer").within(&format!("tenant-{tenant}")).list()? {
            status::condition(&balancer, "Ready", true)?;
            ensure!(balancer["status"]["proxy"] == format!("{namespace}/{proxy}"), "{}", balancer["status"]);
        }
        Cluster::Hub.objects("Tenant").condition(tenant.name(), "Ready", true)
    });
}

#[test]
fn a_change_of_transport_or_topology_fails_no_new_connection_and_an_outside_envoy_uses_the_tunnel() {
    let [east, edge] = [Cluster::East, Cluster::Edge].map(|tenant| Site::create(tenant, "moves"));
    let mut outside = ExternalProxy::new("moves", "west-api");

    step("east goes from NodePorts to the tunnel, and back", || {
        let clients = east.clients();
        let import = Import::start(Cluster::East, "moves");
        east.await_path(false);
        let back = Undo::by(|| edit(Cluster::East, json!({ "transport": "NodePort" })));
        edit(Cluster::East, json!({ "transport": "Tunnel" }));
        east.await_path(true);
        import.await_path(true);
        let through_the_tunnel = east.hold();
        drop(back);
        east.await_path(false);
        import.await_path(false);
        import.assert_unharmed();
        through_the_tunnel.iter().for_each(|connection| connection.assert_open());
        clients.assert_unharmed();
    });

    let mut clients = edge.clients();
    let pooled = edge.namespace.address("web", Family::V4);
    let home = Undo::by(|| {
        edit(Cluster::Edge, json!({ "topology": null, "proxy": null }));
        await_proxy(Cluster::Edge, Fleet::of(Cluster::Edge));
    });
    step("edge moves to the Envoys that it shares with west", || {
        clients.let_go();
        edit(Cluster::Edge, json!({ "topology": "Global" }));
        await_proxy(Cluster::Edge, Fleet::of(Cluster::West));
        eventually("edge's own Envoys are gone", PATIENCE, || {
            let left = Fleet::of(Cluster::Edge).objects("Pod").list()?;
            ensure!(left.is_empty(), "{} are left", left.len());
            Ok(())
        });
        edge.await_answers();
        clients.assert_unharmed();
    });

    step("edge moves to an Envoy outside Kubernetes", || {
        edit(Cluster::Edge, outside.users());
        outside.start();
        await_addresses(&edge, |address| address == outside.address(Family::V4));
        edge.await_answers();
    });

    step("edge moves back", || {
        drop(home);
        await_addresses(&edge, |address| address != outside.address(Family::V4));
        assert_eq!(edge.namespace.address("web", Family::V4), pooled);
        edge.await_answers();
    });
}

fn await_addresses(site: &Site, wanted: impl Fn(IpAddr) -> bool) {
    eventually("the Service and the Gateway show their new addresses", PATIENCE, || {
        let shown = [site.namespace.address("web", Family::V4), site.namespace.gateway_address("front", Family::V4)];
        ensure!(shown.into_iter().all(&wanted), "they show {shown:?}");
        Ok(())
    });
}
