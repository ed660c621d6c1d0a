//! The most frequent values, from the frequent-items sketch of Apache DataSketches.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, Int64Array, StringArray, StringViewArray, StructArray,
    make_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Int32Type};
use datasketches::frequencies::{ErrorType, FrequentItemsSketch};
use delta_error::{Error, ErrorClass, Result};

use super::super::fold::{Aggregator, Fold, Setup};
use super::super::java::hash_codes;
use super::super::rows::lists;
use super::{binaries, checked_size, constant_size, unexpected};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(crate) const AGGREGATES: Family = Family {
    title: "Sketches",
    kind: Kind::Aggregate,
    kernels: &[ESTIMATE, STATE, SKETCH_OF],
    functions: &[
        Function {
            names: &["approx_top_k"],
            signatures: &["approx_top_k(expr ANY, k INT = 5, maxItemsTracked INT = 10000)"],
            doc: "Returns the `k` most frequent values, NULL included, each as a struct of `item` \
                  and `count`. The counts are exact for up to `maxItemsTracked` distinct values.",
            examples: &[(
                "SELECT approx_top_k(x, 2) FROM VALUES ('p'), ('q'), ('q') t(x)",
                "[{q, 2}, {p, 1}]",
            )],
            body: Body::Build(approx_top_k),
        },
        Function {
            names: &["approx_top_k_accumulate"],
            signatures: &["approx_top_k_accumulate(expr ANY, maxItemsTracked INT = 10000)"],
            doc: "Returns the state of `approx_top_k`, for `approx_top_k_combine` and \
                  `approx_top_k_estimate`. Spark cannot read this state, nor the other way round.",
            examples: &[(
                "SELECT approx_top_k_accumulate(x, 50).maxItemsTracked FROM VALUES (7) t(x)",
                "50",
            )],
            body: Body::Build(|mut call| {
                let ty = call.args[0].ty.clone();
                Ok(call.cx.kernel(STATE, [accumulate(&mut call, 1)?], state_of(ty)))
            }),
        },
        Function {
            names: &["approx_top_k_combine"],
            signatures: &[
                "approx_top_k_combine(state STRUCT)",
                "approx_top_k_combine(state STRUCT, maxItemsTracked INT)",
            ],
            doc: "Merges states from `approx_top_k_accumulate`. Without `maxItemsTracked`, all of \
                  them must have the same.",
            examples: &[(
                "SELECT approx_top_k_estimate(approx_top_k_combine(s)) FROM (SELECT \
                 approx_top_k_accumulate(7) AS s FROM VALUES (1), (2) t(x) GROUP BY x)",
                "[{7, 2}]",
            )],
            body: Body::Build(combine),
        },
    ],
};

pub(crate) const SCALARS: Family = Family {
    title: "Sketches",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["approx_top_k_estimate"],
        signatures: &["approx_top_k_estimate(state STRUCT, k INT = 5)"],
        doc: "Returns the result of `approx_top_k` from its state.",
        examples: &[("SELECT approx_top_k_estimate(approx_top_k_accumulate(7), 1)", "[{7, 1}]")],
        body: Body::Build(|mut call| {
            let ty = item_type(&call)?;
            positive(&mut call, 1, "`k`")?;
            let [state, count] = call.take()?;
            let sketch = call.cx.kernel(SKETCH_OF, [state], Type::Binary);
            Ok(call.cx.kernel(ESTIMATE, [sketch, count], top_of(ty)))
        }),
    }],
};

pub(crate) const AGGREGATORS: &[Aggregator] = &[ACCUMULATE, COMBINE];

/// Each gives the bytes of a [`Tally`]. The second argument is the number of items to track.
const ACCUMULATE: Aggregator = Aggregator::of::<Tallying>("__approx_top_k_accumulate");
const COMBINE: Aggregator = Aggregator::of::<Tallying>("__approx_top_k_combine");

const MAX_TRACKED: i32 = 1_000_000;
const DEFAULT_TRACKED: i32 = 10_000;
/// Starts a written tally, so that one of Spark's, which holds other bytes, is refused.
const MAGIC: &[u8] = b"top1";

fn top_of(item: Type) -> Type {
    Type::array(Type::structure([("item", item), ("count", Type::BigInt)]))
}

