//! The UDP sessions of an import. Each address that sends has a stream of its own, until it falls idle.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::Port;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::connector::{Connector, capsule};
use crate::mux::Stream;

const IDLE: Duration = Duration::from_secs(60);
/// The most sessions on one socket. Envoy takes no more on one port.
const SESSIONS: usize = 14_000;
/// What waits for its stream in one session, and in all sessions of a socket. Further datagrams are dropped.
const WAITING_DATAGRAMS: usize = 256;
const WAITING_BYTES: usize = 32 << 20;
/// How long a session that has been refused drops its datagrams, so that each does not cost a handshake.
const REST: Duration = Duration::from_millis(500);

/// A capsule, and its room among the [`WAITING_BYTES`].
type Waiting = (Vec<u8>, OwnedSemaphorePermit);

impl Connector {
    /// Hands each datagram to its session, for ever. Once the connector has handed over, it starts no more sessions.
    pub(super) async fn receive_sessions(self: Arc<Self>, port: Port, socket: UdpSocket) {
        let (socket, room) = (Arc::new(socket), Arc::new(Semaphore::new(WAITING_BYTES)));
        let (mut sessions, mut tasks) = (HashMap::<SocketAddr, mpsc::Sender<Waiting>>::new(), JoinSet::new());
        loop {
            tokio::select! {
                Some(Ok(client)) = tasks.join_next() => {
                    if sessions.get(&client).is_some_and(mpsc::Sender::is_closed) {
                        sessions.remove(&client);
                    }
                }
                received = receive(&socket) => {
                    let Ok((capsule, client)) = received else { continue };
                    let has_room = sessions.len() < SESSIONS && !self.handed_over.is_cancelled();
                    if has_room && sessions.get(&client).is_none_or(mpsc::Sender::is_closed) {
                        let (session, waiting) = mpsc::channel(WAITING_DATAGRAMS);
                        sessions.insert(client, session);
                        tasks.spawn(self.clone().carry_session(port, socket.clone(), client, waiting));
                    }
                    let taken = room.clone().try_acquire_many_owned(capsule.len().try_into().unwrap_or(u32::MAX));
                    if let Some((session, taken)) = sessions.get(&client).zip(taken.ok()) {
                        session.try_send((capsule, taken)).ok();
                    }
                }
            }
        }
    }

    /// Carries one session until it is idle or its stream ends, and returns its client.
    async fn carry_session(
        self: Arc<Self>,
        port: Port,
        socket: Arc<UdpSocket>,
        client: SocketAddr,
        waiting: mpsc::Receiver<Waiting>,
    ) -> SocketAddr {
        let Some(stream) = Box::pin(self.open_import(port)).await else {
            sleep(REST).await;
            return client;
        };
        let used_at = Mutex::new(Instant::now());
        tokio::select! {
            _ = send(waiting, &stream, &used_at) => {}
            _ = reply(&stream, &socket, client, &used_at) => {}
            () = idle(&used_at) => {}
        }
        client
    }
}

/// The next datagram as a capsule, with its sender. The buffer lasts for one datagram, so that an idle port holds none.
async fn receive(socket: &UdpSocket) -> io::Result<(Vec<u8>, SocketAddr)> {
    // Readiness alone never yields, and a flood must not keep the sessions from running.
    tokio::task::consume_budget().await;
    socket.ready(Interest::READABLE).await?;
    let mut datagram = Vec::with_capacity(capsule::DATAGRAM_BYTES);
    let (_, client) = socket.try_recv_buf_from(&mut datagram)?;
    Ok((capsule::encode(&datagram), client))
}

async fn send(mut waiting: mpsc::Receiver<Waiting>, stream: &Stream, used_at: &Mutex<Instant>) -> io::Result<()> {
    while let Some((capsule, _room)) = waiting.recv().await {
        *used_at.lock() = Instant::now();
        stream.send(&capsule).await?;
    }
    Ok(())
}

async fn reply(stream: &Stream, socket: &UdpSocket, client: SocketAddr, used_at: &Mutex<Instant>) -> io::Result<()> {
    let mut capsules = capsule::Decoder::default();
    while let Some(bytes) = stream.recv().await? {
        *used_at.lock() = Instant::now();
        capsules.push(&bytes);
        while let Some(datagram) = capsules.next_datagram().map_err(io::Error::other)? {
            socket.send_to(datagram, client).await.ok();
        }
    }
    Ok(())
}

async fn idle(used_at: &Mutex<Instant>) {
    loop {
        let due = *used_at.lock() + IDLE;
        if due <= Instant::now() {
            return;
        }
        sleep_until(due).await;
    }
}
