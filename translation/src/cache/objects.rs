//! What the agent keeps of each kind of object.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_api::tenant_cluster::{
    COMPANION_OF, COMPANION_SLICE_MANAGER, DOMAIN, MIRROR_DOMAIN, MIRROR_TO_CONNECTORS, PublishedService,
    PublishedServiceSpec, SERVICE_ACCEPTED, SERVICE_ADOPTED, SERVICE_CLASS, SERVICE_READY, SLICE_MANAGER,
    SLICE_SERVICE, is_of_hub,
};
use fairlead_proto::{Family, names};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::{LoadBalancerIngress, ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1 as discovery;
use k8s_openapi::api::discovery::v1::{EndpointConditions, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use super::{Part, Source, Watched};
use crate::options::AddressType;

const CLOUD_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

/// What the agent keeps of a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub(crate) created: i64,
    pub(crate) generation: Option<i64>,
    pub(crate) deleting: bool,
    /// Whether the Service belongs to a hub in this cluster. Serving it would make the hub depend on itself.
    pub(crate) of_hub: bool,
    /// Whether the Service has the finalizer by which a cloud's controller shows that it provides the load balancer.
    pub(crate) of_cloud: bool,
    pub(crate) companion_of: Option<String>,
    pub(crate) owner_uid: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
    /// The annotations, without tracking keys.
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) spec: ServiceSpec,
    pub(crate) ingress: Vec<LoadBalancerIngress>,
    pub(crate) conditions: Vec<Condition>,
}

impl Watched for Service {
    const SOURCE: Source = Source::built_in("", "Service", "services", Part::All);
    type Wire = core::Service;

    fn of(service: core::Service) -> Self {
        let (meta, status) = (service.metadata, service.status.unwrap_or_default());
        let (created, mut labels) = (created(&meta), meta.labels.unwrap_or_default());
        Self {
            created,
            generation: meta.generation,
            deleting: meta.deletion_timestamp.is_some(),
            of_hub: is_of_hub(&labels),
            of_cloud: meta.finalizers.iter().flatten().any(|finalizer| finalizer == CLOUD_FINALIZER),
            companion_of: labels.remove(COMPANION_OF),
            owner_uid: meta.owner_references.into_iter().flatten().next().map(|owner| owner.uid),
            labels,
            annotations: without_tracking(meta.annotations),
            spec: service.spec.unwrap_or_default(),
            ingress: status.load_balancer.and_then(|balancer| balancer.ingress).unwrap_or_default(),
            conditions: status.conditions.unwrap_or_default(),
        }
    }

    /// Readers write to Services, so they need each new version.
    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }
}

impl Service {
    /// Whether the Service carries one of Fairlead's conditions.
    pub(crate) fn has_our_conditions(&self) -> bool {
        self.conditions.iter().any(is_our_condition)
    }

    /// Whether the Service is a load balancer that names no other implementation's class.
    pub(crate) fn may_be_ours(&self) -> bool {
        self.is_load_balancer() && self.spec.load_balancer_class.as_deref().is_none_or(|class| class == SERVICE_CLASS)
    }

    pub(crate) fn is_load_balancer(&self) -> bool {
        self.spec.type_.as_deref() == Some("LoadBalancer")
    }

    pub(crate) fn is_local(&self) -> bool {
        self.spec.external_traffic_policy.as_deref() == Some("Local")
    }

    /// The name that the Service stands for, if it is of the type ExternalName.
    pub(crate) fn external_name(&self) -> Option<&str> {
        let is_external = self.spec.type_.as_deref() == Some("ExternalName");
        is_external.then(|| self.spec.external_name.as_deref().unwrap_or_default())
    }

    pub(crate) fn has_client_affinity(&self) -> bool {
        self.spec.session_affinity.as_deref() == Some("ClientIP")
    }

    pub(crate) fn has_selector(&self) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| !selector.is_empty())
    }

    pub(crate) fn ports(&self) -> &[ServicePort] {
        self.spec.ports.as_deref().unwrap_or_default()
    }

    /// The families in which the Service's NodePorts answer.
    pub(crate) fn families(&self) -> Vec<Family> {
        let named = self.spec.ip_families.iter().flatten().filter_map(|name| Family::from_str_name(name));
        Some(named.collect::<Vec<_>>()).filter(|families| !families.is_empty()).unwrap_or_else(|| vec![Family::IPv4])
    }

    /// The IP addresses and hostnames in the Service's status.
    pub(crate) fn shown_addresses(&self) -> Vec<String> {
        let address =
            |entry: &LoadBalancerIngress| entry.ip.iter().chain(&entry.hostname).find(|a| !a.is_empty()).cloned();
        self.ingress.iter().filter_map(address).collect()
    }
}

/// What the agent keeps of an EndpointSlice.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub(crate) service: Option<String>,
    /// Whether the agent wrote the slice for a companion.
    pub(crate) is_copy: bool,
    /// Whether the agent wrote the slice for a mirror.
    pub(crate) of_mirror: bool,
    /// Whether a mirror's slice lists the connectors, and not a load balancer.
    pub(crate) to_connectors: bool,
    pub(crate) address_type: String,
    pub(crate) ports: Vec<EndpointPort>,
    pub(crate) endpoints: Vec<Endpoint>,
}

