//! Compares each layer with the one before it.
//!
//! ```text
//! tenant's Services ═ LoadBalancers ═ front Services and their slices, ledger, each Envoy ═ what answers
//! ```

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use fairlead_e2e::status::items;
use fairlead_e2e::{Cluster, Family, status};
use serde_json::Value;

use super::{PORT, Site};
use crate::fleet::Fleet;

/// What must not change while a Service exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    service: String,
    address: String,
    listener_port: String,
}

/// One port of one LoadBalancer, as the hub reports it.
struct Path {
    balancer: String,
    origin: String,
    uid: String,
    front: String,
    address: String,
    port: String,
    listener_port: String,
    node_port: String,
}

/// Succeeds if all layers agree, and returns the place of each Service by its UID.
pub fn all(sites: &[Site]) -> Result<BTreeMap<String, Place>> {
    let (mut places, mut owners) = (BTreeMap::new(), BTreeMap::new());
    for site in sites {
        let paths = tenant(site).with_context(|| format!("in {}", site.tenant()))?;
        let listener_ports: BTreeSet<_> = paths.iter().map(|path| &path.listener_port).collect();
        ensure!(listener_ports.len() == paths.len(), "{} has a listener port twice", site.tenant());
        for Path { uid, origin: service, address, port, listener_port, .. } in paths {
            let owner = owners.entry(address.clone()).or_insert_with(|| uid.clone());
            ensure!(*owner == uid, "{address} was given twice");
            if port == PORT.to_string() && service.starts_with("Service/") {
                places.insert(uid, Place { service, address, listener_port });
            }
        }
    }
    Ok(places)
}

fn tenant(site: &Site) -> Result<Vec<Path>> {
    let namespace = format!("tenant-{}", site.tenant());
    let stored = |kind| Cluster::Hub.objects(kind).within(&namespace).list();
    let balancers = stored("LoadBalancer")?;
    balancers.iter().try_for_each(|balancer| status::condition(balancer, "Ready", true).map(drop))?;
    let paths: Vec<Path> = balancers.iter().flat_map(paths_of).collect();
    let mut services = site.namespace.objects("Service").list()?;
    services.retain(|service| service["spec"]["type"] == "LoadBalancer");

    let own = paths.iter().filter(|path| path.origin.starts_with(&format!("Service/{}/", site.namespace.name())));
    agree(
        "the tenant's Services",
        own.map(|path| format!("{} {}:{} to {}", path.uid, path.address, path.port, path.node_port)),
        services.iter().flat_map(|service| ports_of(service, "uid", "nodePort")),
    )?;

    let fronts = stored("Service")?;
    agree(
        "the front Services",
        paths.iter().map(|path| format!("{} {}:{} to {}", path.front, path.address, path.port, path.listener_port)),
        fronts.iter().flat_map(|front| ports_of(front, "name", "targetPort")),
    )?;
    agree(
        "the EndpointSlices",
        paths.iter().map(|path| path.front.clone()),
        stored("EndpointSlice")?.iter().map(|slice| text(&slice["metadata"]["labels"]["kubernetes.io/service-name"])),
    )?;

    let claimed = paths.iter().flat_map(|path| {
        [(&path.front, &path.address), (&path.balancer, &path.listener_port)]
            .map(|(owner, value)| format!("{namespace}/{owner} {value}"))
    });
    // The load balancer of the Ingresses outlives them, and has an address in each family.
    let further = balancers.iter().flat_map(|balancer| {
        let (front, addresses) = (text(&balancer["status"]["frontService"]), items(&balancer["status"]["addresses"]));
        addresses.map(move |address| format!("{front} {}", text(address)))
    });
    let claimed = claimed.chain(further.map(|claim| format!("{namespace}/{claim}")));
    let pages = Cluster::Hub.objects("Ledger").list()?;
    let claims = pages.iter().flat_map(|page| items(&page["spec"]["claims"]));
    let held = claims.filter(|claim| claim["releasedAt"].is_null());
    let held = held.map(|claim| format!("{} {}", text(&claim["owner"]), text(&claim["value"])));
    agree("the ledger", claimed, held.filter(|claim| claim.starts_with(&format!("{namespace}/"))))?;

    // Where a test has made no routes, any other cluster is an orphan.
    let routed = !stored("Route")?.is_empty();
    for envoy in Fleet::of(site.tenant()).envoys()? {
        let direct = paths.iter().filter(|path| path.origin.starts_with("Service/"));
        let wanted = direct.map(|path| format!("{} {}/TCP", path.origin, path.port));
        let found = envoy.clusters(site.tenant())?.into_iter().filter(|name| !routed || name.starts_with("Service/"));
        agree(envoy.name(), wanted, found)?;
    }

    for service in &services {
        status::condition(service, "fairlead.dev/Ready", true)?;
        for port in items(&service["spec"]["ports"]) {
            site.answers(status::address(service, Family::V4)?, text(&port["port"]).parse()?)?;
        }
    }
    Cluster::Hub.objects("Tenant").condition(site.tenant().name(), "Ready", true)?;
    Ok(paths)
}

fn paths_of(balancer: &Value) -> impl Iterator<Item = Path> {
    let (origin, status) = (&balancer["spec"]["origin"], &balancer["status"]);
    items(&status["ports"]).map(move |port| Path {
        balancer: status::name(balancer).into(),
        origin: ["kind", "namespace", "name"].map(|field| text(&origin[field])).join("/"),
        uid: text(&origin["uid"]),
        front: text(&status["frontService"]),
        address: text(&status["addresses"][0]),
        port: text(&port["port"]),
        listener_port: text(&port["listenerPort"]),
        node_port: text(&port["nodePorts"][0]),
    })
}

/// Each port of a Service, named by a field of its metadata and with a field that says where the port leads.
fn ports_of(service: &Value, name: &str, target: &str) -> Vec<String> {
    let (name, address) =
        (text(&service["metadata"][name]), text(&service["status"]["loadBalancer"]["ingress"][0]["ip"]));
    items(&service["spec"]["ports"])
        .map(|port| format!("{name} {address}:{} to {}", port["port"], port[target]))
        .collect()
}

fn agree(layer: &str, expected: impl Iterator<Item = String>, found: impl Iterator<Item = String>) -> Result<()> {
    let (expected, found): (BTreeSet<_>, BTreeSet<_>) = (expected.collect(), found.collect());
    let (missing, surplus) = (&expected - &found, &found - &expected);
    ensure!(expected == found, "only the LoadBalancers have {missing:?}, and only {layer} {surplus:?}");
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
