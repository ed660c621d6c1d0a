//! A tolerant lexer that splits any text into tokens, even incomplete or invalid SQL.
//!
//! [`tokens`] is coarse: each symbol is one character, and a number is whatever starts with a digit.
//! Pipelines store hashes of these tokens, so their bounds must not change. [`grammar_tokens`]
//! refines them for the parser.

use std::ops::Range;

use crate::quotes::Quotes;

/// A word, literal, comment or symbol in SQL text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token<'a> {
    /// The token's category.
    pub kind: TokenKind,
    /// The token's text, including any quotes.
    pub text: &'a str,
    /// The token's byte range in the input.
    pub range: Range<usize>,
    /// Whether the token is a quoted string or block comment that is never closed.
    pub is_open: bool,
}

/// The category of a [`Token`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenKind {
    /// `-- ..` or `/* .. */`
    Comment,
    /// A string literal in single quotes.
    Text,
    /// Text in backticks or double quotes. In double quotes, it may also be a string literal.
    QuotedName,
    /// A SQL keyword or a type name.
    Keyword,
    /// An unquoted word that is not a keyword.
    Name,
    /// A token that starts with a digit.
    Number,
    /// A single character that starts no other kind of token, such as `(` or `+`.
    Symbol,
}

/// The keywords used for highlighting, completion and typo suggestions.
const KEYWORDS: &str = "ADD AFTER ALL ALTER ALWAYS ANALYZE AND ANTI APPLY ARRAY AS ASC BETWEEN BIGINT BINARY \
    BOOLEAN BY CASCADE CASE CAST CHAR CHECK CHECKPOINT CLUSTER COLUMN COLUMNS COMMENT CONSTRAINT CREATE CROSS CUBE \
    CONVERT COPY COPY_OPTIONS FILEFORMAT FILES FORMAT_OPTIONS PATTERN \
    AGGREGATE COLLATE DISTRIBUTE ESCAPE EXTEND FUNCTION FUNCTIONS LATERAL PIVOT SORT TABLESAMPLE UNPIVOT \
    ATTACH BEGIN CACHE CATALOG CATALOGS COMMIT COMPUTE DEEP DETACH REFRESH RELEASE ROLLBACK SAVEPOINT STATISTICS TRANSACTION \
    DECLARE DETERMINISTIC EXECUTE IDENTIFIER IMMEDIATE RETURN RETURNS VARIABLE \
    CLONE DEFAULT FEATURE IDENTITY INCREMENT SHALLOW SYNC UNIFORM UPGRADE \
    DATE DECIMAL DELETE DELTA DESC DESCRIBE DETAIL DISTINCT DIV DOUBLE DROP DRY ELSE END ERASE EVOLUTION EXCEPT \
    EXCLUDE EXISTS EXPLAIN EXTENDED FALSE FILTER FIRST FLOAT FOLLOWING FOR FROM FSCK FULL GENERATED GROUP GROUPING \
    HAVING HEALTH HISTORY HOURS IF ILIKE IN INNER INSERT INT INTERSECT INTERVAL INTO IS JOIN LAST LEFT LIKE LIMIT \
    LITE LOCATION MAP MATCHED MERGE NATURAL NONE NOT NULL NULLS OF OFFSET ON OPTIMIZE OR ORDER OUTER OVER OVERWRITE \
    PARTITION PARTITIONED PARTITIONS PRECEDING PURGE QUALIFY RECURSIVE RENAME REORG REPAIR REPLACE RESET RESTORE \
    RETAIN RIGHT RLIKE ROLLUP ROWS RUN SCHEMA SCHEMAS SELECT SEMI SET SHOW SMALLINT SOURCE STRING STRUCT SUMMARIZE \
    TABLE TABLES TBLPROPERTIES TEMPORARY THEN TIMESTAMP TIMESTAMP_NTZ TINYINT TO TRUE TRUNCATE TRY_CAST UNBOUNDED \
    UNION UNSET UPDATE USE USING VACUUM VALUES VARCHAR VARIANT VERSION VIEW VIEWS WHEN WHERE WINDOW WITH ZONE ZORDER";

static SORTED_KEYWORDS: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| {
    let mut words: Vec<_> = KEYWORDS.split_whitespace().collect();
    words.sort_unstable();
    words
});

/// Returns the keywords used for highlighting, completion and typo suggestions, in upper case and
/// sorted.
pub fn keywords() -> &'static [&'static str] {
    &SORTED_KEYWORDS
}

