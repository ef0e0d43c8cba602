//! Turns policies into a rule's filters. A RoutePolicy and an Ingress's annotations both come here as [`Policies`].
//!
//! Each field is translated by itself, so that a more specific policy can replace it, and a fault in one leaves the
//! others in force.

mod answers;
mod auth;
pub(crate) mod hsts;
pub(crate) mod limits;
pub(crate) mod url;

use fairlead_api::tenant_cluster::{ContentRef, Policies, PolicyField};
use fairlead_proto::{BodyLimit, Destination, Filter, HeaderChanges, Reason, Retry, Rule, validate};
use fairlead_runtime::Key;

pub(crate) use self::answers::{merged, www_counterpart, www_redirect};
use self::hsts::Hsts;
use self::url::{Reached, Url};
use crate::annotations::Guard;
use crate::cache::ContentKind;
use crate::engine::JobContext;
use crate::notice::Notice;

/// Finds the backend of a URL that leads to the owner's own load balancer. `None` for any other URL.
pub(crate) type OwnUrls<'s> = &'s dyn Fn(&Url) -> Option<Result<Reached, Notice>>;

/// Whose policies are being translated.
pub(crate) struct Owner<'s, 'a> {
    pub cx: &'s JobContext<'a>,
    pub kind: &'static str,
    pub key: &'s Key,
    /// Stands for the route that the policies are translated for.
    pub route: &'s str,
    pub own_urls: OwnUrls<'s>,
    /// What a message calls a field.
    pub name_of: fn(PolicyField) -> String,
}

/// What some policies do to a rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Effects {
    /// The clients that are admitted. It has a fault for each guard that cannot be honoured.
    pub guard: Guard,
    pub filters: Vec<Filter>,
    /// The destinations that the filters call.
    pub destinations: Vec<Destination>,
    /// The most bytes in a request's body. `None`: no limit.
    pub body_bytes: Option<u64>,
    pub timeout_millis: Option<u32>,
    pub attempt_timeout_millis: Option<u32>,
    pub idle_timeout_millis: Option<u32>,
    pub retry: Option<Retry>,
    pub request_headers: Option<HeaderChanges>,
    pub response_headers: Option<HeaderChanges>,
    pub hsts: Option<Hsts>,
    pub www_redirect: bool,
    /// Why some policies that keep no client out are left out.
    pub faults: Vec<Notice>,
    /// What else to tell the owner.
    pub notices: Vec<Notice>,
}

impl Effects {
    /// The effects of one field of `policies`.
    pub fn of(owner: &Owner, policies: &Policies, field: PolicyField) -> Self {
        let translated = translate(owner, policies, field).unwrap_or(Ok(Self::default()));
        translated.and_then(Self::checked).unwrap_or_else(|Notice { reason, message, .. }| {
            let name = (owner.name_of)(field);
            if field.is_guard() {
                let message = format!("Every client is refused, since {name} cannot be honoured. {message}");
                return Self { guard: Guard::closed(Notice::warning(reason, message)), ..Self::default() };
            }
            let message = format!("Requests are served without {name}, which cannot be honoured. {message}");
            Self { faults: vec![Notice::caution(reason, message)], ..Self::default() }
        })
    }

    /// The effects of all of `policies`.
    pub fn of_all(owner: &Owner, policies: &Policies) -> Self {
        policies.fields().fold(Self::default(), |all, field| all.and(&Self::of(owner, policies, field)))
    }

    fn filter(filter: impl Into<Filter>) -> Self {
        Self { filters: vec![filter.into()], ..Self::default() }
    }

    /// Checked alone, a policy that the hub would refuse does not get its route refused.
    fn checked(self) -> Result<Self, Notice> {
        let mut rule = Rule::default();
        self.apply_settings(&mut rule);
        self.apply_filters(&mut rule);
        let destinations = self.destinations.iter().try_for_each(validate::destination);
        validate::rule(&rule).and(destinations).map_err(invalid)?;
        Ok(self)
    }

