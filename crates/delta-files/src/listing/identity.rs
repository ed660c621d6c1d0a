//! Recognizes a file that has been loaded before, even if it is now reached by another path.
//!
//! A table's record of loads gets an entry for each of a file's names, with the file's size and
//! modification time:
//!
//! | Name | Recognizes the file |
//! |---|---|
//! | Its canonical URL, with links resolved | At the same location |
//! | `relative:` and the path from the table to the file | After both are moved or copied together |
//! | `inode:`, the inode number and the creation time | After the file or a folder above it is renamed |
//!
//! A further entry, `content:`, distinguishes a file that was rewritten with the same content from
//! a file that has changed.
//! These names are part of the stored format.

use std::fs::Metadata;
use std::path::Path;

use delta_log::{FileVersion, LoadState, Loads};
use object_store::ObjectMeta;
use url::Url;

use crate::listing::{InputFile, without_escapes};

/// The size of the largest local file whose content is hashed. Hashing larger files would slow the
/// load, so for them any new modification time counts as a change.
const MAX_HASHED_BYTES: u64 = 1024 * 1024;

/// What identifies a listed file besides its path, size and modification time.
#[derive(Debug, Clone, Default)]
pub(crate) struct Identity {
    /// The URL with all symbolic links resolved, if the file's path may contain a link.
    pub resolved: Option<String>,
    /// The inode number, and the creation time in nanoseconds because inode numbers are reused.
    inode: Option<(u64, u128)>,
    e_tag: Option<String>,
}

impl Identity {
    /// Returns the identity of a local file. `linked` is the file's path if that may contain a
    /// symbolic link.
    pub(crate) fn on_disk(meta: &Metadata, linked: Option<&Path>) -> Self {
        let url = linked.and_then(|path| Url::from_file_path(path.canonicalize().ok()?).ok());
        Self { resolved: url.as_ref().map(without_escapes), inode: inode(meta), e_tag: None }
    }

    pub(crate) fn in_store(meta: &ObjectMeta) -> Self {
        let e_tag = meta.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned());
        Self { e_tag, ..Self::default() }
    }
}

/// Returns a file's inode number and creation time. Returns `None` for an inode with several hard
/// links, because deduplication tools link distinct files that have equal content.
#[cfg(unix)]
fn inode(meta: &Metadata) -> Option<(u64, u128)> {
    use std::os::unix::fs::MetadataExt;

    let birth = meta.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    (meta.nlink() == 1 && !birth.is_zero()).then(|| (meta.ino(), birth.as_nanos()))
}

#[cfg(not(unix))]
fn inode(_about: &Metadata) -> Option<(u64, u128)> {
    None
}

/// Returns the relative path from `folder` to `file`. Both are URLs, and `folder` ends in a slash.
fn relative_path(folder: &str, file: &str) -> String {
    let pairs = folder.split_inclusive('/').zip(file.split_inclusive('/'));
    let shared: usize =
        pairs.take_while(|(left, right)| left == right).map(|(step, _)| step.len()).sum();
    "../".repeat(folder[shared..].matches('/').count()) + &file[shared..]
}

impl InputFile {
    /// Returns a fingerprint of the file's URL, size and modification time.
    pub fn version(&self) -> FileVersion {
        self.version_as(&self.url())
    }

    fn version_as(&self, name: &str) -> FileVersion {
        FileVersion::new(name, self.size, self.modified_micros)
    }

    pub(crate) fn canonical_url(&self) -> String {
        match (&self.identity.resolved, self.folder.equivalent_urls.first()) {
            (Some(url), _) => url.clone(),
            (None, Some(folder)) => format!("{folder}{}", self.relative),
            (None, None) => self.url(),
        }
    }

    /// Returns the entries that a load records for the file, one for each of its names. `url` is
    /// the file's canonical URL, and `table` the URL of the target table if that is local.
    pub(crate) fn versions(&self, url: &str, table: Option<&str>) -> Vec<FileVersion> {
        let relative = table
            .filter(|_| self.folder.store.is_local())
            .map(|table| format!("relative:{}", relative_path(table, url)));
        let inode = self.identity.inode.map(|(number, birth)| format!("inode:{number}:{birth}"));
        let names = [Some(url), relative.as_deref(), inode.as_deref()];
        names.into_iter().flatten().map(|name| self.version_as(name)).collect()
    }

    /// Returns the record entries that the file would have under its non-canonical URLs. They are
    /// looked up too, because older records of loads hold the URL as it was listed.
    pub(crate) fn other_versions(&self) -> impl Iterator<Item = FileVersion> {
        let equivalent_urls = self.folder.equivalent_urls.iter().skip(1);
        let listed = self.identity.resolved.as_ref().map(|_| self.url());
        let urls = equivalent_urls.map(|folder| format!("{folder}{}", self.relative)).chain(listed);
        urls.map(|url| self.version_as(&url))
    }

    /// Returns an entry for the record of loads that identifies the file's content: by the hash of
    /// a small local file, or the ETag of a remote file. Returns `None` if neither is available.
    pub(crate) fn content_version(&self) -> Option<FileVersion> {
        let digest = match self.local_path() {
            Some(_) if self.size > MAX_HASHED_BYTES => return None,
            Some(path) => blake3::hash(&std::fs::read(path).ok()?).to_string(),
            None => self.identity.e_tag.clone()?,
        };
        Some(FileVersion::new(&format!("content:{}:{digest}", self.name()), self.size, 0))
    }

    pub(crate) fn state_in(&self, loads: &Loads, versions: &[FileVersion]) -> LoadState {
        let mut state = LoadState::New;
        for version in versions.iter().copied().chain(self.other_versions()) {
            match loads.state_of(&version) {
                LoadState::Loaded => return LoadState::Loaded,
                LoadState::Changed => state = LoadState::Changed,
                _ => {}
            }
        }
        let is_loaded = |content| loads.state_of(&content) == LoadState::Loaded;
        if state == LoadState::Changed && self.content_version().is_some_and(is_loaded) {
            return LoadState::Loaded;
        }
        state
    }
}
