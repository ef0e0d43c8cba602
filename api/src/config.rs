//! HubConfig: the defaults for Tenants and Proxies.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ProxySpec, TenantPolicy};

/// Settings for the whole hub.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "HubConfig", status = "HubConfigStatus")]
#[kube(doc = "The hub's settings, and its defaults for Tenants and Proxies. There is one, named default.")]
#[serde(rename_all = "camelCase")]
pub struct HubConfigSpec {
    /// The value of each field that a Tenant leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<TenantPolicy>,
    /// The value of each field that a Proxy leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<ProxySpec>,
    /// The networks in which no tenant may have a node, whatever its backendCIDRs say. List the management cluster's
    /// pod and Service networks, and whatever else Envoy reaches but must never dial.
    #[serde(rename = "reservedCIDRs", default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::cidrs")]
    pub reserved_cidrs: Option<Vec<String>>,
    /// How long tokens and certificates last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetimes: Option<Lifetimes>,
    /// Freezes the configuration of every tenant and Proxy. Traffic keeps flowing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

/// How long tokens and certificates last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lifetimes {
    /// How long a new join token works. Default: one day.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_token_seconds: Option<u32>,
    /// How long a certificate of an agent, an Envoy or the hub lasts. Each is renewed half way. Default: one day.
    #[schemars(range(min = 10))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_seconds: Option<u32>,
    /// How long after its certificate has expired an agent may still renew it. Default: 30 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal_grace_seconds: Option<u32>,
}

const DAY: u32 = 86_400;

impl Lifetimes {
    /// How long a new join token works.
    pub fn join_token(&self) -> SignedDuration {
        SignedDuration::from_secs(self.join_token_seconds.unwrap_or(DAY).into())
    }

    /// How long a new certificate lasts.
    pub fn certificate(&self) -> SignedDuration {
        SignedDuration::from_secs(self.certificate_seconds.unwrap_or(DAY).into())
    }

    /// How long an expired certificate of an agent may be renewed.
    pub fn renewal_grace(&self) -> SignedDuration {
        SignedDuration::from_secs(self.renewal_grace_seconds.unwrap_or(30 * DAY).into())
    }
}

/// What the hub makes of its settings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HubConfigStatus {
    /// Ready: whether the settings are in force.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{ProxySpec, TenantPolicy};

    fn policy(number: u32) -> TenantPolicy {
        let (name, names, cidrs) = (number.to_string(), [number.to_string()], [format!("10.{number}.0.0/16")]);
        read(json!({
            "topology": if number == 1 { "Global" } else { "PerTenant" },
            "proxy": name, "addressPool": name, "addressPools": names, "loadBalancerClass": name, "nodeSubset": number,
            "limits": {"loadBalancers": number, "ports": number, "routes": number, "nodes": number, "connections": number,
                "dnsRecords": number, "certificates": number, "certificatesPerWeek": number},
            "domain": name, "issuer": {"name": name},
            "annotations": {"allow": names, "add": {"key": name}},
            "backendCIDRs": cidrs, "egressCIDRs": cidrs, "allowedDomains": names, "peers": names, "gateways": names,
            "requestableCIDRs": cidrs, "nodePorts": {"first": number, "last": number}, "healthPorts": [number],
        }))
    }

    fn proxy(number: u32) -> ProxySpec {
        let (name, first) = (number.to_string(), number == 1);
        read(json!({
            "workload": if first { "Deployment" } else { "DaemonSet" },
            "replicas": number, "workers": number, "drainSeconds": number, "maxConnections": number, "maxHeapMiB": number,
            "image": name, "imagePullSecrets": [{"name": name}], "resources": {"limits": {"cpu": name}},
            "nodeSelector": {"pool": name}, "tolerations": [{"key": name}], "priorityClassName": name,
            "podSecurityContext": {"runAsUser": number}, "poolForwarding": if first { "KubeProxy" } else { "Forwarder" },
            "clientAddress": if first { "Direct" } else { "Hidden" }, "balancerCIDRs": [name], "providerEnforcesSourceRanges": first,
            "preserveClientAddress": first, "providerNodePorts": first, "listenerPorts": {"first": number, "last": number},
        }))
    }

    fn read<T: serde::de::DeserializeOwned + serde::Serialize>(fields: Value) -> T {
        let read = serde_json::from_value(fields.clone()).unwrap();
        assert_eq!(json!(read), fields, "a field is misspelt");
        read
    }

    #[test]
    fn every_default_is_inherited_and_every_own_field_wins() {
        assert_eq!(TenantPolicy::default().or(&policy(1)), policy(1));
        assert_eq!(policy(2).or(&policy(1)), policy(2));
        assert_eq!(ProxySpec::default().or(&proxy(1)), proxy(1));
        assert_eq!(proxy(2).or(&proxy(1)), proxy(2));
    }

    #[test]
    fn one_limit_of_a_tenant_s_own_lifts_no_other() {
        let limits = read::<TenantPolicy>(json!({"limits": {"ports": 9}})).or(&policy(1)).limits.unwrap();
        assert_eq!([limits.ports, limits.load_balancers, limits.connections], [9, 1, 1].map(Some));
    }
}
