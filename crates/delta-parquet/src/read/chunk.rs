//! Serves the bytes of one column chunk to the `parquet` crate's page reader.
//!
//! A local chunk is read a page at a time, so that the data stays in the CPU cache.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use delta_storage::{RangeReader, Result};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use super::fetch;

/// A local read of less than a quarter of this size is extended to it, so that small pages do not
/// cost a system call each.
const BLOCK_BYTES: usize = 32 * 1024;

/// The buffer size for reading a page header. Most headers fit into it.
const HEADER_BUFFER_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct Chunk {
    reader: Arc<RangeReader>,
    /// The prefetched byte ranges with their file offsets, ordered by offset. Empty if the chunk is
    /// read from disk on demand.
    fetched: Arc<[(u64, Bytes)]>,
    /// The file offset at which the needed bytes end.
    end: u64,
    /// The result of the last read from disk, with its file offset.
    block: Arc<Mutex<(u64, Bytes)>>,
    bytes_read: Arc<AtomicU64>,
}

impl Chunk {
    /// Opens column chunks, given the ordered byte ranges needed from each. All ranges of a remote
    /// file are fetched in one call.
    pub(super) async fn fetch(
        reader: &Arc<RangeReader>,
        chunks: &[Vec<Range<u64>>],
        bytes_read: &Arc<AtomicU64>,
    ) -> Result<Vec<Self>> {
        let ranges = chunks.concat();
        let bytes = if reader.is_local() {
            reader.check(&ranges)?;
            Vec::new()
        } else {
            fetch(reader, &ranges, bytes_read).await?
        };
        let mut fetched = ranges.iter().map(|range| range.start).zip(bytes);
        let chunk = |ranges: &Vec<Range<u64>>| Self {
            reader: Arc::clone(reader),
            fetched: fetched.by_ref().take(ranges.len()).collect(),
            end: ranges.last().map_or(0, |range| range.end),
            block: Arc::default(),
            bytes_read: Arc::clone(bytes_read),
        };
        Ok(chunks.iter().map(chunk).collect())
    }

    /// Returns how many fetched bytes the chunk holds.
    pub(super) fn memory_size(&self) -> usize {
        self.fetched.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Returns the bytes from the file offset `start` on: at least `length` of them, unless the
    /// chunk ends before.
    fn at(&self, start: u64, length: usize) -> Result<Bytes> {
        let tail = |(from, bytes): &(u64, Bytes)| {
            let offset = usize::try_from(start.checked_sub(*from)?).ok()?;
            (offset <= bytes.len()).then(|| bytes.slice(offset..))
        };
        if !self.reader.is_local() {
            let earlier = &self.fetched[..self.fetched.partition_point(|(from, _)| *from <= start)];
            return Ok(earlier.last().and_then(tail).unwrap_or_default());
        }
        let mut block = self.block.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bytes) = tail(&block).filter(|bytes| bytes.len() >= length) {
            return Ok(bytes);
        }
        let ahead =
            if length < BLOCK_BYTES / 4 { BLOCK_BYTES } else { length + HEADER_BUFFER_BYTES };
        let left = usize::try_from(self.end.saturating_sub(start)).unwrap_or(usize::MAX);
        block.1 = Bytes::new();
        *block = (start, self.reader.read_local(start, ahead.min(left).max(length))?);
        self.bytes_read.fetch_add(block.1.len() as u64, Ordering::Relaxed);
        Ok(block.1.clone())
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.reader.size
    }
}

impl ChunkReader for Chunk {
    type T = BufReader<Tail>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BUFFER_BYTES, Tail { chunk: self.clone(), start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self.at(start, length).map_err(|error| ParquetError::External(error.into()))? {
            bytes if bytes.len() >= length => Ok(bytes.slice(..length)),
            _ => Err(ParquetError::EOF("a page is cut short".to_owned())),
        }
    }
}

/// Reads a chunk sequentially from the file offset `start`.
pub(super) struct Tail {
    chunk: Chunk,
    start: u64,
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.chunk.at(self.start, 1).map_err(io::Error::other)?;
        let bytes = &bytes[..bytes.len().min(buffer.len())];
        buffer[..bytes.len()].copy_from_slice(bytes);
        self.start += bytes.len() as u64;
        Ok(bytes.len())
    }
}
