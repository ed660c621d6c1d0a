//! A cursor over a statement's tokens, which extracts the SQL fragments that the engine parses
//! later.

use delta_error::{Error, Result, suggestion};

use crate::lexer::{Token, TokenKind, code};

pub(super) struct Cursor<'a> {
    text: &'a str,
    pub tokens: Vec<Token<'a>>,
    pub at: usize,
}

pub(super) fn is_name(token: &Token) -> bool {
    let is_word = matches!(token.kind, TokenKind::Name | TokenKind::Keyword);
    (is_word || token.text.starts_with(['`', '"'])) && !token.is_open
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, tokens: code(text), at: 0 }
    }

    pub(super) fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.at)
    }

    /// Returns whether the next tokens match the space-separated `words`, ignoring case.
    pub(super) fn is_at(&self, words: &str) -> bool {
        self.matching(words) == words.split(' ').count()
    }

    /// Returns how many of the space-separated `words` the next tokens match.
    fn matching(&self, words: &str) -> usize {
        let pairs = words.split(' ').zip(&self.tokens[self.at..]);
        pairs.take_while(|(word, token)| token.text.eq_ignore_ascii_case(word)).count()
    }

    pub(super) fn accept(&mut self, words: &str) -> bool {
        let is_next = self.is_at(words);
        self.at += if is_next { words.split(' ').count() } else { 0 };
        is_next
    }

    pub(super) fn accept_any<'w>(&mut self, choices: &[&'w str]) -> Option<&'w str> {
        choices.iter().copied().find(|words| self.accept(words))
    }

    /// Returns a syntax error saying that one of `choices` was expected at the cursor. It quotes
    /// the first token that fits none of them.
    pub(super) fn expected(&self, choices: &[&str]) -> Error {
        let wanted = choices.join(" or ");
        let matched = choices.iter().map(|words| self.matching(words)).max().unwrap_or(0);
        Error::syntax(match self.tokens.get(self.at + matched) {
            Some(found) => {
                let words = choices
                    .iter()
                    .flat_map(|words| words.split(' '))
                    .filter(|word| !word.eq_ignore_ascii_case(found.text));
                format!(
                    "expected {wanted}, but found `{}`{}",
                    found.text,
                    suggestion(found.text, words)
                )
            }
            None => format!("expected {wanted}, but the statement ends"),
        })
    }

    pub(super) fn expect_any<'w>(&mut self, choices: &[&'w str]) -> Result<&'w str> {
        self.accept_any(choices).ok_or_else(|| self.expected(choices))
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        self.expect_any(&[words]).map(drop)
    }

    pub(super) fn expect_end(&self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected(&["the end of the statement"])))
    }

    pub(super) fn name(&mut self) -> Result<String> {
        let name = self
            .peek()
            .filter(|token| is_name(token))
            .map(Token::unquoted)
            .ok_or_else(|| self.expected(&["a name"]))?;
        self.at += 1;
        Ok(name)
    }

    /// Parses a dotted name like `a.b.c` into its parts.
    pub(super) fn path(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.accept(".") {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    /// Parses a comma-separated list of names, optionally in parentheses.
    pub(super) fn names(&mut self) -> Result<Vec<String>> {
        let has_brackets = self.accept("(");
        let mut names = vec![self.name()?];
        while self.accept(",") {
            names.push(self.name()?);
        }
        if has_brackets { self.expect(")").map(|()| names) } else { Ok(names) }
    }

    /// Returns the source text from the token at index `start` up to the cursor.
    pub(super) fn since(&self, start: usize) -> &'a str {
        let taken = &self.tokens[start..self.at];
        taken
            .first()
            .zip(taken.last())
            .map_or("", |(first, last)| &self.text[first.range.start..last.range.end])
    }

    /// Consumes and returns the text before the first of: one of `ends` outside parentheses, an
    /// unmatched `)`, or the end of the input.
    pub(super) fn until(&mut self, ends: &[&str]) -> &'a str {
        let start = self.at;
        let mut depth = 0_usize;
        while let Some(token) =
            self.peek().filter(|_| depth > 0 || !ends.iter().any(|end| self.is_at(end)))
        {
            match (token.text, depth) {
                (")", 0) => break,
                (")", _) => depth -= 1,
                ("(", _) => depth += 1,
                _ => {}
            }
            self.at += 1;
        }
        self.since(start)
    }

    /// Like [`Self::until`], but fails with "expected `what`" if the text is empty.
    pub(super) fn part(&mut self, what: &str, ends: &[&str]) -> Result<&'a str> {
        Some(self.until(ends)).filter(|text| !text.is_empty()).ok_or_else(|| self.expected(&[what]))
    }

    /// Consumes `( .. )` and returns the text between the parentheses.
    pub(super) fn bracketed(&mut self) -> Result<&'a str> {
        self.expect("(")?;
        let inside = self.until(&[]);
        self.expect(")").map(|()| inside)
    }

    /// Parses the remaining input as `key = value, ..`. Values keep their quotes, and a key without
    /// a value gets `true`.
    pub(super) fn pairs(&mut self) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        while let Some(first) = self.peek().cloned() {
            let key = if first.kind == TokenKind::Text {
                self.at += 1;
                first.unquoted()
            } else {
                self.path()?.join(".")
            };
            let _ = self.accept("= >") || self.accept("=");
            let value =
                Some(self.until(&[","])).filter(|value| !value.is_empty()).unwrap_or("true");
            pairs.push((key, value.to_owned()));
            if !self.accept(",") {
                self.expect_end()?;
            }
        }
        Ok(pairs)
    }
}
