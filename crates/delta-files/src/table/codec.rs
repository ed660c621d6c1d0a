//! Splits a scan of plain files among workers, and converts a scan to and from a serializable form.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use delta_error::{Error, Result};
use delta_log::Field;
use delta_syntax::FileFormat;
use serde::{Deserialize, Serialize};

use crate::context::FileContext;
use crate::formats::inference::Layout;
use crate::formats::request::Request;
use crate::listing::{Folder, InputFile};
use crate::options::ReadOptions;
use crate::table::picks::{Paths, Picks};
use crate::table::scan::{FileScan, Share};

/// The serializable form of a [`FileScan`], without its schema and predicate.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileScanSpec {
    format: FileFormat,
    /// Each folder's URL, and its path as the user wrote it.
    folders: Vec<(String, String)>,
    /// Each file's index into `folders`, relative path, size and modification time.
    files: Vec<(usize, String, u64, i64)>,
    shares: Vec<Share>,
    options: Vec<(String, String)>,
    target: Vec<Field>,
    remembered: Vec<Field>,
    takes_target_names: bool,
    rescues_extra_columns: bool,
    rescued_column: Option<String>,
    inferred: Vec<String>,
    known: Vec<String>,
    /// The indices in the table's schema of the columns to decode.
    decoded: Vec<usize>,
    /// The indices in the table's schema of the columns to output.
    output: Vec<usize>,
    picks: Option<Paths>,
}

impl FileScan {
    /// Returns the total size of the scan's files in bytes.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(file, _)| file.size).sum()
    }

    /// Splits the scan into `count` scans, each with as many partitions as this scan. Every
    /// partition gets a contiguous run of the row groups or text files.
    pub fn divide(&self, count: usize) -> Vec<Self> {
        let units: Vec<_> = self
            .shares
            .iter()
            .flatten()
            .flat_map(|(file, groups)| groups.clone().map(|group| (*file, group)))
            .collect();
        let partitions = self.shares.len();
        let mut shares = vec![Share::new(); count * self.shares.len()];
        for (index, (file, group)) in units.iter().enumerate() {
            let share = &mut shares[index * count * partitions / units.len()];
            match share.last_mut().filter(|(last, _)| last == file) {
                Some((_, groups)) => groups.end = group + 1,
                None => share.push((*file, *group..group + 1)),
            }
        }
        shares.chunks(partitions).map(|own| Self { shares: own.to_vec(), ..self.clone() }).collect()
    }

    /// Returns the scan's serializable form, the table's schema, and the pruning predicate if there
    /// is one. If `with_files` is false, the spec lists no files, which is enough to test whether a
    /// plan can be serialized.
    pub fn to_spec(
        &self,
        with_files: bool,
    ) -> (FileScanSpec, SchemaRef, Vec<Arc<dyn PhysicalExpr>>) {
        let mut folders = Vec::new();
        let mut files = Vec::new();
        let mut positions = BTreeMap::new();
        let mut shares = self.shares.clone();
        shares.iter_mut().filter(|_| !with_files).for_each(Vec::clear);
        for (position, _) in shares.iter_mut().flatten() {
            let (file, _) = &self.files[*position];
            *position = *positions.entry(*position).or_insert_with(|| {
                file.folder.store.progress().add_opened(file.url());
                let folder = (file.folder.store.url().to_string(), file.folder.typed.clone());
                folders.extend((folders.last() != Some(&folder)).then_some(folder));
                files.push((
                    folders.len() - 1,
                    file.relative.clone(),
                    file.size,
                    file.modified_micros,
                ));
                files.len() - 1
            });
        }
        let Request { fields, known, options, output, table } = &*self.request;
        let positions = |fields: &arrow::datatypes::Fields| {
            fields.iter().filter_map(|field| table.index_of(field.name()).ok()).collect()
        };
        let spec = FileScanSpec {
            format: self.format,
            folders,
            files,
            shares,
            options: options.pairs.clone(),
            target: options.target.clone(),
            remembered: options.remembered.clone(),
            takes_target_names: options.takes_target_names,
            rescues_extra_columns: options.rescues_extra_columns,
            rescued_column: options.rescued_column.clone(),
            inferred: options.inferred.clone(),
            known: known.iter().map(|(name, ())| name.to_owned()).collect(),
            decoded: positions(fields),
            output: positions(output.fields()),
            picks: self.picks.as_ref().map(|picks| picks.paths.clone()),
        };
        let filter = self.filter.iter().map(|filter| Arc::clone(filter.orig_expr()));
        (spec, Arc::clone(table), filter.collect())
    }
}

impl FileScanSpec {
    /// Rebuilds the scan from this spec and the schema and predicate that [`FileScan::to_spec`]
    /// returned with it.
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be opened, or the spec has invalid options or refers to a missing
    /// file or column.
    pub fn into_scan(
        self,
        context: &FileContext,
        table: SchemaRef,
        mut exprs: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<FileScan> {
        let folders = self
            .folders
            .into_iter()
            .map(|(url, typed)| Folder::at(&context.storage, &url, typed))
            .collect::<Result<Vec<_>>>()?;
        let layout =
            Arc::new(if self.format == FileFormat::Json { Layout::Json } else { Layout::Unknown });
        let files = self.files.into_iter().map(|(folder, relative, size, modified_micros)| {
            let folder = Arc::clone(folders.get(folder)?);
            let identity = Default::default();
            Some((
                InputFile { folder, relative, size, modified_micros, identity },
                Arc::clone(&layout),
            ))
        });
        let files: Option<Arc<[_]>> = files.collect();
        let files =
            files.filter(|files| self.shares.iter().flatten().all(|(file, _)| *file < files.len()));
        let mut options = ReadOptions::parse(&self.options)?;
        options.target = self.target;
        options.takes_target_names = self.takes_target_names;
        options.rescues_extra_columns = self.rescues_extra_columns;
        options.remembered = self.remembered;
        options.rescued_column = self.rescued_column;
        options.inferred = self.inferred;
        let request = Request {
            fields: Schema::project(&table, &self.decoded)?.fields,
            known: self.known.iter().map(String::as_str).collect(),
            options: Arc::new(options),
            output: Arc::new(table.project(&self.output)?),
            table: Arc::clone(&table),
        };
        let picks = self.picks.map(|paths| Picks::new(paths, &request.output).map(Arc::new));
        Ok(FileScan {
            picks: picks.transpose()?,
            format: self.format,
            files: files.ok_or_else(|| Error::invalid("a plan names a file that it lacks"))?,
            rows: 0,
            request: Arc::new(request),
            filter: exprs.pop().and_then(|filter| {
                PruningPredicateBuilder::new().with_file_schema(table).build(filter)
            }),
            threads: context.threads,
            shares: self.shares,
        })
    }
}
