//! Resolves queries.

mod ctes;
mod grouping;
mod organization;
mod pipes;
mod recursion;
mod recursive_reference;
mod select;
mod set_operations;
mod time_windows;

use delta_error::Result;
use delta_syntax::ast::{self, Body, Organization, RelationKind, Select};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows, Visibility};
use crate::scope::Enclosing;

/// Returns the rows of a query that is VALUES and nothing else.
pub(crate) fn as_values(query: &ast::Query) -> Option<&[ast::Expr]> {
    match plain_body(query)? {
        Body::Relation(relation) => match &relation.kind {
            RelationKind::Values(rows) => Some(rows),
            _ => None,
        },
        Body::Nested(inner) => as_values(inner),
        _ => None,
    }
}

/// Returns the body of a query that has no other clause.
fn plain_body(query: &ast::Query) -> Option<&Body> {
    let ast::Query { with, body, organization, span: _ } = query;
    (with.is_none() && *organization == Organization::default()).then_some(body)
}

impl Resolver<'_> {
    #[recursive::recursive]
    pub(crate) fn query(&self, query: &ast::Query, enclosing: Enclosing) -> Result<Rows> {
        let ast::Query { with: _, body, organization, span: _ } = query;
        self.with_ctes(query, enclosing, &|inner| self.body(body, organization, inner))
    }

    #[recursive::recursive]
    fn body(&self, body: &Body, organization: &Organization, enclosing: Enclosing) -> Result<Rows> {
        let rows = match body {
            // ORDER BY can see the input of a SELECT, also through parentheses.
            Body::Select(select) => {
                return self.select(
                    select,
                    self.input(select, enclosing)?,
                    organization,
                    enclosing,
                );
            }
            Body::Nested(inner) if let Some(body) = plain_body(inner) => {
                return self.body(body, organization, enclosing);
            }
            Body::Nested(inner)
                if let Body::Select(select) = &inner.body
                    && !organization.order_by.is_empty() =>
            {
                self.with_ctes(inner, enclosing, &|enclosing| {
                    let input = self.input(select, enclosing)?;
                    let hide = |own: &Attribute| Attribute {
                        visibility: Visibility::Hidden,
                        ..own.clone()
                    };
                    let hidden: Vec<_> = input.visible().map(hide).collect();
                    self.select_keeping(select, input, &hidden, &inner.organization, enclosing)
                })?
            }
            Body::Nested(inner) => self.query(inner, enclosing)?,
            Body::Relation(relation) => self.relation(relation, enclosing)?,
            Body::SetOperation(..) => self.set_operations(body, enclosing)?,
            Body::Pipe(input, steps) => self.pipe(input, steps, enclosing)?,
        };
        self.organize(rows, organization, enclosing)
    }

    /// Resolves the FROM clause of `select`.
    fn input(&self, select: &Select, enclosing: Enclosing) -> Result<Rows> {
        select.from.as_ref().map_or_else(|| Ok(Rows::single()), |own| self.relation(own, enclosing))
    }

    /// Resolves a body that has no ORDER BY or LIMIT.
    fn operand(&self, body: &Body, enclosing: Enclosing) -> Result<Rows> {
        self.body(body, &Organization::default(), enclosing)
    }
}
