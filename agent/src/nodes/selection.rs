//! Which nodes a selector picks. One job matches each distinct selector, so a node's change runs a Service's job only
//! if it changes that Service's nodes.

use fairlead_proto::Placement;
use fairlead_runtime::Key;
use kube::core::{Selector, SelectorExt};

use crate::cache::Node;
use crate::engine::{Fact, Job, Pass};

/// Some job needs the nodes of this selector.
#[derive(PartialEq)]
struct Wanted(Selector);

#[derive(PartialEq)]
struct Selected(Placement);

impl Fact for Wanted {
    const JOB: Option<Job> = Some(Job::new("node-selector", run));
}

impl Fact for Selected {}

/// The nodes that `selector` picks. `None` until they are known, which marks the run as incomplete.
pub(crate) fn selected(pass: &Pass, selector: Selector) -> Option<Placement> {
    let key = Key::cluster(selector.to_string());
    pass.out.publish(&key, Wanted(selector));
    let nodes = pass.facts(&key).next().map(|Selected(nodes)| nodes.clone());
    if nodes.is_none() {
        pass.out.wait();
    }
    nodes
}

fn run(pass: &Pass, key: &Key) {
    let Some(Wanted(selector)) = pass.facts(key).next() else { return };
    let selected = pass.list::<Node>("").into_iter().filter(|(_, node)| selector.matches(&node.labels));
    pass.out.publish(key, Selected(Placement { nodes: selected.map(|(key, _)| (key.name.to_string(), 1)).collect() }));
}
