//! Writes the status of Gateways and ListenerSets.
//!
//! Without an answer about the current version, whatever came from the hub stays as it is. That is why a restart or a
//! short loss of the connection clears nothing and writes nothing.

use std::net::IpAddr;
use std::time::Duration;

use fairlead_api::tenant_cluster::{
    ACCEPTED, CONFLICTED, DEFAULT_GATEWAY, GATEWAY_API, GATEWAY_CONTROLLER, GATEWAY_REFUSED, GATEWAY_SERVED,
    INSECURE_VALIDATION, OVERLAPPING_TLS, PROGRAMMED, READY, RESOLVED_REFS, is_written_by_agent,
};
use fairlead_proto::{NameStatus, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};
use gateway_api::experimental::gateways::{
    GatewayStatus, GatewayStatusAddresses, GatewayStatusListeners, GatewayStatusListenersSupportedKinds,
};
use serde_json::json;

use super::conditions::{Conditions, Observation, sentences};
use super::layout::{Exists, GatewayReport, Request, SetReport};
use super::listeners::Listener;
use super::objects::{Gateway, ListenerSet};
use super::route::{Attached, CutOff, Parent};
use super::{class, conditions, objects, route};
use crate::cache::Watched;
use crate::catalog::Answer;
use crate::checks::conditions as failing;
use crate::engine::{Job, JobContext, Reader};
use crate::notice::{Notice, condition};
use crate::{hub_names, transport};

pub(super) const GATEWAY: Job = Job::new("gateway-status", gateway);
pub(super) const LISTENER_SET: Job = Job::new("listener-set-status", listener_set);

/// How long a new count of routes waits, so that a run of new routes does not cost a second write each.
const RECOUNT: Duration = Duration::from_secs(1);

fn gateway(cx: &JobContext, key: &Key) {
    if !cx.exists::<Gateway>(key) {
        return;
    }
    cx.out.publish(key, Exists);
    let Some(gateway) = cx.get::<Gateway>(key) else { return };
    let (before, observation) = (&gateway.status, Observation { generation: gateway.meta.generation, now: cx.now() });
    if class::claim(cx, &gateway.spec.class).is_none() {
        let message =
            format!("The GatewayClass {} does not name the controller {GATEWAY_CONTROLLER}.", gateway.spec.class);
        return write(cx, key, gateway, before, released(before, observation, &Verdict::no(Reason::Pending, message)));
    }
    count_failures::<Gateway>(cx, key, before);
    if before.addresses.is_some() {
        transport::note_served(cx);
    }
    let Some(report) = cx.facts::<GatewayReport>(key).find(|it| it.generation == observation.generation) else {
        return;
    };

    let invalid = invalid_listeners(&report.listeners);
    let none_accepted = report.listeners.iter().all(|listener| listener.refusal.is_some());
    let refusal = report.refusal.clone().or_else(|| invalid.clone().filter(|_| none_accepted));
    let mut conditions = Conditions::new(before.conditions.clone().unwrap_or_default(), observation);
    conditions.set(ACCEPTED, accepted(refusal.as_ref(), invalid.as_ref(), &report.notes));
    let progress = match &refusal {
        Some(refusal) => Some(Verdict::no(Reason::Invalid, &refusal.message)),
        None => progress(cx, &report.request),
    };
    // The listeners say nothing of this, since not all of them need have a route that takes the tunnel.
    let cut_off = cx.facts(key).next().map(|CutOff(outage)| outage.verdict());
    let hindered = progress.clone().filter(|progress| !progress.holds);
    set_programmed(cx, &mut conditions, hindered.or(cut_off).or(progress.clone()));
    let unresolved = names(&report.listeners, |listener| !listener.unresolved.is_empty()).map(|names| {
        Notice::warning(Reason::ListenersNotResolved, format!("These listeners have unresolved references: {names}."))
    });
    conditions
        .set_resolved_refs(&Vec::from_iter(report.client_certificate_fault.clone().into_iter().chain(unresolved)));
    let insecure = Verdict::yes(Reason::ConfigurationChanged, "Clients without a valid certificate are served too.");
    conditions.set(INSECURE_VALIDATION, report.falls_back.then_some(insecure));
    let default = Verdict::yes(Reason::DefaultGateway, "This Gateway has the default scope All.");
    conditions.set(DEFAULT_GATEWAY, report.is_default.then_some(default));

    let names = hub_names::statuses(answer(cx, &report.request));
    if let Some(target) = cx.target::<Gateway>(key) {
        hub_names::report(cx, &target, &gateway.revision.uid, names);
    }
    let parent = Parent::key(objects::GATEWAY, key);
    let status = GatewayStatus {
        addresses: addresses(cx, report).unwrap_or_else(|| before.addresses.clone()),
        // CRDs from before ListenerSets prune this field.
        attached_listener_sets: Some(report.attached_sets)
            .filter(|count| *count > 0 || before.attached_listener_sets.is_some()),
        conditions: Some(conditions.list),
        listeners: listeners(cx, &parent, &report.listeners, (progress.as_ref(), names), before, observation),
    };
    write(cx, key, gateway, before, Some(status));
}

