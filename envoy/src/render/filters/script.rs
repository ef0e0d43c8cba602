//! Filters that run one of Fairlead's own Lua scripts. No text of a tenant's is ever part of a script.

use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;
use envoy_types::pb::google::protobuf::Any;

use crate::render::wire::{any, embed, flag, inline};

/// The number of `Lua.shared_vm_id`, which `envoy-types` lacks.
const SHARED_VM_TAG: u32 = 9;

/// The configuration of a filter. All filter chains share one interpreter for the script, on each worker.
pub fn filter(name: &str, source: &str) -> Any {
    // Without its comments, since each filter chain has a copy.
    let lines = source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    let default_source_code = Some(inline(lines.collect::<Vec<_>>().join("\n")));
    let mut config = any(&Lua { default_source_code, clear_route_cache: flag(false), ..Default::default() });
    embed(SHARED_VM_TAG, &[name.as_bytes()], &mut config.value);
    config
}
