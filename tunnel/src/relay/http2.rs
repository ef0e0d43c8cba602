//! One of Envoy's HTTP/2 streams, as an end of a [pipe](crate::pipe).

use std::future::poll_fn;
use std::io;

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream};
use tokio::time::timeout;

use crate::pipe::{LINGER, Sink, Source};

/// What waits in a stream for its turn on Envoy's connection.
pub const SEND_BUFFER: usize = 64 * 1024;

/// The bytes that Envoy sends.
pub struct FromEnvoy {
    stream: RecvStream,
    /// What the caller has taken, and Envoy has no credit for yet.
    taken: usize,
}

impl FromEnvoy {
    pub fn new(stream: RecvStream) -> Self {
        Self { stream, taken: 0 }
    }

    /// Waits until Envoy has ended its half too. Dropping the stream earlier would reset it, and Envoy would then drop
    /// what a slow client has yet to read.
    pub async fn ended(mut self) {
        while let Ok(Some(_)) = (&mut self).recv().await {}
    }
}

impl Source for &mut FromEnvoy {
    async fn recv(&mut self) -> io::Result<Option<Bytes>> {
        if self.taken > 0 {
            self.stream.flow_control().release_capacity(std::mem::take(&mut self.taken)).map_err(io::Error::other)?;
        }
        let bytes = self.stream.data().await.transpose().map_err(io::Error::other)?;
        self.taken = bytes.as_ref().map_or(0, Bytes::len);
        Ok(bytes)
    }
}

/// The bytes that go to Envoy.
pub struct ToEnvoy(pub SendStream<Bytes>);

impl ToEnvoy {
    /// Waits until `wanted` bytes may be queued, and returns how many may.
    async fn room(&mut self, wanted: usize) -> io::Result<usize> {
        while self.0.capacity() < wanted {
            let granted = poll_fn(|cx| self.0.poll_capacity(cx)).await;
            granted.ok_or(io::ErrorKind::ConnectionReset)?.map_err(io::Error::other)?;
        }
        Ok(self.0.capacity())
    }

    /// Resets the stream. A reset drops the bytes that still wait here, so those get some time to leave.
    pub async fn abort(mut self, from: FromEnvoy) {
        self.0.reserve_capacity(SEND_BUFFER);
        match timeout(LINGER, self.room(SEND_BUFFER)).await {
            // This half has ended, perhaps after a whole answer. Nothing says when that has left but Envoy's own end.
            Ok(Err(_)) => drop(timeout(LINGER, from.ended()).await),
            Ok(Ok(_)) | Err(_) => self.0.send_reset(Reason::CONNECT_ERROR),
        }
    }
}

impl Sink for &mut ToEnvoy {
    async fn send(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            self.0.reserve_capacity(bytes.len());
            let room = self.room(1).await?;
            self.0.send_data(bytes.split_to(room.min(bytes.len())), false).map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn finish(&mut self) -> io::Result<()> {
        self.0.send_data(Bytes::new(), true).map_err(io::Error::other)
    }

    async fn gone(&mut self) {
        poll_fn(|cx| self.0.poll_reset(cx)).await.ok();
    }
}
