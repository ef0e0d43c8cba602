//! Decides when the hub has been out of reach for so long that what it last said can no longer be relied on.

use std::time::Duration;

use fairlead_proto::Condition;
use fairlead_runtime::Key;

use super::{Fact, Job, Pass};
use crate::notice::Notice;

pub(super) const JOB: Job = Job::new("hub-outage", plan);

/// Longer than a rollout or a failover of the hub, neither of which should cost a write to every status.
const GRACE: Duration = Duration::from_secs(90);
/// The link's reason once the hub has said that it holds nothing of this tenant's.
const REMOVED: &str = "RemovedFromHub";

/// The state of the link, as far as jobs care.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Link {
    /// There is no stream, and the hub may be serving all the same.
    #[default]
    Down,
    Up,
    /// The hub serves nothing of this tenant's, as this notice says.
    Removed(Notice),
}

impl Link {
    /// The state after a failure with this cause.
    pub fn failed(cause: Option<&Condition>) -> Self {
        let removal = cause.filter(|cause| cause.reason == REMOVED);
        removal.map_or(Self::Down, |cause| Self::Removed(Notice::warning(REMOVED, &cause.message)))
    }
}

#[derive(PartialEq)]
struct Outage(Notice);

impl Fact for Outage {}

/// One job keeps the time, so that a short outage wakes no other.
fn plan(pass: &Pass, key: &Key) {
    // The cause of each failed attempt stays out of it, since a new message is a write to every status.
    let message = "The agent has lost the hub, so whether this still serves is not known, and changes wait. The Events \
                   of the agent's pods have the cause.";
    match &pass.knowledge.link {
        Link::Removed(notice) => pass.publish(key, Outage(notice.clone())),
        Link::Down if pass.has_lasted("no stream", GRACE) => {
            pass.publish(key, Outage(Notice::warning("HubUnreachable", message)));
        }
        Link::Down | Link::Up => {}
    }
}

impl<'a> Pass<'a> {
    /// Why the hub's last word no longer holds: `HubUnreachable` after 90 seconds with no stream, or `RemovedFromHub` as
    /// soon as the hub has said that.
    pub fn hub_outage(&self) -> Option<&'a Notice> {
        self.facts(&Key::default()).next().map(|Outage(notice)| notice)
    }

    /// Whether there is such an [outage](Self::hub_outage).
    pub fn is_cut_off(&self) -> bool {
        self.hub_outage().is_some()
    }
}
