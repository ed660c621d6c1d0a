//! Keeps the best row of each group: its key, and its value.

use std::ops::Not;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use delta_error::Result;

use super::slots::{ByteSlots, Slots};
use crate::builtins::aggregates::doubles::{ordered_bits, units};
use crate::builtins::aggregates::fold::{Columnar, Setup, each_in_group};
use crate::builtins::aggregates::rows::Codec;

/// Takes the value, the key or the literal NULL, and whether to skip NULL values. The row with the
/// greatest key wins if `IS_GREATEST`, and otherwise that with the least. Among equal keys the last
/// row wins, as in Spark, unless the first is asked for. `KEY` is the input that has the keys.
pub(super) struct Best<const IS_GREATEST: bool, const KEY: usize = 1> {
    /// The input whose NULLs are skipped.
    required_input: Option<usize>,
    keeps_first: bool,
    has_row: Vec<bool>,
    keys: Keys,
    values: Slots,
}

/// The best key of each group. Where the least integer wins, its bits are flipped, so that the
/// greatest always does.
enum Keys {
    /// All rows are equally good.
    None,
    Short(Vec<i64>),
    Long(Vec<i128>),
    Bytes(ByteSlots),
}

/// Returns the type in which keys of the type `key` are compared and kept.
fn comparable_type(key: &DataType) -> Option<DataType> {
    Some(match key {
        DataType::Null => return None,
        DataType::Decimal128(..=18, _) => DataType::Int64,
        DataType::Decimal128(..) => DataType::Decimal128(38, 0),
        _ if key.primitive_width().is_some_and(|width| width <= 8) => DataType::Int64,
        _ => DataType::BinaryView,
    })
}

/// Converts keys to values of their [`comparable_type`] that sort alike. It keeps those as they are.
fn comparable(keys: &ArrayRef) -> Result<ArrayRef> {
    Ok(match keys.data_type() {
        DataType::Decimal128(..=18, _) => {
            Arc::new(keys.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(|key| key as i64))
        }
        DataType::Null | DataType::Decimal128(..) => Arc::clone(keys),
        DataType::Float32 | DataType::Float64 => {
            let doubles = cast(keys, &DataType::Float64)?;
            // Adding zero turns -0.0 into 0.0.
            let bits = |key| ordered_bits(key + 0.0);
            Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Int64Type>(bits))
        }
        other if comparable_type(other) == Some(DataType::Int64) => units(keys)?,
        DataType::Utf8View => Arc::new(keys.as_string_view().clone().to_binary_view()),
        DataType::Binary | DataType::BinaryView => cast(keys, &DataType::BinaryView)?,
        other => {
            let bytes = Codec::new(other)?.encode_keys(keys)?.try_into_binary()?;
            cast(&bytes, &DataType::BinaryView)?
        }
    })
}

impl<const IS_GREATEST: bool, const KEY: usize> Best<IS_GREATEST, KEY> {
    #[inline]
    fn flipped<K: Not<Output = K>>(key: K) -> K {
        if IS_GREATEST { key } else { !key }
    }

    fn offer(
        &mut self,
        [values, keys]: [&ArrayRef; 2],
        rows: Option<&NullBuffer>,
        groups: &[usize],
    ) -> Result<()> {
        let has_row = &mut self.has_row[..];
        let keeps_first = self.keeps_first;
        let mut winners = Vec::with_capacity(groups.len());
        // Called for a row whose key is at least as good as the best.
        let mut challenge = |row, group: usize, is_tie| {
            if !(is_tie && keeps_first && has_row[group]) {
                has_row[group] = true;
                winners.push(row);
            }
        };
        match &mut self.keys {
            Keys::None => each_in_group(rows, groups, |row, group| challenge(row, group, true)),
            Keys::Short(best) => {
                let keys = keys.as_primitive::<Int64Type>().values();
                Self::offer_integers(best, keys, rows, groups, challenge);
            }
            Keys::Long(best) => {
                let keys = keys.as_primitive::<Decimal128Type>().values();
                Self::offer_integers(best, keys, rows, groups, challenge);
            }
            Keys::Bytes(best) => {
                let keys = keys.as_binary_view();
                each_in_group(rows, groups, |row, group| {
                    let key = keys.value(row);
                    let order = key.cmp(best.get(group));
                    let is_better = if IS_GREATEST { order.is_gt() } else { order.is_lt() };
                    if !has_row[group] || is_better || (order.is_eq() && !keeps_first) {
                        has_row[group] = true;
                        winners.push(row);
                        best.set(group, key);
                    }
                });
            }
        }
        self.values.set(values, &winners, groups)
    }

