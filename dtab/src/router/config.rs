//! A Router's spec, checked.

use fairlead_api::tenant_cluster::{Balancing, IdentifierKind, IdentifierSpec, RouterSpec};
use fairlead_proto::validate::quoted;
use fairlead_proto::{Reason, validate};

use super::Refusal;
use super::identifier::Identifier;
use crate::{Name, SyntaxError, Table};

pub(super) struct Config {
    pub identifier: Identifier,
    pub prefix: Name,
    pub table: Table,
    /// The header that `ConsistentHash` hashes, in lower case. Empty: the client's address.
    pub hash_header: String,
}

impl Config {
    pub fn of(spec: &RouterSpec) -> Result<Self, Refusal> {
        let prefix = spec.dst_prefix.as_deref().unwrap_or("/svc");
        Ok(Self {
            table: spec
                .dtab
                .parse()
                .map_err(|error| Refusal::new(Reason::SyntaxError, format!("spec.dtab, {error}.")))?,
            prefix: prefix.parse().map_err(|error: SyntaxError| invalid("dstPrefix", prefix, &error.problem))?,
            identifier: identifier(&spec.identifier.clone().unwrap_or_default())?,
            hash_header: match (&spec.hash_header, spec.load_balancer) {
                (None, _) => String::new(),
                (Some(header), Some(Balancing::ConsistentHash)) => header_name("hashHeader", header)?,
                (Some(_), _) => return Err(needless("hashHeader", "loadBalancer is ConsistentHash")),
            },
        })
    }
}

fn identifier(spec: &IdentifierSpec) -> Result<Identifier, Refusal> {
    let header = |default| match spec {
        IdentifierSpec { segments: Some(_), .. } => Err(needless("identifier.segments", "identifier.kind is Path")),
        IdentifierSpec { consume: Some(true), .. } => Err(needless("identifier.consume", "identifier.kind is Path")),
        _ => header_name("identifier.header", spec.header.as_deref().unwrap_or(default)),
    };
    match spec.kind.unwrap_or(IdentifierKind::HeaderToken) {
        IdentifierKind::HeaderToken | IdentifierKind::LinkerdHeaderToken => header("host").map(Identifier::Token),
        IdentifierKind::Header | IdentifierKind::LinkerdHeader => match header("l5d-name")? {
            host if host == "host" => Err(invalid("identifier.header", "Host", "it holds no path; use HeaderToken")),
            header => Ok(Identifier::Header(header)),
        },
        IdentifierKind::Path | IdentifierKind::LinkerdPath => match spec.header {
            Some(_) => Err(needless("identifier.header", "identifier.kind is HeaderToken or Header")),
            None => Ok(Identifier::Path { segments: spec.segments.unwrap_or(1), consume: spec.consume == Some(true) }),
        },
    }
}

fn header_name(field: &str, text: &str) -> Result<String, Refusal> {
    // Linkerd's HTTP/2 routers know the Host by this name.
    match text.trim() {
        ":authority" => Ok("host".into()),
        name if validate::header_name(name).is_ok() => Ok(name.to_ascii_lowercase()),
        _ => Err(invalid(field, text, "use the name of one header, such as x-user-id")),
    }
}

fn invalid(field: &str, value: &str, remedy: &str) -> Refusal {
    Refusal::new(Reason::Invalid, format!("spec.{field} cannot be {}: {remedy}.", quoted(value)))
}

fn needless(field: &str, unless: &str) -> Refusal {
    Refusal::new(Reason::Invalid, format!("spec.{field} has no effect unless spec.{unless}. Set that, or remove it."))
}
