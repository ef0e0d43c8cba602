//! One more xDS stream of a Proxy, which asks as its Envoys do. Envoy's own counters do not say what it was sent.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::listener::v3::filter::ConfigType;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse, Resource};
use fairlead_e2e::{Cluster, Controller, guard, lab, status};
use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use prost::Message;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::{LONG, envoy};

const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
const FILTERS: &str = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig";
const ROUTES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
const KINDS: [&str; 5] = [CLUSTERS, ENDPOINTS, LISTENERS, FILTERS, ROUTES];
const QUIET: Duration = Duration::from_secs(3);

/// A resource's type and name.
pub type Id = (String, String);
/// What an Envoy holds.
pub type Held = BTreeMap<Id, Resource>;

pub struct Observer {
    pub held: Held,
    asked: BTreeSet<Id>,
    requests: UnboundedSender<DeltaDiscoveryRequest>,
    responses: Streaming<DeltaDiscoveryResponse>,
    runtime: Runtime,
}

impl Observer {
    /// Connects as an Envoy of this Proxy that holds these resources already.
    pub fn connect((namespace, proxy): (&str, &str), held: Held) -> Result<Self> {
        let secret = Cluster::Hub.objects("Secret").within(namespace).get(&format!("envoy-{proxy}"))?;
        let file = |name: &str| status::secret_text(&secret, name);
        let (authorities, certificate, key) = (file("ca.crt")?, file("tls.crt")?, Key::from_pem(&file("tls.key")?)?);
        let service = Controller::HUB.objects("Service").get("fairlead-hub-xds")?;
        let address: IpAddr = service["spec"]["clusterIP"].as_str().context("no cluster IP")?.parse()?;

        let node = Node { id: "observer".into(), cluster: format!("{namespace}/{proxy}"), ..Node::default() };
        let (requests, outgoing) = mpsc::unbounded_channel();
        for kind in KINDS {
            let of_kind = held.iter().filter(|((other, _), _)| other == kind).map(|(_, resource)| resource);
            let mut request = request(kind);
            request.initial_resource_versions = of_kind.map(|r| (r.name.clone(), r.version.clone())).collect();
            if ![CLUSTERS, LISTENERS].contains(&kind) {
                request.resource_names_subscribe = request.initial_resource_versions.keys().cloned().collect();
                if request.resource_names_subscribe.is_empty() {
                    continue;
                }
            }
            requests.send(DeltaDiscoveryRequest { node: Some(node.clone()), ..request })?;
        }
        // A cluster IP answers only inside its cluster, and so needs a runtime whose thread is there.
        let (responses, runtime) = lab::on_host(envoy::NODE, || -> Result<_> {
            guard::permit(address);
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let open = async {
                let target = SocketAddr::new(address, 8444).to_string();
                let channel = dial::channel(&target, &authorities, Some((&key, &certificate))).await?;
                let mut hub = AggregatedDiscoveryServiceClient::new(channel).max_decoding_message_size(usize::MAX);
                anyhow::Ok(hub.delta_aggregated_resources(UnboundedReceiverStream::new(outgoing)).await?.into_inner())
            };
            Ok((runtime.block_on(async { timeout(LONG, open).await })??, runtime))
        })?;
        Ok(Self { asked: held.keys().cloned().collect(), held, requests, responses, runtime })
    }

    /// Takes in responses until the hub is quiet, and returns what they sent or removed.
    pub fn listen(&mut self) -> Result<Vec<Id>> {
        let mut sent = Vec::new();
        while let Ok(next) = self.runtime.block_on(async { timeout(QUIET, self.responses.message()).await }) {
            let response = next?.context("the hub closed the stream")?;
            let (kind, mut needed) = (response.type_url, Vec::new());
            for name in response.removed_resources {
                let id = (kind.clone(), name);
                self.held.remove(&id);
                sent.push(id);
            }
            for resource in response.resources {
                needed.extend(needs(&kind, &resource)?);
                sent.push((kind.clone(), resource.name.clone()));
                self.held.insert((kind.clone(), resource.name.clone()), resource);
            }
            needed.retain(|id| self.asked.insert(id.clone()));
            for kind in KINDS {
                let names: Vec<_> = needed.iter().filter(|id| id.0 == kind).map(|id| id.1.clone()).collect();
                if !names.is_empty() {
                    self.requests.send(DeltaDiscoveryRequest { resource_names_subscribe: names, ..request(kind) })?;
                }
            }
            self.requests.send(DeltaDiscoveryRequest { response_nonce: response.nonce, ..request(&kind) })?;
        }
        Ok(sent)
    }
}

/// A resource's encoded message.
pub fn body(resource: &Resource) -> &[u8] {
    resource.resource.as_ref().map_or(&[], |any| &any.value)
}

pub fn describe((kind, name): &Id) -> String {
    format!("{} {name}", kind.rsplit('.').next().unwrap_or_default())
}

fn request(kind: &str) -> DeltaDiscoveryRequest {
    DeltaDiscoveryRequest { type_url: kind.into(), ..DeltaDiscoveryRequest::default() }
}

fn needs(kind: &str, resource: &Resource) -> Result<Vec<Id>> {
    let mut needs = Vec::new();
    if kind == CLUSTERS {
        needs.push((ENDPOINTS.into(), resource.name.clone()));
    } else if kind == LISTENERS {
        for filter in Listener::decode(body(resource))?.filter_chains.into_iter().flat_map(|chain| chain.filters) {
            match filter.config_type {
                Some(ConfigType::ConfigDiscovery(_)) => needs.push((FILTERS.into(), filter.name)),
                Some(ConfigType::TypedConfig(any)) if any.type_url.ends_with(".HttpConnectionManager") => {
                    if let Some(RouteSpecifier::Rds(rds)) = HttpConnectionManager::decode(&*any.value)?.route_specifier
                    {
                        needs.push((ROUTES.into(), rds.route_config_name));
                    }
                }
                _ => {}
            }
        }
    }
    Ok(needs)
}
