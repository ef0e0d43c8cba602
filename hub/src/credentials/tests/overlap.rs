//! A CA is replaced in one step. Agents are played by the code that they dial with, and Envoys by Envoy.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use fairlead_pki::authority::{Authority, BUNDLE, CERTIFICATE, History, MOST_REPLACED, PRIVATE_KEY, new_key, params};
use fairlead_pki::{JoinToken, dial, provider};
use fairlead_proto::HUB_SERVER_NAME;
use fairlead_runtime::{Event, Key};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, DnValue, IsCa, KeyPair, KeyUsagePurpose};
use rustls::sign::SingleCertAndKey;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::cache::CrdCache;
use crate::credentials::fixture::TENANT;
use crate::credentials::secret::Fields;
use crate::credentials::{enrolment, fixture};

const DAY: i64 = 86_400;

/// A CA with this name, in the string type that Go gives it, which ends in `days`.
fn ca_params(name: &str, days: i64) -> CertificateParams {
    let now = Timestamp::now();
    let mut params = params(name, now - seconds(90 * DAY), now + seconds(days * DAY)).unwrap();
    params.distinguished_name.push(DnType::CommonName, DnValue::PrintableString(name.try_into().unwrap()));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn fields(certificate: String, key: &KeyPair, root: String) -> Fields {
    [(CERTIFICATE, certificate), (PRIVATE_KEY, key.serialize_pem()), (BUNDLE, root)].into()
}

fn self_signed(key: &KeyPair, days: i64) -> Fields {
    let certificate = ca_params("fairlead", days).self_signed(key).unwrap().pem();
    fields(certificate.clone(), key, certificate)
}

fn root() -> CertifiedIssuer<'static, KeyPair> {
    CertifiedIssuer::self_signed(ca_params("root", 900), new_key().unwrap()).unwrap()
}

fn intermediate(root: &CertifiedIssuer<'_, KeyPair>) -> Fields {
    let (mut params, key) = (ca_params("fairlead", 90), new_key().unwrap());
    (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::Ca(BasicConstraints::Constrained(0)), true);
    fields(params.signed_by(&key, root).unwrap().pem(), &key, root.pem())
}

/// The ways in which CAs follow each other, each with as many CAs as the hub keeps.
fn successions() -> Vec<(&'static str, Vec<Fields>)> {
    let (key, shared) = (new_key().unwrap(), root());
    let series = |next: &dyn Fn(usize) -> Fields| (0..=MOST_REPLACED).map(next).collect();
    let own = || generate(Timestamp::now()).unwrap();
    vec![
        ("the hub's own", series(&|_| own())),
        ("self-signed with new keys", series(&|_| self_signed(&new_key().unwrap(), 90))),
        ("self-signed with one key", series(&|_| self_signed(&key, 90))),
        ("intermediates of one root", series(&|_| intermediate(&shared))),
        ("intermediates of several roots", series(&|_| intermediate(&root()))),
        ("mixed", series(&|index| [own(), self_signed(&key, 90), intermediate(&shared)][index % 3].clone())),
    ]
}

fn authority_key() -> Key {
    Key::new("fairlead-system", "fairlead-ca")
}

/// A management cluster. Each look at it is by a hub process that has just started, and so remembers nothing.
struct Hub {
    crds: CrdCache,
    now: Timestamp,
}

impl Hub {
    fn new() -> Self {
        Self { crds: fixture::crds(), now: Timestamp::now() }
    }

    fn supply(&mut self, fields: &Fields) {
        fixture::put(&mut self.crds.secrets, &authority_key(), secret(fields));
    }

    fn install(&mut self, fields: &Fields) -> Arc<Authority> {
        self.supply(fields);
        self.settle()
    }

    fn settle(&mut self) -> Arc<Authority> {
        let keyring = Keyring::new(authority_key());
        if let Some(write) = keyring.history_write(&self.crds, self.now) {
            assert!(fixture::apply(&mut self.crds, &write));
        }
        assert!(keyring.history_write(&self.crds, self.now).is_none(), "the history does not rest");
        keyring.require().unwrap()
    }

    fn after(&mut self, passed: i64) -> Arc<Authority> {
        self.now += seconds(passed);
        self.settle()
    }
}

/// Listens on loopback with the chain of `hub`. The future says whether the first client finished its handshake.
async fn listen(hub: &Authority) -> (u16, impl Future<Output = bool> + use<>) {
    let certificate = SingleCertAndKey::from(hub.issue_server(seconds(DAY), Timestamp::now()).unwrap());
    let config = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let tls = TlsAcceptor::from(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(certificate))));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (port, async move { tls.accept(listener.accept().await.unwrap().0).await.is_ok() })
}

