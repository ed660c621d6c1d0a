//! Sorted rows in memory or on disk, and readers that move forward over them.
//!
//! Each end of a frame only moves forward, and has a reader of its own. So a function holds a few
//! batches, however large its partition and its frame are.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;

use crate::operators::buckets::Stored;

pub(super) type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) enum Table {
    Memory(Arc<[RecordBatch]>),
    Stored(Stored),
}

impl Table {
    pub(super) fn batches(&self) -> BatchIterator {
        match self {
            Self::Memory(batches) => {
                let batches = Arc::clone(batches);
                Box::new((0..batches.len()).map(move |index| Ok(batches[index].clone())))
            }
            Self::Stored(rows) => Box::new(rows.batches()),
        }
    }

    pub(super) fn reader(&self, columns: Range<usize>) -> Reader {
        Reader { batches: self.batches(), columns, arrays: Vec::new(), rows: 0..0 }
    }
}

/// Reads some columns of a table.
pub(super) struct Reader {
    batches: BatchIterator,
    columns: Range<usize>,
    /// The columns of the current batch.
    pub(super) arrays: Vec<ArrayRef>,
    /// The numbers of its rows.
    pub(super) rows: Range<usize>,
}

impl Reader {
    fn advance(&mut self) -> Result<()> {
        let missing = || internal_datafusion_err!("a window frame ends after the last row");
        let batch = self.batches.next().ok_or_else(missing)??;
        self.arrays = batch.columns()[self.columns.clone()].to_vec();
        self.rows = self.rows.end..self.rows.end + batch.num_rows();
        Ok(())
    }

    /// Moves on to the batch that has `row`.
    pub(super) fn seek(&mut self, row: usize) -> Result<()> {
        while row >= self.rows.end {
            self.advance()?;
        }
        Ok(())
    }

    /// Calls `visit` with the columns of `rows`, batch by batch.
    pub(super) fn each_slice(
        &mut self,
        mut rows: Range<usize>,
        mut visit: impl FnMut(&[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        while !rows.is_empty() {
            self.seek(rows.start)?;
            let count = rows.end.min(self.rows.end) - rows.start;
            let slice = |array: &ArrayRef| array.slice(rows.start - self.rows.start, count);
            visit(&self.arrays.iter().map(slice).collect::<Vec<_>>())?;
            rows.start += count;
        }
        Ok(())
    }
}

type Decode<T> = Box<dyn FnMut(&[ArrayRef]) -> Result<Vec<T>> + Send>;

/// Reads one value for each row.
pub(super) struct Values<T> {
    reader: Reader,
    decode: Decode<T>,
    values: Vec<T>,
}

impl<T: Copy> Values<T> {
    /// `decode` is given every batch in turn, so it may keep a running total.
    pub(super) fn new(
        reader: Reader,
        decode: impl FnMut(&[ArrayRef]) -> Result<Vec<T>> + Send + 'static,
    ) -> Self {
        Self { reader, decode: Box::new(decode), values: Vec::new() }
    }

    #[inline]
    pub(super) fn get(&mut self, row: usize) -> Result<T> {
        if row >= self.reader.rows.end {
            self.seek(row)?;
        }
        Ok(self.values[row - self.reader.rows.start])
    }

    #[cold]
    fn seek(&mut self, row: usize) -> Result<()> {
        while row >= self.reader.rows.end {
            self.reader.advance()?;
            self.values = (self.decode)(&self.reader.arrays)?;
        }
        Ok(())
    }
}
