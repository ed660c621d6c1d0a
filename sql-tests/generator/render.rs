//! Writes a statement as SQL, so that it means the same in each dialect.

use crate::forms::Form;
use crate::sql_text::{Dialect, list};
use crate::tables::ID;
use crate::tree::{
    Alias, Assignment, Body, Change, Clause, Expr, Grouping, JoinKind, Joined, Kind, Merge, Query,
    Relation, Select, SortKey, Source, Statement, When, Window,
};
use crate::types::Field;

pub(crate) fn render(statement: &Statement, dialect: Dialect) -> String {
    let mut writer = Writer { dialect, ctes: Vec::new(), tie_breakers: Vec::new() };
    match statement {
        Statement::Query(query) => writer.query(query),
        Statement::Change { table, alias, change } => {
            writer.change(&format!("{table}{}", as_alias(*alias)), change)
        }
    }
}

/// Returns `prefix` followed by `text`, or an empty string if `text` is empty.
fn prefixed(prefix: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{prefix}{text}") }
}

fn as_alias(alias: Alias) -> String {
    alias.map(|number| format!(" AS r{number}")).unwrap_or_default()
}

fn column(alias: Alias, name: &str) -> String {
    alias.map_or_else(|| name.to_owned(), |number| format!("r{number}.{name}"))
}

struct Writer {
    dialect: Dialect,
    ctes: Vec<(u32, Vec<Field>)>,
    /// The columns that are appended to a window's ORDER BY to break ties. Input rows of the
    /// current SELECT that agree in these columns are identical.
    tie_breakers: Vec<String>,
}

impl Writer {
    fn change(&mut self, target: &str, change: &Change) -> String {
        match change {
            Change::Delete(filter) => {
                format!("DELETE FROM {target}{}", self.optional(" WHERE ", filter.as_ref()))
            }
            Change::Update(assignments, filter) => {
                let filter = self.optional(" WHERE ", filter.as_ref());
                format!("UPDATE {target} SET {}{filter}", self.assignments(assignments))
            }
            Change::Merge(merge) => {
                let Merge { source, key, condition, clauses } = &**merge;
                let source = self.relation(source);
                let on = self.expr(key) + &self.optional(" AND ", condition.as_ref());
                let clauses: String = clauses.iter().map(|clause| self.clause(clause)).collect();
                format!("MERGE INTO {target} USING {source} ON {on}{clauses}")
            }
        }
    }

    fn clause(&mut self, Clause { when, condition, assignments }: &Clause) -> String {
        let action = if *when == When::NotMatched {
            let names = list(assignments.iter().map(|(column, _)| column.name));
            let values = list(assignments.iter().map(|assignment| self.stored(assignment)));
            format!("INSERT ({names}) VALUES ({values})")
        } else if assignments.is_empty() {
            "DELETE".to_owned()
        } else {
            format!("UPDATE SET {}", self.assignments(assignments))
        };
        let when = match when {
            When::Matched => "MATCHED",
            When::NotMatched => "NOT MATCHED",
            When::NotMatchedBySource => "NOT MATCHED BY SOURCE",
        };
        format!(" WHEN {when}{} THEN {action}", self.optional(" AND ", condition.as_ref()))
    }

    fn assignments(&mut self, assignments: &[Assignment]) -> String {
        list(assignments.iter().map(|pair| format!("{} = {}", pair.0.name, self.stored(pair))))
    }

    fn stored(&mut self, (column, value): &Assignment) -> String {
        column.store_template.replace("{0}", &self.expr(value))
    }

    fn query(&mut self, Query { with, body, order, limit, offset }: &Query) -> String {
        let mut sql = String::new();
        if let Some((number, query)) = with {
            self.ctes.push((*number, query.fields()));
            sql += &format!("WITH c{number} AS ({}) ", self.query(query));
        }
        sql += &match body {
            Body::Select(select) => self.select(select),
            Body::SetOperation(operator, left, right) => {
                format!("{} {operator} {}", self.branch(left), self.branch(right))
            }
        };
        sql += &prefixed(" ORDER BY ", &list(order.iter().map(|key| self.sort_key(key))));
        sql.extend(limit.map(|rows| format!(" LIMIT {rows}")));
        sql.extend(offset.map(|rows| format!(" OFFSET {rows}")));
        sql
    }

    /// Writes one side of a set operation, in parentheses unless it is a plain SELECT.
    fn branch(&mut self, query: &Query) -> String {
        match &query.body {
            Body::Select(select) if query.with.is_none() && query.order.is_empty() => {
                self.select(select)
            }
            _ => format!("({})", self.query(query)),
        }
    }

    fn select(&mut self, select: &Select) -> String {
        let Select { is_distinct, items, from, filter, grouping } = select;
        let own = select.visible_relations().flat_map(|relation| self.row_key(relation)).collect();
        let outer = std::mem::replace(&mut self.tie_breakers, own);
        let items = items.iter().map(|(name, expr)| match expr.kind {
            Kind::Column(_, same) if same == *name => self.expr(expr),
            _ => format!("{} AS {name}", self.expr(expr)),
        });
        let distinct = if *is_distinct { "DISTINCT " } else { "" };
        let mut sql = format!("SELECT {distinct}{}", list(items));
        if let Some((first, others)) = from.split_first() {
            sql += &format!(" FROM {}", self.relation(&first.relation));
            sql.extend(others.iter().map(|join| self.join(join)));
        }
        sql += &self.optional(" WHERE ", filter.as_ref());
        sql.extend(grouping.as_ref().map(|grouping| self.grouping(grouping)));
        self.tie_breakers = outer;
        sql
    }

