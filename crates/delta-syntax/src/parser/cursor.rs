//! The parser's position among the tokens, and the steps that all of the grammar is made of.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use delta_error::{Error, ErrorClass, Place, Result, suggestion};

use super::identifier::{Constants, Markers};
use super::limits::{Size, pair_brackets};
use crate::ast::Span;
use crate::lexer::{Token, TokenKind, grammar_tokens};
use crate::quotes::Quotes;

/// A cursor over the tokens of one text. The other files add the grammar's rules as methods.
///
/// A parameter called `words` holds keywords or symbols that are separated by spaces. One called
/// `ahead` counts tokens from the cursor.
pub(crate) struct Parser<'a> {
    pub sql: &'a str,
    pub quotes: Quotes,
    /// Whether the text has the grammar of views in older catalog formats.
    pub is_old_view: bool,
    pub(super) tokens: Vec<Token<'a>>,
    /// For each token that opens a bracket, the index of the token that closes it.
    partners: Vec<Option<usize>>,
    /// The index of the next token.
    pub(super) at: usize,
    /// The index at which the tokens seem to end.
    limit: usize,
    /// The byte offset after the text that was consumed last.
    pub(super) end: usize,
    pub(super) size: Size,
    /// The parameter markers so far.
    pub markers: Markers,
    /// What computes the argument of IDENTIFIER. Without it, that must be made of literals.
    pub constants: Option<&'a dyn Constants>,
    /// Whether a marker's value takes its place in the text that is being stored.
    pub(super) writes_out_markers: bool,
    /// For the first token of each part that is stored as other text, the index of the token after
    /// that part, and the text.
    pub(super) replacements: HashMap<usize, (usize, String)>,
    /// Whether the text is the inside of a hint, where no further hint counts.
    pub(super) is_in_hint: bool,
    /// The indexes of the tokens in double quotes that were read as strings.
    pub(super) strings: HashSet<usize>,
    /// The value of each [`ExprKind::QuotedText`](crate::ast::ExprKind::QuotedText) so far.
    pub(super) quoted_texts: Vec<String>,
    /// Those of `quoted_texts` that are in expressions to be stored as text.
    pub unchecked_texts: Vec<String>,
    /// The index of the `(` before each statement that is used as a table. The grammar of queries
    /// skips such a statement, and that of statements comes back to it.
    pub embedded: Vec<usize>,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(sql: &'a str, quotes: Quotes) -> Result<Self> {
        Self::of_range(sql, 0..sql.len(), quotes)
    }

    /// Creates a parser for a part of `sql`, whose spans count from the start of `sql`.
    pub(super) fn of_range(sql: &'a str, range: Range<usize>, quotes: Quotes) -> Result<Self> {
        let tokens = grammar_tokens(&sql[..range.end], range.start, quotes);
        if let Some(open) = tokens.last().filter(|token| token.is_open) {
            let error = if open.kind == TokenKind::Comment {
                let message = "syntax error: this comment is never closed. End it with */";
                Error::new(ErrorClass::UnclosedBracketedComment, message)
            } else {
                Error::syntax("this quote is never closed")
            };
            return Err(error.at(Place::Span(open.range.clone())));
        }
        Ok(Self {
            sql,
            quotes,
            is_old_view: false,
            partners: pair_brackets(&tokens)?,
            at: 0,
            limit: tokens.len(),
            end: range.start,
            tokens,
            size: Size::default(),
            markers: Markers::default(),
            constants: None,
            writes_out_markers: false,
            replacements: HashMap::new(),
            is_in_hint: false,
            strings: HashSet::new(),
            quoted_texts: Vec::new(),
            unchecked_texts: Vec::new(),
            embedded: Vec::new(),
        })
    }

    /// Parses all of `sql` with `rule`. Only semicolons may follow.
    pub(crate) fn parse_all<T>(
        sql: &'a str,
        quotes: Quotes,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut parser = Self::new(sql, quotes)?;
        let parsed = rule(&mut parser)?;
        while parser.accept(";") {}
        parser.expect_end().map(|()| parsed)
    }

    pub(crate) fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens[..self.limit].get(self.at + ahead)
    }

    /// Returns the token that was consumed last.
    pub(crate) fn previous(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.at.checked_sub(1)?)
    }

    /// Returns the next token's text in upper case, or nothing at the end.
    pub(crate) fn upper(&self) -> String {
        self.peek(0).map(|token| token.text.to_uppercase()).unwrap_or_default()
    }

    pub(crate) fn is(&self, ahead: usize, word: &str) -> bool {
        self.peek(ahead).is_some_and(|token| token.text.eq_ignore_ascii_case(word))
    }

    pub(crate) fn is_any(&self, ahead: usize, choices: &[&str]) -> bool {
        self.peek(ahead).is_some_and(|token| token.is_any(choices))
    }

    pub(crate) fn is_kind(&self, ahead: usize, kind: TokenKind) -> bool {
        self.peek(ahead).is_some_and(|token| token.kind == kind)
    }

    pub(crate) fn is_name(&self, ahead: usize) -> bool {
        self.peek(ahead).is_some_and(Token::is_name)
    }

    /// Returns whether the statement has no token at `ahead`.
    pub(crate) fn is_end(&self, ahead: usize) -> bool {
        self.peek(ahead).is_none_or(|token| token.text == ";")
    }

    pub(crate) fn is_at(&self, words: &str) -> bool {
        each_word(words).enumerate().all(|(ahead, word)| self.is_bytes(ahead, word))
    }

    fn is_bytes(&self, ahead: usize, word: &[u8]) -> bool {
        self.peek(ahead).is_some_and(|token| token.text.as_bytes().eq_ignore_ascii_case(word))
    }

    /// Returns how far ahead the token after the one at `ahead` is. A bracket counts as one token
    /// with all that it holds.
    pub(crate) fn after(&self, ahead: usize) -> usize {
        let partner = self.partners.get(self.at + ahead).copied().flatten();
        partner.map_or(ahead, |partner| partner - self.at) + 1
    }

    pub(crate) fn skip(&mut self, count: usize) {
        let next = (self.at + count).min(self.limit);
        if next > self.at {
            self.end = self.tokens[next - 1].range.end;
            self.at = next;
        }
    }

    /// Consumes `words` if all of them are next. Otherwise consumes nothing.
    pub(crate) fn accept(&mut self, words: &str) -> bool {
        let is_next = self.is_at(words);
        if is_next {
            self.skip(each_word(words).count());
        }
        is_next
    }

    /// Consumes and returns the first of `choices` that is next.
    pub(crate) fn accept_any<'w>(&mut self, choices: &[&'w str]) -> Option<&'w str> {
        choices.iter().copied().find(|words| self.accept(words))
    }

    /// Consumes the first of `choices` that is next, and returns the value that goes with it.
    pub(super) fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(words, _)| self.accept(words)).map(|(_, value)| value.clone())
    }

    pub(crate) fn expect(&mut self, words: &str) -> Result<()> {
        self.expect_any(&[words]).map(drop)
    }

    pub(crate) fn expect_any<'w>(&mut self, choices: &[&'w str]) -> Result<&'w str> {
        self.accept_any(choices).ok_or_else(|| self.expected(choices))
    }

    pub(crate) fn expect_end(&self) -> Result<()> {
        self.peek(0).map_or(Ok(()), |_| Err(self.expected(&["the end of the statement"])))
    }

    /// Parses with `rule` if `words` come first.
    pub(crate) fn clause<T>(
        &mut self,
        words: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.accept(words).then(|| rule(self)).transpose()
    }

    /// Parses a comma-separated list of at least one item.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Parses a list if `words` come first.
    pub(super) fn list_after<T>(
        &mut self,
        words: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.accept(words) { self.list(item) } else { Ok(Vec::new()) }
    }

    /// Parses a list, which may be empty, and the bracket `close` after it.
    pub(super) fn list_until<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.is(0, close) { Vec::new() } else { self.list(item)? };
        self.expect(close).map(|()| items)
    }

    pub(crate) fn parenthesized<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect("(")?;
        let parsed = rule(self)?;
        self.expect(")").map(|()| parsed)
    }

    /// Parses a list of at least one item in parentheses.
    pub(crate) fn bracketed<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    /// Parses a list of at least one item, with or without parentheses.
    pub(crate) fn maybe_bracketed<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.is(0, "(") { self.bracketed(item) } else { self.list(item) }
    }

    /// Parses what is inside of the parentheses that open at the token index `open`, as if it were
    /// all of the text. Leaves the cursor where it was.
    pub(crate) fn revisit<T>(
        &mut self,
        open: usize,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let saved = (self.at, self.limit, self.end);
        self.at = open;
        self.limit = self.partners[open].unwrap_or(self.limit);
        self.skip(1);
        let parsed = rule(self)?;
        self.expect_end()?;
        (self.at, self.limit, self.end) = saved;
        Ok(parsed)
    }

    /// Returns the byte offset of the next token.
    pub(crate) fn start(&self) -> usize {
        self.tokens.get(self.at).map_or(self.end, |token| token.range.start)
    }

    /// Returns the span from the byte offset `start` to the end of what has been consumed.
    pub(crate) fn since(&self, start: usize) -> Span {
        Span { start, end: self.end.max(start) }
    }

    /// Returns the place of the next token.
    pub(crate) fn place(&self) -> Place {
        self.place_of(self.at)
    }

    fn place_of(&self, index: usize) -> Place {
        let end = self.tokens.last().map_or(self.end, |last| last.range.end);
        Place::Span(self.tokens.get(index).map_or(end..end, |token| token.range.clone()))
    }

    /// Returns an error about the text from the byte offset `start` to the cursor.
    pub(super) fn error_since(&self, start: usize, class: ErrorClass, message: &str) -> Error {
        Error::new(class, message).at(self.since(start).place())
    }

    /// Returns a syntax error saying that one of `choices` was expected, which are keywords or
    /// descriptions. It points at the first token that fits none of them.
    pub(crate) fn expected(&self, choices: &[&str]) -> Error {
        let is_keyword = |word: &str| !word.contains(char::is_lowercase);
        let matching = |words: &&str| {
            let words = words.split(' ').enumerate();
            words.take_while(|(ahead, word)| is_keyword(word) && self.is(*ahead, word)).count()
        };
        let index = self.at + choices.iter().map(matching).max().unwrap_or(0);
        let wanted = match choices {
            [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => choices.concat(),
        };
        let message = match self.tokens.get(index) {
            Some(found) => {
                let words = choices.iter().flat_map(|words| words.split(' ')).filter(|word| {
                    found.is_word() && is_keyword(word) && !word.eq_ignore_ascii_case(found.text)
                });
                let advice = suggestion(found.text, words);
                format!("expected {wanted}, but found `{}`{advice}", found.text)
            }
            None => format!("expected {wanted}, but the statement ends"),
        };
        Error::syntax(message).at(self.place_of(index))
    }

    /// Returns the error for `clause`, which has just been consumed for the second time.
    pub(crate) fn given_twice(&self, clause: &str) -> Error {
        let message = format!("syntax error: {clause} is given twice");
        Error::new(ErrorClass::DuplicateClauses, message)
            .at(self.place_of(self.at.saturating_sub(1)))
    }

    /// Returns an error at the next token, saying that `what` is not supported.
    pub(crate) fn unsupported(&self, what: impl ToString) -> Error {
        Error::unsupported(what).at(self.place())
    }
}

/// Splits at spaces. For text this short, bytes are much faster to split than a string.
fn each_word(words: &str) -> impl Iterator<Item = &[u8]> {
    words.as_bytes().split(|byte| *byte == b' ')
}
