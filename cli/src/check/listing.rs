//! Reads the objects to check from a cluster. Secrets and ConfigMaps are read one by one, when a job asks for them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fairlead_proto::names;
use fairlead_runtime::Key;
use fairlead_translation::cache::{Part, Source};
use fairlead_translation::offline::Absent;
use futures::{StreamExt, stream};
use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};

use super::inventory::{Inventory, Item, is_cluster_scoped};
use super::nginx;
use crate::cluster::{Cluster, list};
use crate::exit;

/// How many objects are asked for at once.
const REQUESTS: usize = 16;

pub struct Listing<'a> {
    cluster: &'a Cluster,
    /// The kinds that were listed, each with its namespace or `None` for all.
    listed: BTreeMap<&'static str, Option<&'a str>>,
}

impl<'a> Listing<'a> {
    /// Adds the objects of `-n`, or of all namespaces, to the inventory.
    pub async fn read(cluster: &'a Cluster, inventory: &mut Inventory) -> Result<Self> {
        let (mut listing, chosen) = (Self { cluster, listed: BTreeMap::new() }, cluster.chosen_namespace());
        for source in Vec::from_iter(inventory.kinds()) {
            // A grant lies in the namespace that is referred to, and jobs do not ask for it by name.
            let is_needed_whole = is_cluster_scoped(source.kind) || source.kind == "ReferenceGrant";
            let scope = chosen.filter(|_| !is_needed_whole);
            if source.part == Part::All && listing.add(source, scope, ListParams::default(), inventory).await? {
                listing.listed.insert(source.kind, scope);
            } else if source.kind == "ConfigMap" {
                for selection in nginx::selections() {
                    listing.add(source, chosen, selection, inventory).await?;
                }
            }
        }
        Ok(listing)
    }

    /// Adds what `selection` picks, and returns whether that was allowed. A kind that the cluster lacks has no objects.
    async fn add(
        &self,
        source: Source,
        scope: Option<&str>,
        selection: ListParams,
        inventory: &mut Inventory,
    ) -> Result<bool> {
        let Some(api) = self.cluster.discover((source.group, source.kind), scope).await? else { return Ok(true) };
        match list(&api, selection).await {
            Ok(objects) => objects.into_iter().for_each(|object| drop(inventory.add(item(source, object)))),
            Err(error) if exit::is_forbidden(&error) => {
                inventory.unchecked.insert(exit::describe(&error));
                return Ok(false);
            }
            Err(error) => return Err(error.context(format!("cannot list {}", source.plural))),
        }
        Ok(true)
    }

    /// Adds those of `wanted` that the cluster has to the inventory, and returns those that may not be read.
    pub async fn fetch(&self, wanted: Vec<Absent>, inventory: &mut Inventory) -> Result<Vec<Absent>> {
        let with_source = |absent: Absent| Some((inventory.kinds().find(|it| it.kind == absent.kind)?, absent));
        let unlisted: Vec<_> = wanted.into_iter().filter(|it| !self.covers(it)).filter_map(with_source).collect();
        let ask = async |(source, absent): (Source, Absent)| (self.get(source, &absent.key).await, source, absent);
        let (mut answers, mut refused) = (stream::iter(unlisted).map(ask).buffered(REQUESTS), Vec::new());
        while let Some((answer, source, absent)) = answers.next().await {
            match answer {
                Err(error) if exit::is_forbidden(&error) => {
                    inventory.unchecked.insert(exit::describe(&error));
                    refused.push(absent);
                }
                answer => {
                    let found = answer.with_context(|| format!("cannot read the {} {}", absent.kind, absent.key))?;
                    found.and_then(|object| inventory.add(item(source, object)));
                }
            }
        }
        Ok(refused)
    }

    /// Whether a list would have shown the object.
    fn covers(&self, Absent { kind, key }: &Absent) -> bool {
        self.listed.get(kind).is_some_and(|scope| scope.is_none_or(|namespace| *namespace == *key.namespace))
    }

    async fn get(&self, source: Source, key: &Key) -> Result<Option<DynamicObject>> {
        let namespace = (!is_cluster_scoped(source.kind)).then_some(&*key.namespace);
        // References are not checked against the rules for names, and these go into a URL.
        if !namespace.into_iter().chain([&*key.name]).all(names::is_dns_subdomain) {
            return Ok(None);
        }
        let Some(api) = self.cluster.discover((source.group, source.kind), namespace).await? else { return Ok(None) };
        Ok(api.get_opt(&key.name).await?)
    }
}

fn item(source: Source, mut object: DynamicObject) -> Item {
    object.metadata.managed_fields = None;
    let mut object: Value = json!(object);
    // The items of a list do not name their kind.
    object["kind"] = source.kind.into();
    object["apiVersion"] = json!(source.in_version(source.versions.first().unwrap_or(&"v1")).api_version);
    Item { object, source: None, causes: Vec::new() }
}
