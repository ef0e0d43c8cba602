//! The annotations that say which of another Ingress's requests a canary takes.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{Case, FieldMatch, Rule, TextMatch, WeightedDestination, limits, validate};

use super::auth::found_anywhere;
use super::reader::{Reader, number};
use crate::annotations::values;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sources::ingress) struct Split {
    /// Conditions in order, each with whether its requests go to the canary.
    choices: Vec<(FieldMatch, bool)>,
    /// The canary's part of the other requests.
    weight: u32,
    total: u32,
}

pub(super) fn read(reader: &Reader) -> Option<Split> {
    if !reader.is_on("canary") {
        return None;
    }
    let field = |name: &str, mode: Mode, value: String| FieldMatch {
        name: name.into(),
        value: Some(TextMatch { mode: mode.into(), value }),
    };
    let mut choices = Vec::new();
    if let Some(header) = reader.setting("canary-by-header", values::header_name) {
        let exactly = |value: &str| field(&header, Mode::Exact, value.into());
        let checked = |text| validate::header_value(text).map(|()| exactly(text)).map_err(|cause| cause.to_string());
        match (reader.text("canary-by-header-value"), reader.text("canary-by-header-pattern")) {
            (Some(_), _) => choices.extend(reader.setting("canary-by-header-value", checked).map(|it| (it, true))),
            (None, Some(_)) => {
                let pattern = reader.setting("canary-by-header-pattern", found_anywhere);
                choices.extend(pattern.map(|pattern| (field(&header, Mode::Regex, pattern), true)));
            }
            (None, None) => choices.extend([(exactly("always"), true), (exactly("never"), false)]),
        }
    }
    let cookie_name = |text| {
        validate::header_name(text).map(|()| regex_syntax::escape(text)).map_err(|_| "use a cookie's name".into())
    };
    if let Some(name) = reader.setting("canary-by-cookie", cookie_name) {
        let having = |value: &str| field("cookie", Mode::Regex, format!("(?:.*[;,] *)?{name}={value} *(?:[;,].*)?"));
        choices.extend([(having("always"), true), (having("never"), false)]);
    }
    let within = |text| {
        number(text).ok().filter(|total| (1..=limits::BACKEND_WEIGHT).contains(total)).ok_or("use 1 to 1000000".into())
    };
    let total = reader.setting("canary-weight-total", within).unwrap_or(100);
    Some(Split { choices, weight: reader.setting("canary-weight", number).unwrap_or_default().min(total), total })
}

impl Split {
    /// Divides the requests of `rule` between `main` and `canary`.
    pub fn apply(&self, rule: &mut Rule, main: &WeightedDestination, canary: &WeightedDestination) {
        let case = |(condition, to_canary): &(FieldMatch, bool)| Case {
            headers: vec![condition.clone()],
            forward_to: vec![if *to_canary { canary } else { main }.clone()],
            ..Case::default()
        };
        rule.cases = self.choices.iter().map(case).collect();
        let parts =
            [(main, self.total - self.weight), (canary, self.weight)].into_iter().filter(|(_, weight)| *weight > 0);
        rule.forward_to = parts.map(|(to, weight)| WeightedDestination { weight, ..to.clone() }).collect();
    }
}
