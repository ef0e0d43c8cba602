//! The annotations that ask the hub for names and certificates.

use fairlead_proto::{limits, validate};

use super::{Parsed, values};
use crate::notice::quoted;

pub(crate) const HOSTNAME: &str = "hostname";
pub(crate) const DNS_RECORDS: &str = "dns-records";
pub(crate) const ISSUE_CERTIFICATE: &str = "issue-certificate";

/// What the annotation `hostname` asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hostnames {
    pub generated: bool,
    pub named: Vec<String>,
}

impl Hostnames {
    pub fn parse(text: &str) -> Parsed<Self> {
        let mut all = Self::default();
        for item in values::items(text) {
            let name = item.strip_suffix('.').unwrap_or(item).to_ascii_lowercase();
            match validate::hostname(&name) {
                _ if name == "auto" => all.generated = true,
                Ok(()) if name.contains('.') => all.named.extend((!all.named.contains(&name)).then_some(name)),
                _ => {
                    return Err(format!(
                        "{} is no whole hostname, so use auto, or one like db.example.com",
                        quoted(item)
                    ));
                }
            }
        }
        match usize::from(all.generated) + all.named.len() {
            ..=limits::LISTED_RECORDS => Ok(all),
            _ => Err(format!("list at most {} hostnames", limits::LISTED_RECORDS)),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostnames_are_read_as_people_type_them() {
        let read = Hostnames::parse(" Auto, DB.Example.com.\n*.example.com db.example.com").unwrap();
        assert_eq!(read, Hostnames { generated: true, named: vec!["db.example.com".into(), "*.example.com".into()] });
        for bad in ["true", "atuo", "https://db.example.com", "db.example.com:5432", "bücher.example"] {
            assert!(Hostnames::parse(bad).unwrap_err().contains("use auto"), "{bad}");
        }
        let many: Vec<_> = (0..=limits::LISTED_RECORDS).map(|number| format!("n{number}.example.com")).collect();
        assert!(Hostnames::parse(&many.join(",")).unwrap_err().contains("at most 16"));
    }
}
