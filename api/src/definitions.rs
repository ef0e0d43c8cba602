//! The CRDs: the derived schemas, with their printer columns and the rules that span fields.

use serde_json::{Value, json};

use crate::crd::{column, define, wide};
use crate::{AddressPool, Export, HubConfig, Ledger, LoadBalancer, NodeSet, PodSet, Proxy, Route, Tenant};

/// The fields of a Proxy that mean nothing outside Kubernetes.
const POD_SETTINGS: [&str; 14] = [
    "workload",
    "replicas",
    "image",
    "imagePullSecrets",
    "resources",
    "nodeSelector",
    "tolerations",
    "priorityClassName",
    "podSecurityContext",
    "preserveClientAddress",
    "poolForwarding",
    "providerEnforcesSourceRanges",
    "providerNodePorts",
    "listenerPorts",
];

/// Every CRD of the hub.
pub fn definitions() -> Vec<Value> {
    let tenant_rules = json!([
        {
            "rule": "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$')",
            "message": "a Tenant's name has at most 56 lower-case letters, digits and '-'",
        },
        {
            "rule": "!(self.metadata.name in ['hub', 'default'])",
            "message": "'hub' is reserved for the management cluster, and 'default' for all peers: choose another name",
        },
        {
            "rule": "!has(oldSelf.status) || !has(oldSelf.status.__namespace__) || oldSelf.status.__namespace__ == \
                     (has(self.spec.__namespace__) ? self.spec.__namespace__ : 'tenant-' + self.metadata.name)",
            "message": "spec.namespace cannot change once the hub has created the namespace",
        },
    ]);
    let config_rules = json!([
        {"rule": "self.metadata.name == 'default'", "message": "the HubConfig must be named default"},
        {
            "rule": "!has(self.spec.proxy) || !has(self.spec.proxy.external)",
            "message": "addresses belong to one Proxy: set external on a Proxy",
        },
        balancers_are_listed("self.spec.proxy"),
        {
            "rule": "!has(self.spec.tenant) || !has(self.spec.tenant.domain) || size(self.spec.tenant.domain) <= 132",
            "message": "tenant.domain has at most 132 characters, since each Tenant's name goes before it",
        },
    ]);
    let for_pods = POD_SETTINGS.map(|field| format!("has(self.spec.{field})")).join(" || ");
    let proxy_rules = json!([
        {
            "rule": "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",
            "message": "a Proxy's name has at most 63 lower-case letters, digits and '-'",
        },
        {
            "rule": "has(self.spec.external) == has(oldSelf.spec.external)",
            "message": "external cannot be added or removed: create another Proxy, and name it in each Tenant's proxy",
        },
        {
            "rule": format!("!has(self.spec.external) || !({for_pods})"),
            "message": "an external Proxy has no pods: set only workers, drainSeconds, maxConnections, maxHeapMiB, \
                        clientAddress and balancerCIDRs beside external",
        },
        balancers_are_listed("self.spec"),
    ]);
    vec![
        define::<Tenant>(
            Some(tenant_rules),
            Some("Ready"),
            vec![
                column("Connected", "string", r#".status.conditions[?(@.type=="Connected")].status"#),
                column("Topology", "string", ".status.applied.topology"),
                column("Transport", "string", ".status.applied.transport"),
                wide(column("Proxy", "string", ".status.applied.proxy")),
                column("Nodes", "integer", ".status.nodes"),
                column("LoadBalancers", "integer", ".status.loadBalancers"),
                wide(column("Agent", "string", ".status.agent.version")),
            ],
        ),
        define::<HubConfig>(Some(config_rules), Some("Ready"), Vec::new()),
        define::<AddressPool>(
            None,
            Some("Ready"),
            vec![
                column("CIDRs", "string", ".spec.cidrs"),
                column("IPv4-Used", "integer", ".status.ipv4.used"),
                column("IPv4-Free", "integer", ".status.ipv4.free"),
                column("IPv6-Used", "integer", ".status.ipv6.used"),
            ],
        ),
        define::<Proxy>(
            Some(proxy_rules),
            Some("Ready"),
            vec![
                column("Workload", "string", ".status.workload"),
                column("Pods", "string", ".status.pods"),
                column("Tenants", "integer", ".status.tenants"),
                column("Ports", "integer", ".status.listenerPorts.used"),
                wide(column("External", "string", ".spec.external.addresses")),
                wide(column("Envoys", "integer", ".status.connectedEnvoys")),
            ],
        ),
        define::<LoadBalancer>(
            None,
            Some("Ready"),
            vec![
                column("Origin", "string", ".status.summary.origin"),
                column("Address", "string", ".status.summary.addresses"),
                column("Ports", "string", ".status.summary.ports"),
                wide(column("Proxy", "string", ".status.proxy")),
            ],
        ),
        define::<NodeSet>(None, Some("Accepted"), vec![column("Nodes", "integer", ".status.admitted")]),
        define::<PodSet>(
            None,
            None,
            vec![
                column("Origin-Namespace", "string", ".spec.origin.namespace"),
                column("Origin", "string", ".spec.origin.name"),
            ],
        ),
        define::<Route>(
            None,
            Some("Accepted"),
            vec![
                column("Kind", "string", ".spec.origin.kind"),
                column("Origin-Namespace", "string", ".spec.origin.namespace"),
                column("Origin", "string", ".spec.origin.name"),
                wide(column("LoadBalancer", "string", ".spec.attachments[0].loadBalancer")),
            ],
        ),
        define::<Export>(
            None,
            Some("Accepted"),
            vec![
                column("Origin-Namespace", "string", ".spec.origin.namespace"),
                column("Origin", "string", ".spec.origin.name"),
                column("Importers", "string", ".status.importers"),
            ],
        ),
        define::<Ledger>(None, None, vec![column("Proxy", "string", ".spec.proxy")]),
    ]
}

/// The rule that the Proxy settings at `path` say who may send a PROXY header.
fn balancers_are_listed(path: &str) -> Value {
    json!({
        "rule": format!(
            "!has({path}) || !has({path}.clientAddress) || {path}.clientAddress != 'ProxyProtocol' || \
             (has({path}.balancerCIDRs) && size({path}.balancerCIDRs) > 0)"
        ),
        "message": "clientAddress ProxyProtocol needs balancerCIDRs: list the networks that the balancer connects from",
    })
}
