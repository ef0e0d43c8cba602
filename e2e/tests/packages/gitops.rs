//! Argo CD renders a chart away from the cluster at each refresh, and Flux compares what it stored with what is live.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::VERSION;
use crate::chart::{Chart, find, named};

const CLUSTER_SCOPED: [&str; 6] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

#[test]
fn the_same_values_render_the_same_on_install_on_upgrade_and_for_any_cluster() {
    for chart in Chart::BOTH {
        for values in [chart.least(), chart.most()] {
            let first = chart.render(&values, &[]).unwrap();
            assert!(first.contains("kind: Deployment"), "{first}");
            let other_cluster = ["--kube-version=1.32.0-eks.1", "--api-versions=monitoring.coreos.com/v1"];
            for options in [&[][..], &["--is-upgrade"], &other_cluster] {
                assert!(chart.render(&values, options).unwrap() == first, "{chart:?} differs with {options:?}");
            }
        }
    }
}

/// Two renders cannot show a `lookup`, which finds nothing without a cluster, or a date that changes once a day.
#[test]
fn no_template_asks_the_cluster_the_clock_or_chance() {
    const WORDS: [&str; 9] =
        ["lookup", "now", "ago", "uuidv4", "shuffle", "htpasswd", "bcrypt", "Revision", "getHostByName"];
    fn actions(path: &Path) -> Vec<String> {
        if path.is_dir() {
            return fs::read_dir(path).unwrap().flat_map(|entry| actions(&entry.unwrap().path())).collect();
        }
        let text = fs::read_to_string(path).unwrap();
        let found = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
        found.filter(|action| !action.contains("/*")).map(str::to_owned).collect()
    }
    for chart in Chart::BOTH {
        let actions = actions(&chart.folder().join("templates"));
        assert!(actions.len() > 50, "{chart:?} has only {actions:?}");
        for action in actions {
            let code: String = action.split('"').step_by(2).collect();
            for word in code.split(|c: char| !c.is_alphanumeric()) {
                let generates = word.strip_prefix("gen").is_some_and(|rest| rest.starts_with(char::is_uppercase));
                assert!(!(WORDS.contains(&word) || generates || word.starts_with("rand")), "{chart:?} has {action}");
            }
        }
    }
}

#[test]
fn each_object_can_be_applied_and_compared_as_it_is_rendered() {
    fn has_null(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_null),
            Value::Object(fields) => fields.values().any(has_null),
            other => other.is_null(),
        }
    }
    for (chart, values) in Chart::BOTH.into_iter().flat_map(|chart| [(chart, chart.least()), (chart, chart.most())]) {
        let mut seen = BTreeSet::new();
        for object in chart.objects(&values) {
            let (kind, metadata) = (object["kind"].as_str().unwrap(), &object["metadata"]);
            let name = format!("{kind} {}", metadata["name"]);
            assert!(seen.insert(name.clone()), "{name} is there twice");
            let home = if metadata["name"] == "fairlead-forwarder" { "kube-system" } else { "elsewhere" };
            let namespace = (!CLUSTER_SCOPED.contains(&kind)).then_some(home);
            assert_eq!(metadata["namespace"].as_str(), namespace, "{name}");
            assert!(!has_null(&object) && object.get("status").is_none(), "{name} would never be in sync: {object}");
            assert!(object.to_string().len() < 256 << 10, "{name} is too large for a client-side apply");

            let annotation = |key: &str| metadata["annotations"][key].as_str().unwrap_or_default();
            assert!(["", "post-delete"].contains(&annotation("helm.sh/hook")), "{name} would run at each sync");
            let kept = kind == "CustomResourceDefinition" || metadata["name"] == "service-selector";
            assert_eq!(annotation("helm.sh/resource-policy") == "keep", kept, "{name}");
            assert_eq!(annotation("argocd.argoproj.io/sync-options").contains("Delete=false"), kept, "{name}");
        }
    }
}

#[test]
fn an_agent_with_a_token_secret_renders_no_secret_for_git_to_hold() {
    let objects = Chart::AGENT.objects(&json!({ "hub": { "address": "a", "tokenSecret": { "name": "sealed" } } }));
    assert!(objects.iter().all(|object| object["kind"] != "Secret"));
    let deployment = named(&objects, "Deployment", "fairlead-agent");
    assert_eq!(deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"], "sealed");
}

#[test]
fn the_hook_can_be_left_out_unless_it_is_to_purge() {
    for chart in Chart::BOTH {
        let has_hook = |options| chart.render(&chart.least(), options).unwrap().contains("helm.sh/hook");
        assert!(has_hook(&[]) && !has_hook(&["--set=uninstall.hook=false"]), "{chart:?}");
    }
    let refusal = Chart::AGENT.render(&Chart::AGENT.most(), &["--set=uninstall.hook=false"]).unwrap_err();
    assert!(refusal.to_string().contains("uninstall.purge needs uninstall.hook"), "{refusal}");
}

#[test]
fn charts_images_and_the_dockerfile_have_the_workspace_s_version() {
    for chart in Chart::BOTH {
        let about = chart.read("Chart.yaml");
        assert_eq!([&about["version"], &about["appVersion"]], [VERSION; 2], "{chart:?}");
        let objects = chart.objects(&chart.least());
        let images = objects.iter().filter_map(|object| object.pointer("/spec/template/spec/containers/0/image"));
        assert_eq!(images.collect::<Vec<_>>(), [&json!(format!("fairlead:{VERSION}")); 3], "{chart:?}");
    }
    let dockerfile = fs::read_to_string(fairlead_e2e::lab::checkout().join("deploy/Dockerfile")).unwrap();
    assert!(dockerfile.contains(&format!("org.opencontainers.image.version=\"{VERSION}\"")));
}

#[test]
fn the_chart_s_envoy_is_the_one_that_the_tests_run() {
    let image = Chart::HUB.read("values.yaml")["envoy"]["image"].take();
    let (_, version) = image.as_str().unwrap().rsplit_once("-v").unwrap();
    let tested = crate::run(crate::tool("envoy").arg("--version")).unwrap();
    assert!(tested.contains(&format!("/{version}/")), "the chart has {image}, and the tests {tested}");
}

#[test]
fn a_disruption_budget_needs_its_switch_and_a_second_replica() {
    for chart in Chart::BOTH {
        for (enabled, replicas, made) in [(true, 2, true), (false, 2, false), (true, 1, false)] {
            let (key, tunnel_end) = chart.tunnel_end();
            for (name, setting) in [(chart.0, "replicas".into()), (tunnel_end, format!("{key}.replicas"))] {
                let settings = format!("--set=podDisruptionBudget.enabled={enabled},{setting}={replicas}");
                let objects =
                    serde_saphyr::from_multiple(&chart.render(&chart.least(), &[&settings]).unwrap()).unwrap();
                assert_eq!(find(&objects, "PodDisruptionBudget", name).is_some(), made, "{name} with {settings}");
            }
        }
    }
}
