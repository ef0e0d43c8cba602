//! Plans one Service: what the hub should hold for it, and what to write in the tenant.
//!
//! `claim` decides whether the Service is ours, `addressing` and `balancer` build the model, and `status` turns the
//! findings and the hub's answer into status and Events, unless `wait` expects better news in a moment.

mod addressing;
mod balancer;
mod claim;
mod contention;
mod status;
mod wait;

use fairlead_api::tenant_cluster::SERVICE_READY;
use fairlead_proto::put::Object;
use fairlead_proto::{Kind, LoadBalancer, Origin, Reason, names, validate};
use fairlead_runtime::{Action, Key, ObjectRef, Write, conditions};
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use self::claim::Ownership;
use self::contention::{LastWrite, Pace};
pub(crate) use self::status::abandon;
use crate::annotations::{Findings, Settings};
use crate::cache::Service;
use crate::catalog::{Answer, Desired, Id, Item, kept};
use crate::checks::conditions as failing;
use crate::engine::{Job, JobContext, Registry, origin};
use crate::notice::Notice;
use crate::{backend, hub_names, transport};

#[derive(Debug)]
struct Plan {
    pub desired: Desired,
    pub status: Option<Write>,
    /// What is new in the status. The old status is the record of what was told before, so restarts repeat nothing.
    pub news: Vec<Notice>,
    /// What is wrong with a Service whose status we may not write.
    pub asides: Vec<Notice>,
}

pub(crate) fn register(registry: &mut Registry) {
    registry.for_each::<Service>(Job::new("service", run));
}

impl Plan {
    /// The `status.loadBalancer` that the plan writes, if any.
    fn ingress(&self) -> Option<&Value> {
        let Action::Replace(_, fields) = &self.status.as_ref()?.action else { return None };
        fields.iter().find(|(path, _)| *path == status::INGRESS).map(|(_, ingress)| ingress)
    }
}

/// The kind and name at the hub of the Service `key`.
pub fn id(key: &Key) -> Id {
    (Kind::LoadBalancer, names::load_balancer(&origin("Service", key, "")))
}

fn run(cx: &JobContext, key: &Key) {
    let (service, id, target) = (cx.service(key), id(key), ObjectRef::of::<core::Service>(key));
    let mut plan = plan(cx, key);
    let uid = service.map_or("", |service| &service.revision.uid);
    if service.is_none() {
        cx.out.recall::<LastWrite>();
    }
    if let Some(service) = service.filter(|service| service.has_our_conditions()) {
        failing::report(cx, &target, &service.conditions);
    }

    // While a write to the Service is under way this status is dropped, and the job runs again afterwards.
    if cx.out.can_write(&target) {
        pace(cx, &target, uid, &mut plan);
        plan.news.iter().for_each(|notice| cx.out.event(&target, uid, notice));
    }
    plan.asides.iter().for_each(|aside| cx.out.event_once(&target, uid, aside));
    plan.status.into_iter().for_each(|write| cx.out.write(write));
    let item = Item {
        created: service.map_or(0, |service| service.created),
        shown_addresses: service.map(|service| service.shown_addresses()).unwrap_or_default(),
        desired: plan.desired,
    };
    cx.out.set_item(id, item);
}

/// Holds the status back if another controller keeps undoing the address in it.
fn pace(cx: &JobContext, target: &ObjectRef, uid: &str, plan: &mut Plan) {
    // The writer paces a write that fails, and no rival is to blame for repeating it.
    let Some(ingress) = plan.ingress().filter(|_| !cx.failures().contains_key(target)) else { return };
    let mut last = cx.out.recall::<LastWrite>();
    let turn = contention::turn(&mut last, uid, ingress, cx.instant());
    last.into_iter().for_each(|last| cx.out.remember(last));
    match turn {
        Pace::Write => {}
        Pace::Contested => plan.news.push(contention::notice()),
        Pace::Wait(due) => {
            (plan.status, plan.news) = (None, Vec::new());
            cx.wake_at(due);
        }
    }
}

