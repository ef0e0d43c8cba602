//! Envoy's active health checks of pods. Envoy makes those on a thread that cannot reach its listeners in memory.

use std::time::Duration;

use http::header::{CONNECTION, HOST, USER_AGENT};
use http::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use crate::mux::Stream;
use crate::pipe;

/// Longer than Envoy waits for any check.
const DEADLINE: Duration = Duration::from_secs(5);

/// Passes a check whose stream the pod has accepted, and closes that connection as a client would.
pub fn hang_up(stream: Stream) -> StatusCode {
    drop(pipe::into_io(stream));
    StatusCode::OK
}

/// Asks the pod for the path of `uri`. The check passes if the pod answers with a status from 200 to 399.
pub async fn get(stream: Stream, uri: &Uri) -> StatusCode {
    let ask = async {
        let request = Request::get(uri.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, "fairlead-health-check")
            .header(USER_AGENT, "Envoy/HC")
            .header(CONNECTION, "close")
            .body(String::new())?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(pipe::into_io(stream))).await?;
        tokio::spawn(timeout(DEADLINE, connection));
        anyhow::Ok(sender.send_request(request).await?.status())
    };
    match timeout(DEADLINE, ask).await {
        Ok(Ok(status)) if status.is_success() || status.is_redirection() => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
