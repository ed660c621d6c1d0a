//! A resolved relation: a plan, and the names under which SQL knows its columns.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::logical_expr::{
    EmptyRelation, Expr, Filter, LogicalPlan, Projection, SubqueryAlias,
};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_spark::{Type, Typed};
use delta_syntax::ast::Ident;

use crate::resolver::Resolver;

/// A column as SQL sees it. Several attributes may be the same column of the plan.
#[derive(Debug, Clone)]
pub(crate) struct Attribute {
    pub name: String,
    /// The full name of its table, any end of which may stand before `name`.
    pub qualifier: Rc<[String]>,
    pub column: Column,
    pub ty: Type,
    pub visibility: Visibility,
}

/// When a name or a star finds an attribute. A name finds those of an earlier variant first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Visibility {
    /// The result of `window(..)` or `session_window(..)`, which no star has.
    TimeWindow,
    Visible,
    /// A key of one side of a USING join, which `t.*` has, but not `*`.
    Qualified,
    /// A column such as `_metadata`, which no star has.
    Hidden,
}

impl Attribute {
    pub(crate) fn new(name: &str, column: Column, ty: Type) -> Self {
        let qualifier = Rc::default();
        Self { name: name.to_owned(), qualifier, column, ty, visibility: Visibility::Visible }
    }

    pub(crate) fn value(&self) -> Typed {
        Typed::new(Expr::Column(self.column.clone()), self.ty.clone())
    }

    pub(crate) fn is_visible(&self) -> bool {
        self.visibility == Visibility::Visible
    }

    pub(crate) fn has_qualifier(&self, written: &[Ident]) -> bool {
        written.len() <= self.qualifier.len()
            && written.iter().rev().zip(self.qualifier.iter().rev()).all(|(part, own)| part.is(own))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Rows {
    /// The plan, which may have more columns than there are attributes.
    pub plan: LogicalPlan,
    pub attributes: Vec<Attribute>,
}

impl Rows {
    /// Returns the one row without columns that a SELECT without FROM reads.
    pub(crate) fn single() -> Self {
        let empty = EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) };
        Self { plan: LogicalPlan::EmptyRelation(empty), attributes: Vec::new() }
    }

    pub(crate) fn visible(&self) -> impl Iterator<Item = &Attribute> + Clone {
        self.attributes.iter().filter(|attribute| attribute.is_visible())
    }

    pub(crate) fn filter(self, condition: Expr) -> Result<Self> {
        Ok(Self { plan: filter(self.plan, condition)?, attributes: self.attributes })
    }

    /// Drops the hidden attributes, and the plan's columns that no attribute is.
    pub(crate) fn trimmed(mut self) -> Result<Self> {
        self.attributes.retain(Attribute::is_visible);
        self.without_spare_columns()
    }

    /// Drops the plan's columns that no attribute is.
    pub(crate) fn without_spare_columns(mut self) -> Result<Self> {
        let columns = distinct_columns(&self.attributes);
        if columns != self.plan.schema().columns() {
            self.plan = project(self.plan, columns.into_iter().map(Expr::Column))?;
        }
        Ok(self)
    }

    pub(crate) fn qualified(mut self, qualifier: impl Into<Rc<[String]>>) -> Self {
        let qualifier = qualifier.into();
        self.attributes.iter_mut().for_each(|own| own.qualifier = Rc::clone(&qualifier));
        self
    }
}

pub(crate) fn distinct_columns(attributes: &[Attribute]) -> Vec<Column> {
    let mut seen = HashSet::new();
    attributes.iter().map(|own| &own.column).filter(|own| seen.insert(*own)).cloned().collect()
}

pub(crate) fn project(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.into_iter().collect(), Arc::new(input))?))
}

/// Adds columns to a plan.
pub(crate) fn extend(input: LogicalPlan, added: Vec<(Column, Expr)>) -> Result<LogicalPlan> {
    if added.is_empty() {
        return Ok(input);
    }
    let kept = input.schema().columns().into_iter().map(Expr::Column);
    project(input, kept.chain(added.into_iter().map(|(column, expr)| expr.alias(column.name))))
}

pub(crate) fn filter(input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?))
}

pub(crate) fn replace_columns(
    expr: Expr,
    replace: impl Fn(Column) -> Result<Expr>,
) -> Result<Expr> {
    let replaced = expr.transform_up(|part| match part {
        Expr::Column(column) => Ok(Transformed::yes(replace(column)?)),
        other => Ok(Transformed::no(other)),
    });
    Ok(replaced.data()?)
}

impl Resolver<'_> {
    /// Gives each attribute a new column that holds the value in `values`.
    pub(crate) fn redefine(&self, mut rows: Rows, values: Vec<Typed>) -> Result<Rows> {
        let mut exprs = Vec::new();
        for (attribute, value) in rows.attributes.iter_mut().zip(values) {
            attribute.column = self.fresh(&attribute.name);
            attribute.ty = value.ty;
            if let Expr::Column(original) = &value.expr {
                self.note_copy(original, &attribute.column);
            }
            exprs.push(value.expr.alias(&attribute.column.name));
        }
        Ok(Rows { plan: project(rows.plan, exprs)?, attributes: rows.attributes })
    }

    /// Gives all columns a qualifier that no other plan has, so that `rows` can be read more than
    /// once. The plan's columns must differ in their names.
    pub(crate) fn new_instance(&self, mut rows: Rows, name: &str) -> Result<Rows> {
        let qualifier = TableReference::bare(self.fresh(name).name);
        for attribute in &mut rows.attributes {
            let column = Column::new(Some(qualifier.clone()), &attribute.column.name);
            self.note_copy(&attribute.column, &column);
            attribute.column = column;
        }
        let plan = SubqueryAlias::try_new(Arc::new(rows.plan), qualifier)?;
        Ok(Rows { plan: LogicalPlan::SubqueryAlias(plan), attributes: rows.attributes })
    }

    /// Renames the visible columns to `names`, if there are any.
    pub(crate) fn rename(&self, mut rows: Rows, names: &[Ident], table: &Ident) -> Result<Rows> {
        if names.is_empty() {
            return Ok(rows);
        }
        rows.attributes.retain(Attribute::is_visible);
        if names.len() != rows.attributes.len() {
            let message = format!(
                "`{}` names {}, and has {}",
                table.value,
                counted(names.len() as u64, "column"),
                rows.attributes.len()
            );
            return Err(
                Error::new(ErrorClass::AssignmentArityMismatch, message).at(table.span.place())
            );
        }
        rows.attributes.iter_mut().zip(names).for_each(|(own, name)| own.name = name.value.clone());
        // Two names for one column must not count as one key of a grouping set.
        if distinct_columns(&rows.attributes).len() < names.len() {
            let values = rows.attributes.iter().map(Attribute::value).collect();
            return self.redefine(rows, values);
        }
        Ok(rows)
    }
}
