//! The columns that a SELECT has defined and its plan does not compute yet.
//!
//! An alias, a window function or a generator's result is referred to by its column, and never
//! copied. So it is computed once, and a chain of aliases takes space in proportion to its text.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, Window};
use delta_error::Result;

use crate::rows::{extend, project};

#[derive(Default)]
pub(crate) struct Pending {
    /// Each definition refers only to earlier ones.
    definitions: Vec<(Column, Expr)>,
    windows: HashMap<Expr, Column>,
    generators: Vec<Generator>,
}

/// Columns that hold arrays before it, and one of their elements in each row after it.
struct Generator {
    columns: Vec<Column>,
    expansion: Expansion,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expansion {
    /// A row for each element.
    Inner,
    /// Also a row of NULLs for an array without elements.
    Outer,
    /// A row for each position, shared with the other generators of this kind.
    Paired,
}

/// Returns the subqueries of `expr`, without those inside of them.
pub(crate) fn subqueries_in(expr: &Expr) -> Result<Vec<&Subquery>> {
    let mut subqueries = Vec::new();
    expr.apply(|part| {
        if let Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) = part
        {
            subqueries.push(subquery);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(subqueries)
}

/// Returns the columns of its input that `expr` reads, also from within subqueries at any depth.
pub(crate) fn columns_read(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    expr.apply(|part| {
        columns.extend(part.try_as_col().cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    for subquery in subqueries_in(expr)? {
        columns.extend(delta_exec::free_columns(&subquery.subquery));
    }
    Ok(columns)
}

/// Returns whether two copies of `expr` may give different values, also through a subquery.
pub(crate) fn is_volatile(expr: &Expr) -> Result<bool> {
    let mut is_volatile = expr.is_volatile();
    for subquery in subqueries_in(expr)? {
        is_volatile |= delta_exec::is_volatile(&subquery.subquery)?;
    }
    Ok(is_volatile)
}

impl Pending {
    pub(crate) fn define(&mut self, column: Column, expr: Expr) {
        self.definitions.push((column, expr));
    }

    /// Returns the column of a window function, which is `fresh` unless an equal call has one.
    pub(crate) fn window(&mut self, call: Expr, fresh: Column) -> Column {
        if let Some(known) = self.windows.get(&call).filter(|_| !call.is_volatile()) {
            return known.clone();
        }
        self.windows.insert(call.clone(), fresh.clone());
        self.define(fresh.clone(), call);
        fresh
    }

    /// Defines `column` as each element of `array` in turn.
    pub(crate) fn generate(&mut self, column: Column, array: Expr, expansion: Expansion) {
        let reads_paired = |own: &Generator| own.columns.iter().any(|own| self.reads(&array, own));
        let partner = self.generators.last().is_some_and(|last| {
            expansion == Expansion::Paired && last.expansion == expansion && !reads_paired(last)
        });
        match self.generators.last_mut().filter(|_| partner) {
            Some(last) => last.columns.push(column.clone()),
            None => self.generators.push(Generator { columns: vec![column.clone()], expansion }),
        }
        self.define(column, array);
    }

    fn reads(&self, expr: &Expr, column: &Column) -> bool {
        self.needed([expr]).is_ok_and(|needed| needed.contains(column))
    }

    /// Returns the columns that `exprs` read, directly or through definitions.
    fn needed<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<HashSet<Column>> {
        let mut needed = HashSet::new();
        for expr in exprs {
            needed.extend(columns_read(expr)?);
        }
        for (column, expr) in self.definitions.iter().rev() {
            if needed.contains(column) {
                needed.extend(columns_read(expr)?);
            }
        }
        Ok(needed)
    }

    /// Returns whether `expr` reads the result of a window function.
    pub(crate) fn reads_window(&self, expr: &Expr) -> Result<bool> {
        let needed = self.needed([expr])?;
        Ok(self.windows.values().any(|column| needed.contains(column)))
    }

    /// Adds the columns that `exprs` need to `plan`.
    pub(crate) fn provide<'a>(
        &mut self,
        mut plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<LogicalPlan> {
        let needed = self.needed(exprs)?;
        let mut depths: HashMap<Column, usize> = HashMap::new();
        let mut layers: Vec<Vec<(Column, Expr)>> = Vec::new();
        for (column, expr) in self.definitions.extract_if(.., |(own, _)| needed.contains(own)) {
            let below = columns_read(&expr)?.into_iter().filter_map(|read| depths.get(&read));
            let depth = below.max().map_or(0, |depth| depth + 1);
            depths.insert(column.clone(), depth);
            layers.resize_with(layers.len().max(depth + 1), Vec::new);
            layers[depth].push((column, expr));
        }
        for layer in layers {
            let (windows, scalars) =
                layer.into_iter().partition(|(_, expr)| matches!(expr, Expr::WindowFunction(_)));
            plan = extend(with_windows(plan, windows)?, scalars)?;
        }
        Ok(plan)
    }

    /// Applies the generators to `plan`.
    pub(crate) fn expand(&mut self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        for Generator { columns, expansion } in std::mem::take(&mut self.generators) {
            let arrays: Vec<_> = columns.iter().cloned().map(Expr::Column).collect();
            let nulls = match expansion {
                Expansion::Outer => NullHandling::PreserveAndExpandEmpty,
                Expansion::Inner | Expansion::Paired => NullHandling::Drop,
            };
            let options = UnnestOptions::new().with_null_handling(nulls);
            plan = unnest_with_options(self.provide(plan, &arrays)?, columns, options)?;
        }
        Ok(plan)
    }

    /// Adds all window functions to `plan`, which must precede any filter on their results.
    pub(crate) fn provide_windows(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let calls = self.definitions.iter().filter(|own| matches!(own.1, Expr::WindowFunction(_)));
        let columns: Vec<_> = calls.map(|(column, _)| Expr::Column(column.clone())).collect();
        self.provide(plan, &columns)
    }

    /// Projects `plan` to `columns`. It must have the window functions already.
    pub(crate) fn project(mut self, plan: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
        let wanted: HashSet<_> = columns.iter().collect();
        let own = self.definitions.iter().filter(|(column, _)| wanted.contains(column));
        let mut read = Vec::new();
        for (_, expr) in own {
            read.extend(columns_read(expr)?.into_iter().map(Expr::Column));
        }
        let plan = self.provide(plan, &read)?;
        let mut definitions: HashMap<_, _> = self.definitions.into_iter().collect();
        let exprs = columns.iter().map(|column| match definitions.remove(column) {
            Some(expr) => expr.alias(&column.name),
            None => Expr::Column(column.clone()),
        });
        project(plan, exprs)
    }
}

/// Adds a Window node for each distinct partitioning and order among `calls`.
fn with_windows(mut plan: LogicalPlan, calls: Vec<(Column, Expr)>) -> Result<LogicalPlan> {
    let mut groups: Vec<(_, Vec<Expr>)> = Vec::new();
    for (column, call) in calls {
        let Expr::WindowFunction(function) = &call else { continue };
        let keys = (function.params.partition_by.clone(), function.params.order_by.clone());
        match groups.iter_mut().find(|(own, _)| *own == keys) {
            Some((_, group)) => group.push(call.alias(column.name)),
            None => groups.push((keys, vec![call.alias(column.name)])),
        }
    }
    // A window with more keys goes first, since its order may serve one with fewer.
    groups.sort_by_key(|((partition, order), _)| std::cmp::Reverse(partition.len() + order.len()));
    for (_, calls) in groups {
        plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?);
    }
    Ok(plan)
}
