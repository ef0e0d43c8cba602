//! Makes the CA of a new hub.

use std::time::Duration;

use anyhow::bail;
use fairlead_api::Tenant;
use fairlead_pki::authority;
use fairlead_pki::authority::{BUNDLE, CERTIFICATE, CLOCK_SKEW, PRIVATE_KEY, new_key};
use fairlead_pki::identity::random_id;
use fairlead_runtime::{Key, Write, WriteError};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client};
use rcgen::{BasicConstraints, IsCa, KeyUsagePurpose};
use tokio::time::{Instant, sleep, timeout};

use crate::credentials::secret::Fields;
use crate::credentials::{live, secret};

const LIFETIME: SignedDuration = SignedDuration::from_hours(20 * 365 * 24);
/// How long to retry. On a first install, the CRDs and our permissions may be a moment behind the pod.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// Creates the CA Secret, if there is neither it nor any Tenant. Replicas may race to do so.
///
/// Tenants with no CA are an error, since a new CA would lock every agent out.
pub async fn ensure_authority(client: &Client, secret: &Key) -> anyhow::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match create_if_new(client, secret).await {
            Ok(true) => return Ok(()),
            Ok(false) => bail!(
                "there are Tenants, but the CA Secret {secret} is missing, and a new CA would lock their agents out. \
                 Restore that Secret from a backup. If no agent has joined yet, or all are to join again, create it \
                 from a CA of your own (keys tls.crt and tls.key)"
            ),
            Err(cause) if Instant::now() > deadline => bail!("cannot read or create the CA Secret {secret}: {cause}"),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// Creates the CA Secret unless it or a Tenant exists, and says whether the Secret exists afterwards.
async fn create_if_new(client: &Client, key: &Key) -> anyhow::Result<bool> {
    if live::secret(client, key).await?.is_some() {
        return Ok(true);
    }
    let (tenants, one) = (Api::<Tenant>::all(client.clone()), ListParams::default().limit(1));
    if !timeout(live::DEADLINE, tenants.list_metadata(&one)).await??.items.is_empty() {
        // Another replica may have made the CA, and the operator a Tenant, since the first look.
        return Ok(live::secret(client, key).await?.is_some());
    }
    // The Secret has none of the hub's labels: it is the operator's from now on, and no clean-up may take it for ours.
    let data = Some(secret::data(&generate(Timestamp::now())?));
    let body = Secret { type_: Some("kubernetes.io/tls".to_owned()), data, ..Secret::default() };
    match Write::create::<Secret>(key, body).send(client).await {
        Ok(_) => tracing::info!(secret = %key, "created the CA; back this Secret up"),
        Err(WriteError::Stale(_)) => {}
        Err(cause) => return Err(cause.into()),
    }
    Ok(true)
}

/// The fields of a new CA Secret.
pub fn generate(now: Timestamp) -> anyhow::Result<Fields> {
    // Distinct names keep two CAs apart in one bundle.
    let mut params =
        authority::params(&format!("Fairlead CA {}", &random_id()[..8]), now - CLOCK_SKEW, now + LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = new_key()?;
    let certificate = params.self_signed(&key)?.pem();
    Ok([(BUNDLE, certificate.clone()), (CERTIFICATE, certificate), (PRIVATE_KEY, key.serialize_pem())].into())
}
