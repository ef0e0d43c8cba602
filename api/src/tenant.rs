//! Tenant: one cluster that may ask for load balancers, and the policy for it.

use std::collections::BTreeMap;

use fairlead_proto::names::is_tracking_key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::labels;

/// Where a tenant's objects live, and what it may do. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Tenant", status = "TenantStatus")]
#[kube(doc = "A cluster whose agent may ask for load balancers.")]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// The namespace that the hub creates for this tenant. It cannot change once created. Default: `tenant-NAME`.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The fields that HubConfig has defaults for.
    #[serde(flatten)]
    pub policy: TenantPolicy,
    /// Stops the tenant's traffic. Its addresses stay reserved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// Freezes the tenant's configuration: changes by its agent and to this spec wait. Traffic keeps flowing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

impl Tenant {
    /// How many networks `backendCIDRs` holds.
    pub const BACKEND_CIDRS: usize = 256;

    /// The command that sets the `backendCIDRs` of the Tenant `name`.
    pub fn approval(name: &str, networks: &[impl ToString]) -> String {
        let cidrs: Vec<String> = networks.iter().map(ToString::to_string).collect();
        let patch = serde_json::json!({"spec": {"backendCIDRs": cidrs}});
        format!("kubectl patch tenants.fairlead.dev {name} --type merge -p '{patch}'")
    }
}

/// What a tenant may do, and how it is served.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicy {
    /// Whether the tenant has Envoys of its own (PerTenant, the default) or uses shared ones (Global).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// How Envoy reaches the tenant's pods. Tunnel: through a tunnel that the tenant dials. NodePort: at the nodes
    /// within backendCIDRs. Auto, the default: LoadBalancer Services by NodePort if there are backendCIDRs, and all else
    /// by tunnel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    /// The Proxy that carries the tenant: in its own namespace for PerTenant (default: `default`), in the hub's for
    /// Global (default: `shared`). The hub creates those two; any other is the operator's to create.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// The AddressPool for new load balancers. Absent or empty: the management cluster's own provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address_pool: Option<String>,
    /// Further AddressPools, which the tenant's objects may choose with `fairlead.dev/address-pool`. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::pools")]
    pub address_pools: Option<Vec<String>>,
    /// The class of new front Services that use no pool. Setting it on a Tenant overrides a default pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// The networks within which the tenant may ask a provider for a certain address. A load balancer may always ask
    /// for an address that it had. Default: none.
    #[serde(rename = "requestableCIDRs", default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::cidrs")]
    pub requestable_cidrs: Option<Vec<String>>,
    /// How much the tenant may have. Over a limit, the oldest objects keep their place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// The networks that the tenant's nodes must be in. They are closed to any tenant whose backendCIDRs are wider. An
    /// address of the management cluster must be listed singly (/32 or /128), on the Tenant itself. Absent or empty: no
    /// node is admitted.
    #[serde(rename = "backendCIDRs", default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::cidrs")]
    pub backend_cidrs: Option<Vec<String>>,
    /// The ports at which Envoy may reach the tenant's nodes: its cluster's `--service-node-port-range`. Default: 30000
    /// to 32767.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ports: Option<NodePortRange>,
    /// The ports outside nodePorts at which Envoy may check the health of the tenant's nodes. Default: 10256, which is
    /// kube-proxy's.
    #[schemars(length(max = 16), inner(range(min = 1)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_ports: Option<Vec<u16>>,
    /// The annotations of the tenant's front Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<AnnotationPolicy>,
    /// How many of the tenant's nodes each load balancer uses. Zero: all. Default: 16.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_subset: Option<u32>,
    /// The hostnames that the tenant's Gateways, routes and Ingresses may serve: names, or `*.` and a suffix, which
    /// stands for one label or more. Absent or empty: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::domains")]
    pub allowed_domains: Option<Vec<String>>,
    /// The domain under which the tenant's objects get generated names. With it, the hub also writes DNS records for
    /// their hostnames within allowedDomains. As a default in the HubConfig, it gives each tenant `TENANT.DOMAIN`.
    /// Absent or empty: the hub writes no record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::domain")]
    pub domain: Option<String>,
    /// The issuer of cert-manager from which the hub gets the tenant's certificates. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Issuer>,
    /// The Tenants that this tenant may export Services to. `hub` stands for the management cluster. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::names")]
    pub peers: Option<Vec<String>>,
    /// The networks that the tenant cluster's connections come from. Only they reach those of the tenant's imports
    /// that do not take its tunnel. Absent or empty: the addresses of its admitted nodes.
    #[serde(rename = "egressCIDRs", default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::cidrs")]
    pub egress_cidrs: Option<Vec<String>>,
    /// The import Proxies: shared Proxies in the hub's namespace that may carry the tenant's imports. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::names")]
    #[serde(rename = "gateways")]
    pub import_proxies: Option<Vec<String>>,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Topology {
    #[default]
    PerTenant,
    Global,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Transport {
    #[default]
    Auto,
    NodePort,
    Tunnel,
}

impl Topology {
    /// The Proxy of a tenant that names none, which the hub creates.
    pub fn default_proxy(self) -> &'static str {
        match self {
            Self::PerTenant => "default",
            Self::Global => "shared",
        }
    }
}

