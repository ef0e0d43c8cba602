//! Answers Envoy's requests on one stream, in HTTP/2 without TLS.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use fairlead_proto::tunnel::STREAMS_PER_CONNECTION;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{Request, Response, StatusCode};
use tokio::io::DuplexStream;

use super::checker::Verdict;
use super::credentials::Credentials;
use crate::connector::Connector;
use crate::mux::{MAX_DATA, Stream};
use crate::pipe::{self, Io};

/// More than Envoy takes from a client, so that no client's headers can end a connection that others share.
const HEADER_BYTES: u32 = 128 << 10;

impl Connector {
    /// Checks passwords for a stream until it ends.
    pub(in crate::connector) async fn serve_passwords(self: &Arc<Self>, stream: &Stream) {
        let (server, carried) = tokio::io::duplex(MAX_DATA);
        let (read, write) = tokio::io::split(carried);
        let served = async {
            // A health check hangs up without a word, which is an error in HTTP/2.
            if let Err(cause) = self.accept_checks(server).await {
                tracing::debug!("a connection for checks of passwords has ended: {cause}");
            }
        };
        let _ = tokio::join!(served, pipe::join((stream, stream), (Io(read), Io(write))));
    }

    async fn accept_checks(self: &Arc<Self>, io: DuplexStream) -> Result<(), h2::Error> {
        let mut builder = h2::server::Builder::new();
        builder
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(HEADER_BYTES)
            // Clients cause resets by hanging up, and that must not end the connection that other clients share.
            .max_pending_accept_reset_streams(4 * STREAMS_PER_CONNECTION as usize)
            .max_local_error_reset_streams(None);
        let mut connection = builder.handshake::<_, Bytes>(io).await?;
        let (mut stopping, mut is_draining) = (pin!(self.stopping.cancelled()), false);
        loop {
            tokio::select! {
                accepted = connection.accept() => {
                    let Some((request, respond)) = accepted.transpose()? else { return Ok(()) };
                    tokio::spawn(self.clone().answer_check(request, respond));
                }
                // Envoy would keep the connection for ever, and must move to a connector that stays.
                () = &mut stopping, if !is_draining => {
                    is_draining = true;
                    connection.graceful_shutdown();
                }
            }
        }
    }

    async fn answer_check(self: Arc<Self>, request: Request<RecvStream>, mut respond: SendResponse<Bytes>) {
        let file = request.uri().path().split('/').nth(1).unwrap_or_default();
        let credentials = Credentials::read(request.headers());
        let verdict = tokio::select! {
            biased;
            _ = poll_fn(|cx| respond.poll_reset(cx)) => return,
            verdict = self.checker.check(self.password_files.subscribe(), file, credentials.as_ref()) => verdict,
        };
        let mut response = Response::new(());
        *response.status_mut() = match verdict {
            Verdict::Accepted => StatusCode::OK,
            Verdict::Denied => StatusCode::UNAUTHORIZED,
            Verdict::Busy => StatusCode::TOO_MANY_REQUESTS,
            Verdict::UnknownFile => StatusCode::SERVICE_UNAVAILABLE,
        };
        respond.send_response(response, true).ok();
    }
}
