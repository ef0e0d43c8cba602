//! A TCP connection that stays open across a change.

use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;

use crate::probe::exchange_line;

/// A slow answer is not a closed connection, so this allows for retransmissions.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection that is known to have reached a pod. See [`Probe::hold`](crate::Probe::hold).
#[derive(Debug)]
pub struct Connection(TcpStream);

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> Result<Self> {
        // A proxy accepts before it has a backend, so only an answer shows that the whole path is there.
        exchange_line(&stream, "hello")?;
        stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        Ok(Self(stream))
    }

    /// Sends a line, and returns the answer.
    pub fn ping(&self) -> Result<String> {
        exchange_line(&self.0, "ping")
    }

    /// Panics unless the pod still answers on this connection.
    #[track_caller]
    pub fn assert_open(&self) {
        if let Err(error) = self.ping() {
            panic!("{:?} did not stay open: {error:#}", self.0);
        }
    }
}
