//! The HTTP endpoints that the kubelet probes, and the sockets that servers listen on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// Listens on `port` in both IP families, or in IPv4 alone on a machine without IPv6.
pub fn listen(port: u16) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(1024)?;
        TcpListener::from_std(socket.into())
    };
    bind((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|_| bind((Ipv4Addr::UNSPECIFIED, port).into()))
}

/// Answers `/healthz`, and `/readyz` with the reason that `ready` gives for not being ready, if any.
pub async fn serve<F>(listener: TcpListener, ready: F) -> io::Result<()>
where
    F: Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
{
    axum::serve(listener, routes(ready)).await
}

/// The paths that [`serve`] answers, for a program that has further ones.
pub fn routes<F>(ready: F) -> Router
where
    F: Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
{
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", state(ready))
}

/// Answers a GET with 200, or with 503 and the reason that `holds` gives.
pub fn state<F>(holds: F) -> MethodRouter
where
    F: Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
{
    get(move || {
        let answer = holds().map(|()| "ok\n").map_err(|reason| (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"));
        std::future::ready(answer)
    })
}
