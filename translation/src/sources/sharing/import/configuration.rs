//! Reads `selectorConfiguration`: the list of selector sets that says what to import.

use std::collections::BTreeMap;

use fairlead_proto::names;
use kube::core::Selector;
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, Spanned, budget, options};

use crate::annotations::selector;
use crate::backend::mirror::SelectorSet;
use crate::notice::quoted;

/// The most nodes in the text, counting an anchor's nodes each time that it is used.
const NODES: usize = 50_000;
const SHAPE: &str = "the text must be a list of sets, such as '- matchLabels: {team: a}' or \
    '- matchExpressions: [{key: team, operator: In, values: [a, b]}]'";

/// What is wrong, and where.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Fault {
    line: u64,
    cause: String,
}

/// A list or a map that may have been left blank. A blank must not pass for an empty one, which selects everything.
type Blankable<T> = Spanned<Option<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Set {
    #[serde(default, deserialize_with = "present")]
    match_labels: Option<Blankable<BTreeMap<String, Spanned<String>>>>,
    #[serde(default, deserialize_with = "present")]
    match_expressions: Option<Blankable<Vec<Spanned<Requirement>>>>,
    #[serde(default, deserialize_with = "present")]
    cluster_name: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "present")]
    namespace: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "present", rename = "gateway")]
    import_proxy: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

/// Keeps a blank field from being read as an absent one.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// Reads all of `text` or none of it, since a condition that was skipped would select more.
pub fn read(text: &str) -> Result<Vec<SelectorSet>, Fault> {
    let budget = budget! { max_nodes: NODES, max_total_scalar_bytes: 64 * NODES, enforce_alias_anchor_ratio: false };
    let options = options! { with_snippet: false, budget: budget };
    let documents: Vec<Vec<Blankable<Set>>> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(text, &error))?;
    documents.iter().flatten().map(checked).collect()
}

fn checked(set: &Blankable<Set>) -> Result<SelectorSet, Fault> {
    let set = filled(set, "a selector set needs fields like 'name: value', or {} to select everything")?;
    let mut labels = Selector::default();
    if let Some(all) = &set.match_labels {
        for (key, value) in filled(all, "matchLabels needs lines like 'key: value', indented below it")? {
            labels.extend(selector::equal(key, value.value.trim()).map_err(|cause| at(value, cause))?);
        }
    }
    if let Some(all) = &set.match_expressions {
        for entry in filled(all, "matchExpressions needs a list like '- {key: a, operator: In, values: [b]}'")? {
            let Requirement { key, operator, values } = &entry.value;
            let values = values.iter().map(|value| value.trim().to_owned()).collect();
            labels.extend(selector::expression(key.trim(), operator.trim(), values).map_err(|cause| at(entry, cause))?);
        }
    }
    Ok(SelectorSet {
        labels,
        cluster: name("clusterName", &set.cluster_name, "*")?,
        namespace: name("namespace", &set.namespace, "*")?,
        import_proxy: name("gateway", &set.import_proxy, "")?.unwrap_or_default(),
    })
}

/// The name in a field, unless the field is absent or says `unset`.
fn name(field: &str, given: &Option<Spanned<String>>, unset: &str) -> Result<Option<String>, Fault> {
    let Some(given) = given.as_ref().filter(|given| given.value.trim() != unset) else { return Ok(None) };
    let name = given.value.trim();
    let cause = || format!("{field} takes one name of lower-case letters, digits and '-', not {}", quoted(name));
    if names::is_dns_label(name) { Ok(Some(name.into())) } else { Err(at(given, cause())) }
}

fn filled<'a, T>(value: &'a Blankable<T>, remedy: &str) -> Result<&'a T, Fault> {
    value.value.as_ref().ok_or_else(|| at(value, remedy.into()))
}

fn at<T>(value: &Spanned<T>, cause: String) -> Fault {
    Fault { line: value.defined.line(), cause }
}

/// Gives the library's error a remedy.
fn explain(text: &str, error: &Error) -> Fault {
    // An unclosed bracket is reported at the end of the text, which may be past the last line.
    let line = error.location().map_or(1, |place| place.line()).min(text.lines().count() as u64).max(1);
    let cause = match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            let alike = |name: &&&str| strsim::jaro_winkler(&name.to_lowercase(), &field.to_lowercase()) > 0.9;
            let otherwise = || format!("check its indentation, or use one of {}", expected.join(", "));
            let remedy = expected.iter().find(alike).map_or_else(otherwise, |name| format!("write {name}"));
            let what = if expected.contains(&"operator") { "an expression" } else { "a selector set" };
            format!("{what} has no field {}: {remedy}", quoted(field))
        }
        Error::SerdeMissingField { field, .. } => format!("this expression has no {field}: add it"),
        Error::NullIntoString { .. } => {
            "a key has no value: give it one. Without the key, more would be imported".into()
        }
        Error::DuplicateMappingKey { key, .. } => format!(
            "{} is there already: remove one, or start a set with '- '",
            quoted(key.as_deref().unwrap_or_default())
        ),
        _ if text.lines().nth(line as usize - 1).is_some_and(|line| line.contains('\u{a0}')) => {
            "this is not YAML (it has a no-break space where a plain one belongs)".into()
        }
        Error::Unexpected { expected, .. } => format!("a {expected} belongs here: {SHAPE}"),
        Error::Budget { .. } => "this is too long, or repeats its anchors too often: shorten it".into(),
        Error::AliasError { msg, .. } => format!("this alias cannot be used here ({msg})"),
        other => format!("this is not YAML ({other})"),
    };
    Fault { line, cause }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Offer;

    use super::*;

    const TYPED: &str = "\
# What we take.
- matchLabels:
    fairlead.dev/export: true
