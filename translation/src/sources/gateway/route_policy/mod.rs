//! RoutePolicies: which of them hold for a rule, and what they then do to it.
//!
//! Policies lie on levels, from the widest: the Gateway, a ListenerSet, the listener, the route and the rule. Each
//! field comes from the most specific level that has it, and a binding one from every level.

mod status;

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{DOMAIN, Policies, PolicyField, PolicyTarget, RoutePolicySpec};
use fairlead_proto::Reason;
use fairlead_runtime::{Entry, Key};
use serde::Deserialize;
use serde_json::Value;

use self::status::Overruled;
pub(super) use self::status::{JOB, Use};
use super::decode;
use super::objects::{Meta, Wire};
use crate::annotations::Guard;
use crate::cache::{Source, Watched};
use crate::engine::{JobContext, Reader};
use crate::notice::Notice;
use crate::policies::{Effects, Owner};

const KIND: &str = "RoutePolicy";

#[derive(PartialEq)]
pub(super) struct Policy {
    meta: Meta,
    /// The targets, read apart from the rest, so that a policy that cannot be read still closes them.
    targets: Vec<PolicyTarget>,
    spec: Result<RoutePolicySpec, String>,
    status: Value,
}

impl Watched for Policy {
    const SOURCE: Source = Source::custom(DOMAIN, KIND, "routepolicies", &["v1alpha1"]);
    type Wire = Wire<Value>;

    fn of(wire: Self::Wire) -> Self {
        let targets = wire.spec["targetRefs"].as_array().into_iter().flatten();
        let targets = targets.filter_map(|target| PolicyTarget::deserialize(target).ok()).collect();
        let meta = Meta::of(wire.metadata);
        let spec = match meta.guard().is_open() {
            // An error names no field within a flattened struct, so the policies are read by themselves first.
            true => decode::known_fields::<Policies>(&wire.spec).and_then(|_| decode::exactly(&wire.spec)),
            false => Err("an annotation gives it source ranges, which belong in spec.sourceRanges".into()),
        };
        Self { meta, targets, spec, status: wire.status }
    }

    fn differs_for_readers(&self, old: &Self) -> bool {
        self.targets != old.targets || self.spec != old.spec
    }

    /// A policy is indexed by the objects that it targets.
    fn index_keys(&self, key: &Key) -> Vec<Key> {
        self.targets.iter().map(|target| index_key(&target.kind, &key.sibling(&*target.name))).collect()
    }
}

fn index_key(kind: &str, object: &Key) -> Key {
    object.sibling(format!("{kind}/{}", object.name))
}

impl Policy {
    fn fields(&self) -> Vec<PolicyField> {
        self.spec.iter().flat_map(|spec| spec.policies.fields()).collect()
    }

    fn needs_certificates(&self) -> bool {
        self.fields().contains(&PolicyField::ClientCertificate)
    }

    /// Whether the policy may be meant to keep clients out.
    fn may_guard(&self) -> bool {
        self.spec.is_err() || self.fields().into_iter().any(PolicyField::is_guard)
    }

    /// The sections of an object that the policy targets. `None` stands for the whole object.
    fn sections<'p>(&'p self, kind: &'p str, name: &'p str) -> impl Iterator<Item = Option<&'p str>> {
        let own = self.targets.iter().filter(move |target| target.kind == kind && target.name == name);
        own.map(|target| target.section_name.as_deref())
    }
}

/// Some policies with one target, the oldest first.
#[derive(Clone, Default)]
pub(super) struct Level<'a> {
    policies: Vec<(&'a Key, &'a Entry<Policy>)>,
    /// Whether the target may also have HTTP, so that its other routes need not pass the guards for requests.
    is_whole_parent: bool,
}

impl PartialEq for Level<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.policies.iter().map(|(key, _)| key).eq(other.policies.iter().map(|(key, _)| key))
    }
}

impl Level<'_> {
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty()
    }

    pub fn needs_certificates(&self) -> bool {
        self.policies.iter().any(|(_, policy)| policy.needs_certificates())
    }
}

/// The policies that name one object, whole or by a section.
pub(super) struct Targeting<'a> {
    kind: &'static str,
    object: Key,
    all: Vec<(&'a Key, &'a Entry<Policy>)>,
}

impl<'a> Targeting<'a> {
    pub fn find(cx: &Reader<'a>, kind: &'static str, object: &Key) -> Self {
        let mut all = cx.by_index::<Policy>(&index_key(kind, object));
        all.sort_by_key(|(key, policy)| (policy.meta.created, *key));
        Self { kind, object: object.clone(), all }
    }

    /// The policies for one section, or for the whole object.
    pub fn level(&self, section: Option<&str>) -> Level<'a> {
        let fits = |policy: &Policy| policy.sections(self.kind, &self.object.name).any(|named| named == section);
        let policies = self.all.iter().copied().filter(|(_, policy)| fits(policy)).collect();
        Level { policies, is_whole_parent: section.is_none() && !self.kind.ends_with("Route") }
    }

    pub fn needs_certificates(&self) -> bool {
        self.all.iter().any(|(_, policy)| policy.needs_certificates())
    }

    /// The keys of the policies.
    pub fn keys(&self) -> impl Iterator<Item = &'a Key> {
        self.all.iter().map(|(key, _)| *key)
    }

    /// Admits nobody if a guard names a section that is none of `sections`, since any of them may have been meant.
    pub fn misdirected(&self, sections: &[&str]) -> Guard {
        let (kind, object) = (self.kind, &self.object);
        self.all.iter().filter(|(_, policy)| policy.may_guard()).fold(Guard::default(), |guard, (key, policy)| {
            let mut named = policy.sections(kind, &object.name).flatten();
            let Some(section) = named.find(|section| !sections.contains(section)) else { return guard };
            let message = format!(
                "Every client is refused, since the {KIND} {key} guards the section {section} of the {kind} {object}, \
                 which has none of that name. Correct sectionName, or remove that target."
            );
            guard.and(&Guard::closed(Notice::warning(Reason::TargetNotFound, message)))
        })
    }
}

