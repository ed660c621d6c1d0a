//! Matches the arguments of a call to the parameters of a SQL function.

use delta_error::{Error, ErrorClass, Result, counted, suggestion};
use delta_spark::Typed;
use delta_syntax::ast::{Argument, ExprKind, Ident};

use crate::pending::subqueries_in;
use crate::resolver::{BoundArgument, Resolver, at};
use crate::scope::Scope;
use crate::tables::{FunctionParameter, SqlFunction};

/// Each copy of an argument with a subquery counts as this many times the calls that it is made of.
/// Nested calls put one subquery inside of another, and the work of planning doubles at each level.
const COST_OF_COPIED_SUBQUERY: usize = 4;

/// Returns the position of the parameter that the argument `name` is for.
fn position_of(name: &Ident, function: &SqlFunction) -> Result<usize> {
    let names = function.parameters.iter().map(|own| own.name.as_str());
    names.clone().position(|own| name.is(own)).ok_or_else(|| {
        let message = format!(
            "`{}` has no parameter `{}`{}",
            function.full_name(),
            name.value,
            suggestion(&name.value, names)
        );
        Error::new(ErrorClass::UnrecognizedParameterName, message).at(name.span.place())
    })
}

fn wrong_count(function: &SqlFunction, given: usize) -> Error {
    let all = function.parameters.len();
    let required = function.parameters.iter().filter(|own| own.default.is_none()).count();
    let from = if required < all { format!("{required} to ") } else { String::new() };
    let message = format!(
        "`{}` takes {from}{}, and is given {given}",
        function.full_name(),
        counted(all as u64, "argument")
    );
    Error::new(ErrorClass::WrongNumArgs, message)
}

impl Resolver<'_> {
    /// Returns a value for each parameter of `function`, cast to its type.
    pub(crate) fn bind_arguments(
        &self,
        function: &SqlFunction,
        arguments: &[Argument],
        scope: &Scope,
    ) -> Result<Vec<BoundArgument>> {
        let mut slots: Vec<Option<BoundArgument>> = vec![None; function.parameters.len()];
        let mut given = 0;
        let mut has_names = false;
        for Argument { name, value: written } in arguments {
            let refuse = |class, message: String| Err(at(written.span)(Error::new(class, message)));
            if has_names && name.is_none() {
                let message = "an argument without a name cannot follow one with a name";
                return refuse(ErrorClass::UnexpectedPositionalArgument, message.to_owned());
            }
            has_names |= name.is_some();
            let spent = self.expansions.get();
            let values = match &written.kind {
                ExprKind::Star(star) if name.is_none() => {
                    self.star(star, scope)?.into_iter().map(|own| own.value).collect()
                }
                _ => vec![self.expr(written, scope)?],
            };
            for value in values {
                let position = name.as_ref().map_or(Ok(given), |own| position_of(own, function))?;
                given += 1;
                let Some(parameter) = function.parameters.get(position) else { continue };
                let value = self.located(written.span, || self.cx.cast(value, &parameter.ty))?;
                if slots[position].replace(self.bound_argument(parameter, value, spent)?).is_some()
                {
                    let message = format!("the parameter `{}` is given twice", parameter.name);
                    return refuse(ErrorClass::DuplicateRoutineParameterAssignment, message);
                }
            }
        }
        if given > slots.len() {
            return Err(wrong_count(function, given));
        }
        let filled = slots.into_iter().zip(&function.parameters).map(|(slot, parameter)| {
            let spent = self.expansions.get();
            match (slot, &parameter.default) {
                (Some(argument), _) => Ok(argument),
                (None, Some(default)) => {
                    let value = self.default_value(function, default, &parameter.ty);
                    self.bound_argument(
                        parameter,
                        value.map_err(self.in_function(function))?,
                        spent,
                    )
                }
                (None, None) if has_names => Err(Error::new(
                    ErrorClass::RequiredParameterNotFound,
                    format!("`{}` needs a value for `{}`", function.full_name(), parameter.name),
                )),
                (None, None) => Err(wrong_count(function, given)),
            }
        });
        filled.collect()
    }

    /// `spent` is the count of expansions before `value` was resolved.
    fn bound_argument(
        &self,
        parameter: &FunctionParameter,
        value: Typed,
        spent: usize,
    ) -> Result<BoundArgument> {
        let has_subquery = !subqueries_in(&value.expr)?.is_empty();
        let calls = if has_subquery { self.expansions.get() - spent } else { 0 };
        let cost = calls * COST_OF_COPIED_SUBQUERY;
        Ok(BoundArgument { name: parameter.name.clone(), value, cost })
    }
}
