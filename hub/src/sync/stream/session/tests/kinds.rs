//! What is particular to Routes, Secrets, Exports and PodSets.

use fairlead_api::labels;
use fairlead_proto::Delete;
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::Secret;

use super::harness::{object, send};
use super::*;
use crate::cache::TlsRecord;

const NAMED_BY_ORIGIN: [Kind; 5] = [Kind::Secret, Kind::PodSet, Kind::Export, Kind::LoadBalancer, Kind::Route];

/// A synced session over objects that an earlier connection stored.
fn synced(stored: &[&Put]) -> Harness {
    let earlier = author(CLUSTER, 1);
    let mut harness = Harness::new(CLUSTER, &stored.iter().map(|put| (&earlier, *put)).collect::<Vec<_>>());
    harness.list(&Kind::ALL, stored);
    assert!(harness.session.is_synced() && harness.writes.is_empty() && harness.heard().is_empty());
    harness
}

/// The writes that the session would have under way together.
fn under_way(harness: &mut Harness) -> Vec<(Item, Write)> {
    harness.review();
    if harness.session.begin_fence() {
        harness.session.pass_fence();
    }
    std::iter::from_fn(|| harness.session.next_write(&harness.crds, harness.now)).collect()
}

/// Lets those land, and returns their kinds.
fn round(harness: &mut Harness) -> Vec<Kind> {
    let writes = under_way(harness);
    let land = |(item, write): (Item, Write)| {
        assert!(fixture::apply(&mut harness.crds, &write));
        harness.session.mark(&item);
        item.kind
    };
    writes.into_iter().map(land).collect()
}

#[test]
fn each_kind_reads_back_as_sent_and_must_be_named_after_its_origin() {
    for kind in NAMED_BY_ORIGIN {
        let (first, second) = (object(kind, "web", 1), object(kind, "web", 2));
        let mut harness = synced(&[&first]);
        harness.send(put(&second));
        harness.send(put(&Put { name: first.name.clone(), ..object(kind, "other", 1) }));
        assert!(harness.has(&second) && harness.heard() == ["Invalid"], "{kind:?}");
        harness.send(delete(&second));
        assert!(!harness.has(&second) && harness.writes.len() == 2, "{kind:?}");
    }
}

#[test]
fn the_hubs_own_secrets_cannot_be_named_and_are_never_swept() {
    let secret = object(Kind::Secret, "web", 1);
    for name in [names::JOIN_TOKEN, names::AGENT_IDENTITY, &names::workload("tls-a"), "tls-by-hand"] {
        let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &secret)]);
        // As if somebody had given it the label and the annotations of a tenant's Secret.
        let mislabelled = harness.crds.tls.get(&key(&secret)).unwrap().value.clone();
        fixture::put(&mut harness.crds.tls, &Key::new(NAMESPACE, name), mislabelled);
        let named = Put { name: name.into(), ..secret.clone() };
        let deletion = Body::Delete(Delete { kind: Kind::Secret.wire(), name: name.into() });
        for body in [put(&named), inventory(Kind::Secret, &[&named], false), deletion] {
            assert_eq!(harness.receive(body).unwrap_err().code(), Code::InvalidArgument);
        }
        harness.list(&Kind::ALL, &[]);
        assert_eq!(harness.writes.iter().map(|write| &write.target.key).collect::<Vec<_>>(), [&key(&secret)]);
    }
}

#[test]
fn a_secret_is_created_with_the_label_that_tells_it_from_the_hubs_own() {
    let mut harness = synced(&[]);
    harness.send(put(&object(Kind::Secret, "web", 1)));
    let fairlead_runtime::Action::Create(body) = harness.writes.remove(0).action else { panic!("not a creation") };
    assert!(TlsRecord::is_one(&serde_json::from_value::<Secret>(body).unwrap()));
}

#[test]
fn a_change_of_certificate_stores_the_new_then_its_users_and_deletes_the_old_last() {
    let old = object(Kind::Secret, "old", 1);
    let mut harness = synced(&[&old, &balancer("web", 1)]);
    harness.receive(delete(&old)).unwrap();
    for (kind, name) in [(Kind::Secret, "new"), (Kind::LoadBalancer, "web"), (Kind::Route, "web"), (Kind::Export, "a")]
    {
        harness.receive(put(&object(kind, name, 2))).unwrap();
    }
    assert_eq!(round(&mut harness), [Kind::Secret, Kind::Export]);
    assert_eq!(round(&mut harness), [Kind::LoadBalancer, Kind::Route]);
    assert!(harness.has(&old));
    assert_eq!(round(&mut harness), [Kind::Secret]);
    assert!(!harness.has(&old));
}

#[test]
fn a_secret_that_comes_later_or_cannot_be_stored_holds_nothing_up() {
    let (stuck, route, mut harness) = (object(Kind::Secret, "stuck", 1), object(Kind::Route, "web", 1), synced(&[]));
    harness.receive(put(&stuck)).unwrap();
    harness.receive(put(&route)).unwrap();
    assert_eq!(under_way(&mut harness).len(), 1);

    harness.receive(put(&object(Kind::Secret, "later", 1))).unwrap();
    harness.failures.insert(item(&stuck).target(&NAMESPACE.into()), "exceeded quota".into());
    harness.session.mark(&item(&stuck));
    assert!(under_way(&mut harness).iter().any(|(written, _)| *written == item(&route)));
}