impl Token<'_> {
    /// Returns whether the token's text equals one of `words`, ignoring ASCII case.
    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }

    /// Returns whether the token could be an identifier: a word, keyword or quoted name.
    pub fn is_name(&self) -> bool {
        matches!(self.kind, TokenKind::Name | TokenKind::Keyword | TokenKind::QuotedName)
    }

    /// Returns the token's text without its enclosing quotes and with doubled quotes collapsed. An
    /// unclosed token is returned unchanged.
    pub fn unquoted(&self) -> String {
        match self.kind {
            TokenKind::Text | TokenKind::QuotedName if !self.is_open => {
                let quote = &self.text[self.text.len() - 1..];
                self.content().replace(&quote.repeat(2), quote)
            }
            _ => self.text.to_owned(),
        }
    }

    /// Returns the token's text without its enclosing quotes. Doubled quotes stay doubled.
    pub fn content(&self) -> &str {
        match self.kind {
            TokenKind::Text if let Some(quote) = dollar_quote(self.text) => {
                &self.text[quote.len()..self.text.len() - quote.len()]
            }
            TokenKind::Text | TokenKind::QuotedName => {
                let start = 1 + usize::from(self.is_raw());
                &self.text[start..self.text.len() - usize::from(!self.is_open)]
            }
            _ => self.text,
        }
    }

    /// Returns whether the token is a word without quotes.
    pub(crate) fn is_word(&self) -> bool {
        matches!(self.kind, TokenKind::Name | TokenKind::Keyword)
    }

    /// Returns whether the token is a string without escapes: `r'..'`, or the extension `$tag$..$tag$`.
    pub(crate) fn is_raw(&self) -> bool {
        self.kind == TokenKind::Text && self.text.starts_with(['r', 'R', '$'])
    }

    pub(crate) fn is_double_quoted(&self) -> bool {
        self.text.starts_with('"')
    }
}

/// Returns the tokens of `text`, including comments. Whitespace is skipped.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let token = token_at(text, end)?;
        end = token.range.end;
        Some(token)
    })
}

/// Returns the tokens of `text`, without comments.
pub fn code(text: &str) -> Vec<Token<'_>> {
    tokens(text).filter(|token| token.kind != TokenKind::Comment).collect()
}

/// Returns the first token at or after the byte offset `from`.
pub(crate) fn token_at(text: &str, from: usize) -> Option<Token<'_>> {
    let rest =
        text[from..].trim_start_matches(|first: char| first.is_whitespace() || first == '\u{feff}');
    let start = text.len() - rest.len();
    let first = rest.chars().next()?;
    let until = |is_end: &dyn Fn(char) -> bool| Some(rest.find(is_end).unwrap_or(rest.len()));
    let has_escapes = || !is_raw(&text.as_bytes()[..start]);
    let (kind, length) = match rest.as_bytes() {
        [b'-', b'-', ..] => (TokenKind::Comment, until(&|next| next == '\n')),
        [b'/', b'*', ..] => (TokenKind::Comment, comment_length(rest.as_bytes())),
        [b'\'', ..] => (TokenKind::Text, quoted_length(rest.as_bytes(), has_escapes())),
        [b'"', ..] => (TokenKind::QuotedName, quoted_length(rest.as_bytes(), has_escapes())),
        [b'`', ..] => (TokenKind::QuotedName, quoted_length(rest.as_bytes(), false)),
        [b'0'..=b'9', ..] => (TokenKind::Number, until(&|next| !is_word(next) && next != '.')),
        _ if is_word(first) => (TokenKind::Name, until(&|next| !is_word(next))),
        _ => (TokenKind::Symbol, Some(first.len_utf8())),
    };
    let text = &rest[..length.unwrap_or(rest.len())];
    let upper = || text.bytes().map(|byte| byte.to_ascii_uppercase());
    let is_keyword = kind == TokenKind::Name
        && keywords().binary_search_by(|word| word.bytes().cmp(upper())).is_ok();
    Some(Token {
        kind: if is_keyword { TokenKind::Keyword } else { kind },
        text,
        range: start..start + text.len(),
        is_open: length.is_none(),
    })
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The operators of several characters. Each comes before those that it starts with.
const OPERATORS: [&str; 21] = [
    "<=>", ">>>", "!~*", "<=", ">=", "<>", "!=", "!<", "!>", "==", "<<", ">>", "||", "|>", "::",
    "->", "=>", "!~", "~*", "@>", "<@",
];

