//! Which requests have which names.
//!
//! Envoy never builds a name. Each pattern of names becomes a condition on the header or the path that they come from.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{Case, FieldMatch, TextMatch};

use crate::{Length, Pattern, Segment};

/// Where a request's name is taken from. Headers are named in lower case.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Identifier {
    /// The whole value of this header is one segment.
    Token(String),
    /// The value of this header is a path, which ends at its first empty segment.
    Header(String),
    /// The first segments of the request's path.
    Path { segments: u32, consume: bool },
}

impl Identifier {
    pub fn length(&self) -> Length {
        match self {
            Self::Token(_) => Length::AtMostOne,
            Self::Header(_) => Length::Any,
            Self::Path { segments, .. } => Length::Exactly(*segments as usize),
        }
    }

    /// Whether a request can hold this segment, once Envoy has trimmed its headers and normalised its path.
    pub fn admits(&self, segment: &Segment) -> bool {
        let Some(text) = segment.as_str().filter(|text| !text.contains(char::is_control)) else { return false };
        let visible_but = |banned: &str| text.chars().all(|c| c.is_ascii_graphic() && !banned.contains(c));
        match self {
            Self::Token(header) if header == "host" => {
                text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c))
            }
            Self::Token(_) => text.trim() == text,
            Self::Header(_) => text.trim() == text && !text.contains('/'),
            Self::Path { .. } => visible_but("/\\?#") && text != "." && text != "..",
        }
    }

    /// How many segments a request loses on its way to a Service.
    pub fn consumed(&self) -> u32 {
        if let Self::Path { segments, consume: true } = self { *segments } else { 0 }
    }

    /// The condition for the requests whose names match `pattern`, among those that are not [nameless](Self::nameless).
    pub fn condition(&self, pattern: &Pattern) -> Case {
        match self {
            Self::Token(header) => match pattern.0.first() {
                Some(Some(token)) => on_header(header, Some(text(Mode::Exact, plain(token).into()))),
                _ => Case::default(),
            },
            Self::Header(header) => on_header(header, Some(starting_with(pattern))),
            Self::Path { .. } => Case { path: Some(starting_with(pattern)), ..Case::default() },
        }
    }

    /// The conditions for the requests whose name is the prefix alone: the header is absent, or empty.
    pub fn nameless(&self) -> Vec<Case> {
        match self {
            // Envoy refuses a request with no Host.
            Self::Token(header) | Self::Header(header) if header != "host" => {
                vec![on_header(header, None), on_header(header, Some(text(Mode::Exact, String::new())))]
            }
            _ => Vec::new(),
        }
    }
}

fn on_header(name: &str, value: Option<TextMatch>) -> Case {
    Case { headers: vec![FieldMatch { name: name.into(), value }], ..Case::default() }
}

/// Matches the paths that start with `pattern`. Only an open segment needs a regular expression, which is slow.
fn starting_with(pattern: &Pattern) -> TextMatch {
    if let Some(segments) = pattern.0.iter().map(|part| part.as_ref().map(plain)).collect::<Option<Vec<_>>>() {
        return text(Mode::Prefix, format!("/{}", segments.join("/")));
    }
    let part = |part: &Option<Segment>| part.as_ref().map_or_else(|| "[^/]+".into(), |segment| escaped(plain(segment)));
    text(Mode::Regex, format!("/{}(/.*)?", pattern.0.iter().map(part).collect::<Vec<_>>().join("/")))
}

fn escaped(text: &str) -> String {
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

/// The text of a segment. Patterns hold only admitted segments, which are all text.
fn plain(segment: &Segment) -> &str {
    segment.as_str().unwrap_or_default()
}

fn text(mode: Mode, value: String) -> TextMatch {
    TextMatch { mode: mode.into(), value }
}
