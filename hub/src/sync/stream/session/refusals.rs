//! Counts the objects that a session refuses, so that a scrape need not look at the others.

use std::collections::HashMap;

use fairlead_proto::Reason;
use fairlead_runtime::metrics::Tally;

use crate::sync::stream::item::Item;

#[derive(Default)]
pub struct Refusals {
    reasons: HashMap<Item, Reason>,
    /// The number of refused objects, by kind and reason.
    pub tally: Tally<(&'static str, Reason)>,
}

impl Refusals {
    pub fn set(&mut self, item: &Item, reason: Option<Reason>) {
        let old = match reason {
            Some(ref reason) => self.reasons.insert(item.clone(), reason.clone()),
            None => self.reasons.remove(item),
        };
        let kind = fairlead_proto::Kind::try_from(item.kind.wire()).unwrap_or_default().label();
        self.tally.shift(old.map(|reason| (kind, reason)), reason.map(|reason| (kind, reason)));
    }
}