/// An issuer of cert-manager in the management cluster. An ACME issuer must solve DNS-01 challenges.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Issuer {
    /// The issuer's name. Empty: there is none, whatever the HubConfig says.
    #[schemars(length(max = 253))]
    pub name: String,
    /// The issuer's kind. An Issuer must be in the tenant's namespace. Default: ClusterIssuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The issuer's API group. Default: cert-manager.io.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

/// A range of NodePorts.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.first <= self.last", "message": "first must not be above last"}]))]
pub struct NodePortRange {
    /// The lowest port of the range.
    #[schemars(range(min = 1))]
    pub first: u16,
    /// The highest port of the range.
    #[schemars(range(min = 1))]
    pub last: u16,
}

/// How much a tenant may have. Without a field, only the tenant's share of what is scarce limits it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The most load balancers that the tenant may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancers: Option<u32>,
    /// The most ports, over all load balancers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<u32>,
    /// The most routes and Ingresses, over all load balancers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<u32>,
    /// The most nodes that may get traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// The most open TCP connections in each Envoy, over all load balancers; also the most UDP sessions of each port.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<u32>,
    /// The most hostnames that the hub writes DNS records for. Default: 1000.
    #[schemars(range(max = 2000))]
    #[serde(rename = "dnsRecords", skip_serializing_if = "Option::is_none")]
    pub dns_records: Option<u32>,
    /// The most certificates from the issuer, besides the one for the names directly under the domain. Default: 100.
    #[schemars(range(max = 1000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<u32>,
    /// The most of those certificates that may be new in any seven days. Renewals do not count. Default: 10.
    #[schemars(range(max = 1000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_per_week: Option<u32>,
}

/// The annotations of a tenant's front Services.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct AnnotationPolicy {
    /// The keys that pass from the tenant's Service. A key that ends in `*` is a prefix. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<String>>,
    /// Annotations for every front Service. They win over the tenant's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<BTreeMap<String, String>>,
}

impl AnnotationPolicy {
    /// Whether the policy lets a tenant's annotation with this key pass to a front Service.
    pub fn passes(&self, key: &str) -> bool {
        let matches =
            |pattern: &String| pattern.strip_suffix('*').map_or(key == pattern, |prefix| key.starts_with(prefix));
        !labels::is_ours(key) && !is_tracking_key(key) && self.allow.iter().flatten().any(matches)
    }
}

