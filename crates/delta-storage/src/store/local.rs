//! Direct access to the local file system. `object_store` is not used for this, because it never
//! calls fsync, stats every file that it lists, and switches threads twice for each small read.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path as FsPath, PathBuf};

use bytes::Bytes;

use super::file::{Created, FileStatus};
use super::staged::{StagedFile, lock_folder};

/// Lists the names in a folder that sort at or after `first`. The status is always `None`, since it
/// would cost a system call for each file.
pub(super) fn list_local(
    folder: &FsPath,
    first: &str,
) -> io::Result<Vec<(String, Option<FileStatus>)>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        if let Ok(name) = entry?.file_name().into_string()
            && name.as_str() >= first
        {
            names.push((name, None));
        }
    }
    Ok(names)
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Makes a path absolute and resolves links in the part that exists, so that a table has one URL.
pub(super) fn resolve_folder(folder: &FsPath) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(folder)?;
    match (absolute.canonicalize(), absolute.parent(), absolute.file_name()) {
        (Err(error), Some(parent), Some(name)) if is_absent(&error) => {
            Ok(resolve_folder(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// Durably creates the parent folders of a file.
pub(super) fn create_folders(file: &FsPath) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    fs::create_dir_all(folder)?;
    sync_folders(folder, existing)
}

/// Atomically creates or replaces a file, unless `keep` returns true for its current content.
pub(super) fn replace_local(
    path: &FsPath,
    content: &[u8],
    keep: impl Fn(&[u8]) -> bool,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // If the folder cannot be locked, concurrent writers may overwrite each other's files, but a
    // file is never partly written.
    let _lock = lock_folder(folder);
    match fs::read(path) {
        Ok(current) if keep(&current) => return Ok(()),
        Err(error) if !is_absent(&error) => return Err(error),
        _ => {}
    }
    let mut file = StagedFile::replacing(path)?;
    file.write(content)?;
    file.replace()?;
    sync_folders(path, folder)
}

/// Atomically creates a file, and never replaces an existing file.
pub(super) fn create_local(path: &FsPath, content: &[u8]) -> io::Result<Created> {
    let folder = path.parent().unwrap_or(path);
    let mut file = StagedFile::new(path)?;
    file.write(content)?;
    match file.create() {
        Ok(()) => Ok(sync_folders(path, folder)
            .map_or_else(|e| Created::Unknown(e.into()), |()| Created::Yes)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Created::Exists),
        Err(error) => Err(error),
    }
}

/// Syncs the folders above `path`, up to and including `top`.
pub(super) fn sync_folders(path: &FsPath, top: &FsPath) -> io::Result<()> {
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    folders.try_for_each(sync_folder)
}

/// Calls fsync on a folder. Does nothing where that is unsupported: on Windows, and on some shared
/// file systems.
pub(super) fn sync_folder(folder: &FsPath) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        outcome => outcome,
    }
}

/// Reads without moving the file's cursor, so that several threads can read at once.
pub(super) fn read_range(file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; usize::try_from(range.end - range.start).map_err(io::Error::other)?];
    let mut filled = 0;
    while filled < bytes.len() {
        let offset = range.start + filled as u64;
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(file, &mut bytes[filled..], offset);
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(file, &mut bytes[filled..], offset);
        match read {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(bytes.into())
}
