//! Aggregates that gather their values in an array or a string.

mod listing;
mod sets;

use arrow::buffer::OffsetBuffer;
use delta_error::{Error, ErrorClass, Result};

use self::listing::Listing;
use self::sets::Sets;
use super::fold::{Aggregator, OR_EMPTY};
use super::rows::order;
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
pub(super) const LIST: Aggregator = Aggregator::columnar::<Listing>("__collect_list");
/// Also takes the delimiter.
pub(super) const JOINED: Aggregator = Aggregator::columnar::<Listing>("__listagg");
const SET: Aggregator = Aggregator::columnar::<Sets>("__collect_set");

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

/// Sorts items by their groups, which are less than `count`, and keeps their order within a group.
/// Also returns the groups' offsets.
fn by_group<T: Copy + Default>(
    items: impl Iterator<Item = (u32, T)> + Clone,
    count: usize,
) -> (Vec<T>, OffsetBuffer<i64>) {
    // Each group's count becomes its start and then, as its items are placed, its end.
    let mut offsets = vec![0_i64; count + 1];
    items.clone().for_each(|(group, _)| offsets[group as usize + 1] += 1);
    let mut total = 0;
    for offset in &mut offsets[1..] {
        total += std::mem::replace(offset, total);
    }
    let mut sorted = vec![T::default(); total as usize];
    items.for_each(|(group, item)| {
        let next = &mut offsets[group as usize + 1];
        sorted[*next as usize] = item;
        *next += 1;
    });
    (sorted, OffsetBuffer::new(offsets.into()))
}
