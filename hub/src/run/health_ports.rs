//! Finds the health ports that have never answered.
//!
//! To Envoy, a node whose health port is behind a firewall looks dead, and UDP would leave a healthy cluster for its
//! mirror. A port that has answered once is believed from then on, so that a cluster which dies still loses its traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use fairlead_api::ConnectionPhase;
use fairlead_runtime::Key;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Input;
use crate::cache::CrdCache;
use crate::state::State;

const INTERVAL: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// How many addresses of a NodeSet are tried in one round. The next round tries others.
const SAMPLE: usize = 4;

/// A NodeSet and its health port.
type Subject = (Key, u16);

/// Runs for as long as the control loop does.
pub async fn watch(inputs: mpsc::Sender<Input>) -> anyhow::Result<()> {
    let (mut answered, mut silent) = (BTreeSet::<Subject>::new(), BTreeSet::<Subject>::new());
    for round in 0.. {
        sleep(INTERVAL).await;
        let (tell, told) = oneshot::channel();
        let query = move |crds: &CrdCache, state: &State| drop(tell.send(samples(crds, state, round)));
        let Ok(()) = inputs.send(Input::Query(Box::new(query))).await else { break };
        let Ok(samples) = told.await else { break };

        let mut tries = JoinSet::new();
        let mut tried = BTreeSet::new();
        for (subject, addresses) in samples.iter().filter(|(subject, _)| !answered.contains(*subject)) {
            for &address in addresses {
                tried.insert(subject.clone());
                let (subject, connect) = (subject.clone(), timeout(CONNECT_TIMEOUT, TcpStream::connect(address)));
                tries.spawn(async move { matches!(connect.await, Ok(Ok(_))).then_some(subject) });
            }
        }
        answered.extend(tries.join_all().await.into_iter().flatten());
        answered.retain(|subject| samples.contains_key(subject));

        let unanswered = silent.union(&tried).filter(|one| samples.contains_key(*one) && !answered.contains(*one));
        let now: BTreeSet<Subject> = unanswered.cloned().collect();
        for (set, port) in now.difference(&silent) {
            tracing::warn!(%set, port, "the nodes' health port does not answer, so UDP goes to them unchecked");
        }
        if now != silent {
            let sets = now.iter().map(|(set, _)| set.clone()).collect();
            let Ok(()) = inputs.send(Input::SilentHealthPorts(sets)).await else { break };
            silent = now;
        }
    }
    std::future::pending().await
}

/// Where to try each health port in this round: on admitted nodes alone, and nowhere unless the cluster's agent is
/// connected, since only that shows the cluster to be alive.
fn samples(crds: &CrdCache, state: &State, round: usize) -> BTreeMap<Subject, Vec<SocketAddr>> {
    let sample = |(set, admitted): (&Key, &crate::admit::AdmittedNodes)| {
        let port = u16::try_from(admitted.nodes.health_port()).ok().filter(|port| *port != 0)?;
        let agent = crds.owner_of(&set.namespace).and_then(|tenant| crds.tenant(tenant)?.connection());
        let alive = agent.is_some_and(|agent| {
            agent.phase == ConnectionPhase::Synced
                && crds.replicas.contains(&agent.replica)
                && *set.name == fairlead_proto::names::node_set(&agent.cluster)
        });
        let count = if alive { admitted.addresses.len() } else { 0 };
        let addresses = admitted.addresses.iter().cycle().skip(round * SAMPLE % count.max(1)).take(count.min(SAMPLE));
        Some(((set.clone(), port), addresses.map(|ip| SocketAddr::new(*ip, port)).collect()))
    };
    state.admissions.nodes.iter().filter_map(sample).collect()
}
