//! Where a table's bytes live.
//!
//! Local tables bypass `object_store` where it falls short: it never calls fsync, it asks for the
//! status of every file that it lists, and it changes threads twice for each small read.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path as FsPath, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, time::UNIX_EPOCH};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use url::Url;

use crate::error::{Cause, Error, ErrorKind, Result};
use crate::{paths, tasks};

const LOG_FOLDER: &str = "_delta_log";

type StoreLookup = dyn Fn(&Url) -> Option<Arc<dyn ObjectStore>> + Send + Sync;

/// A table's root folder and the store that holds it. Cheap to clone.
#[derive(Clone)]
pub struct TableStore {
    url: Arc<Url>,
    root: Path,
    store: Arc<dyn ObjectStore>,
    local: Option<Arc<FsPath>>,
    other_stores: Option<Arc<StoreLookup>>,
}

/// A file that a table uses. It may lie outside of the table's folder, or in another store.
#[derive(Debug, Clone)]
pub struct FileLocation {
    table: TableStore,
    store: Arc<dyn ObjectStore>,
    path: Path,
    is_local: bool,
    /// How messages name the file.
    name: String,
}

/// Tells a file from a later one of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FileStatus {
    pub size: u64,
    pub modified_nanos: i128,
    pub e_tag: Option<String>,
}

impl FileStatus {
    pub(crate) fn modified_millis(&self) -> i64 {
        i64::try_from(self.modified_nanos.div_euclid(1_000_000)).unwrap_or(i64::MAX)
    }
}

impl From<object_store::ObjectMeta> for FileStatus {
    fn from(meta: object_store::ObjectMeta) -> Self {
        let modified_nanos = i128::from(meta.last_modified.timestamp_micros()) * 1_000;
        Self { size: meta.size, modified_nanos, e_tag: meta.e_tag }
    }
}

impl From<fs::Metadata> for FileStatus {
    fn from(meta: fs::Metadata) -> Self {
        let modified = meta.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        let modified_nanos = modified.map_or(0, |since| since.as_nanos().cast_signed());
        Self { size: meta.len(), modified_nanos, e_tag: None }
    }
}

impl TableStore {
    /// A table in a local folder, which need not exist yet.
    pub fn local(folder: impl AsRef<FsPath>) -> Result<Self> {
        let folder = folder.as_ref();
        let invalid = |detail: &dyn fmt::Display| {
            Error::invalid_input(format!("`{}` cannot hold a table: {detail}", folder.display()))
        };
        let absolute = resolve_folder(folder).map_err(|error| invalid(&error))?;
        let url = Url::from_directory_path(&absolute).map_err(|()| invalid(&"it is not a path"))?;
        let root = Path::from_url_path(url.path()).map_err(|error| invalid(&error))?;
        Ok(Self {
            url: Arc::new(url),
            root,
            store: Arc::new(LocalFileSystem::new()),
            local: Some(absolute.into()),
            other_stores: None,
        })
    }

    /// A table at `url` in the caller's store. The URL's path is the table's prefix in the store.
    pub fn new(store: Arc<dyn ObjectStore>, mut url: Url) -> Result<Self> {
        if !url.path().ends_with('/') {
            url.set_path(&format!("{}/", url.path()));
        }
        let root = Path::from_url_path(url.path()).map_err(|error| {
            Error::invalid_input(format!("`{url}` cannot hold a table: {error}"))
        })?;
        Ok(Self { url: Arc::new(url), root, store, local: None, other_stores: None })
    }

    /// Sets how to find the store of a file that the log names in another bucket.
    #[must_use]
    pub fn with_other_stores(
        mut self,
        lookup: impl Fn(&Url) -> Option<Arc<dyn ObjectStore>> + Send + Sync + 'static,
    ) -> Self {
        self.other_stores = Some(Arc::new(lookup));
        self
    }

