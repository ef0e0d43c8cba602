//! `status`: the fleet, or one tenant cluster, on one screen with its problems first.

mod hub;
mod live;
mod problem;
mod screen;
mod tenant;

use anyhow::Result;
use fairlead_proto::Reason;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde::Serialize;

use self::live::LiveFindings;
use self::problem::{Problem, Subject};
use crate::cluster::{Cluster, Side};
use crate::exit;
use crate::exit::Exit;
use crate::explain::{Controller, Health};
use crate::output::{Output, Screen};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    choice: crate::tenant::Choice,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// Whether everything was read, and no problem was found.
    healthy: bool,
    problems: Vec<Problem>,
    /// What is held back on purpose, or is under way.
    notices: Vec<Problem>,
    /// What could not be checked, and why.
    unchecked: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hub: Option<Program>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Program>,
    #[serde(flatten)]
    fleet: Option<hub::Fleet>,
    #[serde(flatten)]
    served: Option<tenant::Served>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Program {
    namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(flatten)]
    replicas: Option<Replicas>,
    /// The Tenant that a connected agent is.
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Replicas {
    ready_replicas: i32,
    replicas: i32,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        let mut report = Report::default();
        if cluster.side()? == Side::Hub {
            let only = self.choice.on_hub(cluster).await?;
            let (program, hub) = report.program(cluster, Side::Hub).await?;
            report.hub = Some(program);
            // Reading every Envoy's counts would cost a large fleet too much, so the alerts do that.
            let live = match &only {
                Some(tenant) => LiveFindings::of_hub(&hub, &tenant.name_any(), &mut report).await,
                None => LiveFindings::default(),
            };
            report.fleet = Some(hub::survey(cluster, only, live, &mut report).await?);
        } else {
            self.choice.in_tenant(cluster)?;
            let (program, agent) = report.program(cluster, Side::Tenant).await?;
            let live = LiveFindings::of_tenant(&agent, cluster.chosen_namespace(), &mut report).await;
            report.served =
                Some(tenant::survey(cluster, &program.namespace, &agent.arguments, live, &mut report).await?);
            report.agent = Some(program);
        }
        report.healthy = report.problems.is_empty() && report.unchecked.is_empty();
        output.show(&report, |report| screen::lines(report, (!output.is_wide()).then(Screen::measure)))?;
        Ok(if report.problems.is_empty() && !report.healthy { Exit::Failed } else { Exit::problem_if(!report.healthy) })
    }
}

impl Report {
    /// Checks the hub and the relay, or the agent and the connector, and gives the way to ask it more.
    async fn program<'a>(&mut self, cluster: &'a Cluster, side: Side) -> Result<(Program, Controller<'a>)> {
        let installation = cluster.installation(side).await?;
        let controller = Controller::find(cluster, side).await?;
        let (step, tenant) = (controller.step.clone(), controller.tenant.clone());
        let subject = Subject::new("Deployment", &installation.namespace, side.program());
        let namespace = &installation.namespace;
        if step.health == Health::Broken {
            let remedy = step.remedy.map(|remedy| format!(". {remedy}")).unwrap_or_default();
            self.add(subject.has(step.reason.unwrap_or(Reason::NotRunning), step.message + &remedy));
        } else if let Some(problem) = unready(namespace, side.program(), installation.replicas()) {
            self.add(problem);
        } else if step.health == Health::Unknown {
            self.unchecked.push(format!("{}: {}", side.program(), step.message));
        }
        let tunnel_end = cluster.replicas(namespace, side.tunnel_end()).await?;
        unready(namespace, side.tunnel_end(), tunnel_end).into_iter().for_each(|problem| self.add(problem));
        let replicas = installation.replicas().map(|(ready_replicas, replicas)| Replicas { ready_replicas, replicas });
        let version = installation.version().map(String::from);
        Ok((Program { namespace: installation.namespace, version, replicas, tenant }, controller))
    }

    /// Notes what the hub or the agent could not be asked, unless the report already says that it cannot be asked at all.
    fn miss(&mut self, controller: &Controller, what: &str, why: &str) {
        if controller.step.health == Health::Healthy {
            self.unchecked.push(format!("{what}: {why}"));
        }
    }

    fn add(&mut self, problem: Problem) {
        if problem.is_intended() { self.notices.push(problem) } else { self.problems.push(problem) }
    }

    /// Adds the first of an object's `wanted` conditions that does not hold. Gives its reason, or `Ready`.
    fn judge(&mut self, subject: Subject, conditions: &[Condition], wanted: &[&str]) -> String {
        let Some(problem) = subject.judged_by(conditions, wanted) else { return READY.into() };
        let reason = problem.reason.to_string();
        self.add(problem);
        reason
    }

    /// What was read. The rest of the report still stands if the user may not read this.
    fn permitted<T: Default>(&mut self, what: &str, read: Result<T>) -> Result<T> {
        match read {
            Err(error) if exit::is_forbidden(&error) => {
                self.unchecked.push(format!("{what}: you may not read them"));
                Ok(T::default())
            }
            read => read,
        }
    }
}

/// The problem of a program of which fewer pods are ready than wanted.
fn unready(namespace: &str, program: &str, replicas: Option<(i32, i32)>) -> Option<Problem> {
    let (ready, wanted) = replicas.filter(|(ready, wanted)| ready < wanted)?;
    let pods = format!("kubectl get pods -n {namespace} -l app.kubernetes.io/name={program}");
    let message = format!("{ready} of {wanted} replicas are ready: see `{pods}`");
    Some(Subject::new("Deployment", namespace, program).has(Reason::ReplicasNotReady, message))
}

const READY: &str = "Ready";

/// How many of some objects are ready.
#[derive(Clone, Copy, Default, Serialize)]
struct Tally {
    ready: usize,
    total: usize,
}

impl Tally {
    fn count(&mut self, state: &str) {
        self.ready += usize::from(state == READY);
        self.total += 1;
    }
}
