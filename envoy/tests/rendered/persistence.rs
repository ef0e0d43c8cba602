//! Sessions keep a client on one destination and one endpoint.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fairlead_hub::resolve::Nodes;
use fairlead_proto::backend::Target;
use fairlead_proto::{ExportRef, NodeSet};
use tokio::task::JoinSet;

use super::rig::client::{Answer, Client, ask};
use super::rig::gateway::{Gateway, under};
use super::rig::model::{node, node_ip};
use super::rig::pki::Authority;
use super::rig::tunnel::{Relays, Service};
use super::rig::{Rig, backend};

const COOKIE: &str = "filters: [{persistence: {name: Cart, scope: one}}]";
const HEADER: &str = "filters: [{persistence: {name: x-cart, inHeader: true, scope: one}}]";
const HALVES: &str = "shares: [{weight: 1, destination: $a}, {weight: 1, destination: $b}]";
/// Enough requests to meet each of four endpoints, but for a chance of less than one in a million.
const TRIES: usize = 60;

/// The destinations `a` and `b`, each with two endpoints that answer with their names, such as `a0`.
struct Shop {
    rig: Rig,
    gateway: Gateway,
    endpoints: BTreeMap<&'static str, JoinSet<()>>,
}

impl Shop {
    async fn serving(rules: &[&str]) -> Self {
        let (mut gateway, mut endpoints) = (Gateway::new(80, "{}"), BTreeMap::new());
        gateway.nodes = NodeSet { nodes: vec![node(0), node(1)], ..NodeSet::default() };
        for (letter, names) in [('a', ["a0", "a1"]), ('b', ["b0", "b1"])] {
            let port = gateway.destination(letter, "");
            for (index, name) in (0..).zip(names) {
                endpoints.insert(name, backend::mortal(name, (node_ip(index), port)).await);
            }
        }
        let mut shop = Self { rig: Rig::start().await, gateway, endpoints };
        shop.serve(rules).await;
        shop
    }

    async fn serve(&mut self, rules: &[&str]) {
        self.gateway.routes.clear();
        if !rules.is_empty() {
            self.gateway.rules(rules);
        }
        self.rig.serve(&self.gateway).await;
    }

    async fn ask(&self, request: &str) -> Answer {
        let answer = ask(self.gateway.port(), request).await;
        for own in ["x-fairlead-session", "x-fairlead-session-flags"] {
            assert_eq!([answer.header(own), answer.sent(own)], ["", ""], "{own} has left Envoy");
        }
        answer
    }

    /// Who answers many such requests.
    async fn answering(&self, request: &str) -> Vec<String> {
        let mut names = BTreeSet::new();
        for _ in 0..TRIES {
            names.insert(self.ask(request).await.outcome());
        }
        names.into_iter().collect()
    }

    /// The cookie of a new session with an endpoint whose name starts with `wanted`, and that name.
    async fn session_with(&self, path: &str, wanted: &str) -> (String, String) {
        for _ in 0..TRIES {
            let answer = self.ask(path).await;
            if answer.outcome().starts_with(wanted) {
                return (cookie(&answer), answer.outcome());
            }
        }
        panic!("{wanted} never answers");
    }
}

