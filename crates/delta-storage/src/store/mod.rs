//! Where a table's bytes live, and how relative paths and absolute URIs lead to them.

mod deletion;
mod file;
mod folder;
mod inventory;
mod local;
mod ranges;
mod replacement;
mod sink;
mod staged;
mod upload;

use std::fmt;
use std::path::{Path as FsPath, PathBuf};
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use url::Url;

pub use file::{Created, FileLocation, FileStatus};
pub use folder::FolderEntry;
pub use inventory::Inventory;
use local::{list_local, resolve_folder};
pub use ranges::{DetachedReader, RangeReader};
pub use replacement::Replacement;
pub use sink::FileSink;
pub use upload::has_unfinished_uploads;

use crate::environment::{Environment, System};
use crate::error::{Cause, Error, Result};
use crate::progress::Progress;
use crate::{tasks, uri};

type FoundStore = delta_error::Result<Option<Arc<dyn ObjectStore>>>;
type StoreLookup = dyn Fn(&Url) -> FoundStore + Send + Sync;

/// A table's root folder and the store that holds it. Cheap to clone.
#[derive(Clone)]
pub struct TableStore {
    url: Arc<Url>,
    root: Path,
    store: Arc<dyn ObjectStore>,
    local: Option<Arc<FsPath>>,
    other_stores: Option<Arc<StoreLookup>>,
    environment: Arc<dyn Environment>,
    progress: Progress,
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
        if url.has_host() {
            return Err(invalid(&"Windows network shares are not supported. Use a local disk"));
        }
        // On Windows this drops the `\\?\` of a resolved path, which the files' paths lack.
        let absolute: PathBuf = url.to_file_path().unwrap_or(absolute).components().collect();
        let root = Path::from_url_path(url.path()).map_err(|error| invalid(&error))?;
        Ok(Self {
            url: Arc::new(url),
            root,
            store: Arc::new(LocalFileSystem::new()),
            local: Some(absolute.into()),
            other_stores: None,
            environment: Arc::new(System),
            progress: Progress::default(),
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
        Ok(Self {
            url: Arc::new(url),
            root,
            store,
            local: None,
            other_stores: None,
            environment: Arc::new(System),
            progress: Progress::default(),
        })
    }

    /// Sets how to find the store of a file that the log names in another bucket.
    ///
    /// The lookup returns `None` for a store that it does not know. Its error, such as one about
    /// missing credentials, becomes the error of reading the file.
    #[must_use]
    pub fn with_other_stores(
        mut self,
        lookup: impl Fn(&Url) -> FoundStore + Send + Sync + 'static,
    ) -> Self {
        self.other_stores = Some(Arc::new(lookup));
        self
    }

    /// Replaces the system's clock and randomness, for a simulation.
    #[must_use]
    pub fn with_environment(mut self, environment: Arc<dyn Environment>) -> Self {
        self.environment = environment;
        self
    }

    /// Reports the work on this table, and on the folders inside of it.
    #[must_use]
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Where work on this table is reported.
    #[inline]
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The clock and the source of ids.
    #[inline]
    pub fn environment(&self) -> &(dyn Environment + 'static) {
        self.environment.as_ref()
    }

    /// The table's root, ending in a slash.
    #[inline]
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether it is on a local disk, where a request costs next to nothing.
    #[inline]
    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// How many requests to keep in flight.
    pub fn concurrency(&self) -> usize {
        if self.is_local() { tasks::cores() } else { 32 }
    }

    /// The file at a path as the log spells it: encoded, and relative or absolute.
    pub fn locate(&self, logged: &str) -> Result<FileLocation> {
        self.locate_from("", logged).map_err(|error| error.in_table(self))
    }

    /// A path of the log as an encoded URL, which leads to the file from anywhere.
    pub fn absolute(&self, logged: &str) -> String {
        let origin = &self.url[..url::Position::BeforePath];
        match uri::split_absolute(logged) {
            Some(_) => logged.to_owned(),
            None if logged.starts_with('/') => format!("{origin}{logged}"),
            None if self.root.as_ref().is_empty() => format!("{origin}/{logged}"),
            None => format!("{origin}/{}/{logged}", uri::encode(self.root.as_ref())),
        }
    }

    /// The file at a relative path that is not encoded.
    pub fn file(&self, relative: &str) -> Result<FileLocation> {
        self.location(&format!("{}/{relative}", self.root), relative)
    }

    /// Like [`Self::locate`], but a relative path starts at `folder`, which ends in a slash.
    ///
    /// # Errors
    ///
    /// Fails if the path is illegal, or lies in another store for which there is no client.
    pub fn locate_from(&self, folder: &str, logged: &str) -> Result<FileLocation> {
        let Some((origin, path)) = uri::split_absolute(logged) else {
            let decoded = uri::decode(logged)?;
            return if decoded.starts_with('/') {
                self.location(&decoded, &decoded)
            } else {
                self.file(&format!("{folder}{decoded}"))
            };
        };
        let mut file = self.location(&uri::decode(path)?, logged)?;
        if !same_origin(&origin, &self.url[..url::Position::BeforePath]) {
            let lookup = self.other_stores.as_ref().zip(Url::parse(&origin).ok());
            file.is_local = false;
            let found = lookup.map_or(Ok(None), |(lookup, url)| lookup(&url));
            let found =
                found.map_err(|cause| Cause::Unreachable { file: logged.to_owned(), cause })?;
            file.store = found.ok_or_else(|| {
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
            Cause::IllegalPath(format!("the path `{name}` is illegal ({error})"))
        })?;
        Ok(FileLocation {
            table: self.clone(),
            store: Arc::clone(&self.store),
            path,
            is_local: self.is_local(),
            name: name.to_owned(),
            cache_bytes: ranges::SMALL_FILE,
        })
    }

    /// Lists the names in a folder that sort after `first`, with their status where that is free.
    ///
    /// # Errors
    ///
    /// Fails if the folder exists and cannot be listed.
    pub async fn list_after(
        &self,
        folder: &str,
        first: String,
    ) -> Result<Vec<(String, Option<FileStatus>)>> {
        self.progress().check()?;
        let offset = self.file(&format!("{folder}/{first}"))?.path;
        let folder = self.file(&format!("{folder}/"))?;
        if let Some(path) = folder.local_path() {
            return tasks::blocking(move || {
                list_local(&path, &first).map_err(|error| folder.io_error("list", error))
            })
            .await;
        }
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
