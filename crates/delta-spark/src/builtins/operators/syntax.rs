//! Plans the expressions that have a syntax of their own.

use delta_error::{Error, Result};

use crate::expression::{Context, Typed};

impl Context<'_> {
    /// Plans a literal.
    ///
    /// # Errors
    /// If it is out of range or malformed.
    pub fn parse_literal(&self, literal: &delta_syntax::ast::Literal) -> Result<Typed> {
        let _ = (literal, 0);
        Err(Error::unsupported("STUB"))
    }

    /// Plans `CASE [operand] WHEN .. THEN .. [ELSE otherwise] END`.
    ///
    /// # Errors
    /// If the types do not agree.
    pub fn case(
        &self,
        operand: Option<Typed>,
        branches: Vec<(Typed, Typed)>,
        otherwise: Option<Typed>,
    ) -> Result<Typed> {
        let _ = (operand, branches, otherwise);
        Err(Error::unsupported("STUB"))
    }

    /// Plans `body`, which may use each of `values` several times, so that each is computed once.
    ///
    /// # Errors
    /// If `body` fails.
    pub fn share<const N: usize>(
        &self,
        values: [Typed; N],
        body: impl FnOnce([Typed; N]) -> Result<Typed>,
    ) -> Result<Typed> {
        let _ = (values, body);
        Err(Error::unsupported("STUB"))
    }
}
