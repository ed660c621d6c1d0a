//! Splits a text file into chunks of whole records, which can be processed in parallel.

use std::io::Read;

use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, ErrorClass, Result};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::charset::Charset;
use crate::input;
use crate::listing::InputFile;

const CHUNK_BYTES: usize = 1 << 20;
const MAX_RECORD: usize = 32 << 20;

/// A parse error: the byte offset in a chunk, and the message.
pub(crate) struct Fault(pub usize, pub String);

/// Finds the record boundaries of a text format.
pub(crate) trait Framing: Send + 'static {
    /// Returns the length of the complete records at the start of `bytes`. The caller removes these
    /// bytes before the next call. `is_last` is true if `bytes` reaches the end of the file.
    fn whole_records(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, Fault>;
}

/// Consecutive lines of a text file, converted to UTF-8 but not yet validated.
pub(crate) struct Chunk {
    pub file: InputFile,
    bytes: Vec<u8>,
    first_line: u64,
    /// The file's original encoding, for error messages.
    charset: Charset,
}

pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + returns.count()) as u64
}

impl Chunk {
    pub(crate) fn text(&self) -> Result<&str> {
        simdutf8::compat::from_utf8(&self.bytes).map_err(|error| {
            let problem = format!(
                "the text is not valid {}. Give the file's encoding, such as encoding => 'windows-1252'",
                self.charset.name()
            );
            self.error(&self.bytes, Fault(error.valid_up_to(), problem))
        })
    }

    /// Fails if the first line contains a zero byte. Zero bytes are valid UTF-8, so UTF-16 without
    /// a byte-order mark would otherwise be accepted as UTF-8.
    fn check_first_line(&self) -> Result<()> {
        let mut line =
            self.bytes.trim_ascii_start().iter().take_while(|byte| !b"\r\n".contains(byte));
        if line.any(|byte| *byte == 0) {
            let problem =
                "it is not text. If it is UTF-16, give encoding => 'UTF-16LE' or 'UTF-16BE'";
            return Err(self.error(&self.bytes, Fault(0, problem.to_owned())));
        }
        Ok(())
    }

    /// Returns the file's line number for the byte offset `at` in `text`, which is this chunk's
    /// text.
    pub(crate) fn line(&self, text: impl AsRef<[u8]>, at: usize) -> u64 {
        self.first_line + count_lines(&text.as_ref()[..at])
    }

    pub(crate) fn error(&self, text: impl AsRef<[u8]>, Fault(at, problem): Fault) -> Error {
        Error::new(
            ErrorClass::MalformedRecordInParsing,
            format!("`{}`, line {}: {problem}", self.file, self.line(text, at)),
        )
    }
}

/// Reads a text file chunk by chunk. All methods that read from the file block the thread.
pub(crate) struct Chunker {
    input: Box<dyn Read + Send>,
    /// The bytes that have been read but not yet returned in a chunk.
    rest: Chunk,
    is_at_end: bool,
}

impl Chunker {
    pub(crate) fn open(file: &InputFile, given: Option<Charset>) -> Result<Self> {
        let (input, charset) = input::open(file, given)?;
        let rest = Chunk { file: file.clone(), bytes: Vec::new(), first_line: 1, charset };
        let mut chunker = Self { input, rest, is_at_end: false };
        chunker.fill(CHUNK_BYTES)?;
        chunker.rest.check_first_line()?;
        Ok(chunker)
    }

    pub(crate) fn charset(&self) -> Charset {
        self.rest.charset
    }

    fn fill(&mut self, length: usize) -> Result<()> {
        let Chunk { file, bytes, .. } = &mut self.rest;
        let missing = length.saturating_sub(bytes.len());
        if !self.is_at_end {
            bytes.reserve(missing.min(file.size as usize + 1));
            let read = self.input.by_ref().take(missing as u64).read_to_end(bytes);
            self.is_at_end = read.map_err(|error| input::unreadable(file, &error))? < missing;
        }
        Ok(())
    }

