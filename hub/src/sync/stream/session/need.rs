//! What one item needs, worked out from scratch from the agent's claim and the records.

use fairlead_runtime::Revision;

use super::{Content, Objection, PENDING_BYTES, Recognition, Session};
use crate::cache::Records;
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::stored;

#[derive(Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// The claimed version is stored.
    Report,
    Fetch,
    Store,
    Delete(Revision),
    /// The agent's cluster is not yet known to be the tenant's.
    Recognition,
    Wait(Obstacle),
    Refuse(Objection),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    Paused,
    Superseded,
    LimitExceeded,
    Backlog,
}

impl Session {
    pub(super) fn need(&self, records: &Records, item: &Item) -> Need {
        let stored = stored::get(records, &self.author.namespace, item);
        let Some(claim) = self.claims.get(item) else {
            let unwanted = stored.filter(|stored| self.may_delete(records, item, stored));
            return unwanted.map_or(Need::Nothing, |stored| Need::Delete(stored.revision.clone()));
        };
        if claim.digest.is_none() {
            return Need::Nothing;
        }
        if self.recognition != Recognition::Recognised {
            return match &claim.content {
                Content::Absent | Content::Wanted if item.kind == Kind::NodeSet => Need::Fetch,
                Content::Invalid(objection) if item.kind == Kind::NodeSet => Need::Refuse(Objection::clone(objection)),
                _ => Need::Recognition,
            };
        }
        // The nodes must name this agent, since a clone is told from it only by nodes that it has stored itself.
        let inherited = item.kind == Kind::NodeSet && {
            let stored = records.node_sets.get(&item.key(&self.author.namespace));
            stored.is_some_and(|stored| stored.agent.as_ref() != Some(&self.author.agent))
        };
        // Only a Put says which addresses the origin shows, so what came back from a backup is fetched once more.
        let current = |stored: &stored::Stored| {
            let restored = stored.undecided && stored.epoch < self.author.epoch;
            let rewrite = (restored || inherited) && !self.terms.paused;
            stored.digest == claim.digest && stored.cluster == self.author.cluster && !rewrite
        };
        if stored.as_ref().is_some_and(current) {
            return Need::Report;
        }
        match &claim.content {
            Content::Invalid(objection) => Need::Refuse(Objection::clone(objection)),
            _ if self.terms.paused => Need::Wait(Obstacle::Paused),
            _ if stored.is_some_and(|stored| stored.epoch > self.author.epoch) => Need::Wait(Obstacle::Superseded),
            _ if !self.fits(item) => Need::Wait(Obstacle::LimitExceeded),
            Content::Held(_) => Need::Store,
            Content::Dropped if !self.has_room_to_hold() => Need::Wait(Obstacle::Backlog),
            Content::Absent | Content::Wanted | Content::Dropped => Need::Fetch,
        }
    }

    fn may_delete(&self, records: &Records, item: &Item, stored: &stored::Stored<'_>) -> bool {
        let gone = self.swept.contains(&item.kind) || self.withdrawn.contains(item);
        gone && !self.terms.paused
            && self.recognition == Recognition::Recognised
            && stored.epoch <= self.author.epoch
            && (stored.cluster == self.author.cluster
                || match item.kind {
                    Kind::NodeSet => {
                        stored::users_of_nodes(records, &self.author.namespace, stored.cluster).next().is_none()
                    }
                    _ => self.terms.confirmed,
                })
    }

    pub(super) fn fits(&self, item: &Item) -> bool {
        self.room.fits(item, self.claims.get(item).map_or(0, |claim| claim.footprint))
    }

    pub(super) fn has_room_to_hold(&self) -> bool {
        self.pending_bytes <= PENDING_BYTES / 2
    }
}
