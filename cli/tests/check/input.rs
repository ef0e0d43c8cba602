//! The forms of input that are read, and what is said of those that are not.

use serde_json::{Value, json};

use super::{SHOP, check, core, ingress, list, run};

#[test]
fn what_powershell_and_helm_write_gives_the_same_verdicts() {
    let windows = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let helm = format!("---\n# Source: a.yaml\n{}---\n", SHOP.replace("---\n", "---\n# Source: empty.yaml\n---\n"));
    let expected = check(SHOP, &[]).verdicts();
    for input in [windows.into_bytes(), wide, helm.into_bytes()] {
        assert_eq!(check(input, &[]).verdicts(), expected);
    }
}

#[test]
fn json_is_read_as_a_list_an_array_or_a_stream() {
    let [a, b] = ["a", "b"].map(|name| ingress(name, None));
    let bare = [&a, &b].map(|it| json!({"metadata": it["metadata"], "spec": it["spec"]}));
    let typed = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressList", "items": bare});
    for input in [typed.to_string(), json!([a, b]).to_string(), format!("{a:#}\n{b:#}\n")] {
        assert_eq!(check(input, &[]).verdicts(), ["a Served", "b Served"]);
    }
}

#[test]
fn a_directory_is_its_yaml_and_json_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("below")).unwrap();
    for (file, name) in [("a.json", "a"), ("below/b.YML", "b"), ("c.txt", "c")] {
        std::fs::write(folder.path().join(file), ingress(name, None).to_string()).unwrap();
    }
    let checked = check(ingress("d", None).to_string(), &["-f", folder.path().to_str().unwrap()]);
    assert_eq!(checked.verdicts(), ["a Served", "b Served", "d Served"]);
}

#[test]
fn what_kubernetes_would_refuse_is_checked_as_it_was_meant_and_does_not_pass() {
    let mut all = ["a", "b", "c", "d"].map(|name| ingress(name, None));
    all[0]["metadata"]["annotations"] = json!({"nginx.ingress.kubernetes.io/enable-modsecurity": true});
    all[1]["apiVersion"] = json!("extensions/v1beta1");
    all[1]["spec"]["rules"][0]["http"]["paths"] = json!([{"backend": {"serviceName": "web", "servicePort": "http"}}]);
    all[2]["spec"]["tsl"] = json!([]);
    all[3]["spec"]["rules"] = json!("all");
    let expected =
        ["a Refused AccessControlUnsupported Invalid", "b Differs Invalid", "c Differs Invalid", "d Refused Invalid"];
    assert_eq!(check(list(&all), &[]).verdicts(), expected);
}

#[test]
fn input_with_nothing_to_examine_is_no_success() {
    for input in ["", "# a comment\n---\n", "some words", "apiVersion: apps/v1\nkind: Deployment\n"] {
        let checked = check(input, &[]);
        assert!(checked.code == 4 && checked.stderr.contains("found no Ingress"), "{checked:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_place_and_the_cause() {
    let secret = core("Secret", "a", "data", json!({"auth": "hunter2!"})).to_string();
    let cases: [(&[u8], &str); 6] = [
        (b"a: b\nc: [hunter2\nd: e\n", "line 3"),
        (b"a: b\nc: \xe9\n", "line 2 is not UTF-8"),
        (b"a: b\n---\napiVersion: v1\nkind: Service\nmetadata: {}\n", "input:3: the object has no metadata.name"),
        (b"kind: Ingress\nmetadata: {name: a}\n", "networking.k8s.io/v1"),
        (secret.as_bytes(), "auth is not base64"),
        (&vec![b' '; (64 << 20) + 1], "64 MiB"),
    ];
    for (input, words) in cases {
        let checked = check(input, &[]);
        assert!(checked.stderr.contains("standard input") && checked.stderr.contains(words), "{checked:?}");
        assert!(checked.code == 3 && !checked.stderr.contains("hunter2"), "{checked:?}");
    }
    assert!(run(&["-f", "absent.yaml"], "").stderr.contains("cannot read absent.yaml: No such file"));
}

#[test]
fn no_value_in_the_wrong_place_makes_it_panic() {
    fn pointers(value: &Value, own: String) -> Vec<String> {
        let children: Vec<_> = match value {
            Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
            _ => Vec::new(),
        };
        let below: Vec<_> = children.into_iter().flat_map(|(name, it)| pointers(it, format!("{own}/{name}"))).collect();
        [below, vec![own]].concat()
    }
    let service = core("Service", "web", "spec", json!({"type": "LoadBalancer", "ports": [{"port": 80}]}));
    for object in [ingress("a", None), service, core("Secret", "a", "data", json!({"a": ""}))] {
        for pointer in pointers(&object, String::new()) {
            for wrong in [json!(null), json!(-1), json!([7])] {
                let mut broken = object.clone();
                *broken.pointer_mut(&pointer).unwrap() = wrong;
                let checked = check(broken.to_string(), &[]);
                assert!(checked.code <= 4, "{broken}: {checked:?}");
            }
        }
    }
}
