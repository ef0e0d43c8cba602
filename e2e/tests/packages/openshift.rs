//! What the charts need on OpenShift. No test runs OpenShift itself.

use fairlead_e2e::monitoring::{of_kind, render};
use fairlead_e2e::status;
use serde_json::json;

#[test]
fn each_chart_may_write_slices_that_list_pods_and_can_leave_the_user_to_the_cluster() {
    let rule =
        json!({"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices/restricted"], "verbs": ["create"]});
    for chart in ["fairlead-hub", "fairlead-agent"] {
        let objects = render(chart, json!({"podSecurityContext": {"runAsUser": null, "runAsGroup": null}})).unwrap();
        let mut rules = of_kind(&objects, "ClusterRole").flat_map(|role| status::items(&role["rules"]));
        assert!(rules.any(|found| *found == rule), "{chart}");
        for deployment in of_kind(&objects, "Deployment") {
            let context = &deployment["spec"]["template"]["spec"]["securityContext"];
            assert_eq!(context["runAsNonRoot"], true, "{chart}");
            assert!(context["runAsUser"].is_null() && context["runAsGroup"].is_null(), "{chart}: {context}");
        }
    }
}
