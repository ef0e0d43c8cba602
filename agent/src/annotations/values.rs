//! Reads annotation values as people type them. Each error is the remedy.

use std::net::IpAddr;

use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{Family, limits, names, validate};
use ipnet::IpNet;
use kube::core::Selector;

use crate::annotations::selector;

pub(crate) type Parsed<T> = Result<T, String>;

/// `text` without the spaces and quotes that YAML, shells and editors leave around it.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}\"'“”‘’".contains(c))
}

/// The items of a list, whether commas, semicolons, spaces or lines part them.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;[]".contains(c)).map(trimmed).filter(|item| !item.is_empty())
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// `text` in lower case, without spaces, `-` and `_`.
pub(crate) fn keyword(text: &str) -> String {
    squeezed(text).replace(['-', '_'], "")
}

fn is_off(text: &str) -> bool {
    matches!(keyword(text).as_str(), "off" | "false" | "no" | "none" | "disabled" | "0")
}

pub(crate) fn switch(text: &str) -> Parsed<bool> {
    match keyword(text).as_str() {
        "true" | "yes" | "on" | "enabled" | "1" => Ok(true),
        _ if is_off(text) => Ok(false),
        _ => Err("use true or false".into()),
    }
}

pub(crate) fn proxy_protocol(text: &str) -> Parsed<ProxyProtocol> {
    match keyword(text).as_str() {
        "v1" | "1" => Ok(ProxyProtocol::V1),
        "v2" | "2" => Ok(ProxyProtocol::V2),
        _ if is_off(text) => Ok(ProxyProtocol::Off),
        _ => Err("use v1, v2 or off".into()),
    }
}

pub(crate) fn algorithm(text: &str) -> Parsed<Algorithm> {
    match keyword(text).as_str() {
        "roundrobin" => Ok(Algorithm::RoundRobin),
        "leastconnections" | "leastconnection" | "leastconn" | "leastrequest" => Ok(Algorithm::LeastConnections),
        "random" => Ok(Algorithm::Random),
        "sourcehash" | "sourceip" | "iphash" | "consistenthash" => Ok(Algorithm::SourceHash),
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
    let seconds = if is_off(text) || keyword(text) == "never" { Some(0) } else { seconds(text) };
    let remedy = "use whole seconds up to 30 days, such as 90s, 15m or 1h30m";
    seconds.filter(|seconds| *seconds <= limits::IDLE_TIMEOUT_SECONDS).ok_or_else(|| remedy.into())
}

pub(crate) fn interval(text: &str) -> Parsed<u32> {
    let allowed = 1..=limits::HEALTH_CHECK_INTERVAL_SECONDS;
    seconds(text).filter(|seconds| allowed.contains(seconds)).ok_or_else(|| "use whole seconds from 1s to 1h".into())
}

pub(crate) fn connection_limit(text: &str) -> Parsed<u32> {
    if is_off(text) || keyword(text) == "unlimited" {
        return Ok(0);
    }
    squeezed(text).parse().map_err(|_| "use a whole number in plain digits, such as 1000".into())
}

pub(crate) fn percent(text: &str) -> Parsed<u32> {
    let number = if is_off(text) { Some(0) } else { squeezed(text).trim_end_matches('%').parse().ok() };
    number.filter(|number| *number <= 100).ok_or_else(|| "use a whole percentage from 0 to 100, such as 20%".into())
}

/// A header's name, in lower case.
pub(crate) fn header_name(text: &str) -> Parsed<String> {
    let token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let valid = (1..=256).contains(&text.len()) && text.chars().all(token);
    valid.then(|| text.to_ascii_lowercase()).ok_or_else(|| "use the name of one header, such as x-user-id".into())
}

/// The names of mirrors, in order and each once.
pub(crate) fn mirrors(text: &str) -> Parsed<Vec<String>> {
    let mut mirrors = Vec::new();
    for name in items(text).map(str::to_ascii_lowercase) {
        mirrors.extend(Some(name).filter(|name| !mirrors.contains(name)));
    }
    let valid = (1..limits::BACKENDS).contains(&mirrors.len()) && mirrors.iter().all(|name| names::is_dns_label(name));
    let remedy =
        || format!("name up to {} mirrors of this namespace, such as web-west,web-north", limits::BACKENDS - 1);
    valid.then_some(mirrors).ok_or_else(remedy)
}

/// A network, or an address as the network of itself alone.
pub(crate) fn network(text: &str) -> Option<IpNet> {
    // The standard parser refuses leading zeros, which some programs read as octal.
    let address: IpAddr = text.split('/').next()?.parse().ok()?;
    let network = if text.contains('/') { text.parse::<IpNet>().ok()? } else { address.into() };
    (address == address.to_canonical()).then(|| network.trunc())
}

/// The path to ask for, which is empty for a TCP check. `None` turns the check off.
pub(crate) fn health_check(text: &str) -> Parsed<Option<String>> {
    let has_scheme = text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http")) && !text.contains("://");
    let path = if has_scheme { text[4..].trim_start_matches([':', ' ']) } else { text };
    match keyword(text).as_str() {
        "tcp" => Ok(Some(String::new())),
        "http" => Ok(Some("/".into())),
        _ if is_off(text) => Ok(None),
        _ if validate::is_http_path(path) => Ok(Some(path.into())),
        _ => Err("use tcp, off, or an HTTP path such as /healthz".into()),
    }
}

pub(crate) fn addresses(text: &str) -> Parsed<Vec<IpAddr>> {
    let address = |item: &str| {
        let host = if item.contains(':') { "/128" } else { "/32" };
        item.strip_suffix(host).unwrap_or(item).parse::<IpAddr>().ok().map(|address| address.to_canonical())
    };
    match items(text).map(address).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[one]) => Ok(vec![one]),
        Some(&[first, second]) if Family::of(first) != Family::of(second) => Ok(vec![first, second]),
        _ => Err("use an IP address, or one of each family with a comma between them".into()),
    }
}

