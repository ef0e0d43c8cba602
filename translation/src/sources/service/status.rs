//! The status of a Service, and the Events that go with a change to it.
//!
//! Without an answer about the current version, whatever came from the hub stays as it is. That is why a restart or a
//! short loss of the connection clears nothing and writes nothing.

use std::net::IpAddr;

use fairlead_api::tenant_cluster::{
    ACCEPTED, PORT_ERROR, READY, SERVICE_ACCEPTED, SERVICE_ADOPTED, SERVICE_HONOURED, SERVICE_READY, carried_port,
};
use fairlead_proto::Reason;
use fairlead_proto::reasons::Owner;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key, Write, conditions};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::{LoadBalancerIngress, LoadBalancerStatus, PortStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::json;

use super::claim::Adoption;
use super::wait::Wait;
use crate::annotations::Findings;
use crate::cache::{Service, is_our_condition};
use crate::catalog::{Answer, Desired};
use crate::engine::outage;
use crate::hub_names;
use crate::notice::{Notice, condition};

pub(super) const INGRESS: &str = "/status/loadBalancer";

type Stored = Entry<Service>;

/// The write that removes our conditions, if there are any.
pub(super) fn withdraw(key: &Key, service: &Stored, keep_address: bool) -> Option<Write> {
    let others: Vec<_> = service.conditions.iter().filter(|condition| !is_our_condition(condition)).cloned().collect();
    service.has_our_conditions().then(|| write(key, service, (!keep_address).then_some(&[]), &others))
}

/// The write that removes our status when the agent leaves for good. An unfinished adoption's address is another's.
pub(crate) fn abandon(key: &Key, service: &Stored) -> Option<Write> {
    withdraw(key, service, conditions::find(&service.conditions, SERVICE_ADOPTED).is_some_and(|it| it.status != "True"))
}

pub(super) struct Report<'a> {
    pub desired: &'a Desired,
    pub findings: &'a Findings,
    pub adoption: Option<Adoption>,
    /// The addresses that the hub was asked for.
    pub requested: Vec<String>,
    /// The hostnames that the hub was asked for.
    pub records: Vec<String>,
    /// Why the hub has been out of reach for long, if it has.
    pub hub_outage: Option<&'a Notice>,
}

