//! Real handshakes on loopback. None of these calls gets as far as needing the API server.

use fairlead_pki::dial;
use fairlead_proto::agent_message::Body;
use fairlead_proto::hub_client::HubClient;
use fairlead_proto::{Hello, limits};
use futures::{StreamExt, stream};
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tonic::Code;
use tonic::transport::Channel;

use super::*;
use crate::cache::CrdCache;
use crate::credentials::fixture::{CLUSTER, seconds};
use crate::credentials::{create_ca, fixture};
use crate::sync::{Changed, Settings};

/// A hub whose one tenant's agent has joined with `token` and `key`.
struct Served {
    access: Arc<Access>,
    address: String,
    token: JoinToken,
    key: dial::Key,
    agent: Agent,
    stop: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
    _silent_api_server: TcpListener,
}

fn authority_key() -> Key {
    Key::new("fairlead-system", "fairlead-ca")
}

fn put_authority(crds: &mut CrdCache, also_trusted: &str) {
    let mut fields = create_ca::generate(Timestamp::now()).unwrap();
    fields.insert("ca.crt", also_trusted.to_owned());
    fixture::put(&mut crds.secrets, &authority_key(), fixture::secret(&fields));
}

impl Served {
    async fn start() -> Self {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
        let mut crds = fixture::crds();
        put_authority(&mut crds, "");
        let settings = Settings { replica: "hub-1".into(), authority: authority_key(), version: "1".into() };
        let access = Access::new(config.try_into().unwrap(), settings, Arc::new(RwLock::new(crds)));

        let (key, now) = (dial::Key::generate().unwrap(), Timestamp::now());
        let token = fixture::issue_token(&mut access.crds.write(), &access.keyring.require().unwrap(), now);
        let fingerprint = RequestedKey::from_csr(&key.csr().unwrap()).unwrap().fingerprint;
        let agent = fixture::join(&mut access.crds.write(), &token, &fingerprint, now).unwrap();

        let (listener, stop) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
        let address = listener.local_addr().unwrap().to_string();
        let task = tokio::spawn(access.clone().serve_agents(
            listener,
            Default::default(),
            || tokio::sync::oneshot::channel().1,
            stop.clone(),
        ));
        Self { access, address, token, key, agent, stop, task, _silent_api_server: silent }
    }

    async fn join(&self, token: &str, key: &dial::Key) -> Result<Credentials, Status> {
        let request = JoinRequest { token: token.into(), csr: key.csr().unwrap(), cluster: CLUSTER.into() };
        dial::pinned(&self.address, &self.token).await.unwrap().join(request).await.map(Response::into_inner)
    }

    /// Connects with a certificate of one day, issued `age` seconds ago.
    async fn dial(&self, signer: &Authority, identity: Identity, age: i64) -> HubClient<Channel> {
        let key = RequestedKey::from_csr(&self.key.csr().unwrap()).unwrap().public;
        let certificate =
            signer.issue_client(&identity, &key, seconds(86_400), Timestamp::now() - seconds(age)).unwrap();
        let credentials = Credentials { certificate, authorities: self.authority().bundle().into() };
        dial::authenticated(&self.address, &self.key, &credentials).await.unwrap()
    }

    async fn dial_as_agent(&self, age: i64) -> HubClient<Channel> {
        self.dial(&self.authority(), Identity::Agent(self.agent.clone()), age).await
    }

    fn authority(&self) -> Arc<Authority> {
        self.access.keyring.require().unwrap()
    }
}

async fn renew(hub: &mut HubClient<Channel>) -> Result<Credentials, Status> {
    let csr = dial::Key::generate().unwrap().csr().unwrap();
    hub.renew(RenewRequest { csr, for_connector: false }).await.map(Response::into_inner)
}

/// How a stream that opens with `hello` ends.
async fn greet(hub: &mut HubClient<Channel>, hello: Hello) -> Status {
    let messages = stream::iter([AgentMessage { body: Some(Body::Hello(hello)) }]).chain(stream::pending());
    async { hub.sync(messages).await?.into_inner().message().await }.await.unwrap_err()
}

#[track_caller]
fn assert_refused(status: Status, code: Code, words: &str) {
    assert!(status.code() == code && status.message().contains(words), "{status:?}");
}

#[tokio::test]
async fn a_pinned_client_repeats_its_join_and_renews_with_what_it_got() {
    let hub = Served::start().await;
    let credentials = hub.join(&hub.token.reveal(), &hub.key).await.unwrap();
    let renewed = renew(&mut dial::authenticated(&hub.address, &hub.key, &credentials).await.unwrap()).await.unwrap();
    let leaf = hub.authority().recognise(&fixture::chain(&renewed.certificate)).unwrap();
    assert_eq!(leaf.identity, Identity::Agent(hub.agent));
}

