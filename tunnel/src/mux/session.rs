//! Runs a tunnel's [`State`] over a connection, and lets tasks wait on its streams.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fairlead_proto::stream_attempt::Outcome;
use parking_lot::Mutex;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::frame::Frame;
use super::state::{Event, Side, State};
use crate::batch::after_other_tasks;
use crate::messages::{Notice, Open};

/// Each end sends something this often, which also keeps the tunnel in the tables of NAT devices.
const HEARTBEAT: Duration = Duration::from_millis(750);
/// A tunnel that has been silent for this long gets no new streams, and its connector dials another.
pub const SILENCE: Duration = Duration::from_millis(2_500);
/// A tunnel that has been silent for this long loses its pooled streams, so that no new request waits on them.
const POOLED_SILENCE: Duration = Duration::from_millis(3_250);
/// A tunnel that has been silent for this long is closed. Until then its other streams survive a network that recovers.
const DEATH: Duration = Duration::from_secs(20);
/// The streams' bytes that wait to be written. Streams take turns at this room, so a busy one delays others little.
const UNWRITTEN_DATA: usize = 256 * 1024;
const READ_BYTES: usize = 16 * 1024;
/// After reading so much, a tunnel lets other tenants' tunnels have the thread.
const TURN_BYTES: usize = 256 * 1024;

/// One end of a tunnel. Clones share it.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Wakes the writer.
    has_unwritten: Notify,
    room: Semaphore,
    heard_at: Mutex<Instant>,
    notice: watch::Sender<Option<Notice>>,
    closed: CancellationToken,
}

/// One stream of a tunnel. One task at a time may wait on it. Dropping it resets it, unless both ends have finished.
pub struct Stream {
    session: Session,
    id: u32,
}

impl Session {
    pub fn new(side: Side, budget: Arc<Budget>) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State::new(side, budget)),
            has_unwritten: Notify::new(),
            room: Semaphore::new(UNWRITTEN_DATA),
            heard_at: Mutex::new(Instant::now()),
            notice: watch::Sender::new(None),
            closed: CancellationToken::new(),
        }))
    }

    /// Carries the session over `connection`, and returns why it has ended. `opened` gets each stream that the peer
    /// opens, and must not wait.
    pub async fn run(self, connection: impl AsyncRead + AsyncWrite, opened: impl Fn(Open, Stream)) -> io::Error {
        struct CloseOnDrop<'a>(&'a Session);
        impl Drop for CloseOnDrop<'_> {
            fn drop(&mut self) {
                self.0.close();
            }
        }
        let _close = CloseOnDrop(&self);
        let (read, write) = tokio::io::split(connection);
        let carried = async {
            tokio::select! {
                biased;
                outcome = self.write(write) => outcome,
                outcome = self.read(read, opened) => outcome,
                outcome = self.keep_alive() => outcome,
                () = self.closed() => Ok(()),
            }
        };
        let outcome = after_other_tasks(carried).await;
        outcome.err().unwrap_or_else(|| io::Error::other("this end has closed the tunnel"))
    }

    async fn read(&self, read: impl AsyncRead, opened: impl Fn(Open, Stream)) -> io::Result<()> {
        let (mut read, mut buffer, mut events) = (std::pin::pin!(read), Vec::new(), Vec::new());
        let mut in_turn = 0;
        loop {
            if in_turn >= TURN_BYTES {
                in_turn = 0;
                tokio::task::yield_now().await;
            }
            buffer.reserve(READ_BYTES);
            in_turn += match read.read_buf(&mut buffer).await? {
                0 => return Err(io::Error::other("the other end has closed the tunnel")),
                bytes => bytes,
            };
            *self.0.heard_at.lock() = Instant::now();
            let mut rest = &buffer[..];
            let received = self.with(|state| state.receive(&mut rest, &mut events));
            buffer.drain(..buffer.len() - rest.len());
            for event in events.drain(..) {
                match event {
                    Event::Opened(id, open) => opened(open, Stream { session: self.clone(), id }),
                    Event::Notice(notice) => drop(self.0.notice.send_replace(Some(notice))),
                }
            }
            received.map_err(io::Error::other)?;
        }
    }

    async fn write(&self, write: impl AsyncWrite) -> io::Result<()> {
        let (mut write, mut frames) = (std::pin::pin!(write), Vec::new());
        loop {
            self.0.has_unwritten.notified().await;
            let data = {
                let state = &mut *self.0.state.lock();
                std::mem::swap(&mut state.unwritten, &mut frames);
                std::mem::take(&mut state.unwritten_data)
            };
            write.write_all(&frames).await?;
            write.flush().await?;
            self.0.room.add_permits(data);
            frames.clear();
            // A tunnel that carries only heartbeats gives its memory back.
            if data == 0 && self.streams() == 0 {
                frames.shrink_to_fit();
            }
        }
    }

    async fn keep_alive(&self) -> io::Result<()> {
        while self.silent_for() < DEATH {
            sleep(HEARTBEAT).await;
            if self.silent_for() >= POOLED_SILENCE {
                self.with(State::reset_pooled);
            }
            self.with(|state| Frame::Heartbeat.encode(0, &mut state.unwritten));
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("the other end has been silent for {DEATH:?}")))
    }

    /// Changes the state, and wakes the writer if that has added frames.
    fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let was_empty = state.unwritten.is_empty();
        let outcome = change(&mut state);
        if was_empty && !state.unwritten.is_empty() {
            self.0.has_unwritten.notify_one();
        }
        outcome
    }

    /// Opens a stream, and waits for the peer's answer. A tunnel that ends meanwhile gives [`Outcome::NoTunnel`].
    pub async fn open(&self, open: &Open) -> Result<Stream, Outcome> {
        let stream = Stream { id: self.with(|state| state.open(open))?, session: self.clone() };
        poll_fn(|cx| self.with(|state| state.poll_answer(stream.id, cx.waker()))).await.map(|()| stream)
    }

    /// Like [`open`](Self::open), but gives [`Outcome::NoTunnel`] as soon as the tunnel falls silent.
    pub async fn open_unless_silent(&self, open: &Open) -> Result<Stream, Outcome> {
        tokio::select! {
            biased;
            answer = self.open(open) => answer,
            () = self.silent() => Err(Outcome::NoTunnel),
        }
    }

    /// Tells the peer of this end's state.
    pub fn announce(&self, notice: &Notice) {
        self.with(|state| Frame::Notice(&notice.encode_to_vec()).encode(0, &mut state.unwritten));
    }

    /// The peer's last notice, and those to come.
    pub fn notices(&self) -> watch::Receiver<Option<Notice>> {
        self.0.notice.subscribe()
    }

    /// Whether the peer has said that new streams should take another tunnel.
    pub fn is_draining(&self) -> bool {
        self.0.notice.borrow().as_ref().is_some_and(|notice| notice.draining)
    }

    /// Whether the tunnel is open, and the peer has been heard within [`SILENCE`].
    pub fn is_alive(&self) -> bool {
        !self.is_closed() && self.silent_for() < SILENCE
    }

    /// How long ago the peer was last heard.
    pub fn silent_for(&self) -> Duration {
        self.0.heard_at.lock().elapsed()
    }

    /// Returns once the tunnel is not [alive](Self::is_alive).
    pub async fn silent(&self) {
        while self.is_alive() {
            let due = *self.0.heard_at.lock() + SILENCE;
            self.0.closed.run_until_cancelled(sleep_until(due)).await;
        }
    }

    /// Returns soon after a silent tunnel is alive again.
    pub async fn heard(&self) {
        while !self.is_alive() {
            sleep(HEARTBEAT).await;
        }
    }

    /// How many streams are open.
    pub fn streams(&self) -> usize {
        self.0.state.lock().streams()
    }

    /// Returns once the tunnel has had no stream and nothing to write at each look for `time`.
    pub async fn idle_for(&self, time: Duration) {
        let mut busy_at = Instant::now();
        while busy_at.elapsed() < time {
            sleep(HEARTBEAT.min(time)).await;
            if self.streams() > 0 || self.0.room.available_permits() < UNWRITTEN_DATA {
                busy_at = Instant::now();
            }
        }
    }

    /// Ends the tunnel, and resets its streams.
    pub fn close(&self) {
        self.0.closed.cancel();
        self.0.room.close();
        self.0.state.lock().close();
    }

    pub fn is_closed(&self) -> bool {
        self.0.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }
}

