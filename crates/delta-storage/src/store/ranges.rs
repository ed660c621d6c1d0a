//! Reading parts of a file, with few requests to a remote store.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::FileLocation;
use super::local::read_range;
use crate::error::Result;

/// A remote file up to this size is fetched whole when it is opened, because one larger request is
/// faster than several small ones. This is also the default size of a reader's cache.
pub(super) const SMALL_FILE: u64 = 512 * 1024;

/// An open file from which byte ranges can be read.
#[derive(Debug)]
pub struct RangeReader {
    /// The location of the file.
    pub location: FileLocation,
    /// The size in bytes.
    pub size: u64,
    source: Arc<Source>,
}

/// The open local file, or the cached remote bytes, of a [`RangeReader`]. It holds no credentials
/// and no progress tracker, so it can be kept for a later statement.
#[derive(Debug, Clone)]
pub struct DetachedReader {
    size: u64,
    source: Arc<Source>,
}

impl DetachedReader {
    /// Returns a reader that uses `location`, which must be the file that was originally opened.
    pub fn attach(&self, location: FileLocation) -> RangeReader {
        RangeReader { location, size: self.size, source: Arc::clone(&self.source) }
    }

    /// Returns how many fetched bytes are kept in memory.
    pub fn cached_bytes(&self) -> u64 {
        match &*self.source {
            Source::Local(_) => 0,
            Source::Remote(cache) => lock(cache).bytes,
        }
    }
}

#[derive(Debug)]
enum Source {
    Local(File),
    Remote(Mutex<RangeCache>),
}

/// A cache of the byte ranges fetched from a remote file, keyed by start offset.
#[derive(Debug)]
struct RangeCache {
    ranges: BTreeMap<u64, Bytes>,
    bytes: u64,
    max_bytes: u64,
}

impl RangeCache {
    fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let mut earlier = self.ranges.range(..=range.start).rev();
        let (start, bytes) =
            earlier.find(|(start, bytes)| *start + bytes.len() as u64 >= range.end)?;
        Some(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    fn add(&mut self, start: u64, bytes: &Bytes) {
        if self.bytes + bytes.len() as u64 <= self.max_bytes {
            // Copy the bytes, because they may be a small slice that keeps a large response alive.
            self.ranges.insert(start, Bytes::copy_from_slice(bytes));
            self.bytes += bytes.len() as u64;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RangeReader {
    /// Opens a file. Passing its `size` saves a request to a remote store.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing or cannot be read.
    pub async fn open(location: &FileLocation, size: Option<u64>) -> Result<Self> {
        location.progress().check()?;
        if let Some(path) = location.local_path() {
            let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
            let (size, file) = opened.map_err(|error| location.io_error("read", error))?;
            return Ok(Self {
                location: location.clone(),
                size,
                source: Arc::new(Source::Local(file)),
            });
        }
        let size = match size.filter(|size| *size > 0) {
            Some(size) => size,
            None => location.status().await?.size,
        };
        let cache =
            RangeCache { ranges: BTreeMap::new(), bytes: 0, max_bytes: location.cache_bytes };
        let source = Arc::new(Source::Remote(Mutex::new(cache)));
        let reader = Self { location: location.clone(), size, source };
        if (1..=SMALL_FILE).contains(&size) {
            reader.read(std::slice::from_ref(&(0..size))).await?;
        }
        Ok(reader)
    }

    /// Returns a handle that shares this reader's open file or cached bytes, but not its store or
    /// credentials.
    pub fn detach(&self) -> DetachedReader {
        DetachedReader { size: self.size, source: Arc::clone(&self.source) }
    }

    /// Returns whether the file is on a local disk.
    #[inline]
    pub fn is_local(&self) -> bool {
        matches!(*self.source, Source::Local(_))
    }

    /// Synchronously reads up to `max_bytes` from a local file. Returns no bytes for a remote file.
    ///
    /// # Errors
    ///
    /// Fails if the disk refuses the read.
    pub fn read_local(&self, start: u64, max_bytes: usize) -> Result<Bytes> {
        let Source::Local(file) = &*self.source else { return Ok(Bytes::new()) };
        let range = start.min(self.size)..start.saturating_add(max_bytes as u64).min(self.size);
        read_range(file, &range).map_err(|error| self.location.io_error("read", error))
    }

    /// Checks that these ranges can be read, without reading them.
    ///
    /// # Errors
    ///
    /// Fails if a range lies outside of the file, or the work was cancelled.
    pub fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        let location = &self.location;
        location.progress().check()?;
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > self.size) {
            let end = range.end;
            let size = self.size;
            return Err(location.damaged(format!("it has {size} bytes where {end} are needed")));
        }
        Ok(())
    }

    /// Reads these ranges of the file.
    ///
    /// # Errors
    ///
    /// Fails if a range lies outside of the file, or the file cannot be read.
    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = &self.location;
        self.check(ranges)?;
        let cache = match &*self.source {
            Source::Remote(cache) => cache,
            Source::Local(file) => {
                let read: io::Result<_> =
                    ranges.iter().map(|range| read_range(file, range)).collect();
                return read.map_err(|error| location.io_error("read", error));
            }
        };
        if let Some(cached) = ranges.iter().map(|range| lock(cache).get(range)).collect() {
            return Ok(cached);
        }
        let fetched = location.store.get_ranges(&location.path, ranges).await;
        let fetched = fetched.map_err(|error| location.store_error("read", error))?;
        for (range, bytes) in ranges.iter().zip(&fetched) {
            lock(cache).add(range.start, bytes);
        }
        Ok(fetched)
    }
}
