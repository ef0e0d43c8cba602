//! Keeps the Secret with the CA's history. Every replica does, each by compare-and-swap, so it needs no leader.

use std::time::Duration;

use fairlead_runtime::WriteError;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::sync::Access;

/// How long a write gets to show in the records before it is sent again.
const RETRY: Duration = Duration::from_secs(2);
/// Timers stand still while a machine is suspended, and the calendar does not.
const LONGEST_REST: Duration = Duration::from_secs(600);

/// Records each new CA, and ends each overlap on time. It never returns. The hub's Secrets must have been listed.
pub async fn run(access: &Access) {
    let (keyring, mut announced) = (&access.keyring, None);
    let mut changed = keyring.changed.subscribe();
    loop {
        let now = Timestamp::now();
        let write = keyring.history_write(&access.crds.read(), now);
        // No event tells the streams that an overlap has ended.
        let until = keyring.authority().map(|authority| authority.until);
        if std::mem::replace(&mut announced, until) != until {
            access.reload();
        }
        let rest = until.and_then(|until| until.duration_since(now).try_into().ok()).unwrap_or(RETRY);
        let (outcome, pause) = match write {
            Some(write) => (write.send(&access.client).await.err(), RETRY),
            None => (None, LONGEST_REST.min(rest)),
        };
        keyring.note_history_failure(match &outcome {
            Some(WriteError::Failed(cause)) => Some(cause),
            Some(WriteError::Stale(_)) | None => None,
        });
        timeout(pause, changed.changed()).await.ok();
    }
}
