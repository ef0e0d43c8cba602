//! The life of the ConfigMap `service-selector`.

use std::time::Duration;

use super::imports::{hear, importer, offer, select, services};
use super::{find, join, store_writes};
use crate::rig::Rig;

const KEY: &str = "fairlead-system/service-selector";

#[test]
fn a_new_install_gets_the_default_once_and_deleting_it_ends_all_imports() {
    let mut rig = Rig::new(&["--create-namespaces"]);
    store_writes(&mut rig);
    join(&mut rig, "west", &[], &[]);
    hear(&mut rig, &[offer("east", "a/yes", &[("fairlead.dev/export", "true")]), offer("east", "a/no", &[])]);
    assert_eq!(services(&rig), ["a/yes-east"]);

    rig.remove("ConfigMap", KEY);
    assert_eq!(store_writes(&mut rig), [""; 0], "it may be in the middle of being replaced");
    rig.advance(Duration::from_secs(5));
    store_writes(&mut rig);
    rig.restart();
    store_writes(&mut rig);
    assert!(services(&rig).is_empty() && find(&rig, "ConfigMap", KEY).is_none());
}

#[test]
fn a_broken_edit_keeps_the_last_good_selectors_across_a_restart() {
    let mut rig = importer(&[], "- matchLabels: {team: a}");
    let offers = ["a", "a", "b"].iter().zip(["shop/old", "shop/new", "shop/other"]);
    let offers: Vec<_> = offers.map(|(team, key)| offer("east", key, &[("team", team)])).collect();
    hear(&mut rig, &offers[..1]);
    select(&mut rig, "- matchLabels: {team: b}\n- matchLabel: {team: c}");
    store_writes(&mut rig);
    assert!(rig.events.iter().any(|event| event.contains("Warning InvalidSelectors: selectorConfiguration, line 2: ")));

    rig.restart();
    join(&mut rig, "west", &[], &[]);
    hear(&mut rig, &offers);
    assert_eq!(services(&rig), ["shop/new-east", "shop/old-east"]);

    rig.remove("ConfigMap", &format!("{KEY}-applied"));
    store_writes(&mut rig);
    assert_eq!(services(&rig).len(), 2, "with no good version at all, nothing is deleted");

    select(&mut rig, "[]");
    store_writes(&mut rig);
    assert!(services(&rig).is_empty());
}
