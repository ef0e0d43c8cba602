//! Text that users type and that ends up in requests: hostnames, paths and headers.

use super::Checked;
use super::field::quoted;
use crate::{limits, names};

/// Checks a hostname, which may start with `*.`.
pub fn hostname(text: &str) -> Checked {
    require!(
        text.len() <= 253 && names::is_dns_subdomain(text.strip_prefix("*.").unwrap_or(text)),
        "hostname {} must be a DNS name in lower case, such as shop.example.com or *.example.com, with no port",
        quoted(text)
    );
    Ok(())
}

/// Checks the name of one host.
pub fn precise_hostname(text: &str) -> Checked {
    require!(!text.starts_with('*'), "hostname {} must not be a wildcard here", quoted(text));
    hostname(text)
}

/// Checks what a request's Host is changed to.
pub fn authority(text: &str) -> Checked {
    let is_port = |port: &str| !port.starts_with(['0', '+']) && port.parse::<u16>().is_ok();
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    precise_hostname(&host.to_ascii_lowercase())
}

/// Whether `path` can be the path of a health check.
pub fn is_http_path(path: &str) -> bool {
    path.starts_with('/') && path.len() <= limits::PATH_BYTES && path.chars().all(|c| c.is_ascii_graphic())
}

/// Checks a path that requests are compared with, or changed to.
pub fn path(text: &str) -> Checked {
    require!(text.starts_with('/'), "path {} must start with '/'", quoted(text));
    require!(text.len() <= limits::PATH_BYTES, "path {} must have up to {} bytes", quoted(text), limits::PATH_BYTES);
    require!(
        is_http_path(text) && !text.contains(['?', '#']),
        "path {} must have no query, fragment, space or character outside ASCII: percent-encode them",
        quoted(text)
    );
    Ok(())
}

/// Checks a word of HTTP, such as a method.
pub fn token(what: &str, text: &str) -> Checked {
    const SIGNS: &str = "!#$%&'*+-.^_`|~";
    let most = limits::NAME_BYTES;
    require!(
        (1..=most).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || SIGNS.contains(c)),
        "{what} {} must be 1 to {most} letters, digits or any of {SIGNS}",
        quoted(text)
    );
    Ok(())
}

/// Checks the name of a header, in either case. Pseudo-headers are not valid.
pub fn header_name(text: &str) -> Checked {
    token("header name", text)
}

/// Checks the name of a header as the model holds it.
pub fn lower_case_header(text: &str) -> Checked {
    header_name(text)?;
    require!(!text.contains(|c: char| c.is_ascii_uppercase()), "header name {} must be in lower case", quoted(text));
    Ok(())
}

/// Checks the name, in either case, of a header that is set, added to or removed.
pub fn changed_header(text: &str) -> Checked {
    header_name(text)?;
    let name = text.to_ascii_lowercase();
    require!(name != "host", "the header Host cannot be changed like others: rewrite the hostname instead");
    require!(
        !matches!(name.as_str(), "content-length" | "transfer-encoding"),
        "the header {text} cannot be changed, since it says where a message ends"
    );
    // Some of them override the timeouts and retry limits that protect a shared Envoy.
    require!(!name.starts_with("x-envoy-"), "the header {text} cannot be changed, since Envoy acts on it");
    Ok(())
}

/// Checks the value of a header. The message does not quote it, since it may be a credential.
pub fn header_value(text: &str) -> Checked {
    let most = limits::VALUE_BYTES;
    require!(text.len() <= most, "a value must have up to {most} bytes, not {}", text.len());
    require!(
        !text.contains(|c: char| c.is_ascii_control() && c != '\t'),
        "a value must have no line break or other control character"
    );
    Ok(())
}

/// Checks text that has no syntax worth checking, but must be safe in a name or a header.
pub fn visible(what: &str, text: &str) -> Checked {
    let most = limits::REFERENCE_BYTES;
    require!(
        (1..=most).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic()),
        "{what} {} must be 1 to {most} visible ASCII characters",
        quoted(text)
    );
    Ok(())
}

/// Checks a protocol that requests may upgrade to, such as `spdy/3.1`, in lower case.
pub fn upgrade(text: &str) -> Checked {
    text.splitn(2, '/').try_for_each(|part| token("protocol", part))?;
    require!(!text.contains(|c: char| c.is_ascii_uppercase()), "protocol {} must be in lower case", quoted(text));
    // Envoy takes `connect` for the method, which would have it open tunnels.
    let hides_requests =
        matches!(text.split('/').next(), Some("h2" | "h2c" | "http" | "tls" | "connect" | "connect-udp"));
    require!(!hides_requests, "protocol {} cannot pass, since no rule would see the requests inside it", quoted(text));
    Ok(())
}
