//! Tokenizes a statement, enforces the limits on its size, and rewrites tokens that sqlparser would
//! reject or misread.

use delta_error::{Error, ErrorClass, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use crate::dialect::DeltaDialect;
use crate::dialect::from_first::add_select_lists;
use crate::dialect::quotes::{self, Quotes};

/// The quote character of the placeholder name that replaces an embedded statement, as in
/// `FROM (DESCRIBE t)`. Users cannot write an identifier with this quote.
pub const EMBEDDED_QUOTE: char = '[';

/// The maximum nesting depth of brackets. Planning recurses over brackets, operators and joins, so
/// this limit, `MAX_OPERATORS` and `MAX_JOINS` bound its stack depth.
pub(crate) const MAX_BRACKET_DEPTH: usize = 64;
const MAX_OPERATORS: usize = 1_000;
const MAX_JOINS: usize = 500;

pub(crate) fn tokenize(sql: &str, quotes: Quotes) -> Result<Vec<TokenWithSpan>> {
    // Keep strings raw here and let `unescape` handle them, because sqlparser's escape rules differ
    // from Spark's.
    let tokens = Tokenizer::new(&DeltaDialect::new(quotes, 0), sql)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(sqlparser::parser::ParserError::from)?;
    let mut plain: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut rest = tokens.as_slice();
    while let Some(first) = rest.first() {
        let (replacement, used) = match &first.token {
            Token::DoubleQuotedString(raw) => {
                (vec![quotes::token(raw, plain.last(), rest.get(1), quotes)], 1)
            }
            _ => rewrite_tokens(rest)?,
        };
        let span = first.span.union(&rest[used - 1].span);
        plain.extend(replacement.into_iter().map(|token| TokenWithSpan::new(token, span)));
        rest = &rest[used..];
    }
    check_size(&plain)?;
    simplify_time_travel(&mut plain);
    add_select_lists(&mut plain);
    Ok(plain)
}

/// Rewrites the start of `tokens`. Returns the replacement and the number of tokens that it
/// replaces.
fn rewrite_tokens(tokens: &[TokenWithSpan]) -> Result<(Vec<Token>, usize)> {
    let next = tokens.get(1).map(|next| &next.token);
    let next_word = match next {
        Some(Token::Word(Word { value, quote_style: None, .. })) => {
            Some(value.to_ascii_uppercase())
        }
        _ => None,
    };
    Ok(match (&tokens[0].token, next_word.as_deref()) {
        (Token::Whitespace(_), _) => (Vec::new(), 1),
        (Token::SingleQuotedString(text), _) => {
            (vec![Token::SingleQuotedString(unescape(text, '\''))], 1)
        }
        (
            Token::SingleQuotedRawStringLiteral(text) | Token::DoubleQuotedRawStringLiteral(text),
            _,
        ) => (vec![Token::SingleQuotedString(text.clone())], 1),
        (Token::Word(Word { value, quote_style: Some(quote), .. }), _) => (
            vec![Token::make_word(
                &value.replace(&format!("{quote}{quote}"), &quote.to_string()),
                Some(*quote),
            )],
            1,
        ),
        // sqlparser would take `SELECT top` for the start of `SELECT TOP 5`.
        (Token::Word(word), _)
            if word.keyword == Keyword::TOP && !starts_with_number(&tokens[1..]) =>
        {
            (vec![Token::Word(Word { keyword: Keyword::NoKeyword, ..word.clone() })], 1)
        }
        (Token::Number(digits, false), Some("BD")) => {
            (vec![Token::Number(decimal_literal(digits)?, false)], 2)
        }
        (Token::Number(digits, false), Some(suffix)) => match suffix {
            "Y" => (typed(digits, "TINYINT"), 2),
            "S" => (typed(digits, "SMALLINT"), 2),
            "F" => (typed(digits, "FLOAT"), 2),
            "D" => (typed(digits, "DOUBLE"), 2),
            // Refuse any other suffix, or `1_000` would be read as 1 with the alias `_000`.
            _ => {
                return Err(Error::syntax(format!(
                    "`{digits}{}` is not a number. Put a name like it in backticks",
                    tokens[1].token
                )));
            }
        },
        (Token::Number(digits, true), _) => (typed(digits, "BIGINT"), 1),
        (Token::Number(digits, false), _) if digits.contains(['e', 'E']) => {
            (typed(digits, "DOUBLE"), 1)
        }
        (Token::AtSign, Some(word))
            if let Some(version) =
                word.strip_prefix('V').filter(|digits| digits.parse::<u64>().is_ok()) =>
        {
            (as_of("VERSION", Token::Number(version.to_owned(), false)), 2)
        }
        (Token::AtSign, _) if let Some(Token::Number(digits, false)) = next => {
            let time = chrono::NaiveDateTime::parse_from_str(digits, "%Y%m%d%H%M%S%3f")
                .map_err(|_| Error::syntax(format!("`@{digits}` is neither a version, such as @v5, nor a time as yyyyMMddHHmmssSSS")))?;
            (as_of("TIMESTAMP", Token::SingleQuotedString(time.to_string())), 2)
        }
        (token, _) => (vec![token.clone()], 1),
    })
}

fn starts_with_number(tokens: &[TokenWithSpan]) -> bool {
    let first = tokens.iter().find(|next| !matches!(next.token, Token::Whitespace(_)));
    first.is_some_and(|first| matches!(first.token, Token::Number(..)))
}

/// Rewrites the digits before the suffix `BD` so that they are read as a DECIMAL. A whole number
/// gets a point and loses its exponent, or it would be an integer or have a negative scale.
fn decimal_literal(digits: &str) -> Result<String> {
    let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = exponent.parse::<i8>().map_err(|_| {
        Error::syntax(format!("`{digits}BD` does not fit the 38 digits of a DECIMAL. Use a DOUBLE"))
    })?;
    let zeros = usize::try_from(exponent).ok().and_then(|shift| shift.checked_sub(fraction.len()));
    Ok(zeros.map_or_else(
        || digits.to_owned(),
        |zeros| format!("{whole}{fraction}{}.", "0".repeat(zeros)),
    ))
}

/// Returns the tokens of `CAST('digits' AS data_type)`.
fn typed(digits: &str, data_type: &str) -> Vec<Token> {
    let word = Token::make_keyword;
    vec![
        word("CAST"),
        Token::LParen,
        Token::SingleQuotedString(digits.to_owned()),
        word("AS"),
        word(data_type),
        Token::RParen,
    ]
}

fn as_of(kind: &str, value: Token) -> Vec<Token> {
    vec![Token::make_keyword(kind), Token::make_keyword("AS"), Token::make_keyword("OF"), value]
}

pub(crate) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(Word { value, quote_style: None, .. }) if value.eq_ignore_ascii_case(text))
}

