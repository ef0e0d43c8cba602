//! Keeps the objects, in place of an API server.

use fairlead_runtime::{Action, Event, Key, Revision, Write};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Driver, Error};
use crate::cache::{Content, ContentKind, Fetch, Part, Update};

impl Driver {
    /// Creates or replaces an object, and queues the work that follows. Its UID is `uid-` and the start of its name,
    /// unless it has one. An object that jobs cannot read is kept as unreadable, as a watch would keep it.
    pub fn put(&mut self, mut object: Value) -> Result<(), Error> {
        let kind = object["kind"].as_str().ok_or_else(|| Error::Malformed("it has no kind".into()))?.to_owned();
        let mut meta = ObjectMeta::deserialize(&object["metadata"])
            .map_err(|cause| Error::Malformed(format!("its metadata cannot be read: {cause}")))?;
        let key = Key::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default());
        let uid = || format!("uid-{}", key.name.chars().filter(|c| *c != '.').take(20).collect::<String>());
        self.version += 1;
        let stamp = json!({
            "uid": meta.uid.get_or_insert_with(uid),
            "resourceVersion": meta.resource_version.insert(self.version.to_string()),
        });
        merge(&mut object["metadata"], stamp);
        self.show(&kind, &key, Some((Revision::of(&meta), &object)));
        self.objects.insert((kind, key), object);
        Ok(())
    }

    /// Deletes an object, queues the work that follows, and returns the object if there was one.
    pub fn remove(&mut self, kind: &str, key: &Key) -> Option<Value> {
        let object = self.objects.remove(&(kind.to_owned(), key.clone()))?;
        self.show(kind, key, None);
        Some(object)
    }

    /// Carries out a write, whatever its precondition. A patch of an object that does not exist does nothing.
    pub fn carry_out(&mut self, Write { target, action, .. }: Write) -> Result<(), Error> {
        let kind = &*target.kind.name;
        let object = match (action, self.objects.get(&(kind.to_owned(), target.key.clone())).cloned()) {
            (Action::Create(object) | Action::Apply(object), None) | (Action::Update(object), Some(_)) => object,
            (Action::Apply(patch) | Action::Merge(patch) | Action::Strategic(patch), Some(mut object)) => {
                merge(&mut object, patch);
                object
            }
            (Action::Replace(_, fields), Some(mut object)) => {
                for (pointer, value) in fields {
                    *pointer.split('/').skip(1).fold(&mut object, field) = value;
                }
                object
            }
            (Action::Delete(_), Some(_)) => {
                self.remove(kind, &target.key);
                return Ok(());
            }
            (Action::Create(_), Some(_)) | (_, None) => return Ok(()),
        };
        self.put(object)
    }

    /// Why jobs cannot read an object, if they cannot.
    pub fn unreadable(&self, object: &Value) -> Option<String> {
        let text = object.to_string();
        let mut watches = self.registry.kinds.iter().filter(|watched| object["kind"] == watched.source.kind);
        let cause = watches.find_map(|watched| (watched.read)(&text).err())?;
        // The place is one in a text that the caller has never seen.
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        Some(cause.to_string().trim_end_matches(&place).to_owned())
    }

    /// Tells each watch that covers an object about its new version, or that it is gone.
    fn show(&mut self, kind: &str, key: &Key, object: Option<(Revision, &Value)>) {
        let is_own = *key.namespace == *self.options.pod.namespace;
        let covers = |part| match part {
            Part::Own(name) => is_own && *key.name == *name,
            Part::TransportRecord => is_own && *key.name == *self.options.tunnel.transport_config_map,
            Part::PasswordSecret => is_own && *key.name == *self.options.tunnel.password_secret,
            Part::All | Part::Metadata | Part::OwnNamespace | Part::Labelled(_) => true,
        };
        let object = object.map(|(revision, object)| (revision, object.to_string()));
        let mut updates = Vec::new();
        for watched in self.registry.kinds.iter().filter(|it| it.source.kind == kind && covers(it.source.part)) {
            let event = match object.as_ref().map(|(revision, text)| (revision.clone(), (watched.read)(text))) {
                Some((revision, Ok(value))) => Event::Put(key.clone(), revision, value),
                Some((revision, Err(cause))) => Event::Unreadable(key.clone(), revision, cause.to_string()),
                None => Event::Gone(key.clone()),
            };
            updates.push(Update::Objects(watched.id, event));
        }
        updates.into_iter().for_each(|update| self.apply(update));
    }

    /// The data of a Secret or a ConfigMap. One that cannot be read has none.
    pub(super) fn content(&self, Fetch { holder, key, .. }: &Fetch) -> Content {
        let object = self.objects.get(&(format!("{holder:?}"), key.clone())).unwrap_or(&Value::Null);
        let content = match holder {
            ContentKind::Secret => Secret::deserialize(object).map(Content::from),
            ContentKind::ConfigMap => ConfigMap::deserialize(object).map(Content::from),
        };
        content.unwrap_or_default()
    }
}

/// A field of `parent`, which becomes an object if it is anything else.
fn field<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[name]
}

/// Applies a JSON merge patch.
fn merge(object: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *object = patch };
    for (name, value) in fields {
        match (value, object.as_object_mut()) {
            (Value::Null, Some(present)) => drop(present.remove(&name)),
            (Value::Null, None) => {}
            (value, _) => merge(field(object, &name), value),
        }
    }
}
