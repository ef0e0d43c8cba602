//! Reads and renders a chart.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use fairlead_e2e::lab::checkout;
use serde_json::{Value, json};

use crate::{run, tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chart(pub &'static str);

impl Chart {
    pub const HUB: Self = Self("fairlead-hub");
    pub const AGENT: Self = Self("fairlead-agent");
    pub const BOTH: [Self; 2] = [Self::HUB, Self::AGENT];

    /// The key of the values of its end of the tunnel, and the name of that Deployment.
    pub fn tunnel_end(self) -> (&'static str, &'static str) {
        if self == Self::HUB { ("relay", "fairlead-relay") } else { ("connector", "fairlead-agent-connector") }
    }

    pub fn folder(self) -> PathBuf {
        checkout().join("deploy").join(self.0)
    }

    /// One of its YAML or JSON files.
    pub fn read(self, file: &str) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(self.folder().join(file)).unwrap()).unwrap()
    }

    /// The values that it cannot do without.
    pub fn least(self) -> Value {
        if self == Self::HUB { json!({}) } else { json!({ "hub": { "address": "hub.test", "token": "token" } }) }
    }

    /// Those, with each switch that is off by default turned on.
    pub fn most(self) -> Value {
        fn turn_on(value: &mut Value) {
            match value {
                Value::Bool(on) => *on = true,
                Value::Object(fields) => fields.values_mut().for_each(turn_on),
                _ => {}
            }
        }
        let mut values = self.read("values.yaml");
        turn_on(&mut values);
        if self == Self::AGENT {
            for key in ["address", "token"] {
                values["hub"][key] = self.least()["hub"][key].take();
            }
            values["imports"]["selectors"] = json!([]);
        }
        values
    }

    /// The output of `helm template`.
    pub fn render(self, values: &Value, options: &[&str]) -> Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, values.to_string())?;
        let mut helm = tool("helm");
        helm.args(["template", self.0]).arg(self.folder()).args(["--namespace=elsewhere", "--values"]).arg(file.path());
        run(helm.args(options))
    }

    pub fn objects(self, values: &Value) -> Vec<Value> {
        serde_saphyr::from_multiple(&self.render(values, &[]).unwrap()).unwrap()
    }
}

/// The object of a kind with this name, if there is one.
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
}

/// The same for an object that must be there.
#[track_caller]
pub fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    find(objects, kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
}
