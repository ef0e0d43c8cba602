//! Two ends that exchange frames in any order, and one end that gets any bytes at all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use fairlead_proto::stream_attempt::Outcome;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;

use super::frame::{Frame, Violation};
use super::inbox::FIRST_WINDOW;
use super::state::{Event, State};
use super::{Budget, Limits, MAX_DATA, Side};
use crate::messages::Open;

const STREAMS: usize = 3;

struct End {
    state: State,
    budget: Arc<Budget>,
    /// What has arrived and is no complete frame yet.
    partial: Vec<u8>,
}

impl End {
    fn new(side: Side, limits: Limits) -> Self {
        let budget = Budget::new(limits);
        Self { state: State::new(side, budget.clone()), budget, partial: Vec::new() }
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<Vec<Event>, Violation> {
        self.partial.extend_from_slice(bytes);
        let (mut rest, mut events) = (&self.partial[..], Vec::new());
        self.state.receive(&mut rest, &mut events)?;
        self.partial = rest.to_vec();
        Ok(events)
    }

    fn written(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.state.unwritten)
    }

    /// Sends as much of `length` bytes as there is credit for. Byte `n` of a stream has a value that follows from `n`.
    fn send(&mut self, id: u32, sent: &mut usize, length: usize) {
        let end = *sent + length;
        while *sent < end
            && let Poll::Ready(Ok(credit)) = self.state.poll_credit(id, Waker::noop())
        {
            let bytes = &pattern()[*sent % PERIOD..][..credit.min(end - *sent)];
            self.state.send(id, bytes).unwrap();
            *sent += bytes.len();
        }
    }

    /// Reads and checks up to `pieces` pieces, and says whether the stream has ended.
    fn read(&mut self, id: u32, read: &mut usize, pieces: usize) -> bool {
        for _ in 0..pieces {
            let Poll::Ready(piece) = self.state.poll_recv(id, Waker::noop()) else { break };
            let Some(piece) = piece.unwrap() else { return true };
            assert!(piece == pattern()[*read % PERIOD..][..piece.len()]);
            *read += piece.len();
        }
        false
    }
}

const PERIOD: usize = 251;

fn pattern() -> &'static [u8] {
    static PATTERN: std::sync::LazyLock<Vec<u8>> =
        std::sync::LazyLock::new(|| (0..MAX_DATA + PERIOD).map(|at| (at % PERIOD) as u8).collect());
    &PATTERN
}

/// A relay and a connector with some accepted streams.
fn connected(streams: usize, limits: Limits) -> ([End; 2], Vec<u32>) {
    let (mut relay, mut connector) = (End::new(Side::Listener, limits), End::new(Side::Dialer, limits));
    let ids: Vec<u32> = (0..streams).map(|_| relay.state.open(&Open::default()).unwrap()).collect();
    assert_eq!(connector.receive(&relay.written()).unwrap().len(), streams);
    ids.iter().for_each(|id| connector.state.answer(*id, Ok(())));
    relay.receive(&connector.written()).unwrap();
    assert!(ids.iter().all(|id| relay.state.poll_answer(*id, Waker::noop()) == Poll::Ready(Ok(()))));
    ([relay, connector], ids)
}

/// One round trip, in which the connector sends all that it may on a stream and the relay reads up to `pieces`.
fn round_trip([relay, connector]: &mut [End; 2], id: u32, counts: &mut (usize, usize), pieces: usize) {
    connector.send(id, &mut counts.0, usize::MAX / 2);
    relay.receive(&connector.written()).unwrap();
    relay.read(id, &mut counts.1, pieces);
    connector.receive(&relay.written()).unwrap();
}

fn encoded(id: u32, frame: Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(id, &mut bytes);
    bytes
}

#[derive(Clone, Debug)]
enum Step {
    Send(usize, usize),
    Read(usize, usize),
    Deliver(usize),
}

fn steps() -> impl Strategy<Value = Vec<(bool, Step)>> {
    let size = || prop_oneof![1..20_usize, 1..300_000_usize];
    let step = prop_oneof![
        (0..STREAMS, size()).prop_map(|(stream, length)| Step::Send(stream, length)),
        (0..STREAMS, 1..8_usize).prop_map(|(stream, pieces)| Step::Read(stream, pieces)),
        size().prop_map(Step::Deliver),
    ];
    vec((any::<bool>(), step), 0..120)
}

