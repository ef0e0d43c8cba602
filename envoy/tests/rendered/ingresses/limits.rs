//! The annotations that bound the rate, the size, the time and the attempts of requests.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::site;
use crate::rig::client::Client;
use crate::rig::cluster::Cluster;
use crate::rig::peers::V4;
use crate::rig::{DEADLINE, Rig};

/// Two requests at once, and then one in each minute.
const SLOW: [&str; 2] = ["limit-rpm: 1", "limit-burst-multiplier: 1"];

/// How many of four requests from one client are admitted. The others must get 429.
async fn admitted(cluster: &Cluster<'_>, client: u8, request: &str) -> usize {
    let mut count = 0;
    for _ in 0..4 {
        let outcome = cluster.outcome_from(client, request).await;
        assert!(["web", "429"].contains(&&*outcome), "{outcome}");
        count += usize::from(outcome == "web");
    }
    count
}

#[tokio::test]
async fn a_rate_counts_each_client_header_or_route_apart() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    for (name, more) in [
        ("client", "limit-allowlist: 127.88.0.3"),
        ("old", "limit-whitelist: 127.88.0.3/32"),
        ("header", "limit-by: header:X-Key"),
        ("route", "limit-by: route"),
    ] {
        cluster.put(site(name, &[SLOW[0], SLOW[1], more]));
    }
    cluster.put(site("second", &["limit-rps: 1"]));
    cluster.serve().await;
    for (client, request, count) in [
        (0, "client.test/", 2),
        (0, "client.test/|x-forwarded-for: 127.88.0.3|x-real-ip: 127.88.0.3", 0),
        (1, "client.test/", 2),
        (2, "client.test/", 4),
        (0, "old.test/", 2),
        (2, "old.test/", 4),
        (0, "header.test/|x-key: a", 2),
        (1, "header.test/|x-key: a", 0),
        (0, "header.test/|x-key: b", 2),
        (0, "header.test/", 2),
        (0, "route.test/", 2),
        (1, "route.test/", 0),
    ] {
        assert_eq!(admitted(&cluster, client, request).await, count, "{request} from {client}");
    }
    let wait = cluster.http("route.test/").await.header("retry-after");
    assert!((1..=60).contains(&wait.parse().unwrap()), "{wait}");

    let mut statuses = Vec::new();
    while !statuses.contains(&429) {
        assert!(statuses.len() < 200, "the rate is not limited");
        statuses.push(cluster.http("second.test/").await.status);
    }
    assert_eq!(statuses[..6], [200; 6]);
}

#[tokio::test]
async fn no_edit_of_another_route_or_of_the_listener_refills_a_bucket() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("shop", &SLOW));
    cluster.serve().await;
    assert_eq!(admitted(&cluster, 0, "shop.test/").await, 2);
    cluster.certificate("tls", "shop.test");
    cluster.put(site("blog", &SLOW));
    cluster.put(super::with_tls(site("shop", &[SLOW[0], SLOW[1], "ssl-redirect: false", "compression: true"])));
    cluster.serve().await;
    assert_eq!([admitted(&cluster, 0, "shop.test/").await, admitted(&cluster, 0, "blog.test/").await], [0, 2]);
    let mut same_client = Client::plain(cluster.port(80)).await;
    for _ in 0..2 {
        assert_eq!(same_client.ask("shop.test/").await.unwrap().status, 200);
    }
    assert_eq!(cluster.https("shop.test/").await.status, 429);
}

#[tokio::test]
async fn a_body_is_counted_as_it_passes() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    let listener = TcpListener::bind(cluster.service("web", 1)[0]).await.unwrap();
    cluster.put(site("shop", &["proxy-body-size: 1k"]));
    cluster.serve().await;
    cluster.expect(&[("POST shop.test/|content-length: 1025", "413")]).await;

    let exchange = async {
        let mut client = BufReader::new(TcpStream::connect((V4, cluster.port(80))).await.unwrap());
        let head = "POST / HTTP/1.1\r\nhost: shop.test\r\ntransfer-encoding: chunked\r\n\r\n";
        client.write_all(format!("{head}400\r\n{}\n\r\n", "x".repeat(1_023)).as_bytes()).await.unwrap();
        // The backend has all of the first chunk while the client has not finished.
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while !lines.next_line().await.unwrap().unwrap().ends_with("xx") {}
        client.write_all(b"1\r\ny\r\n").await.unwrap();
        client.lines().next_line().await.unwrap().unwrap()
    };
    assert!(timeout(DEADLINE, exchange).await.unwrap().starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_limit_on_bodies_does_not_end_a_websocket() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("shop", &["proxy-body-size: 20"]));
    cluster.serve().await;
    let mut client = Client::plain(cluster.port(80)).await;
    assert_eq!(client.ask("shop.test/|connection: upgrade|upgrade: websocket").await.unwrap().status, 101);
    for _ in 0..10 {
        assert!(client.echoes().await);
    }
}

#[tokio::test]
async fn a_backend_that_stays_silent_is_given_up() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("read", &["proxy-read-timeout: 1"]));
    cluster.put(site("whole", &["request-timeout: 1s"]));
    cluster.put(site("send", &["proxy-read-timeout: 1", "proxy-send-timeout: 3600"]));
    cluster.serve().await;
    let twice = async {
        for _ in 0..2 {
            let (read, whole) = tokio::join!(cluster.http("read.test/hang"), cluster.http("whole.test/hang"));
            assert_eq!((read.status, whole.status), (504, 504));
        }
    };
    tokio::select! {
        () = twice => {}
        answer = cluster.http("send.test/hang") => panic!("the longer timeout did not hold: {answer:?}"),
    }
}

#[tokio::test]
async fn a_status_causes_a_retry_only_on_request() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("usual", &[]));
    cluster.put(site("again", &["proxy-next-upstream: error timeout http_500"]));
    cluster.put(site("post", &["proxy-next-upstream: http_500 non_idempotent", "proxy-next-upstream-tries: 2"]));
    cluster.serve().await;
    let expected = [
        ("usual.test/a?fail=1", "500"),
        ("again.test/b?fail=2", "web"),
        ("again.test/c?fail=3", "500"),
        ("POST again.test/d?fail=1", "500"),
        ("POST post.test/e?fail=1", "web"),
        ("post.test/f?fail=2", "500"),
    ];
    cluster.expect(&expected).await;
}
