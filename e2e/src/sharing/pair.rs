//! One Service that is shared between the lab's tenants.

use anyhow::{Context, Result};
use serde_json::json;

use super::{await_answers, cluster_ip, export};
use crate::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, Undo, eventually, lab, port, status};

/// The Echo `web` in both tenants, where it answers with its cluster's name. One exports its Service to the other.
pub struct Pair {
    /// Withdraws the export when it is dropped.
    pub export: Option<Undo<'static>>,
    /// The exporter's namespace.
    pub exporter: Namespace,
    /// The importer's, of the same name.
    pub importer: Namespace,
    /// The name of the mirror.
    pub mirror: String,
    /// A probe of the mirror's identity port, which works from within the importer.
    pub probe: Probe,
}

impl Pair {
    /// Waits until the mirror answers.
    pub fn importing(importer: Cluster, label: &str) -> Self {
        let exporter = Cluster::TENANTS.into_iter().find(|tenant| *tenant != importer).expect("there are two");
        let [exporter, importer] = [exporter, importer].map(|cluster| Namespace::new(cluster, label));
        let echo = |namespace: &Namespace| Echo::new("web").answering(namespace.cluster().name());
        importer.apply(echo(&importer));
        exporter.apply(Self::ports(Service::cluster_ip("web")));
        let export = Some(export(&exporter, "web", importer.cluster()));
        exporter.start(echo(&exporter));
        importer.start(echo(&importer));
        let mirror = format!("web-{}", exporter.cluster());
        let address =
            eventually("the mirror exists", PATIENCE, || cluster_ip(&importer.objects("Service").get(&mirror)?));
        let pair = Self { export, exporter, importer, mirror, probe: Probe::to(address, 7000) };
        pair.await_mirror();
        pair
    }

    /// Adds HTTP on port 80, and the identity port on 7000 for TCP and UDP.
    pub fn ports(service: Service) -> Service {
        service.tcp(80, port::HTTP).tcp(7000, port::IDENTITY).udp(7000, port::IDENTITY)
    }

    /// Calls `work` on a node of the importer.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        lab::on_host(self.importer.cluster().nodes()[0], work)
    }

    /// Waits until the exporter answers through the mirror.
    pub fn await_mirror(&self) {
        let (probe, exporter) = (self.probe, self.exporter.cluster());
        self.inside(|| await_answers(probe, exporter.name()));
    }

    /// Gives the importer's own Echo a LoadBalancer Service that fails over to the mirror, and waits until it answers.
    pub fn with_failover(&self) -> Probe {
        let service = Self::ports(Service::load_balancer("web")).annotation("fairlead.dev/failover-to", &self.mirror);
        self.importer.apply(service);
        let probe = Probe::to(self.importer.address("web", Family::V4), 7000);
        await_answers(probe, self.importer.cluster().name());
        probe
    }

    /// Gives the importer a Gateway whose route sends to its own Service `web`, and returns a probe of its port.
    pub fn with_route(&self) -> Probe {
        self.importer.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "Gateway",
            "metadata": { "name": "web" },
            "spec": { "gatewayClassName": "fairlead", "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] },
        }));
        self.weigh(1, 0);
        Probe::to(self.importer.gateway_address("web", Family::V4), 80)
    }

    /// Sets the route's weights for the importer's own Service and for the mirror.
    pub fn weigh(&self, own: u32, mirror: u32) {
        let backends = [("web", own), (&*self.mirror, mirror)];
        let backends = backends.map(|(name, weight)| json!({ "name": name, "port": 80, "weight": weight }));
        self.importer.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": { "name": "web" },
            "spec": { "parentRefs": [{ "name": "web" }], "rules": [{ "backendRefs": backends }] },
        }));
    }

    /// A probe of the listener at the hub that the mirror's identity port leads to, for `TCP` or `UDP`.
    pub fn listener(&self, protocol: &str) -> Result<Probe> {
        let slices = self.importer.objects("EndpointSlice");
        let slice = slices.labelled(&format!("kubernetes.io/service-name={}", self.mirror))?.pop();
        let slice = slice.context("the mirror has no slice")?;
        let address = slice["endpoints"][0]["addresses"][0].as_str().context("the slice is empty")?.parse()?;
        let name = format!("{}-7000", protocol.to_lowercase());
        let number = status::items(&slice["ports"]).find(|port| port["name"] == name).and_then(|p| p["port"].as_u64());
        Ok(Probe::to(address, number.context("the slice lacks the port")?.try_into()?))
    }
}
