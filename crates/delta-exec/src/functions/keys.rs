//! Functions that give equal values equal bytes, for the keys of sorts, groups, joins and windows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, make_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

/// An internal function that turns a value into a key that Arrow compares as SQL requires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// Normalizes floats, also in lists and structs: -0.0 becomes 0.0, and all NaNs get the same
    /// bits.
    PlainFloats,
    /// Encodes a nested value as bytes that sort in the value's order. A NULL inside the value
    /// sorts first if `null_is_least`, and otherwise last.
    Bytes { null_is_least: bool },
}

impl Key {
    pub(super) const ALL: [Self; 3] = [
        Self::PlainFloats,
        Self::Bytes { null_is_least: true },
        Self::Bytes { null_is_least: false },
    ];

    pub(super) fn function(self) -> ScalarUDF {
        ScalarUDF::from(KeyFunction(self, Signature::any(1, Volatility::Immutable)))
    }

    /// Wraps `value` in a call of this function, unless it already is such a call.
    pub(crate) fn of(self, value: Expr) -> Expr {
        let function = self.function();
        match &value {
            Expr::ScalarFunction(call) if *call.func == function => value,
            _ => function.call(vec![value]),
        }
    }
}

/// Wraps `key` in [`Key::PlainFloats`] if its type, `data_type`, contains floats.
pub(crate) fn normalize_float_key(key: &mut Expr, data_type: &DataType) {
    if has_floats(data_type) {
        *key = Key::PlainFloats.of(std::mem::take(key));
    }
}

pub(crate) fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Float32 | DataType::Float64 => true,
        DataType::List(inner) | DataType::LargeList(inner) | DataType::FixedSizeList(inner, _) => {
            has_floats(inner.data_type())
        }
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        _ => false,
    }
}

/// Replaces -0.0 with 0.0 and every NaN with one NaN, including inside lists and structs.
pub(crate) fn with_plain_floats(values: &ArrayRef) -> Result<ArrayRef> {
    // Adding zero turns -0.0 into 0.0.
    Ok(match values.data_type() {
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| {
                if value.is_nan() { f32::NAN } else { value + 0.0 }
            }))
        }
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| {
                if value.is_nan() { f64::NAN } else { value + 0.0 }
            }))
        }
        nested if has_floats(nested) => {
            let data = values.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            let children = children.map(|child| Ok(with_plain_floats(&child)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(values),
    })
}

fn sortable_bytes(values: ArrayRef, null_is_least: bool) -> Result<ArrayRef> {
    let order = SortOptions { descending: false, nulls_first: null_is_least };
    let field = SortField::new_with_options(values.data_type().clone(), order);
    let rows = RowConverter::new(vec![field])?.convert_columns(&[Arc::clone(&values)])?;
    let bytes = rows.iter().enumerate().map(|(at, row)| values.is_valid(at).then(|| row.data()));
    Ok(Arc::new(bytes.collect::<LargeBinaryArray>()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct KeyFunction(Key, Signature);

impl ScalarUDFImpl for KeyFunction {
    fn name(&self) -> &str {
        match self.0 {
            Key::PlainFloats => "__plain_floats",
            Key::Bytes { null_is_least: true } => "__sort_key",
            Key::Bytes { null_is_least: false } => "__sort_key_nulls_last",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(if self.0 == Key::PlainFloats { types[0].clone() } else { DataType::LargeBinary })
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let field = args.arg_fields[0].as_ref().clone();
        let data_type = self.return_type(std::slice::from_ref(field.data_type()))?;
        Ok(Arc::new(field.with_name(self.name()).with_data_type(data_type)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let plain = with_plain_floats(&call.args[0].to_array(call.number_rows)?)?;
        Ok(ColumnarValue::Array(match self.0 {
            Key::PlainFloats => plain,
            Key::Bytes { null_is_least } => sortable_bytes(plain, null_is_least)?,
        }))
    }
}
