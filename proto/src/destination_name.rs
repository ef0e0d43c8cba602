//! The name of a route's destination, which the model stores as one string.

use std::fmt;

/// Which port of which Service a [`Destination`](crate::Destination) sends to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DestinationName {
    /// The Service's namespace.
    pub namespace: String,
    /// The Service's name.
    pub service: String,
    /// The Service's port.
    pub port: String,
    /// What tells apart destinations that use one port with different settings.
    pub variant: Option<String>,
}

impl DestinationName {
    /// Reads the stored form, `NAMESPACE/SERVICE/PORT` with an optional `/VARIANT`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(4, '/').map(str::to_owned);
        Some(Self { namespace: parts.next()?, service: parts.next()?, port: parts.next()?, variant: parts.next() })
    }
}

impl fmt::Display for DestinationName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.service, self.port)?;
        self.variant.iter().try_for_each(|variant| write!(f, "/{variant}"))
    }
}
