//! Follows load balancers on their way to another Proxy, and marks the tenant in that Proxy once it covers them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_proto::Audience;
use fairlead_runtime::Key;

use crate::index::Links;
use crate::serve::{ServeStage, Work};

#[derive(Debug, Default)]
pub struct Moves {
    /// From each load balancer that still holds ports elsewhere to its namespace, the Proxy that it is bound for, and
    /// whether it holds the same ports there too.
    progress: Links<Key, (Arc<str>, Key, bool)>,
    /// The tenant of each namespace that is moving to a Proxy whose resources already cover it.
    arrived: BTreeMap<(Key, Arc<str>), Arc<str>>,
}

impl Moves {
    /// Whether a load balancer of this namespace is moving.
    pub fn any_in(&self, namespace: &Arc<str>) -> bool {
        let first = self.progress.sources_from((namespace.clone(), Key::default(), false)).next();
        first.is_some_and(|((found, ..), _)| found == namespace)
    }
}

impl ServeStage<'_> {
    pub fn note_progress(&mut self, key: &Key) {
        let found = self.admissions.policies.get(&key.namespace).zip(self.crds.balancers.get(key));
        let progress = found.and_then(|(policy, record)| {
            let target = policy.proxy_for(&record.spec);
            let mut elsewhere = self.allocations.proxies_of(key).filter(|proxy| *proxy != target).peekable();
            elsewhere.peek()?;
            let here = self.allocations.bound_ports(target, key);
            let mut ports = elsewhere.flat_map(|proxy| self.allocations.bound_ports(proxy, key).into_keys());
            // An external Proxy has no sockets for these, so the rest of the tenant does not wait for them.
            let left_out = (record.status.addresses.is_empty() || record.spec.audience() == Audience::Management)
                && self.crds.is_external(self.allocations, target);
            Some((key.namespace.clone(), target.clone(), left_out || ports.all(|port| here.contains_key(&port))))
        });
        let changed = self.serving.moves.progress.replace(key, BTreeSet::from_iter(progress));
        self.serving.pending.extend(changed.into_iter().map(|(namespace, proxy, _)| Work::Arrival(namespace, proxy)));
    }

    pub fn arrival(&mut self, namespace: Arc<str>, proxy: Key) {
        let Moves { progress, arrived } = &mut self.serving.moves;
        let any = |covered| progress.sources(&(namespace.clone(), proxy.clone(), covered)).next().is_some();
        let policy = self.admissions.policies.get(&namespace).filter(|_| any(true) && !any(false));
        let (new, place) = (policy.map(|policy| policy.tenant.clone()), (proxy.clone(), namespace));
        let old = arrived.remove(&place);
        arrived.extend(new.clone().map(|tenant| (place, tenant)));
        if old != new {
            let here = arrived.range((proxy.clone(), Arc::default())..).take_while(|((at, _), _)| *at == proxy);
            self.serving.proxies.mark(&proxy, here.map(|(_, tenant)| tenant.to_string()).collect());
        }
    }
}
