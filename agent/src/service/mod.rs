//! Plans one Service: what the hub should hold for it, and what to write in the tenant.
//!
//! `claim` decides whether it is ours, `annotations` and `addressing` read what it asks for, `balancer` builds the
//! model, and `status` turns the findings and the hub's answer into status and Events.

mod addressing;
mod annotations;
mod balancer;
mod claim;
mod findings;
mod status;
mod values;

use fairlead_proto::put::Object;
use fairlead_proto::{Kind, LoadBalancer, Origin, names, validate};
use fairlead_runtime::{Action, Failures, Key, Target, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use self::annotations::Settings;
use self::claim::Claim;
use self::findings::{Findings, Reason};
use crate::catalog::{Answer, Description, Id};
use crate::cluster::{Cluster, Service};
use crate::companion::Companion;
use crate::notice::Notice;
use crate::options::Policy;
use crate::selector::Selector;

/// What a plan depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The tenant cluster.
    pub cluster: &'a Cluster,
    /// The agent's settings.
    pub policy: &'a Policy,
    /// Why no node can take traffic, if none can.
    pub shortage: Option<&'a Notice>,
    /// The writes that failed.
    pub failures: &'a Failures,
    /// The hub's last answer about this Service.
    pub answer: Option<&'a Answer>,
    /// The time for conditions that change.
    pub now: Timestamp,
}

/// What to do about one Service.
#[derive(Debug)]
pub struct Plan {
    /// What the hub should hold.
    pub description: Description,
    /// The writes to its companion.
    pub companion: Vec<Write>,
    /// The deletion of a companion that is no longer needed, to be sent after the drain time.
    pub after_drain: Option<Write>,
    /// The write to its status, if that must change.
    pub status: Option<Write>,
    /// What is new in that status. The old status is the record of what was told before, so restarts repeat nothing.
    pub news: Vec<Notice>,
    /// What is wrong with a Service whose status we may not write.
    pub asides: Vec<Notice>,
}

impl Plan {
    /// The `status.loadBalancer` that it writes, if it writes one.
    pub(crate) fn ingress(&self) -> Option<&Value> {
        let Action::Replace(_, fields) = &self.status.as_ref()?.action else { return None };
        fields.iter().find(|(path, _)| *path == status::INGRESS).map(|(_, ingress)| ingress)
    }
}

/// The kind and name at the hub of the Service `key`.
pub fn id(key: &Key) -> Id {
    (Kind::LoadBalancer, names::load_balancer(&origin(key, "")))
}

/// Plans the Service `key`, which need not exist.
pub fn plan(key: &Key, context: Context) -> Plan {
    let Context { cluster, policy, .. } = context;
    let mut plan = Plan {
        description: Description::Absent,
        companion: Vec::new(),
        after_drain: None,
        status: None,
        news: Vec::new(),
        asides: Vec::new(),
    };
    if cluster.services.unreadable(key).is_some() {
        return Plan { description: Description::Held, ..plan };
    }
    let companion = Companion::of(cluster, key);
    plan.after_drain = companion.removal();
    let Some(service) = cluster.services.get(key) else { return plan };

    let mut findings = Findings::default();
    let settings = Settings::read(&service.annotations, &mut findings);
    let adoption = match claim::decide(service, settings.adopt, policy.classless, &mut findings) {
        Claim::Ours(adoption) => adoption,
        Claim::Unclaimed => return Plan { asides: findings.problems, ..plan },
        Claim::Released { keep_address, aside } => {
            plan.asides.extend(aside);
            plan.status = status::withdraw(key, service, keep_address);
            if plan.status.is_some() && !service.deleting {
                plan.news.push(Notice::normal("Released", "Fairlead no longer serves this Service."));
            }
            return plan;
        }
    };

    let addressing = addressing::describe(service, &settings, adoption.as_ref(), &mut findings);
    let balancer = LoadBalancer {
        origin: Some(origin(key, &service.stamp.uid)),
        addressing: Some(addressing),
        ..balancer::describe(key, service, &settings, cluster, &companion, &mut findings)
    };
    if balancer::needs_companion(service) {
        plan.after_drain = None;
        plan.companion = companion.writes(service);
        report_companion(&companion, &plan.companion, &balancer, context.failures, &mut findings);
    }
    findings.outage = findings.outage.take().or_else(|| context.shortage.cloned());
    let requested = balancer.addressing.as_ref().map(|addressing| addressing.requested.clone()).unwrap_or_default();
    plan.description = conclude(balancer, service, &mut findings);

    let report = status::Report { description: &plan.description, findings: &findings, adoption, requested };
    if let Some((status, news)) = report.write(key, service, context.answer, context.now) {
        (plan.status, plan.news) = (Some(status), news);
    }
    plan
}

