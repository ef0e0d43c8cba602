//! The policies that change headers and answers.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{CompressionPolicy, ErrorPagePolicy, HeaderPolicy, PortRef};
use fairlead_proto::{Compression, ErrorPages, HeaderChanges, Protocol, Reason, Redirect, Rule, validate};

use super::{Effects, Owner};
use crate::backend;
use crate::backend::{Client, Traffic};
use crate::notice::Notice;

pub(super) fn compression(policy: &CompressionPolicy) -> Effects {
    let lower = |list: &Vec<String>| list.iter().map(|item| item.to_ascii_lowercase()).collect();
    Effects::filter(Compression {
        encodings: policy.encodings.as_ref().map_or_else(|| vec!["br".into(), "gzip".into()], lower),
        content_types: policy.content_types.as_ref().map(lower).unwrap_or_default(),
    })
}

pub(super) fn headers(policy: &HeaderPolicy) -> HeaderChanges {
    let lower = |map: &Option<BTreeMap<String, String>>| {
        map.iter().flatten().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect()
    };
    let remove = policy.remove.iter().flatten().map(|name| name.to_ascii_lowercase()).collect();
    HeaderChanges { set: lower(&policy.set), add: lower(&policy.add), remove }
}

/// Both sets of changes. Where they name one header, only the `specific` change applies.
pub(crate) fn merged(wide: Option<HeaderChanges>, specific: Option<HeaderChanges>) -> Option<HeaderChanges> {
    let (mut all, specific) = match (wide, specific) {
        (Some(wide), Some(specific)) => (wide, specific),
        (wide, specific) => return wide.or(specific),
    };
    for name in specific.set.keys().chain(specific.add.keys()).chain(&specific.remove) {
        all.set.remove(name);
        all.add.remove(name);
        all.remove.retain(|other| other != name);
    }
    all.set.extend(specific.set);
    all.add.extend(specific.add);
    all.remove.extend(specific.remove);
    Some(all)
}

pub(super) fn error_pages(owner: &Owner, policy: &ErrorPagePolicy) -> Result<Effects, Notice> {
    let service = owner.key.sibling(&*policy.service_name);
    if !backend::guard(owner.cx, &service).is_open() {
        let message = format!("The Service {service} has source ranges, and any client may get an error. Remove them.");
        return Err(Notice::warning(Reason::UnenforceableGuard, message));
    }
    let port = PortRef::Number(policy.port.unwrap_or_else(|| backend::first_port(owner.cx, &service)));
    let resolved = backend::resolve(owner.cx, &service, port, Protocol::Tcp, &Client::default(), Traffic::Copies)?;
    let mut destination = resolved.destination;
    // A rule may send to the same port with other settings.
    backend::vary(&mut destination, "pages");
    let filter = ErrorPages {
        destination: destination.name.clone(),
        statuses: policy.codes.clone(),
        path: policy.path.clone().unwrap_or_default(),
        headers: [("x-namespace".into(), owner.key.namespace.to_string())].into(),
        takes_status: policy.use_page_status.unwrap_or_default(),
    };
    Ok(Effects { destinations: vec![destination], notices: resolved.notices, ..Effects::filter(filter) })
}

/// `host` with a leading `www.`, or without the one that it has. A wildcard has no counterpart.
pub(crate) fn www_counterpart(host: &str) -> Option<String> {
    let other = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), str::to_owned);
    (!host.is_empty() && validate::hostname(&other).is_ok() && !other.contains('*')).then_some(other)
}

/// The rule that sends every request for `from` to the same URL at `to`.
pub(crate) fn www_redirect(from: &str, to: &str) -> Rule {
    let redirect = Some(Redirect { status: 308, hostname: to.into(), ..Redirect::default() });
    Rule { hostname: from.into(), redirect, ..Rule::default() }
}
