//! Opens a text file as a stream of bytes: fetched, decompressed, and converted to UTF-8.

use std::io::{self, Cursor, Read};

use bytes::{Buf, Bytes};
use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, ErrorClass, Result};
use encoding_rs::Encoding;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use infer::archive;
use object_store::GetOptions;
use tokio::runtime::Handle;

use crate::charset::Charset;
use crate::compression;
use crate::listing::{InputFile, modified_micros};
use crate::reader::Input;

const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// The number of leading bytes used to detect a file's type. It is enough to see past the skippable
/// frame with which parallel zstd starts a file.
const MAGIC_BYTES: u64 = 32;

/// If the first bytes show a format that cannot be read as text, returns its name and advice for an
/// error message.
///
/// `infer::get` is not used, because it would mistake a CSV header such as `MZ,..` for an
/// executable.
fn other_format(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        _ if archive::is_zip(start) => {
            "a ZIP archive or an Excel workbook. Unpack it, or save it as CSV"
        }
        _ if archive::is_lz4(start) => {
            "an LZ4 frame, unlike what Spark writes. Unpack it, or use gzip or zstd"
        }
        _ if archive::is_xz(start) => "packed with xz. Unpack it, or use gzip or zstd",
        // MSI installers and `.xls` workbooks use the same container format.
        _ if archive::is_msi(start) => "an Excel workbook. Save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet. Give the option format => 'parquet'",
        [0xff, 6, 0, 0, b's', b'N', b'a', b'P', ..] => {
            "framed Snappy, unlike what Spark writes. Unpack it, or use gzip or zstd"
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32. Save it as UTF-8",
        _ => return None,
    })
}

/// Opens a file as decompressed UTF-8, blocking the thread. Also returns the file's encoding, which
/// is taken from its byte-order mark, or else from `given`, and defaults to UTF-8.
pub(crate) fn open(file: &InputFile, given: Option<Charset>) -> Result<(Input, Charset)> {
    let failed = |error| unreadable(file, &error);
    let checked_start = |input| {
        let (start, input) = peek(input).map_err(failed)?;
        match other_format(&start) {
            Some(what) => Err(file.error(format!("it is {what}"))),
            None => Ok((start, input)),
        }
    };
    let raw: Input = Box::new(Counted { bytes: fetch(file)?, file: file.clone(), count: 0 });
    let (magic, raw) = checked_start(raw)?;
    let (start, mut plain) =
        checked_start(compression::decompress(file.name(), &magic, raw).map_err(failed)?)?;
    let marked = Encoding::for_bom(&start);
    plain.read_exact(&mut [0; 3][..marked.map_or(0, |(_, length)| length)]).map_err(failed)?;
    let charset = marked.map(|(encoding, _)| Charset::Web(encoding)).or(given).unwrap_or_default();
    Ok((charset.convert(plain), charset))
}

pub(crate) fn unreadable(file: &InputFile, error: &io::Error) -> Error {
    match (error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()), error.kind()) {
        (Some(own), _) => own.clone(),
        (_, io::ErrorKind::UnexpectedEof) => {
            file.error("it is cut short. Get the whole file, and try again")
        }
        _ => file.error(format!("it cannot be read: {error}")),
    }
}

/// Returns the first bytes of `input`, and a reader that still yields the whole input.
fn peek(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    input.by_ref().take(MAGIC_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Read::chain(Cursor::new(start), input))))
}

/// Opens a file's raw bytes. Fails, at once or while reading, if the file's modification time
/// differs from the listed one, because the record of loads holds the listed time.
fn fetch(file: &InputFile) -> Result<Input> {
    if let Some(path) = file.local_path() {
        let opened = std::fs::File::open(path).and_then(|opened| Ok((opened.metadata()?, opened)));
        let (meta, opened) = opened.map_err(|error| unreadable(file, &error))?;
        return if modified_micros(&meta) == file.modified_micros {
            Ok(Box::new(opened))
        } else {
            Err(file.changed())
        };
    }
    let file = file.clone();
    let starts = (0..file.size).step_by(PART_BYTES);
    let parts = futures::stream::iter(starts).map(move |start| {
        let task = SpawnedTask::spawn(fetch_part(file.clone(), start));
        async { task.await? }
    });
    let parts = parts.buffered(PARTS_IN_FLIGHT).boxed();
    Ok(Box::new(Remote { parts, ready: Bytes::new(), runtime: Handle::current() }))
}

/// Fetches up to `PART_BYTES` of a remote file from offset `start`. A single request for the whole
/// file would time out while its rows are being processed.
async fn fetch_part(file: InputFile, start: u64) -> Result<Bytes> {
    let location = file.location()?;
    let end = file.size.min(start + PART_BYTES as u64);
    let failed =
        |error| Error::new(ErrorClass::StorageError, format!("cannot read `{file}`: {error}"));
    let options = GetOptions { range: Some((start..end).into()), ..GetOptions::default() };
    let found = location.store().get_opts(location.path(), options).await.map_err(failed)?;
    if !file.is_unchanged(&found.meta) {
        return Err(file.changed());
    }
    found.bytes().await.map_err(failed)
}

/// A blocking reader over the parts of a file in an object store.
struct Remote {
    parts: BoxStream<'static, Result<Bytes>>,
    ready: Bytes,
    runtime: Handle,
}

impl Read for Remote {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() {
            let part = self.runtime.block_on(self.parts.try_next());
            match part.map_err(io::Error::other)? {
                Some(part) => self.ready = part,
                None => break,
            }
        }
        (&mut self.ready).reader().read(buffer)
    }
}

/// A reader that reports progress, and fails if the file's size differs from its listed size.
struct Counted {
    bytes: Input,
    file: InputFile,
    count: u64,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.count += length as u64;
        self.file.folder.store.progress().advance(length as u64);
        if self.count > self.file.size
            || (length == 0 && !buffer.is_empty() && self.count < self.file.size)
        {
            return Err(io::Error::other(self.file.changed()));
        }
        Ok(length)
    }
}
