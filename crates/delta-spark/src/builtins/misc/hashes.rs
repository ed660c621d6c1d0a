//! Hashes of values of any type, with the results that Spark gives.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, Int32Array, Int64Array};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit,
    IntervalYearMonthType, Time64NanosecondType, TimestampMicrosecondType,
};
use delta_error::{Error, Result};
use twox_hash::XxHash64;

use super::murmur3;
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Hashes",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["hash"],
            signatures: &["hash(expr ANY, more ANY...) -> INT"],
            doc: "Returns the Murmur3 hash of the arguments, which depends on their types. NULLs \
                  are skipped. They must not hold a map or a VARIANT.",
            examples: &[
                ("hash(1)", "-559580957"),
                ("hash(array(1, NULL, 2)) = hash(1, 2)", "true"),
            ],
            body: Body::Prepared(
                |call| check_hashable(call).map(|()| Type::Int),
                |batch| {
                    let hashes = hash_rows::<Murmur3>(batch)?.into_iter();
                    Ok(Arc::new(Int32Array::from_iter_values(hashes.map(|hash| hash as i32))))
                },
            ),
        },
        Function {
            names: &["xxhash64"],
            signatures: &["xxhash64(expr ANY, more ANY...) -> BIGINT"],
            doc: "Is like `hash`, but returns the xxHash of 64 bits.",
            examples: &[("xxhash64(1)", "-6698625589789238999"), ("xxhash64(NULL)", "42")],
            body: Body::Prepared(
                |call| check_hashable(call).map(|()| Type::BigInt),
                |batch| {
                    let hashes = hash_rows::<XxHash64>(batch)?.into_iter();
                    Ok(Arc::new(Int64Array::from_iter_values(hashes.map(u64::cast_signed))))
                },
            ),
        },
    ],
};

const SEED: u64 = 42;
/// A decimal of up to this many digits is hashed as a BIGINT.
const MAX_SHORT_PRECISION: u8 = 18;

trait Algorithm {
    fn hash(seed: u64, bytes: &[u8]) -> u64;
}

struct Murmur3;

impl Algorithm for Murmur3 {
    #[inline]
    fn hash(seed: u64, bytes: &[u8]) -> u64 {
        murmur3::hash(seed as u32, bytes).into()
    }
}

impl Algorithm for XxHash64 {
    #[inline]
    fn hash(seed: u64, bytes: &[u8]) -> u64 {
        Self::oneshot(seed, bytes)
    }
}

fn check_hashable(call: &Call) -> Result<()> {
    let is_refused = |ty: &Type| {
        matches!(ty, Type::Map(..) | Type::Variant | Type::Geometry(_) | Type::Geography(_))
    };
    if call.args.iter().any(|argument| argument.ty.contains(&is_refused)) {
        return Err(call.mismatch("values without maps, variants and geospatial values"));
    }
    Ok(())
}

/// Hashes each argument in turn, with the hash so far as the seed.
fn hash_rows<A: Algorithm>(batch: &Batch) -> Result<Vec<u64>> {
    let mut hashes = vec![SEED; batch.rows()];
    for values in batch.arrays()? {
        let hash = hasher::<A>(&values)?;
        for (row, seed) in hashes.iter_mut().enumerate() {
            *seed = hash(*seed, row);
        }
    }
    Ok(hashes)
}

/// Returns the `xxhash64` of each value.
pub(crate) fn xxhashes(values: &ArrayRef) -> Result<Int64Array> {
    let hash = hasher::<XxHash64>(values)?;
    Ok(Int64Array::from_iter_values((0..values.len()).map(|row| hash(SEED, row).cast_signed())))
}

/// Takes a seed and a row, and returns the hash of that row's value.
type Hasher<'a> = Box<dyn Fn(u64, usize) -> u64 + 'a>;

fn skipping_nulls<'a>(values: &'a ArrayRef, hash: impl Fn(u64, usize) -> u64 + 'a) -> Hasher<'a> {
    let nulls = values.nulls();
    Box::new(
        move |seed, row| {
            if nulls.is_some_and(|own| own.is_null(row)) { seed } else { hash(seed, row) }
        },
    )
}

fn fixed<A: Algorithm, T: ArrowPrimitiveType, const N: usize>(
    values: &ArrayRef,
    to_bytes: impl Fn(T::Native) -> [u8; N] + 'static,
) -> Hasher<'_> {
    let numbers = values.as_primitive::<T>();
    skipping_nulls(values, move |seed, row| A::hash(seed, &to_bytes(numbers.value(row))))
}

