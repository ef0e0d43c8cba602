//! Notices another controller that keeps undoing a Service's address, and slows our side of that exchange.

use std::time::Duration;

use fairlead_proto::{Digest, Reason};
use serde_json::Value;
use tokio::time::Instant;

use crate::notice::Notice;

/// How many repeated writes go at once. A write that lost a race is repeated too, and proves nothing.
const FREE_REPEATS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this long without a repeat, the rival is taken to be gone.
const MEMORY: Duration = Duration::from_secs(300);

/// What to do with a write of `status.loadBalancer`.
#[derive(Debug, PartialEq)]
pub(super) enum Pace {
    Write,
    /// Write, and tell the user about the other controller.
    Contested,
    /// Plan again at this time.
    Wait(Instant),
}

/// The last `status.loadBalancer` that was written to a Service.
pub(super) struct LastWrite {
    uid: Box<str>,
    ingress: Digest,
    at: Instant,
    repeats: u32,
}

/// Judges a write, and counts it unless it must wait. A new address from the hub never waits.
pub(super) fn turn(previous: &mut Option<LastWrite>, uid: &str, ingress: &Value, now: Instant) -> Pace {
    let ingress = Digest::of(ingress.to_string());
    let same = |last: &&mut LastWrite| *last.uid == *uid && last.ingress == ingress && now < last.at + MEMORY;
    let Some(last) = previous.as_mut().filter(same) else {
        *previous = Some(LastWrite { uid: uid.into(), ingress, at: now, repeats: 0 });
        return Pace::Write;
    };
    let pause = last.repeats.checked_sub(FREE_REPEATS).map(|n| LONGEST_PAUSE.min(FIRST_PAUSE * (1 << n.min(16))));
    match pause.map(|pause| last.at + pause) {
        Some(due) if now < due => Pace::Wait(due),
        due => {
            (last.at, last.repeats) = (now, last.repeats.saturating_add(1));
            if due.is_some() { Pace::Contested } else { Pace::Write }
        }
    }
}

pub(super) fn notice() -> Notice {
    let message = "Another controller keeps changing this Service's status.loadBalancer, so it may show an address \
                   that is not Fairlead's. Stop the other implementation, or give each its own loadBalancerClass.";
    Notice::warning(Reason::AddressContested, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn repeats_slow_down_until_there_is_news_or_a_long_peace() {
        let (mut last, mut now) = (None, Instant::now());
        let mut turn = |uid, address, now| turn(&mut last, uid, &json!(address), now);
        for _ in 0..=FREE_REPEATS {
            assert_eq!(turn("1", "a", now), Pace::Write);
        }
        for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
            let due = now + Duration::from_secs(seconds);
            assert_eq!(turn("1", "a", now), Pace::Wait(due));
            now = due;
            assert_eq!(turn("1", "a", now), Pace::Contested);
        }
        for (uid, address, at) in [("1", "b", now), ("2", "b", now), ("2", "b", now + MEMORY)] {
            for _ in 0..=FREE_REPEATS {
                assert_eq!(turn(uid, address, at), Pace::Write);
            }
        }
    }
}
