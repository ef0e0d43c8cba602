//! The metrics of the agents' streams and of certificates.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use fairlead_api::names;
use fairlead_pki::authority::CERTIFICATE;
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::metrics::{Exposition, Tally};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::{Code, Status};

use crate::credentials::envoy;
use crate::sync::Access;

/// The start and the end of a certificate, in seconds since 1970.
type Validity = (i64, i64);

/// What a caller asks for.
#[derive(Clone, Copy)]
pub enum Call {
    Join,
    Renew,
    Sync,
    Xds,
}

const CALLS: [&str; 4] = ["join", "renew", "sync", "xds"];

/// The figures of each open stream, and the counts of calls that were denied.
#[derive(Default)]
pub struct StreamMetrics {
    /// The open streams, by tenant and then in the order in which they opened.
    streams: Mutex<BTreeMap<(String, u64), StreamStats>>,
    opened: AtomicU64,
    denials: [AtomicU64; CALLS.len()],
}

#[derive(Clone, Default)]
struct StreamStats {
    certificate: Option<Validity>,
    queued: usize,
    refused: Tally<(&'static str, Reason)>,
}

/// Keeps a stream in the metrics until it is dropped.
pub struct StreamRegistration<'a> {
    metrics: &'a StreamMetrics,
    key: (String, u64),
}

impl StreamMetrics {
    pub fn register(&self, tenant: &str, chain: &[CertificateDer<'_>]) -> StreamRegistration<'_> {
        let key = (tenant.to_owned(), self.opened.fetch_add(1, Ordering::Relaxed));
        let stats =
            StreamStats { certificate: chain.first().and_then(|leaf| validity(leaf)), ..StreamStats::default() };
        self.streams.lock().insert(key.clone(), stats);
        StreamRegistration { metrics: self, key }
    }

    /// Counts a call that failed, if its credentials were the cause.
    pub fn count_denial(&self, call: Call, status: &Status) {
        if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) {
            self.denials[call as usize].fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The figures of each tenant's newest stream. An agent that reconnects may have two streams for a while.
    fn by_tenant(&self) -> BTreeMap<String, StreamStats> {
        self.streams.lock().iter().map(|((tenant, _), stats)| (tenant.clone(), stats.clone())).collect()
    }
}

impl StreamRegistration<'_> {
    /// Says how many writes wait, and how many objects of each kind are refused for each reason.
    pub fn update(&self, queued: usize, refused: &Tally<(&'static str, Reason)>) {
        if let Some(stats) = self.metrics.streams.lock().get_mut(&self.key) {
            stats.queued = queued;
            if stats.refused != *refused {
                stats.refused = refused.clone();
            }
        }
    }
}

impl Drop for StreamRegistration<'_> {
    fn drop(&mut self) {
        self.metrics.streams.lock().remove(&self.key);
    }
}

impl Access {
    /// Adds this replica's agents and certificates to `exposition`, and the certificates of these Proxies' Envoys.
    pub async fn record_metrics(&self, exposition: &mut Exposition, proxies: impl Iterator<Item = &Key>) {
        let streams = self.metrics.by_tenant();
        exposition.gauge("connected_agents", "Agents with a stream to this replica", streams.len() as f64);
        let queued = streams.iter().map(|(tenant, stream)| ([tenant], stream.queued as f64));
        exposition.gauges("agent_queue_depth", "Changes of an agent that wait to be stored", ["tenant"], queued);
        let refused = streams.iter().flat_map(|(tenant, stream)| {
            stream.refused.iter().map(move |((kind, reason), count)| ([tenant.as_str(), kind, reason.as_str()], count))
        });
        let help = "Objects whose latest version the hub does not store";
        exposition.gauges("refused_objects", help, ["tenant", "kind", "reason"], refused);
        let denials = self.metrics.denials.iter().map(|count| count.load(Ordering::Relaxed) as f64);
        let denials = CALLS.into_iter().map(|call| [call]).zip(denials);
        exposition.counters("denied_calls", "Calls that were refused for their credentials", ["call"], denials);
        let usable = f64::from(self.keyring.is_secret_usable());
        let help = "Whether a new replica could start from the CA's Secret, and the CA is recorded";
        exposition.gauge("ca_usable", help, usable);

        let labels = |holder: &str, tenant: &str, proxy: &str| [holder, tenant, proxy].map(str::to_owned);
        let authority = self.keyring.authority().and_then(|authority| validity(authority.signer()));
        let own = self.keyring.server_certificate(Timestamp::now()).and_then(|own| validity(own.cert.first()?));
        let mut all = vec![(labels("ca", "", ""), authority), (labels("hub", "", ""), own)];
        all.push((labels("relay", "", ""), self.certificate_in(&self.settings.authority.sibling(names::RELAY))));
        all.extend(streams.iter().map(|(tenant, stream)| (labels("agent", tenant, ""), stream.certificate)));
        for proxy in proxies {
            all.push((labels("envoy", "", &proxy.to_string()), self.certificate_in(&envoy::secret_key(proxy))));
            tokio::task::coop::consume_budget().await;
        }
        let each = |figure: fn(Validity) -> i64| {
            all.iter().filter_map(move |(labels, validity)| Some((labels.each_ref(), figure((*validity)?) as f64)))
        };
        let names = ["holder", "tenant", "proxy"];
        let (expiries, lifetimes) = (each(|(_, end)| end), each(|(start, end)| end - start));
        exposition.gauges("certificate_expiry_timestamp_seconds", "When a certificate expires", names, expiries);
        exposition.gauges("certificate_lifetime_seconds", "How long a certificate is valid in all", names, lifetimes);
    }

    fn certificate_in(&self, secret: &Key) -> Option<Validity> {
        let pem = self.crds.read().secrets.get(secret)?.data.get(CERTIFICATE)?.clone();
        validity(&CertificateDer::from_pem_slice(&pem).ok()?)
    }
}

fn validity(der: &[u8]) -> Option<Validity> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some((certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newer_of_two_streams_speaks_for_a_tenant_which_goes_with_the_last() {
        let metrics = StreamMetrics::default();
        let queued = || metrics.by_tenant().into_values().map(|stream| stream.queued).collect::<Vec<_>>();
        let [old, new] = [(); 2].map(|()| metrics.register("east", &[]));
        new.update(2, &Tally::new());
        old.update(1, &Tally::new());
        assert_eq!(queued(), [2]);
        drop(old);
        assert_eq!(queued(), [2]);
        drop(new);
        assert!(queued().is_empty());
    }
}
