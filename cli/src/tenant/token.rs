//! The two Secrets that say who may be a tenant's agent. Only the hub writes them; deleting one asks it for another.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fairlead_api::names::{AGENT_IDENTITY, JOIN_TOKEN};
use fairlead_api::tenant_cluster::READY;
use fairlead_pki::JoinToken;
use fairlead_proto::Reason;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};

use crate::cluster::Cluster;
use crate::exit;

/// How long the hub may take to act.
const DEADLINE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

/// A token that is unused and has not expired.
pub struct Token {
    pub text: String,
    pub expires: Timestamp,
    /// Whether an agent has joined, which using the token would revoke.
    pub replaces_agent: bool,
}

pub struct Secrets<'a> {
    cluster: &'a Cluster,
    tenant: &'a str,
    api: Api<Secret>,
    deadline: Instant,
}

impl<'a> Secrets<'a> {
    /// Waits until the hub has made the tenant's namespace. One that somebody else made is never touched.
    pub async fn of(cluster: &'a Cluster, tenant: &'a str) -> Result<Self> {
        let mut secrets = Self { cluster, tenant, api: cluster.all(), deadline: Instant::now() + DEADLINE };
        loop {
            let found = super::find(cluster, tenant).await?;
            if found.is_deleting() {
                bail!("the Tenant {tenant} is being deleted");
            }
            let status = found.status.unwrap_or_default();
            if let Some(namespace) = status.namespace {
                secrets.api = cluster.within(&*namespace);
                return Ok(secrets);
            }
            if let Some(taken) = status.conditions.iter().find(|condition| condition.reason == Reason::NamespaceTaken) {
                bail!("the Tenant {tenant} has no namespace: {}", taken.message);
            }
            secrets.pause("made the namespace").await?;
        }
    }

    pub async fn usable_token(&self, rotate: bool) -> Result<Token> {
        let mut replaced = false;
        loop {
            if let Some((secret, identity)) = self.current().await? {
                let token = text(&secret, "token").unwrap_or_default();
                let expires = text(&secret, "expires").and_then(|time| time.parse().ok()).unwrap_or(Timestamp::MIN);
                let used = text(&identity, "token-hash") == Some(&hex::encode(JoinToken::pin(token.as_bytes())));
                // A token that the hub has just issued is good, whatever this machine's clock says.
                if !used && (replaced || !rotate && expires > Timestamp::now()) {
                    return Ok(Token { text: token.into(), expires, replaces_agent: text(&identity, "id").is_some() });
                }
                self.delete(&secret).await?;
                replaced = true;
            }
            self.pause("issued a token").await?;
        }
    }

    /// Revokes the agent and any token, and says whether an agent had joined.
    pub async fn revoke(&self) -> Result<bool> {
        let identity = self.api.get_opt(AGENT_IDENTITY).await?;
        if let Some(identity) = &identity {
            self.delete(identity).await?;
        }
        while self.current().await?.is_none() {
            self.pause("confirmed the revocation, which is stored,").await?;
        }
        Ok(identity.is_some_and(|identity| text(&identity, "id").is_some()))
    }

    /// The token's Secret and the identity's, if the two belong together.
    async fn current(&self) -> Result<Option<(Secret, Secret)>> {
        let both = self.api.get_opt(JOIN_TOKEN).await?.zip(self.api.get_opt(AGENT_IDENTITY).await?);
        Ok(both.filter(|(token, identity)| {
            text(token, "nonce") == text(identity, "nonce")
                && text(token, "token").is_some_and(|token| token.parse::<JoinToken>().is_ok())
        }))
    }

    /// Deletes this very Secret, and not one that has replaced it.
    async fn delete(&self, secret: &Secret) -> Result<()> {
        let only = DeleteParams::default().preconditions(Preconditions { uid: secret.uid(), resource_version: None });
        match self.api.delete(&secret.name_any(), &only).await.map_err(anyhow::Error::from) {
            Err(error) if !matches!(exit::status_code(&error), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    async fn pause(&self, awaited: &str) -> Result<()> {
        if Instant::now() < self.deadline {
            tokio::time::sleep(POLL).await;
            return Ok(());
        }
        let conditions = super::find(self.cluster, self.tenant).await?.status.unwrap_or_default().conditions;
        let ready = conditions.into_iter().find(|condition| condition.type_ == READY && condition.status != "True");
        let said = ready.map(|ready| format!(" It last said: {}.", ready.message)).unwrap_or_default();
        let (tenant, seconds) = (self.tenant, DEADLINE.as_secs());
        bail!("the hub has not {awaited} for {tenant} within {seconds} s.{said} See `kubectl fairlead status`")
    }
}

fn text<'s>(secret: &'s Secret, key: &str) -> Option<&'s str> {
    Some(str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()?.trim())
}
