//! A queue in which an item waits at most once, and which it can leave, so that it is never longer than the live items.

use std::collections::{BTreeMap, HashMap};

use super::item::{Item, Kind};

/// First come, first served, within each kind, and the kinds in their order.
#[derive(Default)]
pub struct Line {
    order: BTreeMap<(Kind, u64), Item>,
    tickets: HashMap<Item, u64>,
    issued: u64,
}

impl Line {
    pub fn push(&mut self, item: &Item) {
        if !self.tickets.contains_key(item) {
            self.issued += 1;
            self.tickets.insert(item.clone(), self.issued);
            self.order.insert((item.kind, self.issued), item.clone());
        }
    }

    pub fn remove(&mut self, item: &Item) {
        if let Some(ticket) = self.tickets.remove(item) {
            self.order.remove(&(item.kind, ticket));
        }
    }

    /// Makes `item` wait, or not. One that waits already keeps its place.
    pub fn set(&mut self, item: &Item, waits: bool) {
        if waits { self.push(item) } else { self.remove(item) }
    }

    pub fn first(&self) -> Option<&Item> {
        self.order.values().next()
    }

    pub fn pop(&mut self) -> Option<Item> {
        let (_, item) = self.order.pop_first()?;
        self.tickets.remove(&item);
        Some(item)
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
