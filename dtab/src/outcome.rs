//! What becomes of a name.

use std::collections::BTreeMap;

use super::Target;

/// The fraction of the requests that goes to each target. `None` is the part that goes nowhere. They add up to 1.
pub type Split = BTreeMap<Option<Target>, f64>;

/// The result of binding a name or a tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Nothing knows the name, so the next alternative is tried.
    Negative,
    /// Binding met `!`.
    Failed,
    /// A chain of lookups was too long. No alternative and no union hides this.
    TooDeep,
    /// The name is bound, if only to nothing.
    Bound(Split),
}

impl Outcome {
    pub(super) fn bound_to(target: Option<Target>) -> Self {
        Self::Bound(Split::from([(target, 1.0)]))
    }

    /// Divides the weight between the branches that are bound. If all of those weigh nothing, they are equal.
    pub(super) fn union(branches: Vec<(f64, Split)>) -> Self {
        let total: f64 = branches.iter().map(|(weight, _)| weight).sum();
        let count = branches.len() as f64;
        let mut split = Split::new();
        for (weight, branch) in branches {
            let part = if total > 0.0 { weight / total } else { 1.0 / count };
            for (target, fraction) in branch.into_iter().filter(|_| part > 0.0) {
                *split.entry(target).or_default() += part * fraction;
            }
        }
        if split.is_empty() { Self::Negative } else { Self::Bound(split) }
    }

    /// Whether any request reaches a Service.
    pub fn reaches_a_service(&self) -> bool {
        matches!(self, Self::Bound(split) if split.keys().any(Option::is_some))
    }

    /// Where requests go. To a client, all the ways of not being bound look alike.
    pub fn into_split(self) -> Split {
        if let Self::Bound(split) = self { split } else { Split::from([(None, 1.0)]) }
    }
}
