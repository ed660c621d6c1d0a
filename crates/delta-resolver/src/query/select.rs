//! Resolves a SELECT together with its ORDER BY.
//!
//! All of its expressions are resolved first, against the input. That collects the aggregates,
//! windows and generators, and then the plan is built in the order in which SQL applies them.

use std::cell::RefCell;
use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, SortExpr};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_spark::{Clauses, Kind, Typed, Window};
use delta_syntax::ast::{self, ExprKind, Ident, Organization, Select, SelectItem};

use super::organization::sort;
use crate::expr::Expanded;
use crate::pending::{Pending, columns_read};
use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Rows, distinct_columns, extend, filter, replace_columns};
use crate::scope::{Clause, Enclosing, Scope};

/// The columns of a select list.
#[derive(Default)]
struct Outputs {
    all: Vec<Attribute>,
    /// Those with an alias, which later items can refer to.
    aliased: Vec<Attribute>,
    /// For each item that is one column, its position in the list and among `all`.
    items: Vec<(usize, usize)>,
}

impl Resolver<'_> {
    /// Resolves a SELECT whose FROM clause has given `input`.
    pub(super) fn select(
        &self,
        select: &Select,
        input: Rows,
        organization: &Organization,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        self.select_keeping(select, input, &[], organization, enclosing)
    }

    /// Resolves `SELECT *, items`, which also keeps the hidden columns of `input`.
    pub(super) fn select_all(
        &self,
        items: &[SelectItem],
        input: Rows,
        organization: &Organization,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let star = SelectItem { expr: ExprKind::Star(Box::default()).into(), aliases: Vec::new() };
        let select = Select { items: [&[star], items].concat(), ..Select::default() };
        let hidden: Vec<_> =
            input.attributes.iter().filter(|own| !own.is_visible()).cloned().collect();
        self.select_keeping(&select, input, &hidden, organization, enclosing)
    }

    /// Resolves a SELECT whose result also has the attributes `hidden` of `input`, unless it
    /// aggregates or is DISTINCT.
    pub(super) fn select_keeping(
        &self,
        select: &Select,
        mut input: Rows,
        hidden: &[Attribute],
        organization: &Organization,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        // A hint only tunes Spark's execution.
        let Select {
            hints: _,
            is_distinct,
            distinct_on,
            items,
            from: _,
            filter: condition,
            group_by,
            having,
            windows,
            qualify,
        } = select;
        if let Some(condition) = condition {
            let scope = Scope::new(&input.attributes, Clause::Where, enclosing);
            let condition = self.condition(condition, &scope).map_err(|error| {
                self.explain_alias(error, condition, items, ("WHERE", ErrorClass::UnresolvedColumn))
            })?;
            input = input.filter(condition)?;
        }
        let Rows { mut plan, attributes } = self.with_time_window(select, input, enclosing)?;
        let ungrouped = Scope::new(&attributes, Clause::GroupBy, enclosing);
        let windows: Vec<_> = windows.iter().chain(&organization.windows).collect();
        let order = organization.order_by.iter().chain(&organization.sort_by);
        let exprs = items.iter().map(|item| &item.expr).chain(qualify);
        let mut is_aggregated = !group_by.is_empty() || having.is_some();
        for expr in self.with_named_windows(exprs.chain(order.map(|key| &key.expr)), &windows)? {
            is_aggregated = is_aggregated || self.has_aggregate(expr, &ungrouped)?;
        }
        // In an old view, a key may be a generator.
        let is_old_view = self.options.is_old_view;
        let of_keys = RefCell::<Pending>::default();
        let grouping = Scope { pending: is_old_view.then_some(&of_keys), ..ungrouped };
        let groups = is_aggregated.then(|| self.groups(group_by, items, &grouping)).transpose()?;
        if let Some(groups) = groups.as_ref().filter(|_| is_old_view) {
            let mut of_keys = of_keys.take();
            plan = of_keys.expand(plan)?;
            plan = of_keys.provide(plan, groups.keys.iter().map(|key| &key.input.expr))?;
        }

        let pending = RefCell::default();
        let scope = Scope {
            clause: Clause::Select,
            groups: groups.as_ref(),
            pending: Some(&pending),
            windows: &windows,
            ..ungrouped
        };
        let outputs = self.outputs(items, &scope, &pending)?;
        let named_keys = groups.iter().flat_map(|groups| &groups.named_keys);
        let mut aliases: Vec<_> = outputs.all.iter().chain(named_keys).cloned().collect();
        if is_old_view && *is_distinct {
            let own = outputs.items.iter().map(|(item, at)| (&items[*item], &outputs.all[*at]));
            aliases.extend(self.renamed_inputs(own, &attributes));
        }
        let selected = if is_old_view { &items[..] } else { &[] };
        let after = |clause| Scope { clause, aliases: &aliases, selected, ..scope };
        let resolve = |condition: &Option<ast::Expr>, clause| {
            condition.as_ref().map(|own| self.condition(own, &after(clause))).transpose()
        };
        let having = resolve(having, Clause::Having)?;
        let mut qualify = resolve(qualify, Clause::Qualify)?;
        let ordering = Scope { prefers_aliases: true, ..after(Clause::OrderBy) };
        let mut keys = self.order(organization, &outputs.all, &ordering, &|key| {
            // After DISTINCT, an expression of the select list can only mean that item. So can a
            // generator, by which an old view may sort.
            let is_generator = matches!(&key.kind, ExprKind::Call(call)
                if is_old_view && self.kind_of(call) == Some(Kind::Generator));
            let identity = (*is_distinct || is_generator).then(|| self.identity(key, &ordering))?;
            let mut own = outputs.items.iter();
            let found = own.find(|(item, _)| self.identity(&items[*item].expr, &scope) == identity);
            found.map(|(_, position)| outputs.all[*position].value())
        })?;
        if !distinct_on.is_empty() {
            let is_first = self.first_of_each(distinct_on, &keys, &ordering, &pending)?;
            qualify = qualify.into_iter().chain([is_first]).reduce(Expr::and);
        }

        let mut pending: Pending = pending.take();
        if let Some(groups) = &groups {
            plan = self.aggregate(plan, groups)?;
        }
        if let Some(having) = having {
            if pending.reads_window(&having)? {
                let message = "a window function cannot stand in HAVING. Filter on it with QUALIFY";
                return Err(Error::new(ErrorClass::InvalidWhereCondition, message));
            }
            plan = filter(pending.provide(plan, [&having])?, having)?;
        }
        if is_old_view {
            plan = pending.provide_windows(plan)?;
        }
        plan = pending.expand(plan)?;
        plan = pending.provide_windows(plan)?;
        if let Some(qualify) = qualify {
            plan = filter(pending.provide(plan, [&qualify])?, qualify)?;
        }
        let hidden = if is_aggregated || *is_distinct { &[] } else { hidden };
        let attributes = [&outputs.all, hidden].concat();
        let mut columns = distinct_columns(&attributes);
        let rows = if *is_distinct {
            let plan = pending.project(plan, &columns)?;
            self.sorted_distinct(Rows { plan, attributes }, keys)?
        } else {
            for key in &mut keys {
                let column = self.as_column(std::mem::take(&mut key.expr), "key", &mut pending);
                key.expr = Expr::Column(column.clone());
                if !columns.contains(&column) {
                    columns.push(column);
                }
            }
            Rows { plan: sort(pending.project(plan, &columns)?, keys), attributes }
        };
        self.limit(rows.without_spare_columns()?, organization, enclosing)
    }

    /// Defines a new column that holds `value`.
    pub(crate) fn define(&self, name: &str, value: Typed, pending: &mut Pending) -> Attribute {
        let column = self.fresh(name);
        pending.define(column.clone(), value.expr);
        Attribute::new(name, column, value.ty)
    }

    fn as_column(&self, expr: Expr, hint: &str, pending: &mut Pending) -> Column {
        if let Expr::Column(column) = expr {
            return column;
        }
        let column = self.fresh(hint);
        pending.define(column.clone(), expr);
        column
    }

    fn outputs(
        &self,
        items: &[SelectItem],
        scope: &Scope,
        pending: &RefCell<Pending>,
    ) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        for (position, item) in items.iter().enumerate() {
            let (expr, aliases) = (&item.expr, self.effective_aliases(item, scope));
            let earlier = if self.options.is_old_view { &[] } else { &outputs.aliased[..] };
            let scope = Scope { aliases: earlier, ..*scope };
            let mut columns = self.item(expr, aliases, &scope).map_err(at(expr.span))?;
            if let Some(groups) = scope.groups
                && let (Some(key), [only]) = (groups.items.get(&position), &mut columns[..])
            {
                only.value = groups.keys[*key].value();
            }
            if !aliases.is_empty() && aliases.len() != columns.len() {
                let message = format!(
                    "this gives {}, so it needs as many names after AS, and has {}",
                    counted(columns.len() as u64, "column"),
                    aliases.len()
                );
                let class = match &expr.kind {
                    ExprKind::Call(call) if self.kind_of(call) == Some(Kind::Generator) => {
                        ErrorClass::UdtfAliasNumberMismatch
                    }
                    _ => ErrorClass::MultiAliasWithoutGenerator,
                };
                return Err(Error::new(class, message).at(expr.span.place()));
            }
            if columns.len() == 1 {
                outputs.items.push((position, outputs.all.len()));
            }
            for (index, Expanded { name, value, source }) in columns.into_iter().enumerate() {
                let alias = aliases.get(index);
                let name = alias.map_or(name, |alias| alias.value.clone());
                // In an old view, `a AS a` still belongs to its table.
                let is_kept = |source: &Attribute| {
                    alias.is_none() || (self.options.is_old_view && source.name == name)
                };
                let attribute = match (source.filter(is_kept), value.expr) {
                    (Some(source), Expr::Column(column)) => Attribute {
                        qualifier: source.qualifier,
                        ..Attribute::new(&name, column, value.ty)
                    },
                    (_, expr) => {
                        let column = self.fresh(&name);
                        if let Expr::Column(original) = &expr {
                            self.note_copy(original, &column);
                        }
                        pending.borrow_mut().define(column.clone(), expr);
                        Attribute::new(&name, column, value.ty)
                    }
                };
                outputs.aliased.extend(alias.map(|_| attribute.clone()));
                outputs.all.push(attribute);
            }
        }
        if outputs.all.is_empty() && scope.columns.is_empty() && scope.enclosing.outer.is_none() {
            let message = "`*` has no columns to stand for, since there is no FROM";
            return Err(Error::new(ErrorClass::InvalidUsageOfStarOrRegex, message));
        }
        Ok(outputs)
    }

    /// Resolves one item of a select list to its columns.
    fn item(&self, expr: &ast::Expr, aliases: &[Ident], scope: &Scope) -> Result<Vec<Expanded>> {
        let computed = |name: String, value| Expanded { name, value, source: None };
        match &expr.kind {
            ExprKind::Star(star) => self.star(star, scope),
            ExprKind::Call(call)
                if self.kind_of(call) == Some(Kind::Generator)
                    && scope
                        .groups
                        .is_none_or(|own| own.key(&self.identity(expr, scope)).is_none()) =>
            {
                let mut columns = self.generator_call(call, scope).map_err(at(call.name.span))?;
                if let [(name, _)] = &mut columns[..]
                    && (self.options.naming.is_format_1() || call.name.is("unnest"))
                {
                    *name = self.column_name(expr, scope);
                    self.made_up_names.borrow_mut().insert(name.clone());
                }
                Ok(columns.into_iter().map(|(name, value)| computed(name, value)).collect())
            }
            ExprKind::Name(parts) => {
                let found =
                    self.find(parts, scope.columns)?.filter(|(_, fields)| fields.is_empty());
                let source = found.map(|(attribute, _)| attribute.clone());
                let (name, value) = self.named_expr(expr, scope)?;
                Ok(vec![Expanded { name, value, source }])
            }
            _ if aliases.is_empty() => {
                let (name, value) = self.named_expr(expr, scope)?;
                Ok(vec![computed(name, value)])
            }
            _ => Ok(vec![computed(String::new(), self.expr(expr, scope)?)]),
        }
    }

    /// Returns the condition that keeps the first row for each value of the keys of DISTINCT ON.
    fn first_of_each(
        &self,
        keys: &[ast::Expr],
        order: &[SortExpr],
        scope: &Scope,
        pending: &RefCell<Pending>,
    ) -> Result<Expr> {
        let key = |key| Ok(self.equality_key(self.expr(key, scope)?, "compared by DISTINCT")?.expr);
        let partition_by = keys.iter().map(key).collect::<Result<_>>()?;
        let number = self.row_number(partition_by, order.to_vec())?;
        let number = self.windowed(number, "row_number", &mut pending.borrow_mut())?;
        Ok(self.cx.call("=", [number, 1.into()])?.expr)
    }

    pub(super) fn row_number(
        &self,
        partition_by: Vec<Expr>,
        mut order_by: Vec<SortExpr>,
    ) -> Result<Typed> {
        if order_by.is_empty() {
            order_by.push(Typed::from(1).expr.sort(true, true));
        }
        let frame = datafusion::logical_expr::WindowFrame::new(Some(true));
        let window = Some(Window { partition_by, order_by, frame, has_frame: false });
        self.cx.plan_call("row_number", Vec::new(), &Clauses { window, ..Clauses::default() })
    }

    /// Removes duplicates, and then sorts by `keys`, which may read only the result's columns.
    fn sorted_distinct(&self, rows: Rows, keys: Vec<SortExpr>) -> Result<Rows> {
        let before: Vec<_> = rows.attributes.iter().map(|own| own.column.clone()).collect();
        for key in &keys {
            if let Some(other) =
                columns_read(&key.expr)?.into_iter().find(|own| !before.contains(own))
            {
                let name = other.name.split('#').next().unwrap_or_default();
                return Err(Error::new(
                    ErrorClass::UnresolvedColumn,
                    format!("with DISTINCT, ORDER BY can use only the selected columns. Select `{name}` too"),
                )
                .about(name));
            }
        }
        let Rows { mut plan, attributes } = self.distinct(rows)?;
        if !keys.is_empty() {
            let renamed =
                before.into_iter().zip(&attributes).filter(|(old, new)| *old != new.column);
            let renamed: HashMap<_, _> = renamed.map(|(old, new)| (old, &new.column)).collect();
            let mut computed = Vec::new();
            let mut sorted = Vec::new();
            for key in keys {
                let expr = replace_columns(key.expr, |column| {
                    Ok(Expr::Column(renamed.get(&column).map_or(column, |new| (*new).clone())))
                })?;
                let column = expr.try_as_col().cloned().unwrap_or_else(|| self.fresh("key"));
                computed.extend(expr.try_as_col().is_none().then(|| (column.clone(), expr)));
                sorted.push(SortExpr { expr: Expr::Column(column), ..key });
            }
            plan = sort(extend(plan, computed)?, sorted);
        }
        Ok(Rows { plan, attributes })
    }
}
