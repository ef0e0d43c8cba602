//! Writes the staged claims of one page of the ledger.

use fairlead_api::{Ledger, labels};
use fairlead_runtime::Write;
use fairlead_runtime::conditions::Verdict;
use serde_json::json;

use super::Planner;
use crate::allocate::{Page, Slot, Space};
use crate::task::Task;

impl Planner<'_> {
    pub(super) fn page(&mut self, page: &Page) {
        let Some(spec) = self.allocations.draft(page) else { return };
        let key = page.key(&self.settings.namespace);
        if self.failure::<Ledger>(&key).is_some() {
            // So that those who wait for this page say why.
            for owner in spec.claims.iter().map(|claim| fairlead_runtime::Key::parse(&claim.owner)) {
                match page.space {
                    Space::Addresses => self.out.tasks.push(Task::Front(owner)),
                    Space::Ports(_) => self.out.front_of(self.records, &owner),
                }
            }
        }
        self.out.writes.push(match self.world.pages.get(&key) {
            Some(stored) => Write::replace_own::<Ledger>(&key, &stored.revision, vec![("/spec", json!(spec))]),
            None => {
                Write::create::<Ledger>(&key, json!({"metadata": {"labels": labels::of(None, None)}, "spec": spec}))
            }
        });
    }

    /// Why the page of a staged claim cannot be written, if it cannot.
    pub(super) fn page_failure(&self, space: Space, slot: Slot) -> Option<Verdict> {
        self.failure::<Ledger>(&Page::holding(space, slot).key(&self.settings.namespace))
    }
}
