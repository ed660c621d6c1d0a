//! Leaves out the files that a table has loaded before.

use std::collections::HashSet;

use delta_log::{FileVersion, LoadState, Loads, TableStore};

use crate::FileSet;
use crate::listing::{InputFile, without_escapes};
use crate::notices::some_files;

/// What [`FileSet::keep_new`] has found.
#[derive(Default)]
pub struct Sifted {
    /// How many files were left out because they had been loaded, the changed ones included.
    pub skipped: u64,
    /// The files that have changed since they were loaded.
    pub changed: Vec<InputFile>,
    /// The entries for the load to record: those of the new files, and new names of the loaded ones.
    pub record: Vec<FileVersion>,
}

impl Sifted {
    /// Names the changed files for a message, if there are any.
    pub fn changed_files(&self) -> Option<String> {
        Some(some_files(self.changed.first()?, self.changed.len() as u64))
    }
}

impl FileSet {
    /// Leaves out the files that have been loaded into `table`, and all but one path to each file.
    pub fn keep_new(&mut self, loads: &Loads, table: Option<&TableStore>) -> Sifted {
        let table =
            table.filter(|table| table.is_local()).map(|table| without_escapes(table.url()));
        let mut sifted = Sifted::default();
        // A link such as `latest` yields to the file's own path, which may have partition values.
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
                    sifted.changed.push(file.clone());
                }
            }
            sifted.record.extend(versions);
            sifted.skipped += u64::from(state != LoadState::New);
            state == LoadState::New
        });
        sifted
    }
}
