//! Reads `fairlead.dev/trusted-proxies`: networks, and perhaps `header=NAME` and `only`.

use std::collections::BTreeSet;

use fairlead_proto::{Reason, TrustedProxies, limits};
use ipnet::IpNet;

use super::{Guard, Parsed, values};
use crate::notice::{Notice, quoted};

/// The headers that hold a list or more than an address, and those that Envoy needs for something else.
const UNFIT_HEADERS: [&str; 5] = ["forwarded", "host", "x-forwarded-host", "x-forwarded-port", "x-forwarded-proto"];

pub(crate) fn parse(text: &str) -> Parsed<Option<TrustedProxies>> {
    const FORM: &str = "list networks such as 192.0.2.0/24, and perhaps header=CF-Connecting-IP or the word only";
    let (mut networks, mut proxies, mut header) = (BTreeSet::new(), TrustedProxies::default(), None);
    for item in values::items(text) {
        let item = item.to_ascii_lowercase();
        match item.strip_prefix("header=") {
            Some(name) if header.is_none() => header = Some(header_name(name)?),
            Some(_) => return Err("name one header".into()),
            None if item == "only" => proxies.exclusive = true,
            None => {
                _ = networks.insert(
                    values::network(&item).ok_or_else(|| format!("{} is no network, so {FORM}", quoted(&item)))?,
                )
            }
        }
    }
    if networks.is_empty() {
        return Err(format!("it has no network, so {FORM}"));
    }
    if networks.len() > limits::SOURCE_RANGES {
        return Err(format!("list at most {} networks", limits::SOURCE_RANGES));
    }
    let merged = IpNet::aggregate(&networks.iter().copied().collect());
    if let Some(all) = merged.iter().find(|network| network.prefix_len() == 0) {
        return Err(format!("{all} would let every client claim any address, so list only the proxies' networks"));
    }
    let cidrs = networks.iter().map(ToString::to_string).collect();
    Ok(Some(TrustedProxies { cidrs, header: header.unwrap_or_default(), ..proxies }))
}

/// The header as the model has it, where X-Forwarded-For is the default.
fn header_name(text: &str) -> Parsed<String> {
    match values::header_name(text).map_err(|_| "write the name of one header with no space, as in header=X-Real-IP")? {
        name if name == "x-forwarded-for" => Ok(String::new()),
        name if UNFIT_HEADERS.contains(&&*name) || name.starts_with("x-envoy-") || name.starts_with("x-fairlead-") => {
            Err("name a header that holds the client's address alone, such as X-Real-IP".into())
        }
        name => Ok(name),
    }
}

/// Warns of source ranges that seem to be meant for the proxies, since they are checked against the proxies' clients.
pub(crate) fn misplaced_ranges(proxies: Option<&TrustedProxies>, guard: &Guard) -> Option<Notice> {
    let has_ranges = guard.ranges().is_some_and(|ranges| !ranges.cidrs.is_empty());
    let message = "The source ranges lie within the trusted proxies' networks, but they apply to the clients that the \
                   proxies name. To let only the proxies connect, remove the ranges and add the word only to \
                   fairlead.dev/trusted-proxies.";
    (has_ranges && Guard::of_networks(proxies?.networks()).covers(guard))
        .then(|| Notice::caution(Reason::InvalidAnnotation, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_come_in_any_order_and_case() {
        let cidrs = vec!["192.0.2.0/24".into(), "2001:db8::1/128".into()];
        let all = TrustedProxies { cidrs, header: "cf-connecting-ip".into(), exclusive: true };
        assert_eq!(parse("192.0.2.7/24,2001:DB8::1,header=CF-Connecting-IP,only"), Ok(Some(all.clone())));
        assert_eq!(parse("Only\r\nHeader=cf-connecting-ip\r\n2001:db8::1, 192.0.2.0/24,\r\n"), Ok(Some(all)));
        assert_eq!(parse("192.0.2.0/24 header=X-Forwarded-For"), parse("192.0.2.0/24"));
    }

    #[test]
    fn one_bad_part_spoils_the_value_and_is_named() {
        for (text, cause) in [
            ("only", "list networks"),
            ("192.0.2.0/24, CF-Connecting-IP", "\"cf-connecting-ip\" is no network"),
            ("192.0.2.0/33", "\"192.0.2.0/33\" is no network"),
            ("0.0.0.0/0", "0.0.0.0/0 would let every client claim any address"),
            ("192.0.2.0/24, ::/0", "::/0 would let"),
            ("0.0.0.0/1, 128.0.0.0/1", "0.0.0.0/0 would let"),
            ("::/1, 8000::/1", "::/0 would let"),
            ("192.0.2.0/24 header=", "the name of one header"),
            ("192.0.2.0/24 header=a header=b", "name one header"),
            ("192.0.2.0/24 header=Forwarded", "the client's address alone"),
        ] {
            let found = parse(text).unwrap_err();
            assert!(found.contains(cause), "{text}: {found}");
        }
    }
}
