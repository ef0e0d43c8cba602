//! A model with servers and routes, written as YAML.
//!
//! In a route, `@a` is short for one share to the destination `a`, and `$a` for that destination's name.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use fairlead_proto::{Attachment, Destination, Route};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::backend::Seen;
use super::client::ask;
use super::model::{Model, node_ip};
use super::{backend, peers};

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str::<Value>(text).unwrap()).unwrap()
}

pub struct Gateway {
    model: Model,
    /// By a letter.
    pub destinations: BTreeMap<char, Destination>,
}

impl Gateway {
    /// One listener with `servers`, and a tenant with one node.
    pub fn new(port: u32, servers: &str) -> Self {
        let mut model = Model::new("edge", "TCP", 1);
        model.spec.origin.as_mut().unwrap().kind = "Gateway".into();
        model.listener_ports = [(format!("{port}/TCP"), model.port())].into();
        *model.listener() = yaml(&format!("{{port: {port}, protocol: TCP, servers: [{servers}]}}"));
        Self { model, destinations: BTreeMap::new() }
    }

    /// Plain HTTP on port 80 for any Host, with a running backend for each of `letters`.
    pub async fn http(letters: &str) -> Self {
        let mut gateway = Self::new(80, "{}");
        gateway.backends(letters).await;
        gateway
    }

    /// Adds a destination with the fields in `settings`, and returns its NodePort, on which nothing listens yet.
    pub fn destination(&mut self, letter: char, settings: &str) -> u16 {
        let port = peers::port();
        let backend = json!({"weight": 1, "nodePort": {"port": port, "families": ["IPv4"]}});
        self.destinations
            .insert(letter, yaml(&format!("{{name: shop/{letter}/80, backends: [{backend}], {settings}}}")));
        port
    }

    pub async fn backend(&mut self, letter: char, settings: &str) -> Seen {
        backend::http1(&letter.to_string(), (node_ip(0), self.destination(letter, settings)), None).await
    }

    pub async fn backends(&mut self, letters: &str) {
        for letter in letters.chars() {
            self.backend(letter, "").await;
        }
    }

    /// Adds a route that is younger than the others. `hostnames` are separated by spaces.
    pub fn route(&mut self, server: &str, hostnames: &str, fields: &str) -> &mut Route {
        let (mut text, mut destinations) = (fields.to_owned(), Vec::new());
        for (letter, destination) in &self.destinations {
            text = text.replace(&format!("@{letter}"), &format!("[{{weight: 1, destination: ${letter}}}]"));
            if text.contains(&format!("${letter}")) {
                text = text.replace(&format!("${letter}"), &destination.name);
                destinations.push(destination.clone());
            }
        }
        let created = self.routes.len();
        let attachment = Attachment {
            load_balancer: self.name.clone(),
            port: self.spec.listeners[0].port,
            server: server.into(),
            hostnames: hostnames.split_whitespace().map(String::from).collect(),
            ..Default::default()
        };
        let origin = Some(yaml(&format!("{{kind: HTTPRoute, namespace: shop, name: route-{created}, uid: u}}")));
        let route = Route {
            origin,
            created: created as u64,
            attachments: vec![attachment],
            destinations,
            ..yaml(&format!("{{{text}}}"))
        };
        self.routes.push(route);
        self.routes.last_mut().unwrap()
    }

    /// Adds a route for any Host.
    pub fn rules(&mut self, rules: &[&str]) {
        let rules: Vec<_> = rules.iter().map(|rule| format!("{{{}}}", rule.replace('\n', " "))).collect();
        self.route("", "", &format!("rules: [{}]", rules.join(", ")));
    }

    /// Checks the backend or status that each request gets.
    pub async fn expect(&self, outcomes: &[(&str, &str)]) {
        for (request, outcome) in outcomes {
            assert_eq!(ask(self.port(), request).await.outcome(), *outcome, "{request}");
        }
    }
}

/// The fields of a rule for one prefix.
pub fn under(prefix: &str, fields: &str) -> String {
    format!("matches: [{{path: {{mode: Prefix, value: '{prefix}'}}}}], {fields}")
}

impl Deref for Gateway {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl DerefMut for Gateway {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.model
    }
}
