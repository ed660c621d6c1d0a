//! Resolves GROUP BY, and builds the aggregation.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, cast, ident, lit, when};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Kind, Typed};
use delta_syntax::ast::{self, ExprKind, Grouping, SelectItem};

use super::organization::ordinal;
use crate::expr::{column_identity, free_names};
use crate::resolver::{Resolver, at, reclassed};
use crate::rows::{Attribute, Visibility, extend, filter};
use crate::scope::{Clause, GroupKey, Groups, Scope};

/// Spark's limit on the number of grouping sets that CUBE may make.
const MAX_SETS: usize = 4096;
/// DataFusion keeps a bit for each key of grouping sets in one integer, and above those it numbers
/// the sets that repeat.
const MAX_KEYS_OF_SETS: usize = 50;

/// A column of the select list, as GROUP BY can refer to it.
enum Selected<'a> {
    /// An item that is no star, with its position in the list.
    Item(usize, &'a SelectItem),
    /// A column of a star, with its identity.
    Expanded(Typed, String),
}

/// Collects the keys of one GROUP BY.
struct Collector<'a> {
    resolver: &'a Resolver<'a>,
    scope: &'a Scope<'a>,
    selected: Vec<Selected<'a>>,
    groups: Groups,
}

type Sets = Vec<Vec<usize>>;

fn count_all() -> Expr {
    count(lit(1_i64))
}

fn too_many() -> Error {
    Error::new(
        ErrorClass::ExceedStatementLimit,
        format!("GROUP BY can have {MAX_SETS} grouping sets over {MAX_KEYS_OF_SETS} keys"),
    )
}

/// Returns each union of a set from `left` with one from `right`.
fn product(left: &Sets, right: &Sets) -> Result<Sets> {
    if left.len() * right.len() > MAX_SETS {
        return Err(too_many());
    }
    Ok(left.iter().flat_map(|left| right.iter().map(|right| [&left[..], right].concat())).collect())
}

