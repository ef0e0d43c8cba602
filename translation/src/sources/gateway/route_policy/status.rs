//! The status of a RoutePolicy: one entry for each Gateway through which a target is served.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_API, PolicyField, PolicyTarget};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use serde_json::json;

use super::{Policy, Targeting, owner, unreadable};
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;
use crate::policies::Effects;
use crate::sources::gateway::conditions::{self, ANCESTORS, Observation};
use crate::sources::gateway::objects::{GATEWAY, LISTENER_SET};
use crate::sources::gateway::route::{Parent, RouteKind};

pub(in crate::sources::gateway) const JOB: Job = Job::new("route-policy", report);

/// A policy and its target often come from one file, and their watches deliver them in either order.
const GRACE: Duration = Duration::from_secs(2);

/// A route that the policy under this key targets is served.
#[derive(PartialEq)]
pub(in crate::sources::gateway) struct Use {
    pub kind: RouteKind,
    pub route: Key,
    pub gateways: Vec<Key>,
    /// The names of the route's rules.
    pub rules: Vec<String>,
}

impl Fact for Use {}

/// The fields that the policy under this key disables in vain on some route, each with the policy that binds it.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Overruled(pub BTreeSet<(PolicyField, Key)>);

impl Fact for Overruled {}

fn overruled(cx: &Reader, key: &Key) -> Vec<Notice> {
    let notice = |(field, by): &(PolicyField, Key)| {
        let field = field.name();
        let message = format!(
            "It cannot disable {field} where the RoutePolicy {by} holds, since that one is binding. Remove {field} \
             from disable, or ask that policy's owner."
        );
        Notice::caution(Reason::IgnoredSettings, message)
    };
    BTreeSet::from_iter(cx.facts::<Overruled>(key).flat_map(|it| &it.0)).into_iter().map(notice).collect()
}

/// A target that is served.
struct Found {
    kind: &'static str,
    gateways: Vec<Key>,
    sections: Vec<String>,
    carries_requests: bool,
}

fn find(cx: &Reader, key: &Key, target: &PolicyTarget) -> Option<Found> {
    let object = key.sibling(&*target.name);
    if let Some(kind) = [GATEWAY, LISTENER_SET].into_iter().find(|kind| *kind == target.kind) {
        let parent = cx.facts::<Parent>(&Parent::key(kind, &object)).next()?;
        let named =
            || parent.sockets.iter().filter(|it| target.section_name.as_ref().is_none_or(|name| *name == it.name));
        return Some(Found {
            kind,
            gateways: vec![parent.gateway.clone()],
            sections: parent.sockets.iter().map(|socket| socket.name.clone()).collect(),
            carries_requests: named().flat_map(|socket| &socket.kinds).any(|kind| kind.carries_requests()),
        });
    }
    let used = cx.facts::<Use>(key).find(|it| it.kind.name() == target.kind && it.route == object)?;
    let (gateways, sections) = (used.gateways.clone(), used.rules.clone());
    Some(Found { kind: used.kind.name(), gateways, sections, carries_requests: used.kind.carries_requests() })
}

/// Why not all of a policy holds for a target that is served, if it does not.
fn displacement(cx: &Reader, key: &Key, policy: &Policy, target: &PolicyTarget, found: &Found) -> Option<Notice> {
    let (kind, name, section) = (found.kind, &target.name, target.section_name.as_deref());
    if let Some(section) = section.filter(|section| found.sections.iter().all(|known| known != section)) {
        let meanwhile = if policy.may_guard() { " Until then all of it refuses every client." } else { "" };
        let remedy = match &found.sections[..] {
            [] => "Give one of its rules that name".to_owned(),
            known => format!("Set sectionName to one of {}", known.join(", ")),
        };
        let message = format!("The {kind} {name} has no section named {section}. {remedy}.{meanwhile}");
        return Some(Notice::warning(Reason::TargetNotFound, message));
    }
    let fields = policy.fields();
    if let Some(field) = fields.iter().find(|field| !found.carries_requests && **field != PolicyField::SourceRanges) {
        let message = format!("The {kind} {name} carries no HTTP there, so {} cannot apply. Remove it.", field.name());
        return Some(Notice::warning(Reason::Invalid, message));
    }
    let level = Targeting::find(cx, kind, &key.sibling(&**name)).level(section);
    let mut older = level.policies.iter().take_while(|(other, _)| *other != key);
    let (other, field) =
        older.find_map(|(other, it)| Some((other, it.fields().into_iter().find(|it| fields.contains(it))?)))?;
    let outcome = if field.is_guard() { "so a client must pass both" } else { "which wins" };
    let message = format!(
        "The older policy {} has {} for the {kind} {name} too, {outcome}. Remove one.",
        other.name,
        field.name()
    );
    Some(Notice::caution(Reason::Conflicted, message))
}

