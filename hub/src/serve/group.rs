//! The groups in which an xDS cache holds resources. Envoys report rejections by their names.

use std::fmt;

use fairlead_runtime::Key;

/// Some resources that are rendered together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    /// What the load balancers of this namespace share.
    Tenant(String),
    /// This load balancer's listeners that have no servers.
    Listeners(Key),
    /// One listener of this load balancer that has servers, with the routes attached there.
    Servers(Key, u16),
    /// A destination, by its namespace and id.
    Destination(Key),
    Secret(Key),
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant(namespace) => f.write_str(namespace),
            Self::Listeners(key) => write!(f, "{key}"),
            Self::Servers(key, port) => write!(f, "{port}:{key}"),
            Self::Destination(key) => write!(f, "destination:{key}"),
            Self::Secret(key) => write!(f, "secret:{key}"),
        }
    }
}

impl Group {
    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once(':') {
            Some(("destination", key)) => Self::Destination(Key::parse(key)),
            Some(("secret", key)) => Self::Secret(Key::parse(key)),
            Some((port, key)) => Self::Servers(Key::parse(key), port.parse().ok()?),
            None if text.contains('/') => Self::Listeners(Key::parse(text)),
            None => Self::Tenant(text.to_owned()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_is_found_again_by_its_name() {
        let (key, odd) = (Key::new("secret", "web"), Key::new("east", "shop/web/80/a:b"));
        let groups = [
            Group::Tenant("secret".into()),
            Group::Listeners(key.clone()),
            Group::Servers(key.clone(), 443),
            Group::Destination(odd),
            Group::Secret(key),
        ];
        for group in groups {
            assert_eq!(Group::parse(&group.to_string()), Some(group));
        }
    }
}
