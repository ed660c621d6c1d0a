//! Computes `corr` from central moments. DataFusion's groups accumulator subtracts sums of squares,
//! which loses all precision if the values are large and close together.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array};
use arrow::datatypes::{Float64Type, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

/// The accumulator for `corr`. The fields are in the order of DataFusion's state fields for `corr`.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Moments {
    count: u64,
    mean_x: f64,
    /// The sum of the squared distances from the mean.
    squares_x: f64,
    mean_y: f64,
    squares_y: f64,
    /// The sum of `(x - mean_x) * (y - mean_y)`.
    products: f64,
}

impl Moments {
    fn add(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let dx = other.mean_x - self.mean_x;
            let dy = other.mean_y - self.mean_y;
            let share = other.count as f64 / (self.count + other.count) as f64;
            let weight = self.count as f64 * share;
            self.count += other.count;
            self.mean_x += dx * share;
            self.mean_y += dy * share;
            self.squares_x += other.squares_x + dx * dx * weight;
            self.squares_y += other.squares_y + dy * dy * weight;
            self.products += other.products + dx * dy * weight;
        }
    }

    fn correlation(&self) -> Option<f64> {
        let product = self.squares_x * self.squares_y;
        // If the product is zero or out of the normal range, multiply the two square roots instead.
        // That is less exact, but avoids overflow and underflow.
        let spread = if product.is_normal() {
            product.sqrt()
        } else {
            self.squares_x.sqrt() * self.squares_y.sqrt()
        };
        let result = (self.count > 1 && spread != 0.0).then(|| self.products / spread)?;
        Some(if result.is_nan() { f64::NAN } else { result })
    }
}

/// Returns the moments of each single row. A row that has a NULL or fails the filter gets empty
/// moments.
fn row_moments<'a>(
    values: &'a [ArrayRef],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = Moments> + 'a {
    let [x, y] = [0, 1].map(|index| values[index].as_primitive::<Float64Type>());
    x.iter().zip(y).enumerate().map(move |(row, pair)| match pair {
        (Some(mean_x), Some(mean_y))
            if filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row)) =>
        {
            Moments { count: 1, mean_x, mean_y, ..Moments::default() }
        }
        _ => Moments::default(),
    })
}

fn state_moments(states: &[ArrayRef]) -> impl Iterator<Item = Moments> + '_ {
    let sums = [1, 2, 3, 4, 5].map(|index| states[index].as_primitive::<Float64Type>());
    states[0].as_primitive::<UInt64Type>().iter().enumerate().map(move |(row, count)| {
        let [mean_x, squares_x, mean_y, squares_y, products] = sums.map(|sum| sum.value(row));
        Moments { count: count.unwrap_or(0), mean_x, squares_x, mean_y, squares_y, products }
    })
}

fn to_states(all: &[Moments]) -> Vec<ArrayRef> {
    let column = |part: fn(&Moments) -> f64| -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(all.iter().map(part)))
    };
    vec![
        Arc::new(UInt64Array::from_iter_values(all.iter().map(|own| own.count))),
        column(|own| own.mean_x),
        column(|own| own.squares_x),
        column(|own| own.mean_y),
        column(|own| own.squares_y),
        column(|own| own.products),
    ]
}

impl Accumulator for Moments {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        row_moments(values, None).for_each(|row| self.add(row));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        state_moments(states).for_each(|state| self.add(state));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        to_states(&[*self]).iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.correlation()))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// The groups accumulator for `corr`, which keeps the moments of each group.
#[derive(Debug, Default)]
pub(super) struct Correlations(Vec<Moments>);

impl Correlations {
    fn add(&mut self, parts: impl Iterator<Item = Moments>, groups: &[usize], group_count: usize) {
        self.0.resize(group_count, Moments::default());
        parts.zip(groups).for_each(|(part, &group)| self.0[group].add(part));
    }
}

impl GroupsAccumulator for Correlations {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.add(row_moments(values, filter), groups, group_count);
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.add(state_moments(states), groups, group_count);
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_states(&emit_to.take_needed(&mut self.0)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(to_states(&row_moments(values, filter).collect::<Vec<_>>()))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = emit_to.take_needed(&mut self.0);
        Ok(Arc::new(groups.iter().map(Moments::correlation).collect::<Float64Array>()))
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Moments>()
    }
}
