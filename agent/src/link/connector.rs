//! Keeps the connectors' Secret: a key and a certificate of their own, the authorities to trust, and the relay's address.

use std::convert::Infallible;
use std::time::Duration;

use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use fairlead_proto::hub_client::HubClient;
use fairlead_proto::tunnel::RELAY_PORT;
use fairlead_proto::{Credentials, Digest, Reason, RenewRequest, TransportSettings, Trust};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tonic::transport::Channel;

use super::identity::{call, until_renewal, validity};
use super::identity_secret::{Content, IdentitySecret};
use super::{EVENT_DELAY, Failure, Process, REMINDER};
use fairlead_translation::notice::Notice;

/// How often the Secret is checked.
const UPKEEP: Duration = Duration::from_secs(10);
/// The least time between two renewals, or two attempts that fail.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct ConnectorSecret {
    process: Process,
    secret: IdentitySecret,
    /// When we got the certificate, if this process did.
    obtained: Option<Timestamp>,
}

/// One stream to the hub, and what the hub has said over it.
pub(super) struct Stream {
    pub channel: Channel,
    /// The certificate with which the agent has opened the stream.
    pub certificate: String,
    pub trust: watch::Receiver<Trust>,
    /// `None` until the hub has sent its settings, which a hub without the tunnel never does.
    pub settings: watch::Receiver<Option<TransportSettings>>,
}

impl ConnectorSecret {
    pub fn new(process: &Process) -> Self {
        let key = fairlead_runtime::Key::new(&*process.pod.namespace, &*process.tunnel.connector_secret);
        let secret = IdentitySecret::new(process.client.clone(), key, "connector");
        Self { process: process.clone(), secret, obtained: None }
    }

    /// Looks after the Secret while a stream is open. Safe to cancel.
    pub async fn maintain(&mut self, mut stream: Stream) -> Infallible {
        // Since when the attempts fail, and when that was last told.
        let mut failing: Option<(Instant, Option<Instant>)> = None;
        loop {
            let settings = stream.settings.borrow_and_update().clone();
            let authorities = stream.trust.borrow_and_update().authorities.clone();
            let mut pause = UPKEEP;
            if let Some(settings) = settings {
                match self.bring_up_to_date(&stream, &settings, authorities).await {
                    Ok(()) => (failing, pause) = (None, self.until_renewal().clamp(PAUSE, UPKEEP)),
                    Err(failure) => {
                        pause = PAUSE;
                        self.report(&failure, failing.get_or_insert((Instant::now(), None))).await;
                    }
                }
            }
            tokio::select! {
                () = sleep(pause) => {}
                Ok(()) = stream.settings.changed() => {}
                Ok(()) = stream.trust.changed() => {}
            }
        }
    }

    async fn bring_up_to_date(
        &mut self,
        stream: &Stream,
        settings: &TransportSettings,
        authorities: String,
    ) -> Result<(), Failure> {
        self.secret.reconcile().await?;
        let mut content = self.secret.content().clone();
        let process = &self.process;
        content.relay = match &process.tunnel.relay_address {
            Some(address) => address.clone(),
            None => relay_address(&process.hub.address, settings)?,
        };
        // The agent gets a new certificate at each join and whenever the hub asks, and the connectors then follow.
        let agent = Digest::of(&stream.certificate).to_string();
        let trusts_others = !authorities.is_empty() && authorities != content.authorities;
        let mut renewal = Ok(());
        if !content.has_credentials() || content.agent != agent || trusts_others || self.until_renewal().is_zero() {
            renewal = self.renew(&stream.channel, &mut content).await.map(|()| content.agent = agent);
        }
        // The old certificate may work for long yet, so a failed renewal holds back no other change.
        if trusts_others {
            content.authorities = authorities;
        }
        if content.has_credentials() && content != *self.secret.content() {
            *self.secret.edit() = content;
            self.secret.reconcile().await?;
        }
        renewal
    }

    async fn renew(&mut self, channel: &Channel, content: &mut Content) -> Result<(), Failure> {
        let key = Key::generate()?;
        let request = RenewRequest { csr: key.csr()?, for_connector: true };
        let Credentials { certificate, authorities } = call(HubClient::new(channel.clone()).renew(request)).await?;
        if validity(&certificate).is_none() || authorities.is_empty() {
            return Err(Failure::new(Reason::HubIncompatible, "the hub issued credentials that cannot be read"));
        }
        tracing::info!("got a new certificate for the connectors");
        (content.key, content.certificate, content.authorities) = (key.pem(), certificate, authorities);
        self.obtained = Some(Timestamp::now());
        Ok(())
    }

    fn until_renewal(&self) -> Duration {
        until_renewal(&self.secret.content().certificate, self.obtained)
    }

    async fn report(&self, failure: &Failure, (since, told): &mut (Instant, Option<Instant>)) {
        if since.elapsed() >= EVENT_DELAY && told.is_none_or(|told| told.elapsed() >= REMINDER) {
            let message = format!("The connectors' credentials cannot be kept current: {failure}");
            tracing::warn!(reason = %failure.reason, "{message}");
            self.process.send_event(&Notice::warning(failure.reason.clone(), message)).await;
            *told = Some(Instant::now());
        }
    }
}

/// The relay is at the hub's host. Its port depends on the way by which the agent reaches that host.
fn relay_address(hub: &str, settings: &TransportSettings) -> Result<String, Failure> {
    let (host, hub_port) = dial::host_and_port(hub)?;
    let named = settings.relay_ports.get(&hub_port.into()).copied().unwrap_or(settings.default_relay_port);
    let port = if named == 0 { RELAY_PORT.into() } else { named };
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_relay_is_at_the_hubs_host_on_the_port_that_goes_with_the_hubs() {
        let relay_ports = [(8443, 8445), (30443, 30445)].into();
        let settings = TransportSettings { relay_ports, default_relay_port: 9000, ..Default::default() };
        for (hub, relay) in [
            ("hub.example.com", "hub.example.com:8445"),
            ("192.0.2.1:30443", "192.0.2.1:30445"),
            ("https://[2001:db8::1]:443/", "[2001:db8::1]:9000"),
        ] {
            assert_eq!(relay_address(hub, &settings).unwrap(), relay);
        }
    }
}
