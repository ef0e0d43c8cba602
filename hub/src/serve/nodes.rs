//! Finds what a change of a tenant's nodes concerns.
//!
//! A backend uses a subset of the nodes, and a new node may enter any subset. So all backends are resolved again, which
//! is cheap, and only those that come out differently are rendered.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use fairlead_proto::Audience;
use fairlead_runtime::Key;

use crate::resolve::Resolved;
use crate::serve::{ServeStage, Work};

/// Stands for the backends that each load balancer's listeners and each destination were last rendered with.
#[derive(Debug, Default)]
pub struct RenderedBackends(HashMap<Work, u64>);

/// Stands for some backends. None if they must be rendered at each change, since traffic cannot reach one of them and
/// its status names the nodes.
pub fn digest<'a>(backends: impl IntoIterator<Item = &'a Resolved<'a>>) -> Option<u64> {
    let reachable = backends.into_iter().map(|it| it.obstacle.is_none().then_some(&it.backend));
    Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(reachable.collect::<Option<Vec<_>>>()?))
}

impl RenderedBackends {
    pub fn set(&mut self, user: Work, digest: Option<u64>) {
        match digest {
            Some(digest) => self.0.insert(user, digest),
            None => self.0.remove(&user),
        };
    }
}

impl ServeStage<'_> {
    /// Queues the rendering of what sends to other nodes of a namespace than before, or admits its nodes as clients.
    pub(super) fn nodes(&mut self, namespace: &Arc<str>) {
        let changed = self.users_of_nodes(namespace).into_iter().filter(|user| {
            let rendered = self.serving.backends.0.get(user);
            rendered.is_none() || rendered.copied() != self.present_digest(user)
        });
        let changed = Vec::from_iter(changed);
        self.serving.pending.extend(changed);
    }

    /// The rendering of all that may send to a namespace's nodes, in that namespace and in those that import from it.
    pub(super) fn users_of_nodes(&self, namespace: &Arc<str>) -> Vec<Work> {
        let listeners = self.crds.balancers.keys_in(namespace).map(Work::Listeners);
        let destinations = self.serving.routing.destinations_in(namespace).cloned().map(Work::Destination);
        let importers = self.crds.owner_of(namespace).into_iter().flat_map(|tenant| self.serving.importers(tenant));
        listeners.chain(destinations).chain(importers.cloned()).collect()
    }

    fn present_digest(&self, user: &Work) -> Option<u64> {
        match user {
            Work::Listeners(key) => self.listeners_digest(key),
            Work::Destination(key) => {
                let (policy, spec) =
                    self.admissions.policies.get(&key.namespace).zip(self.serving.routing.united(key))?;
                let view = self.view(policy, Audience::Public);
                digest(&self.destination_backends(key, &view, &spec))
            }
            _ => None,
        }
    }

    fn listeners_digest(&self, key: &Key) -> Option<u64> {
        let (record, policy) = self.admitted(key)?;
        let listeners = self.view(policy, record.spec.audience()).plain_listeners(key, record);
        digest(listeners.iter().flat_map(|(_, backends)| backends))
    }
}
