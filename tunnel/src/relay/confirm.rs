//! The TLS session inside a stream, by which Envoy learns that the pod has accepted.
//!
//! A connection to a listener in Envoy's memory always succeeds at once, so Envoy would never retry a dead pod or eject
//! it. A TLS handshake is the one thing that it waits for. The session protects nothing: mTLS surrounds it.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use fairlead_pki::authority::new_key;
use fairlead_pki::provider;
use parking_lot::Mutex;
use rustls::server::{NoServerSessionStorage, ProducesTickets};
use rustls::{ServerConfig, ServerConnection};
use tokio::time::timeout;

use super::http2::{FromEnvoy, ToEnvoy};
use crate::mux::Stream;
use crate::pipe::{self, Aborted, Sink, Source};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const TICKET_SECONDS: u32 = 86_400;
/// The most that TLS adds to each 16 KiB.
const RECORD_OVERHEAD: usize = 64;

/// TLS 1.2, whose resumption needs no key exchange.
pub fn server_config() -> anyhow::Result<ServerConfig> {
    let key = new_key()?;
    let certificate = rcgen::CertificateParams::default().self_signed(&key)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS12])?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.ticketer = Arc::new(PlainTickets);
    Ok(config)
}

/// Tickets that are not encrypted, so that any relay resumes a session that another began.
#[derive(Debug)]
struct PlainTickets;

impl ProducesTickets for PlainTickets {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        TICKET_SECONDS
    }

    fn encrypt(&self, plain: &[u8]) -> Option<Vec<u8>> {
        Some(plain.to_vec())
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        Some(ticket.to_vec())
    }
}

/// Answers Envoy's handshake, and then joins what the session carries to `stream`. If `is_proxied`, a PROXY header for
/// the pod comes before the handshake.
pub async fn join(
    config: &Arc<ServerConfig>,
    is_proxied: bool,
    from: &mut FromEnvoy,
    to: &mut ToEnvoy,
    stream: &Stream,
) -> Result<(), Aborted> {
    let mut tls = ServerConnection::new(config.clone()).map_err(|_| Aborted)?;
    tls.set_buffer_limit(None);
    let tls = Mutex::new(tls);
    let (mut source, mut sink) = (Decrypting { tls: &tls, from, unread: Bytes::new() }, Encrypting { tls: &tls, to });
    let opening = async {
        if is_proxied {
            stream.send(&source.proxy_header().await?).await?;
        }
        while tls.lock().is_handshaking() {
            source.read_records().await?;
            sink.flush(0).await?;
        }
        io::Result::Ok(())
    };
    Box::pin(timeout(HANDSHAKE_DEADLINE, opening)).await.map_err(|_| Aborted)?.map_err(|_| Aborted)?;
    pipe::join((source, sink), (stream, stream)).await
}

struct Decrypting<'a> {
    tls: &'a Mutex<ServerConnection>,
    from: &'a mut FromEnvoy,
    /// What Envoy has sent, and the session has not read.
    unread: Bytes,
}

impl Decrypting<'_> {
    async fn fill(&mut self) -> io::Result<()> {
        while self.unread.is_empty() {
            // An empty slice of the last bytes would keep the connection's whole read buffer.
            self.unread = Bytes::new();
            self.unread = self.from.recv().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        Ok(())
    }

    async fn proxy_header(&mut self) -> io::Result<Vec<u8>> {
        let mut header = Vec::new();
        while let wanted @ 1.. = missing_of_proxy_header(&header).ok_or(io::ErrorKind::InvalidData)? {
            self.fill().await?;
            header.extend_from_slice(&self.unread.split_to(wanted.min(self.unread.len())));
        }
        Ok(header)
    }

    async fn read_records(&mut self) -> io::Result<()> {
        self.fill().await?;
        feed(&mut self.tls.lock(), &mut self.unread)
    }
}

fn feed(tls: &mut ServerConnection, unread: &mut Bytes) -> io::Result<()> {
    if tls.read_tls(&mut unread.reader())? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    tls.process_new_packets().map(drop).map_err(io::Error::other)
}

