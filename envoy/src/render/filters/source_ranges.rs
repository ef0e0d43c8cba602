//! Answers 403 to the clients outside a rule's source ranges.

use envoy_types::pb::envoy::config::rbac::v3::{Permission, Policy, Principal, Rbac, permission, principal};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3 as filter;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::RbacPerRoute;
use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::SourceRanges;

use super::RuleFilter;
use crate::render::wire::{any, cidr};

impl RuleFilter for SourceRanges {
    const NAME: &str = "ranges";

    fn on_listener() -> Any {
        any(&filter::Rbac::default())
    }

    fn on_route(&self) -> Any {
        any(&RbacPerRoute { rbac: Some(admitting(self)) })
    }
}

/// The filter that admits the clients within `ranges`, as a PROXY header or a trusted proxy names them if one does.
pub fn admitting(ranges: &SourceRanges) -> filter::Rbac {
    let client = |network| Principal { identifier: Some(principal::Identifier::RemoteIp(cidr(network))) };
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: ranges.networks().map(client).collect(),
        ..Default::default()
    };
    let policies = (!policy.principals.is_empty()).then(|| ("ranges".into(), policy)).into_iter().collect();
    filter::Rbac { rules: Some(Rbac { policies, ..Default::default() }), ..Default::default() }
}
