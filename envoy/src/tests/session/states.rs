//! What an operator is told of each resource.

use fairlead_proto::inventory::SyncState;
use fairlead_proto::inventory::SyncState::{Pending, Rejected, Removing, Synced};

use super::*;

fn clusters(world: &World) -> Vec<SyncState> {
    world.session.feed(Kind::Cluster).states(&world.store).into_iter().map(|(_, state, _)| state).collect()
}

#[test]
fn a_resource_is_synced_only_once_envoy_has_accepted_its_current_version() {
    let mut world = World::settled(3);
    assert_eq!(clusters(&world), [Synced; 3]);
    world.set("1", resources("1", [POISON, "1", "1", "1"]));
    world.set("2", Vec::new());
    assert_eq!(clusters(&world), [Synced, Pending, Removing]);
    assert!(world.respond());
    assert_eq!(clusters(&world), [Synced, Pending, Removing]);
    world.settle();
    assert_eq!(clusters(&world), [Synced, Rejected]);
    world.set("1", resources("1", ["2"; 4]));
    assert_eq!(clusters(&world), [Synced, Pending]);
    world.settle();
    assert_eq!(clusters(&world), [Synced; 2]);
}
