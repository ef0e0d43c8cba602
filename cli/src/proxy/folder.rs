//! The folder that a running Envoy reads. Whenever it looks, it finds whole files, and a key with its own certificate.
//!
//! ```text
//! tls.key ─▶ credentials/tls.key      credentials ─▶ .credentials-HASH/
//! ```
//!
//! New credentials go in a new folder, and one rename of the link switches them all. That rename is also what Envoy
//! watches for.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use fairlead_proto::Digest;

use crate::exit::Exit;

const LINK: &str = "credentials";
const GENERATION: &str = ".credentials-";
const DRAFT: &str = ".draft";
const SET_GROUP: u32 = 0o2000;

/// A folder, which is locked for as long as this value lives.
pub struct Folder {
    path: String,
    handle: File,
    /// The group that may read, which its owner asks for with the setgid bit.
    readers: Option<u32>,
}

impl Folder {
    /// Creates the folder, or opens one that is empty or has the file `mark`.
    pub fn open(path: &Path, mark: &str) -> Result<Self> {
        let refuse = |cause: &str| Exit::Usage.because(format!("{} {cause}", path.display()));
        if path.is_file() {
            return Err(refuse("is a file. Pass a folder as --dir"));
        }
        let open = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let handle = File::open(path)?;
            handle.lock()?;
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            io::Result::Ok((path.canonicalize()?, handle.metadata()?, names, handle))
        };
        let (absolute, found, names, handle) = open().with_context(|| format!("cannot open {}", path.display()))?;
        if found.mode() & 0o002 != 0 {
            return Err(refuse("can be written by every user. Pass another --dir, or run chmod o-w on it"));
        }
        if !names.iter().any(|name| name == mark) && names.iter().any(|name| name != DRAFT) {
            return Err(refuse("holds other files. Pass a new or empty folder as --dir"));
        }
        let path = absolute.into_os_string().into_string().map_err(|_| refuse("is not UTF-8, which Envoy needs"))?;
        Ok(Self { path, handle, readers: (found.mode() & SET_GROUP != 0).then(|| found.gid()) })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn read(&self, name: &str) -> Result<Option<String>> {
        let bytes =
            unless_absent(fs::read(self.at(name))).with_context(|| format!("cannot read {}/{name}", self.path))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Makes a file hold `text`, and returns whether it did not.
    pub fn write(&self, name: &str, text: &str) -> Result<bool> {
        let differs = self.read(name)?.as_deref() != Some(text);
        let written = match differs || self.has_another_group(name) {
            true => self.replace(name, |draft| self.create(draft, text)),
            false => self.protect(&self.at(name), false),
        };
        written.with_context(|| format!("cannot write {}/{name}", self.path))?;
        Ok(differs)
    }

    /// Makes some files change as one, and returns whether any differed.
    pub fn swap(&self, files: &[(&str, String)]) -> Result<bool> {
        let mut differs = false;
        for (name, text) in files {
            differs |= self.read(name)?.as_ref() != Some(text);
        }
        let anew = differs || files.iter().any(|(name, _)| self.has_another_group(name));
        self.switch(files, anew).with_context(|| format!("cannot write the credentials in {}", self.path))?;
        Ok(differs)
    }

    /// Whether a file is from before the folder got its group. Written again, it inherits that.
    fn has_another_group(&self, name: &str) -> bool {
        self.readers.is_some_and(|group| fs::metadata(self.at(name)).is_ok_and(|file| file.gid() != group))
    }

    fn switch(&self, files: &[(&str, String)], anew: bool) -> io::Result<()> {
        let mut current = unless_absent(fs::read_link(self.at(LINK)))?.unwrap_or_default();
        if anew {
            // The name in use is part of the hash, so even a repair never writes where Envoy reads.
            let fresh = format!("{GENERATION}{}", Digest::of(format!("{current:?}{files:?}")));
            let place = self.at(&fresh);
            unless_absent(fs::remove_dir_all(&place))?;
            DirBuilder::new().mode(0o700).create(&place)?;
            for (name, text) in files {
                self.create(&place.join(name), text)?;
            }
            self.protect(&place, true)?;
            File::open(&place)?.sync_all()?;
            self.link(LINK, Path::new(&fresh))?;
            current = fresh.into();
        }
        self.protect(&self.at(LINK), true)?;
        for (name, _) in files {
            self.link(name, &Path::new(LINK).join(name))?;
            self.protect(&self.at(name), false)?;
        }
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            if name.to_string_lossy().starts_with(GENERATION) && name != current {
                fs::remove_dir_all(Path::new(&self.path).join(name))?;
            }
        }
        Ok(())
    }

