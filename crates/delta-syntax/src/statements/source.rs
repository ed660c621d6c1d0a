//! The text of a statement, for the parts of it that are stored as text.

use std::cell::RefCell;

use delta_error::Result;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer, Whitespace, Word};

use super::{QueryText, Statement};
use crate::dialect::DeltaDialect;
use crate::dialect::quotes::{Quotes, in_backticks};
use crate::names::quote_text;

pub(super) struct Source<'a> {
    pub sql: &'a str,
    pub embedded: Vec<Statement>,
    pub dialect: &'a DeltaDialect,
    /// What stood in double quotes in expressions on a table's row, and must not spell a column.
    pub unchecked_texts: &'a RefCell<Vec<String>>,
}

impl Source<'_> {
    pub(super) fn query(&self, parser: &mut Parser) -> Result<QueryText> {
        Ok(QueryText { query: parser.parse_query()?, embedded: self.embedded.clone() })
    }

    /// Also returns the text that `parse` has consumed. Single quotes and backticks take the place of
    /// its double quotes, so it means the same under every setting, and to Spark.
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
                Token::Word(Word { value, .. }) if !self.dialect.has_read_as_text(token) => {
                    in_backticks(value)
                }
                // Without a space, a quote or a letter before it would make another token of it.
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

    /// Parses an expression on a table's row and returns it as Spark SQL, the language of the log.
    pub(super) fn stored_expr(&self, parser: &mut Parser) -> Result<String> {
        let first = parser.index();
        let sql = self.stored(parser, |parser| Ok(parser.parse_expr()?))?;
        for token in (first..parser.index()).map(|index| parser.token_at(index)) {
            if let Token::Word(word) = &token.token
                && self.dialect.quotes == Quotes::CheckedText
                && self.dialect.has_read_as_text(token)
            {
                self.unchecked_texts.borrow_mut().push(word.value.clone());
            }
        }
        Ok(sql)
    }

    /// Returns what `parse` consumes as Spark SQL.
    pub(super) fn stored<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<String> {
        let (_, text) = self.with_text(parser, parse)?;
        let tokens = Tokenizer::new(self.dialect, &text).with_unescape(false).tokenize();
        let respelled = tokens.map_err(ParserError::from)?.into_iter().map(|token| match token {
            // Spark has read a doubled quote in several ways over time.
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
        Ok(respelled.collect())
    }

    /// Where only a constant can stand, double quotes make text under every setting.
    pub(super) fn constant<T>(
        &self,
        parser: &mut Parser,
        parse: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<String> {
        match &parser.peek_token_ref().token {
            Token::Word(Word { quote_style: Some('"'), .. }) if !self.dialect.quotes.are_text() => {
                Ok(quote_text(&super::words::text(parser)?))
            }
            _ => self.stored(parser, parse),
        }
    }

    /// `(expression)`
    pub(super) fn bracketed_expr(&self, parser: &mut Parser) -> Result<String> {
        parser.expect_token(&Token::LParen)?;
        let sql = self.stored_expr(parser)?;
        parser.expect_token(&Token::RParen)?;
        Ok(sql)
    }
}

/// Cuts a text at locations, whose lines and columns count characters from 1.
struct Reader<'a> {
    rest: &'a str,
    at: Location,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, at: Location::new(1, 1) }
    }

    /// The text up to `end`. It is empty if that has been passed.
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

/// The byte at a location.
pub(crate) fn offset(sql: &str, location: Location) -> usize {
    Reader::new(sql).read_to(location).len()
}
