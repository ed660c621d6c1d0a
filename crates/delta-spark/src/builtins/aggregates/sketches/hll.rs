//! The HyperLogLog sketches of Apache DataSketches, which estimate numbers of distinct values.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array};
use arrow::datatypes::DataType;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use delta_error::{Error, ErrorClass, Result};

use super::super::fold::{Aggregator, Fold, Setup};
use super::super::picks::flag;
use super::{binaries, checked_size, constant_size, hashed_bytes, plan_by_name, unexpected};
use crate::expression::{Batch, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(crate) const AGGREGATES: Family = Family {
    title: "Sketches",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[
        Function {
            names: &["hll_sketch_agg"],
            signatures: &["hll_sketch_agg(expr ANY, lgConfigK INT = 12) -> BINARY"],
            doc: "Returns a HyperLogLog sketch of INT, BIGINT, STRING or BINARY values. It has 2 \
                  to the power of `lgConfigK`, from 4 to 21, buckets.",
            examples: &[(
                "SELECT hll_sketch_estimate(hll_sketch_agg(x)) FROM VALUES (7), (9), (7) t(x)",
                "2",
            )],
            body: Body::Build(sketch_agg),
        },
        Function {
            names: &["hll_union_agg"],
            signatures: &[
                "hll_union_agg(sketch BINARY, allowDifferentLgConfigK BOOLEAN = false) -> BINARY",
            ],
            doc: "Merges HyperLogLog sketches. They must have the same `lgConfigK`, unless \
                  `allowDifferentLgConfigK`.",
            examples: &[(
                "SELECT hll_sketch_estimate(hll_union_agg(s)) \
                 FROM (SELECT hll_sketch_agg(x) AS s FROM VALUES (7), (9) t(x) GROUP BY x)",
                "2",
            )],
            body: Body::Build(|mut call| {
                flag(&mut call, 1)?;
                plan_by_name(call, AGGREGATORS)
            }),
        },
    ],
};

pub(crate) const SCALARS: Family = Family {
    title: "Sketches",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["hll_sketch_estimate"],
            signatures: &["hll_sketch_estimate(sketch BINARY) -> BIGINT"],
            doc: "Estimates the number of distinct values in a HyperLogLog sketch.",
            examples: &[("SELECT hll_sketch_estimate(hll_sketch_agg('p'))", "1")],
            body: Body::Kernel(|batch| {
                let estimate = |bytes| Ok(parse(bytes)?.estimate().round() as i64);
                let sketches = batch.binaries(0)?;
                let estimates = sketches.iter().map(|bytes| bytes.map(estimate).transpose());
                Ok(Arc::new(estimates.collect::<Result<Int64Array>>()?))
            }),
        },
        Function {
            names: &["hll_union"],
            signatures: &["hll_union(first BINARY, second BINARY, \
                           allowDifferentLgConfigK BOOLEAN = false) -> BINARY"],
            doc: "Merges two HyperLogLog sketches, as `hll_union_agg` does.",
            examples: &[(
                "SELECT hll_sketch_estimate(hll_union(hll_sketch_agg(7), hll_sketch_agg(9)))",
                "2",
            )],
            body: Body::Kernel(union),
        },
    ],
};

pub(crate) const AGGREGATORS: &[Aggregator] = &[SKETCH, Aggregator::of::<Hll>("__hll_union_agg")];

const SKETCH: Aggregator = Aggregator::of::<Hll>("__hll_sketch_agg");

const DEFAULT_LG_K: u8 = 12;

fn sketch_agg(mut call: Call) -> Result<Typed> {
    // A cast would change what is hashed.
    if !matches!(call.args[0].ty, Type::Int | Type::BigInt | Type::String | Type::Binary) {
        return Err(call.mismatch("INT, BIGINT, STRING or BINARY values"));
    }
    checked_size(constant_size(&mut call, 1)?, 4..=21, "`lgConfigK`", ErrorClass::HllInvalidLgK)?;
    plan_by_name(call, AGGREGATORS)
}

fn parse(bytes: &[u8]) -> Result<HllSketch> {
    HllSketch::deserialize(bytes).map_err(|_| {
        let message = "the value is not a HyperLogLog sketch. Use hll_sketch_agg to make one";
        Error::new(ErrorClass::HllInvalidInputSketchBuffer, message)
    })
}

