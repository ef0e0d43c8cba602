//! A location of a snippet that answers by itself, with `return` or `deny`.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{HeaderRewrites, Match, Rule, TextMatch, validate};

use super::Snippet;
use crate::annotations::{Guard, Parsed};
use crate::notice::quoted;
use crate::sources::ingress::access;
use crate::sources::ingress::paths::Path;

#[derive(Debug)]
pub(in crate::sources::ingress) struct Location {
    /// The location as its author has written it.
    pub text: String,
    /// The location's match and its answer.
    pub rule: Rule,
    /// Whether the location refuses its paths, so that no other spelling of them may reach a backend.
    pub refuses: bool,
}

impl Location {
    pub(super) fn new(pattern: &[&str], mut inner: Snippet) -> Parsed<Self> {
        let text = pattern.join(" ");
        // Such a location has no backend, so nginx too serves none of the clients that it allows.
        if inner.rule.status == 0 && !Guard::of_first_match(&inner.access).is_open() {
            inner.rule.status = access::FORBIDDEN;
        }
        let refuses = inner.refuses();
        let Snippet { mut rule, rewrites, locations, .. } = inner;
        if rule.status == 0 || !locations.is_empty() {
            return Err(format!("the location {} must have a return or a deny, and no other location", quoted(&text)));
        }
        let expression = |flags: &str, pattern: &str| {
            // Only an exact path goes before an expression that does not end in `.*`, as in nginx.
            let start = if pattern.starts_with('^') && !pattern.contains('|') { "" } else { ".*" };
            let value = format!("{flags}{start}(?:{pattern})[!-~]*");
            validate::regex(pattern).and_then(|()| validate::regex(&value)).map_err(|cause| cause.to_string())?;
            Parsed::Ok(TextMatch { mode: Mode::Regex.into(), value })
        };
        let path = match pattern {
            ["=", path] => Path::read(path, "Exact", false)?.matches,
            ["~", pattern] => expression("", pattern)?,
            ["~*", pattern] => expression("(?i)", pattern)?,
            ["^~", path] | [path] => {
                rule.guard_string_prefix = refuses && !path.ends_with('/');
                Path::read(path, "Prefix", false)?.matches
            }
            _ => return Err(format!("the location {} cannot be read", quoted(&text))),
        };
        rule.matches = vec![Match { path: Some(path), ..Match::default() }];
        rule.filters.extend((rewrites != HeaderRewrites::default()).then(|| rewrites.into()));
        Ok(Self { text, rule, refuses })
    }
}
