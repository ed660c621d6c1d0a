//! Splits text into statements without parsing them, so that the statements before a syntax error
//! can still run.

use std::borrow::Cow;
use std::ops::Range;

use crate::lexer::{TokenKind, token_at};
use crate::notebook;

/// Text with any number of statements, separated by semicolons. It may also be a notebook as
/// Databricks exports it, in which the end of a cell ends a statement too.
#[derive(Debug, Clone)]
pub struct Script<'a> {
    /// The line number and the byte range of each statement.
    statements: Vec<(usize, Range<usize>)>,
    is_complete: bool,
    text: Cow<'a, str>,
}

/// One statement of a [`Script`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScriptStatement<'a> {
    /// The statement's text, without leading comments or the closing semicolon.
    pub sql: &'a str,
    /// The line on which the statement starts, counted from 1.
    pub line: usize,
    /// The byte offset in [`Script::text`] at which the statement starts.
    pub offset: usize,
    /// Whether this is a shell command, which starts with `.` or `\`, rather than SQL.
    pub is_command: bool,
}

impl<'a> Script<'a> {
    /// Returns whether the script may contain credentials, and so must be kept out of logs and the
    /// shell history.
    pub fn may_hold_credentials(&self) -> bool {
        delta_error::secrets::may_hold_credentials(&self.text)
    }

    /// Splits `text` at semicolons, ignoring those inside quotes and comments.
    pub fn new(text: &'a str) -> Self {
        let text = notebook::as_script(text);
        let mut statements = Vec::<(usize, Range<usize>)>::new();
        let mut start = None;
        let mut at = 0;
        let mut add = |offset: usize, end: usize| {
            let (line, from) = statements.last().map_or((1, 0), |(line, last)| (*line, last.start));
            let line = line + text[from..offset].matches('\n').count();
            statements.push((line, offset..offset + text[offset..end].trim_end().len()));
        };
        while let Some(token) = token_at(&text, at) {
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
    pub fn statements(&self) -> Vec<ScriptStatement<'_>> {
        let statements = self.statements.iter().map(|(line, range)| {
            let sql = &self.text[range.clone()];
            ScriptStatement {
                sql,
                line: *line,
                offset: range.start,
                is_command: sql.starts_with(['.', '\\']),
            }
        });
        statements.collect()
    }

    /// Returns the text that the statements are parts of. It differs from the given text only for a
    /// notebook, whose lines lose their markup and keep their numbers.
    pub fn text(&self) -> &str {
        &self.text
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
    fn a_notebook_is_split_into_its_cells() {
        let cells = [
            "SELECT 1",
            "-- MAGIC %md\n-- MAGIC %python isn't run; here",
            "-- DBTITLE 1,Two\n-- MAGIC %sql\n-- MAGIC SELECT 'a\n-- MAGIC b';\n-- MAGIC\n-- MAGIC SELECT 3",
            "-- MAGIC %scala\n-- MAGIC val x = 'y",
            "SELECT '\n-- COMMAND ----------\n'",
        ];
        let text = cells.join("\n-- COMMAND ----------\r\n");
        let script = Script::new(&text);
        let found: Vec<_> =
            script.statements().iter().map(|statement| (statement.line, statement.sql)).collect();
        assert_eq!(
            found,
            [(1, cells[0]), (8, "SELECT 'a\nb'"), (11, "SELECT 3"), (13, "%scala"), (16, cells[4])]
        );
        for error in [crate::parse("%scala").err(), crate::pipeline::parse("%scala").err()] {
            assert!(error.unwrap().to_string().starts_with("a notebook's %scala cell is not"));
        }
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
