//! Leaves out the files that a table has loaded before.

use std::collections::HashSet;

use delta_log::{FileVersion, LoadState, Loads, TableStore};

use crate::FileSet;
use crate::listing::{InputFile, without_escapes};
use crate::notices::some_files;

/// The result of checking files against a table's record of loads. See [`FileSet::keep_new`].
#[derive(Default)]
pub struct LoadCheck {
    /// How many files were left out because they had been loaded, the changed ones included.
    pub skipped: u64,
    /// The files that have changed since they were loaded.
    pub changed: Vec<InputFile>,
    /// The entries to add to the table's record of loads: all names of the new files, and any names
    /// of already loaded files that are not recorded yet.
    pub record: Vec<FileVersion>,
}

impl LoadCheck {
    /// Names the changed files for a message, if there are any.
    pub fn changed_files(&self) -> Option<String> {
        Some(some_files(self.changed.first()?, self.changed.len() as u64))
    }
}

impl FileSet {
    /// Removes the files that `loads` records as loaded into `table`. If several paths lead to the
    /// same file, only one is kept.
    pub fn keep_new(&mut self, loads: &Loads, table: Option<&TableStore>) -> LoadCheck {
        let table =
            table.filter(|table| table.is_local()).map(|table| without_escapes(table.url()));
        let mut load_check = LoadCheck::default();
        // Prefer a file's real path to a link such as `latest`, because the real path may contain
        // partition values.
        let has_links = self.files.iter().any(|file| file.identity.resolved.is_some());
        let direct = self.files.iter().filter(|file| has_links && file.identity.resolved.is_none());
        let mut seen: HashSet<_> = direct.map(InputFile::url).collect();
        self.files.retain(|file| {
            if file.identity.resolved.as_ref().is_some_and(|url| !seen.insert(url.clone())) {
                return false;
            }
            let mut versions = file.versions(&file.canonical_url(), table.as_deref());
            let state = file.state_in(loads, &versions);
            match state {
                LoadState::New => versions.extend(file.content_version()),
                LoadState::Loaded => {
                    versions.retain(|own| loads.state_of(own) != LoadState::Loaded)
                }
                _ => {
                    versions.clear();
                    load_check.changed.push(file.clone());
                }
            }
            load_check.record.extend(versions);
            load_check.skipped += u64::from(state != LoadState::New);
            state == LoadState::New
        });
        load_check
    }
}
