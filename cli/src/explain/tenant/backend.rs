//! The Services that traffic ends at: their NodePorts and their pods, joined with the backend paths of a trace.

use anyhow::Result;
use fairlead_api::tenant_cluster::{COMPANION_OF, MIRROR_OF, ORIGIN_NAME, ORIGIN_NAMESPACE, SLICE_SERVICE};
use fairlead_proto::{BackendPath, ExportRef, Protocol, Reason};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::Value;

use super::{Explainer, Trace, get};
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
    pub companions: Vec<Service>,
    pub slices: Option<Vec<EndpointSlice>>,
}

pub struct Backend {
    protocol: Protocol,
    /// The port's NodePorts, on the Service and on its companions.
    node_ports: Vec<u32>,
    /// The export that the port stands for, if the Service is a mirror.
    export: Option<ExportRef>,
    pub pods: Option<Pods>,
}

/// A backend, or the step that says why there is none.
pub type Resolved = Result<Backend, Box<Step>>;

impl ServiceObjects {
    /// The Service's TCP and UDP ports.
    pub fn backends(&self) -> Vec<Resolved> {
        ports(&self.service).filter_map(|port| self.backend(port)).map(Ok).collect()
    }

    fn backend(&self, port: &ServicePort) -> Option<Backend> {
        let services = [&self.service].into_iter().chain(&self.companions);
        let same = services.flat_map(ports).filter(|it| (it.port, &it.protocol) == (port.port, &port.protocol));
        let label = |key: &str| self.service.labels().get(key).cloned();
        let export = label(MIRROR_OF).map(|exporter| ExportRef {
            exporter,
            namespace: label(ORIGIN_NAMESPACE).unwrap_or_default(),
            name: label(ORIGIN_NAME).unwrap_or_default(),
            port: port.port.unsigned_abs(),
        });
        Some(Backend {
            protocol: Protocol::from_str_name(port.protocol.as_deref().unwrap_or("TCP"))?,
            node_ports: same.filter_map(|port| port.node_port).map(i32::unsigned_abs).collect(),
            pods: self.slices.as_deref().filter(|_| export.is_none()).map(|slices| self.pods(port, slices)),
            export,
        })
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
            && if traced.export.is_some() {
                self.export == traced.export
            } else {
                self.node_ports.contains(&traced.node_port)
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
        Ok(ServiceObjects { service, companions: companions.unwrap_or_default(), slices: permitted(slices)? })
    }

    /// Follows a reference to a port, which is a number or a name.
    pub(super) async fn backend(
        &self,
        (namespace, name): (&str, &str),
        port: &Value,
        protocol: Protocol,
    ) -> Result<Resolved> {
        let place = Step::at(Stage::Backend, format!("{namespace}/{name}"));
        let missing = |message: String| Ok(Err(place.broken(Reason::BackendNotFound, message).into()));
        let service = match permitted(get(self.cluster, Kind::Service.resource(), Some(namespace), name).await)? {
            None => return Ok(Err(place.unknown("you may not read this Service").into())),
            Some(None) => return missing("there is no such Service".into()),
            Some(Some(service)) if service["spec"]["type"] == "ExternalName" => {
                return missing("it is of the type ExternalName, which no NodePort leads to".into());
            }
            Some(Some(service)) => self.objects(&service).await?,
        };
        let named =
            ports(&service.service).filter(|it| *port == it.port || it.name.as_ref().is_some_and(|name| port == name));
        match named.filter_map(|port| service.backend(port)).find(|backend| backend.protocol == protocol) {
            Some(backend) => Ok(Ok(backend)),
            None => missing(format!("the Service has no {} port {port}", protocol.as_str_name())),
        }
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
        steps.extend(backend_path::untried(&backend.node_ports, backend.protocol, backend.pods.as_ref(), why));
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
