//! How much of the management cluster's storage one tenant takes.

use std::collections::HashMap;

use fairlead_proto::{Digest, limits};

use crate::sync::stream::item::{Item, Kind};

/// The footprint of each object that is stored or being created. Each kind has a quota of its own.
#[derive(Default)]
pub struct StorageQuota {
    footprints: HashMap<Item, (Option<Digest>, usize)>,
    used: [Use; Kind::ALL.len()],
}

#[derive(Clone, Copy, Default)]
struct Use {
    objects: usize,
    bytes: usize,
}

impl StorageQuota {
    /// Counts this version of `item`. A route's footprint takes a while, so it is asked for once for each version.
    pub fn set(&mut self, item: &Item, version: Option<Digest>, footprint: impl FnOnce() -> usize) {
        if self.footprints.get(item).is_none_or(|(counted, _)| *counted != version) {
            self.remove(item);
            let (bytes, used) = (footprint(), &mut self.used[item.kind as usize]);
            *used = Use { objects: used.objects + 1, bytes: used.bytes + bytes };
            self.footprints.insert(item.clone(), (version, bytes));
        }
    }

    pub fn remove(&mut self, item: &Item) {
        if let Some((_, bytes)) = self.footprints.remove(item) {
            let used = &mut self.used[item.kind as usize];
            *used = Use { objects: used.objects - 1, bytes: used.bytes - bytes };
        }
    }

    /// Whether `item` may be stored with this footprint. An object that does not grow always fits.
    pub fn fits(&self, item: &Item, footprint: usize) -> bool {
        let Use { objects, bytes } = self.used[item.kind as usize];
        match self.footprints.get(item) {
            Some((_, now)) => footprint <= *now || bytes - now + footprint <= limits::TENANT_BYTES,
            None => objects < item.kind.limit().0 && bytes + footprint <= limits::TENANT_BYTES,
        }
    }
}
