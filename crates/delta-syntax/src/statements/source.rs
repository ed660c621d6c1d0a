//! Extracts the source text of the parts of a statement that are stored as SQL, such as view
//! queries and constraints.

use std::cell::RefCell;

use delta_error::Result;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer, Whitespace, Word};

use super::{QueryText, Statement};
use crate::dialect::DeltaDialect;
use crate::dialect::quotes::{Quotes, in_backticks};
use crate::names::quote_text;

/// The text of the statement being parsed, and the state that its clause parsers share.
pub(super) struct Source<'a> {
    pub sql: &'a str,
    pub embedded: Vec<Statement>,
    pub dialect: &'a DeltaDialect,
    /// Collects the double-quoted string literals in stored expressions. They must later be checked
    /// for ambiguity with the table's column names.
    pub unchecked_texts: &'a RefCell<Vec<String>>,
}

impl Source<'_> {
    pub(super) fn query(&self, parser: &mut Parser) -> Result<QueryText> {
        Ok(QueryText { query: parser.parse_query()?, embedded: self.embedded.clone() })
    }

    /// Runs `parse` and returns its result with the source text that it consumed. Double quotes in
    /// that text become single quotes or backticks, so its meaning does not depend on the setting
    /// for double-quoted identifiers, here or in Spark.
    pub(super) fn with_text<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<(T, String)> {
        let first = parser.index();
        let parsed = parse(parser)?;
        let mut reader = Reader::new(self.sql);
        reader.read_to(parser.token_at(first).span.start);
        let mut text = String::new();
        for token in (first..parser.index()).map(|index| parser.token_at(index)) {
            text.push_str(reader.read_to(token.span.start));
            let written = reader.read_to(token.span.end);
            text.push_str(&match &token.token {
                _ if !written.starts_with('"') => written.to_owned(),
                Token::Word(Word { value, .. }) if !self.dialect.was_parsed_as_string(token) => {
                    in_backticks(value)
                }
                // Add a space, or the literal would merge with a preceding quote or letter into a
                // different token.
                Token::Word(Word { value, .. }) | Token::SingleQuotedString(value)
                    if text.ends_with(|last: char| last == '\'' || last.is_alphanumeric()) =>
                {
                    format!(" {}", quote_text(value))
                }
                Token::Word(Word { value, .. })
                | Token::SingleQuotedString(value)
                | Token::Number(value, _) => quote_text(value),
                _ => written.to_owned(),
            });
        }
        Ok((parsed, text))
    }

    /// Parses an expression over a table's columns and returns it as Spark SQL, the form in which
    /// the log stores expressions.
    pub(super) fn stored_expr(&self, parser: &mut Parser) -> Result<String> {
        let first = parser.index();
        let sql = self.stored(parser, |parser| Ok(parser.parse_expr()?))?;
        for token in (first..parser.index()).map(|index| parser.token_at(index)) {
            if let Token::Word(word) = &token.token
                && self.dialect.quotes == Quotes::CheckedText
                && self.dialect.was_parsed_as_string(token)
            {
                self.unchecked_texts.borrow_mut().push(word.value.clone());
            }
        }
        Ok(sql)
    }

    /// Runs `parse` and returns the consumed text as Spark SQL, with string literals normalized and
    /// comments removed.
    pub(super) fn stored<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<String> {
        let (_, text) = self.with_text(parser, parse)?;
        let tokens = Tokenizer::new(self.dialect, &text).with_unescape(false).tokenize();
        let rewritten = tokens.map_err(ParserError::from)?.into_iter().map(|token| match token {
            // Escape quotes with a backslash, because Spark versions disagree on what a doubled
            // quote means.
            Token::SingleQuotedString(raw) => {
                quote_text(&crate::dialect::tokens::unescape(&raw, '\''))
            }
            Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text) => quote_text(&text),
            Token::Whitespace(
                Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
            ) => " ".to_owned(),
            other => other.to_string(),
        });
        Ok(rewritten.collect())
    }

    /// Parses a constant with `parse` and returns it as Spark SQL. No column is allowed here, so
    /// `"x"` is a string literal even if double quotes are set to mean identifiers.
    pub(super) fn constant<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<String> {
        match &parser.peek_token_ref().token {
            Token::Word(Word { quote_style: Some('"'), .. })
                if !self.dialect.quotes.are_strings() =>
            {
                Ok(quote_text(&super::words::text(parser)?))
            }
            _ => self.stored(parser, parse),
        }
    }

    /// Parses `(expression)` and returns the expression as Spark SQL.
    pub(super) fn bracketed_expr(&self, parser: &mut Parser) -> Result<String> {
        parser.expect_token(&Token::LParen)?;
        let sql = self.stored_expr(parser)?;
        parser.expect_token(&Token::RParen)?;
        Ok(sql)
    }
}

/// Reads a text in slices that end at sqlparser locations, whose lines and columns count characters
/// from 1.
struct Reader<'a> {
    rest: &'a str,
    at: Location,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, at: Location::new(1, 1) }
    }

    /// Consumes and returns the text up to `end`. Returns an empty string if the reader is already
    /// past `end`.
    fn read_to(&mut self, end: Location) -> &'a str {
        let mut characters = self.rest.chars();
        while self.at < end
            && let Some(character) = characters.next()
        {
            self.at = if character == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        let (read, rest) = self.rest.split_at(self.rest.len() - characters.as_str().len());
        self.rest = rest;
        read
    }
}

/// Converts a sqlparser line and column to a byte offset in `sql`.
pub(crate) fn offset(sql: &str, location: Location) -> usize {
    Reader::new(sql).read_to(location).len()
}
