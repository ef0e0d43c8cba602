//! The policies that keep clients out.

use fairlead_api::tenant_cluster::{
    AddressPolicy, BasicAuthPolicy, CertificateMode, ClientCertificatePolicy, ExternalAuthPolicy, JwtIssuer, JwtPolicy,
};
use fairlead_proto::client_certificate::Mode;
use fairlead_proto::{
    AuthRequest, BasicAuth, ClientCertificate, Destination, Jwt, RequiredClaim, TokenIssuer, TokenVerifier, names,
    template,
};
use ipnet::IpNet;
use prost::Message;

use super::url::{Reached, Url};
use super::{Effects, Owner, content, invalid, url};
use crate::annotations::{Guard, values};
use crate::backend::passwords;
use crate::backend::passwords::Format;
use crate::key_sets;
use crate::key_sets::Source;
use crate::notice::{Notice, quoted};

type Translated = Result<Effects, Notice>;

pub(super) fn source_ranges(policy: &AddressPolicy) -> Translated {
    let allowed = policy.allow.as_deref().map(networks).transpose()?;
    let guard = allowed
        .map(Guard::of_networks)
        .unwrap_or_default()
        .without(&networks(policy.deny.as_deref().unwrap_or_default())?);
    Ok(Effects { guard, ..Effects::default() })
}

pub(super) fn networks(items: &[String]) -> Result<Vec<IpNet>, Notice> {
    let bad =
        |item: &str| invalid(format_args!("{} must be a network such as 192.0.2.0/24 or 2001:db8::/32", quoted(item)));
    items.iter().map(|item| values::network(item.trim()).ok_or_else(|| bad(item))).collect()
}

pub(super) fn client_certificate(policy: &ClientCertificatePolicy) -> Translated {
    let mode = match policy.mode.unwrap_or(CertificateMode::Required) {
        CertificateMode::Required => Mode::Required,
        CertificateMode::Optional => Mode::Optional,
        CertificateMode::Unverified => Mode::Unverified,
    };
    if mode == Mode::Unverified && policy.subject_pattern.is_some() {
        return Err(invalid(
            "anyone can make an unverified certificate with any subject, so verify certificates or drop the pattern",
        ));
    }
    Ok(Effects::filter(ClientCertificate {
        mode: mode.into(),
        authorities: String::new(),
        subject_pattern: policy.subject_pattern.clone().unwrap_or_default(),
        forward: policy.forward.unwrap_or_default(),
        error_url: with_variables(policy.error_url.as_deref())?,
    }))
}

pub(super) fn jwt(owner: &Owner, policy: &JwtPolicy) -> Translated {
    let mut notices = Vec::new();
    let issuers = policy.issuers.iter().map(|one| issuer(owner, one, &mut notices)).collect::<Result<_, _>>()?;
    let required = policy.required_claims.iter().flatten();
    let headers = policy.claim_headers.iter().flatten();
    let verifier = TokenVerifier {
        issuers,
        required_claims: required
            .map(|claim| RequiredClaim { name: claim.name.clone(), values: claim.values.clone().unwrap_or_default() })
            .collect(),
        claim_headers: headers.map(|(header, claim)| (header.to_ascii_lowercase(), claim.clone())).collect(),
    };
    // Equal settings have one verifier, whichever objects they are written on.
    let digest = fairlead_proto::Digest::of(verifier.encode_to_vec()).to_string();
    let name = format!("{}/{}/jwt", owner.key.namespace, names::hashed("verifier", &digest));
    let filter = Jwt {
        destination: name.clone(),
        header: policy.header.as_deref().unwrap_or_default().to_ascii_lowercase(),
        cookie: policy.cookie.clone().unwrap_or_default(),
        identity_headers: verifier.claim_headers.keys().cloned().collect(),
    };
    // That is where a token is looked for anyway, after its scheme.
    let header = if filter.header == "authorization" { String::new() } else { filter.header.clone() };
    let destinations = vec![Destination { name, token_verifier: Some(verifier), ..Destination::default() }];
    Ok(Effects { destinations, notices, ..Effects::filter(Jwt { header, ..filter }) })
}

fn issuer(owner: &Owner, issuer: &JwtIssuer, notices: &mut Vec<Notice>) -> Result<TokenIssuer, Notice> {
    if issuer.audiences.is_empty() {
        return Err(invalid("name the audiences, or the issuer's tokens for any other application would pass too"));
    }
    let authorities = issuer.ca_certificate_ref.as_ref().map(|reference| content(owner, reference));
    let source = match (&issuer.key_set_url, &issuer.key_set_ref) {
        (Some(_), Some(_)) => {
            return Err(invalid("a key set comes from a URL or from an object, so remove one of them"));
        }
        (Some(url), None) => Source::Url { url: url.clone(), authorities },
        (None, Some(reference)) => {
            let (kind, key) = content(owner, reference);
            Source::Object(kind, key)
        }
        (None, None) => Source::Discovery { issuer: issuer.issuer.clone(), authorities },
    };
    let key_set = key_sets::need(owner.cx, &owner.key.namespace, &source)?;
    notices.extend(key_set.notices);
    let takes_any = issuer.audiences.iter().any(|audience| audience == "*");
    let audiences = if takes_any { Vec::new() } else { issuer.audiences.clone() };
    Ok(TokenIssuer { name: issuer.issuer.clone(), audiences, key_set: key_set.name })
}

pub(super) fn basic(owner: &Owner, policy: &BasicAuthPolicy) -> Translated {
    let format = if policy.keys_are_users == Some(true) { Format::Map } else { Format::Htpasswd };
    let file = passwords::need(owner.cx, &owner.key.sibling(&*policy.secret_name), format)?;
    let realm = policy.realm.clone().unwrap_or_else(|| "Restricted".into());
    let filter = BasicAuth { destination: file.destination.name.clone(), file: file.name, realm };
    Ok(Effects { destinations: vec![file.destination], notices: file.notices, ..Effects::filter(filter) })
}

pub(super) fn external(owner: &Owner, policy: &ExternalAuthPolicy) -> Translated {
    let url = Url::parse(&policy.url).map_err(invalid)?;
    let authorities = policy.ca_certificate_ref.as_ref().map(|reference| content(owner, reference));
    let reached =
        (owner.own_urls)(&url).unwrap_or_else(|| url::reach(owner.cx, &owner.key.namespace, &url, authorities));
    let Reached { destination, guard, notices } = reached?;
    let header = |(name, value): (&String, &String)| Ok((name.to_ascii_lowercase(), with_variables(Some(value))?));
    let filter = AuthRequest {
        destination: destination.name.clone(),
        method: policy.method.as_deref().unwrap_or_default().to_ascii_uppercase(),
        host: url.authority(),
        path: url.path,
        headers: policy.headers.iter().flatten().map(header).collect::<Result<_, Notice>>()?,
        identity_headers: policy.identity_headers.iter().flatten().map(|name| name.to_ascii_lowercase()).collect(),
        sign_in_url: with_variables(policy.sign_in_url.as_deref())?,
        always_set_cookie: policy.always_set_cookie.unwrap_or_default(),
    };
    Ok(Effects { guard, destinations: vec![destination], notices, ..Effects::filter(filter) })
}

fn with_variables(text: Option<&str>) -> Result<String, Notice> {
    template::from_nginx(text.unwrap_or_default()).map_err(invalid)
}
