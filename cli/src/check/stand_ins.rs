//! Makes up the objects that are referred to and cannot be seen, each so that it satisfies its users.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fairlead_api::tenant_cluster::SLICE_SERVICE;
use fairlead_runtime::Key;
use fairlead_translation::engine::MissingPort;
use fairlead_translation::offline::Absent;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::defaults;
use super::inventory::{Identity, Inventory, fields_named, identity, text};
use super::takeover::OWN_CLASS;
use crate::explain::items;

/// A password's hash and a key set. Nothing ever signs in with them.
const HASH: &str = "{SHA}2jmj7l5rSw0yVb/vlWAYkK/YBwk=";
const KEY_SET: &str = r#"{"keys":[{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}"#;
/// Where the numbers start for ports that are known only by name.
const FIRST_FREE_PORT: usize = 20_000;
/// The port of a Gateway that only ListenerSets refer to. It needs a listener, and must take none of their ports.
const SPARE_PORT: u64 = 19_999;

pub struct StandIns {
    certificate: String,
    private_key: String,
    pub objects: BTreeMap<Identity, Value>,
}

impl StandIns {
    pub fn new() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["assumed.invalid".to_owned()]);
        let made = made.context("cannot make a certificate to stand in for those that are missing")?;
        Ok(Self {
            certificate: made.cert.pem(),
            private_key: made.signing_key.serialize_pem(),
            objects: BTreeMap::new(),
        })
    }

    /// Assumes an object, if it is of a kind that can be assumed. Returns whether that changed anything.
    pub fn assume(&mut self, Absent { kind, key }: &Absent, inventory: &Inventory) -> bool {
        let fields = match *kind {
            "Secret" | "ConfigMap" if is_named_in("keySetRef", key, inventory) => {
                with_entry(kind, "jwks.json", KEY_SET)
            }
            "Secret" if holds_a_user_in_each_key(key, inventory) => with_entry(kind, "assumed", HASH),
            "Secret" => {
                let users = format!("assumed:{HASH}");
                let (certificate, private_key) = (&*self.certificate, &*self.private_key);
                let data = [("tls.crt", certificate), ("tls.key", private_key), ("ca.crt", certificate)];
                let data = data.into_iter().chain([("auth", &*users)]).map(|(key, it)| (key, ByteString(it.into())));
                json!({"data": BTreeMap::from_iter(data)})
            }
            // In a ConfigMap of headers, every key would be a header.
            "ConfigMap"
                if ["caCertificateRefs", "caCertificateRef"].iter().any(|it| is_named_in(it, key, inventory)) =>
            {
                with_entry(kind, "ca.crt", &self.certificate)
            }
            "ConfigMap" | "Namespace" => json!({}),
            "Gateway" => json!({"spec": {
                "gatewayClassName": OWN_CLASS,
                "allowedListeners": {"namespaces": {"from": "All"}},
                "listeners": listeners(kind, key, inventory),
            }}),
            "ListenerSet" => {
                json!({"spec": {"parentRef": {"name": key.name}, "listeners": listeners(kind, key, inventory)}})
            }
            _ => return false,
        };
        let object = self.complete(kind, key, fields, inventory);
        self.objects.insert(identity(&object), object).is_none()
    }

    /// Assumes that a Service exists and has a port. Returns whether that changed anything.
    pub fn assume_port(
        &mut self,
        MissingPort { service, port, protocol }: &MissingPort,
        inventory: &Inventory,
    ) -> bool {
        let id = ("Service".to_owned(), service.clone());
        let mut ports: Vec<_> =
            self.objects.get(&id).iter().flat_map(|it| items(&it["spec"]["ports"])).cloned().collect();
        let protocol = protocol.as_str_name();
        let (name, number) = match port {
            IntOrString::Int(number) => (format!("{}-{number}", protocol.to_lowercase()), json!(number)),
            IntOrString::String(name) => (name.clone(), json!(FIRST_FREE_PORT + ports.len())),
        };
        if ports.iter().any(|it| it["name"] == name) {
            return false;
        }
        ports.push(json!({"name": name, "port": number, "protocol": protocol}));
        let fields = json!({"spec": {"selector": {"app": "assumed"}, "ports": ports}});
        self.objects.insert(id, self.complete("Service", service, fields, inventory));
        true
    }

    fn complete(&self, kind: &str, key: &Key, mut object: Value, inventory: &Inventory) -> Value {
        object["kind"] = kind.into();
        object["metadata"] = json!({"namespace": key.namespace, "name": key.name, "uid": "assumed"});
        defaults::fill(&mut object, inventory.items.len() + self.objects.len());
        object
    }
}

