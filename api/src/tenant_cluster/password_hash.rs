//! The password hashes that a connector checks. The agent passes on no others, and tells their owner why.

use std::fmt;
use std::ops::RangeInclusive;

/// The costs that a bcrypt hash may have. Each step doubles the time of a check, which others wait for.
pub const BCRYPT_COSTS: RangeInclusive<u32> = 4..=12;
/// The rounds that a SHA-256 or SHA-512 crypt hash may have.
pub const SHA_CRYPT_ROUNDS: RangeInclusive<u32> = 1_000..=100_000;
/// The length of an apr1 hash's salt, as `htpasswd` and `openssl passwd` choose it.
pub const APR1_SALT_BYTES: usize = 8;

/// How a password was hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashScheme {
    /// `$apr1$`, which `htpasswd` writes by default.
    Apr1,
    /// `$1$`, which `openssl passwd` writes by default.
    Md5Crypt,
    /// `$2a$`, `$2b$` or `$2y$`, from `htpasswd -B`.
    Bcrypt,
    /// `{SHA}`, from `htpasswd -s`.
    Sha1,
    /// `$5$` or `$6$`, from `htpasswd -2` or `htpasswd -5`.
    ShaCrypt,
}

/// Why no password is checked against some text. It is shown as a clause, which repeats nothing of that text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HashFault {
    /// There is no text.
    Empty,
    /// The text is no hash.
    PlainText,
    /// The text has the form of a DES crypt hash, from `htpasswd -d`.
    DesCrypt,
    /// The text names a scheme that is no [`HashScheme`].
    UnknownScheme,
    /// The text starts like a hash, and does not go on like one.
    Damaged,
    /// The salt of an apr1 hash is shorter than [`APR1_SALT_BYTES`].
    ShortSalt,
    /// The cost is above [`BCRYPT_COSTS`].
    HighCost,
    /// The rounds are above [`SHA_CRYPT_ROUNDS`].
    ManyRounds,
}

impl HashScheme {
    /// The scheme of a hash that is well formed, and cheap enough to check.
    pub fn of(hash: &str) -> Result<Self, HashFault> {
        if let Some(digest) = hash.strip_prefix("{SHA}") {
            let is_base64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
            let is_whole = digest.strip_suffix('=').is_some_and(|it| it.len() == 27 && it.chars().all(is_base64));
            return is_whole.then_some(Self::Sha1).ok_or(HashFault::Damaged);
        }
        match hash.split('$').collect::<Vec<_>>()[..] {
            [""] => Err(HashFault::Empty),
            ["", "apr1", salt, digest] if is_md5_crypt(salt, digest) => {
                (salt.len() == APR1_SALT_BYTES).then_some(Self::Apr1).ok_or(HashFault::ShortSalt)
            }
            ["", "1", salt, digest] if is_md5_crypt(salt, digest) => Ok(Self::Md5Crypt),
            ["", "2a" | "2b" | "2y", cost, rest] if cost.len() == 2 && is_bcrypt(rest) => {
                within(cost, BCRYPT_COSTS, HashFault::HighCost).map(|()| Self::Bcrypt)
            }
            ["", id @ ("5" | "6"), salt, digest] if is_sha_crypt(id, salt, digest) => Ok(Self::ShaCrypt),
            ["", id @ ("5" | "6"), rounds, salt, digest] if is_sha_crypt(id, salt, digest) => {
                let rounds = rounds.strip_prefix("rounds=").ok_or(HashFault::Damaged)?;
                within(rounds, SHA_CRYPT_ROUNDS, HashFault::ManyRounds).map(|()| Self::ShaCrypt)
            }
            ["", "apr1" | "1" | "2a" | "2b" | "2y" | "5" | "6", ..] => Err(HashFault::Damaged),
            ["", _, _, ..] => Err(HashFault::UnknownScheme),
            _ if hash.starts_with('{') && hash.contains('}') => Err(HashFault::UnknownScheme),
            _ if is_encoded(hash, 13..=13) => Err(HashFault::DesCrypt),
            _ => Err(HashFault::PlainText),
        }
    }
}

/// Whether `text` has one of these lengths, in the alphabet of crypt(3).
fn is_encoded(text: &str, lengths: RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '/')
}

fn is_md5_crypt(salt: &str, digest: &str) -> bool {
    salt.len() <= APR1_SALT_BYTES && salt.chars().all(|c| c.is_ascii_graphic()) && is_encoded(digest, 22..=22)
}

/// The last character of the salt has four unused bits, and that of the digest two. All of those must be zero.
fn is_bcrypt(rest: &str) -> bool {
    is_encoded(rest, 53..=53)
        && rest[..22].ends_with(['.', 'O', 'e', 'u'])
        && rest.ends_with(|c| ".CGKOSWaeimquy26".contains(c))
}

fn is_sha_crypt(id: &str, salt: &str, digest: &str) -> bool {
    let length = if id == "5" { 43 } else { 86 };
    is_encoded(salt, 1..=16) && is_encoded(digest, length..=length)
}

fn within(number: &str, allowed: RangeInclusive<u32>, above: HashFault) -> Result<(), HashFault> {
    match number.parse::<u32>().ok().filter(|_| !number.starts_with('+')) {
        Some(number) if allowed.contains(&number) => Ok(()),
        Some(number) if number > *allowed.end() => Err(above),
        _ => Err(HashFault::Damaged),
    }
}

impl fmt::Display for HashFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the hash is missing"),
            Self::PlainText => f.write_str("the password is plain text, or a shell has expanded the $ in its hash"),
            Self::DesCrypt => f.write_str("the password is plain text or a DES crypt hash, which are both unsafe"),
            Self::UnknownScheme => f.write_str("the hash is none of bcrypt, apr1, {SHA}, $1$, $5$ and $6$"),
            Self::Damaged => f.write_str("the hash is cut short or has been altered"),
            Self::ShortSalt => write!(f, "the salt of the apr1 hash has fewer than {APR1_SALT_BYTES} characters"),
            Self::HighCost => write!(f, "the cost of the bcrypt hash is above {}", BCRYPT_COSTS.end()),
            Self::ManyRounds => write!(f, "the hash has more than {} rounds", SHA_CRYPT_ROUNDS.end()),
        }
    }
}
