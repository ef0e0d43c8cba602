//! Reads Secrets, and looks for their content where it must not be.

use anyhow::Result;
use fairlead_e2e::{Cluster, Controller, Objects, status};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::{fleet, tunnel};

pub const AUTHORITY: &str = "fairlead-ca";
pub const HISTORY: &str = "fairlead-ca-history";
pub const AGENT_IDENTITY: &str = "fairlead-agent-identity";

/// One key of a Secret, as text.
pub fn read(secrets: &Objects, name: &str, key: &str) -> Result<String> {
    status::secret_text(&secrets.get(name)?, key)
}

/// The Secrets in a tenant's namespace of the management cluster.
pub fn of_tenant(tenant: Cluster) -> Objects {
    Cluster::Hub.objects("Secret").within(&format!("tenant-{tenant}"))
}

/// Panics if a log, an Event or one of Fairlead's objects has a private key, or a part of a present token or key.
pub fn assert_no_leak() {
    let mut secrets = vec![read(&Controller::HUB.objects("Secret"), AUTHORITY, "tls.key")];
    for tenant in Cluster::TENANTS {
        let fleet = Fleet::of(tenant);
        secrets.push(read(&of_tenant(tenant), "join-token", "token"));
        secrets.push(read(&fleet.objects("Secret"), &fleet.name(), "tls.key"));
        let agent_key = |key| read(&Controller::agent(tenant).objects("Secret"), AGENT_IDENTITY, key);
        secrets.push(agent_key("tls.key").or_else(|_| agent_key("join.key")));
    }
    secrets.extend(tunnel::ENDS.map(|end| end.secret("tls.key")));
    let mut marks = vec!["PRIVATE KEY".to_owned()];
    for secret in secrets {
        let secret = secret.expect("the Secret exists");
        marks.extend(secret.lines().filter(|line| line.len() > 40).map(str::to_owned));
        marks.extend(json!(ByteString(secret.into_bytes())).as_str().map(str::to_owned));
    }
    for (place, text) in public_texts().expect("logs and objects can be read") {
        assert!(!marks.iter().any(|mark| text.contains(mark)), "{place} shows a token or a key");
    }
}

fn public_texts() -> Result<Vec<(String, String)>> {
    let mut texts = Vec::new();
    for Controller { cluster, .. } in Controller::ALL {
        let own = ["Tenant", "HubConfig", "Proxy", "LoadBalancer", "NodeSet"];
        for kind in own.into_iter().filter(|_| cluster == Cluster::Hub).chain(["Event", "Service", "Pod"]) {
            texts.push((format!("a {kind} in {cluster}"), Value::from(cluster.objects(kind).list()?).to_string()));
        }
    }
    for controller in Controller::ALL {
        for pod in controller.pods()?.iter().map(status::name) {
            texts.push((format!("the log of {pod}"), controller.cluster.logs(Controller::NAMESPACE, pod)?));
        }
    }
    for end in tunnel::ENDS {
        for pod in end.replicas().iter().map(status::name) {
            texts.push((format!("the log of {pod}"), end.cluster.logs(Controller::NAMESPACE, pod)?));
        }
    }
    for envoy in fleet::envoys() {
        texts.push((format!("the log of {}", envoy.name()), Cluster::Hub.logs(envoy.namespace(), envoy.name())?));
    }
    Ok(texts)
}
