//! Aggregates that gather their values in an array or a string.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::fold::{Aggregator, Fold, OR_EMPTY, Setup};
use super::rows::{Codec, list_of, lists, order, pairs, parts, push_part};
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind, SortKey};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[OR_EMPTY],
    functions: &[
        Function {
            names: &["collect_list", "array_agg"],
            signatures: &["collect_list(expr ANY)"],
            doc: "Returns an array of the values that are not NULL. They have an order only from \
                  OVER, from `collect_list(x ORDER BY y)`, or from the ORDER BY of the subquery \
                  that they come from.",
            examples: &[
                (
                    "SELECT collect_list(x ORDER BY x DESC) FROM VALUES (5), (NULL), (8), (5) t(x)",
                    "[8, 5, 5]",
                ),
                ("SELECT collect_list(x) FROM VALUES (5) t(x) WHERE x > 5", "[]"),
            ],
            body: Body::Build(collect_list),
        },
        Function {
            names: &["collect_set"],
            signatures: &["collect_set(expr ANY)"],
            doc: "Returns an array of the distinct values that are not NULL, in no promised order.",
            examples: &[("SELECT collect_set(x) FROM VALUES (5), (NULL), (5) t(x)", "[5]")],
            body: Body::Build(collect_set),
        },
        Function {
            names: &["listagg", "string_agg"],
            signatures: &["listagg(expr ANY, delimiter ANY = NULL)"],
            doc: "Joins the strings or binary values that are not NULL, with a constant \
                  `delimiter` between them. WITHIN GROUP (ORDER BY ..) gives their order. Returns \
                  NULL if there are none.",
            examples: &[(
                "SELECT listagg(x, '+') WITHIN GROUP (ORDER BY x) FROM VALUES ('q'), ('p') t(x)",
                "p+q",
            )],
            body: Body::Build(listagg),
        },
    ],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[LIST, JOINED, SET];

/// Takes the value and the key that orders the rows.
pub(super) const LIST: Aggregator = Aggregator::of::<Listing>("__collect_list");
/// Also takes the delimiter.
pub(super) const JOINED: Aggregator = Aggregator::of::<Listing>("__listagg");
const SET: Aggregator = Aggregator::of::<Set>("__collect_set");

/// These functions always ignore NULLs, so a call may say so.
fn refuse_respect_nulls(call: &Call) -> Result<()> {
    if call.clauses.ignores_nulls == Some(true) { Ok(()) } else { call.refuse_null_treatment() }
}

/// Plans the order of a list of `value`.
fn order_of(call: &Call, value: &Typed, keys: &[SortKey]) -> Result<Typed> {
    if call.clauses.is_distinct && keys.iter().any(|key| key.value != *value) {
        let message = format!("with DISTINCT, `{}` can be ordered only by its argument", call.name);
        return Err(Error::new(ErrorClass::InvalidWithinGroupExpression, message));
    }
    order(call, keys)
}

fn collect_list(mut call: Call) -> Result<Typed> {
    call.refuse_within_group()?;
    refuse_respect_nulls(&call)?;
    let [value] = call.take()?;
    let key = order_of(&call, &value, &call.clauses.order_by)?;
    let result = Type::array(value.ty.clone());
    LIST.plan_with_clauses(&call, vec![value, key], result)
}

fn collect_set(mut call: Call) -> Result<Typed> {
    call.refuse_within_group()?;
    refuse_respect_nulls(&call)?;
    if call.args[0].ty.contains(&|ty| matches!(ty, Type::Map(..) | Type::Variant)) {
        return Err(call.mismatch("values without a map or a variant in them"));
    }
    if !call.clauses.order_by.is_empty() {
        let advice = "Write collect_list(DISTINCT x ORDER BY x)";
        return Err(Error::unsupported("ORDER BY in `collect_set`").with_advice(advice));
    }
    let [value] = call.take()?;
    let result = Type::array(value.ty.clone());
    SET.plan_with_clauses(&call, vec![value], result)
}

fn listagg(mut call: Call) -> Result<Typed> {
    refuse_respect_nulls(&call)?;
    let clauses = call.clauses;
    let is_binary = call.args[0].ty == Type::Binary;
    let differs = |own: &Typed| own.ty != Type::Null && (own.ty == Type::Binary) != is_binary;
    if call.args.iter().any(|argument| argument.ty.is_nested() || differs(argument)) {
        return Err(call.mismatch("two strings or two binary values"));
    }
    if !clauses.order_by.is_empty() {
        call.refuse_within_group()?;
    }
    let keys = [&clauses.order_by[..], &clauses.within_group].concat();
    let key = order_of(&call, &call.args[0], &keys)?;
    let result = if is_binary { Type::Binary } else { Type::String };
    call.cast(0, &result)?;
    call.cast(1, &result)?;
    call.constant(1)?;
    let [value, delimiter] = call.take()?;
    JOINED.plan_with_clauses(&call, vec![value, key, delimiter], result)
}

