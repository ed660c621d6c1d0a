//! Gives a result the column names that its user wrote.
//!
//! Inside of a plan every name has one spelling and must be unique. A result keeps the case of
//! each select item, and may repeat a name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Cte, Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};

/// Separates a repeated name from the number that makes it unique.
const REPEAT: char = '\0';

/// A table's alias and its column names.
type Source = (Option<String>, Vec<String>);

/// Names each expression without an alias after its text. DataFusion would name it after the
/// form that it is rewritten to.
pub(super) fn name_expressions(query: &mut Query) {
    struct Texts;
    impl VisitorMut for Texts {
        type Break = Infallible;

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
            for item in &mut select.projection {
                while let SelectItem::UnnamedExpr(Expr::Nested(inner)) = item {
                    *item = SelectItem::UnnamedExpr(inner.as_ref().clone());
                }
                if let SelectItem::UnnamedExpr(expr) = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    *item = aliased(expr, expr.to_string());
                }
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = query.visit(&mut Texts);
}

fn aliased(expr: &Expr, name: String) -> SelectItem {
    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('`', name) }
}

/// Makes the names in each select list unique. Returns the result's names as far as the text tells.
pub(super) fn prepare(query: &mut Query, tables: &HashMap<String, LogicalPlan>) -> Vec<String> {
    let names = |table: &LogicalPlan| {
        table.schema().fields().iter().map(|field| field.name().clone()).collect()
    };
    let mut namer = Namer {
        relations: tables.iter().map(|(key, table)| (key.clone(), names(table))).collect(),
        depth: 0,
    };
    let ControlFlow::Continue(()) = query.visit(&mut namer);
    namer.of_body(&query.body)
}

pub(super) fn restore(schema: &DFSchema, mut expected: Vec<String>) -> Vec<String> {
    let restored = schema.fields().iter().map(|field| {
        let position =
            expected.iter().position(|name| name.to_lowercase() == field.name().to_lowercase());
        let name =
            position.map_or_else(|| field.name().clone(), |position| expected.remove(position));
        name.split(REPEAT).next().unwrap_or_default().to_owned()
    });
    restored.collect()
}

struct Namer {
    /// The columns of tables by their keys, and of WITH definitions by their names in lower case.
    relations: HashMap<String, Vec<String>>,
    /// How many queries enclose the node.
    depth: usize,
}

impl VisitorMut for Namer {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        for Cte { alias, query, .. } in query.with.iter().flat_map(|with| &with.cte_tables) {
            let columns = renamed(Some(alias), self.of_body(&query.body)).1;
            self.relations.insert(alias.name.value.to_lowercase(), columns);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let sources = self.sources(&select.from);
        let expanded = select
            .projection
            .iter()
            .filter(|item| is_whole_wildcard(item))
            .flat_map(|item| of_item(item, &sources));
        let mut taken: HashMap<_, _> = expanded
            .map(|name| (name.to_lowercase(), Expr::Identifier(Ident::new(name))))
            .collect();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let name = of_item(item, &sources).pop().unwrap_or_default();
            let is_field = matches!(item, SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) if !is_column(parts, &sources));
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = &*item
            else {
                continue;
            };
            // An outer query could refer to the name, and must not get one of two meanings.
            let is_repeat = taken
                .insert(name.to_lowercase(), expr.clone())
                .is_some_and(|earlier| self.depth == 1 || earlier == *expr);
            if is_repeat {
                *item = aliased(expr, format!("{name}{REPEAT}{position}"));
            } else if is_field {
                // DataFusion would call a struct's field `t.column[field]`.
                *item = aliased(expr, name);
            }
        }
        ControlFlow::Continue(())
    }
}

fn is_whole_wildcard(item: &SelectItem) -> bool {
    let (SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)) = item else {
        return false;
    };
    options.opt_except.is_none() && options.opt_exclude.is_none()
}

impl Namer {
    fn of_body(&self, body: &SetExpr) -> Vec<String> {
        match body {
            SetExpr::Select(select) => {
                let sources = self.sources(&select.from);
                select.projection.iter().flat_map(|item| of_item(item, &sources)).collect()
            }
            SetExpr::Query(query) => self.of_body(&query.body),
            SetExpr::SetOperation { left, .. } => self.of_body(left),
            _ => Vec::new(),
        }
    }

    fn sources(&self, from: &[TableWithJoins]) -> Vec<Source> {
        let factors = from.iter().flat_map(|table| {
            [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation))
        });
        let sources = factors.flat_map(|factor| match factor {
            TableFactor::Table { name, alias, .. } => {
                let name = name
                    .0
                    .last()
                    .and_then(|part| part.as_ident())
                    .map(|name| name.value.to_lowercase());
                let columns = name
                    .as_ref()
                    .and_then(|name| self.relations.get(name))
                    .cloned()
                    .unwrap_or_default();
                let (alias, columns) = renamed(alias.as_ref(), columns);
                vec![(alias.or(name), columns)]
            }
            TableFactor::Derived { subquery, alias, .. } => {
                vec![renamed(alias.as_ref(), self.of_body(&subquery.body))]
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.sources(std::slice::from_ref(table_with_joins))
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let inner = self.sources(std::slice::from_ref(table_with_joins));
                vec![renamed(
                    alias.as_ref(),
                    inner.into_iter().flat_map(|(_, columns)| columns).collect(),
                )]
            }
            TableFactor::UNNEST { alias, .. } => vec![renamed(alias.as_ref(), Vec::new())],
            _ => Vec::new(),
        });
        sources.collect()
    }
}

fn renamed(alias: Option<&TableAlias>, columns: Vec<String>) -> Source {
    let given = alias.filter(|alias| !alias.columns.is_empty());
    let columns = given.map_or(columns, |alias| {
        alias.columns.iter().map(|column| column.name.value.clone()).collect()
    });
    (alias.map(|alias| alias.name.value.to_lowercase()), columns)
}

fn is_named(source: &Source, name: &Ident) -> bool {
    source.0.as_ref().is_some_and(|alias| *alias == name.value.to_lowercase())
}

fn is_column(parts: &[Ident], sources: &[Source]) -> bool {
    matches!(parts, [table, _] if sources.iter().any(|source| is_named(source, table)))
}

fn of_item(item: &SelectItem, sources: &[Source]) -> Vec<String> {
    let columns = |wanted: &dyn Fn(&Source) -> bool| {
        sources
            .iter()
            .filter(|source| wanted(source))
            .flat_map(|(_, columns)| columns.clone())
            .collect()
    };
    match item {
        SelectItem::ExprWithAlias { alias: name, .. }
        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => vec![name.value.clone()],
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
            parts.last().map(|name| name.value.clone()).into_iter().collect()
        }
        SelectItem::Wildcard(_) => columns(&|_| true),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
            columns(&|source| {
                table
                    .0
                    .last()
                    .and_then(|part| part.as_ident())
                    .is_some_and(|name| is_named(source, name))
            })
        }
        _ => Vec::new(),
    }
}
