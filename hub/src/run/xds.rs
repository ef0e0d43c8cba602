//! Hands each Envoy's stream to its own Proxy's resources, once those are current.

use std::sync::Arc;
use std::time::Duration;

use fairlead_access::Access;
use fairlead_envoy::Fleet;
use fairlead_runtime::Key;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Status;
use tonic::service::Routes;

use super::watches::CatchUp;
use crate::world::Fleets;

/// After this long, the Envoy is better off trying another replica.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(6);

struct Door {
    access: Arc<Access>,
    fleets: Fleets,
    catch_up: CatchUp,
    reports: mpsc::UnboundedSender<Key>,
}

/// The xDS service. `reports` gets each Proxy whose Envoys have said something new.
pub fn routes(access: Arc<Access>, fleets: Fleets, catch_up: CatchUp, reports: mpsc::UnboundedSender<Key>) -> Routes {
    Routes::new(fairlead_envoy::ads_service(Arc::new(Door { access, fleets, catch_up, reports })))
}

#[tonic::async_trait]
impl fairlead_envoy::Fleets for Door {
    async fn open(&self, extensions: &http::Extensions) -> Result<(String, Arc<Fleet>), Status> {
        self.access.envoy(extensions)?;
        // The Envoy may come from a replica that was further along, and must not be rolled back.
        if !matches!(timeout(CATCH_UP_PATIENCE, self.catch_up.ask()).await, Ok(Ok(()))) {
            fairlead_access::hang_up(extensions);
            return Err(Status::unavailable("this hub replica is behind its API server"));
        }
        let proxy = self.access.envoy(extensions)?;
        Ok((proxy.to_string(), self.fleets.entry(proxy).or_default().clone()))
    }

    fn caught_up(&self, after: Duration) {
        crate::metrics::ENVOY_SYNCS.observe(after);
    }

    fn reports_changed(&self, proxy: &str) {
        // If nobody listens the hub is stopping, and the leader removes this replica's reports.
        drop(self.reports.send(Key::parse(proxy)));
    }
}
