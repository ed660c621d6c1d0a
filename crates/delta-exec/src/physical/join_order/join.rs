//! One view of DataFusion's hash, nested loop and cross joins.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::joins::utils::{JoinFilter, JoinOn};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};

use crate::estimates::{Estimate, joint_domain, matched_share, row_width};
use crate::physical::Plan;

/// What a row costs in a hash table, beside its values.
const BYTES_PER_ENTRY: f64 = 48.0;

/// The share of the pairs of rows that pass the filter of an outer, semi or anti join.
const FILTERED_SHARE: f64 = 0.5;

/// A join that returns all of its columns. It builds on `left`.
pub(super) struct Join {
    pub left: Plan,
    pub right: Plan,
    pub on: JoinOn,
    pub filter: Option<JoinFilter>,
    pub kind: JoinType,
    pub null_equality: NullEquality,
}

/// The expected size of one side of a join.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub rows: f64,
    /// The bytes of a row.
    pub width: f64,
    pub is_guess: bool,
}

impl Size {
    pub(super) fn of(plan: &Plan, estimate: &Estimate) -> Self {
        Self { rows: estimate.rows, width: row_width(&plan.schema()), is_guess: estimate.is_guess }
    }

    /// Returns the cost of building a hash table, in the unit of probing one with a row.
    pub(super) fn build_cost(self) -> f64 {
        self.rows * 2.0 * (1.0 + self.width / BYTES_PER_ENTRY)
    }
}

impl Join {
    pub(super) fn of(node: &Plan) -> Option<Self> {
        let inner = |left: &Plan, right: &Plan| Self::inner(Arc::clone(left), Arc::clone(right));
        if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            let is_plain =
                !join.contains_projection() && !join.null_aware && node.fetch().is_none();
            is_plain.then(|| Self {
                on: join.on().to_vec(),
                filter: join.filter().cloned(),
                kind: *join.join_type(),
                null_equality: join.null_equality(),
                ..inner(join.left(), join.right())
            })
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            (!join.contains_projection()).then(|| Self {
                filter: join.filter().cloned(),
                kind: *join.join_type(),
                ..inner(join.left(), join.right())
            })
        } else {
            node.downcast_ref::<CrossJoinExec>().map(|join| inner(join.left(), join.right()))
        }
    }

    /// Returns the join of all pairs of rows.
    pub(super) fn inner(left: Plan, right: Plan) -> Self {
        let null_equality = NullEquality::NullEqualsNothing;
        Self { left, right, on: Vec::new(), filter: None, kind: JoinType::Inner, null_equality }
    }

    pub(super) fn estimate(&self, left: &Estimate, right: &Estimate) -> Estimate {
        use JoinType::{
            Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
        };
        let keys = self.on.iter().map(|(l, r)| (left.values_of(l), right.values_of(r)));
        let mut keys: Vec<_> = keys.collect();
        let (own, other) = match self.kind {
            Right | RightSemi | RightAnti | RightMark => {
                keys.iter_mut().for_each(|key| *key = (key.1, key.0));
                (right, left)
            }
            _ => (left, right),
        };
        let share = if self.filter.is_some() { FILTERED_SHARE } else { 1.0 };
        let matches = share * other.rows / joint_domain(keys.iter().copied());
        let rows = own.rows * growth(self.kind, matches, share * matched_share(&keys, other.rows));
        let mut columns = match self.kind {
            Inner | Left | Right | Full => [&left.columns[..], &right.columns[..]].concat(),
            LeftSemi | LeftAnti | LeftMark | RightSemi | RightAnti | RightMark => {
                own.columns.clone()
            }
        };
        if matches!(self.kind, LeftMark | RightMark) {
            columns.push(own.values_of(&lit(true)));
        }
        let estimate = Estimate { rows, columns, is_guess: left.is_guess || right.is_guess };
        estimate.with_rows(if self.kind == Full { rows.max(other.rows) } else { rows })
    }

    /// Returns the operator, building on the smaller side if the session allows that. Its columns
    /// keep their order.
    pub(super) fn with_best_sides(
        self,
        left: &Estimate,
        right: &Estimate,
        options: &ConfigOptions,
    ) -> Result<Plan> {
        let left = Size::of(&self.left, left);
        let right = Size::of(&self.right, right);
        let swaps = options.optimizer.join_reordering
            && self.kind.supports_swap()
            && right.build_cost() < left.build_cost();
        let plan = self.into_plan(left, options)?;
        if !swaps {
            Ok(plan)
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            join.swap_inputs(partition_mode(right, options))
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            join.swap_inputs()
        } else {
            plan.downcast_ref().map_or_else(|| Ok(Arc::clone(&plan)), CrossJoinExec::swap_inputs)
        }
    }

    /// Returns the operator, given the size of its left side.
    pub(super) fn into_plan(self, build: Size, options: &ConfigOptions) -> Result<Plan> {
        let Self { left, right, on, filter, kind, null_equality } = self;
        Ok(if !on.is_empty() {
            let mode = partition_mode(build, options);
            let join = HashJoinExec::try_new(
                left,
                right,
                on,
                filter,
                &kind,
                None,
                mode,
                null_equality,
                false,
            );
            Arc::new(join?)
        } else if filter.is_none() && kind == JoinType::Inner {
            Arc::new(CrossJoinExec::new(left, right))
        } else {
            Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &kind, None)?)
        })
    }
}

/// Returns how many rows a join has for each row of the side that it keeps. Such a row has
/// `matches` partners on average, and `matched` is the share of those with any.
pub(super) fn growth(kind: JoinType, matches: f64, matched: f64) -> f64 {
    match kind {
        JoinType::Inner => matches,
        JoinType::Left | JoinType::Right | JoinType::Full => matches.max(1.0),
        JoinType::LeftSemi | JoinType::RightSemi => matched,
        // Keys with bounds that agree need not be the same keys.
        JoinType::LeftAnti | JoinType::RightAnti => (1.0 - matched).max(0.5),
        JoinType::LeftMark | JoinType::RightMark => 1.0,
    }
}

/// Shares one hash table among all partitions, unless it may be large.
fn partition_mode(build: Size, options: &ConfigOptions) -> PartitionMode {
    let optimizer = &options.optimizer;
    let is_small = !build.is_guess
        && build.rows < optimizer.hash_join_single_partition_threshold_rows as f64
        && build.rows * build.width < optimizer.hash_join_single_partition_threshold as f64;
    if is_small || options.execution.target_partitions == 1 || !optimizer.repartition_joins {
        PartitionMode::CollectLeft
    } else {
        PartitionMode::Partitioned
    }
}
