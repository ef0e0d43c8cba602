//! Exports and imports.

mod exports;
mod forgeries;
mod imports;
mod selectors;
mod tunnel;

use std::time::Duration;

use fairlead_proto::hub_message::Body;
use fairlead_proto::{Peering, Welcome};
use fairlead_runtime::{Action, Write};
use serde_json::{Value, json};

use crate::rig::Rig;

fn join(rig: &mut Rig, tenant: &str, peers: &[&str], gateways: &[&str]) {
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    rig.connect();
    rig.hear(Body::Welcome(Welcome { tenant: tenant.into(), ..Default::default() }));
    rig.hear(Body::Peering(Peering { peers: owned(peers), import_proxies: owned(gateways) }));
}

/// Puts in what the agent writes until it is at rest, and returns what it wrote to.
fn store_writes(rig: &mut Rig) -> Vec<String> {
    let mut written = Vec::new();
    for _ in 0..20 {
        rig.written();
        if rig.writes().is_empty() {
            rig.advance(Duration::from_secs(1));
        }
        let mut writes: Vec<Write> = rig.writes().into_iter().cloned().collect();
        writes.sort_by_key(|write| write.target.clone());
        writes.dedup_by_key(|write| write.target.clone());
        if writes.is_empty() {
            return written;
        }
        written.extend(writes.iter().map(|write| write.target.to_string()));
        writes.into_iter().for_each(|write| store(rig, write));
    }
    panic!("the agent keeps writing: {:?}", rig.writes());
}

fn store(rig: &mut Rig, Write { target, action, .. }: Write) {
    let mut object = rig.objects.get(&(target.kind.name.to_string(), target.key.clone())).cloned().unwrap_or_default();
    match action {
        Action::Delete(_) => return rig.remove(&target.kind.name, &target.key.to_string()),
        Action::Create(body) => {
            assert!(object.is_null(), "{target} exists");
            object = body;
        }
        Action::Update(body) => object = body,
        Action::Apply(patch) | Action::Merge(patch) | Action::Strategic(patch) => merge(&mut object, patch),
        Action::Replace(_, fields) => {
            for (path, value) in fields {
                *path.split('/').skip(1).fold(&mut object, |parent, name| &mut parent[name]) = value;
            }
        }
    }
    rig.put(object);
}

fn merge(object: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *object = patch };
    if !object.is_object() {
        *object = json!({});
    }
    fields.into_iter().for_each(|(name, value)| merge(&mut object[name], value));
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
}

fn find<'a>(rig: &'a Rig, kind: &str, key: &str) -> Option<&'a Value> {
    rig.objects.get(&(kind.to_owned(), fairlead_runtime::Key::parse(key)))
}
