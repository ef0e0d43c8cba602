//! The next action for one item, worked out from scratch from the desired object and the records.

use fairlead_runtime::Revision;

use super::{Content, PENDING_BYTES, Recognition, RefusalCause, Session};
use crate::cache::CrdCache;
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::stored;

#[derive(Debug, PartialEq)]
pub(super) enum NextAction {
    Nothing,
    /// The desired version is stored, so the agent gets its status.
    Report,
    Fetch,
    Store,
    Delete(Revision),
    /// The agent's cluster is not yet known to be the tenant's.
    AwaitRecognition,
    Wait(WaitReason),
    Refuse(RefusalCause),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WaitReason {
    Paused,
    Superseded,
    LimitExceeded,
    Backlog,
}

impl Session {
    pub(super) fn next_action(&self, crds: &CrdCache, item: &Item) -> NextAction {
        let stored = stored::get(crds, &self.author.namespace, item);
        let Some(desired) = self.desired.get(item) else {
            let unwanted = stored.filter(|stored| self.may_delete(crds, item, stored));
            return unwanted.map_or(NextAction::Nothing, |stored| NextAction::Delete(stored.revision.clone()));
        };
        if desired.digest.is_none() {
            return NextAction::Nothing;
        }
        if self.recognition != Recognition::Recognised {
            return match &desired.content {
                Content::Absent | Content::Wanted if item.kind == Kind::NodeSet => NextAction::Fetch,
                Content::Invalid(refusal) if item.kind == Kind::NodeSet => {
                    NextAction::Refuse(RefusalCause::clone(refusal))
                }
                _ => NextAction::AwaitRecognition,
            };
        }
        // The nodes must name this agent, since a clone is told from it only by nodes that it has stored itself.
        let inherited = item.kind == Kind::NodeSet && {
            let stored = crds.node_sets.get(&item.key(&self.author.namespace));
            stored.is_some_and(|stored| stored.agent.as_ref() != Some(&self.author.agent))
        };
        // Only a Put says which addresses the origin shows, so what came back from a backup is fetched once more.
        let current = |stored: &stored::StoredObject| {
            let restored = stored.undecided && stored.epoch < self.author.epoch;
            let rewrite = (restored || inherited) && !self.settings.paused;
            stored.digest == desired.digest && stored.cluster == self.author.cluster && !rewrite
        };
        if stored.as_ref().is_some_and(current) {
            return NextAction::Report;
        }
        match &desired.content {
            Content::Invalid(refusal) => NextAction::Refuse(RefusalCause::clone(refusal)),
            _ if self.settings.paused => NextAction::Wait(WaitReason::Paused),
            _ if stored.is_some_and(|stored| stored.epoch > self.author.epoch) => {
                NextAction::Wait(WaitReason::Superseded)
            }
            _ if !self.fits(item) => NextAction::Wait(WaitReason::LimitExceeded),
            Content::Held(_) => NextAction::Store,
            Content::Dropped if !self.can_buffer_more() => NextAction::Wait(WaitReason::Backlog),
            Content::Absent | Content::Wanted | Content::Dropped => NextAction::Fetch,
        }
    }

    fn may_delete(&self, crds: &CrdCache, item: &Item, stored: &stored::StoredObject<'_>) -> bool {
        let gone = self.swept.contains(&item.kind) || self.withdrawn.contains(item);
        gone && !self.settings.paused
            && self.recognition == Recognition::Recognised
            && stored.epoch <= self.author.epoch
            && (stored.cluster == self.author.cluster
                || match item.kind {
                    Kind::NodeSet => {
                        stored::users_of_nodes(crds, &self.author.namespace, stored.cluster).next().is_none()
                    }
                    // Only the present cluster has a tunnel, so the pods of an earlier one get no traffic.
                    Kind::PodSet => true,
                    _ => self.settings.confirmed,
                })
    }

    pub(super) fn fits(&self, item: &Item) -> bool {
        self.quota.fits(item, self.desired.get(item).map_or(0, |desired| desired.footprint))
    }

    pub(super) fn can_buffer_more(&self) -> bool {
        self.pending_bytes <= PENDING_BYTES / 2
    }
}
