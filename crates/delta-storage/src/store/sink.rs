//! Writes a new file incrementally. The write need not be atomic, because nothing refers to the
//! file until a commit does.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinHandle;

use super::local::sync_folder;
use super::upload::Upload;
use super::{FileLocation, TableStore};
use crate::error::Result;
use crate::tasks;

const CREATE_ATTEMPTS: usize = 8;
const SYNCS_IN_FLIGHT: usize = 16;
/// After a write of this many bytes, the disk starts to store them while the next ones are made.
const EARLY_SYNC_BYTES: usize = 4 * 1024 * 1024;

/// A new file that is being written.
pub struct FileSink {
    /// The location of the file.
    pub location: FileLocation,
    target: Target,
}

enum Target {
    Local(LocalFile),
    Remote(Box<Upload>),
}

struct LocalFile {
    file: Arc<File>,
    /// The system reports a failed sync only once, so its outcome must not be lost.
    early_sync: Option<JoinHandle<io::Result<()>>>,
}

impl LocalFile {
    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        let is_idle = self.early_sync.as_ref().is_none_or(JoinHandle::is_finished);
        if bytes.len() >= EARLY_SYNC_BYTES && is_idle {
            self.join().await?;
            let file = Arc::clone(&self.file);
            self.early_sync = Some(tokio::task::spawn_blocking(move || file.sync_data()));
        }
        Ok(())
    }

    async fn join(&mut self) -> io::Result<()> {
        match self.early_sync.take() {
            Some(sync) => sync.await?,
            None => Ok(()),
        }
    }
}

impl FileSink {
    /// Starts writing a new file, and creates its parent folders.
    ///
    /// # Errors
    ///
    /// Fails if a local file exists already or cannot be created.
    pub fn create(location: FileLocation) -> Result<Self> {
        location.progress().begin_file()?;
        let target = match location.local_path() {
            Some(path) => {
                let file =
                    create_with_folders(&path).map_err(|error| location.write_failed(error))?;
                Target::Local(LocalFile { file: Arc::new(file), early_sync: None })
            }
            None => Target::Remote(Box::new(Upload::new(&location))),
        };
        Ok(Self { location, target })
    }

    /// Appends bytes.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let location = &self.location;
        location.progress().check()?;
        match &mut self.target {
            Target::Local(file) => {
                file.write(&bytes).await.map_err(|error| location.write_failed(error))
            }
            Target::Remote(upload) => {
                upload.write(bytes).await.map_err(|error| location.write_failed(error))
            }
        }
    }

    /// Finishes the file and makes its content durable. Call [`TableStore::sync_folders_of`] to
    /// make its directory entry durable too.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn finish(self) -> Result<()> {
        let Self { location, target } = self;
        match target {
            Target::Local(mut local) => {
                local.join().await.map_err(|error| location.write_failed(error))?;
                tasks::blocking(move || {
                    local.file.sync_all().map_err(|error| location.write_failed(error))
                })
                .await
            }
            Target::Remote(upload) => {
                upload.finish().await.map_err(|error| location.write_failed(error))
            }
        }
    }
}

/// Creates a new file and its parent folders. This retries, because the clean-up after another
/// writer's failure removes empty folders, which may include those just created here.
fn create_with_folders(path: &Path) -> io::Result<File> {
    for _ in 1..CREATE_ATTEMPTS {
        match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => return outcome,
        }
        match fs::create_dir_all(path.parent().unwrap_or(path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    File::create_new(path)
}

impl FileLocation {
    /// Synchronously deletes an uncommitted local file, and any folders in the table that this
    /// leaves empty. Returns false, and does nothing, for a remote file. Failures are ignored,
    /// since no commit refers to the file.
    pub fn discard_local(&self) -> bool {
        let Some((path, root)) = self.local_path().zip(self.table.local.as_ref()) else {
            return false;
        };
        let _ = fs::remove_file(&path);
        let mut folders = path
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(root) && *folder != &**root);
        let _ = folders.try_for_each(fs::remove_dir);
        true
    }
}

impl TableStore {
    /// Makes the directory entries of new local files durable, with one fsync for each folder.
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be synced.
    pub async fn sync_folders_of(&self, files: &[FileLocation]) -> Result<()> {
        let Some(root) = &self.local else { return Ok(()) };
        let mut folders = BTreeSet::new();
        for path in files.iter().filter_map(FileLocation::local_path) {
            folders.extend(
                path.ancestors()
                    .skip(1)
                    .take_while(|folder| folder.starts_with(root))
                    .map(Path::to_owned),
            );
        }
        let table = self.file("")?;
        let syncs = folders.into_iter().map(|folder| {
            let table = table.clone();
            tasks::blocking(move || sync_folder(&folder).map_err(|error| table.write_failed(error)))
        });
        tasks::in_parallel(syncs.collect(), SYNCS_IN_FLIGHT).await.map(drop)
    }
}
