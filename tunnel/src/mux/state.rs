//! The streams of one tunnel, as frames change them. It does no I/O and reads no clock.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use fairlead_proto::stream_attempt::Outcome;
use prost::Message;

use super::budget::Budget;
use super::frame::{Frame, MAX_DATA, Violation};
use super::inbox::{FIRST_WINDOW, Inbox};
use crate::messages::{Notice, Open};

/// What waits to be written beyond the streams' bytes. A peer that asks for more answers than it reads is cut off.
const UNWRITTEN_BYTES: usize = 4 << 20;
/// The most bytes in an [`Open`], which has three names and a peer's, and in a connector's [`Notice`].
const MESSAGE_BYTES: usize = 1024;
/// What a stream that waits to send is taken to hold at its other end: the window that Envoy has for it.
const WAITING_BYTES: usize = 256 * 1024;

/// Which end of the connection this is. The dialer numbers its streams odd, and the listener even.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A connector, or the hub.
    Dialer,
    /// A relay that has dialled another.
    Forwarder,
    /// The relay that was dialled.
    Listener,
}

/// What the peer has asked of the tunnel's owner.
#[derive(Debug, PartialEq)]
pub enum Event {
    Opened(u32, Open),
    Notice(Notice),
}

pub struct State {
    side: Side,
    budget: Arc<Budget>,
    streams: HashMap<u32, StreamState>,
    last_id: u32,
    is_closed: bool,
    /// The frames that wait to be written.
    pub unwritten: Vec<u8>,
    /// How many bytes of those are the streams' own.
    pub unwritten_data: usize,
}

#[derive(Debug, Default)]
struct StreamState {
    /// The peer's answer to a stream that this end opened.
    answer: Option<Result<(), Outcome>>,
    inbox: Inbox,
    /// How many bytes this end may send.
    credit: usize,
    /// Whether [`WAITING_BYTES`] are counted for the stream.
    is_waiting: bool,
    is_pooled: bool,
    has_finished: bool,
    peer_has_finished: bool,
    is_reset: bool,
    waker: Option<Waker>,
}

impl StreamState {
    fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        if !self.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            self.waker = Some(waker.clone());
        }
        Poll::Pending
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Resets the stream from this end, and drops its bytes.
    fn abort(&mut self, id: u32, budget: &Budget, unwritten: &mut Vec<u8>) {
        Frame::Reset.encode(id, unwritten);
        self.inbox.release(budget);
        (self.is_reset, self.peer_has_finished) = (true, false);
    }
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

impl State {
    pub fn new(side: Side, budget: Arc<Budget>) -> Self {
        let (streams, is_closed, unwritten, unwritten_data) = Default::default();
        Self { side, budget, streams, last_id: (side != Side::Listener).into(), is_closed, unwritten, unwritten_data }
    }

    pub fn streams(&self) -> usize {
        self.streams.len()
    }

    /// Takes the complete frames off `input`.
    pub fn receive(&mut self, input: &mut &[u8], events: &mut Vec<Event>) -> Result<(), Violation> {
        while let Some((id, frame)) = Frame::decode(input)? {
            match frame {
                Frame::Open(open) => events.extend(self.opened(id, open)?),
                Frame::Notice(notice) if self.side == Side::Listener && notice.len() > MESSAGE_BYTES => {
                    return Err(Violation("a notice is too large"));
                }
                Frame::Notice(notice) => {
                    events.push(Event::Notice(Notice::decode(notice).map_err(|_| Violation("a notice is malformed"))?));
                }
                Frame::Heartbeat | Frame::Unknown => {}
                _ => self.receive_for_stream(id, frame)?,
            }
        }
        (self.unwritten.len() <= UNWRITTEN_BYTES).then_some(()).ok_or(Violation("it does not read what it asks for"))
    }

    fn opened(&mut self, id: u32, open: &[u8]) -> Result<Option<Event>, Violation> {
        if id % 2 == self.last_id % 2 || self.streams.contains_key(&id) {
            return Err(Violation("it has opened a stream with a number that it may not use"));
        }
        let open = Some(open).filter(|open| open.len() <= MESSAGE_BYTES).and_then(|open| Open::decode(open).ok());
        let open = open.ok_or(Violation("a request for a stream is malformed"))?;
        if !self.add_stream(id, false) {
            Frame::Refuse(Outcome::Busy as u8).encode(id, &mut self.unwritten);
            return Ok(None);
        }
        Ok(Some(Event::Opened(id, open)))
    }