#[tokio::test]
async fn bad_tokens_are_refused_and_limited_while_a_good_one_gets_through() {
    let (hub, other) = (Served::start().await, dial::Key::generate().unwrap());
    let wrong = JoinToken { secret: [0; 32], ..hub.token.clone() }.reveal();
    assert_refused(hub.join(&wrong, &other).await.unwrap_err(), Code::Unauthenticated, "wrong");
    assert_refused(hub.join(&hub.token.reveal(), &other).await.unwrap_err(), Code::Unauthenticated, "used");
    assert_refused(hub.join("text", &other).await.unwrap_err(), Code::Unauthenticated, "malformed");

    let (mut client, mut limited) = (dial::pinned(&hub.address, &hub.token).await.unwrap(), false);
    for _ in 0..200 {
        limited |= client.join(JoinRequest::default()).await.unwrap_err().code() == Code::ResourceExhausted;
    }
    assert!(limited);
    hub.join(&hub.token.reveal(), &hub.key).await.unwrap();
}

#[tokio::test]
async fn a_missing_foreign_or_envoy_certificate_is_refused_in_words() {
    let hub = Served::start().await;
    let mut nobody = dial::pinned(&hub.address, &hub.token).await.unwrap();
    assert_refused(greet(&mut nobody, Hello::default()).await, Code::Unauthenticated, "certificate is required");
    let mut foreign = hub.dial(&fixture::authority(), Identity::Agent(hub.agent.clone()), 0).await;
    assert_refused(renew(&mut foreign).await.unwrap_err(), Code::Unauthenticated, "not from this hub's CA");
    let mut envoy = hub.dial(&hub.authority(), Identity::Envoy { proxy: Key::new("a", "b"), id: "1".into() }, 0).await;
    assert_refused(renew(&mut envoy).await.unwrap_err(), Code::PermissionDenied, "Envoy's certificate");
}

#[tokio::test]
async fn an_expired_certificate_may_only_renew_and_only_within_the_grace() {
    let hub = Served::start().await;
    let mut expired = hub.dial_as_agent(2 * 86_400).await;
    assert_refused(greet(&mut expired, Hello::default()).await, Code::Unauthenticated, "renew it");
    renew(&mut expired).await.unwrap();
    let mut ancient = hub.dial_as_agent(32 * 86_400).await;
    assert_refused(renew(&mut ancient).await.unwrap_err(), Code::Unauthenticated, "too long ago");
}

#[tokio::test]
async fn a_hello_from_another_version_or_cluster_or_of_absurd_size_is_refused() {
    let hub = Served::start().await;
    let mut client = hub.dial_as_agent(0).await;
    let hello = Hello { protocol: 1, process: "p".into(), cluster: CLUSTER.into(), ..Hello::default() };
    let newer = Hello { protocol: 2, ..hello.clone() };
    assert_refused(greet(&mut client, newer).await, Code::FailedPrecondition, "upgrade the hub");
    let moved = Hello { cluster: "other".into(), ..hello.clone() };
    assert_refused(greet(&mut client, moved).await, Code::Unauthenticated, "another cluster");
    let huge = Hello { version: "v".repeat(limits::MESSAGE_BYTES), ..hello };
    assert_refused(greet(&mut client, huge).await, Code::ResourceExhausted, "too large");
}

#[tokio::test]
async fn a_replaced_authority_applies_to_open_connections() {
    let hub = Served::start().await;
    let (old, mut client) = (hub.authority(), hub.dial_as_agent(0).await);
    let replace = |also_trusted| {
        put_authority(&mut hub.access.crds.write(), also_trusted);
        hub.access.changed(Changed::Secret(authority_key()));
    };
    replace(old.bundle());
    let renewed = renew(&mut client).await.unwrap();
    assert!(hub.authority().has_signed(&fixture::chain(&renewed.certificate)[0]));
    replace("");
    assert_refused(renew(&mut client).await.unwrap_err(), Code::Unauthenticated, "not from this hub's CA");
}

#[tokio::test]
async fn stopping_ends_open_streams_and_returns() {
    let hub = Served::start().await;
    let mut open = hub.dial_as_agent(0).await.sync(stream::pending()).await.unwrap().into_inner();
    let _silent = tokio::net::TcpStream::connect(&hub.address).await.unwrap();
    hub.stop.cancel();
    assert_refused(open.message().await.unwrap_err(), Code::Unavailable, "stopping");
    timeout(Duration::from_secs(10), hub.task).await.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn an_agent_gets_a_certificate_for_its_connectors_which_opens_nothing_at_the_hub() {
    let hub = Served::start().await;
    let request = RenewRequest { csr: hub.key.csr().unwrap(), for_connector: true };
    let credentials = hub.dial_as_agent(0).await.renew(request).await.unwrap().into_inner();
    let leaf = hub.authority().recognise(&fixture::chain(&credentials.certificate)).unwrap();
    assert_eq!(leaf.identity, Identity::Connector(hub.agent.clone()));

    let mut connector = dial::authenticated(&hub.address, &hub.key, &credentials).await.unwrap();
    let refusals = [renew(&mut connector).await.unwrap_err(), greet(&mut connector, Hello::default()).await];
    assert_eq!(refusals.map(|status| status.code()), [Code::PermissionDenied; 2]);
}
