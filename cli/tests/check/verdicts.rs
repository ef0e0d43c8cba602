//! The verdicts on Ingresses, Services and the ConfigMaps of ingress-nginx.

use serde_json::json;

use super::{SHOP, check, core, ingress, list, run};

#[test]
fn each_object_is_served_differs_or_is_refused() {
    let checked = check(SHOP, &["-n", "shop"]);
    let expected =
        ["admin Refused AccessControlUnsupported", "blog Differs IgnoredAnnotations", "db Served", "web Served"];
    assert_eq!(checked.verdicts(), expected);
    assert_eq!(checked.assumed(), ["Secret shop shop-tls", "Service shop web"]);
    let report = checked.json();
    assert_eq!((checked.code, &report["honoured"]), (1, &json!(false)));
    assert_eq!(report["chartValues"], json!({"ingress.otherClasses": ["nginx"]}));
    assert_eq!(report["notExamined"], json!({"Deployment": 1}));

    let printed = run(&["-f", "-"], SHOP).stdout;
    assert!(printed.contains("refused  Ingress default/admin (standard input:31)") && printed.contains("Remedy: "));
    assert!(printed.ends_with("4 objects: 2 served unchanged, 1 with a difference, 1 refused, 0 skipped\n"));
}

#[test]
fn an_ingress_alone_passes_on_what_is_assumed() {
    let checked = check(SHOP.split("---").next().unwrap(), &[]);
    assert_eq!((checked.code, checked.verdicts()), (0, vec!["web Served".into()]));
}

#[test]
fn what_the_files_hold_is_not_assumed_to_be_better() {
    let mut secure = ingress("a", None);
    secure["spec"]["tls"] = json!([{"secretName": "tls"}]);
    let secret = core("Secret", "tls", "stringData", json!({"tls.crt": "no", "tls.key": "no"}));
    let service = core("Service", "web", "spec", json!({"ports": [{"port": 81}]}));
    let checked = check(list(&[secure, secret, service]), &[]);
    assert_eq!(checked.verdicts(), ["a Refused BackendNotFound InvalidCertificate"]);
    assert!(checked.assumed().is_empty());
}

#[test]
fn a_certificate_in_string_data_is_read_and_must_be_for_its_host() {
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    let data = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
    let [a, b] = ["a", "b"].map(|name| {
        let mut secure = ingress(name, None);
        secure["spec"]["tls"] = json!([{"secretName": "tls"}]);
        secure
    });
    let checked = check(list(&[a, b, core("Secret", "tls", "stringData", data)]), &[]);
    assert_eq!(checked.verdicts(), ["a Served", "b Refused CertificateMismatch"]);
}

#[test]
fn an_ingress_with_no_rule_is_not_served() {
    let mut empty = ingress("a", None);
    empty["spec"] = json!({});
    assert_eq!(check(empty.to_string(), &[]).verdicts(), ["a Refused NotServed"]);
}

#[test]
fn the_later_of_two_ingresses_loses_their_path() {
    let mut later = ingress("z", None);
    later["metadata"]["name"] = json!("a");
    assert_eq!(check(list(&[ingress("z", None), later]), &[]).verdicts(), ["a Refused Conflict", "z Served"]);
}

#[test]
fn another_controllers_class_is_skipped_unless_it_is_named() {
    let class = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": "inner"},
        "spec": {"controller": "k8s.io/ingress-nginx"},
    });
    let classes = [("a", Some("inner")), ("b", None), ("c", Some("traefik")), ("d", Some("fairlead"))];
    let input = list(&[&classes.map(|(name, class)| ingress(name, class))[..], &[class]].concat());
    let checked = check(&input, &[]);
    assert_eq!(checked.verdicts(), ["a Served", "b Served", "c Skipped NotServed", "d Served"]);
    let values = json!({"ingress.default": true, "ingress.otherClasses": ["inner"]});
    assert_eq!((checked.code, &checked.json()["chartValues"]), (0, &values));
    assert_eq!(check(&input, &["--class", "traefik"]).verdicts()[2], "c Served");
    assert_eq!(check(list(&[ingress("c", Some("traefik"))]), &[]).code, 4);
    assert_eq!(check(list(&[ingress("e", Some("fairled"))]), &[]).verdicts(), ["e Refused UnknownClass"]);
}

