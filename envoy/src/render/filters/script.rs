//! Filters that run one of Fairlead's own Lua scripts. No text of a tenant's is ever part of a script.

use envoy_types::pb::envoy::config::core::v3::DataSource;
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;
use envoy_types::pb::google::protobuf::{Any, ListValue, Struct, Value, value};

use crate::render::wire::{any, embed, flag, inline, one_field};

/// The number of `Lua.shared_vm_id`, which `envoy-types` lacks.
const SHARED_VM_TAG: u32 = 9;

/// The configuration of a filter. All filter chains share one interpreter for the script, on each worker.
pub fn filter(name: &str, source: &str) -> Any {
    shared(name, Lua { default_source_code: Some(without_comments(source)), ..Default::default() })
}

/// Like [`filter`], but the script runs only on the routes that ask for it by `name`, even where the filter is enabled.
pub fn on_demand(name: &str, source: &str) -> Any {
    shared(name, Lua { source_codes: [(name.into(), without_comments(source))].into(), ..Default::default() })
}

fn shared(name: &str, filter: Lua) -> Any {
    let mut config = any(&Lua { clear_route_cache: flag(false), ..filter });
    embed(SHARED_VM_TAG, &[name.as_bytes()], &mut config.value);
    config
}

/// Each filter chain has a copy of most scripts.
fn without_comments(source: &str) -> DataSource {
    let lines = source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    inline(lines.collect::<Vec<_>>().join("\n"))
}

/// The filter context in which a script finds `steps` under that name.
pub fn settings(steps: Value) -> Struct {
    one_field("steps", steps.kind.unwrap_or(value::Kind::NullValue(0)))
}

/// Something that a script can be given. There are no maps, since they would be encoded in any order.
pub trait Argument {
    fn value(&self) -> Value;
}

impl Argument for str {
    fn value(&self) -> Value {
        Value { kind: Some(value::Kind::StringValue(self.into())) }
    }
}

impl Argument for String {
    fn value(&self) -> Value {
        self.as_str().value()
    }
}

impl Argument for bool {
    fn value(&self) -> Value {
        Value { kind: Some(value::Kind::BoolValue(*self)) }
    }
}

impl Argument for Value {
    fn value(&self) -> Value {
        self.clone()
    }
}

impl<T: Argument> Argument for Vec<T> {
    fn value(&self) -> Value {
        Value { kind: Some(value::Kind::ListValue(ListValue { values: self.iter().map(T::value).collect() })) }
    }
}

/// A list of [`Argument`]s of any types.
macro_rules! list {
    ($($item:expr),*) => { vec![$($item.value()),*].value() };
}

pub(in crate::render) use list;
