//! Downloads, which a job states and whoever drives the planner carries out.
//!
//! A driver finds each [`Download`] in [`Effects::downloads`](super::Effects::downloads), and answers it once with
//! [`Planner::downloaded`](super::Planner::downloaded). If it never answers, the job waits and reports nothing.

use std::net::{IpAddr, SocketAddr};

use http::Uri;

use super::WorkItem;

/// The body of the answer, or why there is none, as a clause such as "the server answered 404 Not Found".
pub type Downloaded = Result<String, String>;

/// One request that a work item waits for.
#[derive(Clone, Debug)]
pub struct Download {
    /// The work item that gets the answer.
    pub work: WorkItem,
    /// What to download.
    pub request: Request,
    /// Tells this download from the earlier ones of its work item, whose answers are dropped.
    pub(super) serial: u64,
}

/// A GET request, with all that the cache knows of how to send it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The URL, whose scheme is `http` or `https`. With `https`, the server must prove the URL's host.
    pub url: Uri,
    /// Where to connect.
    pub server: Server,
    /// The authorities to trust in place of the system's, in PEM.
    pub authorities: Option<String>,
    /// The addresses of the API server, which are never dialled. An address without a port stands for all its ports.
    pub api_server: Vec<(IpAddr, Option<u16>)>,
    /// The largest body that is read, in bytes.
    pub max_bytes: usize,
}

/// Where a [`Request`] is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    /// The ready endpoints of a Service, any of which will do.
    Endpoints(Vec<SocketAddr>),
    /// A name outside the cluster that the admin allows, and the port.
    Outside(String, u16),
}

impl Request {
    /// Whether `address` leads to the cluster's API server.
    pub fn is_api_server(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        self.api_server.iter().any(|(known, port)| *known == ip && port.is_none_or(|port| port == address.port()))
    }
}