#[test]
fn load_balancers_are_taken_over_whatever_address_they_show() {
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "a"}, "ports": [{"port": 80}]});
    let mut all = ["a", "b", "c", "d", "e", "f"].map(|name| core("Service", name, "spec", spec.clone()));
    all[0]["status"] = json!({"loadBalancer": {"ingress": [{"ip": "203.0.113.9"}]}});
    all[1]["metadata"]["annotations"] = json!({"fairlead.dev/no-such-setting": "1"});
    all[2]["spec"]["ports"][0]["protocol"] = json!("SCTP");
    all[3]["spec"]["loadBalancerClass"] = json!("example.com/lb");
    all[4]["metadata"]["annotations"] = json!({"fairlead.dev/adopt": "false"});
    all[5]["metadata"]["annotations"] = json!({"fairlead.dev/failover-to": "standby"});
    let checked = check(list(&all), &[]);
    let verdicts: Vec<_> = checked.verdicts().iter().map(|it| it.split(' ').nth(1).unwrap().to_owned()).collect();
    assert_eq!(verdicts, ["Served", "Differs", "Refused", "Skipped", "Skipped", "Served"], "{checked:?}");
    assert_eq!(checked.json()["edits"][0]["objects"][0]["name"], "a");
    assert_eq!(check(list(&all), &["--class=example.com/lb"]).verdicts()[3], "d Served");
}

#[test]
fn an_outside_name_needs_its_chart_value() {
    let service = core("Service", "web", "spec", json!({"type": "ExternalName", "externalName": "web.example.net"}));
    let input = list(&[ingress("a", None), service]);
    assert_eq!(check(&input, &[]).verdicts(), ["a Refused ExternalNameNotAllowed"]);
    assert_eq!(check(&input, &["--external-names=*.example.net"]).verdicts(), ["a Served"]);
}

#[test]
fn the_settings_of_ingress_nginx_are_never_lost_in_silence() {
    let labelled = |name, data| {
        let mut map = core("ConfigMap", name, "data", data);
        map["metadata"]["labels"] =
            json!({"app.kubernetes.io/name": "ingress-nginx", "app.kubernetes.io/component": "controller"});
        map
    };
    let maps = [
        labelled("empty", json!({})),
        labelled("guarded", json!({"global-auth-url": "https://user:hunter2@auth.test"})),
        labelled("tuned", json!({"allow-snippet-annotations": "true", "enable-modsecurity": "false"})),
        core("ConfigMap", "tcp-services", "data", json!({"5432": "shop/db:5432"})),
        core("ConfigMap", "unrelated", "data", json!({"block-cidrs": "192.0.2.0/24"})),
    ];
    let checked = check(list(&maps), &[]);
    let expected =
        ["guarded Refused AccessControlUnsupported", "tcp-services Refused NotServed", "tuned Differs IgnoredSettings"];
    assert_eq!(checked.verdicts(), expected);
    assert!(!checked.stdout.contains("hunter2"));
}

#[test]
fn text_from_objects_is_escaped() {
    let input = list(&[ingress("a", Some("\u{202e}x\u{1b}[2J"))]);
    for format in ["-owide", "-ojson", "-oyaml"] {
        let printed = run(&["-f", "-", format], &input).stdout;
        assert!(printed.contains("202e") && !printed.contains(['\u{1b}', '\u{202e}']), "{printed:?}");
    }
}

#[test]
fn a_canary_and_a_map_of_users_are_served_and_a_misspelling_is_told_the_likely_name() {
    let annotated = |name: &str, host: &str, annotations: &[(&str, &str)]| {
        let mut ingress = ingress(host, None);
        ingress["metadata"]["name"] = json!(name);
        for (key, value) in annotations {
            ingress["metadata"]["annotations"][format!("nginx.ingress.kubernetes.io/{key}")] = json!(value);
        }
        ingress
    };
    let canary = [("canary", "true"), ("canary-weight", "30")];
    let users = [("auth-type", "basic"), ("auth-secret", "users"), ("auth-secret-type", "auth-map")];
    let input = list(&[
        annotated("a", "shop", &users),
        annotated("b", "shop", &canary),
        annotated("c", "alone", &canary),
        annotated("d", "typo", &[("auth-typ", "basic"), ("proxy-bodysize", "1k")]),
    ]);
    let checked = check(input, &[]);
    let misspelt = "d Refused AccessControlUnsupported IgnoredAnnotations";
    assert_eq!(checked.verdicts(), ["a Served", "b Served", "c Refused CanaryWithoutMain", misspelt]);
    for name in ["auth-type", "proxy-body-size"] {
        assert!(checked.stdout.contains(&format!("Did you mean nginx.ingress.kubernetes.io/{name}?")), "{checked:?}");
    }
}

#[test]
fn the_examples_of_the_policies_are_served_and_one_that_is_left_out_only_differs() {
    let blocks = include_str!("../../../docs/policies.md").split("```yaml\n").skip(1);
    let examples = Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap())).join("---\n");
    let checked = check(&examples, &["-n", "shop"]);
    assert_eq!((checked.code, &checked.json()["summary"]["served"]), (0, &json!(7)), "{checked:?}");
    let checked = check(examples.replace("compression: {}", "compression: {encodings: [zip]}"), &["-n", "shop"]);
    assert!(checked.verdicts().contains(&"answers Differs Invalid".to_owned()), "{checked:?}");
}
