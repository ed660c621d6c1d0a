//! Walks over a syntax tree.

use delta_error::Result;
use recursive::recursive;

use super::{
    Argument, Body, Call, Case, Cte, Expr, ExprKind, Frame, FrameBound, Grouping, Hint, Item, Join,
    JoinCriteria, LateralView, Like, Organization, PipeOperator, PipeStep, Pivot, Query, Relation,
    RelationKind, Sample, SampleSize, Select, SelectItem, SortKey, Star, Unpivot, Version, Window,
    With,
};

/// Sees the queries, relations and expressions of a tree. Each method visits the node's parts by
/// default, and one that overrides it calls the `walk_` function to do so.
pub trait Visitor<'a> {
    /// Visits a query.
    ///
    /// # Errors
    /// Any error ends the walk.
    fn query(&mut self, query: &'a Query) -> Result<()> {
        walk_query(self, query)
    }

    /// Visits a relation.
    ///
    /// # Errors
    /// Any error ends the walk.
    fn relation(&mut self, relation: &'a Relation) -> Result<()> {
        walk_relation(self, relation)
    }

    /// Visits an expression.
    ///
    /// # Errors
    /// Any error ends the walk.
    fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        walk_expr(self, expr)
    }
}

/// Visits the queries of the CTEs, the body and the organization of `query`.
///
/// # Errors
/// The visitor's first error.
#[recursive]
pub fn walk_query<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, query: &'a Query) -> Result<()> {
    let Query { with, body, organization, span: _ } = query;
    if let Some(With { is_recursive: _, ctes }) = with {
        for Cte { name: _, columns: _, max_level: _, query } in ctes {
            visitor.query(query)?;
        }
    }
    walk_body(visitor, body)?;
    walk_organization(visitor, organization)
}

/// Visits the parts of `body`. A FROM clause comes before its select list.
///
/// # Errors
/// The visitor's first error.
#[recursive]
pub fn walk_body<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, body: &'a Body) -> Result<()> {
    match body {
        Body::Select(select) => walk_select(visitor, select),
        Body::Relation(relation) => visitor.relation(relation),
        Body::Nested(query) => visitor.query(query),
        Body::SetOperation(left, _, right) => {
            walk_body(visitor, left)?;
            walk_body(visitor, right)
        }
        Body::Pipe(input, steps) => {
            walk_body(visitor, input)?;
            steps.iter().try_for_each(|step| walk_step(visitor, step))
        }
    }
}

/// Visits the expressions of `organization`.
///
/// # Errors
/// The visitor's first error.
pub fn walk_organization<'a, V: Visitor<'a> + ?Sized>(
    visitor: &mut V,
    organization: &'a Organization,
) -> Result<()> {
    let Organization { order_by, sort_by, distribute_by, windows, limit, offset } = organization;
    walk_all(visitor, order_by.iter().chain(sort_by).map(key_value).chain(distribute_by))?;
    windows.iter().try_for_each(|(_, window)| walk_window(visitor, window))?;
    walk_all(visitor, limit.iter().chain(offset))
}

/// Visits the parts of `relation`.
///
/// # Errors
/// The visitor's first error.
#[recursive]
pub fn walk_relation<'a, V: Visitor<'a> + ?Sized>(
    visitor: &mut V,
    relation: &'a Relation,
) -> Result<()> {
    let Relation { kind, span: _ } = relation;
    match kind {
        RelationKind::Table(_, version) => match version.as_deref() {
            Some(Version::Number(value) | Version::Time(value)) => visitor.expr(value),
            None => Ok(()),
        },
        RelationKind::Function(_, arguments) => {
            walk_all(visitor, arguments.iter().map(argument_value))
        }
        RelationKind::Stream(source, options) => {
            visitor.relation(source)?;
            walk_all(visitor, options.iter().map(|(_, value)| value))
        }
        RelationKind::Embedded(_) | RelationKind::Given(_) => Ok(()),
        RelationKind::Subquery(query) => visitor.query(query),
        RelationKind::Values(rows) => walk_all(visitor, rows),
        RelationKind::Aliased(input, _) => visitor.relation(input),
        RelationKind::Join(left, join) => {
            visitor.relation(left)?;
            walk_join(visitor, join)
        }
        RelationKind::LateralView(input, view) => {
            let LateralView { is_outer: _, generator: _, arguments, name: _, columns: _ } = &**view;
            input.iter().try_for_each(|input| visitor.relation(input))?;
            walk_all(visitor, arguments.iter().map(argument_value))
        }
        RelationKind::Pivot(input, pivot) => {
            visitor.relation(input)?;
            walk_pivot(visitor, pivot)
        }
        RelationKind::Unpivot(input, unpivot) => {
            visitor.relation(input)?;
            walk_unpivot(visitor, unpivot)
        }
        RelationKind::Sample(input, sample) => {
            visitor.relation(input)?;
            walk_sample(visitor, sample)
        }
    }
}

