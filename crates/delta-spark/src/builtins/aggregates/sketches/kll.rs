//! The KLL sketches of Apache DataSketches, which estimate quantiles and ranks.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, Int64Array, PrimitiveArray,
};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datasketches::common::SearchCriteria::Inclusive;
use datasketches::kll::{KllFloat, KllSketch, KllValue, SortedView};
use delta_error::{Error, ErrorClass, Result};

use super::super::fold::{Aggregator, Fold, Setup};
use super::super::rows::lists;
use super::kll_summary::summaries;
use super::{binaries, checked_size, constant_size, plan_by_name, unexpected};
use crate::expression::{Batch, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

/// Defines the functions for each type of value.
macro_rules! families {
    ($($name:literal, $sql:literal, $arrow:ty, $ty:expr, $seven:literal;)*) => {
        pub(crate) const AGGREGATES: Family = Family {
            title: "Sketches",
            kind: Kind::Aggregate,
            kernels: &[],
            functions: &[$(
                Function {
                    names: &[concat!("kll_sketch_agg_", $name)],
                    signatures: &[concat!(
                        "kll_sketch_agg_", $name, "(expr NUMERIC, k INT = 200) -> BINARY"
                    )],
                    doc: concat!(
                        "Returns a KLL sketch of ", $sql, " values. A greater `k`, from 8 to \
                         65535, makes it larger and more accurate."
                    ),
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_n_", $name, "(kll_sketch_agg_", $name, "(",
                            $name, "(x))) FROM VALUES (7), (9) t(x)"
                        ),
                        "2",
                    )],
                    body: Body::Build(|call| sketch_agg(call, $ty)),
                },
                Function {
                    names: &[concat!("kll_merge_agg_", $name)],
                    signatures: &[
                        concat!("kll_merge_agg_", $name, "(sketch BINARY) -> BINARY"),
                        concat!("kll_merge_agg_", $name, "(sketch BINARY, k INT) -> BINARY"),
                    ],
                    doc: concat!(
                        "Merges KLL sketches of ", $sql, " values. Without `k`, the result has \
                         that of the first."
                    ),
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_n_", $name, "(kll_merge_agg_", $name,
                            "(s)) FROM (SELECT kll_sketch_agg_", $name, "(", $name, "(7)) AS s)"
                        ),
                        "1",
                    )],
                    body: Body::Build(with_size),
                },
            )*],
        };

        pub(crate) const SCALARS: Family = Family {
            title: "Sketches",
            kind: Kind::Scalar,
            kernels: &[],
            functions: &[$(
                Function {
                    names: &[concat!("kll_sketch_get_n_", $name)],
                    signatures: &[concat!("kll_sketch_get_n_", $name, "(sketch BINARY) -> BIGINT")],
                    doc: "Returns the number of values that went into a KLL sketch.",
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_n_", $name, "(kll_sketch_agg_", $name, "(",
                            $name, "(7)))"
                        ),
                        "1",
                    )],
                    body: Body::Kernel(count::<$arrow>),
                },
                Function {
                    names: &[concat!("kll_sketch_to_string_", $name)],
                    signatures: &[concat!(
                        "kll_sketch_to_string_", $name, "(sketch BINARY) -> STRING"
                    )],
                    doc: "Describes a KLL sketch in several lines: its accuracy, its size, and \
                          its least and greatest value.",
                    examples: &[(
                        concat!(
                            "SELECT regexp_extract(kll_sketch_to_string_", $name,
                            "(kll_sketch_agg_", $name, "(", $name, "(7))), 'Max Item *: (.*)')"
                        ),
                        $seven,
                    )],
                    body: Body::Kernel(|batch| summaries::<$arrow>(batch, &$ty)),
                },
                Function {
                    names: &[concat!("kll_sketch_merge_", $name)],
                    signatures: &[concat!(
                        "kll_sketch_merge_", $name, "(left BINARY, right BINARY) -> BINARY"
                    )],
                    doc: "Merges two KLL sketches.",
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_n_", $name, "(kll_sketch_merge_", $name,
                            "(s, s)) FROM (SELECT kll_sketch_agg_", $name, "(", $name, "(7)) AS s)"
                        ),
                        "2",
                    )],
                    body: Body::Kernel(merge::<$arrow>),
                },
                Function {
                    names: &[concat!("kll_sketch_get_quantile_", $name)],
                    signatures: &[concat!(
                        "kll_sketch_get_quantile_", $name,
                        "(sketch BINARY, rank DOUBLE|ARRAY<DOUBLE>)"
                    )],
                    doc: "Estimates the least value by which the share `rank` of a KLL sketch's \
                          values have been passed. An array of ranks gives an array.",
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_quantile_", $name, "(kll_sketch_agg_", $name,
                            "(", $name, "(x)), 0.5) FROM VALUES (7), (9) t(x)"
                        ),
                        $seven,
                    )],
                    body: Body::Prepared(|call| Ok(one_for_each(call, $ty)), quantile::<$arrow>),
                },
                Function {
                    names: &[concat!("kll_sketch_get_rank_", $name)],
                    signatures: &[concat!(
                        "kll_sketch_get_rank_", $name, "(sketch BINARY, quantile ", $sql,
                        "|ARRAY<", $sql, ">)"
                    )],
                    doc: "Estimates the share of a KLL sketch's values that are at most \
                          `quantile`. An array of values gives an array.",
                    examples: &[(
                        concat!(
                            "SELECT kll_sketch_get_rank_", $name, "(kll_sketch_agg_", $name, "(",
                            $name, "(x)), 8) FROM VALUES (7), (9) t(x)"
                        ),
                        "0.5",
                    )],
                    body: Body::Prepared(
                        |call| Ok(one_for_each(call, Type::Double)),
                        rank::<$arrow>,
                    ),
                },
            )*],
        };

        pub(crate) const AGGREGATORS: &[Aggregator] = &[$(
            Aggregator::of::<Kll<$arrow>>(concat!("__kll_sketch_agg_", $name)),
            Aggregator::of::<Kll<$arrow>>(concat!("__kll_merge_agg_", $name)),
        )*];
    };
}

