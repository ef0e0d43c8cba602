//! Copies bytes both ways between two ends, and keeps a half-close apart from a failure.

use std::future::{pending, poll_fn};
use std::io;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;
use tokio_util::io::poll_read_buf;

use crate::mux::{MAX_DATA, Stream};

/// How long an end that takes no more bytes has to deliver those that it has already sent.
pub const LINGER: Duration = Duration::from_secs(10);

/// The half of an end that bytes come from.
pub trait Source {
    /// The next bytes, or `None` after a half-close. The end may send more once the caller asks again.
    fn recv(&mut self) -> impl Future<Output = io::Result<Option<Bytes>>> + Send;
}

/// The half of an end that bytes go to.
pub trait Sink {
    /// Sends all of `bytes`, and waits while the end has no room.
    fn send(&mut self, bytes: Bytes) -> impl Future<Output = io::Result<()>> + Send;

    /// Says that no more bytes will come.
    fn finish(&mut self) -> impl Future<Output = io::Result<()>> + Send;

    /// Returns once the end has gone, if it can tell without being sent to.
    fn gone(&mut self) -> impl Future<Output = ()> + Send {
        pending()
    }
}

/// One end has failed, so the caller must reset the other.
#[derive(Debug)]
pub struct Aborted;

/// The end of a [`copy`] that has failed.
pub enum Failure {
    Source,
    Sink,
}

/// Copies until both ends have half-closed, or one has failed.
pub async fn join(one: (impl Source, impl Sink), other: (impl Source, impl Sink)) -> Result<(), Aborted> {
    let (mut there, mut back) = (pin!(copy(one.0, other.1)), pin!(copy(other.0, one.1)));
    tokio::select! {
        first = &mut there => conclude(first, back).await,
        first = &mut back => conclude(first, there).await,
    }
}

async fn conclude(first: Result<(), Failure>, rest: impl Future<Output = Result<(), Failure>>) -> Result<(), Aborted> {
    match first {
        Ok(()) => rest.await.map_err(|_| Aborted),
        Err(Failure::Source) => Err(Aborted),
        // A server may answer and close without having read the whole request.
        Err(Failure::Sink) => {
            timeout(LINGER, rest).await.ok();
            Err(Aborted)
        }
    }
}

/// Copies one way, until the source has half-closed or either end has failed.
pub async fn copy(mut source: impl Source, mut sink: impl Sink) -> Result<(), Failure> {
    loop {
        let received = tokio::select! {
            biased;
            received = source.recv() => received.map_err(|_| Failure::Source)?,
            () = sink.gone() => return Err(Failure::Sink),
        };
        match received {
            Some(bytes) => sink.send(bytes).await.map_err(|_| Failure::Sink)?,
            None => return sink.finish().await.map_err(|_| Failure::Sink),
        }
    }
}

impl Source for &Stream {
    fn recv(&mut self) -> impl Future<Output = io::Result<Option<Bytes>>> + Send {
        Stream::recv(self)
    }
}

impl Sink for &Stream {
    async fn send(&mut self, bytes: Bytes) -> io::Result<()> {
        Stream::send(self, &bytes).await
    }

    async fn finish(&mut self) -> io::Result<()> {
        Stream::finish(self)
    }

    fn gone(&mut self) -> impl Future<Output = ()> + Send {
        self.reset()
    }
}

/// Half of a socket, as a [`Source`] or a [`Sink`].
pub struct Io<T>(pub T);

impl<T: AsyncRead + Unpin + Send> Source for Io<T> {
    fn recv(&mut self) -> impl Future<Output = io::Result<Option<Bytes>>> + Send {
        // The buffer lasts for one attempt, so that an idle stream holds none.
        poll_fn(|cx| {
            let mut buffer = Vec::with_capacity(MAX_DATA);
            let count = ready!(poll_read_buf(Pin::new(&mut self.0), cx, &mut buffer))?;
            Poll::Ready(Ok((count > 0).then(|| buffer.into())))
        })
    }
}

impl<T: AsyncWrite + Unpin + Send> Sink for Io<T> {
    async fn send(&mut self, bytes: Bytes) -> io::Result<()> {
        self.0.write_all(&bytes).await?;
        // TLS keeps what the socket has no room for.
        self.0.flush().await
    }

    fn finish(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.0.shutdown()
    }
}

/// A stream as a socket, for a short exchange by a library that needs one. The stream ends soon after the socket.
pub fn into_io(stream: Stream) -> DuplexStream {
    const LIFETIME: Duration = Duration::from_secs(10);
    let (outer, inner) = tokio::io::duplex(MAX_DATA);
    let (read, write) = tokio::io::split(inner);
    tokio::spawn(async move { drop(timeout(LIFETIME, join((&stream, &stream), (Io(read), Io(write)))).await) });
    outer
}