pub(crate) fn families(text: &str) -> Parsed<Vec<Family>> {
    match keyword(&items(text).collect::<String>()).as_str() {
        "ipv4" => Ok(vec![Family::IPv4]),
        "ipv6" => Ok(vec![Family::IPv6]),
        "ipv4ipv6" | "dualstack" => Ok(vec![Family::IPv4, Family::IPv6]),
        "ipv6ipv4" => Ok(vec![Family::IPv6, Family::IPv4]),
        _ => Err("use IPv4, IPv6, or both with a comma between them".into()),
    }
}

pub(crate) fn share_key(text: &str) -> Parsed<String> {
    let remedy = "use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    Some(squeezed(text)).filter(|key| names::is_label_value(key)).ok_or_else(|| remedy.into())
}

pub(crate) fn node_selector(text: &str) -> Parsed<Selector> {
    selector::parse(text)
        .map_err(|cause| format!("{cause}, so write it as for kubectl, such as pool=edge,zone in (a,b)"))
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check<T: PartialEq + Debug>(parse: fn(&str) -> Parsed<T>, expected: T, good: &[&str], bad: &[&str]) {
        for text in good {
            for typed in
                [text.to_string(), format!("\u{feff} {text}\u{a0}\r\n"), format!("“{text}”"), format!("'{text}'")]
            {
                assert_eq!(parse(trimmed(&typed)).as_ref(), Ok(&expected), "{typed:?}");
            }
        }
        for text in bad {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn words_are_read_in_any_case_and_spacing() {
        check(switch, true, &["true", "True", "YES", "on"], &["ture", "2"]);
        check(proxy_protocol, ProxyProtocol::V2, &["v2", "V 2", "2"], &["true", "v3", "*"]);
        check(
            algorithm,
            Algorithm::LeastConnections,
            &["Least Connections", "LEAST_CONN", "least-connections"],
            &["fast"],
        );
        check(header_name, "x-user".into(), &["x-user", "X-User"], &["x user", "x-user:", "a,b", ":path"]);
        let both = vec!["a-west".to_owned(), "a-north".to_owned()];
        check(mirrors, both, &["a-west,a-north", "A-West; a-north,a-west,", "[a-west, a-north]"], &["shop/a", ","]);
        check(share_key, "webfront".into(), &["WebFront", "web front"], &["a/b", "-a", "ключ"]);
        check(
            families,
            vec![Family::IPv6, Family::IPv4],
            &["IPv6,IPv4", "ipv6; IPV4", "[\"IPv6\", \"IPv4\"]"],
            &["IPv5", ","],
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
        let good = ["/Health/Z", "HTTP /Health/Z", "http:/Health/Z"];
        check(
            health_check,
            Some("/Health/Z".into()),
            &good,
            &["healthz", "/a b", "http://host/z", "https:/z", "/é", "ééé"],
        );
        check(health_check, Some(String::new()), &["tcp", "TCP"], &["udp"]);
    }

    #[test]
    fn addresses_are_one_of_each_family_at_most() {
        let both = vec!["192.0.2.1".parse().unwrap(), "2001:db8::a".parse().unwrap()];
        let good = ["192.0.2.1,2001:DB8::A", "192.0.2.1/32\n[2001:db8:0::a]", "::ffff:192.0.2.1; 2001:db8::a,"];
        check(addresses, both, &good, &["192.0.2.1,192.0.2.2", "192.0.2.0/24", "192.0.2.010", "192.0.2.1:80", ","]);
    }
}
