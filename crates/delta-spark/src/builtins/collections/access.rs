//! Reads a part of a nested value, and builds structs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::same_name;

use super::elements::SUBSCRIPT;
use super::lists::{Shape, structs};
use crate::builtins::collations::for_lookup;
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{StructField, Type, can_store_assign};

pub(super) const FAMILY: Family = Family {
    title: "Structs",
    kind: Kind::Scalar,
    kernels: &[FIELD, FIELD_OF_EACH, STRUCT],
    functions: &[
        Function {
            names: &["struct"],
            signatures: &["struct(value ANY...)"],
            doc: "Returns a struct of the values. A field takes the name of its column or alias, \
                  and otherwise `col1`, `col2` and so on by its position.",
            examples: &[("struct(7, 'x')", "{7, x}"), ("struct(7, 'x').col2", "x")],
            body: Body::Build(unnamed_struct),
        },
        Function {
            names: &["named_struct"],
            signatures: &["named_struct(name_or_value ANY...)"],
            doc: "Returns a struct, given a constant name and a value for each field in turn.",
            examples: &[("named_struct('id', 7, 'tag', 'x').TAG", "x")],
            body: Body::Build(named_struct),
        },
    ],
};

const FIELD: Kernel = Kernel::new("struct_field", |batch| field_of(&batch.array(0)?, batch));

const FIELD_OF_EACH: Kernel = Kernel::new("struct_fields", |batch| {
    let (shape, elements) = Shape::split(&batch.array(0)?)?;
    shape.list(field_of(&elements, batch)?)
});

const STRUCT: Kernel =
    Kernel::new("make_struct", |batch| structs(batch.arrays()?, batch.rows())).cheap();

/// Returns the field of `parents` whose index is the second argument.
fn field_of(parents: &ArrayRef, batch: &Batch) -> Result<ArrayRef> {
    let field = match (parents.as_struct_opt(), batch.constant(1)) {
        (Some(parents), Some(ScalarValue::Int64(Some(index)))) => {
            parents.columns().get(*index as usize)
        }
        _ => None,
    };
    let field = field.ok_or_else(|| Error::internal("a struct lacks a field"))?;
    if parents.null_count() == 0 {
        return Ok(Arc::clone(field));
    }
    Ok(nullif(field, &is_null(parents)?)?)
}

impl Context<'_> {
    /// Plans `value.name`: a field of a struct or of each struct in an array, or the value of a key.
    ///
    /// # Errors
    /// If the value has no such field.
    pub fn field(&self, value: Typed, name: &str) -> Result<Typed> {
        match &value.ty {
            Type::Struct(fields) => {
                let index = find_field(fields, name)?;
                self.field_at(value, index)
            }
            Type::Array(element) if let Type::Struct(fields) = element.as_ref() => {
                let index = find_field(fields, name)?;
                let result = Type::array(fields[index].ty.clone());
                Ok(self.kernel(FIELD_OF_EACH, [value, Typed::from(index as i64)], result))
            }
            Type::Map(..) => self.subscript(value, name.into()),
            Type::Null => Ok(value),
            other => {
                let class = match other {
                    Type::Array(_) => ErrorClass::DatatypeMismatch,
                    _ => ErrorClass::InvalidExtractBaseFieldType,
                };
                let message = format!("the value is {other}, which has no field `{name}`");
                Err(Error::new(class, message).about(name))
            }
        }
    }

    /// Plans reading the field at `index` of a struct.
    ///
    /// # Errors
    /// If the value has no such field.
    pub fn field_at(&self, value: Typed, index: usize) -> Result<Typed> {
        let fields = if let Type::Struct(fields) = &value.ty { &fields[..] } else { &[] };
        let Some(StructField { name, ty }) = fields.get(index).cloned() else {
            let message = format!("{} has no field at position {}", value.ty, index + 1);
            return Err(Error::new(ErrorClass::FieldNotFound, message));
        };
        // Scans skip files and columns by `get_field`, which finds the first field of a name.
        let has_own_name = !name.is_empty() && fields[..index].iter().all(|own| own.name != name);
        if has_own_name && is_column_path(&value.expr) {
            let actual = ty.to_nested_field("", self.time_zone());
            return Ok(self.adopt(get_field(value.expr, name), actual.data_type(), ty));
        }
        Ok(self.kernel(FIELD, [value, Typed::from(index as i64)], ty))
    }

    /// Plans `value[key]`, for an array, a map, or a struct and a constant name.
    ///
    /// # Errors
    /// If the value has no such parts.
    pub fn subscript(&self, value: Typed, key: Typed) -> Result<Typed> {
        let [value, key] = for_lookup(self, value, key)?;
        let name = key.as_literal().and_then(|name| name.try_as_str().flatten());
        let (key_type, result) = match (&value.ty, name) {
            (Type::Map(wanted, result), _)
                if wanted.is_orderable()
                    && (can_store_assign(&key.ty, wanted)
                        || (key.ty.is_string() && wanted.is_atomic())) =>
            {
                (wanted.as_ref().clone(), result.as_ref().clone())
            }
            (Type::Map(wanted, result), _) if **wanted == Type::Null => {
                return self.null(result.as_ref().clone());
            }
            (Type::Array(element), _) if key.ty.is_integral() || key.ty == Type::Null => {
                (Type::BigInt, element.as_ref().clone())
            }
            (Type::Struct(_) | Type::Array(_), Some(name)) => return self.field(value, name),
            (Type::Null, _) => return Ok(value),
            (container, _) => {
                let (class, advice) = match container {
                    Type::Array(_) => (ErrorClass::DatatypeMismatch, "an integer"),
                    Type::Map(..) => (ErrorClass::DatatypeMismatch, "a value of its keys' type"),
                    Type::Struct(_) => (ErrorClass::InvalidExtractFieldType, "a field's name"),
                    _ => (ErrorClass::InvalidExtractBaseFieldType, "an array, a map or a struct"),
                };
                let message = format!("{container} has no part [{}]. Use {advice}", key.ty);
                return Err(Error::new(class, message));
            }
        };
        Ok(self.kernel(SUBSCRIPT, [value, self.cast(key, &key_type)?], result))
    }

    /// Plans a struct with these fields, whose names may repeat.
    ///
    /// # Errors
    /// If a field cannot be part of a struct.
    pub fn structure(&self, fields: Vec<(String, Typed)>) -> Result<Typed> {
        let ty = Type::structure(fields.iter().map(|(name, value)| (name, value.ty.clone())));
        Ok(self.kernel(STRUCT, fields.into_iter().map(|(_, value)| value), ty))
    }
}