/// Whether `hub` is accepted by an agent, and by the bearer of a token, that last heard from `earlier`; and whether
/// it accepts that agent.
async fn meeting(hub: &Authority, earlier: &Authority) -> [bool; 3] {
    let (port, accepted) = listen(hub).await;
    let address = format!("127.0.0.1:{port}");
    let (_, by_agent) = tokio::join!(dial::channel(&address, earlier.bundle(), None), accepted);

    let (port, accepted) = listen(hub).await;
    let address = format!("127.0.0.1:{port}");
    let token = JoinToken { tenant: TENANT.into(), secret: [0; 32], authority: earlier.pin() };
    let (_, by_token) = tokio::join!(dial::pinned(&address, &token), accepted);
    [by_agent, by_token, hub.recognise(&client(earlier)).is_some()]
}

#[tokio::test]
async fn whoever_knows_any_recent_ca_gets_in_until_its_overlap_ends() {
    for (kind, series) in successions() {
        let mut hub = Hub::new();
        let earlier: Vec<_> = series.iter().map(|fields| hub.install(fields)).collect();
        for (day, passed) in [(0, 0), (31, 31 * DAY)] {
            let authority = hub.after(passed);
            assert_eq!(authority.pin(), authority_of(&series[MOST_REPLACED]).pin());
            // The line of cross-certificates ends at the second CA on the first day, and at the first CA on the last.
            for (index, earlier) in
                earlier.iter().enumerate().filter(|(index, _)| *index <= 1 || *index == MOST_REPLACED)
            {
                assert_eq!(meeting(&authority, earlier).await, [true; 3], "{kind}: CA {index} on day {day}");
            }
        }
        let authority = hub.after(DAY);
        assert_eq!((authority.replaced(), chain(authority.bundle()).len()), (0, 1), "{kind}");
        assert_eq!(meeting(&authority, &earlier[MOST_REPLACED]).await, [true; 3], "{kind}");
        if kind != "self-signed with one key" {
            assert_eq!(meeting(&authority, &earlier[0]).await[1..], [false; 2], "{kind}");
        }
    }
}

#[tokio::test]
async fn an_agent_gets_in_although_the_ca_that_it_knows_has_expired() {
    let mut hub = Hub::new();
    hub.now -= seconds(3 * DAY);
    let expired = hub.install(&self_signed(&new_key().unwrap(), -1));
    hub.now = Timestamp::now();
    assert_eq!(meeting(&hub.install(&self_signed(&new_key().unwrap(), 90)), &expired).await, [true; 3]);
}

#[tokio::test]
async fn deleting_the_history_ends_the_trust_at_once_also_in_a_running_hub() {
    let (mut hub, running) = (Hub::new(), Keyring::new(authority_key()));
    let [old, new] = [(); 2].map(|()| hub.install(&generate(Timestamp::now()).unwrap()));
    assert_eq!(meeting(&running.refresh(&hub.crds, hub.now).unwrap(), &old).await, [true; 3]);

    let envoy = client(&old);
    let mut connection = std::pin::pin!(running.await_distrust(&envoy));
    assert!(futures::poll!(&mut connection).is_pending());

    hub.crds.secrets.apply(Event::Gone(History::key(&authority_key())));
    for authority in [running.refresh(&hub.crds, hub.now).unwrap(), hub.settle()] {
        assert_eq!(meeting(&authority, &old).await, [false; 3]);
        assert_eq!(meeting(&authority, &new).await, [true; 3]);
        assert!(!authority.bundle().contains(old.bundle()));
    }
    assert!(futures::poll!(&mut connection).is_ready(), "an Envoy's open connection stays");
}

#[test]
fn a_running_hub_ends_an_overlap_by_the_clock() {
    let (mut hub, running) = (Hub::new(), Keyring::new(authority_key()));
    let [old, _] = [(); 2].map(|()| hub.install(&generate(Timestamp::now()).unwrap()));
    let on = |day| {
        let authority = running.refresh(&hub.crds, hub.now + seconds(day * DAY)).unwrap();
        (authority.serving_pin() == old.pin(), authority.recognise(&client(&old)).is_some())
    };
    assert_eq!([0, 1, 31, 32].map(on), [(true, true), (false, true), (false, true), (false, false)]);
}

#[test]
fn removing_a_ca_from_ca_crt_ends_the_trust_unless_the_signer_changes_too() {
    let [first, second, third] = [(); 3].map(|()| generate(Timestamp::now()).unwrap());
    let beside = |signer: &Fields, listed: &Fields| {
        signer.clone().into_iter().chain([(BUNDLE, listed[CERTIFICATE].clone())]).collect::<Fields>()
    };
    for (last, trusted) in [(second.clone(), false), (beside(&third, &second), true)] {
        let mut hub = Hub::new();
        let old = hub.install(&first);
        hub.install(&beside(&second, &first));
        assert_eq!(hub.install(&last).recognise(&client(&old)).is_some(), trusted);
    }
}

