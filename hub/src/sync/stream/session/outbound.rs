//! What the hub tells an agent of its objects.

use fairlead_api::names;
use fairlead_proto::hub_message::Body;
use fairlead_proto::{Condition, Digest, HubMessage, Kept, Reason, Refusal, Status, Want, limits};
use prost::Message;

use super::{Content, NextAction, RefusalCause, Session, WaitReason};
use crate::cache::CrdCache;
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::stored;

/// How much of an API server's error is passed on, since it can quote the whole object.
const CAUSE_CHARS: usize = 1_000;

impl Session {
    /// Whether [`next_message`](Self::next_message) may have something.
    pub fn has_messages(&self) -> bool {
        !self.wants.is_empty() || !self.reports.is_empty()
    }

    /// The next message, built from `crds` as they are now. Call it only when the message can be sent.
    pub fn next_message(&mut self, crds: &CrdCache) -> Option<HubMessage> {
        if let Some(want) = self.next_want(crds) {
            return Some(HubMessage { body: Some(Body::Want(want)) });
        }
        while let Some(item) = self.reports.pop() {
            let Some(body) = self.report(crds, &item) else { continue };
            let Some(desired) = self.desired.get_mut(&item) else { continue };
            desired.refused |= matches!(body, Body::Refusal(_));
            let message = HubMessage { body: Some(body) };
            let hash = Some(Digest::of(message.encode_to_vec()));
            if std::mem::replace(&mut desired.sent, hash) != hash {
                return Some(message);
            }
        }
        None
    }

    /// The last Status of each load balancer, for when all that was stored is gone for this cause.
    pub fn final_statuses(&self, reason: Reason, message: String) -> Vec<HubMessage> {
        let refusal = RefusalCause { reason, message };
        let balancers = self.desired.iter().filter(|(item, _)| item.kind == Kind::LoadBalancer);
        let statuses =
            balancers.filter_map(|(item, desired)| Some(refusal.unserved(item, desired.digest?.as_bytes().to_vec())));
        statuses.map(|status| HubMessage { body: Some(Body::Status(status)) }).collect()
    }

    fn next_want(&mut self, crds: &CrdCache) -> Option<Want> {
        let mut want = Want::default();
        while want.names.len() < limits::CHUNK_ENTRIES
            && self.wants.first().is_some_and(|next| want.names.is_empty() || next.kind.wire() == want.kind)
            && let Some(item) = self.wants.pop()
        {
            // The object may have come, or gone, since the review that queued it.
            if self.next_action(crds, &item) == NextAction::Fetch
                && let Some(desired) = self.desired.get_mut(&item)
            {
                desired.content = Content::Wanted;
                want.kind = item.kind.wire();
                want.names.push(item.name.to_string());
            }
        }
        (!want.names.is_empty()).then_some(want)
    }

    fn report(&self, crds: &CrdCache, item: &Item) -> Option<Body> {
        let desired = self.desired.get(item)?;
        let (kind, name) = (item.kind.wire(), item.name.to_string());
        let kept = || {
            let stored = || crds.balancers.get(&item.key(&self.author.namespace));
            (item.kind == Kind::LoadBalancer)
                .then(|| Kept { load_balancer: stored().map(|record| record.spec.clone()) })
        };
        let Some(digest) = desired.digest.map(|digest| digest.as_bytes().to_vec()) else {
            return Some(Body::Status(Status { kind, name, kept: Some(kept()?), ..Status::default() }));
        };
        if self.next_action(crds, item) == NextAction::Report {
            let status = match item.kind {
                Kind::NodeSet | Kind::Secret | Kind::PodSet => {
                    desired.refused.then(|| Status { kind, name, digest, ..Status::default() })
                }
                _ => stored::status(crds, &self.author.namespace, item),
            };
            return status.map(Body::Status);
        }
        let refusal = desired.refusal.as_deref()?;
        // After a Refusal an agent takes the earlier version for still serving, but none of that traffic reaches it.
        if refusal.reason == Reason::UnknownNodes && item.kind == Kind::LoadBalancer {
            return Some(Body::Status(refusal.unserved(item, digest)));
        }
        let RefusalCause { reason, message } = refusal.clone();
        Some(Body::Refusal(Refusal { kind, name, digest, reason: reason.to_string(), message, kept: kept() }))
    }
}

impl RefusalCause {
    pub(super) fn unknown_nodes(tenant: &str, code: &str) -> Self {
        Self { reason: Reason::UnknownNodes, message: fairlead_api::labels::unknown_nodes(tenant, code) }
    }

    /// Says that a load balancer is not served, and leaves its origin the addresses that it shows.
    fn unserved(&self, item: &Item, digest: Vec<u8>) -> Status {
        let failed = |kind: &str| Condition {
            r#type: kind.to_owned(),
            holds: false,
            reason: self.reason.to_string(),
            message: self.message.clone(),
        };
        Status {
            kind: item.kind.wire(),
            name: item.name.to_string(),
            digest,
            addresses_pending: true,
            conditions: [names::ACCEPTED, names::READY].map(failed).into(),
            ..Status::default()
        }
    }

    pub(super) fn not_stored(cause: &str) -> Self {
        let cause: String = cause.chars().take(CAUSE_CHARS).collect();
        Self { reason: Reason::NotStored, message: format!("the hub cannot store it, and keeps trying: {cause}") }
    }
}

impl WaitReason {
    pub(super) fn refusal(self, kind: Kind) -> RefusalCause {
        let reason = match self {
            Self::Paused => Reason::Paused,
            Self::Superseded => Reason::Superseded,
            Self::LimitExceeded => Reason::LimitExceeded,
            Self::Backlog => Reason::Backlog,
        };
        let ((most, what), mebibytes) = (kind.limit(), limits::TENANT_BYTES >> 20);
        let message = match self {
            Self::Paused => "the hub's operator has paused this tenant: the change applies when it is resumed",
            Self::Superseded => "a later connection of this tenant has written it: if this lasts, restart the agent",
            Self::LimitExceeded => &format!("a tenant may have {most} {what}, of {mebibytes} MiB in all: delete some"),
            Self::Backlog => "too much of this tenant's is waiting to be stored: the hub will ask again",
        };
        RefusalCause { reason, message: message.to_owned() }
    }
}