fn listener_set(cx: &JobContext, key: &Key) {
    let Some(set) = cx.get::<ListenerSet>(key) else { return };
    let (before, observation) = (&set.status, Observation { generation: set.meta.generation, now: cx.now() });
    let reports: Vec<_> = cx.facts::<SetReport>(key).collect();
    if reports.is_empty() {
        if let Some(target) = cx.target::<ListenerSet>(key) {
            let parents = set.index_keys(key);
            parents.iter().for_each(|parent| route::suggest_parent(cx, &target, &set.revision.uid, parent));
        }
        let verdict = Verdict::no(Reason::ParentNotAccepted, "Its parentRef names no Gateway that Fairlead serves.");
        return write(cx, key, set, before, released(before, observation, &verdict));
    }
    count_failures::<ListenerSet>(cx, key, before);
    let Some(report) = reports.into_iter().find(|report| report.generation == observation.generation) else { return };

    let invalid = invalid_listeners(&report.listeners);
    let none_valid = !report.listeners.iter().any(Listener::is_valid);
    let refusal = report.refusal.clone().or_else(|| invalid.clone().filter(|_| none_valid));
    let mut conditions = Conditions::new(before.conditions.clone().unwrap_or_default(), observation);
    conditions.set(ACCEPTED, accepted(refusal.as_ref(), invalid.as_ref(), &[]));
    let progress = refusal.map(|refusal| refusal.verdict()).or_else(|| progress(cx, &report.request));
    set_programmed(cx, &mut conditions, progress.clone());
    let parent = Parent::key(objects::LISTENER_SET, key);
    let names = hub_names::statuses(answer(cx, &report.request));
    let listeners = listeners(cx, &parent, &report.listeners, (progress.as_ref(), names), before, observation);
    write(
        cx,
        key,
        set,
        before,
        Some(GatewayStatus { conditions: Some(conditions.list), listeners, ..Default::default() }),
    );
}

fn count_failures<T: Watched>(cx: &JobContext, key: &Key, status: &GatewayStatus) {
    let Some(target) = cx.target::<T>(key) else { return };
    let of_listeners = status.listeners.iter().flatten().map(|listener| &listener.conditions);
    status.conditions.iter().chain(of_listeners).for_each(|conditions| failing::report(cx, &target, conditions));
}

fn write<T: Watched>(
    cx: &JobContext,
    key: &Key,
    object: &Entry<T>,
    before: &GatewayStatus,
    after: Option<GatewayStatus>,
) {
    let Some((target, after)) = cx.target::<T>(key).zip(after.filter(|after| after != before)) else { return };
    let uncounted = |status: &GatewayStatus| {
        let mut status = status.clone();
        status.listeners.iter_mut().flatten().for_each(|listener| listener.attached_routes = 0);
        status
    };
    // Each count that is stored starts the wait again, or a steady flow of routes would never let it end.
    let shown = before.listeners.iter().flatten().map(|listener| i64::from(listener.attached_routes)).sum();
    if uncounted(&after) != uncounted(before) || cx.has_lasted_in(shown, "another count of routes", RECOUNT) {
        cx.out.write(conditions::write(target, &object.revision, json!(after)));
    }
}

