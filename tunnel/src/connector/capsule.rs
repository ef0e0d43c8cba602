//! The datagrams of a UDP session on its stream, as Envoy sends them: in the capsules of RFC 9297 and RFC 9298.

/// The most bytes in a datagram.
pub const DATAGRAM_BYTES: usize = 65_535;
/// A capsule's type and a datagram's context id, both for UDP payloads.
const DATAGRAM: u64 = 0;
const LONGEST_NUMBER: usize = 8;

/// A capsule that is longer than any datagram, or a datagram's capsule with no context id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a capsule is malformed, or longer than any datagram")]
pub struct Malformed;

/// The capsule for a datagram of at most [`DATAGRAM_BYTES`].
pub fn encode(datagram: &[u8]) -> Vec<u8> {
    const FOUR_BYTES: u32 = 0b10 << 30;
    let length = FOUR_BYTES | u32::try_from(datagram.len() + 1).unwrap_or_default();
    [&[0][..], &length.to_be_bytes(), &[0], datagram].concat()
}

/// Finds the datagrams in a stream's bytes, however those are divided.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    /// How many of the bytes have been decoded.
    done: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// The next complete datagram. Capsules of other types and contexts are skipped.
    pub fn next_datagram(&mut self) -> Result<Option<&[u8]>, Malformed> {
        while let Some((kind, mut value, rest)) = capsule(&self.bytes[self.done..])? {
            self.done = self.bytes.len() - rest;
            if kind == DATAGRAM && number(&mut value).ok_or(Malformed)? == DATAGRAM {
                let start = self.done - value.len();
                return Ok(Some(&self.bytes[start..self.done]));
            }
        }
        // An idle session holds no buffer.
        self.bytes = self.bytes.split_off(std::mem::take(&mut self.done));
        self.bytes.shrink_to_fit();
        Ok(None)
    }
}

/// A capsule's type and value, and how many bytes follow it.
type Capsule<'a> = (u64, &'a [u8], usize);

/// The first capsule. `None` if it is not complete.
fn capsule(mut bytes: &[u8]) -> Result<Option<Capsule<'_>>, Malformed> {
    let Some(kind) = number(&mut bytes) else { return Ok(None) };
    let Some(length) = number(&mut bytes) else { return Ok(None) };
    let length = usize::try_from(length).ok().filter(|length| *length <= DATAGRAM_BYTES + LONGEST_NUMBER);
    Ok(bytes.split_at_checked(length.ok_or(Malformed)?).map(|(value, rest)| (kind, value, rest.len())))
}

/// Takes one of QUIC's variable-length integers off `bytes`.
fn number(bytes: &mut &[u8]) -> Option<u64> {
    let (number, rest) = bytes.split_at_checked(1 << (bytes.first()? >> 6))?;
    *bytes = rest;
    let value = number.iter().fold(0, |value, byte| value << 8 | u64::from(*byte));
    Some(value & (u64::MAX >> (66 - 8 * number.len())))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn decode(bytes: &[u8], piece: usize) -> Result<Vec<Vec<u8>>, Malformed> {
        let (mut decoder, mut datagrams) = (Decoder::default(), Vec::new());
        for piece in bytes.chunks(piece) {
            decoder.push(piece);
            while let Some(datagram) = decoder.next_datagram()? {
                datagrams.push(datagram.to_vec());
            }
            assert!(decoder.bytes.len() <= DATAGRAM_BYTES + 3 * LONGEST_NUMBER);
        }
        Ok(datagrams)
    }

    #[test]
    fn every_length_of_number_is_read_and_other_capsules_are_skipped() {
        let bytes = [
            &[0x00, 0x02, 0x00, b'a'][..],
            &[0x40, 0x00, 0x40, 0x03, 0x40, 0x00, b'b'],
            &[0x17, 0x02, 0x00, b'x'],
            &[0x00, 0x02, 0x01, b'y'],
            &[0x00, 0xc0, 0, 0, 0, 0, 0, 0, 0x01, 0x00],
        ];
        assert_eq!(decode(&bytes.concat(), 1), Ok(vec![b"a".to_vec(), b"b".to_vec(), Vec::new()]));
    }

    #[test]
    fn a_capsule_longer_than_any_datagram_is_refused_before_it_arrives() {
        assert_eq!(decode(&[0x00, 0x80, 0x02, 0x00, 0x00], 5), Err(Malformed));
        assert_eq!(decode(&encode(&[7; DATAGRAM_BYTES]), 9_000), Ok(vec![vec![7; DATAGRAM_BYTES]]));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn datagrams_arrive_whole_however_the_stream_is_divided(datagrams in vec(any::<Vec<u8>>(), 0..8), piece in 1..300_usize) {
            let bytes: Vec<u8> = datagrams.iter().flat_map(|datagram| encode(datagram)).collect();
            prop_assert_eq!(decode(&bytes, piece), Ok(datagrams));
        }

        #[test]
        fn any_bytes_give_one_result_however_they_are_divided(bytes in vec(prop_oneof![0..4_u8, any::<u8>()], 0..200), piece in 1..50_usize) {
            prop_assert_eq!(decode(&bytes, piece), decode(&bytes, 200));
        }
    }
}