    fn add_stream(&mut self, id: u32, is_pooled: bool) -> bool {
        let fits = !self.is_closed && self.budget.take_stream();
        self.streams
            .extend(fits.then(|| (id, StreamState { credit: FIRST_WINDOW, is_pooled, ..StreamState::default() })));
        fits
    }

    fn receive_for_stream(&mut self, id: u32, frame: Frame) -> Result<(), Violation> {
        // Frames can be on their way when this end resets or forgets a stream.
        let Some(stream) = self.streams.get_mut(&id).filter(|stream| !stream.is_reset) else { return Ok(()) };
        match frame {
            Frame::Accept => drop(stream.answer.get_or_insert(Ok(()))),
            Frame::Refuse(reason) => {
                let known = Outcome::try_from(i32::from(reason)).ok().filter(|known| *known > Outcome::Connected);
                stream.answer.get_or_insert(Err(known.unwrap_or(Outcome::Unreachable)));
                stream.is_reset = true;
            }
            Frame::Data(_) | Frame::LastCredit(_) if stream.peer_has_finished => {
                return Err(Violation("it has sent bytes after the end of a stream"));
            }
            Frame::Data(bytes) | Frame::LastCredit(bytes) => {
                self.budget.received.fetch_add(bytes.len() as u64, Relaxed);
                if !stream.inbox.push(bytes, matches!(frame, Frame::LastCredit(_)), &self.budget)? {
                    stream.abort(id, &self.budget, &mut self.unwritten);
                }
            }
            Frame::Credit(bytes) => stream.credit = stream.credit.saturating_add(bytes as usize),
            Frame::Finish => stream.peer_has_finished = true,
            Frame::Reset => stream.is_reset = true,
            Frame::Open(_) | Frame::Notice(_) | Frame::Heartbeat | Frame::Unknown => {}
        }
        stream.wake();
        Ok(())
    }

    /// Asks the peer for a stream, and returns its number.
    pub fn open(&mut self, open: &Open) -> Result<u32, Outcome> {
        let id = loop {
            self.last_id = self.last_id.wrapping_add(2);
            if !self.streams.contains_key(&self.last_id) {
                break self.last_id;
            }
        };
        if !self.add_stream(id, open.is_pooled) {
            return Err(if self.is_closed { Outcome::NoTunnel } else { Outcome::Busy });
        }
        Frame::Open(&open.encode_to_vec()).encode(id, &mut self.unwritten);
        Ok(id)
    }

    pub fn poll_answer(&mut self, id: u32, waker: &Waker) -> Poll<Result<(), Outcome>> {
        match self.streams.get_mut(&id) {
            Some(StreamState { answer: Some(answer), .. }) => Poll::Ready(*answer),
            Some(stream) if !stream.is_reset => stream.wait(waker),
            Some(_) | None => Poll::Ready(Err(Outcome::NoTunnel)),
        }
    }

    /// Answers a stream that the peer has opened.
    pub fn answer(&mut self, id: u32, answer: Result<(), Outcome>) {
        if let Some(stream) = self.streams.get_mut(&id).filter(|stream| !stream.is_reset) {
            answer
                .map_or_else(|reason| Frame::Refuse(reason as u8), |()| Frame::Accept)
                .encode(id, &mut self.unwritten);
            stream.is_reset = answer.is_err();
        }
    }

    pub fn poll_recv(&mut self, id: u32, waker: &Waker) -> Poll<io::Result<Option<Vec<u8>>>> {
        let stream = self.streams.get_mut(&id).ok_or_else(reset)?;
        let (piece, credit) = stream.inbox.pop(&self.budget);
        if credit > 0 && !stream.is_reset && !stream.peer_has_finished {
            Frame::Credit(u32::try_from(credit).unwrap_or(u32::MAX)).encode(id, &mut self.unwritten);
        }
        match piece {
            None if stream.is_reset && !stream.peer_has_finished => Poll::Ready(Err(reset())),
            None if !stream.peer_has_finished => stream.wait(waker),
            piece => Poll::Ready(Ok(piece)),
        }
    }

