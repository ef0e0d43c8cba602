//! The Services that traffic ends at: the ways to them and their pods, joined with the backend paths of a trace.

use anyhow::Result;
use fairlead_api::tenant_cluster::{
    COMPANION_OF, MIRROR_OF, ORIGIN_NAME, ORIGIN_NAMESPACE, PublishedService, PublishedServiceSpec, SLICE_SERVICE,
    carried_port,
};
use fairlead_proto::{BackendPath, ExportRef, Port, Protocol, Reason, Tunnel, names};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::Value;

use super::{Explainer, Trace, alias, get};
use crate::cluster::list;
use crate::exit;
use crate::explain::backend_path::Pods;
use crate::explain::step::{Stage, Step};
use crate::explain::target::Kind;
use crate::explain::{backend_path, overflow};
use crate::output::count;

/// A Service, with what else belongs to it. A part that may not be read is left out.
pub struct ServiceObjects {
    service: Service,
    companions: Vec<Service>,
    /// What the connectors may dial of the Service.
    published: Option<PublishedServiceSpec>,
    pub slices: Option<Vec<EndpointSlice>>,
}

pub struct Backend {
    protocol: Protocol,
    /// The port's NodePorts, on the Service and on its companions.
    node_ports: Vec<u32>,
    /// The port as the tunnel names it.
    tunnel: Tunnel,
    /// Whether the connectors are known to have been told of the port.
    is_published: bool,
    /// The export that the port stands for, if the Service is a mirror.
    export: Option<ExportRef>,
    pub pods: Option<Pods>,
}

/// A backend, or the step that says why there is none.
pub type Resolved = Result<Backend, Box<Step>>;

impl ServiceObjects {
    /// The Service's TCP and UDP ports.
    pub fn backends(&self) -> Vec<Resolved> {
        let carried = ports(&self.service).filter_map(carried_port);
        carried.map(|port| Ok(self.backend(port.number.into(), port.protocol))).collect()
    }

    /// Whether Envoy may reach the Service for some route, by a companion or by the tunnel.
    pub fn is_reached(&self) -> bool {
        !self.companions.is_empty() || self.published.is_some()
    }

    fn backend(&self, number: i32, protocol: Protocol) -> Backend {
        let port = Port { number: number.try_into().unwrap_or_default(), protocol };
        let is_it = |listed: &&ServicePort| carried_port(listed) == Some(port);
        let same = [&self.service].into_iter().chain(&self.companions).flat_map(ports).filter(is_it);
        let label = |key: &str| self.service.labels().get(key).cloned();
        let export = label(MIRROR_OF).map(|exporter| ExportRef {
            exporter,
            namespace: label(ORIGIN_NAMESPACE).unwrap_or_default(),
            name: label(ORIGIN_NAME).unwrap_or_default(),
            port: port.number.into(),
        });
        let is_outside = self.service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("ExternalName"));
        let listed = ports(&self.service).find(is_it).filter(|_| export.is_none() && !is_outside);
        let (namespace, service) = (self.service.namespace().unwrap_or_default(), self.service.name_any());
        Backend {
            protocol,
            node_ports: same.filter_map(|port| port.node_port).map(i32::unsigned_abs).collect(),
            tunnel: Tunnel { namespace, service, port: port.number.into() },
            is_published: self.published.as_ref().is_some_and(|published| published.port(port).is_some()),
            pods: listed.zip(self.slices.as_deref()).map(|(listed, slices)| self.pods(listed, slices)),
            export,
        }
    }

    fn pods(&self, port: &ServicePort, slices: &[EndpointSlice]) -> Pods {
        let name = port.name.as_deref().unwrap_or_default();
        let has_port = |slice: &&EndpointSlice| {
            slice.ports.iter().flatten().any(|port| port.name.as_deref().unwrap_or_default() == name)
        };
        // A pod with two addresses is in the slices of both families.
        let counts = |family: &str| {
            let slices = slices.iter().filter(has_port).filter(|slice| slice.address_type == family);
            let endpoints: Vec<_> = slices.flat_map(|slice| &slice.endpoints).collect();
            let ready = endpoints.iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true));
            (ready.count(), endpoints.len())
        };
        let (ready, all) = counts("IPv4").max(counts("IPv6"));
        let selector = self.service.spec.iter().flat_map(|spec| spec.selector.iter().flatten());
        let selector = selector.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
        Pods {
            service: format!("{}/{}", self.service.namespace().unwrap_or_default(), self.service.name_any()),
            ready,
            all,
            selector: Some(selector).filter(|selector| !selector.is_empty()),
        }
    }
}

impl Backend {
    pub fn carries(&self, traced: &BackendPath) -> bool {
        self.protocol == traced.protocol()
            && match (&traced.export, &traced.tunnel) {
                (Some(_), _) => self.export == traced.export,
                (None, Some(tunnel)) => tunnel.service.as_ref() == Some(&self.tunnel),
                (None, None) => self.node_ports.contains(&traced.node_port),
            }
    }
}

