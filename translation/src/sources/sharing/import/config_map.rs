//! The three ConfigMaps about imports, in the agent's namespace.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::IMPORT_CONFIG_MAPS;
use fairlead_runtime::{Entry, Key, ObjectRef, Write};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::cache::{Part, Source, Watched};
use crate::engine::Reader;

/// The admin's selectors.
pub type Wanted = Own<0>;
/// The last readable version of the admin's selectors.
pub type Applied = Own<1>;
/// The report of what the selectors come to.
pub type Status = Own<2>;

pub type Data = BTreeMap<String, String>;

/// The data of the ConfigMap with the `N`th name.
#[derive(Debug, PartialEq)]
pub struct Own<const N: usize>(pub Data);

impl<const N: usize> Watched for Own<N> {
    const SOURCE: Source = Source::built_in("", "ConfigMap", "configmaps", Part::Own(IMPORT_CONFIG_MAPS[N]));
    type Wire = ConfigMap;

    fn of(config_map: ConfigMap) -> Self {
        Self(config_map.data.unwrap_or_default())
    }
}

impl<const N: usize> Own<N> {
    pub fn target(cx: &Reader) -> ObjectRef {
        ObjectRef::of::<ConfigMap>(&Key::new(&*cx.options().pod.namespace, IMPORT_CONFIG_MAPS[N]))
    }

    pub fn read<'a>(cx: &Reader<'a>) -> Option<&'a Entry<Self>> {
        cx.get(&Self::target(cx).key)
    }

    /// The write that gives the ConfigMap this data, unless it has it.
    pub fn update(cx: &Reader, data: &Data) -> Option<Write> {
        let key = Self::target(cx).key;
        match Self::read(cx) {
            Some(stored) if stored.0 == *data => None,
            Some(stored) => Some(Write::replace::<ConfigMap>(&key, &stored.revision, vec![("/data", json!(data))])),
            None => {
                Some(Write::create::<ConfigMap>(&key, ConfigMap { data: Some(data.clone()), ..Default::default() }))
            }
        }
    }
}
