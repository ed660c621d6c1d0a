//! Resolves joins.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_syntax::ast::{
    self, BinaryOperator, ExprKind, Ident, JoinCriteria, JoinKind, Literal, RelationKind,
};

use crate::resolver::{Resolver, at, reclassed};
use crate::rows::{Attribute, Rows, Visibility, extend};
use crate::scope::{Clause, Enclosing, Scope};
use crate::tables::is_generator;

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::LeftSemi => JoinType::LeftSemi,
        JoinKind::LeftAnti => JoinType::LeftAnti,
        JoinKind::RightSemi => JoinType::RightSemi,
        JoinKind::RightAnti => JoinType::RightAnti,
    }
}

/// Returns the attributes of the sides whose columns a join returns.
fn kept_attributes(kind: JoinKind, left: Vec<Attribute>, right: Vec<Attribute>) -> Vec<Attribute> {
    match kind {
        JoinKind::LeftSemi | JoinKind::LeftAnti => left,
        JoinKind::RightSemi | JoinKind::RightAnti => right,
        JoinKind::Inner | JoinKind::Left | JoinKind::Right | JoinKind::Full => {
            [left, right].concat()
        }
    }
}

pub(super) fn joined(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinKind,
    on: Option<Expr>,
) -> Result<LogicalPlan> {
    // DataFusion takes a join without a condition for a cross join, whatever its kind.
    let on = on.or_else(|| (kind != JoinKind::Inner).then(|| datafusion::logical_expr::lit(true)));
    let nulls = NullEquality::NullEqualsNothing;
    let [left, right] = [left, right].map(Arc::new);
    let join = Join::try_new(
        left,
        right,
        Vec::new(),
        on,
        join_type(kind),
        JoinConstraint::On,
        nulls,
        false,
    )?;
    Ok(LogicalPlan::Join(join))
}

