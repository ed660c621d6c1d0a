//! Resolves pipe syntax. Each operator stands for a clause of a query over its input.

use std::cell::RefCell;

use delta_error::{Error, ErrorClass, Result};
use delta_syntax::ast::{
    self, Body, ExprKind, Grouping, Ident, Item, Literal, NumberKind, Organization, PipeOperator,
    PipeStep, Select, SelectItem,
};

use super::organization::ordinal;
use crate::expr::unresolved;
use crate::pending::Pending;
use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Rows, Visibility};
use crate::scope::{Clause, Enclosing, Scope};

impl Resolver<'_> {
    pub(super) fn pipe(
        &self,
        input: &Body,
        steps: &[PipeStep],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let mut rows = match input {
            // `TABLE t` and `FROM t` keep their tables' names and hidden columns.
            Body::Select(select)
                if let Some(from) = &select.from
                    && **select == Select::all_of(from.clone()) =>
            {
                self.relation(from, enclosing)?
            }
            _ => self.operand(input, enclosing)?,
        };
        for PipeStep { operator, span } in steps {
            rows = self.pipe_step(rows, operator, enclosing).map_err(at(*span))?;
        }
        Ok(rows)
    }

    fn pipe_step(
        &self,
        mut rows: Rows,
        operator: &PipeOperator,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        match operator {
            PipeOperator::Select(select) => {
                self.refuse_aggregates(
                    select.items.iter().map(|item| &item.expr),
                    &rows,
                    enclosing,
                )?;
                self.select(select, rows, &Organization::default(), enclosing)
            }
            PipeOperator::Extend(items) => {
                self.refuse_aggregates(items.iter().map(|item| &item.expr), &rows, enclosing)?;
                self.select_all(items, rows, &Organization::default(), enclosing)
            }
            PipeOperator::Set(assignments) => assignments
                .iter()
                .try_fold(rows, |rows, (name, value)| self.set(rows, name, value, enclosing)),
            PipeOperator::Drop(names) => {
                for name in names {
                    let position = self.visible_position(&rows, name)?;
                    rows.attributes[position].visibility = Visibility::Hidden;
                }
                Ok(rows)
            }
            PipeOperator::As(name) => Ok(rows.trimmed()?.qualified([name.value.clone()])),
            PipeOperator::Where(condition) => {
                let scope = Scope::new(&rows.attributes, Clause::Where, enclosing);
                let condition = self.condition(condition, &scope)?;
                rows.filter(condition)
            }
            PipeOperator::Pivot(pivot) => self.pivot(rows, pivot, enclosing),
            PipeOperator::Unpivot(unpivot) => self.unpivot(rows, unpivot, enclosing),
            PipeOperator::Sample(sample) => self.sample(rows, sample, enclosing),
            PipeOperator::Join(join) => self.join(rows, join, enclosing),
            PipeOperator::SetOperation(operator, right) => {
                self.set_operation(rows, *operator, self.operand(right, enclosing)?)
            }
            PipeOperator::Organize(organization) => self.organize(rows, organization, enclosing),
            PipeOperator::Aggregate { items, keys } => {
                self.pipe_aggregate(rows, items, keys, enclosing)
            }
        }
    }

    fn refuse_aggregates<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        rows: &Rows,
        enclosing: Enclosing,
    ) -> Result<()> {
        for expr in exprs {
            if self.has_aggregate(expr, &Scope::new(&rows.attributes, Clause::Select, enclosing))? {
                let message = "this pipe operator cannot have an aggregate. Use |> AGGREGATE";
                let class = ErrorClass::PipeOperatorContainsAggregateFunction;
                return Err(Error::new(class, message).at(expr.span.place()));
            }
        }
        Ok(())
    }

    fn visible_position(&self, rows: &Rows, name: &Ident) -> Result<usize> {
        let path = std::slice::from_ref(name);
        let found = self.find(path, &rows.attributes).map_err(at(name.span))?;
        let is_found = |own: &Attribute| found.is_some_and(|(found, _)| std::ptr::eq(own, found));
        let position = rows.attributes.iter().position(|own| is_found(own) && own.is_visible());
        position.ok_or_else(|| at(name.span)(unresolved(path, rows.visible())))
    }

    /// Replaces a column. Its table's name still reaches the old value.
    fn set(
        &self,
        mut rows: Rows,
        name: &Ident,
        value: &ast::Expr,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        self.refuse_aggregates([value], &rows, enclosing)?;
        let position = self.visible_position(&rows, name)?;
        let pending = RefCell::default();
        let scope = Scope::new(&rows.attributes, Clause::Other("SET"), enclosing);
        let value = self.expr(value, &Scope { pending: Some(&pending), ..scope })?;
        let mut pending: Pending = pending.take();
        let new = self.define(&name.value, value, &mut pending);
        let plan = pending.provide(rows.plan, [&new.value().expr])?;
        let old = std::mem::replace(&mut rows.attributes[position], new);
        rows.attributes.push(Attribute { visibility: Visibility::Hidden, ..old });
        Ok(Rows { plan, attributes: rows.attributes })
    }

    /// Resolves AGGREGATE as a SELECT of the keys and then the aggregates.
    fn pipe_aggregate(
        &self,
        rows: Rows,
        aggregates: &[SelectItem],
        keys: &[Item],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let scope = Scope::new(&rows.attributes, Clause::Select, enclosing);
        for SelectItem { expr, aliases: _ } in aggregates {
            let mut refused = None;
            self.visit_parts(expr, |part| {
                if let ExprKind::Call(call) = &part.kind
                    && (call.over.is_some()
                        || call.name.is("grouping")
                        || call.name.is("grouping_id"))
                {
                    refused = Some(part.span);
                }
                true
            })?;
            if let Some(span) = refused {
                let error = Error::unsupported("a window function or `grouping` in `|> AGGREGATE`");
                return Err(error.at(span.place()));
            }
            if !self.has_aggregate(expr, &scope)? {
                let message =
                    "each expression after AGGREGATE needs an aggregate. Put a key after GROUP BY";
                let class = ErrorClass::PipeOperatorAggregateExpressionContainsNoAggregateFunction;
                return Err(Error::new(class, message).at(expr.span.place()));
            }
        }
        let visible: Vec<_> = rows.visible().collect();
        let mut items = Vec::new();
        for Item { expr, alias } in keys {
            // A position counts the input's columns here.
            let expr = match ordinal(expr, visible.len(), Clause::GroupBy)? {
                Some(position) => {
                    let Attribute { qualifier, name, .. } = visible[position];
                    ExprKind::Name(qualifier.iter().chain([name]).map(Ident::new).collect()).into()
                }
                None => expr.clone(),
            };
            items.push(SelectItem { expr, aliases: alias.iter().cloned().collect() });
        }
        let position = |number: usize| Literal::Number(number.to_string(), NumberKind::Whole);
        let group_by =
            (1..=keys.len()).map(|own| Grouping::Key(ExprKind::Literal(position(own)).into()));
        items.extend_from_slice(aggregates);
        let select = Select { items, group_by: group_by.collect(), ..Select::default() };
        self.select(&select, rows, &Organization::default(), enclosing)
    }
}
