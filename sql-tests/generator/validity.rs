//! Decides whether a statement is valid and has exactly one right answer.
//!
//! The generator and the shrinker may both produce invalid statements, and keep only the statements
//! that pass this check.

use crate::forms::{DISTANCE_FRAMES, EQUAL, NULL_SAFE_EQUAL, RANKS, SCALAR_SUBQUERY, Slot};
use crate::styles::{fits_group_style, fits_order_style, fits_pipes, lateral_aliases};
use crate::tables::{ID, Setup};
use crate::tree::{
    Assignment, Body, Change, Expr, Grouping, JoinKind, Joined, Kind, Merge, Query, Relation,
    Select, Source, Statement, When, Window, columns,
};
use crate::types::{Field, Type};

pub(crate) fn is_valid(statement: &Statement, setup: &Setup) -> bool {
    let mut checker = Checker { setup, ctes: Vec::new(), tie_breaking_windows: 0 };
    checker.statement(statement).is_some()
}

/// The result of a check: `None` if the statement is not valid.
type Checked<T = ()> = Option<T>;

fn require(condition: bool) -> Checked {
    condition.then_some(())
}

/// What an expression may refer to.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// The columns of the input, or after GROUP BY its keys.
    local: &'a [Expr],
    outer: &'a [Expr],
    /// The columns that aggregate functions may use, or `None` where no aggregate is allowed.
    aggregated: Option<&'a [Expr]>,
    /// The earlier items of the select list.
    aliases: &'a [Expr],
    allows_windows: bool,
}

impl<'a> Scope<'a> {
    fn of(local: &'a [Expr]) -> Self {
        Self { local, ..Self::default() }
    }
}

struct Checker<'a> {
    setup: &'a Setup,
    ctes: Vec<(u32, Vec<Field>)>,
    /// How many windows in the current select list depend on the order of ties.
    tie_breaking_windows: usize,
}

