//! Backends of the type ExternalName.

use super::*;

const ALLOWING: [&str; 1] = ["--external-names=vm.example.test,*.example.net"];
const GRACE: Duration = Duration::from_secs(2);

impl Tenant {
    fn external(&mut self, name: &str, target: &str, ports: &str) {
        self.apply("Service", name, "", &format!("type: ExternalName, externalName: '{target}', ports: [{ports}]"));
    }

    /// The `ResolvedRefs` of a new route to port 80 of `service`.
    fn verdict_on(&mut self, service: &str) -> String {
        self.route("HTTPRoute", service, &format!("name: {service}, port: 80"));
        self.wait(GRACE);
        self.condition("HTTPRoute", service, "ResolvedRefs")
    }
}

#[test]
fn an_alias_leads_to_its_service_in_any_spelling_and_under_every_transport() {
    for (transport, way) in [(TUNNEL, "tunnel bank/till:80"), (NODE_PORT, "node 31080")] {
        let mut tenant = Tenant::with_flags(transport, &["--cluster-domain=corp.internal"]);
        tenant.apply("Service", "bank/till", "", "selector: {app: till}, ports: [{name: http, port: 80}]");
        tenant.external("first", "till.bank.svc", "");
        for target in
            ["till.bank.svc", "till.bank.svc.", "Till.BANK.svc.Corp.internal.", "first.shop.svc.corp.internal"]
        {
            tenant.external("alias", target, "");
            tenant.ingress("by-name", "alias", "name: http");
            tenant.route("HTTPRoute", "by-number", "name: alias, port: 80");
            assert_eq!([tenant.ways("by-name"), tenant.ways("by-number")], [[way]; 2], "{target}");
        }
        tenant.external("elsewhere", "till.bank.svc.cluster.local", "");
        assert!(tenant.verdict_on("elsewhere").starts_with("False ExternalNameNotAllowed"));
    }
}

#[test]
fn a_port_that_an_alias_lists_is_followed_to_its_target_port_or_else_to_its_number() {
    let mut tenant = Tenant::new(TUNNEL);
    for ports in ["{name: site, port: 8000, targetPort: 80}", "{name: site, port: 80, targetPort: 8080}"] {
        tenant.external("alias", "web.shop.svc", ports);
        tenant.ingress("site", "alias", "name: site");
        assert_eq!(tenant.ways("site"), ["tunnel shop/web:80"], "{ports}");
    }
}

#[test]
fn the_guards_of_an_alias_and_of_its_service_both_hold() {
    let mut tenant = Tenant::new(TUNNEL);
    tenant.apply(
        "Service",
        "bank/till",
        "fairlead.dev/source-ranges: '10.1.0.0/16,192.0.2.0/24'",
        "ports: [{port: 80}]",
    );
    tenant.apply(
        "Service",
        "alias",
        "fairlead.dev/source-ranges: 10.0.0.0/8",
        "type: ExternalName, externalName: till.bank.svc",
    );
    tenant.route("HTTPRoute", "route", "name: alias, port: 80");
    tenant.ingress("ingress", "alias", "number: 80");
    for name in ["route", "ingress"] {
        assert_eq!(tenant.sent_route(name).rules.remove(0).source_ranges.unwrap().cidrs, ["10.1.0.0/16"], "{name}");
    }

    tenant.external("spare", "till.bank.svc", "");
    tenant.apply("Service", "db", "fairlead.dev/failover-to: spare", "type: LoadBalancer, ports: [{port: 80}]");
    assert_eq!(tenant.ways("db"), ["tunnel shop/db:80"]);
    assert!(tenant.told("Service shop/db", &["FailoverUnavailable", "has source ranges"]));
}

#[test]
fn a_tls_policy_on_the_service_holds_through_its_alias() {
    let mut tenant = Tenant::new(TUNNEL);
    let validation = "validation: {hostname: web.test, wellKnownCACertificates: System}";
    tenant.apply(
        "BackendTLSPolicy",
        "tls",
        "",
        &format!("targetRefs: [{{group: '', kind: Service, name: web}}], {validation}"),
    );
    tenant.external("alias", "web.shop.svc", "");
    tenant.route("HTTPRoute", "site", "name: alias, port: 80");
    assert_eq!(tenant.sent_route("site").destinations.remove(0).tls.unwrap().server_name, "web.test");
}

#[test]
fn a_tls_policy_for_a_port_of_an_alias_holds_whatever_the_service_calls_that_port() {
    let mut tenant = Tenant::new(TUNNEL);
    let target = "{group: '', kind: Service, name: inner, sectionName: secure}";
    let validation = "validation: {hostname: web.test, wellKnownCACertificates: System}";
    tenant.apply("BackendTLSPolicy", "tls", "", &format!("targetRefs: [{target}], {validation}"));
    tenant.apply(
        "Service",
        "inner",
        "",
        "type: ExternalName, externalName: web.shop.svc, ports: [{name: secure, port: 80}]",
    );
    tenant.external("outer", "inner.shop.svc", "");
    for alias in ["inner", "outer"] {
        tenant.route("HTTPRoute", "site", &format!("name: {alias}, port: 80"));
        assert_eq!(tenant.sent_route("site").destinations.remove(0).tls.unwrap().server_name, "web.test", "{alias}");
    }
}

