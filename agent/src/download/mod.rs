//! Sends one GET request to a server that a tenant's user has named, within bounds of time, size and address.
//!
//! No error quotes the body, and none holds a detail that changes between attempts, since each ends up in a status.

mod connect;
#[cfg(test)]
mod tests;
mod tls;

use std::net::IpAddr;
use std::time::Duration;

use fairlead_pki::dial::{egress, whole_cause};
use fairlead_translation::engine::{Downloaded, Request};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::{StatusCode, header};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

/// The settings that all downloads share.
pub(crate) struct Client {
    /// Whether an address may be dialled at all.
    may_dial: fn(IpAddr) -> bool,
    proxies: Matcher,
    /// How long one download may take, from the lookup of the name to the last byte.
    deadline: Duration,
}

impl Default for Client {
    fn default() -> Self {
        Self { may_dial: egress::is_routable, proxies: Matcher::from_env(), deadline: Duration::from_secs(10) }
    }
}

impl Client {
    /// Returns the body of an answer with the status 200. It follows no redirect.
    pub async fn get(&self, request: &Request) -> Downloaded {
        let attempt = async {
            let tcp = self.connect(request).await?;
            match request.url.scheme_str() {
                Some("http") => exchange(tcp, request).await,
                _ => exchange(tls::handshake(tcp, request).await?, request).await,
            }
        };
        let late = |_| Err(format!("there was no complete answer within {:?}", self.deadline));
        timeout(self.deadline, attempt).await.unwrap_or_else(late)
    }
}

async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: &Request) -> Downloaded {
    let failed = |cause: hyper::Error| format!("the HTTP exchange failed: {}", whole_cause(&cause));
    let Request { url, max_bytes, .. } = request;
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let get = hyper::Request::get(format!("{}{query}", url.path()))
        .header(header::HOST, url.authority().map_or("", |authority| authority.as_str()))
        .header(header::ACCEPT, "application/json, application/jwk-set+json, */*;q=0.1")
        .header(header::ACCEPT_ENCODING, "identity")
        .header(header::USER_AGENT, concat!("fairlead-agent/", env!("CARGO_PKG_VERSION")))
        .body(Empty::<Bytes>::new())
        .map_err(|cause| whole_cause(&cause))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
    let answer = async {
        let response = sender.send_request(get).await.map_err(failed)?;
        match response.status() {
            StatusCode::OK => {}
            status if status.is_redirection() => {
                return Err(format!("the server answered {status}, and the agent follows no redirect"));
            }
            status => return Err(format!("the server answered {status}")),
        }
        match Limited::new(response.into_body(), *max_bytes).collect().await {
            Ok(body) => Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned()),
            Err(cause) if cause.is::<LengthLimitError>() => Err(format!("the answer has over {max_bytes} bytes")),
            Err(cause) => Err(format!("the answer broke off: {}", whole_cause(&*cause))),
        }
    };
    // The connection's errors also reach the request or its body, and the body may be read after the connection ends.
    let drive = async {
        drop(connection.await);
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = drive => never,
    }
}
