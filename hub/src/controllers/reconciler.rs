//! What every controller reads while it reconciles, and the ways in which all of them write.

use std::collections::BTreeMap;

use fairlead_api::labels;
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Failures, Key, ObjectRef, Revision, Write};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::Effects;
use crate::admit::Admissions;
use crate::admit::policy::Policy;
use crate::allocate::Allocations;
use crate::cache::{ClusterCache, CrdCache};
use crate::serve::Serving;
use crate::settings::Settings;
use crate::sync::Access;

/// One run of a task by the controller `C`.
///
/// A method of `Reconciler<'_, C>` for every `C` only reads the state that all controllers share.
pub struct Reconciler<'a, C> {
    pub settings: &'a Settings,
    pub access: &'a Access,
    /// The name of this hub process.
    pub replica: &'a str,
    pub crds: &'a CrdCache,
    pub cluster: &'a ClusterCache,
    pub admissions: &'a Admissions,
    pub serving: &'a Serving,
    pub failures: &'a Failures,
    pub now: Timestamp,
    pub allocations: &'a mut Allocations,
    pub out: &'a mut Effects,
    /// What the controller remembers between its tasks.
    pub state: &'a mut C,
}

impl<'a, C> Reconciler<'a, C> {
    /// Narrows this run to the controller that is `part` of `C`.
    pub(super) fn of<D>(self, part: impl FnOnce(&'a mut C) -> &'a mut D) -> Reconciler<'a, D> {
        let Self {
            settings,
            access,
            replica,
            crds,
            cluster,
            admissions,
            serving,
            failures,
            now,
            allocations,
            out,
            state,
        } = self;
        let state = part(state);
        Reconciler {
            settings,
            access,
            replica,
            crds,
            cluster,
            admissions,
            serving,
            failures,
            now,
            allocations,
            out,
            state,
        }
    }

    /// Writes the status of the version `revision`, if it would change.
    pub(super) fn set_status<K: Resource<DynamicType = ()>, S: PartialEq + Serialize>(
        &mut self,
        key: &Key,
        revision: &Revision,
        old: &S,
        new: &S,
    ) {
        if old != new {
            self.out.writes.push(Write::replace::<K>(key, revision, vec![("/status", json!(new))]).to_status());
        }
    }

    /// Makes an object `wanted`, or absent. `found` is its revision and the hash that it was applied with.
    pub(super) fn ensure<K>(&mut self, key: &Key, found: Option<(&Revision, &str)>, wanted: Option<K>)
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        match (wanted, found) {
            (Some(mut object), found) => {
                let hash = hash(&object);
                if found.is_none_or(|(_, applied)| applied != hash) {
                    object.annotations_mut().insert(labels::HASH.to_owned(), hash);
                    self.out.writes.push(Write::apply::<K>(key, object));
                }
            }
            (None, Some((revision, _))) => self.out.writes.push(Write::delete::<K>(key, revision)),
            (None, None) => {}
        }
    }

    /// Why the last write to an object failed, as a verdict.
    pub(super) fn failure<K: Resource<DynamicType = ()>>(&self, key: &Key) -> Option<Verdict> {
        self.failure_of(&ObjectRef::of::<K>(key))
    }

    /// Why the last write to `target` failed, as a verdict.
    pub(super) fn failure_of(&self, target: &ObjectRef) -> Option<Verdict> {
        let cause = self.failures.get(target)?;
        let message = format!("the hub cannot write {target} in the management cluster, and keeps trying: {cause}");
        Some(Verdict::no(Reason::WriteFailed, message))
    }

    /// What may be done about the load balancers of a namespace.
    pub(super) fn allowed_actions(&self, namespace: &str) -> AllowedActions<'a> {
        match self.admissions.policies.get(namespace) {
            Some(policy) if policy.closing => AllowedActions::Release,
            // A namespace's Secrets are listed once the hub's rights there are in force.
            Some(policy) if !policy.paused && self.crds.secrets.is_listed(namespace) => AllowedActions::Full(policy),
            // A namespace without its Tenant may be half way through a restore.
            _ if self.crds.namespaces.contains(&Key::cluster(namespace)) => AllowedActions::None,
            _ => AllowedActions::Release,
        }
    }
}

/// What may be done about the load balancers of a namespace.
#[derive(Clone, Copy)]
pub(super) enum AllowedActions<'a> {
    /// Whatever this policy asks may be done.
    Full(&'a Policy),
    /// The namespace is going or gone: release what is no longer used.
    Release,
    /// Nothing may be changed or released.
    None,
}

impl AllowedActions<'_> {
    /// Whether what has no LoadBalancer is known to be unwanted.
    pub(super) fn may_release(self) -> bool {
        match self {
            Self::Full(policy) => !policy.unconfirmed,
            Self::Release => true,
            Self::None => false,
        }
    }
}

/// The Accepted verdict on an object: the first remark that refuses it, or else all that say what is left out.
pub(super) fn summarise(remarks: impl IntoIterator<Item = Verdict>) -> Verdict {
    let join = |first: Verdict, next: Verdict| match (first.holds, next.holds) {
        (false, _) => first,
        (true, false) => next,
        (true, true) => Verdict { message: format!("{}; {}", first.message, next.message), ..first },
    };
    remarks.into_iter().reduce(join).unwrap_or_else(|| Verdict::yes(Reason::Accepted, ""))
}

/// The digest of the JSON of `value`.
pub(super) fn hash(value: &impl Serialize) -> String {
    Digest::of(json!(value).to_string()).to_string()
}

/// The metadata of a new object that has these labels.
pub(super) fn labelled(labels: BTreeMap<String, String>) -> ObjectMeta {
    ObjectMeta { labels: Some(labels), ..Default::default() }
}

/// The revision of a cached object and the hash that it was applied with, for [`Reconciler::ensure`].
pub(super) fn found<T>(entry: Option<&Entry<T>>, hash: fn(&T) -> &str) -> Option<(&Revision, &str)> {
    entry.map(|entry| (&entry.revision, hash(entry)))
}

/// A number of items, as a status field holds it.
pub(super) fn count(items: usize) -> u32 {
    u32::try_from(items).unwrap_or(u32::MAX)
}
