//! How objects are named and told apart.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;

/// An object's namespace, which is empty at cluster scope, and its name. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The object's namespace. Empty at cluster scope.
    pub namespace: Arc<str>,
    /// The object's name.
    pub name: Arc<str>,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of an object at cluster scope.
    pub fn cluster(name: impl Into<Arc<str>>) -> Self {
        Self::new(Arc::<str>::default(), name)
    }

    /// The key of the object with this metadata.
    pub fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: impl Into<Arc<str>>) -> Self {
        Self::new(self.namespace.clone(), name)
    }

    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Self {
        text.split_once('/').map_or_else(|| Self::cluster(text), |(namespace, name)| Self::new(namespace, name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// One version of one object: what a write needs for its precondition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    /// The object's UID.
    pub uid: Box<str>,
    /// The object's resource version.
    pub version: Box<str>,
}

impl Revision {
    /// The revision of the object with this metadata.
    pub fn of(meta: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.as_deref().unwrap_or_default().into();
        Self { uid: text(&meta.uid), version: text(&meta.resource_version) }
    }
}

/// A kind of object in the API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    /// The kind's name, such as `Deployment`.
    pub name: Cow<'static, str>,
    /// The group and version, such as `apps/v1`.
    pub api_version: Cow<'static, str>,
    /// The name in URLs, such as `deployments`.
    pub plural: Cow<'static, str>,
}

impl Kind {
    /// The kind of `K`.
    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self { name: K::kind(&()), api_version: K::api_version(&()), plural: K::plural(&()) }
    }

    /// Builds requests for the objects in `namespace`, or in the whole cluster if that is empty.
    pub(crate) fn requests(&self, namespace: &str) -> kube::core::Request {
        let Self { api_version, plural, .. } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
        kube::core::Request::new(format!("/{root}/{api_version}/{scope}{plural}"))
    }
}

/// One object of any kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    /// The object's kind.
    pub kind: Kind,
    /// The object's namespace and name.
    pub key: Key,
}

impl ObjectRef {
    /// The object of kind `K` with this key.
    pub fn of<K: Resource<DynamicType = ()>>(key: &Key) -> Self {
        Self { kind: Kind::of::<K>(), key: key.clone() }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}
