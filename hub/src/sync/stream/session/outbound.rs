//! What the hub tells an agent of its objects.

use fairlead_api::names;
use fairlead_proto::hub_message::Body;
use fairlead_proto::{Condition, Digest, HubMessage, Kept, Reason, Refusal, Status, Want, limits};
use prost::Message;

use super::{Content, Need, Objection, Obstacle, Session};
use crate::cache::Records;
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::stored;

/// The API server's message can quote the whole object.
const CAUSE_CHARS: usize = 1_000;

impl Session {
    /// Whether [`next_message`](Self::next_message) may have something.
    pub fn has_messages(&self) -> bool {
        !self.wants.is_empty() || !self.reports.is_empty()
    }

    /// The next message, built from `records` as they are now. Call it only when the message can be sent.
    pub fn next_message(&mut self, records: &Records) -> Option<HubMessage> {
        if let Some(want) = self.next_want(records) {
            return Some(HubMessage { body: Some(Body::Want(want)) });
        }
        while let Some(item) = self.reports.pop() {
            let Some(body) = self.report(records, &item) else { continue };
            let Some(claim) = self.claims.get_mut(&item) else { continue };
            claim.refused |= matches!(body, Body::Refusal(_));
            let message = HubMessage { body: Some(body) };
            let hash = Some(Digest::of(message.encode_to_vec()));
            if std::mem::replace(&mut claim.told, hash) != hash {
                return Some(message);
            }
        }
        None
    }

    /// What to say last of each load balancer, when all that was stored is gone for this cause.
    pub fn last_words(&self, reason: Reason, message: String) -> Vec<HubMessage> {
        let objection = Objection { reason, message };
        let balancers = self.claims.iter().filter(|(item, _)| item.kind == Kind::LoadBalancer);
        let statuses =
            balancers.filter_map(|(item, claim)| Some(objection.unserved(item, claim.digest?.as_bytes().to_vec())));
        statuses.map(|status| HubMessage { body: Some(Body::Status(status)) }).collect()
    }

    fn next_want(&mut self, records: &Records) -> Option<Want> {
        let mut want = Want::default();
        while want.names.len() < limits::CHUNK_ENTRIES
            && self.wants.first().is_some_and(|next| want.names.is_empty() || next.kind.wire() == want.kind)
            && let Some(item) = self.wants.pop()
        {
            // The object may have come, or gone, since the review that put it in line.
            if self.need(records, &item) == Need::Fetch
                && let Some(claim) = self.claims.get_mut(&item)
            {
                claim.content = Content::Wanted;
                want.kind = item.kind.wire();
                want.names.push(item.name.to_string());
            }
        }
        (!want.names.is_empty()).then_some(want)
    }

    fn report(&self, records: &Records, item: &Item) -> Option<Body> {
        let claim = self.claims.get(item)?;
        let (kind, name) = (item.kind.wire(), item.name.to_string());
        let kept = || {
            let stored = || records.balancers.get(&item.key(&self.author.namespace));
            (item.kind == Kind::LoadBalancer)
                .then(|| Kept { load_balancer: stored().map(|record| record.spec.clone()) })
        };
        let Some(digest) = claim.digest.map(|digest| digest.as_bytes().to_vec()) else {
            return Some(Body::Status(Status { kind, name, kept: Some(kept()?), ..Status::default() }));
        };
        if self.need(records, item) == Need::Report {
            let status = match item.kind {
                Kind::NodeSet | Kind::Secret => {
                    claim.refused.then(|| Status { kind, name, digest, ..Status::default() })
                }
                _ => stored::status(records, &self.author.namespace, item),
            };
            return status.map(Body::Status);
        }
        let objection = claim.objection.as_deref()?;
        // After a Refusal an agent takes the earlier version for still serving, but none of that traffic reaches it.
        if objection.reason == Reason::UnknownNodes && item.kind == Kind::LoadBalancer {
            return Some(Body::Status(objection.unserved(item, digest)));
        }
        let Objection { reason, message } = objection.clone();
        Some(Body::Refusal(Refusal { kind, name, digest, reason: reason.to_string(), message, kept: kept() }))
    }
}

impl Objection {
    pub(super) fn unknown_nodes(tenant: &str, code: &str) -> Self {
        Self { reason: Reason::UnknownNodes, message: names::unknown_nodes(tenant, code) }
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

impl Obstacle {
    pub(super) fn objection(self, kind: Kind) -> Objection {
        let (reason, message) = match self {
            Self::Paused => (
                Reason::Paused,
                "the hub's operator has paused this tenant: the change applies when it is resumed".to_owned(),
            ),
            Self::Superseded => (
                Reason::Superseded,
                "a later connection of this tenant has written it: if this lasts, restart the agent".to_owned(),
            ),
            Self::LimitExceeded => {
                let ((most, what), mebibytes) = (kind.limit(), limits::TENANT_BYTES >> 20);
                (
                    Reason::LimitExceeded,
                    format!("a tenant may have {most} {what}, of {mebibytes} MiB in all: delete some"),
                )
            }
            Self::Backlog => (
                Reason::Backlog,
                "too much of this tenant's is waiting to be stored: the hub will ask again".to_owned(),
            ),
        };
        Objection { reason, message }
    }
}
