//! Writes a file incrementally and publishes it atomically.

use std::{fmt, io};

use bytes::Bytes;

use super::FileLocation;
use super::local::{create_folders, sync_folder};
use super::staged::StagedFile;
use super::upload::Upload;

/// A writer for a file's new content. Until [`Self::finish`], readers see the old content or no
/// file.
pub struct Replacement {
    location: FileLocation,
    target: Target,
}

enum Target {
    Local(StagedFile),
    Remote(Upload),
}

impl fmt::Debug for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Replacement({})", self.location.name)
    }
}

impl FileLocation {
    /// Starts to create or replace the file. If a local file is replaced, the new file gets the old
    /// file's permissions.
    ///
    /// # Errors
    ///
    /// Fails if the local folder cannot be created or written to.
    pub fn start_replacement(&self) -> io::Result<Replacement> {
        let target = match self.local_path() {
            Some(path) => {
                create_folders(&path)?;
                Target::Local(StagedFile::replacing_slowly(&path)?)
            }
            None => Target::Remote(Upload::new(self)),
        };
        Ok(Replacement { location: self.clone(), target })
    }
}

impl Replacement {
    /// Appends bytes.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the write.
    pub async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        match &mut self.target {
            Target::Local(file) => file.write(&bytes),
            Target::Remote(upload) => Ok(upload.write(bytes).await?),
        }
    }

    /// Makes the new content durable, and then atomically puts it at the file's path.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses to store or to publish the content. A failure never
    /// leaves a partly written file at the path.
    pub async fn finish(self) -> io::Result<()> {
        match self.target {
            Target::Local(file) => {
                let path = self.location.local_path().unwrap_or_default();
                let publish = move || {
                    file.replace()?;
                    sync_folder(path.parent().unwrap_or(&path))
                };
                tokio::task::spawn_blocking(publish).await?
            }
            Target::Remote(upload) => Ok(upload.finish().await?),
        }
    }
}
