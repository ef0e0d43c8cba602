//! The join token.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fairlead_proto::names::is_dns_label;
use ring::digest::{SHA256, digest};

const PREFIX: &str = "fl1";

/// What lets one agent join as one tenant: `fl1.<tenant>.<secret>.<pin>`. It has no `Display`, to keep it out of logs.
#[derive(Clone)]
pub struct JoinToken {
    /// The Tenant's name.
    pub tenant: String,
    /// The random bytes that the hub compares with its own copy.
    pub secret: [u8; 32],
    /// The [pin](Self::pin) of the authority that signs the hub's certificate.
    pub authority: [u8; 32],
}

/// Text that is not a join token.
#[derive(Debug, thiserror::Error)]
#[error("the join token is malformed: copy all of the key `token` of the Secret join-token, decoded from base64")]
pub struct MalformedToken;

impl JoinToken {
    /// The SHA-256 hash of a certificate in DER.
    pub fn pin(certificate: &[u8]) -> [u8; 32] {
        let mut pin = [0; 32];
        pin.copy_from_slice(digest(&SHA256, certificate).as_ref());
        pin
    }

    /// The token as text.
    pub fn reveal(&self) -> String {
        let [secret, authority] = [self.secret, self.authority].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        format!("{PREFIX}.{}.{secret}.{authority}", self.tenant)
    }
}

impl FromStr for JoinToken {
    type Err = MalformedToken;

    fn from_str(text: &str) -> Result<Self, MalformedToken> {
        let bytes = |part| URL_SAFE_NO_PAD.decode(part).ok().and_then(|raw| raw.try_into().ok()).ok_or(MalformedToken);
        match text.trim_start_matches('\u{feff}').trim().splitn(5, '.').collect::<Vec<_>>()[..] {
            [PREFIX, tenant, secret, authority] if is_dns_label(tenant) => {
                Ok(Self { tenant: tenant.to_owned(), secret: bytes(secret)?, authority: bytes(authority)? })
            }
            _ => Err(MalformedToken),
        }
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinToken").field("tenant", &self.tenant).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_being_pasted_but_not_being_cut() {
        let text = JoinToken { tenant: "east".into(), secret: [7; 32], authority: [9; 32] }.reveal();
        assert_eq!(format!("\u{feff} {text}\r\n").parse::<JoinToken>().unwrap().reveal(), text);
        assert!(text[..text.len() - 4].parse::<JoinToken>().is_err());
    }
}
