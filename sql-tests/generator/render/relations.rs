//! Writes relations and their joins.

use super::{Writer, as_alias, column, prefixed};
use crate::sql_text::{Dialect, list};
use crate::tables::ID;
use crate::tree::{JoinKind, Joined, Relation, Source};

fn column_names(source: &Source) -> String {
    list(source.own_fields().into_iter().map(|(name, _)| name))
}

impl Writer {
    /// Writes what follows FROM. `pipe` is what stands before each pipe operator, or else empty.
    pub(super) fn joins(&mut self, from: &[Joined], pipe: &str) -> String {
        let Some((first, others)) = from.split_first() else { return String::new() };
        // LATERAL VIEW is no pipe operator, so it needs the joins before it to be in FROM too.
        let has_view = others.iter().any(|join| join.relation.source.is_lateral_view());
        let pipe = if has_view { "" } else { pipe };
        let mut sql = self.relation(&first.relation);
        sql.extend(others.iter().map(|join| prefixed(pipe, &self.join(join))));
        sql
    }

    /// Returns the columns that distinguish a relation's rows: a table's id, or else all columns.
    pub(super) fn row_key(&self, Relation { alias, source }: &Relation) -> Vec<String> {
        let fields = match source {
            Source::Table(_) => return vec![column(*alias, ID)],
            Source::Cte(number) => {
                let cte = self.ctes.iter().find(|(defined, _)| defined == number);
                cte.map(|(_, fields)| fields.clone()).unwrap_or_default()
            }
            _ => source.own_fields(),
        };
        fields.iter().map(|(name, _)| column(*alias, name)).collect()
    }

    fn join(&mut self, Joined { kind, relation, on }: &Joined) -> String {
        if let Relation { alias: Some(number), source: source @ Source::Generator(call) } = relation
            && call.is_view
            && self.has_styles()
        {
            let outer = if *kind == JoinKind::Left { "OUTER " } else { "" };
            let call = self.call(&call.form.form, &call.args);
            return format!(" LATERAL VIEW {outer}{call} r{number} AS {}", column_names(source));
        }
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

    pub(super) fn relation(&mut self, Relation { alias, source }: &Relation) -> String {
        let alias = as_alias(*alias);
        match source {
            Source::Table(name) => format!("{name}{alias}"),
            Source::Cte(number) => format!("c{number}{alias}"),
            Source::Derived(query) => format!("({}){alias}", self.query(query)),
            Source::Lateral(query) => format!("LATERAL ({}){alias}", self.query(query)),
            Source::Reshaped(reshaping, query) => {
                let inputs = list((0..query.fields().len()).map(|index| format!("i{index}")));
                let input = format!("({}) AS i({inputs})", self.query(query));
                let query = self.call(&reshaping.form, &[]).replace("{q}", &input);
                format!("({query}){alias}({})", column_names(source))
            }
            Source::Generator(call) => {
                let call = self.call(&call.form.form, &call.args);
                format!("LATERAL {call}{alias}({})", column_names(source))
            }
        }
    }
}
