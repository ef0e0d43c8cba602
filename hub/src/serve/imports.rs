//! Remembers who refers to which export.

use std::collections::BTreeSet;

use crate::changes::Change;
use crate::resolve::Import;
use crate::serve::{ServeStage, Serving, Work};

impl Serving {
    /// Whether an admitted load balancer or route in `namespace` refers to an export.
    pub fn is_imported(&self, import: &Import, namespace: &str) -> bool {
        self.imports.sources(import).any(|user| match user {
            Work::Listeners(key) | Work::Destination(key) => *key.namespace == *namespace,
            _ => false,
        })
    }
}

impl ServeStage<'_> {
    /// Notes which exports `user` refers to, so that it follows them, and they list its tenant.
    pub fn note_imports(&mut self, user: Work, imports: BTreeSet<Import>) {
        for (exporter, name) in self.serving.imports.replace(&user, imports) {
            if let Some(namespace) = self.crds.namespace_of(&exporter) {
                self.changes.push(Change::Importers { namespace, name });
            }
        }
    }
}