/// Bytes that are mostly frames, of any kind and for few streams, with payloads that need not fit their kind.
fn hostile_bytes() -> impl Strategy<Value = Vec<u8>> {
    let payload = prop_oneof![
        vec(any::<u8>(), 0..12),
        Just(Open { tenant: "east".into(), ..Open::default() }.encode_to_vec()),
        Just(vec![0xff; MAX_DATA]),
    ];
    let frame = (0..12_u8, 0..8_u32, payload).prop_map(|(kind, id, payload)| {
        [&[kind][..], &id.to_be_bytes(), &u16::try_from(payload.len()).unwrap().to_be_bytes(), &payload].concat()
    });
    vec(prop_oneof![20 => frame, 1 => vec(any::<u8>(), 1..10)], 0..12).prop_map(|frames| frames.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_byte_arrives_in_order_and_nothing_stays_taken(steps in steps()) {
        let (mut ends, ids) = connected(STREAMS, Limits::default());
        let (mut sent, mut read) = ([[0; STREAMS]; 2], [[0; STREAMS]; 2]);
        let mut wires = [VecDeque::new(), VecDeque::new()];
        let mut deliver = |ends: &mut [End; 2], from: usize, length: usize| {
            wires[from].extend(ends[from].written());
            let bytes: Vec<u8> = wires[from].drain(..length.min(wires[from].len())).collect();
            ends[1 - from].receive(&bytes).unwrap();
        };
        for (end, step) in steps.into_iter().map(|(end, step)| (usize::from(end), step)) {
            match step {
                Step::Send(stream, length) => ends[end].send(ids[stream], &mut sent[end][stream], length),
                Step::Read(stream, pieces) => prop_assert!(!ends[end].read(ids[stream], &mut read[end][stream], pieces)),
                Step::Deliver(length) => deliver(&mut ends, end, length),
            }
        }
        for end in 0..2 {
            ids.iter().for_each(|id| ends[end].state.finish(*id).unwrap());
            deliver(&mut ends, end, usize::MAX);
            for (stream, id) in ids.iter().enumerate() {
                prop_assert!(ends[1 - end].read(*id, &mut read[1 - end][stream], usize::MAX));
            }
        }
        prop_assert_eq!(sent, [read[1], read[0]]);
        for end in &mut ends {
            end.written();
            ids.iter().for_each(|id| end.state.forget(*id));
            prop_assert!(end.written().is_empty() && end.budget.is_unused());
        }
    }

    #[test]
    fn no_bytes_from_a_peer_take_more_than_the_limits_or_leave_anything_behind(bytes in hostile_bytes(), piece in 1..70_000_usize) {
        const LIMITS: Limits = Limits { streams: 3, buffered_bytes: FIRST_WINDOW };
        let ([mut relay, _], ids) = connected(2, LIMITS);
        for piece in bytes.chunks(piece.max(bytes.len() / 64)) {
            if relay.receive(piece).is_err() {
                break;
            }
            prop_assert!(relay.budget.streams() <= LIMITS.streams && relay.budget.buffered() <= 2 * LIMITS.buffered_bytes);
            prop_assert!(relay.partial.len() < MAX_DATA + 7);
            drop(relay.state.poll_recv(ids[0], Waker::noop()));
        }
        relay.state.ids().into_iter().for_each(|id| relay.state.forget(id));
        prop_assert!(relay.budget.is_unused());
    }
}

#[test]
fn a_window_grows_to_fill_a_long_link_and_shrinks_for_a_slow_reader() {
    let ((mut ends, ids), mut counts) = (connected(1, Limits::default()), (0, 0));
    (0..8).for_each(|_| round_trip(&mut ends, ids[0], &mut counts, usize::MAX));
    let before = counts.1;
    round_trip(&mut ends, ids[0], &mut counts, usize::MAX);
    assert!(counts.1 - before >= 4 << 20, "80 MB/s with a round trip of 50 ms");

    (0..1_000).for_each(|_| round_trip(&mut ends, ids[0], &mut counts, 1));
    assert!(ends[0].state.window(ids[0]) <= 2 * FIRST_WINDOW);
    assert!(ends[0].budget.buffered() <= 2 * FIRST_WINDOW);
}

#[test]
fn a_stream_that_is_never_read_holds_one_window_and_no_other_stream() {
    let ((mut ends, ids), mut stalled, mut flowing) = (connected(2, Limits::default()), (0, 0), (0, 0));
    for _ in 0..4 {
        round_trip(&mut ends, ids[0], &mut stalled, 0);
        round_trip(&mut ends, ids[1], &mut flowing, usize::MAX);
    }
    assert_eq!((stalled.0, ends[0].budget.buffered()), (FIRST_WINDOW, FIRST_WINDOW));
    assert!(flowing.1 > 8 * FIRST_WINDOW);
}

#[test]
fn uploads_that_wait_for_a_busy_tunnel_are_counted_until_they_send_and_reset_at_twice_the_limit() {
    let ([mut relay, _], ids) = connected(3, Limits { buffered_bytes: 256 * 1024, ..Limits::default() });
    let waiting = Vec::from_iter(ids.iter().map(|id| relay.state.count_waiting(*id, false).is_ok()));
    assert_eq!((waiting, relay.budget.buffered()), (vec![true, true, false], 512 * 1024));
    ids.iter().for_each(|id| relay.send(*id, &mut 0, 1));
    assert_eq!(relay.budget.buffered(), 0);
}

#[test]
fn silence_resets_only_the_pooled_streams() {
    let ([mut relay, _], ids) = connected(1, Limits::default());
    let pooled = relay.state.open(&Open { is_pooled: true, ..Open::default() }).unwrap();
    relay.state.reset_pooled();
    assert_eq!([ids[0], pooled].map(|id| relay.state.poll_reset(id, Waker::noop()).is_ready()), [false, true]);
}

#[test]
fn the_bytes_before_a_reset_are_read_and_then_it_is_no_clean_end() {
    let ([mut relay, mut connector], ids) = connected(1, Limits::default());
    connector.send(ids[0], &mut 0, 5);
    connector.state.forget(ids[0]);
    relay.receive(&connector.written()).unwrap();
    assert!(matches!(relay.state.poll_recv(ids[0], Waker::noop()), Poll::Ready(Ok(Some(bytes))) if bytes.len() == 5));
    assert!(matches!(relay.state.poll_recv(ids[0], Waker::noop()), Poll::Ready(Err(_))));
}

#[test]
fn a_peer_that_breaks_the_protocol_is_cut_off() {
    let data = |id| encoded(id, Frame::Data(&[0; MAX_DATA]));
    let open = |id| encoded(id, Frame::Open(&[]));
    let ([_, _], ids) = connected(1, Limits::default());
    for bytes in [
        data(ids[0]).repeat(3),
        [encoded(ids[0], Frame::Finish), data(ids[0])].concat(),
        open(ids[0] + 2),
        open(1).repeat(2),
        encoded(1, Frame::Open(&[0xff])),
        encoded(0, Frame::Notice(&[0x12, 0].repeat(1_000))),
    ] {
        assert!(connected(1, Limits::default()).0[0].receive(&bytes).is_err());
    }
    let ([mut relay, _], _) = connected(1, Limits { streams: 1, ..Limits::default() });
    assert_eq!(relay.receive(&open(1)), Ok(Vec::new()));
    assert_eq!(relay.written(), encoded(1, Frame::Refuse(Outcome::Busy as u8)));
    assert!(relay.receive(&open(1).repeat(600_000)).is_err(), "it asks for refusals, and reads none");
}

#[test]
fn a_frame_of_a_later_release_is_skipped() {
    let ([mut relay, _], _) = connected(0, Limits::default());
    let bytes = [&[200, 0, 0, 0, 0, 0, 2, 1, 1][..], &encoded(1, Frame::Open(&[]))].concat();
    assert_eq!(relay.receive(&bytes), Ok(vec![Event::Opened(1, Open::default())]));
}