impl Checker<'_> {
    fn statement(&mut self, statement: &Statement) -> Checked {
        let (table, alias, change) = match statement {
            Statement::Query(query) => return self.query(query, &[]),
            Statement::Change { table, alias, change } => (*table, *alias, change),
        };
        let target = self.relation(&Relation { alias, source: Source::Table(table) }, &[])?;
        match change {
            Change::Delete(filter) => self.exprs(filter, Scope::of(&target)),
            Change::Update(assignments, filter) => {
                require(!assignments.is_empty())?;
                self.assignments(assignments, table, &target)?;
                self.exprs(filter, Scope::of(&target))
            }
            Change::Merge(merge) => self.merge(merge, table, &target),
        }
    }

    fn assignments(&mut self, assignments: &[Assignment], table: &str, input: &[Expr]) -> Checked {
        let columns = &self.setup.table(table)?.columns;
        require(assignments.iter().all(|(column, _)| columns.contains(column)))?;
        self.exprs(assignments.iter().map(|(_, value)| value), Scope::of(input))
    }

    fn merge(&mut self, merge: &Merge, table: &str, target: &[Expr]) -> Checked {
        let Merge { source: relation, key, condition, clauses } = merge;
        let source = self.relation(relation, &[])?;
        require(has_unique_first_column(&relation.source) && !clauses.is_empty())?;
        require(matches!(key.kind, Kind::Scalar(form) if [EQUAL, NULL_SAFE_EQUAL].contains(form)))?;
        require(key.args.get(1) == source.first())?;
        self.exprs(key.args.first(), Scope::of(target))?;
        let both = [target, &source].concat();
        self.exprs(condition, Scope::of(&both))?;
        for (index, clause) in clauses.iter().enumerate() {
            let is_last = clauses.get(index + 1).is_none_or(|next| next.when != clause.when);
            require(is_last || clause.condition.is_some())?;
            let input = match clause.when {
                When::Matched => &both,
                When::NotMatchedBySource => target,
                When::NotMatched => {
                    require(clause.assignments.iter().any(|(column, _)| column.name == ID))?;
                    &source
                }
            };
            self.exprs(&clause.condition, Scope::of(input))?;
            self.assignments(&clause.assignments, table, input)?;
        }
        Some(())
    }

    fn query(&mut self, query: &Query, outer: &[Expr]) -> Checked {
        let defined = self.ctes.len();
        if let Some((number, cte)) = &query.with {
            self.query(cte, outer)?;
            self.ctes.push((*number, cte.fields()));
        }
        let mut sortable = columns(None, &query.fields());
        match &query.body {
            Body::Select(select) => {
                let input = self.select(select, outer)?;
                if !select.is_distinct && select.grouping.is_none() {
                    sortable.extend(input.into_iter().filter(is_qualified));
                }
            }
            Body::SetOperation(_, left, right) => {
                require(left.types() == right.types())?;
                self.query(left, outer)?;
                self.query(right, outer)?;
            }
        }
        self.ctes.truncate(defined);
        require(query.order.iter().all(|key| sortable.contains(&key.expr)))?;
        require(fits_order_style(query) && (!query.is_piped || fits_pipes(query)))?;
        require(query.limit.or(query.offset).is_none() || query.is_totally_ordered())
    }

    /// Checks a SELECT, and returns the columns of its FROM clause.
    fn select(&mut self, select: &Select, outer: &[Expr]) -> Checked<Vec<Expr>> {
        let Select { hint: _, is_distinct: _, items, from, filter, grouping, names_windows: _ } =
            select;
        require(!items.is_empty() && (!from.is_empty() || filter.is_none() && grouping.is_none()))?;
        let mut input = Vec::new();
        for (index, join) in from.iter().enumerate() {
            require(join.relation.alias.is_some() || from.len() == 1 && grouping.is_none())?;
            let added = if join.relation.source.is_lateral() {
                require(index > 0 && fits_lateral(join, &from[index + 1..]))?;
                self.relation(&join.relation, &[&input, outer].concat())?
            } else {
                self.relation(&join.relation, outer)?
            };
            if index > 0 {
                let both = [&input[..], &added].concat();
                self.exprs(&join.on, Scope { outer, ..Scope::of(&both) })?;
            }
            if join.is_visible_at(index) {
                input.extend(added);
            }
        }
        let mut scope = Scope { outer, ..Scope::of(&input) };
        self.exprs(filter, scope)?;
        let in_scope = [&input, outer].concat();
        require(fits_group_style(select, &in_scope))?;
        let grouped = grouping.as_ref().map(Grouping::values).unwrap_or_default();
        if let Some(Grouping { keys, style: _, sets, having }) = grouping {
            self.exprs(keys, Scope::of(&input))?;
            for (index, key) in keys.iter().enumerate() {
                // Each key must use a column, since GROUP BY would read a literal as a column
                // position.
                require(key.contains(&Expr::is_column) && !keys[..index].contains(key))?;
                require(sets.is_none() || key.is_column())?;
            }
            let aggregates = items.iter().any(|(_, item)| item.contains(&Expr::is_aggregate));
            require(!keys.is_empty() || aggregates && sets.is_none())?;
            scope = Scope { local: &grouped, aggregated: Some(&input), ..scope };
            self.exprs(having, scope)?;
        }

        let around = std::mem::take(&mut self.tie_breaking_windows);
        let scope = Scope { allows_windows: !from.is_empty(), ..scope };
        for (index, (_, item)) in items.iter().enumerate() {
            let aliases = lateral_aliases(&items[..index], &in_scope);
            self.expr(item, Scope { aliases: &aliases, ..scope })?;
        }
        let windows = std::mem::replace(&mut self.tie_breaking_windows, around);
        require(windows <= max_tie_breaking_windows(select))?;
        Some(input)
    }

    fn relation(&mut self, relation: &Relation, outer: &[Expr]) -> Checked<Vec<Expr>> {
        let fields = match &relation.source {
            Source::Table(name) => self.setup.table(name)?.fields(),
            Source::Cte(number) => self.ctes.iter().find(|cte| cte.0 == *number)?.1.clone(),
            Source::Derived(query) | Source::Lateral(query) => {
                self.query(query, outer).map(|()| query.fields())?
            }
            source @ Source::Reshaped(reshaping, query) => {
                require(relation.alias.is_some() && takes(reshaping.form.params, &query.types()))?;
                self.query(query, &[]).map(|()| source.own_fields())?
            }
            source @ Source::Generator(call) => {
                self.exprs(&call.args, Scope::of(outer)).map(|()| source.own_fields())?
            }
        };
        Some(columns(relation.alias, &fields))
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, scope: Scope) -> Checked {
        exprs.into_iter().try_for_each(|expr| self.expr(expr, scope))
    }

    fn expr(&mut self, expr: &Expr, scope: Scope) -> Checked {
        if scope.local.contains(expr) {
            return Some(());
        }
        match &expr.kind {
            Kind::Literal(_) => Some(()),
            Kind::Column(..) => require(scope.outer.contains(expr)),
            Kind::LateralAlias(_) => require(scope.aliases.contains(expr)),
            // A valid call is among the local values.
            Kind::Grouping => None,
            Kind::Scalar(_) => self.exprs(&expr.args, scope),
            // Allow no outer columns in an aggregate, since SQL would assign it to the outer query.
            Kind::Aggregate(_, filter) => {
                self.exprs(expr.args.iter().chain(filter.as_deref()), Scope::of(scope.aggregated?))
            }
            Kind::Window(form, window) => {
                require(scope.allows_windows)?;
                let Window { partition, order, frame, breaks_ties } = window;
                let needs_order = frame.is_some() || RANKS.contains(form);
                require(*breaks_ties || !needs_order || !order.is_empty())?;
                let has_distance = frame.is_some_and(|frame| DISTANCE_FRAMES.contains(&frame));
                require(!has_distance || matches!(&order[..], [key] if key.expr.ty == Type::Int))?;
                let keys = order.iter().map(|key| &key.expr).chain(partition);
                require(!keys.clone().any(Expr::is_literal))?;
                self.tie_breaking_windows += usize::from(*breaks_ties);
                self.exprs(
                    keys.chain(&expr.args),
                    Scope { aliases: &[], allows_windows: false, ..scope },
                )
            }
            Kind::Subquery(form, query) => {
                let is_scalar = **form == SCALAR_SUBQUERY;
                let values = if is_scalar { std::slice::from_ref(expr) } else { &expr.args };
                require(
                    values.is_empty() || values.iter().map(|value| value.ty).eq(query.types()),
                )?;
                require(!is_scalar || has_at_most_one_row(query))?;
                self.exprs(&expr.args, scope)?;
                let mut outer = [scope.local, scope.outer].concat();
                outer.retain(is_qualified);
                self.query(query, &outer)
            }
        }
    }
}