    /// The table's root, ending in a slash.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether the folder has anything in `_delta_log`.
    pub async fn has_log(&self) -> Result<bool> {
        let folder = self.log_file("")?;
        if let Some(path) = folder.local_path() {
            return Ok(fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()));
        }
        let first = self.store.list(Some(&folder.path)).try_next().await;
        Ok(first.map_err(|error| folder.store_error("list", error))?.is_some())
    }

    pub(crate) fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// How many requests to keep in flight.
    pub(crate) fn concurrency(&self) -> usize {
        if self.is_local() { tasks::cores() } else { 32 }
    }

    /// The file at a path as the log spells it: encoded, and relative or absolute.
    pub fn locate(&self, logged: &str) -> Result<FileLocation> {
        self.locate_from("", logged).map_err(|error| error.in_table(self))
    }

    pub(crate) fn sidecar(&self, logged: &str) -> Result<FileLocation> {
        self.locate_from("_delta_log/_sidecars/", logged)
    }

    pub(crate) fn log_file(&self, name: &str) -> Result<FileLocation> {
        self.file(&format!("{LOG_FOLDER}/{name}"))
    }

    /// The file at a relative path that is not encoded.
    pub(crate) fn file(&self, relative: &str) -> Result<FileLocation> {
        self.location(&format!("{}/{relative}", self.root), relative)
    }

    fn locate_from(&self, folder: &str, logged: &str) -> Result<FileLocation> {
        let Some((origin, path)) = paths::split_absolute(logged) else {
            let decoded = paths::decode(logged)?;
            return if decoded.starts_with('/') {
                self.location(&decoded, &decoded)
            } else {
                self.file(&format!("{folder}{decoded}"))
            };
        };
        let mut file = self.location(&paths::decode(path)?, logged)?;
        if !same_origin(&origin, &self.url[..url::Position::BeforePath]) {
            let lookup = self.other_stores.as_ref().zip(Url::parse(&origin).ok());
            file.is_local = false;
            file.store = lookup.and_then(|(lookup, url)| lookup(&url)).ok_or_else(|| {
                Error::invalid_input(format!(
                    "the file `{logged}` lies in another store, `{origin}`. Register an object \
                     store for that URL"
                ))
            })?;
        }
        Ok(file)
    }

    fn location(&self, full_path: &str, name: &str) -> Result<FileLocation> {
        let mut segments = Vec::new();
        for segment in full_path.split('/') {
            match segment {
                "" | "." => {}
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        let path = Path::parse(segments.join("/")).map_err(|error| {
            Error::invalid_log(format!("the path `{name}` is illegal ({error})"))
        })?;
        Ok(FileLocation {
            table: self.clone(),
            store: Arc::clone(&self.store),
            path,
            is_local: self.is_local(),
            name: name.to_owned(),
        })
    }

    /// The names in `_delta_log` from version `from` on, with their status where that is free.
    pub(crate) async fn list_log(&self, from: u64) -> Result<Vec<(String, Option<FileStatus>)>> {
        let folder = self.log_file("")?;
        let first = format!("{from:020}");
        if let Some(path) = folder.local_path() {
            return tasks::blocking(move || {
                list_local(&path, &first).map_err(|error| folder.io_error("list", error))
            })
            .await;
        }
        let offset = self.log_file(&first)?.path;
        let listed = self.store.list_with_offset(Some(&folder.path), &offset);
        let listed: Vec<_> =
            listed.try_collect().await.map_err(|error| folder.store_error("list", error))?;
        let depth = folder.path.parts().count() + 1;
        Ok(listed
            .into_iter()
            .filter(|meta| meta.location.parts().count() == depth)
            .filter_map(|meta| Some((meta.location.filename()?.to_owned(), Some(meta.into()))))
            .collect())
    }
}

fn list_local(folder: &FsPath, first: &str) -> io::Result<Vec<(String, Option<FileStatus>)>> {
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

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Makes a path absolute and resolves links in the part that exists, so that a table has one URL.
fn resolve_folder(folder: &FsPath) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(folder)?;
    match (absolute.canonicalize(), absolute.parent(), absolute.file_name()) {
        (Err(error), Some(parent), Some(name)) if is_absent(&error) => {
            Ok(resolve_folder(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// Hadoop spells `s3://` as `s3a://` or `s3n://`.
fn same_origin(left: &str, right: &str) -> bool {
    let plain = |origin: &str| origin.replacen("s3a:", "s3:", 1).replacen("s3n:", "s3:", 1);
    plain(left) == plain(right)
}

impl fmt::Display for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.local {
            Some(folder) => folder.display().fmt(f),
            None => self.url.as_str().trim_end_matches('/').fmt(f),
        }
    }
}

impl fmt::Debug for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableStore({self})")
    }
}

impl FileLocation {
    /// The store that holds the file.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// The file's path in [`Self::store`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An error that says that this file's content is not what the log promises.
    pub fn damaged(&self, detail: impl fmt::Display) -> Error {
        let detail = detail.to_string();
        self.error(match self.name.strip_prefix("_delta_log/") {
            Some(file) => Cause::DamagedLogFile { file: file.to_owned(), detail },
            None => Cause::DamagedFile { file: self.name.clone(), detail },
        })
    }

    /// An error that says that writing this file failed.
    pub fn write_failed(
        &self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        self.error(Cause::Storage {
            action: "write",
            file: self.name.clone(),
            source: source.into(),
        })
    }

    fn error(&self, cause: Cause) -> Error {
        Error::from(cause).in_table(&self.table)
    }

    fn io_error(&self, action: &'static str, error: io::Error) -> Error {
        let file = self.name.clone();
        self.error(match error.kind() {
            io::ErrorKind::NotFound => Cause::MissingFile(file),
            _ => Cause::Storage { action, file, source: error.into() },
        })
    }

    fn store_error(&self, action: &'static str, error: object_store::Error) -> Error {
        let file = self.name.clone();
        self.error(match error {
            object_store::Error::NotFound { .. } => Cause::MissingFile(file),
            _ => Cause::Storage { action, file, source: error.into() },
        })
    }

    fn local_path(&self) -> Option<PathBuf> {
        let root = if cfg!(windows) { "" } else { "/" };
        self.is_local.then(|| format!("{root}{}", self.path).into())
    }

    /// Reads the whole file. A local read blocks, as decoding the bytes will.
    pub(crate) async fn read(&self) -> Result<Bytes> {
        if let Some(path) = self.local_path() {
            return fs::read(path).map(Bytes::from).map_err(|error| self.io_error("read", error));
        }
        let read = async { self.store.get(&self.path).await?.bytes().await };
        read.await.map_err(|error| self.store_error("read", error))
    }

    pub(crate) async fn read_if_present(&self) -> Result<Option<Bytes>> {
        if_present(self.read().await)
    }

    pub(crate) async fn status(&self) -> Result<FileStatus> {
        match self.local_path() {
            Some(path) => fs::metadata(path).map(Into::into).map_err(|e| self.io_error("read", e)),
            None => self
                .store
                .head(&self.path)
                .await
                .map(Into::into)
                .map_err(|e| self.store_error("read", e)),
        }
    }

    /// Opens the file for reading ranges. A known size saves a request to a remote store.
    pub(crate) async fn open(&self, size: Option<u64>) -> Result<RangeReader> {
        let (local, size) = match (self.local_path(), size) {
            (Some(path), _) => {
                let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
                let (size, file) = opened.map_err(|error| self.io_error("read", error))?;
                (Some(Mutex::new(file)), size)
            }
            (None, Some(size)) => (None, size),
            (None, None) => (None, self.status().await?.size),
        };
        Ok(RangeReader { location: self.clone(), local, size })
    }

    /// Forces a file that was written through [`Self::store`] to disk, with the folders that
    /// lead to it. Remote stores have done so by the time they answer.
    pub async fn make_durable(&self) -> Result<()> {
        let (Some(path), Some(root)) = (self.local_path(), self.table.local.clone()) else {
            return Ok(());
        };
        let file = self.clone();
        tasks::blocking(move || {
            let synced = File::open(&path).and_then(|data| data.sync_all());
            synced.and_then(|()| sync_folders(&path, &root)).map_err(|e| file.write_failed(e))
        })
        .await
    }

    /// Creates the file with all of its content, unless it exists.
    pub(crate) async fn create(&self, content: Bytes) -> Result<Created> {
        if let Some(path) = self.local_path() {
            let file = self.clone();
            return tasks::blocking(move || {
                create_local(&path, &content).map_err(|e| file.write_failed(e))
            })
            .await;
        }
        Ok(match self.store.put_opts(&self.path, content.into(), PutMode::Create.into()).await {
            Ok(_) => Created::Yes,
            Err(object_store::Error::AlreadyExists { .. }) => Created::Exists,
            Err(
                error @ (object_store::Error::NotImplemented { .. }
                | object_store::Error::NotSupported { .. }
                | object_store::Error::PermissionDenied { .. }
                | object_store::Error::Unauthenticated { .. }),
            ) => return Err(self.write_failed(error)),
            Err(error) => Created::Unknown(error.into()),
        })
    }
}

pub(crate) fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::MissingFile => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The answer to [`FileLocation::create`]. An `Err` beside these means that nothing was created.
pub(crate) enum Created {
    Yes,
    Exists,
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

/// Publishes by hard link, which unlike `rename` never replaces a file.
fn create_local(path: &FsPath, content: &[u8]) -> io::Result<Created> {
    let folder = path.parent().unwrap_or(path);
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        sync_folders(folder, folder.ancestors().nth(3).unwrap_or(folder))?;
    }
    let staged = folder.join(format!(".{}.tmp", uuid::Uuid::new_v4()));
    let linked = File::create_new(&staged)
        .and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()))
        .and_then(|()| fs::hard_link(&staged, path));
    // A leftover is hidden from every reader, so failing to remove it is harmless.
    let _ = fs::remove_file(&staged);
    match linked {
        Ok(()) => Ok(sync_folders(path, folder)
            .map_or_else(|e| Created::Unknown(e.into()), |()| Created::Yes)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Created::Exists),
        Err(error) => Err(error),
    }
}

/// Syncs the folders above `path`, up to and including `top`.
fn sync_folders(path: &FsPath, top: &FsPath) -> io::Result<()> {
    if cfg!(unix) {
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(top)) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// An open file.
#[derive(Debug)]
pub(crate) struct RangeReader {
    pub location: FileLocation,
    pub size: u64,
    local: Option<Mutex<File>>,
}

impl RangeReader {
    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = &self.location;
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > self.size) {
            let (end, size) = (range.end, self.size);
            return Err(location.damaged(format!("it has {size} bytes where {end} are needed")));
        }
        let Some(file) = &self.local else {
            let read = location.store.get_ranges(&location.path, ranges).await;
            return read.map_err(|error| location.store_error("read", error));
        };
        let file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let read: io::Result<_> = ranges.iter().map(|range| read_range(&file, range)).collect();
        read.map_err(|error| location.io_error("read", error))
    }
}

fn read_range(mut file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let length = range.end - range.start;
    let mut bytes = Vec::with_capacity(usize::try_from(length).map_err(io::Error::other)?);
    file.seek(SeekFrom::Start(range.start))?;
    if file.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}
