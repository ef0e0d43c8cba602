//! What the plugin has in common with kubectl.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use fairlead_e2e::{Cluster, Namespace, PATIENCE, Run, Undo, eventually};
use serde_json::{Value, json};

use super::assert_run;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A folder that goes with the test.
fn folder(label: &str) -> (PathBuf, Undo<'static>) {
    let path = env::temp_dir().join(format!("fairlead-{label}-{}", std::process::id()));
    fs::create_dir_all(&path).unwrap();
    (path.clone(), Undo::by(move || drop(fs::remove_dir_all(path))))
}

/// A kubeconfig with one context, which has the cluster's name. With no `user`, it is the admin's.
fn kubeconfig(cluster: Cluster, user: Option<Value>, namespace: &str) -> String {
    let view = cluster.kubectl(&["config", "view", "--flatten", "--minify", "--output=json"]).unwrap();
    let (admin, name): (Value, _) = (serde_json::from_str(&view).unwrap(), cluster.name());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{ "name": name, "cluster": admin["clusters"][0]["cluster"] }],
        "users": [{ "name": name, "user": user.unwrap_or_else(|| admin["users"][0]["user"].clone()) }],
        "contexts": [{ "name": name, "context": { "cluster": name, "user": name, "namespace": namespace } }],
    });
    config.to_string()
}

fn shell(cluster: Cluster, script: &str) -> Run {
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", script]).env("KUBECONFIG", cluster.kubeconfig());
    Run::of(command.env("TERM", "xterm").env_remove("NO_COLOR"))
}

#[test]
fn kubeconfigs_merge_and_a_context_brings_its_namespace() {
    let (folder, _removed) = folder("contexts");
    let [absent, hub, east] = ["absent", "hub", "east"].map(|name| folder.join(name));
    fs::write(&hub, kubeconfig(Cluster::Hub, None, "default")).unwrap();
    fs::write(&east, kubeconfig(Cluster::East, None, "from-context")).unwrap();
    let list = env::join_paths([&absent, &hub, &east]).unwrap();
    let run = |args: &[&str]| Run::of(Command::new("kubectl-fairlead").args(args).env("KUBECONFIG", &list));

    assert_eq!(run(&["version", "-o", "json"]).json().unwrap(), json!({ "plugin": VERSION, "hub": VERSION }));
    assert_run(&run(&["--context", "east", "version", "-oyaml"]), 0, &["agent: "]);
    assert_run(&run(&["version", "--kubeconfig", east.to_str().unwrap()]), 0, &["agent: "]);
    assert_run(&run(&["delegate", "names", "/svc/a", "--context=east"]), 4, &["no Router from-context/names"]);
    assert_run(&run(&["-n", "other", "delegate", "names", "/svc/a", "--context=east"]), 4, &["no Router other/names"]);
    assert_run(&run(&["status", "--context", "north"]), 3, &["no context \"north\"", "get-contexts"]);
    assert_run(&run(&["status", "--kubeconfig", absent.to_str().unwrap()]), 3, &["absent"]);
}

