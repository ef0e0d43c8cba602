//! HTTP/2, and gRPC's framing on top of it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fairlead_http1::Io;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, RecvStream, SendStream};

use super::{Request, Response, by_name, within};
use crate::api::runtime;

/// A gRPC message starts with a compression flag and a length of four bytes.
const PREFIX: usize = 5;

pub(super) struct Http2 {
    sender: SendRequest<Bytes>,
    scheme: &'static str,
    timeout: Duration,
}

impl Http2 {
    pub fn over(stream: Box<dyn Io>, scheme: &'static str, timeout: Duration) -> Result<Self> {
        let (sender, connection) = within(timeout, async { Ok(h2::client::handshake(stream).await?) })?;
        // An error of the connection fails its requests too.
        runtime().spawn(connection);
        Ok(Self { sender, scheme, timeout })
    }

    pub fn send(&self, request: &Request, path: &str) -> Result<Response> {
        within(self.timeout, async {
            let (response, mut sending) = self.start(request, path, request.body.is_empty()).await?;
            if !request.body.is_empty() {
                sending.send_data(request.body.clone().into(), true)?;
            }
            let (head, mut receiving) = response.await?.into_parts();
            let mut body = Vec::new();
            while receive(&mut receiving, &mut body).await? {}
            let body = String::from_utf8_lossy(&body).into_owned();
            Ok(Response::new(&head, body))
        })
    }

    pub fn grpc(self, request: &Request, path: &str) -> Result<GrpcStream> {
        let mut request = Request { method: "POST".into(), ..request.clone() };
        let headers = [("content-type", "application/grpc"), ("te", "trailers")];
        request.headers.extend(headers.map(|(name, value)| (name.into(), value.into())));
        within(self.timeout, async {
            let (response, sending) = self.start(&request, path, false).await?;
            let (head, receiving) = response.await?.into_parts();
            let mut headers = by_name(&head.headers);
            let ended = headers.contains_key("grpc-status");
            ensure!(head.status == 200 && !ended, "the call was answered with {} {headers:?}", head.status);
            let name = headers.remove("x-echo-name").context("the answer is not from the echo image")?;
            Ok(GrpcStream { name, sending, receiving, received: Vec::new(), timeout: self.timeout })
        })
    }

    async fn start(&self, request: &Request, path: &str, end: bool) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let uri = format!("{}://{}{path}", self.scheme, request.host);
        let head = http::Request::builder().method(request.method.as_str()).uri(uri);
        let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        Ok(self.sender.clone().ready().await?.send_request(head.body(())?, end)?)
    }
}

/// A bidirectional gRPC call to the echo image.
pub struct GrpcStream {
    name: String,
    sending: SendStream<Bytes>,
    receiving: RecvStream,
    received: Vec<u8>,
    timeout: Duration,
}

impl GrpcStream {
    /// The name of the [`Echo`](crate::Echo) that took the call.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sends a message, and returns the one that comes back while the call is still open.
    pub fn exchange(&mut self, message: &str) -> Result<String> {
        let framed = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), message.as_bytes()].concat();
        self.sending.send_data(framed.into(), false)?;
        within(self.timeout, async {
            loop {
                if let Some(message) = take_message(&mut self.received) {
                    return Ok(String::from_utf8(message)?);
                }
                ensure!(receive(&mut self.receiving, &mut self.received).await?, "the call has ended");
            }
        })
    }

    /// Ends the call, and returns the `grpc-status` of its trailers.
    pub fn finish(mut self) -> Result<u32> {
        self.sending.send_data(Bytes::new(), true)?;
        within(self.timeout, async {
            while receive(&mut self.receiving, &mut self.received).await? {}
            let trailers = self.receiving.trailers().await?.context("the call ended without trailers")?;
            Ok(trailers.get("grpc-status").context("the trailers have no grpc-status")?.to_str()?.parse()?)
        })
    }
}

/// Whether a request was turned away, unprocessed, by an orderly GOAWAY.
pub(super) fn is_orderly_close(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<h2::Error>()
        .is_some_and(|error| error.is_go_away() && error.reason() == Some(Reason::NO_ERROR))
}

/// Appends the next data, or returns false at the end.
async fn receive(stream: &mut RecvStream, into: &mut Vec<u8>) -> Result<bool> {
    let Some(data) = stream.data().await.transpose()? else { return Ok(false) };
    stream.flow_control().release_capacity(data.len())?;
    into.extend(data);
    Ok(true)
}

fn take_message(received: &mut Vec<u8>) -> Option<Vec<u8>> {
    let [_, length @ ..] = *received.first_chunk::<PREFIX>()?;
    let end = PREFIX + u32::from_be_bytes(length) as usize;
    (received.len() >= end).then(|| received.drain(..end).skip(PREFIX).collect())
}
