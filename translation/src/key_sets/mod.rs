//! The key sets with which Envoy verifies tokens. The agent reads or downloads them, so the hub fetches no URL.
//!
//! ```text
//! a route's job ──Wanted──▶ the source's job ──Secret──▶ hub
//!       ▲                     │        ▲
//!       └───────Health────────┘        └──▶ downloads
//! ```
//!
//! A route's job reads only the `Health`, which holds no keys, so a rotation runs no job but the source's.

mod discovery;
mod location;
mod object;
mod remote;
mod source;
#[cfg(test)]
mod tests;

use fairlead_proto::names;
use fairlead_runtime::Key;

use self::location::Location;
pub(crate) use self::source::Source;
use crate::engine::{Fact, Job, JobContext};
use crate::notice::Notice;

const JOB: Job = Job::new("key-set", plan);

/// A key set that a route may refer to.
#[derive(Debug, PartialEq)]
pub(crate) struct KeySet {
    /// The name of the Secret at the hub. It depends on the source, and never on the keys. The hub may lack the Secret
    /// until the first download has succeeded.
    pub name: String,
    /// What the owner of the route should hear while downloads fail.
    pub notices: Vec<Notice>,
}

/// Says that a job needs the keys of a source.
#[derive(PartialEq)]
struct Wanted(Source);

impl Fact for Wanted {
    const JOB: Option<Job> = Some(JOB);
}

/// What the routes must know of a source: why it cannot be used at all, or else why its downloads fail, if they do.
#[derive(PartialEq)]
struct Health(Result<Option<Notice>, Notice>);

impl Fact for Health {}

/// Has the hub hold the keys of `source`, for an object in `namespace`. After an error the route must be closed.
///
/// The caller decides whether `namespace` may refer to an object that the source names. Until a [`Source::Object`] has
/// been read, the run is [incomplete](crate::engine::Output::mark_incomplete).
pub(crate) fn need(cx: &JobContext, namespace: &str, source: &Source) -> Result<KeySet, Notice> {
    match source {
        Source::Url { url, .. } => drop(Location::parse(cx, url)?),
        Source::Discovery { issuer, .. } => drop(discovery::location(cx, issuer)?),
        Source::Object(..) => {}
    }
    let key = source.key(namespace);
    cx.out.publish(&key, Wanted(source.clone()));
    let health = cx.facts::<Health>(&key).next();
    if health.is_none() && matches!(source, Source::Object(..)) {
        cx.out.mark_incomplete();
    }
    let notice = health.map_or(Ok(None), |Health(health)| health.clone())?;
    Ok(KeySet { name: names::secret(&source.origin(&key)), notices: notice.into_iter().collect() })
}

fn plan(cx: &JobContext, key: &Key) {
    // This comes first, so that nothing is remembered of a source that is no longer wanted.
    let progress = cx.out.recall().unwrap_or_default();
    let Some(Wanted(source)) = cx.facts(key).next() else { return };
    let origin = source.origin(key);
    let health = match source {
        Source::Object(holder, object) => object::send(cx, *holder, object, origin).map(|()| None),
        Source::Url { url, authorities } => {
            remote::follow(cx, remote::Start::KeySet(url), authorities.as_ref(), origin, progress)
        }
        Source::Discovery { issuer, authorities } => {
            remote::follow(cx, remote::Start::Issuer(issuer), authorities.as_ref(), origin, progress)
        }
    };
    cx.out.publish(key, Health(health));
}
