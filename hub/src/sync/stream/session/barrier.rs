//! Holds writes back until others have landed. The API server has no transactions, so order must do instead.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::sync::stream::item::Item;

/// Lets an item pass once the writes that blocked when it first asked are done. Later writes cannot starve it.
#[derive(Default)]
pub struct WriteBarrier {
    issued: u64,
    tickets: HashMap<Item, u64>,
    blocking: BTreeSet<u64>,
    waiting: BTreeMap<u64, Item>,
}

impl WriteBarrier {
    pub fn block(&mut self, item: &Item) {
        let ticket = self.ticket(item);
        self.blocking.insert(ticket);
    }

    /// Whether `item` may pass now. If not, it comes out of [`released`](Self::released) when it may.
    pub fn admits(&mut self, item: &Item) -> bool {
        let ticket = self.ticket(item);
        let open = self.is_open_to(ticket);
        if open {
            self.forget(item);
        } else {
            self.waiting.insert(ticket, item.clone());
        }
        open
    }

    /// Makes `item` neither block nor wait.
    pub fn forget(&mut self, item: &Item) {
        if let Some(ticket) = self.tickets.remove(item) {
            self.blocking.remove(&ticket);
            self.waiting.remove(&ticket);
        }
    }

    /// An item that was turned away, and should ask again.
    pub fn released(&mut self) -> Option<Item> {
        self.waiting.first_key_value().filter(|(ticket, _)| self.is_open_to(**ticket))?;
        self.waiting.pop_first().map(|(_, item)| item)
    }

    fn is_open_to(&self, ticket: u64) -> bool {
        self.blocking.first().is_none_or(|first| *first > ticket)
    }

    fn ticket(&mut self, item: &Item) -> u64 {
        self.issued += 1;
        *self.tickets.entry(item.clone()).or_insert(self.issued)
    }
}