    /// How many bytes [`send`](Self::send) may be given, once that is at least one.
    pub fn poll_credit(&mut self, id: u32, waker: &Waker) -> Poll<io::Result<usize>> {
        let stream = self.streams.get_mut(&id).filter(|stream| !stream.is_reset).ok_or_else(reset)?;
        if stream.credit > 0 {
            return Poll::Ready(Ok(stream.credit.min(MAX_DATA)));
        }
        let pending = stream.wait(waker);
        self.count_waiting(id, true)?;
        pending
    }

    /// Counts what a stream holds at its other end while it cannot send, or resets it if the budget lacks the room.
    /// A stream `is_stalled` if its own reader is the cause, and not a busy tunnel.
    pub fn count_waiting(&mut self, id: u32, is_stalled: bool) -> io::Result<()> {
        let stream = self.streams.get_mut(&id).filter(|stream| !stream.is_reset).ok_or_else(reset)?;
        // Only a relay reads ahead. A connector's unsent bytes wait in the kernel.
        if self.side == Side::Dialer || stream.is_waiting {
            return Ok(());
        }
        stream.is_waiting = self.budget.take_buffer(WAITING_BYTES, is_stalled);
        if !stream.is_waiting {
            stream.abort(id, &self.budget, &mut self.unwritten);
            return Err(reset());
        }
        Ok(())
    }

    pub fn send(&mut self, id: u32, bytes: &[u8]) -> io::Result<()> {
        let stream = self.streams.get_mut(&id).filter(|it| !it.is_reset && !it.has_finished).ok_or_else(reset)?;
        stream.credit = stream.credit.checked_sub(bytes.len()).ok_or_else(reset)?;
        if std::mem::take(&mut stream.is_waiting) {
            self.budget.return_buffer(WAITING_BYTES);
        }
        let frame = if stream.credit == 0 { Frame::LastCredit(bytes) } else { Frame::Data(bytes) };
        frame.encode(id, &mut self.unwritten);
        self.unwritten_data += bytes.len();
        self.budget.sent.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    pub fn finish(&mut self, id: u32) -> io::Result<()> {
        let stream = self.streams.get_mut(&id).filter(|stream| !stream.is_reset).ok_or_else(reset)?;
        stream.has_finished = true;
        Frame::Finish.encode(id, &mut self.unwritten);
        Ok(())
    }

    pub fn poll_reset(&mut self, id: u32, waker: &Waker) -> Poll<()> {
        self.streams.get_mut(&id).filter(|stream| !stream.is_reset).map_or(Poll::Ready(()), |stream| stream.wait(waker))
    }

    /// Forgets a stream, and resets it unless both ends have finished.
    pub fn forget(&mut self, id: u32) {
        let Some(mut stream) = self.streams.remove(&id) else { return };
        let has_ended = stream.has_finished && stream.peer_has_finished;
        if !stream.is_reset && !has_ended {
            Frame::Reset.encode(id, &mut self.unwritten);
        }
        stream.inbox.release(&self.budget);
        self.budget.return_buffer(if stream.is_waiting { WAITING_BYTES } else { 0 });
        self.budget.return_stream();
    }

    /// Resets the [pooled](Open::is_pooled) streams that this end has opened, but for those that have arrived whole.
    pub fn reset_pooled(&mut self) {
        let pooled = self.streams.iter_mut().filter(|(_, it)| it.is_pooled && !it.is_reset && !it.peer_has_finished);
        for (id, stream) in pooled {
            stream.abort(*id, &self.budget, &mut self.unwritten);
            stream.wake();
        }
    }

    /// Resets every stream, since the connection has ended.
    pub fn close(&mut self) {
        self.is_closed = true;
        for stream in self.streams.values_mut() {
            stream.is_reset = true;
            stream.wake();
        }
    }

    #[cfg(test)]
    pub fn ids(&self) -> Vec<u32> {
        self.streams.keys().copied().collect()
    }

    #[cfg(test)]
    pub fn window(&self, id: u32) -> usize {
        self.streams[&id].inbox.window()
    }
}
