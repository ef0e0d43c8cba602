//! Divides the hostnames of a large table into sections, so that a change joins only its own section again.
//!
//! The virtual hosts of an exact hostname depend on its own routes and on those of the wildcards, and on nothing else.
//! So each section has some of the exact hostnames and all the wildcards. The division follows from the routes alone,
//! and thus every replica of the hub makes the same table, whatever it has cached.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use fairlead_proto::Digest;

use super::table::{Attached, Item};
use crate::Resource;

/// The least size of a section's own routes, on average. Hostnames of different sections share no virtual host.
const SECTION_BYTES: usize = 16 * 1024;

/// Tells one encoding of a route from every other in this process.
pub(super) struct Serial(usize);

impl Serial {
    pub(super) fn next() -> Self {
        static TAKEN: AtomicUsize = AtomicUsize::new(0);
        Self(TAKEN.fetch_add(1, Ordering::Relaxed))
    }
}

/// Leaves the number out, since it says nothing about the route and differs between replicas.
impl fmt::Debug for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Serial")
    }
}

/// The sections of one listener's tables. It holds no copy of them, only their places in the tables.
#[derive(Debug, Default)]
pub struct TableCache {
    earlier: Places,
    present: RefCell<Places>,
    joined: Cell<usize>,
}

type Places = HashMap<Digest, (Resource, Range<usize>)>;

impl TableCache {
    /// The cache for the next rendering. It has the sections that were used since the last call, if there were any.
    pub fn next(self) -> Option<Self> {
        let earlier = self.present.into_inner();
        (!earlier.is_empty()).then(|| Self { earlier, ..Self::default() })
    }

    /// How many matches were joined anew, counting each once for every hostname that it serves.
    pub fn joined(&self) -> usize {
        self.joined.get()
    }

    pub(super) fn count(&self, items: &[Item]) {
        self.joined.set(self.joined.get() + items.iter().filter(|item| item.matched.is_some()).count());
    }

    /// The virtual hosts of the section that `key` stands for.
    pub(super) fn get(&self, key: &Digest) -> Option<&[u8]> {
        self.earlier.get(key).map(|(table, range)| &table.bytes()[range.clone()])
    }

    pub(super) fn insert(&self, table: &Resource, sections: Vec<(Digest, Range<usize>)>) {
        self.present.borrow_mut().extend(sections.into_iter().map(|(key, range)| (key, (table.clone(), range))));
    }
}

/// How many sections the `items` of `routes` make. Each repeats the wildcards' routes, so it is at least as large as those.
pub(super) fn count(routes: &[Attached], items: &[Item]) -> usize {
    let wildcards = items.iter().filter(|item| !item.hostname.is_exact());
    let repeated: usize = wildcards.filter_map(|item| Some(item.matched?.entry.bytes())).sum();
    let all: usize = routes.iter().map(|attached| attached.route.bytes).sum();
    // A power of two changes seldom, and each change moves hostnames between the sections.
    1 << (all / repeated.max(SECTION_BYTES)).max(1).ilog2()
}

/// Deals `items` into `count` sections. Hostnames with the same routes stay together, to share a virtual host.
pub(super) fn divide<'a>(items: &[Item<'a>], count: usize) -> Vec<Vec<Item<'a>>> {
    let mut least_hash = HashMap::with_capacity(items.len());
    for item in items {
        let hash = item.matched.map_or(u32::MAX, |matched| matched.route.name_hash);
        least_hash.entry(item.hostname).and_modify(|least| *least = hash.min(*least)).or_insert(hash);
    }
    let mut sections = vec![Vec::new(); count];
    for item in items {
        match item.hostname.is_exact() {
            true => sections[least_hash[&item.hostname] as usize % count].push(*item),
            false => sections.iter_mut().for_each(|section| section.push(*item)),
        }
    }
    sections
}

/// Stands for a section's `items`, and for the `settings` that its virtual hosts depend on besides.
pub(super) fn key(settings: &str, items: &[Item]) -> Digest {
    let mut content = Vec::from(settings);
    for Item { hostname, matched } in items {
        let numbers = matched.map(|it| [it.route.serial.0, it.index, it.precedence.0, it.is_counted.into()]);
        content.extend(numbers.unwrap_or([usize::MAX; 4]).into_iter().flat_map(usize::to_le_bytes));
        content.extend_from_slice(hostname.tail().as_bytes());
        content.push(b'\n');
    }
    Digest::of(content)
}