struct Listing {
    values: Codec,
    /// `None` if the rows stay in the order in which they come.
    keys: Option<Codec>,
    /// What stands between the values, if they are joined.
    delimiter: Option<Vec<u8>>,
}

impl Fold for Listing {
    const INPUTS: usize = 2;
    type Input = (Option<Rows>, Rows);
    /// The key and the value of each row.
    type State = Vec<u8>;

    fn result(arguments: &[DataType]) -> DataType {
        arguments.get(2).cloned().unwrap_or_else(|| list_of(&arguments[0]))
    }

    fn new(setup: &Setup) -> Result<Self> {
        let delimiter = setup.constants.first().map(|delimiter| match delimiter {
            ScalarValue::Binary(bytes) => bytes.clone().unwrap_or_default(),
            text => text.try_as_str().flatten().unwrap_or_default().into(),
        });
        let keys = Some(&setup.inputs[1]).filter(|keys| !keys.is_null());
        let keys = keys.map(Codec::new).transpose()?;
        Ok(Self { values: Codec::new(&setup.inputs[0])?, keys, delimiter })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Self::Input> {
        let keys = self.keys.as_ref().map(|keys| keys.encode(&inputs[1])).transpose()?;
        Ok((keys, self.values.encode(&inputs[0])?))
    }

    fn present(&self, inputs: &[ArrayRef]) -> Option<NullBuffer> {
        inputs[0].logical_nulls()
    }

    fn add(&self, list: &mut Vec<u8>, (keys, values): &Self::Input, row: usize) -> Result<()> {
        push_part(list, keys.as_ref().map_or(&[], |keys| keys.row(row).data()));
        push_part(list, values.row(row).data());
        Ok(())
    }

    fn write(&self, list: &mut Vec<u8>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend_from_slice(list);
        Ok(())
    }

    fn merge(&self, list: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
        list.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(&self, states: &mut [Vec<u8>]) -> Result<ArrayRef> {
        let mut rows = Vec::new();
        let mut lengths = Vec::new();
        for list in states.iter() {
            let start = rows.len();
            rows.extend(pairs(list));
            if self.keys.is_some() {
                rows[start..].sort_by_key(|(key, _)| *key);
            }
            lengths.push(Some(rows.len() - start));
        }
        let values = self.values.decode(rows.into_iter().map(|(_, value)| Some(value)))?;
        let Some(delimiter) = &self.delimiter else { return lists(values, &lengths) };
        let values = cast(&values, &DataType::BinaryView)?;
        let mut values = values.as_binary_view().iter().flatten();
        let mut joined = BinaryViewBuilder::new();
        for length in lengths.into_iter().flatten() {
            let own: Vec<_> = values.by_ref().take(length).collect();
            if own.is_empty() {
                joined.append_null();
            } else {
                joined.try_append_value(own.join(&delimiter[..]))?;
            }
        }
        Ok(Arc::new(joined.finish()))
    }

    fn heap_size(list: &Vec<u8>) -> usize {
        list.capacity()
    }
}

struct Set(Codec);

#[derive(Default)]
struct Members {
    values: BTreeSet<Box<[u8]>>,
    bytes: usize,
}

impl Members {
    fn insert(&mut self, value: &[u8]) {
        if !self.values.contains(value) {
            self.values.insert(value.into());
            self.bytes += value.len();
        }
    }
}

impl Fold for Set {
    type Input = Rows;
    type State = Members;

    fn result(arguments: &[DataType]) -> DataType {
        list_of(&arguments[0])
    }

    fn new(setup: &Setup) -> Result<Self> {
        Codec::new(&setup.inputs[0]).map(Self)
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Rows> {
        self.0.encode_keys(&inputs[0])
    }

    fn add(&self, set: &mut Members, values: &Rows, row: usize) -> Result<()> {
        set.insert(values.row(row).data());
        Ok(())
    }

    fn write(&self, set: &mut Members, bytes: &mut Vec<u8>) -> Result<()> {
        set.values.iter().for_each(|value| push_part(bytes, value));
        Ok(())
    }

    fn merge(&self, set: &mut Members, bytes: &[u8]) -> Result<()> {
        parts(bytes).for_each(|value| set.insert(value));
        Ok(())
    }

    fn finish(&self, sets: &mut [Members]) -> Result<ArrayRef> {
        let values = sets.iter().flat_map(|set| &set.values).map(|value| Some(&value[..]));
        let lengths: Vec<_> = sets.iter().map(|set| Some(set.values.len())).collect();
        lists(self.0.decode(values)?, &lengths)
    }

    fn heap_size(set: &Members) -> usize {
        // The smallest tree has room for eleven values, and larger ones are about half full.
        let slots = if set.values.is_empty() { 0 } else { 11.max(2 * set.values.len()) };
        set.bytes + slots * size_of::<Box<[u8]>>()
    }
}
