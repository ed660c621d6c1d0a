//! Deletes many files, with few requests to a remote store.

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::{FileLocation, TableStore};
use crate::error::Result;
use crate::tasks;

/// How many remote files are deleted between two checks for cancellation.
const KEYS_PER_STEP: usize = 20_000;

/// Returns the keys that a listed object may really have: its listed path and, if the object is
/// empty, that path with a trailing slash.
///
/// Hadoop and the cloud consoles mark a folder with an empty object whose key ends in a slash, and
/// `object_store` drops that slash from its listings.
pub(super) fn possible_keys(object: ObjectMeta) -> impl Iterator<Item = Path> {
    let marker = (object.size == 0).then(|| marker_key(object.location.clone()));
    std::iter::once(object.location).chain(marker)
}

/// Returns the key of a folder's marker object, which ends in a slash.
fn marker_key(folder: Path) -> Path {
    folder.join("")
}

impl TableStore {
    /// Deletes the files at these paths relative to the root, in any order, and reports each
    /// deletion to the table's progress. A file that does not exist counts as deleted.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn delete_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let files = paths.into_iter().map(|path| self.file(path.as_ref()));
        let files = files.collect::<Result<Vec<_>>>()?;
        self.progress().begin("deleting", files.len() as u64);
        if self.is_local() {
            let delete = |file: FileLocation| async move {
                file.progress().check()?;
                file.delete().await.inspect(|()| file.progress().advance(1))
            };
            let deletes = files.into_iter().map(delete).collect();
            return tasks::in_parallel(deletes, self.concurrency()).await.map(drop);
        }
        let Some(first) = files.first().cloned() else { return Ok(()) };
        for files in files.chunks(KEYS_PER_STEP) {
            self.progress().check()?;
            let keys = files.iter().map(|file| file.path.clone()).collect();
            self.delete_keys(keys).await.map_err(|error| first.store_error("delete", error))?;
        }
        Ok(())
    }

    /// Removes a local root folder if it is empty. In an object store, if all objects below the
    /// root are empty, deletes those that mark folders and keeps the empty files. Failures are
    /// ignored, since a leftover folder holds no data.
    pub async fn remove_root_if_empty(&self) {
        if self.is_local() {
            self.remove_empty_folder("");
            return;
        }
        let objects: Vec<_> =
            self.store.list(Some(&self.root)).try_collect().await.unwrap_or_default();
        if objects.iter().all(|object| object.size == 0) {
            let markers = objects.into_iter().map(|object| marker_key(object.location));
            let _ = self.delete_keys(markers.collect()).await;
        }
    }

    /// Deletes objects with bulk requests, which take up to 1,000 keys on S3 and 256 on Azure.
    pub(super) async fn delete_keys(&self, keys: Vec<Path>) -> object_store::Result<()> {
        let mut deleted = self.store.delete_stream(futures::stream::iter(keys).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => self.progress().advance(1),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
