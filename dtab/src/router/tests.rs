//! Holds the compiled rules of the model, read as its comments say, against the direct evaluator.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use fairlead_proto::text_match::Mode;
use fairlead_proto::{Case, Rule, TextMatch, WeightedDestination, validate};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use regex::Regex;

use super::cases;
use super::config::Config;
use super::identifier::Identifier;
use super::routing::Routing;
use crate::tests::arbitrary::{WORDS, pick};
use crate::tests::{Fixed, arbitrary};
use crate::{Name, Outcome, Segment, Target};

#[derive(Debug)]
struct Request {
    path: String,
    header: Option<String>,
}

/// The fraction of requests for each destination, with the segments removed, or for each status.
type Spread = BTreeMap<String, f64>;

fn name_of(target: &Target) -> String {
    format!("{}/{}", target.service, target.port)
}

/// What Envoy does with a request.
#[derive(Default)]
struct Proxy(RefCell<HashMap<String, Regex>>);

impl Proxy {
    fn holds(&self, condition: &TextMatch, text: &str) -> bool {
        let value = &condition.value;
        match condition.mode() {
            Mode::Exact => text == value,
            Mode::Prefix => {
                text.strip_prefix(value).is_some_and(|rest| value == "/" || rest.is_empty() || rest.starts_with('/'))
            }
            Mode::Regex => {
                let whole = || Regex::new(&format!("^(?:{value})$")).unwrap();
                self.0.borrow_mut().entry(value.clone()).or_insert_with(whole).is_match(text)
            }
        }
    }

    fn send(&self, rule: &Rule, request: &Request) -> Spread {
        let holds = |case: &&Case| {
            case.path.iter().all(|path| self.holds(path, &request.path))
                && case.headers.iter().all(|field| match (&field.value, &request.header) {
                    (Some(condition), Some(value)) => self.holds(condition, value),
                    (condition, value) => condition.is_none() && value.is_none(),
                })
        };
        let (split, status, removed) = match rule.cases.iter().find(holds) {
            Some(case) => (&case.forward_to, case.status, case.strip_segments),
            None => (&rule.forward_to, rule.status, 0),
        };
        let total: u32 = split.iter().map(|weighted| weighted.weight).sum();
        let mut spread = Spread::from_iter(split.is_empty().then(|| (status.to_string(), 1.0)));
        for WeightedDestination { weight, destination, status, .. } in split {
            let place =
                if destination.is_empty() { status.to_string() } else { format!("{destination} less {removed}") };
            *spread.entry(place).or_default() += f64::from(*weight) / f64::from(total);
        }
        spread
    }
}

/// The request's own segments, if it has a name.
fn identify<'a>(identifier: &Identifier, request: &'a Request) -> Option<Vec<&'a str>> {
    let segments =
        |path: &'a str| Some(path.strip_prefix('/')?.split('/').take_while(|part| !part.is_empty()).collect());
    match (identifier, request.header.as_deref()) {
        (Identifier::Path { segments: count, .. }, _) => {
            segments(&request.path).and_then(|all: Vec<_>| Some(all.get(..*count as usize)?.to_vec()))
        }
        (_, None | Some("")) => Some(Vec::new()),
        (Identifier::Token(_), Some(value)) => Some(vec![value]),
        (Identifier::Header(_), Some(value)) => segments(value),
    }
}

fn expected(config: &Config, services: &Fixed, request: &Request) -> (Outcome, Spread) {
    let Some(own) = identify(&config.identifier, request) else {
        return (Outcome::Negative, Spread::from([("400".into(), 1.0)]));
    };
    let name = Name(config.prefix.0.iter().cloned().chain(own.iter().map(Segment::new)).collect());
    let outcome = crate::evaluate(&config.table, &name, services).unwrap().outcome;
    let (unbound, removed) = match config.identifier {
        Identifier::Path { segments, consume } => ("502", if consume { segments } else { 0 }),
        _ if request.header.as_deref().unwrap_or_default().is_empty() => ("400", 0),
        _ => ("502", 0),
    };
    let place = |target: Option<Target>| target.map_or(unbound.into(), |to| format!("{} less {removed}", name_of(&to)));
    let spread = outcome.clone().into_split().into_iter().map(|(target, part)| (place(target), part)).collect();
    (outcome, spread)
}