fn hasher<A: Algorithm>(values: &ArrayRef) -> Result<Hasher<'_>> {
    Ok(match values.data_type() {
        DataType::Null => Box::new(|seed, _| seed),
        DataType::Boolean => {
            let flags = values.as_boolean();
            skipping_nulls(values, |seed, row| {
                A::hash(seed, &i32::from(flags.value(row)).to_le_bytes())
            })
        }
        DataType::Int8 => fixed::<A, Int8Type, _>(values, |x| i32::from(x).to_le_bytes()),
        DataType::Int16 => fixed::<A, Int16Type, _>(values, |x| i32::from(x).to_le_bytes()),
        DataType::Int32 => fixed::<A, Int32Type, _>(values, i32::to_le_bytes),
        DataType::Int64 => fixed::<A, Int64Type, _>(values, i64::to_le_bytes),
        // Equal floats get equal hashes. Adding zero turns -0.0 into 0.0.
        DataType::Float32 => fixed::<A, Float32Type, _>(values, |x| {
            if x.is_nan() { f32::NAN } else { x + 0.0 }.to_le_bytes()
        }),
        DataType::Float64 => fixed::<A, Float64Type, _>(values, |x| {
            if x.is_nan() { f64::NAN } else { x + 0.0 }.to_le_bytes()
        }),
        DataType::Decimal128(..=MAX_SHORT_PRECISION, _) => {
            fixed::<A, Decimal128Type, _>(values, |x| (x as i64).to_le_bytes())
        }
        DataType::Decimal128(..) => {
            let digits = values.as_primitive::<Decimal128Type>();
            skipping_nulls(values, |seed, row| {
                // These are the fewest bytes that hold the value and its sign.
                let value = digits.value(row);
                let sign_bits = (value ^ (value >> 127)).leading_zeros() as usize;
                A::hash(seed, &value.to_be_bytes()[(sign_bits - 1) / 8..])
            })
        }
        DataType::Date32 => fixed::<A, Date32Type, _>(values, i32::to_le_bytes),
        DataType::Time64(_) => fixed::<A, Time64NanosecondType, _>(values, i64::to_le_bytes),
        DataType::Timestamp(..) => {
            fixed::<A, TimestampMicrosecondType, _>(values, i64::to_le_bytes)
        }
        DataType::Duration(_) => fixed::<A, DurationMicrosecondType, _>(values, i64::to_le_bytes),
        DataType::Interval(IntervalUnit::YearMonth) => {
            fixed::<A, IntervalYearMonthType, _>(values, i32::to_le_bytes)
        }
        DataType::Interval(_) => {
            let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
            skipping_nulls(values, |seed, row| {
                let interval = intervals.value(row);
                let seed = A::hash(seed, &(interval.nanoseconds / 1000).to_le_bytes());
                A::hash(A::hash(seed, &interval.days.to_le_bytes()), &interval.months.to_le_bytes())
            })
        }
        DataType::Utf8View => {
            let texts = values.as_string_view();
            skipping_nulls(values, |seed, row| A::hash(seed, texts.value(row).as_bytes()))
        }
        DataType::Utf8 => {
            let texts = values.as_string::<i32>();
            skipping_nulls(values, |seed, row| A::hash(seed, texts.value(row).as_bytes()))
        }
        DataType::Binary => {
            let bytes = values.as_binary::<i32>();
            skipping_nulls(values, |seed, row| A::hash(seed, bytes.value(row)))
        }
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            let offsets = lists.value_offsets();
            let element = hasher::<A>(lists.values())?;
            skipping_nulls(values, move |seed, row| {
                (offsets[row] as usize..offsets[row + 1] as usize).fold(seed, &element)
            })
        }
        // Only `approx_count_distinct` hashes maps.
        DataType::Map(..) => {
            let maps = values.as_map();
            let offsets = maps.value_offsets();
            let key = hasher::<A>(maps.keys())?;
            let value = hasher::<A>(maps.values())?;
            skipping_nulls(values, move |seed, row| {
                let entries = offsets[row] as usize..offsets[row + 1] as usize;
                entries.fold(seed, |seed, entry| value(key(seed, entry), entry))
            })
        }
        DataType::Struct(_) => {
            let fields = values.as_struct().columns().iter().map(hasher::<A>);
            let fields = fields.collect::<Result<Vec<_>>>()?;
            skipping_nulls(values, move |seed, row| {
                fields.iter().fold(seed, |seed, field| field(seed, row))
            })
        }
        other => return Err(Error::internal(format!("{other} has no hash"))),
    })
}
