//! The period and the hosts for which a certificate is valid.

use jiff::Timestamp;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

/// What a certificate says of when and where it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validity {
    /// The certificate's first moment.
    pub start: Timestamp,
    /// The certificate's last moment.
    pub end: Timestamp,
    /// The certificate's DNS names in lower case, or its common name if it has none.
    pub names: Vec<String>,
}

impl Validity {
    /// Reads each certificate of a chain or a bundle, and skips any that is malformed.
    pub fn of_each(pem: &str) -> impl Iterator<Item = Self> {
        Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok).filter_map(|block| Self::of(&block))
    }

    fn of(block: &Pem) -> Option<Self> {
        let certificate = block.parse_x509().ok()?;
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let dns_name = |name: &GeneralName| match name {
            GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
            _ => None,
        };
        let mut names: Vec<_> =
            alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(dns_name).collect();
        if names.is_empty() {
            let common = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
            names.extend(common.map(str::to_ascii_lowercase));
        }
        // The last day of 9999, which stands for no expiry, is beyond what a `Timestamp` holds.
        let moment = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let validity = certificate.validity();
        Some(Self {
            start: moment(validity.not_before.timestamp()),
            end: moment(validity.not_after.timestamp()),
            names,
        })
    }

    /// Whether a client accepts the certificate for `host`. For a wildcard host, one name under it is enough.
    pub fn is_for(&self, host: &str) -> bool {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.names.iter().any(|name| {
            name == host
                || name.strip_prefix("*.").is_some_and(|domain| Some(domain) == parent)
                || host.strip_prefix('*').is_some_and(|suffix| name.ends_with(suffix))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_for_the_hosts_that_a_client_would_accept() {
        for (name, host, accepted) in [
            ("Shop.example.test", "shop.example.test", true),
            ("shop.example.test", "www.example.test", false),
            ("*.example.test", "shop.example.test", true),
            ("*.example.test", "example.test", false),
            ("*.example.test", "a.shop.example.test", false),
            ("*.example.test", "*.example.test", true),
            ("*.example.test", "*.shop.example.test", false),
            ("shop.example.test", "*.example.test", true),
            ("shop.myexample.test", "*.example.test", false),
        ] {
            let pem = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap().cert.pem();
            assert_eq!(Validity::of_each(&pem).next().unwrap().is_for(host), accepted, "{name} for {host}");
        }
    }
}
