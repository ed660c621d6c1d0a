//! [`TableStore`], which resolves relative paths and absolute URIs to the files of a table.

mod deletion;
mod file;
mod folder;
mod inventory;
mod local;
mod ranges;
mod replacement;
mod sink;
mod staged;
mod unnamed;
mod upload;

use std::any::Any;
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
    extensions: Option<Arc<[Arc<dyn Any + Send + Sync>]>>,
}

#[cfg_attr(not(feature = "cloud"), allow(dead_code, reason = "only clouds have credentials"))]
struct HasVendedCredentials;

impl TableStore {
    /// Creates the store for a table in a local folder, which need not exist yet.
    ///
    /// # Errors
    ///
    /// Fails if the path cannot be resolved, is not a valid table path, or is a Windows network
    /// share.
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
        // Convert the URL back to a path. On Windows this drops the `\\?\` prefix of a canonical
        // path, so that the root is a prefix of the paths of the table's files, which lack it.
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
            extensions: None,
        })
    }

    /// Creates the store for a table at `url`. The URL's path is the table's prefix in `store`.
    ///
    /// # Errors
    ///
    /// Fails if the URL's path is not a valid object store path.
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
            extensions: None,
        })
    }

    /// Sets the function that finds the object store for a file that the log places in another
    /// bucket.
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

    /// Sets the progress tracker for work on this table and on its subfolders.
    #[must_use]
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Records that the store's credentials come from a catalog.
    #[cfg(feature = "cloud")]
    pub(crate) fn with_vended_credentials(self) -> Self {
        self.with_extension(HasVendedCredentials)
    }

    /// Returns whether the store's credentials come from a catalog. They stay in this process, so
    /// no other process can open the table by its URL.
    pub fn has_vended_credentials(&self) -> bool {
        self.extension::<HasVendedCredentials>().is_some()
    }

    /// Attaches a value that another crate needs to keep with the table, and replaces any attached
    /// value of the same type. A store that `child` returns does not inherit the value.
    #[must_use]
    pub fn with_extension<T: Any + Send + Sync>(mut self, value: T) -> Self {
        let old = self.extensions.as_deref().unwrap_or_default();
        let others = old.iter().filter(|old| !old.is::<T>()).cloned();
        self.extensions = Some(others.chain([Arc::new(value) as _]).collect());
        self
    }

    /// Returns the value of type `T` that `with_extension` attached, if any.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extensions.as_deref()?.iter().find_map(|value| value.downcast_ref())
    }

    /// Returns the progress tracker for work on this table.
    #[inline]
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Returns the clock and the source of random ids.
    #[inline]
    pub fn environment(&self) -> &(dyn Environment + 'static) {
        self.environment.as_ref()
    }

    /// Returns the URL of the table's root, which ends in a slash.
    #[inline]
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Returns whether the table is on a local disk, where requests are cheap.
    #[inline]
    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Returns how many requests to run concurrently.
    pub fn concurrency(&self) -> usize {
        if self.is_local() { tasks::cores() } else { 32 }
    }

    /// Resolves a path from the Delta log, which is percent-encoded and is relative or absolute.
    ///
    /// # Errors
    ///
    /// Fails if the path is illegal, or lies in another store for which there is no client.
    pub fn locate(&self, logged: &str) -> Result<FileLocation> {
        self.locate_from("", logged).map_err(|error| error.in_table(self))
    }

    /// Converts a path from the Delta log to an absolute, percent-encoded URL.
    pub fn absolute(&self, logged: &str) -> String {
        let origin = &self.url[..url::Position::BeforePath];
        match uri::split_absolute(logged) {
            Some(_) => logged.to_owned(),
            None if logged.starts_with('/') => format!("{origin}{logged}"),
            None if self.root.as_ref().is_empty() => format!("{origin}/{logged}"),
            None => format!("{origin}/{}/{logged}", uri::encode(self.root.as_ref())),
        }
    }

    /// Returns the location of a file, given a path relative to the root that is not
    /// percent-encoded.
    ///
    /// # Errors
    ///
    /// Fails if the path is not a valid object store path.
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

    /// Lists the names in a folder that sort after `first`. A local listing also includes `first`
    /// itself. Only a remote listing returns each file's status, which it gets at no extra cost.
    ///
    /// # Errors
    ///
    /// Fails if the folder exists and cannot be listed.
    pub async fn list_after(
        &self,
        folder: &str,
        first: String,
    ) -> Result<Vec<(String, Option<FileStatus>)>> {
        self.list_until(folder, first, None).await
    }

    /// Like [`Self::list_after`], but may leave out the names that sort after the subfolder `last`.
    /// An object store lists subfolders too, so this saves paging through a large one.
    ///
    /// # Errors
    ///
    /// Fails if the folder exists and cannot be listed.
    pub async fn list_until(
        &self,
        folder: &str,
        first: String,
        last: Option<&str>,
    ) -> Result<Vec<(String, Option<FileStatus>)>> {
        let end = last.map(|last| self.file(&format!("{folder}/{last}"))).transpose()?;
        self.progress().check()?;
        let offset = self.file(&format!("{folder}/{first}"))?.path;
        let folder = self.file(&format!("{folder}/"))?;
        if let Some(path) = folder.local_path() {
            return tasks::blocking(move || {
                list_local(&path, &first).map_err(|error| folder.io_error("list", error))
            })
            .await;
        }
        let listed =
            self.store.list_with_offset(Some(&folder.path), &offset).try_take_while(|meta| {
                let is_past =
                    end.as_ref().is_some_and(|end| meta.location.prefix_matches(&end.path));
                std::future::ready(Ok(!is_past))
            });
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

/// Returns whether two `scheme://authority` strings name the same store. Hadoop writes `s3://` as
/// `s3a://` or `s3n://`.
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
