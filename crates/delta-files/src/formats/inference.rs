//! Schema inference, the first pass: reads every text file in full, and the footer of every Parquet
//! file. A caller that only plans may ask for a sample instead.
//!
//! Always sampling would be faster, but a later row could then contradict an inferred type or
//! format.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, Result};
use delta_syntax::FileFormat;
use futures::{StreamExt, TryStreamExt};
use lru::LruCache;

use crate::formats::csv::{self, CsvLayout};
use crate::formats::{json, parquet};
use crate::inferred_type::{InferredType, NameMap, TypeConflict};
use crate::listing::InputFile;
use crate::notices::Findings;
use crate::options::ReadOptions;

pub(crate) const MAX_COLUMNS: usize = 10_000;

/// The number of files that are read concurrently. Each buffers a few chunks.
pub(crate) const OPEN_FILES: usize = 8;

/// The number of files whose inferred schemas a session caches.
const MAX_CACHED_FILES: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// Smaller files are not cached, because inferring their schemas takes no noticeable time.
const MIN_CACHED_BYTES: u64 = 4 << 20;

/// The result of schema inference for one file.
#[derive(Debug)]
pub(crate) struct FileSchema {
    pub columns: NameMap<InferredType>,
    pub rows: u64,
    /// Messages for the user about how the file is read.
    pub findings: Vec<String>,
    pub layout: Arc<Layout>,
}

/// The format-specific details that a scan needs about a file.
#[derive(Debug, PartialEq)]
pub(crate) enum Layout {
    Csv(CsvLayout),
    Json,
    /// Holds the number of rows in each row group.
    Parquet(Vec<u64>),
    /// The layout is not known, because another process inferred the schema. A scan detects the
    /// layout of such a CSV file again.
    Unknown,
}

/// An LRU cache of the schemas inferred from large text files, keyed by a file's URL, size and
/// modification time and by the read options. Clones share the cache.
#[derive(Debug, Clone)]
pub struct SchemaCache(Arc<Mutex<LruCache<String, Arc<FileSchema>>>>);

impl Default for SchemaCache {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(MAX_CACHED_FILES))))
    }
}

/// Infers the schemas of files of one format.
#[derive(Clone)]
pub(crate) struct SchemaInferrer {
    pub format: FileFormat,
    pub options: Arc<ReadOptions>,
    pub threads: usize,
    /// The maximum number of chunks to read per file. A sample suffices when only the column names
    /// are needed.
    pub max_chunks: usize,
    pub cache: SchemaCache,
}

/// The merged result of schema inference for a set of files.
#[derive(Default)]
pub(crate) struct MergedSchema {
    pub files: Vec<(InputFile, Arc<Layout>)>,
    pub columns: NameMap<InferredType>,
    pub rows: u64,
    pub findings: Findings,
}

impl SchemaInferrer {
    /// Whether files are read in full rather than sampled.
    pub(crate) fn reads_whole_files(&self) -> bool {
        self.max_chunks == usize::MAX
    }

    /// Infers the schema of one file, or returns it from the cache.
    pub(crate) async fn infer_file(&self, file: &InputFile) -> Result<Arc<FileSchema>> {
        let is_cacheable = file.size >= MIN_CACHED_BYTES
            && self.reads_whole_files()
            && self.format != FileFormat::Parquet;
        let key = is_cacheable
            .then(|| format!("{:?} {} {:?}", file.version(), self.format, self.options));
        let cache = || self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = key.as_ref().and_then(|key| cache().get(key).cloned()) {
            return Ok(known);
        }
        let file_schema = Arc::new(match self.format {
            FileFormat::Csv => csv::infer_schema(file, self).await?,
            FileFormat::Json => json::infer_schema(file, self).await?,
            FileFormat::Parquet | FileFormat::Delta => parquet::infer_schema(file).await?,
        });
        if let Some(key) = key {
            cache().put(key, Arc::clone(&file_schema));
        }
        Ok(file_schema)
    }

    /// Infers the schemas of `files` concurrently, and merges their columns by name.
    pub(crate) async fn infer_files(&self, files: Vec<InputFile>) -> Result<MergedSchema> {
        let tasks = futures::stream::iter(files).map(|file| {
            let inferrer = self.clone();
            let task = SpawnedTask::spawn(async move {
                Ok::<_, Error>((inferrer.infer_file(&file).await?, file))
            });
            async { task.await? }
        });
        let mut schemas = tasks.buffered(OPEN_FILES).boxed();
        let mut all = MergedSchema::default();
        while let Some((file_schema, file)) = schemas.try_next().await? {
            if let Some((earlier, layout)) = all.files.last()
                && let (Layout::Csv(before), Layout::Csv(own)) = (&**layout, &*file_schema.layout)
                && own.has_ambiguous_header(before)
            {
                return Err(file.error(format!(
                    "its first row shares no name with that of `{earlier}`, so it is unclear whether they have a header. Give header => true or header => false"
                )));
            }
            if self.options.needs_same_columns
                && self.options.schema.is_none()
                && !all.columns.is_empty()
                && let Some((name, _)) =
                    file_schema.columns.iter().find(|(name, _)| !all.columns.has(name))
            {
                return Err(Error::invalid(format!(
                    "`{file}` has the column `{name}`, which the files before it lack. Leave out `mergeSchema`, or give a `schema`"
                )));
            }
            for (position, (name, inferred_type)) in file_schema.columns.iter().enumerate() {
                let merged = all.columns.entry(name, position);
                if matches!(
                    (&*merged, inferred_type),
                    (InferredType::Number(_), InferredType::Text)
                        | (InferredType::Text, InferredType::Number(_))
                ) && self.options.wanted(name).is_none()
                {
                    all.findings.add(
                        &format!("`{name}` is text, since not all files have only numbers in it"),
                        &file,
                    );
                }
                match merged.merge(inferred_type) {
                    Err(conflict) if self.options.wanted(name).is_none() => {
                        return Err(conflict_error(&file, name, conflict));
                    }
                    _ if self.format == FileFormat::Json => json::limit_fields(merged),
                    _ => {}
                }
            }
            if all.columns.len() > MAX_COLUMNS {
                return Err(file.error(format!(
                    "with it there are more than {MAX_COLUMNS} columns, the limit"
                )));
            }
            all.rows += file_schema.rows;
            file_schema.findings.iter().for_each(|finding| all.findings.add(finding, &file));
            // Consecutive files mostly have equal layouts, so share one allocation.
            let same = all
                .files
                .last()
                .map(|(_, layout)| layout)
                .filter(|layout| **layout == file_schema.layout);
            all.files.push((file, Arc::clone(same.unwrap_or(&file_schema.layout))));
        }
        Ok(all)
    }
}

fn conflict_error(
    file: &InputFile,
    name: &str,
    TypeConflict(mut path, earlier, own): TypeConflict,
) -> Error {
    path.insert(0, name.to_owned());
    file.error(format!("`{}` is {own} here and {earlier} in the files before it. Give `{name}` a type in `schemaHints`", path.join(".")))
}
