//! Plain files: CSV, JSON and Parquet, as people save them.
//!
//! ```text
//! path ── listing ──▶ files ── survey ──▶ columns, types, spellings ── table, scan ──▶ rows
//!                              first pass          └──▶ notices        second pass
//! ```

mod adoption;
mod charset;
mod chunks;
mod compression;
mod csv;
mod export;
mod export_target;
mod formulas;
mod identity;
mod input;
mod json;
mod listing;
mod notices;
mod options;
mod parquet;
mod partitions;
mod rejects;
mod scan;
mod shape;
mod shipping;
mod survey;
mod table;
mod targets;
mod values;

use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result};

use crate::session::Session;
use crate::syntax::FileFormat;
use notices::some_files;

pub(crate) use adoption::Adoption;
pub(crate) use export::Export;
pub(crate) use listing::{InputFile, Selection};
pub(crate) use notices::Notices;
pub(crate) use options::{ReadOptions, flag, known_option};
pub(crate) use scan::{FileScan, SpreadsText};
pub(crate) use shipping::FileScanSpec;
pub(crate) use table::{FileTable, METADATA};
pub(crate) use targets::Targets;

/// What a session knows about files.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileState {
    surveys: survey::Memory,
    /// If only the names of columns are wanted, and quickly: of how many files the start is read.
    pub glance: Option<usize>,
}

/// Whether a bare path means plain files. A folder may still turn out to hold some.
pub(crate) fn is_plain(path: &str) -> bool {
    let local = delta_storage::cloud::local_path(path).unwrap_or_else(|_| path.into());
    local.is_file()
        || (!local.join("_delta_log").is_dir()
            && (listing::format_of(path).is_some() || listing::is_glob(path)))
}

/// Files of one format.
pub(crate) struct FileSet {
    pub format: FileFormat,
    pub files: Vec<InputFile>,
    /// Says which files were left out for their names.
    skipped: Option<String>,
}

impl FileSet {
    /// Of a folder, the files whose names promise something else are left out, with a notice. Empty
    /// files always are, since they may not have been written yet.
    pub(crate) async fn list(
        session: &Session,
        path: &str,
        selection: &Selection,
        format: Option<FileFormat>,
    ) -> Result<Self> {
        let listing::Listing { mut files, is_whole_folder } =
            listing::list(&session.warehouse, path, selection).await?;
        files.retain(|file| file.size > 0);
        let mut named = files.iter().filter_map(|file| listing::format_of(file.name()));
        let only = || named.next().filter(|first| named.all(|other| other == *first));
        let Some(format) = format.or_else(only).or(files.is_empty().then_some(FileFormat::Csv))
        else {
            return Err(Error::new(ErrorClass::UnableToInferSchema, format!(
                "the format of `{path}` cannot be told from the name. Say it, as in read_files({}, format => 'csv')",
                crate::syntax::quote_text(path)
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
            session.notices.add(format!("{skipped}."));
        }
        Ok(Self { format, files, skipped })
    }

    /// Reads the files for their columns.
    pub(crate) async fn into_table(
        mut self,
        session: &Session,
        options: ReadOptions,
    ) -> Result<FileTable> {
        options.check_for(self.format)?;
        let (progress, is_glance) = (&session.warehouse.progress, session.files.glance.is_some());
        self.files.truncate(session.files.glance.unwrap_or(usize::MAX));
        if let Some(first) = self.files.first() {
            progress.add_source((first.url(), self.files.len()), self.files.len() as u64);
        }
        progress.begin("inspecting", self.files.iter().map(|file| file.size).sum());
        let surveyor = survey::Surveyor {
            format: self.format,
            options: Arc::new(options),
            threads: session.state.config().target_partitions(),
            most_chunks: if is_glance { 1 } else { usize::MAX },
            memory: session.files.surveys.clone(),
        };
        let overview = surveyor.all(self.files).await?;
        progress.begin("reading", 0);
        let (table, notices) =
            FileTable::new(self.format, overview, surveyor.options, session.time_zone())?;
        notices.into_iter().for_each(|notice| session.notices.add(notice));
        Ok(table)
    }
}

/// The table that a query names.
pub(crate) async fn open(
    session: &Session,
    path: &str,
    set: FileSet,
    options: ReadOptions,
) -> Result<FileTable> {
    let is_empty = set.files.is_empty();
    let skipped = set.skipped.as_ref().map(|skipped| format!(". {skipped}")).unwrap_or_default();
    let table = set.into_table(session, options).await?;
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