#[test]
fn on_connecting_a_secret_is_swept_only_when_the_rest_is_stored() {
    let (old, changed, earlier) = (object(Kind::Secret, "old", 1), balancer("web", 2), author(CLUSTER, 1));
    let mut harness = Harness::new(CLUSTER, &[(&earlier, &old), (&earlier, &balancer("web", 1))]);
    harness.list(&Kind::ALL, &[&changed]);
    assert!(harness.has(&old) && harness.heard() == ["Want 1"]);
    harness.send(put(&changed));
    assert!(!harness.has(&old));
}

#[test]
fn what_an_earlier_cluster_left_keeps_its_nodes_until_the_operator_confirms() {
    for kind in NAMED_BY_ORIGIN.into_iter().filter(|kind| *kind != Kind::PodSet) {
        let (old, left, old_nodes) = (author("old", 1), object(kind, "left", 1), nodes("old", &[]));
        let mut harness = Harness::new("new", &[(&old, &left), (&old, &old_nodes)]);
        harness.list(&Kind::ALL, &[]);
        assert!(harness.has(&left) && harness.has(&old_nodes) == (kind != Kind::Secret), "{kind:?}");

        let confirmation = [(labels::CONFIRM_CLUSTER.to_owned(), "new".to_owned())].into();
        fixture::edit_tenant(&mut harness.crds, |tenant| tenant.metadata.annotations = Some(confirmation));
        harness.settle();
        assert!(!harness.has(&left) && !harness.has(&old_nodes), "{kind:?}");
    }
}

#[test]
fn routes_and_exports_report_their_own_kind_once_decided() {
    let (route, export) = (object(Kind::Route, "web", 1), object(Kind::Export, "web", 1));
    let mut harness = synced(&[&route, &export]);
    for (generation, expected) in [(0, &[][..]), (1, &["Status Export hub,west", "Status Route "])] {
        let accepted = vec![Verdict::yes(fairlead_proto::Reason::Accepted, "").condition(
            names::ACCEPTED,
            &[],
            Some(generation),
            harness.now,
        )];
        let mut record = harness.crds.routes.get(&key(&route)).unwrap().value.clone();
        record.status.conditions = accepted.clone();
        fixture::put(&mut harness.crds.routes, &key(&route), record);
        let mut record = harness.crds.exports.get(&key(&export)).unwrap().value.clone();
        (record.status.conditions, record.status.importers) = (accepted, vec!["hub".into(), "west".into()]);
        harness.crds.exports.apply(Event::Put(key(&export), fixture::revision(), record));
        [&route, &export].into_iter().for_each(|one| harness.session.mark(&item(one)));
        harness.settle();
        assert_eq!(harness.heard(), expected);
    }
}

#[test]
fn the_refusal_of_a_secret_is_taken_back_when_it_is_stored() {
    let (secret, mut harness) = (object(Kind::Secret, "web", 1), synced(&[]));
    for paused in [true, false] {
        fixture::edit_tenant(&mut harness.crds, |tenant| tenant.spec.paused = paused);
        harness.send(put(&secret));
    }
    assert_eq!(harness.heard(), ["Paused", "Status Secret "]);
}

#[test]
fn routes_that_fill_their_room_leave_that_of_other_kinds() {
    let wide = |index: usize| {
        let Some(Object::Route(mut route)) = object(Kind::Route, &format!("r{index}"), 1).object else { panic!() };
        let hostnames = (0..1_000).map(|index| format!("h{index}.example")).collect();
        let attachment = fairlead_proto::Attachment {
            load_balancer: "a".into(),
            port: 80,
            hostnames,
            server: "".into(),
            ..Default::default()
        };
        (route.attachments, route.rules) = (vec![attachment], vec![Default::default(); 150]);
        send(Object::Route(route))
    };
    let mut harness = synced(&[]);
    (0..5).for_each(|index| harness.send(put(&wide(index))));
    harness.send(put(&balancer("web", 80)));
    assert!(harness.heard() == ["LimitExceeded"] && harness.writes.len() == 5);
    harness.send(delete(&wide(0)));
    assert_eq!(harness.heard(), ["Want 1"]);
}

#[test]
fn an_agent_without_a_tunnel_syncs_with_no_inventory_of_pods_and_those_of_a_newer_agent_go() {
    let pods = object(Kind::PodSet, "web", 1);
    let others: Vec<_> = Kind::ALL.into_iter().filter(|kind| *kind != Kind::PodSet).collect();
    for has_tunnel in [true, false] {
        let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &pods)]);
        if !has_tunnel {
            harness.session.expect_no_pod_sets();
        }
        harness.list(&others, &[]);
        assert_eq!((harness.session.is_synced(), harness.has(&pods)), (!has_tunnel, has_tunnel));
    }
}

#[test]
fn the_pods_of_an_earlier_cluster_go_with_no_confirmation() {
    let (earlier, [pods, route]) = (author("earlier", 1), [Kind::PodSet, Kind::Route].map(|it| object(it, "web", 1)));
    let mut harness = Harness::new(CLUSTER, &[(&earlier, &pods), (&earlier, &route)]);
    harness.list(&Kind::ALL, &[]);
    assert_eq!([harness.has(&pods), harness.has(&route)], [false, true]);
}
