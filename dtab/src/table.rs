//! A table as it was written. `Display` gives text that parses to the same rules.

use std::fmt;

use super::{Name, Pattern};

/// Rules, in the order of the text. The last one is tried first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The rules.
    pub rules: Vec<Rule>,
}

/// `prefix => tree`.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The line on which the rule starts, from 1.
    pub line: usize,
    /// The names that the rule rewrites.
    pub prefix: Pattern,
    /// What replaces the prefix.
    pub tree: Tree,
}

/// The right side of a rule.
#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    /// A name to look up, with the rest of the matched name after it.
    Path(Name),
    /// `~`: try the next alternative.
    Negative,
    /// `!`: stop, and fail.
    Fail,
    /// `$`: stop, and bind to nothing.
    Empty,
    /// `a | b`: the first that is not negative.
    Alternatives(Vec<Tree>),
    /// `2 * a & b`: all that bind, by weight.
    Union(Vec<(f64, Tree)>),
}

impl Table {
    /// Whether the rules that match a name leave it to a namer. As in Finagle, a rule whose result only turns out to
    /// be negative does not.
    pub(super) fn leaves_to_namer(&self, matching: &[usize]) -> bool {
        match matching {
            [] => true,
            [only] => self.rules[*only].tree == Tree::Negative,
            _ => false,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} => {}", self.prefix, self.tree)
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(name) => name.fmt(f),
            Self::Negative => f.write_str("~"),
            Self::Fail => f.write_str("!"),
            Self::Empty => f.write_str("$"),
            Self::Alternatives(trees) => {
                let show = |tree: &Self| match tree {
                    Self::Alternatives(_) => format!("({tree})"),
                    _ => tree.to_string(),
                };
                f.write_str(&trees.iter().map(show).collect::<Vec<_>>().join(" | "))
            }
            Self::Union(branches) => {
                let show = |(weight, tree): &(f64, Self)| {
                    let weight = if *weight == 1.0 { String::new() } else { format!("{weight} * ") };
                    match tree {
                        Self::Alternatives(_) | Self::Union(_) => format!("{weight}({tree})"),
                        _ => format!("{weight}{tree}"),
                    }
                };
                f.write_str(&branches.iter().map(show).collect::<Vec<_>>().join(" & "))
            }
        }
    }
}
