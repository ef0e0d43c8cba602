//! Writes a Router's routing into a rule of the model, beside the rule's other backends.

use std::collections::BTreeMap;

use fairlead_proto::{Case, Reason, Rule, WeightedDestination};

use super::Refusal;
use super::routing::{Answer, Routing};
use crate::Target;

/// What the weights of one case add up to, before they are reduced.
const WHOLE: f64 = 1e6;
const UNAVAILABLE: u32 = 503;

/// Refuses what a rule of the model cannot express: it changes the path once, for all of its backends.
pub fn check(routing: &Routing, rule: &Rule) -> Result<(), Refusal> {
    let conflict = match routing.consumed {
        0 => return Ok(()),
        _ if rule.rewrite_path.is_some() => "a filter that rewrites the path",
        _ if !rule.forward_to.is_empty() => "another backendRef, which would lose them too",
        _ => return Ok(()),
    };
    let message = format!("it removes segments from the path, and so cannot stand beside {conflict}");
    Err(Refusal::new(Reason::UnsupportedValue, format!("{message}. Remove that, or unset spec.identifier.consume.")))
}

/// Adds the Router to `rule`, with the weight and filters of `own`. A target with no destination answers 503.
pub fn fill(routing: &Routing, own: &WeightedDestination, destinations: &BTreeMap<&Target, String>, rule: &mut Rule) {
    let others = std::mem::take(&mut rule.forward_to);
    let total = others.iter().chain([own]).map(|weighted| f64::from(weighted.weight)).sum::<f64>();
    let case = |condition: Case, answer: &Answer| {
        if others.is_empty() && answer.targets().next().is_none() {
            return Case { status: answer.status, ..condition };
        }
        let ours = answer.split.iter().map(|(target, fraction)| {
            let weighted = match target.as_ref().map(|target| destinations.get(target)) {
                Some(Some(name)) => WeightedDestination { destination: name.clone(), ..own.clone() },
                Some(None) => WeightedDestination { status: UNAVAILABLE, ..WeightedDestination::default() },
                None => WeightedDestination { status: answer.status, ..WeightedDestination::default() },
            };
            (fraction * f64::from(own.weight) / total, weighted)
        });
        let theirs = others.iter().map(|weighted| (f64::from(weighted.weight) / total, weighted.clone()));
        Case { forward_to: with_weights(ours.chain(theirs)), strip_segments: routing.consumed, ..condition }
    };
    rule.cases = routing.cases.iter().map(|(condition, answer)| case(condition.clone(), answer)).collect();
    Case { forward_to: rule.forward_to, status: rule.status, .. } = case(Case::default(), &routing.otherwise);
}

/// Gives each destination the smallest whole weight that stands for its fraction, to within a millionth.
fn with_weights(parts: impl Iterator<Item = (f64, WeightedDestination)>) -> Vec<WeightedDestination> {
    let whole = |(fraction, weighted): (f64, WeightedDestination)| WeightedDestination {
        weight: ((fraction * WHOLE).round() as u32).max(1),
        ..weighted
    };
    let mut all: Vec<_> = parts.map(whole).collect();
    let divisor = all.iter().fold(0, |divisor, weighted| greatest_common_divisor(divisor, weighted.weight));
    all.iter_mut().for_each(|weighted| weighted.weight /= divisor);
    all
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
