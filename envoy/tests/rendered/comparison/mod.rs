//! Sends the same unusual requests and answers through Envoy and through nginx, and compares what arrives at each end.
//!
//! A case in which they differ must name its row in the manual's table, and each row there must have a case.

mod http2;
mod tls;
mod wire;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::wire::{Message, Recording};
use crate::rig::gateway::{Gateway, yaml};
use crate::rig::model::node_ip;
use crate::rig::nginx::Nginx;
use crate::rig::peers::{self, V4};
use crate::rig::{DEADLINE, Rig};

const CASES: &str = include_str!("cases.yaml");
const MANUAL: &str = include_str!("../../../../docs/requests.md");
const PLAIN_ANSWER: &str = "HTTP/1.1 200 OK|@Content-Length: 2||ok";

/// The headers that describe one hop, or that a proxy writes itself.
const OF_THE_HOP: [&str; 7] =
    ["connection", "keep-alive", "content-length", "date", "server", "x-real-ip", "x-request-id"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    request: Option<String>,
    answer: Option<String>,
    #[serde(default)]
    half_close: bool,
    /// The row of the manual, if the proxies differ.
    row: Option<String>,
    /// What Envoy does. Default: it passes both messages as they were sent.
    #[serde(default)]
    envoy: Expected,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Expected {
    #[default]
    Passes,
    /// The client gets no answer of the backend's.
    Refuses,
    /// Something else than was sent arrives, of which this is a part.
    Changes(String),
}

/// What has arrived at the backend and at the client. `None`: no answer of the backend's has reached the client.
type Arrived = Option<(Vec<Message>, Vec<Message>)>;

/// The wire form of a message in `cases.yaml`.
fn expand(text: &str) -> String {
    let text = text.replace('@', "X-Backend: 1|Connection: close|").replace('|', "\r\n");
    let text = text.replace("<bar>", "|").replace("<at>", "@");
    let lines = |count| (0..count).map(|index| format!("X-{index}: 1\r\n")).collect::<String>();
    let sized =
        [7, 20, 70, 300].iter().fold(text, |text, kib| text.replace(&format!("<{kib}k>"), &"x".repeat(kib * 1_024)));
    [90, 500].iter().fold(sized, |text, count| text.replace(&format!("<{count} headers>"), &lines(*count)))
}

/// A message without what each hop may change: its version and framing, and the order of different headers.
fn comparable(mut message: Message) -> Message {
    message.start = message.start.split(' ').filter(|word| !word.starts_with("HTTP/")).collect::<Vec<_>>().join(" ");
    message.headers.retain(|(name, value)| {
        let name = name.to_lowercase();
        let is_framing = name == "transfer-encoding" && value.eq_ignore_ascii_case("chunked");
        !is_framing && !OF_THE_HOP.contains(&&*name) && !name.starts_with("x-forwarded-")
    });
    message
        .headers
        .iter_mut()
        .filter(|(name, _)| name.eq_ignore_ascii_case("host"))
        .for_each(|(name, _)| *name = "Host".into());
    message.headers.sort_by_key(|(name, _)| name.to_lowercase());
    message
}

/// Reads the interim answers and the final one. After a 101, the body is the echo of a few bytes.
async fn answers(stream: &mut wire::Stream, to_head: bool) -> std::io::Result<Vec<Message>> {
    let mut answers = Vec::new();
    loop {
        let mut answer = Message::read_head(stream).await?;
        let status: u16 = answer.start.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(999);
        if status == 101 {
            stream.write_all(b"ping").await?;
            answer.body = wire::exactly(stream, 4).await?;
        } else if status >= 200 && !to_head && ![204, 304].contains(&status) {
            answer.read_body(stream, true).await?;
        }
        answers.push(answer);
        if status >= 200 || status == 101 {
            return Ok(answers);
        }
    }
}

struct Site {
    _rig: Rig,
    _nginx: Nginx,
    recording: Arc<Mutex<Recording>>,
    backend: SocketAddr,
    envoy: u16,
    nginx: u16,
    nginx_http2: u16,
}

/// The settings that every guide gives for nginx as a reverse proxy.
const PROXY_SETTINGS: &str = "proxy_http_version 1.1; proxy_set_header Host $host_or_none; client_max_body_size 0;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrade_or_close;
    map $http_upgrade $upgrade_or_close { default upgrade; '' close; }
    map $http_host $host_or_none { default $http_host; '' _; }";

impl Site {
    async fn start() -> Self {
        let (rig, mut gateway) = (Rig::start().await, Gateway::new(80, "{}"));
        let backend = SocketAddr::from((node_ip(0), gateway.destination('a', "")));
        gateway.rules(&["shares: @a"]);
        rig.serve(&gateway).await;
        let (nginx, nginx_http2) = (peers::port(), peers::port());
        let listen = format!("listen {V4}:{nginx}; listen {V4}:{nginx_http2} http2;");
        let server = format!("{PROXY_SETTINGS} server {{ {listen} location / {{ proxy_pass http://{backend}; }} }}");
        let (_nginx, recording) = (Nginx::http(&server).await, wire::backend(backend).await);
        Self { _rig: rig, _nginx, recording, backend, envoy: gateway.port(), nginx, nginx_http2 }
    }

    fn prepare(&self, answer: Option<&str>) {
        *self.recording.lock() = Recording { answer: expand(answer.unwrap_or(PLAIN_ANSWER)), requests: Vec::new() };
    }

    /// Pairs the client's `answers` with what the backend has recorded.
    fn arrived(&self, answers: Option<Vec<Message>>) -> Arrived {
        let answers = answers.filter(|all| all.last().is_some_and(|last| last.header("x-backend").is_some()))?;
        let requests = std::mem::take(&mut self.recording.lock().requests);
        Some((requests.into_iter().map(comparable).collect(), answers.into_iter().map(comparable).collect()))
    }

    async fn exchange(&self, address: impl Into<SocketAddr>, case: &Case) -> Arrived {
        self.prepare(case.answer.as_deref());
        let request = expand(case.request.as_deref().unwrap_or("GET / HTTP/1.1|Host: a.test||"));
        let mut stream = BufReader::new(TcpStream::connect(address.into()).await.unwrap());
        let talk = async {
            stream.write_all(&wire::bytes(&request)).await?;
            if case.half_close {
                stream.shutdown().await?;
            }
            answers(&mut stream, request.starts_with("HEAD")).await
        };
        self.arrived(timeout(DEADLINE, talk).await.expect(&request).ok())
    }
}

/// What is wrong, unless the proxies differ exactly if the case names a `row`.
fn disagreement<T: Debug + PartialEq>(name: &str, row: Option<&str>, envoy: &T, nginx: &T) -> Option<String> {
    let brief =
        |outcome: &T| format!("{outcome:?}").replace(&"x".repeat(1_024), "").chars().take(420).collect::<String>();
    ((envoy != nginx) != row.is_some())
        .then(|| format!("{name} has the row {row:?}:\n  Envoy {}\n  nginx {}", brief(envoy), brief(nginx)))
}

fn cases() -> std::collections::BTreeMap<String, Case> {
    yaml(CASES)
}

#[tokio::test]
async fn http1_arrives_as_through_nginx_or_as_the_manual_says() {
    let (site, mut faults) = (Site::start().await, Vec::new());
    // A proxy that gives up on a client may have sent its request on, and the backend would record that with the next
    // case. So the refusals come last: their outcome does not depend on the recording.
    let (refused, answered): (Vec<_>, Vec<_>) = cases().into_iter().partition(|(_, it)| it.envoy == Expected::Refuses);
    for (name, case) in answered.into_iter().chain(refused) {
        let envoy = site.exchange((V4, site.envoy), &case).await;
        let nginx = site.exchange((V4, site.nginx), &case).await;
        faults.extend(disagreement(&name, case.row.as_deref(), &envoy, &nginx));
        let holds = match &case.envoy {
            Expected::Passes => envoy.is_some() && envoy == site.exchange(site.backend, &case).await,
            Expected::Refuses => envoy.is_none(),
            Expected::Changes(part) => envoy.is_some() && format!("{envoy:?}").contains(part),
        };
        faults.extend((!holds).then(|| format!("{name} is not {:?}: {:.420}", case.envoy, format!("{envoy:?}"))));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_manual_has_a_row_for_each_difference_and_for_nothing_else() {
    let table = MANUAL.split_once("\n## Differences from nginx").unwrap().1.split("\n## ").next().unwrap();
    let rows = table.lines().filter_map(|line| line.strip_prefix("| **")?.split("**").next());
    let of_http1 = cases().into_values().filter_map(|case| case.row);
    let named: BTreeSet<String> = of_http1.chain(tls::rows().chain(http2::rows()).map(String::from)).collect();
    assert_eq!(rows.map(String::from).collect::<BTreeSet<_>>(), named);
}