    fn link(&self, name: &str, target: &Path) -> io::Result<()> {
        match fs::read_link(self.at(name)) {
            Ok(found) if found == target => Ok(()),
            _ => self.replace(name, |draft| symlink(target, draft)),
        }
    }

    fn replace(&self, name: &str, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let draft = self.at(DRAFT);
        unless_absent(fs::remove_file(&draft))?;
        make(&draft)?;
        fs::rename(draft, self.at(name))?;
        self.handle.sync_all()
    }

    fn create(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(text.as_bytes())?;
        self.protect(path, false)?;
        file.sync_all()
    }

    /// Sets the mode whatever the umask is, and mends one that was loosened.
    fn protect(&self, path: &Path, is_folder: bool) -> io::Result<()> {
        let mode = match (is_folder, self.readers.is_some()) {
            (true, true) => 0o750,
            (true, false) => 0o700,
            (false, true) => 0o640,
            (false, false) => 0o600,
        };
        if fs::metadata(path)?.permissions().mode() & 0o777 == mode {
            return Ok(());
        }
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn at(&self, name: &str) -> PathBuf {
        Path::new(&self.path).join(name)
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(version: &str) -> [(&'static str, String); 2] {
        [("tls.crt", format!("certificate {version}")), ("tls.key", format!("key {version}"))]
    }

    fn mode(path: PathBuf) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_renewal_replaces_one_link_and_leaves_no_old_key() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open(&parent.path().join("new/edge"), "mark").unwrap();
        let inodes = || [LINK, "tls.key"].map(|name| fs::symlink_metadata(folder.at(name)).unwrap().ino());
        assert!(folder.swap(&pair("1")).unwrap());
        let (first, before) = (folder.at(LINK).canonicalize().unwrap(), inodes());
        assert!(!folder.swap(&pair("1")).unwrap() && inodes() == before);

        assert!(folder.swap(&pair("2")).unwrap() && inodes()[1] == before[1] && !first.exists());
        assert_eq!(folder.read("tls.key").unwrap().as_deref(), Some("key 2"));
        assert_eq!(["", LINK, "tls.key"].map(|name| mode(folder.at(name))), [0o700, 0o700, 0o600]);
    }

    #[test]
    fn a_damaged_or_exposed_key_is_mended() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::open(parent.path(), "mark").unwrap();
        folder.swap(&pair("1")).unwrap();
        fs::set_permissions(folder.at("tls.key"), Permissions::from_mode(0o644)).unwrap();
        assert!(!folder.swap(&pair("1")).unwrap() && mode(folder.at("tls.key")) == 0o600);
        fs::write(folder.at("tls.key"), "").unwrap();
        assert!(folder.swap(&pair("1")).unwrap());
        assert_eq!(folder.read("tls.key").unwrap().as_deref(), Some("key 1"));
    }

    #[test]
    fn only_a_setgid_folder_lets_its_group_read() {
        let parent = tempfile::tempdir().unwrap();
        for (folder_mode, key_mode) in [(0o755, 0o600), (0o2750, 0o640)] {
            fs::set_permissions(parent.path(), Permissions::from_mode(folder_mode)).unwrap();
            let folder = Folder::open(parent.path(), "tls.key").unwrap();
            folder.swap(&pair("1")).unwrap();
            assert_eq!(mode(folder.at("tls.key")), key_mode);
        }
    }

    #[test]
    fn files_from_before_the_folder_got_its_group_are_written_again() {
        let parent = tempfile::tempdir().unwrap();
        let mut folder = Folder::open(parent.path(), "mark").unwrap();
        let fill = |folder: &Folder| {
            let changed = folder.write("mark", "text").unwrap() | folder.swap(&pair("1")).unwrap();
            (changed, ["mark", "tls.key"].map(|name| fs::metadata(folder.at(name)).unwrap().ino()))
        };
        let (_, before) = fill(&folder);
        let own = fs::metadata(folder.at("mark")).unwrap().gid();
        folder.readers = Some(own);
        assert_eq!(fill(&folder), (false, before));

        // Held open, so that their inodes are not used again.
        let _old = ["mark", "tls.key"].map(|name| File::open(folder.at(name)).unwrap());
        folder.readers = Some(own ^ 1);
        let (changed, after) = fill(&folder);
        assert!(!changed && after[0] != before[0] && after[1] != before[1]);
    }

    #[test]
    fn a_folder_that_is_open_to_all_or_holds_anothers_files_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let refusal = || Folder::open(parent.path(), "mark").err().unwrap().to_string();
        fs::write(parent.path().join("tls.key"), "theirs").unwrap();
        assert!(refusal().contains("holds other files"));
        fs::set_permissions(parent.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(refusal().contains("every user"));
    }
}
