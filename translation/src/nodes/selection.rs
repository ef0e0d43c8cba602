//! Which nodes a selector picks. One job matches each distinct selector, so a node's change runs a Service's job only
//! if it changes that Service's nodes.

use fairlead_proto::Placement;
use fairlead_runtime::Key;

use crate::annotations::selector::TextSelector;
use crate::cache::Node;
use crate::engine::{Fact, Job, JobContext};

/// Some job needs the nodes of this selector.
#[derive(PartialEq)]
struct Wanted(TextSelector);

#[derive(PartialEq)]
struct Selected(Placement);

impl Fact for Wanted {
    const JOB: Option<Job> = Some(Job::new("node-selector", run));
}

impl Fact for Selected {}

/// The nodes that `selector` picks. `None` until they are known, which marks the run as incomplete.
pub(crate) fn selected(cx: &JobContext, selector: TextSelector) -> Option<Placement> {
    let key = Key::cluster(selector.to_string());
    cx.out.publish(&key, Wanted(selector));
    let nodes = cx.facts(&key).next().map(|Selected(nodes)| nodes.clone());
    if nodes.is_none() {
        cx.out.mark_incomplete();
    }
    nodes
}

fn run(cx: &JobContext, key: &Key) {
    let Some(Wanted(selector)) = cx.facts(key).next() else { return };
    let selected = cx.list::<Node>("").into_iter().filter(|(_, node)| selector.matches(&node.labels));
    cx.out.publish(key, Selected(Placement { nodes: selected.map(|(key, _)| (key.name.to_string(), 1)).collect() }));
}