impl Resolver<'_> {
    pub(crate) fn join(&self, left: Rows, join: &ast::Join, enclosing: Enclosing) -> Result<Rows> {
        let ast::Join { kind, is_lateral, right, criteria } = join;
        if let Some(rows) = self.join_generator(&left, join, enclosing)? {
            return Ok(rows);
        }
        let right = if *is_lateral {
            let scope = Scope::new(&left.attributes, Clause::On, enclosing);
            let rows = self.relation(right, scope.for_subquery())?;
            if delta_exec::free_columns(&rows.plan).is_empty() {
                rows
            } else {
                Rows { plan: LogicalPlan::Subquery(Self::subquery_of(rows.plan)), ..rows }
            }
        } else {
            self.relation(right, enclosing)?
        };
        let on = match criteria {
            JoinCriteria::None => None,
            JoinCriteria::On(condition) => {
                let both = [&left.attributes[..], &right.attributes].concat();
                Some(self.condition(condition, &Scope::new(&both, Clause::On, enclosing))?)
            }
            JoinCriteria::Using(names) => return self.join_using(left, right, *kind, names),
            JoinCriteria::Natural => {
                let mut names: Vec<Ident> = Vec::new();
                for own in left.visible() {
                    let is_shared =
                        right.visible().any(|other| delta_log::same_name(&own.name, &other.name));
                    if is_shared && !names.iter().any(|name| name.is(&own.name)) {
                        names.push(Ident::new(&own.name));
                    }
                }
                return self.join_using(left, right, *kind, &names);
            }
        };
        let attributes = kept_attributes(*kind, left.attributes, right.attributes);
        Ok(Rows { plan: joined(left.plan, right.plan, *kind, on)?, attributes })
    }

    /// Resolves a lateral join with a generator like a LATERAL VIEW, which needs no join at all.
    fn join_generator(
        &self,
        left: &Rows,
        join: &ast::Join,
        enclosing: Enclosing,
    ) -> Result<Option<Rows>> {
        let ast::Join { kind, is_lateral, right, criteria } = join;
        let (call, alias) = match &right.kind {
            RelationKind::Aliased(call, alias) => (&**call, Some(alias)),
            _ => (right, None),
        };
        let RelationKind::Function(name, arguments) = &call.kind else { return Ok(None) };
        let condition = match criteria {
            JoinCriteria::On(condition) => Some(condition),
            JoinCriteria::None => None,
            JoinCriteria::Using(_) | JoinCriteria::Natural => return Ok(None),
        };
        let condition =
            condition.filter(|own| own.kind != ExprKind::Literal(Literal::Boolean(true)));
        let is_outer = *kind == JoinKind::Left && condition.is_none();
        let reads_left = (*is_lateral || name.is("unnest")) && is_generator(name);
        if !reads_left || !(is_outer || *kind == JoinKind::Inner) {
            return Ok(None);
        }
        let rows = self.generated(left.clone(), name, arguments, is_outer, enclosing)?;
        let rows = match alias {
            Some(alias) => self.aliased(rows, alias).map_err(reclassed(
                ErrorClass::AssignmentArityMismatch,
                ErrorClass::NumTableValueAliasesMismatch,
            ))?,
            None => rows.qualified([name.value.clone()]),
        };
        let rows =
            Rows { plan: rows.plan, attributes: [&left.attributes[..], &rows.attributes].concat() };
        let Some(condition) = condition else { return Ok(Some(rows)) };
        let condition =
            self.condition(condition, &Scope::new(&rows.attributes, Clause::On, enclosing))?;
        rows.filter(condition).map(Some)
    }

    /// Joins on the columns `names`. Each is one column of the result, and those come first.
    fn join_using(
        &self,
        mut left: Rows,
        mut right: Rows,
        kind: JoinKind,
        names: &[Ident],
    ) -> Result<Rows> {
        let positions = names.iter().map(|name| {
            Ok([self.using_key(&left, name, "left")?, self.using_key(&right, name, "right")?])
        });
        let positions = positions.collect::<Result<Vec<_>>>()?;
        let mut terms = Vec::new();
        let mut keys = Vec::new();
        let mut merged = Vec::new();
        for ([in_left, in_right], name) in positions.iter().zip(names) {
            let pair = [&left.attributes[*in_left], &right.attributes[*in_right]];
            let [from_left, from_right] = pair.map(Attribute::value);
            let term = self.binary(from_left, BinaryOperator::Equal, from_right);
            terms.push(term.map_err(at(name.span))?.expr);
            keys.push(match kind {
                JoinKind::Full => {
                    let either = self.cx.call("coalesce", pair.map(Attribute::value))?;
                    let key = Attribute::new(&pair[0].name, self.fresh(&name.value), either.ty);
                    merged.push((key.column.clone(), either.expr));
                    key
                }
                JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti => pair[1].clone(),
                _ => pair[0].clone(),
            });
        }
        for (pair, key) in positions.iter().zip(&keys) {
            for own in [&mut left.attributes[pair[0]], &mut right.attributes[pair[1]]] {
                // A key that moves to the front must not be in `t.*` a second time.
                own.visibility = if own.column == key.column {
                    Visibility::Hidden
                } else {
                    Visibility::Qualified
                };
            }
        }
        let rest = kept_attributes(kind, left.attributes, right.attributes);
        let plan = joined(left.plan, right.plan, kind, terms.into_iter().reduce(Expr::and))?;
        Ok(Rows { plan: extend(plan, merged)?, attributes: [keys, rest].concat() })
    }

    fn using_key(&self, side: &Rows, name: &Ident, which: &str) -> Result<usize> {
        // As in Spark, a name that repeats means its first column.
        let position =
            side.attributes.iter().position(|own| own.is_visible() && name.is(&own.name));
        position.ok_or_else(|| {
            let advice = suggestion(&name.value, side.visible().map(|own| own.name.as_str()));
            let message =
                format!("the {which} side of the join has no column `{}`{advice}", name.value);
            Error::new(ErrorClass::UnresolvedUsingColumnForJoin, message).at(name.span.place())
        })
    }
}
