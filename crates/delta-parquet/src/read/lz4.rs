//! Decompresses Parquet's deprecated `LZ4` codec. The `parquet` crate expects one chunk in each
//! Hadoop block, and so fails on Spark's pages of more than 256 KiB.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::Chunk;
use super::hadoop_blocks::{HadoopBlocks, MAX_RATIO};
use super::pages::{compressed_pages, invalid, outer_levels};

/// An empty page as Arrow's writers frame it: a block of length 0, and then a one-byte chunk.
/// Hadoop writes no chunk for an empty block, so `HadoopBlocks` cannot read this form.
const EMPTY_BLOCK: [u8; 9] = [0, 0, 0, 0, 0, 0, 0, 1, 0];

/// Returns a reader of the decompressed pages of a column chunk, for any codec.
pub(super) fn page_reader(
    chunk: Chunk,
    column: &ColumnChunkMetaData,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
) -> Result<Box<dyn PageReader>> {
    if column.compression() != Compression::LZ4 {
        return Ok(Box::new(SerializedPageReader::new(Arc::new(chunk), column, rows, locations)?));
    }
    Ok(Box::new(Lz4Pages {
        compressed: compressed_pages(chunk, column, rows, locations)?,
        max_page_bytes: column.uncompressed_size().try_into()?,
    }))
}

struct Lz4Pages {
    compressed: SerializedPageReader<Chunk>,
    max_page_bytes: usize,
}

impl Lz4Pages {
    /// Decompresses a page. Tries Hadoop's framing, an LZ4 frame and a raw LZ4 block in turn, since
    /// writers have used all three under this codec.
    fn decompress(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        if bytes == EMPTY_BLOCK {
            return Some(Vec::new());
        }
        let all = |reader: &mut dyn Read| {
            let mut all = Vec::new();
            reader.read_to_end(&mut all).ok().map(|_| all)
        };
        let bare = || {
            let limit = self.max_page_bytes.min(bytes.len().saturating_mul(MAX_RATIO));
            let mut all = lz4_flex::block::decompress(bytes, limit).ok()?;
            all.shrink_to_fit();
            Some(all)
        };
        all(&mut HadoopBlocks::lz4(bytes))
            .or_else(|| {
                all(&mut lz4_flex::frame::FrameDecoder::new(bytes)).filter(|all| !all.is_empty())
            })
            .or_else(bare)
    }
}

impl PageReader for Lz4Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.compressed.get_next_page()? else { return Ok(None) };
        let start = outer_levels(&page).end;
        let buffer = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPage { buf, .. }
            | Page::DataPageV2 { buf, .. }
            | Page::DictionaryPage { buf, .. } => buf,
        };
        let values = buffer.get(start..).and_then(|values| self.decompress(values));
        let mut bytes = values.ok_or_else(|| invalid("a page is not valid LZ4"))?;
        bytes.splice(..0, buffer[..start].iter().copied());
        *buffer = Bytes::from(bytes);
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.compressed.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.compressed.skip_next_page()
    }
}

impl Iterator for Lz4Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
