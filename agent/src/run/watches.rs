//! The cluster, and the watches that feed it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fairlead_runtime::{Key, Leadership, Scope, Watch};
use futures::future::{try_join, try_join_all};
use kube::Client;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::RETRY;
use super::optional_crd::OptionalWatch;
use crate::probes;
use fairlead_translation::cache::{ClusterCache, HealthPortState, Part, Registered, Update};
use fairlead_translation::engine::Registry;
use fairlead_translation::options::{HealthPort, Options, Policy};

const UPDATES: usize = 256;

pub(super) struct Watches {
    pub cache: ClusterCache,
    pub updates: mpsc::Receiver<Update>,
    pub listed: Arc<AtomicBool>,
    sender: mpsc::Sender<Update>,
    watches: Vec<Watch>,
    optional: Vec<OptionalWatch>,
}

impl Watches {
    pub fn start(client: &Client, registry: &Registry, options: &Options, tasks: &mut JoinSet<()>) -> Self {
        let (sender, updates) = mpsc::channel(UPDATES);
        let (mut cache, mut watches, mut optional) = (ClusterCache::new(&registry.kinds), Vec::new(), Vec::new());
        for &registered in &registry.kinds {
            let (source, scope) = (registered.source, scope(registered.source.part, options));
            if source.custom {
                optional.push(OptionalWatch::start(client, registered, scope, &sender, tasks));
            } else {
                let kind = source.in_version(source.versions[0]);
                cache.apply(Update::Served(registered.id, Some(kind.clone())));
                let watch = Watch::of(client, kind, scope);
                tasks.spawn(follow(watch.clone(), registered, sender.clone()));
                watches.push(watch);
            }
        }
        Self { cache, updates, listed: Arc::default(), sender, watches, optional }
    }

    /// Starts to probe the nodes' health port, unless `policy` names it. The cluster is not listed before the first result.
    pub fn probe_nodes(&mut self, policy: &Policy, tasks: &mut JoinSet<()>) {
        if policy.node_health_port == HealthPort::Auto {
            self.cache.apply(Update::HealthPort(HealthPortState::Pending));
            tasks.spawn(probes::nodes::run(policy.node_address_types.clone(), self.sender.clone()));
        }
    }

    /// Starts to ask the connectors whether they have a tunnel.
    pub fn probe_connectors(&self, options: &Options, tasks: &mut JoinSet<()>) {
        let connectors = Key::new(&*options.pod.namespace, &*options.tunnel.connector_service);
        tasks.spawn(probes::connectors::run(connectors, self.sender.clone()));
    }

    /// Keeps the stores warm until they are listed and `goal` is reached.
    pub async fn follow_until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        let mut goal = std::pin::pin!(goal);
        loop {
            self.listed.store(self.cache.is_listed(), Ordering::Relaxed);
            tokio::select! {
                Some(update) = self.updates.recv() => drop(self.cache.apply(update)),
                reached = &mut goal, if self.cache.is_listed() => return reached,
                else => std::future::pending().await,
            }
        }
    }

    /// Returns once this replica leads and knows all that the last leader can have known. An inventory from older
    /// stores would make the hub delete what was created since.
    pub async fn await_turn(&mut self, mut leadership: Leadership) {
        let (watches, optional) = (self.watches.clone(), self.optional.clone());
        self.follow_until(async {
            loop {
                leadership.gained().await;
                let built_in = try_join_all(watches.iter().map(Watch::caught_up));
                match try_join(built_in, try_join_all(optional.iter().map(OptionalWatch::caught_up))).await {
                    Ok(_) if leadership.is_held() => return,
                    Ok(_) => {}
                    Err(cause) => {
                        tracing::warn!("holding the Lease, but not yet up to date with the API server: {cause:#}");
                        sleep(RETRY).await;
                    }
                }
            }
        })
        .await;
        for _ in 0..self.updates.len() {
            if let Ok(update) = self.updates.try_recv() {
                self.cache.apply(update);
            }
        }
    }
}

/// Sends on what the watch of a registered kind sees.
pub(super) async fn follow(watch: Watch, Registered { id, read, .. }: Registered, updates: mpsc::Sender<Update>) {
    let deliver = move |event| {
        let updates = updates.clone();
        async move { drop(updates.send(Update::Objects(id, event)).await) }
    };
    watch.run_json(read, deliver).await;
}

fn scope(part: Part, options: &Options) -> Scope {
    let all = Scope::default();
    let own = |name: Option<&str>| Scope {
        namespace: options.pod.namespace.as_str().into(),
        fields: name.map(|name| format!("metadata.name={name}")),
        ..Scope::default()
    };
    match part {
        Part::All => all,
        Part::Metadata => Scope { metadata_only: true, ..all },
        Part::Own(name) => own(Some(name)),
        Part::OwnNamespace => own(None),
        Part::TransportRecord => own(Some(&options.tunnel.transport_config_map)),
        Part::PasswordSecret => own(Some(&options.tunnel.password_secret)),
        Part::Labelled(selector) => Scope { labels: Some(selector.to_owned()), ..all },
    }
}
