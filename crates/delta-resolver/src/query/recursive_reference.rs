//! Checks where a recursive CTE reads itself.
//!
//! Each level sees only the rows of the one before. So a join that makes rows where the CTE has no
//! match, or an aggregate that makes a row from none, would not mean what it says.

use delta_error::{Error, ErrorClass, Result};
use delta_syntax::ast::{Body, Ident, JoinKind, Query, Relation, RelationKind};

use crate::resolver::Resolver;
use crate::scope::{Clause, Enclosing, Scope};
use crate::tables::cte_name;

/// Words for the place being checked, if the CTE may not be read there.
type Forbidden = Option<&'static str>;

struct Checker<'a> {
    resolver: &'a Resolver<'a>,
    name: &'a Ident,
}

impl Resolver<'_> {
    /// Fails if `step`, the second query of the CTE `name`, reads that in a place where it may not.
    pub(super) fn check_recursive_references(&self, name: &Ident, step: &Body) -> Result<()> {
        if self.options.is_old_view {
            return Ok(());
        }
        Checker { resolver: self, name }.body(step, None)
    }
}

impl Checker<'_> {
    fn query(&self, query: &Query, place: Forbidden) -> Result<()> {
        let mut ctes = query.with.iter().flat_map(|with| &with.ctes);
        if ctes.any(|cte| cte.name.is(&self.name.value)) {
            Ok(())
        } else {
            self.body(&query.body, place)
        }
    }

    #[recursive::recursive]
    fn body(&self, body: &Body, mut place: Forbidden) -> Result<()> {
        match body {
            Body::Select(select) => {
                let scope = Scope::new(&[], Clause::Select, Enclosing::default());
                for item in select.items.iter().filter(|_| select.group_by.is_empty()) {
                    if self.resolver.has_aggregate(&item.expr, &scope)? {
                        place = Some("under an aggregate");
                    }
                }
                select.from.iter().try_for_each(|from| self.relation(from, place))
            }
            Body::Nested(inner) => self.query(inner, place),
            Body::Relation(relation) => self.relation(relation, place),
            Body::SetOperation(left, _, right) => {
                self.body(left, place)?;
                self.body(right, place)
            }
            Body::Pipe(input, _) => self.body(input, place),
        }
    }

    #[recursive::recursive]
    fn relation(&self, relation: &Relation, place: Forbidden) -> Result<()> {
        match (&relation.kind, place) {
            (RelationKind::Table(table, _), Some(place))
                if cte_name(table).is_some_and(|own| self.name.is(&own)) =>
            {
                let message = format!("`{}` cannot read itself {place}", self.name.value);
                Err(Error::new(ErrorClass::InvalidRecursiveReference, message)
                    .at(relation.span.place()))
            }
            (RelationKind::Subquery(query), _) => self.query(query, place),
            (RelationKind::Aliased(own, _), _) => self.relation(own, place),
            (RelationKind::Join(left, join), _) => {
                let optional = Some("on this side of an outer, semi or anti join");
                let [on_left, on_right] = match join.kind {
                    JoinKind::Inner => [place, place],
                    JoinKind::Left | JoinKind::LeftSemi | JoinKind::LeftAnti => [place, optional],
                    JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti => {
                        [optional, place]
                    }
                    JoinKind::Full => [optional, optional],
                };
                self.relation(left, on_left)?;
                self.relation(&join.right, on_right)
            }
            _ => Ok(()),
        }
    }
}
