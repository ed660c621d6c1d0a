//! Writes a statement as SQL, so that it means the same in each dialect.

mod queries;
mod relations;

use crate::forms::Form;
use crate::sql_text::{Dialect, list};
use crate::tree::{
    Alias, Assignment, Change, Clause, Expr, Kind, Merge, SortKey, Statement, When, Window,
};
use crate::types::{Field, Type};

pub(crate) fn render(statement: &Statement, dialect: Dialect) -> String {
    let mut writer = Writer { dialect, ctes: Vec::new(), select: SelectState::default() };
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
    select: SelectState,
}

/// What the expressions of the current SELECT need and leave.
#[derive(Default)]
struct SelectState {
    /// The columns that are appended to a window's ORDER BY to break ties. Input rows that agree
    /// in these columns are identical.
    tie_breakers: Vec<String>,
    /// The name and the expression of each item so far.
    items: Vec<(&'static str, String)>,
    /// The definitions for the WINDOW clause, or `None` if windows are written in place.
    windows: Option<Vec<String>>,
}

impl Writer {
    /// Returns whether Spark's other ways to write a query are to be used. See [`crate::styles`].
    fn has_styles(&self) -> bool {
        self.dialect != Dialect::DuckDb
    }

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

    fn sort_key(&mut self, key: &SortKey) -> String {
        self.expr(&key.expr) + &self.direction(key)
    }

    fn direction(&self, SortKey { expr: _, is_descending, nulls_first }: &SortKey) -> String {
        let default = (self.dialect == Dialect::DuckDb).then_some(!is_descending);
        let nulls = match nulls_first.or(default) {
            Some(true) => " NULLS FIRST",
            Some(false) => " NULLS LAST",
            None => "",
        };
        format!("{}{nulls}", if *is_descending { " DESC" } else { "" })
    }

    fn window(&mut self, Window { partition, order, frame, breaks_ties }: &Window) -> String {
        let mut keys: Vec<_> = order.iter().map(|key| self.sort_key(key)).collect();
        if *breaks_ties {
            let nulls = if self.dialect == Dialect::DuckDb { " NULLS FIRST" } else { "" };
            keys.extend(self.select.tie_breakers.iter().map(|column| format!("{column}{nulls}")));
        }
        let clauses = prefixed(" PARTITION BY ", &self.exprs(partition))
            + &prefixed(" ORDER BY ", &list(keys))
            + &prefixed(" ", frame.unwrap_or_default());
        let definition = format!("({})", clauses.trim_start());
        let Some(windows) = &mut self.select.windows else { return format!(" OVER {definition}") };
        let name = format!("w{}", windows.len());
        windows.push(format!("{name} AS {definition}"));
        format!(" OVER {name}")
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
            Kind::LateralAlias(name) => match self.select.items.iter().find(|item| item.0 == *name)
            {
                Some((_, item)) if !self.has_styles() => format!("({item})"),
                _ => (*name).to_owned(),
            },
            Kind::Grouping if *ty == Type::Int => {
                format!("CAST(grouping({}) AS INT)", self.exprs(args))
            }
            Kind::Grouping => format!("grouping_id({})", self.exprs(args)),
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
