//! Formats rows as CSV or TSV. The CSV crates are not used because they cannot write NULL and the
//! empty string differently.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use delta_error::Result;

use super::to_text;

/// Writes lines of separated values. NULL is an empty field, and the empty string is `""`.
#[derive(Debug, Clone)]
pub struct Delimited {
    separator: char,
    /// Characters that make a value need quotes, besides the separator, quotes and line breaks.
    specials: &'static [char],
}

impl Delimited {
    /// Creates a writer that puts `separator` between values.
    pub fn new(separator: char) -> Self {
        Self { separator, specials: &[] }
    }

    /// Also quotes values that contain any other common separator, so that a reader can detect
    /// which separator the file uses.
    pub fn quoting_all_separators(self) -> Self {
        Self { specials: &[',', ';', '\t', '|'], ..self }
    }

    /// Returns the header line, which holds the column names.
    pub fn header(&self, schema: &Schema) -> String {
        let mut text = String::new();
        self.line(schema.fields().iter().map(|field| Some(field.name().as_str())), &mut text);
        text
    }

    /// Formats a batch as one line for each row.
    ///
    /// # Errors
    ///
    /// Fails if a value cannot be formatted as text.
    pub fn rows(&self, batch: &RecordBatch) -> Result<String> {
        let columns = batch.columns().iter().zip(batch.schema_ref().fields());
        let columns =
            columns.map(|(values, field)| to_text(values, field)).collect::<Result<Vec<_>>>()?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            self.line(
                columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))),
                &mut text,
            );
        }
        Ok(text)
    }

    /// Appends one line to `out`, quoting the fields where needed. `None` stands for NULL.
    pub fn line<'a>(&self, fields: impl Iterator<Item = Option<&'a str>>, out: &mut String) {
        for (index, field) in fields.enumerate() {
            out.extend((index > 0).then_some(self.separator));
            match field {
                Some(text)
                    if text.is_empty()
                        || text.contains(self.specials)
                        || text.contains([self.separator, '"', '\n', '\r']) =>
                {
                    out.extend(["\"", &text.replace('"', "\"\""), "\""]);
                }
                Some(text) => out.push_str(text),
                None => {}
            }
        }
        out.push('\n');
    }
}
