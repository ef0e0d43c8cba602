//! Fairlead runs on clusters that differ from the usual lab's.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Controller, PATIENCE, ScratchTenant, Undo, eventually, guard, interop, lab, status};
use serde_json::json;

#[test]
fn the_lab_has_kubernetes_1_32_with_iptables_and_helm_3() {
    interop::require();
    for node in Cluster::Hub.objects("Node").list().unwrap() {
        let version = node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap();
        assert!(version.starts_with("v1.32."), "{version}");
        let rules = lab::exec(status::name(&node), &["iptables", "--table=nat", "--list-rules", "KUBE-SERVICES"]);
        assert!(rules.unwrap().contains("fairlead-system/fairlead-hub"));
    }
    let helm = Cluster::Hub.helm(&["version", "--short"]).unwrap();
    assert!(helm.starts_with("v3."), "{helm}");
}

#[test]
fn every_pod_of_the_charts_runs_the_image_that_the_registry_has_under_its_digest() {
    interop::require();
    let digest = fs::read_to_string(Path::new(guard::STATE).join("registry/digest")).unwrap();
    let image = format!("fairlead.test/fairlead@{}", digest.trim());
    for controller in Controller::ALL_AND_EDGE {
        let pods = controller.objects("Pod").labelled(&format!("app.kubernetes.io/instance={}", controller.name));
        let mut pods = pods.unwrap();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        assert!(pods.len() > controller.pods().unwrap().len(), "the tunnel's pods are missing");
        for pod in pods {
            assert_eq!(pod["spec"]["containers"][0]["image"], image);
            assert_eq!(pod["status"]["containerStatuses"][0]["imageID"], image);
        }
    }
}

#[test]
fn more_than_32_envoys_fit_on_a_node_with_the_default_inotify_limit() {
    // The machine's setting, which no namespace of the lab covers.
    const LIMIT: &str = "/proc/sys/fs/inotify/max_user_instances";
    const ENVOYS: usize = 34;
    interop::require();
    let before = fs::read_to_string(LIMIT).unwrap();
    let _restored = Undo::by(|| fs::write(LIMIT, &before).unwrap());
    fs::write(LIMIT, "128").unwrap();

    let names: Vec<_> = (0..ENVOYS).map(|number| format!("crowd-{number}")).collect();
    let envoys = || {
        let mut pods = Controller::HUB.objects("Pod").labelled("fairlead.dev/proxy")?;
        pods.retain(|pod| names.iter().any(|name| pod["metadata"]["labels"]["fairlead.dev/proxy"] == *name));
        anyhow::Ok(pods)
    };
    let _removed = Undo::by(|| {
        names.iter().for_each(|name| Controller::HUB.objects("Proxy").delete(name).unwrap());
        eventually("the Envoys have gone", PATIENCE * 2, || {
            ensure!(envoys()?.is_empty(), "some are left");
            Ok(())
        });
    });
    // A shared Proxy has pods as soon as a Tenant names it.
    let declare = |name: &String| {
        let proxy = json!({
            "apiVersion": "fairlead.dev/v1alpha1", "kind": "Proxy",
            "metadata": { "name": name, "namespace": Controller::NAMESPACE },
            "spec": {
                "workload": "Deployment",
                "replicas": 1,
                "nodeSelector": { "kubernetes.io/hostname": "hub-2" },
                "resources": { "requests": { "cpu": "1m" } },
            },
        });
        Cluster::Hub.apply(proxy).unwrap();
        ScratchTenant::declare(name, json!({ "topology": "Global", "proxy": name, "addressPool": "" }))
    };
    let _tenants: Vec<_> = names.iter().map(declare).collect();

    eventually("all Envoys are ready at once", PATIENCE * 3, || {
        let ready = envoys()?.iter().filter(|pod| status::condition(pod, "Ready", true).is_ok()).count();
        ensure!(ready == ENVOYS, "{ready} are");
        Ok(())
    });
}
