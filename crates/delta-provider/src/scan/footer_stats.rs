//! Converts Parquet row group and page statistics to the log's [`FileStats`] format, so that the
//! same [`Skipping`] can skip files, row groups and pages.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, RecordBatch, UInt32Array,
    new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType as Arrow, Float64Type};
use delta_log::{ColumnStats, Field, FileStats};
use delta_parquet::ParquetFile;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as PhysicalType;

use super::columns::{Stored, follow};
use super::conform::{Conventions, conform};
use crate::skipping::Skipping;

/// Evaluates a skipping predicate on the statistics of one row group.
pub(super) struct FooterStats<'a> {
    pub file: &'a ParquetFile,
    pub table: &'a delta_log::Schema,
    /// One row, with the file's partition values.
    pub partition: &'a RecordBatch,
    pub skipping: &'a Skipping,
    pub row_group: usize,
}

/// One column's statistics for consecutive ranges of rows: one range per page, or a single range
/// for the whole row group.
struct Runs {
    first_rows: Vec<usize>,
    lower: ArrayRef,
    upper: ArrayRef,
    null_counts: Vec<Option<u64>>,
}

impl FooterStats<'_> {
    /// Returns a mask of the row group's rows that may match. If `by_page` is true, the page index
    /// is used as well.
    pub(super) fn candidate_rows(&self, by_page: bool) -> BooleanBuffer {
        let rows = self.rows();
        let runs: Vec<_> =
            self.skipping.paths().iter().map(|path| self.runs(path, by_page)).collect();

        // Page boundaries differ between columns, so split the rows at every column's boundaries.
        let mut cuts: Vec<_> = runs
            .iter()
            .flatten()
            .flat_map(|runs| runs.first_rows.iter().copied())
            .chain([0, rows])
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        let lengths: Vec<_> = cuts.windows(2).map(|cut| cut[1] - cut[0]).collect();
        let columns = runs.iter().zip(self.skipping.paths()).map(|(runs, path)| {
            match self.partition.column_by_name(&path[0]) {
                Some(value) => take(value, &UInt32Array::from_value(0, lengths.len()), None)
                    .ok()
                    .map(ColumnStats::Value),
                None => runs.as_ref().and_then(|runs| runs.at(&cuts, rows)),
            }
        });
        let unknown = || {
            let bound = new_null_array(&Arrow::Null, lengths.len());
            ColumnStats::Bounds {
                lower: Arc::clone(&bound),
                upper: bound,
                null_count: Int64Array::new_null(lengths.len()),
            }
        };
        let columns = columns.map(|column| column.unwrap_or_else(unknown)).collect();
        let stats = FileStats::new(lengths.iter().map(|&length| length as i64).collect(), columns);

        let mut candidates = BooleanBufferBuilder::new(rows);
        for (length, may_match) in lengths.iter().zip(&self.skipping.may_match_parts(&stats)) {
            candidates.append_n(*length, may_match);
        }
        candidates.finish()
    }

    fn conventions(&self) -> Conventions {
        Conventions::of(self.file, self.table)
    }

    fn rows(&self) -> usize {
        usize::try_from(self.file.metadata().row_group(self.row_group).num_rows()).unwrap_or(0)
    }

    /// Returns the statistics of the column at `path`, or `None` if they are unusable. A column
    /// that the file lacks counts as all NULL.
    fn runs(&self, path: &[String], by_page: bool) -> Option<Runs> {
        let (field, stored) = follow(path, self.table, self.file.schema().fields())?;
        let Some(Stored { field: stored, first_leaf: leaf }) = stored else {
            let unknown = new_null_array(&field.data_type().to_arrow("UTC"), 1);
            let null_counts = vec![Some(self.rows() as u64)];
            return Some(Runs {
                first_rows: vec![0],
                lower: Arc::clone(&unknown),
                upper: unknown,
                null_counts,
            });
        };
        let metadata = self.file.metadata();
        let group = metadata.row_group(self.row_group);
        let chunk = group.columns().get(leaf).filter(|_| !stored.data_type().is_nested())?;
        // Ignore unreliable bounds: old writers used signed comparison for bytes and unsigned
        // integers, and INT96 has no defined order.
        let is_bytes = matches!(
            chunk.column_type(),
            PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
        );
        let is_deprecated =
            chunk.statistics().is_some_and(|statistics| statistics.is_min_max_deprecated());
        if chunk.column_type() == PhysicalType::INT96
            || (is_deprecated && (is_bytes || stored.data_type().is_unsigned_integer()))
        {
            return None;
        }
        let converter = StatisticsConverter::from_column_index(
            leaf,
            stored,
            metadata.file_metadata().schema_descr(),
        )
        .ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);

        let of_pages = || {
            let (index, offsets) =
                metadata.column_index().zip(metadata.offset_index()).filter(|_| by_page)?;
            let pages = offsets.get(self.row_group)?.get(leaf)?.page_locations();
            let first_rows = pages
                .iter()
                .map(|page| usize::try_from(page.first_row_index).ok())
                .collect::<Option<_>>()?;
            let groups = [self.row_group];
            let lower = converter.data_page_mins(index, offsets, &groups);
            let upper = converter.data_page_maxes(index, offsets, &groups);
            let null_counts = converter.data_page_null_counts(index, offsets, &groups).ok()?;
            Runs::new(
                first_rows,
                &lower.ok()?,
                &upper.ok()?,
                null_counts.iter().collect(),
                field,
                self,
            )
        };
        of_pages().or_else(|| {
            let lower = converter.row_group_mins([group]).ok()?;
            let upper = converter.row_group_maxes([group]).ok()?;
            let null_counts = converter.row_group_null_counts([group]).ok()?;
            Runs::new(vec![0], &lower, &upper, null_counts.iter().collect(), field, self)
        })
    }
}