    /// Returns the columns that distinguish a relation's rows: a table's id, or else all columns.
    fn row_key(&self, Relation { alias, source }: &Relation) -> Vec<String> {
        let fields = match source {
            Source::Table(_) => return vec![column(*alias, ID)],
            Source::Derived(query) => query.fields(),
            Source::Cte(number) => {
                let cte = self.ctes.iter().find(|(defined, _)| defined == number);
                cte.map(|(_, fields)| fields.clone()).unwrap_or_default()
            }
        };
        fields.iter().map(|(name, _)| column(*alias, name)).collect()
    }

    fn grouping(&mut self, Grouping { keys, sets, having }: &Grouping) -> String {
        let keys = self.exprs(keys);
        let mut having: Vec<_> = having.iter().map(|condition| self.expr(condition)).collect();
        let keys = sets.map(|sets| format!("{sets} ({keys})")).unwrap_or(keys);
        if sets.is_some() && self.dialect == Dialect::Spark {
            having.push("count(*) > 0".to_owned());
        }
        prefixed(" GROUP BY ", &keys) + &prefixed(" HAVING ", &having.join(" AND "))
    }

    fn join(&mut self, Joined { kind, relation, on }: &Joined) -> String {
        let relation = self.relation(relation);
        let words = match kind {
            JoinKind::Inner if on.is_none() => return format!(" CROSS JOIN {relation}"),
            JoinKind::Inner => "JOIN",
            JoinKind::Left => "LEFT JOIN",
            JoinKind::Right => "RIGHT JOIN",
            JoinKind::Full => "FULL JOIN",
            JoinKind::Semi if self.dialect == Dialect::DuckDb => "SEMI JOIN",
            JoinKind::Anti if self.dialect == Dialect::DuckDb => "ANTI JOIN",
            JoinKind::Semi => "LEFT SEMI JOIN",
            JoinKind::Anti => "LEFT ANTI JOIN",
        };
        let on = on.as_ref().map_or_else(|| "true".to_owned(), |on| self.expr(on));
        format!(" {words} {relation} ON {on}")
    }

    fn relation(&mut self, Relation { alias, source }: &Relation) -> String {
        let source = match source {
            Source::Table(name) => (*name).to_owned(),
            Source::Cte(number) => format!("c{number}"),
            Source::Derived(query) => format!("({})", self.query(query)),
        };
        source + &as_alias(*alias)
    }

    fn sort_key(&mut self, SortKey { expr, is_descending, nulls_first }: &SortKey) -> String {
        let default = (self.dialect == Dialect::DuckDb).then_some(!is_descending);
        let nulls = match nulls_first.or(default) {
            Some(true) => " NULLS FIRST",
            Some(false) => " NULLS LAST",
            None => "",
        };
        format!("{}{}{nulls}", self.expr(expr), if *is_descending { " DESC" } else { "" })
    }

    fn window(&mut self, Window { partition, order, frame, breaks_ties }: &Window) -> String {
        let mut keys: Vec<_> = order.iter().map(|key| self.sort_key(key)).collect();
        if *breaks_ties {
            let nulls = if self.dialect == Dialect::DuckDb { " NULLS FIRST" } else { "" };
            keys.extend(self.tie_breakers.iter().map(|column| format!("{column}{nulls}")));
        }
        let clauses = prefixed(" PARTITION BY ", &self.exprs(partition))
            + &prefixed(" ORDER BY ", &list(keys))
            + &prefixed(" ", frame.unwrap_or_default());
        format!(" OVER ({})", clauses.trim_start())
    }

    fn optional(&mut self, prefix: &str, expr: Option<&Expr>) -> String {
        expr.map(|expr| format!("{prefix}{}", self.expr(expr))).unwrap_or_default()
    }

    fn exprs(&mut self, exprs: &[Expr]) -> String {
        list(exprs.iter().map(|expr| self.expr(expr)))
    }

    fn expr(&mut self, Expr { ty, kind, args }: &Expr) -> String {
        match kind {
            Kind::Literal(value) => ty.literal(*value, self.dialect),
            Kind::Column(alias, name) => column(*alias, name),
            Kind::Scalar(form) => self.call(form, args),
            Kind::Aggregate(form, filter) => {
                let filter = filter.as_ref().map(|on| format!(" FILTER (WHERE {})", self.expr(on)));
                self.call(form, args).replace("{s}", &filter.unwrap_or_default())
            }
            Kind::Window(form, window) => {
                self.call(form, args).replace("{s}", &self.window(window))
            }
            Kind::Subquery(form, query) => self.call(form, args).replace("{q}", &self.query(query)),
        }
    }

    fn call(&mut self, form: &Form, args: &[Expr]) -> String {
        let text = if self.dialect == Dialect::DuckDb { form.duckdb } else { form.spark };
        args.iter().enumerate().fold(text.to_owned(), |text, (index, arg)| {
            text.replace(&format!("{{{index}}}"), &self.expr(arg))
        })
    }
}
