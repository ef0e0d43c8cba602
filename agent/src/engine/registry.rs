//! What the features ask of the frame: kinds to watch, and jobs to run.

use fairlead_runtime::Key;

use super::{Job, Subject};
use crate::cache::contents::{ConfigMapMark, SecretMark};
use crate::cache::{Registered, Watched};
use crate::options::Options;

/// The kinds and jobs of the features that are switched on.
#[derive(Clone, Default)]
pub struct Registry {
    /// The kinds to watch, besides Services, EndpointSlices and Nodes.
    pub kinds: Vec<Registered>,
    pub(crate) at_start: Vec<Subject>,
    pub(crate) per_service: Vec<Job>,
    pub(crate) per_offer: Vec<Job>,
}

impl Registry {
    /// Asks each feature.
    pub fn new(options: &Options) -> Self {
        let features: &[fn(&mut Self, &Options)] = &[
            crate::sources::gateway::register,
            crate::sources::router::register,
            crate::sources::sharing::register,
            crate::backend::register,
            crate::sources::ingress::register,
            crate::backend::companion::register,
        ];
        let mut registry = Self::default();
        features.iter().for_each(|register| register(&mut registry, options));
        registry.for_each_service(crate::checks::near_miss::SERVICE);
        registry.at_start(super::outage::JOB.on(&Key::default()));
        registry
    }

    /// Watches a kind. Asking twice is harmless.
    pub fn watch<T: Watched>(&mut self) {
        let kind = Registered::of::<T>();
        if self.kinds.iter().all(|other| other.id != kind.id) {
            self.kinds.push(kind);
        }
    }

    /// Lets jobs read Secrets and ConfigMaps, through [`tls`](crate::tls).
    pub fn watch_certificates(&mut self) {
        self.watch::<SecretMark>();
        self.watch::<ConfigMapMark>();
    }

    /// The same for Secrets alone.
    pub fn watch_secrets(&mut self) {
        self.watch::<SecretMark>();
    }

    /// Runs a subject at the start of each term.
    pub fn at_start(&mut self, subject: Subject) {
        self.at_start.push(subject);
    }

    /// Runs a job on the key of every Service: at the start, at each change, and when it is gone.
    pub fn for_each_service(&mut self, job: Job) {
        self.per_service.push(job);
    }

    /// Runs a job on the [key](super::offer_key) of every offer that comes, changes or goes.
    pub fn for_each_offer(&mut self, job: Job) {
        self.per_offer.push(job);
    }
}
