//! Builds the agent's chart into the program, so that the command which `tenant create` prints works anywhere.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let chart = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../deploy/fairlead-agent");
    println!("cargo::rerun-if-changed={}", chart.display());
    let mut entries = String::new();
    for file in files(&chart)? {
        entries += &format!("({:?}, include_str!({file:?})),\n", file.strip_prefix(&chart)?);
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("chart.rs"), format!("&[{entries}]"))?)
}

fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.extend(files(&entry.path())?);
        } else if !entry.file_name().to_string_lossy().starts_with('.') {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}
