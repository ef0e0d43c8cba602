//! The manual as tests read it: its pages, and what each YAML example on them is.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::Value;

use crate::Cluster;
use crate::lab::checkout;

/// The kinds that an example may create in a namespace of its own, where they disturb nobody.
const OWN_KINDS: [&str; 7] = ["Service", "Ingress", "Gateway", "HTTPRoute", "RoutePolicy", "Router", "ReferenceGrant"];
const ASKING_FOR_NAMES: [&str; 2] = ["fairlead.dev/hostname", "fairlead.dev/issue-certificate"];
/// The kinds that would change policy, addresses or rights for all tests, and the cluster of each.
const SHARED_KINDS: [(&str, Cluster); 7] = [
    ("AddressPool", Cluster::Hub),
    ("HubConfig", Cluster::Hub),
    ("Proxy", Cluster::Hub),
    ("Role", Cluster::Hub),
    ("Tenant", Cluster::Hub),
    ("ExportedServiceSet", Cluster::East),
    ("IngressClass", Cluster::East),
];

/// One Markdown file.
pub struct Page {
    /// Its path in the checkout.
    pub path: String,
    /// Its source.
    pub text: String,
}

/// One YAML document of a page.
#[derive(Debug)]
pub enum Example {
    /// An object of an application in a tenant.
    Own(Value),
    /// Such an object that asks the hub for a name or a certificate, which only the interop lab can give.
    Named(Value),
    /// An object that concerns a whole cluster.
    Shared(Cluster, Value),
    /// An object of MetalLB's, which only the interop lab can try.
    MetalLb(Value),
    /// Values, and the charts that have all their keys.
    Values(Vec<&'static str>, Value),
    /// The selector sets of the ConfigMap `service-selector`, as written.
    Selectors(String),
}

impl Page {
    /// Those at the top of the checkout and in `docs/`.
    pub fn all() -> Vec<Self> {
        let in_folder = |folder: &'static str| {
            let entries = checkout().join(folder).read_dir().expect("the folder exists").flatten();
            entries.map(move |entry| Path::new(folder).join(entry.file_name()).display().to_string())
        };
        let mut paths: Vec<_> = in_folder("").chain(in_folder("docs")).filter(|path| path.ends_with(".md")).collect();
        paths.sort();
        paths.iter().map(|path| Self::read(path)).collect()
    }

    /// The one at a path in the checkout.
    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(checkout().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self { path: path.into(), text }
    }

    /// Its Markdown, parsed.
    pub fn events(&self) -> Parser<'_> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }

    /// What its YAML blocks and the here-documents of its shell blocks hold. One that no test would try is an error.
    pub fn examples(&self) -> Result<Vec<Example>> {
        let mut examples = Vec::new();
        let mut events = self.events();
        while let Some(event) = events.next() {
            let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
            let lines =
                events.by_ref().map_while(|event| if let Event::Text(text) = event { Some(text) } else { None });
            let block: String = lines.map(|text| text.into_string()).collect();
            let found = examples_in(&language, &block).with_context(|| format!("in {}:\n{block}", self.path));
            examples.extend(found?);
        }
        Ok(examples)
    }
}

fn examples_in(language: &str, block: &str) -> Result<Vec<Example>> {
    let texts = match language {
        "" => bail!("the block names no language"),
        "yaml" | "yml" => vec![block],
        "sh" => here_documents(block).collect(),
        _ => Vec::new(),
    };
    ensure!(!texts.is_empty() || !block.contains("apiVersion:"), "put the object in a yaml block");
    let mut examples = Vec::new();
    for text in texts {
        for document in serde_saphyr::from_multiple::<Value>(text)? {
            examples.push(classify(document, text)?);
        }
    }
    Ok(examples)
}

fn here_documents(script: &str) -> impl Iterator<Item = &str> {
    script.split("<<").skip(1).filter_map(|rest| {
        let (opening, body) = rest.split_once('\n')?;
        let end = opening.split_whitespace().next()?.trim_matches(['\'', '"']);
        Some(body.split_once(&format!("\n{end}\n"))?.0)
    })
}

fn classify(document: Value, text: &str) -> Result<Example> {
    if document.is_array() {
        return Ok(Example::Selectors(text.into()));
    }
    if document["apiVersion"].as_str().is_some_and(|version| version.starts_with("metallb.io/")) {
        return Ok(Example::MetalLb(document));
    }
    if let Some(kind) = document["kind"].as_str() {
        return match SHARED_KINDS.iter().find(|(known, _)| *known == kind) {
            Some((_, cluster)) => Ok(Example::Shared(*cluster, document)),
            None if OWN_KINDS.contains(&kind) && ASKING_FOR_NAMES.iter().any(|key| text.contains(key)) => {
                Ok(Example::Named(document))
            }
            None if OWN_KINDS.contains(&kind) => Ok(Example::Own(document)),
            None => bail!("no test knows where a {kind} belongs: add it to {}", file!()),
        };
    }
    let keys = document.as_object().context("it is not an object, chart values or selectors")?;
    let mut charts = Vec::new();
    for chart in ["fairlead-hub", "fairlead-agent"] {
        let defaults = fs::read_to_string(checkout().join("deploy").join(chart).join("values.yaml"))?;
        let defaults: Value = serde_saphyr::from_str(&defaults)?;
        if keys.keys().all(|key| defaults.get(key).is_some()) {
            charts.push(chart);
        }
    }
    ensure!(!charts.is_empty(), "it has no kind, and neither chart has these values: show the whole object");
    Ok(Example::Values(charts, document))
}