/// The cookie that an answer sets, as a client sends it back.
fn cookie(answer: &Answer) -> String {
    answer.header("set-cookie").split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn a_cookie_keeps_the_endpoint_and_the_destination_whatever_the_weights_become() {
    let mut shop = Shop::serving(&[&format!("{HALVES}, {COOKIE}")]).await;
    assert_eq!(shop.answering("/").await, ["a0", "a1", "b0", "b1"]);
    for name in ["a0", "a1", "b0", "b1"] {
        let request = format!("/|cookie: other=1; {}; last=2", shop.session_with("/", name).await.0);
        assert_eq!(shop.answering(&request).await, [name]);
        let answer = shop.ask(&request).await;
        assert_eq!([answer.header("set-cookie"), format!("/|cookie: {}", answer.sent("cookie"))], ["", &request]);
    }

    let (session, name) = shop.session_with("/", "b").await;
    let others = "{weight: 1000, destination: $a, rewritePath: {value: /new}}, {weight: 1000}";
    shop.serve(&[&format!("shares: [{others}, {{weight: 1, destination: $b}}], {COOKIE}")]).await;
    for path in ["/", "//routed/again"] {
        assert_eq!(shop.answering(&format!("{path}|cookie: {session}")).await, [&*name], "{path}");
    }
}

#[tokio::test]
async fn a_header_does_what_a_cookie_does() {
    let shop = Shop::serving(&[&format!("{HALVES}, {HEADER}")]).await;
    let first = shop.ask("/").await;
    assert_eq!(first.header("set-cookie"), "");
    assert_eq!(shop.answering(&format!("/|x-cart: {}", first.header("x-cart"))).await, [first.outcome()]);
}

#[tokio::test]
async fn two_rules_with_one_cookie_name_keep_each_others_sessions() {
    let other = COOKIE.replace("one", "two");
    let shop = Shop::serving(&[&under("/x", &format!("{HALVES}, {COOKIE}")), &format!("{HALVES}, {other}")]).await;
    let (first, of_first) = shop.session_with("/x", "a").await;
    assert_eq!(shop.answering(&format!("/|cookie: {first}")).await.len(), 4, "a session is for its own rule");
    let second = shop.ask(&format!("/|cookie: {first}")).await;
    let both = cookie(&second);
    assert_eq!(shop.answering(&format!("/x|cookie: {both}")).await, [of_first]);
    assert_eq!(shop.answering(&format!("/|cookie: {both}")).await, [second.outcome()]);
}

#[tokio::test]
async fn a_destinations_own_sessions_hold_in_every_rule_and_leave_its_neighbour_alone() {
    let own = "{weight: 1, destination: $a, persistence: {name: Cart, scope: a}}";
    let mixed = format!("shares: [{own}, {{weight: 1, destination: $b}}]");
    let shop = Shop::serving(&[&under("/x", &format!("shares: [{own}]")), &mixed]).await;
    let (session, name) = shop.session_with("/", "a").await;
    for path in ["/", "/x"] {
        assert_eq!(shop.answering(&format!("{path}|cookie: {session}")).await, [&*name]);
    }
    assert_eq!(shop.session_with("/", "b").await.0, "");
}

#[tokio::test]
async fn a_session_moves_when_its_endpoint_dies_and_ends_when_its_destination_has_none() {
    let rule = format!("{HALVES}, {COOKIE}");
    let mut shop = Shop::serving(&[&rule]).await;
    let (session, _) = shop.session_with("/", "a0").await;
    shop.endpoints.remove("a0").unwrap().shutdown().await;
    let moved = shop.ask(&format!("/|cookie: {session}")).await;
    assert_eq!(moved.outcome(), "a1");
    assert_eq!(cookie(&moved), shop.session_with("/", "a1").await.0);

    shop.gateway.destinations.get_mut(&'a').unwrap().backends.clear();
    shop.serve(&[&rule]).await;
    let refused = shop.ask(&format!("/|cookie: {}", cookie(&moved))).await;
    assert_eq!([refused.outcome(), cookie(&refused)], ["503", "Cart=none"]);
}

#[tokio::test]
async fn a_session_past_its_lifetime_is_balanced_afresh() {
    let shop = Shop::serving(&[&format!("{HALVES}, {}", COOKIE.replace("scope", "lifetimeSeconds: 600, scope"))]).await;
    let (session, name) = shop.session_with("/", "a").await;
    assert_eq!(shop.answering(&format!("/|cookie: {session}")).await, [name]);
    let expiry = session.split('.').nth(1).unwrap();
    let left = expiry.parse::<u64>().unwrap() - std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!((500..=600).contains(&left), "{left}");

    let expired = format!("/|cookie: {}", session.replace(expiry, "1000"));
    assert_eq!(shop.answering(&expired).await, ["a0", "a1", "b0", "b1"]);
    for _ in 0..TRIES / 6 {
        let next = shop.ask(&expired).await;
        assert_eq!(shop.answering(&format!("/|cookie: {}", cookie(&next))).await, [next.outcome()]);
    }
}

#[tokio::test]
async fn a_cookies_name_and_path_stay_text_and_only_a_permanent_one_has_an_age() {
    let odd = r#"name: "%REQ%$1.*", cookiePath: "/%REQ(host)%/\"]]", lifetimeSeconds: 60, scope: one"#;
    let rule = |more: &str| format!("shares: @a, filters: [{{persistence: {{{odd}{more}}}}}]");
    let shop = Shop::serving(&[&under("/x", &rule(", permanent: true")), &rule("")]).await;
    for (path, age) in [("/x", "; Max-Age=60"), ("/", "")] {
        let answer = shop.ask(path).await;
        let session = cookie(&answer);
        assert!(session.starts_with("%REQ%$1.*="), "{session}");
        assert_eq!(answer.header("set-cookie"), format!("{session}; Path=/%REQ(host)%/\"]]{age}; HttpOnly"));
        assert_eq!(shop.answering(&format!("{path}|cookie: {session}")).await, [answer.outcome()]);
    }
}

#[tokio::test]
async fn a_damaged_session_gets_a_new_one_and_no_session_leads_to_another_rules_destination() {
    let other = COOKIE.replace("one", "two");
    let shop = Shop::serving(&[&under("/b", &format!("shares: @b, {other}")), &format!("shares: @a, {COOKIE}")]).await;
    let ((of_a, _), (of_b, _)) = (shop.session_with("/", "a0").await, shop.session_with("/b", "b0").await);
    let (start, endpoint) = of_a.rsplit_once('.').unwrap();
    let elsewhere = of_b.rsplit_once('.').unwrap().1;
    for header in [
        format!("cookie: {start}.{elsewhere}"),
        format!("cookie: {start}.===="),
        format!("cookie: Cart={}", "f".repeat(20_000)),
        "cookie: Cart; =; Cart=..~".to_owned(),
        format!("x-fairlead-session: {endpoint}"),
    ] {
        assert_eq!(shop.answering(&format!("/|{header}")).await, ["a0", "a1"]);
        assert!(cookie(&shop.ask(&format!("/|{header}")).await).starts_with(start));
    }
}

#[tokio::test]
async fn a_cookie_is_secure_over_https() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = Gateway::new(443, "{mode: HTTPS, certificates: [tls]}");
    gateway.secrets = [("tls".into(), authority.issue("a.test"))].into();
    gateway.backends("a").await;
    gateway.rules(&[&format!("shares: @a, {COOKIE}")]);
    rig.serve(&gateway).await;
    let mut client = Client::tls(gateway.port(), "a.test", authority.client(None)).await.unwrap();
    assert!(client.ask("a.test/").await.unwrap().header("set-cookie").ends_with("; Path=/; HttpOnly; Secure"));
}

