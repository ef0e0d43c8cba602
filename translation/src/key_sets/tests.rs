//! A stand-in for a route's job needs one source, and the tests answer the downloads.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use clap::Parser;
use fairlead_proto::put::Object;
use fairlead_proto::{Kind, Reason};
use fairlead_runtime::{Event, Failures, ObjectRef, Revision};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::cache::contents::ConfigMapMetadata;
use crate::cache::{ClusterCache, Content, ContentKind, Service, Slice, Update, Watched};
use crate::catalog::Desired;
use crate::engine::{Download, Environment, Planner, Registry, Server, WorkItem};
use crate::options::Options;

const ROUTE: Job = Job::new("route", |cx, key| {
    if let Some(source) = SOURCE.with_borrow(Clone::clone) {
        OUTCOMES.with_borrow_mut(|outcomes| outcomes.push(need(cx, &key.namespace, &source)));
    }
});
const OUTSIDE: &str = "https://login.example.com/keys";
const SECOND: Duration = Duration::from_secs(1);

thread_local! {
    static SOURCE: RefCell<Option<Source>> = const { RefCell::new(None) };
    /// What each run of the route's job has got.
    static OUTCOMES: RefCell<Vec<Result<KeySet, Notice>>> = const { RefCell::new(Vec::new()) };
}

struct Driver {
    options: Options,
    registry: Registry,
    cache: ClusterCache,
    planner: Planner,
    instant: Instant,
    alarms: BTreeMap<WorkItem, Instant>,
    downloads: VecDeque<Download>,
    config_map: Value,
    version: u32,
}

impl Driver {
    fn new(source: Source) -> Self {
        let mut registry = Registry::default();
        registry.watch::<Service>();
        registry.watch::<Slice>();
        registry.watch_contents();
        let mut driver = Self {
            options: Options::parse_from(["agent", "--hub=hub.test", "--external-names=*.example.com,127.0.0.1"]),
            cache: ClusterCache::new(&registry.kinds),
            registry,
            planner: Planner::default(),
            instant: Instant::now(),
            alarms: BTreeMap::new(),
            downloads: VecDeque::new(),
            config_map: Value::Null,
            version: 0,
        };
        driver.want(Some(source));
        driver
    }

    fn want(&mut self, source: Option<Source>) {
        SOURCE.set(source);
        self.settle(vec![ROUTE.on(&Key::new("shop", "web"))]);
    }

    fn settle(&mut self, work_items: Vec<WorkItem>) {
        let (mut queue, failures) = (VecDeque::from(work_items), Failures::default());
        while let Some(work) = queue.pop_front() {
            let env = Environment {
                cache: &self.cache,
                cluster_uid: "cluster",
                options: &self.options,
                failures: &failures,
                is_open: Some(&|_: &ObjectRef| true),
                now: jiff::Timestamp::UNIX_EPOCH,
                instant: self.instant,
            };
            let effects = self.planner.run(&work, env);
            queue.extend(effects.woken);
            self.alarms.extend(effects.alarms);
            self.downloads.extend(effects.downloads);
            for fetch in effects.fetches {
                let map: ConfigMap = serde_json::from_value(self.config_map.clone()).unwrap();
                queue.extend(self.planner.fetched(fetch, Content::from(map)));
            }
        }
    }

    fn put<T: Watched>(&mut self, key: &str, object: Value) {
        let kind = self.registry.kinds.iter().find(|kind| kind.id == TypeId::of::<T>()).unwrap();
        self.version += 1;
        let revision = Revision { uid: "uid".into(), version: self.version.to_string().into() };
        let event = Event::Put(Key::parse(key), revision, (kind.read)(&object.to_string()).unwrap());
        for change in self.cache.apply(Update::Objects(kind.id, event)) {
            self.settle(self.planner.affected_by(change));
        }
    }

    fn put_config_map(&mut self, data: Value) {
        self.config_map = json!({"metadata": {}, "data": data});
        self.put::<ConfigMapMetadata>("shop/keys", json!({"metadata": {}}));
    }

