//! The scan as writers use it: given files, one after another, outside of any plan.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::projection::ProjectionExprs;
use delta_log::{FileList, Snapshot};
use roaring::RoaringTreemap;

use super::partition_reader::PartitionReader;
use super::source::{DeltaScan, ScanFiles};
use super::splits::{Split, SplitQueue};
use crate::column_path::ExprRef;
use crate::error::Result;

/// Physical row numbers of one file.
#[derive(Debug, Clone)]
pub(crate) enum Rows {
    /// These, whatever its deletion vector says.
    Only(RoaringTreemap),
    /// Its live rows without these.
    Except(RoaringTreemap),
}

#[derive(Clone)]
pub(crate) struct FileScan {
    scan: DeltaScan,
    batch_size: usize,
}

impl FileScan {
    /// Reads `columns` of `schema`, in the rows that pass `filters`. A file that is not in `chosen`
    /// yields its live rows.
    pub(crate) fn new(
        (snapshot, schema, files): (&Snapshot, &SchemaRef, &FileList),
        columns: &[usize],
        filters: Vec<ExprRef>,
        chosen: HashMap<usize, Rows>,
        options: &ConfigOptions,
    ) -> Result<Self> {
        let mut files = ScanFiles::new(
            snapshot.schema(),
            snapshot.version(),
            Arc::clone(schema),
            files.clone(),
        );
        files.is_preview = snapshot.is_preview();
        files.chosen = chosen;
        let mut scan = DeltaScan::new(
            files,
            ProjectionExprs::from_indices(columns, schema),
            &[],
            None,
            options,
        )?;
        scan.filters = filters;
        Ok(Self { scan, batch_size: options.execution.batch_size.into() })
    }

    pub(crate) fn read(&self, files: &[usize]) -> Result<FileRows> {
        let splits = files.iter().map(|&file| Split { file, part: 0, parts: 1 }).collect();
        PartitionReader::new(&self.scan, SplitQueue::every_nth(splits, 0, 1), 0, self.batch_size)
            .map(FileRows)
    }
}

pub(crate) struct FileRows(PartitionReader);

impl FileRows {
    pub(crate) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.0.next_batch().await
    }
}
