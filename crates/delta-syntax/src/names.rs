//! Table names, file formats, and quoting of identifiers and strings.

use std::fmt;

use delta_error::{Error, Result};

/// A reference to a table, by catalog name or by path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TableName {
    /// A table or view in a catalog: `t`, `schema.t` or `catalog.schema.t`.
    Named {
        /// The catalog, if the name has three parts.
        catalog: Option<String>,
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

/// A reference to a schema: `schema` or `catalog.schema`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaName {
    /// The catalog, if the name is qualified.
    pub catalog: Option<String>,
    /// The unqualified name, in the case in which it was written.
    pub name: String,
}

impl From<String> for SchemaName {
    fn from(name: String) -> Self {
        Self { catalog: None, name }
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.catalog.iter().try_for_each(|catalog| write!(f, "{catalog}."))?;
        f.write_str(&self.name)
    }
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
    /// Returns the format that `prefix` stands for before a path, as in ``delta.`path` ``.
    pub(crate) fn of_prefix(prefix: &str) -> Option<Self> {
        let found = FORMATS.iter().find(|(name, _)| prefix.eq_ignore_ascii_case(name));
        found.map(|(_, format)| *format)
    }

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
    /// Returns the reference to `name` without any qualifier.
    pub fn bare(name: impl Into<String>) -> Self {
        Self::Named { catalog: None, schema: None, name: name.into() }
    }

    /// Returns `schema.name` in lower case, or `None` for a path. A catalog other than the warehouse
    /// itself comes first.
    pub fn key(&self, default_schema: &str) -> Option<String> {
        let Self::Named { catalog, schema, name } = self else { return None };
        let catalog = catalog.as_deref().filter(|own| !own.eq_ignore_ascii_case("spark_catalog"));
        let parts = catalog.into_iter().chain([schema.as_deref().unwrap_or(default_schema), name]);
        Some(parts.collect::<Vec<_>>().join(".").to_lowercase())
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
            Self::Named { catalog, schema, name } => {
                catalog
                    .iter()
                    .chain(schema)
                    .try_for_each(|part| write!(f, "{}.", quote_name(part)))?;
                f.write_str(&quote_name(name))
            }
            Self::Path { format, path } => {
                match FORMATS.iter().find(|(_, known)| Some(*known) == *format) {
                    Some((format, _)) => write!(f, "{format}.`{}`", path.replace('`', "``")),
                    None => f.write_str(&quote_text(path)),
                }
            }
        }
    }
}

/// The words that, in some place where a name can stand, are read as a keyword.
const QUOTED_WORDS: &str = "ALL ANALYZE ANTI CASE CLUSTER CROSS DISTINCT DISTRIBUTE END EXCEPT \
    EXCLUDE EXPLAIN FALSE FETCH FROM FULL GROUP HAVING INNER INTERSECT INTO JOIN LATERAL LEFT LIMIT \
    MINUS NATURAL NOT NULL OFFSET ON ORDER QUALIFY RETURNING RIGHT SELECT SEMI SORT STREAM TABLE TOP \
    TRUE UNION USING VALUES VIEW WHERE WITH";

/// Formats `name` as a SQL identifier, adding backticks if needed.
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && !QUOTED_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(name));
    if is_plain { name.to_owned() } else { in_backticks(name) }
}

pub(crate) fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Formats `text` as a single-quoted SQL string literal.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
