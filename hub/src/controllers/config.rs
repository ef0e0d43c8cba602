//! The status of the HubConfig.

use fairlead_api::{HubConfig, HubConfigStatus, names};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{Controller, Task, Wakeups};
use crate::changes::Change;
use crate::controllers::Reconciler;

/// Keeps the HubConfig's status.
#[derive(Default)]
pub struct ConfigController;

impl Controller for ConfigController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        match change {
            Change::Config(_) => wakeups.out.tasks.push(Task::Config),
            Change::Resync(namespace) if namespace.is_empty() => wakeups.out.tasks.push(Task::Config),
            _ => {}
        }
    }
}

impl Reconciler<'_, ConfigController> {
    pub(super) fn config(&mut self) {
        let key = Key::cluster(names::HUB_CONFIG);
        let Some(config) = self.crds.configs.get(&key) else { return };
        let verdict = match config.spec.paused {
            true => Verdict::no(Reason::Paused, "no tenant or Proxy changes until spec.paused is removed"),
            false => Verdict::yes(Reason::Applied, ""),
        };
        let old = config.status.clone().unwrap_or_default();
        let conditions = vec![verdict.condition(names::READY, &old.conditions, config.metadata.generation, self.now)];
        self.set_status::<HubConfig, _>(&key, &config.revision, &old, &HubConfigStatus { conditions });
    }
}
