//! Snippets: what is translated, and what closes the Ingress.

use super::{ingress, site};
use crate::rig::Rig;
use crate::rig::cluster::Cluster;

#[tokio::test]
async fn common_directives_have_their_effect() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let headers = r#"configuration-snippet: more_set_headers "X-Frame-Options: DENY" "X-Seen: $http_x_note";
        more_clear_headers X-Own;
        proxy_set_header X-Target $scheme://$host; # for links
        proxy_buffering off;
        client_max_body_size 1k;"#;
    cluster.put(site("headers", &[headers]));
    let locations = r#"server-snippet: location /metrics { deny all; }
        location = /robots.txt { return 200 "User-agent: * %REQ(a)%"; }
        location ~* ^/old/ { return 301 https://new.test$request_uri; }"#;
    cluster.put(site("shop", &[locations]));
    cluster.put(ingress("beside", "shop.test/metrics/own", "web", &[]));
    cluster.put(site("office", &["configuration-snippet: allow 127.88.0.1; deny all;"]));
    cluster.serve().await;
    let answer = cluster.http("headers.test/|x-note: ${host} %1").await;
    assert_eq!(["x-frame-options", "x-seen", "x-own"].map(|name| answer.header(name)), ["DENY", "${host} %1", ""]);
    assert_eq!(answer.sent("x-target"), "http://headers.test");
    cluster.expect(&[("POST headers.test/|content-length: 2000", "413"), ("shop.test/", "web")]).await;
    cluster.expect(&[("shop.test/metrics", "403"), ("shop.test/Metrics;x", "403")]).await;
    assert_eq!(cluster.http("shop.test/robots.txt").await.body, "User-agent: * %REQ(a)%");
    let moved = cluster.http("shop.test/Old/a?b").await;
    assert_eq!((moved.status, &*moved.header("location")), (301, "https://new.test/Old/a?b"));
    assert_eq!(
        [cluster.outcome_from(0, "office.test/").await, cluster.outcome_from(1, "office.test/").await],
        ["web", "403"]
    );
}

#[tokio::test]
async fn what_may_keep_clients_out_and_cannot_be_honoured_closes_its_ingress_alone() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("shop", &["proxy-buffering: off"]));
    let annotations = [
        "configuration-snippet: if ($http_user_agent ~ bot) { return 403; }",
        "configuration-snippet: access_by_lua_block { ngx.exit(403) }",
        "configuration-snippet: add_header X-A \"unclosed;",
        "enable-modsecurity: true",
        "auth-type: digest",
        "auth-secret: users",
        "auth-urll: http://auth.shop.svc/",
        "auth-url: ftp://auth/",
        "jwt-issuer: https://login.test",
    ];
    for (at, annotation) in annotations.iter().enumerate() {
        cluster.put(ingress(&format!("i{at}"), &format!("shop.test/{at}"), "web", &[annotation]));
    }
    cluster.apply("").await;
    for (at, annotation) in annotations.iter().enumerate() {
        cluster.expect(&[(&format!("shop.test/{at}"), "403"), ("shop.test/", "web")]).await;
        cluster.assert_told(&format!("Ingress i{at}"), annotation.split(':').next().unwrap());
    }
}

#[tokio::test]
async fn a_server_snippet_closes_its_whole_host_and_yields_to_the_annotations() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.put(site("shop", &["server-snippet: allow 10.0.0.0/8; deny all; if ($http_x) { return 403; }"]));
    cluster.put(ingress("api", "shop.test/api", "web", &[]));
    cluster.put(site("small", &["server-snippet: client_max_body_size 0;", "proxy-body-size: 1k"]));
    cluster.apply("").await;
    cluster.expect(&[("shop.test/api", "403"), ("POST small.test/|content-length: 2000", "413")]).await;
    cluster.assert_told("Ingress api", "shop/shop");
}

#[tokio::test]
async fn a_request_whose_variables_come_to_megabytes_is_refused() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let headers: String = (0..50).map(|at| format!("proxy_set_header x-{at} $escaped_request_uri;")).collect();
    cluster.put(site("shop", &[&format!("configuration-snippet: {headers}")]));
    cluster.serve().await;
    cluster.expect(&[(&format!("shop.test/?{}", "&".repeat(20_000)), "431"), ("shop.test/", "web")]).await;
}