impl Collector<'_> {
    fn add(&mut self, identity: String, value: impl FnOnce() -> Result<Typed>) -> Result<usize> {
        if let Some(position) = self.groups.positions.get(&identity) {
            return Ok(*position);
        }
        let position = self.push(value()?)?;
        self.groups.positions.insert(identity, position);
        Ok(position)
    }

    fn push(&mut self, value: Typed) -> Result<usize> {
        let input = self.resolver.key_value(value, "a key of GROUP BY").map_err(reclassed(
            ErrorClass::DatatypeMismatch,
            ErrorClass::GroupExpressionTypeIsNotOrderable,
        ))?;
        let position = self.groups.keys.len();
        let column = match &input.expr {
            Expr::Column(column) if self.groups.sets.is_none() => column.clone(),
            Expr::Column(column) => {
                let copy = self.resolver.fresh(&column.name);
                self.resolver.note_copy(column, &copy);
                copy
            }
            _ => self.resolver.fresh("key"),
        };
        self.groups.keys.push(self.resolver.group_key(input, column));
        Ok(position)
    }

    fn expr(&mut self, expr: &ast::Expr) -> Result<usize> {
        let Self { resolver, scope, .. } = *self;
        self.groups.has_computed_keys |= match &expr.kind {
            ExprKind::Name(name) => resolver.selected_as(name, scope).is_some(),
            _ => true,
        };
        let known = self.groups.keys.len();
        let position = self
            .add(resolver.identity(expr, scope), || resolver.expr(expr, scope))
            .map_err(at(expr.span))?;
        if position == known && !matches!(expr.kind, ExprKind::Name(_)) {
            let GroupKey { input, column, grouped: _ } = &self.groups.keys[position];
            let key = Attribute::new(
                &resolver.column_name(expr, scope),
                column.clone(),
                input.ty.clone(),
            );
            self.groups.named_keys.push(Attribute { visibility: Visibility::Hidden, ..key });
        }
        Ok(position)
    }

    fn selected(&mut self, position: usize) -> Result<usize> {
        match &self.selected[position] {
            &Selected::Item(index, item) => self.item(index, item),
            Selected::Expanded(value, identity) => {
                let value = value.clone();
                self.add(identity.clone(), || Ok(value))
            }
        }
    }

    /// Adds the select item at `index`, which GROUP BY refers to by its alias or position.
    fn item(&mut self, index: usize, item: &SelectItem) -> Result<usize> {
        let Self { resolver, scope, .. } = *self;
        if let Some([only]) = self.generator_arguments(&item.expr) {
            return self.expr(&only.value);
        }
        let is_column = item.aliases.is_empty()
            && matches!(&item.expr.kind, ExprKind::Name(name)
                if matches!(resolver.find(name, scope.columns), Ok(Some((_, [])))));
        if is_column || self.groups.sets.is_none() || resolver.options.is_old_view {
            return self.expr(&item.expr);
        }
        if let Some(position) = self.groups.items.get(&index) {
            return Ok(*position);
        }
        let position = self.push(resolver.expr(&item.expr, scope)?).map_err(at(item.expr.span))?;
        self.groups.items.insert(index, position);
        if let [alias] = &item.aliases[..] {
            self.groups.aliases.entry(alias.value.to_lowercase()).or_insert(position);
        }
        Ok(position)
    }

    /// Lets the expression of each item that is a key of its own stand for that key, unless the
    /// other keys suffice to compute it.
    fn share_items(&mut self) {
        let Self { resolver, scope, .. } = *self;
        for (index, position) in self.groups.items.clone() {
            let expr = &scope.selected[index].expr;
            if resolver.expr(expr, &Scope { groups: Some(&self.groups), ..*scope }).is_err() {
                self.groups.positions.insert(resolver.identity(expr, scope), position);
                self.groups.has_computed_keys = true;
            }
        }
    }

    /// If `expr` calls a generator, returns its arguments. Those are the keys that it stands for,
    /// since it makes its rows after aggregating.
    fn generator_arguments<'e>(&self, expr: &'e ast::Expr) -> Option<&'e [ast::Argument]> {
        let ExprKind::Call(call) = &expr.kind else { return None };
        // In an old view, a generator is a key itself.
        let is_generator = self.resolver.kind_of(call) == Some(Kind::Generator);
        (is_generator && !self.resolver.options.is_old_view).then_some(&call.arguments[..])
    }

    /// Adds a key as it was written: a position, an alias or an expression.
    fn key(&mut self, key: &ast::Expr) -> Result<usize> {
        if let Some(position) = ordinal(key, self.selected.len(), Clause::GroupBy)? {
            return self.selected(position).map_err(|error| {
                if error.class() != ErrorClass::GroupByAggregate {
                    return error;
                }
                let message = format!(
                    "GROUP BY {} names an item with an aggregate. Group by the other items",
                    position + 1
                );
                Error::new(ErrorClass::GroupByPosAggregate, message).at(key.span.place())
            });
        }
        let items = self.scope.selected;
        if let ExprKind::Name(name) = &key.kind
            && name.len() == 1
            && self.groups.sets.is_some()
            && let Some(expr) = self.resolver.selected_as(name, self.scope)
            && let Some(index) = items.iter().position(|own| std::ptr::eq(&own.expr, expr))
        {
            return self.item(index, &items[index]);
        }
        self.expr(key)
    }

    fn keys(&mut self, keys: &[ast::Expr]) -> Result<Vec<usize>> {
        keys.iter().map(|key| self.key(key)).collect()
    }

    fn sets(&mut self, element: &Grouping) -> Result<Sets> {
        match element {
            // Spark makes a struct of `(a, b)`, from which it then reads `a` and `b`.
            Grouping::Key(key @ ast::Expr { kind: ExprKind::Row(items), span: _ }) => {
                let parts = items.iter().map(|item| &item.expr);
                Ok(vec![
                    [key]
                        .into_iter()
                        .chain(parts)
                        .map(|own| self.expr(own))
                        .collect::<Result<_>>()?,
                ])
            }
            Grouping::Key(key) => Ok(vec![vec![self.key(key)?]]),
            Grouping::Set(keys) => Ok(vec![self.keys(keys)?]),
            Grouping::Rollup(parts) => {
                let parts = parts.iter().map(|keys| self.keys(keys)).collect::<Result<Sets>>()?;
                Ok((0..=parts.len()).rev().map(|count| parts[..count].concat()).collect())
            }
            Grouping::Cube(parts) => parts.iter().try_fold(vec![Vec::new()], |sets, keys| {
                product(&sets, &vec![self.keys(keys)?, Vec::new()])
            }),
            Grouping::Sets(elements) => self.all_sets(elements),
            Grouping::KeysAndSets(keys, elements) => {
                self.keys(keys)?;
                self.all_sets(elements)
            }
        }
    }

    fn all_sets(&mut self, elements: &[Grouping]) -> Result<Sets> {
        let sets = elements.iter().map(|element| self.sets(element));
        Ok(sets.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Adds the keys of GROUP BY ALL: the select items without an aggregate.
    fn all(&mut self) -> Result<()> {
        for position in 0..self.selected.len() {
            let Selected::Item(_, item) = self.selected[position] else {
                self.selected(position)?;
                continue;
            };
            let candidates = match self.generator_arguments(&item.expr) {
                Some(arguments) => arguments.iter().map(|own| &own.value).collect(),
                None => vec![&item.expr],
            };
            for expr in candidates {
                if self.is_key_of_all(expr, item)? {
                    self.expr(expr)?;
                }
            }
        }
        Ok(())
    }

    /// Returns whether GROUP BY ALL groups by `expr`, which is `item` or a part of it.
    fn is_key_of_all(&self, expr: &ast::Expr, item: &SelectItem) -> Result<bool> {
        let Self { resolver, scope, .. } = *self;
        let mut is_key = !resolver.has_aggregate(expr, scope)?;
        resolver.visit_parts(expr, |part| {
            if let ExprKind::Call(call) = &part.kind {
                is_key &= call.over.is_none() && self.generator_arguments(part).is_none();
            }
            is_key
        })?;
        // An item over earlier aliases is computed from what those are.
        let mut aliased =
            free_names(expr)?.into_iter().filter_map(|name| resolver.selected_as(name, scope));
        Ok(is_key && aliased.all(|own| std::ptr::eq(own, &item.expr)))
    }
}

impl Resolver<'_> {
    pub(super) fn groups(
        &self,
        group_by: &[Grouping],
        items: &[SelectItem],
        scope: &Scope,
    ) -> Result<Groups> {
        let mut selected = Vec::new();
        for (index, item) in items.iter().enumerate().filter(|_| !group_by.is_empty()) {
            let ExprKind::Star(star) = &item.expr.kind else {
                selected.push(Selected::Item(index, item));
                continue;
            };
            for own in self.star(star, scope).map_err(at(item.expr.span))? {
                let identity = match (&own.source, &star.qualifier[..]) {
                    (Some(source), _) => column_identity(&source.column, &[]),
                    (None, path) => {
                        let path = [path, &[ast::Ident::new(own.name)]].concat();
                        self.identity(&ExprKind::Name(path).into(), scope)
                    }
                };
                selected.push(Selected::Expanded(own.value, identity));
            }
        }
        let scope = &Scope { selected: items, ..*scope };
        let is_plain =
            group_by.iter().all(|own| matches!(own, Grouping::Key(_) | Grouping::Set(_)));
        let groups = Groups { sets: (!is_plain).then(Vec::new), ..Groups::default() };
        let mut collector = Collector { resolver: self, scope, selected, groups };
        if let [Grouping::Key(key)] = group_by
            && self.is_all(key, scope.columns)
        {
            collector.all()?;
            return Ok(Groups { is_all: true, ..collector.groups });
        }
        let mut sets = vec![Vec::new()];
        for element in group_by {
            sets = product(&sets, &collector.sets(element)?)?;
        }
        collector.share_items();
        let mut groups = collector.groups;
        if !is_plain {
            if groups.keys.len() > MAX_KEYS_OF_SETS {
                return Err(too_many());
            }
            for set in &mut sets {
                set.sort_unstable();
                set.dedup();
            }
            groups.id = sets.iter().any(|set| !set.is_empty()).then(|| self.fresh("grouping_id"));
            groups.sets = Some(sets);
        }
        Ok(groups)
    }

    /// Aggregates `input`. The result has the columns of the keys and the calls in `groups`.
    pub(crate) fn aggregate(&self, input: LogicalPlan, groups: &Groups) -> Result<LogicalPlan> {
        let mut calls: Vec<_> = groups.calls.take().into_iter().collect();
        calls.sort_by_key(|(_, (position, _))| *position);
        let mut calls: Vec<_> =
            calls.into_iter().map(|(call, (_, column))| call.alias(column.name)).collect();
        // DataFusion cannot aggregate without a key or a call.
        let count = calls.is_empty() && (groups.keys.is_empty() || groups.sets.is_some());
        let count = count.then(|| self.fresh("count"));
        calls.extend(count.iter().map(|column| count_all().alias(&column.name)));
        let of_sets = groups.keys_of_sets();
        let mut computed = Vec::new();
        let mut collation_keys = Vec::new();
        let mut added = Vec::new();
        for (position, GroupKey { input, column, grouped }) in groups.keys.iter().enumerate() {
            if groups.sets.is_some() && !of_sets.contains(&position) {
                added.push((column.clone(), self.cx.null(input.ty.clone())?.expr));
            } else if grouped != column {
                // One of the values that are equal under the collation stands for its group.
                let [value, chosen] = ["value", "chosen"].map(|name| self.fresh(name));
                computed.push((value.clone(), input.expr.clone()));
                let value = Typed::new(Expr::Column(value), input.ty.clone());
                calls.push(max(value.expr.clone()).alias(&chosen.name));
                collation_keys.push((grouped.clone(), self.cx.collation_key(value)?.expr));
                let is_grouped = Expr::Column(grouped.clone()).is_not_null();
                added.push((column.clone(), when(is_grouped, Expr::Column(chosen)).end()?));
            } else if input.expr.try_as_col() != Some(column) {
                computed.push((column.clone(), input.expr.clone()));
            }
        }
        let id = cast(ident(Aggregate::INTERNAL_GROUPING_ID), DataType::Int64);
        added.extend(groups.id.clone().map(|column| (column, id)));
        let key = |position: usize| Expr::Column(groups.keys[position].grouped.clone());
        let keys = match &groups.sets {
            None => (0..groups.keys.len()).map(key).collect(),
            Some(sets) if sets.len() == 1 && sets[0].is_empty() => Vec::new(),
            Some(sets) => {
                let sets = sets.iter().map(|set| set.iter().copied().map(key).collect());
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))]
            }
        };
        let input = extend(extend(input, computed)?, collation_keys)?;
        let aggregate = Aggregate::try_new(Arc::new(input), keys, calls)?;
        let plan = LogicalPlan::Aggregate(delta_spark::follow_input_order(aggregate)?);
        // Reading the count keeps the optimizer from skipping the input, and any error in that.
        let plan = match count {
            Some(count) => filter(plan, Expr::Column(count).gt_eq(lit(0_i64)))?,
            None => plan,
        };
        extend(plan, added)
    }
}
