//! ExternalName Services. One that names a Service of this cluster is an alias, and any other is an outside name.

use fairlead_proto::Protocol;
use serde_json::Value;

use super::{items, text};

/// The most aliases that the agent follows from one reference.
pub const MOST: usize = 4;

/// The name that a Service of the type ExternalName stands for.
pub fn external_name(service: &Value) -> Option<&str> {
    (service["spec"]["type"] == "ExternalName").then(|| text(&service["spec"]["externalName"]))
}

/// The namespace and name of the Service that `service` is an alias of, for an agent that has these arguments.
pub fn target(service: &Value, arguments: &[String]) -> Option<(String, String)> {
    let name = external_name(service)?.to_ascii_lowercase();
    let labels: Vec<_> = name.trim_end_matches('.').splitn(4, '.').collect();
    let [service, namespace, "svc", domain @ ..] = &labels[..] else { return None };
    let own = arguments.iter().find_map(|it| it.strip_prefix("--cluster-domain=")).unwrap_or("cluster.local");
    let is_ours = domain.iter().all(|domain| domain.eq_ignore_ascii_case(own.trim_matches('.')));
    is_ours.then(|| ((*namespace).to_owned(), (*service).to_owned()))
}

/// The entry of a Service's ports that the first of `wanted` names, each being a number or a name.
pub fn listed_port<'a>(service: &'a Value, wanted: &[Value], protocol: Protocol) -> Option<&'a Value> {
    let carried = |port: &&Value| port["protocol"].as_str().unwrap_or("TCP") == protocol.as_str_name();
    let named = |wanted: &Value| {
        items(&service["spec"]["ports"]).filter(carried).find(|it| it["port"] == *wanted || it["name"] == *wanted)
    };
    wanted.iter().filter(|wanted| !wanted.is_null()).find_map(named)
}

/// What the port behind an alias may be called, the likeliest first.
pub fn next_ports(alias: &Value, wanted: Vec<Value>, protocol: Protocol) -> Vec<Value> {
    let Some(listed) = listed_port(alias, &wanted, protocol) else { return wanted };
    [&listed["targetPort"], &listed["port"]].into_iter().filter(|port| port.is_number()).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_name_in_the_clusters_own_domain_is_an_alias() {
        let is_alias = |name: &str, arguments: &[String]| {
            let found = target(&json!({"spec": {"type": "ExternalName", "externalName": name}}), arguments);
            found == Some(("shop".into(), "web".into()))
        };
        let names = ["web.shop.svc", "Web.shop.svc.cluster.local.", "web.shop.svc.east.test", "web.shop.test"];
        assert_eq!(names.map(|name| is_alias(name, &[])), [true, true, false, false]);
        assert_eq!(
            names.map(|name| is_alias(name, &["--cluster-domain=east.test".into()])),
            [true, false, true, false]
        );
    }

    #[test]
    fn an_alias_passes_on_its_target_port_and_then_its_own_or_else_what_was_asked_for() {
        let alias = json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": 8080}]}});
        assert_eq!(next_ports(&alias, vec![json!("http")], Protocol::Tcp), [8080, 80]);
        assert_eq!(next_ports(&alias, vec![json!(443)], Protocol::Tcp), [443]);
        assert_eq!(next_ports(&alias, vec![json!(80)], Protocol::Udp), [80]);
    }
}
