//! The certificate that a class's load balancer shows for the hosts that have none of their own.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::DOMAIN;
use fairlead_proto::{Reason, SecretKind};
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::networking::v1::IngressClass;

use super::certificates::{CERTIFICATE, ServerSettings, TlsClaims};
use super::classes::Balancer;
use super::conflict::{Certificate, Claim};
use crate::annotations::spelling::DEFAULT_CERTIFICATE;
use crate::cache::ContentKind;
use crate::checks::certificates::review;
use crate::engine::JobContext;
use crate::notice::Notice;
use crate::tls;

/// Sends the Secret, and claims every host for it ahead of any Ingress's default certificate.
pub(super) fn claim(cx: &JobContext, balancer: &Balancer, class: &Key, uid: &str, secret: &Key) -> Option<TlsClaims> {
    let target = ObjectRef::of::<IngressClass>(class);
    let read = tls::read(cx, ContentKind::Secret, secret, SecretKind::Certificate).inspect_err(|cause| {
        let message = format!("{cause} Until then {DOMAIN}/{DEFAULT_CERTIFICATE} has no effect.");
        cx.out.event_once(&target, uid, &Notice::warning(Reason::InvalidCertificate, message));
    });
    let certificate = Some(Certificate { secret: Some(secret.clone()), name: tls::send(cx, read.ok()?) });
    review(cx, &target, uid, std::slice::from_ref(secret), &[]);
    let claim = Claim { empty: false, is_issued: false, created: i64::MIN, ingress: class.clone(), certificate };
    cx.out.publish(&balancer.key("", CERTIFICATE), claim.clone());
    let claims = BTreeMap::from([(String::new(), claim)]);
    Some(TlsClaims { ingress: class.clone(), claims, servers: ServerSettings::default(), is_provisional: false })
}
