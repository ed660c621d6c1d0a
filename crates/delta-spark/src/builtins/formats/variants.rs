//! Functions that make variants and take them apart.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use delta_error::{Error, ErrorClass, Result};
use parquet_variant::Variant;

use super::paths::{self, JSON_PATH, VARIANT_PATH};
use super::records::take_schema;
use crate::convert::cast_kernel::can_cast;
use crate::convert::variant;
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Variants",
    kind: Kind::Scalar,
    kernels: &[VARIANT_PATH, JSON_PATH],
    functions: &[
        Function {
            names: &["parse_json"],
            signatures: &["parse_json(json STRING) -> VARIANT"],
            doc: "Parses `json` to a variant. Malformed text and repeated keys are errors.",
            examples: &[(r#"parse_json('{"y": 2.50, "x": [true]}')"#, r#"{"x":[true],"y":2.5}"#)],
            body: Body::Kernel(|batch| Ok(variant::parse(&batch.texts(0)?, false)?)),
        },
        Function {
            names: &["try_parse_json"],
            signatures: &["try_parse_json(json STRING) -> VARIANT"],
            doc: "Like `parse_json`, but returns NULL for malformed text.",
            examples: &[("try_parse_json('[7, 8') IS NULL", "true")],
            body: Body::Kernel(|batch| Ok(variant::parse(&batch.texts(0)?, true)?)),
        },
        Function {
            names: &["to_variant_object"],
            signatures: &["to_variant_object(value STRUCT|ARRAY|MAP)"],
            doc: "Converts a struct, an array or a map with string keys to a variant. Structs and \
                  maps become objects, whose keys are sorted.",
            examples: &[("to_variant_object(map('y', 1, 'x', NULL))", r#"{"x":null,"y":1}"#)],
            body: Body::Prepared(prepare_object, |batch| {
                Ok(variant::from_values(&batch.array(0)?)?)
            }),
        },
        Function {
            names: &["variant_get"],
            signatures: &["variant_get(v VARIANT, path STRING, type STRING = 'variant')"],
            doc: "Returns the part of `v` at `path`, cast to the constant `type`, or NULL if there \
                  is none. A path is `$` followed by steps such as `.key`, `['key']` and `[0]`.",
            examples: &[(r#"variant_get(parse_json('{"n": [4, "5"]}'), '$.n[1]', 'int')"#, "5")],
            body: Body::Prepared(prepare_get, |batch| get(batch, false)),
        },
        Function {
            names: &["try_variant_get"],
            signatures: &["try_variant_get(v VARIANT, path STRING, type STRING = 'variant')"],
            doc: "Like `variant_get`, but returns NULL for what cannot be cast.",
            examples: &[(
                r#"try_variant_get(parse_json('[4, "x"]'), '$', 'array<int>')"#,
                "[4, null]",
            )],
            body: Body::Prepared(prepare_get, |batch| get(batch, true)),
        },
        Function {
            names: &["is_variant_null"],
            signatures: &["is_variant_null(v VARIANT) -> BOOLEAN"],
            doc: "Returns whether `v` is JSON's `null`. It is false for SQL's NULL.",
            examples: &[("is_variant_null(parse_json('[null]'):[0])", "true")],
            body: Body::Kernel(is_null),
        },
    ],
};

pub(super) const GENERATORS: Family = Family {
    title: "Variants",
    kind: Kind::Generator,
    kernels: &[],
    functions: &[Function {
        names: &["variant_explode", "variant_explode_outer"],
        signatures: &["variant_explode(input VARIANT)"],
        doc: "Returns a row of `pos`, `key` and `value` for each member of an object or element of \
              an array, where `key` is NULL. Any other variant gives no rows, or one of NULLs with \
              `variant_explode_outer`.",
        examples: &[(
            r#"SELECT * FROM variant_explode(parse_json('{"y": [], "x": 7}'))"#,
            "0, x, 7; 1, y, []",
        )],
        body: Body::Prepared(prepare_explode, explode),
    }],
};

fn prepare_object(call: &mut Call) -> Result<Type> {
    let ty = &call.args[0].ty;
    // The types that become objects are those that objects can be cast to.
    if can_cast(&Type::Variant, ty) {
        return Ok(Type::Variant);
    }
    Err(Error::new(ErrorClass::DatatypeMismatch, format!("{ty} cannot be cast to variant")))
}

fn prepare_get(call: &mut Call) -> Result<Type> {
    let ty = take_schema(call, 2)?;
    if can_cast(&Type::Variant, &ty) {
        return Ok(ty);
    }
    Err(Error::new(ErrorClass::DatatypeMismatch, format!("variant cannot be cast to {ty}")))
}

fn get(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    let mut paths = batch.parsed(1, paths::parse)?;
    let parts = variant::decode(&values)?.into_iter().enumerate().map(|(row, value)| {
        let Some(value) = value else { return Ok(None) };
        Ok(paths.get(row)?.and_then(|path| paths::follow(value, path)))
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(variant::cast(parts, batch.result_type(), or_null, batch.time_zone())?)
}

fn is_null(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    let values = variant::decode(&values)?;
    let found = values.iter().map(|value| Some(matches!(value, Some(Variant::Null))));
    Ok(Arc::new(found.collect::<BooleanArray>()))
}

fn prepare_explode(_: &mut Call) -> Result<Type> {
    let columns = [("pos", Type::Int), ("key", Type::String), ("value", Type::Variant)];
    Ok(Type::array(Type::structure(columns)))
}

fn explode(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    let mut members = Vec::new();
    let mut lengths = Vec::new();
    for value in variant::decode(&values)? {
        let before = members.len();
        match value {
            Some(Variant::Object(object)) => {
                members.extend(object.iter().map(|(key, value)| (Some(key), Some(value))));
            }
            Some(Variant::List(list)) => members.extend(list.iter().map(|own| (None, Some(own)))),
            _ => {}
        }
        lengths.push(members.len() - before);
    }
    let (keys, values): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let positions = lengths.iter().flat_map(|length| (0..).take(*length));
    let rows: ArrayRef = Arc::new(StructArray::try_from(vec![
        ("pos", Arc::new(Int32Array::from_iter_values(positions.collect::<Vec<_>>())) as ArrayRef),
        ("key", Arc::new(StringArray::from(keys))),
        ("value", variant::encode_all(&values)?),
    ])?);
    let field = Arc::new(Field::new_list_field(rows.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), rows, None)?))
}
