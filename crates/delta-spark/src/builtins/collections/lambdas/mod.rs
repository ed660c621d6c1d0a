//! Higher-order functions. All are built from the five [operations](Operation) on arrays: a map, or
//! a pair of arrays, becomes an array of structs whose fields stand for the lambda's parameters.

mod evaluate;
mod operation;
mod variables;

use std::sync::Arc;

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};
use operation::Operation;
pub use operation::higher_order_functions;
use variables::{Bound, bind};

use super::coercion::{element_type, entry_types, map_type, orderable_type};
use super::lists::{Lists, gather, pick, pick_or_null, structs};
use super::ordering::SORT;
use super::sets::Pair;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{Type, common_type};

pub(super) const FAMILY: Family = Family {
    title: "Higher-order functions",
    kind: Kind::Scalar,
    kernels: &[AS_MAP, MATCH_KEYS],
    functions: &[
        Function {
            names: &["transform", "array_transform", "list_transform"],
            signatures: &["transform(array ARRAY, function FUNCTION)"],
            doc: "Returns the results of `function` for the elements. A second parameter gets the \
                  element's index, counted from 0.",
            examples: &[
                ("transform(array(4, 5), x -> x * 2)", "[8, 10]"),
                ("transform(array(4, 5), (x, i) -> x * i)", "[0, 5]"),
            ],
            body: Body::Build(|mut call| {
                let body = bind_element(&call)?;
                Ok(Operation::Transform.plan(call.cx, call.take::<1>()?, [body]))
            }),
        },
        Function {
            names: &["filter", "array_filter", "list_filter"],
            signatures: &["filter(array ARRAY, predicate FUNCTION)"],
            doc: "Returns the elements for which `predicate` is true. A second parameter gets the \
                  element's index, counted from 0.",
            examples: &[("filter(array(4, 5, 6), x -> x % 2 = 0)", "[4, 6]")],
            body: Body::Build(filter),
        },
        Function {
            names: &["array_first", "list_first"],
            signatures: &["array_first(array ARRAY, predicate FUNCTION)"],
            doc: "Returns the first element for which `predicate` is true, or NULL. Spark has no \
                  such function.",
            examples: &[("array_first(array(4, 5, 6), x -> x > 4)", "5")],
            body: Body::Build(|call| {
                let cx = call.cx;
                cx.call("get", [filter(call)?, 0.into()])
            }),
        },
        Function {
            names: &["exists", "array_any_match", "any_match", "list_any_match"],
            signatures: &["exists(array ARRAY, predicate FUNCTION)"],
            doc: "Returns whether `predicate` is true for some element, or NULL if it is true for \
                  none and NULL for one.",
            examples: &[("exists(array(4, 0), x -> 8 / x = 2)", "true")],
            body: Body::Build(|call| exists(call, |value| value)),
        },
        Function {
            names: &["forall"],
            signatures: &["forall(array ARRAY, predicate FUNCTION)"],
            doc: "Returns whether `predicate` is true for all elements, or NULL if it is false for \
                  none and NULL for one.",
            examples: &[("forall(array(4, 5), x -> x > 4)", "false")],
            body: Body::Build(|call| exists(call, not).map(not)),
        },
        Function {
            names: &["aggregate", "reduce"],
            signatures: &[
                "aggregate(array ARRAY, start ANY, merge FUNCTION)",
                "aggregate(array ARRAY, start ANY, merge FUNCTION, finish FUNCTION)",
            ],
            doc: "Folds an array into one value. `merge` gets the value so far and the next element, \
                  and must return the type of `start`. `finish` converts the last value.",
            examples: &[
                ("aggregate(array(4, 5), 1, (product, x) -> product * x)", "20"),
                ("reduce(array('a', 'b'), '', (all, x) -> x || all, all -> upper(all))", "BA"),
            ],
            body: Body::Build(aggregate),
        },
        Function {
            names: &["array_sort"],
            signatures: &[
                "array_sort(array ARRAY)",
                "array_sort(array ARRAY, comparator FUNCTION)",
            ],
            doc: "Sorts an array in ascending order, with NULLs last. A `comparator` instead returns \
                  an INT below, at or above 0 if its first parameter is less than, equal to or \
                  greater than its second. Equal elements keep their order.",
            examples: &[
                ("array_sort(array(5, NULL, 4))", "[4, 5, null]"),
                ("array_sort(array(4, 6, 5), (a, b) -> b - a)", "[6, 5, 4]"),
            ],
            body: Body::Build(array_sort),
        },
        Function {
            names: &["zip_with"],
            signatures: &["zip_with(left ARRAY, right ARRAY, function FUNCTION)"],
            doc: "Returns the results of `function` for the elements at each position, with NULL \
                  where an array is too short.",
            examples: &[("zip_with(array(4, 5), array(10), (a, b) -> a + b)", "[14, null]")],
            body: Body::Build(|mut call| {
                let pairs = call.cx.call("arrays_zip", call.take::<2>()?)?;
                let body = bind_fields(&call, &pairs, |_, result| Ok(result))?;
                Ok(Operation::Transform.plan(call.cx, [pairs], [body]))
            }),
        },
        Function {
            names: &["map_filter"],
            signatures: &["map_filter(map MAP, predicate FUNCTION)"],
            doc: "Returns the entries for whose key and value `predicate` is true.",
            examples: &[("map_filter(map('a', 4, 'b', 5), (k, v) -> v > 4)", "{b -> 5}")],
            body: Body::Build(|mut call| {
                let entries = call.cx.call("map_entries", call.take::<1>()?)?;
                let body = bind_fields(&call, &entries, |_, result| predicate(&call, result))?;
                as_map(&call, Operation::Filter.plan(call.cx, [entries], [body]))
            }),
        },
        Function {
            names: &["transform_keys"],
            signatures: &["transform_keys(map MAP, function FUNCTION)"],
            doc: "Replaces each key by the result of `function` for the key and its value.",
            examples: &[("transform_keys(map('a', 4), (k, v) -> upper(k))", "{A -> 4}")],
            body: Body::Build(|mut call| {
                let entries = call.cx.call("map_entries", call.take::<1>()?)?;
                let body = bind_fields(&call, &entries, |fields, key| {
                    call.cx.call("struct", [key, fields[1].clone()])
                })?;
                let entries = Operation::Transform.plan(call.cx, [entries], [body]);
                call.cx.call("map_from_entries", [entries])
            }),
        },
        Function {
            names: &["transform_values"],
            signatures: &["transform_values(map MAP, function FUNCTION)"],
            doc: "Replaces each value by the result of `function` for its key and the value.",
            examples: &[("transform_values(map('a', 4), (k, v) -> v + 1)", "{a -> 5}")],
            body: Body::Build(|mut call| {
                let entries = call.cx.call("map_entries", call.take::<1>()?)?;
                with_new_values(&call, entries)
            }),
        },
        Function {
            names: &["map_zip_with"],
            signatures: &["map_zip_with(left MAP, right MAP, function FUNCTION)"],
            doc: "Returns a map with the keys of both maps. `function` computes each value from the \
                  key and the two values, of which a missing one is NULL.",
            examples: &[(
                "map_zip_with(map('a', 4), map('a', 1, 'b', 2), (k, l, r) -> l + r)",
                "{a -> 5, b -> null}",
            )],
            body: Body::Build(map_zip_with),
        },
    ],
};

