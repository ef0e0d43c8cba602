//! BackendTLSPolicies: which one holds for a Service's port, what it asks for, and its status.

use std::collections::BTreeSet;

use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_API};
use fairlead_proto::{BackendTls, Destination, Reason, validate};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};
use gateway_api::backendtlspolicies::{BackendTlsPolicySpec, BackendTlsPolicyTargetRefs};
use serde::Deserialize;
use serde_json::{Value, json};

use super::certificates::{Reference, Referrer};
use super::conditions::{ANCESTORS, Observation};
use super::objects::{GATEWAY, Meta, Wire};
use super::{conditions, decode};
use crate::cache::{Source, Watched};
use crate::engine::{Fact, Job, JobContext, KnownProblem, Reader};
use crate::notice::{Notice, quoted};

pub(super) const JOB: Job = Job::new("backend-tls-policy", report);
const KIND: &str = "BackendTLSPolicy";

#[derive(PartialEq)]
pub(super) struct Policy {
    meta: Meta,
    /// The Services, read apart from the rest, so that a policy that cannot be read still keeps plain text from them.
    targets: Vec<BackendTlsPolicyTargetRefs>,
    spec: Result<BackendTlsPolicySpec, String>,
    status: Value,
}

impl Watched for Policy {
    const SOURCE: Source = Source::custom(GATEWAY_API, KIND, "backendtlspolicies", &["v1", "v1alpha3"]);
    type Wire = Wire<Value>;

    fn of(wire: Self::Wire) -> Self {
        let mut targets: Vec<BackendTlsPolicyTargetRefs> =
            Vec::deserialize(&wire.spec["targetRefs"]).unwrap_or_default();
        targets.retain(|target| target.group.is_empty() && target.kind == "Service");
        let meta = Meta::of(wire.metadata);
        let spec = match meta.guard().is_open() {
            true => decode::exactly(&wire.spec),
            false => Err("an annotation gives it source ranges, which belong on its Service or on a route".into()),
        };
        Self { meta, targets, spec, status: wire.status }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        self.targets != old.targets || self.spec != old.spec
    }

    /// A policy is indexed by its Services.
    fn index_keys(&self, key: &Key) -> Vec<Key> {
        self.targets.iter().map(|target| key.sibling(target.name.as_str())).collect()
    }
}

/// A route sends to a policy's Service through a Gateway.
#[derive(PartialEq)]
struct Use {
    policy: Key,
    gateway: Key,
}

impl Fact for Use {
    const JOB: Option<Job> = Some(Job::new("policy-ancestor", ancestor));
}

/// A Gateway through which some route uses a policy. Further routes come and go without the policy being planned.
#[derive(PartialEq)]
struct Ancestor(Key);

impl Fact for Ancestor {}

/// Says that this run's route sends to the Service of `policy` through `gateway`.
pub(super) fn used(cx: &JobContext, policy: &Key, gateway: &Key) {
    let key = policy.sibling(format!("{}/{gateway}", policy.name));
    cx.out.publish(&key, Use { policy: policy.clone(), gateway: gateway.clone() });
}

fn ancestor(cx: &JobContext, key: &Key) {
    if let Some(Use { policy, gateway }) = cx.facts(key).next() {
        cx.out.publish(policy, Ancestor(gateway.clone()));
    }
}

/// The policies that name a Service.
pub(super) fn naming<'a>(cx: &Reader<'a>, service: &Key) -> impl Iterator<Item = &'a Key> + use<'a> {
    cx.by_index::<Policy>(service).into_iter().map(|(key, _)| key)
}

/// The TLS to open to a port of a Service, if a policy asks for any. An error means that none may be opened.
pub(super) fn tls_for(cx: &JobContext, service: &Key, port_name: &str) -> Option<Result<BackendTls, Notice>> {
    let (key, policy) = winner(cx, service, Some(port_name)).or_else(|| winner(cx, service, None))?;
    let explain = |fault: Notice| {
        let message = format!("The {KIND} {key} is not valid, so nothing is sent to {service}. See its status.");
        Notice::warning(fault.reason.clone(), message)
    };
    Some(translate(cx, key, policy, true, &mut Vec::new()).map_err(explain))
}

/// The oldest policy for exactly this section.
fn winner<'a>(cx: &Reader<'a>, service: &Key, section: Option<&str>) -> Option<(&'a Key, &'a Entry<Policy>)> {
    let fits = |target: &BackendTlsPolicyTargetRefs| {
        *target.name == *service.name && target.section_name.as_deref() == section
    };
    let rivals = cx.by_index::<Policy>(service).into_iter().filter(|(_, policy)| policy.targets.iter().any(fits));
    rivals.min_by_key(|(key, policy)| (policy.meta.created, *key))
}

