//! Lists all files and folders under a table's root, recursively.

use std::collections::{BTreeMap, HashSet};
use std::path::Path as FsPath;
use std::{fs, io};

use futures::TryStreamExt;

use super::local::is_absent;
use super::{FileLocation, FileStatus, TableStore};
use crate::error::Result;
use crate::tasks;

/// A recursive listing of a table's root. All paths are relative to the root, and not
/// percent-encoded.
#[derive(Debug, Default)]
pub struct Inventory {
    /// The files, with their status.
    pub files: BTreeMap<String, FileStatus>,
    /// The folders, with their modification times in milliseconds since 1970. In an object store,
    /// every empty object is listed here, because a listing cannot tell an empty file from the
    /// empty object that marks a folder.
    pub folders: BTreeMap<String, i64>,
    /// Paths that must not be entered or deleted: nested tables, symbolic links, special files, and
    /// names that are not UTF-8 or contain control characters.
    pub foreign: Vec<String>,
}

impl TableStore {
    /// Lists everything under the root. A subfolder that contains an entry named `table_marker`,
    /// such as `_delta_log`, is another table, and is listed only in [`Inventory::foreign`].
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be listed.
    pub async fn inventory(&self, table_marker: &str) -> Result<Inventory> {
        self.progress().check()?;
        let root = self.file("")?;
        let mut all = match self.local.clone() {
            Some(path) => {
                tasks::blocking(move || walk(&path).map_err(|error| root.io_error("list", error)))
                    .await?
            }
            None => {
                let listed: Vec<_> = self
                    .store
                    .list(Some(&self.root))
                    .try_collect()
                    .await
                    .map_err(|error| root.store_error("list", error))?;
                let mut all = Inventory::default();
                for object in listed {
                    let Some(path) = self.below_root(object.location.as_ref()) else { continue };
                    let status = FileStatus::from(object);
                    if status.size == 0 {
                        all.folders.insert(path, status.modified_millis());
                    } else {
                        all.files.insert(path, status);
                    }
                }
                all
            }
        };
        let paths = all.files.keys().chain(all.folders.keys());
        let tables: HashSet<_> = paths
            .filter_map(|path| {
                Some(format!("{}/", path.split_once(&format!("/{table_marker}"))?.0))
            })
            .collect();
        let is_own = |path: &String| !tables.iter().any(|table| path.starts_with(table));
        all.files.retain(|path, _| is_own(path));
        all.folders.retain(|path, _| is_own(path));
        all.foreign.extend(tables);
        Ok(all)
    }

    /// Returns a file's path relative to the root, or `None` if the file is outside the table.
    pub fn relative(&self, file: &FileLocation) -> Option<String> {
        self.below_root(file.path.as_ref())
            .filter(|_| std::sync::Arc::ptr_eq(&file.store, &self.store))
    }

    fn below_root(&self, path: &str) -> Option<String> {
        let rest = path.strip_prefix(self.root.as_ref())?;
        let rest = if self.root.as_ref().is_empty() { rest } else { rest.strip_prefix('/')? };
        (!rest.is_empty()).then(|| rest.to_owned())
    }

    /// Returns whether a local path or any of its parents below the root is a symbolic link, in
    /// which case deleting the path could affect files outside the table.
    pub fn is_behind_link(&self, relative: &str) -> bool {
        let mut steps =
            FsPath::new(relative).ancestors().filter(|step| !step.as_os_str().is_empty());
        self.local.as_ref().is_some_and(|root| steps.any(|step| root.join(step).is_symlink()))
    }

    /// Removes a local folder if it is empty. Returns whether the folder was removed.
    pub fn remove_empty_folder(&self, relative: &str) -> bool {
        self.local.as_ref().is_some_and(|root| fs::remove_dir(root.join(relative)).is_ok())
    }
}

fn walk(root: &FsPath) -> io::Result<Inventory> {
    let mut all = Inventory::default();
    let mut pending = vec![String::new()];
    while let Some(folder) = pending.pop() {
        let entries = match fs::read_dir(root.join(&folder)) {
            Err(error) if is_absent(&error) => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let path = format!("{folder}{}", entry.file_name().to_string_lossy());
            match entry.metadata() {
                Err(error) if is_absent(&error) => {}
                Err(error) => return Err(error),
                Ok(_)
                    if entry
                        .file_name()
                        .to_str()
                        .is_none_or(|name| name.bytes().any(|byte| byte.is_ascii_control())) =>
                {
                    all.foreign.push(path)
                }
                Ok(metadata) if metadata.is_dir() => {
                    pending.push(format!("{path}/"));
                    all.folders.insert(path, FileStatus::from(metadata).modified_millis());
                }
                Ok(metadata) if metadata.is_file() => drop(all.files.insert(path, metadata.into())),
                Ok(_) => all.foreign.push(path),
            }
        }
    }
    Ok(all)
}
