//! Values by pattern, so that a lookup costs what it matches and not what the table holds.

use std::collections::BTreeMap;

use super::{Pattern, Segment};

pub(super) struct Trie<T> {
    /// The values of the pattern that ends here.
    pub values: Vec<T>,
    pub exact: BTreeMap<Segment, Trie<T>>,
    pub any: Option<Box<Trie<T>>>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { values: Vec::new(), exact: BTreeMap::new(), any: None }
    }
}

impl<T> Trie<T> {
    pub fn insert(&mut self, pattern: &Pattern, value: T) {
        let end = pattern.0.iter().fold(self, |node, part| match part {
            Some(segment) => node.exact.entry(segment.clone()).or_default(),
            None => node.any.get_or_insert_default(),
        });
        end.values.push(value);
    }

    /// Whether one of the trie's patterns matches every name that `parts` does. Adds the nodes that it visits to
    /// `visited`.
    pub fn covers(&self, parts: &[Option<Segment>], visited: &mut usize) -> bool {
        *visited += 1;
        let Some((first, rest)) = parts.split_first().filter(|_| self.values.is_empty()) else {
            return !self.values.is_empty();
        };
        let exact = first.as_ref().and_then(|segment| self.exact.get(segment));
        exact.into_iter().chain(self.any.as_deref()).any(|next| next.covers(rest, visited))
    }
}

impl<'a, T> FromIterator<(&'a Pattern, T)> for Trie<T> {
    fn from_iter<I: IntoIterator<Item = (&'a Pattern, T)>>(entries: I) -> Self {
        let mut trie = Self::default();
        entries.into_iter().for_each(|(pattern, value)| trie.insert(pattern, value));
        trie
    }
}