/// The status of what is no longer ours, if it still says that it is.
fn released(before: &GatewayStatus, observation: Observation, verdict: &Verdict) -> Option<GatewayStatus> {
    let mut conditions = Conditions::new(before.conditions.clone()?, observation);
    conditions.get(ACCEPTED).filter(|old| is_written_by_agent(&old.message))?;
    [ACCEPTED, PROGRAMMED].into_iter().for_each(|kind| conditions.set(kind, verdict.clone()));
    [RESOLVED_REFS, INSECURE_VALIDATION, DEFAULT_GATEWAY].into_iter().for_each(|kind| conditions.set(kind, None));
    Some(GatewayStatus { conditions: Some(conditions.list), ..Default::default() })
}

fn names(listeners: &[Listener], test: impl Fn(&Listener) -> bool) -> Option<String> {
    let names: Vec<_> = listeners.iter().filter(|it| test(it)).map(|it| it.socket.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn invalid_listeners(listeners: &[Listener]) -> Option<Notice> {
    let names = names(listeners, |listener| !listener.is_valid())?;
    Some(Notice::warning(
        Reason::ListenersNotValid,
        format!("These listeners are not valid: {names}. See their status."),
    ))
}

fn accepted(refusal: Option<&Notice>, invalid: Option<&Notice>, notes: &[Notice]) -> Verdict {
    match refusal {
        Some(refusal) => {
            Verdict::no(refusal.reason.clone(), sentences(GATEWAY_REFUSED, [refusal].into_iter().chain(notes)))
        }
        None => {
            let reason = invalid.map_or(Reason::Accepted, |invalid| invalid.reason.clone());
            Verdict::yes(reason, sentences(GATEWAY_SERVED, invalid.into_iter().chain(notes)))
        }
    }
}

fn answer<'a>(cx: &Reader<'a>, request: &Request) -> Option<&'a Answer> {
    let digest = request.digest?;
    cx.answer(&request.id).filter(|answer| answer.describes(digest))
}

/// Whether the Gateway is served as it asks. `None` while the hub has not said.
fn progress(cx: &Reader, request: &Request) -> Option<Verdict> {
    request.fault.as_ref().map(Notice::verdict).or_else(|| served(cx, request))
}

/// Whether the hub serves the version that it was sent. `None` while it has not said.
pub(super) fn served(cx: &Reader, request: &Request) -> Option<Verdict> {
    let status = match answer(cx, request)? {
        Answer::Refusal(refusal) => return Some(Notice::from(refusal).verdict()),
        Answer::Status(status) => status,
    };
    let ready = condition(status, READY)?;
    let reason = Reason::parse(&ready.reason);
    // A listener with no route, or a backend with no pod, is programmed all the same.
    if ready.holds || matches!(reason, Reason::NoBackend | Reason::NoReadyPods) {
        return Some(match condition(status, ACCEPTED).filter(|accepted| accepted.reason != Reason::Accepted) {
            Some(partly) => Verdict::yes(Reason::parse(&partly.reason), &partly.message),
            None => Verdict::yes(Reason::Programmed, "The hub serves it."),
        });
    }
    let reason = match reason {
        Reason::AddressUnavailable => Reason::AddressNotUsable,
        Reason::FamilyUnavailable | Reason::PoolExhausted => Reason::AddressNotAssigned,
        Reason::ProxyStarting => Reason::Pending,
        _ if status.addresses_pending => Reason::AddressNotAssigned,
        other => other,
    };
    Some(Verdict::no(reason, &ready.message))
}

