//! Access control that annotations ask for: the part that we enforce, and how to recognise the rest.

use fairlead_proto::SourceRanges;
use ipnet::IpNet;

use crate::values;

pub(super) const FORBIDDEN: u32 = 403;

/// Parts of the names by which ingress controllers restrict clients, or load code that may.
const RESTRICTIONS: [&str; 22] = [
    "auth",
    "whitelist",
    "allowlist",
    "blacklist",
    "denylist",
    "blocklist",
    "sourcerange",
    "inboundcidrs",
    "securitygroups",
    "jwt",
    "oidc",
    "modsecurity",
    "owasp",
    "appprotect",
    "waf",
    "snippet",
    "middlewares",
    "plugins",
    "sslpassthrough",
    "proxysslsecret",
    "proxysslverify",
    "verifyclient",
];

/// Directives that only add headers to a response.
const HARMLESS_DIRECTIVES: [&str; 3] = ["add_header", "more_set_headers", "more_clear_headers"];

/// Whether an annotation that we do not honour may keep some clients out.
pub(super) fn restricts(name: &str, value: &str) -> bool {
    let name = values::keyword(name);
    let switched_off = values::switch(values::trimmed(value)) == Ok(false);
    let harmless = name.ends_with("snippet") && directives(value).all(|word| HARMLESS_DIRECTIVES.contains(&word));
    let misspelt = |known: &str| strsim::damerau_levenshtein(&name, known) <= 3;
    let listed = RESTRICTIONS.iter().any(|part| name.contains(part));
    !switched_off && !harmless && (listed || ["authurl", "authtype", "authsecret"].into_iter().any(misspelt))
}

/// The first word of each statement of an nginx snippet.
fn directives(snippet: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped, mut comment) = (None, false, false);
    let ends = move |c: char| {
        match (quote, c) {
            _ if comment => comment = c != '\n',
            _ if escaped => escaped = false,
            (_, '\\') => escaped = true,
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, '"' | '\'') => quote = Some(c),
            (None, '#') => comment = true,
            (None, _) => return matches!(c, ';' | '{' | '}'),
        }
        false
    };
    snippet.split(ends).filter_map(|statement| {
        statement
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('#'))?
            .split_whitespace()
            .next()
    })
}

/// The networks of a list, and its items that are none.
pub(super) fn networks(text: &str) -> (Vec<IpNet>, Vec<&str>) {
    let unreadable = values::items(text).filter(|item| values::network(item).is_none()).collect();
    (values::items(text).filter_map(values::network).collect(), unreadable)
}

/// The clients that are `allowed`, or all if that is `None`, less those `denied`. `None` is everyone.
pub(super) fn admitted(allowed: Option<&[IpNet]>, denied: &[IpNet]) -> Option<SourceRanges> {
    let everyone = [IpNet::V4(Default::default()), IpNet::V6(Default::default())];
    let mut left = IpNet::aggregate(&allowed.unwrap_or(&everyone).to_vec());
    for hole in denied {
        left = left.into_iter().flat_map(|network| without(network, hole)).collect();
    }
    (left != everyone).then(|| SourceRanges { cidrs: left.iter().map(ToString::to_string).collect() })
}

fn without(network: IpNet, hole: &IpNet) -> Vec<IpNet> {
    if hole.contains(&network) {
        Vec::new()
    } else if network.contains(hole) {
        network.subnets(network.prefix_len() + 1).into_iter().flatten().flat_map(|half| without(half, hole)).collect()
    } else {
        vec![network]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(allowed: Option<&str>, denied: &str) -> Option<Vec<String>> {
        admitted(allowed.map(|text| networks(text).0).as_deref(), &networks(denied).0).map(|ranges| ranges.cidrs)
    }

    #[test]
    fn denied_networks_are_cut_out_of_the_allowed() {
        assert_eq!(admits(Some("10.0.0.0/30"), "10.0.0.1, 11.0.0.0/8").unwrap(), ["10.0.0.0/32", "10.0.0.2/31"]);
        assert_eq!(admits(None, "128.0.0.0/1").unwrap(), ["0.0.0.0/1", "::/0"]);
        assert_eq!(admits(None, "2001:db8::1").unwrap().len(), 1 + 128);
        assert_eq!(admits(Some("nonsense"), ""), Some(vec![]));
        assert_eq!(admits(Some("::/0,0.0.0.0/0"), ""), None);
    }

    #[test]
    fn a_snippet_restricts_unless_it_only_adds_response_headers() {
        let headers = "# it's only; headers\nmore_set_headers \"CSP: a; b\";\r\nadd_header X 'y;\\'z';\n";
        assert!(!restricts("configuration-snippet", headers));
        for more in ["deny all;", "# why\n  return 403", "if ($x) { return 403; }", "auth_request /a;"] {
            assert!(restricts("configuration-snippet", &format!("{headers}{more}")), "{more}");
        }
    }

    #[test]
    fn a_restriction_is_recognised_when_misspelt_and_not_when_switched_off() {
        for name in ["auth-url", "auht-url", "Auth_TLS_Secret", "white-list-source-range", "whitlist-source-range"] {
            assert!(restricts(name, "x"), "{name}");
        }
        assert!(!restricts("enable-global-auth", "false") && !restricts("proxy-body-size", "8m"));
    }
}
