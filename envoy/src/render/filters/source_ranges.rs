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
        let client = |network| Principal { identifier: Some(principal::Identifier::DirectRemoteIp(cidr(network))) };
        let policy = Policy {
            permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
            principals: self.networks().map(client).collect(),
            ..Default::default()
        };
        let rules = Rbac { policies: [("ranges".into(), policy)].into(), ..Default::default() };
        any(&RbacPerRoute { rbac: Some(filter::Rbac { rules: Some(rules), ..Default::default() }) })
    }
}
