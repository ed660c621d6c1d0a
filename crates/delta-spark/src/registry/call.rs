//! A call of a function while it is planned.

use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::aggregation::Clauses;
use crate::expression::{Context, Typed};
use crate::types::Type;

/// An argument as it was written.
pub struct Argument<'a> {
    /// The name before `=>`.
    pub name: Option<&'a str>,
    /// The name of the column or field, if the argument is just that.
    pub label: Option<&'a str>,
    /// The value or lambda.
    pub value: ArgumentValue<'a>,
}

/// What an argument is.
pub enum ArgumentValue<'a> {
    /// An expression.
    Value(Typed),
    /// A lambda, whose body can be resolved only once its parameters have types.
    Lambda(Lambda<'a>),
}

impl From<Typed> for Argument<'_> {
    fn from(value: Typed) -> Self {
        Self { name: None, label: None, value: ArgumentValue::Value(value) }
    }
}

/// A lambda that is an argument of a higher-order function.
pub struct Lambda<'a> {
    /// The number of parameters that it declares, or 0 for a plain value in its place.
    pub arity: usize,
    /// Resolves the body, given an expression for each parameter. It may be called again with
    /// other types.
    pub body: Box<ResolveBody<'a>>,
}

type ResolveBody<'a> = dyn Fn(&[Typed]) -> Result<Typed> + 'a;

/// A call whose arguments fit one of its function's signatures.
pub(crate) struct Call<'a> {
    pub cx: &'a Context<'a>,
    /// The name by which the function was called, in lower case.
    pub name: &'a str,
    /// The index of the signature that the arguments fit.
    pub signature: usize,
    /// The arguments other than lambdas, in the order of the signature, cast to its types, and
    /// with its defaults filled in.
    pub args: Vec<Typed>,
    /// The [label](Argument::label) of each argument, in the order in which they were written.
    pub labels: Vec<Option<&'a str>>,
    pub lambdas: Vec<Lambda<'a>>,
    pub clauses: &'a Clauses,
}

impl<'a> Call<'a> {
    /// Creates a call without arguments.
    pub(super) fn new(cx: &'a Context<'a>, name: &'a str, clauses: &'a Clauses) -> Self {
        let lambdas = Vec::new();
        Self { cx, name, signature: 0, args: Vec::new(), labels: Vec::new(), lambdas, clauses }
    }

    /// Takes the arguments, of which the signature has made sure that there are `N`.
    pub(crate) fn take<const N: usize>(&mut self) -> Result<[Typed; N]> {
        std::mem::take(&mut self.args)
            .try_into()
            .map_err(|_| Error::internal(format!("`{}` has not {N} arguments", self.name)))
    }

    /// Casts the argument at `index` in place.
    pub(crate) fn cast(&mut self, index: usize, to: &Type) -> Result<()> {
        let value = std::mem::replace(&mut self.args[index], Typed::null());
        self.args[index] = self.cx.cast(value, to)?;
        Ok(())
    }

    /// Casts all arguments to their common type, and returns that.
    pub(crate) fn unify(&mut self) -> Result<Type> {
        let what = format!("the arguments of `{}`", self.name);
        let common;
        (self.args, common) = self.cx.unify(std::mem::take(&mut self.args), &what)?;
        Ok(common)
    }

    /// Evaluates the argument at `index`, which must be a constant, and makes it a literal.
    pub(crate) fn constant(&mut self, index: usize) -> Result<ScalarValue> {
        let Some(value) = self.cx.constant(&self.args[index])? else {
            // For most functions, Spark checks this together with the types.
            let class = match self.name {
                "ceil" | "ceiling" | "collate" | "date_part" | "datepart" | "extract" | "floor"
                | "mode" => ErrorClass::NonFoldableArgument,
                "to_char" | "to_varchar" if self.args[0].ty == Type::Binary => {
                    ErrorClass::NonFoldableArgument
                }
                "ilike" | "like" => ErrorClass::InvalidEscapeChar,
                _ if matches!(self.args[index].ty, Type::Map(..)) => ErrorClass::InvalidOptions,
                _ => ErrorClass::DatatypeMismatch,
            };
            return Err(Error::new(
                class,
                format!("argument {} of `{}` must be a constant", index + 1, self.name),
            ));
        };
        self.args[index] = Typed::literal(value.clone(), self.args[index].ty.clone());
        Ok(value)
    }

    /// Evaluates a constant string argument. Returns `None` for NULL.
    pub(crate) fn constant_text(&mut self, index: usize) -> Result<Option<String>> {
        Ok(self.constant(index)?.try_as_str().flatten().map(str::to_owned))
    }

    /// Returns the error for arguments of the wrong types. `wanted` ends the sentence "`f` needs".
    pub(crate) fn mismatch(&self, wanted: &str) -> Error {
        let types: Vec<_> = self.args.iter().map(|argument| argument.ty.to_string()).collect();
        Error::new(
            ErrorClass::DatatypeMismatch,
            format!("`{}` needs {wanted}, and was given ({})", self.name, types.join(", ")),
        )
    }
}
