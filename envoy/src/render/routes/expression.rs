//! What a regular expression can cost Envoy, and which paths it can match.
//!
//! RE2 builds the states of a deterministic automaton as requests need them, and keeps them. Most expressions have
//! few states, and then cost one lookup for each byte. Some have too many to keep, such as `[ab]*a[ab]{400}`. With
//! those, each byte costs a step for every place in the expression that the text may have reached.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::ops::Add;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Class, Hir, HirKind};

/// RE2's nanoseconds to start a match, to look up a byte in a state that it has, to make a state, and to advance one
/// place by a byte. They were measured in Envoy 1.40 on a busy core.
pub const START_NANOS: u64 = 300;
const LOOKUP_NANOS: u64 = 3;
const STATE_NANOS: u64 = 1_500;
const STEP_NANOS: u64 = 40;

/// How far the hub explores an automaton, for each place in its expression. RE2 can keep one of that size.
const STATES_IN_ANY_CASE: usize = 256;
const STATES_FOR_A_PLACE: usize = 4;
const STEPS_FOR_A_PLACE: usize = 2_000;

/// How many places the hub visits to learn whether an expression is open-ended.
const PROBES_IN_ANY_CASE: usize = 8_000;
const PROBES_FOR_A_PLACE: usize = 64;

/// The most processor time that something takes, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cost {
    pub fixed: u64,
    pub per_byte: u64,
}

impl Cost {
    /// More than any budget.
    pub const UNKNOWN: Self = Self { fixed: u64::MAX, per_byte: 0 };

    pub fn at(self, bytes: u64) -> u64 {
        self.fixed.saturating_add(self.per_byte.saturating_mul(bytes))
    }

    /// A cost that is no less than `self` or `other`, for any text.
    pub fn or(self, other: Self) -> Self {
        Self { fixed: self.fixed.max(other.fixed), per_byte: self.per_byte.max(other.per_byte) }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { fixed: self.fixed.saturating_add(other.fixed), per_byte: self.per_byte.saturating_add(other.per_byte) }
    }
}

/// What it costs at most to match `expression` against a text of up to `longest` bytes, or of any length. It adds
/// to `effort` the places that it visited to find out.
pub fn cost(expression: &str, longest: Option<usize>, effort: &mut usize) -> Cost {
    let Some((hir, automaton)) = parse(expression).and_then(|hir| Automaton::new(&hir).map(|it| (hir, it))) else {
        return Cost::UNKNOWN;
    };
    let (bytes, all) = (automaton.bytes(), automaton.all());
    let widths = bytes.iter().map(|byte| automaton.advance(&all, *byte).len());
    let width = widths.fold(automaton.start().len(), usize::max);
    let unkept = Cost { fixed: 0, per_byte: STATE_NANOS + STEP_NANOS * width as u64 };
    let kept = automaton.building(&bytes).map(|fixed| Cost { fixed, per_byte: LOOKUP_NANOS });
    *effort += automaton.visits.get();
    // A character takes up to four bytes.
    match hir.properties().maximum_len().map(|characters| 4 * characters).into_iter().chain(longest).min() {
        Some(bytes) => {
            let fixed = kept.unwrap_or(unkept).at(bytes as u64).min(unkept.at(bytes as u64));
            Cost { fixed, per_byte: 0 }
        }
        None => kept.unwrap_or(unkept),
    }
}

/// How the texts that an expression matches begin.
pub struct Beginnings {
    /// Each match starts with one of these, in some case. They are in lower case, and there is at least one.
    pub texts: Vec<String>,
    /// Whether the expression matches `texts` whatever follows them, as `/(api|app)/.*` does.
    pub open_ended: bool,
}

impl Beginnings {
    pub fn of(expression: &str) -> Self {
        Self::find(expression).unwrap_or_else(|| Self { texts: vec![String::new()], open_ended: false })
    }

