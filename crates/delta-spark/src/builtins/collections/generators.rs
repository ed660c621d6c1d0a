//! Generators. Each is planned as an array of structs, with an element for each row.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, new_null_array};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::arrays::zip;
use super::coercion::{element_type, entry_types};
use super::lists::{Lists, Shape, Values, interleave, structs};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Generators",
    kind: Kind::Generator,
    kernels: &[UNNEST],
    functions: &[
        Function {
            names: &["explode", "explode_outer"],
            signatures: &["explode(collection ARRAY|MAP)"],
            doc: "Returns a row for each element of an array, as `col`, or for each entry of a map, \
                  as `key` and `value`. With `_outer`, an empty or NULL collection gives a row of \
                  NULLs.",
            examples: &[
                ("SELECT explode(array(4, 5))", "4; 5"),
                ("SELECT * FROM explode(map('a', 4))", "a, 4"),
            ],
            body: Body::Prepared(|call| exploded(call, false), |batch| explode(batch, false)),
        },
        Function {
            names: &["posexplode", "posexplode_outer"],
            signatures: &["posexplode(collection ARRAY|MAP)"],
            doc: "Like `explode`, with a first column `pos` that counts from 0.",
            examples: &[("SELECT posexplode(array('x', 'y'))", "0, x; 1, y")],
            body: Body::Prepared(|call| exploded(call, true), |batch| explode(batch, true)),
        },
        Function {
            names: &["inline", "inline_outer"],
            signatures: &["inline(input ARRAY)"],
            doc: "Returns a row for each struct in an array, with a column for each field. With \
                  `_outer`, an empty or NULL array gives a row of NULLs.",
            examples: &[("SELECT inline(array(struct(4, 'x'), struct(5, 'y')))", "4, x; 5, y")],
            body: Body::Build(inline),
        },
        Function {
            names: &["stack"],
            signatures: &["stack(rows INTEGRAL, first ANY, value ANY...)"],
            doc: "Spreads the values over a constant number of rows, with columns `col0`, `col1` and \
                  so on. NULLs fill the last rows.",
            examples: &[("SELECT stack(2, 'x', 4, 'y', 5)", "x, 4; y, 5")],
            body: Body::Prepared(prepare_stack, stack),
        },
        Function {
            names: &["unnest"],
            signatures: &["unnest(first ARRAY, array ARRAY...)", "unnest(value STRUCT)"],
            doc: "Like `explode`, but takes several arrays and pairs their elements by position, as \
                  `col1`, `col2` and so on. A struct gives one row with its fields. Spark has no such function.",
            examples: &[("SELECT * FROM unnest(array(4, 5), array('x', 'y'))", "4, x; 5, y")],
            body: Body::Build(|mut call| {
                if call.signature == 1 {
                    return call.cx.call("array", call.args);
                }
                let result = prepare_unnest(&mut call)?;
                Ok(call.cx.kernel(UNNEST, call.args, result))
            }),
        },
    ],
};

fn exploded(call: &Call, has_position: bool) -> Result<Type> {
    let mut columns = Vec::from_iter(has_position.then_some(("pos", Type::Int)));
    if matches!(call.args[0].ty, Type::Map(..)) {
        let (key, value) = entry_types(call, 0)?;
        columns.extend([("key", key), ("value", value)]);
    } else {
        columns.push(("col", element_type(call, 0)?));
    }
    Ok(Type::array(Type::structure(columns)))
}

fn explode(batch: &Batch, has_position: bool) -> Result<ArrayRef> {
    let lists = Lists::new(&batch.array(0)?)?;
    let mut columns: Vec<ArrayRef> = Vec::new();
    if has_position {
        let positions = lists.shape().places().map(|(_, position)| position as i32);
        columns.push(Arc::new(Int32Array::from(positions.collect::<Vec<_>>())));
    }
    if matches!(batch.ty(0), Type::Map(..)) {
        columns.extend(<[_; 2]>::from(lists.entries()?).map(Arc::clone));
    } else {
        columns.push(Arc::clone(&lists.elements));
    }
    lists.shape().list(structs(columns, lists.shape().total())?)
}

fn inline(mut call: Call) -> Result<Typed> {
    if !matches!(element_type(&call, 0)?, Type::Struct(_)) {
        return Err(call.mismatch("an array of structs"));
    }
    let [structs] = call.take()?;
    Ok(structs)
}

const UNNEST: Kernel = Kernel::new("unnest", |batch| {
    if batch.arity() == 1 { explode(batch, false) } else { zip(batch, true) }
});

fn prepare_unnest(call: &mut Call) -> Result<Type> {
    if call.args.len() == 1 {
        return exploded(call, false);
    }
    let column = |index| Ok((format!("col{}", index + 1), element_type(call, index)?));
    let columns = (0..call.args.len()).map(column).collect::<Result<Vec<_>>>()?;
    Ok(Type::array(Type::structure(columns)))
}

fn row_count(count: Option<&ScalarValue>) -> Result<usize> {
    match count {
        Some(ScalarValue::Int32(Some(count @ 1..))) => Ok(*count as usize),
        _ => Err(Error::new(ErrorClass::DatatypeMismatch, "`stack` needs at least 1 row")),
    }
}

fn prepare_stack(call: &mut Call) -> Result<Type> {
    call.cast(0, &Type::Int)?;
    let width = (call.args.len() - 1).div_ceil(row_count(Some(&call.constant(0)?))?);
    let mut columns = Vec::new();
    for column in 0..width {
        let cells = (column + 1..call.args.len()).step_by(width);
        let types = cells.clone().map(|cell| &call.args[cell].ty);
        let mut types = types.filter(|ty| **ty != Type::Null);
        let ty = types.next().cloned().unwrap_or(Type::Null);
        // Types that differ only in the case of their fields' names are the same.
        if let Some(other) =
            types.find(|own| !delta_log::same_name(&own.to_string(), &ty.to_string()))
        {
            let message = format!(
                "column {} of `stack` has both {ty} and {other}. Cast its values to one type",
                column + 1
            );
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
        for cell in cells {
            call.cast(cell, &ty)?;
        }
        columns.push((format!("col{column}"), ty));
    }
    Ok(Type::array(Type::structure(columns)))
}

fn stack(batch: &Batch) -> Result<ArrayRef> {
    let height = row_count(batch.constant(0))?;
    let width = (batch.arity() - 1).div_ceil(height);
    let shape = Shape::of_lengths(repeat_n(Some(height), batch.rows()))?;
    let columns = (0..width).map(|column| {
        let cells = (column + 1..batch.arity()).step_by(width).map(|cell| Values::of(batch, cell));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let null = new_null_array(cells[0].array.data_type(), 1);
        let source =
            |(row, at)| cells.get(at).map_or((cells.len(), 0), |own: &Values| (at, own.index(row)));
        let indices: Vec<_> = shape.places().map(source).collect();
        interleave(cells.iter().map(|own| &own.array).chain([&null]), &indices)
    });
    shape.list(structs(columns.collect::<Result<_>>()?, shape.total())?)
}