#[test]
fn exec_and_oidc_credentials_work_and_a_refusal_names_the_permission() {
    let (folder, _removed) = folder("credentials");
    let namespace = Namespace::new(Cluster::West, "credentials");
    let token = eventually("the ServiceAccount has a token", PATIENCE, || {
        Cluster::West.kubectl(&["-n", namespace.name(), "create", "token", "default"])
    });
    let api = "client.authentication.k8s.io/v1";
    let credential = json!({ "apiVersion": api, "kind": "ExecCredential", "status": { "token": token.trim() } });
    let exec =
        json!({ "apiVersion": api, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never" });
    let oidc = json!({ "name": "oidc", "config": { "id-token": token.trim() } });
    let account = format!("system:serviceaccount:{}:default", namespace.name());
    for (user, words) in [
        (json!({ "exec": exec }), [&*account, "cannot list resource \"exportedservicesets\""]),
        (json!({ "auth-provider": oidc }), [&*account, "Ask for that permission"]),
        (json!({ "token": "stale" }), ["context west", "does not accept your credentials"]),
    ] {
        let file = folder.join("config");
        fs::write(&file, kubeconfig(Cluster::West, Some(user), "default")).unwrap();
        assert_run(&Cluster::West.fairlead(&["exports", "--kubeconfig", file.to_str().unwrap()]), 3, &words);
    }
}

#[test]
fn the_wrong_cluster_and_a_wrong_command_line_have_their_own_exit_codes() {
    assert_run(&Cluster::East.fairlead(&["top"]), 4, &["is a tenant cluster", "needs the management cluster"]);
    assert_run(&Cluster::East.fairlead(&["tenant", "create", "north"]), 4, &["needs the management cluster"]);
    assert_run(&Cluster::Hub.fairlead(&["delegate", "names", "/svc/a"]), 4, &["needs a tenant cluster"]);
    assert_run(
        &Cluster::Hub.fairlead(&["status", "--fairlead-namespace", "default"]),
        4,
        &["no Deployment of fairlead-hub"],
    );
    assert_run(&Cluster::Hub.fairlead(&["status", "--tenant", "north"]), 4, &["no Tenant north"]);
    assert_run(&Cluster::Hub.fairlead(&["status", "-o", "xml"]), 2, &["json, yaml, wide"]);
    assert_run(&Cluster::Hub.fairlead(&["tenant", "create", "North_1"]), 2, &["lower-case letters"]);
    assert_run(
        &Cluster::East.fairlead(&["status", "--tenant", "east"]),
        2,
        &["--tenant is for the management cluster"],
    );
}

#[test]
fn colour_needs_a_terminal_and_a_closed_pipe_ends_a_watch() {
    let on_terminal =
        |command: &str| shell(Cluster::Hub, &format!("script --quiet --command '{command}' /dev/null")).stdout;
    let coloured = on_terminal("kubectl-fairlead status --tenant east");
    assert!(coloured.contains("TENANT") && coloured.contains("\x1b["), "{coloured}");
    let piped = Cluster::Hub.fairlead(&["status", "--tenant", "east"]).stdout;
    for plain in [on_terminal("NO_COLOR=1 kubectl-fairlead status --tenant east"), piped] {
        assert!(plain.contains("TENANT") && !plain.contains('\x1b'), "{plain}");
    }
    let watch =
        shell(Cluster::Hub, "timeout 60 kubectl-fairlead top --tenant east --watch --interval 500ms | head -n 1");
    // It is 1 if an Envoy of another test's Proxy went away while it was being asked.
    assert!(matches!(watch.code, 0 | 1) && watch.stdout.contains("Envoy"), "{watch}");
    assert_eq!(watch.stderr, "");
}

#[test]
fn kubectl_completes_commands_flags_and_the_names_in_a_cluster() {
    let (folder, _removed) = folder("completion");
    let plugin = shell(Cluster::Hub, "command -v kubectl-fairlead").success().unwrap();
    symlink(plugin.trim(), folder.join("kubectl_complete-fairlead")).unwrap();
    let complete = |words: &str| {
        let run = shell(Cluster::Hub, &format!("PATH={}:$PATH kubectl __complete fairlead {words}", folder.display()));
        run.success().unwrap().lines().map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(complete("t"), ["tenant", "top", ":4"]);
    assert_eq!(complete("tenant token --ro"), ["--rotate", ":4"]);
    assert_eq!(complete("status -o ''"), ["json", "wide", "yaml", ":4"]);
    // A cluster that is slow to answer gives no names.
    for (words, name) in [("tenant revoke eas", "east"), ("explain tenant/wes", "tenant/west")] {
        eventually("the name is completed", PATIENCE, || {
            anyhow::ensure!(complete(words).contains(&name.to_owned()), "{name} is not offered");
            Ok(())
        });
    }
    let script = "source <(kubectl-fairlead completion bash) && complete -p kubectl-fairlead";
    assert_run(&shell(Cluster::Hub, script), 0, &["-F"]);
}
