//! Routers: a backendRef that finds each request's Service by name, through a [delegation table](fairlead_dtab).
//!
//! ```text
//! Router ──▶ Config ──┐                    ┌──▶ status
//! Services, grants ───┴── job ──▶ Routing ─┴──▶ expand, in the job of each route ──▶ cases and destinations
//! ```
//!
//! The table is worked out once for each Router, and only for its own changes and those of the Services that it can
//! see. The routes ask for the ways to its Services, so a Router that no route uses opens none.

mod job;
mod status;

use fairlead_dtab::router::{Refusal, Routing, cases};
use fairlead_proto::{Protocol, Reason, Rule, WeightedDestination};
use fairlead_runtime::Key;

use self::job::{Published, Stored};
use crate::annotations::Guard;
use crate::backend;
use crate::backend::Client;
use crate::engine::{JobContext, Reader, Registry};

pub(crate) struct Reference {
    pub router: Key,
    /// The reference's weight, from 1, and its own filters.
    pub weighted: WeightedDestination,
}

/// One port of a Service that a Router leads to, and may use.
pub(crate) struct Bound<'a> {
    pub service: &'a Key,
    pub port: u32,
    pub client: &'a Client,
}

/// Watches Routers. Only routes of Gateway API can name them.
pub(crate) fn register(registry: &mut Registry) {
    registry.for_each::<Stored>(job::JOB);
}

/// The guard on a Router, which holds for every rule that names the Router.
pub(crate) fn guard(cx: &Reader, router: &Key) -> Guard {
    cx.get::<Stored>(router).map(|stored| stored.guard.clone().on(&format!("Router {router}"))).unwrap_or_default()
}

/// Adds a rule's Routers to it, once it has its filters and its other backends. `resolve` gives the name of the route's
/// destination for a Service, or `None` for a 503. After an error, the Routers' weight is in the rule as a 500.
pub(crate) fn expand(
    cx: &JobContext,
    references: &[Reference],
    rule: &mut Rule,
    mut resolve: impl FnMut(&Bound) -> Option<String>,
) -> Result<(), Refusal> {
    let outcome = match references {
        [] => return Ok(()),
        [only] => routing_for(cx, &only.router, rule),
        _ => {
            Err(Refusal::new(Reason::UnsupportedValue, "A rule may name one Router. Weigh its names in a dtab union."))
        }
    };
    let (client, routing) = outcome.inspect_err(|_| {
        rule.forward_to.extend(references.iter().map(|reference| WeightedDestination {
            weight: reference.weighted.weight,
            ..WeightedDestination::default()
        }));
    })?;
    let destinations = routing.targets().into_iter().filter_map(|target| {
        // The Router has yet to hear that this Service is gone, and may well have an alternative for it.
        if backend::lookup(cx, &target.service, target.port, Protocol::Tcp).is_err() {
            cx.out.mark_incomplete();
        }
        Some((target, resolve(&Bound { service: &target.service, port: target.port, client })?))
    });
    cases::fill(routing, &references[0].weighted, &destinations.collect(), rule);
    Ok(())
}

fn routing_for<'a>(cx: &JobContext<'a>, router: &Key, rule: &Rule) -> Result<&'a (Client, Routing), Refusal> {
    let exists = cx.exists::<Stored>(router);
    let published = cx.facts::<Published>(router).next();
    if exists && published.is_none() {
        cx.out.mark_incomplete();
    }
    let routing = match published.filter(|_| exists) {
        Some(Published(Some(serving))) => cases::check(&serving.1, rule).map(|()| serving),
        Some(Published(None)) => {
            Err(Refusal::new(Reason::BackendNotFound, "it has no table that serves. See its status."))
        }
        None => Err(Refusal::new(Reason::BackendNotFound, "it does not exist. Create it, or mend the backendRef.")),
    };
    routing.map_err(|Refusal { reason, message }| {
        Refusal::new(reason, format!("Router {router} cannot be used: {message}"))
    })
}