fn state_of(item: Type) -> Type {
    Type::structure([
        ("sketch", Type::Binary),
        ("maxItemsTracked", Type::Int),
        ("itemDataType", item),
        ("itemDataTypeDDL", Type::String),
    ])
}

fn is_item(ty: &Type) -> bool {
    ty.is_numeric() || ty.is_datetime() || matches!(ty, Type::Boolean | Type::String)
}

/// Returns the type of the items in the state that is the call's first argument.
fn item_type(call: &Call) -> Result<Type> {
    if let Type::Struct(fields) = &call.args[0].ty
        && let [sketch, _, item, description] = &fields[..]
        && (&sketch.ty, &description.ty) == (&Type::Binary, &Type::String)
        && is_item(&item.ty)
    {
        return Ok(item.ty.clone());
    }
    Err(call.mismatch("a state from `approx_top_k_accumulate`"))
}

fn positive(call: &mut Call, index: usize, what: &str) -> Result<i32> {
    let size = constant_size(call, index)?;
    let class = match size {
        None => ErrorClass::ApproxTopKNullArg,
        Some(..=0) => ErrorClass::ApproxTopKNonPositiveArg,
        Some(_) => ErrorClass::ApproxTopKMaxItemsTrackedExceedsLimit,
    };
    checked_size(size, 1..=MAX_TRACKED, what, class)
}

/// Plans the tally of the first argument. The one at `index` is the number of items to track.
fn accumulate(call: &mut Call, index: usize) -> Result<Typed> {
    if !is_item(&call.args[0].ty) {
        return Err(call.mismatch("numbers, strings, dates, timestamps or truth values"));
    }
    let tracked = positive(call, index, "`maxItemsTracked`")?;
    ACCUMULATE.plan(call, vec![call.args[0].clone(), tracked.into()], Type::Binary)
}

fn approx_top_k(mut call: Call) -> Result<Typed> {
    let count = positive(&mut call, 1, "`k`")?;
    let arguments = [accumulate(&mut call, 2)?, count.into()];
    Ok(call.cx.kernel(ESTIMATE, arguments, top_of(call.args[0].ty.clone())))
}

fn combine(mut call: Call) -> Result<Typed> {
    let ty = item_type(&call)?;
    let mut arguments = vec![call.cx.kernel(SKETCH_OF, [call.args[0].clone()], Type::Binary)];
    if call.args.len() > 1 {
        arguments.push(positive(&mut call, 1, "`maxItemsTracked`")?.into());
    }
    Ok(call.cx.kernel(STATE, [COMBINE.plan(&call, arguments, Type::Binary)?], state_of(ty)))
}

fn description(item: &Type) -> String {
    format!("item {} NOT NULL", item.to_string().to_uppercase())
}

/// Returns the type of the field at `index` of a struct, or of an array's structs.
fn field_type(ty: &Type, index: usize) -> Result<&Type> {
    match ty {
        Type::Array(element) => field_type(element, index),
        Type::Struct(fields) => Ok(&fields[index].ty),
        _ => Err(Error::internal(format!("{ty} has no fields"))),
    }
}

/// Wraps a tally in the struct that Spark has for a state.
const STATE: Kernel = Kernel::new("top_k_state", |batch| {
    let item = field_type(batch.result_type(), 2)?;
    let tallies = batch.binaries(0)?;
    let tracked = tallies.iter().map(|bytes| Some(Tally::parse(bytes?).map(|own| own.tracked)));
    let tracked = tracked.map(Option::transpose).collect::<Result<Int32Array>>()?;
    let descriptions = StringArray::new_repeated(description(item), batch.rows());
    Ok(Arc::new(StructArray::try_from(vec![
        ("sketch", batch.array(0)?),
        ("maxItemsTracked", Arc::new(tracked) as _),
        ("itemDataType", new_null_array(&item.to_arrow(batch.time_zone()), batch.rows())),
        ("itemDataTypeDDL", Arc::new(descriptions) as _),
    ])?))
});

