//! Explains a tenant's object with only that cluster's credentials. What lies in the hub is asked through the agent.

mod alias;
mod backend;
mod export;
mod gateway;
mod ingress;
mod mirror;
mod problems;
mod route;
mod route_policy;
mod service;
mod users;

use anyhow::Result;
use fairlead_api::tenant_cluster::{COMPANION_OF, GroupKind};
use fairlead_proto::{Origin, Reason, TraceResponse, names};
use serde_json::Value;

use super::controller::Controller;
use super::frontend;
use super::report::{Explanation, Findings};
use super::step::{Health, Stage, Step, blame};
use super::target::{Kind, Target};
use crate::cluster::{Cluster, Side};
use crate::exit::Exit;

/// The hub's trace, or why there is none.
type Trace = Result<TraceResponse, String>;

struct Explainer<'a> {
    cluster: &'a Cluster,
    agent: Controller<'a>,
    notes: Vec<String>,
}

/// Whether a cluster that is a hub too has the object as a tenant's.
pub async fn has(cluster: &Cluster, target: &Target) -> Result<bool> {
    let object = get(cluster, target.kind.resource(), Some(cluster.namespace()?), &target.name).await?;
    Ok(object.is_some_and(|object| label(&object, fairlead_api::labels::MANAGED_BY) != Some(fairlead_api::names::HUB)))
}

pub async fn explain(cluster: &Cluster, target: &Target) -> Result<Explanation> {
    let (Target { kind, name }, namespace) = (target, cluster.namespace()?);
    let mut object = get(cluster, kind.resource(), Some(namespace), name).await?.ok_or_else(|| {
        let what = format!("{} has no {} {name} in the namespace {namespace}", cluster.name, kind.name());
        Exit::NotFound.because(format!("{what}. Check the name, -n and --context"))
    })?;
    let mut explainer = Explainer { cluster, agent: Controller::find(cluster, Side::Tenant).await?, notes: Vec::new() };
    if let Some(name) = label(&object, COMPANION_OF).filter(|_| *kind == Kind::Service)
        && let Some(original) = get(cluster, kind.resource(), Some(namespace), name).await?
    {
        explainer.notes.push(format!("it is a companion, so this is the path of the Service {name}"));
        object = original;
    }
    let path = match kind {
        Kind::Service => explainer.service(&object).await?,
        Kind::Ingress => explainer.ingress(&object).await?,
        Kind::Gateway => explainer.gateway(&object).await?,
        Kind::RoutePolicy => explainer.route_policy(&object).await,
        Kind::Router => explainer.router(&object).await?,
        _ => explainer.route(*kind, &object).await?,
    };
    let mut path = explainer.with_problems(*kind, &object, path).await;
    // A target repeats its policy's problems, so it comes only after they are marked on the policy.
    if *kind == Kind::RoutePolicy {
        path.extend(explainer.targets(&object).await?);
    }
    let Explainer { agent, notes, .. } = explainer;
    let steps = [agent.step].into_iter().chain(path).collect();
    Ok(Findings { tenant: agent.tenant, steps, notes }.about(*kind, Some(namespace), name))
}

impl Explainer<'_> {
    /// Traces what the hub made of an object of this `kind`, namespace and name.
    async fn trace(&self, stored: fairlead_proto::Kind, origin: (&str, &str, &str), ports: &[u32]) -> Trace {
        self.agent.trace("", stored, &stored_name(origin), ports).await
    }

    /// Marks the step that a condition of this cluster's object is about, unless nothing keeps that condition current.
    fn blame(&mut self, steps: &mut Vec<Step>, otherwise: Stage, health: Health, condition: &Value) {
        let (reason, message) = (text(&condition["reason"]), text(&condition["message"]));
        if self.agent.is_broken() {
            self.notes.push(format!("the status last said {reason}: {message}"));
        } else {
            blame(steps, otherwise, health, Reason::parse(reason), message);
        }
    }

    /// The verdict on an object's own fields, where its conditions find no fault.
    fn settings(&self, stage: Stage, name: &str, accepted: Option<&Value>) -> Step {
        let place = Step::at(stage, name);
        match accepted {
            _ if self.agent.is_broken() => place.unknown("its status may be out of date"),
            Some(_) => place.healthy("the agent accepts it"),
            None => place.waiting("the agent has yet to report on this version"),
        }
    }

    /// Whether the agent was started with a flag such as `--ingress` turned off.
    fn is_off(&self, flag: &str) -> bool {
        self.agent.arguments.contains(&format!("{flag}=false"))
    }
}

/// The steps of a traced load balancer up to its listener ports, without its conditions.
fn front(trace: &Trace, shown: &[String], ports: &[u32]) -> Vec<Step> {
    match trace.as_ref().map(|trace| trace.frontends.first()) {
        Ok(Some(found)) => frontend::steps(found, ports),
        Ok(None) => frontend::absent(),
        Err(why) => frontend::unseen(shown, why),
    }
}

/// The hub's conditions on a traced load balancer.
fn verdicts(trace: &Trace) -> &[fairlead_proto::Condition] {
    trace.as_ref().ok().and_then(|trace| trace.frontends.first()).map_or(&[], |found| &found.conditions)
}

fn stored_name((kind, namespace, name): (&str, &str, &str)) -> String {
    names::load_balancer(&Origin { kind: kind.into(), namespace: namespace.into(), name: name.into(), uid: "".into() })
}

/// An object, in whichever version the cluster serves.
async fn get(cluster: &Cluster, kind: GroupKind, namespace: Option<&str>, name: &str) -> Result<Option<Value>> {
    // References are not checked against the rules for names, and these go into a URL.
    if !namespace.into_iter().chain([name]).all(names::is_dns_subdomain) {
        return Ok(None);
    }
    let Some(api) = cluster.discover(kind, namespace).await? else { return Ok(None) };
    Ok(api.get_opt(name).await?.map(serde_json::to_value).transpose()?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// An object's namespace and name.
fn key(object: &Value) -> (&str, &str) {
    (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

/// A condition in a part of `object`'s status, if it is about the present version.
fn condition<'a>(object: &Value, status: &'a Value, kind: &str) -> Option<&'a Value> {
    let current = |it: &Value| it["observedGeneration"].as_i64() >= object["metadata"]["generation"].as_i64();
    items(&status["conditions"]).find(|it| it["type"] == kind && it["status"] != "Unknown" && current(it))
}

fn fails(condition: &&Value) -> bool {
    condition["status"] == "False"
}

/// The addresses in the status of a Service, an Ingress or a Gateway.
fn shown(object: &Value) -> Vec<String> {
    let entries = items(&object["status"]["loadBalancer"]["ingress"]).chain(items(&object["status"]["addresses"]));
    entries
        .flat_map(|entry| ["ip", "hostname", "value"].map(|key| entry[key].as_str()))
        .flatten()
        .map(Into::into)
        .collect()
}