impl Report<'_> {
    /// What a Service that has no status of ours waits for, if nothing is wrong and nothing must be recorded.
    pub fn wait(&self, service: &Service, answer: Option<&Answer>) -> Option<Wait> {
        let Findings { problems, outage, .. } = self.findings;
        let troubled = !problems.is_empty() || outage.as_ref().is_some_and(|outage| outage.warning);
        if troubled || service.has_our_conditions() || self.adoption.is_some() {
            return None;
        }
        match self.current(answer) {
            None => Some(Wait::Queued),
            Some(Answer::Status(status)) if status.addresses_pending && status.addresses.is_empty() => {
                let allocating = failed(status, READY).is_some_and(|notice| notice.reason == Reason::Allocating);
                Some(if allocating { Wait::Queued } else { Wait::OnOthers })
            }
            Some(_) => None,
        }
    }

    /// The write and the news, if the status must change.
    pub fn write(
        mut self,
        key: &Key,
        service: &Stored,
        answer: Option<&Answer>,
        now: Timestamp,
    ) -> Option<(Write, Vec<Notice>)> {
        let answer = self.current(answer);
        let addresses = self.addresses(answer);
        let addresses = addresses.map(|it| hub_names::with_published(it, &self.records, hub_names::statuses(answer)));
        let addresses = addresses.as_deref();
        let ingress = addresses.map(|addresses| ingress(addresses, service));
        let ingress = ingress.filter(|ingress| !is_shown(ingress, &service.ingress));

        let mut conditions = service.conditions.clone();
        conditions.retain(|condition| condition.type_ != SERVICE_ADOPTED || self.adoption.is_some());
        for (kind, verdict) in [
            (SERVICE_ACCEPTED, self.accepted(service, answer)),
            (SERVICE_READY, self.ready(service, answer)),
            (SERVICE_ADOPTED, self.adoption.as_ref().map(Adoption::verdict)),
        ] {
            verdict.inspect(|verdict| verdict.set(kind, &mut conditions, service.generation, now));
        }
        if let Some(outage) = self.hub_outage.filter(|_| self.findings.outage.is_none()) {
            outage::mark_unknown(&mut conditions, SERVICE_READY, outage, service.generation, now);
        }
        if ingress.is_none() && conditions == service.conditions {
            return None;
        }
        Some((write(key, service, ingress.as_deref(), &conditions), self.news(service, answer, addresses)))
    }

    /// The answer, if it is about this version.
    pub fn current<'a>(&self, answer: Option<&'a Answer>) -> Option<&'a Answer> {
        let Desired::Present(digest, _) = self.desired else { return None };
        answer.filter(|answer| answer.describes(*digest))
    }

    /// The addresses to show, or `None` to leave those shown. Completes an adoption that the addresses satisfy.
    fn addresses<'a>(&mut self, answer: Option<&'a Answer>) -> Option<&'a [String]> {
        let addresses: &[String] = match answer {
            Some(Answer::Status(status)) if !(status.addresses_pending && status.addresses.is_empty()) => {
                &status.addresses
            }
            None if *self.desired == Desired::Absent => &[],
            _ => return None,
        };
        if let Some(adoption) = self.adoption.as_mut().filter(|adoption| !adoption.complete) {
            adoption.complete = !addresses.is_empty() && self.requested.iter().all(|wanted| addresses.contains(wanted));
            return adoption.complete.then_some(addresses);
        }
        Some(addresses)
    }

    /// The verdict for `Accepted`. `None` leaves the condition as it is.
    fn accepted(&self, service: &Service, answer: Option<&Answer>) -> Option<Verdict> {
        let Findings { problems, notes, .. } = self.findings;
        let (hub, remark) = (answer.and_then(objection), answer.and_then(remark));
        let sentences = problems.iter().chain(notes).chain(&hub).chain(&remark).map(|notice| notice.message.as_str());
        let message = sentences.collect::<Vec<_>>().join(" ");

        let awaiting = answer.is_none() && *self.desired != Desired::Absent;
        if let Some(old) = conditions::find(&service.conditions, SERVICE_ACCEPTED)
            .filter(|old| awaiting && old.reason != Reason::Accepted)
        {
            // The hub's part comes last, and may still apply.
            let same_cause = problems.first().map_or(!is_local(&old.reason), |first| old.reason == first.reason);
            if same_cause && position_in(old, &message) == Some(0) {
                return None;
            }
        }
        Some(match problems.first().or(hub.as_ref()) {
            Some(first) => Verdict::no(first.reason.clone(), message),
            None if message.is_empty() => Verdict::yes(Reason::Accepted, SERVICE_HONOURED),
            None => Verdict::yes(remark.map_or(Reason::Accepted, |remark| remark.reason), message),
        })
    }

    /// The verdict for `Ready`. `None` leaves the condition as it is.
    fn ready(&self, service: &Service, answer: Option<&Answer>) -> Option<Verdict> {
        if let Some(outage) = &self.findings.outage {
            return Some(outage.verdict());
        }
        let old = conditions::find(&service.conditions, SERVICE_READY);
        match answer {
            Some(Answer::Status(status)) => {
                if let Some(ready) = condition(status, READY) {
                    if ready.holds && self.adoption.as_ref().is_some_and(|adoption| !adoption.complete) {
                        return Some(Verdict::no(
                            Reason::Adopting,
                            "The hub has not granted the address that was asked for.",
                        ));
                    }
                    return Some(Verdict { holds: ready.holds, ..Notice::from(ready).verdict() });
                }
            }
            // An earlier version that serves goes on serving.
            Some(answer @ Answer::Refusal(refusal))
                if answer.is_lost() || old.is_none_or(|old| old.status != "True") =>
            {
                return Some(Notice::from(refusal).verdict());
            }
            _ => {}
        }
        let message = "Waiting for the hub. If this lasts, see the Events and the log of the agent's pods.";
        let pending =
            || self.findings.blocker.as_ref().map_or_else(|| Verdict::no(Reason::Pending, message), Notice::verdict);
        old.is_none_or(|old| old.status != "True" && is_local(&old.reason)).then(pending)
    }

    fn news(&self, service: &Service, answer: Option<&Answer>, addresses: Option<&[String]>) -> Vec<Notice> {
        let Findings { problems, notes, outage, .. } = self.findings;
        // What the hub makes of an outage that we know of would only say it again, and less exactly.
        let hindered = answer.filter(|_| outage.is_none()).and_then(hindrance);
        let from_hub = answer.and_then(objection).into_iter().chain(answer.and_then(remark)).chain(hindered);
        let local = problems.iter().chain(notes).chain(outage.iter().filter(|outage| outage.warning)).cloned();
        let told = |notice: &Notice| {
            service.conditions.iter().any(|old| is_our_condition(old) && position_in(old, &notice.message).is_some())
        };
        let mut news = Vec::new();
        for notice in local.chain(from_hub) {
            if !told(&notice) && !news.contains(&notice) {
                news.push(notice);
            }
        }
        let was_adopted =
            conditions::find(&service.conditions, SERVICE_ADOPTED).is_some_and(|old| old.status == "True");
        let just_adopted = self.adoption.is_some() && !was_adopted;
        // A first address is no news: the status says it.
        let moved = |new: &[String]| !service.ingress.is_empty() && new != service.shown_addresses();
        if let Some(addresses) = addresses.filter(|new| !new.is_empty() && (just_adopted || moved(new))) {
            news.push(Notice::normal(
                Reason::AddressAssigned,
                format!("The load balancer is at {}.", addresses.join(" and ")),
            ));
        }
        news
    }
}

