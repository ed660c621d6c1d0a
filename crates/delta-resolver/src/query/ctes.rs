//! Resolves WITH.

use std::collections::{HashMap, HashSet};

use delta_error::{Error, ErrorClass, Result};
use delta_syntax::ast;

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows};
use crate::scope::{Cte, Ctes, Enclosing};

impl Resolver<'_> {
    /// Calls `body` with the CTEs of `with` in scope. Each CTE is resolved once, however often it
    /// is read.
    pub(crate) fn with_ctes(
        &self,
        with: Option<&ast::With>,
        enclosing: Enclosing,
        body: &dyn Fn(Enclosing) -> Result<Rows>,
    ) -> Result<Rows> {
        let Some(ast::With { is_recursive, ctes }) = with else { return body(enclosing) };
        self.with_some_ctes(*is_recursive, ctes, enclosing, body)
    }

    pub(super) fn with_some_ctes(
        &self,
        is_recursive: bool,
        ctes: &[ast::Cte],
        enclosing: Enclosing,
        body: &dyn Fn(Enclosing) -> Result<Rows>,
    ) -> Result<Rows> {
        let mut own = HashMap::new();
        for cte in ctes {
            let ast::Cte { name, columns, max_level, query } = cte;
            let key = name.value.to_lowercase();
            if own.contains_key(&key) {
                let message = format!("WITH defines `{}` twice", name.value);
                return Err(
                    Error::new(ErrorClass::DuplicatedCteNames, message).at(name.span.place())
                );
            }
            let earlier = Ctes { own: &own, parent: enclosing.ctes };
            let inner = Enclosing { ctes: Some(&earlier), ..enclosing };
            let rows = if is_recursive {
                self.recursive_cte(cte, inner)?
            } else if max_level.is_some() {
                let message = "MAX RECURSION LEVEL needs WITH RECURSIVE";
                return Err(
                    Error::new(ErrorClass::InvalidRecursiveCte, message).at(name.span.place())
                );
            } else {
                self.rename(self.query(query, inner)?, columns, name)?
            };
            own.insert(key, Cte::new(Some(self.shareable(rows)?)));
        }
        body(Enclosing { ctes: Some(&Ctes { own: &own, parent: enclosing.ctes }), ..enclosing })
    }

    /// Makes the names of a plan's columns differ, as [`Self::new_instance`] needs.
    fn shareable(&self, rows: Rows) -> Result<Rows> {
        let rows = rows.trimmed()?;
        let fields = rows.plan.schema().fields();
        let names: HashSet<_> = fields.iter().map(|field| field.name()).collect();
        if names.len() == fields.len() {
            return Ok(rows);
        }
        let values = rows.attributes.iter().map(Attribute::value).collect();
        self.redefine(rows, values)
    }
}
