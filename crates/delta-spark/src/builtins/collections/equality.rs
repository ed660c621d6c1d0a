//! Spark's order and equality of elements and keys: NaN equals itself and is the greatest number,
//! -0.0 equals 0.0, and NULL equals NULL and comes first.

use arrow::array::{ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use delta_error::Result;
use delta_exec::functions::normalize_floats;

/// Up to this many values, comparing each pair is faster than sorting.
const MAX_PAIRWISE: usize = 12;

/// Returns a function that compares a value of `left` with one of `right`, given their indices.
pub(super) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    let left = normalize_floats(left)?;
    Ok(make_comparator(&left, &normalize_floats(right)?, SortOptions::default())?)
}

/// Finds the equal ones among some values of an array.
pub(crate) struct Duplicates {
    compare: DynComparator,
    indices: Vec<usize>,
    sorted: Vec<usize>,
    firsts: Vec<usize>,
}

impl Duplicates {
    pub(crate) fn new(values: &ArrayRef) -> Result<Self> {
        let values = normalize_floats(values)?;
        let compare = make_comparator(&values, &values, SortOptions::default())?;
        Ok(Self { compare, indices: Vec::new(), sorted: Vec::new(), firsts: Vec::new() })
    }

    /// Returns for each of the values at `indices` the position in `indices` of the first that
    /// equals it.
    pub(crate) fn firsts(&mut self, indices: impl Iterator<Item = usize>) -> &[usize] {
        self.indices.clear();
        self.indices.extend(indices);
        let count = self.indices.len();
        let compare = |a: usize, b: usize| (self.compare)(self.indices[a], self.indices[b]);
        self.firsts.clear();
        if count <= MAX_PAIRWISE {
            let first = |own| (0..own).find(|other| compare(*other, own).is_eq()).unwrap_or(own);
            self.firsts.extend((0..count).map(first));
            return &self.firsts;
        }
        self.firsts.resize(count, 0);
        self.sorted.clear();
        self.sorted.extend(0..count);
        self.sorted.sort_by(|a, b| compare(*a, *b));
        for equal in self.sorted.chunk_by(|a, b| compare(*a, *b).is_eq()) {
            for position in equal {
                self.firsts[*position] = equal[0];
            }
        }
        &self.firsts
    }
}
