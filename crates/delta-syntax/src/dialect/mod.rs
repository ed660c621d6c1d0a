//! The sqlparser dialect: Spark SQL, with a few conveniences that DataFusion users expect.

pub(crate) mod from_first;
pub(crate) mod quotes;
pub(crate) mod tokens;

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use sqlparser::ast::{Expr, Value};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::dialect::quotes::{Quotes, string_at};
use crate::dialect::tokens::is_word;

/// The budget of attempts to parse an expression, per token. Ordinary statements need fewer than
/// one attempt per token.
const ATTEMPTS_PER_TOKEN: usize = 100;

#[derive(Debug)]
pub(crate) struct DeltaDialect {
    /// How many more times the parser may start an expression. sqlparser backtracks, so without a
    /// limit a syntax error would double its work at each level of parentheses.
    attempts_left: Cell<usize>,
    pub quotes: Quotes,
    /// The start locations of the tokens that [`Self::parse_string`] has parsed as string literals.
    string_starts: RefCell<HashSet<Location>>,
}

impl DeltaDialect {
    pub(crate) fn new(quotes: Quotes, token_count: usize) -> Self {
        let attempts_left = Cell::new(token_count.saturating_mul(ATTEMPTS_PER_TOKEN));
        Self { attempts_left, quotes, string_starts: RefCell::default() }
    }

    /// Returns whether a double-quoted token was parsed as a string literal, not as an identifier.
    pub(crate) fn was_parsed_as_string(&self, token: &TokenWithSpan) -> bool {
        self.string_starts.borrow().contains(&token.span.start)
    }

    /// Parses a run of adjacent string literals as one string, if at least one is double-quoted.
    fn parse_string(&self, parser: &mut Parser) -> Option<Expr> {
        let first = parser.index();
        let parts: Vec<_> = (first..).map_while(|index| string_at(parser, index)).collect();
        let indexes = first..first + parts.len();
        if !indexes.clone().any(|index| matches!(parser.token_at(index).token, Token::Word(_))) {
            return None;
        }
        let value = if self.quotes == Quotes::CheckedText && parts.len() == 1 {
            Value::DoubleQuotedString(parts.concat())
        } else {
            Value::SingleQuotedString(parts.concat())
        };
        self.string_starts.borrow_mut().extend(indexes.map(|_| parser.next_token().span.start));
        Some(Expr::value(value))
    }
}