#[test]
fn a_companion_is_no_way_around_the_guard_of_its_service() {
    let mut tenant = Tenant::new(NODE_PORT);
    tenant.apply(
        "Service",
        "till",
        "fairlead.dev/source-ranges: 10.1.0.0/16",
        "ports: [{port: 80}], selector: {app: till}",
    );
    tenant.ingress("guarded", "till", "number: 80");
    assert_eq!(tenant.companions(), ["till-nodeport"]);
    tenant.external("alias", "till-nodeport.shop.svc", "");
    let verdict = tenant.verdict_on("alias");
    assert!(verdict.starts_with("False RefNotPermitted"), "{verdict}");
    tenant.route("HTTPRoute", "direct", "name: till-nodeport, port: 80");
    assert_eq!(tenant.sent_route("direct").rules.remove(0).source_ranges.unwrap().cidrs, ["10.1.0.0/16"]);
}

#[test]
fn an_alias_that_leads_nowhere_in_a_circle_or_to_the_api_server_is_refused() {
    let mut tenant = Tenant::with_flags(TUNNEL, &["--external-names=*.svc,*.cluster.local"]);
    tenant.apply("Service", "default/kubernetes", "", "ports: [{port: 80}]");
    for (name, target, verdict) in [
        ("dangling", "gone.shop.svc", "False BackendNotFound: The Service shop/dangling is an alias of shop/gone"),
        ("circle", "circle.shop.svc", "False BackendNotFound: The Service shop/circle leads through over 4 aliases"),
        ("api", "kubernetes.default.svc.cluster.local", "False RefNotPermitted"),
        ("indirect", "api.shop.svc", "False RefNotPermitted"),
    ] {
        tenant.external(name, target, "");
        let found = tenant.verdict_on(name);
        assert!(found.starts_with(verdict), "{found}");
    }
    tenant.ingress("default/direct", "kubernetes", "number: 80");
    tenant.wait(GRACE);
    assert!(tenant.told("Ingress default/direct", &["RefNotPermitted", "API server"]));
    assert!(tenant.published().is_empty());
}

#[test]
fn an_allowed_outside_name_takes_the_tunnel_under_every_transport_with_or_without_ports() {
    for transport in [TUNNEL, NODE_PORT] {
        let mut tenant = Tenant::with_flags(transport, &ALLOWING);
        tenant.external("vm", "VM.example.test.", "");
        tenant.external("saas", "api.example.net", "{name: web, port: 80, targetPort: 8080}");
        tenant.route("TCPRoute", "tcp", "name: vm, port: 5432");
        tenant.ingress("site", "saas", "name: web");
        assert_eq!([tenant.ways("front"), tenant.ways("site")], [["tunnel shop/vm:5432"], ["tunnel shop/saas:80"]]);
        let fields = |name| ["externalName", "ports"].map(|field| tenant.publication(name)[field].clone());
        assert_eq!(fields("vm"), [json!("vm.example.test"), json!([{"port": "5432/TCP"}])]);
        assert_eq!(fields("saas")[1], json!([{"port": "80/TCP", "name": "web", "targetPort": 8080}]));
        assert!(tenant.rig.hub().keys().all(|(kind, _)| *kind != Kind::PodSet) && tenant.companions().is_empty());
    }
}

#[test]
fn an_outside_name_that_is_not_allowed_is_never_published() {
    let mut tenant = Tenant::with_flags(TUNNEL, &ALLOWING);
    tenant.external("vm", "vm.example.test", "");
    assert!(tenant.verdict_on("vm").starts_with("True"));
    tenant.ingress("site", "vm", "number: 80");
    tenant.external("vm", "other.example.test", "");
    tenant.wait(GRACE);
    let verdict = tenant.condition("HTTPRoute", "vm", "ResolvedRefs");
    assert!(verdict.starts_with("False ExternalNameNotAllowed") && verdict.contains("connector.externalNames"));
    assert_eq!(tenant.rig.problems(), ["Ingress shop/site: ExternalNameNotAllowed"]);
    assert_eq!(tenant.publication("vm")["externalName"], "vm.example.test");
    assert!(tenant.ways("vm").is_empty() && tenant.ways("site").is_empty());
}

#[test]
fn an_outside_name_under_a_hub_without_the_tunnel_says_what_is_missing() {
    let mut tenant = Tenant::unconnected(&ALLOWING);
    tenant.connect(None);
    tenant.external("vm", "vm.example.test", "");
    assert!(tenant.verdict_on("vm").starts_with("False HubIncompatible"));
}
