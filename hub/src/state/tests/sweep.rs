//! The sweep finds a wake-up that was lost, and nothing else.

use std::time::Duration;

use fairlead_runtime::Key;

use super::rig::nodes;
use super::rounds::Leader;
use super::writes::hub;
use crate::controllers::Task;
use crate::state::sweep::{Sweep, SweepTotals};

const INTERVAL: Duration = Duration::from_secs(10);

/// Steps until a pass is complete, and returns the kinds that it has written.
fn pass(hub: &mut Leader, sweep: &mut Sweep) -> Vec<String> {
    let (before, mut kinds) = (sweep.totals.passes, Vec::new());
    while sweep.totals.passes == before {
        let now = hub.now();
        kinds.extend(hub.replica.sweep(sweep, now).into_iter().map(|(_, write)| write.target.kind.name.to_string()));
    }
    kinds.sort();
    kinds
}

/// A hub at rest, which also has the objects that it has applied.
fn hub_at_rest(services: usize) -> Leader {
    let mut hub = hub("Global", services);
    for kind in ["PodDisruptionBudget", "RoleBinding", "Service"] {
        let object = hub.applied[kind].clone();
        hub.put((kind, Key::of(&serde_json::from_value(object["metadata"].clone()).unwrap()), object));
    }
    hub.settle();
    hub
}

/// A hub that has a new node and a new HubConfig, and has dropped the tasks that those woke.
fn hub_that_has_lost_wake_ups() -> Leader {
    let mut hub = hub_at_rest(3);
    hub.put(nodes("west", &["198.51.100.1", "198.51.100.2"]));
    hub.put(("HubConfig", Key::cluster(fairlead_api::names::HUB_CONFIG), serde_json::json!({"spec": {}})));
    hub.update();
    hub.replica.state.effects.tasks.clear();
    hub
}

#[test]
fn a_pass_over_a_hub_at_rest_takes_its_interval_and_writes_nothing() {
    for services in [1, 100] {
        let (mut hub, mut sweep) = (hub_at_rest(services), Sweep::new(INTERVAL));
        let began = sweep.due;
        assert_eq!(pass(&mut hub, &mut sweep), [""; 0]);
        let took = sweep.due - began;
        assert!(took.abs_diff(INTERVAL) <= INTERVAL / 4, "{took:?} for {services} Services");
        assert_eq!(sweep.totals, SweepTotals { passes: 1, writes: 0 });
    }
}

#[test]
fn each_write_that_a_lost_wake_up_has_kept_back_is_sent_and_counted() {
    let (mut hub, mut sweep) = (hub_that_has_lost_wake_ups(), Sweep::new(INTERVAL));
    assert_eq!(pass(&mut hub, &mut sweep), ["HubConfig", "NodeSet"]);
    assert_eq!(sweep.totals, SweepTotals { passes: 1, writes: 2 });
}

#[test]
fn a_task_that_is_woken_just_after_the_sweep_has_run_it_is_not_counted() {
    let (mut hub, mut sweep) = (hub_that_has_lost_wake_ups(), Sweep::new(Duration::from_secs(1)));
    let now = hub.now();
    assert!(hub.replica.sweep(&mut sweep, now).is_empty());
    sweep.clear(&Task::Config);
    assert_eq!(pass(&mut hub, &mut sweep), ["NodeSet"]);
}
