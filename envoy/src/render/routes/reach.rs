//! Which paths a match takes, as far as the order of guards depends on that.

use std::collections::BTreeSet;

use fairlead_proto::TextMatch;
use fairlead_proto::text_match::Mode;

use super::expression::Beginnings;
use super::spellings;

/// The depth of an exact path, which is more specific than any other.
pub const EXACT: usize = usize::MAX;

/// The depth of a guard that only exact paths are known to be more specific than, such as `.*\.php`.
pub const UNKNOWN: usize = EXACT - 1;

/// Which paths a match takes, in their plain spelling.
#[derive(Debug)]
pub struct Reach {
    /// What all the paths start with, with no final slash.
    pub stem: Box<str>,
    /// How many characters of a path the match asks for at least.
    pub depth: usize,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// An exact path, or a prefix of whole segments.
    Segments,
    /// A prefix whose guard covers the paths that only start with it.
    StringPrefix,
    /// A regular expression that takes all below paths of one length, as `/(api|app)/.*` does.
    OpenEnded,
    /// Any other regular expression.
    Selective,
}

impl Reach {
    pub fn new(path: Option<&TextMatch>, string_prefix: bool) -> Self {
        let trimmed = |text: &str| Box::<str>::from(spellings::plain(text).trim_end_matches('/'));
        let Some(path) = path else { return Self { stem: "".into(), depth: 0, kind: Kind::Segments } };
        if path.mode() != Mode::Regex {
            let (stem, exact) = (trimmed(&path.value), path.mode() == Mode::Exact);
            let kind = if string_prefix && !exact { Kind::StringPrefix } else { Kind::Segments };
            return Self { depth: if exact { EXACT } else { stem.len() }, stem, kind };
        }
        let beginnings = Beginnings::of(&path.value);
        let depths: BTreeSet<_> = beginnings.texts.iter().map(|text| trimmed(text).len()).collect();
        Self {
            stem: trimmed(beginnings.stem()),
            depth: depths.first().copied().unwrap_or(0),
            kind: if beginnings.open_ended && depths.len() == 1 { Kind::OpenEnded } else { Kind::Selective },
        }
    }

    /// Where the barrier of a guard with this reach stands.
    pub fn barrier_depth(&self) -> usize {
        if self.is_selective() { UNKNOWN } else { self.depth }
    }

    /// Whether it is a regular expression that takes only some of the paths below its stem.
    pub fn is_selective(&self) -> bool {
        self.kind == Kind::Selective
    }

    pub fn is_expression(&self) -> bool {
        matches!(self.kind, Kind::OpenEnded | Kind::Selective)
    }

    /// Whether `stem` starts with this reach's stem, as the stem of every guarded path does.
    pub fn contains(&self, stem: &str) -> bool {
        let rest = stem.strip_prefix(&*self.stem);
        rest.is_some_and(|rest| self.kind != Kind::Segments || rest.is_empty() || rest.starts_with(['/', '.']))
    }

    pub fn overlaps(&self, guard: &Self) -> bool {
        guard.contains(&self.stem) || (self.is_expression() && guard.stem.starts_with(&*self.stem))
    }
}
