//! Certificates are asked for within the limits, served once issued, and removed with their key.

use super::super::rig::differing;
use super::*;

fn key(hostname: &str) -> Key {
    Key::new(home("east"), hub_names::certificate(hostname))
}

/// Plays cert-manager, which fills the Secret of east's Certificate for `hostname`.
fn issued(hub: &Leader, hostname: &str) -> Stored {
    let spec = &hub.get("Certificate", &key(hostname).to_string())["spec"];
    let pair = rcgen::generate_simple_self_signed([hostname.to_owned()]).unwrap();
    let bytes = |pem: String| k8s_openapi::ByteString(pem.into());
    let data = json!({"tls.crt": bytes(pair.cert.pem()), "tls.key": bytes(pair.signing_key.serialize_pem())});
    let (name, mut metadata) = (spec["secretName"].as_str().unwrap(), spec["secretTemplate"].clone());
    metadata["uid"] = json!("1");
    ("Secret", Key::new(home("east"), name), json!({"metadata": metadata, "data": data}))
}

fn with_condition(hub: &Leader, hostname: &str, kind: &str, reason: &str) -> Stored {
    let mut certificate = hub.get("Certificate", &key(hostname).to_string()).clone();
    let condition = json!({"type": kind, "status": "False", "reason": reason, "message": "rate limited"});
    certificate["status"] = json!({ "conditions": [condition] });
    ("Certificate", key(hostname), certificate)
}

/// The `gateway` of `tenant`, whose HTTPS server has the issued certificate for `hostname`.
fn gateway(tenant: &str, hostname: &str) -> Stored {
    let mut gateway = http_gateway(tenant, 443);
    let server = json!({"hostname": hostname, "mode": "HTTPS", "certificates": [hub_names::certificate(hostname)]});
    gateway.2["spec"]["listeners"][0]["servers"] = json!([server]);
    asking(gateway, "certificates", &[hostname])
}

#[test]
fn an_issued_certificate_is_served_and_a_renewal_resends_it_alone() {
    let mut hub = hub();
    then(&mut hub, [gateway("east", "a.shared.test")]);
    let issuer = json!({"name": "acme", "kind": "ClusterIssuer", "group": "cert-manager.io"});
    assert_eq!(hub.get("Certificate", &key("a.shared.test").to_string())["spec"]["issuerRef"], issuer);
    assert_eq!(reasons(&hub, "east/gateway"), "IssuancePending");

    let secrets = |hub: &Leader| hub.served().into_keys().filter(|name| name.contains(" Secret ")).count();
    let (before, secret) = (secrets(&hub), issued(&hub, "a.shared.test"));
    then(&mut hub, [secret]);
    assert_eq!((secrets(&hub), &*reasons(&hub, "east/gateway")), (before + 1, "Issued"));

    let (before, secret) = (hub.served(), issued(&hub, "a.shared.test"));
    assert_eq!(differing(&before, &then(&mut hub, [secret]).served()).len(), 1);

    // Another tenant that names the same Secret gets nothing of it.
    let before = secrets(&hub);
    assert_eq!(secrets(then(&mut hub, [gateway("west", "a.shared.test")])), before);
}

#[test]
fn a_failure_is_reported_and_a_certificate_is_ready_while_the_old_one_is_valid() {
    let mut hub = hub();
    then(&mut hub, [gateway("east", "a.shared.test")]);
    let step = |hub: &mut Leader, object| {
        let status = statuses(then(hub, [object]), "east/gateway").next().unwrap();
        assert_eq!(status["reason"], "IssuanceFailed");
        (status["ready"].as_bool().unwrap(), status["message"].as_str().unwrap().contains("rate limited"))
    };
    let mut torn = issued(&hub, "a.shared.test");
    torn.2["data"]["tls.key"] = issued(&hub, "a.shared.test").2["data"]["tls.key"].clone();
    let objects = [
        torn,
        with_condition(&hub, "a.shared.test", "Issuing", "Failed"),
        issued(&hub, "a.shared.test"),
        with_condition(&hub, "a.shared.test", "Ready", "Expired"),
    ];
    assert_eq!(
        objects.map(|object| step(&mut hub, object)),
        [(false, false), (false, true), (true, true), (false, false)]
    );
}

#[test]
fn a_certificate_outlasts_its_object_by_ten_minutes_and_its_key_goes_with_it() {
    let mut hub = hub();
    then(&mut hub, [gateway("east", "a.shared.test")]);
    let secret = issued(&hub, "a.shared.test");
    then(&mut hub, [secret, gone(gateway("east", ""))]);
    let left = |hub: &Leader| {
        hub.all("Certificate").chain(hub.all("Secret")).filter(|it| *it.0 == key("a.shared.test")).count()
    };
    wait(&mut hub, 8);
    assert_eq!(left(&hub), 2);
    wait(&mut hub, 3);
    assert_eq!(left(&hub), 0);
}

