//! The hostnames of one server, each under the nearest one that covers it, with its routes in order.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use fairlead_proto::hostnames::Hostname;

/// Some Envoy routes that stay together, such as those of one entry.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Step<'a> {
    pub fallback: bool,
    /// Whether the routes need the plain spelling of a request's path.
    pub guards: bool,
    pub routes: &'a [Box<[u8]>],
    /// The routes for requests that a trusted proxy forwards with the other scheme, if those differ.
    pub other_scheme: Option<&'a [Box<[u8]>]>,
    /// What is joined to each route: its statistics if it has them, or the clients that it refuses.
    pub joined: &'a [u8],
    /// A further route to join, whose path the requests must match too.
    pub narrowed: &'a [u8],
    /// The further protocols that the routes' requests may upgrade to.
    pub upgrades: &'a [String],
}

pub struct Node<'a> {
    pub hostname: Hostname<'a>,
    /// The size of the hostname's own routes.
    pub bytes: usize,
    /// The size of the routes of all hostnames that cover this hostname.
    pub inherited: usize,
    parent: Option<usize>,
    is_leaf: bool,
    steps: Range<usize>,
}

#[derive(Default)]
pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    steps: Vec<Step<'a>>,
}

impl<'a> Tree<'a> {
    /// Adds a hostname that sorts after all that are there.
    pub fn push(&mut self, hostname: Hostname<'a>, steps: impl Iterator<Item = Step<'a>>) {
        let mut above = iter::successors(self.nodes.len().checked_sub(1), |at| self.nodes[*at].parent);
        let parent = above.find(|at| self.nodes[*at].hostname.covers(hostname));
        let mut inherited = 0;
        if let Some(parent) = parent.map(|at| &mut self.nodes[at]) {
            parent.is_leaf = false;
            inherited = parent.inherited + parent.bytes;
        }
        let start = self.steps.len();
        self.steps.extend(steps);
        let size = |step: &Step| {
            let routes = step.routes.iter().chain(step.other_scheme.unwrap_or_default());
            routes
                .map(|route| route.len() + step.joined.len() + step.narrowed.len())
                .chain(step.upgrades.iter().map(String::len))
                .sum::<usize>()
        };
        let bytes = self.steps[start..].iter().map(size).sum();
        self.nodes.push(Node { hostname, bytes, inherited, parent, is_leaf: true, steps: start..self.steps.len() });
    }

    pub fn steps(&self, node: &Node) -> &[Step<'a>] {
        &self.steps[node.steps.clone()]
    }

    /// All hostnames that cover `node`, the best fit first.
    pub fn above(&self, node: &Node) -> impl Iterator<Item = &Node<'a>> {
        iter::successors(node.parent, |at| self.nodes[*at].parent).map(|at| &self.nodes[at])
    }

    /// Every node, in sets that route alike: those of one set cover no other, and have one parent and equal routes.
    /// The sets are in the order of their first hostnames.
    pub fn alike(&self) -> Vec<Vec<&Node<'a>>> {
        let (mut sets, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
        for node in &self.nodes {
            let new = sets.len();
            let at = if node.is_leaf { *places.entry((node.parent, self.steps(node))).or_insert(new) } else { new };
            match sets.get_mut(at) {
                Some(set) => set.push(node),
                None => sets.push(vec![node]),
            }
        }
        sets
    }
}
