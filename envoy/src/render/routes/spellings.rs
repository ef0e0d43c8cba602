//! The other spellings of a guarded path, such as `/Admin`, `/admin;x` and `/%61dmin.php` for `/admin`.
//!
//! On a hostname with a guard, `filters/spellings.lua` writes each request's path in a plain spelling, and Envoy routes the
//! request again. The routes from this module match that spelling, and answer 403 to the clients outside the guard's
//! ranges, or to every client if the guard asks for a proof. They send nothing on, so the backend gets the path as it came, and other clients are routed as before.

use std::net::IpAddr;
use std::sync::LazyLock;

use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteMatch, VirtualHost};
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::LuaPerRoute;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::text_match::Mode;
use fairlead_proto::{SourceRanges, TextMatch, validate};
use ipnet::IpNet;
use prost::Message;

use super::condition::{Condition, any_path, header, matching, open_ended};
use super::{Encoded, action, encode};
use crate::render::filters::SPELLINGS;
use crate::render::wire::{any, text};

/// The path in its plain spelling. The header does not leave Envoy.
pub const PATH_HEADER: &str = "x-fairlead-path";

/// The plain path with a final slash, and with a slash before each dot, so that `/admin/` is a prefix of the value for
/// `/admin` and for `/admin.php`. It is `ambiguous` if servers disagree on the path's segments.
pub const SEGMENTS_HEADER: &str = "x-fairlead-segments";

/// The client's address as `4` or `6` and its bits, so that a network is a prefix. Envoy's own match of a route by
/// address is not yet a stable API.
pub const CLIENT_HEADER: &str = "x-fairlead-client";

/// What to join to a virtual host to turn the script on.
pub static ENABLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let typed_per_filter_config = [(SPELLINGS.into(), any(&LuaPerRoute::default()))].into();
    VirtualHost { typed_per_filter_config, ..Default::default() }.encode_to_vec()
});

/// Refuses a path that could be any path, since some server reads one of its segments as `..`.
pub static AMBIGUOUS: LazyLock<Encoded> = LazyLock::new(|| {
    let headers = vec![header(SEGMENTS_HEADER, text(MatchPattern::Exact("ambiguous".into())))];
    encode(&[action::answer(RouteMatch { headers, ..any_path() }, 403)], &[])
});

/// What the addresses of `network` start with, as `filters/address.lua` writes them.
pub fn network_bits(network: IpNet) -> String {
    let mut bits = match network.addr() {
        IpAddr::V4(address) => format!("4{:032b}", address.to_bits()),
        IpAddr::V6(address) => format!("6{:0128b}", address.to_bits()),
    };
    bits.truncate(1 + usize::from(network.prefix_len()));
    bits
}

