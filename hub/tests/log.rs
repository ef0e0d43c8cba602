//! The log as the program writes it. The agent's is set up by the same code.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::process::Command;

use serde_json::Value;

/// The exit code and the log of a hub that finds no cluster.
fn run(flags: &[&str]) -> (Option<i32>, String) {
    let mut hub = Command::new(env!("CARGO_BIN_EXE_fairlead-hub"));
    hub.env_clear().env("KUBECONFIG", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-such-kubeconfig"));
    hub.args(["--namespace=system", "--pod-name=hub", "--pod-ips=127.0.0.1", "--envoy-image=envoy", "--xds-host=hub"]);
    let output = hub.args(flags).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn even_a_fatal_error_is_one_line_of_json() {
    let (code, log) = run(&["--log-format=json"]);
    let line: Value = serde_json::from_str(&log).unwrap();
    assert_eq!((code, line["level"].as_str()), (Some(1), Some("ERROR")), "{log}");
    assert!(line["message"].as_str().unwrap().starts_with("cannot configure a client"), "{log}");
    assert!(line["timestamp"].is_string() && line["target"].is_string(), "{log}");
}

#[test]
fn a_misspelt_level_names_the_flag_and_the_choices() {
    let (code, log) = run(&["--log-level=verbose"]);
    assert!(code == Some(2) && log.contains("--log-level") && log.contains("debug and trace"), "{log}");
}
