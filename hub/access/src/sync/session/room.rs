//! How much of the management cluster's storage one tenant takes.

use std::collections::HashMap;

use fairlead_proto::limits;

use crate::sync::item::Item;

/// The footprint of each load balancer that is stored or being created.
#[derive(Default)]
pub struct Room {
    footprints: HashMap<Item, usize>,
    total: usize,
}

impl Room {
    /// Counts `item` with this footprint, or with `None`, no longer does.
    pub fn set(&mut self, item: &Item, footprint: Option<usize>) {
        self.total -= self.footprints.remove(item).unwrap_or_default();
        self.total += footprint.unwrap_or_default();
        self.footprints.extend(footprint.map(|footprint| (item.clone(), footprint)));
    }

    /// Whether `item` may be stored with this footprint. What does not grow always may.
    pub fn fits(&self, item: &Item, footprint: usize) -> bool {
        match self.footprints.get(item) {
            Some(now) => footprint <= *now || self.total - now + footprint <= limits::TENANT_BYTES,
            None => self.footprints.len() < limits::LOAD_BALANCERS && self.total + footprint <= limits::TENANT_BYTES,
        }
    }
}
