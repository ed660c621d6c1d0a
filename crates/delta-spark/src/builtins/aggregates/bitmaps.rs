//! Bitmaps of 32,768 bits, which count distinct integers exactly, one bucket of them at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use delta_error::{Error, ErrorClass, Result};

use super::fold::{Aggregator, Fold, Setup};
use super::sketches::{binaries, plan_by_name};
use crate::registry::{Body, Family, Function, Kind};

pub(super) const AGGREGATES: Family = Family {
    title: "Bitmaps",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[
        Function {
            names: &["bitmap_construct_agg"],
            signatures: &["bitmap_construct_agg(position BIGINT) -> BINARY"],
            doc: "Returns a bitmap in which the bits at these positions, from 0 to 32767, are set.",
            examples: &[(
                "SELECT bitmap_count(bitmap_construct_agg(x)) FROM VALUES (7), (900), (7) t(x)",
                "2",
            )],
            body: Body::Build(|call| plan_by_name(call, AGGREGATORS)),
        },
        Function {
            names: &["bitmap_or_agg"],
            signatures: &["bitmap_or_agg(bitmap BINARY) -> BINARY"],
            doc: "Returns the bitmap of the bits that are set in any of the bitmaps.",
            examples: &[(
                "SELECT bitmap_count(bitmap_or_agg(x)) FROM VALUES (X'0C'), (X'0A') t(x)",
                "3",
            )],
            body: Body::Build(|call| plan_by_name(call, AGGREGATORS)),
        },
        Function {
            names: &["bitmap_and_agg"],
            signatures: &["bitmap_and_agg(bitmap BINARY) -> BINARY"],
            doc: "Returns the bitmap of the bits that are set in all of the bitmaps.",
            examples: &[(
                "SELECT bitmap_count(bitmap_and_agg(x)) FROM VALUES (X'0C'), (X'0A') t(x)",
                "1",
            )],
            body: Body::Build(|call| plan_by_name(call, AGGREGATORS)),
        },
    ],
};

pub(super) const SCALARS: Family = Family {
    title: "Bitmaps",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["bitmap_bucket_number"],
            signatures: &["bitmap_bucket_number(value BIGINT) -> BIGINT"],
            doc: "Returns the number of the bitmap that holds `value`. That is 1 for 1 to 32768.",
            examples: &[("bitmap_bucket_number(40000)", "2")],
            body: Body::Kernel(|batch| {
                let bucket = |value| if value > 0 { 1 + (value - 1) / BITS } else { value / BITS };
                Ok(Arc::new(batch.primitives::<Int64Type>(0)?.unary::<_, Int64Type>(bucket)))
            }),
        },
        Function {
            names: &["bitmap_bit_position"],
            signatures: &["bitmap_bit_position(value BIGINT) -> BIGINT"],
            doc: "Returns the position of `value` in the bitmap that holds it.",
            examples: &[("bitmap_bit_position(40000)", "7231")],
            body: Body::Kernel(|batch| {
                let position =
                    |value: i64| if value > 0 { (value - 1) % BITS } else { -(value % BITS) };
                Ok(Arc::new(batch.primitives::<Int64Type>(0)?.unary::<_, Int64Type>(position)))
            }),
        },
        Function {
            names: &["bitmap_count"],
            signatures: &["bitmap_count(bitmap BINARY) -> BIGINT"],
            doc: "Returns the number of bits that are set.",
            examples: &[("bitmap_count(X'0703')", "5")],
            body: Body::Kernel(|batch| {
                let ones = |bytes: &[u8]| bytes.iter().map(|own| i64::from(own.count_ones())).sum();
                let bitmaps = batch.binaries(0)?;
                let counts = bitmaps.iter().map(|bytes| -> Option<i64> { bytes.map(ones) });
                Ok(Arc::new(counts.collect::<Int64Array>()))
            }),
        },
    ],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[
    Aggregator::of::<Bitmaps>("__bitmap_construct_agg"),
    Aggregator::of::<Bitmaps>("__bitmap_or_agg"),
    INTERSECTION,
];

const INTERSECTION: Aggregator = Aggregator::of::<Bitmaps>("__bitmap_and_agg");

const BYTES: usize = 4096;
const BITS: i64 = 8 * BYTES as i64;

struct Bitmaps {
    intersects: bool,
}

enum Input {
    Positions(Int64Array),
    Bitmaps(BinaryArray),
}

impl Bitmaps {
    fn combine(&self, bitmap: &mut Option<Vec<u8>>, other: &[u8]) {
        let other = &other[..other.len().min(BYTES)];
        let Some(own) = bitmap else { return *bitmap = Some(other.to_vec()) };
        own.resize(if self.intersects { own.len() } else { own.len().max(other.len()) }, 0);
        for (own, other) in own.iter_mut().zip(other.iter().chain(std::iter::repeat(&0))) {
            *own = if self.intersects { *own & other } else { *own | other };
        }
    }
}

impl Fold for Bitmaps {
    type Input = Input;
    /// The bitmap, which may leave out zeros at its end, or `None` before the first row.
    type State = Option<Vec<u8>>;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { intersects: setup.name == INTERSECTION.name })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Input> {
        Ok(match inputs[0].as_primitive_opt::<Int64Type>() {
            Some(positions) => Input::Positions(positions.clone()),
            None => Input::Bitmaps(inputs[0].as_binary().clone()),
        })
    }

    fn add(&self, bitmap: &mut Self::State, input: &Input, row: usize) -> Result<()> {
        match input {
            Input::Bitmaps(bitmaps) => self.combine(bitmap, bitmaps.value(row)),
            Input::Positions(positions) => {
                let position = positions.value(row);
                if !(0..BITS).contains(&position) {
                    let message = format!(
                        "a bitmap has no position {position}. Use bitmap_bit_position to get one"
                    );
                    return Err(Error::new(ErrorClass::InvalidBitmapPosition, message));
                }
                let (bytes, index) = (bitmap.get_or_insert_default(), position as usize / 8);
                bytes.resize(bytes.len().max(index + 1), 0);
                bytes[index] |= 1 << (position % 8);
            }
        }
        Ok(())
    }

    fn write(&self, bitmap: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(bitmap) = bitmap {
            bytes.extend_from_slice(bitmap);
            // This tells an empty bitmap from none.
            bytes.push(0);
        }
        Ok(())
    }

    fn merge(&self, bitmap: &mut Self::State, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.combine(bitmap, bytes);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        binaries(states.iter().map(|bitmap| {
            let rest = if bitmap.is_none() && self.intersects { u8::MAX } else { 0 };
            let mut bytes = bitmap.clone().unwrap_or_default();
            bytes.resize(BYTES, rest);
            Ok(Some(bytes))
        }))
    }

    fn heap_size(bitmap: &Self::State) -> usize {
        bitmap.as_ref().map_or(0, Vec::capacity)
    }
}
