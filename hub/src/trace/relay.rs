//! The way of the hub's own probes through the relay, to the pods behind a tunnel.

use std::io;
use std::sync::Arc;

use fairlead_proto::Protocol;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::StreamTarget;
use fairlead_tunnel::Client;
use tokio::io::DuplexStream;
use tokio::sync::OnceCell;

use crate::settings::Settings;
use crate::sync::Access;

/// One connection to a relay, for one round of probes. It is made when the first of them needs it.
pub struct RelayLink {
    settings: Arc<Settings>,
    access: Arc<Access>,
    client: OnceCell<Option<Client>>,
}

impl RelayLink {
    pub fn new(settings: Arc<Settings>, access: Arc<Access>) -> Self {
        Self { settings, access, client: OnceCell::new() }
    }

    /// Opens a stream as a load balancer or route of the tenant `user` would. It lasts no longer than this link.
    pub async fn open(&self, target: &StreamTarget, protocol: Protocol, user: &str) -> Result<DuplexStream, Outcome> {
        let failed = |cause: &anyhow::Error| tracing::debug!("cannot connect to the relay: {cause:#}");
        let client = self.client.get_or_init(|| async { self.connect().await.inspect_err(failed).ok() }).await;
        client.as_ref().ok_or(Outcome::NoRelay)?.open(target, protocol, user).await
    }

    /// Opens a TCP stream, for a caller that does not ask why that fails.
    pub async fn stream(&self, target: &StreamTarget, user: &str) -> io::Result<DuplexStream> {
        self.open(target, Protocol::Tcp, user).await.map_err(|outcome| io::Error::other(outcome.as_str_name()))
    }

    async fn connect(&self) -> anyhow::Result<Client> {
        let tls = self.access.relay_client_config()?;
        Ok(Client::connect(&self.settings.relay_host(), self.settings.relay_port, tls).await?)
    }
}
