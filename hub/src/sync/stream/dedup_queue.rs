//! A queue in which an item waits at most once, and which it can leave, so that it is never longer than the live items.

use std::collections::{BTreeMap, HashMap};

use super::item::{Item, Kind};

/// The capacity that an empty queue keeps. Every item of a tenant passes through when its agent connects.
const SPARE: usize = 16;

/// A queue of distinct items, ordered by kind and then by arrival.
#[derive(Default)]
pub struct DedupQueue {
    order: BTreeMap<(Kind, u64), Item>,
    tickets: HashMap<Item, u64>,
    issued: u64,
}

impl DedupQueue {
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
            self.shrink();
        }
    }

    /// Adds or removes `item`. An item that is already queued keeps its place.
    pub fn set(&mut self, item: &Item, waits: bool) {
        if waits { self.push(item) } else { self.remove(item) }
    }

    pub fn first(&self) -> Option<&Item> {
        self.order.values().next()
    }

    pub fn pop(&mut self) -> Option<Item> {
        let (_, item) = self.order.pop_first()?;
        self.tickets.remove(&item);
        self.shrink();
        Some(item)
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// How many items have been queued so far.
    #[cfg(test)]
    pub fn joined(&self) -> u64 {
        self.issued
    }

    fn shrink(&mut self) {
        if self.is_empty() {
            self.tickets.shrink_to(SPARE);
        }
    }
}