    fn find(expression: &str) -> Option<Self> {
        let hir = in_one_case(&parse(expression)?);
        let found = Extractor::new().limit_literal_len(fairlead_proto::limits::PATH_BYTES).extract(&hir);
        let literals = found.literals().filter(|literals| !literals.is_empty());
        let texts: Vec<&[u8]> =
            literals.map_or_else(|| vec![&[][..]], |all| all.iter().map(|one| one.as_bytes()).collect());
        let automaton = Automaton::new(&hir)?;
        // No expression that asks for anything in particular matches this.
        let takes_any = |text: &[u8]| automaton.matches(&[text, b"/\x01a/0.\x02"].concat());
        let open_ended = texts.iter().all(|text| takes_any(text));
        let ascii = |text: &[u8]| {
            text.iter().take_while(|byte| byte.is_ascii()).map(|byte| char::from(*byte)).collect::<String>()
        };
        Some(Self { texts: texts.into_iter().map(|text| ascii(text).to_ascii_lowercase()).collect(), open_ended })
    }

    /// What all the texts start with.
    pub fn stem(&self) -> &str {
        let first = self.texts.first().map_or("", String::as_str);
        let shared =
            |text: &String| first.bytes().zip(text.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
        &first[..self.texts.iter().map(shared).min().unwrap_or(0)]
    }
}

/// `hir` with one letter in place of each choice between its cases, which would double the beginnings.
fn in_one_case(hir: &Hir) -> Hir {
    let all = |parts: &[Hir]| parts.iter().map(in_one_case).collect();
    match hir.kind() {
        HirKind::Class(Class::Bytes(class)) => {
            let bytes: Vec<_> = class.iter().flat_map(|range| range.start()..=range.end()).take(3).collect();
            match bytes[..] {
                [upper, lower] if upper.eq_ignore_ascii_case(&lower) => Hir::literal([lower]),
                _ => hir.clone(),
            }
        }
        HirKind::Repetition(repetition) => Hir::repetition(repetition.with(in_one_case(&repetition.sub))),
        HirKind::Capture(capture) => in_one_case(&capture.sub),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(choices) => Hir::alternation(all(choices)),
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(_) | HirKind::Look(_) => hir.clone(),
    }
}

/// Reads an expression as one over bytes. Only RE2 has `\C`, which stands for any byte.
fn parse(expression: &str) -> Option<Hir> {
    let expression = Vec::from_iter(expression.split(r"\\").map(|part| part.replace(r"\C", "."))).join(r"\\");
    let read = |unicode| ParserBuilder::new().unicode(unicode).utf8(false).build().parse(&expression).ok();
    read(false).or_else(|| read(true))
}

/// The places of an expression. It takes every anchor to hold, which can only add to what it matches and costs.
struct Automaton {
    nfa: NFA,
    /// How often a place has been looked at, which measures the hub's own work.
    visits: Cell<usize>,
}

/// The places that a text may have reached, in order.
type Places = Vec<StateID>;

impl Automaton {
    fn new(hir: &Hir) -> Option<Self> {
        NFA::compiler()
            .configure(NFA::config().utf8(false))
            .build_from_hir(hir)
            .ok()
            .map(|nfa| Self { nfa, visits: Cell::new(0) })
    }

    /// Whether the expression matches `text`. False also if it takes too long to find out.
    fn matches(&self, text: &[u8]) -> bool {
        let most = PROBES_IN_ANY_CASE + PROBES_FOR_A_PLACE * self.nfa.states().len();
        let step = |places: Places, byte: &u8| (self.visits.get() <= most).then(|| self.advance(&places, *byte));
        let end = text.iter().try_fold(self.start(), step).unwrap_or_default();
        end.iter().any(|place| matches!(self.nfa.state(*place), State::Match { .. }))
    }

    fn all(&self) -> Places {
        (0..self.nfa.states().len()).map(StateID::must).collect()
    }

    /// One byte of each kind that some place tells apart.
    fn bytes(&self) -> Vec<u8> {
        let (all, mut kinds) = (self.all(), HashSet::new());
        let bytes = self.nfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8());
        bytes.filter(|byte| kinds.insert(Vec::from_iter(all.iter().map(|place| self.after(*place, *byte))))).collect()
    }