/// What to join to a route so that it takes only the clients outside `ranges`.
pub fn outside(ranges: &SourceRanges) -> Vec<u8> {
    let not_in = |network| HeaderMatcher {
        invert_match: true,
        ..header(CLIENT_HEADER, text(MatchPattern::Prefix(network_bits(network))))
    };
    let headers: Vec<_> = IpNet::aggregate(&ranges.networks().collect()).into_iter().map(not_in).collect();
    let matched = (!headers.is_empty()).then(|| RouteMatch { headers, ..Default::default() });
    Route { r#match: matched, ..Default::default() }.encode_to_vec()
}

/// Routes that refuse every spelling of `path`, under the rest of `condition`. With `string_prefix`, they also refuse
/// the paths that only start with a prefix.
pub fn refusals(path: Option<&TextMatch>, condition: &Condition, string_prefix: bool) -> Vec<Route> {
    let refuse = |spelling: HeaderMatcher| {
        let mut headers = condition.to_match().headers;
        headers.insert(0, spelling);
        action::answer(RouteMatch { headers, path_specifier: any_path().path_specifier, ..condition.to_match() }, 403)
    };
    let segments = |pattern| refuse(header(SEGMENTS_HEADER, text(pattern)));
    let Some(path) = path else { return Vec::new() };
    let key = || format!("{}/", plain(&path.value).trim_end_matches('/').replace('.', "/."));
    match path.mode() {
        // The rule itself takes every path.
        Mode::Prefix if path.value == "/" => Vec::new(),
        Mode::Prefix if string_prefix => {
            vec![refuse(header(PATH_HEADER, text(MatchPattern::Prefix(plain(&path.value)))))]
        }
        Mode::Prefix => vec![segments(MatchPattern::Prefix(key()))],
        Mode::Exact => {
            vec![segments(MatchPattern::Exact(key())), segments(MatchPattern::Prefix(format!("{}.", key())))]
        }
        // The expression may ask for something that the plain spelling leaves out, such as a parameter.
        Mode::Regex => vec![action::answer(condition.to_match(), 403), refuse(plainly_matching(&path.value))],
    }
}

/// A route that refuses the requests of `condition` whose plain spelling `expression` does not match. It keeps
/// `/admin/users;.css` from an open rule for `/admin/.*\.css`.
pub fn lookalikes(expression: &str, condition: &Condition) -> Route {
    let mut matched = condition.to_match();
    matched.headers.push(HeaderMatcher { invert_match: true, ..plainly_matching(expression) });
    action::answer(matched, 403)
}

fn plainly_matching(expression: &str) -> HeaderMatcher {
    let mut parts = expression.split('%');
    let mut decoded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let visible = escaped(part.as_bytes()).is_some_and(|byte| byte.is_ascii_graphic());
        decoded.extend([if visible && !decoded.ends_with('\\') { r"\x" } else { "%" }, part]);
    }
    let usable = decoded == expression || validate::regex(&decoded).is_ok();
    let expression = if usable { &decoded } else { expression };
    header(PATH_HEADER, matching(format!("(?i:{})/?", open_ended(expression))))
}

/// The byte that the two hexadecimal digits at the start of `text` stand for.
fn escaped(text: &[u8]) -> Option<u8> {
    let digit = |at: usize| u8::try_from(char::from(*text.get(at)?).to_digit(16)?).ok();
    Some(digit(0)? * 16 + digit(1)?)
}

/// A rule's path in the spelling that the script gives to requests for it.
pub fn plain(path: &str) -> String {
    const LOOKALIKES: [(&str, &str); 8] = [
        ("%c0%ae", "."),
        ("%c0%af", "/"),
        ("%c1%9c", "/"),
        ("%c2%a0", "%20"),
        ("%c4%b0", "i"),
        ("%c4%b1", "i"),
        ("%c5%bf", "s"),
        ("%e2%84%aa", "k"),
    ];
    let mut bytes = path.as_bytes().to_vec();
    for _ in 0..3 {
        bytes = decoded(&bytes);
    }
    let spell = |byte: &u8| match byte.to_ascii_lowercase() {
        b'\\' => "/".into(),
        byte if byte.is_ascii_graphic() => char::from(byte).to_string(),
        byte => format!("%{byte:02x}"),
    };
    let whole: String = bytes.iter().take_while(|byte| !b"\0?#".contains(byte)).map(spell).collect();
    let whole = LOOKALIKES.iter().fold(whole, |whole, (written, read)| whole.replace(written, read));
    let mut path = String::new();
    for segment in whole.split('/').skip(1) {
        let mut name = segment.split(';').next().and_then(|name| name.split("::$").next()).unwrap_or_default();
        while let Some(rest) = name.strip_suffix('.').or(name.strip_suffix("%20")).or(name.strip_prefix("%20")) {
            name = rest;
        }
        path.extend([if path.ends_with('/') { "" } else { "/" }, name]);
    }
    path
}

fn decoded(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let byte = escaped(rest).filter(|_| *first == b'%');
        bytes.push(byte.unwrap_or(*first));
        text = &rest[if byte.is_some() { 2 } else { 0 }..];
    }
    bytes
}
