//! Recognizes a file that has been loaded before, by whichever way it is reached now.
//!
//! The record of loads gets an entry for each of a file's names, with its size and time:
//!
//! | Name | Recognizes the file |
//! |---|---|
//! | Its URL, in one spelling and with links resolved | Where it was |
//! | `relative:` and the path from the table to it | After a folder with both is moved or copied |
//! | `inode:`, its number and its birth time | After it or a folder above it is renamed |
//!
//! A last entry, `content:`, tells a file that was only delivered again from one that has changed.
//! These names are part of the stored format.

use std::fs::Metadata;
use std::path::Path;

use delta_log::{FileVersion, LoadState, Loads};
use object_store::ObjectMeta;
use url::Url;

use crate::listing::{InputFile, without_escapes};

/// Hashing a larger local file would slow its load, so any change of its time counts as a change.
const MAX_HASHED_BYTES: u64 = 1024 * 1024;

/// What a listing learns about a file beyond its path, size and time.
#[derive(Debug, Clone, Default)]
pub(crate) struct Identity {
    /// The URL with all links resolved, if the listing may have followed one.
    pub resolved: Option<String>,
    /// The inode's number and its birth time in nanoseconds, since numbers are used again.
    inode: Option<(u64, u128)>,
    e_tag: Option<String>,
}

impl Identity {
    /// `linked` is the file's path, if that may have a link in it.
    pub(crate) fn on_disk(about: &Metadata, linked: Option<&Path>) -> Self {
        let url = linked.and_then(|path| Url::from_file_path(path.canonicalize().ok()?).ok());
        Self { resolved: url.as_ref().map(without_escapes), inode: inode(about), e_tag: None }
    }

    pub(crate) fn in_store(about: &ObjectMeta) -> Self {
        let e_tag = about.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned());
        Self { e_tag, ..Self::default() }
    }
}

/// Tools that save space link equal files together, so an inode with several names is not one file.
#[cfg(unix)]
fn inode(about: &Metadata) -> Option<(u64, u128)> {
    use std::os::unix::fs::MetadataExt;

    let birth = about.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    (about.nlink() == 1 && !birth.is_zero()).then(|| (about.ino(), birth.as_nanos()))
}

#[cfg(not(unix))]
fn inode(_about: &Metadata) -> Option<(u64, u128)> {
    None
}

/// The path from a folder to a file. Both are URLs, and the folder's ends in a slash.
fn relative_path(folder: &str, file: &str) -> String {
    let pairs = folder.split_inclusive('/').zip(file.split_inclusive('/'));
    let shared: usize =
        pairs.take_while(|(left, right)| left == right).map(|(step, _)| step.len()).sum();
    "../".repeat(folder[shared..].matches('/').count()) + &file[shared..]
}

impl InputFile {
    /// Differs whenever the file's URL, size or time does.
    pub fn version(&self) -> FileVersion {
        self.version_as(&self.url())
    }

    fn version_as(&self, name: &str) -> FileVersion {
        FileVersion::new(name, self.size, self.modified_micros)
    }

    pub(crate) fn canonical_url(&self) -> String {
        match (&self.identity.resolved, self.folder.spellings.first()) {
            (Some(url), _) => url.clone(),
            (None, Some(folder)) => format!("{folder}{}", self.relative),
            (None, None) => self.url(),
        }
    }

    /// The file under each name that a load records. `table` is the URL of a local table.
    pub(crate) fn versions(&self, url: &str, table: Option<&str>) -> Vec<FileVersion> {
        let relative = table
            .filter(|_| self.folder.store.is_local())
            .map(|table| format!("relative:{}", relative_path(table, url)));
        let inode = self.identity.inode.map(|(number, birth)| format!("inode:{number}:{birth}"));
        let names = [Some(url), relative.as_deref(), inode.as_deref()];
        names.into_iter().flatten().map(|name| self.version_as(name)).collect()
    }

    /// The file under the other URLs that lead to it. An older record has the one that was listed.
    pub(crate) fn other_versions(&self) -> impl Iterator<Item = FileVersion> {
        let spellings = self.folder.spellings.iter().skip(1);
        let listed = self.identity.resolved.as_ref().map(|_| self.url());
        let urls = spellings.map(|folder| format!("{folder}{}", self.relative)).chain(listed);
        urls.map(|url| self.version_as(&url))
    }

    /// The entry that stands for the file's content, where that is cheap to tell.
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
