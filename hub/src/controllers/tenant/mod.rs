//! Sets a Tenant up and tears it down: its namespace, the hub's rights there, its token and its default Proxy.

pub(super) mod migration;
mod status;
mod tunnel;
mod wake;

use std::sync::Arc;

use fairlead_api::{Kept, Proxy, Tenant, Transport, labels, names};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{RoleBinding, RoleRef, Subject};
use serde_json::json;

use super::{COUNT_DELAY, Throttle, found, labelled};
use crate::admit::kept;
use crate::cache::{kept_copy, lacks_transport};
use crate::changes::Change;
use crate::controllers::{Reconciler, Task};
use crate::credentials::Enrolment;
use crate::settings::Settings;

/// How far a tenant's setup has come.
pub(super) struct Setup {
    pub enrolment: Enrolment,
    /// What stands in the setup's way.
    pub obstacle: Option<Verdict>,
}

/// Keeps each Tenant, and the status of its NodeSets.
#[derive(Default)]
pub struct TenantController {
    throttle: Throttle,
}

impl Reconciler<'_, TenantController> {
    pub(super) fn tenant(&mut self, name: &Arc<str>) {
        self.out.changes.push(Change::TenantReconciled(name.clone()));
        let key = Key::cluster(name.clone());
        let Some(tenant) = self.crds.tenants.get(&key) else { return };
        let setup = if tenant.is_deleting() {
            Setup { enrolment: Enrolment::Preparing, obstacle: Some(self.tear_down(&key, tenant)) }
        } else {
            self.set_up(&key, tenant)
        };
        let failure = self.out.writes.iter().find_map(|write| self.failure_of(&write.target));
        self.tenant_status(&key, tenant, Setup { obstacle: failure.or(setup.obstacle), ..setup });
        // After the status, which is written first if both are due, so that a refused patch delays nothing.
        if lacks_transport(tenant) {
            let patch = json!({"spec": {"transport": Transport::NodePort}});
            self.out.writes.push(Write::merge::<Tenant>(&key, Some(&tenant.revision), patch));
        }
        let copy = tenant.status.as_ref().and_then(|status| status.kept.as_ref()).map(kept::copy);
        if let Some(copy) = copy.filter(|copy| kept_copy(tenant) != Some(copy) && !tenant.is_deleting()) {
            let patch = json!({"metadata": {"annotations": {Kept::ANNOTATION: copy}}});
            self.out.writes.push(Write::merge::<Tenant>(&key, Some(&tenant.revision), patch));
        }
    }

    fn set_up(&mut self, key: &Key, tenant: &Entry<Tenant>) -> Setup {
        let stalled = |obstacle| Setup { enrolment: Enrolment::Preparing, obstacle };
        let finalizers = tenant.metadata.finalizers.clone().unwrap_or_default();
        if !finalizers.iter().any(|finalizer| finalizer == names::TEARDOWN) {
            // Only after the status, which is how a restored Tenant is told from a new one, and only with the
            // annotation, which is how a backup of this release is told from one of 0.1.0.
            if let Some(kept) = tenant.status.as_ref().and_then(|status| status.kept.as_ref()) {
                let finalizers = [finalizers, vec![names::TEARDOWN.to_owned()]].concat();
                let metadata = json!({"finalizers": finalizers, "annotations": {Kept::ANNOTATION: kept::copy(kept)}});
                self.out.writes.push(Write::merge::<Tenant>(
                    key,
                    Some(&tenant.revision),
                    json!({ "metadata": metadata }),
                ));
            }
            return stalled(None);
        }

        let (namespace, labels) = (Key::cluster(tenant.wanted_namespace()), labels::of(Some(&key.name), None));
        match self.crds.namespaces.get(&namespace) {
            None => {
                let mut labels = labels;
                labels.insert("pod-security.kubernetes.io/enforce".to_owned(), "restricted".to_owned());
                self.out.writes.push(Write::create::<Namespace>(
                    &namespace,
                    Namespace { metadata: labelled(labels), ..Default::default() },
                ));
                return stalled(None);
            }
            Some(found) if found.deleting => {
                let message = format!("the namespace {namespace} is being deleted, and is made again once it is gone");
                return stalled(Some(Verdict::no(Reason::NamespaceDeleting, message)));
            }
            Some(found) if found.tenant.as_ref() != Some(&key.name) => {
                let message = format!(
                    "the hub did not create the namespace {namespace} for this Tenant: set spec.namespace to an unused \
                     name"
                );
                return stalled(Some(Verdict::no(Reason::NamespaceTaken, message)));
            }
            Some(_) => {}
        }

        let binding = Key::new(namespace.name.clone(), names::HUB);
        let Settings { tenant_role, namespace: home, service_account, .. } = self.settings.clone();
        let hub =
            Subject { kind: "ServiceAccount".into(), namespace: Some(home), name: service_account, api_group: None };
        let role_ref =
            RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "ClusterRole".into(), name: tenant_role };
        let manifest = RoleBinding { metadata: labelled(labels), role_ref, subjects: Some(vec![hub]) };
        self.ensure::<RoleBinding>(&binding, found(self.cluster.bindings.get(&binding), |b| &b.hash), Some(manifest));
        if !self.crds.secrets.is_listed(&namespace.name) {
            return stalled(None);
        }

        let policy = self.admissions.policies.get(&namespace.name);
        if let Some(policy) =
            policy.filter(|policy| policy.uses_default_proxy() && !self.crds.proxies.contains(&policy.proxy))
        {
            let own = Some(&*key.name).filter(|_| policy.proxy.namespace == namespace.name);
            let proxy = Proxy { metadata: labelled(labels::of(own, None)), spec: Default::default(), status: None };
            self.out.writes.push(Write::create::<Proxy>(&policy.proxy, proxy));
        }
        let (upkeep, enrolment) = self.access.reconcile_enrolment(self.crds, &key.name, self.now);
        self.out.writes.extend(upkeep.writes);
        if let Some(at) = upkeep.revisit {
            self.out.revisit(Task::Tenant(key.name.clone()), at, self.now);
        }
        Setup { enrolment, obstacle: None }
    }

    /// Deleting the namespace takes everything in it. What is held outside it is released as its owners go.
    fn tear_down(&mut self, key: &Key, tenant: &Entry<Tenant>) -> Verdict {
        let namespace = Key::cluster(tenant.wanted_namespace());
        match self.crds.namespaces.get(&namespace) {
            Some(found) if found.tenant.as_ref() == Some(&key.name) => {
                let balancers = self.admissions.quotas.get(&namespace.name).map_or(0, |quota| quota.total());
                if balancers > 0 && !tenant.confirms_deletion() && !found.deleting {
                    let confirm = format!("kubectl annotate tenant {} {}=true", key.name, labels::CONFIRM_DELETE);
                    let message =
                        format!("its {balancers} load balancers still serve; to delete them too, run: {confirm}");
                    return Verdict::no(Reason::DeletionUnconfirmed, message);
                }
                let mut records = self.cluster.dns_endpoints.in_namespace(&namespace.name);
                if let Some((record, _)) = records.find(|(_, it)| it.hostname.is_some()).filter(|_| !found.deleting) {
                    let message = format!(
                        "waiting for its DNS records to go before its addresses do: if that lasts, see that external-dns \
                         runs, or delete the DNSEndpoints such as {record}"
                    );
                    return Verdict::no(Reason::Deleting, message);
                }
                if !found.deleting {
                    self.out.writes.push(Write::delete::<Namespace>(&namespace, &found.revision));
                }
            }
            None if self.allocations.is_held_from(&namespace.name) => {
                self.out.changes.push(Change::NamespaceGone(namespace.name.clone()));
                self.out.delayed.push((Task::Tenant(key.name.clone()), COUNT_DELAY));
            }
            _ => {
                let mut finalizers = tenant.metadata.finalizers.clone().unwrap_or_default();
                if finalizers.extract_if(.., |finalizer| finalizer == names::TEARDOWN).count() > 0 {
                    let patch = json!({"metadata": {"finalizers": finalizers}});
                    self.out.writes.push(Write::merge::<Tenant>(key, Some(&tenant.revision), patch));
                }
            }
        }
        Verdict::no(Reason::Deleting, format!("waiting for the namespace {namespace} to go"))
    }
}
