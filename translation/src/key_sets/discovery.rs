//! OpenID Connect discovery, by which an issuer names the URL of its key set.

use fairlead_proto::Reason;
use serde::Deserialize;

use super::location::{Location, shown};
use crate::engine::Reader;
use crate::notice::Notice;

#[derive(Deserialize)]
struct Document {
    issuer: String,
    jwks_uri: String,
}

/// Where the discovery document of `issuer` is.
pub(super) fn location(cx: &Reader, issuer: &str) -> Result<Location, Notice> {
    if issuer.contains(['?', '#']) {
        let message = format!(
            "The issuer {} has a query or a fragment, so it has no discovery document. Give the URL of its key set.",
            shown(issuer)
        );
        return Err(Notice::warning(Reason::InvalidKeySet, message));
    }
    Location::parse(cx, &format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))
}

/// Where the discovery document `body` says that the keys of `issuer` are. An error is in whole sentences.
pub(super) fn key_set_location(cx: &Reader, issuer: &str, body: &str) -> Result<Location, String> {
    let subject = format!("The discovery document of {}", shown(issuer));
    let document: Document = serde_json::from_str(body.trim_start_matches('\u{feff}')).map_err(|_| {
        format!("{subject} is not JSON with an issuer and a jwks_uri. Correct the issuer, or give the key set's URL.")
    })?;
    if document.issuer != issuer {
        return Err(format!(
            "{subject} is for the issuer {}. Write the issuer exactly as the provider does, or give the key set's URL.",
            shown(&document.issuer)
        ));
    }
    let location = Location::parse(cx, &document.jwks_uri)
        .map_err(|refusal| format!("{subject} names a key set that is out of reach. {}", refusal.message))?;
    if location.url.scheme_str() == Some("http") && issuer.to_ascii_lowercase().starts_with("https:") {
        return Err(format!("{subject} names a key set without https. Correct that, or give the key set's URL."));
    }
    Ok(location)
}
