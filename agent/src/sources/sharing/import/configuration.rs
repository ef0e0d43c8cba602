//! Reads `selectorConfiguration`: the list of selector sets that says what to import.

use fairlead_proto::names;
use fairlead_proto::validate::quoted;
use kube::core::Selector;

use super::yaml;
use super::yaml::{Fault, Field, Node, Value};
use crate::backend::mirror::SelectorSet;

const SET_FIELDS: &[&str] = &["matchLabels", "matchExpressions", "clusterName", "namespace", "gateway"];
const EXPRESSION_FIELDS: &[&str] = &["key", "operator", "values"];

/// Reads all of `text` or none of it, since a condition that was skipped would select more.
pub fn read(text: &str) -> Result<Vec<SelectorSet>, Fault> {
    let mut sets = Vec::new();
    for document in yaml::documents(text)? {
        let Value::List(items) = &document.value else {
            return Err(document.fault("this must be a list of selector sets: start each with '- '"));
        };
        sets.extend(items.iter().map(set).collect::<Result<Vec<_>, _>>()?);
    }
    Ok(sets)
}

fn set(node: &Node) -> Result<SelectorSet, Fault> {
    let mut set = SelectorSet::default();
    for field in fields(node, "a selector set", SET_FIELDS)? {
        match (field.name.as_str(), &field.node.value) {
            ("matchLabels", Value::Map(labels)) => {
                for label in labels {
                    let value = text(label)?.to_owned();
                    set.labels.extend(
                        crate::annotations::selector::equal(&label.name, &value).map_err(|cause| label.fault(cause))?,
                    );
                }
            }
            ("matchLabels", _) => {
                return Err(field.fault("matchLabels needs lines like 'key: value', indented below it"));
            }
            ("matchExpressions", Value::List(items)) => {
                items.iter().try_for_each(|item| expression(item, &mut set.labels))?;
            }
            ("matchExpressions", _) => {
                return Err(field.fault("matchExpressions needs a list like '- {key: a, operator: In, values: [b]}'"));
            }
            ("clusterName", _) => set.cluster = name_or_any(field)?,
            ("namespace", _) => set.namespace = name_or_any(field)?,
            _ if text(field)?.is_empty() => {}
            _ => set.gateway = name(field)?,
        }
    }
    Ok(set)
}

fn expression(node: &Node, selector: &mut Selector) -> Result<(), Fault> {
    let fields = fields(node, "an expression", EXPRESSION_FIELDS)?;
    let find = |name: &str| fields.iter().find(|field| field.name == name);
    let required = |name: &str| text(find(name).ok_or_else(|| node.fault(format!("this expression has no {name}")))?);
    let value = |item: &Node| match &item.value {
        Value::Text(text) => Ok(text.trim().to_owned()),
        _ => Err(item.fault("each of the values must be one word")),
    };
    let values = match find("values").map(|field| (field, &field.node.value)) {
        None | Some((_, Value::Null)) => Vec::new(),
        Some((_, Value::List(items))) => items.iter().map(value).collect::<Result<_, _>>()?,
        Some((field, _)) => return Err(field.fault("values needs a list like [a, b]")),
    };
    selector.extend(
        crate::annotations::selector::expression(required("key")?, required("operator")?, values)
            .map_err(|cause| node.fault(cause))?,
    );
    Ok(())
}

fn fields<'a>(node: &'a Node, what: &str, known: &[&str]) -> Result<&'a [Field], Fault> {
    let all = known.join(", ");
    let Value::Map(fields) = &node.value else {
        return Err(node.fault(format!("{what} needs fields like 'name: value', out of {all}")));
    };
    let Some(unknown) = fields.iter().find(|field| !known.contains(&field.name.as_str())) else { return Ok(fields) };
    let lower = unknown.name.to_lowercase();
    let remedy = match known.iter().find(|name| strsim::jaro_winkler(&name.to_lowercase(), &lower) > 0.9) {
        Some(name) => format!("write {name}"),
        None => format!("check its indentation, or use one of {all}"),
    };
    Err(unknown.fault(format!("{what} has no field {}: {remedy}", quoted(&unknown.name))))
}

fn text(field: &Field) -> Result<&str, Fault> {
    match &field.node.value {
        Value::Text(text) => Ok(text.trim()),
        Value::Null => Err(field.fault(format!("{} has no value: give it one, or remove it", quoted(&field.name)))),
        _ => Err(field.fault(format!("{} takes one word, not a list or a map", quoted(&field.name)))),
    }
}

fn name(field: &Field) -> Result<String, Fault> {
    let text = text(field)?;
    names::is_dns_label(text).then(|| text.to_owned()).ok_or_else(|| {
        field.fault(format!(
            "{} takes one name of lower-case letters, digits and '-', not {}",
            field.name,
            quoted(text)
        ))
    })
}

fn name_or_any(field: &Field) -> Result<Option<String>, Fault> {
    if text(field)? == "*" { Ok(None) } else { name(field).map(Some) }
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
            .map(|(n, set)| (n, set.gateway))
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
            let expected = expected.map(|(set, gateway)| (set, gateway.to_owned()));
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
            ("- matchLabels:\n  team: a\n", 2, "indentation"),
            ("- matchLabels:\n", 1, "indented below"),
            ("- clusterName: east\n-\n", 2, "needs fields"),
            ("- matchLabels:\n    a: b\n    c:\n", 3, "no value"),
            ("- matchLabels:\n    a: b c\n", 2, "not a label's value"),
            ("- matchLabels: {a: b}\n  matchLabels: {c: d}\n", 2, "already on line 1"),
            ("- matchExpressions:\n  - {key: a, operator: Exists}\n  - {key: a, operator: In}\n", 3, "needs values"),
            ("- matchExpressions:\n  - {key: a, operator: Equals, values: [b]}\n", 2, "In, NotIn"),
            ("- clusterName: east, west\n", 1, "one name"),
            ("- clusterName: ''\n", 1, "one name"),
            ("matchLabels: {a: b}\n", 1, "must be a list"),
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
        assert!(read(&format!("- &a0 x\n{doubling}")).unwrap_err().cause.contains("too often"));
        assert!(read(&"- ".repeat(10_000)).unwrap_err().cause.contains("too deeply"));
    }
}
