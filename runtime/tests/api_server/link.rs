//! A path to the API server that a test can cut.

use kube::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::server::Server;

/// Relays TCP to the API server. While it is cut, it closes every connection, old or new.
pub struct Link {
    pub client: Client,
    cut: watch::Sender<bool>,
}

impl Link {
    pub async fn to(server: &Server) -> Self {
        let (listener, target) = (TcpListener::bind((server.address.ip(), 0)).await.unwrap(), server.address);
        let (client, (cut, state)) = (server.client_via(listener.local_addr().unwrap()), watch::channel(false));
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut state = state.clone();
                tokio::spawn(async move {
                    let relay = async {
                        tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await
                    };
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|cut| *cut) => {}
                        _ = relay => {}
                    }
                });
            }
        });
        Self { client, cut }
    }

    pub fn cut(&self) {
        self.cut.send_replace(true);
    }

    pub fn mend(&self) {
        self.cut.send_replace(false);
    }
}
