//! Follows a key set at a URL: downloads it again and again, and keeps the last good one.

use std::time::Duration;

use fairlead_pki::secret::key_set;
use fairlead_proto::{Kind, Origin, Reason, Secret, SecretContent, names};
use fairlead_runtime::Key;
use tokio::time::Instant;

use super::location::{Location, Obstacle, shown};
use super::{discovery, object};
use crate::cache::ContentKind;
use crate::engine::{Downloaded, JobContext, Request};
use crate::notice::{Notice, fitted};
use crate::tls;

/// The wait after a first failure, which doubles with each further failure. It is also the shortest refresh.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// What each round of downloads starts from.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    /// The URL of the key set.
    KeySet(&'a str),
    /// The issuer, whose discovery document names that URL.
    Issuer(&'a str),
}

/// What a source's job remembers during one term.
#[derive(Default)]
pub(super) struct Progress {
    /// The last good set, in canonical form.
    keys: Option<String>,
    /// The cause and the remedy, if the last round failed.
    failure: Option<String>,
    failures_in_a_row: u32,
    /// When the next round starts. `None`: at once.
    due: Option<Instant>,
    /// The first request of the last round, or why there was none.
    first: Option<Result<Request, String>>,
    awaited: Option<Awaited>,
}

/// A download that is under way.
struct Awaited {
    url: String,
    is_discovery: bool,
}

/// Takes in a finished download, starts the next if it is due, and says what the hub should hold. Returns why downloads
/// fail, if they do, or as an error why the source cannot be used at all.
pub(super) fn follow(
    cx: &JobContext,
    start: Start,
    authorities: Option<&(ContentKind, Key)>,
    origin: Origin,
    mut progress: Progress,
) -> Result<Option<Notice>, Notice> {
    let advanced = progress.advance(cx, start, authorities);
    if advanced.is_err() {
        progress = Progress { keys: progress.keys, ..Progress::default() };
    }
    match &progress.keys {
        Some(keys) => drop(tls::send(cx, Secret::new(origin, SecretContent::KeySet(keys)))),
        None => cx.out.keep_last((Kind::Secret, names::secret(&origin))),
    }
    let notice = progress.notice();
    cx.out.remember(progress);
    advanced.map(|()| notice)
}

impl Progress {
    fn advance(&mut self, cx: &JobContext, start: Start, trusted: Option<&(ContentKind, Key)>) -> Result<(), Notice> {
        let authorities = trusted.map(|object| object::authorities(cx, object)).transpose()?;
        let location = match start {
            Start::KeySet(url) => Location::parse(cx, url)?,
            Start::Issuer(issuer) => discovery::location(cx, issuer)?,
        };
        let first = match location.request(cx, authorities.as_deref()) {
            Ok(request) => Ok(request),
            Err(Obstacle::Unavailable(cause)) => Err(cause),
            Err(Obstacle::Forbidden(notice)) => return Err(notice),
        };
        if let Some(answer) = cx.out.downloaded()
            && let Some(awaited) = self.awaited.take()
            && let Err(cause) = self.take_in(cx, start, authorities.as_deref(), awaited, answer)
        {
            self.fail(cx, cause);
        }
        // A new pod or new authorities may be the cure, so a failed source does not wait for its next turn.
        let may_be_cured = self.failure.is_some() && self.first.as_ref() != Some(&first);
        if self.awaited.is_none() && (may_be_cured || self.due.is_none_or(|due| due <= cx.instant())) {
            self.first = Some(first.clone());
            match first {
                Ok(request) => self.ask(cx, request, matches!(start, Start::Issuer(_))),
                Err(cause) => self.fail(cx, cause),
            }
        }
        if let Some(due) = self.due.filter(|_| self.awaited.is_none()) {
            cx.wake_at(due);
        }
        Ok(())
    }

    fn ask(&mut self, cx: &JobContext, request: Request, is_discovery: bool) {
        self.awaited = Some(Awaited { url: request.url.to_string(), is_discovery });
        cx.out.download(request);
    }

    /// Ends the round with a key set, or goes on from a discovery document. An error is in whole sentences.
    fn take_in(
        &mut self,
        cx: &JobContext,
        start: Start,
        authorities: Option<&str>,
        awaited: Awaited,
        answer: Downloaded,
    ) -> Result<(), String> {
        let url = shown(&awaited.url);
        let body = answer.map_err(|cause| {
            let remedy = "Check the URL, its server, and that the agent's pods can reach it.";
            format!("The agent cannot fetch {url}: {}. {remedy}", fitted(cause))
        })?;
        if let (Start::Issuer(issuer), true) = (start, awaited.is_discovery) {
            let request = discovery::key_set_location(cx, issuer, &body)?.request(cx, authorities);
            let request = request.map_err(|obstacle| match obstacle {
                Obstacle::Forbidden(Notice { message, .. }) | Obstacle::Unavailable(message) => message,
            })?;
            self.ask(cx, request, false);
            return Ok(());
        }
        let keys = key_set::tidy(&body).map_err(|cause| format!("The key set at {url} cannot be used: {cause}."))?;
        (self.keys, self.failure, self.failures_in_a_row) = (Some(keys), None, 0);
        self.due = Some(cx.instant() + refresh(cx));
        Ok(())
    }

    fn fail(&mut self, cx: &JobContext, cause: String) {
        let backoff = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(self.failures_in_a_row));
        self.due = Some(cx.instant() + backoff.min(LONGEST_RETRY).min(refresh(cx)));
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.failure = Some(cause);
    }

    fn notice(&self) -> Option<Notice> {
        let (reason, failure) = (Reason::KeySetUnavailable, self.failure.as_ref()?);
        Some(match self.keys {
            Some(_) => Notice::caution(reason, format!("{failure} Meanwhile the last good key set verifies tokens.")),
            // The hub does not say whether it has a copy from an earlier term.
            None => Notice::warning(
                reason,
                format!("{failure} Meanwhile no token is accepted, unless the hub has kept an earlier key set."),
            ),
        })
    }
}

fn refresh(cx: &JobContext) -> Duration {
    cx.options().key_set_refresh.max(FIRST_RETRY)
}
