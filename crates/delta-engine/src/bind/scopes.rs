//! Derives the column names of tables and subqueries from the AST, before the query is planned.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinOperator, ObjectName, Query, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor, TableWithJoins,
    WildcardAdditionalOptions,
};
use delta_log::same_name;

/// A table or subquery in a FROM clause, with its column names.
#[derive(Clone)]
pub(super) struct Source {
    pub alias: Option<String>,
    pub columns: Vec<String>,
}

pub(super) struct Scopes {
    /// The column names of tables by key, and of CTEs by lower-case name.
    columns: HashMap<String, Vec<String>>,
    /// For each enclosing query, the CTEs that have not been visited yet, in reverse order.
    pending: Vec<Vec<TableAlias>>,
}

pub(super) fn last_part(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

impl Source {
    fn renamed(alias: Option<&TableAlias>, columns: Vec<String>) -> Self {
        let given = alias.filter(|alias| !alias.columns.is_empty());
        let columns = given.map_or(columns, |alias| {
            alias.columns.iter().map(|column| column.name.value.clone()).collect()
        });
        Self { alias: alias.map(|alias| alias.name.value.clone()), columns }
    }

    pub(super) fn is_named(&self, name: &Ident) -> bool {
        self.alias.as_ref().is_some_and(|alias| same_name(alias, &name.value))
    }
}

impl Scopes {
    pub(super) fn new(tables: &HashMap<String, LogicalPlan>) -> Self {
        let names = |table: &LogicalPlan| {
            table.schema().fields().iter().map(|field| field.name().clone()).collect()
        };
        let columns = tables.iter().map(|(key, table)| (key.clone(), names(table))).collect();
        Self { columns, pending: Vec::new() }
    }

    /// Starts the scope of a query's CTEs. A visitor calls this before each query, and
    /// [`Self::leave`] after it.
    pub(super) fn enter(&mut self, query: &Query) {
        let definitions = || query.with.iter().flat_map(|with| &with.cte_tables);
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            definitions().for_each(|cte| self.define(&cte.alias, &cte.query.body));
        }
        self.pending.push(definitions().rev().map(|cte| cte.alias.clone()).collect());
    }

    pub(super) fn leave(&mut self, query: &Query) {
        self.pending.pop();
        if let Some(alias) = self.pending.last_mut().and_then(Vec::pop) {
            self.define(&alias, &query.body);
        }
    }

    pub(super) fn define(&mut self, alias: &TableAlias, body: &SetExpr) {
        self.columns.insert(
            alias.name.value.to_lowercase(),
            Source::renamed(Some(alias), self.of_body(body)).columns,
        );
    }

    pub(super) fn of_body(&self, body: &SetExpr) -> Vec<String> {
        match body {
            SetExpr::Select(select) => {
                let sources = self.sources(&select.from);
                select.projection.iter().flat_map(|item| of_item(item, &sources)).collect()
            }
            SetExpr::Query(query) => self.of_body(&query.body),
            SetExpr::SetOperation { left, .. } => self.of_body(left),
            SetExpr::Values(values) => {
                let width = values.rows.first().map_or(0, |row| row.len());
                (1..=width).map(|column| format!("col{column}")).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn sources(&self, from: &[TableWithJoins]) -> Vec<Source> {
        let mut all = Vec::new();
        for table in from {
            let mut sources = self.of_factor(&table.relation);
            for join in &table.joins {
                keep_sides(&join.join_operator, &mut sources, self.of_factor(&join.relation));
            }
            all.extend(sources);
        }
        all
    }

    pub(super) fn of_factor(&self, factor: &TableFactor) -> Vec<Source> {
        match factor {
            TableFactor::Table { name, alias, .. } => {
                let name = last_part(name).map(|name| name.value.clone());
                let columns = name.as_ref().and_then(|name| self.columns.get(&name.to_lowercase()));
                let source = Source::renamed(alias.as_ref(), columns.cloned().unwrap_or_default());
                vec![Source { alias: source.alias.or(name), ..source }]
            }
            TableFactor::Derived { subquery, alias, .. } => {
                vec![Source::renamed(alias.as_ref(), self.of_body(&subquery.body))]
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let inner = self.sources(std::slice::from_ref(table_with_joins));
                match alias {
                    Some(alias) => vec![Source::renamed(
                        Some(alias),
                        inner.into_iter().flat_map(|source| source.columns).collect(),
                    )],
                    None => inner,
                }
            }
            TableFactor::UNNEST { alias, .. } => vec![Source::renamed(alias.as_ref(), Vec::new())],
            _ => Vec::new(),
        }
    }
}

/// Updates `left` to the sides that `join` outputs. Semi and anti joins output only one side.
pub(super) fn keep_sides<T>(join: &JoinOperator, left: &mut Vec<T>, right: Vec<T>) {
    match join {
        JoinOperator::Semi(_)
        | JoinOperator::LeftSemi(_)
        | JoinOperator::Anti(_)
        | JoinOperator::LeftAnti(_) => {}
        JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => *left = right,
        _ => left.extend(right),
    }
}

pub(super) fn is_left_out(name: &str, options: &WildcardAdditionalOptions) -> bool {
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
        None => &[],
    };
    excepted.chain(excluded.iter().filter_map(last_part)).any(|other| same_name(&other.value, name))
}

pub(super) fn of_item(item: &SelectItem, sources: &[Source]) -> Vec<String> {
    let expanded = |table: Option<&Ident>, options| {
        let sources =
            sources.iter().filter(|source| table.is_none_or(|table| source.is_named(table)));
        sources
            .flat_map(|source| &source.columns)
            .filter(|name| !is_left_out(name, options))
            .cloned()
            .collect()
    };
    match item {
        SelectItem::ExprWithAlias { alias: name, .. }
        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => vec![name.value.clone()],
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
            parts.last().map(|name| name.value.clone()).into_iter().collect()
        }
        SelectItem::Wildcard(options) => expanded(None, options),
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(table),
            options,
        ) => expanded(last_part(table), options),
        _ => Vec::new(),
    }
}