families! {
    "bigint", "BIGINT", Int64Type, Type::BigInt, "7";
    "float", "FLOAT", Float32Type, Type::Float, "7.0";
    "double", "DOUBLE", Float64Type, Type::Double, "7.0";
}

const DEFAULT_SIZE: u16 = 200;

/// A type of which there are sketches.
pub(super) trait Sketched: ArrowPrimitiveType + Send + Sync {
    type Item: KllValue + Ord + Send + Sync;

    /// Returns `None` for NaN, which a sketch leaves out.
    fn item(value: Self::Native) -> Option<Self::Item>;

    fn value(item: Self::Item) -> Self::Native;
}

impl Sketched for Int64Type {
    type Item = i64;

    fn item(value: i64) -> Option<i64> {
        Some(value)
    }

    fn value(item: i64) -> i64 {
        item
    }
}

impl Sketched for Float32Type {
    type Item = KllFloat<f32>;

    fn item(value: f32) -> Option<Self::Item> {
        Self::Item::new(value).ok()
    }

    fn value(item: Self::Item) -> f32 {
        *item
    }
}

impl Sketched for Float64Type {
    type Item = KllFloat<f64>;

    fn item(value: f64) -> Option<Self::Item> {
        Self::Item::new(value).ok()
    }

    fn value(item: Self::Item) -> f64 {
        *item
    }
}

fn sketch_agg(mut call: Call, ty: Type) -> Result<Typed> {
    let given = &call.args[0].ty;
    let widens = if ty == Type::BigInt { given.is_integral() } else { *given == Type::Float };
    if *given != ty && !widens {
        return Err(call.mismatch(&format!("values that a {ty} holds exactly")));
    }
    call.cast(0, &ty)?;
    with_size(call)
}

fn with_size(mut call: Call) -> Result<Typed> {
    if call.args.len() > 1 {
        let size = constant_size(&mut call, 1)?;
        checked_size(size, 8..=u16::MAX.into(), "`k`", ErrorClass::DatatypeMismatch)?;
    }
    plan_by_name(call, AGGREGATORS)
}

/// Returns the type of a result that has a value of the type `ty` for each in the second argument.
fn one_for_each(call: &Call, ty: Type) -> Type {
    if call.args[1].ty.is_nested() { Type::array(ty) } else { ty }
}

pub(super) fn parse<T: Sketched>(bytes: &[u8]) -> Result<KllSketch<T::Item>> {
    KllSketch::deserialize(bytes).map_err(|_| {
        let message = "the value is not a KLL sketch of the type that the function's name says";
        Error::new(ErrorClass::KllInvalidInputSketchBuffer, message)
    })
}

fn count<T: Sketched>(batch: &Batch) -> Result<ArrayRef> {
    let count = |bytes| Ok(parse::<T>(bytes)?.total_weight().cast_signed());
    let sketches = batch.binaries(0)?;
    let counts = sketches.iter().map(|bytes| bytes.map(count).transpose());
    Ok(Arc::new(counts.collect::<Result<Int64Array>>()?))
}

fn merge<T: Sketched>(batch: &Batch) -> Result<ArrayRef> {
    let (lefts, rights) = (batch.binaries(0)?, batch.binaries(1)?);
    binaries(lefts.iter().zip(&rights).map(|pair| {
        let (Some(left), Some(right)) = pair else { return Ok(None) };
        let mut sketch = parse::<T>(left)?;
        sketch.merge(&parse::<T>(right)?);
        Ok(Some(sketch.serialize()))
    }))
}

