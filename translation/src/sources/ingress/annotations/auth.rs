//! The annotations that ask a client to prove who it is. Any fault in one refuses every client.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{
    BasicAuthPolicy, CertificateMode, ClientCertificatePolicy, ContentRef, ExternalAuthPolicy, JwtClaim, JwtIssuer,
    JwtPolicy,
};
use fairlead_proto::{Reason, limits, validate};
use fairlead_runtime::Key;

use super::Behaviour;
use super::reader::{Reader, number, switch};
use crate::annotations::{Guard, Parsed, values};
use crate::sources::ingress::objects::Ingress;
use crate::sources::ingress::{access, snippets};

/// What `auth-tls-*` ask of the clients of a host.
#[derive(Debug)]
pub(in crate::sources::ingress) struct CertificateAuth {
    /// The Secret with the authorities.
    pub secret: Key,
    /// The most certificates in a client's chain below its authority.
    pub max_depth: u32,
    pub policy: ClientCertificatePolicy,
}

pub(super) fn read(reader: &Reader, ingress: &Ingress, behaviour: &mut Behaviour) {
    let authorities = reader.guard("auth-ca-secret", |text| reader.own_object(text));
    let authorities = authorities.map(|secret| ContentRef { kind: "Secret".into(), name: secret.name.to_string() });
    behaviour.policies.basic_auth = basic(reader);
    behaviour.policies.external_auth = external(reader, authorities.clone());
    behaviour.policies.jwt = jwt(reader, authorities);
    behaviour.auth_headers = reader.guard("auth-proxy-set-headers", |text| reader.own_object(text));

    // A fault in these must refuse the clients of the whole host.
    (behaviour.certificate, behaviour.host_guard) = reader.apart(|| certificate(reader));

    let has_proof = behaviour.policies.basic_auth.is_some() || behaviour.policies.external_auth.is_some();
    let any = reader.setting("satisfy", |text| one_of(text, [("any", true), ("all", false)]));
    if any == Some(true) && has_proof && behaviour.guard.faults.is_empty() {
        let (allowlists, others) = access::split_allowlists(&ingress.annotations);
        behaviour.satisfied_by = Some(Guard::read(&allowlists).ranges().map(|ranges| ranges.cidrs).unwrap_or_default());
        behaviour.guard = Guard::read(&others);
    }
}

fn basic(reader: &Reader) -> Option<BasicAuthPolicy> {
    if reader.first_of(&["auth-type"]).is_none() {
        reader.close_if_any(&["auth-secret", "auth-realm", "auth-secret-type"], "auth-type: basic");
        return None;
    }
    let is_basic = |text: &str| {
        (values::keyword(text) == "basic").then_some(()).ok_or("use basic, with a Secret from htpasswd".into())
    };
    reader.guard("auth-type", is_basic)?;
    if reader.text("auth-secret").is_none() {
        reader.close_if_any(&["auth-type"], "auth-secret");
    }
    Some(BasicAuthPolicy {
        secret_name: reader.guard("auth-secret", |text| reader.own_object(text))?.name.to_string(),
        keys_are_users: reader
            .guard("auth-secret-type", |text| one_of(text, [("auth-file", false), ("auth-map", true)])),
        realm: reader.text("auth-realm").map(str::to_owned),
    })
}

fn external(reader: &Reader, authorities: Option<ContentRef>) -> Option<ExternalAuthPolicy> {
    let Some(url) = reader.text("auth-url") else {
        let parts = ["auth-signin", "auth-response-headers", "auth-method", "auth-snippet", "auth-proxy-set-headers"];
        reader.close_if_any(&parts, "auth-url");
        return None;
    };
    let mut headers = BTreeMap::new();
    headers.extend(reader.text("auth-request-redirect").map(|text| ("x-auth-request-redirect".into(), text.into())));
    match reader.text("auth-snippet").map(snippets::auth_headers) {
        Some(Ok(more)) => headers.extend(more),
        Some(Err(cause)) => {
            reader.close(Reason::AccessControlUnsupported, &snippets::refusal(reader.key("auth-snippet"), &cause))
        }
        None => {}
    }
    let parameter = reader.text("auth-signin-redirect-param").unwrap_or("rd");
    Some(ExternalAuthPolicy {
        url: url.into(),
        method: reader.text("auth-method").map(str::to_owned),
        headers: Some(headers),
        identity_headers: reader
            .text("auth-response-headers")
            .map(|text| values::items(text).map(str::to_owned).collect()),
        sign_in_url: reader.text("auth-signin").map(|url| with_way_back(url, parameter)),
        always_set_cookie: reader.setting("auth-always-set-cookie", switch),
        ca_certificate_ref: authorities,
    })
}

