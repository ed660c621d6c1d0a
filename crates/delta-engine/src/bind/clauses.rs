//! Rejects SQL clauses that DataFusion's planner would silently ignore.
//!
//! AST nodes are destructured without `..`, so that a field added by a new sqlparser release causes
//! a compile error here.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArguments, Query, Select, SetExpr, TableFactor,
    Value, Visitor,
};
use delta_error::{Error, ErrorClass, Place, Result, suggestion};
use delta_syntax::walk;

use super::{VisitControl, into_result};

pub(super) fn check(query: &Query, state: &SessionState) -> Result<()> {
    into_result(walk(query, &mut Checker { state, subqueries: 0 }))
}

/// The limit on nested subquery expressions. DataFusion's planning time doubles with each level.
const MAX_SUBQUERY_DEPTH: usize = 8;

struct Checker<'a> {
    state: &'a SessionState,
    /// The number of subquery expressions that enclose the node being visited.
    subqueries: usize,
}

pub(super) fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. })
}

fn refuse(clauses: &[(bool, &str)]) -> VisitControl {
    match clauses.iter().find(|(is_given, _)| *is_given) {
        Some((_, clause)) => VisitControl::Break(Error::unsupported(clause)),
        None => VisitControl::Continue(()),
    }
}

fn is_query(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => true,
        SetExpr::SetOperation { left, right, op: _, set_quantifier: _ } => {
            is_query(left) && is_query(right)
        }
        SetExpr::Insert(_)
        | SetExpr::Update(_)
        | SetExpr::Delete(_)
        | SetExpr::Merge(_)
        | SetExpr::Table(_) => false,
    }
}

impl Visitor for Checker<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> VisitControl {
        let Query {
            body,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
            with: _,
            order_by: _,
            limit_clause: _,
        } = query;
        refuse(&[
            (!is_query(body), "a statement other than SELECT or VALUES inside of a query"),
            (fetch.is_some(), "FETCH"),
            (!locks.is_empty() || for_clause.is_some(), "a FOR clause"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the pipe operator"),
        ])
    }

    fn pre_visit_select(&mut self, select: &Select) -> VisitControl {
        let Select {
            select_modifiers,
            top,
            exclude,
            into,
            lateral_views,
            prewhere,
            connect_by,
            cluster_by,
            distribute_by,
            sort_by,
            value_table_mode,
            from,
            // DataFusion plans the following clauses.
            distinct: _,
            projection: _,
            selection: _,
            group_by: _,
            having: _,
            named_window: _,
            qualify: _,
            // The following fields only record how the text was written. Optimizer hints are SQL
            // comments, so they may be ignored.
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
            flavor: _,
        } = select;
        refuse(&[
            (select_modifiers.is_some() || value_table_mode.is_some(), "a modifier of SELECT"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE after the select list"),
            (into.is_some(), "SELECT INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY in a query"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (from.iter().flat_map(|table| &table.joins).any(|join| join.global), "GLOBAL JOIN"),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> VisitControl {
        match factor {
            TableFactor::Derived { sample, lateral: _, subquery: _, alias: _ } => {
                refuse(&[(sample.is_some(), "TABLESAMPLE")])
            }
            // `relations::extract` has already checked and replaced each `Table`.
            TableFactor::Table { .. }
            | TableFactor::NestedJoin { .. }
            | TableFactor::UNNEST { .. } => VisitControl::Continue(()),
            TableFactor::Pivot { .. } => refuse(&[(true, "PIVOT")]),
            TableFactor::Unpivot { .. } => refuse(&[(true, "UNPIVOT")]),
            _ => refuse(&[(true, "this kind of table in FROM")]),
        }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> VisitControl {
        self.subqueries -= usize::from(is_subquery(expr));
        VisitControl::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> VisitControl {
        self.subqueries += usize::from(is_subquery(expr));
        if self.subqueries > MAX_SUBQUERY_DEPTH {
            return VisitControl::Break(Error::new(
                ErrorClass::ExceedStatementLimit,
                format!(
                    "subqueries in expressions are nested more than {MAX_SUBQUERY_DEPTH} deep. Use joins"
                ),
            ));
        }
        let Expr::Function(Function {
            name,
            parameters,
            args,
            filter,
            null_treatment,
            over,
            within_group,
            uses_odbc_syntax: _,
        }) = expr
        else {
            return match expr {
                Expr::Collate { .. } => refuse(&[(true, "COLLATE")]),
                Expr::Value(value) if let Value::Placeholder(name) = &value.value => {
                    VisitControl::Break(Error::new(ErrorClass::UnboundSqlParameter, format!(
                        "`{name}` has no value. Write :name, and give it one with --var name=value"
                    )).about(name))
                }
                _ => VisitControl::Continue(()),
            };
        };
        let name = name.to_string().to_lowercase();
        if !delta_spark::has_function(self.state, &name) {
            let advice = suggestion(&name, delta_spark::function_names(self.state));
            return VisitControl::Break(
                Error::new(
                    ErrorClass::UnresolvedRoutine,
                    format!("there is no function `{name}`{advice}"),
                )
                .at(Place::Function(name.to_string())),
            );
        }
        let has_modifier = matches!(args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty())
            || filter.is_some()
            || null_treatment.is_some()
            || over.is_some()
            || !within_group.is_empty();
        let is_scalar = self.state.scalar_functions().contains_key(&name)
            || delta_spark::is_scalar_template(&name);
        if let FunctionArguments::List(list) = args
            && let Some(counts) = delta_spark::template_arities(&name)
                .filter(|counts| !counts.contains(&list.args.len()))
            && !(self.state.scalar_functions().contains_key(&name)
                || self.state.aggregate_functions().contains_key(&name))
        {
            let counts: Vec<_> = counts.iter().map(usize::to_string).collect();
            return VisitControl::Break(
                Error::new(
                    ErrorClass::WrongNumArgs,
                    format!("the number of arguments of `{name}` must be {}", counts.join(" or ")),
                )
                .at(Place::Function(name.to_string())),
            );
        }
        // With OVER, DataFusion runs window functions and `first`, `last` and `any_value` as
        // non-aggregates, and would ignore DISTINCT and FILTER on them.
        let picks_one_row = over.is_some()
            && (self.state.window_functions().contains_key(&name)
                || ["first", "last", "any_value"].contains(&name.as_str()));
        let is_distinct = matches!(args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        refuse(&[
            (
                picks_one_row && (is_distinct || filter.is_some()),
                &format!("DISTINCT or FILTER on the window function `{name}`"),
            ),
            (*parameters != FunctionArguments::None, "a function with two argument lists"),
            (
                has_modifier && is_scalar,
                &format!("DISTINCT, FILTER, ORDER BY or OVER on the scalar function `{name}`"),
            ),
        ])
    }
}