/// An EndpointSlice with a ready pod behind every port of a Service.
pub fn healthy_pod(service: &Value) -> Value {
    let ((_, key), spec) = (identity(service), &service["spec"]);
    let port = |it: &Value| json!({"name": it["name"], "protocol": it["protocol"], "port": it["port"]});
    let (family, address) = if spec["ipFamilies"][0] == "IPv6" { ("IPv6", "fd00::2") } else { ("IPv4", "10.244.0.2") };
    json!({
        "kind": "EndpointSlice",
        "metadata": {"namespace": key.namespace, "name": key.name, "labels": {SLICE_SERVICE: key.name}},
        "addressType": family,
        "ports": items(&spec["ports"]).map(port).collect::<Vec<_>>(),
        "endpoints": [{"addresses": [address]}],
    })
}

fn with_entry(kind: &str, key: &str, text: &str) -> Value {
    json!({"data": {key: if kind == "Secret" { json!(ByteString(text.into())) } else { json!(text) }}})
}

/// Whether some object's `field`, which holds one reference or several, names `object`.
fn is_named_in(field: &str, object: &Key, inventory: &Inventory) -> bool {
    let values = inventory.items.values().flat_map(|item| fields_named(&item.object["spec"], field));
    values.flat_map(|(_, value)| items(value).chain([value])).any(|reference| reference["name"] == *object.name)
}

fn holds_a_user_in_each_key(secret: &Key, inventory: &Inventory) -> bool {
    let mut neighbours = inventory.items.iter().filter(|((_, key), _)| key.namespace == secret.namespace);
    neighbours.any(|(_, item)| {
        let annotations = item.object["metadata"]["annotations"].as_object().into_iter().flatten();
        let annotation = |name| annotations.clone().find(|(key, _)| key.ends_with(name)).map_or("", |(_, it)| text(it));
        let policy = &item.object["spec"]["basicAuth"];
        let named = annotation("/auth-secret").rsplit('/').next();
        (policy["keysAreUsers"] == true && policy["secretName"] == *secret.name)
            || (annotation("/auth-secret-type") == "auth-map" && named == Some(&secret.name))
    })
}

/// A listener for each section, port and kind of route with which something refers to a parent.
fn listeners(kind: &str, parent: &Key, inventory: &Inventory) -> Vec<Value> {
    let mut wanted = Vec::new();
    for ((user_kind, user), item) in &inventory.items {
        let spec = &item.object["spec"];
        for reference in items(&spec["parentRefs"]).chain(items(&spec["targetRefs"])) {
            let namespace = reference["namespace"].as_str().unwrap_or(&user.namespace);
            let named =
                (reference["kind"].as_str().unwrap_or("Gateway"), Key::new(namespace, text(&reference["name"])));
            let protocol = ["TLS", "TCP", "UDP"].into_iter().find(|it| user_kind.starts_with(it)).unwrap_or("HTTP");
            if named == (kind, parent.clone()) {
                wanted.push((reference["sectionName"].as_str(), reference["port"].as_u64(), protocol));
            }
        }
    }
    // The most exact references come first, so that a vaguer one finds its listener there.
    wanted.sort_by_key(|(section, port, _)| (section.is_none(), port.is_none()));
    wanted.extend(wanted.is_empty().then_some((None, Some(SPARE_PORT), "HTTP")));
    let mut listeners = Vec::<Value>::new();
    for (section, port, protocol) in wanted {
        let fits = |it: &Value| match section {
            Some(section) => it["name"] == section,
            None => it["protocol"] == protocol && port.is_none_or(|port| it["port"] == port),
        };
        if !listeners.iter().any(fits) {
            let free = FIRST_FREE_PORT + listeners.len();
            let mut listener = json!({
                "name": section.map_or_else(|| format!("assumed-{free}"), String::from),
                "port": port.map_or(json!(free), Value::from),
                "protocol": protocol,
                "allowedRoutes": {"namespaces": {"from": "All"}},
            });
            if protocol == "TLS" {
                listener["tls"] = json!({"mode": "Passthrough"});
            }
            listeners.push(listener);
        }
    }
    listeners
}
