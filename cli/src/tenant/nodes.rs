//! Checks the `backendCIDRs` of a new Tenant, or proposes some from the nodes of its cluster.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use fairlead_api::{AddressPool, HubConfig, NodeSet, Tenant};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::exit;
use crate::exit::Exit;
use crate::output::Output;

/// How long each answer of the tenant's cluster is awaited. The Tenant is made with or without it.
const DEADLINE: Duration = Duration::from_secs(5);

/// Reads one network of `--backend-cidrs`. A bare address stands for itself.
pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let network = network.map_err(|_| "write it like 192.0.2.0/24 or 2001:db8::/64".to_owned())?;
    if network == network.trunc() {
        Ok(network)
    } else {
        Err(format!("write {} for the network, or {} for the address alone", network.trunc(), network.addr()))
    }
}

/// Fails if one of `networks` would take a node from a tenant that has it through a wider network.
pub async fn check_unused(hub: &Cluster, networks: &[IpNet]) -> Result<()> {
    let sets = hub.list_all::<NodeSet>().await?;
    for tenant in hub.list_all::<Tenant>().await? {
        let granted = super::policy(&tenant).backend_cidrs.iter().flatten();
        let granted: Vec<IpNet> = granted.filter_map(|cidr| cidr.parse().ok()).collect();
        let namespace = tenant.status.as_ref().and_then(|status| status.namespace.clone());
        let nodes = sets.iter().filter(|set| set.namespace() == namespace).flat_map(|set| &set.spec.0.nodes);
        for address in nodes.flat_map(|node| &node.addresses).filter_map(|it| it.ip.parse::<IpAddr>().ok()) {
            let narrowest =
                |all: &[IpNet]| all.iter().copied().filter(|it| it.contains(&address)).max_by_key(IpNet::prefix_len);
            if let Some((new, old)) = narrowest(networks).zip(narrowest(&granted))
                && new.prefix_len() > old.prefix_len()
            {
                let name = tenant.name_any();
                return Err(Exit::Failed.because(format!(
                    "{new} would take the node {address} from the Tenant {name}, which has it through {old}. Name \
                     another network, or narrow the backendCIDRs of {name} first"
                )));
            }
        }
    }
    Ok(())
}

/// Tells the operator how to approve the nodes of a Tenant that lacks `backendCIDRs`. `context` is its cluster's.
pub async fn advise(hub: &Cluster, tenant: &str, context: Option<&str>, output: &Output) {
    output.warning(&format!("{tenant} has no backendCIDRs, which the transport NodePort needs."));
    if let Some(context) = context {
        match propose(hub, context).await {
            Ok((free, taken)) => {
                if !taken.is_empty() {
                    let taken = taken.iter().map(|it| it.addr().to_string()).collect::<Vec<_>>().join(", ");
                    output.warning(&format!("not proposed, as the management cluster's or another tenant's: {taken}."));
                }
                if (1..=Tenant::BACKEND_CIDRS).contains(&free.len()) {
                    output.note("Approve its present nodes with this, or name their network to admit later ones too:");
                    return output.note(Tenant::approval(tenant, &free));
                }
            }
            Err(error) => output.warning(&format!("cannot propose any: {}.", exit::describe(&error))),
        }
    }
    output.note("Once its agent has connected, this prints the command that approves the nodes that it reports:");
    output.note(format!("kubectl get tenants.fairlead.dev {tenant} --output 'jsonpath={{.status.approval}}'"));
}

/// The addresses of the nodes in `context` that may be approved, and those that are known to be someone else's.
async fn propose(hub: &Cluster, context: &str) -> Result<(Vec<IpNet>, Vec<IpNet>)> {
    let nodes = hub.in_context(context, DEADLINE).await?.list_all::<Node>().await?;
    let internal = nodes.iter().flat_map(addresses).filter(|entry| entry.type_ == "InternalIP");
    let internal: BTreeSet<IpNet> = internal.filter_map(|entry| parse_network(&entry.address).ok()).collect();
    let taken = taken(hub).await?;
    Ok(internal.into_iter().partition(|address| !taken.iter().any(|network| network.contains(address))))
}

/// The networks of the management cluster and of the other tenants.
async fn taken(hub: &Cluster) -> Result<Vec<IpNet>> {
    let mut taken = Vec::new();
    for node in hub.list_all::<Node>().await? {
        taken.extend(addresses(&node).map(|entry| entry.address.clone()));
        taken.extend(node.spec.and_then(|spec| spec.pod_cidrs).unwrap_or_default());
    }
    let nodes = hub.list_all::<NodeSet>().await?.into_iter().flat_map(|set| set.spec.0.nodes);
    taken.extend(nodes.flat_map(|node| node.addresses).map(|address| address.ip));
    taken.extend(hub.list_all::<AddressPool>().await?.into_iter().flat_map(|pool| pool.spec.cidrs));
    taken.extend(
        hub.list_all::<HubConfig>().await?.into_iter().filter_map(|config| config.spec.reserved_cidrs).flatten(),
    );
    // A network of all addresses says nothing about whose one of them is.
    let granted = hub.list_all::<Tenant>().await?.into_iter().filter_map(|tenant| tenant.spec.policy.backend_cidrs);
    taken.extend(granted.flatten().filter(|cidr| !cidr.ends_with("/0")));
    let parse = |text: &String| text.parse().ok().or_else(|| parse_network(text).ok());
    Ok(taken.iter().filter_map(parse).collect())
}

fn addresses(node: &Node) -> impl Iterator<Item = &NodeAddress> {
    node.status.iter().flat_map(|status| &status.addresses).flatten()
}
