//! Finds an Ingress's annotations by name, and collects what there is to say about them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{DOMAIN, ON_INGRESS_CLASSES};
use fairlead_proto::{Reason, Rule, validate};
use fairlead_runtime::Key;

use super::table;
use super::table::{Annotation, Support};
use crate::annotations::{Guard, Parsed, guard, spelling, values};
use crate::notice::{Notice, quoted};
use crate::sources::ingress::access;

/// The domains under which we honour names. Of two annotations with one name, that of the later domain wins.
const DOMAINS: [&str; 3] = ["ingress.kubernetes.io", "nginx.ingress.kubernetes.io", DOMAIN];

/// How many unknown keys of one Ingress are compared with the known ones.
pub(in crate::sources::ingress) const HINTS: usize = 8;

const ALLOW_HTTP: &str = "kubernetes.io/ingress.allow-http";

/// The row of the table for an annotation's key.
pub(in crate::sources::ingress) fn row(key: &str) -> Option<&'static Annotation> {
    key.split_once('/').filter(|(domain, _)| DOMAINS.contains(domain)).and_then(|(_, name)| table::find(name))
}

/// Asks whether a key that is not known is a misspelling of one that is. Empty if it is close to none.
pub(in crate::sources::ingress) fn did_you_mean(key: &str) -> String {
    const TYPOS: usize = 2;
    let key = key.to_ascii_lowercase();
    let known =
        DOMAINS.iter().flat_map(|domain| table::ANNOTATIONS.iter().map(move |it| format!("{domain}/{}", it.name)));
    let nearest = known.filter(|known| known.len().abs_diff(key.len()) <= TYPOS);
    let nearest = nearest.map(|known| (strsim::damerau_levenshtein(&key, &known), known)).min();
    nearest.filter(|(typos, _)| *typos <= TYPOS).map(|(_, meant)| format!(" Did you mean {meant}?")).unwrap_or_default()
}

pub(super) struct Reader<'a> {
    pub namespace: &'a str,
    /// The key and the value of each annotation that is set, by its name.
    set: BTreeMap<&'static str, (&'a str, &'a str)>,
    pub notices: RefCell<Vec<Notice>>,
    /// It admits nobody once an annotation that may keep clients out cannot be honoured.
    pub guard: RefCell<Guard>,
}

