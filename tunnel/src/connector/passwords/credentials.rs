//! Reads who asks, and with which password, from the headers of a request.

use std::net::{IpAddr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use fairlead_proto::tunnel::passwords::CLIENT_HEADER;
use http::HeaderMap;
use http::header::AUTHORIZATION;

/// The longest password, which is the longest that `htpasswd` takes. Most hashes take longer for a longer password.
const PASSWORD_BYTES: usize = 256;

/// What a client has sent. It has no `Debug`, to keep the password out of logs.
pub(super) struct Credentials {
    pub user: String,
    pub password: Vec<u8>,
    /// The client's IPv4 address or IPv6 network. It is empty if Envoy has named no address.
    pub client: String,
}

impl Credentials {
    /// The credentials of the scheme Basic, if the headers have any that could be right.
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
        let decoded = STANDARD_NO_PAD.decode(encoded.trim_start().trim_end_matches('=')).ok()?;
        let mut parts = decoded.splitn(2, |byte| *byte == b':');
        let (user, password) = (str::from_utf8(parts.next()?).ok()?, parts.next()?);
        // bcrypt repeats a password with a NUL after it, so a NUL would let a second password match.
        let is_usable = password.len() <= PASSWORD_BYTES && !password.contains(&0);
        (scheme.eq_ignore_ascii_case("basic") && is_usable).then(|| Self {
            user: user.into(),
            password: password.into(),
            client: client(headers).map(|address| address.to_string()).unwrap_or_default(),
        })
    }
}

/// One IPv6 client can choose among all addresses of its /64, so those count as one.
fn client(headers: &HeaderMap) -> Option<IpAddr> {
    Some(match headers.get(CLIENT_HEADER)?.to_str().ok()?.parse::<IpAddr>().ok()?.to_canonical() {
        IpAddr::V4(v4) => v4.into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    })
}
