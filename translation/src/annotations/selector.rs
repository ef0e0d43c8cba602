//! Reads label selectors, as objects hold them and in the syntax of `kubectl --selector`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use fairlead_proto::names;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::{Expression, Selector, SelectorExt};

use crate::notice::quoted;

/// A selector in kubectl's syntax, which can also compare a label with a number, as in `cores>4`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextSelector {
    labels: Selector,
    comparisons: Vec<(String, Ordering, i64)>,
}

impl TextSelector {
    /// Reads a selector, or says which part of it is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut in_list, mut selector) = (false, Self::default());
        let terms = text.split(move |c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        for text in terms {
            match (comparison(text), term(text.trim())) {
                (Some(comparison), _) => selector.comparisons.push(comparison),
                (None, Some(term)) => _ = selector.labels.extend([term]),
                (None, None) => return Err(format!("{} is not a requirement", quoted(text))),
            }
        }
        Ok(selector)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let number = |key: &String| labels.get(key)?.parse::<i64>().ok();
        self.labels.matches(labels)
            && self.comparisons.iter().all(|(key, order, bound)| number(key).is_some_and(|it| it.cmp(bound) == *order))
    }
}

impl fmt::Display for TextSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.labels)?;
        let sign = |order: &Ordering| if order.is_lt() { '<' } else { '>' };
        self.comparisons.iter().try_for_each(|(key, order, bound)| write!(f, ",{key}{}{bound}", sign(order)))
    }
}

fn comparison(text: &str) -> Option<(String, Ordering, i64)> {
    let (key, bound) = text.split_once(['<', '>']).filter(|(key, _)| names::is_annotation_key(key.trim()))?;
    let order = if text.contains('<') { Ordering::Less } else { Ordering::Greater };
    Some((key.trim().to_owned(), order, bound.trim().parse().ok()?))
}

/// Reads a selector of the Kubernetes API. An empty one selects everything.
pub fn of(source: &LabelSelector) -> Result<Selector, String> {
    let labels = source.match_labels.iter().flatten().map(|(key, value)| equal(key, value));
    let terms = source.match_expressions.iter().flatten();
    labels
        .chain(terms.map(|term| expression(&term.key, &term.operator, term.values.clone().unwrap_or_default())))
        .collect()
}

/// One entry of `matchLabels`, or what is wrong with it.
pub fn equal(key: &str, value: &str) -> Result<Expression, String> {
    expression(key, "In", vec![value.into()]).map(|_| Expression::Equal(key.into(), value.into()))
}

/// One entry of `matchExpressions`, or what is wrong with it. No API server has checked it, and kube checks little.
pub fn expression(key: &str, operator: &str, values: Vec<String>) -> Result<Expression, String> {
    if !names::is_annotation_key(key) {
        return Err(format!("{} is not a label's key, which looks like team or example.com/team", quoted(key)));
    }
    if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
        let rule = "up to 63 letters and digits, with '-', '_' or '.' between them";
        return Err(format!("{} is not a label's value, which has {rule}", quoted(value)));
    }
    match (operator, values.is_empty()) {
        ("In" | "NotIn", true) => Err(format!("the operator {operator} needs values")),
        ("Exists" | "DoesNotExist", false) => Err(format!("the operator {operator} takes no values")),
        _ => Expression::try_from(LabelSelectorRequirement {
            key: key.into(),
            operator: operator.into(),
            values: Some(values),
        })
        .map_err(|_| format!("the operator must be In, NotIn, Exists or DoesNotExist, not {}", quoted(operator))),
    }
}

fn term(text: &str) -> Option<Expression> {
    if let Some(key) = text.strip_prefix('!') {
        return expression(key.trim(), "DoesNotExist", Vec::new()).ok();
    }
    let (key, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || "=!".contains(c)).unwrap_or(text.len()));
    let rest = rest.trim();
    let (operator, values) = match rest.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((word, list)) if !list.trim().is_empty() => (word, list.split(',').collect()),
        _ => {
            let (operator, value) = rest.split_at(rest.find(|c| !"=!".contains(c)).unwrap_or(rest.len()));
            (Some(operator).filter(|it| !it.is_empty() || value.is_empty())?, vec![value])
        }
    };
    let values = values.into_iter().map(|value| value.trim().to_owned()).collect();
    match (operator.split_whitespace().collect::<String>().to_ascii_lowercase().as_str(), rest.ends_with(')')) {
        ("", false) => expression(key, "Exists", Vec::new()).ok(),
        ("=" | "==", false) | ("in", true) => expression(key, "In", values).ok(),
        ("!=", false) | ("notin", true) => expression(key, "NotIn", values).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = BTreeMap::from([("pool", "Edge"), ("example.com/cores", "8")].map(|(k, v)| (k.into(), v.into())));
        for (text, selected) in [
            ("pool=Edge", true),
            (" pool == Edge , example.com/cores ", true),
            ("pool=edge", false),
            ("pool IN (core, Edge),!gpu", true),
            ("pool notin(Edge)", false),
            ("gpu notin (a,b), gpu!=c", true),
            ("! pool", false),
            ("example.com/cores > 4, example.com/cores<16", true),
            ("example.com/cores>8", false),
            ("pool>1", false),
        ] {
            assert_eq!(TextSelector::parse(text).unwrap().matches(&labels), selected, "{text}");
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        for text in [
            "pool: edge",
            "pool edge",
            "a=b,",
            "=b",
            "a in (b",
            "a in ()",
            "a=b c=d",
            "a=>1",
            "a>b",
            "<1",
            "!a=b",
            "a=b;c=d",
        ] {
            assert!(TextSelector::parse(text).is_err(), "{text}");
        }
    }
}
