//! Traffic to `edge`, which only its tunnel reaches. Its Tenant says nothing about nodes or the transport.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod external_names;
mod imports;
mod isolation;
mod plugin;
mod routes;
mod services;
mod sessions;
mod sharing;

use std::collections::BTreeSet;

use anyhow::Result;
use fairlead_e2e::Web;

/// The pods that answer some requests, each on a new connection. All of the requests must succeed.
fn pods_answering(web: &Web, requests: usize) -> Result<BTreeSet<String>> {
    (0..requests).map(|_| Ok(web.echo("/")?["pod"].as_str().unwrap().to_owned())).collect()
}
