//! Reads annotation values in the spellings that the manual gives. Each error says what to write instead.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{Family, Persistence, limits, names, validate};
use fairlead_runtime::Key;
use ipnet::IpNet;

use crate::annotations::selector::TextSelector;

pub(crate) type Parsed<T> = Result<T, String>;

/// The items of a list, which commas or spaces part.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',').filter(|item| !item.is_empty())
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// `text` in lower case, without spaces, `-` and `_`.
pub(crate) fn keyword(text: &str) -> String {
    squeezed(text).replace(['-', '_'], "")
}

/// Whether a value says no in any usual word. This is for values whose spelling Fairlead does not define.
pub(crate) fn is_off(text: &str) -> bool {
    matches!(keyword(text).as_str(), "off" | "false" | "no" | "none" | "disabled" | "0")
}

pub(crate) fn switch(text: &str) -> Parsed<bool> {
    match keyword(text).as_str() {
        "true" => Ok(true),
        "false" => Ok(false),
        _ => Err("use true or false".into()),
    }
}

pub(crate) fn proxy_protocol(text: &str) -> Parsed<ProxyProtocol> {
    match keyword(text).as_str() {
        "v1" => Ok(ProxyProtocol::V1),
        "v2" => Ok(ProxyProtocol::V2),
        "off" => Ok(ProxyProtocol::Off),
        _ => Err("use v1, v2 or off".into()),
    }
}

pub(crate) fn algorithm(text: &str) -> Parsed<Algorithm> {
    match keyword(text).as_str() {
        "roundrobin" => Ok(Algorithm::RoundRobin),
        "leastconnections" | "leastrequest" => Ok(Algorithm::LeastConnections),
        "random" => Ok(Algorithm::Random),
        "sourcehash" | "consistenthash" => Ok(Algorithm::SourceHash),
        _ => Err("use round-robin, least-connections, random or source-hash".into()),
    }
}

pub(crate) fn seconds(text: &str) -> Option<u32> {
    // Lower case also keeps humantime from reading `5M` as months.
    let text = squeezed(text);
    let with_unit = || humantime::parse_duration(&text).ok().filter(|duration| duration.subsec_nanos() == 0);
    text.parse().ok().or_else(|| with_unit()?.as_secs().try_into().ok())
}

pub(crate) fn idle_timeout(text: &str) -> Parsed<u32> {
    let seconds = if keyword(text) == "never" { Some(0) } else { seconds(text) };
    let remedy = "use whole seconds up to 30 days, such as 90s, 15m or 1h30m, or never";
    seconds.filter(|seconds| *seconds <= limits::IDLE_TIMEOUT_SECONDS).ok_or_else(|| remedy.into())
}

pub(crate) fn interval(text: &str) -> Parsed<u32> {
    let allowed = 1..=limits::HEALTH_CHECK_INTERVAL_SECONDS;
    seconds(text).filter(|seconds| allowed.contains(seconds)).ok_or_else(|| "use whole seconds from 1s to 1h".into())
}

pub(crate) fn connection_limit(text: &str) -> Parsed<u32> {
    squeezed(text).parse().map_err(|_| "use a whole number in plain digits, such as 1000, or 0 for no limit".into())
}

pub(crate) fn percent(text: &str) -> Parsed<u32> {
    let number = squeezed(text).trim_end_matches('%').parse().ok();
    number.filter(|number| *number <= 100).ok_or_else(|| "use a whole percentage from 0 to 100, such as 20%".into())
}

/// A header's name, in lower case.
pub(crate) fn header_name(text: &str) -> Parsed<String> {
    validate::header_name(text).map_err(|_| "use the name of one header, such as x-user-id")?;
    Ok(text.to_ascii_lowercase())
}

