//! Ends the connections that a source range admitted, once that range is withdrawn.
//!
//! Envoy judges a client's address only when it connects, and closes open connections only with their filter chain. So
//! each range has its own copy of a chain, which is named after the range and goes with it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::config::listener::v3::FilterChain;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;
use fairlead_proto::{Digest, SourceRanges};
use ipnet::IpNet;

use super::{Plan, matcher};

/// The most copies of one chain, and of all chains of a listener. Each copy takes memory in every Envoy.
const COPIES: usize = 64;
const CHAINS: usize = 1_024;

/// The ranges that bear on the connections of one chain, beside those of its load balancer and listener.
#[derive(Default)]
pub struct Guards<'a> {
    /// A client must be within these too. Others get `refusal`.
    pub required: Option<&'a SourceRanges>,
    /// The ranges of the rules that its requests may meet.
    pub of_rules: BTreeSet<IpNet>,
    /// What a client gets that no copy is for.
    pub refusal: Option<OnMatch>,
}

/// The copies of `chain`, and the choice among them. `siblings` is how many chains of its listener are divided.
pub fn divide(plan: &Plan, chain: FilterChain, guards: Guards, siblings: usize) -> (Vec<FilterChain>, OnMatch) {
    let balancer = plan.balancer;
    let own = balancer.source_ranges.filter(|_| !balancer.ranges_are_nodes);
    let lists = [own, plan.listener.source_ranges.as_ref(), guards.required].into_iter().flatten();
    let lists: Vec<BTreeSet<IpNet>> = lists.map(|ranges| ranges.networks().map(|net| net.trunc()).collect()).collect();
    let most = (CHAINS / siblings.max(1)).clamp(1, COPIES);
    let required: usize = lists.iter().map(BTreeSet::len).sum();
    if !balancer.enforce_source_ranges || required > most || lists.iter().any(BTreeSet::is_empty) {
        return undivided(plan, chain, &lists, guards);
    }
    let of_rules = if required + guards.of_rules.len() <= most { guards.of_rules } else { BTreeSet::new() };

    // Two networks that overlap lie one within the other, so the narrowest that holds a client decides all the rest.
    let mut networks: Vec<IpNet> = lists.iter().flatten().chain(&of_rules).copied().collect();
    networks.sort_unstable_by_key(|network| (Reverse(network.prefix_len()), *network));
    networks.dedup();
    let name_for = |network: &IpNet| {
        let narrowest = |list: &BTreeSet<IpNet>| {
            list.iter().filter(|range| range.contains(network)).max_by_key(|range| range.prefix_len()).copied()
        };
        let admitting = lists.iter().map(narrowest).collect::<Option<Vec<_>>>()?;
        let guarding = of_rules.iter().filter(|range| range.contains(network));
        let marks = admitting.iter().map(|range| format!("@{range}")).chain(guarding.map(|range| format!("+{range}")));
        Some(marks.fold(chain.name.clone(), |name, mark| name + &mark))
    };
    let named: Vec<(IpNet, String)> = networks.iter().filter_map(|net| Some((*net, name_for(net)?))).collect();
    if named.is_empty() && !lists.is_empty() {
        return undivided(plan, chain, &lists, Guards { of_rules, ..guards });
    }
    let mut copies = BTreeMap::new();
    copies.extend(named.iter().map(|(_, name)| (name.clone(), FilterChain { name: name.clone(), ..chain.clone() })));
    let otherwise = if lists.is_empty() { Some(matcher::chain(&chain.name)) } else { guards.refusal };
    copies.extend(lists.is_empty().then(|| (chain.name.clone(), chain)));
    let choices = named.into_iter().map(|(network, name)| (vec![network], matcher::chain(&name)));
    (copies.into_values().collect(), matcher::by_client(choices.collect(), otherwise))
}

/// One chain for all clients, where Envoy cannot tell them apart or the copies would be too many. Any change of the
/// ranges replaces it, since keeping it would keep the connections of a range that is withdrawn.
fn undivided(
    plan: &Plan,
    mut chain: FilterChain,
    lists: &[BTreeSet<IpNet>],
    guards: Guards,
) -> (Vec<FilterChain>, OnMatch) {
    if !lists.is_empty() {
        let text = lists.iter().map(|list| list.iter().map(|range| format!("{range},")).collect::<String>() + ";");
        chain.name = format!("{}@{}", chain.name, Digest::of(text.collect::<String>()));
    }
    let mut choice = matcher::chain(&chain.name);
    if let Some(required) = guards.required {
        let visible = required.networks().filter(|_| plan.balancer.enforce_source_ranges);
        choice = matcher::by_client(vec![(visible.collect(), choice)], guards.refusal);
    }
    (vec![chain], choice)
}
