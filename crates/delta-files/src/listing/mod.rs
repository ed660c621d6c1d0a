//! Lists the files that match a file path, a folder or a glob.

pub(crate) mod identity;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{FileLocation, TableStore};
use delta_storage::cloud::{Storage, cloud_url, local_path};
use delta_syntax::FileFormat;
use futures::TryStreamExt;
use globset::{GlobBuilder, GlobMatcher};
use object_store::{ObjectMeta, ObjectStoreExt};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::listing::identity::Identity;

const GLOB_SIGNS: [char; 4] = ['*', '?', '[', '{'];

/// Limits the recursion into local folders, because symbolic links may form a cycle.
const MAX_FOLDER_DEPTH: usize = 32;

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The local or remote folder that the paths of listed files are relative to.
#[derive(Debug)]
pub(crate) struct Folder {
    pub store: TableStore,
    local: Option<PathBuf>,
    /// The folder's path as the user wrote it. It is empty or ends in a slash.
    pub(crate) typed: String,
    /// The folder's percent-decoded URL, which ends in a slash.
    absolute: String,
    /// For a cloud store, all URLs that are equivalent to `absolute`, such as with `s3://` and
    /// `s3a://`. The first is canonical: it does not depend on which URL the user wrote.
    pub(crate) equivalent_urls: Vec<String>,
}

/// A file found by a listing. It displays as its path in the form that the user wrote.
#[derive(Debug, Clone)]
pub struct InputFile {
    /// The folder that was listed.
    pub(crate) folder: Arc<Folder>,
    /// The file's path relative to `folder`.
    pub(crate) relative: String,
    /// The size in bytes.
    pub(crate) size: u64,
    /// The modification time in microseconds since the Unix epoch.
    pub(crate) modified_micros: i64,
    pub(crate) identity: Identity,
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.folder.typed, self.relative)
    }
}

impl InputFile {
    pub(crate) fn url(&self) -> String {
        format!("{}{}", self.folder.absolute, self.relative)
    }

    pub(crate) fn name(&self) -> &str {
        self.relative.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        Some(self.folder.local.as_ref()?.join(&self.relative))
    }

    pub(crate) fn location(&self) -> Result<FileLocation> {
        Ok(self.folder.store.file(&self.relative)?)
    }

    /// Returns the decoded keys and values of the `key=value` folders in the file's relative path.
    /// A null partition value is `None`.
    pub(crate) fn partition(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let decoded =
            |text| percent_decode_str(text).decode_utf8().map_or(String::from(text), Into::into);
        let folders = self.relative.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
        let pairs =
            folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
        pairs.map(move |(key, value)| {
            (decoded(key), (!["", NULL_FOLDER].contains(&value)).then(|| decoded(value)))
        })
    }

    pub(crate) fn error(&self, problem: impl fmt::Display) -> Error {
        Error::new(ErrorClass::MalformedRecordInParsing, format!("`{self}`: {problem}"))
    }

    /// Whether an object still has the size and modification time with which this file was listed.
    pub(crate) fn is_unchanged(&self, meta: &ObjectMeta) -> bool {
        let now = self.folder.remote_file("", meta);
        (now.size, now.modified_micros) == (self.size, self.modified_micros)
    }

    pub(crate) fn changed(&self) -> Error {
        Error::new(
            ErrorClass::FileChanged,
            format!(
                "`{self}` changed while it was being read. Wait until it is complete, and try again"
            ),
        )
    }
}

/// Which files at a path to read.
#[derive(Debug, Clone, Default)]
pub enum Selection {
    /// All files that the path matches.
    #[default]
    All,
    /// The files in the folder that match this glob.
    Pattern(String),
    /// The files with these paths, relative to the folder.
    Files(Vec<String>),
}

pub(crate) struct Listing {
    /// The files, ordered by path.
    pub files: Vec<InputFile>,
    /// Whether a whole folder was listed, rather than a glob or named files.
    pub is_whole_folder: bool,
}

