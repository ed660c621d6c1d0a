//! Spark SQL, with `"x"` as an identifier and a few conveniences that DataFusion users expect.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::is_word;

/// Ordinary statements start an expression less than once for each token.
const ATTEMPTS_PER_TOKEN: usize = 100;

#[derive(Debug)]
pub(super) struct DeltaDialect {
    /// sqlparser backtracks, and around a mistake it tries twice as much at each level of brackets.
    attempts_left: Cell<usize>,
}

impl DeltaDialect {
    pub(super) fn for_tokens(count: usize) -> Self {
        Self { attempts_left: Cell::new(count.saturating_mul(ATTEMPTS_PER_TOKEN)) }
    }
}

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for DeltaDialect {
    /// sqlparser ties some syntax, such as UNNEST and `STRUCT<..>`, to a dialect's identity.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.attempts_left.update(|left| left.saturating_sub(1));
        if self.attempts_left.get() == 0 {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // sqlparser would take a column of this name for a call.
        is_word(&parser.peek_token_ref().token, "USER")
            .then(|| parser.parse_identifier().map(Expr::Identifier))
    }

    /// sqlparser would bind `||` as tightly as `*`, and shifts more loosely than `&`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            // The path of `v:a.b` binds as tightly as a field does. With a space before it, `:a` is a variable.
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
                op: datafusion::sql::sqlparser::ast::BinaryOperator::MyIntegerDivide,
                right,
            }
        } else {
            return None;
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
