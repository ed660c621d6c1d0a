//! Strings, numbers and typed literals.

use std::str::FromStr;

use delta_error::{ErrorClass, Result};

use super::Parser;
use crate::ast::{DataType, ExprKind, Literal, NumberKind};
use crate::lexer::{Token, TokenKind};
use crate::quotes::{Quotes, unescape};

/// The types that have literals in Spark, and the standard's names for two of them.
const TYPED_LITERALS: [(&str, DataType); 7] = [
    ("DATE", DataType::Date),
    ("TIME", DataType::Time(6)),
    ("TIMESTAMP", DataType::Timestamp),
    ("TIMESTAMP_LTZ", DataType::Timestamp),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
    ("TIMESTAMP WITH TIME ZONE", DataType::Timestamp),
    ("TIMESTAMP WITHOUT TIME ZONE", DataType::TimestampNtz),
];

impl Parser<'_> {
    /// Returns whether the token at `ahead` is a string in a place where no name can stand.
    pub(crate) fn is_text(&self, ahead: usize) -> bool {
        self.peek(ahead).is_some_and(|token| {
            token.kind == TokenKind::Text || (token.is_double_quoted() && !self.is(ahead + 1, "."))
        })
    }

    /// Returns whether the token at `ahead` is a string in an expression.
    pub(super) fn is_string(&self, ahead: usize) -> bool {
        let Some(token) = self.peek(ahead) else { return false };
        if !token.is_double_quoted() {
            return token.kind == TokenKind::Text;
        }
        let is_name = self.peek(ahead + 1).is_some_and(|next| {
            next.is_any(&[".", "->"]) || (next.text == "(" && next.range.start == token.range.end)
        });
        self.quotes.are_strings() && !is_name
    }

    /// Returns the value of a token in single or double quotes, read as a string.
    pub(super) fn string_value(&self, token: &Token) -> String {
        if token.is_raw() {
            token.content().to_owned()
        } else if !token.is_double_quoted() {
            unescape(token.content(), '\'')
        } else if self.quotes == Quotes::StoredNames {
            token.unquoted()
        } else {
            unescape(token.content(), '"')
        }
    }

    /// Parses one string. No name is allowed here, so it may be in double quotes.
    pub(crate) fn text(&mut self) -> Result<String> {
        if let Some(text) = self.marked_text()? {
            return Ok(text);
        }
        let token = self.peek(0).filter(|_| self.is_text(0));
        let token = token.ok_or_else(|| self.expected(&["text in quotes"]))?;
        let value = self.string_value(token);
        if token.is_double_quoted() {
            self.strings.insert(self.at);
        }
        self.skip(1);
        Ok(value)
    }

    /// Parses a string, and joins it with those that follow.
    pub(crate) fn joined_text(&mut self) -> Result<String> {
        let mut text = self.text()?;
        while self.is_string(0) {
            text += &self.text()?;
        }
        Ok(text)
    }

    /// Parses a string in an expression.
    pub(super) fn string(&mut self) -> Result<ExprKind> {
        let is_checked = self.quotes == Quotes::CheckedText
            && !self.is_kind(0, TokenKind::Text)
            && !self.is_string(1);
        let text = self.joined_text()?;
        if !is_checked {
            return Ok(ExprKind::Literal(Literal::Text(text)));
        }
        self.quoted_texts.push(text.clone());
        Ok(ExprKind::QuotedText(text))
    }

    /// Parses a number, with any minus sign, as a `T`. `wanted` describes it for the error.
    pub(crate) fn number_as<T: FromStr>(&mut self, wanted: &str) -> Result<T> {
        let sign = if self.is(0, "-") { "-" } else { "" };
        let digits = self.peek(sign.len()).filter(|token| token.kind == TokenKind::Number);
        let number = digits.and_then(|digits| format!("{sign}{}", digits.text).parse().ok());
        let number = number.ok_or_else(|| self.expected(&[wanted]))?;
        self.skip(sign.len() + 1);
        Ok(number)
    }

    /// Parses a number, with any minus sign and suffix.
    pub(super) fn number(&mut self) -> Result<Literal> {
        let mut text: String = self.number_as("a number")?;
        let suffix = text.split_off(text.trim_end_matches(char::is_alphabetic).len());
        let kind = match suffix.to_ascii_uppercase().as_str() {
            "Y" => NumberKind::TinyInt,
            "S" => NumberKind::SmallInt,
            "L" => NumberKind::BigInt,
            "F" => NumberKind::Float,
            "D" => NumberKind::Double,
            "BD" => NumberKind::Decimal,
            _ if text.contains(['e', 'E']) => NumberKind::Double,
            _ if text.contains('.') => NumberKind::Decimal,
            _ => NumberKind::Whole,
        };
        Ok(Literal::Number(text, kind))
    }

    /// Parses a type's name with a string after it, if they are next. As an extension, a type
    /// without literals gives a cast.
    pub(super) fn typed_literal(&mut self) -> Result<Option<ExprKind>> {
        let has_zone = self.is_any(1, &["WITH", "WITHOUT"]) && self.is_text(4);
        if !self.is_text(1) && !has_zone {
            return Ok(None);
        }
        let choices = if has_zone { &TYPED_LITERALS[5..] } else { &TYPED_LITERALS[..5] };
        if let Some(data_type) = self.choose(choices) {
            return Ok(Some(ExprKind::Literal(Literal::Typed(data_type, self.joined_text()?))));
        }
        // `x "name"` is a column with its alias.
        if !self.is_kind(1, TokenKind::Text) {
            return Ok(None);
        }
        if self.is(0, "X") {
            return self.binary().map(|bytes| Some(ExprKind::Literal(Literal::Binary(bytes))));
        }
        if !self.is_simple_type() {
            return Ok(None);
        }
        let data_type = self.data_type()?;
        let start = self.start();
        let text = self.string()?;
        Ok(Some(ExprKind::Cast(Box::new(self.node(text, start)), data_type)))
    }

    /// Parses `X'1F'`. An odd number of digits has a zero put before it.
    fn binary(&mut self) -> Result<Vec<u8>> {
        let start = self.start();
        self.skip(1);
        let text = self.joined_text()?;
        let digits: Option<Vec<u8>> =
            text.chars().map(|digit| u8::try_from(digit.to_digit(16)?).ok()).collect();
        let digits = digits.ok_or_else(|| {
            let message =
                format!("`{text}` is not a binary value. Use the digits 0 to 9 and A to F");
            self.error_since(start, ErrorClass::InvalidTypedLiteral, &message)
        })?;
        let byte = |pair: &[u8]| pair.iter().fold(0, |high, low| high * 16 + low);
        Ok(digits.rchunks(2).rev().map(byte).collect())
    }
}
