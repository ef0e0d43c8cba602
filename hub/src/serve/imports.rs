//! Remembers who refers to which export.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_runtime::Key;

use crate::changes::Change;
use crate::resolve::Import;
use crate::serve::{ServeStage, Serving, Work};

impl Serving {
    /// The rendering of what refers to any export of a tenant.
    pub(super) fn importers<'a>(&'a self, exporter: &'a Arc<str>) -> impl Iterator<Item = &'a Work> {
        let links = self.imports.sources_from((exporter.clone(), Key::default()));
        links.take_while(move |((from, _), _)| from == exporter).map(|(_, user)| user)
    }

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