/// Normalizes variants like `[FOR] SYSTEM_VERSION AS OF '5'` to the two forms that sqlparser
/// supports, `VERSION AS OF` and `TIMESTAMP AS OF`.
fn simplify_time_travel(tokens: &mut Vec<TokenWithSpan>) {
    for at in (1..tokens.len().saturating_sub(3)).rev() {
        let is = |offset: usize, text| {
            tokens.get(at + offset).is_some_and(|token| is_word(&token.token, text))
        };
        let is_version = is(0, "VERSION") || is(0, "SYSTEM_VERSION");
        let is_time = is(0, "TIMESTAMP") || is(0, "SYSTEM_TIME");
        if !(is(1, "AS") && is(2, "OF") && (is_version || is_time)) {
            continue;
        }
        tokens[at].token = Token::make_keyword(if is_version { "VERSION" } else { "TIMESTAMP" });
        if let (true, Token::SingleQuotedString(digits)) = (is_version, &tokens[at + 3].token) {
            tokens[at + 3].token = Token::Number(digits.clone(), false);
        }
        if is_word(&tokens[at - 1].token, "FOR") {
            tokens.remove(at - 1);
        }
    }
}

/// Resolves Spark's backslash escapes and doubled quotes in the content of a string literal.
pub(crate) fn unescape(raw: &str, quote: char) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(at) = rest.find(['\\', quote]) {
        text.push_str(&rest[..at]);
        let is_quote = rest[at..].starts_with(quote);
        let after = &rest[at + 1..];
        let code = |digits: std::ops::Range<usize>, radix| {
            let number = after.get(digits.clone()).filter(|digits| !digits.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(number, radix).ok()?)?, digits.end))
        };
        let (character, used) = match after.chars().next() {
            None => ('\\', 0),
            Some(_) if is_quote => (quote, 1),
            Some('u') if let Some(escaped) = code(1..5, 16).or_else(|| surrogate_pair(after)) => {
                escaped
            }
            Some('U') if let Some(escaped) = code(1..9, 16) => escaped,
            Some('0' | '1') if let Some(escaped) = code(0..3, 8) => escaped,
            Some('0') => ('\0', 1),
            Some('b') => ('\u{8}', 1),
            Some('n') => ('\n', 1),
            Some('r') => ('\r', 1),
            Some('t') => ('\t', 1),
            Some('Z') => ('\u{1a}', 1),
            // `\%` and `\_` keep their backslash, so that LIKE sees the escape.
            Some('%' | '_') => ('\\', 0),
            Some(other) => (other, other.len_utf8()),
        };
        text.push(character);
        rest = &after[used..];
    }
    text + rest
}

