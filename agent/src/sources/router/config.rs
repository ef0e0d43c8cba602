//! A Router's spec, checked.

use fairlead_proto::upstream::Algorithm;

use super::Refusal;
use super::definition::{Balancing, IdentifierKind, IdentifierSpec, RouterSpec};
use super::identifier::Identifier;
use crate::annotations::values;
use crate::backend::Client;
use crate::dtab::{Name, SyntaxError, Table};
use crate::notice::quoted;

pub(super) struct Config {
    pub identifier: Identifier,
    pub prefix: Name,
    pub table: Table,
    pub client: Client,
}

impl Config {
    pub fn of(spec: &RouterSpec) -> Result<Self, Refusal> {
        let prefix = spec.dst_prefix.as_deref().unwrap_or("/svc");
        Ok(Self {
            table: spec.dtab.parse().map_err(|error| Refusal::new("SyntaxError", format!("spec.dtab, {error}.")))?,
            prefix: prefix.parse().map_err(|error: SyntaxError| invalid("dstPrefix", prefix, &error.problem))?,
            identifier: identifier(&spec.identifier.clone().unwrap_or_default())?,
            client: client(spec)?,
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

fn client(spec: &RouterSpec) -> Result<Client, Refusal> {
    let hash_header = match (&spec.hash_header, spec.load_balancer) {
        (None, _) => String::new(),
        (Some(header), Some(Balancing::ConsistentHash)) => header_name("hashHeader", header)?,
        (Some(_), _) => return Err(needless("hashHeader", "loadBalancer is ConsistentHash")),
    };
    let algorithm = match spec.load_balancer {
        None | Some(Balancing::LeastRequest) => None,
        Some(Balancing::RoundRobin) => Some(Algorithm::RoundRobin),
        Some(Balancing::ConsistentHash) => Some(Algorithm::SourceHash),
    };
    Ok(Client {
        node_local: spec.node_local == Some(true),
        algorithm,
        hash_header,
        retry_budget: spec.retry_budget_percent,
        max_concurrent_requests: spec.max_concurrent_requests.unwrap_or(0),
    })
}

fn header_name(field: &str, text: &str) -> Result<String, Refusal> {
    // Linkerd's HTTP/2 routers know the Host by this name.
    match values::trimmed(text) {
        ":authority" => Ok("host".into()),
        name => values::header_name(name).map_err(|remedy| invalid(field, text, &remedy)),
    }
}

fn invalid(field: &str, value: &str, remedy: &str) -> Refusal {
    Refusal::new("Invalid", format!("spec.{field} cannot be {}: {remedy}.", quoted(value)))
}

fn needless(field: &str, unless: &str) -> Refusal {
    Refusal::new("Invalid", format!("spec.{field} has no effect unless spec.{unless}. Set that, or remove it."))
}
