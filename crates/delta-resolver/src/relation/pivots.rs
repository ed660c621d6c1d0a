//! Resolves PIVOT and UNPIVOT.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Clauses, Type, Typed};
use delta_syntax::ast::{self, Ident, Item, Pivot, Unpivot};

use crate::expr::{column_identity, free_names};
use crate::pending::{Pending, columns_read};
use crate::resolver::{Resolver, at, reclassed};
use crate::rows::{Attribute, Rows, distinct_columns};
use crate::scope::{Clause, Enclosing, Groups, Scope};

impl Resolver<'_> {
    /// Resolves PIVOT as a GROUP BY over the columns that it does not use, in which each aggregate
    /// is computed once for each value, with a filter.
    pub(crate) fn pivot(&self, input: Rows, pivot: &Pivot, enclosing: Enclosing) -> Result<Rows> {
        let Pivot { aggregates, columns, values } = pivot;
        let rows = Scope::new(&input.attributes, Clause::Other("PIVOT"), enclosing);
        let mut pivoted = self.exprs(columns, &rows)?;
        let exprs = columns.iter().chain(aggregates.iter().map(|own| &own.expr));
        let used = self.columns_named(exprs, &input.attributes)?;
        let mut groups = Groups::default();
        let mut attributes = Vec::new();
        for own in input.visible().filter(|own| !used.contains(&own.column)) {
            let key = self.key_value(own.value(), "a key of PIVOT")?;
            let key = self.group_key(key, self.fresh(&own.name));
            let column = key.column.clone();
            groups.positions.insert(column_identity(&own.column, &[]), groups.keys.len());
            groups.keys.push(key);
            attributes.push(Attribute { column, ..own.clone() });
        }
        let pivoted = if pivoted.len() == 1 {
            pivoted.swap_remove(0)
        } else {
            let named =
                pivoted.into_iter().enumerate().map(|(at, own)| (format!("col{}", at + 1), own));
            self.cx.structure(named.collect())?
        };
        if !pivoted.ty.is_orderable() {
            let message = format!("PIVOT cannot compare values of the type {}", pivoted.ty);
            return Err(Error::new(ErrorClass::IncomparablePivotColumn, message));
        }

        let scope = Scope { groups: Some(&groups), ..rows };
        let mut pending = Pending::default();
        for Item { expr, alias } in values {
            let (value, text) =
                self.pivot_value(expr, &pivoted.ty, &rows).map_err(at(expr.span))?;
            let matches = self.cx.call("<=>", [pivoted.clone(), value])?.expr;
            groups.filter.replace(Some(matches.clone()));
            let results = self.pivot_results(aggregates, matches, &scope, &groups)?;
            let prefix = alias.as_ref().map_or(text, |alias| alias.value.clone());
            for (Item { expr, alias }, result) in aggregates.iter().zip(results) {
                let name = match alias {
                    _ if aggregates.len() == 1 => prefix.clone(),
                    Some(alias) => format!("{prefix}_{}", alias.value),
                    None => format!("{prefix}_{}", self.column_name(expr, &rows)),
                };
                attributes.push(self.define(&name, result, &mut pending));
            }
        }
        let plan = self.aggregate(input.plan, &groups)?;
        Ok(Rows { plan: pending.project(plan, &distinct_columns(&attributes))?, attributes })
    }

    /// Returns the columns among `attributes` that `exprs` name.
    fn columns_named<'e>(
        &self,
        exprs: impl Iterator<Item = &'e ast::Expr>,
        attributes: &[Attribute],
    ) -> Result<HashSet<Column>> {
        let mut used = HashSet::new();
        for expr in exprs {
            for name in free_names(expr)? {
                if let Ok(Some((attribute, _))) = self.find(name, attributes) {
                    used.insert(attribute.column.clone());
                }
            }
        }
        Ok(used)
    }

    /// Returns a value of IN as a literal of the type `ty`, and as the text that names its column.
    fn pivot_value(&self, expr: &ast::Expr, ty: &Type, scope: &Scope) -> Result<(Typed, String)> {
        let value = self.expr(expr, scope)?;
        let Some(text) = self.cx.constant(&self.cx.cast(value.clone(), &Type::String)?)? else {
            return Err(Error::new(
                ErrorClass::NonLiteralPivotValues,
                "a value of PIVOT must be a constant",
            ));
        };
        Ok((self.cx.cast(value, ty)?, text.try_as_str().flatten().unwrap_or("null").to_owned()))
    }

    fn pivot_results(
        &self,
        aggregates: &[Item],
        matches: Expr,
        scope: &Scope,
        groups: &Groups,
    ) -> Result<Vec<Typed>> {
        for Item { expr, alias: _ } in aggregates {
            if !self.has_aggregate(expr, scope)? {
                let message = "PIVOT needs an aggregate here, such as sum(x) or first(x)";
                let class = ErrorClass::MissingAggregation;
                return Err(Error::new(class, message).at(expr.span.place()));
            }
        }
        let results = self.exprs(aggregates.iter().map(|own| &own.expr), scope)?;
        // If all results are numbers or booleans, Spark gives NULL for a value without rows, even
        // for a count.
        if !results.iter().all(|own| own.ty.is_numeric() || own.ty == Type::Boolean) {
            return Ok(results);
        }
        let clauses = Clauses { filter: Some(matches), ..Clauses::default() };
        let count = self.cx.plan_call("count", vec![Typed::from(1).into()], &clauses)?;
        let has_rows =
            self.cx.call(">", [self.aggregated(count, "count", groups)?, 0_i64.into()])?;
        results
            .into_iter()
            .map(|own| self.cx.case(None, vec![(has_rows.clone(), own)], None))
            .collect()
    }

    /// Resolves UNPIVOT as a generator over an array, with a struct for each row to make.
    pub(crate) fn unpivot(
        &self,
        input: Rows,
        unpivot: &Unpivot,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let Unpivot { includes_nulls, values, name, columns } = unpivot;
        let scope = Scope::new(&input.attributes, Clause::Other("UNPIVOT"), enclosing);
        let mut labels = Vec::new();
        let mut cells = vec![Vec::new(); values.len()];
        let mut used = HashSet::new();
        for (sources, alias) in columns {
            if sources.len() != values.len() {
                let message = format!("each entry of UNPIVOT's IN needs {} columns", values.len());
                return Err(Error::new(ErrorClass::UnpivotValueSizeMismatch, message));
            }
            let names: Vec<_> =
                sources.iter().map(|source| self.column_name(source, &scope)).collect();
            labels
                .push(alias.as_ref().map_or_else(|| names.join("_"), |alias| alias.value.clone()));
            for (column, value) in cells.iter_mut().zip(self.exprs(sources, &scope)?) {
                used.extend(columns_read(&value.expr)?);
                column.push(value);
            }
        }
        let cells =
            cells.into_iter().map(|column| Ok(self.cx.unify(column, "the columns of UNPIVOT")?.0));
        let cells = cells.collect::<Result<Vec<_>>>().map_err(reclassed(
            ErrorClass::DatatypeMismatch,
            ErrorClass::UnpivotValueDataTypeMismatch,
        ))?;
        let structs = labels.into_iter().enumerate().map(|(row, label)| {
            let own = values
                .iter()
                .zip(&cells)
                .map(|(name, column)| (name.value.clone(), column[row].clone()));
            self.cx.structure([(name.value.clone(), label.into())].into_iter().chain(own).collect())
        });
        let array = self.cx.call("array", structs.collect::<Result<Vec<_>>>()?)?;

        let mut pending = Pending::default();
        let mut attributes: Vec<_> =
            input.visible().filter(|own| !used.contains(&own.column)).cloned().collect();
        let kept = attributes.len();
        for (name, value) in self.generate(&Ident::new("inline"), array, false, &mut pending)? {
            attributes.push(self.define(&name, value, &mut pending));
        }
        let plan = pending.expand(input.plan)?;
        let plan = pending.project(plan, &distinct_columns(&attributes))?;
        let has_value = attributes[kept + 1..].iter().map(|own| own.value().expr.is_not_null());
        match has_value.reduce(Expr::or).filter(|_| !includes_nulls) {
            Some(condition) => Rows { plan, attributes }.filter(condition),
            None => Ok(Rows { plan, attributes }),
        }
    }
}