/// Returns the tokens of `text` from the byte offset `from` on, as Spark's grammar has them: an
/// operator, a number and a raw string are one token each, and `1a` is a name. Closed comments are
/// left out.
pub(crate) fn grammar_tokens(text: &str, mut from: usize, quotes: Quotes) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some(mut token) = token_at(text, from) {
        let start = token.range.start;
        let rest = &text[start..];
        if let Some((kind, length)) = refine(&token, rest, quotes) {
            let text = &rest[..length.unwrap_or(rest.len())];
            let range = start..start + text.len();
            token = Token { kind, text, range, is_open: length.is_none() };
        }
        from = token.range.end;
        if token.kind != TokenKind::Comment || token.is_open {
            tokens.push(token);
        }
    }
    tokens
}

/// Returns the kind and the length of the grammar's token that starts `rest`, if it may differ from
/// the coarse `token`. A quote that is never closed has no length.
fn refine(token: &Token, rest: &str, quotes: Quotes) -> Option<(TokenKind, Option<usize>)> {
    match rest.as_bytes() {
        [b'0'..=b'9', ..] => Some(match number_length(rest) {
            Some(length) => (TokenKind::Number, Some(length)),
            None => {
                let word = rest.split(|next| !is_word(next)).next().unwrap_or(rest);
                let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
                (if is_number { TokenKind::Number } else { TokenKind::Name }, Some(word.len()))
            }
        }),
        [b'.', b'0'..=b'9', ..] => Some((TokenKind::Number, Some(number_length(rest)?))),
        [b'r' | b'R', quote @ (b'\'' | b'"'), content @ ..] => {
            let length = content.iter().position(|byte| byte == quote);
            Some((TokenKind::Text, length.map(|length| length + 3)))
        }
        [b'$', ..] => {
            let quote = dollar_quote(rest)?;
            Some((TokenKind::Text, Some(rest[quote.len()..].find(quote)? + 2 * quote.len())))
        }
        [b'"', ..] if quotes == Quotes::StoredNames => {
            Some((TokenKind::QuotedName, quoted_length(rest.as_bytes(), false)))
        }
        _ if token.kind == TokenKind::Symbol => {
            let operator = OPERATORS.iter().find(|operator| rest.starts_with(**operator))?;
            Some((TokenKind::Symbol, Some(operator.len())))
        }
        _ => None,
    }
}

/// Returns the `$$` or `$tag$` that starts `text`.
fn dollar_quote(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?.trim_start_matches(is_word).strip_prefix('$')?;
    Some(&text[..text.len() - rest.len()])
}

/// Returns the length of the number that starts `text`, with its exponent and suffix, or `None` if
/// it runs into a word.
fn number_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let after_digits =
        |at: usize| at + bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count();
    let whole = after_digits(0);
    let mut end = if bytes.get(whole) == Some(&b'.') { after_digits(whole + 1) } else { whole };
    if let Some(b'e' | b'E') = bytes.get(end) {
        let digits = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if after_digits(digits) > digits {
            end = after_digits(digits);
        }
    }
    let suffix = text[end..].split(|next| !is_word(next)).next().unwrap_or_default();
    let is_any = |suffixes: &[&str]| suffixes.iter().any(|one| one.eq_ignore_ascii_case(suffix));
    let is_valid = is_any(&["", "F", "D", "BD"]) || (end == whole && is_any(&["Y", "S", "L"]));
    is_valid.then_some(end + suffix.len())
}

/// Returns whether a quote that follows `before` opens a raw string `r'..'`, which has no backslash
/// escapes.
fn is_raw(before: &[u8]) -> bool {
    match before {
        [.., previous, b'r' | b'R'] => !previous.is_ascii_alphanumeric() && *previous != b'_',
        [b'r' | b'R'] => true,
        _ => false,
    }
}

/// Returns the length of the quoted token that starts `bytes`, or `None` if it is never closed.
fn quoted_length(bytes: &[u8], has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            quote if quote == bytes[0] && bytes.get(at + 1) != Some(&quote) => return Some(at + 1),
            byte if byte == bytes[0] || (byte == b'\\' && has_escapes) => at += 2,
            _ => at += 1,
        }
    }
}

/// Returns the length of the nestable block comment that starts `bytes`, or `None` if it is never
/// closed.
fn comment_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 2;
    let mut depth = 1;
    while depth > 0 {
        (at, depth) = match bytes.get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}
