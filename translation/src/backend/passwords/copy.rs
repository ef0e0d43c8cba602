//! Keeps each password file in step with its source, for as long as the file is needed or still drains.

use fairlead_runtime::Key;

use super::source::Source;
use super::store::{self, Stored};
use crate::engine::{Fact, Job, JobContext};
use crate::transport;

pub(super) const OBSERVE_EXISTING: Job = Job::new("passwords-existing", observe_existing);
const PREPARE: Job = Job::new("password-file", prepare);

/// A password file, and whether the publishing job needs the file or has only seen it.
#[derive(PartialEq)]
struct FileUse {
    source: Source,
    needed: bool,
}

impl Fact for FileUse {
    const JOB: Option<Job> = Some(PREPARE);
}

/// Has a file copied, for as long as the job repeats this.
pub(super) fn need(cx: &JobContext, source: &Source) {
    cx.out.publish(&source.key(), FileUse { source: source.clone(), needed: true });
}

/// Publishes the stored files, so that they drain and go even if nothing needs them in this term.
fn observe_existing(cx: &JobContext, key: &Key) {
    for source in cx.get::<Stored>(key).into_iter().flat_map(|stored| stored.value.sources()) {
        cx.out.publish(&source.key(), FileUse { source, needed: false });
    }
}

/// A file that only drains still follows its source, so a password that was taken back never outlasts that change.
fn prepare(cx: &JobContext, key: &Key) {
    let Some(FileUse { source, .. }) = cx.facts(key).next() else { return };
    let needed = cx.facts::<FileUse>(key).any(|file_use| file_use.needed);
    let is_wanted = needed || transport::keeps_unused(cx) || !cx.has_lasted("drain", cx.options().companion_drain);
    let file = is_wanted.then(|| source.read(cx).ok()).flatten();
    if needed && file.is_some() {
        transport::note_use(cx);
    }
    store::set(cx, source.file_name(), file.map(|file| file.text));
}
