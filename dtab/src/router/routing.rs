//! A Router's table and the Services of the moment, as conditions on requests.

use std::collections::BTreeSet;

use fairlead_proto::{Case, Reason, limits};

use super::Refusal;
use super::config::Config;
use crate::{Compiled, Directory, Names, Outcome, Split, Target};

/// The answer to a request that has no name, or only the prefix, which binds to nothing.
const UNIDENTIFIED: u32 = 400;
/// The answer to a request whose name ends unbound.
const UNBOUND: u32 = 502;
/// The most cases and destinations of one Router. Half of a route's, so that it fits beside other rules.
const CASES: usize = limits::CASES / 2;
const TARGETS: usize = limits::DESTINATIONS / 2;
/// The most Services that one name is divided between.
const BRANCHES: usize = 32;

/// Where the requests of a Router go. It holds no NodePort: only a route that uses it asks for those.
#[derive(Debug, PartialEq)]
pub struct Routing {
    /// The conditions on requests, each with its answer. The first that holds decides.
    pub(super) cases: Vec<(Case, Answer)>,
    pub(super) otherwise: Answer,
    /// How many segments a request loses on its way to a Service.
    pub(super) consumed: u32,
    /// The header that `ConsistentHash` hashes, in lower case. Empty: the client's address.
    pub hash_header: String,
}

/// Where some requests go.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Answer {
    pub split: Split,
    /// The status for the requests that go nowhere.
    pub status: u32,
}

impl Answer {
    fn new(split: Split, status: u32) -> Self {
        // An unused status must not make equal answers differ.
        Self { status: if split.contains_key(&None) { status } else { UNBOUND }, split }
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.split.keys().flatten()
    }
}

impl Routing {
    /// The routing, and what was learnt about the table, whose entries have moved into the routing.
    pub(super) fn of(config: &Config, directory: &dyn Directory) -> Result<(Self, Compiled), Refusal> {
        let Config { identifier, prefix, table, hash_header } = config;
        let names = Names { prefix, length: identifier.length(), admits: &|segment| identifier.admits(segment) };
        let mut compiled = crate::compile(table, &names, directory).map_err(too_large)?;

        let named = |entry: crate::Entry| (identifier.condition(&entry.pattern), Answer::new(entry.split, UNBOUND));
        let mut cases: Vec<_> = std::mem::take(&mut compiled.entries).into_iter().map(named).collect();
        let otherwise = match cases.pop_if(|(condition, _)| *condition == Case::default()) {
            Some((_, answer)) => answer,
            None => Answer::new(Outcome::Negative.into_split(), UNIDENTIFIED),
        };
        let bare = Answer::new(compiled.bare.clone(), UNIDENTIFIED);
        if bare != otherwise {
            cases.extend(identifier.nameless().into_iter().map(|condition| (condition, bare.clone())));
        }
        let routing = Self { cases, otherwise, consumed: identifier.consumed(), hash_header: hash_header.clone() };
        routing.check_size()?;
        Ok((routing, compiled))
    }

    fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.cases.iter().map(|(_, answer)| answer).chain([&self.otherwise])
    }

    /// Every port of a Service that some request reaches.
    pub fn targets(&self) -> BTreeSet<&Target> {
        self.answers().flat_map(Answer::targets).collect()
    }

    fn check_size(&self) -> Result<(), Refusal> {
        let remedy = "Divide the names between Routers";
        if self.cases.len() > CASES {
            Err(too_large(format!("it tells more than {CASES} names apart. {remedy}")))
        } else if self.targets().len() > TARGETS {
            Err(too_large(format!("it leads to more than {TARGETS} ports of Services. {remedy}")))
        } else if self.answers().any(|answer| answer.targets().count() > BRANCHES) {
            Err(too_large(format!("it divides one name between more than {BRANCHES} Services. Use a smaller union")))
        } else if self.cases.iter().flat_map(|(case, _)| texts(case)).any(|text| text.len() > limits::PATH_BYTES) {
            Err(too_large(format!("it looks for a name of more than {} bytes. Shorten it", limits::PATH_BYTES)))
        } else {
            Ok(())
        }
    }
}

fn texts(case: &Case) -> impl Iterator<Item = &str> {
    case.path.iter().chain(case.headers.iter().flat_map(|header| &header.value)).map(|text| text.value.as_str())
}

pub(super) fn too_large(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::TooLarge, format!("The table is too large: {cause}."))
}