impl TenantPolicy {
    /// Every AddressPool that the tenant may take addresses from.
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        let further = self.address_pools.iter().flatten();
        self.address_pool.iter().chain(further).map(String::as_str).filter(|pool| !pool.is_empty())
    }

    /// This policy, with what it leaves out taken from `defaults`.
    pub fn or(&self, defaults: &Self) -> Self {
        let (own, default) = (self.clone(), defaults.clone());
        let (limits, default_limits) = (own.limits.unwrap_or_default(), default.limits.unwrap_or_default());
        let (annotations, default_annotations) =
            (own.annotations.unwrap_or_default(), default.annotations.unwrap_or_default());
        let added = default_annotations.add.into_iter().chain(annotations.add).flatten().collect();
        // A default Proxy's name means nothing in the other topology's namespace.
        let same_topology = own.topology.is_none_or(|topology| topology == default.topology.unwrap_or_default());
        Self {
            topology: own.topology.or(default.topology),
            transport: own.transport.or(default.transport),
            proxy: own.proxy.or(default.proxy.filter(|_| same_topology)),
            address_pool: own.address_pool.or(default.address_pool.filter(|_| own.load_balancer_class.is_none())),
            address_pools: own.address_pools.or(default.address_pools),
            load_balancer_class: own.load_balancer_class.or(default.load_balancer_class),
            requestable_cidrs: own.requestable_cidrs.or(default.requestable_cidrs),
            limits: Some(Limits {
                load_balancers: limits.load_balancers.or(default_limits.load_balancers),
                ports: limits.ports.or(default_limits.ports),
                routes: limits.routes.or(default_limits.routes),
                nodes: limits.nodes.or(default_limits.nodes),
                connections: limits.connections.or(default_limits.connections),
                dns_records: limits.dns_records.or(default_limits.dns_records),
                certificates: limits.certificates.or(default_limits.certificates),
                certificates_per_week: limits.certificates_per_week.or(default_limits.certificates_per_week),
            }),
            backend_cidrs: own.backend_cidrs.or(default.backend_cidrs),
            node_ports: own.node_ports.or(default.node_ports),
            health_ports: own.health_ports.or(default.health_ports),
            annotations: Some(AnnotationPolicy {
                allow: annotations.allow.or(default_annotations.allow),
                add: Some(added),
            }),
            node_subset: own.node_subset.or(default.node_subset),
            allowed_domains: own.allowed_domains.or(default.allowed_domains),
            domain: own.domain.or(default.domain),
            issuer: own.issuer.or(default.issuer),
            peers: own.peers.or(default.peers),
            egress_cidrs: own.egress_cidrs.or(default.egress_cidrs),
            import_proxies: own.import_proxies.or(default.import_proxies),
        }
    }
}

/// How a tenant is doing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    /// Connected: whether the agent is connected. Ready: whether it is, and nothing stands in the tenant's way.
    /// Names: whether the tenant can get what its domain and its issuer promise, if it has either.
    /// Migrated: what the tenant keeps from release 0.1.0, if anything.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The namespace that the hub has created for the tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The policy in force, with defaults filled in. It stands still while the tenant is paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<AppliedPolicy>,
    /// How many of the tenant's nodes may get traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// The most nodes that one backend uses. Set only while the tenant's Envoys lack the room for the usual number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_per_backend: Option<u32>,
    /// The command that approves the node addresses that the agent reports. Check that they are the tenant's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// What the tenant keeps from release 0.1.0 beyond its policy. Empty for a Tenant that was made later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// How many load balancers the tenant has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancers: Option<u32>,
    /// The latest connection of the tenant's agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentConnection>,
    /// Whom the relay admits for this tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tunnel: Option<TunnelAccess>,
    /// When the hub found this Tenant restored from a backup. Set until its agent has reported, for five minutes at
    /// most; no new pool address is given out meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_at: Option<Time>,
}

/// Whom the relay admits for a tenant. The relay reads it here, so that it works while every hub is down.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct TunnelAccess {
    /// A hash of the id of the tenant's agent, which its connectors' certificate must have. Absent: it has no agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The Proxies whose Envoys may carry the tenant's traffic.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxies: Vec<GrantedProxy>,
    /// The IP addresses of each load balancer that the tenant's connectors may reach for its imports, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub imports: BTreeMap<String, Vec<String>>,
}