/// Translates the policies of one route, each field once.
pub(super) struct Resolver<'s, 'a> {
    cx: &'s JobContext<'a>,
    /// Stands for the route, whose requests a rate limit may count apart.
    route: String,
    translated: BTreeMap<(&'a Key, PolicyField), Effects>,
    overruled: BTreeMap<&'a Key, Overruled>,
}

impl<'s, 'a> Resolver<'s, 'a> {
    pub fn new(cx: &'s JobContext<'a>, route: String) -> Self {
        Self { cx, route, translated: BTreeMap::new(), overruled: BTreeMap::new() }
    }

    /// What the policies on `levels`, the widest first, do together. A stream has no requests, and so takes only
    /// source ranges.
    pub fn resolve(&mut self, levels: &[Level<'a>], is_stream: bool) -> Effects {
        // Each field's effects, with whether they are binding.
        let mut fields = BTreeMap::<PolicyField, Vec<(bool, &'a Key, &RoutePolicySpec)>>::new();
        let mut guard = Guard::default();
        for level in levels {
            let specs = level.policies.iter().filter_map(|&(key, policy)| Some((key, policy.spec.as_ref().ok()?)));
            for (key, spec) in specs.clone() {
                for &field in spec.disable.iter().flatten() {
                    let inherited = fields.entry(field).or_default();
                    inherited.retain(|(is_binding, ..)| *is_binding);
                    if let Some((_, binding, _)) = inherited.first() {
                        let all = self.overruled.entry(key).or_default();
                        if all.0.insert((field, (*binding).clone())) {
                            self.cx.out.publish(key, all.clone());
                        }
                    }
                }
            }
            let mut taken = BTreeSet::new();
            for (key, spec) in specs {
                for field in spec.policies.fields() {
                    if is_stream && field != PolicyField::SourceRanges {
                        guard = if field.is_guard() && !level.is_whole_parent {
                            guard.and(&needs_requests(key, field))
                        } else {
                            guard
                        };
                        continue;
                    }
                    let (is_first, all) = (taken.insert(field), fields.entry(field).or_default());
                    all.retain(|(is_binding, ..)| *is_binding || !is_first || is_merged(field));
                    // Of two policies on one level the older wins, but no guard is left out for that.
                    all.extend((is_first || field.is_guard()).then_some((
                        spec.binding == Some(true) && can_bind(field),
                        key,
                        spec,
                    )));
                }
            }
            for (key, cause) in
                level.policies.iter().filter_map(|(key, policy)| Some((key, policy.spec.as_ref().err()?)))
            {
                guard = guard.and(&Guard::closed(unreadable(cause)).on(&format!("{KIND} {key}")));
            }
        }
        let each =
            fields.into_iter().flat_map(|(field, all)| all.into_iter().map(move |(_, key, spec)| (field, key, spec)));
        each.fold(Effects { guard, ..Effects::default() }, |all, (field, key, spec)| {
            all.and(self.translate(key, spec, field))
        })
    }

    fn translate(&mut self, key: &'a Key, spec: &RoutePolicySpec, field: PolicyField) -> &Effects {
        self.translated.entry((key, field)).or_insert_with(|| {
            let (effects, policy) =
                (Effects::of(&owner(self.cx, key, &self.route), &spec.policies, field), format!("{KIND} {key}"));
            let faults = effects.faults.into_iter().map(|fault| fault.on(&policy)).collect();
            Effects { guard: effects.guard.on(&policy), faults, ..effects }
        })
    }
}

fn owner<'s, 'a>(cx: &'s JobContext<'a>, key: &'s Key, route: &'s str) -> Owner<'s, 'a> {
    Owner { cx, kind: KIND, key, route, own_urls: &|_| None, name_of: |field| format!("spec.{}", field.name()) }
}

/// Whether a field has parts that are inherited one by one.
fn is_merged(field: PolicyField) -> bool {
    matches!(field, PolicyField::Timeouts | PolicyField::RequestHeaders | PolicyField::ResponseHeaders)
}

fn can_bind(field: PolicyField) -> bool {
    field.is_guard() || matches!(field, PolicyField::RateLimits | PolicyField::MaxBodySize)
}

fn unreadable(cause: &str) -> Notice {
    Notice::warning(Reason::Invalid, format!("Every client is refused, since {cause}. Correct the policy."))
}

fn needs_requests(policy: &Key, field: PolicyField) -> Guard {
    let message = format!(
        "Every client is refused, since the {KIND} {policy} has {}, and this route carries no HTTP. Use sourceRanges, \
         or target another object.",
        field.name()
    );
    Guard::closed(Notice::warning(Reason::UnenforceableGuard, message))
}