#[test]
fn a_new_ca_signs_only_once_it_is_recorded_and_the_oldest_makes_room() {
    let mut hub = Hub::new();
    let first = hub.install(&generate(hub.now).unwrap());
    hub.supply(&generate(hub.now).unwrap());
    assert_eq!(Keyring::new(authority_key()).refresh(&hub.crds, hub.now).unwrap().pin(), first.pin());
    let second = hub.settle();
    assert_ne!(second.pin(), first.pin());

    let last = (0..MOST_REPLACED).map(|_| hub.install(&generate(Timestamp::now()).unwrap())).collect::<Vec<_>>();
    assert_eq!([&first, &second].map(|old| last[MOST_REPLACED - 1].satisfies(old.pin())), [false, true]);
}

#[test]
fn a_damaged_history_is_written_anew() {
    let mut hub = Hub::new();
    let damaged = secret(&[("authorities.json", "text".to_owned())].into());
    fixture::put(&mut hub.crds.secrets, &History::key(&authority_key()), damaged);
    let [old, new] = [(); 2].map(|()| hub.install(&generate(Timestamp::now()).unwrap()));
    assert!(new.satisfies(old.pin()));
}

#[test]
fn an_unused_token_stays_as_it_is() {
    let mut hub = Hub::new();
    let old = hub.install(&generate(hub.now).unwrap());
    let token = fixture::issue_token(&mut hub.crds, &old, hub.now);
    let new = hub.install(&generate(hub.now).unwrap());
    assert!(enrolment::plan(&hub.crds, &new, TENANT, hub.now).0.writes.is_empty());
    fixture::join(&mut hub.crds, &token, "key", hub.now).unwrap();
}

#[tokio::test]
async fn another_intermediate_of_the_same_root_cannot_pass_for_the_hub() {
    let root = root();
    let (ours, sibling) = (authority_of(&intermediate(&root)), authority_of(&intermediate(&root)));
    assert_eq!(meeting(&sibling, &ours).await, [false; 3]);
}

#[tokio::test]
async fn an_envoy_accepts_the_hub_with_any_credentials_that_have_not_expired() {
    let mut cases = Vec::new();
    for (kind, series) in successions() {
        let mut hub = Hub::new();
        let earlier: Vec<_> = series[..3].iter().map(|fields| hub.install(fields)).collect();
        let (at_once, next_day) = (hub.after(DAY - 1), hub.after(1));
        cases.extend(earlier.iter().map(|earlier| (kind, at_once.clone(), earlier.clone(), true)));
        cases.push((kind, next_day, at_once, true));
    }
    for (kind, kept) in [("expired, with a new key", false), ("expired, with the same key", true)] {
        let (mut hub, key, other) = (Hub::new(), new_key().unwrap(), new_key().unwrap());
        hub.now -= seconds(3 * DAY);
        hub.install(&self_signed(&key, -1));
        hub.now = Timestamp::now();
        let renewed = hub.install(&self_signed(if kept { &key } else { &other }, 90));
        cases.push((kind, renewed.clone(), renewed, true));
    }
    cases.push(("a stranger", authority().into(), authority().into(), false));

    // A health check makes Envoy shake hands with each of them once.
    let (mut clusters, mut handshakes) = (Vec::new(), Vec::new());
    for (_, hub, known, _) in &cases {
        let (port, accepted) = listen(hub).await;
        handshakes.push(accepted);
        let endpoint =
            json!({"endpoint": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}});
        clusters.push(json!({
            "name": port.to_string(),
            "load_assignment": {"cluster_name": "hub", "endpoints": [{"lb_endpoints": [endpoint]}]},
            "connect_timeout": "60s",
            "health_checks": [{
                "timeout": "60s", "interval": "60s", "healthy_threshold": 1, "unhealthy_threshold": 1,
                "http_health_check": {"path": "/"},
            }],
            "transport_socket": {"name": "envoy.transport_sockets.tls", "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
                "common_tls_context": {
                    "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
                    "validation_context": {
                        "trusted_ca": {"inline_string": known.bundle()},
                        "match_typed_subject_alt_names": [{"san_type": "DNS", "matcher": {"exact": HUB_SERVER_NAME}}],
                    },
                },
            }},
        }));
    }
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/tools");
    let path = String::from_utf8(Command::new(tools).args(["path", "envoy"]).output().unwrap().stdout).unwrap();
    let config = json!({"static_resources": {"clusters": clusters}}).to_string();
    let mut envoy = tokio::process::Command::new(path.trim());
    envoy.args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "error", "--config-yaml", &config]);
    let _envoy = envoy.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let outcomes = timeout(Duration::from_secs(90), futures::future::join_all(handshakes)).await.unwrap();
    for (index, ((kind, .., expected), accepted)) in cases.iter().zip(outcomes).enumerate() {
        assert_eq!(accepted, *expected, "case {index}: {kind}");
    }
}