/// Writes a sketch in the updatable form, as Spark does. The crate has only the compact form, which
/// differs while a sketch still lists its values' coupons: it leaves out the empty slots.
fn updatable(union: &HllUnion) -> Vec<u8> {
    const COMPACT_FLAG: u8 = 8;
    const KEY_MASK: usize = (1 << 26) - 1;
    let mut bytes = union.serialize(HllType::Hll8);
    bytes[5] &= !COMPACT_FLAG;
    let slot_bits = bytes[4];
    match bytes[7] & 3 {
        0 => bytes.resize(8 + (size_of::<u32>() << slot_bits), 0),
        1 => {
            let mut slots = vec![[0; 4]; 1 << slot_bits];
            for coupon in bytes.split_off(12).as_chunks::<4>().0 {
                let key = u32::from_le_bytes(*coupon) as usize & KEY_MASK;
                let stride = (key >> slot_bits) | 1;
                let count = slots.len();
                let mut probes = (0..count).map(|step| (key + step * stride) % count);
                if let Some(free) = probes.find(|slot| slots[*slot] == [0; 4]) {
                    slots[free] = *coupon;
                }
            }
            bytes.extend(slots.as_flattened());
        }
        _ => {}
    }
    bytes
}

/// Adds `sketch` to `union`, which takes the size of the first sketch.
fn unite(union: &mut Option<HllUnion>, sketch: &HllSketch, may_differ: bool) -> Result<()> {
    let size = sketch.lg_config_k();
    let union = match union {
        Some(union) => union,
        none => none.insert(HllUnion::new(size).map_err(unexpected)?),
    };
    if !may_differ && union.lg_config_k() != size {
        let message = format!(
            "the sketches have different values of `lgConfigK`: {} and {size}. To merge them \
             anyway, pass true as the last argument",
            union.lg_config_k()
        );
        return Err(Error::new(ErrorClass::HllUnionDifferentLgK, message));
    }
    union.update(sketch);
    Ok(())
}

fn union(batch: &Batch) -> Result<ArrayRef> {
    let (firsts, seconds, flags) = (batch.binaries(0)?, batch.binaries(1)?, batch.booleans(2)?);
    binaries(firsts.iter().zip(&seconds).zip(&flags).map(|row| {
        let ((Some(first), Some(second)), Some(may_differ)) = row else { return Ok(None) };
        let sketches = [parse(first)?, parse(second)?];
        let size = sketches[0].lg_config_k().min(sketches[1].lg_config_k());
        let mut union = Some(HllUnion::new(size).map_err(unexpected)?);
        sketches.iter().try_for_each(|sketch| unite(&mut union, sketch, may_differ))?;
        Ok(union.as_ref().map(updatable))
    }))
}

struct Hll {
    /// The size of a sketch of values, or `None` if the inputs are sketches.
    size: Option<u8>,
    may_differ: bool,
}

impl Hll {
    fn empty(&self) -> Result<HllUnion> {
        HllUnion::new(self.size.unwrap_or(DEFAULT_LG_K)).map_err(unexpected)
    }
}

impl Fold for Hll {
    type Input = BinaryArray;
    type State = Option<HllUnion>;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(if setup.name == SKETCH.name {
            Self { size: Some(setup.constant::<i32>(0)? as u8), may_differ: false }
        } else {
            Self { size: None, may_differ: setup.constant(0)? }
        })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<BinaryArray> {
        hashed_bytes(&inputs[0])
    }

    fn add(&self, union: &mut Self::State, values: &BinaryArray, row: usize) -> Result<()> {
        let value = values.value(row);
        if self.size.is_none() {
            return unite(union, &parse(value)?, self.may_differ);
        }
        let union = match union {
            Some(union) => union,
            none => none.insert(self.empty()?),
        };
        if !value.is_empty() {
            union.update_value(raw_bytes::from_slice(value));
        }
        Ok(())
    }

    fn write(&self, union: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(union.iter().flat_map(|union| union.serialize(HllType::Hll8)));
        Ok(())
    }

    fn merge(&self, union: &mut Self::State, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { unite(union, &parse(bytes)?, self.may_differ) }
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        let empty = self.empty()?;
        let unions = states.iter().map(|union| union.as_ref().unwrap_or(&empty));
        binaries(unions.map(|union| Ok(Some(updatable(union)))))
    }

    fn heap_size(union: &Self::State) -> usize {
        union.as_ref().map_or(0, HllUnion::estimated_size)
    }
}
