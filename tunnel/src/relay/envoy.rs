//! Serves Envoy's requests: a CONNECT for each connection or UDP session, and a GET for each health check.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fairlead_proto::Protocol;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::{Mode, STREAMS_PER_CONNECTION, StreamTarget, headers};
use h2::RecvStream;
use h2::server::SendResponse;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use tokio::time::{sleep, timeout};

use super::http2::{FromEnvoy, SEND_BUFFER, ToEnvoy};
use super::listener::{Connection, GRANT_DELAY};
use super::{ProxyGrant, Relay, check, confirm};
use crate::batch::DeferredFlush;
use crate::messages::Open;
use crate::mux::Stream;
use crate::pipe;

/// What Envoy may send on one stream before the relay has passed it on.
const STREAM_WINDOW: u32 = 256 * 1024;
const FRAME_BYTES: u32 = 64 * 1024;
const HEADER_BYTES: u32 = 8 * 1024;
const PREFACE_DEADLINE: Duration = Duration::from_secs(5);
/// An Envoy that has vanished holds its streams for at most twice this long.
const PING: Duration = Duration::from_secs(20);

/// What one request asks for.
#[derive(Debug, PartialEq)]
struct Asked {
    /// The tenant whose traffic it is.
    user: String,
    open: Open,
    mode: Mode,
}

/// Serves one connection from an Envoy of `proxy`.
pub async fn serve(relay: &Arc<Relay>, proxy: &ProxyGrant, connection: Connection) {
    // Envoy dials again, and its Service leads it to another relay.
    if relay.handed_over.is_cancelled() {
        return;
    }
    if let Err(cause) = serve_requests(relay, proxy, connection).await {
        tracing::debug!("a connection from an Envoy has ended: {cause:#}");
    }
}

async fn serve_requests(relay: &Arc<Relay>, proxy: &ProxyGrant, connection: Connection) -> anyhow::Result<()> {
    let mut builder = h2::server::Builder::new();
    builder
        .enable_connect_protocol()
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .initial_window_size(STREAM_WINDOW)
        // With less, stalled streams could hold up the others.
        .initial_connection_window_size(STREAM_WINDOW * STREAMS_PER_CONNECTION)
        .max_frame_size(FRAME_BYTES)
        .max_header_list_size(HEADER_BYTES)
        .max_send_buffer_size(SEND_BUFFER)
        // Clients cause resets by hanging up, and that must not end the connection that other clients share.
        .max_pending_accept_reset_streams(4 * STREAMS_PER_CONNECTION as usize)
        .max_local_error_reset_streams(None);
    let mut connection =
        timeout(PREFACE_DEADLINE, builder.handshake::<_, Bytes>(DeferredFlush::new(connection))).await??;
    let mut pings = connection.ping_pong();
    let mut silence = std::pin::pin!(async {
        while let Some(pings) = &mut pings {
            sleep(PING).await;
            timeout(PING, pings.ping(h2::Ping::opaque())).await??;
        }
        anyhow::Ok(())
    });
    let mut handed_over = std::pin::pin!(relay.handed_over.cancelled());
    let mut is_draining = false;
    loop {
        tokio::select! {
            biased;
            accepted = connection.accept() => {
                let Some((request, respond)) = accepted.transpose()? else { return Ok(()) };
                tokio::spawn(handle(relay.clone(), proxy.clone(), request.into(), respond));
            }
            () = &mut handed_over, if !is_draining => {
                is_draining = true;
                connection.graceful_shutdown();
            }
            outcome = &mut silence => return outcome,
        }
    }
}

/// The request and the opening are boxed, since a task is as large as its largest state for all its life.
async fn handle(relay: Arc<Relay>, proxy: ProxyGrant, request: Box<Request<RecvStream>>, respond: SendResponse<Bytes>) {
    let Some((mode, stream, mut from, mut to)) = Box::pin(answer(&relay, &proxy, request, respond)).await else {
        return;
    };
    let outcome = match mode {
        Mode::Confirm | Mode::ConfirmProxied => {
            confirm::join(&relay.inner_tls, mode == Mode::ConfirmProxied, &mut from, &mut to, &stream).await
        }
        _ => pipe::join((&mut from, &mut to), (&stream, &stream)).await,
    };
    drop(stream);
    match outcome {
        Ok(()) => from.ended().await,
        Err(pipe::Aborted) => to.abort(from).await,
    }
}

