//! What a Router's owner is told.

use fairlead_api::tenant_cluster::UnboundRule;
use fairlead_dtab::router::{Refusal, Resolution, miss, not_permitted};
use fairlead_dtab::{Fate, Rule, limits};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use crate::engine::JobContext;

const RULES_LISTED: usize = 100;
const RULE_CHARS: usize = 200;
const PROBLEMS_TOLD: usize = 5;

/// The Router's `Accepted`. `is_latest` says that `served` comes from the present spec.
pub(super) fn accepted(refusal: Option<Refusal>, is_latest: bool, served: Option<&Resolution>) -> Verdict {
    let Some(Refusal { reason, mut message }) = refusal else {
        return Verdict::yes(Reason::Accepted, "The table serves the routes that name this Router.");
    };
    match served {
        None => message += " Routes answer 500 until this is mended.",
        Some(_) if !is_latest => message += " The spec in status.serving keeps serving.",
        Some(_) => {}
    }
    if served.is_some_and(|served| served.left_out.is_some()) {
        message += " Until then the youngest Services are left out, as if they did not exist.";
    }
    Verdict::no(reason, message)
}

pub(super) fn resolved(cx: &JobContext, router: &Key, served: Option<&Resolution>) -> Verdict {
    let Some(Resolution { compiled, closed, .. }) = served else {
        return Verdict::no(Reason::NotAccepted, "No table serves: see the condition Accepted.");
    };
    let too_deep = compiled.too_deep.iter().map(|names| {
        let cause = format!("{names} takes more than {} lookups, and gets 502", limits::LOOKUPS);
        Refusal::new(Reason::TooDeep, format!("{cause}. Remove the rule that leads back to itself."))
    });
    let closed = closed.iter().map(|namespace| not_permitted(router, namespace, "the Services"));
    let misses = compiled.misses.iter().filter_map(|name| miss(cx, router, name));
    let problems: Vec<_> = too_deep.chain(closed).chain(misses).collect();
    let Some(first) = problems.first() else {
        return Verdict::yes(Reason::ResolvedRefs, "All that the table spells out exists.");
    };
    let mut sentences: Vec<_> = problems.iter().take(PROBLEMS_TOLD).map(|problem| problem.message.clone()).collect();
    if problems.len() > PROBLEMS_TOLD {
        sentences.push(format!("There are {} more.", problems.len() - PROBLEMS_TOLD));
    }
    Verdict::no(first.reason.clone(), sentences.join(" "))
}

pub(super) fn unbound_rules(served: &Resolution) -> Vec<UnboundRule> {
    let unbound = |(rule, fate): (&Rule, &Fate)| {
        let (reason, message) = match fate {
            Fate::Binds => return None,
            Fate::Unreached => {
                (Reason::Unreached, "No request's name comes to it, or a later rule always answers.".into())
            }
            Fate::Negative(Some(names)) => {
                (Reason::Negative, format!("It leads to {}, where nothing is bound.", cut(names)))
            }
            Fate::Negative(None) => (Reason::Negative, "It leads to '~'.".into()),
            Fate::Loops => (Reason::TooDeep, format!("It is in a chain of more than {} lookups.", limits::LOOKUPS)),
            Fate::Refuses => (Reason::Refuses, "It leads to '!' or '$'.".into()),
        };
        Some(UnboundRule { line: rule.line as u32, rule: cut(rule), reason: reason.to_string(), message })
    };
    served.table.rules.iter().zip(&served.compiled.fates).filter_map(unbound).take(RULES_LISTED).collect()
}

/// Cuts a path or a rule short. Both are shown in ASCII, so any byte is a place to cut.
fn cut(shown: impl ToString) -> String {
    let text = shown.to_string();
    text.get(..RULE_CHARS).map_or_else(|| text.clone(), |start| format!("{start}..."))
}
