//! Addresses from MetalLB in the management cluster, for a tenant of each topology.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port, status};
use serde_json::Value;

use crate::metallb::{MetalLb, Mode};

const ADDRESS: &str = "fairlead.dev/address";

#[test]
fn metallb_in_l2_mode_gives_plain_requested_shared_and_dual_stack_addresses() {
    gives_every_kind_of_address(Mode::L2);
}

#[test]
fn metallb_in_bgp_mode_gives_plain_requested_shared_and_dual_stack_addresses() {
    gives_every_kind_of_address(Mode::Bgp);
}

fn gives_every_kind_of_address(mode: Mode) {
    let metallb = MetalLb::for_tenants(mode);
    for (tenant, first) in Cluster::TENANTS.into_iter().zip([100, 110]) {
        let namespace = site(tenant, "addresses");
        let [requested, one, both4] = [0, 1, 2].map(|number| metallb.address(first + number, Family::V4));
        let [only6, both6] = [3, 4].map(|number| metallb.address(first + number, Family::V6));
        namespace.apply(service("plain", 80).udp(53, port::IDENTITY));
        namespace.apply(service("requested", 80).spec("loadBalancerIP", requested.to_string()));
        namespace.apply(service("shared-a", 80).annotation("fairlead.dev/share-address", namespace.name()));
        namespace.apply(service("shared-b", 81).annotation("fairlead.dev/share-address", namespace.name()));
        namespace.apply(service("dual", 80).dual_stack());
        namespace.apply(service("dual-v4", 80).dual_stack().annotation(ADDRESS, &one.to_string()));
        namespace.apply(service("dual-v6", 80).dual_stack().annotation(ADDRESS, &only6.to_string()));
        namespace.apply(service("dual-both", 80).dual_stack().annotation(ADDRESS, &format!("{both4},{both6}")));

        let served = |name, port, family| {
            let address = eventually(&format!("{name} in {tenant} answers over {family:?}"), PATIENCE, || {
                answering(&namespace, name, port, family)
            });
            assert!(metallb.has(address), "{name} has {address}");
            address
        };
        let plain = served("plain", 80, Family::V4);
        eventually("UDP is answered", PATIENCE, || Probe::to(plain, 53).udp());
        assert_eq!(served("requested", 80, Family::V4), requested);
        assert_eq!(served("shared-a", 80, Family::V4), served("shared-b", 81, Family::V4));
        let dual = |name| Family::BOTH.map(|family| served(name, 80, family));
        dual("dual");
        assert_eq!(dual("dual-v4")[0], one);
        assert_eq!(dual("dual-v6")[1], only6);
        assert_eq!(dual("dual-both"), [both4, both6]);
    }
}

#[test]
fn a_live_dual_stack_service_keeps_both_addresses_when_it_requests_one_of_them() {
    let _metallb = MetalLb::for_tenants(Mode::L2);
    let namespace = site(Cluster::East, "pinned");
    let addresses = || {
        eventually("both families answer", PATIENCE, || {
            Ok([answering(&namespace, "web", 80, Family::V4)?, answering(&namespace, "web", 80, Family::V6)?])
        })
    };
    namespace.apply(service("web", 80).dual_stack());
    let before = addresses();

    // The new port shows when the hub and MetalLB have acted on this edit.
    namespace
        .apply(service("web", 80).tcp(81, port::IDENTITY).dual_stack().annotation(ADDRESS, &before[0].to_string()));
    eventually("the new port answers", PATIENCE, || answering(&namespace, "web", 81, Family::V6));
    assert_eq!(addresses(), before);
}

#[test]
fn a_front_service_that_metallb_serves_ends_up_with_no_node_ports() {
    let _metallb = MetalLb::for_tenants(Mode::L2);
    let namespace = site(Cluster::West, "node-ports");
    namespace.apply(service("web", 80));
    let address = namespace.address("web", Family::V4);
    eventually("the front Service has no NodePort", PATIENCE, || {
        let front = front_service(Cluster::West, address)?;
        ensure!(status::node_port(&front, "TCP", 80).is_err(), "it has {}", front["spec"]["ports"]);
        answering(&namespace, "web", 80, Family::V4)
    });
}

#[test]
fn metallbs_refusal_of_an_address_shows_on_the_tenants_service_until_it_is_mended() {
    let metallb = MetalLb::for_tenants(Mode::L2);
    let namespace = site(Cluster::East, "refused");
    let outside = plan::range("bgp-pool", Family::V4).hosts().next().unwrap().to_string();
    namespace.apply(service("web", 80).annotation(ADDRESS, &outside));
    eventually("the Service has MetalLB's words", PATIENCE, || {
        let ready = namespace.objects("Service").condition("web", "fairlead.dev/Ready", false)?;
        let message = ready["message"].as_str().unwrap_or_default();
        ensure!(ready["reason"] == "ProviderError" && message.contains("not allowed in config"), "{ready}");
        Ok(())
    });

    let inside = metallb.address(100, Family::V4);
    namespace.apply(service("web", 80).annotation(ADDRESS, &inside.to_string()));
    assert_eq!(eventually("it answers", PATIENCE, || answering(&namespace, "web", 80, Family::V4)), inside);
}

/// A namespace with the pod that every [`service`] leads to.
pub fn site(tenant: Cluster, label: &str) -> Namespace {
    let namespace = Namespace::new(tenant, label);
    namespace.start(Echo::new("web"));
    namespace
}

pub fn service(name: &str, port: u16) -> Service {
    Service::load_balancer(name).selecting("web").tcp(port, port::IDENTITY)
}

/// The address of a Service that is ready and answers there.
pub fn answering(namespace: &Namespace, name: &str, port: u16, family: Family) -> Result<IpAddr> {
    let service = namespace.objects("Service").get(name)?;
    status::condition(&service, "fairlead.dev/Ready", true)?;
    let address = status::address(&service, family)?;
    Probe::to(address, port).tcp()?;
    Ok(address)
}

/// The Service in the management cluster that has a tenant's address.
pub fn front_service(tenant: Cluster, address: IpAddr) -> Result<Value> {
    let mut fronts = Cluster::Hub.objects("Service").within(&format!("tenant-{tenant}")).list()?;
    fronts.retain(|front| status::address(front, Family::of(address)).is_ok_and(|shown| shown == address));
    ensure!(fronts.len() == 1, "{} front Services have {address}", fronts.len());
    Ok(fronts.remove(0))
}