/// Makes a map of pairs whose keys are known to be distinct and not NULL.
const AS_MAP: Kernel = Kernel::new("entries_as_map", |batch| {
    let entries = Lists::new(&batch.array(0)?)?;
    let (keys, values) = entries.entries()?;
    entries.shape().map(Arc::clone(keys), Arc::clone(values))
});

/// Returns an array with each key of two maps, and its value in either.
const MATCH_KEYS: Kernel = Kernel::new("match_keys", match_keys);

fn match_keys(batch: &Batch) -> Result<ArrayRef> {
    let maps = Lists::all(batch)?;
    let (left_keys, left_values) = maps[0].entries()?;
    let (right_keys, right_values) = maps[1].entries()?;
    let mut pair = Pair::new(&maps, [left_keys, right_keys])?;
    let (shape, members) = gather(batch.rows(), |row, members| {
        Ok(pair.members(row).map(|own| members.extend_from_slice(own)).is_some())
    })?;
    let columns = vec![
        pick(&pair.values, members.iter().map(|member| member.index))?,
        pick_or_null(left_values, members.iter().map(|member| member.left))?,
        pick_or_null(right_values, members.iter().map(|member| member.right))?,
    ];
    shape.list(structs(columns, members.len())?)
}

/// Resolves the body of the lambda at `index`, which must have a parameter for each of `values`,
/// or for at least `required` of them.
fn resolve(call: &Call, index: usize, values: &[Typed], required: usize) -> Result<Typed> {
    let lambda = &call.lambdas[index];
    if lambda.arity > 0 && !(required..=values.len()).contains(&lambda.arity) {
        let optional =
            if required < values.len() { format!("{required} or ") } else { String::new() };
        return Err(Error::new(
            ErrorClass::InvalidLambdaFunctionCall,
            format!(
                "the lambda of `{}` must have {optional}{}, and has {}",
                call.name,
                delta_error::counted(values.len() as u64, "parameter"),
                lambda.arity
            ),
        ));
    }
    (lambda.body)(&values[..lambda.arity])
}

