//! Table-level statistics, which decide the order of joins.
//!
//! Only the row count is ever marked exact, which lets DataFusion answer `count(*)`. Bounds are
//! inexact, because DataFusion would answer MIN and MAX from exact bounds, and the log's bounds
//! need not be values in the data.

use arrow::array::{Array, ArrayRef};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use delta_log::ColumnStats;

use super::chosen_rows::Rows;
use super::source::ScanFiles;
use crate::error::Result;

/// A scan of more files than this gets no column bounds, because parsing their statistics would
/// delay planning.
const MAX_FILES_FOR_BOUNDS: usize = 10_000;

/// The assumed size of a stored row, for estimating the row count of a file that has no
/// `numRecords` in the log.
const BYTES_PER_ROW_ON_DISK: u64 = 32;
/// The assumed decoded size of a value whose type has no fixed width.
const BYTES_PER_VALUE: usize = 32;

/// Returns the row count of `files`, and bounds for the exact numbers and times among `columns`.
pub(super) fn of_table(files: &ScanFiles, columns: &[usize]) -> Result<Statistics> {
    let has_range = |&&index: &&usize| {
        let data_type = files.schema.field(index).data_type();
        files.list.len() <= MAX_FILES_FOR_BOUNDS
            && (data_type.is_integer()
                || matches!(
                    data_type,
                    DataType::Date32 | DataType::Decimal128(..) | DataType::Timestamp(..)
                ))
    };
    let leaf =
        |&index: &usize| Some((index, files.table.leaf(&[files.schema.field(index).name()])?));
    let (indexes, leaves): (Vec<_>, Vec<_>) =
        columns.iter().filter(has_range).filter_map(leaf).unzip();
    let stats = files.stats(&leaves)?;

    let live_rows = files.list.live_rows(&stats);
    let rows =
        live_rows.iter().zip(files.list.iter()).enumerate().map(
            |(index, (rows, file))| match files.chosen.get(&index) {
                Some(Rows::Only(rows)) => rows.len(),
                _ => rows.map_or(file.size() / BYTES_PER_ROW_ON_DISK + 1, i64::cast_unsigned),
            },
        );
    let rows = usize::try_from(rows.fold(0, u64::saturating_add)).unwrap_or(usize::MAX);

    let mut statistics = Statistics::new_unknown(&files.schema);
    statistics.num_rows = if live_rows.null_count() == 0 && files.chosen.is_empty() {
        Precision::Exact(rows)
    } else {
        Precision::Inexact(rows)
    };
    for (index, column) in indexes.into_iter().zip(stats.columns()) {
        let (lower, upper) = match column {
            ColumnStats::Value(values) => (values, values),
            ColumnStats::Bounds { lower, upper, .. } => (lower, upper),
            _ => continue,
        };
        if let Some((min, max)) =
            extreme(lower, false).zip(extreme(upper, true)).filter(|(min, max)| {
                min <= max && min.data_type() == *files.schema.field(index).data_type()
            })
        {
            statistics.column_statistics[index] = ColumnStatistics::new_unknown()
                .with_min_value(Precision::Inexact(min))
                .with_max_value(Precision::Inexact(max));
        }
    }
    Ok(statistics)
}

/// Returns the least of `bounds`, or the greatest if `descending`. Returns `None` if any file's
/// bound is unknown.
fn extreme(bounds: &ArrayRef, descending: bool) -> Option<ScalarValue> {
    let first =
        sort_limit(bounds, Some(SortOptions { descending, nulls_first: true }), Some(1)).ok()?;
    (!first.is_empty() && first.is_valid(0)).then(|| ScalarValue::try_from_array(&first, 0).ok())?
}

pub(super) fn decoded_size(rows: Precision<usize>, schema: &Schema) -> Precision<usize> {
    let width: usize = schema
        .fields()
        .iter()
        .map(|field| field.data_type().primitive_width().unwrap_or(BYTES_PER_VALUE))
        .sum();
    rows.map(|rows| rows.saturating_mul(width)).to_inexact()
}