/// Returns the lowercase extension of a file name, ignoring a compression suffix such as `.gz`.
pub(crate) fn extension_of(name: &str) -> Option<String> {
    Some(crate::compression::split_suffix(name).0.rsplit_once('.')?.1.to_lowercase())
}

/// Returns the format that a file name's extension indicates.
pub(crate) fn format_of(name: &str) -> Option<FileFormat> {
    match extension_of(name)?.as_str() {
        "csv" | "tsv" | "psv" | "tab" | "txt" => Some(FileFormat::Csv),
        "json" | "jsonl" | "ndjson" => Some(FileFormat::Json),
        "parquet" | "pq" => Some(FileFormat::Parquet),
        _ => None,
    }
}

pub(crate) fn is_glob(path: &str) -> bool {
    path.contains(GLOB_SIGNS) && !local_path(path).is_ok_and(|path| path.exists())
}

pub(crate) fn without_escapes(url: &Url) -> String {
    percent_decode_str(url.as_str()).decode_utf8_lossy().into_owned()
}

/// Splits `path/name` into `path/` and `name`.
pub(crate) fn split_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(std::path::is_separator).map_or(0, |slash| slash + 1))
}

/// Whether listings skip a file or folder with this name. That leaves out marker files such as
/// `_SUCCESS`, checksums, and the lock files of office programs.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
}

pub(crate) fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    let wrong = |error: globset::Error| {
        Error::invalid(format!("'{pattern}' is not a glob: {}", error.kind()))
    };
    Ok(glob.map_err(wrong)?.compile_matcher())
}

/// Lists the files at `path`. A missing local folder is an error, but a folder without matching
/// files is not.
pub(crate) async fn list(storage: &Storage, path: &str, selection: &Selection) -> Result<Listing> {
    let some = |files| Ok(Listing { files, is_whole_folder: false });
    let open = |typed: &str| Folder::open(storage, typed);
    let (parent, name) = split_name(path);
    match selection {
        Selection::All if is_glob(path) => {
            let (fixed, _) = split_name(&path[..path.find(GLOB_SIGNS).unwrap_or(0)]);
            some(open(fixed)?.matching(&path[fixed.len()..]).await?)
        }
        Selection::All => {
            let may_be_file = !["", ".", ".."].contains(&name) && !parent.ends_with("://");
            if may_be_file && let Some(file) = open(parent)?.file(name).await? {
                return some(vec![file]);
            }
            Ok(Listing { files: open(path)?.walk(None).await?, is_whole_folder: true })
        }
        _ if is_glob(path) => {
            Err(Error::invalid("with PATTERN or FILES, the path must be a folder"))
        }
        Selection::Pattern(pattern) => some(open(path)?.matching(pattern).await?),
        Selection::Files(names) => {
            let folder = open(path)?;
            let mut files = Vec::new();
            for name in names.iter().collect::<std::collections::BTreeSet<_>>() {
                // Refuse `.`, `..` and empty segments, since a second path to a file would let it
                // be loaded twice.
                let is_plain = name
                    .split(std::path::is_separator)
                    .all(|part| !["", ".", ".."].contains(&part));
                let file = if is_plain { folder.file(name).await? } else { None };
                files.push(file.ok_or_else(|| {
                    Error::new(
                        ErrorClass::PathNotFound,
                        format!("there is no file '{name}' inside of `{path}`"),
                    )
                })?);
            }
            some(files)
        }
    }
}

pub(crate) fn modified_micros(meta: &std::fs::Metadata) -> i64 {
    let since = meta.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.and_then(|since| since.as_micros().try_into().ok()).unwrap_or(0)
}

impl Folder {
    /// Opens the folder at `url` for a deserialized scan. `typed` is the path as the user wrote it,
    /// for messages.
    pub(crate) fn at(storage: &Storage, url: &str, typed: String) -> Result<Arc<Self>> {
        let opened = Self::open(storage, url)?;
        Ok(Arc::new(Self {
            typed,
            store: opened.store.clone(),
            local: opened.local.clone(),
            absolute: opened.absolute.clone(),
            equivalent_urls: opened.equivalent_urls.clone(),
        }))
    }

