//! Where the hub is reached from outside its cluster.

use anyhow::{Context, Result, anyhow, bail};
use fairlead_pki::dial;
use k8s_openapi::api::core::v1::{Node, Service};
use kube::ResourceExt;

use crate::cluster::{Cluster, Side};

/// On the hub's Service: the address to hand out, where that is not the Service's own.
const ADDRESS: &str = "fairlead.dev/hub-address";
const REMEDY: &str = "Pass --hub-address HOST:PORT";

/// The hub's `host:port`, from its Service in `namespace`.
pub async fn hub_address(cluster: &Cluster, namespace: &str) -> Result<String> {
    let service = cluster.within::<Service>(namespace).get(Side::Hub.program()).await?;
    if let Some(address) = service.annotations().get(ADDRESS) {
        return parse_address(address)
            .map_err(|cause| anyhow!("the annotation {ADDRESS} of the hub's Service: {cause}"));
    }
    match entrance(&service).with_context(|| format!("the Service {namespace}/{} is of no use", service.name_any()))? {
        Entrance::Own(host, port) => Ok(join(&host, port)),
        Entrance::NodePort(port) => {
            let nodes = cluster.list_all().await?;
            Ok(join(
                node_address(&nodes).with_context(|| format!("no node is ready and has an address. {REMEDY}"))?,
                port,
            ))
        }
    }
}

/// Reads an address as the agent does, and gives it as `host:port`.
pub fn parse_address(text: &str) -> Result<String, String> {
    dial::host_and_port(text).map(|(host, port)| join(&host, port.into())).map_err(|error| error.to_string())
}

#[derive(Debug, PartialEq)]
enum Entrance {
    Own(String, i32),
    NodePort(i32),
}

fn entrance(service: &Service) -> Result<Entrance> {
    let spec = service.spec.clone().unwrap_or_default();
    let port = spec.ports.iter().flatten().find(|port| port.name.as_deref() == Some("agents"));
    let port = port.with_context(|| format!("it has no port named agents. {REMEDY}"))?;
    let ingress = service.status.iter().filter_map(|status| status.load_balancer.as_ref()?.ingress.as_ref()).flatten();
    let given = ingress.filter_map(|ingress| ingress.hostname.clone().or_else(|| ingress.ip.clone()));
    match (given.chain(spec.external_ips.into_iter().flatten()).next(), spec.type_.as_deref(), port.node_port) {
        (Some(host), ..) => Ok(Entrance::Own(host, port.port)),
        (None, Some("NodePort"), Some(node_port)) => Ok(Entrance::NodePort(node_port)),
        (None, Some("LoadBalancer"), _) => bail!(
            "it has no address yet. Wait for the load balancer provider; if the cluster has none, upgrade the hub with \
             --set agentService.type=NodePort"
        ),
        _ => bail!("it has no address outside the cluster. {REMEDY}"),
    }
}

/// A ready node's address: external before internal, and of a node that takes pods before one that is being drained.
fn node_address(nodes: &[Node]) -> Option<&str> {
    let candidates = nodes.iter().filter_map(|node| {
        let status = node.status.as_ref()?;
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == "Ready" && condition.status == "True")?;
        let cordoned = node.spec.as_ref().and_then(|spec| spec.unschedulable).unwrap_or_default();
        Some(status.addresses.iter().flatten().filter_map(move |address| {
            let rank = ["ExternalIP", "InternalIP"].iter().position(|kind| *kind == address.type_)?;
            Some(((rank, cordoned), address.address.as_str()))
        }))
    });
    candidates.flatten().min_by_key(|(rank, _)| *rank).map(|(_, address)| address)
}

fn join(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_provider_s_address_comes_first_and_a_pending_one_is_not_guessed() {
        let of = |kind: &str, ingress: Value| {
            let spec = json!({"type": kind, "ports": [{"name": "agents", "port": 8443, "nodePort": 30443}]});
            entrance(&from_value(json!({"spec": spec, "status": {"loadBalancer": {"ingress": ingress}}})).unwrap())
        };
        assert_eq!(of("LoadBalancer", json!([{"hostname": "a.test"}])).unwrap(), Entrance::Own("a.test".into(), 8443));
        assert_eq!(of("NodePort", json!([])).unwrap(), Entrance::NodePort(30443));
        assert!(of("LoadBalancer", json!([])).unwrap_err().to_string().contains("agentService.type=NodePort"));
        assert!(of("ClusterIP", json!([])).unwrap_err().to_string().contains("--hub-address"));
    }

    #[test]
    fn a_ready_node_s_external_address_is_preferred() {
        let node = |ready: &str, kind: &str, address: &str| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            from_value(json!({"status": {"conditions": conditions, "addresses": [{"type": kind, "address": address}]}}))
        };
        let nodes = [("False", "ExternalIP", "a"), ("True", "InternalIP", "b"), ("True", "ExternalIP", "c")];
        let nodes = nodes.map(|(ready, kind, address)| node(ready, kind, address).unwrap());
        assert_eq!([1, 2, 3].map(|count| node_address(&nodes[..count])), [None, Some("b"), Some("c")]);
    }

    #[test]
    fn a_typed_address_gets_its_port_and_brackets() {
        assert_eq!(parse_address(" 2001:db8::1\n").unwrap(), "[2001:db8::1]:8443");
        assert_eq!(parse_address("https://hub.test:443/").unwrap(), "hub.test:443");
        assert!(parse_address("a,b=c").is_err());
    }
}