fn translate(
    cx: &JobContext,
    key: &Key,
    policy: &Policy,
    sends: bool,
    unresolved: &mut Vec<Notice>,
) -> Result<BackendTls, Notice> {
    let invalid = |message: String| Notice::warning(Reason::Invalid, message);
    let spec = policy.spec.as_ref().map_err(|cause| invalid(format!("The policy cannot be honoured: {cause}.")))?;
    let validation = &spec.validation;
    let authorities = match validation.well_known_ca_certificates.as_deref().filter(|name| !name.is_empty()) {
        Some("System") => String::new(),
        Some(other) => return Err(invalid(format!("wellKnownCACertificates must be System, not {}.", quoted(other)))),
        None => {
            let references = validation.ca_certificate_refs.iter().flatten();
            let references = references.map(|one| Reference {
                group: &one.group,
                kind: &one.kind,
                namespace: None,
                name: &one.name,
            });
            let referrer = Referrer { cx, kind: KIND, namespace: &key.namespace, sends };
            let none = || Notice::warning(Reason::NoValidCACertificate, "No authority can be used. See ResolvedRefs.");
            referrer.authorities(references, Reason::InvalidKind, unresolved).ok_or_else(none)?
        }
    };
    let alternatives = || validation.subject_alt_names.iter().flatten();
    let tls = BackendTls {
        server_name: validation.hostname.clone(),
        authorities,
        dns_names: alternatives().filter_map(|name| name.hostname.clone()).collect(),
        uris: alternatives().filter_map(|name| name.uri.clone()).collect(),
        ..Default::default()
    };
    let sample =
        Destination { name: crate::backend::destination_name(key, 1), tls: Some(tls.clone()), ..Default::default() };
    validate::destination(&sample).map(|()| tls).map_err(|cause| invalid(format!("The policy is not valid: {cause}.")))
}

/// Why the policy does not hold for one of its targets, if it does not.
fn displacement(cx: &Reader, key: &Key, target: &BackendTlsPolicyTargetRefs) -> Option<Notice> {
    let (service, section) = (key.sibling(target.name.as_str()), target.section_name.as_deref());
    if let Some((older, _)) = winner(cx, &service, section).filter(|(winner, _)| *winner != key) {
        let message = format!("The older policy {} holds for the Service {}. Remove one.", older.name, service.name);
        return Some(Notice::warning(Reason::Conflicted, message));
    }
    let (section, ports) = (section?, cx.service(&service)?.ports());
    let message = format!("The Service {} has no port named {section}. Correct sectionName.", service.name);
    ports
        .iter()
        .all(|port| port.name.as_deref() != Some(section))
        .then(|| Notice::warning(Reason::TargetNotFound, message))
}

fn report(cx: &JobContext, key: &Key) {
    let Some(policy) = cx.get::<Policy>(key) else { return };
    let gateways: BTreeSet<_> = cx.facts(key).map(|Ancestor(gateway)| gateway).collect();
    let (mut faults, mut unresolved) = (Vec::new(), Vec::new());
    if !gateways.is_empty() {
        faults.extend(translate(cx, key, policy, false, &mut unresolved).err());
        faults.extend(policy.targets.iter().filter_map(|target| displacement(cx, key, target)));
    }
    let options = policy.spec.iter().flat_map(|spec| &spec.options).flatten().map(|(key, _)| key.as_str());
    let message = match options.collect::<Vec<_>>().join(", ") {
        options if options.is_empty() => "The policy is in force.".to_owned(),
        options => {
            let message = format!("The policy is in force. These options have no effect: {options}.");
            let problem = KnownProblem::of(KIND, key, Notice::caution(Reason::IgnoredOptions, &message));
            cx.out.report(KnownProblem { in_status: true, ..problem });
            message
        }
    };
    let accepted =
        conditions::summary(&faults).map_or_else(|| Verdict::yes(Reason::Accepted, message), |fault| fault.verdict());

    let ancestor =
        |it: &Key| json!({"group": GATEWAY_API, "kind": GATEWAY, "namespace": it.namespace, "name": it.name});
    let ancestors: Vec<_> = gateways.into_iter().map(ancestor).collect();
    let observation = Observation { generation: policy.meta.generation, now: cx.now() };
    let status = ANCESTORS.restate(&policy.status, &ancestors, observation, |_, conditions| {
        conditions.set(ACCEPTED, accepted.clone());
        conditions.set_resolved_refs(&unresolved);
    });
    if let Some((target, status)) = cx.target::<Policy>(key).zip(status) {
        cx.out.write(conditions::write(target, &policy.revision, status));
    }
}
