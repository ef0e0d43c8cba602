//! One write to the API server, as plain data.

use std::time::{Duration, Instant};

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Client, Resource};
use serde::Serialize;
use serde_json::{Value, json};

use crate::metrics::api::{WriteResult, wrote};
use crate::{Key, ObjectRef, Revision};

/// The field manager of every write.
pub const MANAGER: &str = "fairlead";
const DEADLINE: Duration = Duration::from_secs(10);

/// One request that changes an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The object to write.
    pub target: ObjectRef,
    /// Whether the write goes to the `status` subresource.
    pub status: bool,
    /// What to do to the object.
    pub action: Action,
}

/// What a [`Write`] does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Creates this object, and fails if the name is taken.
    Create(Value),
    /// Applies this object on the server's side, whatever is there.
    Apply(Value),
    /// Sets the fields at these JSON pointers, if the object still has this revision. Null clears a field.
    Replace(Revision, Vec<(&'static str, Value)>),
    /// Puts this object in place of the version that its metadata names.
    Update(Value),
    /// Sends this JSON merge patch.
    Merge(Value),
    /// Sends this strategic merge patch, which only built-in kinds take.
    Strategic(Value),
    /// Deletes the object, if it still has this revision.
    Delete(Option<Revision>),
}

/// Why a write failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// The object is not as the plan assumed: it has changed, exists already, or is gone.
    #[error("{0}")]
    Stale(String),
    /// The API server refused, or could not be reached.
    #[error("{0}")]
    Failed(String),
}

impl Write {
    /// Creates an object. Its type, namespace and name are filled in.
    pub fn create<K: Resource<DynamicType = ()> + Serialize>(key: &Key, body: K) -> Self {
        Self::new::<K>(key, Action::Create(identified::<K>(key, json!(body))))
    }

    /// Applies an object. Its type, namespace and name are filled in.
    pub fn apply<K: Resource<DynamicType = ()> + Serialize>(key: &Key, body: K) -> Self {
        Self::new::<K>(key, Action::Apply(identified::<K>(key, json!(body))))
    }

