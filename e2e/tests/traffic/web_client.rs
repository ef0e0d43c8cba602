//! The HTTP clients of the harness against the echo image, with no Fairlead between them.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, plan, port, status};

#[test]
fn the_echo_image_streams_holds_and_fails_on_request() {
    let namespace = Namespace::new(Cluster::West, "lab-web");
    let service = namespace.apply(Service::load_balancer("web").spec("type", "NodePort").tcp(80, port::HTTP));
    namespace.start(Echo::new("web"));
    let node_port = status::node_port(&service, "TCP", 80).unwrap();
    let web = Probe::to(plan::address("west-1", Family::V4), node_port).web("shop.test");

    for (web, version) in [(web.clone(), "HTTP/1.1"), (web.clone().http2(), "HTTP/2.0")] {
        let seen = eventually("the pod answers", PATIENCE, || web.clone().method("PUT").body("abc").echo("/a"));
        assert_eq!([&seen["version"], &seen["host"], &seen["method"]], [version, "shop.test", "PUT"]);
        assert_eq!(seen["bodyBytes"], 3);
        let mut connection = web.connect().unwrap();
        assert_eq!(connection.echo("/").unwrap()["peer"], connection.echo("/").unwrap()["peer"]);
        web.load("/").finish().assert_clean();
    }
    assert_eq!(web.upgrade("/").unwrap().exchange("hello").unwrap(), "hello");
    let mut call = web.grpc("/shop.Till/Ring").unwrap();
    assert_eq!(["one", "two"].map(|message| call.exchange(message).unwrap()), ["one", "two"]);
    assert_eq!(call.finish().unwrap(), 0);

    let pending = web.clone().header("x-echo-hold", "release").begin("/");
    eventually("the request is held", PATIENCE, || {
        ensure!(namespace.held("web")? == 1);
        Ok(())
    });
    namespace.release("web").unwrap();
    assert_eq!(pending.finish().unwrap().status, 200);

    let report = web.header("x-echo-status", "503").header("connection", "close").load("/").finish();
    assert_eq!(report.statuses.into_iter().collect::<Vec<_>>(), [(503, report.failures.len())]);
    assert!(!report.closed.is_empty());
}
