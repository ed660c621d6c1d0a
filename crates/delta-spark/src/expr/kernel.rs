//! [`Kernel`]: the operations that DataFusion has no expression for, all implemented by one scalar
//! UDF type.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use delta_error::{Error, ErrorClass, Place};
use serde::{Deserialize, Serialize};

use crate::convert::cast_kernel::{self, Mode};
use crate::convert::variant;
use crate::expr::{arithmetic, bar, elements, scalar_kernels, short_decimals, wire};

/// The name of the function that extracts the value at a path from a variant or a JSON string.
pub const VARIANT_PATH: &str = "__variant_path";

/// An operation with Spark's semantics that a plan calls as a scalar function. It is serializable,
/// so that a worker can rebuild the function with its parameters.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kernel {
    /// Operators between values of one type, applied from left to right. They fail on overflow
    /// and on division by zero. A chain is one call because DataFusion's planning time is cubic
    /// in the depth of nested calls.
    Checked(#[serde(with = "wire::operators")] Vec<Operator>),
    /// An operator on two decimals, with the result rounded half up to this precision and scale.
    Decimal(#[serde(with = "wire::operator")] Operator, u8, i8),
    /// `a DIV b`: the quotient truncated to a BIGINT.
    WholeDivision,
    /// Clears the sign bit of NaN. Arrow would sort a negative NaN below every number.
    PlainNan,
    /// Maps a float to a BIGINT that has the same sort order.
    OrderKey,
    /// The inverse of [`Self::OrderKey`], which returns a DOUBLE.
    FromOrderKey,
    /// `sqrt(x)`, which returns NaN for a negative number.
    SquareRoot,
    /// `power(base, exponent)`, with Java's results in the edge cases.
    Power,
    /// `initcap(text)`, where only a space starts a new word.
    InitCap,
    /// `round(x, places)` for a float, which rounds its decimal representation half up.
    RoundFloat,
    /// `bar(value, min, max, width)`, which draws a bar of block characters.
    Bar,
    /// Formats a value of any type as a string that can serve as a key: two values get the same
    /// string only if they are equal.
    Identity,
    /// `parse_json(text)`, which returns a variant.
    ParseJson {
        /// Whether invalid JSON gives NULL instead of an error, as in `try_parse_json`.
        or_null: bool,
    },
    /// `to_variant_object(x)`, which converts a value to a variant.
    ToVariant,
    /// Extracts the value at a path: a variant from a variant, or a string from a JSON string.
    VariantPath,
    /// `is_variant_null(v)`: whether a variant is JSON's `null`.
    IsVariantNull,
    /// Makes the fields of a NULL struct NULL.
    NullFields,
    /// `typeof(x)`. The analysis replaces the call with a literal once the argument's type is
    /// known.
    TypeOf,
    /// Spark's ANSI cast.
    Cast {
        /// The target type.
        #[serde(with = "wire::data_type")]
        to: DataType,
        /// Whether a value that cannot be cast gives NULL instead of an error, as in TRY_CAST.
        or_null: bool,
    },
    /// Spark's ANSI cast of a value that is written to a table column.
    Store {
        /// The column's type.
        #[serde(with = "wire::data_type")]
        to: DataType,
        /// The column's name, for error messages.
        column: String,
    },
    /// Looks up an array element by index, or a map value by key.
    Element {
        /// The index of an array's first element: 0 for `a[i]` and `get`, and 1 for `element_at`.
        first: i64,
        /// Whether an array index that is out of bounds gives NULL instead of an error.
        or_null: bool,
    },
}

impl Kernel {
    /// Returns the scalar UDF that evaluates this kernel.
    pub fn function(self) -> ScalarUDF {
        ScalarUDF::from(Function {
            kernel: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }

    /// Returns the kernel that `expr` calls and its arguments, or `None` if `expr` is not a kernel
    /// call.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((&call.func.inner().downcast_ref::<Function>()?.kernel, &call.args))
    }

    pub(crate) fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.function().call(arguments.into())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kernel: Kernel,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match &self.kernel {
            Kernel::Checked(_) => "checked",
            Kernel::Decimal(operator, ..) => match operator {
                Operator::Plus => "add",
                Operator::Minus => "subtract",
                Operator::Multiply => "multiply",
                _ => "divide",
            },
            Kernel::WholeDivision => "div",
            Kernel::PlainNan => "plain_nan",
            Kernel::OrderKey => "order_key",
            Kernel::FromOrderKey => "from_order_key",
            Kernel::SquareRoot => "sqrt",
            Kernel::Power => "power",
            Kernel::TypeOf => "typeof",
            Kernel::NullFields => "null_fields",
            Kernel::InitCap => "initcap",
            Kernel::RoundFloat => "round",
            Kernel::Bar => "bar",
            Kernel::Identity => "__identity",
            Kernel::ParseJson { or_null: false } => "parse_json",
            Kernel::ParseJson { or_null: true } => "try_parse_json",
            Kernel::ToVariant => "to_variant_object",
            Kernel::VariantPath => VARIANT_PATH,
            Kernel::IsVariantNull => "is_variant_null",
            Kernel::Cast { or_null: false, .. } | Kernel::Store { .. } => "cast",
            Kernel::Cast { or_null: true, .. } => "try_cast",
            Kernel::Element { first: 0, or_null: false } => "subscript",
            Kernel::Element { first: 0, or_null: true } => "get",
            Kernel::Element { or_null: false, .. } => "element_at",
            Kernel::Element { or_null: true, .. } => "try_element_at",
        }
    }

    /// Includes the kernel's parameters in the column name, since different kernels can have the
    /// same function name.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let arguments: Vec<_> =
            arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("{:?}({})", self.kernel, arguments.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let first = types.first().cloned().unwrap_or(DataType::Null);
        Ok(match &self.kernel {
            Kernel::Checked(_) | Kernel::PlainNan | Kernel::RoundFloat | Kernel::NullFields => {
                first
            }
            Kernel::Decimal(_, precision, scale) => DataType::Decimal128(*precision, *scale),
            Kernel::WholeDivision | Kernel::OrderKey => DataType::Int64,
            Kernel::FromOrderKey | Kernel::SquareRoot | Kernel::Power => DataType::Float64,
            Kernel::InitCap | Kernel::Bar | Kernel::Identity | Kernel::TypeOf => DataType::Utf8,
            Kernel::VariantPath if first.is_string() => DataType::Utf8,
            Kernel::ParseJson { .. } | Kernel::ToVariant | Kernel::VariantPath => {
                variant::data_type()
            }
            Kernel::IsVariantNull => DataType::Boolean,
            Kernel::Cast { to, .. } | Kernel::Store { to, .. } => to.clone(),
            Kernel::Element { .. } => elements::element_field(&first)?.data_type().clone(),
        })
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> =
            arguments.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let field = Field::new(self.name(), self.return_type(&types)?, true);
        Ok(Arc::new(match (&self.kernel, types.first()) {
            // Keep the element's metadata, which says whether it is a variant.
            (Kernel::Element { .. }, Some(container)) => {
                field.with_metadata(elements::element_field(container)?.metadata().clone())
            }
            (Kernel::NullFields, Some(_)) => {
                field.with_metadata(arguments.arg_fields[0].metadata().clone())
            }
            _ => field,
        }))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // CASE can evaluate a branch on an empty batch, and constant arguments must not cause an
        // error then.
        let no_rows = (call.number_rows == 0).then(|| new_empty_array(call.return_type()));
        self.compute(call).or_else(|error| no_rows.map(ColumnarValue::Array).ok_or(error))
    }
}

impl Function {
    fn compute(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ScalarFunctionArgs { args, arg_fields, config_options, .. } = call;
        let name = self.name();
        if let (Kernel::Checked(operators), [first, rest @ ..]) = (&self.kernel, args.as_slice()) {
            return operators
                .iter()
                .zip(rest)
                .try_fold(first.clone(), |left, (operator, right)| {
                    arithmetic::checked(*operator, &left, right)
                });
        }
        if let (Kernel::Decimal(operator, precision, scale), [left, right]) =
            (&self.kernel, args.as_slice())
            && let Some(result) =
                short_decimals::compute(*operator, [left, right], *precision, *scale)
        {
            return Ok(ColumnarValue::Array(result));
        }
        let zone = config_options.execution.time_zone.as_deref().unwrap_or("UTC");
        let arrays = ColumnarValue::values_to_arrays(&args)?;
        let result = match (&self.kernel, arrays.as_slice()) {
            (Kernel::Decimal(operator, precision, scale), [left, right]) => {
                arithmetic::decimal(*operator, left, right, *precision, *scale)?
            }
            (Kernel::WholeDivision, [left, right]) => arithmetic::integer_division(left, right)?,
            (Kernel::PlainNan, [values]) => arithmetic::with_plain_nan(values),
            (Kernel::NullFields, [values]) => elements::with_null_fields(values)?,
            (Kernel::OrderKey, [values]) => scalar_kernels::to_order_key(values)?,
            (Kernel::FromOrderKey, [keys]) => scalar_kernels::from_order_key(keys),
            (Kernel::InitCap, [texts]) => scalar_kernels::initcap(texts)?,
            (Kernel::RoundFloat, [values, places]) => scalar_kernels::round(values, places)?,
            (Kernel::Bar, [values, lows, highs, widths]) => {
                bar::draw([values, lows, highs, widths])?
            }
            (Kernel::Identity, [values]) => Arc::new(arrow::array::StringArray::from(
                crate::convert::text::to_json_values(values, &arg_fields[0])?,
            )),
            (Kernel::ParseJson { or_null }, [texts]) => variant::parse(texts, *or_null)?,
            (Kernel::ToVariant, [values]) => variant::from_values(values)?,
            (Kernel::VariantPath, [texts, paths]) if texts.data_type().is_string() => {
                variant::get_in_text(texts, paths)?
            }
            (Kernel::VariantPath, [values, paths]) => variant::get(values, paths)?,
            (Kernel::IsVariantNull, [values]) => variant::is_null(values)?,
            (Kernel::SquareRoot, [values]) => scalar_kernels::square_root(values)?,
            (Kernel::Power, [bases, exponents]) => scalar_kernels::power(bases, exponents)?,
            (Kernel::Cast { to, or_null }, [values]) => {
                cast_kernel::cast(values, &arg_fields[0], to, Mode { or_null: *or_null, zone })?
            }
            (Kernel::Store { to, column }, [values]) => {
                cast_kernel::store(values, &arg_fields[0], to, column, zone)?
            }
            (Kernel::Element { first, or_null }, [container, key]) => {
                elements::element(container, key, *first, *or_null)?
            }
            _ => {
                return Err(Error::new(
                    ErrorClass::WrongNumArgs,
                    format!("`{name}` was given {} arguments", arrays.len()),
                )
                .at(Place::Function(name.to_string()))
                .into());
            }
        };
        if args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(datafusion::common::ScalarValue::try_from_array(
                &result, 0,
            )?));
        }
        Ok(ColumnarValue::Array(result))
    }
}
