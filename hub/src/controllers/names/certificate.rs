//! Keeps the Certificate of one hostname, and removes its Secret with it.

use fairlead_api::{Issuer, labels};
use fairlead_runtime::Write;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::{NamesController, Outcome};
use crate::admit::policy::Policy;
use crate::cache::certificates::{Certificate, CertificateSpec, IssuerRef, SecretTemplate};
use crate::cache::name_ledgers::Name;
use crate::controllers::{Reconciler, labelled};

impl Reconciler<'_, NamesController> {
    pub(super) fn certificate(&mut self, name: &Name, policy: &Policy) {
        let key = name.object();
        let old = self.cluster.certificates.get(&key);
        let write = match (self.outcome(name, policy), &policy.names.issuer, old) {
            (Outcome::Keep, ..) => None,
            (Outcome::Write, Some(issuer), Some(old)) => {
                let spec = spec(name, policy, issuer);
                (old.spec != spec)
                    .then(|| Write::replace::<Certificate>(&key, &old.revision, vec![("/spec", json!(spec))]))
            }
            (Outcome::Write, Some(issuer), None) => self.has_crd(name.purpose).then(|| {
                let spec = spec(name, policy, issuer);
                let mut metadata = labelled(labels::of(Some(&policy.tenant), None));
                metadata.annotations = Some(spec.secret_template.annotations.clone());
                Write::create::<Certificate>(&key, Certificate { metadata, spec, status: None })
            }),
            (_, _, Some(old)) => Some(Write::delete::<Certificate>(&key, &old.revision)),
            // Only now, or cert-manager would fill the Secret again.
            (_, _, None) => {
                let served = self.crds.tls.get(&key).map(|secret| &secret.revision);
                let unusable = || self.crds.secrets.get(&key).map(|secret| &secret.revision);
                served.or_else(unusable).map(|revision| Write::delete::<Secret>(&key, revision))
            }
        };
        self.out.writes.extend(write);
    }
}

fn spec(name: &Name, policy: &Policy, issuer: &Issuer) -> CertificateSpec {
    let or = |own: &Option<String>, default: &str| own.clone().filter(|own| !own.is_empty()).unwrap_or(default.into());
    let mut labels = labels::of(Some(&policy.tenant), None);
    labels.insert(labels::ISSUED.to_owned(), "true".to_owned());
    CertificateSpec {
        dns_names: vec![name.hostname.to_string()],
        issuer_ref: IssuerRef {
            name: issuer.name.clone(),
            kind: or(&issuer.kind, "ClusterIssuer"),
            group: or(&issuer.group, "cert-manager.io"),
        },
        secret_name: name.object().name.to_string(),
        secret_template: SecretTemplate {
            labels,
            annotations: [(labels::FOR_HOSTNAME.to_owned(), name.hostname.to_string())].into(),
        },
        usages: ["digital signature", "key encipherment", "server auth"].map(str::to_owned).into(),
    }
}