/// Returns whether a lateral relation can be joined in this way, and before the `later` ones.
fn fits_lateral(Joined { kind, relation, on }: &Joined, later: &[Joined]) -> bool {
    let is_last = later.iter().all(|join| join.relation.source.is_lateral_view());
    matches!(kind, JoinKind::Inner | JoinKind::Left)
        && (!relation.source.is_lateral_view() || on.is_none() && is_last)
}

/// Returns whether `types` are exactly those of the parameters.
fn takes(params: &[Slot], types: &[Type]) -> bool {
    let any = params.iter().zip(types).find(|(param, _)| param.is_none()).map(|(_, ty)| *ty);
    params.iter().map(|param| param.or(any)).eq(types.iter().copied().map(Some))
}

pub(crate) fn is_qualified(expr: &Expr) -> bool {
    matches!(expr.kind, Kind::Column(Some(_), _))
}

/// Returns how many windows that depend on the order of ties a select list may have. Rows of base
/// tables have a unique id that breaks all ties. Other inputs may have duplicate rows, which is
/// harmless for one window, but two windows could order the duplicates differently. A grouped
/// SELECT cannot sort by its input columns, so it gets none.
pub(crate) fn max_tie_breaking_windows(select: &Select) -> usize {
    let is_table = |relation: &Relation| matches!(relation.source, Source::Table(_));
    match select.grouping {
        Some(_) => 0,
        None if select.visible_relations().all(is_table) => usize::MAX,
        None => 1,
    }
}

fn has_at_most_one_row(query: &Query) -> bool {
    if query.limit.is_some_and(|rows| rows <= 1) {
        return true;
    }
    let Body::Select(select) = &query.body else { return false };
    match (&select.grouping, &select.from[..], &select.filter) {
        (Some(grouping), ..) => grouping.keys.is_empty(),
        (None, [], _) => true,
        // One row of a table, looked up by its id.
        (None, [only], Some(Expr { kind: Kind::Scalar(form), args, .. })) if **form == EQUAL => {
            let Relation { alias, source } = &only.relation;
            let is_constant = match args[1].kind {
                Kind::Column(other, _) => other != *alias,
                _ => args[1].is_literal(),
            };
            matches!(source, Source::Table(_))
                && args[0].kind == Kind::Column(*alias, ID)
                && is_constant
        }
        _ => false,
    }
}

fn has_unique_first_column(source: &Source) -> bool {
    let Source::Derived(query) = source else { return matches!(source, Source::Table(_)) };
    let Body::Select(select) = &query.body else { return false };
    matches!(&select.grouping, Some(Grouping { keys, sets: None, .. })
        if matches!(&keys[..], [key] if *key == select.items[0].1))
}