fn plan(cx: &JobContext, key: &Key) -> Plan {
    let policy = &cx.options().policy;
    let mut plan = Plan { desired: Desired::Absent, status: None, news: Vec::new(), asides: Vec::new() };
    if cx.unreadable::<Service>(key).is_some() {
        return Plan { desired: Desired::Held, ..plan };
    }
    // Reading nothing more for other Services leaves no trace of them in the planner.
    let Some(service) = cx.service(key).filter(|it| it.is_load_balancer() || it.has_our_conditions()) else {
        return plan;
    };

    let mut findings = Findings::default();
    let settings = Settings::read(&service.annotations, &mut findings);
    let adoption = match claim::decide(service, settings.adopt, policy.classless, &mut findings) {
        Ownership::Ours(adoption) => adoption,
        Ownership::Unclaimed => {
            findings.problems.extend(backend::unguarded_ways(service));
            return Plan { asides: findings.problems, ..plan };
        }
        Ownership::Released { keep_address, aside } => {
            plan.asides.extend(aside);
            plan.status = status::withdraw(key, service, keep_address);
            if plan.status.is_some() && !service.deleting {
                plan.news.push(Notice::normal(Reason::Released, "Fairlead no longer serves this Service."));
            }
            return plan;
        }
    };

    // An address that the Service shows outlives its UID, as when the cluster was restored from a backup.
    let last = cx.last_good(&id(key), if service.ingress.is_empty() { &service.revision.uid } else { "" });
    let addressing = addressing::describe(service, &settings, adoption.as_ref(), last, &mut findings);
    let origin = origin("Service", key, &service.revision.uid);
    let records = records(cx, &origin, service, &settings, last, &mut findings);
    let balancer = LoadBalancer {
        origin: Some(origin),
        names: hub_names::request(records.clone().unwrap_or_default(), Vec::new(), false),
        addressing: Some(addressing),
        ..balancer::describe(cx, key, service, &settings, last, &mut findings)
    };
    let requested = balancer.addressing.as_ref().map(|addressing| addressing.requested.clone()).unwrap_or_default();
    plan.desired = match transport::in_force(cx) {
        transport if (transport.is_none() || records.is_none()) && !balancer.listeners.is_empty() => Desired::Held,
        _ => desired(balancer, last, service, &mut findings),
    };
    if conditions::find(&service.conditions, SERVICE_READY).is_some_and(|ready| ready.status != "False") {
        transport::note_served(cx);
    }

    let answer = cx.answer(&id(key));
    if plan.desired == Desired::Held && answer.is_some_and(Answer::is_lost) {
        findings.outage = findings.blocker.clone().or(findings.outage.take());
    }
    let hub_outage = cx.hub_outage();
    let report = status::Report {
        desired: &plan.desired,
        findings: &findings,
        adoption,
        requested,
        records: records.unwrap_or_default(),
        hub_outage,
    };
    hub_names::report(
        cx,
        &ObjectRef::of::<core::Service>(key),
        &service.revision.uid,
        hub_names::statuses(report.current(answer)),
    );
    if report.wait(service, answer).is_none_or(|wait| wait.is_worth_showing(cx))
        && let Some((status, news)) = report.write(key, service, answer, cx.now())
    {
        (plan.status, plan.news) = (Some(status), news);
    }
    plan
}

/// The hostnames that the Service asks for. `None` until the hub has said what that takes to know.
fn records(
    cx: &JobContext,
    origin: &Origin,
    service: &Service,
    settings: &Settings,
    last: Option<&LoadBalancer>,
    findings: &mut Findings,
) -> Option<Vec<String>> {
    if settings.unreadable_hostnames {
        let is_known = last.is_some()
            || service.ingress.is_empty()
            || cx.answer(&(Kind::LoadBalancer, names::load_balancer(origin))).is_some();
        return is_known.then(|| last.and_then(|last| last.names.clone()).unwrap_or_default().records);
    }
    if settings.hostnames.is_empty() {
        return Some(Vec::new());
    }
    let records = hub_names::records(&settings.hostnames, cx.name_settings()?, origin);
    Some(records.map_err(|fault| findings.problems.push(fault)).unwrap_or_default())
}

/// Decides whether the hub gets `balancer`.
fn desired(balancer: LoadBalancer, last: Option<&LoadBalancer>, service: &Service, findings: &mut Findings) -> Desired {
    if balancer.listeners.is_empty() {
        let message = "Fairlead carries TCP and UDP, and this Service has no port of either.";
        findings.outage = Some(Notice::warning(Reason::UnsupportedProtocol, message));
        return Desired::Absent;
    }
    let present = |balancer: LoadBalancer| Desired::Present(balancer.digest(), Object::LoadBalancer(balancer));
    if let Err(cause) = validate::load_balancer(&balancer) {
        let message = format!("The hub would refuse this Service: {cause}. Until then it gains no port or client.");
        let fault = Notice::warning(Reason::InvalidService, message);
        findings.problems.push(fault.clone());
        findings.blocker.get_or_insert(fault);
        if let Some(last) = last {
            return present(kept::narrowed(last, &balancer).unwrap_or_else(|| last.clone()));
        }
    }
    let has_address = !service.ingress.is_empty();
    match findings.blocker.as_ref().filter(|_| last.is_none()) {
        // The hub answers with the version that it has, and this job then runs again.
        Some(_) if has_address => Desired::Held,
        // Whatever the hub has under this name was made from an earlier Service, or was never shown.
        Some(blocker) => {
            findings.outage = Some(blocker.clone());
            Desired::Absent
        }
        None if !has_address && balancer.listeners.iter().all(|listener| listener.backends.is_empty()) => Desired::Held,
        None => present(balancer),
    }
}
