//! The list of features. A new source, check or watched kind is registered from here.

use crate::engine::Registry;
use crate::options::Options;
use crate::sources::{gateway, ingress, router, service, sharing};
use crate::{backend, checks, nodes, transport};

/// The kinds and jobs of every feature that `options` switch on.
pub fn registry(options: &Options) -> Registry {
    let mut registry = Registry::default();
    transport::register(&mut registry);
    nodes::register(&mut registry);
    backend::register(&mut registry);
    checks::register(&mut registry);
    sharing::register(&mut registry);
    service::register(&mut registry);
    if options.policy.ingress {
        ingress::register(&mut registry);
    }
    if options.policy.gateway_api {
        gateway::register(&mut registry, &options.policy.gateway_class);
        router::register(&mut registry);
    }
    registry
}
