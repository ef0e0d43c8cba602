//! What a Router's owner is told.

use fairlead_proto::Protocol;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::definition::{RouterSpec, UnboundRule};
use super::directory::Services;
use super::job::Served;
use super::{GROUP, KIND, Refusal};
use crate::backend::PortRef;
use crate::dtab::{Fate, Pattern, Rule, limits};
use crate::engine::Pass;
use crate::{backend, dtab};

const RULES_LISTED: usize = 100;
const RULE_CHARS: usize = 200;
const PROBLEMS_TOLD: usize = 5;

pub(super) fn accepted(spec: &RouterSpec, refusal: Option<Refusal>, served: Option<&Served>) -> Verdict {
    let Some(Refusal { reason, mut message }) = refusal else {
        return Verdict::yes("Accepted", "The table serves the routes that name this Router.");
    };
    match served {
        None => message += " Routes answer 500 until this is mended.",
        Some(served) if served.spec != spec => message += " The spec in status.serving keeps serving.",
        Some(_) => {}
    }
    if served.is_some_and(|served| served.left_out.is_some()) {
        message += " Until then the youngest Services are left out, as if they did not exist.";
    }
    Verdict::no(reason, message)
}

pub(super) fn resolved(pass: &Pass, router: &Key, served: Option<&Served>) -> Verdict {
    let Some(Served { compiled, closed, .. }) = served else {
        return Verdict::no("NotAccepted", "No table serves: see the condition Accepted.");
    };
    let too_deep = compiled.too_deep.iter().map(|names| {
        let cause = format!("{names} takes more than {} lookups, and gets 502", limits::LOOKUPS);
        Refusal::new("TooDeep", format!("{cause}. Remove the rule that leads back to itself."))
    });
    let closed = closed.iter().map(|namespace| not_permitted(router, namespace, "the Services"));
    let misses = compiled.misses.iter().filter_map(|name| miss(pass, router, name));
    let problems: Vec<_> = too_deep.chain(closed).chain(misses).collect();
    let Some(first) = problems.first() else {
        return Verdict::yes("ResolvedRefs", "All that the table spells out exists.");
    };
    let mut sentences: Vec<_> = problems.iter().take(PROBLEMS_TOLD).map(|problem| problem.message.clone()).collect();
    if problems.len() > PROBLEMS_TOLD {
        sentences.push(format!("There are {} more.", problems.len() - PROBLEMS_TOLD));
    }
    Verdict::no(first.reason, sentences.join(" "))
}

/// Why no namer binds a name that the table spells out.
pub(super) fn miss(pass: &Pass, router: &Key, name: &Pattern) -> Option<Refusal> {
    if !dtab::has_namer(name) {
        let message = format!("{name} is not a namer that Fairlead has. Use /#/k8s/NAMESPACE/PORT/SERVICE.");
        return Some(Refusal::new("UnknownNamer", message));
    }
    let segments: Vec<_> = name.0.iter().flatten().map(ToString::to_string).collect();
    let [.., namespace, port, service] = &segments[..] else { return None };
    let key = Key::new(namespace.as_str(), service.as_str());
    if !Services::new(pass, router, None).may_use(&key) {
        return Some(not_permitted(router, namespace, &format!("Service {service}")));
    }
    let number = port.parse::<u32>().ok().filter(|number| number.to_string() == *port);
    let port = number.map_or(PortRef::Name(port), PortRef::Number);
    let cause = match pass.service(&key).and_then(|service| service.companion_of.as_ref()) {
        Some(original) => format!("Service {key} is a companion. Name {original} instead."),
        None => backend::lookup(pass, &key, port, Protocol::Tcp).err()?.explain(&key, port, Protocol::Tcp),
    };
    Some(Refusal::new("BackendNotFound", format!("{name} is negative: {cause}")))
}

fn not_permitted(router: &Key, namespace: &str, what: &str) -> Refusal {
    let from = format!("group {GROUP}, kind {KIND}, namespace {}", router.namespace);
    let remedy = format!("Create a ReferenceGrant there, from {from}, to kind Service.");
    Refusal::new("RefNotPermitted", format!("This Router may not use {what} of namespace {namespace}. {remedy}"))
}

pub(super) fn unbound_rules(served: &Served) -> Vec<UnboundRule> {
    let unbound = |(rule, fate): (&Rule, &Fate)| {
        let (reason, message) = match fate {
            Fate::Binds => return None,
            Fate::Unreached => ("Unreached", "No request's name comes to it, or a later rule always answers.".into()),
            Fate::Negative(Some(names)) => ("Negative", format!("It leads to {}, where nothing is bound.", cut(names))),
            Fate::Negative(None) => ("Negative", "It leads to '~'.".into()),
            Fate::Loops => ("TooDeep", format!("It is in a chain of more than {} lookups.", limits::LOOKUPS)),
            Fate::Refuses => ("Refuses", "It leads to '!' or '$'.".into()),
        };
        Some(UnboundRule { line: rule.line as u32, rule: cut(rule), reason: reason.into(), message })
    };
    served.table.rules.iter().zip(&served.compiled.fates).filter_map(unbound).take(RULES_LISTED).collect()
}

/// Paths and rules are shown in ASCII.
fn cut(shown: impl ToString) -> String {
    let text = shown.to_string();
    text.get(..RULE_CHARS).map_or_else(|| text.clone(), |start| format!("{start}..."))
}
