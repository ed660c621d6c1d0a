//! Spark's scalar functions that DataFusion lacks or computes differently. Each is a [`Builtin`]: a
//! name, a type rule and an implementation.
//!
//! All of them are registered, so that a worker can find each by name. Those whose names start with
//! `__` are internal, and are called only by rewritten SQL, such as templates, or by the analysis.

pub(crate) mod arrays;
mod json;
pub(crate) mod numbers;
pub(crate) mod ordering;
pub(crate) mod regexps;
mod texts;
pub(crate) mod times;

use std::hash::{Hash, Hasher};

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use delta_error::{Error, ErrorClass, Place};

/// The types that the arguments are cast to, and the type of the result.
type Types = (Vec<DataType>, DataType);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    /// Returns `None` if the function does not take arguments of these types.
    types: fn(&[DataType]) -> Option<Types>,
    compute: fn(&Call) -> Result<ArrayRef>,
}

pub(crate) fn all() -> impl Iterator<Item = ScalarUDF> {
    let groups =
        [arrays::ALL, json::ALL, numbers::ALL, ordering::ALL, regexps::ALL, texts::ALL, times::ALL];
    groups.into_iter().flatten().map(|builtin| builtin.function())
}

impl Builtin {
    fn function(self) -> ScalarUDF {
        Function { builtin: self, signature: Signature::user_defined(Volatility::Immutable) }.into()
    }

    pub(crate) fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.function().call(arguments.into())
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The kind of a parameter, for functions whose parameter types do not depend on each other.
#[derive(Clone, Copy)]
enum Parameter {
    Text,
    Int,
    Date,
    Timestamp,
}

/// Matches the `given` argument types against a fixed list of parameters, of which the last
/// `optional` may be omitted. Returns `None` if they do not match.
fn fixed(
    given: &[DataType],
    parameters: &[Parameter],
    optional: usize,
    result: DataType,
) -> Option<Types> {
    if !(parameters.len() - optional..=parameters.len()).contains(&given.len()) {
        return None;
    }
    let types = given.iter().zip(parameters).map(|(given, parameter)| match parameter {
        Parameter::Text if given.is_string() => Some(given.clone()),
        Parameter::Text => (!given.is_nested()).then_some(DataType::Utf8),
        Parameter::Int => {
            (given.is_numeric() || given.is_string() || given.is_null()).then_some(DataType::Int32)
        }
        Parameter::Date => matches!(given, DataType::Date32).then_some(DataType::Date32),
        Parameter::Timestamp => {
            let microseconds = |zone| DataType::Timestamp(TimeUnit::Microsecond, zone);
            match given {
                DataType::Timestamp(_, zone) => Some(microseconds(zone.clone())),
                DataType::Null | DataType::Date32 => Some(microseconds(None)),
                _ => None,
            }
        }
    });
    Some((types.collect::<Option<_>>()?, result))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    builtin: Builtin,
    signature: Signature,
}

impl Function {
    fn types(&self, given: &[DataType]) -> Result<Types> {
        (self.builtin.types)(given).ok_or_else(|| {
            DataFusionError::from(
                Error::new(
                    ErrorClass::DatatypeMismatch,
                    format!("`{}` takes other arguments", self.name()),
                )
                .at(Place::Function(self.name().to_owned())),
            )
        })
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.builtin.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.types(given)?.0)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.types(given)?.1)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.args.iter().any(|argument| matches!(argument, ColumnarValue::Array(_))) {
            return Ok((self.builtin.compute)(&Call(call))?.into());
        }
        call.number_rows = 1;
        Ok(ScalarValue::try_from_array(&(self.builtin.compute)(&Call(call))?, 0)?.into())
    }
}

/// The arguments of a call for one batch of rows, already coerced to the function's parameter
/// types.
struct Call(ScalarFunctionArgs);

impl Call {
    fn rows(&self) -> usize {
        self.0.number_rows
    }

    fn arity(&self) -> usize {
        self.0.args.len()
    }

    fn result_type(&self) -> &DataType {
        self.0.return_type()
    }

    fn array(&self, index: usize) -> Result<ArrayRef> {
        self.0.args[index].to_array(self.rows())
    }

    fn primitives<T: ArrowPrimitiveType>(&self, index: usize) -> Result<PrimitiveArray<T>> {
        Ok(self.array(index)?.as_primitive().clone())
    }

    fn texts(&self, index: usize) -> Result<StringViewArray> {
        Ok(cast(&self.array(index)?, &DataType::Utf8View)?.as_string_view().clone())
    }

    /// Returns a lazy parser for the string argument at `index`, such as a pattern or a time zone.
    fn parsed<T>(&self, index: usize, parse: fn(&str) -> Result<T>) -> Result<Parsed<T>> {
        let texts = match &self.0.args[index] {
            ColumnarValue::Array(texts) => cast(texts, &DataType::Utf8View)?,
            ColumnarValue::Scalar(text) => cast(&text.to_array()?, &DataType::Utf8View)?,
        };
        Ok(Parsed { texts: texts.as_string_view().clone(), parse, last: None })
    }
}

/// A string argument that is parsed lazily by row. The last result is cached, so consecutive equal
/// strings are parsed once.
struct Parsed<T> {
    /// One string for each row, or a single string for all rows.
    texts: StringViewArray,
    parse: fn(&str) -> Result<T>,
    last: Option<(usize, T)>,
}

impl<T> Parsed<T> {
    fn constant(text: &str, parse: fn(&str) -> Result<T>) -> Self {
        Self { texts: StringViewArray::from(vec![text]), parse, last: None }
    }

    /// Returns the parsed value for `row`, or `None` if its string is NULL.
    fn get(&mut self, row: usize) -> Result<Option<&T>> {
        let row = if self.texts.len() == 1 { 0 } else { row };
        if self.texts.is_null(row) {
            return Ok(None);
        }
        let text = self.texts.value(row);
        if !matches!(self.last, Some((last, _)) if last == row || self.texts.value(last) == text) {
            self.last = Some((row, (self.parse)(text)?));
        }
        Ok(self.last.as_ref().map(|(_, parsed)| parsed))
    }
}
