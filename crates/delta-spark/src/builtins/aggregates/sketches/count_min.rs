//! The count-min sketch, in the bytes that Spark's `CountMinSketch` class reads.

use std::f64::consts::LN_2;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use delta_error::{Error, ErrorClass, Result};

use super::super::fold::{Aggregator, Fold, Setup, words};
use super::super::java::{Random, murmur3};
use super::binaries;
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(crate) const FAMILY: Family = Family {
    title: "Sketches",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["count_min_sketch"],
        signatures: &["count_min_sketch(column ANY, epsilon DOUBLE, confidence DOUBLE, \
                       seed BIGINT) -> BINARY"],
        doc: "Returns a count-min sketch of integers, strings or binary values, from which a \
              program can estimate how often a value came. With the probability `confidence`, an \
              estimate is off by at most the share `epsilon` of all rows.",
        examples: &[("SELECT length(count_min_sketch(7, 0.5, 0.5, 3))", "60")],
        body: Body::Build(count_min_sketch),
    }],
};

pub(crate) const AGGREGATORS: &[Aggregator] = &[SKETCH];

/// Takes the value, the number of rows of counters, the number of counters in each, and the seed.
const SKETCH: Aggregator = Aggregator::of::<CountMin>("__count_min_sketch");

const MAX_COUNTERS: f64 = 10_000_000.0;
const FORMAT_VERSION: i32 = 1;
const PRIME: i64 = i32::MAX as i64;

fn count_min_sketch(mut call: Call) -> Result<Typed> {
    let ty = &call.args[0].ty;
    if !ty.is_integral() && !matches!(ty, Type::String | Type::Binary) {
        return Err(call.mismatch("integers, strings or binary values"));
    }
    let [epsilon, confidence] = [call.constant(1)?, call.constant(2)?].map(f64::try_from);
    let (Ok(epsilon), Ok(confidence), Ok(seed)) =
        (epsilon, confidence, i64::try_from(call.constant(3)?))
    else {
        return Err(call.mismatch("constants that are not NULL"));
    };
    let depth = (-(-confidence).ln_1p() / LN_2).ceil();
    let width = (2.0 / epsilon).ceil();
    if !(depth >= 1.0 && width >= 1.0 && depth * width <= MAX_COUNTERS) {
        let message = format!(
            "`count_min_sketch` needs a positive `epsilon` and a `confidence` between 0 and 1, \
             which together ask for at most {MAX_COUNTERS} counters"
        );
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    let constants = [depth as i32, width as i32, seed as i32].map(Typed::from);
    let arguments = [call.args.swap_remove(0)].into_iter().chain(constants).collect();
    SKETCH.plan(&call, arguments, Type::Binary)
}

struct CountMin {
    /// What each row of counters multiplies an integer by, to hash it.
    factors: Vec<i64>,
    width: usize,
}

enum Input {
    Integers(Int64Array),
    Bytes(BinaryArray),
}

impl CountMin {
    fn filled<'a>(&self, counters: &'a mut Vec<i64>) -> &'a mut [i64] {
        counters.resize(self.factors.len() * self.width, 0);
        counters
    }
}

impl Fold for CountMin {
    type Input = Input;
    /// The counters row by row, or nothing before the first value.
    type State = Vec<i64>;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        let mut random = Random::new(setup.constant::<i32>(2)?.into());
        let factors = std::iter::repeat_with(|| random.bits(31).cast_signed());
        let factors = factors.filter(|own| *own < PRIME).take(setup.constant::<i32>(0)? as usize);
        Ok(Self { factors: factors.collect(), width: setup.constant::<i32>(1)? as usize })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Input> {
        Ok(if inputs[0].data_type().is_integer() {
            Input::Integers(cast(&inputs[0], &DataType::Int64)?.as_primitive::<Int64Type>().clone())
        } else {
            Input::Bytes(cast(&inputs[0], &DataType::Binary)?.as_binary().clone())
        })
    }

    fn add(&self, counters: &mut Vec<i64>, input: &Input, row: usize) -> Result<()> {
        let lines = self.filled(counters).chunks_mut(self.width);
        match input {
            Input::Integers(values) => {
                for (line, factor) in lines.zip(&self.factors) {
                    let product = factor.wrapping_mul(values.value(row));
                    line[(product.wrapping_add(product >> 32) & PRIME) as usize % self.width] += 1;
                }
            }
            Input::Bytes(values) => {
                let mut hash = murmur3(values.value(row), 0);
                let step = murmur3(values.value(row), hash);
                for line in lines {
                    line[hash.cast_signed().unsigned_abs() as usize % self.width] += 1;
                    hash = hash.wrapping_add(step);
                }
            }
        }
        Ok(())
    }

    fn write(&self, counters: &mut Vec<i64>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(counters.iter().flat_map(|counter| counter.to_le_bytes()));
        Ok(())
    }

    fn merge(&self, counters: &mut Vec<i64>, bytes: &[u8]) -> Result<()> {
        let pairs = self.filled(counters).iter_mut().zip(words(bytes));
        pairs.for_each(|(own, other)| *own += i64::from_le_bytes(other));
        Ok(())
    }

    fn finish(&self, states: &mut [Vec<i64>]) -> Result<ArrayRef> {
        binaries(states.iter_mut().map(|counters| {
            let counters = self.filled(counters);
            let mut bytes = FORMAT_VERSION.to_be_bytes().to_vec();
            bytes.extend(counters[..self.width].iter().sum::<i64>().to_be_bytes());
            bytes.extend((self.factors.len() as i32).to_be_bytes());
            bytes.extend((self.width as i32).to_be_bytes());
            bytes.extend(self.factors.iter().chain(&*counters).flat_map(|own| own.to_be_bytes()));
            Ok(Some(bytes))
        }))
    }

    fn heap_size(counters: &Vec<i64>) -> usize {
        counters.capacity() * size_of::<i64>()
    }
}
