//! Expressions with Spark's types, and the kernels that evaluate them.

mod batch;
mod conform;
mod context;
mod kernel;
mod repeats;

pub(crate) use batch::Batch;
pub(crate) use conform::{CONFORM, conform, single_value};
pub use context::Context;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
pub use kernel::KernelCall;
pub(crate) use kernel::{Compute, Kernel};

use crate::types::Type;

/// An expression and its Spark type.
///
/// DataFusion's type of the expression is exactly [`Type::to_arrow`]. So DataFusion never has to
/// coerce an operand, and nobody has to walk an expression to learn its type.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Typed {
    /// The expression.
    pub expr: Expr,
    /// Its type.
    pub ty: Type,
}

impl Typed {
    /// Pairs an expression with its type. See [`Context::adopt`] for an expression whose Arrow
    /// type may be another.
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty }
    }

    /// Returns the literal NULL, of the type VOID.
    pub fn null() -> Self {
        Self::literal(ScalarValue::Null, Type::Null)
    }

    /// Returns a literal. `value` must have the Arrow type of `ty`.
    pub fn literal(value: ScalarValue, ty: Type) -> Self {
        Self::new(Expr::Literal(value, None), ty)
    }

    /// Returns the value if the expression is a literal. See also [`Context::constant`].
    pub fn as_literal(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }
}

macro_rules! literals {
    ($($rust:ty => $scalar:ident, $ty:ident;)*) => {$(
        impl From<$rust> for Typed {
            fn from(value: $rust) -> Self {
                Self::literal(ScalarValue::$scalar(Some(value.into())), Type::$ty)
            }
        }
    )*};
}

literals! {
    bool => Boolean, Boolean;
    i32 => Int32, Int;
    i64 => Int64, BigInt;
    f64 => Float64, Double;
    &str => Utf8View, String;
    String => Utf8View, String;
}