#[tokio::test]
async fn through_the_tunnel_a_session_keeps_its_pod_and_reveals_no_address() {
    let mut shop = Shop::serving(&[]).await;
    let mut relays = Relays::start(&shop.rig, 1).await;
    let connector = relays.connector("east").await;
    for (letter, destination) in shop.gateway.destinations.clone() {
        let Some(Target::NodePort(node_port)) = &destination.backends[0].target else { panic!("{destination:?}") };
        let service =
            Service { pod_port: node_port.port.try_into().unwrap(), ..Service::new(&letter.to_string(), 0..2) };
        shop.gateway.destinations.get_mut(&letter).unwrap().backends = vec![service.backend()];
        service.publish(&connector);
        service.announce(&mut shop.gateway, "east");
    }
    shop.gateway.rules(&[&format!("{HALVES}, {COOKIE}")]);
    shop.rig.serve(&shop.gateway).await;
    for name in ["a0", "a1", "b0", "b1"] {
        let (session, _) = shop.session_with("/", name).await;
        assert_eq!(shop.answering(&format!("/|cookie: {session}")).await, [name]);
        let endpoint = String::from_utf8(STANDARD.decode(session.rsplit('.').next().unwrap()).unwrap()).unwrap();
        assert!(endpoint.starts_with("envoy://") && !endpoint.contains("127."), "{endpoint}");
    }

    let (session, _) = shop.session_with("/", "b0").await;
    shop.endpoints.remove("b0").unwrap().shutdown().await;
    let moved = shop.ask(&format!("/|cookie: {session}")).await;
    assert_eq!(moved.outcome(), "b1");
    assert!(cookie(&moved).starts_with("Cart=") && cookie(&moved) != session);
}

#[tokio::test]
async fn an_import_gets_no_session_since_its_endpoints_name_another_clusters_nodes() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("").await);
    gateway.backend('a', "upstream: {algorithm: SourceHash}").await;
    let export = ExportRef { exporter: "west".into(), namespace: "shop".into(), name: "a".into(), port: 80 };
    let target = &mut gateway.destinations.get_mut(&'a').unwrap().backends[0].target;
    let Some(Target::NodePort(node_port)) = target.replace(Target::Export(export)) else { panic!("{target:?}") };
    let nodes = Nodes::new(&gateway.nodes);
    gateway.exports.insert("a".into(), (node_port, nodes));
    gateway.rules(&[&format!("shares: @a, {COOKIE}")]);
    rig.serve(&gateway).await;
    let answer = ask(gateway.port(), "/").await;
    assert_eq!([answer.outcome(), answer.header("set-cookie"), answer.header("x-fairlead-session")], ["a", "", ""]);
}
