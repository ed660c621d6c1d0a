//! The values of one batch that do not fit: an error, or the content of the rescued column.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use delta_spark::name_of;
use serde_json::{Map, Value};

use crate::listing::InputFile;

const MAX_QUOTE: usize = 60;

pub(crate) struct Rejects {
    /// By row, if they are to be kept.
    kept: Option<BTreeMap<usize, Map<String, Value>>>,
    first: Option<(usize, String)>,
}

/// A value in quotes, cut if it is long.
pub(crate) fn quoted(value: &str) -> String {
    let end = value.floor_char_boundary(MAX_QUOTE);
    format!("'{}{}'", &value[..end], if end < value.len() { "…" } else { "" })
}

impl Rejects {
    pub(crate) fn new(are_kept: bool) -> Self {
        Self { kept: are_kept.then(BTreeMap::new), first: None }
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
        match &mut self.kept {
            Some(kept) => {
                let (values, mut key) = (kept.entry(row).or_default(), column.to_owned());
                // The elements of an array share their path.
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

    /// A value that has no column. Without a rescued column, the user has chosen to leave it.
    pub(crate) fn add_unwanted(&mut self, row: usize, column: &str, value: &str) {
        if self.are_kept() {
            self.add(row, column, value, String::new);
        }
    }

    pub(crate) fn add_misfit(&mut self, row: usize, column: &str, value: &str, to: &DataType) {
        self.add(row, column, value, || {
            let spelling = match to {
                _ if to.is_temporal() => " give its `dateFormat` or its type in `schemaHints`,",
                DataType::Binary => " give its `binaryFormat`,",
                _ => "",
            };
            let (value, to) = (quoted(value), name_of(to));
            format!("the column `{column}` has {value}, which is no {to}. Correct it,{spelling} or keep such values with `rescuedDataColumn`")
        });
    }

    /// The rescued column if there is one, or the first bad row with its problem.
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