/// A Proxy whose Envoys the relay admits for a tenant.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct GrantedProxy {
    /// The Proxy, as namespace and name.
    pub name: String,
    /// A hash of the id that its Envoys' certificate must have. Absent: they have no Secret, and are not admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
}

/// What a Tenant used when the hub was upgraded from 0.1.0, and its policy would refuse.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// The node addresses that are admitted until the Tenant has backendCIDRs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// The node addresses within the Tenant's backendCIDRs that are admitted although they are the management
    /// cluster's, or another tenant reported them first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<String>,
    /// The NodePorts that are dialled until the Tenant has nodePorts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_ports: Vec<u16>,
    /// The health ports that are checked until the Tenant has healthPorts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_ports: Vec<u16>,
}

impl Kept {
    /// On a Tenant: a copy of `status.kept` in JSON, for backups. It also says that the Tenant needs no migration.
    pub const ANNOTATION: &str = "fairlead.dev/kept";
}

/// The policy in force.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct AppliedPolicy {
    /// The Tenant's fields over HubConfig's.
    #[serde(flatten)]
    pub policy: TenantPolicy,
    /// Whether the tenant's backendCIDRs are the HubConfig's.
    #[serde(rename = "inheritsBackendCIDRs", default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_backend_cidrs: bool,
    /// Whether the tenant's traffic is stopped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
}

/// An agent's latest connection, written by the hub replica that holds it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentConnection {
    /// Rises with each connection, also across a restore. Only the connection with the latest epoch may write.
    pub epoch: i64,
    /// How far the connection has come: Syncing, Synced, then Lost, or Closed if the agent said goodbye.
    pub phase: ConnectionPhase,
    /// When the connection entered its present phase.
    pub since: Time,
    /// The hub process that holds the connection.
    pub replica: String,
    /// The agent process.
    pub process: String,
    /// The UID of the tenant cluster's `kube-system` namespace.
    pub cluster: String,
    /// The agent's release.
    pub version: String,
    /// Whether the agent can send traffic through a tunnel. An agent that cannot needs admitted nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_tunnel: bool,
    /// Whether the hub has accepted the agent's cluster as the tenant's own, and not a clone of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recognised: bool,
    /// Set while the cluster has none of the nodes that the hub knows, and so may be a clone. The hub changes nothing
    /// for it until the Tenant's annotation `fairlead.dev/confirm-cluster` has this value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation_code: Option<String>,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConnectionPhase {
    Syncing,
    Synced,
    Lost,
    Closed,
}

impl ConnectionPhase {
    /// Whether the stream was open when this phase was written.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Syncing | Self::Synced)
    }
}

impl Tenant {
    /// The name that the tenant's namespace has, or would have.
    pub fn wanted_namespace(&self) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.spec.namespace.clone().unwrap_or_else(|| format!("tenant-{name}"))
    }

    /// The latest connection of the tenant's agent.
    pub fn connection(&self) -> Option<&AgentConnection> {
        self.status.as_ref()?.agent.as_ref()
    }

    /// The UID of the cluster whose agent is connected and has sent all that it has, if there is one.
    pub fn synced_cluster(&self) -> Option<&str> {
        self.connection().filter(|agent| agent.phase == ConnectionPhase::Synced).map(|agent| &*agent.cluster)
    }

    /// Whether the Tenant has been deleted, and waits for its teardown.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the operator agrees that `cluster`, a UID or a confirmation code, has replaced the earlier clusters.
    pub fn confirms_cluster(&self, cluster: &str) -> bool {
        labels::annotation(&self.metadata, labels::CONFIRM_CLUSTER)
            .is_some_and(|value| value.eq_ignore_ascii_case(cluster))
    }

    /// Whether the operator agrees that the Tenant's load balancers are deleted with it.
    pub fn confirms_deletion(&self) -> bool {
        let agrees = |value: &str| value.eq_ignore_ascii_case("true") || Some(value) == self.metadata.name.as_deref();
        labels::annotation(&self.metadata, labels::CONFIRM_DELETE).is_some_and(agrees)
    }
}
