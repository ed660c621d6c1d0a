//! Tells the scans of a probe side which keys the build side has.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{
    BinaryExpr, DynamicFilterPhysicalExpr, InListExpr, IsNullExpr, lit,
};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

use super::build::Build;
use super::index::exclude_nulls;
use super::key_set::{KeySet, Layout};
use super::keys::evaluate;
use super::parallel::Threads;

/// Up to this many keys are each compared with a file's statistics, and else only the two extremes.
const MAX_LISTED_KEYS: usize = 150;

/// With several keys, each needs a set of its own. That is not built for more rows than this.
const MAX_ROWS_FOR_OWN_SET: usize = 4 << 20;

/// A filter on one key of a join, somewhere in its probe side.
#[derive(Debug)]
pub(super) struct RuntimeFilter {
    /// The number of the join's key.
    pub key: usize,
    /// The key's value on the rows to filter, which have `schema`.
    pub value: PhysicalExprRef,
    pub schema: Arc<Schema>,
    pub purpose: Purpose,
    pub filter: Arc<DynamicFilterPhysicalExpr>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Purpose {
    /// For a scan of a Delta table, which skips by statistics and tests rows.
    Scan,
    /// For one of DataFusion's scans, which only understands comparisons.
    Statistics,
    /// To drop every row that a scan may drop, by either test.
    WholeGroups,
}

/// Whether a key of this type can have a filter. Floats are compared otherwise than they are hashed.
pub(super) fn supports(key: &DataType) -> bool {
    key.is_integer()
        || key.is_decimal()
        || key.is_string()
        || matches!(key, DataType::Date32 | DataType::Timestamp(..) | DataType::Boolean)
        || matches!(key, DataType::Binary | DataType::BinaryView)
}

/// Lets all rows pass, whatever an earlier run of the plan has set.
pub(super) fn clear(filters: &[RuntimeFilter]) -> Result<()> {
    let mut used = filters.iter().filter(|own| own.filter.snapshot_generation() > 1);
    used.try_for_each(|own| own.filter.update(lit(true)))
}

/// Sets each filter to the keys of `build`.
pub(super) fn publish(filters: &[RuntimeFilter], build: &Build, threads: Threads) -> Result<()> {
    for (number, values) in build.by_keys.keys.iter().enumerate() {
        let mut filters = filters.iter().filter(|filter| filter.key == number).peekable();
        if filters.peek().is_none() {
            continue;
        }
        let has_null = build.spec.keys[number].matches_null && values.null_count() > 0;
        let set = if build.spec.keys.len() == 1 {
            Some(Arc::clone(&build.by_keys.table.set))
        } else if values.len() <= MAX_ROWS_FOR_OWN_SET {
            Some(Arc::new(set_of(values, has_null, threads)?))
        } else {
            None
        };
        let outline = Outline::of(values)?;
        for RuntimeFilter { value, schema, purpose, filter, .. } in filters {
            let mut summary = outline.condition(value, schema)?;
            if has_null {
                summary =
                    binary(summary, Operator::Or, Arc::new(IsNullExpr::new(Arc::clone(value))));
            }
            let keys = set.clone().map(|set| {
                Arc::new(KeyFilter {
                    value: Arc::clone(value),
                    summary: Arc::clone(&summary),
                    set,
                    has_null,
                })
            });
            filter.update(match (keys, purpose) {
                (Some(keys), Purpose::Scan) => keys,
                // An exact set has no value that the summary lacks.
                (Some(keys), Purpose::WholeGroups) if keys.set.layout.is_exact() => keys,
                (Some(keys), Purpose::WholeGroups) => binary(keys, Operator::And, summary),
                (None, _) | (_, Purpose::Statistics) => summary,
            })?;
        }
    }
    Ok(())
}

fn set_of(values: &ArrayRef, has_null: bool, threads: Threads) -> Result<KeySet> {
    let keys = std::slice::from_ref(values);
    let layout = Layout::choose(keys, values.len());
    let mut slots = layout.slots(keys, values.len(), threads)?;
    if !has_null {
        exclude_nulls(&mut slots, layout, values);
    }
    Ok(KeySet::new(layout, &slots, threads))
}

/// What statistics can be compared with.
enum Outline {
    List(ArrayRef),
    Extremes(ScalarValue, ScalarValue),
}

impl Outline {
    fn of(values: &ArrayRef) -> Result<Self> {
        if values.len() <= MAX_LISTED_KEYS {
            return Ok(Self::List(Arc::clone(values)));
        }
        let mut min = MinAccumulator::try_new(values.data_type())?;
        let mut max = MaxAccumulator::try_new(values.data_type())?;
        min.update_batch(std::slice::from_ref(values))?;
        max.update_batch(std::slice::from_ref(values))?;
        Ok(Self::Extremes(min.evaluate()?, max.evaluate()?))
    }

    fn condition(&self, value: &PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
        let compare = |op, bound: &ScalarValue| binary(Arc::clone(value), op, lit(bound.clone()));
        Ok(match self {
            Self::List(keys) => {
                let keys = Arc::clone(keys);
                Arc::new(InListExpr::try_new_from_array(Arc::clone(value), keys, false, schema)?)
            }
            Self::Extremes(min, max) => {
                binary(compare(Operator::GtEq, min), Operator::And, compare(Operator::LtEq, max))
            }
        })
    }
}

fn binary(left: PhysicalExprRef, op: Operator, right: PhysicalExprRef) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(left, op, right))
}

/// A condition that is TRUE for each value that is a key of a join's build side, and for few others.
#[derive(Clone)]
pub struct KeyFilter {
    value: PhysicalExprRef,
    summary: PhysicalExprRef,
    set: Arc<KeySet>,
    has_null: bool,
}

impl KeyFilter {
    /// Returns a condition of comparisons with constants, which every key meets too.
    pub fn summary(&self) -> &PhysicalExprRef {
        &self.summary
    }
}

impl PhysicalExpr for KeyFilter {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        let values = [evaluate(&self.value, rows)?];
        let slots = self.set.layout.slots(&values, rows.num_rows(), Threads::ONE)?;
        let mut passes = self.set.has_each(&slots);
        if let Some(nulls) = values[0].nulls().filter(|_| !self.has_null) {
            passes = &passes & nulls.inner();
        }
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(passes, None))))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.value, &self.summary]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        let [value, summary] = take_function_args("KeyFilter", children)?;
        Ok(Arc::new(Self { value, summary, ..Arc::unwrap_or_clone(self) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} IN (keys of a join)", self.value)
    }
}

impl fmt::Debug for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl PartialEq for KeyFilter {
    fn eq(&self, other: &Self) -> bool {
        self.value.eq(&other.value) && Arc::ptr_eq(&self.set, &other.set)
    }
}

impl Eq for KeyFilter {}

impl Hash for KeyFilter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}
