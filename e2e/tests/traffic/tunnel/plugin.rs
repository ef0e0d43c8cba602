//! `explain` and `top`.

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Echo, Namespace, PATIENCE, Question, Service, eventually, port, status};

use crate::services::answers::{AMPLE, TCP, await_answers, entrances, hold};
use crate::services::exposed::Exposed;

/// No program listens on this port of the echo image.
const CLOSED: u16 = 9999;

#[test]
fn explain_follows_the_tunnel_to_the_pod_and_top_counts_what_passes() {
    let namespace = Namespace::new(Cluster::Edge, "tunnel-explained");
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY));
    let closed = Exposed::new(&namespace, Service::load_balancer("closed").selecting("web").tcp(80, CLOSED));
    namespace.start(Echo::new("web"));
    let probe = web.probe(80).timeout(AMPLE);
    await_answers(probe, TCP, "web");

    for answer in Question::each(&Question::from_both_sides(&namespace, "service/web"), |it| it.reaches("Connector")) {
        assert!(Question::step(&answer, "NodePort").is_null(), "{answer:#}");
    }
    Question::each(&Question::from_both_sides(&namespace, "service/closed"), |it| it.finds("Pods", "PodRefused"));

    let held: Vec<_> = entrances(probe).map(hold).collect();
    let row = |service: &str| {
        let run = Cluster::Hub.fairlead(&["top", "--tenant=edge", "--interval=500ms", "-ojson"]);
        let (report, origin) = (run.json()?, format!("Service/{}/{service}", namespace.name()));
        let row = status::items(&report["loadBalancers"]).find(|row| row["origin"] == origin).cloned();
        row.with_context(|| run.to_string())
    };
    eventually("top has counted each connection once", PATIENCE, || {
        let row = row("web")?;
        ensure!(row["openConnections"] == held.len() && row["total"]["sentBytes"].as_f64() > Some(0.0), "{row}");
        Ok(())
    });
    eventually("top and status show the port whose pods refuse", PATIENCE, || {
        ensure!(closed.probe(80).tcp().is_err());
        let (row, run) = (row("closed")?, Cluster::Edge.fairlead(&["status", "-n", namespace.name()]));
        ensure!(row["total"]["errors"].as_f64() > Some(0.0), "{row}");
        ensure!(run.code == 1 && run.to_string().contains("PodRefused"), "{run}");
        Ok(())
    });
}
