//! What becomes of one name under a Router, for `kubectl fairlead delegate`.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::RouterSpec;
use fairlead_runtime::Key;

use super::config::Config;
use super::directory::Services;
use super::routing::too_large;
use super::{Cluster, Refusal, Resolution, miss};
use crate::{Length, Name, Outcome, Pattern, Segment, Table, Trace, Tree};

/// One name's way through a table.
pub struct Delegation {
    /// The name, with its prefix.
    pub name: Name,
    /// The table.
    pub table: Table,
    /// Each rewrite, and the result.
    pub trace: Trace,
    /// Why the namer binds nothing, by the name that it was asked for.
    pub misses: BTreeMap<String, String>,
    /// Whether the Router's identifier can take this name from a request.
    pub identifiable: bool,
}

/// As in `/#/k8s/NAMESPACE/PORT/SERVICE`.
const NAMER_SEGMENTS: usize = 5;

impl Delegation {
    /// Binds a name by the spec of the Router at `router`. A `relative` name follows the spec's prefix.
    pub fn of(
        cluster: &dyn Cluster,
        router: &Key,
        spec: &RouterSpec,
        name: &Name,
        relative: bool,
    ) -> Result<Self, Refusal> {
        let (config, left_out) = (Config::of(spec)?, Resolution::fitted(cluster, router, spec)?.left_out);
        let name = if relative { Name([&*config.prefix.0, &name.0].concat()) } else { name.clone() };
        let trace =
            crate::evaluate(&config.table, &name, &Services::new(cluster, router, left_out)).map_err(too_large)?;
        let negative = trace.steps.iter().filter(|step| step.outcome == Outcome::Negative);
        let misses = negative.filter_map(|step| {
            let Tree::Path(name) = &step.result else { return None };
            let asked = Pattern::from(&Name(name.0.get(..NAMER_SEGMENTS)?.to_vec()));
            let miss = crate::has_namer(&asked).then(|| miss(cluster, router, &asked))??;
            Some((name.to_string(), miss.message))
        });
        let (misses, identifiable) = (misses.collect(), is_identifiable(&config, &name));
        Ok(Self { name, table: config.table, trace, misses, identifiable })
    }

    /// The namespaces in which the namer may have looked.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let results = self.trace.steps.iter().filter_map(|step| match &step.result {
            Tree::Path(name) => Some(name),
            _ => None,
        });
        let asked = results.chain([&self.name]).filter(|name| name.0.len() >= NAMER_SEGMENTS);
        asked.filter(|name| crate::has_namer(&Pattern::from(*name))).filter_map(|name| name.0[2].as_str())
    }
}

fn is_identifiable(Config { identifier, prefix, .. }: &Config, name: &Name) -> bool {
    let fits = |rest: &[Segment]| match identifier.length() {
        _ if rest.is_empty() => !identifier.nameless().is_empty(),
        Length::AtMostOne => rest.len() == 1,
        Length::Exactly(segments) => rest.len() == segments,
        Length::Any => true,
    };
    name.0.strip_prefix(&*prefix.0).is_some_and(|rest| fits(rest) && rest.iter().all(|part| identifier.admits(part)))
}
