//! Reading parts of a file, with few requests to a remote store.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::FileLocation;
use super::local::read_range;
use crate::error::Result;

/// Fetching this much takes less time than a second request.
const SMALL_FILE: u64 = 512 * 1024;

/// A snapshot reads its checkpoint again for each query, so this much of each file stays in memory.
const KEPT_OF_LOG_FILE: u64 = 256 * 1024 * 1024;

/// An open file.
#[derive(Debug)]
pub(crate) struct RangeReader {
    pub location: FileLocation,
    pub size: u64,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Local(Mutex<File>),
    Remote(Mutex<Kept>),
}

/// Ranges that have been fetched, by their start.
#[derive(Debug)]
struct Kept {
    ranges: BTreeMap<u64, Bytes>,
    room: u64,
}

impl Kept {
    fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let mut earlier = self.ranges.range(..=range.start).rev();
        let (start, bytes) =
            earlier.find(|(start, bytes)| *start + bytes.len() as u64 >= range.end)?;
        Some(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    fn add(&mut self, start: u64, bytes: &Bytes) {
        if let Some(room) = self.room.checked_sub(bytes.len() as u64) {
            // A copy, because it may be a small part of a large answer.
            self.ranges.insert(start, Bytes::copy_from_slice(bytes));
            self.room = room;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RangeReader {
    /// A known size saves a request to a remote store.
    pub(crate) async fn open(location: &FileLocation, size: Option<u64>) -> Result<Self> {
        if let Some(path) = location.local_path() {
            let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
            let (size, file) = opened.map_err(|error| location.io_error("read", error))?;
            return Ok(Self {
                location: location.clone(),
                size,
                source: Source::Local(Mutex::new(file)),
            });
        }
        let size = match size.filter(|size| *size > 0) {
            Some(size) => size,
            None => location.status().await?.size,
        };
        let room =
            if location.name.starts_with("_delta_log/") { KEPT_OF_LOG_FILE } else { SMALL_FILE };
        let source = Source::Remote(Mutex::new(Kept { ranges: BTreeMap::new(), room }));
        let reader = Self { location: location.clone(), size, source };
        if (1..=SMALL_FILE).contains(&size) {
            reader.read(std::slice::from_ref(&(0..size))).await?;
        }
        Ok(reader)
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.source, Source::Local(_))
    }

    /// Up to `most` bytes, without waiting. A remote file gives none.
    pub(crate) fn read_local(&self, start: u64, most: usize) -> Result<Bytes> {
        let Source::Local(file) = &self.source else { return Ok(Bytes::new()) };
        let range = start.min(self.size)..start.saturating_add(most as u64).min(self.size);
        read_range(&lock(file), &range).map_err(|error| self.location.io_error("read", error))
    }

    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = &self.location;
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > self.size) {
            let (end, size) = (range.end, self.size);
            return Err(location.damaged(format!("it has {size} bytes where {end} are needed")));
        }
        let kept = match &self.source {
            Source::Remote(kept) => kept,
            Source::Local(file) => {
                let file = lock(file);
                let read: io::Result<_> =
                    ranges.iter().map(|range| read_range(&file, range)).collect();
                return read.map_err(|error| location.io_error("read", error));
            }
        };
        if let Some(known) = ranges.iter().map(|range| lock(kept).get(range)).collect() {
            return Ok(known);
        }
        let fetched = location.store.get_ranges(&location.path, ranges).await;
        let fetched = fetched.map_err(|error| location.store_error("read", error))?;
        ranges.iter().zip(&fetched).for_each(|(range, bytes)| lock(kept).add(range.start, bytes));
        Ok(fetched)
    }
}
