//! What an Ingress's path matches, and what it is rewritten to.

use std::fmt::Write as _;

use fairlead_proto::text_match::Mode;
use fairlead_proto::{PathChange, TextMatch, validate};

use crate::notice::quoted;

/// Where an ACME server asks for its proof.
const CHALLENGES: &str = "/.well-known/acme-challenge/";
const SPECIAL: [char; 13] = ['\\', '^', '$', '*', '+', '?', '(', ')', '[', ']', '{', '}', '|'];

/// Endings by which a regular expression only says "and all below", each with the end of a rewrite target that appends
/// that rest. As prefixes they keep their place among the host's other paths, and can be rewritten.
const IDIOMS: [(&str, &str); 9] = [
    ("(/|$)(.*)", "/$2"),
    ("(?:/|$)(.*)", "/$1"),
    ("/?(.*)", "/$1"),
    ("/(.*)", "/$1"),
    ("/(.+)", "/$1"),
    ("(/.*)", "$1"),
    ("(/.*)?", "$1"),
    ("/.*", ""),
    ("/*", ""),
];

/// A path of an Ingress.
#[derive(Debug, PartialEq)]
pub(super) struct Path {
    pub matches: TextMatch,
    /// Whether nginx would also match the path in the middle of a segment, as `/admin` in `/admin.php`.
    pub open_ended: bool,
    /// The end of a rewrite target that stands for the rest of the request's path. Empty: there is none.
    rest: &'static str,
}

impl Path {
    /// Reads a path. The error is the cause and the remedy.
    pub fn read(text: &str, path_type: &str, use_regex: bool) -> Result<Self, String> {
        let plain = |mode: Mode, text: &str, rest, open_ended: bool| {
            let value = if mode == Mode::Prefix { prefix(text) } else { encoded(text) };
            validate::path(&value).map_err(|cause| cause.to_string())?;
            Ok(Self { open_ended: open_ended && value != "/", matches: TextMatch { mode: mode.into(), value }, rest })
        };
        // An exact match precedes every other, so that no neighbour's regular expression takes a challenge.
        if path_type == "Exact" || is_challenge(text) {
            return plain(Mode::Exact, text, "", false);
        }
        // One Ingress turns nginx's regular expressions on for its whole host, so others rely on them without asking.
        let evident = ["(", ".*", "/*"].iter().any(|sign| text.contains(sign));
        let use_regex = use_regex || (path_type == "ImplementationSpecific" && evident);
        let is_literal = |text: &str| !text.contains(SPECIAL);
        let idiom = |(ending, rest): &(&str, &'static str)| {
            let stem = text.strip_suffix('$').unwrap_or(text).strip_suffix(ending)?;
            let open_ended = *ending == "/?(.*)" || (["(/.*)?", "/*"].contains(ending) && !text.ends_with('$'));
            is_literal(stem).then_some((stem, *rest, open_ended))
        };
        let open_ended = (use_regex || path_type == "ImplementationSpecific") && !text.ends_with('/');
        match IDIOMS.iter().find_map(idiom) {
            Some((stem, rest, open_ended)) if use_regex => plain(Mode::Prefix, stem, rest, open_ended),
            _ if !use_regex || is_literal(text) => plain(Mode::Prefix, text, "", open_ended),
            _ => {
                // nginx ignores case, and anchors only the start.
                let value = format!("(?i)(?:{text}).*");
                validate::regex(text).and_then(|()| validate::regex(&value)).map_err(|cause| cause.to_string())?;
                Ok(Self { matches: TextMatch { mode: Mode::Regex.into(), value }, open_ended: false, rest: "" })
            }
        }
    }

    /// A prefix of all that an unreadable path may have been meant to match.
    pub fn around(text: &str) -> Self {
        let literal = text.split(|c: char| SPECIAL.contains(&c) || ".#".contains(c)).next().unwrap_or_default();
        // A quantifier makes the last character optional.
        let optional = text[literal.len()..].starts_with(['?', '*', '{']);
        let literal = if optional { literal.trim_end_matches('/') } else { literal };
        let parent = literal.rsplit_once('/').filter(|_| !text.contains('|')).map_or("", |(parent, _)| parent);
        let value = Some(prefix(parent)).filter(|value| validate::path(value).is_ok()).unwrap_or_else(|| "/".into());
        Self { matches: TextMatch { mode: Mode::Prefix.into(), value }, open_ended: false, rest: "" }
    }

    /// What the path takes of its host, as two Ingresses' paths are compared.
    pub fn claim(&self) -> String {
        claim(&self.matches)
    }

    /// What `rewrite-target` makes of the path. The error is the cause and the remedy.
    pub fn rewrite(&self, target: &str) -> Result<PathChange, String> {
        let stem = target.strip_suffix(self.rest).filter(|_| !self.rest.is_empty());
        let change = match stem {
            Some(stem) => PathChange { value: prefix(stem), prefix: true },
            None => PathChange { value: encoded(target), prefix: false },
        };
        if change.value.contains('$') {
            return Err(format!(
                "rewrite-target {} can only replace the whole path, or a prefix, as /new/$2 does for /old(/|$)(.*)",
                quoted(target)
            ));
        }
        validate::path(&change.value).map(|()| change).map_err(|cause| format!("in rewrite-target, {cause}"))
    }
}

