//! The input and output of a format's decoder, and the assembly of record batches.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    TimestampMicrosecondArray, new_null_array,
};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Fields, SchemaRef};
use delta_error::Result;

use crate::inferred_type::NameMap;
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::partitions;

/// The columns and options with which a scan decodes each file.
pub(crate) struct Request {
    /// The columns to decode.
    pub fields: Fields,
    /// The names of all of the table's columns. A file's other columns go to the rescued data
    /// column.
    pub known: NameMap<()>,
    pub options: Arc<ReadOptions>,
    /// The projected schema of the batches that the scan yields.
    pub output: SchemaRef,
    /// The table's full schema, which the pruning predicate refers to.
    pub table: SchemaRef,
}

/// The columns that were decoded from part of a file.
pub(crate) struct Decoded {
    /// One array for each of the request's fields, or `None` if the file lacks the column.
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
    pub rescued: Option<ArrayRef>,
}

impl Decoded {
    /// Removes the rows with these numbers if `options` ask for DROPMALFORMED.
    pub(crate) fn without(
        self,
        malformed: &BTreeSet<usize>,
        options: &ReadOptions,
    ) -> Result<Self> {
        if malformed.is_empty() || !options.drops_malformed {
            return Ok(self);
        }
        let kept: BooleanArray =
            (0..self.rows).map(|row| Some(!malformed.contains(&row))).collect();
        let rest = |values: Option<ArrayRef>| values.map(|all| filter(&all, &kept)).transpose();
        Ok(Self {
            columns: self.columns.into_iter().map(rest).collect::<Result<_, _>>()?,
            rows: kept.true_count(),
            rescued: rest(self.rescued)?,
        })
    }
}

impl Request {
    /// Builds an output batch from decoded columns, adding the partition, rescued data and metadata
    /// columns.
    pub(crate) fn batch(
        &self,
        file: &InputFile,
        Decoded { mut columns, rows, rescued }: Decoded,
    ) -> Result<RecordBatch> {
        let mut guess = 0;
        let columns = self.output.fields().iter().map(|field| {
            let name = field.name();
            let to = field.data_type();
            let position = self.fields.get(guess).filter(|next| next.name() == name).map(|_| guess);
            guess += 1;
            Ok(match (position.or_else(|| Some(self.fields.find(name)?.0)), &rescued) {
                (Some(position), _) => match columns[position].take() {
                    Some(values) if values.null_count() < rows => values,
                    _ if !self.options.reads_partitions() => new_null_array(to, rows),
                    _ => partitions::column(file, name, to, rows)?
                        .unwrap_or_else(|| new_null_array(to, rows)),
                },
                (None, Some(rescued)) if to.is_string() => Arc::clone(rescued),
                (None, _) => metadata(file, to, rows)?,
            })
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.output),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

fn metadata(file: &InputFile, to: &DataType, rows: usize) -> Result<ArrayRef> {
    let DataType::Struct(fields) = to else { return Ok(new_null_array(to, rows)) };
    let times = TimestampMicrosecondArray::from_value(file.modified_micros, rows);
    let parts: Vec<ArrayRef> = vec![
        Arc::new(StringArray::new_repeated(file.url(), rows)),
        Arc::new(StringArray::new_repeated(file.name(), rows)),
        Arc::new(Int64Array::from_value(file.size.cast_signed(), rows)),
        Arc::new(times.with_data_type(fields[3].data_type().clone())),
    ];
    Ok(Arc::new(StructArray::try_new(fields.clone(), parts, None)?))
}