/// Binds a lambda that takes an element of the first argument, and may take its index.
fn bind_element(call: &Call) -> Result<Bound> {
    bind(call.cx, [element_type(call, 0)?, Type::Int], |values| resolve(call, 0, &values, 1))
}

/// Binds a lambda that takes the fields of each struct in `array`. `finish` gets those fields and
/// the lambda's result.
fn bind_fields(
    call: &Call,
    array: &Typed,
    finish: impl FnOnce(&[Typed], Typed) -> Result<Typed>,
) -> Result<Bound> {
    let types = field_types(array)?;
    let element = Type::structure(types.iter().map(|field| (&field.name, field.ty.clone())));
    bind(call.cx, [element], |[element]| {
        let fields = (0..types.len()).map(|index| call.cx.field_at(element.clone(), index));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        finish(&fields, resolve(call, 0, &fields, fields.len())?)
    })
}

fn field_types(array: &Typed) -> Result<&[crate::types::StructField]> {
    match &array.ty {
        Type::Array(element) if let Type::Struct(fields) = element.as_ref() => Ok(fields),
        other => Err(Error::internal(format!("{other} is no array of structs"))),
    }
}

fn wrong_result(call: &Call, wanted: &Type, given: &Type) -> Error {
    let message =
        format!("the lambda of `{}` must return {wanted}, and returns {given}", call.name);
    Error::new(ErrorClass::DatatypeMismatch, message)
}

fn predicate(call: &Call, result: Typed) -> Result<Typed> {
    if !matches!(result.ty, Type::Boolean | Type::Null) {
        return Err(wrong_result(call, &Type::Boolean, &result.ty));
    }
    call.cx.cast(result, &Type::Boolean)
}

fn not(value: Typed) -> Typed {
    Typed::new(!value.expr, value.ty)
}

fn filter(mut call: Call) -> Result<Typed> {
    let body = bind(call.cx, [element_type(&call, 0)?, Type::Int], |values| {
        predicate(&call, resolve(&call, 0, &values, 1)?)
    })?;
    Ok(Operation::Filter.plan(call.cx, call.take::<1>()?, [body]))
}

