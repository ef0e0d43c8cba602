//! Guards hold for every request, and fail closed.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use fairlead_e2e::model::Pod;
use fairlead_e2e::{PATIENCE, ScratchTenant, Web, eventually, model};
use fairlead_proto::text_match::Mode;
use fairlead_proto::{Listener, Match, Route, Rule, Server, SourceRanges, TextMatch};
use serde_json::json;

use crate::tenants::stage::{SharedProxy, Stage, assert_says, one_envoy, probe};

/// A tenant of a shared Proxy, whose gateway sends every request to a pod.
struct Site<'a> {
    stage: Stage,
    pod: &'a Pod,
    gateway: String,
    web: Web,
}

impl<'a> Site<'a> {
    fn new(label: &str, proxy: &SharedProxy, pod: &'a Pod) -> Self {
        let stage = Stage::serving(ScratchTenant::new(label, proxy.users()));
        let listener = Listener { backends: Vec::new(), servers: vec![Server::default()], ..model::tcp(80, 0) };
        let gateway = stage.agent.put(model::balancer("gateway", [listener]));
        stage.agent.put(model::route("all", &gateway, 80, &[], pod.http(80)));
        let web = probe(stage.agent.address(&gateway), 80).web("shop.test");
        eventually("the gateway answers", PATIENCE, || web.expect("/", 200));
        Self { stage, pod, gateway, web }
    }

    /// A route that closes `/admin` to the lab's clients, and answers 202 for `expressions`.
    fn route(&self, name: &str, expressions: impl IntoIterator<Item = String>) -> Route {
        let on =
            |mode: Mode, value| vec![Match { path: Some(TextMatch { mode: mode.into(), value }), ..Match::default() }];
        let mut route = model::route(name, &self.gateway, 80, &[], self.pod.http(80));
        route.rules[0].matches = on(Mode::Prefix, "/admin".into());
        route.rules[0].source_ranges = Some(SourceRanges { cidrs: vec!["192.0.2.1/32".into()] });
        let rule = |expression| Rule { matches: on(Mode::Regex, expression), status: 202, ..Rule::default() };
        route.rules.extend(expressions.into_iter().map(rule));
        route
    }

    /// Checks, with no second try, that the guard holds and that `path` gets `status`.
    #[track_caller]
    fn assert_serves(&self, path: &str, status: u16) {
        for spelling in ["/admin", "/Admin;x", "/x/%252e%252e/admin", "/admin.php"] {
            self.web.expect(spelling, 403).unwrap();
        }
        self.web.expect(path, status).unwrap();
    }
}

#[test]
fn an_accepted_route_is_served_and_a_refused_one_keeps_its_guard_while_a_neighbour_loses_nothing() {
    let (pod, proxy) = (Pod::start("guards"), SharedProxy::new("guards", one_envoy()));
    let [site, neighbour] = ["guards", "guards-neighbour"].map(|label| Site::new(label, &proxy, &pod));
    let (stage, load) = (&site.stage, neighbour.web.load("/"));

    for version in 0..5 {
        let name = stage.agent.put(site.route("guarded", [format!("/v{version}/[a-z]+")]));
        stage.remarks(&name, "Accepted");
        site.assert_serves(&format!("/v{version}/a"), 202);
    }

    // A text with no period makes RE2 build a new state for each byte.
    let noise =
        |bytes: u32| (0..bytes).map(|at| ['a', 'b'][(at.wrapping_mul(at).wrapping_mul(2_654_435_761) >> 31) as usize]);
    let (long, huge) =
        (format!("/{}", String::from_iter(noise(8_000))), format!("/{}", String::from_iter(noise(60_000))));
    let name = stage.agent.put(site.route("guarded", (0..50).map(|at| format!("/[ab]*a[ab]{{400}}c{at}"))));
    assert_says(&stage.lacks(&name, "Accepted", "ExpressionsTooCostly"), "403");
    eventually("the version before is gone", PATIENCE, || site.web.expect("/v4/a", 200));
    (0..8).for_each(|_| site.assert_serves(&long, 200));

    // This one takes most of the budget.
    stage.agent.put(site.route("guarded", ["/[ab]*a[ab]{25}c".into()]));
    stage.remarks(&name, "Accepted");
    (0..8).for_each(|_| site.assert_serves(&long, 200));
    site.assert_serves(&huge, 431);
    site.assert_serves(&format!("/{}c", "a".repeat(26)), 202);

    stage.edit(json!({ "limits": { "routes": 1 } }));
    assert_says(&stage.lacks(&name, "Accepted", "OverLimit"), "403");
    eventually("its open rule is gone", PATIENCE, || site.web.expect(&format!("/{}c", "a".repeat(26)), 200));
    site.assert_serves("/", 200);

    load.await_more(10);
    load.finish().assert_no_failures();
}