fn set_programmed(cx: &Reader, conditions: &mut Conditions, progress: Option<Verdict>) {
    // What held keeps its generation, which shows that the hub has yet to take the edit.
    let stands = conditions.get(PROGRAMMED).is_some_and(|old| old.status != "False")
        || conditions
            .current(PROGRAMMED)
            .is_some_and(|old| old.reason != Reason::Invalid && old.reason != Reason::TunnelDown);
    let message = "Waiting for the hub. If this lasts, see the Events and the log of the agent's pods.";
    let outage = cx.hub_outage().filter(|_| progress.is_none());
    if let Some(verdict) = progress.or_else(|| (!stands).then(|| Verdict::no(Reason::Pending, message))) {
        conditions.set(PROGRAMMED, verdict);
    }
    outage.inspect(|outage| conditions.mark_unknown(outage));
}

/// The addresses to show, or `None` to leave those shown.
fn addresses(cx: &Reader, report: &GatewayReport) -> Option<Option<Vec<GatewayStatusAddresses>>> {
    let Answer::Status(status) = answer(cx, &report.request)? else { return None };
    let entry = |address: &String| GatewayStatusAddresses {
        r#type: Some(if address.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" }.into()),
        value: address.clone(),
    };
    match status.addresses.is_empty() {
        true => (!status.addresses_pending).then_some(None),
        false => Some(Some(
            hub_names::with_published(&status.addresses, &report.records, &status.names).iter().map(entry).collect(),
        )),
    }
}

fn listeners(
    cx: &Reader,
    parent: &Key,
    listeners: &[Listener],
    (progress, names): (Option<&Verdict>, &[NameStatus]),
    before: &GatewayStatus,
    observation: Observation,
) -> Option<Vec<GatewayStatusListeners>> {
    let entry = |listener: &Listener| {
        let name = &listener.socket.name;
        let old = before.listeners.iter().flatten().find(|old| old.name == *name);
        let mut conditions = Conditions::new(old.map(|old| old.conditions.clone()).unwrap_or_default(), observation);
        let is_lacking = |it: &&NameStatus| it.certificate && !it.ready && listener.issued.contains(&it.hostname);
        let lacking = names.iter().find(is_lacking).and_then(hub_names::fault).map(|fault| fault.verdict());
        judge(cx, listener, lacking.as_ref().or(progress), &mut conditions);
        let kinds = listener.socket.kinds.iter();
        let kinds = kinds.map(|kind| GatewayStatusListenersSupportedKinds {
            group: Some(GATEWAY_API.into()),
            kind: kind.name().into(),
        });
        GatewayStatusListeners {
            name: name.clone(),
            attached_routes: cx.count::<Attached>(&Attached::key(parent, name)).try_into().unwrap_or(i32::MAX),
            conditions: conditions.list,
            supported_kinds: Some(kinds.collect()),
        }
    };
    (!listeners.is_empty()).then(|| listeners.iter().map(entry).collect())
}

fn judge(cx: &Reader, listener: &Listener, progress: Option<&Verdict>, conditions: &mut Conditions) {
    let accepted = || Verdict::yes(Reason::Accepted, sentences("The listener is accepted.", &listener.notes));
    conditions.set(ACCEPTED, listener.refusal.as_ref().map_or_else(accepted, Notice::verdict));
    let conflict = listener.refusal.as_ref().filter(|_| listener.conflicted);
    let programmed = match (conflict, listener.is_valid()) {
        (Some(conflict), _) => Some(conflict.verdict()),
        (_, false) => {
            Some(Verdict::no(Reason::Invalid, sentences("", listener.refusal.iter().chain(&listener.unresolved))))
        }
        (_, true) => progress.cloned(),
    };
    set_programmed(cx, conditions, programmed);
    conditions.set_resolved_refs(&listener.unresolved);
    let conflicted = conflict.map(|conflict| Verdict::yes(conflict.reason.clone(), &conflict.message));
    conditions.set(CONFLICTED, conflicted.unwrap_or_else(|| Verdict::no(Reason::NoConflicts, "")));
    let message = "Another listener ends TLS for some of the same hostnames on this port. A client that reuses a \
                   connection for the other's names gets 421.";
    conditions.set(OVERLAPPING_TLS, listener.overlaps.then(|| Verdict::yes(Reason::OverlappingHostnames, message)));
}
