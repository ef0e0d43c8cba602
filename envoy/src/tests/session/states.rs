//! What an operator is told of each resource.

use fairlead_proto::inventory::SyncState;
use fairlead_proto::inventory::SyncState::{Pending, Rejected, Removing, Synced};

use super::*;

fn clusters(harness: &Harness) -> Vec<SyncState> {
    harness.session.feed(Kind::Cluster).states(&harness.store).into_iter().map(|(_, state, _)| state).collect()
}

#[test]
fn a_resource_is_synced_only_once_envoy_has_accepted_its_current_version() {
    let mut harness = Harness::settled(3);
    assert_eq!(clusters(&harness), [Synced; 3]);
    harness.set("1", resources("1", [POISON, "1", "1", "1"]));
    harness.set("2", Vec::new());
    assert_eq!(clusters(&harness), [Synced, Pending, Removing]);
    assert!(harness.respond());
    assert_eq!(clusters(&harness), [Synced, Pending, Removing]);
    harness.settle();
    assert_eq!(clusters(&harness), [Synced, Rejected]);
    harness.set("1", resources("1", ["2"; 4]));
    assert_eq!(clusters(&harness), [Synced, Pending]);
    harness.settle();
    assert_eq!(clusters(&harness), [Synced; 2]);
}
