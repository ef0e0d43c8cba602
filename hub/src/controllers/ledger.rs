//! Writes the staged claims of one page of the ledger.

use fairlead_api::{Ledger, labels};
use fairlead_runtime::Write;
use fairlead_runtime::conditions::Verdict;
use serde_json::json;

use super::{Controller, Task, Wakeups, labelled};
use crate::allocate::{Page, Slot, Space};
use crate::changes::{Change, Claims};
use crate::controllers::Reconciler;

#[derive(Default)]
pub struct LedgerController;

impl Controller for LedgerController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        match change {
            Change::PageStaged(page) | Change::Claims(Claims { page, .. }) => wakeups.now(Task::Page, [page.clone()]),
            _ => {}
        }
    }
}

impl Reconciler<'_, LedgerController> {
    pub(super) fn page(&mut self, page: &Page) {
        let Some(spec) = self.allocations.draft(page) else { return };
        let key = page.key(&self.settings.namespace);
        if self.failure::<Ledger>(&key).is_some() {
            // The owners that wait for this page must say why.
            let owners = spec.claims.iter().map(|claim| fairlead_runtime::Key::parse(&claim.owner));
            self.out.changes.extend(owners.map(|owner| Change::PageFailed(page.space.clone(), owner)));
        }
        self.out.writes.push(match self.cluster.pages.get(&key) {
            Some(stored) => Write::replace_own::<Ledger>(&key, &stored.revision, vec![("/spec", json!(spec))]),
            None => Write::create::<Ledger>(&key, Ledger { metadata: labelled(labels::of(None, None)), spec }),
        });
    }
}

impl<C> Reconciler<'_, C> {
    /// Why the page of a staged claim cannot be written, if it cannot.
    pub(super) fn page_failure(&self, space: Space, slot: Slot) -> Option<Verdict> {
        self.failure::<Ledger>(&Page::holding(space, slot).key(&self.settings.namespace))
    }
}
