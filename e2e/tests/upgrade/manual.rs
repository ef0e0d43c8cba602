//! The steps of docs/upgrading.md, run as that page prints them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use fairlead_e2e::manual::Page;
use fairlead_e2e::{Controller, Run, guard, lab};

/// The tag of this checkout's image on the lab's nodes, which stands for the new release's number.
const TAG: &str = "dev";

/// Runs the manual's `helm upgrade` for a hub or an agent.
pub fn upgrade(controller: Controller) {
    let page = Page::read("docs/upgrading.md").text.replace("\\\n", "");
    let start = format!("helm upgrade {} ", controller.name);
    let command =
        page.lines().map(str::trim).find(|line| line.starts_with(&start)).expect("the manual has the command");
    let command = command.replace("--kube-context east", &format!("--kube-context {}", controller.cluster));

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("dist")).unwrap();
    let chart = folder.path().join(format!("dist/{}-{TAG}.tgz", controller.name));
    symlink(lab::packaged_chart(controller.name), chart).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", &command]).current_dir(&folder).env("VERSION", TAG).env("HOME", folder.path());
    Run::of(shell.env("KUBECONFIG", controller.cluster.kubeconfig())).success().unwrap();
}

/// Puts this checkout's plugin on the lab's `PATH`, in place of the release's.
pub fn upgrade_plugin() {
    let state = Path::new(guard::STATE);
    fs::rename(state.join("built"), state.join("programs")).unwrap();
}
