//! Provides statistics for row group pruning, from Parquet footers and partition folder names.

use std::collections::HashSet;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use delta_parquet::ParquetFile;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use crate::formats::request::Request;
use crate::listing::InputFile;

pub(super) struct Footer<'a> {
    pub parquet: &'a ParquetFile,
    pub file: &'a InputFile,
    pub request: &'a Request,
}

impl Footer<'_> {
    fn converter(&self, name: &str) -> Option<StatisticsConverter<'_>> {
        let schema = self.parquet.schema();
        let leaves = self.parquet.metadata().file_metadata().schema_descr();
        let leaf = leaves.columns().iter().position(|leaf| leaf.path().parts() == [name])?;
        let stored = schema.field_with_name(name).ok()?;
        let is_as_read = self.request.fields.find(name)?.1.data_type() == stored.data_type();
        let converter = StatisticsConverter::from_column_index(leaf, stored, leaves).ok()?;
        (is_as_read && self.parquet.has_sound_bounds(leaf))
            .then(|| converter.with_missing_null_counts_as_zero(false))
    }

    fn bounds(&self, column: &Column, is_max: bool) -> Option<ArrayRef> {
        let groups = self.parquet.metadata().row_groups();
        if super::position(self.parquet, &column.name).is_none() {
            if !self.request.options.reads_partitions() {
                return None;
            }
            let to: &DataType = self.request.fields.find(&column.name)?.1.data_type();
            return crate::partitions::column(self.file, &column.name, to, groups.len()).ok()?;
        }
        let converter = self.converter(&column.name)?;
        if is_max { converter.row_group_maxes(groups) } else { converter.row_group_mins(groups) }
            .ok()
    }
}

impl PruningStatistics for Footer<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, true)
    }

    fn num_containers(&self) -> usize {
        self.parquet.metadata().num_row_groups()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts = self
            .converter(&column.name)?
            .row_group_null_counts(self.parquet.metadata().row_groups());
        Some(std::sync::Arc::new(counts.ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let groups = self.parquet.metadata().row_groups().iter();
        Some(std::sync::Arc::new(
            groups.map(|group| u64::try_from(group.num_rows()).ok()).collect::<UInt64Array>(),
        ))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
