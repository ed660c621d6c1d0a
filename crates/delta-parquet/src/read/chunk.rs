//! Serves the bytes of one column chunk to the `parquet` crate's page reader.
//!
//! A large local chunk is read a page at a time, so that the data stays in the CPU cache.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use delta_storage::{RangeReader, Result};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

/// A local chunk up to this size is read at once, which is cheaper than a system call for each
/// header and each page.
const SMALL_CHUNK: u64 = 256 * 1024;

/// The buffer size for reading a page header. Most headers fit into it.
const HEADER_BUFFER_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct Chunk {
    reader: Arc<RangeReader>,
    /// The prefetched byte ranges with their file offsets, ordered by offset. Empty if the chunk is
    /// read from disk on demand.
    fetched: Arc<[(u64, Bytes)]>,
}

impl Chunk {
    /// Opens column chunks, given the ordered byte ranges needed from each. All ranges of a remote
    /// file are fetched in one call.
    pub(super) async fn fetch(
        reader: &Arc<RangeReader>,
        chunks: &[Vec<Range<u64>>],
    ) -> Result<Vec<Self>> {
        let is_fetched = |ranges: &[Range<u64>]| !reader.is_local() || size(ranges) <= SMALL_CHUNK;
        let ranges: Vec<_> =
            chunks.iter().filter(|ranges| is_fetched(ranges)).flatten().cloned().collect();
        let mut fetched = ranges.iter().map(|range| range.start).zip(reader.read(&ranges).await?);
        let chunk = |ranges: &Vec<_>| Self {
            reader: Arc::clone(reader),
            fetched: fetched
                .by_ref()
                .take(if is_fetched(ranges) { ranges.len() } else { 0 })
                .collect(),
        };
        Ok(chunks.iter().map(chunk).collect())
    }

    /// Returns up to `max_bytes` from the file offset `start`.
    fn at(&self, start: u64, max_bytes: usize) -> Result<Bytes> {
        let earlier = &self.fetched[..self.fetched.partition_point(|(from, _)| *from <= start)];
        match earlier.last() {
            Some((from, bytes)) => {
                let rest = bytes.slice(((start - from) as usize).min(bytes.len())..);
                Ok(rest.slice(..max_bytes.min(rest.len())))
            }
            None => self.reader.read_local(start, max_bytes),
        }
    }
}

pub(super) fn size(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add)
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
            bytes if bytes.len() == length => Ok(bytes),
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
        let bytes = self.chunk.at(self.start, buffer.len()).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.start += bytes.len() as u64;
        Ok(bytes.len())
    }
}
