pub mod arbitrary;
mod binding;
mod bounds;
mod syntax;

use fairlead_runtime::Key;

use super::*;

/// Services that every table may bind.
#[derive(Debug)]
pub struct Fixed(pub Vec<Port>);

impl Fixed {
    /// These Services of the namespace `shop`, each with the port `http`, 80.
    pub fn shop<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Self {
        let target = |name: S| Target { service: Key::new("shop", name.as_ref()), port: 80 };
        Self(names.into_iter().map(|name| Port { target: target(name), name: "http".into() }).collect())
    }
}

impl Directory for Fixed {
    fn ports(&self, namespace: Option<&str>, service: Option<&str>) -> Vec<Port> {
        let fits = |Port { target: Target { service: key, .. }, .. }: &&Port| {
            namespace.is_none_or(|namespace| *key.namespace == *namespace)
                && service.is_none_or(|name| *key.name == *name)
        };
        self.0.iter().filter(fits).cloned().collect()
    }
}

/// A table in which `/#/k` is short for the port `http` of the namespace `shop`.
fn table(text: &str) -> Table {
    text.replace("/#/k8s", "K8S").replace("/#/k", "K8S/shop/http").replace("K8S", "/#/k8s").parse().unwrap()
}

fn compiled(text: &str, length: Length, services: &Fixed) -> Result<Compiled, limits::Exceeded> {
    compile(&table(text), &Names { prefix: &"/svc".parse().unwrap(), length, admits: &|_| true }, services)
}

fn show_split(split: &Split) -> String {
    let show = |(target, fraction): (&Option<Target>, &f64)| {
        let name = target.as_ref().map_or("nothing", |target| &target.service.name);
        if split.len() == 1 { name.to_owned() } else { format!("{name} {:.0}%", fraction * 100.0) }
    };
    split.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn show(outcome: &Outcome) -> String {
    if let Outcome::Bound(split) = outcome { show_split(split) } else { format!("{outcome:?}") }
}
