//! `exports` and `imports`: what tenants share, as the hub or one tenant sees it.

pub mod exports;
pub mod imports;

use anyhow::Result;
use fairlead_api::Export;
use kube::api::ListParams;

use crate::cluster;
use crate::cluster::Cluster;
use crate::output::{Text, Tone};

async fn stored_exports(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Export>> {
    cluster::list(&cluster.within(namespace), ListParams::default()).await
}

fn ports(export: &Export) -> Vec<String> {
    export.spec.0.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol().as_str_name())).collect()
}

fn toned(state: &str) -> Text {
    let tone = match state {
        "Imported" => Tone::Good,
        "Offered" | "NotSelected" => Tone::Plain,
        "Pending" => Tone::Warning,
        _ => Tone::Bad,
    };
    tone.of(state)
}

/// The messages that follow a table, each once.
fn remarks(messages: impl IntoIterator<Item = String>) -> Vec<Text> {
    let mut told = std::collections::BTreeSet::new();
    let mut lines: Vec<Text> = messages.into_iter().filter(|it| told.insert(it.clone())).map(Text::from).collect();
    if !lines.is_empty() {
        lines.insert(0, Text::default());
    }
    lines
}