/// Returns the tally in a state. A UNION can have changed the type that the state says it has.
const SKETCH_OF: Kernel = Kernel::new("top_k_sketch", |batch| {
    let states = batch.array(0)?;
    let (_, columns) = states.as_struct().flatten();
    let wanted = description(field_type(batch.ty(0), 2)?);
    let mut found = columns[3].as_string::<i32>().iter().flatten();
    if let Some(other) = found.find(|own| !own.eq_ignore_ascii_case(&wanted)) {
        let message = format!("a state of `{other}` is among states of `{wanted}`");
        return Err(Error::new(ErrorClass::ApproxTopKSketchTypeNotMatch, message));
    }
    Ok(Arc::clone(&columns[0]))
});

/// Takes a tally and `k`, and returns the most frequent items.
const ESTIMATE: Kernel = Kernel::new("top_k_estimate", estimate);

fn estimate(batch: &Batch) -> Result<ArrayRef> {
    let data_type = field_type(batch.result_type(), 0)?.to_arrow(batch.time_zone());
    let mut top = Vec::new();
    let mut lengths = Vec::new();
    for (bytes, count) in batch.binaries(0)?.iter().zip(batch.primitives::<Int32Type>(1)?.values())
    {
        let own = bytes.map(|bytes| Tally::parse(bytes)?.top(*count, &data_type)).transpose()?;
        lengths.push(own.as_ref().map(Vec::len));
        top.extend(own.into_iter().flatten());
    }
    let items = from_texts(&top.iter().map(|(item, _)| item.as_ref()).collect(), &data_type)?;
    let counts = Int64Array::from_iter_values(top.iter().map(|(_, count)| count.cast_signed()));
    let top = StructArray::try_from(vec![("item", items), ("count", Arc::new(counts) as _)])?;
    lists(Arc::new(top), &lengths)
}

/// Returns the type whose text stands for a value of the type `data_type` in a tally.
fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Date32 => DataType::Int32,
        DataType::Timestamp(..) => DataType::Int64,
        other => other.clone(),
    }
}

fn from_texts(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..Default::default() };
    let values = cast_with_options(texts, &stored_type(to), &strict).map_err(|_| no_state())?;
    Ok(make_array(values.into_data().into_builder().data_type(to.clone()).build()?))
}

fn no_state() -> Error {
    let message = "the value is not a state that this program's `approx_top_k_accumulate` made";
    Error::new(ErrorClass::InvalidParameterValue, message)
}

/// How often the frequent items came.
struct Tally {
    tracked: i32,
    nulls: u64,
    items: FrequentItemsSketch<String>,
}

/// Returns the size of the library's hash table for so many items. It is at most 75% full.
fn slots_for(items: usize) -> usize {
    (items * 4).div_ceil(3).next_power_of_two().max(8)
}

impl Tally {
    fn new(tracked: i32) -> Result<Self> {
        let items = FrequentItemsSketch::new(slots_for(tracked as usize)).map_err(unexpected)?;
        Ok(Self { tracked, nulls: 0, items })
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (tracked, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
            let (nulls, rest) = rest.split_first_chunk()?;
            let tracked = i32::from_le_bytes(*tracked);
            let items = FrequentItemsSketch::deserialize(rest).ok()?;
            let nulls = u64::from_le_bytes(*nulls);
            (1..=MAX_TRACKED).contains(&tracked).then_some(Self { tracked, nulls, items })
        };
        parse().ok_or_else(no_state)
    }

    fn serialize(&self) -> Vec<u8> {
        let items = self.items.serialize();
        [MAGIC, &self.tracked.to_le_bytes(), &self.nulls.to_le_bytes(), &items].concat()
    }