#[test]
fn no_certificate_is_asked_for_outside_the_tenants_domains() {
    let mut hub = hub();
    then(
        &mut hub,
        [with_certificates("east/a", &["*.test", "a.west.test", "east.test", "noteast.test", "shared.test"])],
    );
    assert_eq!((certificates(&hub), reasons(&hub, "east/a")), (vec![], ["DomainNotAllowed"; 5].join(" ")));

    // A tenant that may serve any hostname has no domain to get a certificate in.
    then(&mut hub, [named("east", json!({"domain": null})), with_certificates("east/a", &["a.example.test"])]);
    assert_eq!((certificates(&hub), &*reasons(&hub, "east/a")), (vec![], "DomainNotAllowed"));
}

#[test]
fn deleting_certificates_earns_a_tenant_no_new_ones_that_week() {
    let limits = json!({"limits": {"certificatesPerWeek": 2}, "allowedDomains": ["*.shared.test"]});
    let mut hub = hub();
    then(&mut hub, [named("east", limits), with_certificates("east/a", &["a.shared.test", "b.shared.test"])]);
    then(&mut hub, [gone(service("east/a"))]);
    wait(&mut hub, 11);
    let mut hub = hub.successor();
    then(&mut hub, [with_certificates("east/a", &["*.east.test", "a.shared.test"])]);
    then(&mut hub, [with_certificates("west/a", &["c.shared.test"])]);
    assert_eq!(certificates(&hub), ["tenant-east *.east.test", "tenant-west c.shared.test"]);
    let refused = statuses(&hub, "east/a").find(|status| status["reason"] == "TooManyNames").unwrap();
    assert!(refused["message"].as_str().unwrap().contains("wait until 2027-01-22T"), "{refused}");

    hub.skip(jiff::SignedDuration::from_hours(7 * 24));
    assert_eq!(certificates(then(&mut hub, [])).len(), 3);
}

#[test]
fn a_tenant_has_no_more_certificates_than_its_limit() {
    let mut hub = hub();
    let hostnames = ["*.east.test", "a.a.east.test", "b.b.east.test"];
    then(&mut hub, [named("east", json!({"limits": {"certificates": 1}})), with_certificates("east/a", &hostnames)]);
    assert_eq!(certificates(&hub), ["tenant-east *.east.test", "tenant-east a.a.east.test"]);
    assert_eq!(reasons(&hub, "east/a"), "IssuancePending IssuancePending TooManyNames");
}

#[test]
fn an_operators_mistake_costs_no_key_for_ten_minutes_and_no_quota_for_a_week() {
    let east = |spec: Value| {
        let mut all = json!({"limits": {"certificatesPerWeek": 1}, "allowedDomains": ["*.shared.test"]});
        all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        named("east", all)
    };
    for mistake in [json!({"issuer": null}), json!({"allowedDomains": ["*.shraed.test"]})] {
        let mut hub = hub();
        then(&mut hub, [east(json!({})), gateway("east", "a.shared.test")]);
        let secret = issued(&hub, "a.shared.test");
        then(&mut hub, [secret, east(mistake.clone())]);
        wait(&mut hub, 8);
        assert_eq!(reasons(then(&mut hub, [east(json!({}))]), "east/gateway"), "Issued");

        then(&mut hub, [east(mistake)]);
        wait(&mut hub, 11);
        assert!(hub.all("Certificate").chain(hub.all("Secret")).all(|(found, _)| *found != key("a.shared.test")));
        assert_eq!(certificates(then(&mut hub, [east(json!({}))])), ["tenant-east a.shared.test"]);
    }
}

#[test]
fn a_withdrawn_certificate_goes_at_once_when_another_tenant_asks_for_its_name() {
    let mut hub = hub();
    then(&mut hub, [gateway("east", "a.shared.test")]);
    then(&mut hub, [named("east", json!({}))]);
    assert_eq!(certificates(then(&mut hub, [gateway("west", "a.shared.test")])), ["tenant-west a.shared.test"]);
}

#[test]
fn a_request_that_is_refused_anyway_costs_no_withdrawn_certificate() {
    let mut hub = hub();
    let west = named("west", json!({"allowedDomains": ["*.test"]}));
    then(&mut hub, [gateway("east", "*.east.test")]);
    let secret = issued(&hub, "*.east.test");
    then(&mut hub, [secret, west, with_records("west/a", &["a.east.test"])]);
    assert_eq!(reasons(&hub, "west/a"), "HostnameTaken");

    then(&mut hub, [named("east", json!({"issuer": null}))]);
    wait(&mut hub, 8);
    assert_eq!(reasons(then(&mut hub, [named("east", json!({}))]), "east/gateway"), "Issued");
}

#[test]
fn a_certificate_in_use_shows_that_its_successor_has_not_come() {
    let mut hub = hub();
    then(&mut hub, [gateway("east", "a.shared.test")]);
    let mut issuing = with_condition(&hub, "a.shared.test", "Issuing", "IncorrectIssuer");
    issuing.2["status"]["conditions"][0]["status"] = json!("True");
    let secret = issued(&hub, "a.shared.test");
    then(&mut hub, [secret]);
    let status = statuses(then(&mut hub, [issuing]), "east/gateway").next().unwrap();
    assert_eq!((&status["ready"], &status["reason"]), (&json!(true), &json!("IssuancePending")));
}
