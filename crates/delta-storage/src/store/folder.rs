//! A table's root as a folder: for finding tables beside one another, and for dropping one.

use std::fs;
use std::io;

use futures::TryStreamExt;
use object_store::path::Path;

use super::deletion::possible_keys;
use super::local::{create_folders, is_absent, list_local, sync_folder};
use super::{FileStatus, TableStore};
use crate::error::{Error, Result};
use crate::tasks;

/// Something directly inside of a folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct FolderEntry {
    /// Its name.
    pub name: String,
    /// Whether it is a folder itself.
    pub is_folder: bool,
}

impl TableStore {
    /// The folder of this name inside of this one. It need not exist.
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

    /// What the folder holds, ordered by name. A folder that does not exist is empty.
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
            // Hadoop marks a folder with an empty object, of the same name or with this ending.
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

    /// Returns whether there is a folder of this name. In a remote store that takes an object
    /// which is not empty or has the `extension`, since an empty object may only mark a folder.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn has_folder(&self, name: &str, extension: &str) -> Result<bool> {
        let folder = self.file(name)?;
        match folder.local_path() {
            Some(path) => match fs::metadata(path) {
                Ok(about) => Ok(about.is_dir()),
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

    /// Creates the folder, where the store has such a thing.
    pub fn create_folder(&self) -> Result<()> {
        let folder = self.file("")?;
        let created = self.local.as_ref().map(|path| create_folders(&path.join("file")));
        created.transpose().map(drop).map_err(|error| folder.write_failed(error))
    }

    /// Deletes the folder of this name with all that it holds. Of a link, only the link is deleted.
    ///
    /// A local folder is renamed first, and so vanishes at once. In a remote store, the objects with
    /// a lower `stage` are all gone before any with a higher one is deleted.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses a request.
    pub async fn delete_child(&self, name: &str, stage: fn(&Path) -> u8) -> Result<()> {
        let (child, place) = (self.child(name)?, self.file(name)?);
        if let Some(parent) = self.local.clone() {
            let hidden = parent.join(format!(".dropped-{}", self.environment().new_id()));
            let path = parent.join(name);
            return tasks::blocking(move || {
                match fs::rename(path, &hidden) {
                    Err(error) if is_absent(&error) => return Ok(()),
                    renamed => renamed.and_then(|()| sync_folder(&parent)),
                }
                .and_then(|()| fs::remove_dir_all(hidden))
                .map_err(|error| place.io_error("delete", error))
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
        delete.await.map_err(|error| place.store_error("delete", error))
    }

    /// The files directly inside of a folder of the table.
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

/// Lists a local folder. A folder or file that is gone counts as absent, and any other failure is an error.
fn local_files(folder: &std::path::Path) -> io::Result<Vec<(String, FileStatus)>> {
    let mut files = Vec::new();
    for (name, _) in list_local(folder, "")? {
        match fs::symlink_metadata(folder.join(&name)) {
            Err(error) if is_absent(&error) => {}
            about => files.push((name, about?.into())),
        }
    }
    Ok(files)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    /// A link to itself cannot be read by anybody, whereas permissions do not hold for root.
    #[tokio::test]
    async fn what_cannot_be_read_does_not_pass_for_absent() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("loop", root.path().join("loop")).unwrap();
        let table = TableStore::local(root.path()).unwrap();
        assert_eq!(table.has_folder("loop", "json").await.unwrap_err().kind(), ErrorKind::Storage);
        assert_eq!(table.files_in("loop").await.unwrap_err().kind(), ErrorKind::Storage);
        assert!(!table.has_folder("absent", "json").await.unwrap());
        assert!(table.files_in("absent").await.unwrap().is_empty());
    }
}
