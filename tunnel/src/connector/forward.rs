//! Connects one stream to its pod or its external name.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::tenant_cluster::allows_external_name;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::PodId;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::{Instant, timeout};

use super::directory::Destination;
use super::{Connector, capsule, passwords};
use crate::messages::Open;
use crate::mux::Stream;
use crate::pipe::{self, Io};
use crate::socket;

/// How long a stream waits for a PublishedService that the agent may be writing at this moment.
const PUBLICATION_DELAY: Duration = Duration::from_secs(1);
/// Long enough for a second SYN.
const CONNECT_DEADLINE: Duration = Duration::from_millis(1_500);
const LOOKUP_DEADLINE: Duration = Duration::from_secs(3);
/// How often a UDP session that carries datagrams makes sure that its pod is still there.
const POD_REVIEW: Duration = Duration::from_millis(500);

enum Socket {
    Tcp(TcpStream),
    Udp(UdpSocket),
    /// The connector itself answers the stream, and opens no socket.
    Passwords,
}

impl Connector {
    /// Answers a stream that a relay has opened, and carries it until it ends.
    pub(super) async fn forward(self: Arc<Self>, open: Open, stream: Stream) {
        let connected = tokio::select! {
            biased;
            connected = Box::pin(self.connect(&open)) => connected,
            () = stream.reset() => return,
        };
        let answer = connected.as_ref().map(drop).map_err(|outcome| *outcome);
        *self.outcomes.lock().entry(answer.err().unwrap_or(Outcome::Connected)).or_default() += 1;
        stream.answer(answer);
        match connected {
            Ok(Socket::Tcp(mut tcp)) => {
                let (read, write) = tcp.split();
                if pipe::join((&stream, &stream), (Io(read), Io(write))).await.is_err() {
                    // The pod must not take what it has read for all that the client sent.
                    SockRef::from(&tcp).set_linger(Some(Duration::ZERO)).ok();
                }
            }
            Ok(Socket::Udp(udp)) => tokio::select! {
                _ = self.send_datagrams(&open, &stream, &udp) => {}
                _ = receive_datagrams(&udp, &stream) => {}
            },
            Ok(Socket::Passwords) => Box::pin(self.serve_passwords(&stream)).await,
            Err(outcome) => {
                let (object, cause) = (format_args!("{}/{}", open.namespace, open.service), outcome.as_str_name());
                tracing::debug!(%object, port = open.port, cause, "refused a stream");
            }
        }
    }

    async fn connect(&self, open: &Open) -> Result<Socket, Outcome> {
        if let Some(admitted) = passwords::admit(open) {
            return admitted.map(|()| Socket::Passwords);
        }
        let mut outcome = Outcome::Forbidden;
        for address in self.addresses(open).await? {
            outcome = match timeout(CONNECT_DEADLINE, dial(address, open.udp)).await {
                Ok(Ok(socket)) => return Ok(socket),
                Ok(Err(cause)) if cause.kind() == ErrorKind::ConnectionRefused => Outcome::Refused,
                Ok(Err(_)) => Outcome::Unreachable,
                Err(_) => Outcome::TimedOut,
            };
            self.ejections.eject(address);
        }
        Err(outcome)
    }

    /// The addresses to try for a stream, in order, without those that may not be dialled.
    async fn addresses(&self, open: &Open) -> Result<Vec<SocketAddr>, Outcome> {
        let mut directory = self.directory.subscribe();
        timeout(PUBLICATION_DELAY, directory.wait_for(|it| it.find(open) != Err(Outcome::NotPublished))).await.ok();
        let destination = directory.borrow().find(open)?;
        let may_dial = |address: &SocketAddr| {
            (self.settings.may_dial)(address.ip()) && !self.directory.borrow().is_api_server(*address)
        };
        match destination {
            Destination::Pods(pods) => {
                Ok(self.ejections.best(pods.candidates(open.pod.map(PodId), open.falls_back).filter(may_dial)))
            }
            Destination::External(name, port) if allows_external_name(&self.settings.external_names, &name) => {
                let found = timeout(LOOKUP_DEADLINE, lookup_host((name, port))).await;
                Ok(self.ejections.best(found.ok().and_then(Result::ok).ok_or(Outcome::Unresolved)?.filter(may_dial)))
            }
            Destination::External(..) => Err(Outcome::Forbidden),
        }
    }

    /// Sends the stream's datagrams until it ends. If the pod leaves its Service, the session moves to another.
    async fn send_datagrams(&self, open: &Open, stream: &Stream, udp: &UdpSocket) -> io::Result<()> {
        let (mut capsules, mut reviewed) = (capsule::Decoder::default(), Instant::now());
        while let Some(bytes) = stream.recv().await? {
            if reviewed.elapsed() > POD_REVIEW {
                reviewed = Instant::now();
                Box::pin(self.follow_pod(open, udp)).await?;
            }
            capsules.push(&bytes);
            while let Some(datagram) = capsules.next_datagram().map_err(io::Error::other)? {
                // A send reports that an earlier datagram was refused, in place of sending this one.
                if udp.send(datagram).await.is_err() {
                    udp.send(datagram).await.ok();
                }
            }
        }
        stream.finish()
    }

    async fn follow_pod(&self, open: &Open, udp: &UdpSocket) -> io::Result<()> {
        let (present, destination) = (udp.peer_addr()?, self.directory.borrow().find(open));
        match destination {
            Ok(Destination::Pods(pods)) if !pods.contains(present) => {
                let next = self.addresses(open).await.ok().and_then(|addresses| addresses.first().copied());
                udp.connect(next.ok_or(ErrorKind::NotFound)?).await
            }
            Ok(_) => Ok(()),
            Err(_) => Err(ErrorKind::NotFound.into()),
        }
    }
}

async fn dial(address: SocketAddr, is_udp: bool) -> io::Result<Socket> {
    if is_udp {
        let any: std::net::IpAddr =
            if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let udp = UdpSocket::bind((any, 0)).await?;
        return udp.connect(address).await.map(|()| Socket::Udp(udp));
    }
    socket::single(TcpStream::connect(address).await?).map(Socket::Tcp)
}

/// Passes the pod's datagrams on. While the stream has no credit they wait in the kernel, which drops what is too much.
async fn receive_datagrams(udp: &UdpSocket, stream: &Stream) -> io::Result<()> {
    loop {
        udp.ready(Interest::READABLE).await?;
        // The buffer lasts for one datagram, so that an idle session holds none.
        let mut datagram = Vec::with_capacity(capsule::DATAGRAM_BYTES);
        // The only other errors are a wake-up without a datagram, and a datagram that the pod has refused.
        if udp.try_recv_buf(&mut datagram).is_ok() {
            let capsule = capsule::encode(&datagram);
            drop(datagram);
            stream.send(&capsule).await?;
        }
    }
}
