//! The first pass, which reads every text file whole and the footer of every Parquet file.
//!
//! A sample would be quicker, and would guess. This way no later row can contradict a type or a spelling.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, Result};
use delta_syntax::FileFormat;
use futures::{StreamExt, TryStreamExt};
use lru::LruCache;

use crate::formats::csv::{self, CsvLayout};
use crate::formats::{json, parquet};
use crate::inferred_type::{Clash, Members, Shape};
use crate::listing::InputFile;
use crate::notices::Findings;
use crate::options::ReadOptions;

pub(crate) const MAX_COLUMNS: usize = 10_000;

/// How many files are open at once. Each holds a few chunks.
pub(crate) const OPEN_FILES: usize = 8;

/// A session remembers this many files, of those that take a noticeable time.
const MAX_CACHED_FILES: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MIN_REMEMBERED_BYTES: u64 = 4 << 20;

/// What one file holds.
#[derive(Debug)]
pub(crate) struct Survey {
    pub columns: Members<Shape>,
    pub rows: u64,
    /// What a person should know about how it is read.
    pub findings: Vec<String>,
    pub layout: Arc<Layout>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Layout {
    Csv(CsvLayout),
    Json,
    /// With the number of rows in each row group.
    Parquet(Vec<u64>),
    /// Of a CSV file that another process has surveyed.
    Unknown,
}

/// Surveys by file, size, time and options.
#[derive(Debug, Clone)]
pub struct SchemaCache(Arc<Mutex<LruCache<String, Arc<Survey>>>>);

impl Default for SchemaCache {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(MAX_CACHED_FILES))))
    }
}

#[derive(Clone)]
pub(crate) struct Surveyor {
    pub format: FileFormat,
    pub options: Arc<ReadOptions>,
    pub threads: usize,
    /// Less than all of a file will do for the names of its columns.
    pub most_chunks: usize,
    pub memory: SchemaCache,
}

/// What all files hold together.
#[derive(Default)]
pub(crate) struct Overview {
    pub files: Vec<(InputFile, Arc<Layout>)>,
    pub columns: Members<Shape>,
    pub rows: u64,
    pub findings: Findings,
}

impl Surveyor {
    /// Whether all of each file is read.
    pub(crate) fn is_whole(&self) -> bool {
        self.most_chunks == usize::MAX
    }

    pub(crate) async fn one(&self, file: &InputFile) -> Result<Arc<Survey>> {
        let is_worth_it = file.size >= MIN_REMEMBERED_BYTES
            && self.is_whole()
            && self.format != FileFormat::Parquet;
        let key =
            is_worth_it.then(|| format!("{:?} {} {:?}", file.version(), self.format, self.options));
        let memory = || self.memory.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = key.as_ref().and_then(|key| memory().get(key).cloned()) {
            return Ok(known);
        }
        let survey = Arc::new(match self.format {
            FileFormat::Csv => csv::survey(file, self).await?,
            FileFormat::Json => json::survey(file, self).await?,
            FileFormat::Parquet | FileFormat::Delta => parquet::survey(file).await?,
        });
        if let Some(key) = key {
            memory().put(key, Arc::clone(&survey));
        }
        Ok(survey)
    }

    pub(crate) async fn all(&self, files: Vec<InputFile>) -> Result<Overview> {
        let tasks = futures::stream::iter(files).map(|file| {
            let surveyor = self.clone();
            let task =
                SpawnedTask::spawn(
                    async move { Ok::<_, Error>((surveyor.one(&file).await?, file)) },
                );
            async { task.await? }
        });
        let (mut surveys, mut all) = (tasks.buffered(OPEN_FILES).boxed(), Overview::default());
        while let Some((survey, file)) = surveys.try_next().await? {
            if let Some((earlier, layout)) = all.files.last()
                && let (Layout::Csv(before), Layout::Csv(own)) = (&**layout, &*survey.layout)
                && own.casts_doubt_on_a_header(before)
            {
                return Err(file.error(format!(
                    "its first row shares no name with that of `{earlier}`, so it is unclear whether they have a header. Give header => true or header => false"
                )));
            }
            for (position, (name, shape)) in survey.columns.iter().enumerate() {
                let merged = all.columns.entry(name, position);
                if matches!(
                    (&*merged, shape),
                    (Shape::Number(_), Shape::Text) | (Shape::Text, Shape::Number(_))
                ) && self.options.wanted(name).is_none()
                {
                    all.findings.add(
                        &format!("`{name}` is text, since not all files have only numbers in it"),
                        &file,
                    );
                }
                match merged.merge(shape) {
                    Err(clash) if self.options.wanted(name).is_none() => {
                        return Err(clashing(&file, name, clash));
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
            all.rows += survey.rows;
            survey.findings.iter().for_each(|finding| all.findings.add(finding, &file));
            // Many small files mostly look alike.
            let same = all
                .files
                .last()
                .map(|(_, layout)| layout)
                .filter(|layout| **layout == survey.layout);
            all.files.push((file, Arc::clone(same.unwrap_or(&survey.layout))));
        }
        Ok(all)
    }
}

fn clashing(file: &InputFile, name: &str, Clash(mut path, earlier, own): Clash) -> Error {
    path.insert(0, name.to_owned());
    file.error(format!("`{}` is {own} here and {earlier} in the files before it. Give `{name}` a type in `schemaHints`", path.join(".")))
}