/// Returns whether `expr` is a column or a field below one. The fields of a NULL struct in a column
/// are NULL themselves, which `get_field` relies on.
fn is_column_path(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) => true,
        Expr::ScalarFunction(call) => call.name() == "get_field",
        _ => false,
    }
}

fn find_field(fields: &[StructField], name: &str) -> Result<usize> {
    const MAX_LISTED: usize = 8;
    let mut found = (0..fields.len()).filter(|index| same_name(&fields[*index].name, name));
    let (class, message) = match (found.next(), found.next()) {
        (Some(index), None) => return Ok(index),
        (Some(_), Some(_)) => (
            ErrorClass::AmbiguousReferenceToFields,
            format!("the struct has several fields named `{name}`. Rename them with a cast"),
        ),
        (None, _) => {
            let advice = suggestion(name, fields.iter().map(|field| field.name.as_str()));
            let advice = if advice.is_empty() && !fields.is_empty() {
                let names = fields.iter().take(MAX_LISTED).map(|field| format!("`{}`", field.name));
                let more = if fields.len() > MAX_LISTED { " and more" } else { "" };
                format!(". The choices are {}{more}", names.collect::<Vec<_>>().join(", "))
            } else {
                advice
            };
            (ErrorClass::FieldNotFound, format!("the struct has no field `{name}`{advice}"))
        }
    };
    Err(Error::new(class, message).about(name))
}

fn unnamed_struct(call: Call) -> Result<Typed> {
    let names = call.labels.iter().enumerate();
    let names = names.map(|(at, label)| label.map_or_else(|| format!("col{}", at + 1), From::from));
    call.cx.structure(names.zip(call.args).collect())
}

fn named_struct(call: Call) -> Result<Typed> {
    if !call.args.len().is_multiple_of(2) {
        let message = "`named_struct` needs a value after each name";
        return Err(Error::new(ErrorClass::WrongNumArgs, message));
    }
    let names = call.args.iter().step_by(2).map(|name| {
        let name = if name.ty.is_string() { call.cx.constant(name)? } else { None };
        let name = name.and_then(|name| name.try_as_str().flatten().map(str::to_owned));
        name.ok_or_else(|| call.mismatch("a constant string as each field's name"))
    });
    let names = names.collect::<Result<Vec<_>>>()?;
    call.cx.structure(names.into_iter().zip(call.args.into_iter().skip(1).step_by(2)).collect())
}
