//! Unpacks text files.

use std::io::{self, BufRead, BufReader, Read};

use delta_parquet::HadoopBlocks;
use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::input::{BUFFER_BYTES, Input};

/// How the names of compressed files end.
const SUFFIXES: [&str; 8] = ["bz2", "deflate", "gz", "lz4", "snappy", "xz", "zst", "zstd"];

/// Splits `a.csv.gz` into `a.csv` and `gz`. The suffix is in lower case.
pub(super) fn split_suffix(name: &str) -> (&str, Option<&'static str>) {
    let split = name.rsplit_once('.').and_then(|(stem, last)| {
        let suffix = SUFFIXES.into_iter().find(|suffix| suffix.eq_ignore_ascii_case(last))?;
        Some((stem, Some(suffix)))
    });
    split.unwrap_or((name, None))
}

/// The codec is told by the file's first bytes, or by its name if the codec has no magic number.
pub(super) fn unpack(name: &str, start: &[u8], raw: Input) -> io::Result<Input> {
    let buffered = |raw| BufReader::with_capacity(BUFFER_BYTES, raw);
    Ok(match (start, split_suffix(name).1) {
        ([0x1f, 0x8b, ..], _) => {
            Box::new(Members::new(buffered(raw), GzDecoder::new, GzDecoder::into_inner))
        }
        ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..], _) => {
            Box::new(zstd::Decoder::new(raw)?)
        }
        // After the block size comes the mark of a block, or that of the end.
        ([b'B', b'Z', b'h', b'1'..=b'9', mark @ ..], _)
            if mark == b"1AY&" || mark == b"\x17rE8" =>
        {
            Box::new(bzip2::read::MultiBzDecoder::new(raw))
        }
        (_, Some("deflate")) => {
            Box::new(Members::new(buffered(raw), ZlibDecoder::new, ZlibDecoder::into_inner))
        }
        (_, Some("lz4")) => Box::new(HadoopBlocks::lz4(buffered(raw))),
        (_, Some("snappy")) => Box::new(HadoopBlocks::snappy(buffered(raw))),
        _ => raw,
    })
}

/// Compressed streams one after another, and then perhaps the zeros with which tape tools fill a block.
struct Members<Decoder> {
    /// `None` after the last.
    current: Option<Decoder>,
    open: fn(BufReader<Input>) -> Decoder,
    close: fn(Decoder) -> BufReader<Input>,
}

impl<Decoder> Members<Decoder> {
    fn new(
        bytes: BufReader<Input>,
        open: fn(BufReader<Input>) -> Decoder,
        close: fn(Decoder) -> BufReader<Input>,
    ) -> Self {
        Self { current: Some(open(bytes)), open, close }
    }
}

impl<Decoder: Read> Read for Members<Decoder> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.current.take() {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                self.current = Some(member);
                return Ok(length);
            }
            let mut rest = (self.close)(member);
            if rest.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
                self.current = Some((self.open)(rest));
                continue;
            }
            for byte in rest.bytes() {
                if byte? != 0 {
                    return Err(io::Error::other("there are zeros in the middle of it"));
                }
            }
        }
        Ok(0)
    }
}
