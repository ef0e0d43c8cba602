//! The names that a Service asks the hub for.

use fairlead_proto::put::Object;

use super::*;
use crate::names::{self, HOSTNAME, is_generated, status};

fn annotate(rig: &mut Rig, value: &str) {
    let mut body = Case::read("fields").services["plain"].clone();
    body["metadata"]["annotations"] = json!({HOSTNAME: value});
    rig.put(object("Service", "plain", &body));
    rig.settle();
}

/// `None` while the load balancer is held.
fn records(rig: &mut Rig) -> Option<Vec<String>> {
    let Desired::Present(_, Object::LoadBalancer(balancer)) = rig.hub().remove(&service::id(&key("plain")))? else {
        return None;
    };
    Some(balancer.names.unwrap_or_default().records)
}

fn told(rig: &Rig, reason: &str) -> bool {
    rig.events.iter().any(|event| event.starts_with(&format!("Service shop/plain: Warning {reason}")))
}

#[test]
fn a_service_shows_its_published_names_and_keeps_them_through_a_typo_and_a_restart() {
    let mut rig = Case::read("fields").plan(true);
    annotate(&mut rig, "auto, db.example.test, *.db.example.test");
    assert_eq!(records(&mut rig), None);
    names::deny(&mut rig);
    assert_eq!(records(&mut rig), Some(vec![]));
    assert!(told(&rig, "NamesUnavailable"), "{:?}", rig.events);

    names::grant(&mut rig, false);
    let asked = records(&mut rig).unwrap();
    assert!(is_generated(&asked[0], "plain") && asked[1..] == ["db.example.test", "*.db.example.test"], "{asked:?}");
    let names =
        vec![status(&asked[0], "Published"), status(&asked[1], "DomainNotAllowed"), status(&asked[2], "Published")];
    rig.answer(&service::id(&key("plain")), Status { addresses: vec!["192.0.2.1".into()], names, ..Status::default() });
    rig.store();
    let shown = rig.objects[&("Service".to_owned(), key("plain"))]["status"]["loadBalancer"]["ingress"].clone();
    assert_eq!((shown.as_array().unwrap().len(), &shown[1]["hostname"]), (2, &json!(asked[0])));
    assert!(told(&rig, "DomainNotAllowed"), "{:?}", rig.events);

    rig.restart();
    assert_eq!(records(&mut rig), None);
    rig.connect();
    names::grant(&mut rig, false);
    annotate(&mut rig, "auto; db.example.test:5432");
    assert_eq!(records(&mut rig), Some(asked));
}

#[test]
fn the_annotations_for_an_ingress_s_hosts_are_not_taken_for_typos() {
    for key in ["fairlead.dev/issue-certificate", "fairlead.dev/dns-records"] {
        let (mut rig, mut body) = (Case::read("fields").plan(true), Case::read("fields").services["plain"].clone());
        body["metadata"]["annotations"] = json!({key: "true"});
        rig.put(object("Service", "plain", &body));
        rig.settle();
        let advice = format!("{key} does nothing on a Service");
        assert!(rig.events.iter().any(|event| event.contains(&advice)), "{:?}", rig.events);
    }
}
