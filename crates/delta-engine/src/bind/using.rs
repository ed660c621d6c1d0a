//! Rewrites USING and NATURAL joins to ON.
//!
//! SQL merges the two key columns into one, which comes first in `*`. DataFusion keeps an arbitrary
//! one of the two, which after an outer join may be the one that is NULL.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, JoinConstraint, JoinOperator, Select, SelectItem, TableAlias,
    TableFactor, TableWithJoins, WildcardAdditionalOptions,
};
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_spark::call;

use super::scopes::{Scopes, is_left_out, keep_sides, last_part};
use super::substitute::{Named, substitute};

/// Rewrites the joins of `select`. Returns the merged key columns, which the query's ORDER BY may
/// also refer to.
pub(super) fn rewrite(select: &mut Select, scopes: &Scopes) -> Result<Vec<Named>> {
    if !select.from.iter_mut().any(has_shared_keys) {
        return Ok(Vec::new());
    }
    let mut joiner = Joiner { scopes, keys: Vec::new(), unnamed: 0 };
    let columns = select
        .from
        .iter_mut()
        .map(|table| joiner.join(table))
        .collect::<Result<Vec<_>>>()?
        .concat();
    // Treat a name as a merged key only if no other column in FROM has that name. Otherwise a
    // reference to it must stay ambiguous.
    let is_key = |column: &&Named| {
        joiner.keys.iter().any(|key| same_name(key, &column.name))
            && columns.iter().filter(|other| same_name(&other.name, &column.name)).count() == 1
    };
    let keys: Vec<_> = columns.iter().filter(is_key).cloned().collect();

    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => select.projection.extend(expand(&columns, &options)?),
            SelectItem::UnnamedExpr(Expr::Identifier(name))
                if let Some(key) = keys.iter().find(|key| same_name(&key.name, &name.value)) =>
            {
                select
                    .projection
                    .push(selected(Named { name: name.value, expr: key.expr.clone() }));
            }
            item => select.projection.push(item),
        }
    }
    substitute(select, &keys, true);
    Ok(keys)
}

fn constraint(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::{
        Anti, FullOuter, Inner, Join, Left, LeftAnti, LeftOuter, LeftSemi, Right, RightAnti,
        RightOuter, RightSemi, Semi,
    };
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) | Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on)
        | RightAnti(on) => Some(on),
        _ => None,
    }
}

fn has_shared_keys(table: &mut TableWithJoins) -> bool {
    let is_inside = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => has_shared_keys(table_with_joins),
        _ => false,
    };
    is_inside(&mut table.relation)
        || table.joins.iter_mut().any(|join| {
            is_inside(&mut join.relation)
                || matches!(
                    constraint(&mut join.join_operator),
                    Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
                )
        })
}

fn selected(Named { name, expr }: Named) -> SelectItem {
    match expr {
        Expr::CompoundIdentifier(mut parts) => {
            parts.splice(1.., [Ident::with_quote('`', name)]);
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))
        }
        expr => SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('`', name) },
    }
}

fn expand(columns: &[Named], options: &WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
    if options.opt_replace.is_some() {
        return Err(Error::unsupported("* REPLACE over a USING or NATURAL join"));
    }
    Ok(columns
        .iter()
        .filter(|column| !is_left_out(&column.name, options))
        .cloned()
        .map(selected)
        .collect())
}

struct Joiner<'a> {
    scopes: &'a Scopes,
    keys: Vec<String>,
    /// The number of subqueries that have been given a generated alias.
    unnamed: usize,
}

impl Joiner<'_> {
    /// Rewrites the joins of `table`, and returns the columns that `*` expands to.
    fn join(&mut self, table: &mut TableWithJoins) -> Result<Vec<Named>> {
        let mut left = self.columns(&mut table.relation)?;
        for join in &mut table.joins {
            let mut right = self.columns(&mut join.relation)?;
            let names: Vec<String> = match constraint(&mut join.join_operator) {
                Some(JoinConstraint::Using(names)) => {
                    names.iter().filter_map(last_part).map(|name| name.value.clone()).collect()
                }
                Some(JoinConstraint::Natural) => left
                    .iter()
                    .filter(|column| right.iter().any(|other| same_name(&other.name, &column.name)))
                    .map(|column| column.name.clone())
                    .collect(),
                _ => {
                    keep_sides(&join.join_operator, &mut left, right);
                    continue;
                }
            };
            let mut merged = Vec::new();
            let mut conditions = Vec::new();
            for name in names {
                let from_left = take_key(&mut left, &name, "left")?;
                let from_right = take_key(&mut right, &name, "right")?;
                conditions.push(binary(
                    from_left.expr.clone(),
                    BinaryOperator::Eq,
                    from_right.expr.clone(),
                ));
                merged.push(match join.join_operator {
                    JoinOperator::Right(_)
                    | JoinOperator::RightOuter(_)
                    | JoinOperator::RightSemi(_)
                    | JoinOperator::RightAnti(_) => from_right,
                    JoinOperator::FullOuter(_) => Named {
                        expr: call("coalesce", vec![from_left.expr, from_right.expr]),
                        ..from_left
                    },
                    _ => from_left,
                });
                self.keys.push(name);
            }
            let condition = conditions
                .into_iter()
                .reduce(|left, right| binary(left, BinaryOperator::And, right));
            if let Some(on) = constraint(&mut join.join_operator) {
                *on =
                    JoinConstraint::On(condition.unwrap_or(Expr::value(
                        datafusion::sql::sqlparser::ast::Value::Boolean(true),
                    )));
            }
            keep_sides(&join.join_operator, &mut left, right);
            left = [merged, left].concat();
        }
        Ok(left)
    }

    fn columns(&mut self, factor: &mut TableFactor) -> Result<Vec<Named>> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.join(table_with_joins);
            }
            TableFactor::NestedJoin { .. } => {
                return Err(Error::unsupported(
                    "an alias for a join in brackets, beside USING or NATURAL,",
                ));
            }
            TableFactor::Derived { alias: alias @ None, .. } => {
                self.unnamed += 1;
                let name = Ident::with_quote('`', format!("subquery {}", self.unnamed));
                *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
            }
            _ => {}
        }
        let source =
            self.scopes.of_factor(factor).pop().filter(|source| !source.columns.is_empty());
        let Some((alias, columns)) =
            source.and_then(|source| Some((source.alias?, source.columns)))
        else {
            return Err(Error::invalid(
                "beside USING or NATURAL, UNNEST needs an alias with its column's name",
            ));
        };
        let qualified = |name: &String| {
            Expr::CompoundIdentifier(vec![
                Ident::with_quote('`', &alias),
                Ident::with_quote('`', name),
            ])
        };
        Ok(columns.into_iter().map(|name| Named { expr: qualified(&name), name }).collect())
    }
}

fn take_key(columns: &mut Vec<Named>, name: &str, side: &str) -> Result<Named> {
    let mut found: Vec<_> =
        columns.extract_if(.., |column| same_name(&column.name, name)).collect();
    match (found.pop(), found.is_empty()) {
        (Some(key), true) => Ok(key),
        (Some(_), false) => Err(Error::new(
            ErrorClass::AmbiguousReference,
            format!("the join key `{name}` is ambiguous on the {side} side. Join with ON"),
        )
        .about(name)),
        (None, _) => Err(Error::new(
            ErrorClass::UnresolvedUsingColumnForJoin,
            format!("the {side} side of the join has no column `{name}`"),
        )
        .about(name)),
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}
