//! Plain requests for one kind. The harness's own use server-side apply, which costs more than a bare create.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fairlead_e2e::scripted_agent::call;
use fairlead_e2e::{Cluster, status};
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde_json::{Value, json};

use super::at_once;
use super::samples::Samples;
use super::watch::Watch;

/// Lets Kubernetes finish with one object before the next is timed.
pub const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Collection {
    cluster: Cluster,
    api: &'static str,
    /// Empty, or `/namespaces/NAME`.
    scope: String,
    plural: &'static str,
    selector: String,
}

impl Collection {
    /// In all namespaces.
    pub fn new(cluster: Cluster, api: &'static str, plural: &'static str) -> Self {
        Self { cluster, api, scope: String::new(), plural, selector: String::new() }
    }

    pub fn services(cluster: Cluster, namespace: &str) -> Self {
        Self::new(cluster, "api/v1", "services").within(namespace)
    }

    pub fn http_routes(cluster: Cluster, namespace: &str) -> Self {
        Self::new(cluster, "apis/gateway.networking.k8s.io/v1", "httproutes").within(namespace)
    }

    pub fn fairlead(plural: &'static str, namespace: &str) -> Self {
        Self::new(Cluster::Hub, "apis/fairlead.dev/v1alpha1", plural).within(namespace)
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { scope: format!("/namespaces/{namespace}"), ..self }
    }

    /// Narrows lists and watches.
    pub fn labelled(self, selector: &str) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// Another kind in the same place, with the same labels.
    pub fn beside(&self, api: &'static str, plural: &'static str) -> Self {
        Self { api, plural, ..self.clone() }
    }

    pub fn create(&self, object: &Value) -> Result<()> {
        self.send(Method::POST, "", "application/json", object.to_string()).map(drop)
    }

    pub fn set_status(&self, name: &str, status: Value) -> Result<()> {
        let patch = json!({ "status": status }).to_string();
        self.send(Method::PATCH, &format!("/{name}/status"), "application/merge-patch+json", patch).map(drop)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.send(Method::DELETE, &format!("/{name}"), "application/json", String::new()).map(drop)
    }

    /// Deletes one by one, since a request for the whole collection would time out.
    pub fn clear(&self) -> Result<()> {
        at_once(&self.some(0)?, |object| self.delete(status::name(object))).map(drop)
    }

    /// Up to `limit` of them. Zero: all.
    pub fn some(&self, limit: usize) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.page(limit)?["items"].take())?)
    }

    /// W: times creates of objects that nothing acts on, and deletes them again.
    pub fn time_creates(&self, count: usize, object: impl Fn(&str) -> Value) -> Result<Samples> {
        let mut times = Samples::default();
        for _ in 0..count {
            let (object, began) = (object("bare"), Instant::now());
            self.create(&object)?;
            times.add(began.elapsed());
            thread::sleep(PAUSE);
            self.delete("bare")?;
            thread::sleep(PAUSE);
        }
        Ok(times)
    }

    /// The changes from now on.
    pub fn watch(&self) -> Result<Watch> {
        let page = self.page(1)?;
        let version = page["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
        let path = format!("{}?watch=true&timeoutSeconds=3600&labelSelector={}", self.path(), self.selector);
        Watch::start(self.cluster.client(), path, version.into())
    }

    fn page(&self, limit: usize) -> Result<Value> {
        let query = format!("?limit={limit}&labelSelector={}", self.selector);
        Ok(serde_json::from_str(&self.send(Method::GET, &query, "application/json", String::new())?)?)
    }

    fn path(&self) -> String {
        format!("/{}{}/{}", self.api, self.scope, self.plural)
    }

    fn send(&self, method: Method, suffix: &str, content_type: &str, body: String) -> Result<String> {
        let (path, client) = (self.path() + suffix, self.cluster.client());
        let request = Request::builder().method(&method).uri(&path).header(CONTENT_TYPE, content_type);
        let request = request.body(body.into_bytes())?;
        call(async { Ok(client.request_text(request).await?) }).with_context(|| format!("{method} {path}"))
    }
}
