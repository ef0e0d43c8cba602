//! What binds the names that no rule rewrites.

use std::sync::LazyLock;

use fairlead_runtime::Key;

use super::{Pattern, Segment};

/// The Services that a table may bind.
pub trait Directory {
    /// The ports of the Services with this namespace and name, where `None` is any.
    fn ports(&self, namespace: Option<&str>, service: Option<&str>) -> Vec<Port>;
}

/// One port of a Service, as the namer finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The Service and the port's number.
    pub target: Target,
    /// The port's name, which may be empty.
    pub name: String,
}

/// What a name is bound to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The Service.
    pub service: Key,
    /// The number of the Service's port.
    pub port: u32,
}

impl Port {
    /// The segments that stand for the port: its name and its number.
    pub(super) fn spellings(&self) -> impl Iterator<Item = Segment> {
        let name = (!self.name.is_empty()).then(|| Segment::new(&self.name));
        name.into_iter().chain([Segment::new(self.target.port.to_string())])
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Namer {
    /// Takes a namespace, a port and a Service, and ignores the rest.
    Kubernetes,
    /// Finagle's long spelling of `$`.
    Nil,
    /// Finagle's long spelling of `!`.
    Fail,
}

/// How many segments name a namer.
pub(super) const NAMER_SEGMENTS: usize = 2;

pub(super) static NAMERS: LazyLock<[(Pattern, Namer); 4]> = LazyLock::new(|| {
    let at = |root: &str, kind: &str| Pattern(vec![Some(Segment::new(root)), Some(Segment::new(kind))]);
    [
        (at("#", "k8s"), Namer::Kubernetes),
        (at("#", "io.l5d.k8s"), Namer::Kubernetes),
        (at("$", "nil"), Namer::Nil),
        (at("$", "fail"), Namer::Fail),
    ]
});

/// Whether these names start with the prefix of a namer.
pub fn has_namer(names: &Pattern) -> bool {
    NAMERS.iter().any(|(prefix, _)| prefix.covers(names))
}
