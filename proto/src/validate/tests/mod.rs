//! What passes and what does not.

mod balancers;
mod patterns;
mod routes;

use super::*;
use crate::Origin;

fn origin() -> Origin {
    Origin { kind: "Kind".into(), namespace: "shop".into(), name: "web".into(), uid: "1".into() }
}

#[track_caller]
fn assert_refused(outcome: Checked, words: &str) {
    let message = outcome.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
