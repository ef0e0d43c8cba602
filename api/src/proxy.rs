//! Proxy: a set of Envoys with the same configuration.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{External, Usage};

/// The size, place and settings of a Proxy's Envoys. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Proxy", namespaced, status = "ProxyStatus")]
#[kube(doc = "A set of Envoys: one tenant's in that tenant's namespace, or a shared one in the hub's.")]
#[serde(rename_all = "camelCase")]
pub struct ProxySpec {
    /// Puts the Envoys outside Kubernetes, with no pods and no front Services. Start them from `kubectl fairlead
    /// proxy bootstrap`. Beside this, only workers, drainSeconds, maxConnections, maxHeapMiB, clientAddress and
    /// balancerCIDRs may be set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// Deployment or DaemonSet. Default: a DaemonSet on the pool's nodes if the Proxy serves pool addresses and
    /// preserves client addresses, since a node without a pod would drop traffic; otherwise a Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    /// The pods of a Deployment. Default: 2.
    #[schemars(range(min = 1, max = 1000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// The Envoy image. Default: the one in the hub's chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Secrets in this Proxy's namespace to pull the image with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// Each Envoy's resources. Default: requests of 50m CPU and 96Mi memory, and no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
    /// Each Envoy's worker threads. Default: 2.
    #[schemars(range(min = 1, max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<u32>,
    /// The labels of the nodes that the pods may run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The pods' tolerations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
    /// The pods' priority class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// The pods' security context. It replaces the user and the groups that the hub would choose, so `{}` leaves them to
    /// OpenShift. runAsNonRoot and seccompProfile keep their defaults, true and RuntimeDefault, unless it sets them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<PodSecurityContext>,
    /// Whether Envoy sees each client's own address (`externalTrafficPolicy: Local` on front Services). Without it any
    /// management node takes traffic, but source ranges hold only for clients outside that cluster. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preserve_client_address: Option<bool>,
    /// What takes traffic for pool addresses from a node to its Envoy: KubeProxy or Forwarder. The Forwarder needs no
    /// NodePorts and no EndpointSlices, and is as quick with 10,000 load balancers as with ten. It needs the chart's
    /// `forwarder.enabled`, and preserveClientAddress. Default: KubeProxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_forwarding: Option<PoolForwarding>,
    /// How the provider's balancer, or one in front of an external Proxy, passes on a client's address: Direct, in a
    /// ProxyProtocol header, or not at all (Hidden). It does not concern pool addresses. Default: Hidden where the front
    /// Service shows a hostname or `ipMode: Proxy`, or has annotations of Hetzner or OpenStack; otherwise Direct.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_address: Option<ClientAddress>,
    /// For the clientAddress ProxyProtocol: the networks that the balancer connects from. Nobody else may connect.
    #[serde(rename = "balancerCIDRs", default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::some_cidrs")]
    pub balancer_cidrs: Option<Vec<String>>,
    /// Whether the provider's balancer enforces a front Service's loadBalancerSourceRanges. If it hides clients and
    /// does not, a load balancer with source ranges admits nobody. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_enforces_source_ranges: Option<bool>,
    /// Whether the front Services of a provider take NodePorts of the management cluster, which most clouds need.
    /// Default: true, except for a front Service that MetalLB, Cilium or kube-vip has given its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_node_ports: Option<bool>,
    /// How long open connections last once their Envoy or their port goes away. Default: 60.
    #[schemars(range(min = 1, max = 86_400))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_seconds: Option<u32>,
    /// The most client connections that each Envoy accepts, if it has the descriptors and the memory for them.
    /// Default: 100000.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_connections: Option<u32>,
    /// The heap size, in MiB, near which an Envoy refuses connections. Default: 80% of its memory limit, or without
    /// one half of its machine's memory.
    #[schemars(range(min = 32))]
    #[serde(rename = "maxHeapMiB", skip_serializing_if = "Option::is_none")]
    pub max_heap_mib: Option<u32>,
    /// The ports that listeners get inside the pods. A port that is removed from here stays with the listener that has
    /// it. Default: 10000 to 32767, which is all that is clear of Envoy's own ports and the kernel's ephemeral ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener_ports: Option<PortRange>,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Workload {
    Deployment,
    DaemonSet,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ClientAddress {
    Direct,
    ProxyProtocol,
    Hidden,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PoolForwarding {
    KubeProxy,
    Forwarder,
}

/// A range of listener ports.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.first <= self.last", "message": "first must not be above last"}]))]
pub struct PortRange {
    /// The lowest port of the range.
    #[schemars(range(min = 10_000, max = 32_767))]
    pub first: u16,
    /// The highest port of the range.
    #[schemars(range(min = 10_000, max = 32_767))]
    pub last: u16,
}

impl ProxySpec {
    /// These settings, with what they leave out taken from `defaults`.
    pub fn or(&self, defaults: &Self) -> Self {
        let (own, default) = (self.clone(), defaults.clone());
        // The default describes the management cluster's provider, which an external Proxy does not use.
        let has_provider = own.external.is_none();
        Self {
            external: own.external,
            workload: own.workload.or(default.workload),
            replicas: own.replicas.or(default.replicas),
            image: own.image.or(default.image),
            image_pull_secrets: own.image_pull_secrets.or(default.image_pull_secrets),
            resources: own.resources.or(default.resources),
            workers: own.workers.or(default.workers),
            node_selector: own.node_selector.or(default.node_selector),
            tolerations: own.tolerations.or(default.tolerations),
            priority_class_name: own.priority_class_name.or(default.priority_class_name),
            pod_security_context: own.pod_security_context.or(default.pod_security_context),
            preserve_client_address: own.preserve_client_address.or(default.preserve_client_address),
            pool_forwarding: own.pool_forwarding.or(default.pool_forwarding),
            client_address: own.client_address.or(default.client_address.filter(|_| has_provider)),
            balancer_cidrs: own.balancer_cidrs.or(default.balancer_cidrs),
            provider_enforces_source_ranges: own
                .provider_enforces_source_ranges
                .or(default.provider_enforces_source_ranges),
            provider_node_ports: own.provider_node_ports.or(default.provider_node_ports),
            drain_seconds: own.drain_seconds.or(default.drain_seconds),
            max_connections: own.max_connections.or(default.max_connections),
            max_heap_mib: own.max_heap_mib.or(default.max_heap_mib),
            listener_ports: own.listener_ports.or(default.listener_ports),
        }
    }

    /// Whether Envoy sees each client's own address.
    pub fn preserves_client_address(&self) -> bool {
        self.external.is_some() || self.preserve_client_address.unwrap_or(true)
    }

    /// How many seconds open connections last once their Envoy or their port goes away.
    pub fn drain(&self) -> u32 {
        self.drain_seconds.unwrap_or(60)
    }

    /// Each Envoy's worker threads.
    pub fn worker_threads(&self) -> u32 {
        self.workers.unwrap_or(2)
    }

    /// The most client connections that each Envoy accepts.
    pub fn connection_limit(&self) -> u32 {
        self.max_connections.unwrap_or(100_000)
    }

    /// The ports that new listeners get.
    pub fn port_range(&self) -> PortRange {
        self.listener_ports.unwrap_or(PortRange { first: 10_000, last: 32_767 })
    }
}

/// How a Proxy is doing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyStatus {
    /// Ready: whether the Envoys run as the spec asks. Connected, for an external Proxy: whether it has an Envoy.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// Deployment or DaemonSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    /// The Proxy's ready and wanted pods, such as `2/2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<String>,
    /// How many Envoys of an external Proxy are connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connected_envoys: Option<u32>,
    /// How many tenants use the Proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenants: Option<u32>,
    /// How many of the Proxy's listener ports are used and free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener_ports: Option<Usage>,
    /// What the Proxy's smallest Envoy has. The limits on listeners, connections and sessions follow from this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<ProxyCapacity>,
    /// The connected Envoys, by the hub process that serves them and writes their entry.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub envoys: BTreeMap<String, Vec<EnvoyReport>>,
}

/// What each Envoy of a Proxy has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyCapacity {
    /// Each Envoy's limit on open files.
    pub descriptors: u32,
    /// The heap that each Envoy may use, in MiB.
    #[serde(rename = "heapMiB")]
    pub heap_mib: u32,
    /// Each Envoy's worker threads, each of which has a socket for every listener.
    pub workers: u32,
    /// The most client connections that the spec allows.
    pub max_connections: u32,
}

/// What one Envoy has said.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct EnvoyReport {
    /// The Envoy's pod, or its name outside Kubernetes.
    pub name: String,
    /// The tenants that are moving to this Proxy and that the Envoy already serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arrived: Vec<String>,
    /// The versions of Routes that wait to be accepted, and that all Envoys of this replica serve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<String>,
    /// The Envoy's limit on open files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub descriptors: Option<u32>,
    /// The heap that the Envoy can afford, in MiB: 80% of its memory limit, or else half of its machine's memory.
    #[serde(rename = "heapMiB", skip_serializing_if = "Option::is_none")]
    pub heap_mib: Option<u32>,
    /// The Envoy's reason for each LoadBalancer that it rejected, by namespace and name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected: BTreeMap<String, String>,
    /// The entries of `rejected` that are about a route table.
    #[serde(rename = "rejectedTables", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub rejected_tables: BTreeSet<String>,
    /// The entries of `rejected` that are about a port which the Envoy cannot bind.
    #[serde(rename = "failedBinds", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_binds: BTreeSet<String>,
}
