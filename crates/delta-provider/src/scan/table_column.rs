//! Reads one of the table's columns from a row group, whether the file stores it or not.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::DataType;
use delta_log::Field;
use delta_parquet::{ColumnReader, Decoded, ParquetFile, Selection};

use super::columns::{Stored, find};
use super::conform::{Conventions, conform};
use super::context::ScanContext;
use crate::error::{Error, Result};

/// The row group to decode, and the per-file values that are added to its rows.
pub(super) struct Source {
    pub file: ParquetFile,
    pub row_group: usize,
    /// One row with the file's partition values.
    pub partition: RecordBatch,
    /// The [`super::ROW_ID`] of the row group's first row.
    pub first_id: i64,
    /// Under row tracking, the default id of the row group's first row and the default commit
    /// version. They apply to rows that store no values of their own.
    pub tracking: Option<(i64, i64)>,
}

impl Source {
    /// Returns the Parquet leaf columns that hold what the scan needs of a column of the table.
    pub(super) fn leaves(&self, column: usize, context: &ScanContext) -> Vec<usize> {
        let table = &context.files.table;
        let stored = self.file.schema().fields();
        let mut leaves = Vec::new();
        if let Some(field) = table.fields().get(column)
            && self.partition.column_by_name(field.name()).is_none()
            && let Some(index) = find(field, stored, table.mapping())
        {
            let own = context.paths.iter().filter(|path| path[0] == field.name());
            let below: Vec<_> = own.map(|path| &path[1..]).collect();
            Stored::at(stored, index, 0).collect_leaves(
                field,
                &below,
                table.mapping(),
                &mut leaves,
            );
        }
        leaves
    }

    /// Opens `columns`, each given by its position in the table and its [`Self::leaves`].
    pub(super) async fn open(
        &self,
        columns: &[(usize, Vec<usize>)],
        wanted: &BooleanBuffer,
        batch_rows: usize,
        context: &ScanContext,
    ) -> Result<Vec<TableColumn>> {
        let stored =
            columns.iter().map(|(_, leaves)| &leaves[..]).filter(|leaves| !leaves.is_empty());
        let stored: Vec<_> = stored.collect();
        let readers = self.file.open_columns(self.row_group, &stored, wanted, batch_rows).await?;
        let mut readers = readers.into_iter();
        let table = &context.files.table;
        let writer = Conventions::of(&self.file, table);
        let open = |(column, leaves): &(usize, Vec<usize>)| {
            let target = context.files.schema.field(*column);
            let origin = if let Some(value) = self.partition.column_by_name(target.name()) {
                Origin::Partition(Arc::clone(value))
            } else if !leaves.is_empty()
                && let Some(reader) = readers.next()
            {
                let field = table.fields()[*column].with_lengths_on_strings();
                Origin::File(Box::new(FileColumn {
                    reader,
                    field,
                    writer,
                    file: self.file.clone(),
                }))
            } else {
                Origin::Missing
            };
            let defaults = self.defaults(*column, context)?;
            Ok(TableColumn { origin, defaults, data_type: target.data_type().clone() })
        };
        columns.iter().map(open).collect()
    }

    fn defaults(&self, column: usize, context: &ScanContext) -> Result<Option<Defaults>> {
        let table = &context.files.table;
        if column >= table.fields().len() {
            return Ok(Some(Defaults::Numbered(self.first_id)));
        }
        let offset = table.tracking_columns().and_then(|first| column.checked_sub(first));
        match (offset, self.tracking) {
            (None | Some(2..), _) => Ok(None),
            (Some(0), Some((first_id, _))) => Ok(Some(Defaults::Numbered(first_id))),
            (Some(_), Some((_, version))) => Ok(Some(Defaults::Constant(version))),
            // Uncommitted files get their row ids at commit. Until then the tracking columns are
            // NULL, also when the rows are copied to another file.
            (Some(_), None) if context.files.is_preview => Ok(None),
            (Some(_), None) => {
                let problem = "the table tracks rows, and the log has no ids for this file";
                Err(self.file.location().damaged(problem).into())
            }
        }
    }
}

