//! The theta sketches of Apache DataSketches, which estimate the sizes of sets, and of their
//! unions, intersections and differences.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array};
use arrow::datatypes::{DataType, Int32Type};
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{
    CompactThetaSketch, ThetaANotB, ThetaIntersection, ThetaSketch, ThetaSketchBuilder, ThetaUnion,
    ThetaUnionBuilder,
};
use delta_error::{Error, ErrorClass, Result};

use super::super::fold::{Aggregator, Fold, Setup};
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
            names: &["theta_sketch_agg"],
            signatures: &["theta_sketch_agg(expr ANY, lgNomEntries INT = 12) -> BINARY"],
            doc: "Returns a theta sketch of INT, BIGINT, FLOAT, DOUBLE, STRING or BINARY values, \
                  or of arrays of INT or BIGINT. It is exact for up to 2 to the power of \
                  `lgNomEntries`, from 4 to 26, distinct values.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_sketch_agg(x)) FROM VALUES (7), (9), (7) t(x)",
                "2",
            )],
            body: Body::Build(sketch_agg),
        },
        Function {
            names: &["theta_union_agg"],
            signatures: &["theta_union_agg(sketch BINARY, lgNomEntries INT = 12) -> BINARY"],
            doc: "Returns the theta sketch of the values that are in any of the sketches.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_union_agg(s)) \
                 FROM (SELECT theta_sketch_agg(x) AS s FROM VALUES (7), (9) t(x) GROUP BY x)",
                "2",
            )],
            body: Body::Build(with_size),
        },
        Function {
            names: &["theta_intersection_agg"],
            signatures: &["theta_intersection_agg(sketch BINARY) -> BINARY"],
            doc: "Returns the theta sketch of the values that are in all of the sketches. It is an \
                  error if there are no sketches.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_intersection_agg(s)) \
                 FROM (SELECT theta_sketch_agg(x) AS s FROM VALUES (7), (9) t(x) GROUP BY x)",
                "0",
            )],
            body: Body::Build(|call| plan_by_name(call, AGGREGATORS)),
        },
    ],
};

pub(crate) const SCALARS: Family = Family {
    title: "Sketches",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["theta_sketch_estimate"],
            signatures: &["theta_sketch_estimate(sketch BINARY) -> BIGINT"],
            doc: "Estimates the number of distinct values in a theta sketch.",
            examples: &[("SELECT theta_sketch_estimate(theta_sketch_agg('p'))", "1")],
            body: Body::Kernel(|batch| {
                let estimate = |bytes| Ok(parse(bytes)?.estimate().round() as i64);
                let sketches = batch.binaries(0)?;
                let estimates = sketches.iter().map(|bytes| bytes.map(estimate).transpose());
                Ok(Arc::new(estimates.collect::<Result<Int64Array>>()?))
            }),
        },
        Function {
            names: &["theta_union"],
            signatures: &[
                "theta_union(first BINARY, second BINARY, lgNomEntries INT = 12) -> BINARY",
            ],
            doc: "Returns the theta sketch of the values that are in either sketch.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_union(theta_sketch_agg(7), \
                 theta_sketch_agg(9)))",
                "2",
            )],
            body: Body::Kernel(|batch| {
                let sizes = batch.primitives::<Int32Type>(2)?;
                let sizes: Vec<_> = sizes.iter().collect();
                of_two(batch, |row, sketches| {
                    let Some(size) = sizes[row] else { return Ok(None) };
                    let mut union = new_union(checked(Some(size))?)?;
                    sketches.iter().try_for_each(|own| union.update(own)).map_err(invalid)?;
                    Ok(Some(union.to_sketch(true)))
                })
            }),
        },
        Function {
            names: &["theta_intersection"],
            signatures: &["theta_intersection(first BINARY, second BINARY) -> BINARY"],
            doc: "Returns the theta sketch of the values that are in both sketches.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_intersection(theta_sketch_agg(x), \
                 theta_sketch_agg(x + 1))) FROM VALUES (7), (8) t(x)",
                "1",
            )],
            body: Body::Kernel(|batch| {
                of_two(batch, |_, sketches| {
                    let mut common = ThetaIntersection::default();
                    sketches.iter().try_for_each(|own| common.update(own)).map_err(invalid)?;
                    Ok(common.to_sketch(true))
                })
            }),
        },
        Function {
            names: &["theta_difference"],
            signatures: &["theta_difference(first BINARY, second BINARY) -> BINARY"],
            doc: "Returns the theta sketch of the values that are in `first` and not in `second`.",
            examples: &[(
                "SELECT theta_sketch_estimate(theta_difference(theta_sketch_agg(x), \
                 theta_sketch_agg(7))) FROM VALUES (7), (8), (9) t(x)",
                "2",
            )],
            body: Body::Kernel(|batch| {
                of_two(batch, |_, [first, second]| {
                    ThetaANotB::default().compute(first, second, true).map(Some).map_err(invalid)
                })
            }),
        },
    ],
};

pub(crate) const AGGREGATORS: &[Aggregator] = &[
    SKETCH,
    Aggregator::of::<Union>("__theta_union_agg"),
    Aggregator::of::<Intersection>("__theta_intersection_agg"),
];

const SKETCH: Aggregator = Aggregator::of::<Union>("__theta_sketch_agg");

fn sketch_agg(call: Call) -> Result<Typed> {
    // A cast would change what is hashed.
    let is_hashed = match &call.args[0].ty {
        Type::Array(element) => matches!(**element, Type::Int | Type::BigInt),
        ty => {
            ty.is_floating() || matches!(ty, Type::Int | Type::BigInt | Type::String | Type::Binary)
        }
    };
    if !is_hashed {
        return Err(call.mismatch("INT, BIGINT, FLOAT, DOUBLE, STRING, BINARY or integer arrays"));
    }
    with_size(call)
}