impl Explainer<'_> {
    pub(super) async fn objects(&self, service: &Value) -> Result<ServiceObjects> {
        let service: Service = serde_json::from_value(service.clone())?;
        let (namespace, name) = (service.namespace(), service.name_any());
        let with = |label: &str| ListParams::default().labels(&format!("{label}={name}"));
        let companions = permitted(list(&self.cluster.within(namespace.as_deref()), with(COMPANION_OF)).await)?;
        let slices = list(&self.cluster.within(namespace.as_deref()), with(SLICE_SERVICE)).await;
        let published = self.published(&namespace.unwrap_or_default(), &name).await?;
        Ok(ServiceObjects {
            service,
            companions: companions.unwrap_or_default(),
            published,
            slices: permitted(slices)?,
        })
    }

    /// The PublishedService of a Service, if there is one that the user may read.
    async fn published(&self, namespace: &str, name: &str) -> Result<Option<PublishedServiceSpec>> {
        if self.agent.namespace.is_empty() {
            return Ok(None);
        }
        let all = self.cluster.within::<PublishedService>(self.agent.namespace.as_str());
        match all.get(&names::pod_set(namespace, name)).await.map_err(anyhow::Error::from) {
            // An older agent's cluster lacks the kind, and answers with 404 too.
            Err(error) if exit::status_code(&error) == Some(404) => Ok(None),
            read => Ok(permitted(read)?.map(|published| published.spec)),
        }
    }

    /// Follows a reference to a port, which is a number or a name, through any aliases.
    pub(super) async fn backend(
        &self,
        (namespace, name): (&str, &str),
        port: &Value,
        protocol: Protocol,
    ) -> Result<Resolved> {
        let place = Step::at(Stage::Backend, format!("{namespace}/{name}"));
        let missing = |message: String| Ok(Err(place.broken(Reason::BackendNotFound, message).into()));
        let (mut key, mut wanted) = ((namespace.to_owned(), name.to_owned()), vec![port.clone()]);
        for aliases in 0..=alias::MOST {
            let lead =
                if aliases == 0 { String::new() } else { format!("it is an alias of {}/{}, and ", key.0, key.1) };
            let service = match permitted(get(self.cluster, Kind::Service.resource(), Some(&key.0), &key.1).await)? {
                None => return Ok(Err(place.unknown(format!("{lead}you may not read this Service")).into())),
                Some(None) => return missing(format!("{lead}there is no such Service")),
                Some(Some(service)) => service,
            };
            if let Some(target) = alias::target(&service, &self.agent.arguments) {
                (key, wanted) = (target, alias::next_ports(&service, wanted, protocol));
                continue;
            }
            // An outside name need not list its ports.
            let unlisted = wanted.first().filter(|_| alias::external_name(&service).is_some());
            let number = alias::listed_port(&service, &wanted, protocol).map(|listed| &listed["port"]).or(unlisted);
            let Some(number) = number.and_then(Value::as_i64).and_then(|number| i32::try_from(number).ok()) else {
                return missing(format!("the Service has no {} port {port}", protocol.as_str_name()));
            };
            return Ok(Ok(self.objects(&service).await?.backend(number, protocol)));
        }
        missing(format!("it leads through over {} aliases", alias::MOST))
    }
}

/// The steps of the trace's backend paths, and of those `backends` that it lacks.
pub fn steps(backends: &[Resolved], trace: &Trace) -> Vec<Step> {
    let mut steps: Vec<Step> =
        backends.iter().filter_map(|it| it.as_ref().err().map(|step| (**step).clone())).collect();
    let (backends, traced) = (|| backends.iter().flatten(), trace.as_ref().ok());
    let backend_paths = traced.map_or(&[][..], |trace| &trace.backends);
    let pods = |traced: &BackendPath| backends().find(|backend| backend.carries(traced))?.pods.as_ref();
    let external = traced.is_some_and(|trace| trace.frontends.iter().any(|frontend| frontend.external));
    steps.extend(traced.into_iter().flat_map(overflow::steps));
    steps.extend(backend_path::steps(
        &backend_paths.iter().map(|traced| (traced, pods(traced))).collect::<Vec<_>>(),
        external,
    ));

    let more = traced.map_or(0, |trace| trace.more_backends) as usize;
    let why = match trace {
        Err(why) => why,
        Ok(_) if more > 0 => "a trace follows only so many backends",
        Ok(_) => "the hub sends nothing to it",
    };
    for backend in backends().filter(|backend| !backend_paths.iter().any(|traced| backend.carries(traced))) {
        let Backend { node_ports, is_published, protocol, pods, .. } = backend;
        steps.extend(backend_path::untried(node_ports, *is_published, *protocol, pods.as_ref(), why));
    }
    steps.extend(
        (more > 0)
            .then(|| Step::at(Stage::Backend, "").unknown(format!("{} not followed", count(more, "more backend")))),
    );
    steps
}

/// What was read, or `None` if the user may not read it.
pub fn permitted<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if exit::is_forbidden(&error) => Ok(None),
        read => read.map(Some),
    }
}

fn ports(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|spec| spec.ports.iter().flatten())
}
