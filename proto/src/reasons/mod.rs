//! The reasons of conditions, Events and problems, each with its owner, its stage and its remedy.
//!
//! Reasons travel and are stored as text. Programs compare them as [`Reason`]s, and never read a message.

use std::fmt;

use serde::Serialize;

macro_rules! reasons {
    (@stage Any) => { None };
    (@stage $stage:ident) => { Some(Stage::$stage) };
    ($($stage:ident: $($name:ident by $owner:ident),+ => $remedy:literal;)+) => {
        /// Why a condition holds or does not, or why an Event was written.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $($(#[doc = concat!("`", stringify!($name), "`. ", $remedy)] $name,)+)+
            /// A reason from another release or another program.
            Other(Box<str>),
        }

        impl Reason {
            /// Every reason that this release knows.
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+];

            /// Reads a reason from a condition or a message of the protocol.
            pub fn parse(text: &str) -> Self {
                match text {
                    $($(stringify!($name) => Self::$name,)+)+
                    other => Self::Other(other.into()),
                }
            }

            /// The reason as one CamelCase word.
            pub fn as_str(&self) -> &str {
                match self {
                    $($(Self::$name => stringify!($name),)+)+
                    Self::Other(other) => other,
                }
            }

            /// The program that finds this reason. `None` if this release does not know the reason.
            pub fn owner(&self) -> Option<Owner> {
                match self {
                    $($(Self::$name => Some(Owner::$owner),)+)+
                    Self::Other(_) => None,
                }
            }

            /// The step of a request's path that the reason is about. `None` if that depends on what gives it.
            pub fn stage(&self) -> Option<Stage> {
                match self {
                    $($(Self::$name)|+ => reasons!(@stage $stage),)+
                    Self::Other(_) => None,
                }
            }

            /// What to do about the reason. `None` if nothing is wrong, or this release does not know the reason.
            pub fn remedy(&self) -> Option<&'static str> {
                let remedy = match self {
                    $($(Self::$name)|+ => $remedy,)+
                    Self::Other(_) => "",
                };
                (!remedy.is_empty()).then_some(remedy)
            }
        }
    };
}

mod table;

pub use self::table::Reason;

impl Reason {
    /// Whether the reason says that connections fail at some management nodes, although the others may serve.
    pub fn is_gap(&self) -> bool {
        matches!(self, Self::NodeWithoutEnvoy | Self::NodeWithoutForwarder)
    }
}

/// The program that finds a reason. An agent also shows the hub's reasons, and the plugin shows them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// The hub.
    Hub,
    /// The agent, without the hub.
    Agent,
    /// The hub and the agent, each about its own part.
    Both,
    /// The plugin, from what it reads and traces.
    Plugin,
}

/// The kinds of step, in the order of a path.
#[allow(missing_docs, reason = "docs/cli.md describes the steps")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Stage {
    Hub,
    Agent,
    Tenant,
    Settings,
    Listener,
    Route,
    Mirror,
    Policy,
    AddressPool,
    Address,
    #[serde(rename = "DNSRecord")]
    DnsRecord,
    FrontService,
    Bridge,
    Proxy,
    ListenerPort,
    Certificate,
    Backend,
    Export,
    Companion,
    Nodes,
    NodePort,
    Relay,
    Connector,
    #[serde(rename = "BackendTLS")]
    BackendTls,
    Pods,
    LoadBalancer,
}

impl Stage {
    /// What a sentence calls the stage.
    pub fn words(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Agent => "agent",
            Self::Tenant => "Tenant",
            Self::Settings => "settings",
            Self::Listener => "listener",
            Self::Route => "route",
            Self::Mirror => "mirror",
            Self::Policy => "policy",
            Self::AddressPool => "address pool",
            Self::Address => "address",
            Self::DnsRecord => "DNS record",
            Self::FrontService => "front Service",
            Self::Bridge => "bridge",
            Self::Proxy => "Proxy",
            Self::ListenerPort => "listener port",
            Self::Certificate => "certificate",
            Self::Companion => "companion",
            Self::BackendTls => "backend TLS",
            Self::Backend => "backend",
            Self::Export => "export",
            Self::Nodes => "nodes",
            Self::NodePort => "NodePort",
            Self::Relay => "relay",
            Self::Connector => "connector",
            Self::Pods => "pods",
            Self::LoadBalancer => "load balancer",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
