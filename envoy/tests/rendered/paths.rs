//! Paths reach the backend as they were sent, and rules match them as servers read them.

use super::rig::Rig;
use super::rig::client::ask;
use super::rig::gateway::{Gateway, under};

#[tokio::test]
async fn rules_read_repeated_slashes_as_one_and_an_escaped_slash_as_part_of_a_name() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("abcd").await;
    gateway.rules(&[
        "shares: @a",
        &under("/api", "shares: @b"),
        "matches: [{path: {value: /api/v1/x}}], shares: @c",
        "matches: [{path: {mode: Regex, value: '/projects/[^/]+/files'}}], shares: @d",
    ]);
    rig.serve(&gateway).await;
    for (path, backend) in [
        ("//api/x", "b"),
        ("/api//x//", "b"),
        ("///api//v1/x?a=//b", "c"),
        ("/api/team%2Fapp", "b"),
        ("/api%2Fx", "a"),
        ("/projects/team%2Fapp/files", "d"),
        ("/projects//team%5Capp//files", "d"),
        ("/api/a%2F..%2Fb", "b"),
        ("/api/a..b", "b"),
        // A server that decodes slashes would leave /api, so that rule's backend must not get these.
        ("/api/..%2Fother", "a"),
        ("/api/a%2f..%5c..%2Fother", "a"),
    ] {
        let answer = ask(gateway.port(), &format!("t{path}|x-fairlead-sent-path: /forged")).await;
        assert_eq!((&*answer.outcome(), answer.path()), (backend, path));
        assert_eq!(answer.sent("x-fairlead-sent-path"), "");
    }
    gateway.expect(&[("t/..%2Fabove", "400")]).await;
}

#[tokio::test]
async fn a_rewrite_or_a_redirect_keeps_the_rest_of_the_path_as_it_was_sent() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    gateway.rules(&[
        &under("/old/v1", "shares: @a, rewritePath: {value: /new, prefix: true}"),
        &under("/strip", "shares: @a, rewritePath: {value: /, prefix: true}"),
        &under("/moved", "redirect: {status: 302, hostname: b.test}"),
        &under(
            "/each",
            "shares: [{weight: 1, destination: $a, rewritePath: {value: /for-a, prefix: true}},
                                  {weight: 1, destination: $b, rewritePath: {value: /for-b}}]",
        ),
    ]);
    rig.serve(&gateway).await;
    for (sent, got) in
        [("/old/v1/a%2Fb//c", "/new/a%2Fb//c"), ("//old//v1//c?d", "/new//c?d"), ("/strip/a//b", "/a//b")]
    {
        assert_eq!(ask(gateway.port(), &format!("t{sent}")).await.path(), got);
    }
    assert_eq!(ask(gateway.port(), "t/moved//a%2Fb").await.header("location"), "http://b.test/moved//a%2Fb");

    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..60 {
        let answer = ask(gateway.port(), "t/each//x").await;
        seen.insert(format!("{} {}", answer.outcome(), answer.path()));
    }
    assert_eq!(Vec::from_iter(seen), ["a /for-a//x", "b /for-b"]);
}

#[tokio::test]
async fn a_request_that_is_routed_again_gets_the_filters_of_its_final_rule() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("ab").await;
    gateway.rules(&[
        "shares: @a",
        &under("/api", "shares: @b, cors: {origins: ['*']}, requestHeaders: {add: {x-one: '1'}}"),
    ]);
    rig.serve(&gateway).await;
    for (path, origin, added) in [("//api//x", "https://shop.test", "1"), ("//other", "", "")] {
        let answer = ask(gateway.port(), &format!("t{path}|origin: https://shop.test")).await;
        assert_eq!([answer.header("access-control-allow-origin"), answer.sent("x-one")], [origin, added]);
    }
}