/// Visits the operands and subqueries of `expr`.
///
/// # Errors
/// The visitor's first error.
#[recursive]
pub fn walk_expr<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, expr: &'a Expr) -> Result<()> {
    let Expr { kind, span: _ } = expr;
    match kind {
        ExprKind::Literal(_)
        | ExprKind::QuotedText(_)
        | ExprKind::Parameter(_)
        | ExprKind::Name(_) => Ok(()),
        ExprKind::Star(star) => {
            let Star { qualifier: _, except: _, replace } = &**star;
            walk_all(visitor, replace.iter().map(|(value, _)| value))
        }
        ExprKind::Field(value, _)
        | ExprKind::Path(value, _)
        | ExprKind::Unary(_, value)
        | ExprKind::Is(value, _)
        | ExprKind::Cast(value, _)
        | ExprKind::TryCast(value, _)
        | ExprKind::Collate(value, _)
        | ExprKind::Extract(_, value)
        | ExprKind::Lambda(_, value) => visitor.expr(value),
        ExprKind::Subscript(left, right) | ExprKind::Binary(left, _, right) => {
            walk_all(visitor, [&**left, &**right])
        }
        ExprKind::Between(operands) => walk_all(visitor, operands.iter()),
        ExprKind::InList(value, list) => {
            visitor.expr(value)?;
            walk_all(visitor, list)
        }
        ExprKind::InQuery(value, query) | ExprKind::Quantified(value, _, _, query) => {
            visitor.expr(value)?;
            visitor.query(query)
        }
        ExprKind::Like(like) => {
            let Like { value, operator: _, is_negated: _, quantifier: _, patterns, escape: _ } =
                &**like;
            visitor.expr(value)?;
            walk_all(visitor, patterns)
        }
        ExprKind::Exists(query) | ExprKind::Subquery(query) => visitor.query(query),
        ExprKind::Case(case) => {
            let Case { operand, branches, otherwise } = &**case;
            let branches = branches.iter().flat_map(|(when, then)| [when, then]);
            walk_all(visitor, operand.iter().chain(branches).chain(otherwise))
        }
        ExprKind::Call(call) => walk_call(visitor, call),
        ExprKind::Struct(items) | ExprKind::Row(items) => {
            walk_all(visitor, items.iter().map(item_value))
        }
    }
}

fn walk_all<'a, V: Visitor<'a> + ?Sized>(
    visitor: &mut V,
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> Result<()> {
    exprs.into_iter().try_for_each(|expr| visitor.expr(expr))
}

fn key_value(SortKey { expr, is_descending: _, nulls_first: _ }: &SortKey) -> &Expr {
    expr
}

fn argument_value(Argument { name: _, value }: &Argument) -> &Expr {
    value
}

fn item_value(Item { expr, alias: _ }: &Item) -> &Expr {
    expr
}

fn selected_value(SelectItem { expr, aliases: _ }: &SelectItem) -> &Expr {
    expr
}

fn walk_call<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, call: &'a Call) -> Result<()> {
    let Call {
        name: _,
        arguments,
        is_distinct: _,
        order_by,
        within_group,
        filter,
        ignores_nulls: _,
        over,
    } = call;
    let keys = order_by.iter().chain(within_group).map(key_value);
    walk_all(visitor, arguments.iter().map(argument_value).chain(keys).chain(filter))?;
    over.iter().try_for_each(|window| walk_window(visitor, window))
}

