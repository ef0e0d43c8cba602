//! The path of a LoadBalancer, a Route or an Export.

use std::collections::BTreeSet;

use anyhow::Result;
use fairlead_api::{LoadBalancer, Proxy, names};
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, FrontendPath, Kind, Protocol, Reason};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::api::ListParams;

use super::find::{Found, Stored};
use super::{Explainer, decided, proxy};
use crate::cluster::list;
use crate::explain::step::{Health, Stage, Step};
use crate::explain::{backend_path, frontend, overflow};
use crate::output::count;

impl Explainer<'_> {
    pub(super) async fn paths(&mut self, found: &Found) -> Result<Vec<Step>> {
        let (tenant, namespace) = (found.tenant.name_any(), found.tenant.wanted_namespace());
        let mut all = vec![self.agent(&found.tenant)];
        all.extend(self.pause_step(&found.tenant));
        for stored in &found.stored {
            let mut steps = Vec::new();
            let conditions = match stored {
                Stored::Balancer(balancer) => {
                    let (front, spec) = (self.frontend(balancer).await?, &balancer.spec.0);
                    self.notes.extend(
                        spec.origin.iter().map(|it| format!("the LoadBalancer {} is made from {it}", front.name)),
                    );
                    if spec.listeners.iter().any(|listener| !listener.servers.is_empty()) {
                        self.notes.push("explain a route to follow its requests to the pods".into());
                    }
                    steps.extend(frontend::steps(&front, &[]));
                    let backends =
                        spec.listeners.iter().map(|listener| (listener.backend_protocol(), &listener.backends[..]));
                    steps
                        .extend(self.backend_paths(&tenant, Kind::LoadBalancer, &front.name, backends.collect()).await);
                    front.conditions
                }
                Stored::Route(route) => {
                    let (name, spec) = (route.name_any(), &route.spec.0);
                    let conditions = decided(route, route.status.as_ref().map(|status| &status.conditions));
                    steps.push(rules(&name, spec, conditions.is_empty()));
                    for parent in spec.attachments.iter().map(|at| &at.load_balancer).collect::<BTreeSet<_>>() {
                        steps.extend(self.parent(&namespace, parent, spec).await?);
                    }
                    let names = route.status.iter().flat_map(|status| &status.names).map(Into::into);
                    crate::explain::names::add(&mut steps, &names.collect::<Vec<_>>());
                    let backends = spec
                        .destinations
                        .iter()
                        .filter(|it| !it.is_built_in())
                        .map(|it| (Protocol::Tcp, &it.backends[..]));
                    steps.extend(self.backend_paths(&tenant, Kind::Route, &name, backends.collect()).await);
                    conditions
                }
                Stored::Export(export) => {
                    let (status, name) = (export.status.clone().unwrap_or_default(), export.name_any());
                    let importers =
                        if status.importers.is_empty() { "nobody".into() } else { status.importers.join(", ") };
                    steps.push(Step::at(Stage::Export, &name).healthy(format!("it is imported by {importers}")));
                    let target = |port: &fairlead_proto::ExportedPort| {
                        let target = port.node_port.clone().map(Target::NodePort);
                        let target = target.or_else(|| port.tunnel.clone().map(Target::Tunnel));
                        (port.protocol(), [Backend { target, ..Backend::default() }])
                    };
                    let ports: Vec<_> = export.spec.0.ports.iter().map(target).collect();
                    steps.extend(
                        self.backend_paths(
                            &tenant,
                            Kind::Export,
                            &name,
                            ports.iter().map(|(a, b)| (*a, &b[..])).collect(),
                        )
                        .await,
                    );
                    decided(export, Some(&status.conditions))
                }
            };
            frontend::apply(&mut steps, &conditions);
            all.extend(steps);
        }
        // These two stages rest on the hub's word alone, while Kubernetes also vouches for the others.
        for step in all.iter_mut().filter(|step| matches!(step.stage, Stage::Policy | Stage::Proxy)) {
            *step = self.as_current(step.clone());
        }
        Ok(all)
    }

    async fn parent(&self, namespace: &str, name: &str, route: &fairlead_proto::Route) -> Result<Vec<Step>> {
        let Some(balancer) = self.cluster.within::<LoadBalancer>(namespace).get_opt(name).await? else {
            return Ok(frontend::absent());
        };
        let mut front = self.frontend(&balancer).await?;
        front.names.retain(|status| route.relies_on(name, &balancer.spec.0, status));
        let ports: Vec<_> = route.attachments.iter().filter(|at| at.load_balancer == name).map(|at| at.port).collect();
        let mut steps = frontend::steps(&front, &ports);
        frontend::apply_shared(&mut steps, &front.conditions);
        Ok(steps)
    }

    async fn frontend(&self, balancer: &LoadBalancer) -> Result<FrontendPath> {
        let (status, namespace) =
            (balancer.status.clone().unwrap_or_default(), balancer.namespace().unwrap_or_default());
        let ports = status
            .ports
            .iter()
            .filter_map(|it| Some((format!("{}/{}", it.port, it.protocol), it.listener_port?.into())));
        let mut front = FrontendPath {
            name: balancer.name_any(),
            spec: Some(balancer.spec.0.clone()),
            conditions: decided(balancer, Some(&status.conditions)),
            listener_ports: ports.collect(),
            names: status.names.iter().map(Into::into).collect(),
            addresses: status.addresses,
            needs_proxy_header: status.needs_proxy_header,
            proxy: status.proxy.unwrap_or_default(),
            ..FrontendPath::default()
        };
        if let Some(name) = status.front_service
            && let Some(service) = self.cluster.within::<Service>(&*namespace).get_opt(&name).await?
        {
            front.forwarded = service.labels().contains_key(fairlead_api::labels::FORWARDED);
            (front.listed, front.front_service) =
                (self.listed(&namespace, &name).await?, format!("{namespace}/{name}"));
        }
        let Key { namespace: home, name } = Key::parse(&front.proxy);
        let (home, name) = (&*home, &*name);
        if !home.is_empty()
            && let Some(proxy) = self.cluster.within::<Proxy>(home).get_opt(name).await?
        {
            front.external = proxy.spec.external.is_some();
            if home != namespace && !front.external && !front.forwarded {
                front.bridged = Some(self.listed(home, &names::workload(name)).await?);
            }
            (front.envoys_ready, front.envoys_wanted) = proxy::pods(&proxy);
            front.envoys_connected = proxy::connected(&proxy);
            let conditions = decided(&proxy, proxy.status.as_ref().map(|status| &status.conditions));
            let is_gap = |it: &fairlead_proto::Condition| match Reason::parse(&it.reason) {
                Reason::NodeWithoutEnvoy => status.address_pool.is_some(),
                reason => reason == Reason::NodeWithoutForwarder && front.forwarded,
            };
            front.uncovered = conditions.into_iter().find(is_gap);
        }
        Ok(front)
    }

    /// How many ready endpoints a Service's EndpointSlices list, in the family that has the fewest.
    pub(super) async fn listed(&self, namespace: &str, service: &str) -> Result<u32> {
        let selection = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
        let slices = list::<EndpointSlice>(&self.cluster.within(namespace), selection).await?;
        let ready = |family: &EndpointSlice| {
            let endpoints =
                slices.iter().filter(|it| it.address_type == family.address_type).flat_map(|it| &it.endpoints);
            let ready = endpoints.filter(|it| it.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true));
            ready.map(|it| &it.addresses).collect::<BTreeSet<_>>().len()
        };
        Ok(slices.iter().map(ready).min().unwrap_or_default().try_into()?)
    }

    /// The steps from Envoy to the pods. `backends` are shown untried if the hub gives no trace.
    async fn backend_paths(
        &self,
        tenant: &str,
        kind: Kind,
        name: &str,
        backends: Vec<(Protocol, &[Backend])>,
    ) -> Vec<Step> {
        let trace = self.hub.trace(tenant, kind, name, &[]).await;
        match trace.and_then(|it| if it.found { Ok(it) } else { Err("the hub has yet to read it".into()) }) {
            Ok(trace) => {
                let backend_paths: Vec<_> = trace.backends.iter().map(|traced| (traced, None)).collect();
                let more = count(trace.more_backends as usize, "more backend");
                let more = (trace.more_backends > 0)
                    .then(|| Step::at(Stage::Backend, "").unknown(format!("{more} not followed")));
                let backend_paths = backend_path::steps(&backend_paths, trace.frontends.iter().any(|it| it.external));
                overflow::steps(&trace).into_iter().chain(backend_paths).chain(more).collect()
            }
            Err(why) => {
                let untried = |(protocol, backends): (Protocol, &[Backend])| {
                    let node_port = |backend: &Backend| match backend.target.as_ref()? {
                        Target::NodePort(node_port) => Some(node_port.port),
                        Target::Export(_) | Target::Tunnel(_) => None,
                    };
                    let ports: Vec<_> = backends.iter().filter_map(node_port).collect();
                    let by_tunnel = backends.iter().any(|it| matches!(it.target, Some(Target::Tunnel(_))));
                    backend_path::untried(&ports, by_tunnel, protocol, None, &why)
                };
                backends.into_iter().filter(|(_, backends)| !backends.is_empty()).flat_map(untried).collect()
            }
        }
    }

    /// Makes a healthy step unknown while no hub keeps the status behind it current.
    pub(super) fn as_current(&self, step: Step) -> Step {
        match step.health == Health::Healthy && self.hub.step.health != Health::Healthy {
            true => Step { health: Health::Unknown, message: format!("as last reported, {}", step.message), ..step },
            false => step,
        }
    }
}

/// The step of a Route's rules. A backend that the agent cannot resolve shows here, but its cause stays in the tenant.
fn rules(name: &str, route: &fairlead_proto::Route, undecided: bool) -> Step {
    let place = Step::at(Stage::Route, name);
    let failing = route.dead_ends();
    let origin = route.origin.clone().unwrap_or_default();
    let command =
        format!("kubectl fairlead explain {}/{} -n {}", origin.kind.to_lowercase(), origin.name, origin.namespace);
    match failing {
        _ if undecided => place.undecided(),
        0 => place.healthy(format!("it is made from {origin}, and every rule has a backend")),
        _ => place
            .broken(
                Reason::NoDestination,
                format!(
                    "traffic is refused under {} of {origin}, as when a backend is missing",
                    count(failing, "rule")
                ),
            )
            .remedied_by(format!("Only the tenant cluster shows the cause. Run there: {command}")),
    }
}
