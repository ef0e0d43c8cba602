//! The connections to an import, each on a stream of its own.

use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::Port;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::connector::Connector;
use crate::pipe::{self, Io};
use crate::socket;

const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

impl Connector {
    /// Accepts connections until the connector has handed over.
    pub(super) async fn accept_connections(self: Arc<Self>, port: Port, listener: TcpListener) {
        while let Some(accepted) = self.handed_over.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((tcp, _)) => drop(tokio::spawn(self.clone().carry_connection(port, tcp))),
                Err(cause) => {
                    tracing::warn!("cannot accept a connection on port {port}: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn carry_connection(self: Arc<Self>, port: Port, tcp: TcpStream) {
        let Ok(mut tcp) = socket::single(tcp) else { return };
        if let Some(stream) = Box::pin(self.open_import(port)).await {
            let (read, write) = tcp.split();
            if pipe::join((&stream, &stream), (Io(read), Io(write))).await.is_ok() {
                return;
            }
        }
        // The client must not take what it has read for the whole answer.
        SockRef::from(&tcp).set_linger(Some(Duration::ZERO)).ok();
    }
}
