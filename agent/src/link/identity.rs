//! Gets the agent a certificate and keeps it fresh. Credentials are replaced only by ones that the hub has issued.

use std::time::Duration;

use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use fairlead_proto::hub_client::HubClient;
use fairlead_proto::{Credentials, JoinRequest, Reason, RenewRequest, Trust};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;

use super::identity_secret::{Content, IdentitySecret};
use super::{Failure, Process, token};
use fairlead_translation::cache::validity::Validity;
use fairlead_translation::options;

const CALL_DEADLINE: Duration = Duration::from_secs(10);
/// How often the Secret is checked and a failed renewal repeated.
const UPKEEP: Duration = Duration::from_secs(3);
/// The least time between renewals, however wrong a clock or insistent a hub may be.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
/// How long a refused token rests, so that it does not use up the hub's allowance of joins.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Identity {
    hub: options::Hub,
    cluster: String,
    secret: IdentitySecret,
    /// When we got the certificate, if this process did.
    obtained: Option<Timestamp>,
    /// Why the credentials were last refused, until something has been done about it.
    rejection: Option<Failure>,
    /// Whether a renewal has already been tried against the rejections since the last stream.
    renewal_spent: bool,
    /// Whether the hub has said, since the last stream, that this cluster's load balancers are gone.
    removed: bool,
    refused_token: Option<(String, Instant, Failure)>,
}

impl Identity {
    pub fn new(process: &Process) -> Self {
        let key = fairlead_runtime::Key::new(&*process.pod.namespace, &*process.hub.identity_secret);
        Self {
            hub: process.hub.clone(),
            cluster: process.cluster.clone(),
            secret: IdentitySecret::new(process.client.clone(), key, "agent"),
            obtained: None,
            rejection: None,
            renewal_spent: false,
            removed: false,
            refused_token: None,
        }
    }

    pub fn rejected(&mut self, failure: &Failure) {
        self.removed |= failure.reason == Reason::RemovedFromHub;
        self.rejection = Some(failure.clone());
    }

    pub fn accepted(&mut self) {
        (self.renewal_spent, self.removed) = (false, false);
    }

    pub fn certificate(&self) -> &str {
        &self.secret.content().certificate
    }

    pub fn is_removed(&self) -> bool {
        self.removed
    }

    /// Joins or renews as needed, to have credentials worth trying.
    pub async fn prepare(&mut self) -> Result<(), Failure> {
        let stored = self.secret.reconcile().await;
        if !self.secret.content().has_credentials() {
            stored?;
            return self.join().await;
        }
        // Taking the rejection means that the old credentials are tried again next time: the fault may be the hub's.
        let Some(rejection) = self.rejection.take() else {
            if self.until_renewal().is_zero()
                && let Err(failure) = self.renew().await
            {
                tracing::debug!("cannot renew the certificate before connecting: {failure}");
            }
            return Ok(());
        };
        // A renewal can succeed and not help, as when the Secret was restored into another cluster.
        if !self.renewal_spent && self.renew().await.is_ok() {
            self.renewal_spent = true;
            return Ok(());
        }
        self.join().await.map_err(|failure| match failure.reason {
            Reason::JoinFailed => {
                Failure::new(Reason::JoinFailed, format!("{failure} (the stored certificate failed too: {rejection})"))
            }
            _ => failure,
        })
    }

    pub async fn dial(&self) -> Result<Channel, Failure> {
        let Content { key, certificate, authorities, .. } = self.secret.content();
        crate::metrics::holds_certificate(validity(certificate));
        Ok(dial::channel(&self.hub.address, authorities, Some((&Key::from_pem(key)?, certificate))).await?)
    }

