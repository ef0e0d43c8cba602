//! The join token that is installed with the agent.

use std::convert::Infallible;
use std::time::Duration;

use fairlead_pki::JoinToken;
use fairlead_proto::Reason;
use tokio::time::{Instant, sleep};

use super::{Failure, Process, REMINDER};
use fairlead_translation::notice::Notice;
use fairlead_translation::options;

/// How often the file is read again. The kubelet replaces it when its Secret changes.
const LOOK_AGAIN: Duration = Duration::from_secs(3);

pub(super) async fn read(hub: &options::Hub) -> Result<JoinToken, Failure> {
    let missing = |detail: String| {
        Failure::join(format!("there is no join token{detail}: set the chart's hub.token or hub.tokenSecret"))
    };
    let path = hub.token_file.as_ref().ok_or_else(|| missing(String::new()))?;
    let bytes = tokio::fs::read(path).await.map_err(|cause| missing(format!(" in {} ({cause})", path.display())))?;
    String::from_utf8_lossy(&bytes).parse::<JoinToken>().map_err(Failure::join)
}

/// Warns whenever the installed token is not for `tenant`, as which the agent is connected. An agent that has joined
/// never uses its token, so nothing else would show the mistake.
pub(super) async fn warn_of_another_tenant(process: &Process, tenant: &str) -> Infallible {
    let mut told: Option<(String, Instant)> = None;
    loop {
        if let Ok(JoinToken { tenant: other, .. }) = read(&process.hub).await
            && other != tenant
            && !told.as_ref().is_some_and(|(known, at)| *known == other && at.elapsed() < REMINDER)
        {
            let message = format!(
                "The installed join token is for the tenant {other}, but this cluster has joined as the tenant \
                 {tenant} and stays that. To move it to {other}, run on the management cluster: kubectl fairlead \
                 tenant revoke {tenant}. To stay, remove the token or install one for {tenant}."
            );
            if process.send_event(&Notice::warning(Reason::TokenIgnored, &message)).await {
                tracing::warn!(reason = %Reason::TokenIgnored, "{message}");
                told = Some((other, Instant::now()));
            }
        }
        sleep(LOOK_AGAIN).await;
    }
}
