//! How long a new Service goes without a status. Its address usually comes within milliseconds, and a status that says
//! "soon" would cost as much to write as the one that replaces it.

use std::time::Duration;

use crate::engine::Reader;

const STATUS_DELAY: Duration = Duration::from_secs(2);
/// How long a Service waits while the hub answers about other objects, which are probably queued ahead of it.
const QUEUED_DELAY: Duration = Duration::from_secs(300);

/// What a new Service waits for.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// Fairlead has yet to get to the Service.
    Queued,
    /// The hub waits for something else, such as its provider.
    OnOthers,
}

impl Wait {
    /// Whether the wait has lasted long enough to show. If not, the Service is planned again when it may have.
    pub fn is_worth_showing(self, cx: &Reader) -> bool {
        let [short, long] = [STATUS_DELAY, QUEUED_DELAY].map(|time| cx.has_lasted("an address", time));
        short && (long || matches!(self, Self::OnOthers) || cx.hub_is_quiet_for(STATUS_DELAY))
    }
}
