//! Which requests an Envoy route takes.

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, QueryParameterMatcher, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::StringMatcher;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::hostnames::Hostname;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{Case, FieldMatch, Match, Rule, TextMatch};

use super::HOST_HEADER;
use crate::render::wire::{quoted, regex, text, text_in_any_case};

/// A match, and perhaps one case within it.
#[derive(Clone)]
pub struct Condition<'a> {
    path: Path<'a>,
    headers: Vec<HeaderMatcher>,
    query: Vec<QueryParameterMatcher>,
}

#[derive(Clone, Copy)]
enum Path<'a> {
    Exact(&'a str),
    /// A prefix with no final `/`, so the root is empty.
    Prefix(&'a str),
    Regex(&'a str),
}

impl<'a> Condition<'a> {
    /// The condition of one match of `rule`. None if no request can match.
    pub fn new(rule: &Rule, matched: &'a Match) -> Option<Self> {
        let mut headers = Vec::new();
        if let Some(suffix) = rule.hostname.strip_prefix('*').filter(|_| rule.single_label) {
            headers.push(host_matching(&format!("[^.]+{}", quoted(suffix))));
        }
        if !matched.method.is_empty() {
            headers.push(header(":method", text(MatchPattern::Exact(matched.method.clone()))));
        }
        headers.extend(matched.headers.iter().map(on_header));
        Some(Self {
            path: Path::new(matched.path.as_ref())?,
            headers,
            query: matched.query.iter().map(on_query).collect(),
        })
    }

    /// The requests that also fall under `case`. None if there can be none.
    pub fn and(&self, case: &'a Case) -> Option<Self> {
        let mut both = self.clone();
        both.headers.extend(case.headers.iter().map(on_header));
        both.path = match (self.path, Path::new(case.path.as_ref())?) {
            (ours, theirs) if ours.covers(theirs) => theirs,
            (ours, theirs) if theirs.covers(ours) => ours,
            // A route has one place for a path. The other must be found in `:path`, which includes the query.
            (path @ Path::Regex(_), other) | (other, path @ Path::Regex(_)) => {
                both.headers.push(header(":path", matching(other.with_query())));
                path
            }
            _ => return None,
        };
        Some(both)
    }

    /// What a change of the prefix replaces.
    pub fn prefix(&self) -> &'a str {
        match self.path {
            Path::Exact(path) | Path::Prefix(path) => path,
            Path::Regex(_) => "",
        }
    }

    pub fn to_match(&self) -> RouteMatch {
        let path = match self.path {
            Path::Exact(path) => PathSpecifier::Path(path.into()),
            Path::Prefix("") => PathSpecifier::Prefix("/".into()),
            Path::Prefix(prefix) => PathSpecifier::PathSeparatedPrefix(prefix.into()),
            Path::Regex(expression) => PathSpecifier::SafeRegex(regex(expression)),
        };
        RouteMatch {
            path_specifier: Some(path),
            headers: self.headers.clone(),
            query_parameters: self.query.clone(),
            ..Default::default()
        }
    }
}

impl<'a> Path<'a> {
    /// Reads the path of a match. None if no path can match, since Envoy would refuse some such matches.
    fn new(path: Option<&'a TextMatch>) -> Option<Self> {
        let Some(path) = path else { return Some(Self::Prefix("")) };
        let value = path.value.as_str();
        match path.mode() {
            Mode::Regex => (!value.is_empty()).then_some(Self::Regex(value)),
            _ if !value.starts_with('/') || value.contains(['?', '#']) => None,
            Mode::Exact => Some(Self::Exact(value)),
            Mode::Prefix => Some(Self::Prefix(value.trim_end_matches('/'))),
        }
    }

    /// Whether this path plainly matches all that `other` does.
    fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Prefix(""), _) => true,
            (Self::Prefix(prefix), Self::Prefix(path) | Self::Exact(path)) => {
                path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            (Self::Exact(ours), Self::Exact(theirs)) => ours == theirs,
            _ => false,
        }
    }

    fn with_query(self) -> String {
        match self {
            Self::Exact(path) => format!(r"{}(?:\?\C*)?", quoted(path)),
            Self::Prefix(prefix) => format!(r"{}(?:[/?]\C*)?", quoted(prefix)),
            Self::Regex(expression) => format!(r"(?:{})(?:\?\C*)?", open_ended(expression)),
        }
    }
}

