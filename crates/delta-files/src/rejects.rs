//! Collects the values of a batch that do not fit the schema, to report an error or to fill the
//! rescued data column.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use delta_spark::name_of;
use serde_json::{Map, Value};

use crate::listing::InputFile;

const MAX_QUOTE: usize = 60;

pub(crate) struct Rejects {
    /// The rejected values by row and column, or `None` if a rejected value is an error.
    kept: Option<BTreeMap<usize, Map<String, Value>>>,
    /// The earliest row with a rejected value, and its error message. Only set if `kept` is `None`.
    first: Option<(usize, String)>,
    /// The rows that DROPMALFORMED leaves out.
    pub malformed: BTreeSet<usize>,
}

/// Quotes a value for a message, truncating it if it is long.
pub(crate) fn quoted(value: &str) -> String {
    let end = value.floor_char_boundary(MAX_QUOTE);
    format!("'{}{}'", &value[..end], if end < value.len() { "…" } else { "" })
}

impl Rejects {
    pub(crate) fn new(are_kept: bool) -> Self {
        Self { kept: are_kept.then(BTreeMap::new), first: None, malformed: BTreeSet::new() }
    }

    pub(crate) fn are_kept(&self) -> bool {
        self.kept.is_some()
    }

    pub(crate) fn add(
        &mut self,
        row: usize,
        column: &str,
        value: &str,
        problem: impl FnOnce() -> String,
    ) {
        self.malformed.insert(row);
        self.keep(row, column, value, problem);
    }

    fn keep(&mut self, row: usize, column: &str, value: &str, problem: impl FnOnce() -> String) {
        match &mut self.kept {
            Some(kept) => {
                let values = kept.entry(row).or_default();
                let mut key = column.to_owned();
                // A row can have several rejected values under one name, such as the elements of an
                // array. Number the later ones: `name#2`, `name#3`.
                for number in 2.. {
                    if !values.contains_key(&key) {
                        break;
                    }
                    key = format!("{column}#{number}");
                }
                values.insert(key, value.into());
            }
            None if self.first.as_ref().is_none_or(|(first, _)| row < *first) => {
                self.first = Some((row, problem()))
            }
            None => {}
        }
    }

    /// Records a value that belongs to no column. This is never an error: without a rescued data
    /// column, the user has chosen to ignore such values.
    pub(crate) fn add_unwanted(&mut self, row: usize, column: &str, value: &str) {
        if self.are_kept() {
            self.keep(row, column, value, String::new);
        }
    }

    /// Records a value that cannot be converted to its column's type `to`.
    pub(crate) fn add_mismatch(&mut self, row: usize, column: &str, value: &str, to: &DataType) {
        self.add(row, column, value, || {
            let advice = match to {
                _ if to.is_temporal() => " give its `dateFormat` or its type in `schemaHints`,",
                DataType::Binary => " give its `binaryFormat`,",
                _ => "",
            };
            let value = quoted(value);
            let to = name_of(to);
            format!("the column `{column}` has {value}, which is no {to}. Correct it,{advice} or keep such values with `rescuedDataColumn`")
        });
    }

    /// Returns the rescued data column if rejected values are kept. Otherwise, fails with the index
    /// and message of the first row that has a rejected value, if there is such a row.
    pub(crate) fn finish(
        self,
        rows: usize,
        file: &InputFile,
    ) -> Result<Option<ArrayRef>, (usize, String)> {
        let Some(mut kept) = self.kept else { return self.first.map_or(Ok(None), Err) };
        let texts = (0..rows).map(|row| {
            let mut values = kept.remove(&row)?;
            values.entry("_file_path").or_insert(file.url().into());
            Some(Value::from(values).to_string())
        });
        Ok(Some(Arc::new(texts.collect::<StringViewArray>())))
    }
}
