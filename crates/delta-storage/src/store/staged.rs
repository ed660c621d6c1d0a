//! Local files that are written under a hidden temporary name, and renamed once they are durable.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::unnamed;

/// A hidden temporary file that will be moved to `path`. Dropping it deletes the temporary file.
pub(super) struct StagedFile {
    file: File,
    /// `None` while the file has no name.
    hidden: Option<TempPath>,
    path: PathBuf,
}

impl StagedFile {
    /// Creates a temporary file next to `path`, whose folder must exist.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        Self::named(path, File::options())
    }

    /// Like [`Self::new`], but copies the permissions of any existing file at `path`.
    pub(super) fn replacing(path: &Path) -> io::Result<Self> {
        Self::in_place_of(path, Self::named)
    }

    /// Like [`Self::replacing`], for a file that takes long to write. Where the file system allows,
    /// it has no name until it is complete, so that a killed process leaves nothing behind.
    pub(super) fn replacing_slowly(path: &Path) -> io::Result<Self> {
        Self::in_place_of(path, |path, options| {
            match unnamed::create(folder_of(path), options.clone()) {
                Some(file) => Ok(Self { file, hidden: None, path: path.to_owned() }),
                None => Self::named(path, options),
            }
        })
    }

    fn in_place_of(
        path: &Path,
        open: fn(&Path, OpenOptions) -> io::Result<Self>,
    ) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return open(path, File::options());
            }
            old => old?,
        };
        let mut options = File::options();
        // Create the file for its owner only. Otherwise another user could open it before it gets
        // the old file's permissions, and keep reading it afterwards.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let staged = open(path, options)?;
        copy_access(&old, &staged.file);
        Ok(staged)
    }

    fn named(path: &Path, mut options: OpenOptions) -> io::Result<Self> {
        let file = hidden_beside(path, |hidden| options.write(true).create_new(true).open(hidden))?;
        let (file, hidden) = file.into_parts();
        Ok(Self { file, hidden: Some(hidden), path: path.to_owned() })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    /// Makes the file durable under its hidden name.
    fn finish(&mut self) -> io::Result<TempPath> {
        self.file.sync_all()?;
        if let Some(hidden) = self.hidden.take() {
            return Ok(hidden);
        }
        let hidden = hidden_beside(&self.path, |hidden| unnamed::link(&self.file, hidden))?;
        // The number of links is part of the file's own metadata.
        self.file.sync_all()?;
        Ok(hidden.into_temp_path())
    }

    /// Moves the file to its final path, replacing any file there. The caller must sync the folder.
    pub(super) fn replace(mut self) -> io::Result<()> {
        let hidden = self.finish()?;
        drop(self.file);
        Ok(hidden.persist(&self.path)?)
    }

    /// Moves the file to its final path, or fails with [`ErrorKind::AlreadyExists`] if a file is
    /// there. The caller must sync the folder.
    pub(super) fn create(mut self) -> io::Result<()> {
        let hidden = self.finish()?;
        drop(self.file);
        // `persist_noclobber` uses a rename that refuses to replace a file, or else a hard link.
        // Some file systems support neither.
        match hidden.persist_noclobber(&self.path) {
            Err(refusal) if is_unsupported(&refusal.error) => {
                rename_under_lock(&refusal.path, &self.path)
            }
            outcome => Ok(outcome?),
        }
    }
}

fn hidden_beside<F>(
    path: &Path,
    create: impl FnMut(&Path) -> io::Result<F>,
) -> io::Result<NamedTempFile<F>> {
    tempfile::Builder::new()
        .prefix(&format!(".{}", uuid::Uuid::new_v4()))
        .rand_bytes(0)
        .suffix(".tmp")
        .make_in(folder_of(path), create)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Returns whether an error may mean that the file system lacks an operation. File systems report
/// that in many ways, so every error counts except a few that have a clear meaning.
fn is_unsupported(error: &io::Error) -> bool {
    !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound | ErrorKind::StorageFull)
}

/// Moves `hidden` to `path` unless `path` exists, on a file system whose rename always replaces.
///
/// The folder's advisory lock serializes the writers on this machine. A lock file also excludes
/// writers on other machines, because a shared file system may not propagate the advisory lock.
fn rename_under_lock(hidden: &Path, path: &Path) -> io::Result<()> {
    let _folder_lock = lock_folder(folder_of(path));
    let name = path.file_name().unwrap_or_default().display();
    let lock = path.with_file_name(format!(".{name}.lock"));
    File::create_new(&lock).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => io::Error::other(format!(
            "another writer holds `{}`. Try again, or delete that file if no writer is running",
            lock.display()
        )),
        _ => error,
    })?;
    let renamed = match path.try_exists() {
        Ok(true) => Err(ErrorKind::AlreadyExists.into()),
        Ok(false) => fs::rename(hidden, path),
        Err(error) => Err(error),
    };
    // If the lock file cannot be removed, the next writer's error says how to remove it.
    let _ = fs::remove_file(lock);
    renamed
}

/// Waits for an advisory lock on the folder, or returns `None` if it cannot be locked. Dropping the
/// returned file releases the lock.
pub(super) fn lock_folder(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

/// Gives `new` the owner, group and mode of `old`. If the group cannot be set, the group's
/// permissions are cleared, so that no other group gains access.
#[cfg(unix)]
fn copy_access(old: &Metadata, new: &File) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let has_group = fchown(new, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new, None, Some(old.gid())))
        .is_ok();
    let mode = old.mode() & if has_group { 0o777 } else { 0o707 };
    // Ignore a failure: some file systems have no modes, and on the others the file keeps the
    // owner-only mode that it was created with.
    let _ = new.set_permissions(fs::Permissions::from_mode(mode));
}

/// Does nothing, because on Windows a new file inherits its access list from the folder.
#[cfg(not(unix))]
fn copy_access(_old: &Metadata, _new: &File) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_many_renames_under_the_lock_wins() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("1.json");
        let rename = |writer: u8| {
            let hidden = folder.path().join(format!(".{writer}"));
            fs::write(&hidden, [writer]).unwrap();
            rename_under_lock(&hidden, &path).ok().map(|()| writer)
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let writers: Vec<_> =
                (0..8).map(|writer| scope.spawn(move || rename(writer))).collect();
            writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect()
        });
        assert_eq!(winners, fs::read(&path).unwrap());
    }

    #[test]
    fn a_lock_file_of_another_writer_is_respected() {
        let folder = tempfile::tempdir().unwrap();
        let [hidden, lock, path] =
            [".new", ".1.json.lock", "1.json"].map(|name| folder.path().join(name));
        fs::write(&hidden, "").and_then(|()| fs::write(&lock, "")).unwrap();
        let refusal = rename_under_lock(&hidden, &path).unwrap_err();
        assert!(refusal.to_string().contains(".1.json.lock"));
        assert!(lock.exists() && !path.exists());
    }
}