/// Plans whether `test` of the lambda's result holds for some element.
fn exists(mut call: Call, test: fn(Typed) -> Typed) -> Result<Typed> {
    let body = bind(call.cx, [element_type(&call, 0)?], |values| {
        predicate(&call, resolve(&call, 0, &values, 1)?).map(test)
    })?;
    Ok(Operation::Exists.plan(call.cx, call.take::<1>()?, [body]))
}

fn aggregate(mut call: Call) -> Result<Typed> {
    let state = call.args[1].ty.clone();
    let merge = bind(call.cx, [state.clone(), element_type(&call, 0)?], |values| {
        let merged = resolve(&call, 0, &values, 2)?;
        if !is_same_but_for_names(&merged.ty, &state) {
            let advice = "Cast the start value and the result to one type";
            return Err(wrong_result(&call, &state, &merged.ty).with_advice(advice));
        }
        call.cx.cast(merged, &state)
    })?;
    let finish = bind(call.cx, [state], |[last]| {
        if call.lambdas.len() > 1 { resolve(&call, 1, &[last], 1) } else { Ok(last) }
    })?;
    Ok(Operation::Fold.plan(call.cx, call.take::<2>()?, [merge, finish]))
}

fn is_same_but_for_names(left: &Type, right: &Type) -> bool {
    match (left, right) {
        (Type::Array(left), Type::Array(right)) => is_same_but_for_names(left, right),
        (Type::Map(left_key, left), Type::Map(right_key, right)) => {
            is_same_but_for_names(left_key, right_key) && is_same_but_for_names(left, right)
        }
        (Type::Struct(left), Type::Struct(right)) => {
            left.len() == right.len()
                && left.iter().zip(right).all(|(a, b)| is_same_but_for_names(&a.ty, &b.ty))
        }
        _ => left == right,
    }
}

fn array_sort(mut call: Call) -> Result<Typed> {
    if call.lambdas.is_empty() {
        let result = orderable_type(&mut call)?;
        return Ok(call.cx.kernel(SORT, call.args, result));
    }
    let element = element_type(&call, 0)?;
    let comparator = bind(call.cx, [element.clone(), element], |values| {
        let order = resolve(&call, 0, &values, 2)?;
        if order.ty == Type::Int {
            Ok(order)
        } else {
            Err(wrong_result(&call, &Type::Int, &order.ty))
        }
    })?;
    Ok(Operation::Sort.plan(call.cx, call.take::<1>()?, [comparator]))
}

fn as_map(call: &Call, entries: Typed) -> Result<Typed> {
    let fields = field_types(&entries)?;
    let result = Type::map(fields[0].ty.clone(), fields[1].ty.clone());
    Ok(call.cx.kernel(AS_MAP, [entries], result))
}

/// Plans the map from the first field of each struct in `entries` to the lambda's result.
fn with_new_values(call: &Call, entries: Typed) -> Result<Typed> {
    let entry = |fields: &[Typed], value| call.cx.call("struct", [fields[0].clone(), value]);
    let body = bind_fields(call, &entries, entry)?;
    as_map(call, Operation::Transform.plan(call.cx, [entries], [body]))
}

fn map_zip_with(mut call: Call) -> Result<Typed> {
    let (left_key, left) = entry_types(&call, 0)?;
    let (right_key, right) = entry_types(&call, 1)?;
    // The keys meet by the rule for maps, which refuses a cast that could lose one.
    let maps = [left_key, right_key].map(|key| Type::map(key, Type::Null));
    let key = match common_type(&maps) {
        Some(Type::Map(key, _)) if key.is_orderable() => *key,
        _ => return Err(call.mismatch("two maps whose keys have one type")),
    };
    call.cast(0, &map_type(key.clone(), left.clone())?)?;
    call.cast(1, &map_type(key.clone(), right.clone())?)?;
    let entry = Type::structure([("key", key), ("left", left), ("right", right)]);
    let entries = call.cx.kernel(MATCH_KEYS, call.take::<2>()?, Type::array(entry));
    with_new_values(&call, entries)
}
