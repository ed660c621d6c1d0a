//! What a write did, and how that travels as the last row of its plan.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::DataFusionError;
use delta_log::Protocol;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a write did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The new version. A write that changes nothing makes none.
    pub version: Option<u64>,
    /// The number of new rows.
    pub rows_inserted: u64,
    /// The number of rows that were given new values.
    pub rows_updated: u64,
    /// The number of rows that were taken out.
    pub rows_deleted: u64,
    /// The number of new data files.
    pub files_added: u64,
    /// Their total size.
    pub bytes_added: u64,
    /// The number of data files that left the table.
    pub files_removed: u64,
    /// The table's protocol, if the write raised it.
    pub new_protocol: Option<Protocol>,
    /// Whether the write was skipped, because its application had recorded its version already.
    pub is_repeat: bool,
    /// The version in which small files were packed after the write, if the table asks for that.
    pub compacted_in: Option<u64>,
    /// Why the checkpoint, log clean-up or compaction after the commit failed. The commit stands.
    pub maintenance_error: Option<String>,
}

impl WriteReport {
    /// The report in the result of a plan from [`crate::DeltaWrite::plan`].
    pub fn from_batches(batches: &[RecordBatch]) -> Result<Self> {
        let column =
            batches.iter().find_map(|batch| batch.column_by_name("report")?.as_string_opt::<i32>());
        let report = column.and_then(|column| serde_json::from_str(column.iter().next()??).ok());
        report.ok_or_else(|| {
            Error::InvalidInput("these rows are not the result of a write".to_owned())
        })
    }

    pub(super) fn fields() -> Vec<Field> {
        vec![
            Field::new("count", DataType::UInt64, false),
            Field::new("report", DataType::Utf8, false),
        ]
    }

    pub(super) fn to_batch(&self, count: u64) -> Result<RecordBatch> {
        let report =
            serde_json::to_string(self).map_err(|error| DataFusionError::External(error.into()))?;
        let columns = vec![
            Arc::new(UInt64Array::from(vec![count])) as _,
            Arc::new(StringArray::from(vec![report])) as _,
        ];
        Ok(RecordBatch::try_new(Arc::new(Schema::new(Self::fields())), columns)?)
    }
}
