//! HTTP to a pod, through a port-forward.
//!
//! The kubelet dials the pod's own loopback address, so this needs no route from the API server to pods, and no
//! NetworkPolicy stands in its way. The pod proxy would need both.

use anyhow::{Context, Result, anyhow, ensure};
use http::{Request, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::client::UpgradeConnectionError;

use super::Cluster;

const MOST_BYTES: usize = 512 << 20;

impl Cluster {
    /// The body of a pod's answer to `GET path`. Any status but success is an error.
    pub async fn get_from_pod(&self, namespace: &str, pod: &str, port: u16, path: &str) -> Result<String> {
        let fetch = self.forward(namespace, pod, port, path);
        let answer = match self.access.request_timeout {
            timeout if timeout.is_zero() => fetch.await,
            timeout => (tokio::time::timeout(timeout, fetch).await)
                .unwrap_or_else(|_| Err(anyhow!("no answer within --request-timeout"))),
        };
        answer.with_context(|| format!("cannot reach port {port} of pod {namespace}/{pod}"))
    }

    /// A connection to a port of a pod. It has no deadline.
    pub async fn stream_to_pod(
        &self,
        namespace: &str,
        pod: &str,
        port: u16,
    ) -> Result<impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + use<>> {
        let mut forwarder = self.within::<Pod>(namespace).portforward(pod, &[port]).await.map_err(explained)?;
        forwarder.take_stream(port).context("the port-forward has no stream")
    }

    async fn forward(&self, namespace: &str, pod: &str, port: u16, path: &str) -> Result<String> {
        let stream = self.stream_to_pod(namespace, pod, port).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::get(path).header(header::HOST, "localhost").body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await.context("nothing answers there")?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MOST_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        ensure!(status.is_success(), "GET {path} answers {status}");
        Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
    }
}

/// Gives a refused port-forward a message. The API server's answer has only a status.
fn explained(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(code)) => {
            let message = match code.as_u16() {
                403 => "you may not get and create pods/portforward".into(),
                _ => format!("the port-forward was refused with {code}"),
            };
            kube::Error::Api(kube::core::Status::failure(&message, "").with_code(code.as_u16()).boxed()).into()
        }
        other => other.into(),
    }
}
