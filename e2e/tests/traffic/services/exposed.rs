//! A tenant's Service, and what the hub makes of it.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Family, Namespace, Objects, PATIENCE, Probe, eventually, status};
use serde_json::{Value, json};

pub const READY: &str = "fairlead.dev/Ready";
pub const ACCEPTED: &str = "fairlead.dev/Accepted";

pub struct Exposed<'a> {
    namespace: &'a Namespace,
    name: String,
}

impl<'a> Exposed<'a> {
    #[track_caller]
    pub fn new(namespace: &'a Namespace, service: impl Into<Value>) -> Self {
        Self { namespace, name: status::name(&namespace.apply(service)).into() }
    }

    pub fn service(&self) -> Result<Value> {
        self.services().get(&self.name)
    }

    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.services().patch(&self.name, patch).unwrap();
    }

    /// Sets an annotation, or removes it with `null`.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({ "metadata": { "annotations": { key: value.into() } } }));
    }

    #[track_caller]
    pub fn delete(&self) {
        self.services().delete(&self.name).unwrap();
    }

    /// Waits for its IPv4 address.
    #[track_caller]
    pub fn address(&self) -> IpAddr {
        self.namespace.address(&self.name, Family::V4)
    }

    /// A probe of a port of its IPv4 address, once the Envoys that it will reach are there to stay.
    #[track_caller]
    pub fn probe(&self, port: u16) -> Probe {
        let address = self.address();
        self.envoys();
        Probe::to(address, port)
    }

    /// Waits until it shows these addresses and no others.
    #[track_caller]
    pub fn await_addresses(&self, wanted: &[IpAddr]) {
        eventually(&format!("{} shows {wanted:?}", self.name), PATIENCE, || {
            let service = self.service()?;
            let shown: Vec<_> =
                status::items(&service["status"]["loadBalancer"]["ingress"]).map(|i| &i["ip"]).collect();
            ensure!(json!(shown) == json!(wanted), "{}", service["status"]);
            Ok(())
        });
    }

    #[track_caller]
    pub fn await_true(&self, condition: &str) {
        eventually(&format!("{condition} is true"), PATIENCE, || {
            self.services().condition(&self.name, condition, true)
        });
    }

    /// Waits until a condition is false for a reason, and returns its message.
    #[track_caller]
    pub fn await_false(&self, condition: &str, reason: &str) -> String {
        eventually(&format!("{condition} is false with the reason {reason}"), PATIENCE, || {
            let found = self.services().condition(&self.name, condition, false)?;
            ensure!(found["reason"] == reason, "{found}");
            Ok(text(&found["message"]).into())
        })
    }

    /// Waits for an Event with a reason, whose message mentions something.
    #[track_caller]
    pub fn await_event(&self, reason: &str, mention: &str) -> Value {
        eventually(&format!("an Event {reason} mentions {mention}"), PATIENCE, || {
            let events = self.events()?;
            let found = events.iter().find(|e| e["reason"] == reason && text(&e["message"]).contains(mention));
            let told = || events.iter().map(|e| format!("{}: {}", e["reason"], e["message"])).collect::<Vec<_>>();
            found.cloned().with_context(|| format!("there are {:#?}", told()))
        })
    }

    pub fn events(&self) -> Result<Vec<Value>> {
        self.services().events(&self.name)
    }

    /// Its tenant's objects of a kind in the management cluster.
    pub fn at_hub(&self, kind: &str) -> Objects {
        Cluster::Hub.objects(kind).within(&self.hub_namespace())
    }

    /// Those of them that were made from it.
    pub fn derived(&self, kind: &str) -> Result<Vec<Value>> {
        let (namespace, name) = (self.namespace.name(), &self.name);
        self.at_hub(kind)
            .labelled(&format!("fairlead.dev/origin-namespace={namespace},fairlead.dev/origin-name={name}"))
    }

    /// Its LoadBalancer, once that is ready.
    #[track_caller]
    pub fn load_balancer(&self) -> Value {
        eventually("the LoadBalancer is ready", PATIENCE, || {
            let balancer = self.derived("LoadBalancer")?.pop().context("there is none")?;
            status::condition(&balancer, "Ready", true).map(|_| balancer)
        })
    }

    /// Its front Service, once its LoadBalancer is ready.
    #[track_caller]
    pub fn front(&self) -> Value {
        self.at_hub("Service").get(text(&self.load_balancer()["status"]["frontService"])).unwrap()
    }

    /// Waits until its Envoy pods are ready and none is leaving. A fleet that was idle a moment ago still has its old
    /// pods, which take connections until the new ones are ready, and then close them.
    #[track_caller]
    pub fn envoys(&self) -> Vec<Value> {
        eventually("its Envoys have settled", PATIENCE, || {
            let balancer = self.derived("LoadBalancer")?.pop().context("it has no LoadBalancer")?;
            let (namespace, proxy) = text(&balancer["status"]["proxy"]).split_once('/').context("it has no Proxy")?;
            let fleet = Cluster::Hub.objects("DaemonSet").within(namespace).get(&format!("envoy-{proxy}"))?;
            let pods =
                Cluster::Hub.objects("Pod").within(namespace).labelled(&format!("fairlead.dev/proxy={proxy}"))?;
            ensure!(pods.len() == Cluster::Hub.nodes().len(), "there are {}", pods.len());
            for pod in &pods {
                let current = pod["metadata"]["ownerReferences"][0]["uid"] == fleet["metadata"]["uid"];
                ensure!(current && pod["metadata"]["deletionTimestamp"].is_null(), "{} is leaving", status::name(pod));
                status::condition(pod, "Ready", true)?;
            }
            Ok(pods)
        })
    }

    /// The ports and addresses that the ledgers hold for a LoadBalancer or front Service of its tenant.
    pub fn claims(&self, owner: &str) -> Result<Vec<String>> {
        let owner = format!("{}/{owner}", self.hub_namespace());
        let ledgers = Cluster::Hub.objects("Ledger").list()?;
        let claims = ledgers.iter().flat_map(|ledger| status::items(&ledger["spec"]["claims"]));
        let held = claims.filter(|claim| claim["owner"] == owner && claim["releasedAt"].is_null());
        Ok(held.map(|claim| text(&claim["value"]).into()).collect())
    }

    /// Does something that ends the load balancer, and waits until the hub holds nothing for it.
    #[track_caller]
    pub fn release_by(&self, ending: impl FnOnce(&Self)) {
        let front = self.front();
        let name = status::name(&front);
        assert!(self.claims(name).unwrap().len() >= 2, "the ledgers should hold its address and a listener port");
        ending(self);
        eventually("the hub holds nothing for it", PATIENCE, || {
            let slices = self.at_hub("EndpointSlice").labelled(&format!("kubernetes.io/service-name={name}"))?;
            let left = [self.derived("LoadBalancer")?, self.derived("Service")?, slices].concat();
            let claims = self.claims(name)?;
            ensure!(left.is_empty() && claims.is_empty(), "it has {claims:?} and {}", json!(left));
            Ok(())
        });
    }

    fn services(&self) -> Objects {
        self.namespace.objects("Service")
    }

    fn hub_namespace(&self) -> String {
        format!("tenant-{}", self.namespace.cluster())
    }
}

/// A JSON string, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
