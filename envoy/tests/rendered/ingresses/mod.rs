//! The annotations of an Ingress, each tried with requests.

mod auth;
mod backends;
mod limits;
mod names;
mod requests;
mod snippets;
mod tls;

use std::fs;

use fairlead_translation::sources::ingress::{ANNOTATIONS, Support};
use serde_json::{Value, json};

/// An Ingress that sends a prefix such as `a.test/admin` to a Service. Each annotation is `NAME: VALUE`.
fn ingress(name: &str, prefix: &str, service: &str, annotations: &[&str]) -> Value {
    let (host, path) = prefix.split_at(prefix.find('/').unwrap());
    let annotation = |text: &&str| {
        let (name, value) = text.split_once(": ").unwrap();
        let is_own = ANNOTATIONS.iter().any(|it| it.name == name && it.support == Support::Own);
        (format!("{}/{name}", if is_own { "fairlead.dev" } else { "nginx.ingress.kubernetes.io" }), json!(value))
    };
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let paths = [json!({"path": path, "pathType": "ImplementationSpecific", "backend": backend})];
    json!({
        "kind": "Ingress",
        "metadata": {"name": name, "annotations": Value::from_iter(annotations.iter().map(annotation))},
        "spec": {"rules": [{"host": host, "http": {"paths": paths}}]},
    })
}

/// An Ingress that sends all of `NAME.test` to the Service `web`.
fn site(name: &str, annotations: &[&str]) -> Value {
    ingress(name, &format!("{name}.test/"), "web", annotations)
}

/// Gives the host of an Ingress the certificate in the Secret `tls`.
fn with_tls(mut ingress: Value) -> Value {
    ingress["spec"]["tls"] = json!([{"hosts": [ingress["spec"]["rules"][0]["host"]], "secretName": "tls"}]);
    ingress
}

#[test]
fn each_annotation_with_an_effect_is_used_in_one_of_these_tests() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rendered/ingresses")).unwrap();
    let tests: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let effective = ANNOTATIONS.iter().filter(|it| matches!(it.support, Support::Honoured | Support::Own));
    let untested = effective.map(|it| it.name).filter(|name| !tests.contains(&format!("\"{name}: ")));
    assert_eq!(Vec::from_iter(untested), [""; 0]);
}
