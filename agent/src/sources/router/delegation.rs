//! What becomes of one name, for `kubectl fairlead delegate`. It sees the cluster through the job's own eyes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use fairlead_runtime::{Event, Key, Revision};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DynamicObject, ObjectMeta};

use super::config::Config;
use super::definition::RouterSpec;
use super::directory::Services;
use super::{job, status};
use crate::cache::{Cluster, Service, Update};
use crate::dtab::{Length, Name, Outcome, Pattern, Segment, Table, Trace, Tree};
use crate::engine::Registry;
use crate::options::Options;
use crate::{dtab, engine};

/// The Services and ReferenceGrants that a Router is judged against.
pub struct Surroundings {
    options: Options,
    registry: Registry,
    cluster: Cluster,
}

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

impl Surroundings {
    /// An empty cluster.
    pub fn new() -> Result<Self> {
        let options = Options::try_parse_from(["fairlead-agent", "--hub=unused"])?;
        let registry = Registry::new(&options);
        Ok(Self { cluster: Cluster::new(&registry), options, registry })
    }

    /// Adds Services and ReferenceGrants.
    pub fn add(&mut self, services: Vec<core::Service>, grants: Vec<DynamicObject>) -> Result<()> {
        for service in services {
            let (key, revision) = identify(&service.metadata);
            self.cluster.apply(Update::Service(Event::Put(key, revision, Service::of(service))));
        }
        let kind = self.registry.kinds.iter().find(|kind| kind.source.kind == "ReferenceGrant");
        let kind = kind.context("the agent does not read ReferenceGrants")?;
        for grant in grants {
            let (key, revision) = identify(&grant.metadata);
            // The agent honours no grant that it cannot read.
            if let Ok(grant) = (kind.read)(&serde_json::to_string(&grant)?) {
                self.cluster.apply(Update::Registered(kind.id, Event::Put(key, revision, grant)));
            }
        }
        Ok(())
    }

    /// Binds a name by the spec of the Router at `router`. A `relative` one follows the spec's prefix.
    pub fn delegate(&self, router: &Key, spec: &RouterSpec, name: &Name, relative: bool) -> Result<Delegation> {
        let config = Config::of(spec).map_err(|refusal| anyhow!(refusal.message))?;
        let name = if relative { Name([&*config.prefix.0, &name.0].concat()) } else { name.clone() };
        engine::inspect(&self.cluster, &self.options, |pass| {
            let left_out = job::fit(pass, router, spec).map_err(|refusal| anyhow!(refusal.message))?.1.left_out;
            let trace = dtab::evaluate(&config.table, &name, &Services::new(pass, router, left_out))?;
            let negative = trace.steps.iter().filter(|step| step.outcome == Outcome::Negative);
            let misses = negative.filter_map(|step| {
                let Tree::Path(name) = &step.result else { return None };
                let asked = Pattern::from(&Name(name.0.get(..NAMER_SEGMENTS)?.to_vec()));
                let miss = dtab::has_namer(&asked).then(|| status::miss(pass, router, &asked))??;
                Some((name.to_string(), miss.message))
            });
            let (misses, identifiable) = (misses.collect(), is_identifiable(&config, &name));
            Ok(Delegation { name, table: config.table.clone(), trace, misses, identifiable })
        })
    }
}

/// As in `/#/k8s/NAMESPACE/PORT/SERVICE`.
const NAMER_SEGMENTS: usize = 5;

impl Delegation {
    /// The namespaces in which the namer may have looked.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let results = self.trace.steps.iter().filter_map(|step| match &step.result {
            Tree::Path(name) => Some(name),
            _ => None,
        });
        let asked = results.chain([&self.name]).filter(|name| name.0.len() >= NAMER_SEGMENTS);
        asked.filter(|name| dtab::has_namer(&Pattern::from(*name))).filter_map(|name| name.0[2].as_str())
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

fn identify(metadata: &ObjectMeta) -> (Key, Revision) {
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|part| part.as_deref().unwrap_or_default());
    (Key::new(namespace, name), Revision::of(metadata))
}
