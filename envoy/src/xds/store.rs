//! The resources that a Proxy's Envoys should have.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fairlead_bootstrap::RUNTIME;

use crate::Resource;
use crate::resource::{Kind, Name};

/// The group of the sum, which the hub must leave alone.
const RUNTIME_GROUP: &str = "runtime layer";

/// Resources by type and name, each put there by a group.
#[derive(Default)]
pub struct Store {
    served: [HashSet<Claim>; Kind::ALL.len()],
    /// Two groups hold one name while it moves between them. The one that sorts first is served, so that replicas
    /// agree whatever order they learned things in, and the others wait here.
    waiting: BTreeMap<(Kind, Name, Arc<str>), Resource>,
    groups: HashMap<Arc<str>, Box<[Resource]>>,
    /// A part of the runtime layer has changed since the parts were last summed.
    runtime_is_stale: bool,
}

/// Compares and hashes as its resource's name.
struct Claim {
    group: Arc<str>,
    resource: Resource,
}

impl Borrow<str> for Claim {
    fn borrow(&self) -> &str {
        self.resource.name()
    }
}

impl Hash for Claim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.resource.name().hash(state);
    }
}

impl PartialEq for Claim {
    fn eq(&self, other: &Self) -> bool {
        self.resource.name() == other.resource.name()
    }
}

impl Eq for Claim {}

impl Store {
    /// Replaces the resources of `group`, and returns the names that now have another version or group.
    pub fn set(&mut self, group: &str, mut resources: Vec<Resource>) -> Vec<(Kind, Name)> {
        let (group, before) = self.groups.remove_entry(group).unwrap_or_else(|| (group.into(), Box::default()));
        let mut changed = Vec::new();
        for resource in &mut resources {
            if self.claim(&group, resource) {
                changed.push((resource.kind(), resource.name().clone()));
            }
        }
        let kept: HashSet<_> = resources.iter().map(|resource| (resource.kind(), resource.name())).collect();
        for (kind, name) in before.iter().map(|resource| (resource.kind(), resource.name())) {
            if !kept.contains(&(kind, name)) && self.withdraw(&group, kind, name) {
                changed.push((kind, name.clone()));
            }
        }
        if !resources.is_empty() {
            self.groups.insert(group, resources.into());
        }
        self.runtime_is_stale |= changed.iter().any(|(kind, _)| *kind == Kind::Runtime);
        changed
    }

    /// Brings the runtime layer up to date with its parts. Encoded messages merge when they are joined.
    pub fn sum_runtime(&mut self) -> Vec<(Kind, Name)> {
        if !self.runtime_is_stale {
            return Vec::new();
        }
        let mut parts: Vec<_> = self.all(Kind::Runtime).filter(|part| &**part.name() != RUNTIME).collect();
        parts.sort_unstable_by_key(|part| part.name());
        let bytes = parts.iter().map(|part| part.bytes()).collect::<Vec<_>>().concat();
        let sum = (!bytes.is_empty()).then(|| Resource::encoded(Kind::Runtime, &RUNTIME.into(), bytes, Vec::new()));
        let changed = self.set(RUNTIME_GROUP, sum.into_iter().collect());
        self.runtime_is_stale = false;
        changed
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Resource> {
        self.served(kind, name).map(|claim| &claim.resource)
    }

    pub fn group_of(&self, kind: Kind, name: &str) -> Option<&str> {
        self.served(kind, name).map(|claim| &*claim.group)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.served[kind as usize].iter().map(|claim| &claim.resource)
    }

    /// `name`, sharing memory with the resource if there is one.
    pub fn intern(&self, kind: Kind, name: &str) -> Name {
        self.get(kind, name).map_or_else(|| name.into(), |resource| resource.name().clone())
    }

    fn served(&self, kind: Kind, name: &str) -> Option<&Claim> {
        self.served[kind as usize].get(name)
    }

    /// Adds `resource` for `group`, and returns whether that changes what is served. If an equal resource is served,
    /// `resource` becomes a handle to it, so that the new copy can be freed.
    fn claim(&mut self, group: &Arc<str>, resource: &mut Resource) -> bool {
        let (kind, name) = (resource.kind(), resource.name().clone());
        match self.served(kind, &name) {
            Some(served) if served.group == *group && served.resource.version() == resource.version() => {
                *resource = served.resource.clone();
                false
            }
            Some(served) if served.group < *group => {
                self.waiting.insert((kind, name, group.clone()), resource.clone());
                false
            }
            _ => {
                let claim = Claim { group: group.clone(), resource: resource.clone() };
                if let Some(other) = self.served[kind as usize].replace(claim).filter(|old| old.group != *group) {
                    self.waiting.insert((kind, name, other.group), other.resource);
                }
                true
            }
        }
    }

    /// Drops the claim of `group` on a name, and returns whether that claim was being served.
    fn withdraw(&mut self, group: &Arc<str>, kind: Kind, name: &Name) -> bool {
        let key = (kind, name.clone(), group.clone());
        if self.served(kind, name).is_none_or(|served| served.group != *group) {
            self.waiting.remove(&key);
            return false;
        }
        self.served[kind as usize].remove(&**name);
        let next = self.waiting.range(key..).next().map(|(next, _)| next);
        let next = next.filter(|next| next.0 == kind && next.1 == *name).cloned();
        if let Some(((_, _, group), resource)) = next.and_then(|next| self.waiting.remove_entry(&next)) {
            self.served[kind as usize].insert(Claim { group, resource });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_first_group_with_a_name_is_served_and_nothing_outlives_its_group() {
        let (mut store, mut rng) = (Store::default(), StdRng::seed_from_u64(0));
        let (groups, names) = (["a", "b", "c", "d"], ["x", "y", "z"]);
        let mut model = BTreeMap::<&str, Vec<Resource>>::new();
        let served = |store: &Store, name: &str| {
            store.served(Kind::Cluster, name).map(|claim| (claim.group.to_string(), claim.resource.clone()))
        };
        for _ in 0..1_000 {
            let group = groups[rng.random_range(..groups.len())];
            let one = |name: &str| {
                let content = rng.random_range(0..4_u32);
                (content < 2).then(|| Resource::new(Kind::Cluster, &name.into(), &content))
            };
            model.insert(group, names.into_iter().filter_map(one).collect());
            let before = names.map(|name| served(&store, name));
            let changed = store.set(group, model[group].clone());
            for (name, before) in names.into_iter().zip(before) {
                let mut claims =
                    model.iter().flat_map(|(group, all)| all.iter().map(|one| (group.to_string(), one.clone())));
                let expected = claims.find(|(_, one)| &**one.name() == name);
                assert_eq!(served(&store, name), expected);
                assert_eq!(changed.contains(&(Kind::Cluster, name.into())), before != expected);
            }
        }
        for group in groups {
            store.set(group, Vec::new());
        }
        assert!(store.served.iter().all(HashSet::is_empty) && store.waiting.is_empty() && store.groups.is_empty());
    }
}
