//! Bounds the processor time that regular expressions can take from one request.
//!
//! A request can meet every expression of its hostname and of the wider ones, and an expression can read all of the
//! request's head. So a route is served only if those expressions together stay within the budget for a head of
//! [`ASSURED_BYTES`]. Where they would exceed it for a larger head, such a head gets 431 before any is tried.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Add;
use std::sync::LazyLock;

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::StringMatcher;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::v3::Int64Range;
use fairlead_proto::hostnames::Hostname;

use super::condition::{any_path, header, matching};
use super::expression::{Beginnings, Cost, START_NANOS};
use super::{Encoded, EncodedRoute, action, encode, expression};
use crate::render::socket;

/// The bytes of a request's path and headers. The header does not leave Envoy.
pub const SIZE_HEADER: &str = "x-fairlead-size";

/// The time for one pass through a route table, on the worst input. Usual requests take a thousandth of it.
const BUDGET_NANOS: u64 = 50_000_000;

/// A head of this size is served whatever the routes are. It is twice the longest path that nginx takes.
const ASSURED_BYTES: u64 = 16 * 1024;

/// The places that the hub visits to measure the expressions of one route. A route that needs more does not fit, since
/// measuring holds up every tenant. It is enough for a rule with the most cases, each with an ordinary expression.
const EFFORT: usize = 40_000_000;

/// The limits that a hostname can have on a head, besides that of the listener.
const HEAD_LIMITS: [u64; 3] = [64 * 1024, 32 * 1024, ASSURED_BYTES];

/// The longest Host that meets an expression. No DNS name with a port is as long.
const HOST_BYTES: usize = 300;

/// What some routes' expressions can cost one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The sum for the conditions, which Envoy tries in turn.
    conditions: Cost,
    /// The most for the CORS origins of a rule. Only the rule that takes the request tries them.
    origins: Cost,
    reads_host: bool,
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            conditions: self.conditions + other.conditions,
            origins: self.origins.or(other.origins),
            reads_host: self.reads_host || other.reads_host,
        }
    }
}

impl Load {
    fn at(self, bytes: u64) -> u64 {
        (self.conditions + self.origins).at(bytes)
    }

    /// The routes that must come first for a hostname with this load. They refuse what would cost too much.
    pub fn limits(self) -> impl Iterator<Item = &'static Encoded> {
        static LONG_HOST: LazyLock<Encoded> = LazyLock::new(|| {
            let short = header(":authority", matching(format!(r"\C{{0,{HOST_BYTES}}}")));
            refusal(HeaderMatcher { invert_match: true, ..short }, 400)
        });
        static LARGE_HEADS: LazyLock<[Encoded; 3]> = LazyLock::new(|| {
            HEAD_LIMITS.map(|limit| {
                let larger =
                    HeaderMatchSpecifier::RangeMatch(Int64Range { start: limit.cast_signed() + 1, end: i64::MAX });
                let name = SIZE_HEADER.into();
                refusal(HeaderMatcher { name, header_match_specifier: Some(larger), ..Default::default() }, 431)
            })
        });
        let fits = |bytes: &u64| self.at(*bytes) <= BUDGET_NANOS;
        let limit = (!fits(&(u64::from(socket::HEADERS_KIB) * 1024)))
            .then(|| &LARGE_HEADS[HEAD_LIMITS.iter().position(fits).unwrap_or(HEAD_LIMITS.len() - 1)]);
        limit.into_iter().chain(self.reads_host.then(|| &*LONG_HOST))
    }
}

fn refusal(condition: HeaderMatcher, status: u32) -> Encoded {
    encode(&[action::answer(RouteMatch { headers: vec![condition], ..any_path() }, status)], &[])
}

/// Adds up the load of Envoy routes. It reads their expressions from the routes themselves, so it misses none.
#[derive(Default)]
pub struct Meter {
    load: Load,
    /// The costs, by the part of a request and by how that must start for the expressions to read on.
    reading: BTreeMap<(String, String), Cost>,
    /// The stem and the cost of each expression so far, and whether it was for the Host.
    known: HashMap<(String, bool), (String, Cost)>,
    /// The places that the hub has visited for these routes.
    effort: usize,
    /// Whether one expression alone exceeds the budget, so that the rest need no measuring.
    is_too_costly: bool,
}

