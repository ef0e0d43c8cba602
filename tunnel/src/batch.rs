//! Lets a connection that many streams share write their frames together.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

/// Room for all that one stream may have waiting, with its frames' headers.
const BATCH_BYTES: usize = 80 * 1024;

/// Runs a connection's `future`, but each time only after the thread's other ready tasks.
///
/// Tokio runs a woken task next. So the first stream with a frame would have it written alone, and a write costs more
/// than all else that a short request needs here.
pub async fn after_other_tasks<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut has_yielded) = (pin!(future), false);
    poll_fn(|cx| {
        if std::mem::take(&mut has_yielded) {
            return future.as_mut().poll(cx);
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// A connection that puts off each flush until its task's next read, and wakes the task for that.
///
/// The `h2` crate flushes after each frame of 16 KiB, and it reads whenever it is woken.
pub struct DeferredFlush<T> {
    inner: BufWriter<T>,
    /// Whether bytes have come since the task was last woken. A task that woke itself for a full socket would spin.
    has_new_bytes: bool,
}

impl<T: AsyncWrite> DeferredFlush<T> {
    pub fn new(inner: T) -> Self {
        Self { inner: BufWriter::with_capacity(BATCH_BYTES, inner), has_new_bytes: false }
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for DeferredFlush<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let Poll::Ready(Err(cause)) = Pin::new(&mut self.inner).poll_flush(cx) {
            return Poll::Ready(Err(cause));
        }
        Pin::new(&mut self.inner).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for DeferredFlush<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.has_new_bytes = true;
        Pin::new(&mut self.inner).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.has_new_bytes) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[tokio::test]
    async fn flushed_bytes_leave_with_the_next_read_also_through_a_full_socket() {
        let (near, mut far) = tokio::io::duplex(4);
        let (mut near, mut received) = (DeferredFlush::new(near), [0; 6]);
        for frame in [b"one", b"two"] {
            near.write_all(frame).await.and(near.flush().await).unwrap();
        }
        assert!(far.read_u8().now_or_never().is_none());
        let answer = async { far.read_exact(&mut received).await.and(far.write_u8(7).await) };
        assert_eq!(tokio::try_join!(near.read_u8(), answer).unwrap().0, 7);
        assert_eq!(&received, b"onetwo");
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn the_frames_of_all_ready_streams_are_taken_at_once() {
        let (frames, mut unwritten) = unbounded_channel();
        let connection = tokio::spawn(after_other_tasks(async move {
            for stream in 0..8 {
                let frames = frames.clone();
                tokio::spawn(async move { frames.send(stream) });
            }
            unwritten.recv_many(&mut Vec::new(), usize::MAX).await
        }));
        assert_eq!(connection.await.unwrap(), 8);
    }
}
