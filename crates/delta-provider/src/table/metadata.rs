//! A table with one more column, `_metadata`, which says where each row is stored.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray, UInt64Array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Int64Type, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::datasource::TableType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{ColumnarValue, Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use delta_log::{DataFile, FileList, TableStore};

use super::DeltaTable;
use crate::boxed::{PlanFuture, boxed_scan};
use crate::column_path::ExprRef;
use crate::scan::{self, Request, split_row_id, with_row_id};

const METADATA: &str = "_metadata";

impl DeltaTable {
    /// Returns a read-only table with one more column, the struct `_metadata`. It describes each
    /// row's file, and has the row's index in that file and its row tracking fields, if any.
    ///
    /// The result reads the version at which this table was opened. It is `None` if the table has
    /// a column of that name.
    pub fn with_metadata(&self) -> Option<Arc<dyn TableProvider>> {
        if self.snapshot.schema().index_of(METADATA).is_some() {
            return None;
        }
        let tracked = self.with_row_tracking();
        let time = DataType::Timestamp(TimeUnit::Microsecond, Some(self.time_zone().into()));
        let number = |name| Field::new(name, DataType::Int64, true);
        let mut fields = vec![
            Field::new("file_path", DataType::Utf8, true),
            Field::new("file_name", DataType::Utf8, true),
            number("file_size"),
            number("file_block_start"),
            number("file_block_length"),
            Field::new("file_modification_time", time, true),
            number("row_index"),
        ];
        if tracked.is_some() {
            fields.extend(["row_id", "row_commit_version"].map(number));
        }
        let fields = Fields::from(fields);
        let metadata = Arc::new(Field::new_struct(METADATA, fields.clone(), true));
        let columns: Vec<_> = self.schema.fields().iter().cloned().chain([metadata]).collect();
        Some(Arc::new(WithMetadata {
            stored: tracked.unwrap_or_else(|| self.clone()),
            schema: Arc::new(Schema::new(columns)),
            fields,
        }))
    }
}

#[derive(Debug)]
struct WithMetadata {
    /// The table with its row tracking columns, if it has any.
    stored: DeltaTable,
    schema: SchemaRef,
    /// The fields of `_metadata`.
    fields: Fields,
}

impl WithMetadata {
    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            let stored = with_row_id(&self.stored.schema);
            let (mut files, filters) = request.files_of(&self.stored.snapshot, &stored).await?;
            let width = self.schema.fields().len() - 1;
            let wanted = request.projection.cloned().unwrap_or_else(|| (0..=width).collect());
            if wanted.contains(&width) {
                // `_metadata` changes when a row only moves to another file.
                files.list = files.list.with_row_predicate(None);
            }
            if let Some(reads) = &self.stored.reads {
                reads.record(&files.list);
            }
            let mut read: Vec<_> = wanted.iter().copied().filter(|at| *at < width).collect();
            if !wanted.contains(&width) {
                return Ok(request.scan(files, &filters)?);
            }
            let first_hidden = read.len();
            read.extend(width..stored.fields().len());
            let column = |at: usize| Arc::new(Column::new(stored.field(read[at]).name(), at)) as _;
            let metadata: ExprRef = Arc::new(Metadata {
                fields: self.fields.clone(),
                of_files: Arc::new(describe(
                    &files.list,
                    self.stored.snapshot.table(),
                    &self.fields,
                )),
                inputs: (first_hidden..read.len()).map(column).collect(),
            });
            let columns = wanted.iter().map(|own| {
                let at = read[..first_hidden].iter().position(|at| at == own);
                (at.map_or(Arc::clone(&metadata), column), self.schema.field(*own).name().clone())
            });
            let scan = Request { projection: Some(&read), ..request }.scan(files, &filters)?;
            Ok(Arc::new(ProjectionExec::try_new(columns, scan)?) as _)
        })
    }
}

impl TableProvider for WithMetadata {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let mut support = scan::filter_support(filters, self.stored.snapshot.schema());
        for (support, filter) in support.iter_mut().zip(filters) {
            if filter.column_refs().iter().any(|column| column.name == METADATA) {
                *support = TableProviderFilterPushDown::Unsupported;
            }
        }
        Ok(support)
    }

    boxed_scan!(plan_scan);
}

/// Returns the fields of `_metadata` that are the same throughout a file, with a row for each file.
fn describe(files: &FileList, table: &TableStore, fields: &Fields) -> Vec<ArrayRef> {
    let url = |file: DataFile| {
        table.url().join(file.path()).map_or_else(|_| file.path().to_owned(), String::from)
    };
    let paths: Vec<_> = files.iter().map(url).collect();
    let names = paths.iter().map(|path| path.rsplit('/').next().unwrap_or_default());
    let sizes: ArrayRef =
        Arc::new(files.iter().map(|file| i64::try_from(file.size()).ok()).collect::<Int64Array>());
    let times: TimestampMicrosecondArray =
        files.iter().map(|file| file.modification_time()?.checked_mul(1_000)).collect();
    vec![
        Arc::new(StringArray::from_iter_values(&paths)),
        Arc::new(StringArray::from_iter_values(names)),
        Arc::clone(&sizes),
        Arc::new(Int64Array::from_value(0, files.len())),
        sizes,
        Arc::new(times.with_data_type(fields[5].data_type().clone())),
    ]
}

/// Computes `_metadata` from the row ids of one scan.
#[derive(Debug, Clone)]
struct Metadata {
    fields: Fields,
    of_files: Arc<Vec<ArrayRef>>,
    /// The row tracking columns, if any, and then the row id.
    inputs: Vec<ExprRef>,
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.of_files, &other.of_files) && self.inputs == other.inputs
    }
}

impl Eq for Metadata {}

impl Hash for Metadata {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inputs.hash(state);
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(METADATA)
    }
}

impl PhysicalExpr for Metadata {
    fn data_type(&self, _: &Schema) -> DataFusionResult<DataType> {
        Ok(DataType::Struct(self.fields.clone()))
    }

    fn nullable(&self, _: &Schema) -> DataFusionResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> DataFusionResult<ColumnarValue> {
        let values =
            self.inputs.iter().map(|own| own.evaluate(batch)?.into_array(batch.num_rows()));
        let mut tracking = values.collect::<DataFusionResult<Vec<_>>>()?;
        let ids = tracking.pop().unwrap_or_else(|| Arc::new(Int64Array::new_null(0)));
        let ids = ids.as_primitive::<Int64Type>();
        let files: UInt64Array = ids.unary(|id| split_row_id(id).0 as u64);
        let indexes: Int64Array = ids.unary(|id| split_row_id(id).1.cast_signed());
        let columns = self.of_files.iter().map(|values| take(values, &files, None));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        columns.push(Arc::new(indexes));
        columns.extend(tracking);
        let metadata = StructArray::try_new(self.fields.clone(), columns, ids.nulls().cloned())?;
        Ok(ColumnarValue::Array(Arc::new(metadata)))
    }

    fn children(&self) -> Vec<&ExprRef> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<ExprRef>) -> DataFusionResult<ExprRef> {
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(METADATA)
    }
}
