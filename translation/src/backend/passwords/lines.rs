//! Reads users and their hashes from text as people save it, and says why it leaves some out.
//!
//! No message repeats any of the text, since any part of a line that cannot be read may be a password.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use fairlead_api::tenant_cluster::{HashFault, HashScheme};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The users of a Secret. It has no `Debug`, to keep the hashes out of logs.
#[derive(Default)]
pub(super) struct Users {
    /// The hash on each user's first line, or `None` if that cannot be used.
    hashes: BTreeMap<String, Option<String>>,
    /// The numbers of the lines, or the keys, that are left out for each cause.
    pub left_out: BTreeMap<Fault, Vec<String>>,
}

/// Why a line or a key is left out. It is shown as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Encoding,
    NoUser,
    WholeFile,
    Hash(HashFault),
    Repeated,
}

impl Users {
    /// Reads the lines that `htpasswd` writes. As in nginx, only the first line of a user counts.
    pub fn of_lines(text: &str) -> Self {
        let mut users = Self::default();
        if text.contains('\0') {
            users.leave_out("1", Fault::Encoding);
            return users;
        }
        let decoded = decoded(text).filter(|decoded| decoded.contains(':'));
        let text = decoded.as_deref().unwrap_or(text).replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.split(['\n', '\r']).map(trimmed)) {
            match line.split_once(':') {
                _ if line.is_empty() || line.starts_with('#') => {}
                Some((user, _)) if user.contains(char::REPLACEMENT_CHARACTER) => {
                    users.leave_out(number, Fault::Encoding)
                }
                Some((user, rest)) if !user.is_empty() => users.add(number, user.trim_end(), hash(rest)),
                _ => users.leave_out(number, Fault::NoUser),
            }
        }
        users
    }

    /// Reads a Secret's data in which each key is a user, and its value that user's hash or whole line.
    pub fn of_map<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut users = Self::default();
        for (user, value) in entries {
            let read = |value: &str| {
                let value = trimmed(value);
                hash(value.strip_prefix(user).and_then(|rest| rest.strip_prefix(':')).unwrap_or(value))
            };
            let found = read(value).or_else(|fault| match decoded(value).map(|decoded| read(&decoded)) {
                Some(Ok(hash)) => Ok(hash),
                _ if value.contains('\0') => Err(Fault::Encoding),
                _ if Self::of_lines(value).usable().next().is_some() => Err(Fault::WholeFile),
                _ => Err(fault),
            });
            users.add(user, user, found);
        }
        users
    }

    /// Each user that can sign in, with the hash, in order of their names.
    pub fn usable(&self) -> impl Iterator<Item = (&str, &str)> {
        self.hashes.iter().filter_map(|(user, hash)| Some((user.as_str(), hash.as_deref()?)))
    }

    fn add(&mut self, place: impl ToString, user: &str, hash: Result<String, Fault>) {
        let fault = match self.hashes.entry(user.to_owned()) {
            Entry::Occupied(first) if hash.is_ok() && first.get().as_ref() == hash.as_ref().ok() => None,
            Entry::Occupied(_) => Some(Fault::Repeated),
            Entry::Vacant(vacant) => {
                vacant.insert(hash.clone().ok());
                hash.err()
            }
        };
        if let Some(fault) = fault {
            self.leave_out(place, fault);
        }
    }

    fn leave_out(&mut self, place: impl ToString, fault: Fault) {
        self.left_out.entry(fault).or_default().push(place.to_string());
    }
}

/// A line without what an editor or a shell has put around it. Joining files leaves a byte order mark on any line.
fn trimmed(line: &str) -> &str {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
    ['"', '\''].into_iter().find_map(|quote| line.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(line)
}

/// The hash in what follows a user's name, which may have a comment as a further field.
fn hash(fields: &str) -> Result<String, Fault> {
    let hash = fields.split(':').next().unwrap_or_default().trim();
    // Docker Compose and some templates need each `$` doubled, and such lines get copied.
    let hash = if hash.starts_with("$$") { Cow::Owned(hash.replace("$$", "$")) } else { Cow::Borrowed(hash) };
    HashScheme::of(&hash).map(|_| hash.into_owned()).map_err(Fault::Hash)
}

/// What `text` stands for, if it was encoded in base64 once more than a Secret needs.
fn decoded(text: &str) -> Option<String> {
    let joined: String = trimmed(text).split_whitespace().collect();
    String::from_utf8(STANDARD_NO_PAD.decode(joined.trim_end_matches('=')).ok()?).ok()
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Encoding => f.write_str("the text is not saved as UTF-8"),
            Self::NoUser => f.write_str("the text does not have the form USER:HASH"),
            Self::WholeFile => f.write_str("the value holds lines of htpasswd, but each key is read as one user"),
            Self::Hash(fault) => fault.fmt(f),
            Self::Repeated => f.write_str("an earlier line has the same user"),
        }
    }
}
