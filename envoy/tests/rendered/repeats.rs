//! Which requests are sent again when a backend closes its connection instead of answering.

use super::rig::Rig;
use super::rig::client::Client;
use super::rig::gateway::{Gateway, under};

#[tokio::test]
async fn only_a_request_that_is_safe_to_repeat_is_sent_again() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("").await);
    let seen = gateway.backend('a', "").await;
    gateway.rules(&[
        "shares: @a",
        &under("/retry", "shares: @a, retry: {attempts: 3}"),
        &under("/never", "shares: @a, retry: {attempts: 0}"),
    ]);
    rig.serve(&gateway).await;
    let safe = ["GET", "OPTIONS", "PUT", "DELETE"].map(|method| (method, true));
    for (method, is_safe) in safe.into_iter().chain(["POST", "PATCH", "LIST"].map(|method| (method, false))) {
        for (prefix, may_retry) in [("/", true), ("//", true), ("/retry/", true), ("/never/", false)] {
            let mut client = Client::plain(gateway.port()).await;
            // The first request leaves an idle connection, which the backend closes as the second arrives.
            assert_eq!(client.ask("t/").await.unwrap().status, 200);
            let path = format!("{prefix}{method}?drop&fail=1");
            let status = client.ask(&format!("{method} t{path}|x-envoy-retry-on: reset")).await.unwrap().status;
            let sent = seen.lock().iter().filter(|head| head.starts_with(&format!("{method} {path} "))).count();
            assert_eq!((status, sent), if is_safe && may_retry { (200, 2) } else { (503, 1) }, "{method} {path}");
        }
    }
    assert!(seen.lock().iter().all(|head| !head.to_lowercase().contains("x-envoy")));
}

#[tokio::test]
async fn a_backend_that_is_known_to_have_no_pod_is_not_tried() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("").await);
    let seen = gateway.backend('a', "").await;
    for (no_pods, outcome, requests) in [(true, "503", 0), (false, "a", 1)] {
        let backend = &mut gateway.destinations.get_mut(&'a').unwrap().backends[0];
        let Some(fairlead_proto::backend::Target::NodePort(target)) = &mut backend.target else { panic!() };
        target.no_pods = no_pods;
        gateway.routes.clear();
        gateway.rules(&["shares: @a"]);
        rig.serve(&gateway).await;
        gateway.expect(&[("t/", outcome)]).await;
        assert_eq!(rig.stat("cluster_upstream_rq_retry", "").await, 0);
        assert_eq!(seen.lock().len(), requests);
    }
}