impl Meter {
    pub fn routes(&mut self, routes: &[Route]) {
        for matched in routes.iter().filter_map(|route| route.r#match.as_ref()) {
            if let Some(PathSpecifier::SafeRegex(path)) = &matched.path_specifier {
                self.expression("", &path.regex);
            }
            for field in &matched.headers {
                if let Some(HeaderMatchSpecifier::StringMatch(value)) = &field.header_match_specifier {
                    self.text(&field.name, value);
                }
            }
            for field in &matched.query_parameters {
                if let Some(QueryParameterMatchSpecifier::StringMatch(value)) = &field.query_parameter_match_specifier {
                    self.text(&format!("?{}", field.name), value);
                }
            }
        }
    }

    /// Counts routes that repeat a counted expression in any case, and that only an exception to a guard has. They count
    /// only if that makes the expression much costlier.
    pub fn exception(&mut self, expression: &str, routes: &[Route]) {
        let counted = self.measure(expression, false).1.at(ASSURED_BYTES);
        let mut alone = Self {
            known: std::mem::take(&mut self.known),
            effort: self.effort,
            is_too_costly: self.is_too_costly,
            ..Self::default()
        };
        alone.routes(routes);
        let is_costly = alone.take().at(ASSURED_BYTES) > counted.saturating_mul(3).saturating_add(BUDGET_NANOS / 50);
        (self.known, self.effort, self.is_too_costly) = (alone.known, alone.effort, alone.is_too_costly);
        if is_costly {
            self.routes(routes);
        }
    }

    /// Counts the expressions for the CORS origins of one rule.
    pub fn origins(&mut self, expressions: impl Iterator<Item = String>) {
        let costs = expressions.map(|expression| self.measure(&expression, false).1);
        let sum = costs.fold(Cost::default(), Add::add);
        self.load.origins = self.load.origins.or(sum);
    }

    /// The load of all that the meter has counted since the last call.
    pub fn take(&mut self) -> Load {
        // A text starts with two stems only if one starts with the other, so only such a chain of them adds up.
        let (mut chain, mut by_part) = (Vec::<(&str, &str, Cost)>::new(), BTreeMap::<&str, Cost>::new());
        let reading = std::mem::take(&mut self.reading);
        for ((part, stem), cost) in &reading {
            while chain.pop_if(|(above, start, _)| *above != part.as_str() || !stem.starts_with(*start)).is_some() {}
            let sum = *cost + chain.last().map_or_else(Cost::default, |(.., sum)| *sum);
            chain.push((part, stem, sum));
            by_part.entry(part).and_modify(|most| *most = most.or(sum)).or_insert(sum);
        }
        let load = std::mem::take(&mut self.load);
        Load { conditions: by_part.into_values().fold(load.conditions, Add::add), ..load }
    }

    fn text(&mut self, part: &str, value: &StringMatcher) {
        if let Some(MatchPattern::SafeRegex(value)) = &value.match_pattern {
            self.expression(part, &value.regex);
        }
    }

    fn expression(&mut self, part: &str, expression: &str) {
        let on_host = part == ":authority";
        let (stem, cost) = self.measure(expression, on_host);
        self.load.reads_host |= on_host;
        self.load.conditions = self.load.conditions + Cost { fixed: START_NANOS + 2 * stem.len() as u64, per_byte: 0 };
        self.reading.entry((part.into(), stem)).and_modify(|sum| *sum = *sum + cost).or_insert(cost);
    }

    fn measure(&mut self, expression: &str, on_host: bool) -> (String, Cost) {
        let key = (expression.to_owned(), on_host);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        if self.is_too_costly || self.effort > EFFORT {
            return (String::new(), Cost::UNKNOWN);
        }
        let cost = expression::cost(expression, on_host.then_some(HOST_BYTES), &mut self.effort);
        self.is_too_costly = cost.at(ASSURED_BYTES) > BUDGET_NANOS;
        self.known.entry(key).or_insert((Beginnings::of(expression).stem().into(), cost)).clone()
    }
}

/// What the routes admitted so far can cost a request for one hostname, in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Spent {
    /// The cost of the hostname's own routes.
    own: u64,
    /// The most that the routes of narrower hostnames cost.
    narrower: u64,
}

#[derive(Default)]
struct Account<'a> {
    hostnames: HashMap<Hostname<'a>, Spent>,
    /// The most for the origins of any rule.
    origins: u64,
}

