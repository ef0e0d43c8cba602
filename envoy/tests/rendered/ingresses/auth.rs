//! The annotations that ask for a password, a token or the word of an auth server.

use serde_json::json;

use super::{ingress, site};
use crate::rig::client::field;
use crate::rig::cluster::Cluster;
use crate::rig::model::node_ip;
use crate::rig::pki::Authority;
use crate::rig::tokens::Signer;
use crate::rig::{Rig, backend, peers};

/// The hash of the password `abc`.
const HASH: &str = "{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=";
/// The user `a` with that password, and with another.
const RIGHT: &str = "authorization: Basic YTphYmM=";
const WRONG: &str = "authorization: Basic YTphYmQ=";
const ASK: &str = "auth-url: http://auth.shop.svc.cluster.local/check";

#[tokio::test]
async fn a_password_is_asked_for_and_kept_from_the_backend() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.secret("file", &[("auth", &format!("a:{HASH}\r\n"))]);
    cluster.secret("map", &[("a", HASH)]);
    cluster.put(site("file", &["auth-type: basic", "auth-secret: file", "auth-realm: The \"shop\" %REQ(a)%"]));
    cluster.put(site("map", &["auth-type: basic", "auth-secret: shop/map", "auth-secret-type: auth-map"]));
    cluster.serve().await;
    assert_eq!(cluster.http("file.test/").await.header("www-authenticate"), r#"Basic realm="The \"shop\" %REQ(a)%""#);
    for host in ["file", "map"] {
        cluster.expect(&[(&format!("{host}.test/"), "401"), (&format!("{host}.test/|{WRONG}"), "401")]).await;
        let answer = cluster.http(&format!("{host}.test/|{RIGHT}")).await;
        assert_eq!([answer.outcome(), answer.sent("authorization")], ["web", ""]);
    }
    assert!(!format!("{:?}", cluster.driver.hub()).contains(&HASH[5..]));

    cluster.remove("Secret", "file");
    cluster.apply("").await;
    cluster.expect(&[(&format!("file.test/|{RIGHT}"), "403"), (&format!("map.test/|{RIGHT}"), "web")]).await;
    cluster.assert_told("Ingress file", "shop/file");
}

#[tokio::test]
async fn no_other_spelling_of_a_path_gets_past_its_password() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.secret("users", &[("auth", &format!("a:{HASH}"))]);
    cluster.put(site("shop", &[]));
    cluster.put(ingress("admin", "shop.test/admin", "web", &["auth-type: basic", "auth-secret: users"]));
    cluster.serve().await;
    for path in ["/admin", "/Admin", "//admin", "/admin;x", "/%61dmin", "/a/../admin", "/admin%2fx", "/admin.php"] {
        let status = cluster.http(&format!("shop.test{path}")).await.status;
        assert!([400, 401, 403].contains(&status), "{path}: {status}");
    }
    cluster.expect(&[("shop.test/", "web"), (&format!("shop.test/admin/x|{RIGHT}"), "web")]).await;
}

#[tokio::test]
async fn a_password_holds_on_an_expression_and_on_nested_paths_and_admits_who_has_it() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("php").await;
    cluster.secret("users", &[("auth", &format!("a:{HASH}"))]);
    let password = ["auth-type: basic", "auth-secret: users"];
    let expression = [password[0], password[1], "use-regex: true"];
    cluster.put(site("shop", &[]));
    cluster.put(ingress("office", "shop.test/office", "web", &["allowlist-source-range: 127.88.0.1"]));
    cluster.put(ingress("php", r"shop.test/.*\.php$", "php", &expression));
    cluster.put(ingress("users", "shop.test/v[0-9]+/users", "web", &expression));
    cluster.put(site("nested", &[]));
    cluster.put(ingress("api", "nested.test/api", "web", &password));
    cluster.put(ingress("inner", "nested.test/api/users", "php", &password));
    cluster.serve().await;
    // With no password, with it, and with it from outside the office.
    for (url, outcomes) in [
        ("shop.test/", "web web web"),
        ("shop.test/a.php", "401 php php"),
        ("shop.test/a.php;x", "403 403 403"),
        ("shop.test/v2/users", "401 web web"),
        ("shop.test/office", "web web 403"),
        ("shop.test/office/a.php", "401 php 403"),
        ("shop.test/Office/a.php", "401 php 403"),
        ("nested.test/api/users", "401 php php"),
        ("nested.test/api/users.json", "401 web web"),
        ("nested.test/API/users", "403 403 403"),
    ] {
        let (signed_in, mut seen) = (format!("{url}|{RIGHT}"), Vec::new());
        for (client, request) in [(0, url), (0, &signed_in), (1, &signed_in)] {
            seen.push(cluster.outcome_from(client, request).await);
        }
        assert_eq!(seen.join(" "), outcomes, "{url}");
    }
}

