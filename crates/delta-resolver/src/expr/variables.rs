//! Resolves the names that are no columns: a SQL function's parameters and the session's variables.

use delta_error::{Error, ErrorClass, Result};
use delta_spark::Typed;
use delta_syntax::ast::Ident;

use crate::resolver::{BoundArgument, Resolver};

impl Resolver<'_> {
    /// Finds the parameter that a name starts with, as `x` or as `f.x`, and the fields that follow.
    fn find_argument<'n>(&self, parts: &'n [Ident]) -> Option<(&BoundArgument, &'n [Ident])> {
        let frame = self.frame?;
        let find = |parts: &'n [Ident]| {
            let (name, fields) = parts.split_first()?;
            Some((frame.arguments.iter().find(|own| name.is(&own.name))?, fields))
        };
        let qualified = parts.split_first().filter(|(first, _)| first.is(frame.function));
        qualified.and_then(|(_, rest)| find(rest)).or_else(|| find(parts))
    }

    /// Resolves a name if it is a parameter of the function whose body is being resolved.
    pub(super) fn argument(&self, parts: &[Ident]) -> Result<Option<Typed>> {
        let Some((argument, fields)) = self.find_argument(parts) else { return Ok(None) };
        self.spend(argument.cost)?;
        self.fields(argument.value.clone(), fields).map(Some)
    }

    /// Returns the names of the parameters of the function whose body is being resolved.
    pub(super) fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.frame.iter().flat_map(|frame| frame.arguments).map(|own| own.name.as_str())
    }

    /// Resolves a name if it is a variable of the session.
    pub(super) fn session_variable(&self, parts: &[Ident]) -> Result<Option<Typed>> {
        let Some((name, value, fields)) = self.options.variables.find(parts) else {
            return Ok(None);
        };
        if self.options.is_stored {
            return Err(Error::new(
                ErrorClass::InvalidTempObjReference,
                format!(
                    "a stored view or function cannot read the variable `{name}`, which ends with \
                     the session. Make it TEMPORARY, or write the value"
                ),
            ));
        }
        self.fields(value.plan(self.cx)?, fields).map(Some)
    }
}
