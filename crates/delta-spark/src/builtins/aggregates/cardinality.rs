//! Estimates the number of distinct values by HyperLogLog, with Spark's hash and registers.

use std::f64::consts::LN_2;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use delta_error::{Error, ErrorClass, Result};

use super::estimator_bias::bias;
use super::fold::{Aggregator, Fold, Setup};
use crate::builtins::misc::xxhashes;
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["approx_count_distinct"],
        signatures: &["approx_count_distinct(expr ANY, relativeSD DOUBLE = 0.05) -> BIGINT"],
        doc: "Estimates the number of distinct values that are not NULL. `relativeSD` is the \
              standard deviation of the estimate as a share of that number, from 0.0002 to 0.39.",
        examples: &[(
            "SELECT approx_count_distinct(x) FROM VALUES ('p'), ('q'), ('p'), (NULL) t(x)",
            "2",
        )],
        body: Body::Build(approx_count_distinct),
    }],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[ESTIMATE];

/// Takes the value, and the number of bits of a hash that choose its register.
const ESTIMATE: Aggregator = Aggregator::of::<HyperLogLog>("__approx_count_distinct");

const MIN_BITS: u32 = 4;
/// A register's number and its value must fit 32 bits together.
const MAX_BITS: u32 = 32 - VALUE_BITS;
const VALUE_BITS: u32 = 6;

/// For each number of bits, the count up to which HyperLogLog++ goes by the empty registers.
const LINEAR_LIMITS: [u32; 15] =
    [10, 20, 40, 80, 220, 400, 900, 1800, 3100, 6500, 15_500, 20_000, 50_000, 120_000, 350_000];

fn approx_count_distinct(mut call: Call) -> Result<Typed> {
    let error = f64::try_from(call.constant(1)?).unwrap_or(f64::NAN);
    let bits = (2.0 * (1.106 / error).ln() / LN_2).ceil();
    if !(f64::from(MIN_BITS)..=f64::from(MAX_BITS)).contains(&bits) {
        let message = "`relativeSD` of `approx_count_distinct` must be from 0.0002 to 0.39";
        return Err(Error::new(ErrorClass::InvalidParameterValue, message));
    }
    let [value, _] = call.take()?;
    let bits = Typed::from(bits as i32);
    ESTIMATE.plan(&call, vec![value, bits], Type::BigInt)
}

/// The registers, each with the most leading zeros plus 1 among its hashes.
enum Registers {
    /// The number and the value of each update, while that takes less room.
    Updates(Vec<u32>),
    Values(Vec<u8>),
}

impl Default for Registers {
    fn default() -> Self {
        Self::Updates(Vec::new())
    }
}

struct HyperLogLog {
    bits: u32,
}

impl HyperLogLog {
    fn size(&self) -> usize {
        1 << self.bits
    }

    fn update(&self, registers: &mut Registers, update: u32) {
        match registers {
            Registers::Values(values) => apply(values, update),
            Registers::Updates(updates) => {
                updates.push(update);
                if size_of_val(&updates[..]) >= self.size() {
                    *registers = Registers::Values(self.values(updates));
                }
            }
        }
    }

    fn values(&self, updates: &[u32]) -> Vec<u8> {
        let mut values = vec![0; self.size()];
        updates.iter().for_each(|update| apply(&mut values, *update));
        values
    }

    fn estimate(&self, registers: &mut Registers) -> f64 {
        let size = self.size() as f64;
        let values = match registers {
            Registers::Values(values) => values,
            // Most registers are empty, so that their number decides.
            Registers::Updates(updates) => {
                updates.sort_unstable_by(|left, right| right.cmp(left));
                updates.dedup_by_key(|update| *update >> VALUE_BITS);
                return size * (size / (size - updates.len() as f64)).ln();
            }
        };
        let empty = values.iter().filter(|value| **value == 0).count() as f64;
        let sum: f64 = values.iter().map(|value| 1.0 / (1_u64 << value) as f64).sum();
        let alpha = match self.bits {
            4 => 0.673,
            5 => 0.697,
            6 => 0.709,
            _ => 0.7213 / (1.0 + 1.079 / size),
        };
        let raw = alpha * size * size / sum;
        let linear = size * (size / empty).ln();
        let limit = LINEAR_LIMITS.get((self.bits - MIN_BITS) as usize).map(|own| f64::from(*own));
        if empty > 0.0 && (raw <= 2.5 * size || limit.is_some_and(|limit| linear <= limit)) {
            linear
        } else if raw < 5.0 * size {
            raw - bias((self.bits - MIN_BITS) as usize, raw)
        } else {
            raw
        }
    }
}

fn apply(values: &mut [u8], update: u32) {
    let own = &mut values[(update >> VALUE_BITS) as usize];
    *own = (*own).max((update % (1 << VALUE_BITS)) as u8);
}

impl Fold for HyperLogLog {
    type Input = Int64Array;
    type State = Registers;

    fn result(_: &[DataType]) -> DataType {
        DataType::Int64
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { bits: setup.constant::<i32>(0)?.cast_unsigned() })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Int64Array> {
        xxhashes(&inputs[0])
    }

    fn add(&self, registers: &mut Registers, hashes: &Int64Array, row: usize) -> Result<()> {
        let hash = hashes.value(row).cast_unsigned();
        let value = ((hash << self.bits) | (1 << (self.bits - 1))).leading_zeros() + 1;
        self.update(registers, ((hash >> (64 - self.bits)) as u32) << VALUE_BITS | value);
        Ok(())
    }

    fn write(&self, registers: &mut Registers, bytes: &mut Vec<u8>) -> Result<()> {
        match registers {
            Registers::Updates(all) => bytes.extend(all.iter().flat_map(|own| own.to_le_bytes())),
            Registers::Values(values) => bytes.extend_from_slice(values),
        }
        Ok(())
    }

    fn merge(&self, registers: &mut Registers, bytes: &[u8]) -> Result<()> {
        if bytes.len() < self.size() {
            let updates = bytes.as_chunks().0.iter().map(|update| u32::from_le_bytes(*update));
            updates.for_each(|update| self.update(registers, update));
            return Ok(());
        }
        let mut values = match std::mem::take(registers) {
            Registers::Updates(updates) => self.values(&updates),
            Registers::Values(values) => values,
        };
        values.iter_mut().zip(bytes).for_each(|(own, other)| *own = (*own).max(*other));
        *registers = Registers::Values(values);
        Ok(())
    }

    fn finish(&self, states: &mut [Registers]) -> Result<ArrayRef> {
        let counts = states.iter_mut().map(|registers| self.estimate(registers).round() as i64);
        Ok(Arc::new(Int64Array::from_iter_values(counts)))
    }

    fn heap_size(registers: &Registers) -> usize {
        match registers {
            Registers::Updates(updates) => updates.capacity() * size_of::<u32>(),
            Registers::Values(values) => values.capacity(),
        }
    }
}
