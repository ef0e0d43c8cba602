//! The jobs for password files, with a job that needs one file for each Namespace: that of its Secret `users`.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Parser;
use fairlead_proto::{Reason, names};
use fairlead_runtime::{Action, Event, Failures, Key, ObjectRef, Revision, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::lines::Users;
use super::{Format, need};
use crate::cache::{ClusterCache, Content, Namespace, Part, TunnelState, Update};
use crate::engine::{Environment, Job, JobContext, Planner, Registry, WorkItem};
use crate::notice::Notice;
use crate::options::Options;
use crate::transport;

const APR1: &str = "$apr1$BU.OhPLJ$9NxX5ab7jkU5.xzNiNSu//";
const BCRYPT: &str = "$2y$05$6QpOj4TiqAyZO.c4ZnlNxOteeXIM22z30Wg8TELwiPPUDMY276y4.";
const SHARED: &str = "fairlead-system/fairlead-agent-passwords";
const DRAIN: Duration = Duration::from_secs(30);

thread_local! {
    /// What the job of each Namespace last got.
    static RESULTS: RefCell<BTreeMap<String, Result<Vec<Notice>, Notice>>> = RefCell::default();
}

fn use_file(cx: &JobContext, key: &Key) {
    if cx.get::<Namespace>(key).is_some() {
        let result = need(cx, &Key::new(&*key.name, "users"), Format::Htpasswd).map(|file| {
            assert!(names::is_dns_label(&file.name));
            assert_eq!(file.destination.name, "kube-fairlead/passwords/80");
            file.notices
        });
        RESULTS.with_borrow_mut(|results| results.insert(key.name.to_string(), result));
    }
}

fn result(namespace: &str) -> Result<Vec<Notice>, Notice> {
    RESULTS.with_borrow(|results| results[namespace].clone())
}

/// An agent whose API server stores each write to a Secret.
struct Agent {
    options: Options,
    registry: Registry,
    cache: ClusterCache,
    planner: Planner,
    queue: VecDeque<WorkItem>,
    alarms: BTreeMap<WorkItem, Instant>,
    instant: Instant,
    objects: BTreeMap<Key, Value>,
    version: usize,
    writes: usize,
}

impl Agent {
    fn new(hub_has_tunnel: bool) -> Self {
        let mut registry = Registry::default();
        transport::register(&mut registry);
        super::register(&mut registry);
        registry.watch_contents();
        registry.for_each::<Namespace>(Job::new("test", use_file));
        let mut cache = ClusterCache::new(&registry.kinds);
        for kind in &registry.kinds {
            cache.apply(Update::Served(kind.id, Some(kind.source.in_version(kind.source.versions[0]))));
        }
        let (planner, queue) = Planner::new(&registry, &cache);
        let (options, instant) = (Options::parse_from(["agent", "--hub=hub.test"]), Instant::now());
        let (alarms, objects, version, writes) = Default::default();
        let mut agent =
            Self { options, registry, cache, planner, queue: queue.into(), alarms, instant, objects, version, writes };
        let (stage, has_tunnel) = ("NodePort", hub_has_tunnel.to_string());
        let data = json!({"services": stage, "routes": stage, "hashes": stage, "hubHasTunnel": has_tunnel});
        agent.set("ConfigMap", "fairlead-system/fairlead-agent-transport", Some(json!({"data": data})));
        agent
    }

    /// Creates, replaces or deletes an object, and plans.
    fn set(&mut self, kind: &str, key: &str, object: Option<Value>) {
        self.version += 1;
        let (revision, mut updates) =
            (Revision { uid: "uid".into(), version: self.version.to_string().into() }, vec![]);
        let is_shown = |part| part != Part::PasswordSecret || key == SHARED;
        for watched in self.registry.kinds.iter().filter(|it| it.source.kind == kind && is_shown(it.source.part)) {
            let event = object.clone().map_or(Event::Gone(Key::parse(key)), |mut object| {
                object["metadata"] = json!({"name": Key::parse(key).name});
                Event::Put(Key::parse(key), revision.clone(), (watched.read)(&object.to_string()).unwrap())
            });
            updates.push(Update::Objects(watched.id, event));
        }
        self.objects.insert(Key::parse(key), object.unwrap_or_default());
        self.apply(updates);
    }

    fn apply(&mut self, updates: Vec<Update>) {
        for change in updates.into_iter().flat_map(|update| self.cache.apply(update)) {
            self.queue.extend(self.planner.affected_by(change));
        }
        self.settle();
    }

    fn settle(&mut self) {
        let mut writes = BTreeMap::new();
        while let Some(work) = self.queue.pop_front() {
            let env = Environment {
                cache: &self.cache,
                cluster_uid: "cluster",
                options: &self.options,
                failures: &Failures::default(),
                is_open: Some(&|_: &ObjectRef| true),
                now: Timestamp::UNIX_EPOCH,
                instant: self.instant,
            };
            let effects = self.planner.run(&work, env);
            self.queue.extend(effects.woken);
            self.alarms.extend(effects.alarms);
            for fetch in effects.fetches {
                let secret: Secret = serde_json::from_value(self.objects[&fetch.key].clone()).unwrap();
                self.queue.extend(self.planner.fetched(fetch, Content::from(secret)));
            }
            writes.insert(work, effects.writes);
        }
        let is_shared = |write: &Write| write.target.key == Key::parse(SHARED);
        if let Some(write) = writes.into_values().flatten().find(is_shared) {
            let data = match write.action {
                Action::Create(secret) => secret["data"].clone(),
                Action::Replace(_, fields) => fields[0].1.clone(),
                other => panic!("{other:?}"),
            };
            self.writes += 1;
            self.set("Secret", SHARED, Some(json!({"data": data})));
        }
    }

    fn advance(&mut self, time: Duration) {
        self.instant += time;
        self.queue.extend(self.alarms.extract_if(.., |_, at| *at <= self.instant).map(|(work, _)| work));
        self.settle();
    }

    fn restart(&mut self) {
        let (planner, queue) = Planner::new(&self.registry, &self.cache);
        (self.planner, self.queue) = (planner, queue.into());
        self.settle();
    }

    /// Gives a Namespace a Secret with this file, and has the file needed.
    fn save(&mut self, namespace: &str, text: &str) {
        self.set("Secret", &format!("{namespace}/users"), Some(json!({"data": {"auth": STANDARD.encode(text)}})));
        self.set("Namespace", namespace, Some(json!({})));
    }

    /// The text of each file that the connectors have.
    fn files(&self) -> Vec<String> {
        let data = self.objects.get(&Key::parse(SHARED)).and_then(|secret| secret["data"].as_object());
        let text = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
        data.into_iter().flatten().map(|(_, value)| text(value)).collect()
    }
}

fn file(namespace: &str, hash: &str) -> String {
    format!("# {namespace}/users htpasswd\nann:{hash}\n")
}

/// A file of about this many KiB.
fn large(kib: usize) -> String {
    (0..kib * 16).map(|n| format!("{n:025}:{APR1}\n")).collect()
}

#[test]
fn a_file_as_people_save_it_is_copied_like_a_clean_one() {
    let (mut agent, clean) = (Agent::new(true), format!("ann:{APR1}\nbob:{BCRYPT}\n"));
    let encoded = STANDARD.encode(&clean);
    for text in [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("# staff: all\n\n  bob:{BCRYPT} \t\n\n\u{feff}ann:{APR1}:Ann, room 4"),
        format!("\"ann:{APR1}\" \r\n'bob:{BCRYPT}'"),
        clean.replace('$', "$$"),
        clean.repeat(2),
        format!("{}\n{}\n", &encoded[..76], &encoded[76..]),
    ] {
        agent.save("shop", &text);
        assert_eq!((result("shop"), agent.writes), (Ok(vec![]), 1), "{text:?}");
        assert_eq!(agent.files(), [format!("# shop/users htpasswd\n{clean}")]);
    }
}

#[test]
fn a_line_that_is_left_out_is_named_with_its_cause_and_never_quoted() {
    let mut agent = Agent::new(true);
    for (line, cause) in [
        ("bob:hunter2", "plain text"),
        ("hunter2", "USER:HASH"),
        (":hunter2", "USER:HASH"),
        ("bob:", "missing"),
        ("bob:bQBQsT4I2nepc", "DES crypt"),
        ("bob:{PLAIN}hunter2", "none of"),
        ("bob:$argon2id$v=19$hunter2", "none of"),
        ("bob:$apr1$abc$Z5r7GDyL60xA.RY4.8JxS1", "fewer than 8"),
        (&format!("bob:{}", &BCRYPT[..50]), "cut short"),
        (&format!("bob:{}", BCRYPT.replace("$05$", "$13$")), "above 12"),
        (&format!("bob:$5$rounds=100001$salt${}", "a".repeat(43)), "100000 rounds"),
        (&format!("b\u{fffd}b:{BCRYPT}"), "UTF-8"),
        (&format!("ann:{BCRYPT}"), "same user"),
    ] {
        agent.save("shop", &format!("ann:{APR1}\r\n\r\n{line}\r\n"));
        let [notice] = &result("shop").unwrap()[..] else { panic!("{line}") };
        let message = &notice.message;
        assert!(!notice.fails && message.contains("In line 3, ") && message.contains(cause), "{line}: {message}");
        assert!(!message.contains(&line[line.len() - 4..]), "{message}");
        assert_eq!(agent.files(), [file("shop", APR1)]);
    }
}

#[test]
fn a_map_takes_a_hash_or_a_whole_line_for_each_user() {
    let (padded, line, encoded) = (format!("{APR1}\r\n"), format!("bob:{APR1}\n\n"), STANDARD.encode(APR1));
    let entries = [("ann", &*padded), ("auth", &line), ("bob", &line), ("cy", &encoded), ("di", "hunter2")];
    let users = Users::of_map(entries.into_iter());
    assert_eq!(users.usable().collect::<Vec<_>>(), [("ann", APR1), ("bob", APR1), ("cy", APR1)]);
    assert_eq!(users.left_out.into_values().collect::<Vec<_>>(), [["auth"], ["di"]]);
}

#[test]
fn a_secret_that_gives_no_file_is_an_error_and_its_copy_goes_at_once() {
    let mut agent = Agent::new(true);
    let holding = |key: &str, text: &str| Some(json!({"data": {key: STANDARD.encode(text)}}));
    for (secret, cause) in [
        (None, "does not exist"),
        (holding("users", APR1), "but has the key users"),
        (holding("auth", "# nobody"), "no user who can sign in"),
        (holding("auth", "ann:hunter2"), "In line 1, the password is plain text"),
        (holding("auth", "a\0n\0n\0:\0"), "not saved as UTF-8"),
        (holding("auth", &large(129)), "may take 128 KiB"),
    ] {
        agent.save("shop", &format!("ann:{APR1}"));
        assert_eq!(agent.files().len(), 1);
        agent.set("Secret", "shop/users", secret);
        let Notice { reason, message, .. } = result("shop").unwrap_err();
        assert!(reason == Reason::InvalidPasswordFile && message.contains(cause), "{message}");
        assert!(message.contains("shop/users") && agent.files().is_empty(), "{message}");
    }
}

#[test]
fn nothing_is_copied_for_a_hub_without_the_tunnel() {
    let mut agent = Agent::new(false);
    agent.save("shop", &format!("ann:{APR1}"));
    assert_eq!((result("shop").unwrap_err().reason, agent.writes), (Reason::HubIncompatible, 0));
}

#[test]
fn a_tunnel_that_is_down_is_reported_under_the_transport_node_port() {
    let mut agent = Agent::new(true);
    agent.save("shop", &format!("ann:{APR1}"));
    agent.apply(vec![Update::Tunnel(TunnelState::Down("refused".into()))]);
    assert_eq!(result("shop").unwrap()[0].reason, Reason::TunnelDown);
}

#[test]
fn a_restart_writes_nothing_and_an_unused_file_follows_its_source_until_it_has_drained() {
    let mut agent = Agent::new(true);
    ["shop", "wiki"].into_iter().for_each(|namespace| agent.save(namespace, &format!("ann:{APR1}")));
    agent.set("Namespace", "wiki", None);
    agent.restart();
    agent.advance(DRAIN / 2);
    assert_eq!(agent.writes, 2);
    agent.set("Secret", "wiki/users", Some(json!({"data": {"auth": STANDARD.encode(format!("ann:{BCRYPT}"))}})));
    assert_eq!(agent.files(), [file("shop", APR1), file("wiki", BCRYPT)]);
    agent.advance(DRAIN / 2);
    assert_eq!((agent.files(), agent.writes), (vec![file("shop", APR1)], 4));
}

#[test]
fn a_shared_secret_that_was_deleted_or_edited_is_put_right() {
    let mut agent = Agent::new(true);
    agent.save("shop", &format!("ann:{APR1}"));
    for secret in [None, Some(json!({"data": {"other": STANDARD.encode(file("shop", BCRYPT))}}))] {
        agent.set("Secret", SHARED, secret);
        assert_eq!(agent.files(), [file("shop", APR1)]);
    }
}

#[test]
fn a_file_that_finds_no_room_pushes_out_no_other() {
    let mut agent = Agent::new(true);
    agent.save("a", &large(1));
    (0..7).for_each(|n| agent.save(&format!("n{n}"), &large(120)));
    for namespace in ["b", "a"] {
        agent.save(namespace, &large(100));
        assert!(result(namespace).unwrap_err().message.contains("900 KiB together"));
        assert!((0..7).all(|n| result(&format!("n{n}")).is_ok()));
    }
    agent.save("c", &large(1));
    assert_eq!(agent.files().len(), 8);
    agent.set("Secret", "n0/users", None);
    assert!(result("a").is_ok() && agent.files().concat().len() < 1 << 20);
}
