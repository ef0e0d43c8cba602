//! The relay's credentials.

use fairlead_api::names;
use fairlead_runtime::Key;

use super::{Controller, Task, Wakeups};
use crate::changes::Change;
use crate::controllers::Reconciler;

/// Keeps the relay's Secret.
#[derive(Default)]
pub struct RelayController;

impl Controller for RelayController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        match change {
            Change::Authority => wakeups.out.tasks.push(Task::Relay),
            Change::Resync(namespace) | Change::SecretsIn(namespace) if wakeups.crds.owner_of(namespace).is_none() => {
                wakeups.out.tasks.push(Task::Relay);
            }
            _ => {}
        }
    }
}

impl Reconciler<'_, RelayController> {
    pub(super) fn relay(&mut self) {
        let secret = Key::new(self.settings.namespace.as_str(), names::RELAY);
        let upkeep = self.access.reconcile_relay_credentials(self.crds, &secret, self.now);
        self.out.writes.extend(upkeep.writes);
        if let Some(at) = upkeep.revisit {
            self.out.revisit(Task::Relay, at, self.now);
        }
    }
}
