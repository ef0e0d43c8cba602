//! Writes the one Secret from which the connectors read all password files.

use std::collections::BTreeMap;

use fairlead_runtime::{Key, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::source::Source;
use crate::cache::{self, Part, Watched};
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::fitted;

pub(super) const JOB: Job = Job::new("password-secret", run);

/// The room for all files. The API server takes a Secret of 1 MiB.
pub(super) const TOTAL_BYTES: usize = 900 << 10;
/// What a file takes besides its text: its name, which the Secret has again in `managedFields`.
const NAME_BYTES: usize = 140;

/// The text of each file, by its name.
type Files<'a> = BTreeMap<&'a str, &'a str>;

/// The Secret's data. It has no `Debug`, to keep the hashes out of logs.
#[derive(PartialEq)]
pub(super) struct Stored(BTreeMap<String, String>);

impl Watched for Stored {
    const SOURCE: cache::Source = cache::Source::built_in("", "Secret", "secrets", Part::PasswordSecret);
    type Wire = Secret;

    fn of(secret: Secret) -> Self {
        let data = secret.data.into_iter().flatten();
        Self(data.map(|(name, text)| (name, String::from_utf8_lossy(&text.0).into())).collect())
    }

    /// Its reader writes to it, and so needs each new version.
    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }
}

impl Stored {
    /// The source of each file that the agent can have written.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.0.iter().filter_map(|(name, text)| source_of(name, text))
    }
}

fn source_of(name: &str, text: &str) -> Option<Source> {
    Source::of_file(text).filter(|source| source.file_name() == name)
}

/// What the connectors should have under one name.
#[derive(PartialEq)]
struct Prepared {
    name: String,
    /// `None` if the file must go.
    text: Option<String>,
}

impl Fact for Prepared {
    const JOB: Option<Job> = Some(JOB);
}

/// Why the connectors do not have a file as it was prepared.
#[derive(PartialEq)]
pub(super) enum Uncopied {
    /// The other files leave no room for the file.
    NoRoom,
    /// The connectors lack the file, since the Secret cannot be written for this cause.
    Missing(String),
    /// The connectors have an earlier version, since the Secret cannot be written for this cause.
    Outdated(String),
}

impl Fact for Uncopied {}

/// Has a file stored with this text, or removed. A job can say this of only one file.
pub(super) fn set(cx: &JobContext, name: String, text: Option<String>) {
    let options = cx.options();
    cx.out.publish(&Key::new(&*options.pod.namespace, &*options.tunnel.password_secret), Prepared { name, text });
}

/// Why the connectors do not have the file of this name as it was prepared, if they do not.
pub(super) fn uncopied<'a>(cx: &Reader<'a>, name: &str) -> Option<&'a Uncopied> {
    cx.facts(&Key::new("", name)).next()
}

fn run(cx: &JobContext, key: &Key) {
    let existing = cx.get::<Stored>(key);
    let stored: Files = existing.iter().flat_map(|it| &it.value.0).map(|(name, text)| (&**name, &**text)).collect();
    // A file stays until its own job says otherwise, since that job may still be waiting for the source.
    let mut files = stored.clone();
    files.retain(|name, text| source_of(name, text).is_some());
    for Prepared { name, text } in cx.facts(key) {
        match text {
            Some(text) => files.insert(name, text),
            None => files.remove(name.as_str()),
        };
    }
    for name in without_room(&files, &stored) {
        files.remove(name);
        cx.out.publish(&Key::new("", name), Uncopied::NoRoom);
    }
    if files == stored {
        return;
    }
    let data = files.iter().map(|(name, text)| (name.to_string(), ByteString(text.as_bytes().into())));
    let data: BTreeMap<_, _> = data.collect();
    let write = match existing {
        Some(existing) => Write::replace::<Secret>(key, &existing.revision, vec![("/data", json!(data))]),
        None => Write::create::<Secret>(key, Secret { data: Some(data), ..Secret::default() }),
    };
    let Some(cause) = cx.write_or_explain::<Stored>(write).map(fitted) else { return };
    for (name, text) in files {
        match stored.get(name) {
            Some(old) if *old == text => {}
            Some(_) => cx.out.publish(&Key::new("", name), Uncopied::Outdated(cause.clone())),
            None => cx.out.publish(&Key::new("", name), Uncopied::Missing(cause.clone())),
        }
    }
}

/// The files that do not fit. Each stored file keeps the room that it has, and the rest goes first to those that ask
/// for the least. A file that outgrows its room goes, since its earlier version may have passwords that were taken back.
fn without_room<'a>(files: &Files<'a>, stored: &Files) -> Vec<&'a str> {
    let size = |text: &str| text.len() + NAME_BYTES;
    let claim = |(name, text): (&&'a str, &&str)| {
        let held = stored.get(name).map_or(0, |old| size(old).min(size(text)));
        (size(text) - held, held, *name)
    };
    let mut claims: Vec<_> = files.iter().map(claim).collect();
    claims.sort_unstable();
    let mut used: usize = claims.iter().map(|(_, held, _)| held).sum();
    let mut refused = Vec::new();
    for (growth, held, name) in claims {
        if growth == 0 || used + growth <= TOTAL_BYTES {
            used += growth;
        } else {
            used -= held;
            refused.push(name);
        }
    }
    refused
}
