//! Tracks which columns have too many distinct values for dictionary encoding.
//!
//! Parquet starts each column chunk with a dictionary, and falls back to plain encoding when the
//! dictionary is full. Filling it is the most expensive part of encoding, so once a column has
//! fallen back, its later chunks in the same write use no dictionary.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{Encoding, PageType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::schema::types::ColumnPath;

/// Column chunks up to this uncompressed size are too small to judge a dictionary by.
const MIN_BYTES: i64 = 256 * 1024;

/// The columns for which dictionary encoding has proved useless. Clones share one set.
#[derive(Debug, Clone, Default)]
pub(super) struct Dictionaries(Arc<Mutex<HashSet<ColumnPath>>>);

impl Dictionaries {
    /// Disables the dictionary for a column if its finished `chunk` is mostly plain-encoded.
    pub(super) fn observe(&self, chunk: &ColumnChunkMetaData) {
        let pages = |encoding| -> i32 {
            let stats = chunk.page_encoding_stats().into_iter().flatten();
            let data = stats.filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
            data.filter(|pages| pages.encoding == encoding).map(|pages| pages.count).sum()
        };
        // A small or mostly NULL chunk does not predict the next chunk.
        let nulls =
            chunk.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
        let is_representative =
            chunk.uncompressed_size() > MIN_BYTES && 2 * nulls < chunk.num_values().cast_unsigned();
        if is_representative && pages(Encoding::PLAIN) > pages(Encoding::RLE_DICTIONARY) {
            let mut useless = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            useless.insert(chunk.column_path().clone());
        }
    }

    pub(super) fn may_help(&self, column: &ColumnPath) -> bool {
        !self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(column)
    }

    pub(super) fn apply(&self, properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
        let useless = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        useless.iter().fold(properties, |properties, column| {
            properties.set_column_dictionary_enabled(column.clone(), false)
        })
    }
}
