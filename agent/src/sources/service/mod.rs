//! Plans one Service: what the hub should hold for it, and what to write in the tenant.
//!
//! `claim` decides whether it is ours, `annotations` and `addressing` read what it asks for, `balancer` builds the
//! model, and `status` turns the findings and the hub's answer into status and Events, unless `wait` expects better
//! news in a moment.

mod addressing;
mod balancer;
mod claim;
mod contention;
pub(crate) mod findings;
mod job;
mod status;
mod wait;

use fairlead_api::tenant_cluster::labels::SERVICE_CLASS;
use fairlead_proto::put::Object;
use fairlead_proto::{Kind, LoadBalancer, Origin, names, validate};
use fairlead_runtime::{Action, Key, Write};
use serde_json::Value;

use self::claim::Claim;
pub(crate) use self::contention::Contention;
use self::findings::{Findings, Reason};
pub(crate) use self::job::job;
pub(crate) use self::status::{abandon, is_marked};
use crate::annotations::selector::Selector;
pub(crate) use crate::annotations::service::{
    Settings, forwarded_annotations, likeness, resembles_ours, stray_annotation,
};
use crate::cache::Service;
use crate::catalog::{Description, Id, kept};
use crate::engine::Pass;
use crate::notice::Notice;
use crate::{backend, nodes};

/// What to do about one Service.
#[derive(Debug)]
struct Plan {
    /// What the hub should hold.
    pub description: Description,
    /// The write to its status, if that must change.
    pub status: Option<Write>,
    /// What is new in that status. The old status is the record of what was told before, so restarts repeat nothing.
    pub news: Vec<Notice>,
    /// What is wrong with a Service whose status we may not write.
    pub asides: Vec<Notice>,
}

impl Plan {
    /// The `status.loadBalancer` that it writes, if it writes one.
    fn ingress(&self) -> Option<&Value> {
        let Action::Replace(_, fields) = &self.status.as_ref()?.action else { return None };
        fields.iter().find(|(path, _)| *path == status::INGRESS).map(|(_, ingress)| ingress)
    }
}

/// The kind and name at the hub of the Service `key`.
pub fn id(key: &Key) -> Id {
    (Kind::LoadBalancer, names::load_balancer(&origin(key, "")))
}

/// Plans the Service `key`, which need not exist.
fn plan(pass: &Pass, key: &Key) -> Plan {
    let (cluster, policy) = (pass.untracked(), &pass.options().policy);
    let mut plan = Plan { description: Description::Absent, status: None, news: Vec::new(), asides: Vec::new() };
    if cluster.services.unreadable(key).is_some() {
        return Plan { description: Description::Held, ..plan };
    }
    // Reading nothing for the others leaves no trace of them in the planner.
    let Some(service) = cluster.services.get(key).filter(|service| may_concern_us(service)) else { return plan };

    let mut findings = Findings::default();
    let settings = Settings::read(&service.annotations, &mut findings);
    let adoption = match claim::decide(service, settings.adopt, policy.classless, &mut findings) {
        Claim::Ours(adoption) => adoption,
        Claim::Unclaimed => {
            findings.problems.extend(backend::unguarded_ways(service));
            return Plan { asides: findings.problems, ..plan };
        }
        Claim::Released { keep_address, aside } => {
            plan.asides.extend(aside);
            plan.status = status::withdraw(key, service, keep_address);
            if plan.status.is_some() && !service.deleting {
                plan.news.push(Notice::normal("Released", "Fairlead no longer serves this Service."));
            }
            return plan;
        }
    };

    // An address that it shows outlives its UID, as when the cluster was restored from a backup.
    let last = kept::last_good(pass, &id(key), if service.ingress.is_empty() { &service.revision.uid } else { "" });
    let addressing = addressing::describe(service, &settings, adoption.as_ref(), last, &mut findings);
    let balancer = LoadBalancer {
        origin: Some(origin(key, &service.revision.uid)),
        addressing: Some(addressing),
        ..balancer::describe(pass, key, service, &settings, last, &mut findings)
    };
    findings.outage = findings.outage.take().or_else(|| nodes::outage(pass).cloned());
    let requested = balancer.addressing.as_ref().map(|addressing| addressing.requested.clone()).unwrap_or_default();
    plan.description = exit_code(balancer, last, service, &mut findings);

    let answer = pass.answer(&id(key));
    if plan.description == Description::Held && answer.is_some_and(kept::is_lost) {
        findings.outage = findings.blocker.clone().or(findings.outage.take());
    }
    let cut_off = pass.hub_outage();
    let report = status::Report { description: &plan.description, findings: &findings, adoption, requested, cut_off };
    if report.wait(service, answer).is_none_or(|wait| wait.is_worth_showing(pass))
        && let Some((status, news)) = report.write(key, service, answer, pass.now())
    {
        (plan.status, plan.news) = (Some(status), news);
    }
    plan
}

/// Whether planning `service` could lead to anything.
pub(crate) fn may_concern_us(service: &Service) -> bool {
    service.is_load_balancer() || is_marked(service)
}

/// Whether the plan of `service` tells what is wrong with its annotations.
pub(crate) fn reports_annotations(service: &Service) -> bool {
    service.is_load_balancer() && service.spec.load_balancer_class.as_deref().is_none_or(|class| class == SERVICE_CLASS)
}

/// The nodes that `service` is confined to.
pub(crate) fn node_selector(service: &Service) -> Option<Selector> {
    service.is_load_balancer().then(|| Settings::of(&service.annotations).node_selector)?
}

fn origin(key: &Key, uid: &str) -> Origin {
    Origin { kind: "Service".into(), namespace: key.namespace.to_string(), name: key.name.to_string(), uid: uid.into() }
}

/// Decides whether the hub gets `balancer`.
fn exit_code(
    balancer: LoadBalancer,
    last: Option<&LoadBalancer>,
    service: &Service,
    findings: &mut Findings,
) -> Description {
    if balancer.listeners.is_empty() {
        let message = "Fairlead carries TCP and UDP, and this Service has no port of either.";
        findings.outage = Some(Reason::UnsupportedProtocol.warning(message));
        return Description::Absent;
    }
    let present = |balancer: LoadBalancer| Description::Present(balancer.digest(), Object::LoadBalancer(balancer));
    if let Err(cause) = validate::load_balancer(&balancer) {
        let message = format!("The hub would refuse this Service: {cause}. Until then it gains no port or client.");
        let fault = Reason::InvalidService.warning(message);
        findings.problems.push(fault.clone());
        findings.blocker.get_or_insert(fault);
        if let Some(last) = last {
            return present(kept::narrowed(last, &balancer).unwrap_or_else(|| last.clone()));
        }
    }
    let has_address = !service.ingress.is_empty();
    match findings.blocker.as_ref().filter(|_| last.is_none()) {
        // The hub answers with the version that it has, and this job then runs again.
        Some(_) if has_address => Description::Held,
        // Whatever the hub has under this name was made from an earlier Service, or was never shown.
        Some(blocker) => {
            findings.outage = Some(blocker.clone());
            Description::Absent
        }
        None if !has_address && balancer.listeners.iter().all(|listener| listener.backends.is_empty()) => {
            Description::Held
        }
        None => present(balancer),
    }
}
