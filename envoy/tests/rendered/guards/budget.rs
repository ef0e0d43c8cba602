//! Which regular expressions are served, and on how much input.

use super::*;

/// An expression whose automaton RE2 cannot keep. Each byte costs it about `width` steps.
fn costly(width: usize, index: usize) -> String {
    format!("/[ab]*a[ab]{{{width}}}c{index}")
}

/// Whether each route is served whole.
fn verdicts(gateway: &Gateway) -> Vec<bool> {
    let routes: Vec<_> =
        gateway.routes.iter().map(|route| EncodedRoute::new("east", &fairlead_hub::resolve::route(route))).collect();
    EncodedRoute::within_budget("edge", 80, &Vec::from_iter(&routes)).iter().map(Result::is_ok).collect()
}

fn gateway_with(rules: impl IntoIterator<Item = String>) -> Gateway {
    let mut gateway = Gateway::new(80, "{}");
    gateway.rules(&rules.into_iter().collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>());
    gateway
}

#[test]
fn the_budget_covers_every_place_for_an_expression_and_their_sum() {
    let places: [fn(&str) -> String; 5] = [
        |text| matching(text, "status: 200"),
        |text| format!("matches: [{{headers: [{{name: a, value: {{mode: Regex, value: '{text}'}}}}]}}]"),
        |text| format!("matches: [{{query: [{{name: a, value: {{mode: Regex, value: '{text}'}}}}]}}]"),
        |text| format!("cases: [{{path: {{mode: Regex, value: '{text}'}}}}]"),
        |text| format!("cases: [{{headers: [{{name: a, value: {{mode: Regex, value: '{text}'}}}}]}}]"),
    ];
    for place in places {
        for (width, count, served) in [(20, 1, true), (20, 2, false), (400, 1, false)] {
            let gateway = gateway_with((0..count).map(|index| place(&costly(width, index))));
            assert_eq!(verdicts(&gateway), [served], "{count} like {}", place(&costly(width, 0)));
        }
    }
    // A guard tries its expression again, on the plain spelling.
    assert_eq!(verdicts(&gateway_with([matching(&costly(20, 0), "sourceRanges: {}")])), [false]);
    let origins = |count| Vec::from_iter((0..count).map(|index| format!("'{}{index}'", "*a*b".repeat(60)))).join(",");
    for (count, served) in [(1, true), (32, false)] {
        assert_eq!(verdicts(&gateway_with([format!("cors: {{origins: [{}]}}", origins(count))])), [served]);
    }
}

#[test]
fn routes_share_a_budget_only_if_one_request_can_meet_them() {
    let mut gateway = Gateway::new(80, "{}");
    let rule = format!("rules: [{{{}}}]", matching(&costly(20, 0), "status: 200"));
    let hostnames = ["a.one.test", "b.one.test", "*.two.test", "a.two.test", "*.one.test", "", "c.test"];
    for hostname in hostnames {
        gateway.route("", hostname, &rule);
    }
    gateway.route("", "", "rules: [{status: 200}]");
    assert_eq!(verdicts(&gateway), [true, true, true, false, false, false, true, true]);
}

#[test]
fn hundreds_of_ordinary_expressions_fit_one_hostname() {
    let mut gateway = Gateway::new(80, "{}");
    for index in 0..300 {
        gateway.rules(&[&matching(&format!("(?i)(?:/api/v[0-9]+/s{index}/[^/]+/items).*"), "status: 200")]);
    }
    assert!(verdicts(&gateway).into_iter().all(|served| served));
    let names =
        (0..2_000).map(|index| format!("{{headers: [{{name: a, value: {{mode: Prefix, value: /s/{index}x}}}}]}}"));
    assert_eq!(verdicts(&gateway_with([format!("cases: [{}]", Vec::from_iter(names).join(","))])), [true]);
}

#[tokio::test]
async fn a_head_is_limited_only_where_the_expressions_could_not_afford_it() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    gateway.rules(&[
        &matching(&costly(20, 0), "hostname: '*.costly', shares: @b"),
        &under("/", "hostname: a.costly, shares: @a"),
        &matching("/v[0-9]+/.*", "hostname: '*.cheap', singleLabel: true, shares: @b"),
        "shares: @a",
    ]);
    rig.serve(&gateway).await;
    let (path, cookie) = (|kib: usize| "a".repeat(kib << 10), format!("|cookie: {}", "a".repeat(80 << 10)));
    let outcomes = [
        (format!("x.costly/{}c0", path(15)), "b"),
        (format!("x.costly/{}c0", path(80)), "431"),
        (format!("a.costly/{cookie}|x-fairlead-size: 1"), "431"),
        (format!("x.cheap/v1/{}", path(80)), "b"),
        (format!("x.cheap/v1/{cookie}"), "b"),
        (format!("{}.cheap/v1/", path(1)), "400"),
        (format!("other/{cookie}"), "a"),
    ];
    for (at, (request, outcome)) in outcomes.iter().enumerate() {
        assert_eq!(Client::plain(gateway.port()).await.ask(request).await.unwrap().outcome(), *outcome, "{at}");
    }
}

#[tokio::test]
async fn a_route_that_does_not_fit_keeps_its_guards() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abg").await;
    gateway.rules(&["shares: @a"]);
    gateway.rules(&[&matching(&costly(400, 0), "shares: @b"), &matching("/v[0-9]+/admin.*", GUARDED)]);
    gateway.rules(&[&matching(&format!("/keys{}", costly(400, 0)), GUARDED)]);
    let routes: Vec<_> =
        gateway.routes.iter().map(|route| EncodedRoute::new("east", &fairlead_hub::resolve::route(route))).collect();
    let served = EncodedRoute::within_budget("edge", 80, &Vec::from_iter(&routes));
    assert_eq!(Vec::from_iter(served.iter().map(Result::is_ok)), [true, false, false]);
    serve_prepared(&rig, &gateway, served.into_iter().filter_map(|one| one.map_or_else(|rest| rest, Some)).collect())
        .await;
    expect(&gateway, &[("t/v1/admin", "403", "403"), ("t/v1/x", "a", "a"), ("t/Keys/a", "403", "403")]).await;
}