impl<'a> Account<'a> {
    /// Adds `loads`, unless some request could then exceed the budget.
    fn admit(&mut self, loads: &[(Hostname<'a>, Load)]) -> bool {
        let origins = loads.iter().map(|(_, load)| load.origins.at(ASSURED_BYTES)).fold(self.origins, u64::max);
        let (mut changed, mut most) = (HashMap::<Hostname, Spent>::new(), 0);
        for (hostname, load) in loads {
            let mut below = None;
            for wider in hostname.fits() {
                let spent =
                    changed.entry(wider).or_insert_with(|| self.hostnames.get(&wider).copied().unwrap_or_default());
                match below {
                    None => spent.own = spent.own.saturating_add(load.conditions.at(ASSURED_BYTES)),
                    Some(below) => spent.narrower = spent.narrower.max(below),
                }
                below = Some(spent.own.saturating_add(spent.narrower));
            }
            most = below.unwrap_or(0);
        }
        let fits = most.saturating_add(origins) <= BUDGET_NANOS;
        if fits {
            self.hostnames.extend(changed);
            self.origins = origins;
        }
        fits
    }
}

impl EncodedRoute {
    /// What to serve for each of `routes` on one listener. In order of age, a route is served whole if its regular
    /// expressions fit the budget beside those before it. Otherwise the result is what stays of its guards, if any.
    pub fn within_budget<'a>(
        balancer: &str,
        port: u16,
        routes: &[&'a Self],
    ) -> Vec<Result<&'a Self, Option<&'a Self>>> {
        let mut served: Vec<_> = routes.iter().copied().map(Ok).collect();
        let mut order: Vec<_> = (0..routes.len()).filter(|at| !routes[*at].loads.is_empty()).collect();
        order.sort_by_key(|at| &routes[*at].age);
        let mut account = Account::default();
        let mut fits = |route: &&'a Self| route.loads.is_empty() || account.admit(&route.loads_on(balancer, port));
        for at in order {
            if !fits(&routes[at]) {
                let mut cheaper =
                    std::iter::successors(routes[at].cheaper.as_deref(), |route| route.cheaper.as_deref());
                served[at] = Err(cheaper.find(&mut fits));
            }
        }
        served
    }

    fn loads_on(&self, balancer: &str, port: u16) -> Vec<(Hostname<'_>, Load)> {
        let mut places = BTreeSet::new();
        for at in self.attachments.iter().filter(|at| at.load_balancer == balancer && at.port == u32::from(port)) {
            let server = Hostname::new(&at.server);
            for (index, (own, _)) in self.loads.iter().enumerate() {
                let named = own.as_ref().map_or(&at.hostnames[..], std::slice::from_ref);
                let hostnames = named.iter().filter_map(|name| Hostname::new(name).intersect(server));
                places.extend(hostnames.chain(named.is_empty().then_some(server)).map(|hostname| (hostname, index)));
            }
        }
        places.into_iter().map(|(hostname, index)| (hostname, self.loads[index].1)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The effort of measuring `count` expressions after `effort` has been spent, and whether they fit.
    fn measure(effort: usize, count: usize, expression: fn(usize) -> String) -> (usize, bool) {
        let mut meter = Meter { effort, ..Meter::default() };
        (0..count).for_each(|index| meter.expression("", &expression(index)));
        (meter.effort - effort, meter.take().at(ASSURED_BYTES) <= BUDGET_NANOS)
    }

    #[test]
    fn measuring_stops_at_the_first_expression_that_cannot_fit() {
        let costly = |index| format!("/[ab]*a[ab]{{900}}c{index}");
        assert_eq!(measure(0, 1_000, costly), (measure(0, 1, costly).0, false));
    }

    #[test]
    fn measuring_stops_when_a_route_has_taken_its_effort() {
        let ordinary = |index| format!(r"/svc/shop/web-{index}(?:/\C*)?");
        let (effort, fits) = measure(0, 100, ordinary);
        assert!(fits && effort / 100 * fairlead_proto::limits::CASES < EFFORT, "{effort}");
        let (spent, fits) = measure(EFFORT - effort / 2, 1_000, ordinary);
        assert!(!fits && spent < effort, "{spent} of {effort}");
    }
}