/// The sign-in URL with the request's own URL in `parameter`, unless it has that parameter already.
fn with_way_back(url: &str, parameter: &str) -> String {
    let query = url.split_once('?').map(|(_, query)| query);
    let mut pairs = query.into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split_once('='));
    if pairs.any(|(name, value)| name == parameter && !value.is_empty()) {
        return url.into();
    }
    let separator = if query.is_some() { '&' } else { '?' };
    format!("{url}{separator}{parameter}=$scheme://$http_host$escaped_request_uri")
}

fn jwt(reader: &Reader, authorities: Option<ContentRef>) -> Option<JwtPolicy> {
    let Some(issuer) = reader.text("jwt-issuer") else {
        reader.close_if_any(
            &["jwt-audiences", "jwt-key-set-url", "jwt-required-claims", "jwt-claim-headers"],
            "jwt-issuer",
        );
        return None;
    };
    if reader.text("jwt-audiences").is_none() {
        reader.close_if_any(&["jwt-issuer"], "jwt-audiences");
    }
    let list = |text| str::split(text, ',').map(str::trim).filter(|item| !item.is_empty());
    let claim = |item: &str| {
        let (name, values) = item.split_once('=').map_or((item, None), |(name, values)| (name, Some(values)));
        let values = values.map(|values| values.split('|').map(|value| value.trim().to_owned()).collect());
        JwtClaim { name: name.trim().into(), values }
    };
    let header = |item: &str| {
        let (header, claim) = item.split_once('=').ok_or("use pairs of a header and a claim, such as x-email=email")?;
        Ok((header.trim().to_owned(), claim.trim().to_owned()))
    };
    Some(JwtPolicy {
        issuers: vec![JwtIssuer {
            issuer: issuer.into(),
            audiences: list(reader.text("jwt-audiences")?).map(str::to_owned).collect(),
            key_set_url: reader.text("jwt-key-set-url").map(str::to_owned),
            key_set_ref: None,
            ca_certificate_ref: authorities,
        }],
        required_claims: reader.text("jwt-required-claims").map(|text| list(text).map(claim).collect()),
        claim_headers: reader.guard("jwt-claim-headers", |text| list(text).map(header).collect()),
        ..JwtPolicy::default()
    })
}

fn certificate(reader: &Reader) -> Option<CertificateAuth> {
    const MODES: [(&str, Option<CertificateMode>); 4] = [
        ("on", Some(CertificateMode::Required)),
        ("optional", Some(CertificateMode::Optional)),
        ("optional_no_ca", Some(CertificateMode::Unverified)),
        ("off", None),
    ];
    let mode = reader.guard("auth-tls-verify-client", |text| one_of(text, MODES));
    if mode == Some(None) || reader.text("auth-tls-secret").is_none() {
        reader.close_if_any(
            &["auth-tls-verify-client", "auth-tls-match-cn"],
            "a client certificate that auth-tls-secret verifies",
        );
        return None;
    }
    let policy = ClientCertificatePolicy {
        mode: mode.flatten(),
        subject_pattern: reader.guard("auth-tls-match-cn", found_anywhere),
        forward: reader.setting("auth-tls-pass-certificate-to-upstream", switch),
        error_url: reader.text("auth-tls-error-page").map(str::to_owned),
    };
    let max_depth = reader.guard("auth-tls-verify-depth", chain_depth).unwrap_or(USUAL_DEPTH);
    Some(CertificateAuth {
        secret: reader.guard("auth-tls-secret", |text| reader.own_object(text))?,
        max_depth,
        policy,
    })
}

/// A leaf and one intermediate authority.
const USUAL_DEPTH: u32 = 2;

/// Reads a depth. nginx counts the intermediate authorities, and the model counts the leaf too.
fn chain_depth(text: &str) -> Parsed<u32> {
    Ok(number(text)?.saturating_add(1).min(limits::CHAIN_DEPTH))
}

/// The expression that matches a whole text if `pattern` is found anywhere in it, as nginx matches.
pub(super) fn found_anywhere(pattern: &str) -> Parsed<String> {
    let whole = format!(".*(?:{pattern}).*");
    validate::regex(pattern).and_then(|()| validate::regex(&whole)).map_err(|cause| cause.to_string())?;
    Ok(whole)
}

/// Reads one of some words, in any case.
pub(super) fn one_of<T: Copy, const N: usize>(text: &str, choices: [(&str, T); N]) -> Parsed<T> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value);
    found.ok_or_else(|| format!("use {}", choices.map(|(word, _)| word).join(" or ")))
}
