//! Reads the block framing that Hadoop, and therefore Spark, uses for LZ4 and Snappy in Parquet
//! pages and text files.
//!
//! A block consists of its decompressed length, followed by chunks that decompress to that length
//! in total. A chunk consists of its compressed length and its bytes. Each length is a four-byte
//! big-endian integer.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

/// An upper bound on the compression ratio of LZ4 and Snappy. It limits the memory that is
/// allocated for a corrupt length.
pub(super) const MAX_RATIO: usize = 255;

/// Decompresses a stream of Hadoop's blocks. Reading fails if the stream is damaged or cut short.
#[derive(Debug)]
pub struct HadoopBlocks<R> {
    input: R,
    /// Decompresses a chunk, given the maximum size of the result.
    decompress: fn(&[u8], usize) -> Option<Vec<u8>>,
    /// How many decompressed bytes of the current block are still to come.
    missing: usize,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopBlocks<R> {
    /// Reads what Hadoop's `Lz4Codec` wrote.
    pub fn lz4(input: R) -> Self {
        Self::new(input, |chunk, limit| lz4_flex::block::decompress(chunk, limit).ok())
    }

    /// Reads what Hadoop's `SnappyCodec` wrote.
    pub fn snappy(input: R) -> Self {
        Self::new(input, |chunk, limit| {
            snap::raw::decompress_len(chunk).ok().filter(|length| *length <= limit)?;
            snap::raw::Decoder::new().decompress_vec(chunk).ok()
        })
    }

    fn new(input: R, decompress: fn(&[u8], usize) -> Option<Vec<u8>>) -> Self {
        Self { input, decompress, missing: 0, ready: Cursor::default() }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length()?;
        let mut chunk = Vec::new();
        if self.input.by_ref().take(length as u64).read_to_end(&mut chunk)? < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let limit = self.missing.min(length.saturating_mul(MAX_RATIO));
        let bytes = (self.decompress)(&chunk, limit).filter(|bytes| bytes.len() <= limit);
        let bytes = bytes.ok_or_else(|| {
            io::Error::new(ErrorKind::InvalidData, "a compressed block is damaged")
        })?;
        self.missing -= bytes.len();
        Ok(bytes)
    }
}

impl<R: BufRead> Read for HadoopBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            if self.missing > 0 {
                self.ready = Cursor::new(self.next_chunk()?);
            } else if self.input.fill_buf()?.is_empty() {
                break;
            } else {
                self.missing = self.length()?;
            }
        }
        self.ready.read(buffer)
    }
}
