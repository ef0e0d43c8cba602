//! Opens the TCP connection of a download, and only to an address that may be dialled.

use std::net::SocketAddr;
use std::time::Duration;

use fairlead_pki::dial::egress;
use fairlead_translation::engine::{Request, Server};
use futures::future::select_ok;
use rand::seq::SliceRandom;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;

use super::Client;

/// How long one address is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const FORBIDDEN: &str = "it leads only to a loopback, link-local, metadata or API server address";

impl Client {
    /// Connects to the request's server. The address that is judged is the one that is dialled, except behind a proxy,
    /// which resolves names itself.
    pub(super) async fn connect(&self, request: &Request) -> Result<TcpStream, String> {
        let is_allowed = |address: &SocketAddr| (self.may_dial)(address.ip()) && !request.is_api_server(*address);
        let mut addresses = match &request.server {
            Server::Endpoints(endpoints) => {
                // A pod that is ready but broken must not get every attempt.
                let mut endpoints = endpoints.clone();
                endpoints.shuffle(&mut rand::rng());
                endpoints
            }
            Server::Outside(host, port) if egress::is_proxied(&self.proxies, host, *port) => {
                if host.parse().is_ok_and(|ip| !is_allowed(&SocketAddr::new(ip, *port))) {
                    return Err(FORBIDDEN.into());
                }
                let connected = egress::connect_by(&self.proxies, host, *port).await;
                return connected.map_err(|cause| format!("the connection failed {cause}"));
            }
            Server::Outside(host, port) => {
                let found = lookup_host((&**host, *port)).await;
                found.map_err(|cause| format!("the name {host} cannot be resolved: {cause}"))?.collect()
            }
        };
        addresses.retain(is_allowed);
        if addresses.is_empty() {
            return Err(FORBIDDEN.into());
        }
        let attempts = (0..).zip(addresses).take(MAX_ADDRESSES).map(|(place, address)| {
            Box::pin(async move {
                sleep(HEAD_START * place).await;
                TcpStream::connect(address).await
            })
        });
        let (stream, _) = select_ok(attempts).await.map_err(|cause| format!("the connection failed: {cause}"))?;
        Ok(stream)
    }
}
