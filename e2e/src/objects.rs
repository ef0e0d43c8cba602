//! Objects of any kind, as JSON values: tests see the API as a user does, not through the product's types.

use anyhow::Result;
use http::Method;
use serde_json::Value;

use crate::api::Api;
use crate::{Cluster, status};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// The objects of one kind in one cluster.
#[derive(Clone, Debug)]
pub struct Objects {
    cluster: Cluster,
    kind: String,
    namespace: Option<String>,
}

impl Objects {
    pub(crate) fn new(cluster: Cluster, kind: &str) -> Self {
        Self { cluster, kind: kind.into(), namespace: None }
    }

    /// Only those in a namespace.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// An object that must exist.
    pub fn get(&self, name: &str) -> Result<Value> {
        self.read(&format!("/{name}"))
    }

    /// An object, if it exists.
    pub fn find(&self, name: &str) -> Result<Option<Value>> {
        unless_absent(self.get(name))
    }

    /// All of them.
    pub fn list(&self) -> Result<Vec<Value>> {
        self.items("")
    }

    /// Those that match a label selector of the form `a=b,c!=d`.
    pub fn labelled(&self, selector: &str) -> Result<Vec<Value>> {
        self.items(&format!("?labelSelector={selector}"))
    }

    /// Edits an object with a JSON merge patch: `null` removes a field, and a list replaces the whole list.
    pub fn patch(&self, name: &str, patch: Value) -> Result<Value> {
        self.send(Method::PATCH, &format!("/{name}?fieldValidation=Strict"), MERGE_PATCH, Some(&patch))
    }

    /// Merges fields into an object's `status`.
    pub fn patch_status(&self, name: &str, status: Value) -> Result<Value> {
        let patch = serde_json::json!({ "status": status });
        self.send(Method::PATCH, &format!("/{name}/status"), MERGE_PATCH, Some(&patch))
    }

    /// Asks for an object's deletion, if it exists, and does not wait.
    pub fn delete(&self, name: &str) -> Result<()> {
        unless_absent(self.send(Method::DELETE, &format!("/{name}"), JSON, None)).map(drop)
    }

    /// The Events about an object.
    pub fn events(&self, name: &str) -> Result<Vec<Value>> {
        let kind = Api::of(self.cluster).kind(&self.kind)?.resource.kind;
        let events = Self { kind: "Event".into(), ..self.clone() };
        events.items(&format!("?fieldSelector=involvedObject.kind={kind},involvedObject.name={name}"))
    }

    /// An object's condition, if it has the given status. See [`status::condition`].
    pub fn condition(&self, name: &str, condition: &str, status: bool) -> Result<Value> {
        status::condition(&self.get(name)?, condition, status)
    }

    pub(crate) fn apply(&self, name: &str, manifest: &Value) -> Result<Value> {
        let suffix = format!("/{name}?fieldManager=e2e&force=true&fieldValidation=Strict");
        self.send(Method::PATCH, &suffix, "application/apply-patch+yaml", Some(manifest))
    }

    pub(crate) fn delete_all(&self) -> Result<()> {
        self.send(Method::DELETE, "", JSON, None).map(drop)
    }

    fn items(&self, query: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.read(query)?["items"].take())?)
    }

    fn read(&self, suffix: &str) -> Result<Value> {
        self.send(Method::GET, suffix, JSON, None)
    }

    fn send(&self, method: Method, suffix: &str, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let api = Api::of(self.cluster);
        let kind = api.kind(&self.kind)?;
        let root = if kind.resource.group.is_empty() { "api" } else { "apis" };
        let scope = match &self.namespace {
            Some(namespace) if kind.namespaced => format!("/namespaces/{namespace}"),
            _ => String::new(),
        };
        let path = format!("/{root}/{}{scope}/{}{suffix}", kind.resource.api_version, kind.resource.plural);
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        Ok(serde_json::from_str(&api.request(method, &path, content_type, body)?)?)
    }
}

fn unless_absent(result: Result<Value>) -> Result<Option<Value>> {
    match result {
        Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => Ok(None),
        other => other.map(Some),
    }
}
