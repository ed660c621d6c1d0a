//! What `from_json`, `from_csv` and `from_xml` share: their schema, and what becomes of a
//! malformed record.

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};
use serde_json::Value;

use super::options::Options;
use crate::convert::column::Column;
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

/// Takes a call's argument at `index`, which is a constant that describes a type.
pub(super) fn take_schema(call: &mut Call, index: usize) -> Result<Type> {
    let text = call.cx.constant(&call.args.remove(index))?;
    let Some(text) = text.as_ref().and_then(|text| text.try_as_str().flatten()) else {
        let name = call.name;
        let message = format!("the schema of `{name}` must be a constant string, such as 'a INT'");
        return Err(Error::new(ErrorClass::InvalidSchema, message));
    };
    if !text.trim_start().starts_with(['{', '"']) {
        return parse_ddl(text);
    }
    let json = serde_json::from_str(text).map_err(|_| not_a_type(text))?;
    from_json_schema(&json)
}

fn parse_ddl(text: &str) -> Result<Type> {
    // The error's place would be in `text`, not in the statement.
    let parsed = delta_syntax::parse_schema(text).map_err(|error| {
        // To Spark, any mistake in a list of columns is one of syntax.
        let is_list =
            delta_syntax::code(text).get(1).is_some_and(|own| own.is_name() || own.text == ":");
        let class = if is_list { ErrorClass::ParseSyntaxError } else { error.class() };
        Error::new(class, format!("{error}, in the schema '{text:.200}'"))
    });
    Type::from_syntax(&parsed?)
}

fn not_a_type(text: &str) -> Error {
    Error::new(ErrorClass::InvalidSchema, format!("'{text:.200}' does not describe a type"))
}

/// Reads a type in the JSON form that Spark's `schema.json()` gives.
fn from_json_schema(json: &Value) -> Result<Type> {
    let invalid = || not_a_type(&json.to_string());
    if let Some(name) = json.as_str() {
        return parse_ddl(name);
    }
    match json["type"].as_str() {
        Some("array") => Ok(Type::array(from_json_schema(&json["elementType"])?)),
        Some("map") => Ok(Type::map(
            from_json_schema(&json["keyType"])?,
            from_json_schema(&json["valueType"])?,
        )),
        Some("struct") => {
            let fields = json["fields"].as_array().ok_or_else(invalid)?.iter().map(|field| {
                if !field["metadata"]["__COLLATIONS"].is_null() {
                    return Err(Error::unsupported("a collation in a schema of JSON"));
                }
                Ok((field["name"].as_str().ok_or_else(invalid)?, from_json_schema(&field["type"])?))
            });
            Ok(Type::structure(fields.collect::<Result<Vec<_>>>()?))
        }
        _ => Err(invalid()),
    }
}

/// Fails unless `ty` is a struct.
pub(super) fn check_struct(name: &str, ty: &Type) -> Result<()> {
    if matches!(ty, Type::Struct(_)) {
        return Ok(());
    }
    let message = format!("the schema of `{name}` must be a struct, and is {ty}");
    Err(Error::new(ErrorClass::InvalidSchema, message))
}

/// Fails if `ty` has a part that no format holds, or for which `is_refused` holds.
pub(super) fn check_parts(name: &str, ty: &Type, is_refused: fn(&Type) -> bool) -> Result<()> {
    let is_foreign =
        |ty: &Type| matches!(ty, Type::Time(_) | Type::Geometry(_) | Type::Geography(_));
    if ty.contains(&|part| is_foreign(part) || is_refused(part)) {
        let message = format!("the type {ty} is not supported in `{name}`");
        return Err(Error::new(ErrorClass::UnsupportedDatatype, message));
    }
    Ok(())
}

/// Fails if `ty` has a map whose keys are not strings.
pub(super) fn check_keys(name: &str, ty: &Type) -> Result<()> {
    if ty.contains(&|part| matches!(part, Type::Map(key, _) if !key.is_string())) {
        let message = format!("`{name}` needs maps whose keys are strings, and was given {ty}");
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    Ok(())
}

/// How much of a value was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Whole,
    /// The value was pushed, but some of its parts are NULL because they are malformed.
    Partial,
    /// There is no value. What was pushed of it must be taken back.
    Failed,
}

/// What becomes of malformed records.
pub(super) struct Mode {
    pub fails_fast: bool,
    /// The field that gets the text of a malformed record, and is not read from any.
    pub corrupt_field: Option<usize>,
}

impl Mode {
    pub(super) fn new(options: &Options, ty: &Type) -> Result<Self> {
        let mode = options.text("mode", "PERMISSIVE").to_uppercase();
        if mode == "DROPMALFORMED" {
            return Err(Error::new(
                ErrorClass::ParseModeUnsupported,
                "the mode DROPMALFORMED is not supported in a function. Use PERMISSIVE or FAILFAST",
            ));
        }
        let name = Self::corrupt_name(options);
        let fields = if let Type::Struct(fields) = ty { &fields[..] } else { &[] };
        let corrupt_field = fields.iter().position(|field| field.name == name);
        if corrupt_field.is_some_and(|index| !fields[index].ty.is_string()) {
            let message =
                format!("the field `{name}` gets malformed records, so it must be STRING");
            return Err(Error::new(ErrorClass::InvalidCorruptRecordType, message));
        }
        Ok(Self { fails_fast: mode == "FAILFAST", corrupt_field })
    }

    /// Returns the name of the field that gets the text of a malformed record.
    pub(super) fn corrupt_name(options: &Options) -> &str {
        options.text("columnNameOfCorruptRecord", "_corrupt_record")
    }

    /// Reads each record with `read`, which pushes one value unless it fails.
    pub(super) fn read_all<'a>(
        &self,
        batch: &Batch,
        records: impl IntoIterator<Item = Option<&'a str>>,
        mut read: impl FnMut(&'a str, &mut Column) -> Result<Outcome>,
    ) -> Result<ArrayRef> {
        let mut column = Column::new(batch.result_type());
        for (row, record) in records.into_iter().enumerate() {
            let Some(record) = record else {
                column.push_null();
                continue;
            };
            match read(record, &mut column)? {
                Outcome::Whole => continue,
                _ if self.fails_fast => {
                    let message = format!(
                        "the record '{record:.100}' is malformed, or does not fit the schema. \
                         Use the mode PERMISSIVE to get NULLs instead"
                    );
                    return Err(Error::new(ErrorClass::MalformedRecordInParsing, message));
                }
                Outcome::Partial => {}
                Outcome::Failed => {
                    column.truncate(row);
                    if matches!(column.ty(), Type::Struct(_)) {
                        column.close();
                    } else {
                        column.push_null();
                    }
                }
            }
            if let Some(index) = self.corrupt_field {
                column.children[index].truncate(row);
                column.children[index].push_text(record);
            }
        }
        column.finish(batch.time_zone())
    }
}
