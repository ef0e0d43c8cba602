//! Judges each object by the problems that the jobs report, and by the status that they give it.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{
    ACCEPTED, PARTIALLY_INVALID, PROGRAMMED, READY, RESOLVED_REFS, SERVICE_ACCEPTED, SERVICE_READY,
};
use fairlead_proto::Reason;
use fairlead_translation::notice::Notice;
use fairlead_translation::sources::ingress;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inventory::{Cause, Identity, Inventory, fields_named, text};
use super::nginx;
use super::simulation::Simulation;
use super::takeover::Takeover;
use crate::explain::items;

/// The conditions without which requests fail.
const REQUIRED: [&str; 6] = [SERVICE_ACCEPTED, SERVICE_READY, ACCEPTED, RESOLVED_REFS, PROGRAMMED, READY];
/// The kinds of CRDs that only support other objects, and so are listed only if a job objects to them.
const SUPPORTING: [&str; 2] = ["GatewayClass", "ReferenceGrant"];

/// What would become of an object, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    Served,
    Skipped,
    Differs,
    Refused,
}

#[derive(Serialize)]
pub struct Judged {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub verdict: Verdict,
    pub causes: Vec<Cause>,
}

/// The verdict on each object that is to be served or has a fault. With `scope`, other namespaces are left out.
pub fn judge(inventory: &Inventory, takeover: &Takeover, simulation: &Simulation, scope: Option<&str>) -> Vec<Judged> {
    let mut reported = reported(simulation);
    let custom = inventory.kinds().filter(|it| it.custom && !SUPPORTING.contains(&it.kind));
    let served_kinds: BTreeSet<_> = custom.map(|it| it.kind).chain(["Ingress"]).collect();
    let mut judged = Vec::new();
    for (id @ (kind, key), item) in &inventory.items {
        if !key.namespace.is_empty() && scope.is_some_and(|scope| *scope != *key.namespace) {
            continue;
        }
        let status = simulation.driver.objects.get(id).map_or(&Value::Null, |object| &object["status"]);
        let is_balancer = kind == "Service" && item.object["spec"]["type"] == "LoadBalancer";
        let is_wanted = is_balancer || served_kinds.contains(&**kind);
        let mut causes = reported.remove(id).unwrap_or_default();
        add_conditions(status, &mut causes);
        let annotations = BTreeMap::deserialize(&item.object["metadata"]["annotations"]).unwrap_or_default();
        let is_canary = kind == "Ingress" && !takeover.skipped.contains_key(id) && ingress::is_canary(&annotations);
        let is_served = simulation.sent.contains(id) || is_canary || !fields_named(status, "conditions").is_empty();
        let skipped = takeover.skipped.get(id).map(String::as_str).or_else(|| {
            // The translation leaves a load balancer alone, with no warning, only if it is told to.
            (is_balancer && !is_served && item.causes.is_empty())
                .then_some("Its annotation fairlead.dev/adopt is false.")
        });
        let skipped = skipped.filter(|_| is_wanted && causes.is_empty());
        causes.extend(item.causes.iter().cloned());
        causes.extend(if kind == "ConfigMap" { nginx::causes(&item.object) } else { Vec::new() });
        if is_wanted && !is_served && !causes.iter().any(|cause| cause.fails) {
            let remedy = "Correct its rules, its parents or its targets, and check it together with what it is for.";
            causes.push(Cause::refusal(Reason::NotServed, "Nothing would serve it or put it in force.", remedy));
        }
        causes.sort_by_key(|cause| !cause.fails);
        let verdict = match (skipped, causes.first()) {
            (Some(why), _) => {
                causes = vec![Cause::difference(Reason::NotServed, why, "")];
                Verdict::Skipped
            }
            (None, Some(worst)) if worst.fails => Verdict::Refused,
            (None, Some(_)) => Verdict::Differs,
            (None, None) if is_wanted => Verdict::Served,
            (None, None) => continue,
        };
        let (namespace, name) = (key.namespace.to_string(), key.name.to_string());
        judged.push(Judged { kind: kind.clone(), namespace, name, source: item.source.clone(), verdict, causes });
    }
    judged.sort_by_key(|it| it.verdict);
    judged
}

/// What the jobs report of each object, each cause once and in a fixed order.
fn reported(simulation: &Simulation) -> BTreeMap<Identity, Vec<Cause>> {
    let is_assumed =
        |secret: &_| simulation.stand_ins.objects.contains_key(&("Secret".to_owned(), Clone::clone(secret)));
    let mut reported = BTreeMap::<_, Vec<Cause>>::new();
    // The certificate of a stand-in is for no real host.
    for finding in simulation.driver.findings().filter(|it| !it.certificate.as_ref().is_some_and(is_assumed)) {
        reported.entry((finding.kind, finding.key)).or_default().push(finding.notice.into());
    }
    for causes in reported.values_mut() {
        causes.sort_by(|a, b| (&a.reason, &a.message, b.fails).cmp(&(&b.reason, &b.message, a.fails)));
        causes.dedup_by(|a, b| (&a.reason, &a.message) == (&b.reason, &b.message));
    }
    reported
}

/// Adds the faults that a status shows, at any depth: its own, and those of its listeners, parents or ancestors.
fn add_conditions(status: &Value, causes: &mut Vec<Cause>) {
    // A job's own report is more exact than a condition, which joins several causes and cannot tell a mere difference.
    let reported = causes.clone();
    let is_reported =
        |it: &Notice| reported.iter().any(|own| own.reason == it.reason || it.message.contains(&own.message));
    for (holder, conditions) in fields_named(status, "conditions") {
        let faults = items(conditions).filter_map(fault).filter(|it| !is_reported(it));
        let mut told = BTreeSet::new();
        for mut notice in faults.filter(|notice| told.insert(notice.message.clone())) {
            if let Some(listener) = holder["name"].as_str() {
                notice.message = format!("The listener {listener}: {}", notice.message);
            }
            causes.extend(Some(Cause::from(notice)).filter(|cause| !causes.contains(cause)));
        }
    }
    // Any other failure says more than that some rule has no destination.
    if causes.iter().any(|cause| cause.fails && cause.reason != Reason::NoDestination) {
        causes.retain(|cause| cause.reason != Reason::NoDestination);
    }
}

fn fault(condition: &Value) -> Option<Notice> {
    let (reason, message) = (Reason::parse(text(&condition["reason"])), text(&condition["message"]));
    match (text(&condition["type"]), condition["status"] == "True") {
        (kind, false) if REQUIRED.contains(&kind) => Some(Notice::warning(reason, message)),
        (PARTIALLY_INVALID | "Conflicted", true) => Some(Notice::warning(reason, message)),
        (ACCEPTED | SERVICE_ACCEPTED, true) if reason != Reason::Accepted => Some(Notice::caution(reason, message)),
        ("OverlappingTLSConfig", true) => Some(Notice::caution(reason, message)),
        _ => None,
    }
}
