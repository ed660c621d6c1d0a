//! Writes queries, with clauses or with pipe operators.

use super::{SelectState, Writer, prefixed};
use crate::sql_text::{Dialect, list};
use crate::tree::{Body, Expr, Grouping, KeyStyle, Kind, Query, Select, SortKey, columns};

impl Writer {
    pub(super) fn query(&mut self, query: &Query) -> String {
        let Query {
            with,
            body,
            order: _,
            order_style: _,
            sorts_partitions: _,
            limit,
            offset,
            is_piped,
        } = query;
        let pipe = if *is_piped && self.has_styles() { " |>" } else { "" };
        let mut sql = String::new();
        if let Some((number, query)) = with {
            self.ctes.push((*number, query.fields()));
            sql += &format!("WITH c{number} AS ({}) ", self.query(query));
        }
        sql += &match body {
            Body::Select(select) => self.select(select, pipe),
            Body::SetOperation(operator, left, right) if pipe.is_empty() => {
                format!("{} {operator} {}", self.branch(left), self.branch(right))
            }
            Body::SetOperation(operator, left, right) => {
                format!("({}){pipe} {operator} ({})", self.query(left), self.query(right))
            }
        };
        let limit = limit.map(|rows| format!(" LIMIT {rows}"));
        let offset = offset.map(|rows| format!(" OFFSET {rows}"));
        let rows: String = limit.into_iter().chain(offset).collect();
        sql + &prefixed(pipe, &self.order(query)) + &prefixed(pipe, &rows)
    }

    fn order(&mut self, query: &Query) -> String {
        let outputs = columns(None, &query.fields());
        let style = if self.has_styles() { query.order_style } else { KeyStyle::Plain };
        let words =
            if query.sorts_partitions && self.has_styles() { " SORT BY " } else { " ORDER BY " };
        let key = |key: &SortKey| match (style, outputs.iter().position(|own| *own == key.expr)) {
            (KeyStyle::All, _) => format!("ALL{}", self.direction(key)),
            (KeyStyle::Positions, Some(index)) => format!("{}{}", index + 1, self.direction(key)),
            _ => self.sort_key(key),
        };
        let count = if style == KeyStyle::All { 1 } else { usize::MAX };
        prefixed(words, &list(query.order.iter().take(count).map(key)))
    }

    /// Writes one side of a set operation, in parentheses unless it is a plain SELECT.
    fn branch(&mut self, query: &Query) -> String {
        match &query.body {
            Body::Select(select)
                if query.with.is_none() && query.order.is_empty() && !query.is_piped =>
            {
                self.select(select, "")
            }
            _ => format!("({})", self.query(query)),
        }
    }

    /// Writes a SELECT. `pipe` is what stands before each pipe operator, or else empty.
    fn select(&mut self, select: &Select, pipe: &str) -> String {
        let Select { hint, is_distinct, items, from, filter, grouping, names_windows } = select;
        let state = SelectState {
            tie_breakers: select.visible_relations().flat_map(|own| self.row_key(own)).collect(),
            items: Vec::new(),
            windows: (*names_windows && self.has_styles()).then(Vec::new),
        };
        let outer = std::mem::replace(&mut self.select, state);
        let hint = hint.filter(|_| self.has_styles()).map(|hint| format!("/*+ {hint} */ "));
        let distinct = if *is_distinct { "DISTINCT " } else { "" };
        let head = format!("SELECT {}{distinct}", hint.unwrap_or_default());
        let written: Vec<_> = items.iter().map(|(name, expr)| self.item(name, expr)).collect();
        let input = prefixed("FROM ", &self.joins(from, pipe))
            + &prefixed(pipe, &self.optional(" WHERE ", filter.as_ref()));
        let sql = match grouping {
            _ if pipe.is_empty() => {
                let grouping = grouping.as_ref().map(|grouping| self.grouping(grouping, items));
                head + &list(written) + &prefixed(" ", &input) + &grouping.unwrap_or_default()
            }
            None => format!("{input}{pipe} {head}{}", list(written)),
            Some(Grouping { keys, .. }) => {
                let [aggregates, keys] = [false, true].map(|is_key| {
                    let both = items.iter().zip(&written);
                    let chosen = both.filter(|((_, item), _)| keys.contains(item) == is_key);
                    list(chosen.map(|(_, text)| text.as_str()))
                });
                let clauses = prefixed(" ", &aggregates) + &prefixed(" GROUP BY ", &keys);
                let names = list(items.iter().map(|(name, _)| *name));
                format!("{input}{pipe} AGGREGATE{clauses}{pipe} {head}{names}")
            }
        };
        let windows = std::mem::replace(&mut self.select, outer).windows;
        sql + &prefixed(" WINDOW ", &list(windows.unwrap_or_default()))
    }

    fn item(&mut self, name: &'static str, expr: &Expr) -> String {
        let text = self.expr(expr);
        self.select.items.push((name, text.clone()));
        match expr.kind {
            Kind::Column(_, same) if same == name => text,
            _ => format!("{text} AS {name}"),
        }
    }

    fn grouping(&mut self, grouping: &Grouping, items: &[(&str, Expr)]) -> String {
        let Grouping { keys, style, sets, having } = grouping;
        let style = if self.has_styles() { *style } else { KeyStyle::Plain };
        let key = |key: &Expr| match (style, items.iter().position(|(_, item)| item == key)) {
            (KeyStyle::Names, Some(index)) => items[index].0.to_owned(),
            (KeyStyle::Positions, Some(index)) => (index + 1).to_string(),
            _ => self.expr(key),
        };
        let keys: Vec<_> = keys.iter().map(key).collect();
        let keys = match (sets, keys.last()) {
            (Some(sets), Some(last)) => {
                sets.replace("{keys}", &keys.join(", ")).replace("{last}", last)
            }
            _ if style == KeyStyle::All => "ALL".to_owned(),
            _ => list(keys),
        };
        let mut having: Vec<_> = having.iter().map(|condition| self.expr(condition)).collect();
        if sets.is_some() && self.dialect == Dialect::Spark {
            having.push("count(*) > 0".to_owned());
        }
        prefixed(" GROUP BY ", &keys) + &prefixed(" HAVING ", &having.join(" AND "))
    }
}
