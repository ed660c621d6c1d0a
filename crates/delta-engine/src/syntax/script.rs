//! Splits text into statements without parsing it, so that those before a mistake still run.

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
    /// The text, without the comments before it and the semicolon after it.
    pub sql: &'a str,
    /// The line on which it starts, counted from 1.
    pub line: usize,
}

impl<'a> Script<'a> {
    /// Whether a statement may hold credentials, so that the text belongs in no log or history.
    pub fn may_hold_credentials(&self) -> bool {
        crate::storage::may_hold_credentials(self.text)
    }

    /// Finds the statements. Semicolons inside of quotes and comments do not count.
    pub fn new(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let bytes = text.as_bytes();
        let (mut statements, mut start) = (Vec::new(), None);
        let (mut at, mut line) = (0, 1);
        while at < bytes.len() {
            let (length, is_code) = match &bytes[at..] {
                [b'-', b'-', ..] => (
                    bytes[at..].iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len() - at),
                    false,
                ),
                // A comment that never ends is left for the parser to report.
                [b'/', b'*', ..] => comment_length(&bytes[at..])
                    .map_or((bytes.len() - at, true), |length| (length, false)),
                [b'\'' | b'"' | b'`', ..] => {
                    (quoted_length(&bytes[at..], is_raw(&bytes[..at])), true)
                }
                [b';', ..] => {
                    statements.extend(start.take().map(|(from, line)| ScriptStatement {
                        sql: text[from..at].trim_end(),
                        line,
                    }));
                    (1, false)
                }
                _ => (1, !bytes[at].is_ascii_whitespace()),
            };
            if is_code {
                start.get_or_insert((at, line));
            }
            line += bytes[at..at + length].iter().filter(|&&byte| byte == b'\n').count();
            at += length;
        }
        statements.extend(
            start.map(|(from, line)| ScriptStatement { sql: text[from..].trim_end(), line }),
        );
        Self { statements, is_complete: start.is_none(), text }
    }

    /// The statements, in order. The last one needs no semicolon.
    pub fn statements(&self) -> &[ScriptStatement<'a>] {
        &self.statements
    }

    /// Whether every statement has its semicolon, so that a shell need not wait for more.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

/// Whether a quote after these bytes opens `r'..'`, in which a backslash is plain.
fn is_raw(before: &[u8]) -> bool {
    match before {
        [.., previous, b'r' | b'R'] => !previous.is_ascii_alphanumeric() && *previous != b'_',
        _ => false,
    }
}

fn quoted_length(bytes: &[u8], is_raw: bool) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        if byte == bytes[0] {
            return at + 1;
        }
        at += if byte == b'\\' && bytes[0] == b'\'' && !is_raw { 2 } else { 1 };
    }
    bytes.len()
}

fn comment_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match bytes.get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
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
        for (text, is_complete) in
            [("", true), ("x; -- y", true), ("';", false), ("x; /* ;", false), ("'\\", false)]
        {
            assert_eq!(Script::new(text).is_complete(), is_complete, "{text}");
        }
    }
}
