//! The functions that treat arrays of values with a collation as sets.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::Field;
use delta_error::{Error, Result};

use super::keys::keys_of;
use crate::builtins::collections::Duplicates;
use crate::expression::{Batch, Kernel};
use crate::types::Type;

/// Takes the name of the function, and its one or two arrays.
pub(super) const SET_OPERATION: Kernel = Kernel::new("lcase_set_operation", set_operation);

fn set_operation(batch: &Batch) -> Result<ArrayRef> {
    let name = batch.constant(0).and_then(|name| name.try_as_str()?).unwrap_or_default();
    let Type::Array(element) = batch.ty(1) else {
        return Err(Error::internal(format!("`{name}` has no array")));
    };
    let left = batch.lists(1)?;
    let right = batch.lists(batch.arity() - 1)?;
    let values = concat(&[left.values(), right.values()])?;
    let mut duplicates = Duplicates::new(&keys_of(&values, element)?)?;
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let mut kept = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..batch.rows() {
        let range = |lists: &ListArray, shift: usize| {
            let [start, end] = [row, row + 1].map(|at| lists.value_offsets()[at] as usize + shift);
            if left.is_null(row) || right.is_null(row) { 0..0 } else { start..end }
        };
        let own = range(&left, 0);
        let indices = own.clone().chain(range(&right, left.values().len()));
        let firsts = duplicates.firsts(indices.clone());
        let mut is_in_right = vec![false; firsts.len()];
        firsts[own.len()..].iter().for_each(|first| is_in_right[*first] = true);
        let is_wanted = |position: usize| match name {
            "array_intersect" => position < own.len() && is_in_right[position],
            "array_except" => !is_in_right[position],
            _ => true,
        };
        let before = kept.len();
        let wanted = indices.enumerate().filter(|(at, _)| firsts[*at] == *at && is_wanted(*at));
        kept.extend(wanted.map(|(_, index)| index as u64));
        lengths.push(kept.len() - before);
    }
    let values = take(&values, &UInt64Array::from(kept), None)?;
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), values, nulls)?))
}
