//! Finds out whether this cluster's nodes answer on kube-proxy's health port. On k3s and under Cilium they do not, and
//! Envoy would take them all for dead.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use fairlead_translation::cache::{HealthPortState, KUBE_PROXY_PORT, Node, Update};
use fairlead_translation::options::AddressType;

const DEADLINE: Duration = Duration::from_millis(1_500);
const INTERVAL: Duration = Duration::from_secs(10);
const UNTIL_LISTED: Duration = Duration::from_millis(50);
/// A change of the port ends UDP sessions, so a port that has answered is given up only after this many rounds.
const SILENT_ROUNDS: u32 = 3;

/// Probes some of the ready nodes for as long as the process runs, and reports each change.
#[tracing::instrument(level = "error", name = "probe", skip_all, fields(object = "Nodes"))]
pub(crate) async fn run(types: Vec<AddressType>, updates: mpsc::Sender<Update>) {
    let mut history = History { finding: HealthPortState::Pending, silent_rounds: 0 };
    loop {
        let (sender, sample) = oneshot::channel();
        if updates.send(Update::SampleNodes(sender)).await.is_err() {
            return;
        }
        let Ok(nodes) = sample.await else {
            sleep(UNTIL_LISTED).await;
            continue;
        };
        let addresses = |node: &Node| fairlead_translation::nodes::addresses(node, &types).collect::<Vec<_>>();
        let answer = answers(nodes.iter().flat_map(addresses).collect(), KUBE_PROXY_PORT).await;
        if let Some(finding) = history.note(answer) {
            drop(updates.send(Update::HealthPort(finding)).await);
        }
        sleep(INTERVAL).await;
    }
}

/// Whether any of `addresses` accepts a connection on `port`. `None` if there is no address to ask.
async fn answers(addresses: Vec<IpAddr>, port: u16) -> Option<bool> {
    let connect = |address: &IpAddr| timeout(DEADLINE, TcpStream::connect(SocketAddr::new(*address, port)));
    let attempts: FuturesUnordered<_> = addresses.iter().map(connect).collect();
    let any = attempts.any(|attempt| std::future::ready(matches!(attempt, Ok(Ok(_))))).await;
    (!addresses.is_empty()).then_some(any)
}

struct History {
    finding: HealthPortState,
    silent_rounds: u32,
}

impl History {
    /// Takes in one round, and returns the finding if it has changed.
    fn note(&mut self, answer: Option<bool>) -> Option<HealthPortState> {
        self.silent_rounds = if answer == Some(false) { self.silent_rounds.saturating_add(1) } else { 0 };
        let finding = match (answer, self.finding) {
            (Some(true), _) | (None, HealthPortState::Pending) => HealthPortState::Open,
            (Some(false), before) if before == HealthPortState::Pending || self.silent_rounds >= SILENT_ROUNDS => {
                HealthPortState::Closed
            }
            (_, before) => before,
        };
        (std::mem::replace(&mut self.finding, finding) != finding).then_some(finding)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn a_port_answers_only_while_something_listens() {
        let (node, socket) = (IpAddr::from(Ipv4Addr::LOCALHOST), TcpSocket::new_v4().unwrap());
        socket.bind(SocketAddr::new(node, 0)).unwrap();
        let port = socket.local_addr().unwrap().port();
        assert_eq!(answers(vec![node], port).await, Some(false));
        let _listener = socket.listen(8).unwrap();
        assert_eq!(answers(vec![node], port).await, Some(true));
        assert_eq!(answers(Vec::new(), port).await, None);
    }

    #[test]
    fn the_first_round_decides_and_a_port_that_has_answered_survives_a_short_silence() {
        let mut history = History { finding: HealthPortState::Pending, silent_rounds: 0 };
        let rounds = [false, true, false, false, true, false, false, false].map(|answer| history.note(Some(answer)));
        let (open, closed) = (Some(HealthPortState::Open), Some(HealthPortState::Closed));
        assert_eq!(rounds, [closed, open, None, None, None, None, None, closed]);
    }
}
