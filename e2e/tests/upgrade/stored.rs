//! What the clusters store: the parts that an upgrade must not change, and a copy of all of it for other tests.

use std::collections::BTreeMap;
use std::{env, fs};

use fairlead_e2e::{Cluster, Controller, lab, status};
use serde_json::{Value, json};

/// Every address and port that has been given out, by the object and the field that hold it.
pub struct Assignments(BTreeMap<String, Value>);

impl Assignments {
    pub fn read() -> Self {
        let service = ["/metadata/uid", "/status/loadBalancer", "/spec/clusterIPs", "/spec/ports"];
        let mut places = vec![
            (Cluster::Hub, "LoadBalancer", vec!["/metadata/uid", "/status/addresses", "/status/ports"]),
            (Cluster::Hub, "Service", service.into()),
        ];
        for tenant in Cluster::TENANTS {
            places.push((tenant, "Service", service.into()));
            places.push((tenant, "Gateway", vec!["/status/addresses"]));
            places.push((tenant, "Ingress", vec!["/status/loadBalancer"]));
        }
        let mut found = BTreeMap::new();
        for (cluster, kind, fields) in places {
            for mut object in cluster.objects(kind).list().unwrap() {
                // With affinity, a new agent takes the tunnel. The tenants' Services still show that no NodePort moves.
                if let Some(Value::Array(ports)) = object.pointer_mut("/status/ports") {
                    ports.iter_mut().for_each(|port| port["nodePorts"] = Value::Null);
                }
                let name = format!("{cluster} {kind} {}/{}", object["metadata"]["namespace"], status::name(&object));
                found
                    .extend(fields.iter().filter_map(|at| Some((format!("{name} {at}"), object.pointer(at)?.clone()))));
            }
        }
        Self(found)
    }

    /// Panics unless all of them still hold. A list may have gained entries.
    #[track_caller]
    pub fn assert_kept(&self) {
        let now = Self::read().0;
        for (place, before) in &self.0 {
            let after = now.get(place).unwrap_or(&Value::Null);
            let kept = match before.as_array() {
                Some(entries) => entries.iter().all(|entry| status::items(after).any(|found| found == entry)),
                None => after == before,
            };
            assert!(kept, "{place} was {before}, and is {after}");
        }
    }
}

/// The hub's CA, and each agent's key and join token.
pub fn identities() -> Vec<Value> {
    let key =
        |controller: Controller, secret| controller.objects("Secret").get(secret).unwrap()["data"]["tls.key"].take();
    let token = |tenant| {
        Cluster::Hub.objects("Secret").within(&format!("tenant-{tenant}")).get("join-token").unwrap()["data"].take()
    };
    let mut all = vec![key(Controller::HUB, "fairlead-ca")];
    all.extend(Controller::AGENTS.map(|agent| key(agent, "fairlead-agent-identity")));
    all.extend(Cluster::TENANTS.map(token));
    assert!(!all.contains(&Value::Null), "a Secret lacks its key");
    all
}

/// With `FAIRLEAD_RECORD` set, writes what the release has stored to `e2e/stored/RELEASE/CLUSTER.jsonl`.
pub fn record_if_asked(release: &str) {
    if env::var_os("FAIRLEAD_RECORD").is_none() {
        return;
    }
    let hub = [
        "HubConfig",
        "AddressPool",
        "Tenant",
        "Proxy",
        "Ledger",
        "NodeSet",
        "LoadBalancer",
        "Route",
        "Export",
        "Namespace",
        "Node",
        "Secret",
        "Service",
        "EndpointSlice",
    ];
    let folder = lab::checkout().join("e2e/stored").join(release);
    fs::create_dir_all(&folder).unwrap();
    for (cluster, kinds) in [(Cluster::Hub, &hub[..]), (Cluster::East, &["Router", "ExportedServiceSet", "Secret"])] {
        let mut lines = String::new();
        for kind in kinds {
            for mut object in cluster.objects(kind).list().unwrap() {
                if object["type"] == "helm.sh/release.v1" {
                    continue;
                }
                object["kind"] = json!(kind);
                object["metadata"].as_object_mut().unwrap().remove("managedFields");
                lines += &format!("{object}\n");
            }
        }
        fs::write(folder.join(format!("{cluster}.jsonl")), lines).unwrap();
    }
}
