//! The bytes of one column chunk, as the Parquet crate's page reader asks for them.
//!
//! A large local chunk is read a page at a time, which keeps it in the processor's cache.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use delta_storage::{RangeReader, Result};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

/// Reading this much at once is cheaper than a system call for each header and each page.
const SMALL_CHUNK: u64 = 256 * 1024;

/// Most page headers fit.
const HEADER_GUESS: usize = 256;

#[derive(Clone)]
pub(super) struct Chunk {
    reader: Arc<RangeReader>,
    /// By their start, in order.
    fetched: Arc<[(u64, Bytes)]>,
}

impl Chunk {
    /// Takes the ranges that each chunk needs, in order. A remote store is asked for all of them together.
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

    /// Up to `most` bytes.
    fn at(&self, start: u64, most: usize) -> Result<Bytes> {
        let earlier = &self.fetched[..self.fetched.partition_point(|(from, _)| *from <= start)];
        match earlier.last() {
            Some((from, bytes)) => {
                let rest = bytes.slice(((start - from) as usize).min(bytes.len())..);
                Ok(rest.slice(..most.min(rest.len())))
            }
            None => self.reader.read_local(start, most),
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
        Ok(BufReader::with_capacity(HEADER_GUESS, Tail { chunk: self.clone(), start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self.at(start, length).map_err(|error| ParquetError::External(error.into()))? {
            bytes if bytes.len() == length => Ok(bytes),
            _ => Err(ParquetError::EOF("a page is cut short".to_owned())),
        }
    }
}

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