pub fn any_path() -> RouteMatch {
    RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".into())), ..Default::default() }
}

pub fn is_present(name: &str) -> HeaderMatcher {
    let header_match_specifier = Some(HeaderMatchSpecifier::PresentMatch(true));
    HeaderMatcher { name: name.into(), header_match_specifier, ..Default::default() }
}

pub fn is_absent(name: &str) -> HeaderMatcher {
    HeaderMatcher { header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(false)), ..is_present(name) }
}

pub fn header(name: &str, value: StringMatcher) -> HeaderMatcher {
    let header_match_specifier = Some(HeaderMatchSpecifier::StringMatch(value));
    HeaderMatcher { name: name.into(), header_match_specifier, ..Default::default() }
}

/// Matches a Host within `hostname`, in any case and with any port.
pub fn host_within(hostname: Hostname) -> HeaderMatcher {
    let tail = format!("{}:", hostname.tail());
    let pattern = if hostname.is_exact() { MatchPattern::Prefix(tail) } else { MatchPattern::Contains(tail) };
    header(HOST_HEADER, text_in_any_case(pattern))
}

fn host_matching(expression: &str) -> HeaderMatcher {
    header(":authority", matching(format!("(?i:{})(?::[0-9]*)?", open_ended(expression))))
}

/// `expression` without a final anchor, so that something can follow it.
pub fn open_ended(expression: &str) -> &str {
    without_operator(expression, "$").unwrap_or(expression)
}

/// `expression` without the operator that it ends in, unless a backslash makes text of that.
fn without_operator<'a>(expression: &'a str, operator: &str) -> Option<&'a str> {
    let unescaped = |rest: &&str| (rest.len() - rest.trim_end_matches('\\').len()).is_multiple_of(2);
    expression.strip_suffix(operator).filter(unescaped)
}

fn on_header(field: &FieldMatch) -> HeaderMatcher {
    match (field.name.as_str(), &field.value) {
        (name, None) => is_absent(if name == "host" { ":authority" } else { name }),
        ("host", Some(host)) if host.mode() == Mode::Regex => host_matching(&host.value),
        ("host", Some(host)) => header(HOST_HEADER, text_in_any_case(MatchPattern::Prefix(format!("{}:", host.value)))),
        (name, Some(value)) => header(name, on_text(value)),
    }
}

fn on_query(field: &FieldMatch) -> QueryParameterMatcher {
    let test = match &field.value {
        Some(value) => QueryParameterMatchSpecifier::StringMatch(on_text(value)),
        None => QueryParameterMatchSpecifier::PresentMatch(false),
    };
    QueryParameterMatcher { name: field.name.clone(), query_parameter_match_specifier: Some(test) }
}

fn on_text(test: &TextMatch) -> StringMatcher {
    match (test.mode(), test.value.as_str()) {
        (Mode::Exact, _) | (Mode::Regex, "") => text(MatchPattern::Exact(test.value.clone())),
        // A dot takes only UTF-8, so one stray byte would otherwise move a request from a guarded rule to the next.
        (Mode::Regex, expression) => matching(match without_operator(open_ended(expression), ".*") {
            Some(start) => format!(r"{start}\C*"),
            None => expression.into(),
        }),
        (Mode::Prefix, "/") => text(MatchPattern::Prefix("/".into())),
        (Mode::Prefix, prefix) => matching(format!(r"{}(?:/\C*)?", quoted(prefix))),
    }
}

pub fn matching(expression: String) -> StringMatcher {
    text(MatchPattern::SafeRegex(regex(expression)))
}
