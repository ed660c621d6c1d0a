//! What a scan asks of the decoder of a format, and what it gets back.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use delta_error::Result;
use futures::{StreamExt, TryStreamExt};

use crate::inferred_type::Members;
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::partitions;

/// What a query wants of each file.
pub(crate) struct Request {
    /// The columns to decode.
    pub fields: Fields,
    /// All of the table's columns. What a file has besides is rescued.
    pub known: Members<()>,
    pub options: Arc<ReadOptions>,
    pub output: SchemaRef,
    /// What a filter refers to.
    pub table: SchemaRef,
}

pub(crate) struct Decoded {
    /// One for each of the request's fields, unless the file lacks it.
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
    pub rescued: Option<ArrayRef>,
}

impl Request {
    pub(crate) fn batch(
        &self,
        file: &InputFile,
        Decoded { mut columns, rows, rescued }: Decoded,
    ) -> Result<RecordBatch> {
        let mut guess = 0;
        let columns = self.output.fields().iter().map(|field| {
            let (name, to) = (field.name(), field.data_type());
            let position = self.fields.get(guess).filter(|next| next.name() == name).map(|_| guess);
            guess += 1;
            Ok(match (position.or_else(|| Some(self.fields.find(name)?.0)), &rescued) {
                (Some(position), _) => match columns[position].take() {
                    Some(values) if values.null_count() < rows => values,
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
