//! Statistics as a checkpoint's `stats_parsed` struct.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray};
use arrow::datatypes::Field;

use super::{Rounding, StatsEncoder, Wanted, look_up};
use crate::error::Result;
use crate::file_batch::FileBatch;
use crate::schema::DataType;
use crate::table_state::TableState;

/// Builds the `stats_parsed` column for `files`. Its type depends only on the table, not on the
/// files.
pub(crate) fn as_struct(files: &FileBatch, table: &TableState) -> Result<ArrayRef> {
    let columns = StatsEncoder::new(table).columns;
    let ordered = || {
        columns
            .iter()
            .filter(|(_, data_type)| !matches!(data_type, DataType::Boolean | DataType::Binary))
    };
    let mut wanted = vec![Wanted::new("numRecords", &[], &DataType::Long, Rounding::Refuse)];
    wanted.extend(
        ordered()
            .map(|(path, data_type)| Wanted::new("minValues", path, data_type, Rounding::Down)),
    );
    wanted.extend(
        ordered().map(|(path, data_type)| Wanted::new("maxValues", path, data_type, Rounding::Up)),
    );
    wanted.extend(
        columns
            .iter()
            .map(|(path, _)| Wanted::new("nullCount", path, &DataType::Long, Rounding::Refuse)),
    );
    if table.protocol.supports("deletionVectors") {
        wanted.push(Wanted::new("tightBounds", &[], &DataType::Boolean, Rounding::Refuse));
    }
    let values: Vec<_> =
        wanted.iter().map(|wanted| wanted.path.as_slice()).zip(look_up(files, &wanted)?).collect();
    Ok(nested(&values, 0))
}

/// Builds a nested struct array from pairs of a path and an array, which must be in schema order.
fn nested(values: &[(&[String], ArrayRef)], depth: usize) -> ArrayRef {
    let members = values.chunk_by(|left, right| left.0[depth] == right.0[depth]).map(|group| {
        let (path, values) = &group[0];
        let values =
            if path.len() == depth + 1 { Arc::clone(values) } else { nested(group, depth + 1) };
        (Arc::new(Field::new(&path[depth], values.data_type().clone(), true)), values)
    });
    Arc::new(StructArray::from(members.collect::<Vec<_>>()))
}
