//! Folder operations on a [`TableStore`], used to list the tables in a folder and to drop a table.

use std::fs;
use std::io;

use futures::TryStreamExt;
use object_store::path::Path;

use super::deletion::possible_keys;
use super::local::{create_folders, is_absent, list_local, sync_folder};
use super::{FileStatus, TableStore};
use crate::error::{Error, Result};
use crate::tasks;

/// A file or folder directly inside a folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct FolderEntry {
    /// The name of the entry, without the path of its parent.
    pub name: String,
    /// Whether the entry is a folder.
    pub is_folder: bool,
}

impl TableStore {
    /// Returns a store for the subfolder `name`, which need not exist.
    ///
    /// # Errors
    ///
    /// Fails if `name` is not a single valid path segment, or the local path cannot be resolved.
    pub fn child(&self, name: &str) -> Result<Self> {
        if ["", ".", ".."].contains(&name) || name.contains(['/', '\\']) {
            return Err(Error::invalid_input(format!("`{name}` cannot name a folder")));
        }
        let child = match &self.local {
            Some(folder) => Self::local(folder.join(name))?,
            None => {
                let mut url = (*self.url).clone();
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.pop_if_empty().push(name);
                }
                Self::new(self.store.clone(), url)?
            }
        };
        Ok(Self {
            other_stores: self.other_stores.clone(),
            environment: self.environment.clone(),
            progress: self.progress.clone(),
            ..child
        })
    }

    /// Lists the entries of the root folder, ordered by name. A missing folder has no entries.
    ///
    /// # Errors
    ///
    /// Fails if the folder exists and cannot be listed.
    pub async fn entries(&self) -> Result<Vec<FolderEntry>> {
        let folder = self.file("")?;
        let mut entries = Vec::new();
        if let Some(path) = &self.local {
            let listed = match fs::read_dir(path) {
                Err(error) if is_absent(&error) => return Ok(entries),
                listed => listed.and_then(Iterator::collect::<io::Result<Vec<_>>>),
            };
            for entry in listed.map_err(|error| folder.io_error("list", error))? {
                let name = entry.file_name().to_string_lossy().into_owned();
                entries.push(FolderEntry { name, is_folder: entry.path().is_dir() });
            }
        } else {
            let listed = self.store.list_with_delimiter(Some(&self.root)).await;
            let listed = listed.map_err(|error| folder.store_error("list", error))?;
            // Hadoop marks the folder `x` with an empty object named `x` or `x_$folder$`.
            let is_marker = |file: &object_store::ObjectMeta| {
                file.size == 0
                    && (file.location.as_ref().ends_with("_$folder$")
                        || listed.common_prefixes.binary_search(&file.location).is_ok())
            };
            let files = listed.objects.iter().filter(|file| !is_marker(file));
            let files = files.map(|file| (&file.location, false));
            let all = listed.common_prefixes.iter().map(|folder| (folder, true)).chain(files);
            entries.extend(all.filter(|(path, _)| **path != self.root).filter_map(
                |(path, is_folder)| {
                    Some(FolderEntry { name: path.filename()?.to_owned(), is_folder })
                },
            ));
        }
        entries.sort_unstable();
        Ok(entries)
    }

    /// Returns whether the subfolder `name` exists. In an object store, it must contain an object
    /// that is not empty or has the given `extension`, since an empty object may be just a folder
    /// marker.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn has_folder(&self, name: &str, extension: &str) -> Result<bool> {
        let folder = self.file(name)?;
        match folder.local_path() {
            Some(path) => match fs::metadata(path) {
                Ok(metadata) => Ok(metadata.is_dir()),
                Err(error) if is_absent(&error) => Ok(false),
                Err(error) => Err(folder.io_error("list", error)),
            },
            None => {
                let mut files = self.store.list(Some(&folder.path)).try_filter(|file| {
                    std::future::ready(
                        file.size > 0 || file.location.extension() == Some(extension),
                    )
                });
                let first = files.try_next().await;
                Ok(first.map_err(|error| folder.store_error("list", error))?.is_some())
            }
        }
    }

    /// Creates the root folder on a local disk. Does nothing in an object store.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be created.
    pub fn create_folder(&self) -> Result<()> {
        let folder = self.file("")?;
        let created = self.local.as_ref().map(|path| create_folders(&path.join("file")));
        created.transpose().map(drop).map_err(|error| folder.write_failed(error))
    }

    /// Deletes the subfolder `name` and all of its contents. If it is a symbolic link, only the
    /// link is deleted.
    ///
    /// A local folder is renamed first, so it disappears atomically. An object store cannot do
    /// that, so `stage` sets the order there: it gives each object a number, and all objects with a
    /// lower number are deleted before any with a higher number.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses a request.
    pub async fn delete_child(&self, name: &str, stage: fn(&Path) -> u8) -> Result<()> {
        let child = self.child(name)?;
        let location = self.file(name)?;
        if let Some(parent) = self.local.clone() {
            let hidden = parent.join(format!(".dropped-{}", self.environment().new_id()));
            let path = parent.join(name);
            return tasks::blocking(move || {
                match fs::rename(path, &hidden) {
                    Err(error) if is_absent(&error) => return Ok(()),
                    renamed => renamed.and_then(|()| sync_folder(&parent)),
                }
                .and_then(|()| fs::remove_dir_all(hidden))
                .map_err(|error| location.io_error("delete", error))
            })
            .await;
        }
        let delete = async {
            let objects: Vec<_> = self.store.list(Some(&child.root)).try_collect().await?;
            let mut paths: Vec<_> = objects.into_iter().flat_map(possible_keys).collect();
            paths.sort_unstable();
            paths.sort_by_cached_key(stage);
            let stages = paths.chunk_by(|one, next| stage(one) == stage(next));
            for paths in stages.map(<[Path]>::to_vec).collect::<Vec<_>>() {
                self.delete_keys(paths).await?;
            }
            Ok(())
        };
        delete.await.map_err(|error| location.store_error("delete", error))
    }

    /// Lists the files directly inside `folder`, which is relative to the root.
    ///
    /// # Errors
    ///
    /// Fails if the folder exists and cannot be listed.
    pub async fn files_in(&self, folder: &str) -> Result<Vec<(String, FileStatus)>> {
        let location = self.file(folder)?;
        if let Some(path) = location.local_path() {
            return local_files(&path).map_err(|error| location.io_error("list", error));
        }
        let listed = self.store.list_with_delimiter(Some(&location.path)).await;
        let files =
            listed.map_err(|error| location.store_error("list", error))?.objects.into_iter();
        Ok(files
            .filter(|file| file.location != location.path)
            .filter_map(|file| Some((file.location.filename()?.to_owned(), file.into())))
            .collect())
    }
}

/// Lists a local folder with the status of each entry. A missing folder is empty and a file that
/// has just been deleted is skipped. Any other failure is an error.
fn local_files(folder: &std::path::Path) -> io::Result<Vec<(String, FileStatus)>> {
    let mut files = Vec::new();
    for (name, _) in list_local(folder, "")? {
        match fs::symlink_metadata(folder.join(&name)) {
            Err(error) if is_absent(&error) => {}
            metadata => files.push((name, metadata?.into())),
        }
    }
    Ok(files)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    /// Uses a symbolic link loop to make a path unreadable, because root ignores permissions.
    #[tokio::test]
    async fn an_unreadable_folder_is_an_error_and_not_absent() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("loop", root.path().join("loop")).unwrap();
        let table = TableStore::local(root.path()).unwrap();
        assert_eq!(table.has_folder("loop", "json").await.unwrap_err().kind(), ErrorKind::Storage);
        assert_eq!(table.files_in("loop").await.unwrap_err().kind(), ErrorKind::Storage);
        assert!(!table.has_folder("absent", "json").await.unwrap());
        assert!(table.files_in("absent").await.unwrap().is_empty());
    }
}
