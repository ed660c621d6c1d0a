//! Splits text into statements without parsing them, so that the statements before a syntax error
//! can still run.

use crate::lexer::{TokenKind, token_at};

/// Text with any number of statements, separated by semicolons.
#[derive(Debug, Clone)]
pub struct Script<'a> {
    statements: Vec<ScriptStatement<'a>>,
    is_complete: bool,
    text: &'a str,
}

/// One statement of a [`Script`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScriptStatement<'a> {
    /// The statement's text, without leading comments or the closing semicolon.
    pub sql: &'a str,
    /// The line on which the statement starts, counted from 1.
    pub line: usize,
    /// The byte offset at which the statement starts.
    pub offset: usize,
    /// Whether this is a shell command, which starts with `.` or `\`, rather than SQL.
    pub is_command: bool,
}

impl<'a> Script<'a> {
    /// Returns whether the script may contain credentials, and so must be kept out of logs and the
    /// shell history.
    pub fn may_hold_credentials(&self) -> bool {
        delta_error::secrets::may_hold_credentials(self.text)
    }

    /// Splits `text` at semicolons, ignoring those inside quotes and comments.
    pub fn new(text: &'a str) -> Self {
        let mut statements = Vec::<ScriptStatement>::new();
        let mut start = None;
        let mut at = 0;
        let mut add = |offset: usize, end: usize| {
            let (from, line) = statements.last().map_or((0, 1), |last| (last.offset, last.line));
            let sql = text[offset..end].trim_end();
            let line = line + text[from..offset].matches('\n').count();
            statements.push(ScriptStatement {
                sql,
                line,
                offset,
                is_command: sql.starts_with(['.', '\\']),
            });
        };
        while let Some(token) = token_at(text, at) {
            at = token.range.end;
            match token.text {
                ";" => {
                    if let Some(start) = start.take() {
                        add(start, token.range.start);
                    }
                }
                "." | "\\" if start.is_none() => {
                    at = text[at..].find('\n').map_or(text.len(), |length| at + length);
                    add(token.range.start, at);
                }
                // Skip closed comments. An unclosed comment stays, for the parser to report.
                _ if token.kind == TokenKind::Comment && !token.is_open => {}
                _ => start = start.or(Some(token.range.start)),
            }
        }
        if let Some(start) = start {
            add(start, text.len());
        }
        Self { statements, is_complete: start.is_none(), text }
    }

    /// Returns the statements in order. The last statement needs no semicolon.
    pub fn statements(&self) -> &[ScriptStatement<'a>] {
        &self.statements
    }

    /// Returns whether no SQL statement still lacks its semicolon, so that a shell need not wait
    /// for more input.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_only_at_real_semicolons() {
        let script =
            Script::new("-- a;\nSELECT ';\\';', `;` /* ; /* ; */ ; */;;\n\n SELECT r'\\'; é\n");
        let found: Vec<_> =
            script.statements().iter().map(|statement| (statement.line, statement.sql)).collect();
        assert_eq!(
            found,
            [(2, "SELECT ';\\';', `;` /* ; /* ; */ ; */"), (4, "SELECT r'\\'"), (4, "é")]
        );
        assert!(!script.is_complete());
    }

    #[test]
    fn waits_for_open_quotes_and_comments() {
        for (text, is_complete) in [
            ("", true),
            (".read it's.sql", true),
            ("x\n.y", false),
            ("x; -- y", true),
            ("';", false),
            ("x; /* ;", false),
            ("'\\", false),
        ] {
            assert_eq!(Script::new(text).is_complete(), is_complete, "{text}");
        }
    }
}
