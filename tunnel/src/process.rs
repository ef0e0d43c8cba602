//! What relay and connector have in common as processes: their flags, and how they follow their API server.

use std::future::ready;
use std::num::NonZeroUsize;
use std::time::Duration;

use fairlead_pki::authority::SecretData;
use fairlead_runtime::{Event, Scope, Watch, logging};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;

use crate::mux::Limits;

/// The flags of both programs.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The namespace of this pod.
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// How long open streams are served after SIGTERM.
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    pub drain: Duration,
    /// How many threads carry traffic.
    #[arg(long, default_value = "1")]
    pub workers: NonZeroUsize,
    /// The most open streams of one tenant.
    #[arg(long, default_value_t = Limits::default().streams)]
    pub max_streams: usize,
    /// The most that one tenant's streams may buffer together, in MiB. Beyond it, stalled streams are reset.
    #[arg(long, default_value_t = Limits::default().buffered_bytes >> 20)]
    pub max_buffer_mib: usize,
    /// The port of /healthz and /readyz.
    #[arg(long, default_value_t = 8081)]
    pub probe_port: u16,
    /// The port of /metrics.
    #[arg(long, default_value_t = 8080)]
    pub metrics_port: u16,
    /// What to log.
    #[command(flatten)]
    pub logging: logging::Options,
}

impl Options {
    pub(crate) fn limits(&self) -> Limits {
        Limits { streams: self.max_streams, buffered_bytes: self.max_buffer_mib.saturating_mul(1 << 20) }
    }

    /// The objects in this pod's namespace.
    pub(crate) fn own_namespace(&self) -> Scope {
        Scope { namespace: self.namespace.as_str().into(), ..Scope::default() }
    }

    /// The object of this name in this pod's namespace.
    pub(crate) fn own_object(&self, name: &str) -> Scope {
        Scope { fields: Some(format!("metadata.name={name}")), ..self.own_namespace() }
    }
}

/// Hands each event about the objects in `scope` to `apply`, for ever, with each object cut down to a `T`.
pub(crate) async fn follow<K, T>(client: &Client, scope: Scope, apply: impl Fn(Event<T>))
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Into<T>,
{
    let applied = |event| {
        apply(event);
        ready(())
    };
    Watch::new::<K>(client, scope).run(K::into, applied).await;
}

/// Hands each version of a Secret in this pod's namespace to `apply`, for ever. A deletion changes nothing, since the
/// Secret's writer makes it again, and what the process has still works.
pub(crate) async fn follow_secret(client: &Client, options: &Options, name: &str, apply: impl Fn(SecretData)) {
    let apply = |event: Event<Secret>| {
        if let Event::Put(.., secret) = event {
            apply(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect());
        }
    };
    follow::<Secret, Secret>(client, options.own_object(name), apply).await;
}
