//! Remembers who refers to which export.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_runtime::Key;

use crate::resolve::Import;
use crate::task::{Derive, Effects, Task};
use crate::world::World;
use crate::world::derive::Deriver;

impl World {
    /// Whether an admitted load balancer or route in `namespace` refers to an export.
    pub fn is_imported(&self, import: &Import, namespace: &str) -> bool {
        self.imports.sources(import).any(|user| match user {
            Derive::Listeners(key) | Derive::Destination(key) => *key.namespace == *namespace,
            _ => false,
        })
    }
}

impl Effects {
    /// Renders again what refers to any export of a tenant.
    pub fn importers_from(&mut self, world: &World, exporter: &Arc<str>) {
        let links = world.imports.sources_from((exporter.clone(), Key::default()));
        self.derive.extend(links.take_while(|((from, _), _)| from == exporter).map(|(_, user)| user.clone()));
    }
}

impl Deriver<'_> {
    /// Notes which exports `user` refers to, so that it follows them, and they list its tenant.
    pub fn note_imports(&mut self, user: Derive, imports: BTreeSet<Import>) {
        for (exporter, name) in self.world.imports.replace(&user, imports) {
            if let Some(namespace) = self.records.namespace_of(&exporter) {
                self.out.tasks.extend(self.records.exports.claiming(&namespace, &name).map(Task::Export));
            }
        }
    }
}
