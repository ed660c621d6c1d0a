//! Finds the rows of a group that meet a lookup's inequalities, without visiting the others.
//!
//! Each group is sorted by one build value, so that binary search applies the bounds on it. A tree
//! of maxima applies one bound on a second value, such as the end of an interval.

use std::ops::Range;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_comparator};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{SortOptions, sort};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;

use super::keys::{evaluate, extent, integers};
use super::lookups::Bound;
use super::table::Table;

/// A node of the tree has 2 to the power of this many children.
const FANOUT_BITS: usize = 4;

/// Chooses the bounds to use. Those on the value to sort by are first, and at most one other follows.
pub(super) fn usable(bounds: &[Bound]) -> Vec<Bound> {
    let is_enclosed = |own: &&Bound| {
        bounds.iter().any(|other| other.build.eq(&own.build) && other.is_upper != own.is_upper)
    };
    let Some(first) = bounds.iter().find(is_enclosed).or(bounds.first()) else { return Vec::new() };
    let (sorted, others): (Vec<_>, Vec<_>) =
        bounds.iter().partition(|bound| bound.build.eq(&first.build));
    let second = others.into_iter().min_by_key(|bound| bound.is_upper == first.is_upper);
    sorted.into_iter().chain(second).cloned().collect()
}

#[derive(Debug)]
pub(super) struct Ranges {
    /// The bounds on the value by which the groups are sorted.
    bounds: Vec<Bound>,
    coding: Coding,
    /// That value at each place.
    sorted: Vec<i64>,
    tree: Option<Tree>,
}

/// What the bounds come to for the rows of one probe batch.
pub(super) struct Limits {
    /// For each bound on the sorted value, the code of each row's probe value.
    codes: Vec<ScalarBuffer<i64>>,
    /// The least value in the tree that each row accepts.
    floors: Vec<i64>,
}

impl Ranges {
    /// Sorts the groups of `table`. `values` has the build value for each of the [`usable`] `bounds`.
    pub(super) fn new(bounds: &[Bound], values: &[ArrayRef], table: &mut Table) -> Result<Self> {
        let (coding, codes) = Coding::of(&values[0])?;
        let mut entries: Vec<_> =
            table.rows.iter().map(|&row| (codes[row as usize], row)).collect();
        table.large_groups().for_each(|places| entries[places].sort_unstable());
        let sorted;
        (sorted, table.rows) = entries.into_iter().unzip();
        let mut bounds = bounds.to_vec();
        let first = bounds[0].build.clone();
        let second = bounds.pop_if(|bound| !bound.build.eq(&first));
        let tree = second.map(|bound| Tree::new(bound, &values[bounds.len()], &table.rows));
        Ok(Self { bounds, coding, sorted, tree: tree.transpose()? })
    }

    /// Evaluates the bounds on a probe batch, and shows each column of values to `inspect`.
    pub(super) fn limits(
        &self,
        rows: &RecordBatch,
        mut inspect: impl FnMut(&ArrayRef),
    ) -> Result<Limits> {
        let mut encode = |bound: &Bound, coding: &Coding| {
            coding.encode(&evaluate(&bound.probe, rows).inspect(&mut inspect)?)
        };
        let codes = self.bounds.iter().map(|bound| encode(bound, &self.coding));
        let mut limits = Limits { codes: codes.collect::<Result<_>>()?, floors: Vec::new() };
        if let Some(Tree { bound, coding, .. }) = &self.tree {
            let floor = |&code| oriented(code, bound).saturating_add(bound.is_strict.into());
            limits.floors = encode(bound, coding)?.iter().map(floor).collect();
        }
        Ok(limits)
    }

    /// Narrows the `places` of a group to those whose sorted value is within the bounds of `row`.
    pub(super) fn narrow(&self, mut places: Range<u32>, limits: &Limits, row: u32) -> Range<u32> {
        for (bound, codes) in self.bounds.iter().zip(&limits.codes) {
            let values = &self.sorted[places.start as usize..places.end as usize];
            let code = codes[row as usize];
            let before = if bound.is_upper == bound.is_strict {
                values.partition_point(|&value| value < code)
            } else {
                values.partition_point(|&value| value <= code)
            };
            let edge = places.start + before as u32;
            places = if bound.is_upper { places.start..edge } else { edge..places.end };
        }
        places
    }

    pub(super) fn has_tree(&self) -> bool {
        self.tree.is_some()
    }

    /// Returns the first of `places` whose second value is within the bound of `row`, or their end.
    pub(super) fn seek(&self, places: Range<u32>, limits: &Limits, row: u32) -> u32 {
        match &self.tree {
            Some(tree) => tree.seek(places, limits.floors[row as usize]),
            None => places.start,
        }
    }