/// Answers a request, and returns both ends if it has become a stream.
async fn answer(
    relay: &Relay,
    proxy: &ProxyGrant,
    request: Box<Request<RecvStream>>,
    mut respond: SendResponse<Bytes>,
) -> Option<(Mode, Stream, FromEnvoy, ToEnvoy)> {
    let (parts, body) = request.into_parts();
    let Some(Asked { user, open, mode }) = Asked::read(&parts) else {
        respond.send_response(response(StatusCode::BAD_REQUEST), true).ok();
        return None;
    };
    let opened = async {
        let mut access = relay.access.subscribe();
        let granted = timeout(GRANT_DELAY, access.wait_for(|it| it.allows(proxy, &user, &open.tenant))).await.is_ok();
        if !granted {
            tracing::debug!(proxy = %proxy.proxy, tenant = user, owner = open.tenant, "refused a stream that the Proxy may not have");
            return Err(Outcome::NotPublished);
        }
        relay.open(&open).await
    };
    let opened = tokio::select! {
        biased;
        opened = opened => opened,
        _ = std::future::poll_fn(|cx| respond.poll_reset(cx)) => return None,
    };
    let status = match (mode, opened) {
        (Mode::Raw | Mode::Unconfirmed | Mode::Confirm | Mode::ConfirmProxied, Ok(stream)) => {
            let to = respond.send_response(response(StatusCode::OK), false).ok()?;
            return Some((mode, stream, FromEnvoy::new(body), ToEnvoy(to)));
        }
        // After any other status Envoy would ask for the same pod again. An end before the handshake fails its connect,
        // so it ejects the pod and tries another. Where there is no handshake, it counts the trailer.
        (_, Err(outcome)) if !mode.is_check() && !open.udp => {
            let mut to = respond.send_response(response(StatusCode::OK), false).ok()?;
            let failure = (HeaderName::from_static(headers::FAILURE), HeaderValue::from_static(outcome.as_str_name()));
            to.send_trailers([failure].into_iter().collect()).ok();
            return None;
        }
        (Mode::CheckHttp, Ok(stream)) => check::get(stream, &parts.uri).await,
        (Mode::CheckTcp | Mode::CheckUdp, Ok(stream)) => check::hang_up(stream),
        (_, Err(_)) => StatusCode::BAD_GATEWAY,
    };
    respond.send_response(response(status), true).ok();
    None
}

fn response(status: StatusCode) -> Response<()> {
    let mut response = Response::new(());
    *response.status_mut() = status;
    response
}

impl Asked {
    fn read(request: &Parts) -> Option<Self> {
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let (mode, is_pooled, target, protocol) = match request.extensions.get::<h2::ext::Protocol>() {
            // A UDP client cannot notice that its session is dead, and so keeps sending on it.
            Some(upgrade) if upgrade.as_str() == "connect-udp" => {
                (Mode::Raw, true, header(headers::TARGET)?, Protocol::Udp)
            }
            Some(_) => return None,
            None => {
                let text = header(headers::MODE)?;
                let pooled = text.strip_suffix(headers::POOLED_SUFFIX);
                let mode = Mode::parse(pooled.unwrap_or(text))?;
                let protocol = if mode == Mode::CheckUdp { Protocol::Udp } else { Protocol::Tcp };
                (mode, pooled.is_some(), request.uri.authority()?.as_str(), protocol)
            }
        };
        let method = if mode.is_check() { Method::GET } else { Method::CONNECT };
        let (user, target) = (header(headers::TENANT)?, target.parse::<StreamTarget>().ok()?);
        let open = Open { falls_back: mode == Mode::Unconfirmed, is_pooled, ..Open::new(&target, protocol, user) };
        (request.method == method).then(|| Self { user: user.into(), open, mode })
    }
}
