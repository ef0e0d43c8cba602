//! Which agent is a tenant's, and how one becomes it.
//!
//! Two Secrets in the tenant's namespace hold all of it, so it survives a restore. `agent-identity` has a nonce from
//! its creation, and a join adds the agent to it. `join-token` has a token and that nonce. The token is unused while
//! the nonces agree and the identity lacks its hash; so one write both spends a token and revokes the previous agent.

use std::hint::black_box;

use fairlead_api::names;
use fairlead_pki::authority::Authority;
use fairlead_pki::identity::{Agent, random_id};
use fairlead_pki::{JoinToken, dial};
use fairlead_runtime::{Key, Write};
use jiff::Timestamp;
use tonic::Status;
use tonic::metadata::MetadataValue;

use crate::cache::{CrdCache, SecretRecord};
use crate::credentials::{Upkeep, secret};

const NONCE: &str = "nonce";
const TOKEN: &str = "token";
const EXPIRES: &str = "expires";
const ID: &str = "id";
const CLUSTER: &str = "cluster";
const KEY_FINGERPRINT: &str = "key-fingerprint";
const TOKEN_HASH: &str = "token-hash";
const JOINED: &str = "joined";

/// How to get a token, for the end of a message.
pub const NEW_TOKEN: &str = "delete the Secret join-token in the tenant's namespace of the management cluster, and \
                             give the agent the token in the one that replaces it";

/// How far a tenant has come towards having an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enrolment {
    /// The join token is not stored yet.
    Preparing,
    /// The join token waits to be used.
    TokenIssued {
        /// When the token stops working.
        expires: Timestamp,
    },
    /// The join token was never used. Deleting the Secret issues another.
    TokenExpired {
        /// When the token stopped working.
        at: Timestamp,
    },
    /// An agent has joined, and has not been revoked.
    Joined,
}

/// Why a token does not let its bearer in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// The token is wrong, or its Tenant does not exist. Both get one answer, so that nobody learns which Tenants do.
    #[error(
        "the join token is wrong, or has been replaced: copy the key `token` of the Secret join-token in the tenant's \
         namespace of the management cluster"
    )]
    Wrong,
    #[error("the join token has already been used: {NEW_TOKEN}")]
    Used,
    #[error("the join token expired at {0}: {NEW_TOKEN}")]
    Expired(Timestamp),
    #[error("the hub is still loading: try again")]
    Loading,
}

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Loading => Status::unavailable(denial.to_string()),
            _ => Status::unauthenticated(denial.to_string()),
        }
    }
}

/// What an agent presents in order to join.
pub struct JoinAttempt<'a> {
    pub token: &'a JoinToken,
    pub key_fingerprint: &'a str,
    pub cluster: &'a str,
}

/// A join that may go ahead.
pub struct AcceptedJoin {
    pub agent: Agent,
    /// The write that must succeed first. `None` if this repeats a join.
    pub write: Option<Write>,
}

/// What the records say of an agent's certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentState {
    /// The certificate is that of the tenant's agent. The value is the tenant's namespace.
    Enrolled(std::sync::Arc<str>),
    /// The tenant's Secrets have not been listed.
    Loading,
    Revoked,
}

/// The key of the Secret `agent-identity` of a Tenant that is not being deleted.
fn identity_key(crds: &CrdCache, tenant: &str) -> Option<Key> {
    crds.tenant(tenant).filter(|tenant| !tenant.is_deleting())?;
    Some(Key::new(crds.namespace_of(tenant)?, names::AGENT_IDENTITY))
}

/// A token that belongs to the present identity.
struct Issued {
    token: JoinToken,
    expires: Timestamp,
}

fn issued(crds: &CrdCache, identity_key: &Key, tenant: &str, nonce: &str) -> Option<Issued> {
    let secret = crds.secrets.get(&identity_key.sibling(names::JOIN_TOKEN))?;
    let token: JoinToken = secret.text(TOKEN)?.parse().ok()?;
    let expires = secret.text(EXPIRES)?.trim().parse().ok()?;
    (secret.text(NONCE) == Some(nonce) && token.tenant == tenant).then_some(Issued { token, expires })
}

pub fn plan(crds: &CrdCache, authority: &Authority, tenant: &str, now: Timestamp) -> (Upkeep, Enrolment) {
    let Some(key) = identity_key(crds, tenant).filter(|key| crds.secrets.is_listed(&key.namespace)) else {
        return (Upkeep::default(), Enrolment::Preparing);
    };
    let writing = |write| Upkeep { writes: vec![write], revisit: None };
    let Some((identity, nonce)) = crds.secrets.get(&key).and_then(|secret| Some((secret, secret.text(NONCE)?))) else {
        return (writing(secret::put(crds, &key, &[(NONCE, random_id())].into())), Enrolment::Preparing);
    };
    let (upkeep, enrolment) = match issued(crds, &key, tenant, nonce) {
        Some(Issued { token, .. }) if has_spent(identity, &token) => (Upkeep::default(), Enrolment::Joined),
        Some(Issued { expires, .. }) if expires <= now => (Upkeep::default(), Enrolment::TokenExpired { at: expires }),
        Some(Issued { token, expires }) if authority.satisfies(token.authority) => {
            (Upkeep { writes: Vec::new(), revisit: Some(expires) }, Enrolment::TokenIssued { expires })
        }
        _ => {
            let token = JoinToken { tenant: tenant.to_owned(), secret: rand::random(), authority: authority.pin() };
            let expires = format!("{:.0}", now + crds.lifetimes().join_token());
            let fields = [(TOKEN, token.reveal()), (EXPIRES, expires), (NONCE, nonce.to_owned())].into();
            (writing(secret::put(crds, &key.sibling(names::JOIN_TOKEN), &fields)), Enrolment::Preparing)
        }
    };
    (upkeep, if identity.text(ID).is_some() { Enrolment::Joined } else { enrolment })
}

