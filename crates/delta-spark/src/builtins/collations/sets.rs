//! The functions that treat arrays of collated strings as sets.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, ListBuilder, StringBuilder};
use delta_error::Result;

use super::keys::push_key;
use crate::expression::{Batch, Kernel};

/// Takes the name of the function, and its one or two arrays.
pub(super) const SET_OPERATION: Kernel = Kernel::new("lcase_set_operation", set_operation);

fn key(text: Option<&str>) -> Option<String> {
    let mut key = String::new();
    push_key(text?, &mut key);
    Some(key)
}

fn elements(lists: &ListArray, row: usize) -> impl Iterator<Item = Option<&str>> {
    let texts = lists.values().as_string::<i32>();
    let offsets = lists.value_offsets();
    let indices = offsets[row] as usize..offsets[row + 1] as usize;
    indices.map(|index| texts.is_valid(index).then(|| texts.value(index)))
}

fn set_operation(batch: &Batch) -> Result<ArrayRef> {
    let name = batch.constant(0).and_then(|name| name.try_as_str()?).unwrap_or_default();
    let left = batch.lists(1)?;
    let right = batch.lists(batch.arity() - 1)?;
    let mut results = ListBuilder::with_capacity(StringBuilder::new(), batch.rows());
    for row in 0..batch.rows() {
        if left.is_null(row) || right.is_null(row) {
            results.append_null();
            continue;
        }
        let others: HashSet<_> = elements(&right, row).map(key).collect();
        let added = elements(&right, row).filter(|_| name == "array_union");
        let mut seen = HashSet::new();
        results.append_value(elements(&left, row).chain(added).filter(|text| {
            let key = key(*text);
            let is_wanted = match name {
                "array_intersect" => others.contains(&key),
                "array_except" => !others.contains(&key),
                _ => true,
            };
            is_wanted && seen.insert(key)
        }));
    }
    Ok(Arc::new(results.finish()))
}
