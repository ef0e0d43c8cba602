//! Sends traffic. Every socket is opened here, after the guard has passed its target.

use std::io;
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use socket2::{Domain, Socket, Type};

use crate::{Connection, Family, Response, Web, guard, plan};

/// A target, and the way to it. Each call uses a new socket, and so a new source port.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub(crate) target: SocketAddr,
    source: Option<IpAddr>,
    pub(crate) timeout: Duration,
}

impl Probe {
    /// A probe from this host's plain address. From `client`, it reaches a load balancer through either hub node.
    pub fn to(address: IpAddr, port: u16) -> Self {
        Self { target: SocketAddr::new(address, port), source: None, timeout: Duration::from_secs(3) }
    }

    /// Enters the management cluster by `hub-1` or `hub-2`, by using the address of `client` that is routed there.
    pub fn via(self, hub_node: &str) -> Self {
        self.source(plan::address(&format!("client-via-{hub_node}"), Family::of(self.target.ip())))
    }

    /// Sends from one of this host's addresses.
    pub fn source(self, source: IpAddr) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Allows each connect, read and write this long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Asks who answers on TCP, behind a port that leads to [`port::IDENTITY`](crate::port::IDENTITY).
    pub fn tcp(&self) -> Result<Identity> {
        self.tcp_line("who")?.parse()
    }

    /// Asks who answers on UDP, behind a port that leads to [`port::IDENTITY`](crate::port::IDENTITY).
    pub fn udp(&self) -> Result<Identity> {
        String::from_utf8(self.datagram(b"who\n")?)?.parse()
    }

    /// Sends a line on a new TCP connection, and returns the line that comes back.
    pub fn tcp_line(&self, line: &str) -> Result<String> {
        exchange_line(&self.connect()?, line).with_context(|| format!("TCP to {}", self.target))
    }

    /// Sends a datagram, and returns the one that comes back.
    pub fn datagram(&self, payload: &[u8]) -> Result<Vec<u8>> {
        let socket = self.udp_socket()?;
        let mut answer = vec![0; usize::from(u16::MAX)];
        let length = socket.send(payload).and_then(|_| socket.recv(&mut answer));
        answer.truncate(length.with_context(|| format!("UDP to {}", self.target))?);
        Ok(answer)
    }

    /// Gets a path, and returns the JSON of a 200 answer, as [`port::HTTP`](crate::port::HTTP) gives.
    pub fn http(&self, path: &str) -> Result<Value> {
        self.request("GET", path, &[])?.echo().with_context(|| format!("HTTP to {}", self.target))
    }

    /// Makes an HTTP/1.1 request with no body. `Host` is the target unless `headers` has one.
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Response> {
        let (hosts, others): (Vec<&(&str, &str)>, Vec<_>) =
            headers.iter().partition(|(name, _)| name.eq_ignore_ascii_case("host"));
        let host = hosts.first().map_or(self.target.to_string(), |&&(_, host)| host.into());
        let web = self.web(&host).method(method).header("Connection", "close");
        others.into_iter().fold(web, |web, (name, value)| web.header(name, value)).send(path)
    }

    /// An HTTP client that asks this target for a host.
    pub fn web(&self, host: &str) -> Web {
        Web::new(*self, host)
    }

    /// Opens a connection to keep, behind a port that leads to the echo or the identity port.
    pub fn hold(&self) -> Result<Connection> {
        Connection::new(self.connect()?)
    }

    /// A connected TCP stream.
    ///
    /// While nftables commits a chain that kube-proxy has rewritten, the old rule's verdict map is empty for some
    /// microseconds. A SYN that meets it is not translated, and the node answers that it has no route. So that one
    /// answer gets a second try at once. A rule that is really missing stays so until kube-proxy's next sync.
    pub fn connect(&self) -> Result<TcpStream> {
        self.connect_once().or_else(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::NetworkUnreachable) => self.connect_once(),
            _ => Err(error),
        })
    }

    fn connect_once(&self) -> Result<TcpStream> {
        let socket = self.open(Type::STREAM)?;
        socket.set_tcp_nodelay(true)?;
        socket
            .connect_timeout(&self.target.into(), self.timeout)
            .with_context(|| format!("connect to {}", self.target))?;
        Ok(socket.into())
    }

    /// A connected UDP socket.
    pub fn udp_socket(&self) -> Result<UdpSocket> {
        let socket = self.open(Type::DGRAM)?;
        socket.connect(&self.target.into()).with_context(|| format!("UDP to {}", self.target))?;
        Ok(socket.into())
    }

    fn open(&self, kind: Type) -> Result<Socket> {
        guard::permit(self.target.ip());
        let socket = Socket::new(Domain::for_address(self.target), kind, None)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_write_timeout(Some(self.timeout))?;
        if let Some(source) = self.source {
            socket.bind(&SocketAddr::new(source, 0).into()).with_context(|| format!("bind {source}"))?;
        }
        Ok(socket)
    }
}

pub(crate) fn exchange_line(mut stream: &TcpStream, line: &str) -> Result<String> {
    stream.write_all(format!("{line}\n").as_bytes())?;
    let mut answer = String::new();
    BufReader::new(stream).read_line(&mut answer)?;
    Ok(answer.strip_suffix('\n').context("the connection was closed")?.into())
}

/// Who answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The name of the [`Echo`](crate::Echo).
    pub name: String,
    /// Its pod.
    pub pod: String,
    /// The pod's node.
    pub node: String,
    /// Where the pod saw the traffic come from.
    pub peer: SocketAddr,
}

impl FromStr for Identity {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> Result<Self> {
        let [name, pod, node, peer] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("{line:?} is not an answer of the identity port");
        };
        Ok(Self { name: name.into(), pod: pod.into(), node: node.into(), peer: peer.parse()? })
    }
}