pub(super) fn claim(matches: &TextMatch) -> String {
    format!("{:?} {}", matches.mode(), matches.value)
}

/// Whether a path may rely on another Ingress to turn on nginx's regular expressions. Read as plain text, it would
/// match nothing, and its guard would have no effect.
pub(super) fn may_be_regex(text: &str, path_type: &str) -> bool {
    let has_operator = text.contains(['[', '\\', '|', '?']) || text.contains(".+") || text.ends_with('$');
    path_type == "ImplementationSpecific" && has_operator
}

/// Whether `text` is the path of one ACME challenge.
pub(super) fn is_challenge(text: &str) -> bool {
    let is_token =
        |token: &str| !token.is_empty() && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    text.strip_prefix(CHALLENGES).is_some_and(is_token)
}

/// Whether the path `text` matches nothing but ACME challenges.
pub(super) fn is_for_challenges(text: &str) -> bool {
    is_challenge(text) || text.trim_end_matches('/') == CHALLENGES.trim_end_matches('/')
}

fn prefix(text: &str) -> String {
    Some(encoded(text.trim_end_matches('/'))).filter(|value| !value.is_empty()).unwrap_or_else(|| "/".into())
}

/// `text` as a client sends it.
fn encoded(text: &str) -> String {
    text.bytes().fold(String::new(), |mut out, byte| {
        let _ = if byte.is_ascii_graphic() { out.write_char(byte.into()) } else { write!(out, "%{byte:02X}") };
        out
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, use_regex: bool) -> String {
        let Path { matches, .. } = Path::read(text, "ImplementationSpecific", use_regex).unwrap();
        format!("{:?} {}", matches.mode(), matches.value)
    }

    #[test]
    fn a_path_is_a_regular_expression_only_if_it_must_be() {
        assert_eq!(read("", false), "Prefix /");
        assert_eq!(read("/caf\u{e9} bar//", false), "Prefix /caf%C3%A9%20bar");
        assert_eq!(read("/$a+", false), "Prefix /$a+");
        assert_eq!(read("/a/*", false), "Prefix /a");
        assert_eq!(read("/v1.0/a", true), "Prefix /v1.0/a");
        assert_eq!(read("/api(/|$)(.*)", true), "Prefix /api");
        assert_eq!(read("/?(.*)", true), "Prefix /");
        assert_eq!(read("/v[12]/(.*)", true), "Regex (?i)(?:/v[12]/(.*)).*");
        assert_eq!(read("/.well-known/acme-challenge/a_B-1", true), "Exact /.well-known/acme-challenge/a_B-1");
        for bad in ["/(?!admin)", "/a)|(b"] {
            assert!(Path::read(bad, "Prefix", true).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_path_is_open_ended_where_nginx_matches_within_a_segment() {
        for (text, path_type, use_regex, expected) in [
            ("/admin", "ImplementationSpecific", false, true),
            ("/admin/", "ImplementationSpecific", false, false),
            ("/admin", "Prefix", false, false),
            ("/admin", "Exact", false, false),
            ("/admin", "Prefix", true, true),
            ("/?(.*)", "Prefix", true, false),
            ("/admin/?(.*)", "Prefix", true, true),
            ("/admin(/.*)?", "Prefix", true, true),
            ("/admin(/.*)?$", "Prefix", true, false),
            ("/admin(/|$)(.*)", "Prefix", true, false),
        ] {
            assert_eq!(Path::read(text, path_type, use_regex).unwrap().open_ended, expected, "{path_type} {text}");
        }
    }

    #[test]
    fn a_rewrite_replaces_the_prefix_or_the_whole_path_or_is_refused() {
        let rewrite = |path, target| {
            Path::read(path, "Prefix", true).unwrap().rewrite(target).ok().map(|change| (change.value, change.prefix))
        };
        assert_eq!(rewrite("/api(/|$)(.*)", "/$2"), Some(("/".into(), true)));
        assert_eq!(rewrite("/(.*)", "/v2/$1"), Some(("/v2".into(), true)));
        assert_eq!(rewrite("/api", "/"), Some(("/".into(), false)));
        for (path, target) in [("/api(/|$)(.*)", "/$1"), ("/(a|b)/(.*)", "/$2"), ("/a", "/b?c=d"), ("/a", "b")] {
            assert_eq!(rewrite(path, target), None, "{path} {target}");
        }
    }

    #[test]
    fn an_unreadable_path_lies_within_what_is_closed_for_it() {
        for (path, closed) in
            [("/a/b/(?!c)", "/a/b"), ("/a/bc?(?!d)", "/a"), ("/a/(?!b)|/c", "/"), ("/a/b/?(?!c)", "/a")]
        {
            assert_eq!(Path::around(path).matches.value, closed, "{path}");
        }
    }
}