fn quantile<T: Sketched>(batch: &Batch) -> Result<ArrayRef> {
    ask::<T, Float64Type, T>(batch, |sketch, rank| {
        let quantile = sketch.quantile(rank, Inclusive).map_err(|_| {
            let message = format!("a rank must be from 0 to 1, and is {rank}");
            Error::new(ErrorClass::KllSketchInvalidQuantileRange, message)
        });
        Ok(quantile?.map(T::value))
    })
}

fn rank<T: Sketched>(batch: &Batch) -> Result<ArrayRef> {
    ask::<T, T, Float64Type>(batch, |sketch, value| {
        // No value is found to be at most NaN.
        Ok(T::item(value).map_or(Some(0.0), |item| sketch.rank(&item, Inclusive)))
    })
}

/// Asks each row's sketch about the second argument, or about each of its elements.
fn ask<T: Sketched, Q: ArrowPrimitiveType, A: ArrowPrimitiveType>(
    batch: &Batch,
    answer: impl Fn(&SortedView<T::Item>, Q::Native) -> Result<Option<A::Native>>,
) -> Result<ArrayRef> {
    let questions = batch.array(1)?;
    let arrays = questions.as_list_opt::<i32>();
    let mut answers = Vec::new();
    let mut lengths = Vec::new();
    for (row, bytes) in batch.binaries(0)?.iter().enumerate() {
        let Some(bytes) = bytes.filter(|_| questions.is_valid(row)) else {
            answers.extend(arrays.is_none().then_some(None));
            lengths.push(None);
            continue;
        };
        let sketch = parse::<T>(bytes)?.sorted_view();
        if sketch.is_empty() {
            let message = format!("`{}` needs a sketch of at least one value", batch.name());
            return Err(Error::new(ErrorClass::KllInvalidInputSketchBuffer, message));
        }
        let own = arrays.map_or_else(|| questions.slice(row, 1), |arrays| arrays.value(row));
        for question in own.as_primitive::<Q>() {
            answers.push(question.map_or(Ok(None), |question| answer(&sketch, question))?);
        }
        lengths.push(Some(own.len()));
    }
    let answers = Arc::new(answers.into_iter().collect::<PrimitiveArray<A>>());
    if arrays.is_some() { lists(answers, &lengths) } else { Ok(answers) }
}

struct Kll<T> {
    /// `None` to take the size of the first sketch.
    size: Option<u16>,
    values: PhantomData<T>,
}

enum Input<T: Sketched> {
    Values(PrimitiveArray<T>),
    Sketches(BinaryArray),
}

impl<T: Sketched> Kll<T> {
    fn started<'a>(
        &self,
        sketch: &'a mut Option<KllSketch<T::Item>>,
        default_size: u16,
    ) -> Result<&'a mut KllSketch<T::Item>> {
        Ok(match sketch {
            Some(sketch) => sketch,
            none => {
                none.insert(KllSketch::new(self.size.unwrap_or(default_size)).map_err(unexpected)?)
            }
        })
    }

    fn absorb(&self, sketch: &mut Option<KllSketch<T::Item>>, bytes: &[u8]) -> Result<()> {
        let other = parse::<T>(bytes)?;
        self.started(sketch, other.k())?.merge(&other);
        Ok(())
    }
}

impl<T: Sketched> Fold for Kll<T> {
    type Input = Input<T>;
    type State = Option<KllSketch<T::Item>>;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        let size = setup.constant::<i32>(0).ok().map(|size| size as u16);
        Ok(Self { size, values: PhantomData })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Input<T>> {
        Ok(match inputs[0].as_primitive_opt() {
            Some(values) => Input::Values(values.clone()),
            None => Input::Sketches(inputs[0].as_binary().clone()),
        })
    }

    fn add(&self, sketch: &mut Self::State, input: &Input<T>, row: usize) -> Result<()> {
        match input {
            Input::Sketches(sketches) => self.absorb(sketch, sketches.value(row))?,
            Input::Values(values) => {
                if let Some(item) = T::item(values.value(row)) {
                    self.started(sketch, DEFAULT_SIZE)?.update(item);
                }
            }
        }
        Ok(())
    }

    fn write(&self, sketch: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(sketch.iter().flat_map(KllSketch::serialize));
        Ok(())
    }

    fn merge(&self, sketch: &mut Self::State, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.absorb(sketch, bytes) }
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        let empty = self.started(&mut None, DEFAULT_SIZE)?.serialize();
        let bytes =
            |own: &Self::State| own.as_ref().map_or_else(|| empty.clone(), KllSketch::serialize);
        binaries(states.iter().map(|sketch| Ok(Some(bytes(sketch)))))
    }

    fn heap_size(sketch: &Self::State) -> usize {
        sketch.as_ref().map_or(0, KllSketch::estimated_size)
    }
}
