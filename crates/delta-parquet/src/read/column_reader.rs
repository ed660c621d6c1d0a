//! Decodes one top-level column of a row group, for rows that are chosen as the reading goes on.

use std::sync::Arc;

use arrow::array::ArrayRef;
use delta_storage::{FileLocation, Result};

use super::crate_column::CrateColumn;
use super::decoding;
use super::flat_column::{Decoded, FlatColumn};
use super::pages::invalid;
use super::selection::Selection;
use super::struct_column::StructColumn;

/// The reader of one column, from [`crate::ParquetFile::open_columns`]. Each read must be of at
/// least one row, and of rows that were wanted there and come after those of the previous read.
pub struct ColumnReader {
    location: Arc<FileLocation>,
    decoder: Decoder,
    /// The size of the fetched pages.
    fetched_bytes: usize,
}

pub(super) enum Decoder {
    Flat(Box<FlatColumn>),
    Struct(StructColumn),
    Crate(CrateColumn),
}

impl ColumnReader {
    pub(super) fn new(location: Arc<FileLocation>, decoder: Decoder, fetched_bytes: usize) -> Self {
        Self { location, decoder, fetched_bytes }
    }

    /// Returns the values of `rows`.
    ///
    /// # Errors
    ///
    /// Fails if a page cannot be read or is corrupt.
    pub fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        match self.decode(rows)? {
            Decoded::Values(values) => Ok(values),
            Decoded::Keys(keys) => self.look_up(keys),
        }
    }

    /// Like [`Self::read`], but returns dictionary keys if the file has them for all of `rows`.
    ///
    /// # Errors
    ///
    /// Fails if a page cannot be read or is corrupt.
    pub fn decode(&mut self, rows: &Selection) -> Result<Decoded> {
        decoding(&self.location, || match &mut self.decoder {
            Decoder::Flat(column) => column.decode(rows),
            Decoder::Struct(column) => column.read(rows).map(Decoded::Values),
            Decoder::Crate(column) => column.read(rows).map(Decoded::Values),
        })
    }

    /// Returns the values for keys that [`Self::decode`] has returned.
    ///
    /// # Errors
    ///
    /// Fails if the column has no such keys.
    pub fn look_up(&self, keys: Vec<u32>) -> Result<ArrayRef> {
        decoding(&self.location, || self.flat()?.look_up(keys))
    }

    /// Returns the value of each key that [`Self::decode`] can return. The last is NULL. It is
    /// complete once any keys have been returned.
    ///
    /// # Errors
    ///
    /// Fails if the column has no keys.
    pub fn dictionary(&self) -> Result<ArrayRef> {
        decoding(&self.location, || self.flat()?.dictionary())
    }

    /// Returns the length of [`Self::dictionary`].
    pub fn dictionary_len(&self) -> usize {
        self.flat().map_or(0, FlatColumn::dictionary_len)
    }

    /// Returns about how many bytes of pages and values the reader holds.
    pub fn memory_size(&self) -> usize {
        self.fetched_bytes
            + match &self.decoder {
                Decoder::Flat(column) => column.memory_size(),
                Decoder::Struct(column) => column.leaves.iter().map(FlatColumn::memory_size).sum(),
                Decoder::Crate(column) => column.memory_size(),
            }
    }

    fn flat(&self) -> parquet::errors::Result<&FlatColumn> {
        match &self.decoder {
            Decoder::Flat(column) => Ok(column),
            Decoder::Struct(_) | Decoder::Crate(_) => Err(invalid("a column has no dictionary")),
        }
    }
}
