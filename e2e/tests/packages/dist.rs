//! `make dist`, with debug builds.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use fairlead_e2e::lab::checkout;
use serde_json::Value;

use crate::chart::Chart;
use crate::{VERSION, run, tool};

fn make_dist(folder: &Path, profile: &str) -> Result<String> {
    let mut make = Command::new("make");
    // Cargo sets these for a test. Build scripts watch them, so they would have dependencies built again.
    let of_the_test = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(of_the_test) {
        make.env_remove(name);
    }
    make.current_dir(checkout()).arg("dist").arg(format!("PROFILE={profile}"));
    run(make.arg(format!("DIST={}", folder.display())))
}

#[test]
fn the_packages_are_whole_and_come_out_the_same_again() {
    let scratch = tempfile::tempdir().unwrap();
    let dist = scratch.path().join("with a space");
    make_dist(&dist, "debug").unwrap();
    let sums = fs::read_to_string(dist.join("SHA256SUMS")).unwrap();
    let checked = run(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&dist)).unwrap();
    assert_eq!(checked.lines().count(), 11, "{checked}");

    for program in ["fairlead-hub", "fairlead-agent", "fairlead-tunnel", "fairlead-forwarder", "kubectl-fairlead"] {
        let version = run(Command::new(dist.join("bin").join(program)).arg("--version")).unwrap();
        assert!(version.trim().ends_with(VERSION), "{version}");
    }
    let completions = run(Command::new(dist.join("bin/kubectl_complete-fairlead")).arg("ten")).unwrap();
    assert!(completions.starts_with("tenant"), "{completions}");
    assert!(fs::read_to_string(dist.join("THIRD-PARTY-LICENSES")).unwrap().contains("\n==== ring "));

    for chart in Chart::BOTH {
        let package = dist.join(format!("{}-{VERSION}.tgz", chart.0));
        let values = scratch.path().join("values.json");
        fs::write(&values, chart.most().to_string()).unwrap();
        let mut helm = tool("helm");
        helm.args(["template", chart.0]).arg(package).args(["--namespace=elsewhere", "--values"]).arg(values);
        assert!(run(&mut helm).unwrap() == chart.render(&chart.most(), &[]).unwrap(), "{chart:?} lost something");
        assert!(run(helm.arg("--set=replica=1")).unwrap_err().to_string().contains("'replica'"));
    }
    check_image(&dist.join(format!("fairlead-image-{VERSION}.tar")), scratch.path());

    make_dist(&dist, "debug").unwrap();
    assert_eq!(fs::read_to_string(dist.join("SHA256SUMS")).unwrap(), sums);
}

/// Skopeo's readers are Podman's too. The lab loads the archive with ctr, and runs it.
fn check_image(archive: &Path, scratch: &Path) {
    // Unlike a parser alone, a copy checks each blob against its digest.
    for transport in ["oci-archive", "docker-archive"] {
        let (source, copy) = (format!("{transport}:{}", archive.display()), scratch.join(transport));
        let copy = format!("dir:{}", copy.display());
        run(tool("skopeo").args(["--insecure-policy", "copy", &source, &copy])).unwrap();
        let image = run(tool("skopeo").args(["inspect", "--config", &copy])).unwrap();
        let config = serde_json::from_str::<Value>(&image).unwrap()["config"].take();
        assert_eq!(config["User"], "65532:65532");
        assert_eq!(config["Labels"]["org.opencontainers.image.version"], VERSION);
        assert_eq!(config["Labels"]["org.opencontainers.image.licenses"], "Apache-2.0");
    }
    let root = scratch.join("root.tar");
    run(tool("crane").args(["export", "-"]).arg(&root).stdin(fs::File::open(archive).unwrap())).unwrap();
    let files = run(Command::new("tar").arg("-tf").arg(root)).unwrap();
    for file in [
        "bin/fairlead-hub",
        "bin/fairlead-agent",
        "bin/fairlead-tunnel",
        "bin/fairlead-forwarder",
        "licenses/LICENSE",
        "licenses/THIRD-PARTY-LICENSES",
    ] {
        assert!(files.lines().any(|line| line.ends_with(file)), "{file} is not among {files}");
    }
}

#[test]
fn a_folder_with_other_files_is_not_replaced_and_a_profile_not_guessed() {
    let folder = tempfile::tempdir().unwrap();
    assert!(make_dist(folder.path(), "dev").unwrap_err().to_string().contains("release or debug"));
    fs::write(folder.path().join("notes"), "mine").unwrap();
    assert!(make_dist(folder.path(), "debug").unwrap_err().to_string().contains("holds notes"));
    let sums = run(Command::new("sha256sum").arg("notes").current_dir(&folder)).unwrap();
    fs::write(folder.path().join("SHA256SUMS"), sums).unwrap();
    assert!(make_dist(folder.path(), "debug").unwrap_err().to_string().contains("holds notes"));
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "mine");
}