/// Reads what holds a session: `cookie`, `cookie:NAME` or `header:NAME`. `None` turns sessions off.
pub(crate) fn persistence(text: &str) -> Parsed<Option<Persistence>> {
    let (kind, name) = text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name.trim())));
    let (in_header, name) = match (keyword(kind).as_str(), name) {
        ("off", None) => return Ok(None),
        ("cookie", None) => return Ok(Some(Persistence::default())),
        ("cookie", Some(name)) => (false, name.to_owned()),
        ("header", Some(name)) => (true, name.to_ascii_lowercase()),
        _ => return Err("use cookie, cookie:NAME, header:NAME or off".into()),
    };
    let asked = Persistence { name, in_header, ..Persistence::default() };
    let checked = validate::persistence(&Persistence { scope: "any".into(), ..asked.clone() });
    checked.map(|()| Some(asked)).map_err(|cause| cause.to_string())
}

pub(crate) fn lifetime(text: &str) -> Parsed<u32> {
    seconds(text).filter(|seconds| *seconds > 0).ok_or_else(|| "use whole seconds, such as 90s, 15m or 7d".into())
}

/// The names of Services, in order and each once.
pub(crate) fn services(text: &str) -> Parsed<Vec<String>> {
    let mut services = Vec::new();
    for name in items(text).map(str::to_ascii_lowercase) {
        services.extend(Some(name).filter(|name| !services.contains(name)));
    }
    let valid =
        (1..limits::BACKENDS).contains(&services.len()) && services.iter().all(|name| names::is_dns_label(name));
    let remedy =
        || format!("name up to {} Services of this namespace, such as web-west,web-north", limits::BACKENDS - 1);
    valid.then_some(services).ok_or_else(remedy)
}

/// A network, or an address as the network of itself alone.
pub(crate) fn network(text: &str) -> Option<IpNet> {
    // The standard parser refuses leading zeros, which some programs read as octal.
    let address: IpAddr = text.split('/').next()?.parse().ok()?;
    let network = if text.contains('/') { text.parse::<IpNet>().ok()? } else { address.into() };
    (address == address.to_canonical()).then(|| network.trunc())
}

/// Reads a health check as its HTTP path, which is empty for a TCP check. `None` turns the check off.
pub(crate) fn health_check(text: &str) -> Parsed<Option<String>> {
    match keyword(text).as_str() {
        "tcp" => Ok(Some(String::new())),
        "off" => Ok(None),
        _ if validate::is_http_path(text) => Ok(Some(text.into())),
        _ => Err("use tcp, off, or an HTTP path such as /healthz".into()),
    }
}

pub(crate) fn addresses(text: &str) -> Parsed<Vec<IpAddr>> {
    let address = |item: &str| item.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    match items(text).map(address).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[one]) => Ok(vec![one]),
        Some(&[first, second]) if Family::of(first) != Family::of(second) => Ok(vec![first, second]),
        _ => Err("use an IP address such as 192.0.2.5, or one of each family with a comma between them".into()),
    }
}

pub(crate) fn families(text: &str) -> Parsed<Vec<Family>> {
    match keyword(&items(text).collect::<String>()).as_str() {
        "ipv4" => Ok(vec![Family::IPv4]),
        "ipv6" => Ok(vec![Family::IPv6]),
        "ipv4ipv6" => Ok(vec![Family::IPv4, Family::IPv6]),
        "ipv6ipv4" => Ok(vec![Family::IPv6, Family::IPv4]),
        _ => Err("use IPv4, IPv6, or both with a comma between them".into()),
    }
}

pub(crate) fn share_key(text: &str) -> Parsed<String> {
    let remedy = "use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    Some(squeezed(text)).filter(|key| names::is_label_value(key)).ok_or_else(|| remedy.into())
}

pub(crate) fn pool(text: &str) -> Parsed<String> {
    let name = Some(text.to_ascii_lowercase()).filter(|name| names::is_dns_subdomain(name));
    name.ok_or_else(|| "use the name of one AddressPool, such as internal".into())
}

/// An object in any namespace.
pub(crate) fn namespaced(text: &str) -> Parsed<Key> {
    let parts =
        text.split_once('/').filter(|(space, name)| names::is_dns_label(space) && names::is_dns_subdomain(name));
    let key = parts.map(|(namespace, name)| Key::new(namespace, name));
    key.ok_or_else(|| "use a namespace and a name, such as ingress-nginx/wildcard".into())
}

