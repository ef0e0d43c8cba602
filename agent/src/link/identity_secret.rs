//! A Secret that keeps an identity: the agent's, or its connectors'.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_api::tenant_cluster::RELAY_ADDRESS;
use fairlead_proto::Reason;
use fairlead_runtime::{Key, Revision, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Api, Client};
use serde_json::json;
use tokio::time::timeout;

use super::Failure;

const READ_DEADLINE: Duration = Duration::from_secs(5);
const FIELDS: [&str; 6] = ["tls.key", "tls.crt", "ca.crt", "join.key", RELAY_ADDRESS, "agent"];

/// The Secret's content, with keys and certificates in PEM. What is missing is empty. It has no `Debug`, to keep the keys out of logs.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Content {
    pub key: String,
    pub certificate: String,
    pub authorities: String,
    /// The key of a join that may have reached the hub. Only that key can use the token again.
    pub join_key: String,
    /// For connectors, the relay's address.
    pub relay: String,
    /// For connectors, the digest of the agent's certificate with which theirs was obtained.
    pub agent: String,
}

impl Content {
    pub fn has_credentials(&self) -> bool {
        [&self.key, &self.certificate, &self.authorities].iter().all(|field| !field.is_empty())
    }
}

/// The content, and whether the Secret has it yet.
pub(super) struct IdentitySecret {
    client: Client,
    key: Key,
    /// Whose identity this is: `agent` or `connector`.
    holder: &'static str,
    content: Content,
    unsaved: bool,
}

impl IdentitySecret {
    pub fn new(client: Client, key: Key, holder: &'static str) -> Self {
        Self { client, key, holder, content: Content::default(), unsaved: false }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The content, to be changed. The change lives in memory until a [`reconcile`](Self::reconcile) succeeds.
    pub fn edit(&mut self) -> &mut Content {
        self.unsaved = true;
        &mut self.content
    }

    /// Makes memory and Secret agree. The Secret wins, unless we have something newer or it has lost its credentials.
    pub async fn reconcile(&mut self) -> Result<(), Failure> {
        let (revision, stored) = self.read().await?.unzip();
        let stored = stored.unwrap_or_default();
        if !self.unsaved && (stored.has_credentials() || self.content == Content::default()) {
            self.content = stored;
        } else if stored != self.content {
            self.write(revision.as_ref()).send(&self.client).await.map_err(|cause| self.failure(cause))?;
            tracing::info!(secret = %self.key, "stored the {}'s identity", self.holder);
        }
        self.unsaved = false;
        Ok(())
    }

    async fn read(&self) -> Result<Option<(Revision, Content)>, Failure> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.key.namespace);
        let answer = timeout(READ_DEADLINE, secrets.get_opt(&self.key.name)).await;
        let secret =
            answer.map_err(|_| self.failure("the API server did not answer"))?.map_err(|cause| match cause {
                // Such an error may quote the Secret.
                kube::Error::SerdeError(_) => self.failure("the API server's answer cannot be read"),
                cause => self.failure(cause),
            })?;
        Ok(secret.map(|secret| {
            let mut data = secret.data.unwrap_or_default();
            let text = |field| data.remove(field).and_then(|bytes| String::from_utf8(bytes.0).ok()).unwrap_or_default();
            let [key, certificate, authorities, join_key, relay, agent] = FIELDS.map(text);
            (Revision::of(&secret.metadata), Content { key, certificate, authorities, join_key, relay, agent })
        }))
    }

    fn write(&self, revision: Option<&Revision>) -> Write {
        let Content { key, certificate, authorities, join_key, relay, agent } = &self.content;
        let fields = FIELDS
            .into_iter()
            .zip([key, certificate, authorities, join_key, relay, agent])
            .filter(|(_, pem)| !pem.is_empty());
        let data: BTreeMap<_, _> =
            fields.map(|(field, pem)| (field.to_owned(), ByteString(pem.clone().into_bytes()))).collect();
        match revision {
            Some(revision) => Write::replace::<Secret>(&self.key, revision, vec![("/data", json!(data))]),
            None => {
                let labels = Some([("app.kubernetes.io/name".into(), format!("fairlead-{}", self.holder))].into());
                let metadata = ObjectMeta { labels, ..Default::default() };
                Write::create::<Secret>(&self.key, Secret { metadata, data: Some(data), ..Default::default() })
            }
        }
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::new(
            Reason::IdentityNotStored,
            format!("cannot keep the {}'s identity in its Secret: {}: {cause}", self.holder, self.key),
        )
    }
}