    fn top(&self, count: i32, data_type: &DataType) -> Result<Vec<(Option<String>, u64)>> {
        if count > self.tracked {
            let message = format!("`k` is {count}, but only {} items are tracked", self.tracked);
            return Err(Error::new(ErrorClass::ApproxTopKMaxItemsTrackedLessThanK, message));
        }
        let rows = self.items.frequent_items(ErrorType::NoFalsePositives);
        let texts = StringArray::from_iter_values(rows.iter().map(|row| row.item()));
        let codes = hash_codes(&from_texts(&texts, data_type)?)?.unwrap_or_default();
        let slots = slots_for(self.items.num_retained()) as u64;
        let ranked = rows.iter().enumerate().map(|(index, row)| {
            let turn = codes.get(index).map_or(0, |code| turn(*code, slots));
            (Reverse(row.estimate()), turn, Some(row.item()))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.extend((self.nulls > 0).then_some((Reverse(self.nulls), slots, None)));
        ranked.sort_unstable();
        let top = ranked.into_iter().take(count as usize);
        Ok(top.map(|(Reverse(count), _, item)| (item.cloned(), count)).collect())
    }
}

/// Returns when Spark's walk of a hash table with so many slots meets a key with this hash code.
/// That is the order in which it lists equally frequent items.
fn turn(code: i32, slots: u64) -> u64 {
    let mix = |hash: u64| hash ^ (hash >> 33);
    let hash = mix(i64::from(code).cast_unsigned()).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let slot = mix(mix(hash).wrapping_mul(0xc4ce_b9fe_1a85_ec53));
    // The walk's stride is the golden section of the table. Newton's method finds its inverse.
    let stride = (slots as f64 * (5_f64.sqrt() - 1.0) / 2.0) as u64 | 1;
    let refine = |own: u64, _| own.wrapping_mul(2_u64.wrapping_sub(stride.wrapping_mul(own)));
    slot.wrapping_mul((0..4).fold(stride, refine)) % slots
}

struct Tallying {
    /// `None` to track as many items as the tallies that are merged.
    tracked: Option<i32>,
    takes_values: bool,
}

impl Tallying {
    fn started<'a>(&self, tally: &'a mut Option<Tally>, tracked: i32) -> Result<&'a mut Tally> {
        Ok(match tally {
            Some(tally) => tally,
            none => none.insert(Tally::new(self.tracked.unwrap_or(tracked))?),
        })
    }

    fn absorb(&self, tally: &mut Option<Tally>, bytes: &[u8]) -> Result<()> {
        let other = Tally::parse(bytes)?;
        let own = self.started(tally, other.tracked)?;
        if self.tracked.is_none() && own.tracked != other.tracked {
            let message = format!(
                "the states track {} and {} items. Pass `maxItemsTracked` to merge them",
                own.tracked, other.tracked
            );
            return Err(Error::new(ErrorClass::ApproxTopKSketchSizeNotMatch, message));
        }
        own.nulls = own.nulls.saturating_add(other.nulls);
        own.items.merge(&other.items);
        Ok(())
    }
}

enum Input {
    Items(StringViewArray),
    Tallies(arrow::array::BinaryArray),
}

impl Fold for Tallying {
    type Input = Input;
    type State = Option<Tally>;

    fn result(_: &[DataType]) -> DataType {
        DataType::Binary
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { tracked: setup.constant(0).ok(), takes_values: setup.name == ACCUMULATE.name })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Input> {
        if !self.takes_values {
            return Ok(Input::Tallies(inputs[0].as_binary().clone()));
        }
        let values = cast(&inputs[0], &stored_type(inputs[0].data_type()))?;
        Ok(Input::Items(cast(&values, &DataType::Utf8View)?.as_string_view().clone()))
    }

    fn present(&self, inputs: &[ArrayRef]) -> Option<NullBuffer> {
        inputs[0].logical_nulls().filter(|_| !self.takes_values)
    }

    fn add(&self, tally: &mut Self::State, input: &Input, row: usize) -> Result<()> {
        match input {
            Input::Tallies(tallies) => self.absorb(tally, tallies.value(row))?,
            Input::Items(items) => {
                let tally = self.started(tally, DEFAULT_TRACKED)?;
                if items.is_valid(row) {
                    tally.items.update_ref(items.value(row));
                } else {
                    tally.nulls += 1;
                }
            }
        }
        Ok(())
    }

    fn write(&self, tally: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(tally.iter().flat_map(Tally::serialize));
        Ok(())
    }

    fn merge(&self, tally: &mut Self::State, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.absorb(tally, bytes) }
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        let empty = Tally::new(self.tracked.unwrap_or(DEFAULT_TRACKED))?;
        binaries(states.iter().map(|tally| Ok(Some(tally.as_ref().unwrap_or(&empty).serialize()))))
    }

    fn heap_size(tally: &Self::State) -> usize {
        // The library does not count the text of the items, for which this is a guess.
        tally.as_ref().map_or(0, |own| own.items.estimated_size() + 32 * own.items.num_retained())
    }
}
