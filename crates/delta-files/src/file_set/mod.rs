//! The files that a path stands for, and the way from them to a table.

mod loaded;

use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result};
use delta_syntax::FileFormat;

use crate::compression;
use crate::context::FileContext;
use crate::formats::inference;
use crate::listing::{self, InputFile, Selection};
use crate::notices::some_files;
use crate::options::ReadOptions;
use crate::table::FileTable;
pub use loaded::Sifted;

/// Whether a bare path means plain files. A folder may still turn out to hold some.
pub fn is_plain(path: &str) -> bool {
    let local = delta_storage::cloud::local_path(path).unwrap_or_else(|_| path.into());
    local.is_file()
        || (!local.join("_delta_log").is_dir()
            && (listing::format_of(path).is_some() || listing::is_glob(path)))
}

/// Files of one format.
pub struct FileSet {
    pub format: FileFormat,
    pub files: Vec<InputFile>,
    /// Says which files were left out for their names.
    skipped: Option<String>,
}

impl FileSet {
    /// Of a folder, the files whose names promise something else are left out, with a notice. Empty
    /// files always are, since they may not have been written yet.
    pub async fn list(
        context: &FileContext,
        path: &str,
        selection: &Selection,
        format: Option<FileFormat>,
    ) -> Result<Self> {
        let listing::Listing { mut files, is_whole_folder } =
            listing::list(&context.storage, path, selection).await?;
        files.retain(|file| file.size > 0);
        let mut named = files.iter().filter_map(|file| listing::format_of(file.name()));
        let only = || named.next().filter(|first| named.all(|other| other == *first));
        let Some(format) = format.or_else(only).or(files.is_empty().then_some(FileFormat::Csv))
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

    /// Reads the files for their columns.
    pub async fn into_table(
        mut self,
        context: &FileContext,
        options: ReadOptions,
    ) -> Result<FileTable> {
        options.check_for(self.format)?;
        let (progress, is_sample) =
            (context.storage.progress(), context.max_sample_files.is_some());
        self.files.truncate(context.max_sample_files.unwrap_or(usize::MAX));
        if let Some(first) = self.files.first() {
            progress.add_source((first.url(), self.files.len()), self.files.len() as u64);
        }
        progress.begin("inspecting", self.files.iter().map(|file| file.size).sum());
        let surveyor = inference::Surveyor {
            format: self.format,
            options: Arc::new(options),
            threads: context.threads,
            most_chunks: if is_sample { 1 } else { usize::MAX },
            memory: context.schemas.clone(),
        };
        let overview = surveyor.all(self.files).await?;
        progress.begin("reading", 0);
        let (table, notices) =
            FileTable::new(self.format, overview, surveyor.options, &context.time_zone)?;
        notices.into_iter().for_each(|notice| context.notices.add(notice));
        Ok(table)
    }
}

/// The table that a query names.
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
