//! Grouping sets: which keys each has, and how its rows appear in the result.

use arrow::array::{RecordBatch, UInt64Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;

use super::table::batch_of;

#[derive(Debug, Clone)]
pub(super) struct Set {
    /// The numbers of its keys among all keys, in ascending order.
    pub keys: Vec<usize>,
    /// The value of DataFusion's column for `grouping`, unless this is a plain GROUP BY.
    id: Option<u64>,
    width: usize,
}

impl Set {
    /// Returns the sets in the order of the query, or `None` if their ids exceed 64 bits.
    pub(super) fn all_of(group_by: &PhysicalGroupBy) -> Option<Vec<Self>> {
        let width = group_by.expr().len();
        if !group_by.has_grouping_set() {
            return Some(vec![Self { keys: (0..width).collect(), id: None, width }]);
        }
        let masks = group_by.groups();
        let set = |(index, is_absent): (usize, &Vec<bool>)| {
            // A bit for each absent key, and above them how often the same set came before.
            let earlier = masks[..index].iter().filter(|other| *other == is_absent).count() as u64;
            let push = |id: u64, bit: &bool| Some(id.checked_mul(2)? + u64::from(*bit));
            let id = is_absent.iter().try_fold(earlier, push)?;
            let keys = (0..width).filter(|&key| !is_absent[key]).collect();
            Some(Self { keys, id: Some(id), width })
        };
        masks.iter().enumerate().map(set).collect()
    }

    /// Gives the set's `groups` the columns of the whole aggregate.
    pub(super) fn widen(&self, groups: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let rows = groups.num_rows();
        let (keys, results) = groups.columns().split_at(self.keys.len());
        let key = |index: usize| match self.keys.binary_search(&index) {
            Ok(own) => keys[own].clone(),
            Err(_) => new_null_array(schema.field(index).data_type(), rows),
        };
        let mut columns: Vec<_> = (0..self.width).map(key).collect();
        if let Some(id) = self.id {
            let data_type = schema.field(self.width).data_type();
            columns.push(cast(&UInt64Array::from_value(id, rows), data_type)?);
        }
        columns.extend_from_slice(results);
        batch_of(schema, columns, rows)
    }
}