    /// Buffers more of the file until `find` returns a nonzero length or the file ends, and returns
    /// that length.
    fn read_until(
        &mut self,
        mut find: impl FnMut(&mut [u8], bool) -> Result<usize, Fault>,
    ) -> Result<usize> {
        loop {
            let length = find(&mut self.rest.bytes, self.is_at_end);
            let fault = match length {
                Ok(0) if self.rest.bytes.len() > MAX_RECORD => {
                    let start = self.rest.bytes.len() - self.rest.bytes.trim_ascii_start().len();
                    Fault(
                        start,
                        format!(
                            "a record is longer than {} MiB, the limit. Is a quote or bracket never closed?",
                            MAX_RECORD >> 20
                        ),
                    )
                }
                Ok(0) if !self.is_at_end => {
                    self.fill((self.rest.bytes.len() * 2).clamp(CHUNK_BYTES, MAX_RECORD + 2))?;
                    continue;
                }
                Ok(length) => return Ok(length),
                Err(fault) => fault,
            };
            return Err(self.rest.error(&self.rest.bytes, fault));
        }
    }

    fn take(&mut self, length: usize) -> Chunk {
        let rest = self.rest.bytes.split_off(length);
        let first_line = self.rest.first_line + count_lines(&self.rest.bytes);
        let rest = Chunk { bytes: rest, first_line, file: self.rest.file.clone(), ..self.rest };
        std::mem::replace(&mut self.rest, rest)
    }

    pub(crate) fn skip_lines(&mut self, mut count: u64) -> Result<()> {
        while count > 0 {
            let length = self.read_until(|bytes, is_last| {
                let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| {
                    match bytes.get(at + 1) {
                        Some(next) => bytes[*at] == b'\n' || *next != b'\n',
                        None => is_last,
                    }
                });
                let last = ends.take(count.try_into().unwrap_or(usize::MAX)).last();
                Ok(last.map_or(if is_last { bytes.len() } else { 0 }, |at| at + 1))
            })?;
            let skipped = count_lines(&self.take(length).bytes);
            count = if skipped == 0 { 0 } else { count - skipped };
        }
        self.fill(CHUNK_BYTES)
    }

    /// Returns the next complete lines without consuming them, and whether they reach the end of
    /// the file.
    pub(crate) fn preview(&mut self) -> Result<(Chunk, bool)> {
        let length = self.read_until(|bytes, is_last| {
            Ok(if is_last {
                bytes.len()
            } else {
                memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1)
            })
        })?;
        let chunk = Chunk {
            bytes: self.rest.bytes[..length].to_vec(),
            file: self.rest.file.clone(),
            ..self.rest
        };
        Ok((chunk, self.is_at_end))
    }

    fn next(&mut self, framing: &mut impl Framing) -> Result<Option<Chunk>> {
        self.fill(CHUNK_BYTES)?;
        let length = self.read_until(|bytes, is_last| framing.whole_records(bytes, is_last))?;
        Ok((length > 0).then(|| self.take(length)))
    }

    /// Returns the remaining chunks as a stream. Reads run on blocking threads, so polling does not
    /// block.
    pub(crate) fn into_stream(
        self,
        framing: impl Framing,
    ) -> impl Stream<Item = Result<Chunk>> + Send {
        futures::stream::try_unfold((self, framing), |(mut chunker, mut framing)| async move {
            let is_in_memory = chunker.is_at_end;
            let next =
                move || Ok(chunker.next(&mut framing)?.map(|chunk| (chunk, (chunker, framing))));
            if is_in_memory { next() } else { blocking(next).await }
        })
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work).await?
}

/// Applies `work` to several items concurrently on blocking threads, and yields the results in
/// input order.
pub(crate) fn in_parallel<Item: Send + 'static, T: Send + 'static>(
    items: impl Stream<Item = Result<Item>> + Send,
    threads: usize,
    work: impl Fn(Item) -> Result<T> + Clone + Send + 'static,
) -> impl Stream<Item = Result<T>> + Send {
    // Unlike `try_buffered`, `buffered` yields errors in input order too.
    let tasks = items.into_stream().map(move |item| {
        let work = work.clone();
        blocking(move || work(item?))
    });
    tasks.buffered(threads + 1)
}
