//! Label selectors, as objects hold them and in the syntax of `kubectl --selector`.

use std::collections::BTreeMap;
use std::fmt;

use fairlead_proto::names;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::notice::quoted;

/// Requirements that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    /// Reads a selector, or says which part of it is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let terms = text.split(move |c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let read =
            |term: &str| requirement(term.trim()).ok_or_else(|| format!("{} is not a requirement", quoted(term)));
        terms.map(read).collect::<Result<_, _>>().map(Self)
    }

    /// Reads a selector of the Kubernetes API. An empty one selects everything.
    pub fn of(source: &LabelSelector) -> Result<Self, String> {
        let mut selector = Self::default();
        for (key, value) in source.match_labels.iter().flatten() {
            selector.require(key, "In", vec![value.clone()])?;
        }
        for term in source.match_expressions.iter().flatten() {
            selector.require(&term.key, &term.operator, term.values.clone().unwrap_or_default())?;
        }
        Ok(selector)
    }

    /// Adds one entry of `matchExpressions`, or says what is wrong with it.
    pub fn require(&mut self, key: &str, operator: &str, values: Vec<String>) -> Result<(), String> {
        if !names::is_annotation_key(key) {
            return Err(format!("{} is not a label's key, which looks like team or example.com/team", quoted(key)));
        }
        if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
            return Err(format!(
                "{} is not a label's value, which has up to 63 letters and digits, with '-', '_' or '.' between them",
                quoted(value)
            ));
        }
        let test = match (operator.to_ascii_lowercase().as_str(), values.is_empty()) {
            ("in", false) => Test::In(values),
            ("notin", false) => Test::NotIn(values),
            ("exists", true) => Test::Exists,
            ("doesnotexist", true) => Test::Absent,
            ("in" | "notin", true) => return Err(format!("the operator {operator} needs values")),
            ("exists" | "doesnotexist", false) => return Err(format!("the operator {operator} takes no values")),
            _ => {
                return Err(format!(
                    "the operator must be In, NotIn, Exists or DoesNotExist, not {}",
                    quoted(operator)
                ));
            }
        };
        self.0.push((key.to_owned(), test));
        Ok(())
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|(key, test)| match test {
            Test::Exists => key.clone(),
            Test::Absent => format!("!{key}"),
            Test::In(values) if values.len() == 1 => format!("{key}={}", values[0]),
            Test::In(values) => format!("{key} in ({})", values.join(",")),
            Test::NotIn(values) => format!("{key} notin ({})", values.join(",")),
            Test::Above(bound) => format!("{key}>{bound}"),
            Test::Below(bound) => format!("{key}<{bound}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

fn requirement(term: &str) -> Option<(String, Test)> {
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), Test::Absent),
        None => {
            let (key, rest) =
                term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>".contains(c)).unwrap_or(term.len()));
            (key, test(rest.trim())?)
        }
    };
    names::is_annotation_key(key).then(|| (key.to_owned(), test))
}

fn test(text: &str) -> Option<Test> {
    let value = |text: &str| Some(text.trim().to_owned()).filter(|value| names::is_label_value(value));
    if let Some((word, list)) = text.split_once('(') {
        let list = list.strip_suffix(')').filter(|list| !list.trim().is_empty())?;
        let values = list.split(',').map(value).collect::<Option<_>>()?;
        return match word.split_whitespace().collect::<String>().to_ascii_lowercase().as_str() {
            "in" => Some(Test::In(values)),
            "notin" => Some(Test::NotIn(values)),
            _ => None,
        };
    }
    match text.split_at(text.find(|c| !"=!<>".contains(c)).unwrap_or(text.len())) {
        ("", "") => Some(Test::Exists),
        ("=" | "==", rest) => Some(Test::In(vec![value(rest)?])),
        ("!=", rest) => Some(Test::NotIn(vec![value(rest)?])),
        (">", rest) => rest.trim().parse().ok().map(Test::Above),
        ("<", rest) => rest.trim().parse().ok().map(Test::Below),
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
            ("example.com/cores>4,example.com/cores < 8", false),
            ("! pool", false),
        ] {
            assert_eq!(Selector::parse(text).unwrap().matches(&labels), selected, "{text}");
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        for text in
            ["pool: edge", "pool edge", "a=b,", "=b", "a in (b", "a in ()", "a=b c=d", "a=>1", "!a=b", "a=b;c=d"]
        {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