fn report(cx: &JobContext, key: &Key) {
    let (Some(policy), Some(object)) = (cx.get::<Policy>(key), cx.target::<Policy>(key)) else { return };
    // What keeps the policy from holding under each ancestor, by its kind and key.
    let mut ancestors = BTreeMap::<(&str, Key), Vec<Notice>>::new();
    let mut is_in_use = false;
    for target in &policy.targets {
        match find(cx, key, target) {
            Some(found) => {
                is_in_use = true;
                let fault = displacement(cx, key, policy, target, &found);
                for gateway in found.gateways {
                    ancestors.entry((GATEWAY, gateway)).or_default().extend(fault.clone());
                }
            }
            None if cx.has_lasted("a missing target", GRACE) => {
                let PolicyTarget { kind, name, .. } = target;
                let message = format!(
                    "Fairlead serves no {kind} {name} in the namespace {}, so the policy has no effect there. Correct \
                     targetRefs, or see that object's status.",
                    key.namespace
                );
                let fault = Notice::warning(Reason::TargetNotFound, message);
                ancestors.entry((kind, key.sibling(&**name))).or_default().push(fault);
            }
            None => {}
        }
    }
    let (faults, mut notices) = match &policy.spec {
        Err(cause) => (vec![unreadable(cause)], Vec::new()),
        Ok(_) if !is_in_use => Default::default(),
        Ok(spec) => {
            let Effects { guard, faults, notices, .. } = Effects::of_all(&owner(cx, key, ""), &spec.policies);
            ([guard.faults, faults].concat(), notices)
        }
    };
    notices.extend(overruled(cx, key));
    for notice in faults.iter().chain(&notices).chain(ancestors.values().flatten()) {
        cx.out.event_once(&object, &policy.revision.uid, notice);
    }
    let unresolved =
        faults.iter().filter(|fault| fault.reason != Reason::Invalid).chain(notices.iter().filter(|it| it.fails));
    let unresolved: Vec<_> = unresolved.cloned().collect();

    let reference = |(kind, key): &(&str, Key)| json!({"group": GATEWAY_API, "kind": kind, "namespace": key.namespace, "name": key.name});
    let (references, own): (Vec<_>, Vec<_>) =
        ancestors.iter().map(|(ancestor, faults)| (reference(ancestor), faults)).unzip();
    let observation = Observation { generation: policy.meta.generation, now: cx.now() };
    let status = ANCESTORS.restate(&policy.status, &references, observation, |index, conditions| {
        // Gateway API has one reason for whatever is wrong with a policy itself.
        let invalid = faults.iter().map(|fault| Notice { reason: Reason::Invalid, ..fault.clone() });
        let all: Vec<_> = invalid.chain(own[index].iter().cloned()).collect();
        let cautions = notices.iter().filter(|notice| !notice.fails);
        let accepted = || Verdict::yes(Reason::Accepted, conditions::sentences("The policy is in force.", cautions));
        conditions.set(ACCEPTED, conditions::summary(&all).map_or_else(accepted, |fault| fault.verdict()));
        conditions.set_resolved_refs(&unresolved);
    });
    if let Some(status) = status {
        cx.out.write(conditions::write(object, &policy.revision, status));
    }
}
