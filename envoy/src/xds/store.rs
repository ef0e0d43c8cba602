//! The resources that a Proxy's Envoys should have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::Resource;
use crate::resource::{Kind, Name, RUNTIME};

/// The group of the sum, which the hub must leave alone.
const RUNTIME_GROUP: &str = "runtime layer";

/// Resources by type and name, each put there by a group.
#[derive(Default)]
pub struct Store {
    /// Two groups hold one name while it moves between them. The claims are ordered by group and the first is served,
    /// so that replicas agree whatever order they learned things in.
    claims: [HashMap<Name, Vec<Claim>>; Kind::ALL.len()],
    groups: HashMap<Arc<str>, Vec<(Kind, Name)>>,
    /// A part of the runtime layer has changed since the parts were last summed.
    runtime_is_stale: bool,
}

struct Claim {
    group: Arc<str>,
    resource: Resource,
}

impl Store {
    /// Replaces the resources of `group`, and returns the names that now have another version or group.
    pub fn set(&mut self, group: &str, resources: Vec<Resource>) -> Vec<(Kind, Name)> {
        let (group, before) = self.groups.remove_entry(group).unwrap_or_else(|| (group.into(), Vec::new()));
        let mut changed = Vec::new();
        let mut kept = HashSet::with_capacity(resources.len());
        for resource in resources {
            let (kind, name) = (resource.kind(), resource.name().clone());
            let claims = self.claims[kind as usize].entry(name.clone()).or_insert_with(|| Vec::with_capacity(1));
            let place = claims.binary_search_by(|claim| claim.group.cmp(&group));
            let (Ok(at) | Err(at)) = place;
            if place.is_ok() && claims[at].resource.version() == resource.version() {
                // The name that is already shared, so that the new copy can be freed.
                kept.insert((kind, claims[at].resource.name().clone()));
                continue;
            }
            let claim = Claim { group: group.clone(), resource };
            match place {
                Ok(_) => claims[at] = claim,
                Err(_) => claims.insert(at, claim),
            }
            if at == 0 {
                changed.push((kind, name.clone()));
            }
            kept.insert((kind, name));
        }
        for (kind, name) in before.into_iter().filter(|key| !kept.contains(key)) {
            if self.withdraw(&group, kind, &name) {
                changed.push((kind, name));
            }
        }
        if !kept.is_empty() {
            self.groups.insert(group, kept.into_iter().collect());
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
        self.claims[kind as usize].values().filter_map(|claims| claims.first()).map(|claim| &claim.resource)
    }

    /// `name`, sharing memory with the resource if there is one.
    pub fn intern(&self, kind: Kind, name: &str) -> Name {
        self.get(kind, name).map_or_else(|| name.into(), |resource| resource.name().clone())
    }

    fn served(&self, kind: Kind, name: &str) -> Option<&Claim> {
        self.claims[kind as usize].get(name)?.first()
    }

    /// Returns whether the claim was the one being served.
    fn withdraw(&mut self, group: &str, kind: Kind, name: &str) -> bool {
        let Some(claims) = self.claims[kind as usize].get_mut(name) else { return false };
        let served = claims.first().is_some_and(|claim| &*claim.group == group);
        claims.retain(|claim| &*claim.group != group);
        if claims.is_empty() {
            self.claims[kind as usize].remove(name);
        }
        served
    }
}
