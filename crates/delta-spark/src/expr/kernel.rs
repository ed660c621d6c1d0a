//! The operations that DataFusion has no expression for, as one kind of scalar function.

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

use crate::convert::{cast_kernel, variant};
use crate::expr::{arithmetic, bar, elements, scalar_kernels, short_decimals, wire};

pub const VARIANT_PATH: &str = "__variant_path";

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kernel {
    /// Operators between values of one type, applied from left to right. They fail on overflow
    /// and on division by zero. A chain is one call because DataFusion's planning time is cubic
    /// in the depth of nested calls.
    Checked(#[serde(with = "wire::operators")] Vec<Operator>),
    /// An operator on two decimals, rounded half up to this precision and scale.
    Decimal(#[serde(with = "wire::operator")] Operator, u8, i8),
    /// `a DIV b`
    WholeDivision,
    /// Clears the sign of NaN, with which Arrow would sort it below every number.
    PlainNan,
    /// An integer that orders as a float does, and the way back.
    OrderKey,
    FromOrderKey,
    SquareRoot,
    Power,
    InitCap,
    RoundFloat,
    Bar,
    /// Text that is the same for two values only if they are equal, whatever their type.
    Identity,
    ParseJson {
        or_null: bool,
    },
    ToVariant,
    /// The variant at a path. In JSON text, it is the text there.
    VariantPath,
    IsVariantNull,
    /// Makes the fields of a NULL struct NULL.
    NullFields,
    /// Replaced by a literal once its argument's type is known.
    TypeOf,
    Cast {
        #[serde(with = "wire::data_type")]
        to: DataType,
        or_null: bool,
    },
    Store {
        #[serde(with = "wire::data_type")]
        to: DataType,
        column: String,
    },
    /// An element of an array, counted from `first`, or a value of a map.
    Element {
        first: i64,
        or_null: bool,
    },
}

impl Kernel {
    pub fn function(self) -> ScalarUDF {
        ScalarUDF::from(Function {
            kernel: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }

    /// The kernel and the arguments of an expression that calls one.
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

    /// Calls of different kernels must not share a column name.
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
            // The metadata says whether the element is a variant.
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
        // A CASE runs its branch on an empty batch, where constants must not fail.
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
        let arrays = ColumnarValue::values_to_arrays(&args)?;
        let result = match (&self.kernel, arrays.as_slice()) {
            (Kernel::Decimal(operator, precision, scale), [left, right]) => {
                arithmetic::decimal(*operator, left, right, *precision, *scale)?
            }
            (Kernel::WholeDivision, [left, right]) => arithmetic::whole_division(left, right)?,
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
            (Kernel::Cast { to, or_null }, [values]) if variant::is_variant(values.data_type()) => {
                let zone = config_options.execution.time_zone.as_deref().unwrap_or("UTC");
                variant::to_values(values, to, *or_null, zone)?
            }
            (Kernel::Cast { to, or_null }, [values]) => {
                cast_kernel::cast(values, &arg_fields[0], to, *or_null)?
            }
            (Kernel::Store { to, column }, [values]) => {
                cast_kernel::store(values, &arg_fields[0], to, column)?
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
