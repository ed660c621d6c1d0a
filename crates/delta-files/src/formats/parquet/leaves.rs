//! Chooses the leaf columns of a file that hold some columns and struct fields.

use arrow::datatypes::{DataType, Fields};
use delta_log::same_name;
use delta_parquet::leaf_count;
use delta_spark::text::is_variant;

/// Returns the leaves of the `stored` fields that are needed for `paths`.
pub(super) fn of_paths(stored: &Fields, paths: &[&[String]]) -> Vec<usize> {
    let mut leaves = Vec::new();
    collect(stored, paths, 0, &mut leaves);
    leaves
}

fn collect(stored: &Fields, paths: &[&[String]], mut first: usize, leaves: &mut Vec<usize>) {
    for field in stored {
        let own = paths.iter().filter_map(|path| path.split_first());
        let own = own.filter(|(name, _)| same_name(name, field.name()));
        let below: Vec<_> = own.map(|(_, below)| below).collect();
        let count = leaf_count(field.data_type());
        match field.data_type() {
            _ if below.is_empty() => {}
            DataType::Struct(children)
                if !is_variant(field) && below.iter().all(|path| !path.is_empty()) =>
            {
                collect(children, &below, first, leaves);
            }
            _ => leaves.extend(first..first + count),
        }
        first += count;
    }
}
