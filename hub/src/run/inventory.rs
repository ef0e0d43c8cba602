//! Says what the Envoys of this replica hold, for `kubectl fairlead proxy config`.
//!
//! That covers every tenant, so it listens on the pod's loopback address alone. The way in is a port-forward, which the
//! API server authorises and records.

use std::net::Ipv4Addr;

use anyhow::Context;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use fairlead_proto::inventory::INVENTORY_PORT;
use fairlead_runtime::Key;
use tokio::net::TcpListener;

use crate::serve::XdsCaches;

pub async fn serve(xds_caches: XdsCaches) -> anyhow::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, INVENTORY_PORT)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {INVENTORY_PORT}"))?;
    let routes = Router::new().route("/proxies/{namespace}/{name}", get(inventories)).with_state(xds_caches);
    axum::serve(listener, routes).await.context("cannot serve inventories")
}

async fn inventories(
    State(xds_caches): State<XdsCaches>,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<String, StatusCode> {
    let xds_cache = xds_caches.get(&Key::new(namespace, name)).map(|xds_cache| xds_cache.clone());
    let describe =
        move || serde_json::to_string(&xds_cache.map(|xds_cache| xds_cache.inventories()).unwrap_or_default());
    tokio::task::spawn_blocking(describe).await.ok().and_then(Result::ok).ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}
