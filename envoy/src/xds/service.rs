//! The gRPC edge: one task for each stream, which moves messages between the network and its session.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use super::cache::{Attachment, XdsCache};
use super::session::Session;
use crate::ProcessLimits;

/// The largest request. A reconnecting Envoy lists every resource that it holds, at about 250 bytes each.
const REQUEST_BYTES: usize = 32 << 20;
/// How long a reconnected Envoy may take to ask for listeners before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long to wait for a first request, and for room to say why a stream ends.
const DEADLINE: Duration = Duration::from_secs(30);
const NODE_ID_CHARS: usize = 253;

/// The hub's side of the server.
#[tonic::async_trait]
pub trait Authorizer: Send + Sync + 'static {
    /// Authenticates by the request's extensions and waits until the hub has caught up. Returns the Proxy, as
    /// `namespace/name`, and its xDS cache. Until it returns the server sends nothing.
    async fn open(&self, extensions: &http::Extensions) -> Result<(String, Arc<XdsCache>), Status>;

    /// Called when [`XdsCache::reports`] has changed, with no lock held.
    fn reports_changed(&self, proxy: &str);

    /// Called when an Envoy has answered for all changes, with the time since the first of them.
    fn caught_up(&self, _after: Duration) {}
}

/// The tonic service that [`ads_service`] makes.
pub type AdsService = AggregatedDiscoveryServiceServer<Ads>;

/// Serves each Envoy the xDS cache that `authorizer` opens for it.
pub fn ads_service(authorizer: Arc<dyn Authorizer>) -> AdsService {
    AggregatedDiscoveryServiceServer::new(Ads { authorizer }).max_decoding_message_size(REQUEST_BYTES)
}

pub struct Ads {
    authorizer: Arc<dyn Authorizer>,
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Ads {
    type StreamAggregatedResourcesStream = tokio_stream::Empty<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = ReceiverStream<Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        _: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented("the hub serves only delta xDS: set ads_config.api_type to DELTA_GRPC"))
    }

    async fn delta_aggregated_resources(
        &self,
        request: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        let (headers, extensions, requests) = request.into_parts();
        let (proxy, xds_cache) = self.authorizer.open(&extensions).await?;
        // With room for one, a response is built only when the network can take it.
        let (responses, outgoing) = mpsc::channel(1);
        let limits = ProcessLimits::read(&headers);
        let stream =
            Stream { authorizer: self.authorizer.clone(), proxy, attachment: xds_cache.attach(), limits, responses };
        let span = tracing::error_span!("xds", proxy = stream.proxy);
        tokio::spawn(stream.run(requests).instrument(span));
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}

struct Stream {
    authorizer: Arc<dyn Authorizer>,
    proxy: String,
    attachment: Attachment,
    limits: Option<ProcessLimits>,
    responses: mpsc::Sender<Result<DeltaDiscoveryResponse, Status>>,
}

impl Stream {
    async fn run(self, requests: Streaming<DeltaDiscoveryRequest>) {
        let outcome = self.serve(requests).await;
        self.attachment.detach();
        self.announce();
        tracing::debug!("an Envoy's stream ended: {outcome:?}");
        if let Err(status) = outcome {
            let _ = timeout(DEADLINE, self.responses.send(Err(status))).await;
        }
    }

    async fn serve(&self, mut requests: Streaming<DeltaDiscoveryRequest>) -> Result<(), Status> {
        let silent = |_| Status::deadline_exceeded("the stream opened, and no request followed");
        let Some(first) = timeout(DEADLINE, requests.message()).await.map_err(silent)?? else { return Ok(()) };
        let refused = |why: &Status| tracing::warn!("refused an Envoy: {}", why.message());
        let node = self.admit(&first).inspect_err(refused)?;
        self.attachment.identify(node.clone(), self.limits);
        self.receive(&node, first)?;

        let mut patience = pin!(sleep(PATIENCE));
        let mut patient = true;
        loop {
            let has_response = self.attachment.has_response()?;
            self.announce();
            tokio::select! {
                // Requests first: they can only make a response smaller, or show that Envoy is not stuck.
                biased;
                request = requests.message() => match request? {
                    Some(request) => self.receive(&node, request)?,
                    None => return Ok(()),
                },
                Ok(room) = self.responses.reserve(), if has_response => {
                    if let Some(response) = self.attachment.respond()? {
                        room.send(Ok(response));
                    }
                }
                () = self.responses.closed() => return Ok(()),
                () = self.attachment.woken() => {}
                () = &mut patience, if patient => {
                    patient = false;
                    self.attachment.with(Session::resend_if_stalled)?;
                }
            }
        }
    }

    /// Checks the first request, and returns the node's id. This only explains a mix-up: the certificate decides.
    fn admit(&self, first: &DeltaDiscoveryRequest) -> Result<String, Status> {
        let node = first.node.as_ref().filter(|node| !node.id.is_empty());
        let node =
            node.ok_or_else(|| Status::invalid_argument("the node has no id: start Envoy with --service-node"))?;
        if node.cluster != self.proxy {
            return Err(Status::permission_denied(format!(
                "this Envoy asks for the Proxy {}, but its certificate is for the Proxy {}",
                sanitised(&node.cluster),
                self.proxy
            )));
        }
        Ok(sanitised(&node.id))
    }

    fn receive(&self, node: &str, request: DeltaDiscoveryRequest) -> Result<(), Status> {
        if let Some(objection) = &request.error_detail {
            let message: String = objection.message.chars().take(1_000).collect();
            tracing::warn!(envoy = node, "Envoy rejected configuration: {message:?}");
        }
        self.attachment.with(|session, store| session.receive(&request, store))?
    }

    fn announce(&self) {
        if let Some(spell) = self.attachment.take_sync_time() {
            self.authorizer.caught_up(spell);
        }
        if self.attachment.take_changed() {
            self.authorizer.reports_changed(&self.proxy);
        }
    }
}

/// A peer's text, made safe for logs and status.
fn sanitised(text: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '/') { c } else { '_' };
    text.chars().take(NODE_ID_CHARS).map(safe).collect()
}
