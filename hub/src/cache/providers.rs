//! What the management cluster's provider of load balancers says about a front Service: who it is, and what has failed.

use fairlead_runtime::{Entry, Key};
use k8s_openapi::api::core::v1::{Event, Service};

use super::ClusterCache;
use super::indexed::Indexes;
use super::services::ServiceRecord;
use crate::index::Index;

/// How much of another program's message goes into a condition.
const MESSAGE_CHARS: usize = 400;
const CILIUM_CONDITION: &str = "cilium.io/IPAMRequestSatisfied";

/// The reasons of the Warnings by which a provider says that a Service is not as its spec asks. The first three are those
/// of Kubernetes' library for clouds, the next two AWS's controller's, and the last two MetalLB's.
const FAILURES: [&str; 7] = [
    "SyncLoadBalancerFailed",
    "UpdateLoadBalancerFailed",
    "UnAvailableLoadBalancer",
    "FailedBuildModel",
    "FailedDeployModel",
    "AllocationFailed",
    "LoadBalancerFailed",
];
/// The reasons of the Events that end such a failure.
const SUCCESSES: [&str; 4] = ["EnsuredLoadBalancer", "UpdatedLoadBalancer", "SuccessfullyReconciled", "IPAllocated"];
/// The programs whose Events about a Service say nothing about its provider.
const OTHER_REPORTERS: [&str; 4] = ["endpoint", "ipallocator", "portallocator", "fairlead"];

/// A provider that only brings an address's packets to the nodes. It needs no NodePorts, and takes any Service.
#[derive(Debug, PartialEq)]
pub struct Announcer {
    /// The prefix of the provider's annotations, by which a front Service remembers it.
    pub name: &'static str,
    /// The annotation or the condition that the provider puts on a Service that it serves.
    mark: &'static str,
    /// The annotation that requests an address in each family, if the provider refuses `loadBalancerIP` for two families.
    pub dual_stack_request: Option<&'static str>,
}

/// MetalLB has had the first prefix since its release 0.14.9.
const ANNOUNCERS: &[Announcer] = &[
    Announcer {
        name: "metallb.io",
        mark: "metallb.io/ip-allocated-from-pool",
        dual_stack_request: Some("metallb.io/loadBalancerIPs"),
    },
    Announcer {
        name: "metallb.universe.tf",
        mark: "metallb.universe.tf/ip-allocated-from-pool",
        dual_stack_request: Some("metallb.universe.tf/loadBalancerIPs"),
    },
    Announcer { name: "cilium.io", mark: CILIUM_CONDITION, dual_stack_request: None },
    Announcer { name: "kube-vip.io", mark: "kube-vip.io/vipHost", dual_stack_request: None },
];

impl Announcer {
    pub fn named(name: &str) -> Option<&'static Self> {
        ANNOUNCERS.iter().find(|announcer| announcer.name == name)
    }

    /// The one that has marked `service` as served. The annotations `passed` are the tenant's or the operator's word.
    pub fn of(service: &Service, passed: impl Fn(&str) -> bool) -> Option<&'static Self> {
        let annotations = service.metadata.annotations.iter().flatten().map(|(key, _)| key).filter(|key| !passed(key));
        let conditions = service.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut marks = annotations.chain(conditions.filter(|it| it.status == "True").map(|it| &it.type_));
        marks.find_map(|mark| ANNOUNCERS.iter().find(|announcer| announcer.mark == mark))
    }
}

/// The failure that a provider has put in a Service's status.
pub fn error_in_status(service: &Service) -> Option<Box<str>> {
    let status = service.status.as_ref()?;
    let failed = status.conditions.iter().flatten().find(|it| match it.type_.as_str() {
        CILIUM_CONDITION => it.status == "False",
        kind => kind.ends_with("Error") && it.status == "True",
    });
    let entries = status.load_balancer.iter().flat_map(|balancer| balancer.ingress.iter().flatten());
    let mut ports = entries.flat_map(|entry| entry.ports.iter().flatten());
    let of_port = ports.find_map(|port| {
        let error = port.error.as_deref().filter(|error| !error.is_empty())?;
        Some(quote(&format!("port {}/{}", port.port, port.protocol), error))
    });
    of_port.or(failed.map(|condition| quote(&condition.reason, &condition.message)))
}

/// Another program's reason and message, on one line of a bounded length.
pub fn quote(reason: &str, message: &str) -> Box<str> {
    let words: Vec<&str> = message.split_whitespace().collect();
    let text = if words.is_empty() { reason.to_owned() } else { format!("{reason}: {}", words.join(" ")) };
    text.chars().filter(|c| !c.is_control()).take(MESSAGE_CHARS).collect()
}

/// An Event about a Service. `None`: it says nothing about a provider's failure or success.
#[derive(Debug)]
pub struct EventRecord(pub Option<Box<ProviderEvent>>);

#[derive(Debug)]
pub struct ProviderEvent {
    pub service: Key,
    /// The UID of the Service, since an Event outlasts it.
    uid: String,
    outcome: Outcome,
    text: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Failure,
    Success,
    /// A Warning that the hub does not know. It may explain why a Service has no address.
    Warning,
}

impl From<Event> for EventRecord {
    fn from(event: Event) -> Self {
        let reason = event.reason.unwrap_or_default();
        let reporter = event.source.and_then(|source| source.component).or(event.reporting_component);
        let is_others = reporter.is_some_and(|name| OTHER_REPORTERS.iter().any(|other| name.starts_with(other)));
        let outcome = match event.type_.as_deref() == Some("Warning") {
            true if FAILURES.contains(&&*reason) => Outcome::Failure,
            true if !is_others => Outcome::Warning,
            false if SUCCESSES.contains(&&*reason) => Outcome::Success,
            _ => return Self(None),
        };
        let about = event.involved_object;
        Self(Some(Box::new(ProviderEvent {
            service: Key::of(&event.metadata).sibling(about.name.unwrap_or_default()),
            uid: about.uid.unwrap_or_default(),
            text: match outcome {
                Outcome::Success => Box::default(),
                Outcome::Failure | Outcome::Warning => quote(&reason, &event.message.unwrap_or_default()),
            },
            outcome,
        })))
    }
}

#[derive(Debug, Default)]
pub struct EventIndex {
    /// The Events about each Service.
    by_service: Index<Key, Key>,
}

impl Indexes<EventRecord> for EventIndex {
    fn update(&mut self, key: &Key, event: &EventRecord, present: bool) {
        event.0.iter().for_each(|event| self.by_service.set(&event.service, key, present));
    }
}

impl ClusterCache {
    /// What the provider says is wrong with the Service `key`, in its status or in an Event that no success has followed.
    pub fn provider_error<'a>(&'a self, key: &Key, service: &'a Entry<ServiceRecord>) -> Option<&'a str> {
        let events = self.events.index.by_service.get(key).filter_map(|event| self.events.get(event));
        // Events have their time only to the second, and a repeated one is written again under its old name.
        let events = events.filter_map(|it| Some((it.revision.version.parse::<u64>().ok()?, it.0.as_deref()?)));
        let telling = events.filter(|(_, event)| {
            *event.uid == *service.revision.uid && (event.outcome != Outcome::Warning || service.ingress.is_empty())
        });
        let last = telling.max_by_key(|(version, _)| *version).filter(|(_, event)| event.outcome != Outcome::Success);
        service.provider_error.as_deref().or(last.map(|(_, event)| &*event.text))
    }
}