    fn open(storage: &Storage, path: &str) -> Result<Arc<Self>> {
        let store = storage.folder(if path.is_empty() { "." } else { path })?;
        let cloud = cloud_url(path)?;
        let origins = cloud.as_ref().map(|url| storage.origins(url)).transpose()?;
        let prefix = percent_decode_str(store.url().path()).decode_utf8_lossy();
        Ok(Arc::new(Self {
            equivalent_urls: origins
                .iter()
                .flatten()
                .map(|origin| format!("{origin}{prefix}"))
                .collect(),
            local: cloud.is_none().then(|| store.url().to_file_path().ok()).flatten(),
            typed: if path.is_empty() || path.ends_with(std::path::is_separator) {
                path.to_owned()
            } else {
                format!("{path}/")
            },
            absolute: without_escapes(store.url()),
            store,
        }))
    }

    fn unreadable(&self, error: impl fmt::Display) -> Error {
        Error::new(ErrorClass::StorageError, format!("cannot read `{}`: {error}", self.typed))
    }

    /// Describes a local file in this folder. `linked` is the file's path if its part below this
    /// folder may contain a symbolic link.
    fn local_file(
        self: &Arc<Self>,
        relative: String,
        meta: &std::fs::Metadata,
        linked: Option<&Path>,
    ) -> InputFile {
        InputFile {
            identity: Identity::on_disk(meta, linked),
            folder: Arc::clone(self),
            relative,
            size: meta.len(),
            modified_micros: modified_micros(meta),
        }
    }

    /// Describes an object in this folder. The modification time is truncated to seconds, because a
    /// request for a single object reports no finer precision.
    fn remote_file(self: &Arc<Self>, relative: &str, meta: &ObjectMeta) -> InputFile {
        let modified_micros = meta.last_modified.timestamp() * 1_000_000;
        InputFile {
            folder: Arc::clone(self),
            relative: relative.to_owned(),
            size: meta.size,
            modified_micros,
            identity: Identity::in_store(meta),
        }
    }