    /// Lets later seeks pass over a place whose row no search wants any more.
    pub(super) fn forget(&self, place: u32) {
        if let Some(tree) = &self.tree {
            tree.forget(place as usize);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.sorted.len() * if self.has_tree() { 17 } else { 8 }
    }
}

#[derive(Debug)]
struct Tree {
    bound: Bound,
    coding: Coding,
    /// The first level has the value at each place. A node of the next is the maximum of its children.
    levels: Vec<Vec<AtomicI64>>,
}

/// Reverses the order of the codes of an upper bound, so that the tree only looks for large ones.
fn oriented(code: i64, bound: &Bound) -> i64 {
    if bound.is_upper { !code } else { code }
}

impl Tree {
    fn new(bound: Bound, values: &ArrayRef, rows: &[u32]) -> Result<Self> {
        let (coding, codes) = Coding::of(values)?;
        let leaves = rows.iter().map(|&row| oriented(codes[row as usize], &bound)).collect();
        let parents = |level: &Vec<i64>| {
            let maxima = level.chunks(1 << FANOUT_BITS).filter_map(|nodes| nodes.iter().max());
            (level.len() > 1).then(|| maxima.copied().collect())
        };
        let shared = |level: Vec<i64>| level.into_iter().map(AtomicI64::new).collect();
        let levels = std::iter::successors(Some(leaves), parents).map(shared).collect();
        Ok(Self { bound, coding, levels })
    }

    /// Values only fall, so a race leaves a maximum too high at worst, which loses no row.
    fn forget(&self, mut node: usize) {
        let mut value = i64::MIN;
        for level in &self.levels {
            if level[node].load(Relaxed) <= value {
                return;
            }
            level[node].fetch_min(value, Relaxed);
            node >>= FANOUT_BITS;
            let children = level[node << FANOUT_BITS..].iter().take(1 << FANOUT_BITS);
            value = children.map(|child| child.load(Relaxed)).fold(i64::MIN, i64::max);
        }
    }

    fn seek(&self, places: Range<u32>, floor: i64) -> u32 {
        let mut level = 0;
        let mut node = places.start as usize;
        while node << (level * FANOUT_BITS) < places.end as usize {
            if self.levels[level][node].load(Relaxed) < floor {
                node += 1;
                if node.is_multiple_of(1 << FANOUT_BITS) {
                    node >>= FANOUT_BITS;
                    level += 1;
                }
            } else if level == 0 {
                return node as u32;
            } else {
                node <<= FANOUT_BITS;
                level -= 1;
            }
        }
        places.end
    }
}

/// Maps values to integers that compare with those of the build values as the values themselves do.
#[derive(Debug)]
enum Coding {
    Integers,
    Floats,
    /// By their rank among these, the sorted build values.
    Ranks(ArrayRef),
}

impl Coding {
    /// Returns the coding for the build values, and their codes.
    fn of(values: &ArrayRef) -> Result<(Self, ScalarBuffer<i64>)> {
        if let Some(codes) = integers(values)
            && (!values.data_type().is_decimal() || extent(values, &codes).is_some())
        {
            return Ok((Self::Integers, codes));
        }
        let coding = if values.data_type().is_floating() {
            Self::Floats
        } else {
            Self::Ranks(sort(values, None)?)
        };
        let codes = coding.encode(values)?;
        Ok((coding, codes))
    }

    fn encode(&self, values: &ArrayRef) -> Result<ScalarBuffer<i64>> {
        match self {
            Self::Integers => {
                integers(values).ok_or_else(|| internal_datafusion_err!("bounds differ in type"))
            }
            // A comparison treats -0.0 as 0.0, and otherwise follows the total order of IEEE 754.
            Self::Floats if *values.data_type() == DataType::Float32 => {
                let code = |&value: &f32| {
                    let bits = if value == 0.0 { 0 } else { value.to_bits() as i32 };
                    i64::from(if bits < 0 { bits ^ i32::MAX } else { bits })
                };
                Ok(values.as_primitive::<Float32Type>().values().iter().map(code).collect())
            }
            Self::Floats => {
                let code = |&value: &f64| {
                    let bits = if value == 0.0 { 0 } else { value.to_bits() as i64 };
                    if bits < 0 { bits ^ i64::MAX } else { bits }
                };
                Ok(values.as_primitive::<Float64Type>().values().iter().map(code).collect())
            }
            Self::Ranks(sorted) => {
                let compare = make_comparator(sorted, values, SortOptions::default())?;
                let code = |row| {
                    let mut rest = 0..sorted.len();
                    while !rest.is_empty() {
                        let middle = rest.start.midpoint(rest.end);
                        let is_less = compare(middle, row).is_lt();
                        rest = if is_less { middle + 1..rest.end } else { rest.start..middle };
                    }
                    let is_equal = rest.start < sorted.len() && compare(rest.start, row).is_eq();
                    2 * rest.start as i64 + i64::from(is_equal)
                };
                Ok((0..values.len()).map(code).collect())
            }
        }
    }
}
