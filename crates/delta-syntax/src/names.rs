//! Table names, file formats, and quoting of identifiers and strings.

use std::fmt;

use delta_error::{Error, ErrorClass, Result};
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS};

/// A reference to a table, by catalog name or by path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TableName {
    /// A table or view in the catalog: `t` or `schema.t`.
    Named {
        /// The schema, if the name is qualified.
        schema: Option<String>,
        /// The unqualified name, in the case in which it was written.
        name: String,
    },
    /// A table or files at a path: `'path'` or ``delta.`path` ``.
    Path {
        /// The format given before the path, or `None` for a bare `'path'`.
        format: Option<FileFormat>,
        /// The local path or URL.
        path: String,
    },
}

/// The format of the data at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FileFormat {
    /// A Delta table.
    Delta,
    /// Parquet files.
    Parquet,
    /// Delimited text files, such as CSV or TSV.
    Csv,
    /// JSON files.
    Json,
}

const FORMATS: [(&str, FileFormat); 4] = [
    ("delta", FileFormat::Delta),
    ("parquet", FileFormat::Parquet),
    ("csv", FileFormat::Csv),
    ("json", FileFormat::Json),
];

impl FileFormat {
    /// Parses the name of a file format other than Delta, such as `csv` or `jsonl`, ignoring case.
    ///
    /// # Errors
    /// If `name` does not denote CSV, JSON or Parquet.
    pub fn of_plain_files(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "csv" | "tsv" => Ok(Self::Csv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            _ => Err(Error::unsupported(format!("the file format `{name}`"))
                .with_advice("There are CSV, JSON and PARQUET")),
        }
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delta => "Delta",
            Self::Parquet => "Parquet",
            Self::Csv => "CSV",
            Self::Json => "JSON",
        })
    }
}

impl TableName {
    /// Converts a name that sqlparser has parsed.
    ///
    /// # Errors
    /// If the name has more than two parts, not counting a leading `spark_catalog`, or a part is
    /// not an identifier.
    pub fn new(name: &ObjectName) -> Result<Self> {
        let parts: Option<Vec<&Ident>> = name.0.iter().map(|part| part.as_ident()).collect();
        let format = |ident: &Ident| {
            FORMATS
                .iter()
                .find(|(name, _)| ident.value.eq_ignore_ascii_case(name))
                .map(|(_, format)| *format)
        };
        match parts.as_deref().unwrap_or_default() {
            [path] if path.quote_style == Some('\'') => {
                Ok(Self::Path { format: None, path: path.value.clone() })
            }
            [name] => Ok(Self::Named { schema: None, name: name.value.clone() }),
            [first, path] if path.quote_style.is_some() && format(first).is_some() => {
                Ok(Self::Path { format: format(first), path: path.value.clone() })
            }
            [schema, name] => {
                Ok(Self::Named { schema: Some(schema.value.clone()), name: name.value.clone() })
            }
            [catalog, schema, name] if catalog.value.eq_ignore_ascii_case("spark_catalog") => {
                Ok(Self::Named { schema: Some(schema.value.clone()), name: name.value.clone() })
            }
            _ => Err(Error::new(
                ErrorClass::InvalidIdentifier,
                format!(
                    "`{name}` is not a table's name. Write t, schema.t, delta.`path` or 'path'"
                ),
            )
            .about(name)),
        }
    }

    /// Returns `schema.name` in lower case, or `None` for a path.
    pub fn key(&self, default_schema: &str) -> Option<String> {
        let Self::Named { schema, name } = self else { return None };
        Some(format!("{}.{name}", schema.as_deref().unwrap_or(default_schema)).to_lowercase())
    }

    /// Returns the qualifier that the table's columns have when the query gives no alias.
    pub fn default_alias(&self) -> &str {
        match self {
            Self::Named { name, .. } => name,
            Self::Path { path, .. } => path,
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { schema: Some(schema), name } => {
                write!(f, "{}.{}", quote_name(schema), quote_name(name))
            }
            Self::Named { schema: None, name } => f.write_str(&quote_name(name)),
            Self::Path { format, path } => {
                match FORMATS.iter().find(|(_, known)| Some(*known) == *format) {
                    Some((format, _)) => write!(f, "{format}.`{}`", path.replace('`', "``")),
                    None => f.write_str(&quote_text(path)),
                }
            }
        }
    }
}

/// Formats `name` as a SQL identifier, adding backticks if needed.
pub fn quote_name(name: &str) -> String {
    let keyword = ALL_KEYWORDS
        .binary_search(&name.to_uppercase().as_str())
        .map(|index| ALL_KEYWORDS_INDEX[index]);
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && !keyword.is_ok_and(|keyword| RESERVED_FOR_COLUMN_ALIAS.contains(&keyword));
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// Formats `text` as a single-quoted SQL string literal.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
