//! Lists the files at a path and turns them into a table.

mod loaded;

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::FileFormat;

use crate::compression;
use crate::context::FileContext;
use crate::formats::inference;
use crate::listing::{self, InputFile, Selection};
use crate::notices::some_files;
use crate::options::ReadOptions;
use crate::table::FileTable;
use crate::values::{Style, parse_column};
pub use loaded::LoadCheck;

/// Returns whether a path given without a format refers to plain files rather than a Delta table. A
/// folder for which this returns false may still turn out to hold plain files.
pub fn is_plain(path: &str) -> bool {
    let local = delta_storage::cloud::local_path(path).unwrap_or_else(|_| path.into());
    local.is_file()
        || (!local.join("_delta_log").is_dir()
            && (listing::format_of(path).is_some() || listing::is_glob(path)))
}

/// Parses the value of `modifiedAfter` or `modifiedBefore` into microseconds since the Unix epoch.
fn instant(text: Option<&str>, context: &FileContext) -> Result<Option<i64>> {
    let Some(text) = text else { return Ok(None) };
    let to = DataType::Timestamp(TimeUnit::Microsecond, Some(context.time_zone.as_str().into()));
    let parsed = parse_column([Some(text)].into_iter(), &to, Style::default(), &mut |_| {})?;
    let micros =
        parsed.as_primitive_opt::<TimestampMicrosecondType>().and_then(|one| one.iter().next()?);
    micros.map(Some).ok_or_else(|| {
        let message = format!("`modifiedAfter` and `modifiedBefore` take a time such as '2024-01-15T10:00:00', not '{text}'");
        Error::new(ErrorClass::InvalidOptions, message)
    })
}

/// The listed files to read, all of one format.
pub struct FileSet {
    /// The format of the files.
    pub format: FileFormat,
    /// The files, ordered by path.
    pub files: Vec<InputFile>,
    /// A message about the files that were skipped because of their extension.
    skipped: Option<String>,
}

impl FileSet {
    /// Lists the files at `path`. Unless `options` give the format, the file extensions determine it.
    ///
    /// When a whole folder is listed, files whose extension does not match the format are skipped
    /// with a notice. Files without an extension are kept. Empty files are always skipped, since
    /// they may not have been written yet.
    ///
    /// # Errors
    ///
    /// Fails if the path cannot be listed or the format cannot be determined.
    pub async fn list(
        context: &FileContext,
        path: &str,
        selection: &Selection,
        options: &ReadOptions,
    ) -> Result<Self> {
        let listing::Listing { mut files, mut is_whole_folder } =
            listing::list(&context.storage, path, selection).await?;
        let after = instant(options.modified_after.as_deref(), context)?.unwrap_or(i64::MIN);
        let before = instant(options.modified_before.as_deref(), context)?.unwrap_or(i64::MAX);
        files.retain(|file| {
            file.size > 0 && after < file.modified_micros && file.modified_micros < before
        });
        let is_nested =
            |file: &&InputFile| file.relative.matches('/').count() > file.partition().count();
        if is_whole_folder
            && options.is_recursive == Some(false)
            && let Some(file) = files.iter().find(is_nested)
        {
            return Err(Error::unsupported(format!(
                "`recursiveFileLookup` as 'false' with files in subfolders, such as `{file}`,"
            ))
            .with_advice(
                "Leave the option out to read them, or choose the files by a glob such as '*.csv'",
            ));
        }
        if let Some(pattern) = &options.name_pattern {
            let matcher = listing::matcher(pattern)?;
            files.retain(|file| matcher.is_match(file.name()));
            is_whole_folder = false;
        }
        let mut named = files.iter().filter_map(|file| listing::format_of(file.name()));
        let only = || named.next().filter(|first| named.all(|other| other == *first));
        let Some(format) =
            options.format.or_else(only).or(files.is_empty().then_some(FileFormat::Csv))
        else {
            return Err(Error::new(ErrorClass::UnableToInferSchema, format!(
                "the format of `{path}` cannot be told from the name. Say it, as in read_files({}, format => 'csv')",
                delta_syntax::quote_text(path)
            )).about(path));
        };
        let is_other = |file: &mut InputFile| {
            is_whole_folder
                && compression::split_suffix(file.name()).0.contains('.')
                && listing::format_of(file.name()) != Some(format)
        };
        let others: Vec<_> = files.extract_if(.., is_other).collect();
        let skipped = others.first().map(|first| {
            let files = some_files(first, others.len() as u64);
            format!("Skipped {files}: not named like {format}. A glob such as '*' takes any name")
        });
        if let Some(skipped) = &skipped {
            context.notices.add(format!("{skipped}."));
        }
        Ok(Self { format, files, skipped })
    }

    /// Infers the schema of the files and returns them as a table, which may have no columns.
    ///
    /// # Errors
    ///
    /// Fails if an option does not apply to the format, a file is unreadable or malformed, or the
    /// files' columns conflict.
    pub async fn into_table(
        mut self,
        context: &FileContext,
        options: ReadOptions,
    ) -> Result<FileTable> {
        options.check_for(self.format)?;
        let progress = context.storage.progress();
        let is_sample = context.max_sample_files.is_some();
        self.files.truncate(context.max_sample_files.unwrap_or(usize::MAX));
        if let Some(first) = self.files.first() {
            progress.add_source((first.url(), self.files.len()), self.files.len() as u64);
        }
        progress.begin("inspecting", self.files.iter().map(|file| file.size).sum());
        let inferrer = inference::SchemaInferrer {
            format: self.format,
            options: Arc::new(options),
            threads: context.threads,
            max_chunks: if is_sample { 1 } else { usize::MAX },
            cache: context.schemas.clone(),
        };
        let merged_schema = inferrer.infer_files(self.files).await?;
        progress.begin("reading", 0);
        let (table, notices) =
            FileTable::new(self.format, merged_schema, inferrer.options, &context.time_zone)?;
        notices.into_iter().for_each(|notice| context.notices.add(notice));
        Ok(table)
    }
}

/// Infers the schema of `set` and returns it as a table for a query. `path` is only used in error
/// messages.
///
/// # Errors
///
/// Fails if [`FileSet::into_table`] fails or the table has no columns.
pub async fn open(
    context: &FileContext,
    path: &str,
    set: FileSet,
    options: ReadOptions,
) -> Result<FileTable> {
    let is_empty = set.files.is_empty();
    let skipped = set.skipped.as_ref().map(|skipped| format!(". {skipped}")).unwrap_or_default();
    let table = set.into_table(context, options).await?;
    match (table.has_columns(), is_empty) {
        (true, _) => Ok(table),
        (false, true) => Err(Error::new(
            ErrorClass::UnableToInferSchema,
            format!("there is no file with any content at `{path}`{skipped}"),
        )
        .about(path)),
        (false, false) => Err(Error::new(
            ErrorClass::UnableToInferSchema,
            format!("`{path}` has no columns. Give them in the option `schema`"),
        )
        .about(path)),
    }
}
