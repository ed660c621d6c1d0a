//! Decompresses text files.

use std::io::{self, BufRead, BufReader, Read};

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use delta_parquet::HadoopBlocks;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use infer::archive;

use crate::reader::{BUFFER_BYTES, Input};

/// The file extensions of compressed files.
const SUFFIXES: [&str; 8] = ["bz2", "deflate", "gz", "lz4", "snappy", "xz", "zst", "zstd"];

/// Splits `a.csv.gz` into `a.csv` and `gz`. The suffix is in lower case.
pub(crate) fn split_suffix(name: &str) -> (&str, Option<&'static str>) {
    let split = name.rsplit_once('.').and_then(|(stem, last)| {
        let suffix = SUFFIXES.into_iter().find(|suffix| suffix.eq_ignore_ascii_case(last))?;
        Some((stem, Some(suffix)))
    });
    split.unwrap_or((name, None))
}

/// Wraps `raw` in a decompressor if the file is compressed. The codec is detected from `start`, the
/// file's first bytes, or from the file name if the codec has no magic number.
pub(crate) fn decompress(name: &str, start: &[u8], raw: Input) -> io::Result<Input> {
    let buffered = |raw| BufReader::with_capacity(BUFFER_BYTES, raw);
    // A CSV header may start with `BZh` too, so also require bzip2's magic number for a block or
    // for the end of the stream.
    let is_bzip2 = archive::is_bz2(start) && matches!(start.get(4..8), Some(b"1AY&" | b"\x17rE8"));
    Ok(match split_suffix(name).1 {
        // DataFusion's reader for gzip fails on the zeros that may follow the last stream.
        _ if archive::is_gz(start) => {
            Box::new(Members::new(buffered(raw), GzDecoder::new, GzDecoder::into_inner))
        }
        _ if archive::is_zst(start) => FileCompressionType::ZSTD.convert_read(raw)?,
        _ if is_bzip2 => FileCompressionType::BZIP2.convert_read(raw)?,
        Some("deflate") => {
            Box::new(Members::new(buffered(raw), ZlibDecoder::new, ZlibDecoder::into_inner))
        }
        Some("lz4") => Box::new(HadoopBlocks::lz4(buffered(raw))),
        Some("snappy") => Box::new(HadoopBlocks::snappy(buffered(raw))),
        _ => raw,
    })
}

/// Reads concatenated compressed streams, and ignores the trailing zeros with which tape tools pad
/// a block.
struct Members<Decoder> {
    /// The decoder of the current stream, or `None` after the last stream.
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
