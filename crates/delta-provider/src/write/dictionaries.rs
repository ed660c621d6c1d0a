//! Learns which columns have too many values for a dictionary.
//!
//! Parquet starts each column chunk with one, and gives it up when it is full. Filling it is the
//! dearest part of encoding, so the later chunks of a write do without where that has happened.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{Encoding, PageType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::schema::types::ColumnPath;

const MIN_BYTES: i64 = 256 * 1024;

/// Its clones share what it has learnt.
#[derive(Debug, Clone, Default)]
pub(super) struct Dictionaries(Arc<Mutex<HashSet<ColumnPath>>>);

impl Dictionaries {
    pub(super) fn observe(&self, chunk: &ColumnChunkMetaData) {
        let pages = |encoding| -> i32 {
            let stats = chunk.page_encoding_stats().into_iter().flatten();
            let data = stats.filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
            data.filter(|pages| pages.encoding == encoding).map(|pages| pages.count).sum()
        };
        // A few rows, or NULLs, say nothing about the next chunk.
        let nulls =
            chunk.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
        let is_telling =
            chunk.uncompressed_size() > MIN_BYTES && 2 * nulls < chunk.num_values().cast_unsigned();
        if is_telling && pages(Encoding::PLAIN) > pages(Encoding::RLE_DICTIONARY) {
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