/// Tells a caller why it gets no tunnel, and waits until it hangs up. Nothing that it sends is parsed.
pub async fn refuse(mut connection: impl AsyncRead + AsyncWrite + Unpin, refusal: &str) -> io::Result<()> {
    let (notice, mut frame) = (Notice { refusal: refusal.into(), ..Notice::default() }, Vec::new());
    Frame::Notice(&notice.encode_to_vec()).encode(0, &mut frame);
    connection.write_all(&frame).await?;
    connection.flush().await?;
    // Closing with unread bytes would reset the connection, which can drop the notice.
    tokio::io::copy(&mut connection.take(READ_BYTES as u64), &mut tokio::io::sink()).await.map(drop)
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Stream {
    /// Tells the peer that has opened this stream whether the pod has accepted it.
    pub fn answer(&self, answer: Result<(), Outcome>) {
        self.session.with(|state| state.answer(self.id, answer));
    }

    /// The next bytes, or `None` once the peer has finished. The peer gets credit for them at the next call.
    pub async fn recv(&self) -> io::Result<Option<Bytes>> {
        let piece = poll_fn(|cx| self.session.with(|state| state.poll_recv(self.id, cx.waker()))).await?;
        Ok(piece.map(Bytes::from))
    }

    /// Sends all of `bytes`, and waits while the stream has no credit or the tunnel no room.
    pub async fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let credit = poll_fn(|cx| self.session.with(|state| state.poll_credit(self.id, cx.waker()))).await?;
            let (now, later) = bytes.split_at(credit.min(bytes.len()));
            let room = &self.session.0.room;
            if room.available_permits() < now.len() {
                self.session.with(|state| state.count_waiting(self.id, false))?;
            }
            let room = room.acquire_many(u32::try_from(now.len()).unwrap_or(u32::MAX)).await;
            let room = room.map_err(|_| io::ErrorKind::ConnectionReset)?;
            self.session.with(|state| state.send(self.id, now))?;
            // The writer gives the room back.
            room.forget();
            bytes = later;
        }
        Ok(())
    }

    /// Says that this end has no more bytes.
    pub fn finish(&self) -> io::Result<()> {
        self.session.with(|state| state.finish(self.id))
    }

    /// Returns once the stream has been reset, or its tunnel has ended.
    pub async fn reset(&self) {
        poll_fn(|cx| self.session.with(|state| state.poll_reset(self.id, cx.waker()))).await;
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.session.with(|state| state.forget(self.id));
    }
}
