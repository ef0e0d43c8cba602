//! The rules of one set, checked and ready to be tried on a Service.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{ByName, ExportRule};
use fairlead_runtime::Key;
use kube::core::{Selector, SelectorExt};

use crate::annotations::selector;

const ANY: &str = "*";

/// The rules that can be used.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules(Vec<Rule>);

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    /// The rule's place in the set, from 1.
    number: usize,
    namespace: String,
    name: String,
    labels: Selector,
    aliases: Vec<ByName>,
}

/// What the first rule that matches makes of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    /// The rule's place in its set, from 1.
    pub rule: usize,
    pub exported: Key,
    /// Whether the rule spells out the Service's name.
    pub by_name: bool,
}

impl Rules {
    /// The usable rules, and what is wrong with each of the others. A delegated set is `confined` to its namespace.
    pub fn compile(rules: &[ExportRule], confined: Option<&str>) -> (Self, Vec<String>) {
        let (mut usable, mut problems) = (Vec::new(), Vec::new());
        for (number, rule) in (1..).zip(rules) {
            match Rule::compile(number, rule, confined) {
                Ok(rule) => usable.push(rule),
                Err(cause) => problems.push(format!("Rule {number} is not used: {cause}.")),
            }
        }
        (Self(usable), problems)
    }

    pub fn first_match(&self, service: &Key, labels: &BTreeMap<String, String>) -> Option<Match> {
        let rule =
            self.0.iter().find(|rule| fits(&rule.namespace, &rule.name, service) && rule.labels.matches(labels))?;
        let entry = rule.aliases.iter().find(|entry| fits(&entry.namespace, &entry.name, service));
        let alias = entry.and_then(|entry| entry.alias.as_ref());
        let namespace = alias.and_then(|alias| specific(alias.namespace.as_deref()));
        let name = alias.and_then(|alias| specific(alias.name.as_deref()));
        let exported = Key::new(namespace.unwrap_or(&service.namespace), name.unwrap_or(&service.name));
        Some(Match { rule: rule.number, exported, by_name: rule.name != ANY })
    }

    /// The Services that rules name in full, each with its rule's number.
    pub fn named(&self) -> impl Iterator<Item = (usize, Key)> {
        let full = self.0.iter().filter(|rule| rule.namespace != ANY && rule.name != ANY);
        full.map(|rule| (rule.number, Key::new(&*rule.namespace, &*rule.name)))
    }
}

impl Rule {
    fn compile(number: usize, rule: &ExportRule, confined: Option<&str>) -> Result<Self, String> {
        let (namespace, name, labels, aliases) = match (&rule.name_selector, &rule.label_selector) {
            (Some(by), None) => (&*by.namespace, &*by.name, Selector::default(), vec![by.clone()]),
            (None, Some(by)) => {
                (by.namespace.as_deref().unwrap_or(ANY), ANY, selector::of(&by.selector)?, by.aliases.clone())
            }
            _ => return Err("it needs either a nameSelector or a labelSelector".into()),
        };
        let foreign =
            |namespace: Option<&str>| specific(namespace).zip(confined).is_some_and(|(named, own)| named != own);
        if foreign(Some(namespace)) {
            return Err(format!("a delegated set exports its own namespace's Services only, not those of {namespace}"));
        }
        for (entry, alias) in aliases.iter().filter_map(|entry| Some((entry, entry.alias.as_ref()?))) {
            if entry.name == ANY && specific(alias.name.as_deref()).is_some() {
                return Err("alias.name would give every Service one name, so remove it or name one Service".into());
            }
            // Otherwise a team could pose as another team's Service whenever that one is absent.
            if foreign(alias.namespace.as_deref()) {
                return Err("a delegated set cannot export into another namespace, so remove alias.namespace".into());
            }
        }
        Ok(Self { number, namespace: confined.unwrap_or(namespace).into(), name: name.into(), labels, aliases })
    }
}

fn specific(text: Option<&str>) -> Option<&str> {
    text.filter(|text| *text != ANY)
}

fn fits(namespace: &str, name: &str, service: &Key) -> bool {
    [ANY, &service.namespace].contains(&namespace) && [ANY, &service.name].contains(&name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_selector_with_a_namespace_exports_only_from_there() {
        let rule = json!({"labelSelector": {"namespace": "shop", "selector": {"matchLabels": {"shared": "yes"}}}});
        let (rules, problems) = Rules::compile(&[serde_json::from_value(rule).unwrap()], None);
        assert!(problems.is_empty(), "{problems:?}");
        let labels = BTreeMap::from([("shared".into(), "yes".into())]);
        let exported = |namespace: &str| rules.first_match(&Key::new(namespace, "cart"), &labels).is_some();
        assert_eq!([exported("shop"), exported("billing")], [true, false]);
    }
}
