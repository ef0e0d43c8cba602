//! Decides which objects Fairlead would take over, and notes what an admin has to do for that.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{
    DEFAULT_INGRESS_CLASS, GATEWAY_CONTROLLER, INGRESS_CONTROLLER, MIRROR_DOMAIN, OLD_INGRESS_CLASS, SERVICE_CLASS,
    SERVICE_READY, is_of_hub,
};
use fairlead_runtime::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inventory::{Identity, Inventory, text};
use crate::explain::items;

/// The name of the IngressClass and of the GatewayClass that a default installation has.
pub const OWN_CLASS: &str = "fairlead";
/// The start of the name of ingress-nginx's controller. A second installation usually adds a suffix.
const NGINX_CONTROLLER: &str = "k8s.io/ingress-nginx";
const ADOPT: &str = "fairlead.dev/adopt";

#[derive(Default)]
pub struct Takeover {
    /// The classes that `--class` names.
    named: Vec<String>,
    pub external_names: Vec<String>,
    /// The value of `ingress.otherClasses`.
    pub other_classes: BTreeSet<String>,
    /// The value of `ingress.default`.
    pub is_default: bool,
    /// The edits that objects need before Fairlead serves them, each with those objects.
    pub edits: BTreeMap<String, BTreeSet<Identity>>,
    /// The objects that are not meant for Fairlead, each with the cause.
    pub skipped: BTreeMap<Identity, String>,
}

impl Takeover {
    pub fn new(named: Vec<String>, external_names: Vec<String>) -> Self {
        Self { named, external_names, ..Self::default() }
    }

    /// The objects as they would be once they are handed to Fairlead, with no status, and with the chart's class.
    pub fn hand_over(&mut self, inventory: &Inventory) -> Vec<Value> {
        let mut objects = Vec::new();
        for (id, item) in &inventory.items {
            let mut object = item.object.clone();
            let skipped = match &*id.0 {
                _ if !object["metadata"]["deletionTimestamp"].is_null() => Some("It is being deleted.".into()),
                "Ingress" => self.ingress(&object, inventory),
                "Service" => self.service(id, &mut object),
                "Gateway" => {
                    self.gateway(id, &mut object, inventory);
                    None
                }
                _ => foreign_parents(&object),
            };
            self.skipped.extend(skipped.map(|cause| (id.clone(), cause)));
            object.as_object_mut().and_then(|fields| fields.remove("status"));
            objects.push(object);
        }
        let is_own = |object: &Value| object["kind"] == "IngressClass" && object["metadata"]["name"] == OWN_CLASS;
        let mut own = match objects.iter().position(is_own) {
            Some(place) => objects.remove(place),
            None => json!({
                "kind": "IngressClass",
                "metadata": {"name": OWN_CLASS},
                "spec": {"controller": INGRESS_CONTROLLER},
            }),
        };
        if self.is_default {
            own["metadata"]["annotations"][DEFAULT_INGRESS_CLASS] = "true".into();
        }
        objects.push(own);
        objects
    }

    /// Takes over the class of an Ingress, or says why not.
    fn ingress(&mut self, ingress: &Value, inventory: &Inventory) -> Option<String> {
        let annotated = text(&ingress["metadata"]["annotations"][OLD_INGRESS_CLASS]).trim().to_ascii_lowercase();
        let named = ingress["spec"]["ingressClassName"].as_str().unwrap_or(&annotated);
        if named.is_empty() {
            let is_default = |class: &Value| class["metadata"]["annotations"][DEFAULT_INGRESS_CLASS] == "true";
            let mut defaults = inventory.all("IngressClass").filter(|(_, class)| is_default(class));
            self.is_default |= !defaults.any(|(key, _)| self.takes_class(&key.name, inventory));
            return None;
        }
        (!self.takes_class(named, inventory)).then(|| of_another(named))
    }

    fn takes_class(&mut self, name: &str, inventory: &Inventory) -> bool {
        let controller = class_field(inventory, "IngressClass", name, "controller");
        if controller.map_or(name == OWN_CLASS, |controller| controller == INGRESS_CONTROLLER) {
            return true;
        }
        let is_nginx = name == "nginx" || controller.is_some_and(|it| it.starts_with(NGINX_CONTROLLER));
        let is_taken = is_nginx || self.named.iter().any(|named| named == name);
        self.other_classes.extend(is_taken.then(|| name.to_owned()));
        is_taken
    }

    /// Frees a Service of another implementation's marks, or says why it stays that implementation's.
    fn service(&mut self, id: &Identity, service: &mut Value) -> Option<String> {
        // With no peer to import from, a mirror is checked as a Service of this cluster.
        for part in ["labels", "annotations"] {
            if let Some(marks) = service["metadata"].get_mut(part).and_then(Value::as_object_mut) {
                marks.retain(|key, _| !key.starts_with(MIRROR_DOMAIN));
            }
        }
        if service["spec"]["type"] != "LoadBalancer" {
            return None;
        } else if is_of_hub(&BTreeMap::deserialize(&service["metadata"]["labels"]).unwrap_or_default()) {
            return Some("It belongs to a hub, which cannot serve itself.".into());
        }
        let is_served = items(&service["status"]["conditions"]).any(|it| it["type"] == SERVICE_READY);
        let has_address = items(&service["status"]["loadBalancer"]["ingress"]).next().is_some();
        let is_undecided = service["metadata"]["annotations"][ADOPT].is_null();
        match service["spec"]["loadBalancerClass"].as_str() {
            Some(SERVICE_CLASS) => {}
            Some(class) if self.named.iter().any(|named| named == class) => {
                self.note(format!("Create again with loadBalancerClass: {SERVICE_CLASS}"), id);
                service["spec"]["loadBalancerClass"] = SERVICE_CLASS.into();
            }
            Some(class) => return Some(of_another(class)),
            None if has_address && !is_served && is_undecided => self.note(format!("Annotate with {ADOPT}=true"), id),
            None => {}
        }
        service["metadata"].as_object_mut().and_then(|metadata| metadata.remove("finalizers"));
        None
    }

    fn gateway(&mut self, id: &Identity, gateway: &mut Value, inventory: &Inventory) {
        let Some(class) = gateway.pointer_mut("/spec/gatewayClassName") else { return };
        let controller = class_field(inventory, "GatewayClass", text(class), "controllerName");
        if controller.map_or(*class != OWN_CLASS, |controller| controller != GATEWAY_CONTROLLER) {
            self.note(format!("Set gatewayClassName: {OWN_CLASS}"), id);
            *class = OWN_CLASS.into();
        }
    }

    fn note(&mut self, edit: String, id: &Identity) {
        self.edits.entry(edit).or_default().insert(id.clone());
    }
}

fn class_field<'a>(inventory: &'a Inventory, kind: &str, name: &str, field: &str) -> Option<&'a str> {
    inventory.items.get(&(kind.to_owned(), Key::cluster(name))).map(|class| text(&class.object["spec"][field]))
}

fn of_another(class: &str) -> String {
    format!("Its class {class} is not Fairlead's. To check it all the same, pass --class {class}.")
}

/// Says so if a route attaches only to Services, as it does for a mesh.
fn foreign_parents(route: &Value) -> Option<String> {
    let mut parents = items(&route["spec"]["parentRefs"]).peekable();
    let is_for_mesh = parents.peek().is_some() && parents.all(|parent| parent["kind"] == "Service");
    is_for_mesh.then(|| "Its parents are Services, so it is meant for a mesh.".into())
}
