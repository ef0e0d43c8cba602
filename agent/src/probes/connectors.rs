//! Finds out whether one of this cluster's connectors has a tunnel, by asking each of them.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use fairlead_proto::tunnel::STATE_PATH;
use fairlead_runtime::Key;
use fairlead_translation::notice::fitted;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use fairlead_translation::cache::{TunnelState, Update};

/// The port of a connector's probes.
const PORT: u16 = 8081;
/// A connector shares its processor with the traffic, so a busy one may answer late.
const DEADLINE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(1);
/// How long a fault must last to count. A lost tunnel is replaced sooner, and each fault costs a write to many objects.
const GRACE: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 16 * 1024;

/// Probes the endpoints of the Service `connectors` for as long as the process runs, and reports each change.
#[tracing::instrument(level = "error", name = "probe", skip_all, fields(object = %connectors))]
pub(crate) async fn run(connectors: Key, updates: mpsc::Sender<Update>) {
    let mut history = History::default();
    loop {
        let (sender, listing) = oneshot::channel();
        if updates.send(Update::ListEndpoints(connectors.clone(), sender)).await.is_err() {
            return;
        }
        if let Ok(addresses) = listing.await {
            let round = ask_all(&connectors, &addresses, PORT).await;
            if let Some(state) = history.note(round, Instant::now()) {
                match &state {
                    TunnelState::Down(cause) => tracing::info!("no connector has a tunnel: {cause}"),
                    TunnelState::Up | TunnelState::Unknown => tracing::info!("a connector has a tunnel"),
                }
                drop(updates.send(Update::Tunnel(state)).await);
            }
        }
        sleep(INTERVAL).await;
    }
}

/// Succeeds if any connector has a tunnel. A connector's own cause says more than that another does not answer.
async fn ask_all(connectors: &Key, addresses: &[IpAddr], port: u16) -> Result<(), String> {
    let mut answers: FuturesUnordered<_> =
        addresses.iter().map(|address| timeout(DEADLINE, ask(SocketAddr::new(*address, port)))).collect();
    let mut causes = Vec::new();
    while let Some(answer) = answers.next().await {
        let silent = |cause| (true, format!("the agent gets no answer from port {port} of any connector ({cause})"));
        causes.push(match answer {
            Ok(Ok(None)) => return Ok(()),
            Ok(Ok(Some(cause))) => (false, cause),
            Ok(Err(cause)) => silent(cause.root_cause().to_string()),
            Err(_) => silent("timed out".into()),
        });
    }
    let least = causes.into_iter().min().map(|(_, cause)| fitted(cause));
    Err(least.unwrap_or_else(|| format!("the Service {connectors} has no pod, so no connector runs")))
}

/// Why the connector at `address` has no tunnel, if it has none.
async fn ask(address: SocketAddr) -> anyhow::Result<Option<String>> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let exchange = async move {
        let request = Request::get(STATE_PATH).header(header::HOST, address.to_string()).body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), ANSWER_BYTES).collect().await;
        let body = body.ok().context("its answer cannot be read")?.to_bytes();
        match status {
            StatusCode::OK => Ok(None),
            StatusCode::SERVICE_UNAVAILABLE if !body.trim_ascii().is_empty() => {
                Ok(Some(String::from_utf8_lossy(&body).into_owned()))
            }
            other => anyhow::bail!("it answers {other}"),
        }
    };
    // The connection ends once the exchange has dropped its sender.
    futures::future::join(exchange, connection).await.0
}

#[derive(Default)]
struct History {
    state: TunnelState,
    /// Since when every round has found a fault that `state` does not have.
    differs_since: Option<Instant>,
}

impl History {
    /// Takes in one round, and returns the state if it has changed.
    fn note(&mut self, round: Result<(), String>, now: Instant) -> Option<TunnelState> {
        let found = round.map_or_else(TunnelState::Down, |()| TunnelState::Up);
        if found == self.state {
            self.differs_since = None;
            return None;
        }
        if found != TunnelState::Up && now < *self.differs_since.get_or_insert(now) + GRACE {
            return None;
        }
        *self = Self { state: found.clone(), differs_since: None };
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;

    /// Answers one request on `socket`.
    fn answer_once(socket: TcpSocket, status: &'static str, body: &'static str) {
        let listener = socket.listen(8).unwrap();
        tokio::spawn(async move {
            let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            assert!(request.starts_with(b"GET /tunnel "));
            let answer = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(answer.as_bytes()).await.unwrap();
            drop(stream.read_u8().await);
        });
    }

    #[tokio::test]
    async fn a_round_gives_the_connectors_own_cause_or_says_that_none_answers() {
        let (service, pod) = (Key::new("own", "connector"), IpAddr::from(Ipv4Addr::LOCALHOST));
        let round = async |answer: Option<(&'static str, &'static str)>| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(SocketAddr::new(pod, 0)).unwrap();
            let port = socket.local_addr().unwrap().port();
            if let Some((status, body)) = answer {
                answer_once(socket, status, body);
            }
            ask_all(&service, &[pod], port).await
        };
        assert_eq!(round(Some(("200 OK", "ok\n"))).await, Ok(()));
        assert_eq!(round(Some(("503 Unavailable", "the relay\nrefused.\n"))).await, Err("the relay refused".into()));
        assert!(round(Some(("404 Not Found", ""))).await.unwrap_err().contains("it answers 404"));
        assert!(round(None).await.unwrap_err().contains("gets no answer"));
        assert!(ask_all(&service, &[], 1).await.unwrap_err().contains("own/connector has no pod"));
    }

    #[test]
    fn a_tunnel_counts_at_once_and_a_fault_or_a_new_cause_only_when_it_has_lasted() {
        let (mut history, start) = (History::default(), Instant::now());
        let mut note = |seconds, cause: Option<&str>| {
            history.note(cause.map_or(Ok(()), |cause| Err(cause.into())), start + Duration::from_secs(seconds))
        };
        let down = |cause: &str| Some(TunnelState::Down(cause.into()));
        assert_eq!([note(0, Some("a")), note(1, None)], [None, Some(TunnelState::Up)]);
        assert_eq!([note(2, Some("a")), note(11, Some("a")), note(12, None)], [None, None, None]);
        assert_eq!([note(13, Some("a")), note(23, Some("b"))], [None, down("b")]);
        assert_eq!([note(24, Some("c")), note(30, Some("b")), note(35, Some("c"))], [None, None, None]);
        assert_eq!([note(45, Some("c")), note(46, None)], [down("c"), Some(TunnelState::Up)]);
    }
}