impl Source for Decrypting<'_> {
    async fn recv(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            {
                let (mut tls, mut plain) = (self.tls.lock(), Vec::new());
                // Until the session needs more from Envoy, or Envoy has half-closed it.
                let has_ended = loop {
                    match tls.reader().into_first_chunk() {
                        Ok([]) => break true,
                        Ok(chunk) => {
                            let length = chunk.len();
                            plain.reserve(length + self.unread.len());
                            plain.extend_from_slice(chunk);
                            tls.reader().consume(length);
                        }
                        Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => return Err(cause),
                        Err(_) if self.unread.is_empty() => break false,
                        Err(_) => feed(&mut tls, &mut self.unread)?,
                    }
                };
                if has_ended || !plain.is_empty() {
                    return Ok((!plain.is_empty()).then(|| plain.into()));
                }
            }
            match self.fill().await {
                // Envoy drops its close_notify if it has no room to write it. It resets a stream that has failed.
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                filled => filled?,
            }
        }
    }
}

struct Encrypting<'a> {
    tls: &'a Mutex<ServerConnection>,
    to: &'a mut ToEnvoy,
}

impl Encrypting<'_> {
    /// Sends the session's records, which are expected to carry `plain` bytes.
    async fn flush(&mut self, plain: usize) -> io::Result<()> {
        let mut records = Vec::with_capacity(plain + RECORD_OVERHEAD * (1 + plain / 16_384));
        {
            let mut tls = self.tls.lock();
            while tls.wants_write() {
                tls.write_tls(&mut records)?;
            }
        }
        self.to.send(records.into()).await
    }
}

impl Sink for Encrypting<'_> {
    async fn send(&mut self, bytes: Bytes) -> io::Result<()> {
        self.tls.lock().writer().write_all(&bytes)?;
        let length = bytes.len();
        drop(bytes);
        self.flush(length).await
    }

    async fn finish(&mut self) -> io::Result<()> {
        self.tls.lock().send_close_notify();
        self.flush(0).await?;
        self.to.finish().await
    }

    fn gone(&mut self) -> impl Future<Output = ()> + Send {
        self.to.gone()
    }
}

/// How many more bytes a PROXY header that begins with `start` has at least. `None` if it is no such header.
fn missing_of_proxy_header(start: &[u8]) -> Option<usize> {
    const LONGEST_V1: usize = 107;
    const FIXED_V2: usize = 16;
    match start {
        [] => Some(1),
        [b'P', .., b'\r', b'\n'] => Some(0),
        [b'P', ..] => (start.len() < LONGEST_V1).then_some(1),
        [b'\r', ..] => match start.first_chunk::<FIXED_V2>() {
            Some([.., high, low]) => {
                (FIXED_V2 + usize::from(u16::from_be_bytes([*high, *low]))).checked_sub(start.len())
            }
            None => Some(FIXED_V2 - start.len()),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The header at the start of `bytes`, read as the relay reads it.
    fn header_of(bytes: &[u8]) -> Option<&[u8]> {
        let mut length = 0;
        while let missing @ 1.. = missing_of_proxy_header(bytes.get(..length)?)? {
            length += missing;
        }
        Some(&bytes[..length])
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_proxy_header_is_taken_whole_and_nothing_after_it(addresses: Vec<u8>, rest: Vec<u8>) {
            let length = u16::try_from(addresses.len()).unwrap().to_be_bytes();
            let v2 = [b"\r\n\r\n\0\r\nQUIT\n\x21\x11", &length[..], &addresses].concat();
            for header in [&v2[..], b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", b"PROXY UNKNOWN\r\n"] {
                let sent = [header, &rest].concat();
                prop_assert_eq!(header_of(&sent), Some(header));
            }
        }

        #[test]
        fn other_bytes_give_no_endless_header(first in prop::sample::select(&b"P\r\x16"[..]), rest: Vec<u8>) {
            let sent = [&[first][..], &rest, &[b'x'; 70_000]].concat();
            prop_assert!(header_of(&sent).is_none_or(|header| header.len() <= 16 + 65_535 && first != 0x16));
        }
    }
}
