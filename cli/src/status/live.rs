//! What no status shows: the problems that the agent knows of, and the traffic that Envoy refuses or cannot deliver.

use std::collections::BTreeMap;

use fairlead_proto::{Reason, Scope};

use super::{Problem, Report, Subject};
use crate::explain::{Controller, Health, Step, backend_path, overflow};
use crate::output::count;

/// The findings that no row of the report has taken yet, by their object.
#[derive(Default)]
pub struct LiveFindings {
    known: BTreeMap<Subject, Vec<fairlead_proto::Problem>>,
    unreachable: BTreeMap<Subject, Problem>,
    /// Whether the agent has listed its problems. Without them, nothing says whether an Ingress is served.
    pub is_complete: bool,
}

impl LiveFindings {
    /// Asks a tenant's agent about the objects of one namespace, or of all.
    pub async fn of_tenant(agent: &Controller<'_>, namespace: Option<&str>, report: &mut Report) -> Self {
        let scope = Scope { namespace: namespace.unwrap_or_default().into(), ..Scope::default() };
        let mut live = Self::default();
        match agent.problems(scope.clone()).await {
            Ok(problems) => {
                if problems.more > 0 {
                    let more = count(problems.more as usize, "more problem");
                    report.unchecked.push(format!("{more} that the agent knows of: choose a namespace with -n"));
                }
                live.is_complete = problems.more == 0;
                // The report has the imports' problems from their own status.
                for problem in problems.listed.into_iter().filter(|problem| problem.kind != "ConfigMap") {
                    let subject = Subject::new(&problem.kind, &problem.namespace, &problem.name);
                    live.known.entry(subject).or_default().push(problem);
                }
            }
            Err(why) => report.miss(agent, "the problems that the agent knows of", &why),
        }
        live.trace(agent, "", scope, report).await;
        live
    }

    /// Asks the hub about one tenant's backends.
    pub async fn of_hub(hub: &Controller<'_>, tenant: &str, report: &mut Report) -> Self {
        let mut live = Self::default();
        live.trace(hub, tenant, Scope::default(), report).await;
        live
    }

    /// Adds what a trace finds. `tenant` is empty in the tenant's own cluster.
    async fn trace(&mut self, controller: &Controller<'_>, tenant: &str, scope: Scope, report: &mut Report) {
        const WHAT: &str = "whether Envoy reaches the backends";
        let trace = match controller.failing(tenant, scope.clone()).await {
            Ok(trace) => trace,
            Err(why) => return report.miss(controller, WHAT, &why),
        };
        if !trace.counted {
            report.unchecked.push(format!("{WHAT}: the hub has not read Envoy's counts. Try again"));
        } else if trace.more_backends > 0 {
            report.unchecked.push(format!(
                "{} that Envoy has failed to reach",
                count(trace.more_backends as usize, "more backend")
            ));
        }
        // The operator sees this on the Proxy.
        if let Some(gap) = trace.uncovered.filter(|_| tenant.is_empty()) {
            let message = format!("{} The operator of the hub does that.", gap.message);
            report.add(Subject::new("Tenant", "", &trace.tenant).has(Reason::parse(&gap.reason), message));
        }
        for refusals in &trace.overflows {
            let subject = match &refusals.origin {
                None => Subject::new("Tenant", "", &trace.tenant),
                // A load balancer that the objects of several namespaces share concerns each of them.
                Some(it)
                    if !scope.namespace.is_empty()
                        && it.namespace != scope.namespace
                        && !["Ingresses", "IngressClass"].contains(&&*it.kind) =>
                {
                    continue;
                }
                Some(it) => Subject { tenant: tenant.into(), ..Subject::new(&it.kind, &it.namespace, &it.name) },
            };
            let step = overflow::step(refusals);
            self.unreachable.insert(subject.clone(), subject.has(Reason::LimitReached, step.message));
        }
        for traced in &trace.backends {
            let steps = backend_path::steps(&[(traced, None)], false);
            let broken = steps.into_iter().find(|step| step.health == Health::Broken);
            let Some(Step { reason: Some(reason), message, .. }) = broken else { continue };
            let message = format!("{}: {message}", traced.source);
            for user in &traced.users {
                let subject =
                    Subject { tenant: tenant.into(), ..Subject::new(&user.kind, &user.namespace, &user.name) };
                self.unreachable.entry(subject.clone()).or_insert_with(|| subject.has(reason.clone(), &message));
            }
        }
    }

    /// Reports all that is wrong with an object, starting with what its status `shows`. Gives the first reason.
    pub fn judge(&mut self, subject: &Subject, shows: Option<Problem>, report: &mut Report) -> Option<String> {
        let shown = shows.as_ref().map(|problem| problem.reason.clone());
        let is_news = |it: &fairlead_proto::Problem| {
            shown.as_ref().is_none_or(|shown| it.reason != *shown && it.reason != Reason::NoDestination)
        };
        let mut failures = Vec::from_iter(shows);
        for known in self.known.remove(subject).into_iter().flatten().filter(is_news) {
            let list = if known.fails { &mut failures } else { &mut report.notices };
            list.push(subject.clone().has(Reason::parse(&known.reason), known.message));
        }
        // A known cause says more than the failed connects that follow from it.
        let unreachable = self.unreachable.remove(subject);
        failures.extend(unreachable.filter(|_| failures.is_empty()));
        if failures.len() > 1 {
            failures.retain(|failure| failure.reason != Reason::Pending);
        }
        let first = failures.first().map(|failure| failure.reason.to_string());
        failures.into_iter().for_each(|failure| report.add(failure));
        first
    }

    /// The objects that have findings and have not been judged, such as those that name a misspelt class.
    pub fn remaining(&self) -> Vec<Subject> {
        self.known.keys().chain(self.unreachable.keys()).cloned().collect()
    }
}
