//! What still takes effect on a Gateway while a part of it cannot be used.

use fairlead_proto::{Kept, hub_message};

use super::*;

const TO_TILL: &str =
    "parentRefs: [{name: front, port: 1}], rules: [{backendRefs: [{name: till, namespace: bank, port: 80}]}]";
const GRANT: &str =
    "from: [{group: gateway.networking.k8s.io, kind: TCPRoute, namespace: shop}], to: [{group: '', kind: Service}]";

fn listeners(ports: &[u32]) -> String {
    let listener = |port| format!("{{name: p{port}, protocol: TCP, port: {port}}}");
    format!("listeners: [{}]", ports.iter().map(listener).collect::<Vec<_>>().join(", "))
}

#[test]
fn narrowed_ranges_removed_ports_and_revoked_grants_take_effect_and_the_address_stays() {
    let address = "addresses: [{value: 192.0.2.1}]";
    for (spec, bad, gains_ports) in [
        (address, json!({"fairlead.dev/share-address": "a/b"}), true),
        (address, json!({"fairlead.dev/ip-families": "IPv5"}), true),
        ("addresses: [{type: Hostname, value: a.test}]", json!({}), true),
        ("addresses: [{value: 192.0.2.7}, {value: 192.0.2.8}]", json!({}), true),
        ("backendTLS: {}", json!({}), false),
        ("infrastructure: {parametersRef: {group: a, kind: B, name: c}}", json!({}), false),
    ] {
        for restarts in [false, true] {
            let mut fixture = Fixture::new();
            fixture.gateway("shop/front", &format!("{address}, {}", listeners(&[1, 2])));
            let mut annotations = json!({"fairlead.dev/share-address": "key", "fairlead.dev/ip-families": "IPv6,IPv4"});
            fixture.annotate("Gateway", "shop/front", annotations.clone());
            fixture.apply("ReferenceGrant", "bank/grant", GRANT);
            fixture.apply("TCPRoute", "shop/pay", TO_TILL);
            let before = fixture.balancer();
            assert_eq!(before.listeners[0].backends.len(), 1);

            annotations["fairlead.dev/source-ranges"] = json!("10.0.0.0/8");
            annotations.as_object_mut().unwrap().extend(bad.as_object().unwrap().clone());
            let mut gateway = fixture.object("Gateway", "shop/front").clone();
            gateway["metadata"]["annotations"] = annotations;
            let spec = format!("{{gatewayClassName: fairlead, {spec}, {}}}", listeners(&[1, 3]));
            gateway["spec"] = serde_saphyr::from_str(&spec).unwrap();
            fixture.rig.put(gateway);
            fixture.rig.remove("ReferenceGrant", "bank/grant");
            if restarts {
                fixture.rig.restart();
                let ((kind, name), held) = fixture.described(Kind::LoadBalancer, "front").unwrap();
                assert_eq!(held, Desired::Held);
                fixture.rig.connect();
                let kept = Some(Kept { load_balancer: Some(before.clone()) });
                fixture.rig.hear(hub_message::Body::Status(Status {
                    kind: kind.into(),
                    name,
                    kept,
                    ..Status::default()
                }));
            }
            fixture.rest();

            let after = fixture.balancer();
            assert_eq!(after.addressing, before.addressing, "{spec}");
            assert_eq!(after.source_ranges.unwrap().cidrs, ["10.0.0.0/8"], "{spec}");
            let ports: Vec<_> = after.listeners.iter().map(|listener| listener.port).collect();
            assert_eq!(ports, if gains_ports { &[1, 3][..] } else { &[1] }, "{spec}");
            assert_eq!(after.listeners[0].backends, [], "{spec}");
            assert!(fixture.flaws("Gateway", "shop/front").contains("-Programmed"), "{spec}");
        }
    }
}
