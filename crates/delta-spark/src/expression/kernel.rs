//! Kernels, which are functions on Arrow arrays, and their calls in a plan.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};
use delta_error::{Place, Result};
use delta_syntax::ast::Span;
use serde::{Deserialize, Serialize};

use super::Typed;
use super::batch::{Batch, Cache};
use super::conform::{conform, single_value, with_null_fields, with_plain_nan};
use super::repeats::Repeats;
use crate::types::Type;

/// Computes one value for each row of a batch. The result may use any Arrow encoding of its type,
/// such as `Utf8` for `Utf8View`, and other names for the fields inside of it.
pub(crate) type Compute = fn(&Batch) -> Result<ArrayRef>;

/// Merges a call into the call whose first argument it is. It gets its own arguments, and the name
/// and the other arguments of the outer kernel. It returns a kernel that does the work of both,
/// with its arguments.
pub(crate) type Absorb = fn(&[Expr], &str, &[Expr]) -> Option<(Kernel, Vec<Typed>)>;

/// A function on Arrow arrays. Workers find it by its name, which no other kernel has.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Kernel {
    pub name: &'static str,
    compute: Compute,
    volatility: Volatility,
    /// Whether the result is NULL if any argument is.
    is_strict: bool,
    /// Whether a row costs less than finding out that its argument is a repeat.
    is_cheap: bool,
    absorb: Option<Absorb>,
}

impl Kernel {
    /// Defines a kernel whose result depends only on its arguments and the time zone.
    pub(crate) const fn new(name: &'static str, compute: Compute) -> Self {
        Self {
            name,
            compute,
            volatility: Volatility::Immutable,
            is_strict: false,
            is_cheap: false,
            absorb: None,
        }
    }

    /// Defines a kernel that may give another result for each row, as `rand` does.
    pub(crate) const fn volatile(name: &'static str, compute: Compute) -> Self {
        Self {
            name,
            compute,
            volatility: Volatility::Volatile,
            is_strict: false,
            is_cheap: false,
            absorb: None,
        }
    }

    /// Says that a NULL argument gives NULL. Beside a constant NULL, the other arguments are then
    /// not computed, so they cannot fail.
    pub(crate) const fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Says that the kernel does little more than copy its arguments. Others compute the result for
    /// a string that repeats only once.
    pub(crate) const fn cheap(self) -> Self {
        Self { is_cheap: true, ..self }
    }

    /// Lets the optimizer merge calls. Before it, they must stay apart, since GROUP BY may have the
    /// inner one as a key.
    pub(crate) const fn absorbing(self, absorb: Absorb) -> Self {
        Self { absorb: Some(absorb), ..self }
    }

    /// Returns the function that DataFusion calls to run this kernel as `call` describes. Its errors
    /// point at `span`.
    pub(crate) fn function(self, call: KernelCall, span: Span) -> ScalarUDF {
        let data_type = call.result.to_arrow(&call.time_zone);
        let forms = vec![TypeSignature::VariadicAny, TypeSignature::Nullary];
        ScalarUDF::from(Function {
            kernel: self,
            field: Arc::new(Field::new(self.name, data_type, true)),
            signature: Signature::one_of(forms, self.volatility),
            call,
            span,
            cache: Cache::default(),
        })
    }
}

/// Describes a plan's call of a kernel, so that a worker can rebuild it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelCall {
    pub(crate) name: String,
    pub(crate) arguments: Vec<Type>,
    pub(crate) result: Type,
    pub(crate) time_zone: String,
}

impl KernelCall {
    /// Returns the description of `function`, or `None` if it is not a kernel.
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref::<Function>().map(|function| &function.call)
    }

    /// Returns the description and the arguments if `expr` calls `kernel`.
    pub(crate) fn matching<'a>(expr: &'a Expr, kernel: &Kernel) -> Option<(&'a Self, &'a [Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Self::of(&call.func).filter(|own| own.name == kernel.name).map(|own| (own, &call.args[..]))
    }
}

#[derive(Debug)]
struct Function {
    kernel: Kernel,
    call: KernelCall,
    /// No part of the identity, so that equal calls in two places are computed once.
    span: Span,
    field: FieldRef,
    signature: Signature,
    cache: Cache,
}

impl Function {
    fn compute(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
        let batch = Batch::new(arguments, rows, &self.call, &self.cache);
        let result = (self.kernel.compute)(&batch).map_err(|error| match self.span.place() {
            Place::Unknown => error,
            place => error.at(place),
        })?;
        let result = with_plain_nan(conform(&result, self.field.data_type())?);
        Ok(with_null_fields(&result)?.unwrap_or(result))
    }

    /// Returns one call in the place of this one and the call that is its first argument.
    fn absorbed(&self, arguments: &[Expr]) -> Option<Expr> {
        let [Expr::ScalarFunction(inner), rest @ ..] = arguments else { return None };
        let absorb = inner.func.inner().downcast_ref::<Self>()?.kernel.absorb?;
        let (kernel, arguments) = absorb(&inner.args, self.kernel.name, rest)?;
        let (exprs, arguments) = arguments.into_iter().map(|own| (own.expr, own.ty)).unzip();
        let call = KernelCall { name: kernel.name.to_owned(), arguments, ..self.call.clone() };
        Some(kernel.function(call, self.span).call(exprs))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.call == other.call
    }
}

impl Eq for Function {}

impl Hash for Function {
    /// DataFusion merges two calls with the same name, arguments and hash, without comparing their
    /// functions. So the hash must tell a cast to INT from one to STRING.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.call.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.name
    }

    /// Includes the result's type, since two casts of one value differ in nothing else.
    fn schema_name(&self, arguments: &[Expr]) -> datafusion::error::Result<String> {
        let arguments: Vec<_> =
            arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("{}({})::{}", self.name(), arguments.join(","), self.call.result))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.field.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        Ok(Arc::clone(&self.field))
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        _: &SimplifyContext,
    ) -> datafusion::error::Result<ExprSimplifyResult> {
        let is_null = |argument: &Expr| argument.as_literal().is_some_and(ScalarValue::is_null);
        if self.kernel.is_strict && arguments.iter().any(is_null) {
            let null = ScalarValue::try_from(self.field.data_type())?;
            return Ok(ExprSimplifyResult::Simplified(Expr::Literal(null, None)));
        }
        Ok(match self.absorbed(&arguments) {
            Some(call) => ExprSimplifyResult::Simplified(call),
            None => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        // CASE can evaluate a branch on an empty batch, where constant arguments must not fail.
        if call.number_rows == 0 {
            return Ok(new_empty_array(self.field.data_type()).into());
        }
        let is_constant = self.kernel.volatility != Volatility::Volatile
            && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { call.number_rows };
        if !self.kernel.is_cheap
            && self.kernel.volatility != Volatility::Volatile
            && let Some(repeats) = Repeats::find(&call.args)?
            && let Some(result) =
                repeats.spread(&self.compute(&repeats.arguments, repeats.rows)?)?
        {
            return Ok(result.into());
        }
        let result = self.compute(&call.args, rows)?;
        Ok(if is_constant { single_value(&result)?.into() } else { result.into() })
    }
}