/// One endpoint of a [`Slice`], with the meaning of absent conditions filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The endpoint's first address. kube-proxy uses no other.
    pub(crate) address: Box<str>,
    pub(crate) node: Option<Box<str>>,
    pub(crate) ready: bool,
    pub(crate) serving: bool,
    pub(crate) terminating: bool,
}

impl Watched for Slice {
    const SOURCE: Source = Source::built_in("discovery.k8s.io", "EndpointSlice", "endpointslices", Part::All);
    type Wire = EndpointSlice;

    fn of(slice: EndpointSlice) -> Self {
        let mut labels = slice.metadata.labels.unwrap_or_default();
        // Kubernetes copies a Service's labels to the slices that it writes, so our label alone proves nothing.
        let manager = labels.get(SLICE_MANAGER);
        Self {
            is_copy: manager.is_some_and(|manager| manager == COMPANION_SLICE_MANAGER),
            of_mirror: manager.is_some_and(|manager| manager == MIRROR_DOMAIN),
            to_connectors: labels.contains_key(MIRROR_TO_CONNECTORS),
            service: labels.remove(SLICE_SERVICE),
            address_type: slice.address_type,
            ports: slice.ports.unwrap_or_default(),
            endpoints: slice.endpoints.into_iter().filter_map(Endpoint::of).collect(),
        }
    }

    /// Readers write to slices, so they need each new version.
    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }

    /// A slice is indexed by its Service.
    fn index_keys(&self, key: &Key) -> Vec<Key> {
        self.service.iter().map(|name| key.sibling(&**name)).collect()
    }
}

impl Endpoint {
    fn of(endpoint: discovery::Endpoint) -> Option<Self> {
        let EndpointConditions { ready, serving, terminating } = endpoint.conditions.unwrap_or_default();
        Some(Self {
            address: endpoint.addresses.into_iter().next()?.into(),
            node: endpoint.node_name.map(Into::into),
            ready: ready.unwrap_or(true),
            serving: serving.or(ready).unwrap_or(true),
            terminating: terminating.unwrap_or(false),
        })
    }

    pub(crate) fn to_api(&self) -> discovery::Endpoint {
        let [ready, serving, terminating] = [self.ready, self.serving, self.terminating].map(Some);
        discovery::Endpoint {
            addresses: vec![self.address.to_string()],
            node_name: self.node.as_deref().map(String::from),
            conditions: Some(EndpointConditions { ready, serving, terminating }),
            ..Default::default()
        }
    }
}

/// What the agent keeps of a Node. Heartbeats change none of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) addresses: Vec<(AddressType, IpAddr)>,
    pub(crate) ready: bool,
    /// Whether the cluster autoscaler is about to delete the node.
    pub(crate) leaving: bool,
}

impl Watched for Node {
    const SOURCE: Source = Source::built_in("", "Node", "nodes", Part::All);
    type Wire = core::Node;

    fn of(node: core::Node) -> Self {
        let status = node.status.unwrap_or_default();
        let address = |address: core::NodeAddress| {
            Some((AddressType::parse(&address.type_).ok()?, address.address.parse::<IpAddr>().ok()?.to_canonical()))
        };
        let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        Self {
            labels: node.metadata.labels.unwrap_or_default(),
            addresses: status.addresses.into_iter().flatten().filter_map(address).collect(),
            ready: status.conditions.iter().flatten().any(|c| c.type_ == "Ready" && c.status == "True"),
            leaving: taints.iter().any(|taint| taint.key == "ToBeDeletedByClusterAutoscaler"),
        }
    }
}

/// What the agent keeps of a PublishedService.
#[derive(PartialEq)]
pub(crate) struct Published(pub PublishedServiceSpec);

impl Watched for Published {
    const SOURCE: Source = Source {
        part: Part::OwnNamespace,
        ..Source::custom(DOMAIN, "PublishedService", "publishedservices", &["v1alpha1"])
    };
    type Wire = PublishedService;

    fn of(published: PublishedService) -> Self {
        Self(published.spec)
    }

    /// Readers write to PublishedServices, so they need each new version.
    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }
}

/// What the agent keeps of a Namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    /// The namespace's labels.
    pub labels: BTreeMap<String, String>,
    /// Whether the namespace is being deleted.
    pub deleting: bool,
}

impl Watched for Namespace {
    const SOURCE: Source = Source::built_in("", "Namespace", "namespaces", Part::All);
    type Wire = core::Namespace;

    fn of(core::Namespace { metadata, .. }: core::Namespace) -> Self {
        Self { labels: metadata.labels.unwrap_or_default(), deleting: metadata.deletion_timestamp.is_some() }
    }
}

/// Whether a Service's condition is of a type that the agent writes.
pub(crate) fn is_our_condition(condition: &Condition) -> bool {
    [SERVICE_READY, SERVICE_ACCEPTED, SERVICE_ADOPTED].contains(&condition.type_.as_str())
}

/// When an object was created, in seconds since 1970.
pub(crate) fn created(meta: &ObjectMeta) -> i64 {
    meta.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second())
}

/// An object's annotations without the tracking keys, one of which holds a copy of the whole object.
pub(crate) fn without_tracking(annotations: Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    annotations.into_iter().flatten().filter(|(key, _)| !names::is_tracking_key(key)).collect()
}
