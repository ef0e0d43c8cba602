//! Which Ingresses an installed agent serves, by their classes.

use anyhow::Result;
use fairlead_api::tenant_cluster::{DEFAULT_INGRESS_CLASS, INGRESS_CONTROLLER};
use fairlead_translation::options::OtherClass;
use k8s_openapi::api::networking::v1::IngressClass;
use kube::ResourceExt;

use super::Cluster;
use crate::exit;

/// What the agent does with an Ingress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    NotServed,
    Served,
    /// The Ingress is served, and the address in its status, if there is one, is another controller's.
    ServedWithoutStatus,
}

/// The cluster's IngressClasses, and the classes of other controllers that the agent's arguments name.
pub struct IngressClasses {
    /// `None` if the classes may not be listed.
    classes: Option<Vec<IngressClass>>,
    others: Vec<String>,
    writes_status_of_others: bool,
}

impl IngressClasses {
    pub async fn read(cluster: &Cluster, arguments: &[String]) -> Result<Self> {
        match cluster.list_all().await {
            Err(error) if exit::is_forbidden(&error) => Ok(Self::new(None, arguments)),
            classes => Ok(Self::new(Some(classes?), arguments)),
        }
    }

    fn new(classes: Option<Vec<IngressClass>>, arguments: &[String]) -> Self {
        let lists = arguments.iter().filter_map(|it| it.strip_prefix("--ingress-other-classes="));
        Self {
            classes,
            others: lists.flat_map(|list| list.split(',')).map(|it| OtherClass::from(it).name).collect(),
            writes_status_of_others: arguments.iter().any(|it| it == "--ingress-other-classes-status=true"),
        }
    }

    /// What becomes of an Ingress that names this class, or none. `None` if only the unreadable classes would tell.
    pub fn treatment(&self, named: Option<&str>) -> Option<Treatment> {
        let Some(name) = named.map(str::trim).filter(|name| !name.is_empty()) else {
            let is_default =
                |class: &&IngressClass| class.annotations().get(DEFAULT_INGRESS_CLASS).is_some_and(|it| it == "true");
            let defaults = self.classes.as_ref()?.iter().filter(is_default);
            let treated = defaults.filter_map(|class| Some((class.creation_timestamp(), self.of(&class.name_any())?)));
            let newest = treated.filter(|(_, it)| *it != Treatment::NotServed).max_by_key(|(time, _)| time.clone());
            return Some(newest.map_or(Treatment::NotServed, |(_, treatment)| treatment));
        };
        self.of(name)
    }

    fn of(&self, name: &str) -> Option<Treatment> {
        let is_own = |class: &IngressClass| {
            let controller = class.spec.as_ref().and_then(|spec| spec.controller.as_deref());
            class.name_any() == name && controller == Some(INGRESS_CONTROLLER)
        };
        match (self.classes.iter().flatten().any(is_own), self.others.iter().any(|other| other == name)) {
            (true, _) => Some(Treatment::Served),
            (false, true) if self.writes_status_of_others => Some(Treatment::Served),
            (false, true) => Some(Treatment::ServedWithoutStatus),
            (false, false) => self.classes.as_ref().map(|_| Treatment::NotServed),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::Treatment::{NotServed, Served, ServedWithoutStatus};
    use super::*;

    #[test]
    fn a_listed_class_is_served_whether_it_exists_or_is_the_default() {
        let nginx = json!({
            "metadata": {"name": "nginx", "annotations": {DEFAULT_INGRESS_CLASS: "true"}},
            "spec": {"controller": "k8s.io/ingress-nginx"},
        });
        let own = json!({"metadata": {"name": "fairlead"}, "spec": {"controller": INGRESS_CONTROLLER}});
        let treatments = |arguments: &[&str]| {
            let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
            let classes = IngressClasses::new(from_value(json!([nginx, own])).unwrap(), &arguments);
            [Some("fairlead"), Some("nginx"), Some("gone"), None].map(|named| classes.treatment(named).unwrap())
        };
        let listed = "--ingress-other-classes=nginx,gone=fairlead";
        assert_eq!(treatments(&[]), [Served, NotServed, NotServed, NotServed]);
        assert_eq!(treatments(&[listed]), [Served, ServedWithoutStatus, ServedWithoutStatus, ServedWithoutStatus]);
        assert_eq!(treatments(&[listed, "--ingress-other-classes-status=true"]), [Served; 4]);
    }
}
