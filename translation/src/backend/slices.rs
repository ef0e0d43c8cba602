//! Writes the EndpointSlices of the Services that have no selector and that the agent makes: companions and mirrors.

use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::discovery::v1::{EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::json;

use crate::cache::{Endpoint, Slice};

/// An EndpointSlice as it should be.
pub(crate) struct DesiredSlice<'a> {
    pub metadata: ObjectMeta,
    pub address_type: &'a str,
    pub endpoints: &'a [Endpoint],
    pub ports: &'a [EndpointPort],
}

impl DesiredSlice<'_> {
    /// The write that creates the slice at `key`, or that updates the `existing` one if it differs.
    pub fn write(self, key: &Key, existing: Option<&Entry<Slice>>) -> Option<Write> {
        if existing.is_some_and(|slice| slice.endpoints == self.endpoints && slice.ports == self.ports) {
            return None;
        }
        let (endpoints, ports) = (self.endpoints.iter().map(Endpoint::to_api).collect::<Vec<_>>(), self.ports.to_vec());
        Some(match existing {
            Some(slice) => Write::replace::<EndpointSlice>(
                key,
                &slice.revision,
                vec![("/endpoints", json!(endpoints)), ("/ports", json!(ports))],
            ),
            None => Write::create::<EndpointSlice>(
                key,
                EndpointSlice {
                    metadata: self.metadata,
                    address_type: self.address_type.into(),
                    endpoints,
                    ports: Some(ports),
                },
            ),
        })
    }
}

/// The metadata of an object that has these labels, and that is deleted with the Service `name`.
pub(crate) fn owned_by<'a>(name: &str, uid: &str, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> ObjectMeta {
    let (api_version, kind) = ("v1".into(), "Service".into());
    let owner = OwnerReference {
        api_version,
        kind,
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    ObjectMeta { labels: Some(labels), owner_references: Some(vec![owner]), ..Default::default() }
}
