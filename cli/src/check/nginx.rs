//! Judges the ConfigMaps of ingress-nginx. No job reads them, so their settings would otherwise be lost in silence.

use fairlead_proto::Reason;
use kube::api::ListParams;
use serde_json::Value;

use super::inventory::{Cause, text};

const NAME_LABEL: &str = "app.kubernetes.io/name";
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// The names that the manual of ingress-nginx gives to its lists of ports, which then have no labels.
const PORT_LISTS: [&str; 2] = ["tcp-services", "udp-services"];

/// What picks those ConfigMaps from a cluster.
pub fn selections() -> impl Iterator<Item = ListParams> {
    let labelled = ListParams::default().labels(&format!("{NAME_LABEL}=ingress-nginx"));
    PORT_LISTS.map(|name| ListParams::default().fields(&format!("metadata.name={name}"))).into_iter().chain([labelled])
}

/// What would be lost of a ConfigMap, if it is ingress-nginx's. No value is shown, since some are credentials.
pub fn causes(config_map: &Value) -> Vec<Cause> {
    let (labels, name) = (&config_map["metadata"]["labels"], text(&config_map["metadata"]["name"]));
    let is_controllers =
        labels[NAME_LABEL] == "ingress-nginx" && ["", "controller"].contains(&text(&labels[COMPONENT_LABEL]));
    if !is_controllers && !PORT_LISTS.contains(&name) {
        return Vec::new();
    }
    let settings = config_map["data"].as_object().into_iter().flatten();
    let settings = settings.map(|(key, value)| (key, text(value).trim())).filter(|(_, value)| !value.is_empty());
    let (mut causes, mut ports, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
    for (key, value) in settings {
        match remedy_for_restriction(key).filter(|_| value != "false") {
            Some(remedy) => {
                let message = format!(
                    "Its key {key} may restrict the clients of all Ingresses. Fairlead does not read this ConfigMap, \
                     and would let those clients in."
                );
                causes.push(Cause::refusal(Reason::AccessControlUnsupported, message, remedy));
            }
            None if key.parse::<u16>().is_ok() => ports.push(key.as_str()),
            None if is_controllers => ignored.push(key.as_str()),
            None => {}
        }
    }
    if !ports.is_empty() {
        let message =
            format!("Fairlead does not read this ConfigMap, so it opens none of its ports: {}.", ports.join(", "));
        let remedy = "Make each of those Services a LoadBalancer, or give it a TCPRoute or a UDPRoute.";
        causes.push(Cause::refusal(Reason::NotServed, message, remedy));
    }
    if !ignored.is_empty() {
        let message =
            format!("Fairlead does not read this ConfigMap, so these have no effect: {}.", ignored.join(", "));
        let remedy = "Set those that you need as annotations of each Ingress, or of the IngressClass.";
        causes.push(Cause::difference(Reason::IgnoredSettings, message, remedy));
    }
    causes
}

/// What to do about a key that restricts clients. `None` for any other key.
fn remedy_for_restriction(key: &str) -> Option<&'static str> {
    Some(match key {
        "whitelist-source-range" | "allowlist-source-range" => {
            "Put those networks in fairlead.dev/source-ranges, under ingress.annotations in the agent's chart."
        }
        "denylist-source-range" | "block-cidrs" => "Put those networks in denylist-source-range on each Ingress.",
        _ if key.starts_with("global-auth-") => "Ask for that authentication on each Ingress, or in the backends.",
        _ if key.starts_with("block-") || key.ends_with("-snippet") || key.contains("modsecurity") => {
            "Enforce the restriction in the backends, or in a firewall in front of Fairlead."
        }
        _ => return None,
    })
}
