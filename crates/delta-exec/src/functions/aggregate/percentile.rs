//! A replacement for `percentile_cont`. DataFusion's version truncates the interpolation weight to
//! six digits, and panics when most groups have a single row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, ColumnarValue, EmitTo, GroupsAccumulator};

fn interpolate(values: &mut [f64], fraction: f64) -> Option<f64> {
    let position = values.len().checked_sub(1)? as f64 * fraction;
    let below = position.floor();
    let above = position.ceil();
    let (_, &mut low, greater) = values.select_nth_unstable_by(below as usize, f64::total_cmp);
    let high = greater.iter().copied().min_by(f64::total_cmp).unwrap_or(low);
    if below == above || low == high {
        return Some(low);
    }
    let between = (above - position) * low + (position - below) * high;
    Some(if between.is_nan() { f64::NAN } else { between })
}

/// Returns each row's value as a double, or `None` if the value is NULL or the row fails the
/// filter.
fn row_values(values: &ArrayRef, filter: Option<&BooleanArray>) -> Result<Vec<Option<f64>>> {
    let values = cast(values, &DataType::Float64)?;
    let passes = |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    let values = values.as_primitive::<Float64Type>().iter().enumerate();
    Ok(values.map(|(row, value)| value.filter(|_| passes(row))).collect())
}

fn to_state(lists: impl Iterator<Item = impl IntoIterator<Item = f64>>) -> Vec<ArrayRef> {
    let lists = lists.map(|values| Some(values.into_iter().map(Some)));
    vec![Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))]
}

/// The groups accumulator for `percentile_cont`, which keeps all values of each group.
#[derive(Debug)]
pub(super) struct Percentiles {
    groups: Vec<Vec<f64>>,
    /// The sum of the groups' capacities.
    capacity: usize,
    fraction: f64,
    result: DataType,
}

impl Percentiles {
    pub(super) fn new(args: &AccumulatorArgs) -> Result<Self> {
        let no_rows = RecordBatch::new_empty(Arc::new(args.schema.clone()));
        let fraction = match args.exprs[1].evaluate(&no_rows)? {
            ColumnarValue::Scalar(ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => fraction,
            _ => return plan_err!("a percentile must be a constant from 0 to 1"),
        };
        let is_descending = args.order_bys.first().is_some_and(|key| key.options.descending);
        Ok(Self {
            groups: Vec::new(),
            capacity: 0,
            fraction: if is_descending { 1.0 - fraction } else { fraction },
            result: args.return_type().clone(),
        })
    }

    fn extend(&mut self, group: usize, values: &[f64]) {
        let own = &mut self.groups[group];
        self.capacity -= own.capacity();
        own.extend_from_slice(values);
        self.capacity += own.capacity();
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<Vec<f64>> {
        let taken = emit_to.take_needed(&mut self.groups);
        self.capacity -= taken.iter().map(Vec::capacity).sum::<usize>();
        taken
    }
}

impl GroupsAccumulator for Percentiles {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Vec::new());
        for (value, &group) in row_values(&values[0], filter)?.iter().zip(groups) {
            self.extend(group, value.as_slice());
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Vec::new());
        let lists = states[0].as_list::<i32>();
        let values = lists.values().as_primitive::<Float64Type>().values();
        for (ends, &group) in lists.value_offsets().windows(2).zip(groups) {
            self.extend(group, &values[ends[0] as usize..ends[1] as usize]);
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_state(self.take(emit_to).into_iter()))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(to_state(row_values(&values[0], filter)?.into_iter()))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = self.take(emit_to).into_iter();
        let results = groups.map(|mut values| interpolate(&mut values, self.fraction));
        Ok(cast(&results.collect::<Float64Array>(), &self.result)?)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Vec<f64>>() + self.capacity * size_of::<f64>()
    }
}

/// The `percentile_cont` accumulator for a single group.
#[derive(Debug)]
pub(super) struct Percentile(Percentiles);

impl Percentile {
    pub(super) fn new(args: &AccumulatorArgs) -> Result<Self> {
        Ok(Self(Percentiles { groups: vec![Vec::new()], ..Percentiles::new(args)? }))
    }

    pub(super) fn state_fields(name: &str) -> Vec<FieldRef> {
        let value = Field::new_list_field(DataType::Float64, true);
        vec![Arc::new(Field::new_list(format_state_name(name, "values"), value, true))]
    }
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let present: Vec<_> = row_values(&values[0], None)?.into_iter().flatten().collect();
        self.0.extend(0, &present);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let lists = to_state(self.0.groups.iter().map(|values| values.iter().copied()));
        Ok(vec![ScalarValue::try_from_array(&lists[0], 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Percentiles { groups, fraction, result, capacity: _ } = &mut self.0;
        ScalarValue::Float64(interpolate(&mut groups[0], *fraction)).cast_to(result)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
