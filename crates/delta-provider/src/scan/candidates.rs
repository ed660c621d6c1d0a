//! The rows of one batch that have passed the filters so far. A column is decoded when a filter
//! first needs it, and only for the rows that are left by then.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use delta_parquet::{Decoded, Selection};

use super::table_column::TableColumn;
use crate::error::Result;

pub(super) struct Candidates<'a> {
    columns: &'a mut [TableColumn],
    rows: Selection,
    /// For each filter that has dropped rows, the positions of those that it kept.
    steps: Vec<Vec<u32>>,
    /// The columns that are decoded, each with the number of `steps` that it reflects.
    decoded: Vec<Option<(Decoded, usize)>>,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(columns: &'a mut [TableColumn], rows: Selection) -> Self {
        Self { decoded: columns.iter().map(|_| None).collect(), columns, rows, steps: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Keeps the rows at these ascending positions.
    pub(super) fn retain(&mut self, positions: Vec<u32>) {
        if positions.len() < self.len() {
            self.rows = self.rows.at(&positions);
            self.steps.push(positions);
        }
    }

    /// Returns a column's dictionary keys, if it has them for these rows, and its reader.
    pub(super) fn keys(&mut self, column: usize) -> Result<Option<(&[u32], &TableColumn)>> {
        let decoded = self.take_decoded(column)?;
        Ok(match self.decoded[column].insert((decoded, self.steps.len())) {
            (Decoded::Keys(keys), _) => Some((keys, &self.columns[column])),
            (Decoded::Values(_), _) => None,
        })
    }

    pub(super) fn values(&mut self, column: usize) -> Result<ArrayRef> {
        let decoded = self.take_decoded(column)?;
        match self.decoded[column].insert((decoded, self.steps.len())) {
            (Decoded::Keys(keys), _) => self.columns[column].look_up(keys.clone()),
            (Decoded::Values(values), _) => Ok(Arc::clone(values)),
        }
    }

    /// Returns the rows, and their values in `columns`.
    pub(super) fn finish(mut self, columns: &[usize]) -> Result<(Selection, Vec<ArrayRef>)> {
        let values = columns.iter().map(|&column| match self.take_decoded(column)? {
            Decoded::Keys(keys) => self.columns[column].look_up(keys),
            Decoded::Values(values) => Ok(values),
        });
        let values = values.collect::<Result<_>>()?;
        Ok((self.rows, values))
    }

    /// Takes a column out of `decoded`, for the rows that are left.
    fn take_decoded(&mut self, column: usize) -> Result<Decoded> {
        let Some((decoded, steps)) = self.decoded[column].take() else {
            return self.columns[column].decode(&self.rows);
        };
        let Some((last, earlier)) = self.steps[steps..].split_last() else { return Ok(decoded) };
        let gather = |from: &[u32], positions: &[u32]| -> Vec<u32> {
            positions.iter().map(|position| from[*position as usize]).collect()
        };
        let positions = earlier.iter().rev().fold(last.clone(), |kept, step| gather(step, &kept));
        Ok(match decoded {
            Decoded::Keys(keys) => Decoded::Keys(gather(&keys, &positions)),
            Decoded::Values(values) => {
                let kept = take(&values, &UInt32Array::from(positions), None)?;
                // A few strings must not keep the bytes of all the others alive.
                Decoded::Values(match kept.as_string_view_opt() {
                    Some(texts) if 2 * kept.len() < values.len() => Arc::new(texts.gc()),
                    _ => kept,
                })
            }
        })
    }
}
