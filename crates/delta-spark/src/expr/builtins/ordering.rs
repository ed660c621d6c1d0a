//! `array_min`, `array_max` and `array_sort` for arrays whose elements are arrays or structs. A
//! NULL inside an element sorts first, as it does for `<`.

use arrow::array::{Array, ArrayRef, DynComparator, ListArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use delta_exec::functions::{element_ranges, normalize_floats};

use super::arrays::{ListIndices, lists, range_at};
use super::{Builtin, Call, Types};

pub(super) const ALL: &[Builtin] = &[ARRAY_MAX, ARRAY_MIN, ARRAY_SORT];

pub(crate) const ARRAY_MAX: Builtin =
    Builtin { name: "__array_max", types: element_types, compute: |call| extreme(call, true) };

pub(crate) const ARRAY_MIN: Builtin =
    Builtin { name: "__array_min", types: element_types, compute: |call| extreme(call, false) };

/// Sorts an array in ascending order, with NULL elements last.
pub(crate) const ARRAY_SORT: Builtin = Builtin {
    name: "__array_sort",
    types: |given| element_types(given).map(|(types, _)| (types, given[0].clone())),
    compute: sort,
};

fn element_types(given: &[DataType]) -> Option<Types> {
    let [DataType::List(element)] = given else { return None };
    Some((given.to_vec(), element.data_type().clone()))
}

fn order_of(lists: &ListArray) -> Result<DynComparator> {
    let elements = normalize_floats(lists.values())?;
    Ok(make_comparator(&elements, &elements, SortOptions::default())?)
}

fn extreme(call: &Call, is_max: bool) -> Result<ArrayRef> {
    let lists = lists(call, 0)?;
    let order = order_of(&lists)?;
    let found = element_ranges(&lists).map(|range| {
        let known = range.filter(|&at| lists.values().is_valid(at));
        Some(known.min_by(|&a, &b| if is_max { order(b, a) } else { order(a, b) })? as u32)
    });
    Ok(take(lists.values(), &found.collect::<UInt32Array>(), None)?)
}

fn sort(call: &Call) -> Result<ArrayRef> {
    let lists = lists(call, 0)?;
    let order = order_of(&lists)?;
    let elements = lists.values();
    let sorted = (0..call.rows()).map(|row| {
        let mut indices: Vec<usize> = range_at(&lists, row)?.collect();
        indices.sort_by(|&a, &b| elements.is_null(a).cmp(&elements.is_null(b)).then(order(a, b)));
        Some(indices.into_iter())
    });
    ListIndices::of(sorted).take_from(call, elements)
}
