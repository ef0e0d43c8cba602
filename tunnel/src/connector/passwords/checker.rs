//! Decides on a password: from memory if it can, and otherwise by hashing it when its turn comes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use ring::hmac;
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::credentials::Credentials;
use super::fair_queue::FairQueue;
use super::files::{Fingerprint, PasswordFiles, User};

/// The most different passwords that wait to be hashed.
pub(super) const WAITING: usize = 256;
/// How many wrong passwords are remembered at least. At most twice as many are.
pub(super) const REMEMBERED_DENIALS: usize = 2_048;
/// How long a check waits for a file that the agent may be writing at this moment.
const FILE_DELAY: Duration = Duration::from_secs(1);
/// How long a check may take. It is less than Envoy waits, so that the client is told to try again.
const DEADLINE: Duration = Duration::from_secs(8);

/// How a check has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::connector) enum Verdict {
    Accepted,
    Denied,
    /// Too many checks are waiting.
    Busy,
    UnknownFile,
}

impl Verdict {
    const ALL: [Self; 4] = [Self::Accepted, Self::Denied, Self::Busy, Self::UnknownFile];

    /// The verdict as the label of a metric.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Accepted => "Accepted",
            Self::Denied => "Denied",
            Self::Busy => "Busy",
            Self::UnknownFile => "UnknownFile",
        }
    }
}

/// Checks passwords. It hashes one at a time, so a flood takes at most one core, and no thread that carries traffic.
pub(in crate::connector) struct Checker {
    /// The key of the fingerprints.
    key: hmac::Key,
    state: Mutex<State>,
    outcomes: [AtomicU64; Verdict::ALL.len()],
    hashes: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The checks that wait, in lanes by file, client and user.
    queue: FairQueue<Check>,
    /// Where the verdict of each waiting or running check goes. Requests with the same password share one check.
    pending: HashMap<Fingerprint, watch::Sender<Option<Verdict>>>,
    /// Whether a task is working through the queue.
    is_working: bool,
    /// The latest wrong passwords, and those before them.
    denied: [HashSet<Fingerprint>; 2],
}

/// One password to hash.
struct Check {
    fingerprint: Fingerprint,
    password: Vec<u8>,
    line: Line,
}

/// The line that a password is compared with.
#[derive(Clone)]
struct Line {
    user: Arc<User>,
    /// Whether the line is another user's. An unknown user is denied only after a hash, so that the time of an answer
    /// does not show which users exist.
    is_decoy: bool,
}

impl Line {
    /// The line for a user, or the verdict if there is none to compare with.
    fn find(files: &PasswordFiles, file: &str, user: &str) -> Result<Self, Verdict> {
        let file = files.get(file).ok_or(Verdict::UnknownFile)?;
        let own = file.get(user);
        let user = own.or_else(|| file.values().next()).ok_or(Verdict::Denied)?;
        Ok(Self { user: user.clone(), is_decoy: own.is_none() })
    }

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.user, &other.user) && self.is_decoy == other.is_decoy
    }
}

impl Default for Checker {
    fn default() -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>());
        Self { key, state: Mutex::default(), outcomes: Default::default(), hashes: AtomicU64::default() }
    }
}

impl Checker {
    /// Checks the credentials of one request against a file. Dropping the future gives up the check's turn.
    pub(super) async fn check(
        self: &Arc<Self>,
        mut files: watch::Receiver<PasswordFiles>,
        file: &str,
        credentials: Option<&Credentials>,
    ) -> Verdict {
        let decided = async {
            timeout(FILE_DELAY, files.wait_for(|files| files.get(file).is_some())).await.ok();
            let Some(credentials) = credentials else {
                return files.borrow().get(file).map_or(Verdict::UnknownFile, |_| Verdict::Denied);
            };
            let find = || Line::find(&files.borrow(), file, &credentials.user);
            loop {
                let line = match find() {
                    Ok(line) => line,
                    Err(verdict) => return verdict,
                };
                let verdict = self.compare(file, credentials, &line).await;
                // The line may have changed while the check waited.
                if find().is_ok_and(|present| present.is_same(&line)) {
                    return verdict;
                }
            }
        };
        let verdict = timeout(DEADLINE, decided).await.unwrap_or(Verdict::Busy);
        self.outcomes[verdict as usize].fetch_add(1, Relaxed);
        verdict
    }