impl Runs {
    fn new(
        first_rows: Vec<usize>,
        lower: &ArrayRef,
        upper: &ArrayRef,
        null_counts: Vec<Option<u64>>,
        field: &Field,
        source: &FooterStats,
    ) -> Option<Self> {
        let is_sound = first_rows.first() == Some(&0)
            && first_rows.is_sorted()
            && first_rows.last().is_some_and(|last| *last < source.rows())
            && [lower.len(), upper.len(), null_counts.len()] == [first_rows.len(); 3];
        let target = field.data_type().to_arrow("UTC");
        let typed = |bounds| {
            conform(bounds, field, &target, source.conventions()).ok().filter(|_| is_sound)
        };
        let mut lower = typed(lower)?;
        let mut upper = typed(upper)?;
        if target.is_floating() {
            // If either bound is NaN, the other may be wrong too, so discard both.
            let is_nan = |bounds| {
                Some(
                    cast(bounds, &Arrow::Float64)
                        .ok()?
                        .as_primitive::<Float64Type>()
                        .iter()
                        .map(|bound| bound.is_some_and(f64::is_nan))
                        .collect::<BooleanBuffer>(),
                )
            };
            let has_nan = (&is_nan(&lower)? | &is_nan(&upper)?).into();
            (lower, upper) = (nullif(&lower, &has_nan).ok()?, nullif(&upper, &has_nan).ok()?);
        }
        Some(Self { first_rows, lower, upper, null_counts })
    }

    /// Returns statistics for each range of rows between two adjacent `cuts`. Each range must lie
    /// within one run.
    fn at(&self, cuts: &[usize], rows: usize) -> Option<ColumnStats> {
        let run_of = |cut: &[usize]| self.first_rows.partition_point(|first| *first <= cut[0]) - 1;
        let runs: UInt32Array = cuts.windows(2).map(|cut| run_of(cut) as u32).collect();
        let null_count = cuts.windows(2).map(|cut| {
            let run = run_of(cut);
            let run_length = self.first_rows.get(run + 1).unwrap_or(&rows) - self.first_rows[run];
            match self.null_counts[run]? {
                0 => Some(0),
                nulls => (nulls == run_length as u64).then_some((cut[1] - cut[0]) as i64),
            }
        });
        Some(ColumnStats::Bounds {
            lower: take(&self.lower, &runs, None).ok()?,
            upper: take(&self.upper, &runs, None).ok()?,
            null_count: null_count.collect(),
        })
    }
}
