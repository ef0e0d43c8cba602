//! What is said while the tunnel carries nothing.

use super::*;

const CONDITIONS: [(&str, &str, &str); 4] = [
    ("Service", "db", "fairlead.dev/Ready"),
    ("Gateway", "front", "Programmed"),
    ("HTTPRoute", "site", "ResolvedRefs"),
    ("TCPRoute", "tcp", "ResolvedRefs"),
];

fn serving(transport: (bool, bool)) -> Tenant {
    let mut tenant = Tenant::new(transport);
    tenant.apply("Service", "db", "", BALANCER);
    tenant.route("HTTPRoute", "site", "name: web, port: 80");
    tenant.route("TCPRoute", "tcp", "name: web, port: 80");
    tenant.ingress("old", "web", "number: 80");
    tenant.wait(SETTLE);
    tenant
}

/// Which of the [`CONDITIONS`], the Ingress's problems and the NodeSet name the connector's cause.
fn reports(tenant: &mut Tenant) -> Vec<bool> {
    let Some(Object::NodeSet(nodes)) = tenant.sent(Kind::NodeSet, "") else { panic!("there is no NodeSet") };
    let says_so = |(kind, name, condition)| {
        let text = tenant.condition(kind, name, condition);
        let is_down = text.starts_with("False TunnelDown") && text.contains("cannot reach the relay");
        assert!(is_down || text.starts_with("True"), "{kind}: {text}");
        is_down
    };
    let ingress = tenant.rig.problems().contains(&"Ingress shop/old: TunnelDown".into());
    CONDITIONS
        .map(says_so)
        .into_iter()
        .chain([ingress, nodes.tunnel_fault.contains("cannot reach the relay")])
        .collect()
}

#[test]
fn a_tunnel_that_is_down_is_an_outage_of_all_that_uses_it_and_of_nothing_else() {
    for (transport, expected) in
        [(TUNNEL, [true; 6]), (AUTO_WITH_CIDRS, [false, true, true, true, true, true]), (NODE_PORT, [false; 6])]
    {
        let mut tenant = serving(transport);
        tenant.tunnel(down());
        assert_eq!(reports(&mut tenant), expected, "{transport:?}");
        assert!(tenant.condition("HTTPRoute", "site", "Accepted").starts_with("True"), "its DNS records must stay");
        tenant.tunnel(TunnelState::Up);
        assert_eq!(reports(&mut tenant), [false; 6], "{transport:?}");
    }
}

#[test]
fn a_new_process_keeps_the_fault_until_it_has_probed() {
    let mut tenant = serving(TUNNEL);
    tenant.tunnel(down());
    let before = tenant.rig.objects.clone();
    tenant.rig.apply(Update::Tunnel(TunnelState::Unknown));
    tenant.restart();
    tenant.connect(Some(TUNNEL));
    assert_eq!(reports(&mut tenant), [true; 6]);
    assert_eq!(tenant.rig.objects, before);
}

#[test]
fn a_published_service_that_cannot_be_written_is_an_outage_of_its_users() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.unwritable.push("PublishedService");
    tenant.apply("Service", "db", "", BALANCER);
    let target = tenant.rig.writes()[0].target.clone();
    tenant.rig.failures.insert(target, "exceeded quota".into());
    tenant.rig.written();
    assert!(tenant.condition("Service", "db", "fairlead.dev/Ready").starts_with("True"));
    tenant.wait(SETTLE);
    let ready = tenant.condition("Service", "db", "fairlead.dev/Ready");
    assert!(ready.starts_with("False PublicationFailed") && ready.contains("exceeded quota"), "{ready}");
    tenant.unwritable.clear();
    tenant.rest();
    assert!(tenant.condition("Service", "db", "fairlead.dev/Ready").starts_with("True"));
}