fn with_size(mut call: Call) -> Result<Typed> {
    checked(constant_size(&mut call, 1)?)?;
    plan_by_name(call, AGGREGATORS)
}

fn checked(size: Option<i32>) -> Result<u8> {
    let size = checked_size(size, 4..=26, "`lgNomEntries`", ErrorClass::ThetaInvalidLgNomEntries)?;
    // The library has no smaller sketch.
    Ok(size.max(5) as u8)
}

fn new_union(size: u8) -> Result<ThetaUnion> {
    ThetaUnionBuilder::default().lg_k(size).build().map_err(unexpected)
}

fn invalid(_: datasketches::error::Error) -> Error {
    let message = "the value is not a theta sketch. Use theta_sketch_agg to make one";
    Error::new(ErrorClass::ThetaInvalidInputSketchBuffer, message)
}

fn parse(bytes: &[u8]) -> Result<CompactThetaSketch> {
    CompactThetaSketch::deserialize(bytes).map_err(invalid)
}

/// Sets the flag by which Java's library marks a sketch of one value, and which the crate omits.
fn flagged(mut bytes: Vec<u8>) -> Vec<u8> {
    const SINGLE_ITEM_FLAG: u8 = 32;
    // Such a sketch has a preamble of one word, in version 3, and then the hash.
    if bytes.len() == 16 && bytes.starts_with(&[1, 3]) {
        bytes[5] |= SINGLE_ITEM_FLAG;
    }
    bytes
}

fn of_two(
    batch: &Batch,
    combine: impl Fn(usize, &[CompactThetaSketch; 2]) -> Result<Option<CompactThetaSketch>>,
) -> Result<ArrayRef> {
    let (firsts, seconds) = (batch.binaries(0)?, batch.binaries(1)?);
    binaries(firsts.iter().zip(&seconds).enumerate().map(|(row, pair)| {
        let (Some(first), Some(second)) = pair else { return Ok(None) };
        let result = combine(row, &[parse(first)?, parse(second)?])?;
        Ok(result.map(|sketch| flagged(sketch.serialize_compressed())))
    }))
}

struct Union {
    size: u8,
    takes_values: bool,
}

/// The library keeps the values of rows apart from whole sketches.
#[derive(Default)]
struct Parts {
    values: Option<Box<ThetaSketch>>,
    sketches: Option<Box<ThetaUnion>>,
}

impl Union {
    fn sketches<'a>(&self, parts: &'a mut Parts) -> Result<&'a mut ThetaUnion> {
        Ok(match &mut parts.sketches {
            Some(union) => union,
            none => none.insert(Box::new(new_union(self.size)?)),
        })
    }

    fn serialize(&self, parts: &mut Parts) -> Result<Vec<u8>> {
        let values = parts.values.take();
        let union = self.sketches(parts)?;
        values.iter().try_for_each(|values| union.update(&**values)).map_err(unexpected)?;
        Ok(flagged(union.serialize_compressed()))
    }
}

impl Fold for Union {
    type Input = BinaryArray;
    type State = Parts;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { size: checked(setup.constant(0).ok())?, takes_values: setup.name == SKETCH.name })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<BinaryArray> {
        hashed_bytes(&inputs[0])
    }

    fn add(&self, parts: &mut Parts, values: &BinaryArray, row: usize) -> Result<()> {
        let value = values.value(row);
        if !self.takes_values {
            return self.merge(parts, value);
        }
        let sketch = match &mut parts.values {
            Some(sketch) => sketch,
            none => {
                let sketch = ThetaSketchBuilder::default().lg_k(self.size).build();
                none.insert(Box::new(sketch.map_err(unexpected)?))
            }
        };
        if !value.is_empty() {
            sketch.update(raw_bytes::from_slice(value));
        }
        Ok(())
    }

    fn write(&self, parts: &mut Parts, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(self.serialize(parts)?);
        Ok(())
    }

    fn merge(&self, parts: &mut Parts, bytes: &[u8]) -> Result<()> {
        self.sketches(parts)?.update(&parse(bytes)?).map_err(invalid)
    }

    fn finish(&self, states: &mut [Parts]) -> Result<ArrayRef> {
        binaries(states.iter_mut().map(|parts| self.serialize(parts).map(Some)))
    }

    fn heap_size(parts: &Parts) -> usize {
        parts.values.as_ref().map_or(0, |sketch| sketch.estimated_size())
            + parts.sketches.as_ref().map_or(0, |union| union.estimated_size())
    }
}

struct Intersection;

impl Fold for Intersection {
    type Input = BinaryArray;
    type State = ThetaIntersection;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(_: &Setup) -> Result<Self> {
        Ok(Self)
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<BinaryArray> {
        hashed_bytes(&inputs[0])
    }

    fn add(&self, common: &mut Self::State, sketches: &BinaryArray, row: usize) -> Result<()> {
        common.update(&parse(sketches.value(row))?).map_err(invalid)
    }

    fn write(&self, common: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(common.to_sketch(true).iter().flat_map(CompactThetaSketch::serialize));
        Ok(())
    }

    fn merge(&self, common: &mut Self::State, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { common.update(&parse(bytes)?).map_err(invalid) }
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        binaries(states.iter().map(|common| match common.to_sketch(true) {
            Some(sketch) => Ok(Some(flagged(sketch.serialize_compressed()))),
            None => Err(Error::new(
                ErrorClass::ThetaInvalidInputSketchBuffer,
                "`theta_intersection_agg` needs at least one sketch",
            )),
        }))
    }

    fn heap_size(common: &Self::State) -> usize {
        common.estimated_size()
    }
}
