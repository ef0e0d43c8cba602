//! `delegate`: each rewrite of a name by a Router's table.

mod snapshot;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use fairlead_api::tenant_cluster::{ACCEPTED, Router, RouterSpec};
use fairlead_dtab::router::Delegation;
use fairlead_dtab::{Name, Outcome, SyntaxError, Tree};
use fairlead_proto::Reason;
use fairlead_proto::names::is_dns_label;
use fairlead_runtime::{Key, conditions};
use serde::Serialize;

use self::snapshot::Snapshot;
use crate::cluster::{Cluster, Side};
use crate::exit::Exit;
use crate::output::{Output, Table, Text, Tone};
use crate::{cluster, exit};

/// A loop makes a hundred rewrites, and a wide table many more.
const STEPS_SHOWN: usize = 40;
const DEEPEST_INDENT: usize = 12;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// The Router.
    #[arg(value_parser = cluster::object_name)]
    router: String,
    /// A name, such as /svc/cart. One with no leading slash follows the Router's dstPrefix.
    #[arg(value_name = "NAME")]
    path: String,
}

#[derive(Serialize)]
struct Report {
    router: String,
    name: String,
    steps: Vec<Step>,
    outcome: &'static str,
    shares: Vec<Portion>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Step {
    depth: usize,
    line: usize,
    rule: String,
    result: String,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

/// One part of a name's requests. With no Service, it is the part that Envoy answers itself.
#[derive(Serialize)]
struct Portion {
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u32>,
    percent: f64,
}

impl Command {
    pub async fn run(self, cluster: &Cluster, output: &Output) -> Result<Exit> {
        cluster.require(Side::Tenant)?;
        let key = Key::new(cluster.namespace()?, &*self.router);
        let router = cluster.within::<Router>(&*key.namespace).get_opt(&self.router).await?.ok_or_else(|| {
            Exit::NotFound.because(format!("there is no Router {key}. `kubectl get routers -A` lists them"))
        })?;
        let status = router.status.unwrap_or_default();
        let refusal = conditions::find(&status.conditions, ACCEPTED).filter(|accepted| accepted.status != "True");
        let mut warnings = Vec::new();
        match (&status.serving, refusal) {
            (None, Some(refusal)) => {
                return Err(Exit::Problem.because(format!("the Router {key} serves no table. {}", refusal.message)));
            }
            (None, None) => warnings.push("No agent has accepted this Router, so its table does not serve yet.".into()),
            (Some(_), Some(refusal)) => warnings.push(format!("This is the table that serves. {}", refusal.message)),
            (Some(serving), None) if *serving != router.spec => {
                warnings.push("This is the table that serves. The agent has not seen the latest edit.".into());
            }
            (Some(_), None) => {}
        }
        // Which Services are left out of a table that is too large depends on all of them.
        let everywhere = refusal.is_some_and(|refusal| refusal.reason == Reason::TooLarge);
        let delegation =
            self.delegate(cluster, &key, status.serving.as_ref().unwrap_or(&router.spec), everywhere).await?;
        if !delegation.identifiable {
            warnings.push(format!("The Router's identifier gives no request the name {}.", delegation.name));
        }
        output.show(&report(&key, &delegation, warnings), |report| lines(report, output.is_wide()))?;
        Ok(Exit::problem_if(!delegation.trace.outcome.reaches_a_service()))
    }

    /// Reads only the namespaces that the name leads into, so that it takes no more permissions than that.
    async fn delegate(&self, cluster: &Cluster, key: &Key, spec: &RouterSpec, everywhere: bool) -> Result<Delegation> {
        let (name, relative) = self.name()?;
        let mut snapshot = Snapshot::default();
        if everywhere {
            read(cluster, None, true, &mut snapshot).await?;
        }
        let mut known = BTreeSet::new();
        loop {
            let delegation = Delegation::of(&snapshot, key, spec, &name, relative).map_err(|refusal| {
                Exit::Problem.because(format!("the Router {key} serves no table. {}", refusal.message))
            })?;
            let unknown = delegation.namespaces().find(|it| is_dns_label(it) && !everywhere && !known.contains(*it));
            let Some(namespace) = unknown.map(String::from) else { return Ok(delegation) };
            read(cluster, Some(&namespace), namespace != *key.namespace, &mut snapshot).await?;
            known.insert(namespace);
        }
    }

    fn name(&self) -> Result<(Name, bool)> {
        let text = self.path.trim();
        let relative = !text.starts_with('/');
        let name = format!("{}{text}", if relative { "/" } else { "" })
            .parse()
            .map_err(|error: SyntaxError| Exit::Usage.because(format!("{text:?} is not a name: {}", error.problem)))?;
        Ok((name, relative))
    }
}

async fn read(cluster: &Cluster, namespace: Option<&str>, grants: bool, into: &mut Snapshot) -> Result<()> {
    match into.read(cluster, namespace, grants).await {
        Err(error) if exit::is_forbidden(&error) => Err(error).context("cannot tell what the name is bound to"),
        other => other,
    }
}

fn report(router: &Key, delegation: &Delegation, warnings: Vec<String>) -> Report {
    let Delegation { name, table, trace, misses, .. } = delegation;
    let steps = trace.steps.iter().enumerate().map(|(index, step)| {
        let (rule, result) = (&table.rules[step.rule], step.result.to_string());
        let is_last = trace.steps.get(index + 1).is_none_or(|next| next.depth <= step.depth);
        let message = (is_last && matches!(step.result, Tree::Path(_)) && step.outcome == Outcome::Negative)
            .then(|| misses.get(&result).cloned().unwrap_or_else(|| format!("No rule or namer binds {result}.")));
        Step {
            depth: step.depth,
            line: rule.line,
            rule: rule.to_string(),
            result,
            outcome: word(&step.outcome),
            message,
        }
    });
    let shares = trace.outcome.clone().into_split().into_iter().map(|(target, fraction)| Portion {
        service: target.as_ref().map(|target| target.service.to_string()),
        port: target.map(|target| target.port),
        percent: (fraction * 1e6).round() / 1e4,
    });
    let (router, name, outcome) = (router.to_string(), name.to_string(), word(&trace.outcome));
    Report { router, name, steps: steps.collect(), outcome, shares: shares.collect(), warnings }
}

fn word(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Bound(_) if outcome.reaches_a_service() => "Bound",
        Outcome::Bound(_) => "Empty",
        Outcome::Negative => "Negative",
        Outcome::Failed => "Failed",
        Outcome::TooDeep => "TooDeep",
    }
}

fn toned(outcome: &str) -> Text {
    let tone = match outcome {
        "Bound" => Tone::Good,
        "Negative" => Tone::Warning,
        _ => Tone::Bad,
    };
    tone.of(outcome)
}

fn lines(report: &Report, wide: bool) -> Vec<Text> {
    let mut lines: Vec<Text> = report.warnings.iter().map(|warning| Tone::Warning.of("warning: ") + warning).collect();
    let shown = &report.steps[..report.steps.len().min(if wide { usize::MAX } else { STEPS_SHOWN })];
    let mut table = Table::new(&["NAME", "OUTCOME", "LINE", "RULE"]);
    table.row([Tone::Strong.of(&report.name), toned(report.outcome)]);
    for Step { depth, line, rule, result, outcome, .. } in shown {
        let name = Text::from("  ".repeat(DEEPEST_INDENT.min(*depth))) + result;
        let rule = Tone::Faint.of(rule).clipped(if wide { usize::MAX } else { 80 });
        table.row([name.clipped(if wide { usize::MAX } else { 80 }), toned(outcome), line.to_string().into(), rule]);
    }
    lines.extend(table.lines());
    if report.steps.len() > shown.len() {
        lines
            .push(Tone::Faint.of(format!("and {} more rewrites; -o wide shows all", report.steps.len() - shown.len())));
    }
    lines.push(Text::default());
    if report.steps.is_empty() && report.outcome == "Negative" {
        lines.push(format!("No rule or namer binds {}.", report.name).into());
    }
    let mut told = BTreeSet::new();
    lines.extend(shown.iter().filter_map(|step| step.message.as_ref()).filter(|it| told.insert(*it)).map(Text::from));
    lines.extend(report.shares.iter().map(|Portion { service, port, percent }| match service.as_ref().zip(*port) {
        Some((service, port)) => {
            Tone::Good.of(format!("{percent}%")) + format!(" go to Service {service}, port {port}")
        }
        None => Tone::Bad.of(format!("{percent}%")) + " reach no Service",
    }));
    lines
}