    /// The nanoseconds that it takes to build all states of the deterministic automaton. None if there are too many.
    fn building(&self, bytes: &[u8]) -> Option<u64> {
        let size = self.nfa.states().len();
        let (mut known, mut unexplored) = (HashSet::new(), VecDeque::from([self.start()]));
        let (mut steps, mut effort) = (0, 0);
        while let Some(places) = unexplored.pop_front() {
            for next in bytes.iter().map(|byte| self.advance(&places, *byte)) {
                effort += places.len().max(next.len());
                // A byte that leads nowhere ends the match.
                steps += if next.is_empty() { 0 } else { places.len().max(next.len()) };
                if !known.contains(&next) {
                    known.insert(next.clone());
                    unexplored.push_back(next);
                }
            }
            if known.len() > STATES_IN_ANY_CASE + STATES_FOR_A_PLACE * size || effort > STEPS_FOR_A_PLACE * size {
                return None;
            }
        }
        Some(STATE_NANOS * known.len() as u64 + STEP_NANOS * steps as u64)
    }

    fn start(&self) -> Places {
        self.reach(vec![self.nfa.start_anchored()])
    }

    fn advance(&self, places: &[StateID], byte: u8) -> Places {
        self.reach(places.iter().filter_map(|place| self.after(*place, byte)).collect())
    }

    fn after(&self, place: StateID, byte: u8) -> Option<StateID> {
        self.visits.update(|visits| visits + 1);
        match self.nfa.state(place) {
            State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
            State::Sparse(ranges) => ranges.matches_byte(byte),
            State::Dense(table) => table.matches_byte(byte),
            _ => None,
        }
    }

    /// The places that `from` leads to without reading a byte.
    fn reach(&self, mut from: Vec<StateID>) -> Places {
        let (mut seen, mut places) = (vec![false; self.nfa.states().len()], Vec::new());
        while let Some(place) = from.pop() {
            self.visits.update(|visits| visits + 1);
            match self.nfa.state(place) {
                _ if std::mem::replace(&mut seen[place.as_usize()], true) => {}
                State::Look { next, .. } | State::Capture { next, .. } => from.push(*next),
                State::Union { alternates } => from.extend(alternates.iter()),
                State::BinaryUnion { alt1, alt2 } => from.extend([alt1, alt2]),
                State::Fail => {}
                State::ByteRange { .. } | State::Sparse(_) | State::Dense(_) | State::Match { .. } => {
                    places.push(place)
                }
            }
        }
        places.sort_unstable();
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(expression: &str, longest: Option<usize>) -> Cost {
        super::cost(expression, longest, &mut 0)
    }

    #[test]
    fn only_an_expression_with_too_many_states_costs_more_than_a_lookup_for_each_byte() {
        for ordinary in [
            r"(?i)(?:/api/v[0-9]+/users/[^/]{1,255}).*",
            r".*/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/.*\.(png|jpe?g)$",
            r"(?i).*(googlebot|bingbot|crawler|spider|slurp|curl|wget|python|scrapy).*",
            r"/café/\x{e9}(?:/\C*)?",
        ] {
            let cost = cost(ordinary, None);
            assert!(cost.per_byte == LOOKUP_NANOS && cost.fixed < 5_000_000, "{ordinary}: {cost:?}");
        }
        assert_eq!(cost("/[a-z]{2}/v[12]", None).per_byte, 0);
        assert!(cost("/[ab]*a[ab]{400}c1", None).per_byte > 400 * STEP_NANOS);
        assert!(cost(".*a.{16}|(?:.*a.*b){4}", None).per_byte > 16 * STEP_NANOS);
        assert!(cost(".*a.{16}", None).per_byte > 16 * STEP_NANOS);
    }

    #[test]
    fn an_expression_is_open_ended_if_anything_may_follow_its_beginnings() {
        for (expression, stem, open_ended) in [
            ("(?i)(?:/Admin).*", "/admin", true),
            ("^/(api|app)/.*$", "/ap", true),
            ("/admin(/|$)(.*)", "/admin", true),
            ("/admin(/.*)?", "/admin", true),
            (".*", "", true),
            (r"(?is)/Ab\\C.*", r"/ab\c", true),
            ("/[(?i)a]b.*", "/", true),
            (r"/admin/.*\.css", "/admin/", false),
            ("/v[0-9]+/admin/.*", "/v", false),
            ("/[^/]+/Get", "/", false),
        ] {
            let found = Beginnings::of(expression);
            assert_eq!((found.stem(), found.open_ended), (stem, open_ended), "{expression}");
        }
    }
}
