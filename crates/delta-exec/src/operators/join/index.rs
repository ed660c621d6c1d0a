//! Indexes a build side for one lookup.

use arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;

use super::key_set::{Layout, move_others};
use super::keys::{self, Key, evaluate};
use super::lookups::Lookup;
use super::marks::Shortcuts;
use super::parallel::Threads;
use super::ranges::{self, Ranges};
use super::spec::Spec;
use super::table::Table;

/// In a group of up to this many rows, looking at each is as fast as jumping over the marked ones.
const MAX_ROWS_WITHOUT_SHORTCUTS: usize = 16;

#[derive(Debug)]
pub(super) struct Index {
    pub lookup: Lookup,
    /// The build values of the lookup's keys.
    pub keys: Vec<ArrayRef>,
    pub table: Table,
    pub ranges: Option<Ranges>,
    pub shortcuts: Option<Shortcuts>,
    /// Whether the table's set alone answers all that the join asks.
    pub is_set: bool,
}

impl Index {
    pub(super) fn new(
        spec: &Spec,
        lookup: Lookup,
        rows: &RecordBatch,
        threads: Threads,
    ) -> Result<Self> {
        let keys = keys::of_build(&lookup.keys, rows)?;
        let layout = Layout::choose(&keys, rows.num_rows());
        let mut slots = layout.slots(&keys, rows.num_rows(), threads)?;
        exclude(&mut slots, layout, (&lookup.keys, &keys), &lookup.on_build, rows)?;
        let bounds = ranges::usable(&lookup.bounds);
        let values = bounds.iter().map(|bound| evaluate(&bound.build, rows));
        let values = values.collect::<Result<Vec<_>>>()?;
        values.iter().for_each(|values| exclude_nulls(&mut slots, layout, values));

        let is_set = spec.tests_probe_rows() && spec.filter.is_none() && layout.is_exact();
        let mut table = if is_set {
            Table::without_rows(layout, &slots, threads)
        } else {
            Table::new(layout, slots, threads)
        };
        let ranges = (!bounds.is_empty()).then(|| Ranges::new(&bounds, &values, &mut table));
        let has_shortcuts = spec.tests_build_rows()
            && table.large_groups().any(|places| places.len() > MAX_ROWS_WITHOUT_SHORTCUTS);
        let shortcuts = has_shortcuts.then(|| Shortcuts::new(table.rows.len()));
        Ok(Self { lookup, keys, table, ranges: ranges.transpose()?, shortcuts, is_set })
    }

    pub(super) fn bytes(&self) -> usize {
        let shortcuts = self.shortcuts.as_ref().map_or(0, |_| 4 * self.table.rows.len());
        self.table.bytes() + self.ranges.as_ref().map_or(0, Ranges::bytes) + shortcuts
    }
}

/// Takes the slot away from each row that cannot match, because of a NULL among the values of its
/// keys or because it fails one of the `conditions`.
pub(super) fn exclude(
    slots: &mut [u32],
    layout: Layout,
    (keys, values): (&[Key], &[ArrayRef]),
    conditions: &[PhysicalExprRef],
    rows: &RecordBatch,
) -> Result<()> {
    for (_, values) in keys.iter().zip(values).filter(|(key, _)| !key.matches_null) {
        exclude_nulls(slots, layout, values);
    }
    for condition in conditions {
        let outcomes = evaluate(condition, rows)?;
        move_others(slots, as_boolean_array(&outcomes)?.values(), layout.nowhere());
        exclude_nulls(slots, layout, &outcomes);
    }
    Ok(())
}

pub(super) fn exclude_nulls(slots: &mut [u32], layout: Layout, values: &ArrayRef) {
    if let Some(nulls) = values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        move_others(slots, nulls.inner(), layout.nowhere());
    }
}
