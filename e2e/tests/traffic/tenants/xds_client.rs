//! Asks the hub for resources as an Envoy does. It declares only the fields of delta xDS that the tests use.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use fairlead_e2e::{Controller, PATIENCE, ScratchTenant, eventually, guard, lab};
use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use tokio_stream::StreamExt;
use tonic::Request;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

pub const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
const METHOD: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";

#[derive(prost::Message)]
struct DeltaRequest {
    #[prost(message, tag = "1")]
    node: Option<Node>,
    #[prost(string, tag = "2")]
    type_url: String,
    #[prost(string, repeated, tag = "3")]
    subscribe: Vec<String>,
}

#[derive(prost::Message)]
struct Node {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    cluster: String,
}

#[derive(prost::Message)]
struct DeltaResponse {
    #[prost(message, repeated, tag = "2")]
    resources: Vec<Resource>,
}

#[derive(prost::Message)]
pub struct Resource {
    /// An encoded `Any`.
    #[prost(bytes, tag = "2")]
    pub body: Vec<u8>,
    #[prost(string, tag = "3")]
    pub name: String,
}

/// Who asks.
#[derive(Clone)]
pub struct XdsClient {
    /// The Proxy that it claims to be part of, as `namespace/name`.
    pub proxy: String,
    /// The hub's port that it dials.
    pub port: u16,
    pub authorities: String,
    /// Its key and certificate.
    pub identity: Option<(Key, String)>,
}

impl XdsClient {
    /// With the credentials that the Envoys of a tenant's Proxy `default` mount.
    pub fn of(tenant: &ScratchTenant) -> Self {
        let file = |key| eventually("the Proxy has credentials", PATIENCE, || tenant.secret("envoy-default", key));
        Self {
            proxy: format!("{}/default", tenant.namespace()),
            port: 8444,
            authorities: file("ca.crt"),
            identity: Some((Key::from_pem(&file("tls.key")).unwrap(), file("tls.crt"))),
        }
    }

    /// The first answer to a subscription. With no names, it is to all resources of the type.
    pub fn fetch(&self, type_url: &str, names: &[String]) -> Result<Vec<Resource>> {
        let hub = Controller::HUB.pods()?.pop().context("the hub has no pod")?;
        let address: IpAddr = hub["status"]["podIP"].as_str().context("the hub has no address")?.parse()?;
        let node = Node { id: "scripted".into(), cluster: self.proxy.clone() };
        let request = DeltaRequest { node: Some(node), type_url: type_url.into(), subscribe: names.into() };
        // No NetworkPolicy keeps out a pod's own node. The runtime's sockets have to be there too.
        lab::on_host(hub["spec"]["nodeName"].as_str().context("the hub has no node")?, || {
            guard::permit(address);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { tokio::time::timeout(PATIENCE, self.exchange(address, request)).await? })
        })
    }

    async fn exchange(&self, address: IpAddr, request: DeltaRequest) -> Result<Vec<Resource>> {
        let identity = self.identity.as_ref().map(|(key, certificate)| (key, certificate.as_str()));
        let channel =
            dial::channel(&SocketAddr::new(address, self.port).to_string(), &self.authorities, identity).await?;
        let mut client = Grpc::new(channel);
        client.ready().await?;
        let requests = Request::new(tokio_stream::once(request).chain(tokio_stream::pending()));
        let codec = ProstCodec::<DeltaRequest, DeltaResponse>::default();
        let mut responses = client.streaming(requests, METHOD.parse()?, codec).await?.into_inner();
        Ok(responses.message().await?.context("the stream ended with no answer")?.resources)
    }
}