/// What the hub cannot honour.
fn objection(answer: &Answer) -> Option<Notice> {
    match answer {
        Answer::Refusal(refusal) => Some(Notice::from(refusal)),
        Answer::Status(status) => failed(status, ACCEPTED),
    }
}

/// What the hub has to say of a Service that it accepts.
fn remark(answer: &Answer) -> Option<Notice> {
    let Answer::Status(status) = answer else { return None };
    let accepted = condition(status, ACCEPTED).filter(|accepted| accepted.holds)?;
    (accepted.reason != Reason::Accepted).then(|| Notice::caution(Reason::parse(&accepted.reason), &accepted.message))
}

/// Why the hub does not serve a Service, unless the hub is still at work on it.
fn hindrance(answer: &Answer) -> Option<Notice> {
    match answer {
        Answer::Status(status) if !status.addresses_pending => {
            failed(status, READY).filter(|notice| notice.reason != Reason::ProxyStarting)
        }
        _ => None,
    }
}

fn failed(status: &fairlead_proto::Status, kind: &str) -> Option<Notice> {
    condition(status, kind).filter(|condition| !condition.holds).map(Notice::from)
}

fn ingress(addresses: &[String], service: &Service) -> Vec<LoadBalancerIngress> {
    let ports = service.ports().iter().map(|port| PortStatus {
        port: port.port,
        protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
        error: carried_port(port).is_none().then(|| PORT_ERROR.into()),
    });
    let ports = Some(ports.collect::<Vec<_>>()).filter(|ports| ports.iter().any(|port| port.error.is_some()));
    let entry = |address: &String| {
        let is_ip = address.parse::<IpAddr>().is_ok();
        LoadBalancerIngress {
            ip: is_ip.then(|| address.clone()),
            // Otherwise kube-proxy would answer for the address itself, and pods would bypass Envoy.
            ip_mode: is_ip.then(|| "Proxy".into()),
            hostname: (!is_ip).then(|| address.clone()),
            ports: ports.clone(),
        }
    };
    addresses.iter().map(entry).collect()
}

/// Whether the status shows `wanted`. An API server either fills in `ipMode` or drops it, so its absence is ignored.
fn is_shown(wanted: &[LoadBalancerIngress], shown: &[LoadBalancerIngress]) -> bool {
    let same = |(wanted, shown): (&LoadBalancerIngress, &LoadBalancerIngress)| {
        *wanted == LoadBalancerIngress { ip_mode: shown.ip_mode.clone().or(wanted.ip_mode.clone()), ..shown.clone() }
    };
    wanted.len() == shown.len() && wanted.iter().zip(shown).all(same)
}

fn write(key: &Key, service: &Stored, ingress: Option<&[LoadBalancerIngress]>, conditions: &[Condition]) -> Write {
    let mut fields = vec![("/status/conditions", json!(conditions))];
    fields.extend(ingress.map(|ingress| (INGRESS, json!(LoadBalancerStatus { ingress: Some(ingress.to_vec()) }))));
    Write::replace::<core::Service>(key, &service.revision, fields).to_status()
}

/// Whether the agent can tell, without the hub, that a condition with this reason no longer applies.
fn is_local(reason: &str) -> bool {
    match Reason::parse(reason) {
        // The hub gives this only to a Proxy.
        Reason::InvalidAddress => true,
        // The hub only repeats what the agent has found.
        Reason::TunnelDown => true,
        // The agent gives these, but about what the hub has or has not said.
        Reason::HubUnreachable | Reason::Adopting => false,
        reason => reason.owner() == Some(Owner::Agent),
    }
}

/// Where an old condition already says `sentences`. A condition has one reason, so its message is the only record of
/// the other things that were told. New wording costs one more write or Event, and nothing else.
fn position_in(old: &Condition, sentences: &str) -> Option<usize> {
    old.message.find(sentences)
}