    async fn file(self: &Arc<Self>, relative: &str) -> Result<Option<InputFile>> {
        if let Some(folder) = &self.local {
            let path = folder.join(relative);
            let meta = std::fs::metadata(&path).ok().filter(std::fs::Metadata::is_file);
            return Ok(meta.map(|meta| self.local_file(relative.to_owned(), &meta, Some(&path))));
        }
        let location = self.store.file(relative)?;
        match location.store().head(location.path()).await {
            // Treat an empty object as no file, because some stores show a folder as one.
            Ok(meta) => Ok((meta.size > 0).then(|| self.remote_file(relative, &meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.unreadable(error)),
        }
    }

    /// Lists the files that match a glob. A glob that matches a folder matches all files in that
    /// folder.
    async fn matching(self: &Arc<Self>, pattern: &str) -> Result<Vec<InputFile>> {
        self.walk(Some(Glob::new(pattern.trim_end_matches('/'))?)).await
    }

    async fn walk(self: &Arc<Self>, glob: Option<Glob>) -> Result<Vec<InputFile>> {
        let mut files = match self.local.clone() {
            Some(root) => {
                let folder = Arc::clone(self);
                SpawnedTask::spawn_blocking(move || folder.walk_disk(&root, glob.as_ref()))
                    .await??
            }
            None => self.walk_store(glob.as_ref()).await?,
        };
        files.sort_unstable_by(|left, right| left.relative.cmp(&right.relative));
        Ok(files)
    }

    /// Fails if `name` is `_delta_log`, unless files are selected by a glob. Reading a Delta
    /// table's data files directly would bring back deleted rows.
    fn check_not_a_log(&self, name: &str, glob: Option<&Glob>) -> Result<()> {
        if name == "_delta_log" && glob.is_none() {
            return Err(Error::invalid(format!(
                "the folder `{}` holds a Delta table. Read that as delta.`path`, or name its files by a glob",
                self.typed
            )));
        }
        Ok(())
    }

    fn walk_disk(self: &Arc<Self>, root: &Path, glob: Option<&Glob>) -> Result<Vec<InputFile>> {
        if !root.is_dir() {
            return Err(Error::new(
                ErrorClass::PathNotFound,
                format!("there is no file or folder at `{}`", self.typed.trim_end_matches('/')),
            )
            .about(self.typed.trim_end_matches('/')));
        }
        let mut files = Vec::new();
        let mut pending = vec![(String::new(), 0, false)];
        while let Some((folder, depth, is_behind_link)) = pending.pop() {
            if depth > MAX_FOLDER_DEPTH {
                return Err(self
                    .unreadable(format!("folders are nested more than {MAX_FOLDER_DEPTH} deep")));
            }
            for entry in
                std::fs::read_dir(root.join(&folder)).map_err(|error| self.unreadable(error))?
            {
                let entry = entry.map_err(|error| self.unreadable(error))?;
                let name = entry.file_name();
                let name = name.to_string_lossy();
                self.check_not_a_log(&name, glob)?;
                let relative = format!("{folder}{name}");
                if is_hidden(&name) || glob.is_some_and(|glob| !glob.may_lead_to_a_match(&relative))
                {
                    continue;
                }
                let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                let is_linked = is_link || is_behind_link;
                match if is_link { std::fs::metadata(entry.path()) } else { entry.metadata() } {
                    Ok(meta) if meta.is_dir() => {
                        pending.push((relative + "/", depth + 1, is_linked))
                    }
                    Ok(meta)
                        if meta.is_file() && glob.is_none_or(|glob| glob.covers(&relative)) =>
                    {
                        let linked = is_linked.then(|| entry.path());
                        files.push(self.local_file(relative, &meta, linked.as_deref()));
                    }
                    // Fail on any error but `NotFound`. A file may vanish during the listing, such
                    // as when its writer renames it.
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                        return Err(self.unreadable(error));
                    }
                    _ => {}
                }
            }
        }
        Ok(files)
    }

    async fn walk_store(self: &Arc<Self>, glob: Option<&Glob>) -> Result<Vec<InputFile>> {
        let root = self.store.file("")?;
        let mut files = Vec::new();
        let mut listed = root.store().list(Some(root.path()));
        while let Some(meta) = listed.try_next().await.map_err(|error| self.unreadable(error))? {
            let relative = meta.location.as_ref().strip_prefix(root.path().as_ref());
            let relative = relative.unwrap_or_default().trim_start_matches('/');
            relative.split('/').try_for_each(|name| self.check_not_a_log(name, glob))?;
            if meta.size > 0
                && !relative.split('/').any(is_hidden)
                && glob.is_none_or(|glob| glob.covers(relative))
            {
                files.push(self.remote_file(relative, &meta));
            }
        }
        Ok(files)
    }
}

struct Glob {
    whole: GlobMatcher,
    /// Matchers for the pattern's leading path segments, up to the first that has `**` or is not a
    /// glob by itself. They let a listing skip folders that cannot match.
    steps: Vec<GlobMatcher>,
}

impl Glob {
    fn new(pattern: &str) -> Result<Self> {
        let steps = pattern
            .split('/')
            .take_while(|step| !step.contains("**"))
            .map_while(|step| matcher(step).ok());
        Ok(Self { whole: matcher(pattern)?, steps: steps.collect() })
    }

    fn may_lead_to_a_match(&self, path: &str) -> bool {
        path.split('/').zip(&self.steps).all(|(name, step)| step.is_match(name))
    }

    fn covers(&self, path: &str) -> bool {
        self.whole.is_match(path)
            || path.match_indices('/').any(|(end, _)| self.whole.is_match(&path[..end]))
    }
}
