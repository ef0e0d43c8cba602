//! Turns a user's Secret into the file that the connectors get.

use std::fmt::Write;

use fairlead_proto::{Reason, names};
use fairlead_runtime::Key;

use super::lines::Users;
use crate::cache::ContentKind;
use crate::engine::Reader;
use crate::notice::Notice;

/// The key that holds the lines of `htpasswd`.
const AUTH: &str = "auth";
/// The largest file, without its comments. That is about 1,800 users with bcrypt.
const FILE_BYTES: usize = 128 << 10;
/// How many causes a message names, and how many lines or keys for each.
const LISTED: usize = 3;

/// How a Secret holds its passwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// The key `auth` holds the lines of `htpasswd`.
    Htpasswd,
    /// Each key is a user, and its value the hash.
    Map,
}

impl Format {
    fn as_str(self) -> &'static str {
        match self {
            Self::Htpasswd => "htpasswd",
            Self::Map => "map",
        }
    }
}

/// What a password file is made from.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub secret: Key,
    pub format: Format,
}

/// A password file for the connectors. It has no `Debug`, to keep the hashes out of logs.
pub(super) struct File {
    /// A comment that names the source, and then `USER:HASH` for each user.
    pub text: String,
    /// Which lines or keys of the source are left out, if any are.
    pub left_out: Option<Notice>,
}

impl Source {
    /// The source that the first line of a file names.
    pub fn of_file(text: &str) -> Option<Self> {
        let (secret, format) = text.lines().next()?.strip_prefix("# ")?.split_once(' ')?;
        let format = [Format::Htpasswd, Format::Map].into_iter().find(|known| known.as_str() == format)?;
        Some(Self { secret: Key::parse(secret), format })
    }

    /// A key that no other source has.
    pub fn key(&self) -> Key {
        self.secret.sibling(format!("{}/{}", self.secret.name, self.format.as_str()))
    }

    /// The name under which the connectors have the file.
    pub fn file_name(&self) -> String {
        names::hashed(&self.secret.to_string(), &format!("Secret/{}", self.key()))
    }

    /// The file, or why the Secret gives none.
    pub fn read(&self, cx: &Reader) -> Result<File, Notice> {
        let (secret, remedy) = (&self.secret, || self.remedy());
        let invalid = |message| Err(Notice::warning(Reason::InvalidPasswordFile, message));
        let Some(content) = cx.content(ContentKind::Secret, secret) else {
            return invalid(format!(
                "The Secret {secret}, which should hold the passwords, does not exist. {}",
                remedy()
            ));
        };
        let users = match (self.format, content.text(AUTH)) {
            (Format::Map, _) => Users::of_map(content.entries()),
            (Format::Htpasswd, Some(text)) => Users::of_lines(text),
            (Format::Htpasswd, None) => {
                let others: Vec<_> = content.entries().map(|(key, _)| key).filter(|key| *key != AUTH).collect();
                let others =
                    if others.is_empty() { String::new() } else { format!(", but has {}", listed("the key", &others)) };
                return invalid(format!(
                    "The Secret {secret} has no passwords in the key {AUTH}{others}. {}",
                    remedy()
                ));
            }
        };
        if users.usable().next().is_none() {
            return invalid(format!(
                "The Secret {secret} has no user who can sign in. {}{}",
                self.causes(&users),
                remedy()
            ));
        }
        let mut text = format!("# {secret} {}\n", self.format.as_str());
        for (user, hash) in users.usable() {
            writeln!(text, "{user}:{hash}").ok();
        }
        if text.len() > FILE_BYTES {
            return invalid(format!(
                "The users of the Secret {secret} take {} KiB, and one password file may take {} KiB. Remove users \
                 that are not needed, or divide them among Secrets for different routes.",
                text.len().div_ceil(1 << 10),
                FILE_BYTES >> 10
            ));
        }
        let left_out = (!users.left_out.is_empty()).then(|| {
            let message = format!(
                "Some passwords of the Secret {secret} are left out. {}Remove each of them, or replace its hash with \
                 one from `htpasswd -nB USER`.",
                self.causes(&users)
            );
            Notice::caution(Reason::InvalidPasswordFile, message)
        });
        Ok(File { text, left_out })
    }

    /// A sentence, with a space after it, for each of the first causes for which something is left out.
    fn causes(&self, users: &Users) -> String {
        let noun = match self.format {
            Format::Htpasswd => "line",
            Format::Map => "the key",
        };
        let causes = users.left_out.iter().take(LISTED);
        causes.map(|(fault, places)| format!("In {}, {fault}. ", listed(noun, places))).collect()
    }

    fn remedy(&self) -> String {
        let Key { namespace, name } = &self.secret;
        let (write, data) = match self.format {
            Format::Htpasswd => ("htpasswd -cB auth USER && ", "--from-file=auth"),
            Format::Map => ("", "--from-literal=USER=\"$(htpasswd -nB USER | cut -d: -f2)\""),
        };
        format!(
            "To write it with one user, run `{write}kubectl create secret generic {name} --namespace {namespace} {data} \
             --dry-run=client -o yaml | kubectl apply -f -`."
        )
    }
}

/// Such as `line 4` or `lines 1, 2, 5 and 7 more`.
fn listed(noun: &str, places: &[impl AsRef<str>]) -> String {
    let first: Vec<_> = places.iter().take(LISTED).map(AsRef::as_ref).collect();
    match places.len() {
        1 => format!("{noun} {}", first[0]),
        ..=LISTED => format!("{noun}s {}", first.join(", ")),
        all => format!("{noun}s {} and {} more", first.join(", "), all - LISTED),
    }
}
