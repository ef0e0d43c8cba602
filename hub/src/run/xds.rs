//! Hands each Envoy's stream to its own Proxy's resources, once those are current.

use std::sync::Arc;
use std::time::Duration;

use fairlead_envoy::XdsCache;
use fairlead_runtime::Key;
use parking_lot::RwLock;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic::{Code, Status};

use super::watches::CatchUp;
use crate::cache::CrdCache;
use crate::serve::XdsCaches;
use crate::sync::Access;

/// After this long, the Envoy is better off trying another replica.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(6);

/// How long an Envoy gets to read why its certificate is refused.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct XdsService {
    /// Whether the service is reached from outside the management cluster.
    public: bool,
    access: Arc<Access>,
    crds: Arc<RwLock<CrdCache>>,
    xds_caches: XdsCaches,
    catch_up: CatchUp,
    reports: mpsc::UnboundedSender<Key>,
}

/// The xDS service, for its own port and for the agents'. `reports` gets each Proxy whose Envoys have said something
/// new.
pub fn routes(
    access: Arc<Access>,
    crds: Arc<RwLock<CrdCache>>,
    xds_caches: XdsCaches,
    catch_up: CatchUp,
    reports: mpsc::UnboundedSender<Key>,
) -> (Routes, Routes) {
    let service = XdsService { public: false, access, crds, xds_caches, catch_up, reports };
    let serve = |service| Routes::new(fairlead_envoy::ads_service(Arc::new(service)));
    (serve(service.clone()), serve(XdsService { public: true, ..service }))
}

impl XdsService {
    fn admit(&self, extensions: &http::Extensions) -> Result<Key, Status> {
        let proxy = self.access.envoy(extensions).inspect_err(|refusal| {
            // Envoy shows a new certificate only on a new connection.
            if refusal.code() == Code::Unauthenticated {
                let extensions = extensions.clone();
                tokio::spawn(async move {
                    sleep(REFUSAL_TIME).await;
                    crate::sync::hang_up(&extensions);
                });
            }
        })?;
        if self.public && self.crds.read().external(&proxy).is_none() {
            return Err(Status::permission_denied(format!(
                "this port serves only external Proxies, and {proxy} is none"
            )));
        }
        Ok(proxy)
    }
}

#[tonic::async_trait]
impl fairlead_envoy::Authorizer for XdsService {
    async fn open(&self, extensions: &http::Extensions) -> Result<(String, Arc<XdsCache>), Status> {
        self.admit(extensions)?;
        // The Envoy may come from a replica that was further along, and must not be rolled back.
        if !matches!(timeout(CATCH_UP_PATIENCE, self.catch_up.ask()).await, Ok(Ok(()))) {
            crate::sync::hang_up(extensions);
            return Err(Status::unavailable("this hub replica is behind its API server"));
        }
        let proxy = self.admit(extensions)?;
        Ok((proxy.to_string(), self.xds_caches.entry(proxy).or_default().clone()))
    }

    fn caught_up(&self, after: Duration) {
        crate::metrics::ENVOY_SYNCS.observe(after);
    }

    fn reports_changed(&self, proxy: &str) {
        // If nobody listens the hub is stopping, and the leader removes this replica's reports.
        drop(self.reports.send(Key::parse(proxy)));
    }
}
