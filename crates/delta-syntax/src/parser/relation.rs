//! The single relations of a FROM clause: tables, functions, subqueries, VALUES and streams.

use chrono::NaiveDateTime;
use delta_error::{Error, Result};

use super::Parser;
use crate::ast::{Expr, ExprKind, Ident, Literal, NumberKind, Relation, RelationKind, Version};
use crate::lexer::TokenKind;

/// The statements that can be read as a table.
const EMBEDDED: [&str; 5] = ["DESCRIBE", "DESC", "SHOW", "EXPLAIN", "SUMMARIZE"];

/// The options of a table that only tune how Spark reads it.
const TUNING_OPTIONS: [&str; 3] = ["split-size", "maxPartitionBytes", "fetchsize"];

const AS_OF: [&str; 4] = ["VERSION", "SYSTEM_VERSION", "TIMESTAMP", "SYSTEM_TIME"];

impl Parser<'_> {
    /// Makes the relation whose text goes from the byte offset `start` to the cursor.
    pub(super) fn relation(&self, kind: RelationKind, start: usize) -> Relation {
        Relation { kind, span: self.since(start) }
    }

    /// Parses a relation without joins, with its sample and its alias.
    #[recursive::recursive]
    pub(crate) fn relation_primary(&mut self) -> Result<Relation> {
        let start = self.start();
        if self.is_inline_table() {
            return self.inline_table();
        }
        let mut relation = if self.is(0, "(") {
            self.relation_in_parentheses()?
        } else if self.is_stream() {
            self.stream()?
        } else {
            self.table_or_function()?
        };
        if self.is_at("WITH (") {
            self.table_options(&mut relation)?;
        }
        let mut sample = self.sample()?;
        let relation = self.aliased(relation, start)?;
        if sample.is_none() {
            sample = self.sample()?;
        }
        Ok(match sample {
            Some(sample) => self.relation(RelationKind::Sample(Box::new(relation), sample), start),
            None => relation,
        })
    }

    /// Parses `WITH (key = value, ..)` after a table, and applies the options to it.
    fn table_options(&mut self, table: &mut Relation) -> Result<()> {
        let RelationKind::Table(_, version) = &mut table.kind else {
            return Err(self.unsupported("WITH (options) after anything but a table's name"));
        };
        self.skip(1);
        self.bracketed(|parser| {
            let key = parser.joined_ident()?;
            let is_time = key.is("timestampAsOf");
            if !is_time && !key.is("versionAsOf") && !TUNING_OPTIONS.iter().any(|own| key.is(own)) {
                return Err(Error::unsupported(format!("the option `{}` of a table", key.value))
                    .with_advice("Use versionAsOf or timestampAsOf, table_changes for changes, or read_files for files")
                    .at(key.span.place()));
            }
            parser.accept("=");
            let value = parser.version_value(!is_time)?;
            if (is_time || key.is("versionAsOf")) && version.replace(Box::new(value)).is_some() {
                return Err(parser.given_twice("the table's version"));
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Gives `relation` the alias that follows, if any.
    pub(super) fn aliased(&mut self, relation: Relation, start: usize) -> Result<Relation> {
        Ok(match self.table_alias()? {
            Some(alias) => self.relation(RelationKind::Aliased(Box::new(relation), alias), start),
            None => relation,
        })
    }

    /// Returns whether VALUES is next and starts rows, rather than being the name of a table.
    fn is_inline_table(&self) -> bool {
        let has_alias = || {
            self.is_name(1)
                && !self.is_any(1, &["NULL", "TRUE", "FALSE"])
                && (self.is_end(2) || self.starts_clause(2) || self.is_join_word(2))
        };
        self.is(0, "VALUES")
            && (self.starts_operand(1) || self.is(1, "["))
            && (self.is(2, "(") || !(self.is_join_word(1) || self.starts_clause(1) || has_alias()))
    }

    pub(super) fn inline_table(&mut self) -> Result<Relation> {
        let start = self.start();
        self.expect("VALUES")?;
        let rows = self.list(if self.is_old_view { Self::old_row } else { Self::expr })?;
        self.aliased(self.relation(RelationKind::Values(rows), start), start)
    }

    fn relation_in_parentheses(&mut self) -> Result<Relation> {
        let start = self.start();
        let is_embedded = self.is_any(1, &EMBEDDED)
            && (self.is_any(2, &["(", "FROM", "SELECT"])
                || self.is_text(2)
                || self.is_table_alias(2))
            && !self.is(2, "AS");
        let joins_values = || {
            self.is(1, "VALUES")
                && self.inside(0).any(|at| self.is(at, "JOIN"))
                && !self.inside(0).any(|at| self.is(at, "FROM"))
        };
        let kind = if is_embedded {
            if self.after(0) == 1 {
                return Err(Error::syntax("this parenthesis is never closed").at(self.place()));
            }
            self.embedded.push(self.at);
            self.skip(self.after(0));
            RelationKind::Embedded(self.embedded.len() - 1)
        } else if self.holds_query(0) && !joins_values() {
            RelationKind::Subquery(self.subquery()?)
        } else {
            return self.parenthesized(Self::relations);
        };
        Ok(self.relation(kind, start))
    }

    /// Parses the name of a table, with its version.
    pub(super) fn table(&mut self) -> Result<Relation> {
        let start = self.start();
        let kind = RelationKind::Table(self.table_name()?, self.version()?.map(Box::new));
        Ok(self.relation(kind, start))
    }

    fn table_or_function(&mut self) -> Result<Relation> {
        let start = self.start();
        let is_missing =
            self.starts_clause(0) && self.starts_plain_operand(1) && self.lacks_operand();
        if is_missing || !(self.is_name(0) || self.is_kind(0, TokenKind::Text)) {
            return Err(self.expected(&["a table"]));
        }
        let mut after_name = 1;
        while self.is(after_name, ".") {
            after_name += 2;
        }
        if self.is(after_name - 1, "IDENTIFIER") && self.is(after_name, "(") {
            after_name = self.after(after_name);
        }
        if !self.is(after_name, "(") {
            return self.table();
        }
        let kind = RelationKind::Function(self.joined_ident()?, self.arguments()?);
        Ok(self.relation(kind, start))
    }

    /// Parses a clause of time travel, if one is next.
    pub(crate) fn version(&mut self) -> Result<Option<Version>> {
        if self.accept("@") {
            return self.version_after_at().map(Some);
        }
        let word = usize::from(self.is(0, "FOR"));
        if !(self.is_any(word, &AS_OF) && self.is(word + 1, "AS") && self.is(word + 2, "OF")) {
            return Ok(None);
        }
        let is_number = self.is_any(word, &AS_OF[..2]);
        self.skip(word + 3);
        self.version_value(is_number).map(Some)
    }

    /// Parses a version's number, or else its time.
    fn version_value(&mut self, is_number: bool) -> Result<Version> {
        let start = self.start();
        let value = if self.is_text(0) && (is_number || !self.is_kind(0, TokenKind::Text)) {
            let text = self.text()?;
            let literal = if is_number && text.parse::<i64>().is_ok() {
                Literal::Number(text, NumberKind::Whole)
            } else {
                Literal::Text(text)
            };
            self.node(ExprKind::Literal(literal), start)
        } else {
            self.value_expr()?
        };
        Ok(if is_number { Version::Number(value) } else { Version::Time(value) })
    }

    fn version_after_at(&mut self) -> Result<Version> {
        let start = self.start();
        let text = self.peek(0).map_or("", |token| token.text);
        self.skip(1);
        let constant = |literal| self.node(ExprKind::Literal(literal), start);
        if let Some(digits) =
            text.strip_prefix(['v', 'V']).filter(|digits| digits.parse::<u64>().is_ok())
        {
            return Ok(Version::Number(constant(Literal::Number(
                digits.to_owned(),
                NumberKind::Whole,
            ))));
        }
        let time = NaiveDateTime::parse_from_str(text, "%Y%m%d%H%M%S%3f").map_err(|_| {
            let message = format!(
                "`@{text}` is neither a version, such as @v5, nor a time as yyyyMMddHHmmssSSS"
            );
            Error::syntax(message).at(self.since(start).place())
        })?;
        Ok(Version::Time(constant(Literal::Text(time.to_string()))))
    }

    /// Returns whether STREAM is next and starts a stream, rather than being the name of a table.
    fn is_stream(&self) -> bool {
        self.is(0, "STREAM")
            && (self.is(1, "(")
                || self.is_kind(1, TokenKind::Text)
                || (self.is_table_alias(1) && !self.is(1, "AS") && !self.is(3, "OF")))
    }

    fn stream(&mut self) -> Result<Relation> {
        let start = self.start();
        self.skip(1);
        let has_brackets = self.accept("(");
        let source = self.table_or_function()?;
        let mut options = Vec::new();
        if has_brackets {
            options = self.list_after(",", Self::stream_option)?;
            self.expect(")")?;
        }
        if self.is_at("WITH (") {
            self.skip(1);
            options.extend(self.bracketed(Self::stream_option)?);
        }
        Ok(self.relation(RelationKind::Stream(Box::new(source), options), start))
    }

    /// Parses `key => value` or `key = value`. A key without a value gets TRUE.
    fn stream_option(&mut self) -> Result<(Ident, Expr)> {
        let key = self.joined_ident()?;
        if self.is_any(0, &[",", ")"]) {
            let value = Expr { kind: ExprKind::Literal(Literal::Boolean(true)), span: key.span };
            return Ok((key, value));
        }
        self.expect_any(&["=>", "="])?;
        Ok((key, self.expr()?))
    }
}
