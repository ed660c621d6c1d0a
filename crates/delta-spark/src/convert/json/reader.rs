//! Splits JSON text into tokens and checks its grammar, without building a tree.

use super::scan::end_of_plain_text;
use super::token::{Quoted, Token};

const MAX_DEPTH: usize = 1000;
const MAX_NUMBER_LENGTH: usize = 1000;

/// What a reader allows beyond standard JSON.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Syntax {
    pub single_quotes: bool,
    pub control_characters: bool,
    pub comments: bool,
    pub unquoted_keys: bool,
    pub leading_zeros: bool,
    /// `NaN`, `Infinity` and `+INF`, without quotes.
    pub non_numbers: bool,
    /// A backslash before any character.
    pub any_escape: bool,
}

/// Why a text is not JSON.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Malformed(pub &'static str);

type Result<T> = std::result::Result<T, Malformed>;

const TRUNCATED: Malformed = Malformed("it ends too early");
const NO_VALUE: Malformed = Malformed("a value is missing or misspelled");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// After an opening bracket.
    First,
    /// After a value.
    Later,
    /// After a key.
    Value,
    /// After a key whose value is malformed. Jackson then reports the end of the text once, so
    /// Spark keeps the fields that it has read.
    Abandoned,
}

/// Reads the first value of a text. Whatever follows that value is not looked at.
#[derive(Debug, Clone)]
pub(crate) struct Reader<'a> {
    text: &'a str,
    at: usize,
    value_start: usize,
    syntax: Syntax,
    /// The closing bracket of each object and array that is open.
    open: Vec<u8>,
    state: State,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(syntax: Syntax) -> Self {
        Self { text: "", at: 0, value_start: 0, syntax, open: Vec::new(), state: State::First }
    }

    /// Begins to read `text`, and returns its first token.
    pub(crate) fn start(&mut self, text: &'a str) -> Result<Token<'a>> {
        self.text = text;
        self.at = 0;
        self.open.clear();
        self.state = State::Later;
        if self.peek_token()?.is_none() { Ok(Token::End) } else { self.value() }
    }

    /// Returns how many objects and arrays are open.
    pub(crate) fn depth(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn token(&mut self) -> Result<Token<'a>> {
        let state = std::mem::replace(&mut self.state, State::Later);
        let Some(&close) = self.open.last() else { return Ok(Token::End) };
        if state == State::Abandoned {
            return Ok(Token::End);
        }
        if state == State::Value {
            let value = self.value();
            if value.is_err() && self.at < self.text.len() {
                self.state = State::Abandoned;
            }
            return value;
        }
        if self.peek_token()?.ok_or(TRUNCATED)? == close {
            self.at += 1;
            self.open.pop();
            return Ok(if close == b'}' { Token::EndObject } else { Token::EndArray });
        }
        if state == State::Later {
            self.expect(b',', "a comma or a closing bracket is missing")?;
        }
        if close == b']' {
            return self.value();
        }
        let key = self.name()?;
        self.expect(b':', "a colon is missing")?;
        self.state = State::Value;
        Ok(Token::Key(key))
    }

    /// Returns the next key of the open object, and the first token of its value.
    #[inline]
    pub(crate) fn member(&mut self) -> Result<Option<(Quoted<'a>, Token<'a>)>> {
        let Token::Key(key) = self.token()? else { return Ok(None) };
        Ok(Some((key, self.token()?)))
    }

    /// Returns the first token of the next element of the open array.
    pub(crate) fn element(&mut self) -> Result<Option<Token<'a>>> {
        Ok(Some(self.token()?).filter(|token| !matches!(token, Token::EndArray | Token::End)))
    }

    /// Skips the rest of the value whose first token was just read.
    #[inline]
    pub(crate) fn skip(&mut self, first: Token) -> Result<()> {
        if matches!(first, Token::StartObject | Token::StartArray) {
            self.close_to(self.depth() - 1)?;
        }
        Ok(())
    }

    /// Like [`Self::skip`], and returns the value as it was written.
    pub(crate) fn source(&mut self, first: Token) -> Result<&'a str> {
        let start = self.value_start;
        self.skip(first)?;
        self.text.get(start..self.at).ok_or(NO_VALUE)
    }

    /// Skips tokens until only `depth` objects and arrays are open. Returns false if the tokens end
    /// before that.
    pub(crate) fn close_to(&mut self, depth: usize) -> Result<bool> {
        while self.depth() > depth {
            if matches!(self.token()?, Token::End) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat_while(&mut self, test: impl Fn(u8) -> bool) -> usize {
        let rest = self.rest();
        let length = rest.iter().position(|byte| !test(*byte)).unwrap_or(rest.len());
        self.at += length;
        length
    }

    fn since(&self, start: usize) -> Result<&'a str> {
        self.text.get(start..self.at).ok_or(NO_VALUE)
    }

    /// Skips white space and comments, and returns the byte after them.
    #[inline]
    fn peek_token(&mut self) -> Result<Option<u8>> {
        loop {
            match self.peek() {
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                Some(b'/') if self.syntax.comments => self.comment()?,
                other => return Ok(other),
            }
        }
    }

    fn comment(&mut self) -> Result<()> {
        if let Some(inside) = self.rest().strip_prefix(b"/*") {
            self.at += inside.windows(2).position(|pair| pair == b"*/").ok_or(TRUNCATED)? + 4;
        } else if self.rest().starts_with(b"//") {
            self.eat_while(|byte| byte != b'\n' && byte != b'\r');
        } else {
            return Err(NO_VALUE);
        }
        Ok(())
    }

    #[inline]
    fn expect(&mut self, wanted: u8, problem: &'static str) -> Result<()> {
        let found = self.peek_token()?.ok_or(TRUNCATED)?;
        self.at += 1;
        if found == wanted { Ok(()) } else { Err(Malformed(problem)) }
    }

    fn is_quote(&self, byte: u8) -> bool {
        byte == b'"' || (byte == b'\'' && self.syntax.single_quotes)
    }

    #[inline]
    fn name(&mut self) -> Result<Quoted<'a>> {
        let first = self.peek_token()?.ok_or(TRUNCATED)?;
        if self.is_quote(first) {
            return self.string(first);
        }
        let start = self.at;
        let is_part = |byte| is_word(byte) || b"@#*+-".contains(&byte);
        if self.syntax.unquoted_keys && self.eat_while(is_part) > 0 {
            return Ok(Quoted { raw: self.since(start)?, has_escapes: false });
        }
        self.at += 1;
        Err(Malformed("a key in quotes is missing"))
    }

    fn value(&mut self) -> Result<Token<'a>> {
        let first = self.peek_token()?.ok_or(TRUNCATED)?;
        self.value_start = self.at;
        match first {
            b'{' => self.enter(b'}').map(|()| Token::StartObject),
            b'[' => self.enter(b']').map(|()| Token::StartArray),
            b'0'..=b'9' => self.number(),
            b'-' if self.rest().get(1).is_some_and(u8::is_ascii_digit) => self.number(),
            _ if self.is_quote(first) => self.string(first).map(Token::String),
            _ => self.word(),
        }
    }

    fn enter(&mut self, close: u8) -> Result<()> {
        if self.depth() == MAX_DEPTH {
            return Err(self.give_up("it is nested more than 1000 levels deep"));
        }
        self.at += 1;
        self.open.push(close);
        self.state = State::First;
        Ok(())
    }

    /// Makes all further reading fail.
    fn give_up(&mut self, problem: &'static str) -> Malformed {
        self.at = self.text.len();
        Malformed(problem)
    }

    fn word(&mut self) -> Result<Token<'a>> {
        let start = self.at;
        self.at += 1;
        self.eat_while(is_word);
        Ok(match self.since(start)? {
            "true" => Token::Boolean(true),
            "false" => Token::Boolean(false),
            "null" => Token::Null,
            word @ ("NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF")
                if self.syntax.non_numbers =>
            {
                Token::Float(word)
            }
            _ => return Err(NO_VALUE),
        })
    }

    #[inline]
    fn digits(&mut self) -> Result<usize> {
        Some(self.eat_while(|byte| byte.is_ascii_digit()))
            .filter(|count| *count > 0)
            .ok_or(NO_VALUE)
    }

    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let is_there = self.peek().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(is_there);
        is_there
    }

    fn number(&mut self) -> Result<Token<'a>> {
        let start = self.at;
        self.eat(b"-");
        let starts_with_zero = self.peek() == Some(b'0');
        if self.digits()? > 1 && starts_with_zero && !self.syntax.leading_zeros {
            return Err(Malformed("a number has a leading zero"));
        }
        let whole_end = self.at;
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        if self.at - start > MAX_NUMBER_LENGTH {
            return Err(Malformed("a number has more than 1000 characters"));
        }
        if self.open.is_empty() && self.peek().is_some_and(|byte| !byte.is_ascii_whitespace()) {
            return Err(NO_VALUE);
        }
        let text = self.since(start)?;
        Ok(if self.at == whole_end { Token::Integer(text) } else { Token::Float(text) })
    }

    #[inline]
    fn string(&mut self, quote: u8) -> Result<Quoted<'a>> {
        self.at += 1;
        let start = self.at;
        let mut has_escapes = false;
        loop {
            self.at = end_of_plain_text(self.text.as_bytes(), self.at, quote);
            match self.peek().ok_or(TRUNCATED)? {
                b'\\' => {
                    has_escapes = true;
                    self.escape()?;
                }
                byte if byte == quote => break,
                _ if self.syntax.control_characters => self.at += 1,
                _ => return Err(self.give_up("a string has a control character")),
            }
        }
        let raw = self.since(start)?;
        self.at += 1;
        Ok(Quoted { raw, has_escapes })
    }

    fn escape(&mut self) -> Result<()> {
        let is_valid = match self.rest() {
            [_, b'u', digits @ ..] => {
                digits.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
            }
            [_, next, ..] => {
                b"\\/bfnrt".contains(next) || self.is_quote(*next) || self.syntax.any_escape
            }
            _ => false,
        };
        self.at += 2;
        if is_valid { Ok(()) } else { Err(self.give_up("a string has an unknown escape")) }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}
