//! What a node's or a Secret's change costs the hub among 300 `PerTenant` tenants, against among 30.
//!
//! Each tenant has a Proxy of its own, whose pods fit no node: the machine has no room for 600 Envoys.

use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fairlead_e2e::{Authority, Cluster, Controller, ScratchTenant, ScriptedAgent, Undo, eventually, model};
use fairlead_proto::{Listener, Server, server};
use serde_json::json;

use crate::report::{Report, note};
use crate::rig;
use crate::rig::LONG;
use crate::rig::machine::{self, Process, highest};
use crate::rig::rest::Collection;
use crate::stage::Stage;

const FEW: usize = 30;
const MANY: usize = 300;
const ROUNDS: usize = 9;
/// The changes of one kind in a round.
const CHANGES: usize = 10;
/// Lets the hub finish with one change before the next.
const PAUSE: Duration = Duration::from_millis(30);
/// The name of a Node outside every pool, and of a Secret in the hub's namespace.
const OWN: &str = "bench-tenants";
const KINDS: [&str; 4] = ["a tenant's node", "a tenant's Secret", "a management node", "a Secret of the operator's"];

struct Member {
    agent: ScriptedAgent,
    number: usize,
    tenant: ScratchTenant,
}

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_no_fleet()?;
    stage.vacate_east()?;
    let issued = [(); 2].map(|()| Authority::new().issue(&["bench.test"]));
    let secrets = issued.map(|it| model::secret("tls", it.pem(), it.key_pem()));
    let (nodes, own) = (Cluster::Hub.objects("Node"), Controller::HUB.objects("Secret"));
    let (named, taint) = (json!({ "name": OWN }), json!({ "key": "bench.test/none", "effect": "NoSchedule" }));
    let collection = |plural| Collection::new(Cluster::Hub, "api/v1", plural);
    collection("nodes").create(&json!({ "metadata": named, "spec": { "taints": [taint] } }))?;
    collection("secrets").within(Controller::NAMESPACE).create(&json!({ "metadata": named }))?;
    let _undo = Undo::by(|| drop((nodes.delete(OWN), own.delete(OWN))));

    let (mut members, mut costs) = (Vec::<Member>::new(), Vec::new());
    for size in [FEW, MANY].map(|size| stage.scaled(size)) {
        let numbers = Vec::from_iter(members.len()..size);
        members.extend(rig::at_once(&numbers, |number| Member::join(*number, &secrets[0]))?);
        machine::settle()?;
        let first = &members[0];
        let changes: [&dyn Fn(usize) -> Result<()>; 4] = [
            &|turn| {
                first.agent.put_nodes(first.nodes(turn % 2));
                Ok(())
            },
            &|turn| {
                first.agent.put(secrets[turn % 2].clone());
                Ok(())
            },
            &|turn| nodes.patch(OWN, json!({ "metadata": { "labels": { "turn": turn.to_string() } } })).map(drop),
            &|turn| own.patch(OWN, json!({ "stringData": { "turn": turn.to_string() } })).map(drop),
        ];
        let cost = changes.into_iter().map(|change| cost(change, stage.scaled(ROUNDS))).collect::<Result<Vec<_>>>()?;
        let each = Vec::from_iter(KINDS.iter().zip(&cost).map(|(kind, cost)| format!("{kind} {cost:.2} ms")));
        let memory = highest(Controller::HUB, Process::memory)?;
        note(&format!("among {size}"), format!("{}; hub {memory:.0} MiB", each.join(", ")));
        costs.push(cost);
    }
    for (at, kind) in KINDS.into_iter().enumerate() {
        let what = format!("a change of {kind} among {} tenants, against a tenth of them", members.len());
        report.at_most(&what, costs[1][at] / costs[0][at], 1.1, "×");
    }
    let namespaces = Vec::from_iter(members.iter().map(|member| member.tenant.namespace()));
    drop(members);
    for namespace in namespaces {
        eventually("the tenant's namespace is gone", LONG, || {
            ensure!(Cluster::Hub.objects("Namespace").find(&namespace)?.is_none(), "{namespace} is not");
            Ok(())
        });
    }
    machine::settle()
}

/// The median milliseconds of both replicas for one change, less what they use at rest in as long a time.
fn cost(change: &dyn Fn(usize) -> Result<()>, rounds: usize) -> Result<f64> {
    let replicas = Process::replicas(Controller::HUB)?;
    let used = || replicas.iter().map(Process::threads_time).sum::<Result<Duration>>();
    let mut samples = rig::samples::Samples::default();
    for _ in 0..rounds {
        let (before, began) = (used()?, Instant::now());
        for turn in 1..=CHANGES {
            change(turn)?;
            thread::sleep(PAUSE);
        }
        let after = used()?;
        thread::sleep(began.elapsed());
        samples.add((after - before).saturating_sub(used()? - after) / CHANGES as u32);
    }
    Ok(samples.median())
}

impl Member {
    /// A tenant with a node, a Secret and a load balancer that uses both.
    fn join(number: usize, secret: &fairlead_proto::Secret) -> Result<Self> {
        let network = ipnet::IpNet::new(Self::address(number, 0), 31)?;
        let tenant = ScratchTenant::new(&format!("own-{number}"), json!({ "backendCIDRs": [network] }));
        let nowhere = json!({ "spec": { "nodeSelector": { "kubernetes.io/hostname": "nowhere" } } });
        eventually("the hub has made the Proxy", LONG, || tenant.objects("Proxy").patch("default", nowhere.clone()));
        let member = Self { agent: ScriptedAgent::start(&tenant), number, tenant };
        member.agent.put_nodes(member.nodes(0));
        let certificates = vec![member.agent.put(secret.clone())];
        let servers = vec![Server { mode: server::Mode::Https.into(), certificates, ..Server::default() }];
        let https = Listener { backends: Vec::new(), servers, ..model::tcp(443, 30_000) };
        let name = member.agent.put(model::balancer("gateway", [https, model::tcp(80, 30_000)]));
        eventually("the load balancer is accepted", LONG, || member.agent.condition(&name, "Accepted", true));
        Ok(member)
    }

    /// Its one node, at the first or the second of its addresses. No Envoy runs that could dial them.
    fn nodes(&self, which: usize) -> fairlead_proto::NodeSet {
        model::nodes([("node", Self::address(self.number, which))])
    }

    fn address(number: usize, which: usize) -> IpAddr {
        crate::site::Site::node(2 * number + which + 255).1
    }
}