    /// Adds more specific effects. Their guards and limits hold beside these, and their settings replace these.
    pub fn and(mut self, specific: &Self) -> Self {
        fn add<T: Clone + PartialEq>(all: &mut Vec<T>, more: &[T]) {
            more.iter().for_each(|one| all.extend((!all.contains(one)).then(|| one.clone())));
        }
        add(&mut self.filters, &specific.filters);
        add(&mut self.destinations, &specific.destinations);
        add(&mut self.faults, &specific.faults);
        add(&mut self.notices, &specific.notices);
        Self {
            guard: self.guard.and(&specific.guard),
            body_bytes: self.body_bytes.into_iter().chain(specific.body_bytes).min(),
            timeout_millis: specific.timeout_millis.or(self.timeout_millis),
            attempt_timeout_millis: specific.attempt_timeout_millis.or(self.attempt_timeout_millis),
            idle_timeout_millis: specific.idle_timeout_millis.or(self.idle_timeout_millis),
            retry: specific.retry.clone().or(self.retry),
            request_headers: merged(self.request_headers, specific.request_headers.clone()),
            response_headers: merged(self.response_headers, specific.response_headers.clone()),
            hsts: specific.hsts.or(self.hsts),
            www_redirect: self.www_redirect || specific.www_redirect,
            ..self
        }
    }

    /// Gives a rule the settings that its own fields may then replace.
    pub fn apply_settings(&self, rule: &mut Rule) {
        rule.timeout_millis = self.timeout_millis.unwrap_or_default();
        rule.attempt_timeout_millis = self.attempt_timeout_millis.unwrap_or_default();
        rule.idle_timeout_millis = self.idle_timeout_millis.unwrap_or_default();
        rule.retry.clone_from(&self.retry);
    }

    /// Gives a rule the filters and the changes to headers, beside its own.
    pub fn apply_filters(&self, rule: &mut Rule) {
        rule.filters
            .extend(self.filters.iter().cloned().chain(self.body_bytes.map(|bytes| BodyLimit { bytes }.into())));
        rule.request_headers = merged(self.request_headers.clone(), rule.request_headers.take());
        rule.response_headers = merged(self.response_headers.clone(), rule.response_headers.take());
    }

    /// The filters that ask a client to prove who it is.
    pub fn proofs(&self) -> Vec<Filter> {
        let asks = |filter: &&Filter| fairlead_proto::filters::FilterRef::from(*filter).authenticates();
        self.filters.iter().filter(asks).cloned().collect()
    }

    /// Whether some clients are kept out.
    pub fn is_guarded(&self) -> bool {
        !self.guard.is_open() || !self.proofs().is_empty()
    }
}

/// Translates one field. `None` if it is not set. An error has the cause and the remedy, in whole sentences.
fn translate(owner: &Owner, policies: &Policies, field: PolicyField) -> Option<Result<Effects, Notice>> {
    Some(match field {
        PolicyField::SourceRanges => auth::source_ranges(policies.source_ranges.as_ref()?),
        PolicyField::ClientCertificate => auth::client_certificate(policies.client_certificate.as_ref()?),
        PolicyField::Jwt => auth::jwt(owner, policies.jwt.as_ref()?),
        PolicyField::BasicAuth => auth::basic(owner, policies.basic_auth.as_ref()?),
        PolicyField::ExternalAuth => auth::external(owner, policies.external_auth.as_ref()?),
        PolicyField::RateLimits => limits::rates(owner, policies.rate_limits.as_ref()?),
        PolicyField::MaxBodySize => limits::body(policies.max_body_size.as_ref()?),
        PolicyField::Timeouts => limits::timeouts(policies.timeouts.as_ref()?),
        PolicyField::Retry => limits::retry(policies.retry.as_ref()?),
        PolicyField::Compression => Ok(answers::compression(policies.compression.as_ref()?)),
        PolicyField::Hsts => Ok(Effects { hsts: Some(policies.hsts.as_ref()?.into()), ..Effects::default() }),
        PolicyField::RequestHeaders => Ok(Effects {
            request_headers: Some(answers::headers(policies.request_headers.as_ref()?)),
            ..Effects::default()
        }),
        PolicyField::ResponseHeaders => Ok(Effects {
            response_headers: Some(answers::headers(policies.response_headers.as_ref()?)),
            ..Effects::default()
        }),
        PolicyField::ErrorPages => answers::error_pages(owner, policies.error_pages.as_ref()?),
        PolicyField::WwwRedirect => Ok(Effects { www_redirect: policies.www_redirect?, ..Effects::default() }),
    })
}

/// The error for a setting that is wrong in itself. `cause` is a clause.
fn invalid(cause: impl std::fmt::Display) -> Notice {
    Notice::warning(Reason::Invalid, format!("Correct it: {cause}."))
}

fn content(owner: &Owner, reference: &ContentRef) -> (ContentKind, Key) {
    let kind = if reference.kind == "Secret" { ContentKind::Secret } else { ContentKind::ConfigMap };
    (kind, owner.key.sibling(&*reference.name))
}