fn request(random: &mut StdRng, identifier: &Identifier) -> Request {
    let start = pick(random, &["", "", "", "", "/a", "/b", "/http", "/shop/http", "/bank/80", "/k8s/shop/http"]);
    let word = |random: &mut StdRng| match random.random_range(0..12) {
        0 => pick(random, &["", "zz", "*", "A"]),
        1..=3 => pick(random, &WORDS),
        _ => pick(random, &WORDS[..6]),
    };
    let rest: String = (0..random.random_range(0..4)).map(|_| format!("/{}", word(random))).collect();
    let path = Some(format!("{start}{rest}")).filter(|path| !path.is_empty()).unwrap_or("/".into());
    let is_token = matches!(identifier, Identifier::Token(_));
    let header = match random.random_range(0..20) {
        0 => None,
        chance if is_token == (chance > 1) => Some(word(random).to_owned()),
        _ => Some(path.clone()),
    };
    Request { path, header }
}

/// Runs 400 tables with 60 requests each, and checks that they were varied enough to mean something.
fn check(seed: u64, identifier: impl Fn(&mut StdRng) -> Identifier) {
    let proxy = Proxy::default();
    let mut seen = BTreeMap::<&str, usize>::new();
    for seed in seed..seed + 400 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (text, services) = (arbitrary::table_text(random), arbitrary::services(random));
        let config = Config {
            identifier: identifier(random),
            prefix: pick(random, &["/svc", "/svc", "/svc", "/svc", "/svc/a", "/p", "/#"]).parse().unwrap(),
            table: text.parse().unwrap(),
            hash_header: String::new(),
        };
        let Ok((routing, _)) = Routing::of(&config, &services) else {
            *seen.entry("too large").or_default() += 1;
            continue;
        };
        let beside = routing.consumed == 0 && random.random_bool(0.3);
        let other = WeightedDestination { weight: 1, destination: "other".into(), ..WeightedDestination::default() };
        let mut rule = Rule { forward_to: Vec::from_iter(beside.then_some(other)), ..Rule::default() };
        let destinations = routing.targets().into_iter().map(|target| (target, name_of(target))).collect();
        cases::fill(
            &routing,
            &WeightedDestination { weight: 3, ..WeightedDestination::default() },
            &destinations,
            &mut rule,
        );
        validate::rule(&rule).unwrap();

        for _ in 0..60 {
            let request = request(random, &config.identifier);
            let (outcome, mut wanted) = expected(&config, &services, &request);
            if beside {
                wanted.values_mut().for_each(|part| *part *= 0.75);
                wanted.insert("other less 0".into(), 0.25);
            }
            let got = proxy.send(&rule, &request);
            let close = got.keys().eq(wanted.keys()) && got.iter().all(|(to, part)| (part - wanted[to]).abs() < 1e-5);
            let Config { identifier, prefix, .. } = &config;
            assert!(close, "seed {seed}, {identifier:?} {prefix}, {request:?}: {got:?}, not {wanted:?}\n{text}");
            let kind = match outcome {
                Outcome::Bound(split) if split.len() > 1 => "divided",
                Outcome::Bound(_) => "bound",
                Outcome::Negative => "negative",
                Outcome::Failed => "failed",
                Outcome::TooDeep => "too deep",
            };
            *seen.entry(kind).or_default() += 1;
        }
    }
    let count = |kind| seen.get(kind).copied().unwrap_or(0);
    assert!(count("bound") > 3_000 && count("divided") > 300 && count("too large") < 50, "{seen:?}");
    assert!(["negative", "failed", "too deep"].into_iter().all(|kind| count(kind) > 50), "{seen:?}");
}

#[test]
fn cases_on_a_token_agree_with_the_evaluator() {
    check(1_000, |_| Identifier::Token("x-name".into()));
}

#[test]
fn cases_on_a_path_in_a_header_agree_with_the_evaluator() {
    check(2_000, |_| Identifier::Header("x-name".into()));
}

#[test]
fn cases_on_the_path_agree_with_the_evaluator() {
    check(3_000, |random| Identifier::Path { segments: random.random_range(1..=3), consume: random.random_bool(0.5) });
}

#[test]
fn only_an_open_segment_costs_a_regular_expression() {
    let conditions = |identifier| {
        let table = "/svc => /#/k8s/shop/http; /svc/*/v1.0 => /#/k8s/shop/http/b".parse().unwrap();
        let config = Config { identifier, prefix: "/svc".parse().unwrap(), table, hash_header: String::new() };
        let cases = Routing::of(&config, &Fixed::shop(["a", "b"])).unwrap().0.cases.into_iter();
        let texts = cases.filter_map(|(mut case, _)| case.path.or_else(|| case.headers.pop()?.value));
        texts.map(|text| format!("{:?} {}", text.mode(), text.value)).collect::<Vec<_>>()
    };
    assert_eq!(conditions(Identifier::Token("host".into())), ["Exact a", "Exact b"]);
    let expected = [r"Regex /[^/]+/v1\.0(/.*)?", "Prefix /a", "Prefix /b", "Prefix /"];
    assert_eq!(conditions(Identifier::Header("x-name".into())), expected);
}
