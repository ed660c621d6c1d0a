//! The text of a statement, for the parts of it that are stored as text.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer, Whitespace, Word};

use super::dialect::DeltaDialect;
use super::{QueryText, Statement};
use crate::error::{Error, Result};

pub(super) struct Source<'a> {
    pub sql: &'a str,
    pub embedded: Vec<Statement>,
}

impl Source<'_> {
    pub(super) fn query(&self, parser: &mut Parser) -> Result<QueryText> {
        Ok(QueryText { query: parser.parse_query()?, embedded: self.embedded.clone() })
    }

    /// Also returns the text that `parse` has consumed.
    pub(super) fn with_text<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<(T, &str)> {
        let start = parser.peek_token_ref().span.start;
        let parsed = parse(parser)?;
        let end = parser.token_at(parser.index().saturating_sub(1)).span.end;
        Ok((
            parsed,
            self.sql.get(offset(self.sql, start)..offset(self.sql, end)).unwrap_or_default(),
        ))
    }

    /// Parses an expression and returns it as Spark SQL, the language of a table's log.
    pub(super) fn stored_expr(&self, parser: &mut Parser) -> Result<String> {
        self.stored(parser, |parser| Ok(parser.parse_expr()?))
    }

    /// The same for what `parse` consumes.
    pub(super) fn stored<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<String> {
        let (_, text) = self.with_text(parser, parse)?;
        let tokens =
            Tokenizer::new(&DeltaDialect::for_tokens(0), text).with_unescape(false).tokenize();
        let respelled = tokens.map_err(Error::syntax)?.into_iter().map(|token| match token {
            Token::Word(Word { value, quote_style: Some('"'), .. }) => {
                format!("`{}`", value.replace("\"\"", "\"").replace('`', "``"))
            }
            // Spark has read a doubled quote in several ways over time.
            Token::SingleQuotedString(raw) => {
                super::quote_text(&super::tokens::unescape(&raw, '\''))
            }
            Token::SingleQuotedRawStringLiteral(text) => super::quote_text(&text),
            Token::Whitespace(
                Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
            ) => " ".to_owned(),
            other => other.to_string(),
        });
        Ok(respelled.collect())
    }

    /// `(expression)`
    pub(super) fn bracketed_expr(&self, parser: &mut Parser) -> Result<String> {
        parser.expect_token(&Token::LParen)?;
        let sql = self.stored_expr(parser)?;
        parser.expect_token(&Token::RParen)?;
        Ok(sql)
    }
}

/// The byte at a location. Its lines and columns count characters, from 1.
pub(crate) fn offset(sql: &str, Location { line, column }: Location) -> usize {
    let before = |count: u64| count.saturating_sub(1) as usize;
    let start: usize = sql.split_inclusive('\n').take(before(line)).map(str::len).sum();
    start + sql[start..].chars().take(before(column)).map(char::len_utf8).sum::<usize>()
}
