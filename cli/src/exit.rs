//! Exit codes, and the errors that choose one.

use anyhow::Error;

/// How a command ended. The numbers are part of the interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Done, and nothing is wrong.
    Success = 0,
    /// The command ran, and found a problem.
    Problem = 1,
    /// The command line is wrong.
    Usage = 2,
    /// The command could not finish.
    Failed = 3,
    /// The object does not exist, or the cluster lacks that part of Fairlead.
    NotFound = 4,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Coded {
    exit: Exit,
    message: String,
}

impl Exit {
    pub fn problem_if(found: bool) -> Self {
        if found { Self::Problem } else { Self::Success }
    }

    /// An error that ends the program with this code.
    pub fn because(self, message: impl Into<String>) -> Error {
        Coded { exit: self, message: message.into() }.into()
    }

    pub fn of(error: &Error) -> Self {
        match error.downcast_ref::<Coded>() {
            Some(coded) => coded.exit,
            None if status_code(error) == Some(404) => Self::NotFound,
            None => Self::Failed,
        }
    }
}

/// Whether the API server refused for want of a permission.
pub fn is_forbidden(error: &Error) -> bool {
    status_code(error) == Some(403)
}

/// The HTTP status with which the API server refused.
pub fn status_code(error: &Error) -> Option<u16> {
    error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    })
}

/// An error and its causes on one line, without the wrappers and repetitions of the client libraries.
pub fn describe(error: &Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        let part = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => {
                parts.push(match status.code {
                    401 => "the API server does not accept your credentials. Log in again".into(),
                    403 => format!("{}. Ask for that permission, or use another --context", status.message),
                    _ => status.message.trim().to_owned(),
                });
                break;
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => continue,
            _ if cause.is::<hyper_util::client::legacy::Error>() && cause.source().is_some() => continue,
            _ if is_timeout(cause) => {
                parts.push("no answer within --request-timeout".into());
                break;
            }
            _ => cause.to_string(),
        };
        if !parts.last().is_some_and(|last| last.contains(&part)) {
            parts.push(part);
        }
    }
    parts.join(": ")
}

fn is_timeout(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<tower::timeout::error::Elapsed>()
        || cause.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::TimedOut)
}