    fn put_service(&mut self, key: &str, cluster_ip: &str, endpoint: &str) {
        let spec = json!({"clusterIP": cluster_ip, "ports": [{"name": "web", "port": 80}]});
        self.put::<Service>(key, json!({"metadata": {}, "spec": spec}));
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": &*Key::parse(key).name}},
            "addressType": "IPv4",
            "ports": [{"name": "web", "port": 8080}],
            "endpoints": [{"addresses": [endpoint]}, {"addresses": ["192.0.2.99"], "conditions": {"ready": false}}],
        });
        self.put::<Slice>(key, slice);
    }

    fn advance(&mut self, time: Duration) {
        self.instant += time;
        let due = self.alarms.extract_if(.., |_, at| *at <= self.instant).map(|(work, _)| work).collect();
        self.settle(due);
    }

    /// Answers the oldest download, and returns its URL.
    fn answer(&mut self, answer: Result<&str, &str>) -> String {
        let download = self.downloads.pop_front().unwrap();
        let woken = self.planner.downloaded(&download, answer.map(Into::into).map_err(Into::into));
        self.settle(woken);
        download.request.url.to_string()
    }

    /// The key set that the hub should hold under the name that the route has got. `None`: whichever it has.
    fn at_hub(&mut self) -> Option<String> {
        let name = OUTCOMES.with_borrow(|all| all.last().unwrap().as_ref().unwrap().name.clone());
        match &self.planner.catalog().get(&(Kind::Secret, name)).unwrap().desired {
            Desired::Present(_, Object::Secret(secret)) => {
                assert_eq!(fairlead_pki::secret::check(secret), Ok(()));
                Some(secret.key_set.clone())
            }
            other => {
                assert_eq!(*other, Desired::Held);
                None
            }
        }
    }
}

fn url(url: &str) -> Source {
    Source::Url { url: url.into(), authorities: None }
}