/// Parses `[NOT] IN ((query), ..)`. sqlparser would treat the first subquery as the whole list.
fn parse_list_of_subqueries(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let negated = parser.peek_keyword(Keyword::NOT);
    let token = |offset| &parser.token_at(parser.index() + usize::from(negated) + offset).token;
    if !is_word(token(0), "IN") || *token(1) != Token::LParen || *token(2) != Token::LParen {
        return Ok(None);
    }
    parser.maybe_parse(|parser| {
        (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
        let list = parser.parse_comma_separated(Parser::parse_expr)?;
        parser.expect_token(&Token::RParen)?;
        let mut only = list.first().filter(|_| list.len() == 1);
        while let Some(Expr::Nested(inner)) = only {
            only = Some(inner);
        }
        // `IN ((query))` is still an IN subquery, not a list with one scalar subquery.
        let expr = Box::new(left.clone());
        Ok(match only {
            Some(Expr::Subquery(rows)) => {
                Expr::InSubquery { expr, subquery: rows.clone(), negated }
            }
            _ => Expr::InList { expr, list, negated },
        })
    })
}

/// Returns whether the tokens from `start` on look like `(query) UNION ..` or `(query) LIMIT ..`.
/// sqlparser would treat the leading `(query)` as a complete expression.
fn is_compound_query(parser: &Parser, start: usize) -> bool {
    let mut tokens = (start..).map(|index| &parser.token_at(index).token);
    if tokens.next() != Some(&Token::LParen) {
        return false;
    }
    let mut depth = 1_usize;
    tokens.any(|token| {
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        depth == 0 || *token == Token::EOF
    });
    let clauses = ["UNION", "EXCEPT", "MINUS", "INTERSECT", "ORDER", "LIMIT", "OFFSET"];
    tokens.next().is_some_and(|next| clauses.iter().any(|clause| is_word(next, clause)))
}

/// Parses a subquery like `((query) UNION ..)`, if one is next. After ALL, ANY or SOME, sqlparser
/// consumes the outer parentheses itself.
fn parse_compound_subquery(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let start = parser.index();
    let before = |count| &parser.token_at(start.saturating_sub(count)).token;
    let is_quantified = *before(1) == Token::LParen
        && ["ALL", "ANY", "SOME"].iter().any(|word| is_word(before(2), word));
    if is_quantified && is_compound_query(parser, start) {
        return Ok(Some(Expr::Subquery(parser.parse_query()?)));
    }
    if *before(0) != Token::LParen || !is_compound_query(parser, start + 1) {
        return Ok(None);
    }
    parser.advance_token();
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(Expr::Subquery(query)))
}

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for DeltaDialect {
    /// Poses as `GenericDialect`, because sqlparser enables some syntax, such as UNNEST and
    /// `STRUCT<..>`, only for certain built-in dialects.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`' || (character == '"' && self.quotes == Quotes::StoredNames)
    }

    /// Returns whether `keyword` may be a column alias. sqlparser also calls this method after a
    /// comma, to detect a trailing comma in a select list. The default implementation would end the
    /// list at a column named `view`, `offset` or `end`.
    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        let next = &parser.peek_token_ref().token;
        let starts_clause = match keyword {
            _ if parser.get_previous_token().token != Token::Comma => true,
            Keyword::GROUP
            | Keyword::ORDER
            | Keyword::SORT
            | Keyword::CLUSTER
            | Keyword::DISTRIBUTE => is_word(next, "BY"),
            Keyword::LIMIT | Keyword::OFFSET => matches!(next, Token::Number(..)),
            Keyword::ANALYZE
            | Keyword::END
            | Keyword::EXCLUDE
            | Keyword::EXPLAIN
            | Keyword::RETURNING
            | Keyword::VALUES
            | Keyword::VIEW => false,
            _ => true,
        };
        !(starts_clause && RESERVED_FOR_COLUMN_ALIAS.contains(keyword))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.attempts_left.update(|left| left.saturating_sub(1));
        if self.attempts_left.get() == 0 {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        if self.quotes.are_strings()
            && let Some(text) = self.parse_string(parser)
        {
            return Some(Ok(text));
        }
        if let Some(subquery) = parse_compound_subquery(parser).transpose() {
            return Some(subquery);
        }
        // sqlparser would parse a column named `user` as a function call.
        is_word(&parser.peek_token_ref().token, "USER")
            .then(|| parser.parse_identifier().map(Expr::Identifier))
    }

    /// Corrects the precedence of `||`, shifts and the `:` of a variant path. sqlparser would bind
    /// `||` as tightly as `*`, and shifts more loosely than `&`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            // The `:` in the variant path `v:a.b` binds as tightly as field access. After a space,
            // `:a` is a variable instead.
            Token::Colon
                if parser.get_current_token().span.end == parser.peek_token_ref().span.start
                    && matches!(
                        parser.peek_nth_token_ref(1).token,
                        Token::Word(_) | Token::LBracket
                    ) =>
            {
                Some(Ok(self.prec_value(Precedence::DoubleColon)))
            }
            Token::ShiftLeft | Token::ShiftRight => {
                Some(Ok(self.prec_value(Precedence::Ampersand) + 1))
            }
            _ => None,
        }
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        // sqlparser would take all of `b AND c` as the right side of `a IS DISTINCT FROM b AND c`.
        let build = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[
            Keyword::IS,
            Keyword::NOT,
            Keyword::DISTINCT,
            Keyword::FROM,
        ]) {
            Expr::IsNotDistinctFrom
        } else if parser.parse_keyword(Keyword::DIV) {
            |left, right| Expr::BinaryOp {
                left,
                op: sqlparser::ast::BinaryOperator::MyIntegerDivide,
                right,
            }
        } else {
            return parse_list_of_subqueries(parser, left).transpose();
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| build(Box::new(left.clone()), Box::new(right))),
        )
    }

    supported! {
        allow_extract_custom
        allow_extract_single_quotes
        supports_bang_not_operator
        supports_bitwise_shift_operators
        supports_dictionary_syntax
        supports_filter_during_aggregation
        supports_from_first_select
        supports_group_by_expr
        supports_group_by_with_modifier
        supports_lambda_functions
        supports_left_associative_joins_without_parens
        supports_map_literal_with_angle_brackets
        supports_nested_comments
        supports_order_by_all
        supports_parens_around_table_factor
        supports_projection_trailing_commas
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
        supports_string_literal_backslash_escape
        supports_string_literal_concatenation
        supports_struct_literal
        supports_table_versioning
        supports_values_as_table_factor
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