impl<'a> Reader<'a> {
    /// Takes in the annotations, and refuses those that are not honoured.
    pub fn new(namespace: &'a str, annotations: &'a BTreeMap<String, String>) -> Self {
        let mut reader =
            Self { namespace, set: BTreeMap::new(), notices: Default::default(), guard: Default::default() };
        // Templates write an empty value for a setting that was left out.
        let all =
            annotations.iter().map(|(key, value)| (key.as_str(), value.trim())).filter(|(_, value)| !value.is_empty());
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(key, _)| DOMAINS.iter().position(|domain| key.split('/').next() == Some(domain)));
        let mut unknown = Vec::new();
        for (key, value) in all {
            let (domain, name) = key.split_once('/').unwrap_or_default();
            if let Some(row) = row(key) {
                reader.set.insert(row.name, (key, value));
            } else if key == ALLOW_HTTP {
                reader.set.insert(ALLOW_HTTP, (key, value));
            } else if access::is_for_a_controller(domain) && !is_guard(key, value) {
                match advice(key, name).filter(|_| domain == DOMAIN) {
                    Some(message) => reader.tell(Notice::caution(Reason::IgnoredAnnotations, message)),
                    None => unknown.push(key),
                }
            }
        }
        if !unknown.is_empty() {
            let hints: String = unknown.iter().take(HINTS).map(|key| did_you_mean(key)).collect();
            let remedy = if hints.is_empty() { " Remove them." } else { &hints };
            let message = format!("Fairlead ignores these annotations: {}.{remedy}", unknown.join(", "));
            reader.tell(Notice::caution(Reason::IgnoredAnnotations, message));
        }
        reader.set.values().for_each(|(key, value)| reader.refuse_if_unhonoured(key, value));
        reader
    }

    fn refuse_if_unhonoured(&self, key: &str, value: &str) {
        let Some(Annotation { support, harmless, text, .. }) = row(key) else { return };
        let is_off = |harmless: &str| harmless == "false" && (values::is_off(value) || switch(value) == Ok(false));
        if harmless.iter().any(|harmless| harmless.eq_ignore_ascii_case(value) || is_off(harmless)) {
            return;
        }
        match support {
            Support::Honoured | Support::Own | Support::Needless => {}
            Support::Ignored => {
                self.tell(Notice::caution(
                    Reason::IgnoredAnnotations,
                    format!("Fairlead ignores the annotation {key}. {text}"),
                ));
            }
            Support::Closes => {
                self.close(Reason::AccessControlUnsupported, &format!("Fairlead cannot honour {key}. {text}"))
            }
        }
    }

    pub fn tell(&self, notice: Notice) {
        self.notices.borrow_mut().push(notice);
    }

    /// Refuses every client. `cause` follows the word "since", and ends in the remedy.
    pub fn close(&self, reason: Reason, cause: &str) {
        let fault = Notice::warning(reason, format!("Every client is refused, since {cause}"));
        self.guard.replace_with(|guard| std::mem::take(guard).and(&Guard::closed(fault)));
    }

    /// Runs `read`, and returns its faults as a guard of their own, for one that holds beyond this Ingress.
    pub fn apart<T>(&self, read: impl FnOnce() -> T) -> (T, Guard) {
        let others = self.guard.take();
        (read(), self.guard.replace(others))
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.set.get(name).map(|(_, value)| *value)
    }

    /// The whole key of an annotation that is set.
    pub fn key(&self, name: &'a str) -> &'a str {
        self.set.get(name).map_or(name, |(key, _)| key)
    }

    /// Reads an annotation. A bad value gets an Event, and counts as none.
    pub fn setting<T>(&self, name: &str, read: impl FnOnce(&'a str) -> Parsed<T>) -> Option<T> {
        self.attempt(name, read)?
            .map_err(|cause| self.tell(Notice::caution(Reason::InvalidAnnotation, format!("The {cause}"))))
            .ok()
    }

    /// Reads an annotation without which no request can be served. A bad value is an error, and gets an Event.
    pub fn essential<T>(&self, name: &str, read: impl FnOnce(&'a str) -> Parsed<T>) -> Result<Option<T>, ()> {
        let tell = |cause| self.tell(Notice::warning(Reason::InvalidAnnotation, format!("The {cause}")));
        self.attempt(name, read).transpose().map_err(tell)
    }

    /// Reads an annotation that keeps clients out. A bad value refuses every client.
    pub fn guard<T>(&self, name: &str, read: impl FnOnce(&'a str) -> Parsed<T>) -> Option<T> {
        self.attempt(name, read)?.map_err(|cause| self.close(Reason::InvalidAnnotation, &format!("the {cause}"))).ok()
    }

    fn attempt<T>(&self, name: &str, read: impl FnOnce(&'a str) -> Parsed<T>) -> Option<Parsed<T>> {
        let (key, value) = self.set.get(name)?;
        Some(read(value).map_err(|remedy| format!("annotation {key} cannot be {}: {remedy}.", quoted(value))))
    }

    /// Reads a switch whose default is off. A mistyped value counts as true, since false needs no annotation, unless it
    /// is another word for no.
    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| self.setting(name, switch).unwrap_or(!values::is_off(text)))
    }

    /// Whether `kubernetes.io/ingress.allow-http` asks for the redirect to HTTPS, as a mistyped value does too.
    pub fn forbids_http(&self) -> bool {
        self.text(ALLOW_HTTP).is_some() && self.setting(ALLOW_HTTP, switch) != Some(true)
    }

    /// Lets an annotation change `rule`, unless the hub would then refuse the rule.
    pub fn edit(&self, name: &str, rule: &mut Rule, edit: impl FnOnce(&mut Rule, &'a str) -> Parsed<()>) {
        let checked = |value| {
            let mut edited = rule.clone();
            edit(&mut edited, value)?;
            validate::rule(&edited).map(|()| edited).map_err(|cause| cause.to_string())
        };
        if let Some(edited) = self.setting(name, checked) {
            *rule = edited;
        }
    }

    /// The key of the first of `names` that is set, and not to a word for "off".
    pub fn first_of(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().find(|name| self.text(name).is_some_and(|value| !values::is_off(value))).map(|name| self.key(name))
    }

    /// Refuses every client if one of `parts` is set, which make sense only beside `whole`.
    pub fn close_if_any(&self, parts: &[&'a str], whole: &str) {
        if let Some(key) = self.first_of(parts) {
            let cause =
                format!("the annotation {key} has no effect without {whole}. Add that, or remove the annotation.");
            self.close(Reason::InvalidAnnotation, &cause);
        }
    }

    /// Reads `NAME` or `NAMESPACE/NAME`. Like ingress-nginx, it refuses another namespace.
    pub fn own_object(&self, text: &str) -> Parsed<Key> {
        let (namespace, name) = text.split_once('/').unwrap_or((self.namespace, text));
        match namespace == self.namespace {
            true => Ok(Key::new(namespace, name)),
            false => {
                Err(format!("an Ingress may use only its own namespace, so copy that object to {}", self.namespace))
            }
        }
    }
}

/// Whether the Ingress's own guard has dealt with an annotation.
fn is_guard(key: &str, value: &str) -> bool {
    guard::concerns(key) || guard::needs_an_address(key, value) || access::is_unhonoured_restriction(key, value)
}

/// Reads true or false, which ingress-nginx also spells `1` and `0`.
pub(super) fn switch(text: &str) -> Parsed<bool> {
    if matches!(text, "0" | "1") { Ok(text == "1") } else { values::switch(text) }
}

pub(super) fn number(text: &str) -> Parsed<u32> {
    text.parse().map_err(|_| "use a whole number".into())
}

/// What to say of an annotation of ours that is on the wrong kind of object or misspelt, and so should not just go.
fn advice(key: &str, name: &str) -> Option<String> {
    if ON_INGRESS_CLASSES.contains(&name) {
        return Some(format!("The annotation {key} does nothing on an Ingress. Put it on the IngressClass."));
    }
    let own = table::ANNOTATIONS.iter().filter(|row| row.support == Support::Own).map(|row| row.name);
    let alike = own.filter_map(|known| Some((known, spelling::likeness(known, name)?)));
    let nearest = alike.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(known, _)| known);
    let meant = if name.contains("upgrade") { "upgrade-protocols" } else { nearest? };
    Some(format!("The annotation {key} is unknown. Did you mean {DOMAIN}/{meant}?"))
}
