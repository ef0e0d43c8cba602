//! Label selectors in the syntax of `kubectl --selector`.

use std::collections::BTreeMap;

use fairlead_proto::names;

use crate::notice::quoted;

/// Requirements that must all hold.
#[derive(Clone, Debug, PartialEq, Eq)]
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
