//! How a function is defined, and how a call of it is planned. `builtins` has the definitions.

mod aggregation;
mod call;
mod foreign;
mod signature;

use std::collections::HashMap;

pub(crate) use aggregation::Treatment;
pub use aggregation::{Clauses, SortKey, Window};
pub(crate) use call::Call;
pub use call::{Argument, ArgumentValue, Lambda};
use delta_error::{Error, ErrorClass, Result};
pub(crate) use foreign::{foreign_kind, foreign_names, is_foreign_form, plan_foreign};
pub use signature::Slot;

use crate::expression::{Compute, Context, Kernel, Typed};
use crate::types::Type;

/// A built-in function: everything that planning, the workers and the documentation know of it.
#[derive(Debug)]
pub struct Function {
    /// Its names in lower case, the usual one first.
    pub names: &'static [&'static str],
    /// The forms of a call, such as `lpad(str STRING, len INT, pad STRING = ' ') -> STRING`. They
    /// decide which arguments it takes and what those are cast to. `signature.rs` has the grammar.
    pub signatures: &'static [&'static str],
    /// What it returns, in a sentence or a few.
    pub doc: &'static str,
    /// Each an expression or a whole query, and the values of its result cast to strings. A row's
    /// values are joined by `, ` and rows by `; `. A test runs them.
    pub examples: &'static [(&'static str, &'static str)],
    pub(crate) body: Body,
}

/// How a call is planned, once its arguments fit a signature.
#[derive(Debug)]
pub(crate) enum Body {
    /// A kernel under the function's first name, whose result has the signature's type.
    Kernel(Compute),
    /// Such a kernel, after a step that may check and change the arguments, and that gives the
    /// result's type.
    Prepared(fn(&mut Call) -> Result<Type>, Compute),
    /// An expression that is built from other functions and kernels.
    Build(fn(Call) -> Result<Typed>),
}

/// Where a function may be called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It computes a value from one row.
    Scalar,
    /// It computes a value from a group of rows, or from a window.
    Aggregate,
    /// It needs OVER.
    Window,
    /// It turns one row into any number of rows. Its call is planned as an array of structs, with
    /// an element for each row and a field for each column. If its name ends in `_outer`, a row of
    /// NULLs stands in for no rows.
    Generator,
}

/// Functions on one subject.
#[derive(Debug)]
pub struct Family {
    /// The heading under which they are listed. Several families may share one.
    pub title: &'static str,
    /// Where they may be called.
    pub kind: Kind,
    /// The functions.
    pub functions: &'static [Function],
    /// The kernels that their [`Body::Build`] steps call.
    pub(crate) kernels: &'static [Kernel],
}

/// The functions and kernels by name.
pub(crate) struct Registry {
    pub functions: HashMap<&'static str, (&'static Function, Kind)>,
    pub kernels: HashMap<&'static str, Kernel>,
}

impl Registry {
    pub(crate) fn new(families: impl Iterator<Item = &'static Family>) -> Self {
        let mut functions = HashMap::new();
        let mut kernels = vec![crate::expression::CONFORM];
        kernels.extend(crate::casts::KERNELS);
        for family in families {
            kernels.extend(family.kernels);
            for function in family.functions {
                functions
                    .extend(function.names.iter().map(|name| (*name, (function, family.kind))));
                if let Body::Kernel(compute) | Body::Prepared(_, compute) = function.body {
                    kernels.push(Kernel::new(function.names[0], compute));
                }
            }
        }
        let kernels = kernels.into_iter().map(|kernel| (kernel.name, kernel)).collect();
        Self { functions, kernels }
    }
}

impl Function {
    /// Matches the arguments of a call to a signature, without planning it.
    pub(crate) fn bind<'a>(
        &self,
        context: &'a Context<'a>,
        name: &'a str,
        arguments: Vec<Argument<'a>>,
        clauses: &'a Clauses,
    ) -> Result<Call<'a>> {
        Ok(signature::bind(self, context, name, arguments, clauses)?.0)
    }

    /// Plans a call of this function by the name `name`.
    pub(crate) fn plan<'a>(
        &self,
        context: &'a Context<'a>,
        name: &'a str,
        arguments: Vec<Argument<'a>>,
        clauses: &'a Clauses,
    ) -> Result<Typed> {
        let (mut call, result) = signature::bind(self, context, name, arguments, clauses)?;
        let (result, compute) = match self.body {
            Body::Build(build) => return build(call),
            Body::Prepared(prepare, compute) => (prepare(&mut call)?, compute),
            Body::Kernel(compute) => {
                let missing = || Error::internal(format!("`{name}` declares no result"));
                (result.ok_or_else(missing)?, compute)
            }
        };
        Ok(context.kernel(Kernel::new(self.names[0], compute), call.args, result))
    }
}

/// Fails if a call has a clause that its kind of function cannot have.
pub(crate) fn check_clauses(name: &str, kind: Kind, clauses: &Clauses) -> Result<()> {
    if kind == Kind::Window && clauses.window.is_none() {
        return Err(Error::new(
            ErrorClass::WindowFunctionWithoutOverClause,
            format!("`{name}` is a window function, and needs OVER (..)"),
        ));
    }
    let has_rows = matches!(kind, Kind::Aggregate | Kind::Window);
    if clauses.window.is_some() && !has_rows {
        let message =
            format!("OVER is not supported for `{name}`, which is no aggregate or window function");
        return Err(Error::new(ErrorClass::UnsupportedExprForWindow, message));
    }
    let misplaced = [
        (clauses.is_distinct && kind != Kind::Aggregate, "DISTINCT"),
        (clauses.filter.is_some() && kind != Kind::Aggregate, "FILTER"),
        (!clauses.order_by.is_empty() && kind != Kind::Aggregate, "ORDER BY"),
        (!clauses.within_group.is_empty() && kind != Kind::Aggregate, "WITHIN GROUP"),
        (clauses.ignores_nulls.is_some() && !has_rows, "IGNORE NULLS or RESPECT NULLS"),
    ];
    match misplaced.iter().find(|(is_misplaced, _)| *is_misplaced) {
        Some((_, clause)) => Err(aggregation::clause_refused(name, clause)),
        None => Ok(()),
    }
}
