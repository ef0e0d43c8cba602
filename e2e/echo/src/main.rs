//! The backend that the lab's tests talk to. Every port serves both IP families.
//!
//! | port | protocol | answers with |
//! | --- | --- | --- |
//! | 8080 | HTTP/1.1, h2c | the request, as JSON; or an echo of an upgraded connection or a gRPC call |
//! | 9000 | TCP, UDP | the bytes that it got |
//! | 9001 | TCP, UDP | `<name> <pod> <node> <peer>` for each line or datagram |
//! | 9002 | TCP | the PROXY protocol version and source address, or `none` |
//! | 9003 | TCP | the line of 9001 at once, and the number of bytes that it got once the client has closed its half |
//!
//! `fairlead-echo pause` only waits, which is all that a pod's sandbox has to do. `fairlead-echo cat` copies its input
//! to its output. A request's header `x-echo-log` is written to the pod's log.

mod hold;
mod http;
mod identity;
mod proxy_protocol;
mod sockets;
mod streams;

use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use tokio::signal::unix::{SignalKind, signal};

use crate::identity::Identity;

/// Long enough for every node to stop sending new connections to a terminating pod.
const LINGER: Duration = Duration::from_secs(5);

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    if env::args().nth(1).as_deref() == Some("pause") {
        terminate.recv().await;
        return Ok(());
    }
    if env::args().nth(1).as_deref() == Some("cat") {
        return io::copy(&mut io::stdin(), &mut io::stdout()).map(drop);
    }
    let stop = async {
        terminate.recv().await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        result = serve(Arc::new(Identity::from_env())) => result,
        () = stop => Ok(()),
    }
}

async fn serve(identity: Arc<Identity>) -> io::Result<()> {
    tokio::try_join!(
        sockets::serve_tcp(9000, |stream, _| sockets::echo(stream)),
        sockets::serve_udp(9000, |datagram, _| datagram.to_vec()),
        sockets::serve_tcp(9001, |stream, peer| sockets::answer_lines(stream, identity.line(peer))),
        sockets::serve_udp(9001, |_, peer| identity.line(peer).into_bytes()),
        sockets::serve_tcp(9002, |stream, _| proxy_protocol::report(stream)),
        sockets::serve_tcp(9003, |stream, peer| sockets::greet_and_count(stream, identity.line(peer))),
        http::serve(8080, identity.clone()),
    )?;
    Ok(())
}
