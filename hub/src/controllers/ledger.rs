//! Writes the staged claims of one page of the ledger.

use std::collections::HashMap;

use fairlead_api::{Ledger, labels};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, Write};
use serde_json::json;

use super::{Controller, Task, Wakeups, hash, labelled};
use crate::allocate::{Page, Slot, Space};
use crate::changes::{Change, Claims};
use crate::controllers::Reconciler;

#[derive(Default)]
pub struct LedgerController {
    /// For each page that cannot be written, the cause and the claims whose owners were last told of it.
    told: HashMap<Page, String>,
}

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
        let told = self.state.told.remove(page);
        let Some(spec) = self.allocations.draft(page) else { return };
        let key = page.key(&self.settings.namespace);
        if let Some(failure) = self.failure::<Ledger>(&key) {
            // Those who wait for this page must say why. They may stage the same again, so each is told only once.
            let claims: Vec<_> = spec.claims.iter().map(|claim| (&claim.value, &claim.owner)).collect();
            let news = hash(&(failure.message, claims));
            let owners =
                spec.claims.iter().filter(|_| told.as_ref() != Some(&news)).map(|claim| Key::parse(&claim.owner));
            self.out.changes.extend(owners.map(|owner| Change::PageFailed(page.space.clone(), owner)));
            self.state.told.insert(page.clone(), news);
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
