//! The agent's chart of this release, for a machine that has no checkout and no chart repository.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use fairlead_proto::Digest;

/// Each file's path within the chart, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/chart.rs"));

/// Writes the chart into the user's cache, and gives its folder.
pub fn unpack() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    let charts =
        cache.context("there is no home folder to write the agent's chart to. Pass --chart")?.join("fairlead/charts");
    unpack_into(&charts)
        .with_context(|| format!("cannot write the agent's chart to {}; pass --chart", charts.display()))
}

/// Writes the chart into a folder named after its content, so that a command printed earlier keeps its chart.
fn unpack_into(charts: &Path) -> Result<PathBuf> {
    let digest = Digest::of(format!("{FILES:?}"));
    let folder = charts.join(format!("fairlead-agent-{}-{}", crate::VERSION, hex::encode(&digest.as_bytes()[..4])));
    for (name, text) in FILES {
        let path = folder.join(name);
        if fs::read_to_string(&path).ok().as_deref() != Some(*text) {
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            // Another run's helm may be reading the chart.
            let draft = charts.join(format!(".draft-{}", std::process::id()));
            fs::write(&draft, text)?;
            fs::rename(draft, path)?;
        }
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_mended() {
        let cache = tempfile::tempdir().unwrap();
        let folder = unpack_into(cache.path()).unwrap();
        fs::write(folder.join("values.yaml"), "").unwrap();
        fs::remove_dir_all(folder.join("templates")).unwrap();
        assert_eq!(unpack_into(cache.path()).unwrap(), folder);
        assert!(fs::read_to_string(folder.join("values.yaml")).unwrap().contains("hub:"));
        assert!(folder.join("templates/deployment.yaml").is_file());
    }
}
