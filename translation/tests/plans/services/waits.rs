//! When a new Service's status says that it waits.

use super::*;

const MOMENT: Duration = Duration::from_millis(100);

/// A connected agent with these new Services.
fn with(names: &[&str]) -> Rig {
    let mut case = Case::read("fields");
    case.services = names.iter().map(|name| ((*name).to_owned(), case.services["plain"].clone())).collect();
    let services = std::mem::take(&mut case.services);
    let mut rig = case.plan(true);
    services.iter().for_each(|(name, body)| rig.put(object("Service", name, body)));
    rig.settle();
    rig
}

/// The reason of `Ready` in the status that is to be written.
fn reason(rig: &Rig, name: &str) -> Option<String> {
    let write = rig.writes().into_iter().find(|write| write.target.key == key(name))?;
    let Action::Replace(_, fields) = &write.action else { panic!("{write:?}") };
    let ready = fields[0].1.as_array()?.iter().find(|condition| condition["type"] == "fairlead.dev/Ready")?;
    ready["reason"].as_str().map(String::from)
}

fn waiting(reason: &str) -> Reply {
    Reply { pending: true, unready: Some(reason.into()), ..Reply::default() }
}

fn at(address: &str) -> Reply {
    Reply { addresses: vec![address.into()], ..Reply::default() }
}

#[test]
fn a_prompt_address_is_the_only_write_and_only_another_address_is_an_event() {
    let mut rig = with(&["web"]);
    waiting("Allocating").send(&mut rig, "web");
    rig.advance(MOMENT);
    assert_eq!(reason(&rig, "web"), None);
    at("192.0.2.1").send(&mut rig, "web");
    assert_eq!((reason(&rig, "web").as_deref(), rig.events.len()), (Some("Serving"), 0));

    rig.store();
    at("192.0.2.2").send(&mut rig, "web");
    assert_eq!(
        Vec::from_iter(&rig.events),
        ["Service shop/web: Normal AddressAssigned: The load balancer is at 192.0.2.2."]
    );
}

#[test]
fn a_silent_hub_shows_soon_and_a_refusal_at_once() {
    let mut rig = with(&["web", "refused"]);
    Reply { refused: true, ..Reply::default() }.send(&mut rig, "refused");
    assert_eq!(reason(&rig, "refused").unwrap(), "OverLimit");
    rig.advance(PATIENCE - MOMENT);
    assert_eq!(reason(&rig, "web"), None);
    rig.advance(MOMENT);
    assert_eq!(reason(&rig, "web").unwrap(), "Pending");
}

#[test]
fn behind_others_a_service_waits_for_up_to_five_minutes_unless_the_hub_names_a_cause() {
    let mut rig = with(&["ahead", "behind", "unprovided"]);
    waiting("WaitingForProvider").send(&mut rig, "unprovided");
    for second in 1..=300 {
        at("192.0.2.1").send(&mut rig, "ahead");
        rig.advance(Duration::from_secs(1));
        assert_eq!(reason(&rig, "unprovided").is_some(), second >= 2, "after {second} s");
        assert_eq!(reason(&rig, "behind").is_some(), second == 300, "after {second} s");
    }
}