fn keys(id: &str) -> String {
    format!(r#"{{"keys":[{{"kid":"{id}","kty":"OKP","crv":"Ed25519","x":"{}"}}]}}"#, "A".repeat(43))
}

fn runs() -> usize {
    OUTCOMES.with_borrow(Vec::len)
}

fn notice() -> Option<Notice> {
    OUTCOMES.with_borrow(|all| all.last().unwrap().as_ref().unwrap().notices.first().cloned())
}

#[track_caller]
fn assert_closed(words: &str) {
    let Notice { reason, message, .. } = OUTCOMES.with_borrow(|all| all.last().unwrap().as_ref().unwrap_err().clone());
    assert!(reason == Reason::InvalidKeySet && message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn a_download_that_is_never_answered_holds_the_hubs_copy_and_gives_no_notice() {
    let mut driver = Driver::new(url(OUTSIDE));
    driver.advance(3_600 * SECOND);
    assert_eq!((driver.at_hub(), notice(), driver.downloads.len()), (None, None, 1));
}

#[test]
fn a_rotation_reaches_the_hub_within_a_minute_and_runs_no_route() {
    let mut driver = Driver::new(url(OUTSIDE));
    let before = runs();
    driver.answer(Ok(&keys("old")));
    driver.advance(59 * SECOND);
    assert_eq!((driver.at_hub(), driver.downloads.len()), (Some(keys("old")), 0));
    driver.advance(SECOND);
    driver.answer(Ok(&keys("new")));
    assert_eq!((driver.at_hub(), runs()), (Some(keys("new")), before));
}

#[test]
fn failures_back_off_and_keep_the_last_good_set() {
    let mut driver = Driver::new(url(OUTSIDE));
    for wait in [1, 2, 4, 8, 16, 30, 30] {
        driver.answer(Err("the server answered 503"));
        assert!(notice().unwrap().fails && driver.at_hub().is_none());
        driver.advance((wait - 1) * SECOND);
        assert!(driver.downloads.is_empty());
        driver.advance(SECOND);
    }
    driver.answer(Ok(&keys("good")));
    assert_eq!(notice(), None);
    driver.advance(60 * SECOND);
    driver.answer(Ok("<html>"));
    let caution = notice().unwrap();
    assert!(caution.warning && !caution.fails && caution.message.contains("not JSON"), "{caution:?}");
    assert_eq!(driver.at_hub(), Some(keys("good")));
}

#[test]
fn a_source_that_nothing_needs_leaves_nothing_and_its_late_answer_is_dropped() {
    let mut driver = Driver::new(url(OUTSIDE));
    driver.want(None);
    driver.advance(10 * SECOND);
    assert_eq!(driver.planner.kept(), 0);
    driver.want(Some(url(OUTSIDE)));
    driver.answer(Ok(&keys("late")));
    assert_eq!(driver.at_hub(), None);
    driver.answer(Ok(&keys("fresh")));
    assert_eq!(driver.at_hub(), Some(keys("fresh")));
}

#[test]
fn a_url_that_may_not_be_fetched_closes_the_route() {
    for (text, words) in [
        ("http://login.example.com/keys", "without TLS"),
        ("http://idp.auth.svc.other.domain/keys", "without TLS"),
        ("https://login.example.org/keys", "connector.externalNames"),
        ("https://127.0.0.1/keys", "loopback"),
        ("https://kubernetes.default.svc.cluster.local./keys", "API server"),
        ("https://me:secret@login.example.com/", "password"),
        ("https://login.example.com:99999/", "malformed"),
        ("ftp://login.example.com/", "malformed"),
        ("login.example.com", "malformed"),
    ] {
        assert!(Driver::new(url(text)).downloads.is_empty(), "{text}");
        assert_closed(words);
    }
}

#[test]
fn a_service_is_dialled_at_its_ready_endpoints_as_soon_as_it_has_any() {
    let mut driver = Driver::new(url("http://idp.auth.svc/keys"));
    assert!(notice().unwrap().fails && driver.downloads.is_empty());
    driver.put_service("default/kubernetes", "192.0.2.1", "192.0.2.2");
    driver.put_service("auth/idp", "192.0.2.10", "192.0.2.11");
    let request = &driver.downloads[0].request;
    assert_eq!(request.server, Server::Endpoints(vec!["192.0.2.11:8080".parse().unwrap()]));
    let is_api_server = |address: &str| request.is_api_server(address.parse().unwrap());
    assert!(is_api_server("192.0.2.1:443") && is_api_server("192.0.2.2:8080") && !is_api_server("192.0.2.2:80"));
}

#[test]
fn an_external_name_needs_https_and_the_admins_leave() {
    let alias = |name: &str| json!({"metadata": {}, "spec": {"type": "ExternalName", "externalName": name}});
    let mut driver = Driver::new(url("https://idp.auth.svc/keys"));
    driver.put::<Service>("auth/idp", alias("login.example.org"));
    assert_closed("connector.externalNames");
    driver.put::<Service>("auth/idp", alias("kubernetes.default.svc"));
    assert_closed("default/kubernetes");
    driver.put::<Service>("auth/idp", alias("login.example.com"));
    assert_eq!(driver.downloads[0].request.server, Server::Outside("login.example.com".into(), 443));
    driver.want(Some(url("http://idp.auth.svc/keys")));
    assert_closed("without TLS");
}

#[test]
fn discovery_follows_only_an_allowed_url_from_the_right_issuer() {
    let issuer = "https://login.example.com/";
    let mut driver = Driver::new(Source::Discovery { issuer: issuer.into(), authorities: None });
    let document = |issuer: &str, url: &str| json!({"issuer": issuer, "jwks_uri": url}).to_string();
    for (body, words) in [
        (document("https://login.example.com", OUTSIDE), "is for the issuer"),
        (document(issuer, "https://login.example.org/keys"), "connector.externalNames"),
        (document(issuer, "http://idp.auth.svc/keys"), "without https"),
        (keys("a"), "jwks_uri"),
    ] {
        driver.answer(Ok(&body));
        assert!(notice().unwrap().message.contains(words) && driver.downloads.is_empty(), "{:?}", notice());
        driver.advance(30 * SECOND);
    }
    let asked = driver.answer(Ok(&document(issuer, OUTSIDE)));
    assert_eq!(asked, "https://login.example.com/.well-known/openid-configuration");
    assert_eq!(driver.answer(Ok(&keys("a"))), OUTSIDE);
    assert_eq!((driver.at_hub(), notice()), (Some(keys("a")), None));
}

#[test]
fn named_authorities_must_be_usable_and_go_with_the_request() {
    let authorities = Some((ContentKind::ConfigMap, Key::new("shop", "keys")));
    let mut driver = Driver::new(Source::Url { url: OUTSIDE.into(), authorities });
    assert_closed("does not exist");
    let pem = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert.pem();
    driver.put_config_map(json!({"ca.crt": pem}));
    assert_eq!((driver.downloads.len(), notice()), (1, None));
    assert_eq!(driver.downloads[0].request.authorities.as_deref().map(str::trim), Some(pem.trim()));
}

#[test]
fn an_object_rotates_without_the_route_and_closes_it_when_unusable() {
    let mut driver = Driver::new(Source::Object(ContentKind::ConfigMap, Key::new("shop", "keys")));
    assert_closed("does not exist");
    driver.put_config_map(json!({"any": keys("old")}));
    let before = runs();
    assert_eq!(driver.at_hub(), Some(keys("old")));
    driver.put_config_map(json!({"jwks.json": keys("new"), "other": "text"}));
    assert_eq!((driver.at_hub(), runs()), (Some(keys("new")), before));
    driver.put_config_map(json!({"a": keys("a"), "b": keys("b")}));
    assert_closed("needs the key jwks.json");
}
