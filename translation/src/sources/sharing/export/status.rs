//! The status of one set, from what became of each Service that it selects.

use std::collections::HashMap;

use fairlead_api::tenant_cluster::{ACCEPTED, ExportedService, ExportedServiceSetStatus, READY, RefusedService};
use fairlead_proto::Reason;
use fairlead_proto::names::{DEFAULT_PEER, HUB_PEER};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};

use super::management;
use super::rules::Rules;
use super::set::Set;
use crate::cache::Service;
use crate::engine::{Fact, Reader};
use crate::notice::Notice;

const LISTED_EXPORTS: usize = 500;
const LISTED_REFUSALS: usize = 100;
const MESSAGE_CHARS: usize = 1_000;

/// What the hub has said of an export. Where it has said nothing, the status stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExportAnswer {
    pub importers: Option<Vec<String>>,
    pub objection: Option<Option<String>>,
}

/// What became of one Service, under the set that selects it. It can be exported to some peers and refused for others.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub service: Key,
    pub exported_as: Option<Key>,
    pub refusal: Option<Notice>,
    pub answered: ExportAnswer,
}

impl Fact for Outcome {}

impl Outcome {
    pub fn refused(service: &Key, notice: &Notice) -> Self {
        Self {
            service: service.clone(),
            exported_as: None,
            refusal: Some(notice.clone()),
            answered: ExportAnswer::default(),
        }
    }
}

pub fn report(cx: &Reader, key: &Key, set: &Set, rules: &Rules, accepted: &Verdict) -> ExportedServiceSetStatus {
    let old = &set.status;
    let old_importers: HashMap<_, _> = old.exported_services.iter().map(|e| (&*e.service, &e.importers)).collect();
    let (mut exported, mut refused, mut unanswered) = (Vec::new(), Vec::new(), false);
    for Outcome { service, exported_as, refusal, answered } in cx.facts(key) {
        refused.extend(refusal.iter().map(|notice| refusal_of(service, notice.reason.clone(), &notice.message)));
        let Some(name) = exported_as else { continue };
        let text = service.to_string();
        match &answered.objection {
            Some(objection) => {
                refused.extend(objection.iter().map(|cause| refusal_of(service, Reason::RefusedByHub, cause)))
            }
            None => {
                let mut before = old.refused_services.iter();
                refused.extend(before.find(|old| old.reason == Reason::RefusedByHub && old.service == text).cloned());
            }
        }
        let importers = answered.importers.as_ref().or_else(|| old_importers.get(&*text).copied());
        unanswered |= importers.is_none() && exported.len() >= LISTED_EXPORTS;
        let importers = importers.cloned().unwrap_or_default();
        let hub_service = importers.iter().any(|peer| peer == HUB_PEER).then(|| management::name(cx, name));
        exported.push(ExportedService { service: text, exported_as: name.to_string(), importers, hub_service });
    }
    for (rule, service) in rules.named().filter(|(_, service)| !cx.exists::<Service>(service)) {
        let message = format!("Rule {rule} names a Service that does not exist. Create it, or correct the rule.");
        refused.push(refusal_of(&service, Reason::NotFound, &message));
    }

    let count = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
    let imported = count(exported.iter().filter(|entry| !entry.importers.is_empty()).count());
    let condition = |kind, verdict: &Verdict| verdict.condition(kind, &old.conditions, set.generation, cx.now());
    let ready = match readiness(cx, &key.name, accepted, exported.len(), &refused) {
        Some(verdict) => condition(READY, &verdict),
        None => match conditions::find(&old.conditions, READY) {
            Some(ready) if ready.observed_generation == set.generation => ready.clone(),
            _ => condition(READY, &Verdict::no(Reason::WaitingForHub, "The agent has not reached the hub yet.")),
        },
    };
    ExportedServiceSetStatus {
        conditions: vec![condition(ACCEPTED, accepted), ready],
        exported: count(exported.len()),
        imported: if unanswered { old.imported } else { imported },
        refused: count(refused.len()),
        exported_services: exported.into_iter().take(LISTED_EXPORTS).collect(),
        refused_services: refused.into_iter().take(LISTED_REFUSALS).collect(),
    }
}

fn refusal_of(service: &Key, reason: Reason, message: &str) -> RefusedService {
    let message = message.chars().take(MESSAGE_CHARS).collect();
    RefusedService { service: service.to_string(), reason: reason.to_string(), message }
}

/// The verdict for a set's `Ready`. `None` until the hub has said who the peers are.
fn readiness(
    cx: &Reader,
    peer: &str,
    accepted: &Verdict,
    exported: usize,
    refused: &[RefusedService],
) -> Option<Verdict> {
    if !accepted.holds {
        return Some(accepted.clone());
    }
    let (peers, tenant) = (&cx.peering()?.peers, cx.tenant()?);
    let served: Vec<_> =
        peers.iter().map(String::as_str).filter(|name| [*name, DEFAULT_PEER].contains(&peer)).collect();
    Some(if peer == tenant {
        Verdict::no(
            Reason::PeerNotAllowed,
            format!("{peer} is this cluster. Name the set after the cluster that imports."),
        )
    } else if served.is_empty() {
        let whom = if peer == DEFAULT_PEER { "a peer" } else { peer };
        let allowed = if peers.is_empty() { "none".into() } else { peers.join(", ") };
        let message = format!(
            "Nothing is offered. Ask the hub's operator to add {whom} to spec.peers of the Tenant {tenant}. The peers \
             that are allowed: {allowed}."
        );
        Verdict::no(Reason::PeerNotAllowed, message)
    } else if let Some(RefusedService { service, reason, message }) = refused.first() {
        let more = if refused.len() > 1 { " See status.refusedServices for the others." } else { "" };
        Verdict::no(Reason::parse(reason), format!("Service {service}: {message}{more}"))
    } else {
        Verdict::yes(Reason::Offered, format!("Services on offer to {}: {exported}.", served.join(", ")))
    })
}
