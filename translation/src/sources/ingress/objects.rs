//! What the agent keeps of Ingresses and their classes.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{DEFAULT_INGRESS_CLASS, INGRESS_CONTROLLER, OLD_INGRESS_CLASS, OWN_LOAD_BALANCER};
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1 as networking;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressLoadBalancerIngress, IngressSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use super::{access, annotations, classes};
use crate::annotations::{Guard, guard, values};
use crate::cache::{Part, Source, Watched, created, without_tracking};

#[derive(Debug, PartialEq)]
pub(super) struct Ingress {
    pub created: i64,
    pub deleting: bool,
    /// The name of the Ingress's class, from the field or else from the annotation.
    pub class: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub guard: Guard,
    pub spec: IngressSpec,
    /// The IP addresses and hostnames in the Ingress's status.
    pub shown: Vec<String>,
    /// Whether the agent wrote the addresses shown. An Ingress has no conditions, so its managed fields are the record.
    pub shows_ours: bool,
}

impl Watched for Ingress {
    const SOURCE: Source = Source::built_in("networking.k8s.io", "Ingress", "ingresses", Part::All);
    type Wire = networking::Ingress;

    fn of(networking::Ingress { metadata, spec, status }: Self::Wire) -> Self {
        let (created, mut spec) = (created(&metadata), spec.unwrap_or_default());
        let mut annotations = without_tracking(metadata.annotations);
        let old_class = annotations.remove(OLD_INGRESS_CLASS).map(|name| name.trim().to_ascii_lowercase());
        let address = |entry: IngressLoadBalancerIngress| entry.ip.into_iter().chain(entry.hostname).next();
        let entries = status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        let shown: Vec<_> = entries.into_iter().filter_map(address).collect();
        let wrote_status = |entry: &ManagedFieldsEntry| {
            let fields = entry.fields_v1.as_ref().and_then(|all| all.0.pointer("/f:status/f:loadBalancer/f:ingress"));
            entry.manager.as_deref() == Some(fairlead_runtime::MANAGER) && fields.is_some()
        };
        Self {
            created,
            deleting: metadata.deletion_timestamp.is_some(),
            class: spec.ingress_class_name.take().or(old_class).filter(|name| !name.is_empty()),
            guard: access::guard(&annotations, &metadata.labels.unwrap_or_default(), |key| {
                annotations::row(key).is_some()
            })
            .and_misplaced(&annotations),
            annotations,
            spec,
            shows_ours: !shown.is_empty() && metadata.managed_fields.iter().flatten().any(wrote_status),
            shown,
        }
    }

    /// An Ingress is indexed by its hosts.
    fn index_keys(&self, _: &Key) -> Vec<Key> {
        self.hosts().map(Self::host_key).collect()
    }
}

impl Ingress {
    pub fn host_key(host: &str) -> Key {
        Key::cluster(host)
    }

    /// The host of each rule. An Ingress with only a default backend has the empty host.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let rules = self.spec.rules.as_deref().unwrap_or_default();
        let any = (rules.is_empty() && self.spec.default_backend.is_some()).then_some("");
        rules.iter().map(|rule| rule.host.as_deref().unwrap_or_default()).chain(any)
    }

    /// The paths of `host`, in order.
    pub fn paths(&self, host: &str) -> impl Iterator<Item = &HTTPIngressPath> {
        let rules =
            self.spec.rules.iter().flatten().filter(move |rule| rule.host.as_deref().unwrap_or_default() == host);
        rules.flat_map(|rule| &rule.http).flat_map(|http| &http.paths)
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Class {
    pub created: i64,
    /// Whether the class names Fairlead as its controller.
    pub ours: bool,
    pub default: bool,
    pub has_parameters: bool,
    /// What [`OWN_LOAD_BALANCER`] says, if the class has that annotation.
    pub marked: Option<bool>,
    pub annotations: BTreeMap<String, String>,
    /// The annotations and misplaced guards that make the class need a load balancer of its own.
    pub settings: BTreeMap<String, String>,
    pub guard: Guard,
}

impl Watched for Class {
    const SOURCE: Source = Source::built_in("networking.k8s.io", "IngressClass", "ingressclasses", Part::All);
    type Wire = networking::IngressClass;

    fn of(networking::IngressClass { metadata, spec }: Self::Wire) -> Self {
        let (created, spec) = (created(&metadata), spec.unwrap_or_default());
        let mut annotations = without_tracking(metadata.annotations);
        // As exact as the API server's own reading, by which it gives new Ingresses their class.
        let default = annotations.remove(DEFAULT_INGRESS_CLASS).as_deref() == Some("true");
        let mark = annotations.remove(OWN_LOAD_BALANCER).filter(|value| !value.trim().is_empty());
        let mut labels = metadata.labels.unwrap_or_default();
        labels.retain(|key, _| guard::concerns_label(key));
        Self {
            created,
            ours: spec.controller.as_deref() == Some(INGRESS_CONTROLLER),
            default,
            has_parameters: spec.parameters.is_some(),
            marked: mark.map(|value| !values::is_off(&value)),
            guard: access::guard(&annotations, &labels, |_| false),
            settings: classes::settings(&annotations).into_iter().chain(labels).collect(),
            annotations,
        }
    }
}
