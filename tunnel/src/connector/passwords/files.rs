//! The password files, from the connector's own watch of the Secret that the agent writes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_runtime::{Event, Store};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;

use super::hash::Hash;

/// A keyed digest of a user's line and a password. It says nothing of the password outside this process.
pub(super) type Fingerprint = [u8; 32];

/// One line of a password file. A changed line is a new `User`, so nothing remembered of the old line holds for it.
pub(super) struct User {
    pub hash: Hash,
    /// The password that last matched. Each user has room for one, so no flood can push it out.
    pub accepted: Mutex<Option<Fingerprint>>,
}

/// The users of one file, by name.
pub(super) type File = BTreeMap<Box<str>, Arc<User>>;

/// The password files. Each key of the Secret names a file, whose lines are `USER:HASH`.
#[derive(Default)]
pub struct PasswordFiles {
    /// Whether the Secret exists.
    secret: Store<()>,
    is_listed: bool,
    files: HashMap<String, File>,
}

impl PasswordFiles {
    /// Takes in an event about the Secret. Without the Secret there are no files, so no password is accepted.
    pub fn apply(&mut self, event: Event<Secret>) {
        self.is_listed |= matches!(event, Event::Listed(_));
        let event = event.map(|secret| {
            let files = secret.data.into_iter().flatten().map(|(name, text)| {
                let file = read(&String::from_utf8_lossy(&text.0), self.files.get(&name));
                (name, file)
            });
            self.files = files.collect();
        });
        self.secret.apply(event);
        if self.secret.iter().next().is_none() {
            self.files.clear();
        }
    }

    /// Whether the Secret has been listed. Until then, its absence means nothing.
    pub(in crate::connector) fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub(in crate::connector) fn count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn get(&self, name: &str) -> Option<&File> {
        self.files.get(name)
    }
}

/// Reads a file, and keeps each user of its `old` version whose line is unchanged.
fn read(text: &str, old: Option<&File>) -> File {
    let user = |line: &str| {
        let (name, hash) = line.split_once(':')?;
        let hash = Hash::parse(hash)?;
        let unchanged = old.and_then(|old| old.get(name)).filter(|user| user.hash == hash).cloned();
        Some((name.into(), unchanged.unwrap_or_else(|| Arc::new(User { hash, accepted: Mutex::default() }))))
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(user).collect()
}
