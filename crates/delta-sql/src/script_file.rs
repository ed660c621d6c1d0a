//! Reads and decodes scripts from files and standard input.

use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

use crate::failure::Failure;

/// The text of a script, and where it came from.
pub(crate) struct ScriptFile {
    pub text: String,
    /// The name to show in errors. `None` for text from the shell's prompt or from `-c`.
    pub name: Option<String>,
}

impl ScriptFile {
    pub(crate) fn typed(text: &str) -> Self {
        Self { text: text.to_owned(), name: None }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        Self::decode(std::fs::read(path), path.display().to_string())
    }

    pub(crate) fn standard_input() -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let read = std::io::stdin().read_to_end(&mut bytes);
        Self::decode(read.map(|_| bytes), "standard input".to_owned())
    }

    fn decode(bytes: std::io::Result<Vec<u8>>, name: String) -> Result<Self, Failure> {
        let bytes =
            bytes.map_err(|error| Failure::Usage(format!("cannot read {name}: {error}")))?;
        // `decode` switches to UTF-16 if the bytes start with its byte-order mark.
        let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
        if is_malformed {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            return Err(Failure::Usage(format!(
                "{name}, line {line}: it is not {} text. Save it as UTF-8",
                encoding.name()
            )));
        }
        // Convert line endings that are bare carriage returns, since a `--` comment ends only at a
        // line feed.
        let text = if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") };
        Ok(Self { text, name: Some(name) })
    }
}
