//! The CRDs: the derived schemas, with their printer columns and the rules that span fields.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{AddressPool, HubConfig, Ledger, LoadBalancer, NodeSet, Proxy, Tenant};

/// Every CRD of the hub.
pub fn definitions() -> Vec<Value> {
    let tenant_rules = json!([
        {
            "rule": "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$') && self.metadata.name != 'hub'",
            "message": "a Tenant's name has at most 56 lower-case letters, digits and '-', and 'hub' is reserved",
        },
        {
            "rule": "!has(oldSelf.status) || !has(oldSelf.status.__namespace__) || oldSelf.status.__namespace__ == \
                     (has(self.spec.__namespace__) ? self.spec.__namespace__ : 'tenant-' + self.metadata.name)",
            "message": "spec.namespace cannot change once the hub has created the namespace",
        },
    ]);
    let config_rules =
        json!([{"rule": "self.metadata.name == 'default'", "message": "the HubConfig must be named default"}]);
    let proxy_rules = json!([{
        "rule": "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",
        "message": "a Proxy's name has at most 63 lower-case letters, digits and '-'",
    }]);
    vec![
        define::<Tenant>(
            Some(tenant_rules),
            Some("Ready"),
            vec![
                column("Connected", "string", r#".status.conditions[?(@.type=="Connected")].status"#),
                column("Topology", "string", ".status.applied.topology"),
                wide(column("Proxy", "string", ".status.applied.proxy")),
                column("Nodes", "integer", ".status.nodes"),
                column("LoadBalancers", "integer", ".status.loadBalancers"),
                wide(column("Agent", "string", ".status.agent.version")),
            ],
        ),
        define::<HubConfig>(Some(config_rules), Some("Ready"), Vec::new()),
        define::<AddressPool>(
            None,
            Some("Ready"),
            vec![
                column("CIDRs", "string", ".spec.cidrs"),
                column("IPv4-Used", "integer", ".status.ipv4.used"),
                column("IPv4-Free", "integer", ".status.ipv4.free"),
                column("IPv6-Used", "integer", ".status.ipv6.used"),
            ],
        ),
        define::<Proxy>(
            Some(proxy_rules),
            Some("Ready"),
            vec![
                column("Workload", "string", ".status.workload"),
                column("Pods", "string", ".status.pods"),
                column("Tenants", "integer", ".status.tenants"),
                column("Ports", "integer", ".status.listenerPorts.used"),
            ],
        ),
        define::<LoadBalancer>(
            None,
            Some("Ready"),
            vec![
                column("Origin", "string", ".status.summary.origin"),
                column("Address", "string", ".status.summary.addresses"),
                column("Ports", "string", ".status.summary.ports"),
                wide(column("Proxy", "string", ".status.proxy")),
            ],
        ),
        define::<NodeSet>(None, Some("Accepted"), vec![column("Nodes", "integer", ".status.admitted")]),
        define::<Ledger>(None, None, vec![column("Proxy", "string", ".spec.proxy")]),
    ]
}

fn define<K: CustomResourceExt>(rules: Option<Value>, condition: Option<&str>, mut columns: Vec<Value>) -> Value {
    if let Some(condition) = condition {
        let field = |name: &str| format!(r#".status.conditions[?(@.type=="{condition}")].{name}"#);
        columns.push(column(condition, "string", &field("status")));
        columns.push(column("Reason", "string", &field("reason")));
        columns.push(wide(column("Message", "string", &field("message"))));
    }
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));

    let mut crd = json!(K::crd());
    crd["metadata"]["annotations"] =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false"});
    crd["spec"]["names"]["categories"] = json!(["fairlead"]);
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!(columns);
    let schema = &mut version["schema"]["openAPIV3Schema"];
    tidy(schema);
    if schema["properties"]["spec"].get("required").is_none() {
        schema["properties"]["spec"]["default"] = json!({});
        schema["required"] = json!([]);
    }
    if let Some(rules) = rules {
        schema["x-kubernetes-validations"] = rules;
    }
    crd
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}

/// Makes derived schemas say what the API server can use. It knows no unsigned formats, and a number too large for
/// our type would make the whole object unreadable. Without `nullable` it drops a null, as we want.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.remove("nullable");
    if fields.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        fields.remove("format");
        fields.entry("maximum").or_insert(json!(u32::MAX));
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}
