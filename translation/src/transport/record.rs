//! The ConfigMap from which a new leader learns the transport in force, before it has heard from the hub.

use std::collections::BTreeMap;

use fairlead_proto::Reason;
use fairlead_runtime::{Key, Write};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::{Stage, Transport};
use crate::cache::{Part, Source, Watched};
use crate::engine::{JobContext, Reader};
use crate::notice::Notice;

const STAGES: [&str; 3] = ["services", "routes", "hashes"];
const HUB_HAS_TUNNEL: &str = "hubHasTunnel";
const UNCONFIRMED: &str = "unconfirmed";
const FAULT: &str = "tunnelFault";

/// The ConfigMap's data.
#[derive(PartialEq)]
pub(super) struct Stored(BTreeMap<String, String>);

impl Watched for Stored {
    const SOURCE: Source = Source::built_in("", "ConfigMap", "configmaps", Part::TransportRecord);
    type Wire = ConfigMap;

    fn of(config_map: ConfigMap) -> Self {
        Self(config_map.data.unwrap_or_default())
    }

    /// Its reader writes to it, and so needs each new version.
    fn differs_for_readers(&self, _: &Self) -> bool {
        true
    }
}

pub(super) struct Record {
    pub transport: Transport,
    /// Why no connector had a tunnel. It holds until a new process has probed them itself.
    pub fault: Option<String>,
}

impl Record {
    /// The stored record. One that cannot be read counts as missing.
    pub fn read(cx: &Reader) -> Option<Self> {
        let data = &cx.get::<Stored>(&key(cx))?.0;
        let stage = |field| Stage::ALL.into_iter().find(|stage| data.get(field).is_some_and(|it| it == stage.name()));
        let holds = |field| data.get(field).is_some_and(|value| value == "true");
        let [services, routes, hashes] = STAGES.map(stage);
        let transport = Transport {
            services: services?,
            routes: routes?,
            hashes: hashes?,
            hub_has_tunnel: holds(HUB_HAS_TUNNEL),
            unconfirmed: holds(UNCONFIRMED),
        };
        Some(Self { transport, fault: data.get(FAULT).map(crate::notice::fitted) })
    }

    /// Writes the record, unless the ConfigMap has it.
    pub fn store(&self, cx: &JobContext) {
        let (key, data) = (key(cx), self.data());
        let write = match cx.get::<Stored>(&key) {
            Some(stored) if stored.0 == data => return,
            Some(stored) => Write::replace::<ConfigMap>(&key, &stored.revision, vec![("/data", json!(data))]),
            None => Write::create::<ConfigMap>(&key, ConfigMap { data: Some(data), ..Default::default() }),
        };
        if let Some((cause, (pod, uid))) = cx.failures().get(&write.target).zip(cx.options().pod.identity()) {
            let message = format!(
                "The agent cannot record its transport in the ConfigMap {key}: {cause}. Check its RBAC and the quota \
                 of its namespace."
            );
            cx.out.event_once(&pod, uid, &Notice::caution(Reason::WriteFailed, message));
        }
        cx.out.write(write);
    }

    fn data(&self) -> BTreeMap<String, String> {
        let Transport { services, routes, hashes, hub_has_tunnel, unconfirmed } = self.transport;
        let stages = STAGES.into_iter().zip([services, routes, hashes].map(Stage::name));
        let flags = [(HUB_HAS_TUNNEL, hub_has_tunnel), (UNCONFIRMED, unconfirmed)];
        let flags = flags.into_iter().filter(|(_, holds)| *holds).map(|(field, _)| (field, "true"));
        let fault = self.fault.as_deref().map(|cause| (FAULT, cause));
        stages.chain(flags).chain(fault).map(|(field, value)| (field.to_owned(), value.to_owned())).collect()
    }
}

fn key(cx: &Reader) -> Key {
    let options = cx.options();
    Key::new(&*options.pod.namespace, &*options.tunnel.transport_config_map)
}