    /// Looks after the Secret while a stream is open, and returns once there is a new certificate. Safe to cancel.
    pub async fn maintain(&mut self, mut trust: watch::Receiver<Trust>) {
        let mut last_failure = None;
        loop {
            let pause = self.until_renewal().clamp(RENEWAL_PAUSE, UPKEEP);
            if let Ok(Ok(())) = timeout(pause, trust.changed()).await {
                let authorities = trust.borrow().authorities.clone();
                if !authorities.is_empty() && authorities != self.secret.content().authorities {
                    self.secret.edit().authorities = authorities;
                }
            }
            let mut outcome = self.secret.reconcile().await;
            let asked = trust.borrow().renew;
            if asked || self.until_renewal().is_zero() {
                if self.obtained.is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < RENEWAL_PAUSE) {
                    sleep(RENEWAL_PAUSE).await;
                }
                outcome = self.renew().await;
                if outcome.is_ok() {
                    return;
                }
            }
            let failure = outcome.err();
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("cannot keep the agent's certificate current, and trying again: {failure}");
            }
            last_failure = failure;
        }
    }

    fn until_renewal(&self) -> Duration {
        until_renewal(self.certificate(), self.obtained)
    }

    async fn renew(&mut self) -> Result<(), Failure> {
        let key = Key::generate()?;
        let request = RenewRequest { csr: key.csr()?, for_connector: false };
        let answer = call(HubClient::new(self.dial().await?).renew(request)).await;
        // With an expired certificate, this is the only call that gets far enough to learn of it.
        let credentials = answer.inspect_err(|failure| self.removed |= failure.reason == Reason::RemovedFromHub)?;
        tracing::info!("renewed the agent's certificate");
        self.keep(&key, credentials).await
    }

    async fn join(&mut self) -> Result<(), Failure> {
        let token = token::read(&self.hub).await?;
        let text = token.reveal();
        if let Some((refused, at, failure)) = &self.refused_token
            && *refused == text
            && at.elapsed() < REFUSAL_PAUSE
        {
            return Err(failure.clone());
        }
        let key = match Key::from_pem(&self.secret.content().join_key) {
            Ok(key) => key,
            Err(_) => Key::generate().inspect(|key| self.secret.edit().join_key = key.pem())?,
        };
        // The token works for one key only, so that key must outlive this process before the hub sees it.
        self.secret.reconcile().await?;
        let request = JoinRequest { token: text.clone(), csr: key.csr()?, cluster: self.cluster.clone() };
        let attempt = async { call(dial::pinned(&self.hub.address, &token).await?.join(request)).await };
        match attempt.await {
            Ok(credentials) => {
                tracing::info!(tenant = token.tenant, "joined");
                self.renewal_spent = false;
                self.keep(&key, credentials).await
            }
            Err(Failure { reason: Reason::CredentialsRejected, message }) => {
                let failure = Failure::join(message);
                self.refused_token = Some((text, Instant::now(), failure.clone()));
                Err(failure)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn keep(&mut self, key: &Key, Credentials { certificate, authorities }: Credentials) -> Result<(), Failure> {
        if validity(&certificate).is_none() || authorities.is_empty() {
            return Err(Failure::new(Reason::HubIncompatible, "the hub issued credentials that cannot be read"));
        }
        *self.secret.edit() = Content { key: key.pem(), certificate, authorities, ..Content::default() };
        self.obtained = Some(Timestamp::now());
        // The credentials work from memory meanwhile, and what the Secret holds is enough to get others.
        if let Err(failure) = self.secret.reconcile().await {
            tracing::warn!("{failure}");
        }
        Ok(())
    }
}

pub(super) async fn call<T>(request: impl Future<Output = tonic::Result<tonic::Response<T>>>) -> Result<T, Failure> {
    let late = |_| Failure::new(Reason::HubUnreachable, "the hub did not answer");
    Ok(timeout(CALL_DEADLINE, request).await.map_err(late)??.into_inner())
}

/// The start and end of the first certificate in `pem`, in seconds since 1970.
pub(super) fn validity(pem: &str) -> Option<(i64, i64)> {
    Validity::of_each(pem).next().map(|validity| (validity.start.as_second(), validity.end.as_second()))
}

/// How long a certificate may still be used before it is renewed. `obtained` is when we got it, if this process did.
pub(super) fn until_renewal(certificate: &str, obtained: Option<Timestamp>) -> Duration {
    let due = validity(certificate).map_or(0, |validity| renewal_time(validity, obtained.map(Timestamp::as_second)));
    Duration::from_secs((due - Timestamp::now().as_second()).try_into().unwrap_or(0))
}

/// When to renew: half way through the certificate's life, counted from when we got it, since issuers backdate it.
fn renewal_time((start, end): (i64, i64), obtained: Option<i64>) -> i64 {
    match obtained {
        // Our clock is ahead of the hub's, and the next certificate would look no better.
        Some(obtained) if obtained >= end => obtained + (end - start) / 2,
        _ => obtained.unwrap_or(start).midpoint(end),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_certificate_is_never_due_at_once() {
        assert_eq!(renewal_time((1_000, 2_000), None), 1_500);
        assert_eq!(renewal_time((700, 1_020), Some(1_000)), 1_010, "a short life with a backdated start");
        assert_eq!(renewal_time((1_000, 1_100), Some(5_000)), 5_050, "a clock that is far ahead");
    }
}
