//! What the plugin and the metrics say agrees with what requests get.
//!
//! Each row of a table is one object, healthy or broken in one way. All rows are set up at once. Then each gets real
//! requests, and `explain`, `status` and the metrics must call it broken exactly if those fail.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod gateways;
mod ingresses;

use std::net::IpAddr;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Controller, Echo, Namespace, PATIENCE, Probe, Question, Service, Web, eventually, lab, monitoring, port,
    status,
};
use serde_json::Value;

/// An agent passes on this many traces at once.
const AT_ONCE: usize = 2;
/// Each new connection may reach another Envoy.
const REQUESTS: usize = 4;
/// A request that reaches no backend gets its 503 after 16 retries, whose pauses alone can add up to 5.6 s.
const ALL_RETRIES: Duration = Duration::from_secs(15);

struct Row<'a> {
    namespace: &'a Namespace,
    kind: &'static str,
    name: &'static str,
    /// A client of the object, or `None` if it has no address to send to.
    client: Option<Web>,
    verdict: Verdict,
}

enum Verdict {
    Healthy,
    /// Requests are served, and the plugin remarks on something with this reason.
    Caution(&'static str),
    Broken {
        /// What a request gets: a status, or words of the error. Empty: any failure.
        gets: &'static str,
        step: &'static str,
        reason: &'static str,
        /// Words that the cause must have, in `explain` and in `status`.
        says: &'static str,
    },
}

const fn broken(gets: &'static str, step: &'static str, reason: &'static str, says: &'static str) -> Verdict {
    Verdict::Broken { gets, step, reason, says }
}

/// A namespace with the Service `web`, whose pod answers with the namespace's name, and `idle`, which has no pod.
fn stage(cluster: Cluster, label: &str) -> Namespace {
    let namespace = Namespace::new(cluster, label);
    namespace.apply(Echo::new("web").answering(namespace.name()));
    for service in ["web", "idle"] {
        namespace.apply(Service::cluster_ip(service).tcp(80, port::HTTP));
    }
    namespace
}

/// A client of a route, which waits for Envoy's own answer.
fn route_client(address: IpAddr, port: u16, host: &str) -> Web {
    Probe::to(address, port).timeout(ALL_RETRIES).web(host)
}

fn check(rows: &[Row]) {
    thread::scope(|scope| {
        for share in rows.chunks(rows.len().div_ceil(AT_ONCE)) {
            scope.spawn(move || {
                let mut pending: Vec<_> = share.iter().collect();
                eventually("explain agrees with the requests", 2 * PATIENCE, || {
                    let mut causes = Vec::new();
                    pending.retain(|row| {
                        let cause = row.send().and_then(|()| row.explained()).err();
                        cause.map(|cause| causes.push(format!("{}: {cause:#}", row.title()))).is_some()
                    });
                    ensure!(causes.is_empty(), "{}", causes.join("\n"));
                    Ok(())
                });
            });
        }
    });
    for same in rows.chunk_by(|one, next| one.namespace.name() == next.namespace.name()) {
        eventually("status agrees with the requests", PATIENCE, || {
            let namespace = same[0].namespace;
            let run = namespace.cluster().fairlead(&["status", "-n", namespace.name(), "-ojson"]);
            let is_broken = |row: &Row| matches!(row.verdict, Verdict::Broken { .. });
            ensure!(run.code == i32::from(same.iter().any(is_broken)), "{run}");
            same.iter().try_for_each(|row| row.listed(&run.json()?).with_context(|| format!("{}: {run}", row.title())))
        });
    }
    eventually("the metrics count each failure", PATIENCE, || counted(rows));
}

impl Row<'_> {
    fn title(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    /// Fails unless every request gets what the row says.
    fn send(&self) -> Result<()> {
        // A node sends few refusals each second, so a request to a backend with no pod may wait for its timeout.
        let may_hang = matches!(self.verdict, Verdict::Broken { gets: "", .. });
        for _ in 0..if may_hang { 1 } else { REQUESTS } {
            let got = match self.client.as_ref().context("no address").and_then(|client| client.send("/")) {
                Ok(answer) if answer.echo().is_ok_and(|echo| echo["name"] == self.namespace.name()) => None,
                Ok(answer) => Some(format!("status {}", answer.status)),
                Err(error) => Some(format!("{error:#}")),
            };
            match (&self.verdict, &got) {
                (Verdict::Broken { gets, .. }, got) => {
                    ensure!(got.iter().any(|it| it.contains(gets)), "it got {got:?}")
                }
                (_, got) => ensure!(got.is_none(), "it got {got:?}"),
            }
        }
        Ok(())
    }

    fn explained(&self) -> Result<()> {
        let question = Question::to(self.namespace.cluster(), &[&self.title(), "-n", self.namespace.name()]);
        let run = question.ask(&["-ojson"]);
        let answer = run.json()?;
        let agrees = match self.verdict {
            Verdict::Healthy => run.code == 0 && Question::step(&answer, "Pods")["health"] == "Healthy",
            Verdict::Caution(reason) => {
                run.code == 0 && status::items(&answer["steps"]).any(|it| it["reason"] == reason)
            }
            Verdict::Broken { step, reason, says, .. } => {
                let first = &answer["firstBroken"];
                run.code == 1 && first["step"] == step && first["reason"] == reason && has(first, says)
            }
        };
        ensure!(agrees, "{run}");
        Ok(())
    }

    fn listed(&self, report: &Value) -> Result<()> {
        let own = |list: &str| {
            let all = status::items(&report[list]).filter(|it| it["kind"] == self.kind && it["name"] == self.name);
            all.cloned().collect::<Vec<_>>()
        };
        let (problems, objects) = (own("problems"), own("objects"));
        let is_ready = objects.first().context("it is not listed")?["state"] == "Ready";
        ensure!(match self.verdict {
            Verdict::Healthy => is_ready && problems.is_empty(),
            Verdict::Caution(reason) => is_ready && own("notices").iter().any(|it| it["reason"] == reason),
            Verdict::Broken { reason, says, .. } => {
                !is_ready && problems.iter().any(|it| it["reason"] == reason && has(it, says))
            }
        });
        Ok(())
    }
}

/// A step has its object in its name, and a problem has that in its message.
fn has(finding: &Value, words: &str) -> bool {
    ["name", "message"].iter().any(|field| finding[field].as_str().is_some_and(|text| text.contains(words)))
}

/// Other tests add to the agent's figures, so each is a lower bound. Only Envoy knows of failed and refused connections.
fn counted(rows: &[Row]) -> Result<()> {
    let scraped = agents_metrics(rows[0].namespace.cluster())?;
    let reason_of = |row: &Row| if let Verdict::Broken { reason, .. } = row.verdict { Some(reason) } else { None };
    for row in rows {
        match reason_of(row) {
            None => {}
            Some("BackendTLSFailed" | "NodePortRefused") => {
                let origin = format!("origin=\"Backend/{}/{}", row.namespace.name(), row.name);
                let failures =
                    sum(&envoys_metrics(row.namespace.cluster())?, "envoy_cluster_upstream_cx_connect_fail", &origin);
                ensure!(failures > 0.0, "no Envoy counts a failure for {origin}");
            }
            Some("LimitReached") => {
                let origin = format!("origin=\"{}/{}/{}\"", row.kind, row.namespace.name(), row.name);
                let scraped = envoys_metrics(row.namespace.cluster())?;
                let refusals = ["listener_downstream", "cluster_upstream"]
                    .map(|at| sum(&scraped, &format!("envoy_{at}_cx_overflow"), &origin));
                ensure!(refusals != [0.0; 2], "no Envoy counts a refusal for {origin}");
            }
            Some(reason) => {
                let labels = format!("kind=\"{}\",reason=\"{reason}\"", row.kind);
                let alike = rows.iter().filter(|it| it.kind == row.kind && reason_of(it) == Some(reason)).count();
                let found = sum(&scraped, "fairlead_agent_failing_objects", &labels);
                ensure!(found >= alike as f64, "the agent counts {found} of {alike} with {labels}");
            }
        }
    }
    Ok(())
}

fn agents_metrics(tenant: Cluster) -> Result<String> {
    let agent = Controller::agent(tenant);
    agent.pods()?.iter().map(|pod| monitoring::scrape(agent, pod)).collect()
}

fn envoys_metrics(tenant: Cluster) -> Result<String> {
    let home = if tenant == Cluster::West { Controller::NAMESPACE.into() } else { format!("tenant-{tenant}") };
    let scrape = |pod: &Value| {
        let address = pod["status"]["podIP"].as_str().context("an Envoy has no address")?.parse()?;
        let web = Probe::to(address, 8002).timeout(PATIENCE).web("envoy");
        Ok(lab::on_host(Cluster::Hub.nodes()[0], || web.expect("/stats/prometheus", 200))?.body)
    };
    let proxy = if tenant == Cluster::West { "shared" } else { "default" };
    Cluster::Hub
        .objects("Pod")
        .within(&home)
        .labelled(&format!("fairlead.dev/proxy={proxy}"))?
        .iter()
        .map(scrape)
        .collect()
}

fn sum(scraped: &str, metric: &str, labels: &str) -> f64 {
    let series = scraped.lines().filter(|line| line.split('{').next() == Some(metric) && line.contains(labels));
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
