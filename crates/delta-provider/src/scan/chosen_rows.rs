//! Reads given data files one after another, outside any execution plan. Writes use this to read a
//! table's existing files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::projection::ProjectionExprs;
use delta_log::{FileList, Snapshot};
use roaring::RoaringTreemap;

use super::partition_reader::PartitionReader;
use super::source::{DeltaScan, ScanFiles};
use super::splits::{Split, SplitQueue};
use crate::column_path::ExprRef;
use crate::error::Result;

/// Selects the rows to read from one file, by physical row number.
#[derive(Debug, Clone)]
pub(crate) enum Rows {
    /// Read exactly these rows, ignoring the file's deletion vector.
    Only(RoaringTreemap),
    /// Read all rows except these and the rows in the file's deletion vector.
    Except(RoaringTreemap),
}

/// A scan whose caller decides which files to read, and in which order.
#[derive(Clone)]
pub(crate) struct FileScan {
    scan: DeltaScan,
    context: Arc<TaskContext>,
}

impl FileScan {
    /// Prepares to read `columns` of `schema`, for the rows that pass `filters`. `chosen` selects
    /// rows by a file's position in `files`. A file without an entry yields all its live rows.
    pub(crate) fn new(
        (snapshot, schema, files): (&Snapshot, &SchemaRef, &FileList),
        columns: &[usize],
        filters: Vec<ExprRef>,
        chosen: HashMap<usize, Rows>,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let mut files = ScanFiles::new(
            snapshot.schema(),
            snapshot.version(),
            Arc::clone(schema),
            files.clone(),
        );
        files.is_preview = snapshot.is_preview();
        files.chosen = chosen;
        Self::of(files, columns, filters, context)
    }

    /// Prepares to read `columns` of the rows that `files` selects and that pass `filters`.
    pub(crate) fn of(
        files: ScanFiles,
        columns: &[usize],
        filters: Vec<ExprRef>,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let projection = ProjectionExprs::from_indices(columns, &files.schema);
        let mut scan =
            DeltaScan::new(files, projection, &[], None, context.session_config().options())?;
        scan.filters = filters;
        Ok(Self { scan, context: Arc::clone(context) })
    }

    /// Starts to read the files at these positions in the scan's file list.
    pub(crate) fn read(&self, files: &[usize]) -> Result<FileRows> {
        let splits = files.iter().map(|&file| Split { file, part: 0, parts: 1 }).collect();
        PartitionReader::new(&self.scan, SplitQueue::every_nth(splits, 0, 1), 0, &self.context)
            .map(FileRows)
    }
}

pub(crate) struct FileRows(PartitionReader);

impl FileRows {
    pub(crate) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.0.next_batch().await
    }
}