    /// A group without a row has the least integer in `best`, which no key loses to.
    fn offer_integers<K: Copy + Ord + Not<Output = K>>(
        best: &mut [K],
        keys: &[K],
        rows: Option<&NullBuffer>,
        groups: &[usize],
        mut challenge: impl FnMut(usize, usize, bool),
    ) {
        each_in_group(rows, groups, |row, group| {
            let key = Self::flipped(keys[row]);
            if key >= best[group] {
                challenge(row, group, key == best[group]);
                best[group] = key;
            }
        });
    }
}

impl<const IS_GREATEST: bool, const KEY: usize> Columnar for Best<IS_GREATEST, KEY> {
    const INPUTS: usize = 2;

    fn result(arguments: &[DataType]) -> DataType {
        arguments[0].clone()
    }

    /// The value, whether the group has a row, and the key if there is one.
    fn state_types(inputs: &[DataType]) -> Vec<DataType> {
        [inputs[0].clone(), DataType::Boolean]
            .into_iter()
            .chain(comparable_type(&inputs[KEY]))
            .collect()
    }

    fn new(setup: &Setup) -> Result<Self> {
        let is_end = [super::FIRST.name, super::LAST.name].contains(&setup.name);
        let skips_values = setup.constant::<bool>(0)?.then_some(0);
        Ok(Self {
            required_input: if is_end { skips_values } else { Some(KEY) },
            keeps_first: setup.name == super::FIRST.name,
            has_row: Vec::new(),
            keys: match comparable_type(&setup.inputs[KEY]) {
                None => Keys::None,
                Some(DataType::Int64) => Keys::Short(Vec::new()),
                Some(DataType::BinaryView) => Keys::Bytes(ByteSlots::default()),
                Some(_) => Keys::Long(Vec::new()),
            },
            values: Slots::new(&setup.inputs[0])?,
        })
    }

    fn grow(&mut self, count: usize) {
        let count = count.max(self.has_row.len());
        self.has_row.resize(count, false);
        self.values.grow(count);
        match &mut self.keys {
            Keys::None => {}
            Keys::Short(best) => best.resize(count, i64::MIN),
            Keys::Long(best) => best.resize(count, i128::MIN),
            Keys::Bytes(best) => best.grow(count),
        }
    }

    fn add(
        &mut self,
        inputs: &[ArrayRef],
        rows: Option<NullBuffer>,
        groups: &[usize],
    ) -> Result<()> {
        let present = self.required_input.and_then(|index| inputs[index].logical_nulls());
        let rows = NullBuffer::union(rows.as_ref(), present.as_ref());
        self.offer([&inputs[0], &comparable(&inputs[KEY])?], rows.as_ref(), groups)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let rows = NullBuffer::new(states[1].as_boolean().values().clone());
        self.offer([&states[0], &states[states.len() - 1]], Some(&rows), groups)
    }

    fn states(&mut self) -> Result<Vec<ArrayRef>> {
        let has_row = BooleanArray::new(self.has_row[..].into(), None);
        let mut states = vec![self.values.to_array()?, Arc::new(has_row)];
        match &self.keys {
            Keys::None => {}
            Keys::Short(best) => {
                let keys = best.iter().copied().map(Self::flipped);
                states.push(Arc::new(Int64Array::from_iter_values(keys)));
            }
            Keys::Long(best) => {
                let keys = best.iter().zip(&self.has_row);
                let keys =
                    keys.map(|(key, has_row)| if *has_row { Self::flipped(*key) } else { 0 });
                let keys = Decimal128Array::from_iter_values(keys);
                states.push(Arc::new(keys.with_precision_and_scale(38, 0)?));
            }
            Keys::Bytes(best) => states.push(Arc::new(best.to_array(|_| true)?)),
        }
        Ok(states)
    }

    fn results(&mut self) -> Result<ArrayRef> {
        self.values.to_array()
    }

    fn heap_size(&self) -> usize {
        let keys = match &self.keys {
            Keys::None => 0,
            Keys::Short(best) => best.capacity() * size_of::<i64>(),
            Keys::Long(best) => best.capacity() * size_of::<i128>(),
            Keys::Bytes(best) => best.heap_size(),
        };
        self.has_row.capacity() + keys + self.values.heap_size()
    }
}
