//! A route of Gateway API: its parents, their load balancers, and its backends.

use anyhow::Result;
use fairlead_api::tenant_cluster::{
    ACCEPTED, GATEWAY_API, GATEWAY_CONTROLLER, PARTIALLY_INVALID, RESOLVED_REFS, has_remarks,
};
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::{DestinationName, Kind as Stored, Protocol, Reason};
use serde_json::{Value, json};

use super::backend::{Resolved, permitted};
use super::{Explainer, Trace, backend, condition, fails, front, get, items, key, shown, stored_name, text, verdicts};
use crate::explain::frontend;
use crate::explain::step::{Health, Stage, Step};
use crate::explain::target::Kind;
use crate::output::count;

struct Parent {
    gateway: Value,
    /// The listeners that the route may use, and their ports.
    listeners: Vec<Step>,
    ports: Vec<u32>,
}

impl Explainer<'_> {
    pub(super) async fn route(&mut self, kind: Kind, route: &Value) -> Result<Vec<Step>> {
        let (namespace, name) = key(route);
        let title = format!("{}/{name}", kind.name());
        let entries: Vec<_> =
            items(&route["status"]["parents"]).filter(|it| it["controllerName"] == GATEWAY_CONTROLLER).collect();
        // A default Gateway shows only in the status.
        let references = items(&route["spec"]["parentRefs"]).chain(entries.iter().map(|entry| &entry["parentRef"]));
        let (mut steps, mut parents, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for reference in references {
            if !seen.contains(&reference) {
                seen.push(reference);
                match self.parent(kind, namespace, reference).await? {
                    Ok(parent) => parents.push(parent),
                    Err(step) => steps.push(*step),
                }
            }
        }
        if seen.is_empty() {
            let remedy = "Name a Gateway in parentRefs, or ask for default Gateways and see the route's Events.";
            return Ok(vec![
                Step::at(Stage::Route, title).broken(Reason::NoParent, "it has no parent").remedied_by(remedy),
            ]);
        }
        if !parents.is_empty() {
            // Another controller's Gateway is no fault of a route that has one of ours too.
            steps.retain(|step| step.reason != Some(Reason::NotServed));
            let accepted = entries.iter().find_map(|entry| condition(route, entry, ACCEPTED));
            steps.push(self.settings(Stage::Route, &title, accepted));
        } else if steps.iter().all(|step| step.health == Health::Broken) {
            return Ok(steps);
        }

        let protocol = if kind == Kind::UdpRoute { Protocol::Udp } else { Protocol::Tcp };
        let mut backends = self.backend_refs(route, protocol).await?;
        let mut dead_ends = 0;
        let path = match kind {
            Kind::TcpRoute | Kind::UdpRoute => self.through_listeners(&parents, &backends).await,
            _ => {
                let trace = self.trace(Stored::Route, (kind.name(), namespace, name), &[]).await;
                dead_ends = trace.iter().flat_map(|trace| &trace.route).map(|route| route.dead_ends()).sum();
                backends.extend(self.destinations(&trace, &backends).await?);
                self.through_servers(&parents, &backends, &trace).await
            }
        };
        steps.extend(path);
        for entry in entries {
            let [accepted, resolved, partly] =
                [ACCEPTED, RESOLVED_REFS, PARTIALLY_INVALID].map(|it| condition(route, entry, it));
            if let Some(fault) = accepted.filter(|it| has_remarks(text(&it["message"]))) {
                let health =
                    if fault["reason"] == Reason::Accepted.as_str() { Health::Degraded } else { Health::Broken };
                self.blame(&mut steps, Stage::Route, health, fault);
            }
            partly.into_iter().for_each(|fault| self.blame(&mut steps, Stage::Route, Health::Broken, fault));
            resolved
                .into_iter()
                .filter(fails)
                .for_each(|it| self.blame(&mut steps, Stage::Backend, Health::Broken, it));
        }
        if dead_ends > 0 && steps.iter().all(|step| step.health != Health::Broken) {
            let message = format!("traffic is refused under {}, for want of a backend", count(dead_ends, "rule"));
            let remedy = "Give each rule a redirect, or a backendRef with a weight above 0. See the route's Events.";
            steps.push(Step::at(Stage::Backend, "").broken(Reason::NoDestination, message).remedied_by(remedy));
        }
        Ok(steps)
    }

    /// The path of a kind of route that the hub stores as a Route.
    async fn through_servers(&mut self, parents: &[Parent], backends: &[Resolved], trace: &Trace) -> Vec<Step> {
        let mut steps = Vec::new();
        for parent in parents {
            let origin = ("Gateway", key(&parent.gateway).0, key(&parent.gateway).1);
            let mut own = trace.clone();
            own.iter_mut().for_each(|own| own.frontends.retain(|found| found.name == stored_name(origin)));
            if own.as_ref().is_ok_and(|own| own.frontends.is_empty()) {
                own = self.trace(Stored::LoadBalancer, origin, &parent.ports).await;
            }
            steps.extend(self.up_to_envoy(parent, &own));
        }
        trace.iter().for_each(|trace| crate::explain::names::add(&mut steps, &trace.names));
        if trace.as_ref().is_ok_and(|trace| !trace.found) {
            steps.push(Step::at(Stage::Backend, "").waiting("the hub does not have this route"));
        }
        steps.extend(backend::steps(backends, trace));
        frontend::apply(&mut steps, trace.as_ref().map_or(&[], |trace| &trace.conditions));
        steps
    }

    /// The path of a TCPRoute or UDPRoute, whose backends are those of its Gateway's own listeners.
    async fn through_listeners(&mut self, parents: &[Parent], backends: &[Resolved]) -> Vec<Step> {
        let mut steps = Vec::new();
        for parent in parents {
            let (namespace, name) = key(&parent.gateway);
            let mut trace = self.trace(Stored::LoadBalancer, ("Gateway", namespace, name), &parent.ports).await;
            if let Ok(trace) = &mut trace {
                let own = trace
                    .backends
                    .iter()
                    .filter(|traced| backends.iter().flatten().any(|backend| backend.carries(traced)));
                let sources: Vec<_> = own.map(|traced| traced.source.clone()).collect();
                trace.backends.retain(|traced| sources.contains(&traced.source));
            }
            steps.extend(self.up_to_envoy(parent, &trace));
            steps.extend(backend::steps(backends, &trace));
        }
        steps
    }

    fn up_to_envoy(&mut self, parent: &Parent, trace: &Trace) -> Vec<Step> {
        let mut steps = parent.listeners.clone();
        steps.extend(front(trace, &shown(&parent.gateway), &parent.ports));
        frontend::apply_shared(&mut steps, verdicts(trace));
        self.blame_gateway(&mut steps, &parent.gateway);
        steps
    }

    async fn parent(&self, kind: Kind, namespace: &str, reference: &Value) -> Result<Result<Parent, Box<Step>>> {
        let owner = match self.referent(namespace, reference).await? {
            Ok(owner) => owner,
            Err(step) => return Ok(Err(step)),
        };
        let gateway = match owner["spec"].get("parentRef") {
            None => Ok(owner.clone()),
            Some(gateway) => self.referent(key(&owner).0, gateway).await?,
        };
        let gateway = match gateway {
            Ok(gateway) => gateway,
            Err(step) => return Ok(Err(step)),
        };
        if let Some(step) = self.unserved(&gateway).await? {
            return Ok(Err(step.into()));
        }

        let protocols: &[&str] = match kind {
            Kind::TlsRoute => &["TLS"],
            Kind::TcpRoute => &["TCP"],
            Kind::UdpRoute => &["UDP"],
            _ => &["HTTP", "HTTPS"],
        };
        let fits = |listener: &&Value| {
            let agrees = |theirs: &str, ours: &str| reference.get(ours).is_none_or(|it| *it == listener[theirs]);
            protocols.contains(&text(&listener["protocol"])) && agrees("name", "sectionName") && agrees("port", "port")
        };
        let usable = items(&owner["spec"]["listeners"]).filter(fits);
        let statuses =
            items(&owner["status"]["listeners"]).filter(|it| usable.clone().any(|one| one["name"] == it["name"]));
        let mut listeners: Vec<_> = statuses.map(|status| self.listener(&owner, status)).collect();
        // The route's own status says whether it is attached.
        listeners.retain(|step| step.reason != Some(Reason::NoRoutes));
        if listeners.iter().any(|step| step.health == Health::Healthy) {
            listeners.iter_mut().for_each(|step| step.health = step.health.min(Health::Degraded));
        }
        listeners.extend(self.certificates(&owner, &usable.clone().collect::<Vec<_>>()).await);
        let ports = usable.filter_map(|listener| listener["port"].as_u64()?.try_into().ok()).collect();
        Ok(Ok(Parent { gateway, listeners, ports }))
    }

    /// The Gateway or ListenerSet that a reference names.
    async fn referent(&self, namespace: &str, reference: &Value) -> Result<Result<Value, Box<Step>>> {
        let (namespace, name) = (reference["namespace"].as_str().unwrap_or(namespace), text(&reference["name"]));
        let kind = reference["kind"].as_str().unwrap_or("Gateway");
        let place = Step::at(Stage::Listener, name);
        let remedy = "Correct the parentRef, or create the Gateway.";
        let resource = match kind {
            "Gateway" => Kind::Gateway.resource(),
            "ListenerSet" => (GATEWAY_API, "ListenerSet"),
            _ => {
                let step = place.broken(Reason::NotServed, format!("Fairlead serves no parent of the kind {kind}"));
                return Ok(Err(step.remedied_by(remedy).into()));
            }
        };
        Ok(match permitted(get(self.cluster, resource, Some(namespace), name).await)? {
            Some(Some(found)) => Ok(found),
            Some(None) => Err(place
                .broken(Reason::NoParent, format!("there is no {kind} {namespace}/{name}"))
                .remedied_by(remedy)
                .into()),
            None => Err(place.unknown(format!("you may not read the {kind} {namespace}/{name}")).into()),
        })
    }

    async fn backend_refs(&self, route: &Value, protocol: Protocol) -> Result<Vec<Resolved>> {
        let references = items(&route["spec"]["rules"]).flat_map(|rule| items(&rule["backendRefs"]));
        let services =
            references.filter(|it| it["weight"] != 0 && it["kind"].as_str().is_none_or(|kind| kind == "Service"));
        let mut backends = Vec::new();
        for reference in services {
            let service = (reference["namespace"].as_str().unwrap_or(key(route).0), text(&reference["name"]));
            backends.push(self.backend(service, &reference["port"], protocol).await?);
        }
        Ok(backends)
    }

    /// The Services of a trace that no backendRef names, such as those that a Router binds.
    async fn destinations(&self, trace: &Trace, known: &[Resolved]) -> Result<Vec<Resolved>> {
        let mut backends = Vec::new();
        let backend_paths = trace.iter().flat_map(|trace| &trace.backends);
        for traced in backend_paths
            .filter(|traced| traced.export.is_none() && !known.iter().flatten().any(|known| known.carries(traced)))
        {
            // No Service stands behind a destination in Fairlead's own namespace, so only the trace can judge it.
            let named = DestinationName::parse(&traced.source).filter(|name| name.namespace != OWN_NAMESPACE);
            if let Some(DestinationName { namespace, service, port, .. }) = named {
                backends
                    .push(self.backend((&namespace, &service), &json!(port.parse::<u16>().ok()), Protocol::Tcp).await?);
            }
        }
        Ok(backends)
    }
}
