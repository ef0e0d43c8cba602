//! Decides when the hub has been out of reach for so long that what it last said can no longer be relied on.

use std::time::Duration;

use fairlead_proto::{Condition, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

use super::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;

pub(super) const JOB: Job = Job::new("hub-outage", plan);

/// Longer than a rollout or a failover of the hub, neither of which should cost a write to every status.
const GRACE: Duration = Duration::from_secs(90);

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
        let removal = cause.filter(|cause| cause.reason == Reason::RemovedFromHub);
        removal.map_or(Self::Down, |cause| Self::Removed(Notice::warning(Reason::RemovedFromHub, &cause.message)))
    }
}

#[derive(PartialEq)]
struct Outage(Notice);

impl Fact for Outage {}

/// Publishes the outage. One job keeps the time, so that a short outage wakes no other job.
fn plan(cx: &JobContext, key: &Key) {
    // The cause of each failed attempt stays out of it, since a new message is a write to every status.
    let message = "The agent has lost the hub, so whether this still serves is not known, and changes wait. The Events \
                   of the agent's pods have the cause.";
    match &cx.shared.link {
        Link::Removed(notice) => cx.out.publish(key, Outage(notice.clone())),
        Link::Down if cx.has_lasted("no stream", GRACE) => {
            cx.out.publish(key, Outage(Notice::warning(Reason::HubUnreachable, message)));
        }
        Link::Down | Link::Up => {}
    }
}

impl<'a> Reader<'a> {
    /// Why the hub's last word no longer holds: `HubUnreachable` after 90 seconds with no stream, or `RemovedFromHub` as
    /// soon as the hub has said that.
    pub fn hub_outage(&self) -> Option<&'a Notice> {
        self.facts(&Key::default()).next().map(|Outage(notice)| notice)
    }
}

/// Marks the condition `kind`, which says that the hub serves an object, for an `outage`. It becomes `False` if the hub
/// has dropped the tenant. Otherwise `True` becomes `Unknown`, and a known failure stays.
pub(crate) fn mark_unknown(
    list: &mut [meta::Condition],
    kind: &str,
    outage: &Notice,
    generation: Option<i64>,
    now: Timestamp,
) {
    let Some(old) = conditions::find(list, kind) else { return };
    let mut new = Verdict::no(outage.reason.clone(), &outage.message).condition(kind, list, generation, now);
    if outage.reason != Reason::RemovedFromHub {
        if old.status == "False" {
            return;
        }
        if old.status == "Unknown" {
            new.last_transition_time = old.last_transition_time.clone();
        }
        new.status = "Unknown".into();
    }
    list.iter_mut().filter(|old| old.type_ == kind).for_each(|old| *old = new.clone());
}
