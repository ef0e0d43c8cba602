//! Describes any HTTP request in JSON. A few paths under `/-/` control the pod instead.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::to_bytes,
    extract::{ConnectInfo, Path, Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::{get, post},
};
use serde_json::json;
use tokio::net::{TcpListener, lookup_host};

use crate::identity::{Identity, unmapped};

const MAX_BODY: usize = 64 << 20;

struct Server {
    identity: Arc<Identity>,
    ready: AtomicBool,
}

pub async fn serve(port: u16, identity: Arc<Identity>) -> io::Result<()> {
    let set_ready = |ready| post(async move |server: State<Arc<Server>>| server.ready.store(ready, Ordering::Relaxed));
    let router = Router::new()
        .route("/-/ready", get(readiness))
        .route("/-/ready/on", set_ready(true))
        .route("/-/ready/off", set_ready(false))
        .route("/-/resolve/{name}", get(resolve))
        .fallback(describe)
        .with_state(Arc::new(Server { identity, ready: AtomicBool::new(true) }));
    let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await?;
    axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await
}

async fn readiness(server: State<Arc<Server>>) -> StatusCode {
    if server.ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// The addresses that the pod's resolver gives for a name, one a line.
async fn resolve(Path(name): Path<String>) -> Result<String, (StatusCode, String)> {
    let found = lookup_host((name, 0)).await.map_err(|error| (StatusCode::NOT_FOUND, error.to_string()))?;
    Ok(found.map(|address| format!("{}\n", address.ip())).collect())
}

async fn describe(
    server: State<Arc<Server>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> impl IntoResponse {
    let (request, body) = request.into_parts();
    let mut headers = BTreeMap::new();
    for name in request.headers.keys() {
        let values = request.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        headers.insert(name.as_str(), values.collect::<Vec<_>>().join(", "));
    }
    let answer = json!({
        "name": server.identity.name,
        "pod": server.identity.pod,
        "node": server.identity.node,
        "peer": unmapped(peer).to_string(),
        "method": request.method.as_str(),
        "path": request.uri.path(),
        "query": request.uri.query(),
        "headers": headers,
        "bodyBytes": to_bytes(body, MAX_BODY).await.ok().map(|body| body.len()),
    });
    ([(CONTENT_TYPE, "application/json")], format!("{answer}\n"))
}