- matchLabels: {team: payments, tier: 1, version: 1.10}  # not 1.1
  matchExpressions:
    - {key: stage, operator: NotIn, values: [dev, no]}
- clusterName: east
  namespace: shop
  gateway: edge
  matchExpressions:
    - key: shared
      operator: Exists
";

    fn first_match(text: &str, exporter: &str, namespace: &str, labels: &str) -> Option<(usize, String)> {
        let labels = labels.split(' ').filter_map(|label| label.split_once('='));
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let offer = Offer { exporter: exporter.into(), namespace: namespace.into(), labels, ..Default::default() };
        read(text)
            .unwrap()
            .into_iter()
            .enumerate()
            .find(|(_, set)| set.selects(&offer))
            .map(|(n, set)| (n, set.import_proxy))
    }

    #[test]
    fn sets_are_alternatives_and_scalars_mean_their_text() {
        for (exporter, namespace, labels, expected) in [
            ("north", "a", "fairlead.dev/export=true", Some((0, ""))),
            ("north", "a", "fairlead.dev/export=True", None),
            ("north", "a", "team=payments tier=1 version=1.10", Some((1, ""))),
            ("north", "a", "team=payments tier=1 version=1.1", None),
            ("north", "a", "team=payments tier=1 version=1.10 stage=no", None),
            ("east", "shop", "shared=x", Some((2, "edge"))),
            ("east", "shop", "shared=x fairlead.dev/export=true", Some((0, ""))),
            ("east", "a", "shared=x", None),
            ("north", "shop", "shared=x", None),
        ] {
            let expected = expected.map(|(set, import_proxy)| (set, import_proxy.to_owned()));
            assert_eq!(first_match(TYPED, exporter, namespace, labels), expected, "{exporter} {namespace} {labels}");
        }
    }

    #[test]
    fn the_way_that_it_was_saved_makes_no_difference() {
        let indented: String = TYPED.lines().map(|line| format!("  {line}  \n")).collect();
        for text in [
            TYPED.replace('\n', "\r\n"),
            TYPED.replace('\n', "\r"),
            format!("\u{feff}{TYPED}"),
            format!("---\n{TYPED}---\n"),
            TYPED.trim_end().replace("true", "\"true\""),
            indented,
        ] {
            assert_eq!(read(&text), read(TYPED), "{text:?}");
        }
        let anchored = "- &base {clusterName: east, gateway: a}\n- {<<: *base, gateway: b}";
        assert_eq!(read(anchored).unwrap()[1], read("- {clusterName: east, gateway: b}").unwrap()[0]);
    }

    #[test]
    fn nothing_selects_nothing_and_only_an_explicit_empty_set_selects_everything() {
        for text in ["", "[]", "# - matchLabels: {a: b}\n", "---\n"] {
            assert_eq!(read(text), Ok(Vec::new()), "{text:?}");
        }
        assert!(first_match("- {}", "east", "a", "").is_some());
    }

    #[test]
    fn a_fault_has_its_line_and_cause() {
        for (text, line, cause) in [
            ("# one\r\n- matchLabel:\r\n    a: b\r\n", 2, "write matchLabels"),
            (
                "\u{feff}# a\r\n- {}\r\n- matchLabels: {b: 1}\r\n- shop: east\r\n",
                4,
                "a selector set has no field \"shop",
            ),
            ("- matchLabels:\n  team: a\n", 2, "indentation"),
            ("- matchLabels:\n", 1, "indented below"),
            ("- clusterName: east\n-\n", 2, "needs fields"),
            ("- matchLabels:\n    a: b\n    c:\n", 3, "no value"),
            ("- matchLabels:\n    a: b c\n", 2, "not a label's value"),
            ("- matchLabels: {a: b}\n  matchLabels: {c: d}\n", 2, "there already"),
            ("- matchExpressions:\n  - {key: a, operator: Exists}\n  - {key: a, operator: In}\n", 3, "needs values"),
            ("- matchExpressions:\n  - {key: a, operator: Equals, values: [b]}\n", 2, "In, NotIn"),
            ("- clusterName:\n  namespace: a\n", 1, "no value"),
            ("- matchExpressions:\n", 1, "needs a list"),
            ("- matchExpressions:\n  - {key: a}\n", 2, "no operator"),
            ("- matchLabels: [a]\n", 1, "must be a list"),
            ("- clusterName: east, west\n", 1, "one name"),
            ("- clusterName: ''\n", 1, "one name"),
            ("matchLabels: {a: b}\n", 1, "must be a list"),
            ("- clusterName:\u{a0}west\n", 1, "no-break space"),
            ("- matchLabels:\n\ta: b\n", 2, "not YAML"),
            ("- {}\n- matchLabels: {a: b\n", 2, "not YAML"),
        ] {
            let fault = read(text).unwrap_err();
            assert!(fault.line == line && fault.cause.contains(cause), "{text:?}: {fault}");
        }
    }

    #[test]
    fn text_that_would_explode_meets_a_limit() {
        let doubling: String = (1..60).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        assert!(read(&format!("- &a0 x\n{doubling}")).is_err() && read(&"- ".repeat(10_000)).is_err());
        assert!(read(&"- {}\n".repeat(NODES)).unwrap_err().cause.contains("too long"));
        let wide = format!("- &a {{matchExpressions: [{{key: a, operator: In, values: [{}]}}]}}\n", "b,".repeat(1_000));
        assert!(read(&(wide + &"- *a\n".repeat(10_000))).unwrap_err().cause.contains("budget"));
    }
}