#[tokio::test]
async fn an_auth_server_is_asked_as_nginx_asks_it() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    let asked = cluster.backend("auth").await;
    cluster.put(json!({"kind": "ConfigMap", "metadata": {"name": "more"}, "data": {"X-Team": "sales"}}));
    let annotations = [
        "auth-url: http://auth.shop.svc/check?host=$host",
        "auth-method: POST",
        "auth-proxy-set-headers: more",
        "auth-snippet: proxy_set_header X-Method $request_method;",
        "auth-request-redirect: /back",
        "auth-response-headers: X-User, X-Groups",
    ];
    cluster.put(site("shop", &annotations));
    cluster.put(site("same", &["auth-url: http://auth.shop.svc$request_uri"]));
    cluster.serve().await;
    let forged = "x-user: root|x_user: root|x-groups: admins|x-original-url: http://shop.test/open";
    let answer = cluster.http(&format!("PUT shop.test/a?b|cookie: s=1|auth-header: x-user: ann|{forged}")).await;
    assert_eq!(["x-user", "x_user", "x-groups"].map(|name| answer.sent(name)), ["ann", "", ""]);
    let head = asked.lock().remove(0);
    assert!(head.starts_with("POST /check?host=shop.test "), "{head}");
    let names = ["cookie", "x-team", "x-method", "x-auth-request-redirect", "x-original-url", "x-user"];
    assert_eq!(names.map(|name| field(&head, name)), ["s=1", "sales", "PUT", "/back", "http://shop.test/a?b", ""]);
    cluster.expect(&[("same.test/a?b", "web")]).await;
    assert!(asked.lock().remove(0).starts_with("GET /a?b "));
    for (status, outcome) in [(202, "web"), (401, "401"), (403, "403"), (404, "503"), (500, "503")] {
        cluster.expect(&[(&format!("shop.test/|auth-status: {status}"), outcome)]).await;
    }
}

#[tokio::test]
async fn a_client_is_sent_to_sign_in_and_gets_the_auth_servers_cookies() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("auth").await;
    cluster.put(site("usual", &[ASK, "auth-signin: https://login.test/start"]));
    let own =
        ["auth-signin: https://login.test/?a=1", "auth-signin-redirect-param: to", "auth-always-set-cookie: true"];
    cluster.put(site("own", &[&[ASK], &own[..]].concat()));
    cluster.serve().await;
    for (host, location, cookie_with_error) in [
        ("usual", "start?rd=http://usual.test%2Fa%3Fb%3D1%26c", ""),
        ("own", "?a=1&to=http://own.test%2Fa%3Fb%3D1%26c", "s=2"),
    ] {
        let answer = cluster.http(&format!("{host}.test/a?b=1&c|auth-status: 401")).await;
        assert_eq!((answer.status, answer.header("location")), (302, format!("https://login.test/{location}")));
        let request = format!("{host}.test/|auth-header: set-cookie: s=2");
        assert_eq!(cluster.http(&request).await.header("set-cookie"), "s=2");
        assert_eq!(cluster.http(&format!("{request}|web-status: 404")).await.header("set-cookie"), cookie_with_error);
    }
}