/// The reader of one column, whose values have the column's type in the table.
pub(super) struct TableColumn {
    origin: Origin,
    defaults: Option<Defaults>,
    data_type: DataType,
}

enum Origin {
    File(Box<FileColumn>),
    /// A partition value, which is repeated for all rows.
    Partition(ArrayRef),
    /// The file lacks the column, so all values are NULL.
    Missing,
}

struct FileColumn {
    reader: ColumnReader,
    field: Field,
    writer: Conventions,
    file: ParquetFile,
}

impl FileColumn {
    fn conform(&self, stored: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
        let conformed = conform(stored, &self.field, target, self.writer);
        Ok(conformed.map_err(|error| self.file.location().damaged(error))?)
    }
}

/// What takes the place of NULL in a column of row ids or commit versions.
#[derive(Clone, Copy)]
enum Defaults {
    /// This number plus the row's position in the row group. Skipped pages and filters therefore
    /// cannot shift an id.
    Numbered(i64),
    Constant(i64),
}

impl Defaults {
    fn of(self, rows: &Selection) -> ArrayRef {
        Arc::new(match self {
            Self::Numbered(first) => {
                let mut ids = Vec::with_capacity(rows.len());
                rows.iter().for_each(|row| ids.push(first.saturating_add(row as i64)));
                Int64Array::from(ids)
            }
            Self::Constant(version) => Int64Array::from_value(version, rows.len()),
        })
    }
}

impl TableColumn {
    /// Returns the values of `rows`, which must come after the rows of the previous read.
    pub(super) fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        let values = match (&mut self.origin, self.defaults) {
            (Origin::File(column), _) => {
                let stored = column.reader.read(rows)?;
                column.conform(&stored, &self.data_type)?
            }
            (Origin::Partition(value), _) => {
                take(value, &UInt32Array::from_value(0, rows.len()), None)?
            }
            (Origin::Missing, Some(defaults)) => return Ok(defaults.of(rows)),
            (Origin::Missing, None) => new_null_array(&self.data_type, rows.len()),
        };
        match self.defaults {
            Some(defaults) => Ok(zip(&is_null(&values)?, &defaults.of(rows), &values)?),
            None => Ok(values),
        }
    }

    /// Like [`Self::read`], but returns keys of [`Self::dictionary`] if the file has them.
    pub(super) fn decode(&mut self, rows: &Selection) -> Result<Decoded> {
        let (Origin::File(column), None) = (&mut self.origin, self.defaults) else {
            return self.read(rows).map(Decoded::Values);
        };
        match column.reader.decode(rows)? {
            Decoded::Values(stored) => {
                column.conform(&stored, &self.data_type).map(Decoded::Values)
            }
            keys @ Decoded::Keys(_) => Ok(keys),
        }
    }

    pub(super) fn look_up(&self, keys: Vec<u32>) -> Result<ArrayRef> {
        let column =
            self.stored().ok_or_else(|| Error::InvalidInput("a column has no keys".to_owned()))?;
        column.conform(&column.reader.look_up(keys)?, &self.data_type)
    }

    /// Returns the value of each key, or `None` if one of them does not fit the column's type.
    pub(super) fn dictionary(&self) -> Option<ArrayRef> {
        let column = self.stored()?;
        column.conform(&column.reader.dictionary().ok()?, &self.data_type).ok()
    }

    pub(super) fn dictionary_len(&self) -> usize {
        self.stored().map_or(0, |column| column.reader.dictionary_len())
    }

    pub(super) fn memory_size(&self) -> usize {
        self.stored().map_or(0, |column| column.reader.memory_size())
    }

    fn stored(&self) -> Option<&FileColumn> {
        match &self.origin {
            Origin::File(column) => Some(column),
            Origin::Partition(_) | Origin::Missing => None,
        }
    }
}