/// The protocols that requests may upgrade to, in lower case and each once.
pub(crate) fn upgrades(text: &str) -> Parsed<Vec<String>> {
    let protocols: BTreeSet<_> = items(text).map(str::to_ascii_lowercase).collect();
    if protocols.iter().any(|protocol| protocol.contains('*')) {
        return Err("name each protocol, since * is no wildcard here".into());
    }
    let checked = protocols.iter().try_for_each(|protocol| validate::upgrade(protocol));
    checked.map_err(|cause| format!("{cause}, so none of the list is added"))?;
    let fits = (1..=limits::UPGRADES).contains(&protocols.len());
    fits.then(|| protocols.into_iter().collect()).ok_or_else(|| format!("list up to {} protocols", limits::UPGRADES))
}

pub(crate) fn node_selector(text: &str) -> Parsed<TextSelector> {
    TextSelector::parse(text)
        .map_err(|cause| format!("{cause}, so write it as for kubectl, such as pool=edge,zone in (a,b)"))
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check<T: PartialEq + Debug>(parse: fn(&str) -> Parsed<T>, expected: T, good: &[&str], bad: &[&str]) {
        for text in good {
            assert_eq!(parse(text).as_ref(), Ok(&expected), "{text:?}");
        }
        for text in bad {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn words_are_read_in_any_case_and_spacing() {
        check(switch, true, &["true", "True"], &["ture", "2", "yes", "on", "no", "'true'"]);
        check(proxy_protocol, ProxyProtocol::V2, &["v2", "V 2"], &["2", "true", "v3", "*"]);
        check(
            algorithm,
            Algorithm::LeastConnections,
            &["Least Connections", "LEAST-REQUEST", "least-connections"],
            &["leastconn", "ip-hash", "fast"],
        );
        check(header_name, "x-user".into(), &["x-user", "X-User"], &["x user", "x-user:", "a,b", ":path"]);
        let both = vec!["a-west".to_owned(), "a-north".to_owned()];
        check(services, both, &["a-west,a-north", "A-West, a-north,a-west,"], &["[a-west, a-north]", "shop/a", ","]);
        check(share_key, "webfront".into(), &["WebFront", "web front"], &["a/b", "-a", "ключ"]);
        check(
            families,
            vec![Family::IPv6, Family::IPv4],
            &["IPv6,IPv4", "ipv6, IPV4"],
            &["ipv6;ipv4", "dual-stack", "IPv5", ","],
        );
    }

    #[test]
    fn numbers_are_exact_or_refused() {
        let bad = ["-1", "500ms", "31d", "soon", "1,5m", "5:00", "99999999999999999999"];
        check(idle_timeout, 300, &["300", "300s", "5m", "5 M", "5 Minutes", "4m 60s"], &bad);
        check(interval, 1, &["1", "1S", "1000ms"], &["0", "2h"]);
        check(percent, 35, &["35", "35%", "35 %"], &["0.35", "101", "-1", "35,0"]);
        check(connection_limit, 1_000, &["1000", "1 000", "+1000"], &["1,000", "1.000", "1k", "-5", "-0-1"]);
    }

    #[test]
    fn a_path_keeps_its_case() {
        let good = ["/Health/Z"];
        check(
            health_check,
            Some("/Health/Z".into()),
            &good,
            &["healthz", "http", "HTTP /z", "/a b", "http://host/z", "https:/z", "/é", "ééé"],
        );
        check(health_check, Some(String::new()), &["tcp", "TCP"], &["udp"]);
    }

    #[test]
    fn addresses_are_one_of_each_family_at_most() {
        let both = vec!["192.0.2.1".parse().unwrap(), "2001:db8::a".parse().unwrap()];
        let good = ["192.0.2.1,2001:DB8::A", "192.0.2.1\n2001:db8:0::a", "::ffff:192.0.2.1, 2001:db8::a,"];
        check(
            addresses,
            both,
            &good,
            &["192.0.2.1,192.0.2.2", "192.0.2.0/24", "192.0.2.1/32", "192.0.2.010", "192.0.2.1:80", ","],
        );
    }
}
