//! Names, and the patterns that stand for many of them.

use std::fmt;
use std::fmt::Write;
use std::sync::Arc;

/// One part of a name: any bytes, compared exactly. Cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment(Arc<[u8]>);

impl Segment {
    /// The segment with these bytes.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// The segment's text, unless it is not UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }

    /// Whether a table may hold this character without an escape.
    pub(super) fn is_plain(character: char) -> bool {
        character.is_ascii_alphanumeric() || "_:.#$%-".contains(character)
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&byte| match char::from(byte) {
            character if Self::is_plain(character) => f.write_char(character),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A name, such as `/svc/cart`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name(pub Vec<Segment>);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Pattern::from(self).fmt(f)
    }
}

/// The names that start with these segments, of which `None` stands for any one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(pub Vec<Option<Segment>>);

impl Pattern {
    /// What follows the pattern in `name`, if it matches.
    pub fn strip<'a>(&self, name: &'a Name) -> Option<&'a [Segment]> {
        let (start, rest) = name.0.split_at_checked(self.0.len())?;
        let fits = |(own, other): (&Option<Segment>, &Segment)| own.as_ref().is_none_or(|own| own == other);
        self.0.iter().zip(start).all(fits).then_some(rest)
    }

    /// Whether the pattern matches every name that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.0.iter().zip(&other.0).all(|(own, other)| own.is_none() || own == other)
    }

    /// Whether some name matches both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.is_none() || other.is_none() || own == other)
    }

    /// The pattern with `segment` at `index`, grown to that length if need be.
    pub(super) fn with(&self, index: usize, segment: Option<&Segment>) -> Self {
        let mut parts = self.0.clone();
        parts.resize(parts.len().max(index + 1), None);
        parts[index] = segment.cloned();
        Self(parts)
    }
}

impl From<&Name> for Pattern {
    fn from(name: &Name) -> Self {
        Self(name.0.iter().cloned().map(Some).collect())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_char('/');
        }
        self.0.iter().try_for_each(|part| match part {
            Some(segment) => write!(f, "/{segment}"),
            None => f.write_str("/*"),
        })
    }
}
