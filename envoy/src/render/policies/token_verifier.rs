//! A server that judges the token in `Authorization`. It answers 200 with claims as headers, 401 or 403.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::jwt_provider::JwksSourceSpecifier;
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::jwt_requirement::RequiresType;
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::requirement_rule::RequirementType;
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::{
    JwtAuthentication, JwtProvider, JwtRequirement, JwtRequirementOrList, RequirementRule,
};
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::LuaPerRoute;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::TokenVerifier;
use prost::{Message, Name as _};

use super::built_in::Server;
use crate::Resource;
use crate::render::filters::filter;
use crate::render::filters::script::{self, Argument, list};
use crate::render::routes::action::answer;
use crate::render::routes::condition::any_path;
use crate::render::wire::{any, from_hub, inline};
use crate::resource::{Kind, Name};

const CLAIMS: &str = "claims";

/// The server `name`. `key_sets` has the content of each Secret that the hub holds, by its name.
pub fn server(name: &Name, verifier: &TokenVerifier, key_sets: &BTreeMap<&str, &str>) -> Server {
    // The keys are a resource of their own, so that a rotation holds at once on the connections that are open.
    let keys = TypedExtensionConfig { name: name.to_string(), typed_config: Some(signatures(verifier, key_sets)) };
    let type_urls = vec![JwtAuthentication::type_url()];
    let source = ExtensionConfigSource { config_source: from_hub(), type_urls, ..Default::default() };
    let config_type = Some(http_filter::ConfigType::ConfigDiscovery(source));
    let filters = vec![
        HttpFilter { name: name.to_string(), config_type, ..Default::default() },
        filter((CLAIMS, script::filter(CLAIMS, include_str!("claims.lua"))), false),
    ];

    let required: Vec<_> = verifier.required_claims.iter().map(|claim| list![claim.name, claim.values]).collect();
    let headers: Vec<_> = verifier.claim_headers.iter().map(|(header, claim)| list![header, claim]).collect();
    let settings =
        LuaPerRoute { filter_context: Some(script::settings(list![required, headers])), ..Default::default() };
    // Only the script admits a token.
    let mut route = answer(any_path(), 503);
    route.typed_per_filter_config.insert(CLAIMS.into(), any(&settings));
    Server { filters, route, fetched: Some(Resource::new(Kind::Filter, name, &keys)) }
}

/// The filter that checks a token's signature, issuer, audience and period. With no keys at all it checks nothing, and
/// so leaves the script no claims.
fn signatures(verifier: &TokenVerifier, key_sets: &BTreeMap<&str, &str>) -> Any {
    let (mut config, mut requirements) = (any(&JwtAuthentication::default()), Vec::new());
    for (at, issuer) in verifier.issuers.iter().enumerate() {
        let Some(keys) = key_sets.get(&*issuer.key_set) else { continue };
        let provider = JwtProvider {
            issuer: issuer.name.clone(),
            audiences: issuer.audiences.clone(),
            payload_in_metadata: CLAIMS.into(),
            // Another issuer of the same name must find the token too.
            forward: true,
            jwks_source_specifier: Some(JwksSourceSpecifier::LocalJwks(inline(*keys))),
            ..Default::default()
        };
        // The providers form a map, so each is encoded alone to fix the order.
        let one = JwtAuthentication { providers: [(at.to_string(), provider)].into(), ..Default::default() };
        config.value.extend(one.encode_to_vec());
        requirements.push(JwtRequirement { requires_type: Some(RequiresType::ProviderName(at.to_string())) });
    }
    let requirement = match requirements.len() {
        0 | 1 => requirements.pop(),
        _ => Some(JwtRequirement {
            requires_type: Some(RequiresType::RequiresAny(JwtRequirementOrList { requirements })),
        }),
    };
    let rule =
        RequirementRule { r#match: Some(any_path()), requirement_type: requirement.map(RequirementType::Requires) };
    config.value.extend(JwtAuthentication { rules: vec![rule], ..Default::default() }.encode_to_vec());
    config
}
