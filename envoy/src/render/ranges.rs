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

use super::{ListenerContext, matcher};

/// The most copies of one chain, and of all chains of a listener. Each copy takes memory in every Envoy.
const COPIES: usize = 64;
const CHAINS: usize = 1_024;

/// How many ranges are kept for their open connections, after wider ones have replaced them.
const FORMER: usize = 16;

/// What to store beside a load balancer with the ranges `present`, in place of `stored`, so that a later change knows
/// which ranges may have connections.
pub fn admitted_ranges(present: Option<&SourceRanges>, stored: &[String]) -> Vec<String> {
    let listed = present.filter(|ranges| ranges.cidrs.len() <= COPIES).into_iter().flat_map(SourceRanges::networks);
    let all: BTreeSet<IpNet> = listed.map(|range| range.trunc()).chain(former_ranges(present, stored)).collect();
    all.iter().map(IpNet::to_string).collect()
}

/// The `stored` ranges that `present` no longer lists but still admits. They are the same before and after
/// [`admitted_ranges`] has been stored, so every replica of the hub renders the same.
pub fn former_ranges(present: Option<&SourceRanges>, stored: &[String]) -> Vec<IpNet> {
    let listed: Option<Vec<IpNet>> = present.map(|ranges| ranges.networks().map(|range| range.trunc()).collect());
    let replaced = |old: &IpNet| {
        listed.as_ref().is_none_or(|listed| !listed.contains(old) && listed.iter().any(|range| range.contains(old)))
    };
    stored.iter().filter_map(|text| text.parse().ok()).filter(replaced).take(FORMER).collect()
}

/// The ranges that bear on the connections of one chain, beside those of its load balancer and listener.
#[derive(Default)]
pub struct Guards<'a> {
    /// A client must be within these too. Others get `refusal`.
    pub required: Option<&'a SourceRanges>,
    /// The ranges of the rules that the chain's requests may meet.
    pub of_rules: BTreeSet<IpNet>,
    /// What a client gets that no copy is for.
    pub refusal: Option<OnMatch>,
}

/// The copies of `chain`, and the choice among them. `siblings` is how many chains of its listener are divided.
pub fn divide(
    context: &ListenerContext,
    chain: FilterChain,
    guards: Guards,
    siblings: usize,
) -> (Vec<FilterChain>, OnMatch) {
    let balancer = context.balancer;
    let own = balancer.source_ranges.filter(|_| !balancer.ranges_are_transient);
    let lists = [own, context.listener.source_ranges.as_ref(), guards.required].into_iter().flatten();
    let lists: Vec<BTreeSet<IpNet>> = lists.map(|ranges| ranges.networks().map(|net| net.trunc()).collect()).collect();
    let most = (CHAINS / siblings.max(1)).clamp(1, COPIES);
    let required: usize = lists.iter().map(BTreeSet::len).sum();
    if !context.client_address.is_seen() || required > most || lists.iter().any(BTreeSet::is_empty) {
        return undivided(context, chain, &lists, guards);
    }
    let of_rules = if required + guards.of_rules.len() <= most { guards.of_rules } else { BTreeSet::new() };

    let named = names(&chain.name, &lists, &of_rules);
    if named.is_empty() && !lists.is_empty() {
        return undivided(context, chain, &lists, Guards { of_rules, ..guards });
    }
    let mut copies = BTreeMap::new();
    copies.extend(named.iter().map(|(_, name)| (name.clone(), FilterChain { name: name.clone(), ..chain.clone() })));
    // No new client gets the copy of a range that a wider one has replaced, but its connections stay.
    for former in balancer.former_ranges.iter().filter(|_| !balancer.ranges_are_transient) {
        let others = lists.iter().skip(usize::from(own.is_some())).cloned();
        let then: Vec<_> = [BTreeSet::from([*former])].into_iter().chain(others).collect();
        for (_, name) in names(&chain.name, &then, &of_rules) {
            if copies.len() < most {
                copies.insert(name.clone(), FilterChain { name, ..chain.clone() });
            }
        }
    }
    let otherwise = if lists.is_empty() { Some(matcher::chain(&chain.name)) } else { guards.refusal };
    copies.extend(lists.is_empty().then(|| (chain.name.clone(), chain)));
    let choices = named.into_iter().map(|(network, name)| (vec![network], matcher::chain(&name)));
    (copies.into_values().collect(), matcher::by_client(choices.collect(), otherwise))
}

/// The name of the copy of `chain` for each network that all of `lists` admit, the narrowest first. Two networks that
/// overlap lie one within the other, so the narrowest that holds a client decides all the rest.
fn names(chain: &str, lists: &[BTreeSet<IpNet>], of_rules: &BTreeSet<IpNet>) -> Vec<(IpNet, String)> {
    let mut networks: Vec<IpNet> = lists.iter().flatten().chain(of_rules).copied().collect();
    networks.sort_unstable_by_key(|network| (Reverse(network.prefix_len()), *network));
    networks.dedup();
    let name_for = |network: &IpNet| {
        let narrowest = |list: &BTreeSet<IpNet>| {
            list.iter().filter(|range| range.contains(network)).max_by_key(|range| range.prefix_len()).copied()
        };
        let admitting = lists.iter().map(narrowest).collect::<Option<Vec<_>>>()?;
        let guarding = of_rules.iter().filter(|range| range.contains(network));
        let marks = admitting.iter().map(|range| format!("@{range}")).chain(guarding.map(|range| format!("+{range}")));
        Some(marks.fold(chain.to_owned(), |name, mark| name + &mark))
    };
    networks.iter().filter_map(|network| Some((*network, name_for(network)?))).collect()
}

/// One chain for all clients, where Envoy cannot tell them apart or the copies would be too many. Any change of the
/// ranges replaces it, since keeping it would keep the connections of a range that is withdrawn.
fn undivided(
    context: &ListenerContext,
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
        let visible = required.networks().filter(|_| context.client_address.is_seen());
        choice = matcher::by_client(vec![(visible.collect(), choice)], guards.refusal);
    }
    (vec![chain], choice)
}