pub fn admit(crds: &CrdCache, attempt: &JoinAttempt<'_>, now: Timestamp) -> Result<AcceptedJoin, Denial> {
    let &JoinAttempt { token, key_fingerprint, cluster } = attempt;
    let key = identity_key(crds, &token.tenant).ok_or(Denial::Wrong)?;
    if !crds.secrets.is_listed(&key.namespace) {
        return Err(Denial::Loading);
    }
    let identity = crds.secrets.get(&key).ok_or(Denial::Wrong)?;
    let agent = |id: &str| Agent { tenant: token.tenant.clone(), id: id.to_owned(), cluster: cluster.to_owned() };

    if has_spent(identity, token) {
        // A repeat replaces a lost answer, so it works for as long as that answer could have been renewed.
        let lifetimes = crds.lifetimes();
        let joined = identity.text(JOINED).and_then(|time| time.parse::<Timestamp>().ok());
        let timely =
            joined.is_some_and(|at| now.duration_since(at) <= lifetimes.certificate() + lifetimes.renewal_grace());
        let same = identity.text(KEY_FINGERPRINT) == Some(key_fingerprint) && identity.text(CLUSTER) == Some(cluster);
        let id = identity.text(ID).filter(|_| same && timely).ok_or(Denial::Used)?;
        return Ok(AcceptedJoin { agent: agent(id), write: None });
    }

    let nonce = identity.text(NONCE).ok_or(Denial::Wrong)?;
    let issued = issued(crds, &key, &token.tenant, nonce).ok_or(Denial::Wrong)?;
    if !equal(&hash(&issued.token), &hash(token)) {
        return Err(Denial::Wrong);
    }
    if issued.expires <= now {
        return Err(Denial::Expired(issued.expires));
    }
    let id = random_id();
    let fields = [
        (NONCE, nonce.to_owned()),
        (ID, id.clone()),
        (CLUSTER, cluster.to_owned()),
        (KEY_FINGERPRINT, key_fingerprint.to_owned()),
        (TOKEN_HASH, hash(token)),
        (JOINED, format!("{now:.0}")),
    ];
    Ok(AcceptedJoin { agent: agent(&id), write: Some(secret::put(crds, &key, &fields.into())) })
}

pub fn agent_state(crds: &CrdCache, agent: &Agent) -> AgentState {
    match identity_key(crds, &agent.tenant) {
        Some(key) if !crds.secrets.is_listed(&key.namespace) => AgentState::Loading,
        Some(key) if crds.secrets.get(&key).is_some_and(|identity| names_agent(identity, agent)) => {
            AgentState::Enrolled(key.namespace)
        }
        _ => AgentState::Revoked,
    }
}

/// The id of the agent that has joined the tenant with this namespace, unless it has been revoked.
pub fn agent_id<'a>(crds: &'a CrdCache, namespace: &str) -> Option<&'a str> {
    crds.secrets.get(&Key::new(namespace, names::AGENT_IDENTITY))?.text(ID)
}

/// Whether this Secret `agent-identity` is about `agent`.
pub fn names_agent(identity: &SecretRecord, agent: &Agent) -> bool {
    identity.text(ID) == Some(&agent.id) && identity.text(CLUSTER) == Some(&agent.cluster)
}

/// The answer to an agent whose state is [`AgentState::Revoked`]. It says so if its load balancers are gone too.
pub fn revoked(crds: &CrdCache, agent: &Agent) -> Status {
    let Agent { tenant, cluster, .. } = agent;
    let mut status = Status::unauthenticated(format!(
        "this agent's certificate has been revoked: the Tenant {tenant}, its namespace or its Secret agent-identity was \
         deleted, or another agent has joined. To join again, {NEW_TOKEN}"
    ));
    if !crds.namespace_of(tenant).is_some_and(|namespace| has_any_from(crds, &namespace, cluster)) {
        status.metadata_mut().insert(dial::REMOVED_KEY, MetadataValue::from_static("true"));
    }
    status
}

fn has_spent(identity: &SecretRecord, token: &JoinToken) -> bool {
    identity.text(TOKEN_HASH).is_some_and(|spent| equal(spent, &hash(token)))
}

fn hash(token: &JoinToken) -> String {
    hex::encode(JoinToken::pin(token.reveal().as_bytes()))
}

/// Compares in a time that does not depend on where the two differ.
fn equal(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |difference, (a, b)| black_box(difference | (a ^ b))) == 0
}

/// Whether anything from `cluster` is stored that an agent which has synced always has, or that has an address.
fn has_any_from(crds: &CrdCache, namespace: &str, cluster: &str) -> bool {
    let node_sets = crds.node_sets.in_namespace(namespace).map(|(_, record)| &record.provenance);
    let balancers = crds.balancers.in_namespace(namespace).map(|(_, record)| &record.provenance);
    node_sets.chain(balancers).any(|provenance| *provenance.cluster == *cluster)
}

#[cfg(test)]
mod tests;