    /// How many checks have ended with each verdict.
    pub fn outcomes(&self) -> impl Iterator<Item = (Verdict, u64)> {
        Verdict::ALL.into_iter().map(|verdict| (verdict, self.outcomes[verdict as usize].load(Relaxed)))
    }

    /// How many passwords have been hashed.
    pub fn hashes(&self) -> u64 {
        self.hashes.load(Relaxed)
    }

    async fn compare(self: &Arc<Self>, file: &str, credentials: &Credentials, line: &Line) -> Verdict {
        let fingerprint = self.fingerprint(file, credentials, line);
        let mut verdict = {
            let state = &mut *self.state.lock();
            if line.user.accepted.lock().is_some_and(|accepted| accepted.ct_eq(&fingerprint).into()) {
                return Verdict::Accepted;
            }
            if state.denied.iter().any(|denied| denied.contains(&fingerprint)) {
                return Verdict::Denied;
            }
            // Unknown users share one lane, so that made-up names win no further turns.
            let lanes = [file, &credentials.client, if line.is_decoy { "" } else { &credentials.user }];
            let check = Check { fingerprint, password: credentials.password.clone(), line: line.clone() };
            let verdict = state.join(&lanes, check);
            if !std::mem::replace(&mut state.is_working, true) {
                tokio::spawn(self.clone().work());
            }
            verdict
        };
        verdict.wait_for(Option::is_some).await.ok().and_then(|verdict| *verdict).unwrap_or(Verdict::Busy)
    }

    fn fingerprint(&self, file: &str, credentials: &Credentials, line: &Line) -> Fingerprint {
        let hash = if line.is_decoy { &[] } else { line.user.hash.as_bytes() };
        let mut context = hmac::Context::with_key(&self.key);
        for part in [file.as_bytes(), credentials.user.as_bytes(), hash, &credentials.password] {
            context.update(&part.len().to_be_bytes());
            context.update(part);
        }
        let tag = context.sign();
        std::array::from_fn(|index| tag.as_ref()[index])
    }

    /// Hashes the waiting passwords in turn, until none is left.
    async fn work(self: Arc<Self>) {
        let next = || self.state.lock().next();
        while let Some(Check { fingerprint, password, line }) = next() {
            self.hashes.fetch_add(1, Relaxed);
            let user = line.user.clone();
            let matches = spawn_blocking(move || user.hash.matches(&password)).await.unwrap_or(false);
            self.state.lock().conclude(fingerprint, &line.user, matches && !line.is_decoy);
        }
    }
}

impl State {
    /// Queues a check unless an equal check is pending. The channel closes without a verdict if the check is shed.
    fn join(&mut self, lanes: &[&str], check: Check) -> watch::Receiver<Option<Verdict>> {
        if let Some(pending) = self.pending.get(&check.fingerprint) {
            return pending.subscribe();
        }
        let (sender, receiver) = watch::channel(None);
        self.pending.insert(check.fingerprint, sender);
        self.queue.push(lanes, check);
        if self.queue.len() > WAITING
            && let Some(shed) = self.queue.shed()
        {
            self.pending.remove(&shed.fingerprint);
        }
        receiver
    }

    /// The next check that some request still waits for. If there is none, the caller must stop working.
    fn next(&mut self) -> Option<Check> {
        while let Some(check) = self.queue.pop() {
            if self.pending.get(&check.fingerprint).is_some_and(|pending| !pending.is_closed()) {
                return Some(check);
            }
            self.pending.remove(&check.fingerprint);
        }
        self.is_working = false;
        None
    }

    /// Remembers a verdict, and gives it to the requests that wait for it.
    fn conclude(&mut self, fingerprint: Fingerprint, user: &User, is_accepted: bool) {
        if is_accepted {
            *user.accepted.lock() = Some(fingerprint);
        } else {
            let [latest, earlier] = &mut self.denied;
            if latest.len() == REMEMBERED_DENIALS {
                *earlier = std::mem::take(latest);
            }
            latest.insert(fingerprint);
        }
        if let Some(pending) = self.pending.remove(&fingerprint) {
            pending.send_replace(Some(if is_accepted { Verdict::Accepted } else { Verdict::Denied }));
        }
    }
}