/// Decodes a UTF-16 surrogate pair like `uD83D\uDE08`, whose first backslash is already consumed.
/// Returns the character and the number of bytes read.
fn surrogate_pair(text: &str) -> Option<(char, usize)> {
    let unit = |digits| u16::from_str_radix(text.get(digits)?, 16).ok();
    let units = [unit(1..5)?, unit(7..11).filter(|_| text.get(5..7) == Some("\\u"))?];
    Some((char::decode_utf16(units).next()?.ok()?, 11))
}

fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open bracket, the number of operators since the last comma, WHEN or SELECT.
    let mut operators = vec![0];
    let mut joins = 0;
    for TokenWithSpan { token, .. } in tokens {
        let depth = operators.len() - 1;
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => operators.push(0),
            Token::RParen | Token::RBracket | Token::RBrace => operators.truncate(depth.max(1)),
            Token::Comma => operators[depth] = 0,
            Token::Word(word) => match word.keyword {
                Keyword::WHEN | Keyword::SELECT => operators[depth] = 0,
                Keyword::JOIN
                | Keyword::UNION
                | Keyword::INTERSECT
                | Keyword::EXCEPT
                | Keyword::MINUS => joins += 1,
                Keyword::AND
                | Keyword::OR
                | Keyword::XOR
                | Keyword::IS
                | Keyword::DIV
                | Keyword::AT
                | Keyword::COLLATE => operators[depth] += 1,
                Keyword::LIKE
                | Keyword::ILIKE
                | Keyword::RLIKE
                | Keyword::REGEXP
                | Keyword::SIMILAR
                | Keyword::IN => operators[depth] += 1,
                _ => {}
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => operators[depth] += 1,
        }
        let excess = if operators.len() > MAX_BRACKET_DEPTH + 1 {
            format!(
                "brackets are nested more than {MAX_BRACKET_DEPTH} deep. Split the statement with WITH"
            )
        } else if operators.iter().sum::<usize>() > MAX_OPERATORS {
            format!(
                "an expression has more than {MAX_OPERATORS} operators. Use IN (..) or a join for long lists"
            )
        } else if joins > MAX_JOINS {
            format!("a statement has more than {MAX_JOINS} joins and set operations. Split it up")
        } else {
            continue;
        };
        return Err(Error::new(ErrorClass::ExceedStatementLimit, excess));
    }
    Ok(())
}