/// Whether planning `service` could lead to anything.
pub(crate) fn may_concern_us(service: &Service) -> bool {
    service.is_load_balancer() || status::is_marked(service)
}

/// The nodes that `service` is confined to.
pub(crate) fn node_selector(service: &Service) -> Option<Selector> {
    service.is_load_balancer().then(|| Settings::read(&service.annotations, &mut Findings::default()).node_selector)?
}

fn origin(key: &Key, uid: &str) -> Origin {
    Origin { kind: "Service".into(), namespace: key.namespace.to_string(), name: key.name.to_string(), uid: uid.into() }
}

fn report_companion(
    companion: &Companion,
    writes: &[Write],
    balancer: &LoadBalancer,
    failures: &Failures,
    findings: &mut Findings,
) {
    let failure = writes.iter().find_map(|write| failures.get_key_value(&write.target));
    let cause = match (&companion.key, failure) {
        (None, _) => Some("other Services have both of the names that its companion may have".to_owned()),
        (Some(_), Some((target, cause))) => Some(format!("{target} cannot be written: {cause}")),
        (Some(_), None) => None,
    };
    let lacking = balancer.listeners.iter().any(|listener| listener.backends.is_empty());
    if let Some(cause) = cause {
        let message = format!(
            "This Service has no NodePorts, and {cause}. Remove that obstacle, or set allocateLoadBalancerNodePorts."
        );
        findings.problem(Reason::CompanionFailed, &message);
        findings.outage = findings.outage.take().or(lacking.then(|| Reason::CompanionFailed.warning(message)));
    } else if let Some(key) = companion.key.as_ref().filter(|_| lacking) {
        let message = format!("Waiting for the NodePorts of {}.", Target::of::<core::Service>(key));
        findings.outage = Some(Notice::normal(Reason::WaitingForNodePort.as_str(), message));
    }
}

/// Decides whether the hub gets `balancer`.
fn conclude(balancer: LoadBalancer, service: &Service, findings: &mut Findings) -> Description {
    if balancer.listeners.is_empty() {
        let message = "Fairlead carries TCP and UDP, and this Service has no port of either.";
        findings.outage = Some(Reason::UnsupportedProtocol.warning(message));
        return Description::Absent;
    }
    if let Err(cause) = validate::load_balancer(&balancer) {
        findings.blocker(Reason::InvalidService, format!("The hub would refuse this Service: {cause}."));
    }
    let has_address = !service.ingress.is_empty();
    match &findings.blocker {
        Some(blocker) if has_address => {
            // The annotation counts even if it is what cannot be read: the hub's version may have had a good one.
            if service.is_local() || service.annotations.contains_key(annotations::NODE_SELECTOR) {
                let message = "Traffic goes to the nodes of the last good version, whichever have the pods or the \
                               labels by now. Correct what fairlead.dev/Accepted names.";
                findings.outage = Some(Notice::warning(&blocker.reason, message));
            }
            Description::Held
        }
        // Whatever the hub has under this name was made from an earlier Service, or was never shown.
        Some(blocker) => {
            findings.outage = Some(blocker.clone());
            Description::Absent
        }
        None if !has_address && balancer.listeners.iter().all(|listener| listener.backends.is_empty()) => {
            Description::Held
        }
        None => Description::Present(balancer.digest(), Object::LoadBalancer(balancer)),
    }
}
