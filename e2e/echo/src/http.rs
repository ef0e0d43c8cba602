//! Describes any HTTP request in JSON. A few paths under `/-/` control the pod instead.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{ConnectInfo, Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, UPGRADE};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio::net::{TcpListener, lookup_host};

use crate::hold::Hold;
use crate::identity::{Identity, unmapped};
use crate::streams;

const MAX_BODY: usize = 64 << 20;

struct Server {
    identity: Arc<Identity>,
    ready: AtomicBool,
    hold: Hold,
}

pub async fn serve(port: u16, identity: Arc<Identity>) -> io::Result<()> {
    let set_ready = |ready| post(async move |server: State<Arc<Server>>| server.ready.store(ready, Ordering::Relaxed));
    let router = Router::new()
        .route("/-/ready", get(readiness))
        .route("/-/ready/on", set_ready(true))
        .route("/-/ready/off", set_ready(false))
        .route("/-/resolve/{name}", get(resolve))
        .route("/-/held", get(async |server: State<Arc<Server>>| server.hold.waiting().to_string()))
        .route("/-/release", post(async |server: State<Arc<Server>>| server.hold.release()))
        .fallback(answer)
        .with_state(Arc::new(Server { identity, ready: AtomicBool::new(true), hold: Hold::default() }));
    let listener =
        TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await?.tap_io(|stream| drop(stream.set_nodelay(true)));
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

async fn answer(
    server: State<Arc<Server>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> impl IntoResponse {
    let headers = request.headers().clone();
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(limit) = header("x-echo-hold") {
        server.hold.wait(limit).await;
    }
    if let Some(line) = header("x-echo-log") {
        println!("{line}");
    }
    let response = if let Some(protocol) = headers.get(UPGRADE) {
        streams::upgrade(request, protocol.clone())
    } else if header("content-type").is_some_and(|kind| kind.starts_with("application/grpc")) {
        streams::grpc(request)
    } else {
        let status = header("x-echo-status").map_or(Ok(StatusCode::OK), str::parse);
        (status.unwrap_or(StatusCode::BAD_REQUEST), describe(&server, peer, request).await).into_response()
    };
    ([("x-echo-name", server.identity.name.clone())], response)
}

async fn describe(server: &Server, peer: SocketAddr, request: Request) -> impl IntoResponse + use<> {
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
        "version": format!("{:?}", request.version),
        "host": request.uri.authority().map(|host| host.as_str()).or(headers.get("host").map(String::as_str)),
        "method": request.method.as_str(),
        "path": request.uri.path(),
        "query": request.uri.query(),
        "headers": headers,
        "bodyBytes": to_bytes(body, MAX_BODY).await.ok().map(|body| body.len()),
    });
    ([(CONTENT_TYPE, "application/json")], format!("{answer}\n"))
}
