//! Moves a given number of bytes over one TCP connection, in either direction.
//!
//! The client first sends two counts: the bytes that it will send, and those that it wants back. So no half-close is
//! needed.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use anyhow::Result;
use fairlead_e2e::{Certificate, Family, PATIENCE, Probe, lab, plan};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::envoy;

const CHUNK: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub enum Direction {
    Download,
    Upload,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Download, Self::Upload];
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Download => "download",
            Self::Upload => "upload",
        })
    }
}

/// Listens on a host's IPv4 address until the benchmark ends.
pub struct Server {
    pub port: u16,
}

impl Server {
    /// With a certificate, it speaks TLS.
    pub fn start(host: &str, certificate: Option<&Certificate>) -> Result<Self> {
        let config = |certificate: &Certificate| {
            let key = PrivateKeyDer::from_pem_slice(certificate.key_pem().as_bytes())?;
            let builder = ServerConfig::builder_with_provider(fairlead_pki::provider());
            let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
            anyhow::Ok(Arc::new(builder.with_single_cert(vec![certificate.der().to_vec().into()], key)?))
        };
        let tls = certificate.map(config).transpose()?;
        let listener = lab::on_host(host, || TcpListener::bind((plan::address(host, Family::V4), 0)))?;
        let port = listener.local_addr()?.port();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let tls = tls.clone();
                thread::spawn(move || match tls {
                    Some(tls) => answer(StreamOwned::new(ServerConnection::new(tls)?, socket)),
                    None => answer(socket),
                });
            }
        });
        Ok(Self { port })
    }
}

/// The time from the connect until the last byte has arrived.
pub fn run(target: SocketAddr, direction: Direction, bytes: usize) -> Result<Duration> {
    let counts @ [sent, wanted] = match direction {
        Direction::Download => [0, bytes],
        Direction::Upload => [bytes, 1],
    };
    lab::on_host(envoy::NODE, || {
        let began = Instant::now();
        let mut socket = Probe::to(target.ip(), target.port()).timeout(PATIENCE).connect()?;
        socket.write_all(counts.map(usize::to_be_bytes).as_flattened())?;
        in_chunks(sent, |chunk| socket.write_all(chunk))?;
        in_chunks(wanted, |chunk| socket.read_exact(chunk))?;
        Ok(began.elapsed())
    })
}

fn answer(mut stream: impl Read + Write) -> Result<()> {
    let mut counts = [[0; size_of::<usize>()]; 2];
    stream.read_exact(counts.as_flattened_mut())?;
    let [coming, wanted] = counts.map(usize::from_be_bytes);
    in_chunks(coming, |chunk| stream.read_exact(chunk))?;
    in_chunks(wanted, |chunk| stream.write_all(chunk))?;
    stream.flush()?;
    // The client closes first, once it has everything.
    io::copy(&mut stream, &mut io::sink())?;
    Ok(())
}

fn in_chunks(bytes: usize, mut step: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    (0..bytes).step_by(CHUNK).try_for_each(|done| step(&mut buffer[..CHUNK.min(bytes - done)]))
}
