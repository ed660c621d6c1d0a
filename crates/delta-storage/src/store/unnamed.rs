//! Local files that get their name only when they are complete, which only Linux offers.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

/// Creates a file in `folder`. Returns `None` if that fails, or if [`link`] could not name it.
#[cfg(target_os = "linux")]
pub(super) fn create(folder: &Path, mut options: OpenOptions) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;

    let flags = rustix::fs::OFlags::TMPFILE.bits().cast_signed();
    let file = options.write(true).custom_flags(flags).open(folder).ok()?;
    Path::new(&descriptor_path(&file)).exists().then_some(file)
}

/// Gives a file from [`create`] the name `path`, which must not exist.
#[cfg(target_os = "linux")]
pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};

    Ok(linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// Linking the descriptor itself would take a privilege.
#[cfg(target_os = "linux")]
fn descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn create(_folder: &Path, _options: OpenOptions) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(super) fn link(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