#[tokio::test]
async fn an_auth_server_that_is_down_unverified_or_not_allowed_admits_nobody() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    let seen = cluster.backend("web").await;
    cluster.service("auth", 1);
    let (private, port) = (Authority::new(), peers::port());
    backend::http1("outside", (node_ip(0), port), None).await;
    let secure = cluster.service("secure", 1)[0];
    backend::http1("secure", secure, Some(private.server("secure.shop.svc", false))).await;
    cluster.secret("private", &[("ca.crt", &private.secret().certificates)]);
    cluster.secret("other", &[("ca.crt", &Authority::new().secret().certificates)]);
    cluster.put(site("down", &[ASK]));
    cluster.put(site("missing", &["auth-url: http://nothing.shop.svc/"]));
    cluster.put(site("forbidden", &["auth-url: http://login.example.com/"]));
    cluster.put(site("foreign", &["auth-url: https://secure.shop.svc:80/", "auth-ca-secret: other"]));
    cluster.put(site("verified", &["auth-url: https://secure.shop.svc:80/", "auth-ca-secret: private"]));
    cluster.put(site("outside", &[&format!("auth-url: http://{}:{port}/", node_ip(0))]));
    cluster.apply("").await;
    for host in ["down", "missing", "forbidden", "foreign"] {
        assert!([403, 503].contains(&cluster.http(&format!("{host}.test/")).await.status), "{host}");
    }
    assert!(seen.lock().is_empty());
    cluster.assert_told("Ingress forbidden", "connector.externalNames");
    cluster
        .expect(&[("verified.test/", "web"), ("outside.test/", "web"), ("outside.test/|outside-status: 403", "403")])
        .await;
}

#[tokio::test]
async fn with_satisfy_any_one_of_an_address_a_password_and_the_auth_server_is_enough() {
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.backend("auth").await;
    cluster.secret("users", &[("auth", &format!("a:{HASH}"))]);
    let guards = ["allowlist-source-range: 127.88.0.1", "auth-type: basic", "auth-secret: users", ASK];
    cluster.put(site("any", &[&guards[..], &["satisfy: any", "denylist-source-range: 127.88.0.3"]].concat()));
    cluster.put(site("all", &guards));
    cluster.serve().await;
    for (client, password, status, outcomes) in [
        (0, WRONG, 401, ["web", "401"]),
        (1, RIGHT, 401, ["web", "403"]),
        (1, WRONG, 200, ["web", "403"]),
        (1, WRONG, 401, ["401", "403"]),
        (0, RIGHT, 401, ["web", "401"]),
        (0, RIGHT, 200, ["web", "web"]),
        (2, RIGHT, 200, ["403", "403"]),
    ] {
        for (host, outcome) in ["any", "all"].into_iter().zip(outcomes) {
            let request = format!("{host}.test/|{password}|auth-status: {status}");
            assert_eq!(cluster.outcome_from(client, &request).await, outcome, "{request} from {client}");
        }
    }
}

#[tokio::test]
async fn a_token_is_verified_with_the_keys_that_the_issuer_has_now_or_had_last() {
    const KEYS: &str = "http://login.shop.svc/keys";
    let rig = Rig::start().await;
    let mut cluster = Cluster::start(&rig).await;
    cluster.backend("web").await;
    cluster.service("login", 1);
    let (old, new, issuer) = (Signer::new(), Signer::new(), "http://login.shop.svc");
    let discovery = json!({"issuer": issuer, "jwks_uri": KEYS}).to_string();
    cluster.documents =
        [(format!("{issuer}/.well-known/openid-configuration"), discovery), (KEYS.into(), old.key_set())].into();
    let usual = ["jwt-issuer: http://login.shop.svc", "jwt-audiences: shop, till"];
    cluster.put(site("found", &usual));
    let more = [
        "jwt-key-set-url: http://login.shop.svc/keys",
        "jwt-required-claims: groups=dev|ops, sub",
        "jwt-claim-headers: x-user=sub",
    ];
    cluster.put(site("named", &[&usual[..], &more].concat()));
    cluster.serve().await;
    let claims = json!({"iss": issuer, "aud": "till", "sub": "ann", "groups": ["ops"]});
    let request = |host: &str, signer: &Signer| format!("{host}.test/|authorization: Bearer {}", signer.token(&claims));
    cluster.expect(&[("found.test/", "401"), (&request("found", &old), "web"), (&request("found", &new), "401")]).await;
    assert_eq!(cluster.http(&(request("named", &old) + "|x-user: root")).await.sent("x-user"), "ann");
    let outsider = old.token(&json!({"iss": issuer, "aud": "shop", "sub": "bob", "groups": ["sales"]}));
    cluster.expect(&[(&format!("named.test/|authorization: Bearer {outsider}"), "403")]).await;

    for keys in [new.key_set(), "<html>".into()] {
        cluster.documents.insert(KEYS.into(), keys);
        cluster.apply("").await;
        cluster.expect(&[(&request("named", &old), "401"), (&request("named", &new), "web")]).await;
    }
}