fn walk_window<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, window: &'a Window) -> Result<()> {
    let Window { base: _, partition_by, order_by, frame } = window;
    walk_all(visitor, partition_by.iter().chain(order_by.iter().map(key_value)))?;
    let Some(Frame { units: _, start, end, span: _ }) = frame else { return Ok(()) };
    [start, end].into_iter().try_for_each(|bound| match bound {
        FrameBound::Preceding(offset) | FrameBound::Following(offset) => walk_all(visitor, offset),
        FrameBound::CurrentRow => Ok(()),
    })
}

fn walk_select<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, select: &'a Select) -> Result<()> {
    let Select {
        hints,
        is_distinct: _,
        distinct_on,
        items,
        from,
        filter,
        group_by,
        having,
        windows,
        qualify,
    } = select;
    from.iter().try_for_each(|from| visitor.relation(from))?;
    walk_all(visitor, hints.iter().flat_map(|Hint { name: _, arguments }| arguments))?;
    walk_all(visitor, distinct_on.iter().chain(items.iter().map(selected_value)).chain(filter))?;
    walk_groupings(visitor, group_by)?;
    walk_all(visitor, having)?;
    windows.iter().try_for_each(|(_, window)| walk_window(visitor, window))?;
    walk_all(visitor, qualify)
}

fn walk_groupings<'a, V: Visitor<'a> + ?Sized>(
    visitor: &mut V,
    groupings: &'a [Grouping],
) -> Result<()> {
    groupings.iter().try_for_each(|grouping| match grouping {
        Grouping::Key(key) => visitor.expr(key),
        Grouping::Set(keys) => walk_all(visitor, keys),
        Grouping::Rollup(sets) | Grouping::Cube(sets) => walk_all(visitor, sets.iter().flatten()),
        Grouping::Sets(sets) => walk_groupings(visitor, sets),
        Grouping::KeysAndSets(keys, sets) => {
            walk_all(visitor, keys)?;
            walk_groupings(visitor, sets)
        }
    })
}

fn walk_step<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, step: &'a PipeStep) -> Result<()> {
    let PipeStep { operator, span: _ } = step;
    match operator {
        PipeOperator::Select(select) => walk_select(visitor, select),
        PipeOperator::Extend(items) => walk_all(visitor, items.iter().map(selected_value)),
        PipeOperator::Set(values) => walk_all(visitor, values.iter().map(|(_, value)| value)),
        PipeOperator::Drop(_) | PipeOperator::As(_) => Ok(()),
        PipeOperator::Where(condition) => visitor.expr(condition),
        PipeOperator::Pivot(pivot) => walk_pivot(visitor, pivot),
        PipeOperator::Unpivot(unpivot) => walk_unpivot(visitor, unpivot),
        PipeOperator::Sample(sample) => walk_sample(visitor, sample),
        PipeOperator::Join(join) => walk_join(visitor, join),
        PipeOperator::SetOperation(_, right) => walk_body(visitor, right),
        PipeOperator::Organize(organization) => walk_organization(visitor, organization),
        PipeOperator::Aggregate { items, keys } => {
            walk_all(visitor, items.iter().map(selected_value).chain(keys.iter().map(item_value)))
        }
    }
}

fn walk_join<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, join: &'a Join) -> Result<()> {
    let Join { kind: _, is_lateral: _, right, criteria } = join;
    visitor.relation(right)?;
    match criteria {
        JoinCriteria::On(condition) => visitor.expr(condition),
        JoinCriteria::None | JoinCriteria::Using(_) | JoinCriteria::Natural => Ok(()),
    }
}

fn walk_pivot<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, pivot: &'a Pivot) -> Result<()> {
    let Pivot { aggregates, columns, values } = pivot;
    let values = values.iter().map(item_value);
    walk_all(visitor, aggregates.iter().map(item_value).chain(columns).chain(values))
}

fn walk_unpivot<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, unpivot: &'a Unpivot) -> Result<()> {
    let Unpivot { includes_nulls: _, values: _, name: _, columns } = unpivot;
    walk_all(visitor, columns.iter().flat_map(|(columns, _)| columns))
}

fn walk_sample<'a, V: Visitor<'a> + ?Sized>(visitor: &mut V, sample: &'a Sample) -> Result<()> {
    let Sample { size, seed: _ } = sample;
    match size {
        SampleSize::Fraction(_) => Ok(()),
        SampleSize::Rows(count) => visitor.expr(count),
    }
}