    /// Sets whole fields of the version `revision`, each named by a JSON pointer whose parent exists.
    pub fn replace<K: Resource<DynamicType = ()>>(
        key: &Key,
        revision: &Revision,
        fields: Vec<(&'static str, Value)>,
    ) -> Self {
        Self::new::<K>(key, Action::Replace(revision.clone(), fields))
    }

    /// Sets whole fields of an object that has no other author. It also clears `managedFields`, which spares the API
    /// server the comparison that maintains them.
    pub fn replace_own<K: Resource<DynamicType = ()>>(
        key: &Key,
        revision: &Revision,
        mut fields: Vec<(&'static str, Value)>,
    ) -> Self {
        fields.push(("/metadata/managedFields", no_managers()));
        Self::replace::<K>(key, revision, fields)
    }

    /// Puts a whole object in place of the version `revision`, which is the cheapest write for the API server. All that
    /// others have added goes, even labels, and so does the record of who manages which field.
    pub fn update<K: Resource<DynamicType = ()> + Serialize>(key: &Key, revision: &Revision, body: K) -> Self {
        let mut body = json!(body);
        body["metadata"]["resourceVersion"] = json!(revision.version);
        body["metadata"]["managedFields"] = no_managers();
        Self::new::<K>(key, Action::Update(identified::<K>(key, body)))
    }

    /// Merges `patch` into the object: into the version `revision` only, if that is given.
    pub fn merge<K: Resource<DynamicType = ()>>(key: &Key, revision: Option<&Revision>, mut patch: Value) -> Self {
        if let Some(revision) = revision {
            patch["metadata"]["resourceVersion"] = json!(revision.version);
        }
        Self::new::<K>(key, Action::Merge(patch))
    }

    /// Deletes the version `revision`.
    pub fn delete<K: Resource<DynamicType = ()>>(key: &Key, revision: &Revision) -> Self {
        Self::new::<K>(key, Action::Delete(Some(revision.clone())))
    }

    /// Any action on the object of kind `K` with this key.
    pub fn new<K: Resource<DynamicType = ()>>(key: &Key, action: Action) -> Self {
        Self { target: ObjectRef::of::<K>(key), status: false, action }
    }

    /// Directs the write to the `status` subresource instead.
    pub fn to_status(self) -> Self {
        Self { status: true, ..self }
    }

    /// Sends the write, with a deadline, and returns the server's answer. Deleting what is gone succeeds.
    pub async fn send(self, client: &Client) -> Result<String, WriteError> {
        let (kind, started) = (self.target.kind.clone(), Instant::now());
        let outcome = self.exchange(client).await;
        let result = match &outcome {
            Ok(_) => WriteResult::Ok,
            Err(WriteError::Stale(_)) => WriteResult::Conflict,
            Err(WriteError::Failed(_)) => WriteResult::Error,
        };
        wrote(kind, started.elapsed(), result);
        outcome
    }

    async fn exchange(self, client: &Client) -> Result<String, WriteError> {
        let failed = |cause: &dyn std::fmt::Display| WriteError::Failed(cause.to_string());
        let creates = matches!(self.action, Action::Create(_) | Action::Apply(_));
        let deletes = matches!(self.action, Action::Delete(_));
        let request = self.request().map_err(|cause| failed(&cause))?;
        match tokio::time::timeout(DEADLINE, client.request_text(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                404 if deletes => Ok(String::new()),
                404 if !creates => Err(WriteError::Stale(status.message)),
                409 => Err(WriteError::Stale(status.message)),
                _ => Err(WriteError::Failed(status.message)),
            },
            Ok(Err(cause)) => Err(failed(&cause)),
            Err(_) => Err(failed(&"the API server did not answer")),
        }
    }

    fn request(self) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
        let ObjectRef { kind, key } = &self.target;
        let requests = kind.requests(&key.namespace);
        let whole = PostParams { field_manager: Some(MANAGER.to_owned()), dry_run: false };
        let managed = PatchParams { field_manager: Some(MANAGER.to_owned()), ..Default::default() };
        let patch = |params: &PatchParams, patch: Patch<Value>| match self.status {
            true => requests.patch_subresource("status", &key.name, params, &patch),
            false => requests.patch(&key.name, params, &patch),
        };
        match self.action {
            Action::Create(body) => requests.create(&whole, body.to_string().into_bytes()),
            Action::Update(body) if self.status => {
                requests.replace_subresource("status", &key.name, &whole, body.to_string().into_bytes())
            }
            Action::Update(body) => requests.replace(&key.name, &whole, body.to_string().into_bytes()),
            Action::Apply(body) => patch(&managed.force(), Patch::Apply(body)),
            Action::Merge(body) => patch(&managed, Patch::Merge(body)),
            Action::Strategic(body) => patch(&managed, Patch::Strategic(body)),
            Action::Replace(revision, fields) => {
                // Setting the version, unlike a `test` operation, makes a mismatch a plain conflict.
                let fields = [("/metadata/resourceVersion", json!(revision.version))].into_iter().chain(fields);
                let operations = fields.map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
                let mut request = patch(&managed, Patch::Merge(operations.collect()))?;
                let json_patch = http::HeaderValue::from_static("application/json-patch+json");
                request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
                Ok(request)
            }
            Action::Delete(revision) => {
                let preconditions = revision.map(|revision| Preconditions {
                    uid: Some(revision.uid.into()),
                    resource_version: Some(revision.version.into()),
                });
                requests.delete(&key.name, &DeleteParams { preconditions, ..DeleteParams::background() })
            }
        }
    }
}

/// Clears `managedFields`. An empty list would leave them as they are.
fn no_managers() -> Value {
    json!([{}])
}

fn identified<K: Resource<DynamicType = ()>>(key: &Key, mut body: Value) -> Value {
    body["apiVersion"] = json!(K::api_version(&()));
    body["kind"] = json!(K::kind(&()));
    body["metadata"]["name"] = json!(key.name);
    if !key.namespace.is_empty() {
        body["metadata"]["namespace"] = json!(key.namespace);
    }
    body
}
