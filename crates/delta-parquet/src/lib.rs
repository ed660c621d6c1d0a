//! Reads and writes Parquet pages.
//!
//! Top-level columns of numbers, dates, timestamps and strings ("flat" columns) use this crate's
//! decoder and encoder, which work a page at a time. The decoder also reads structs of them. The
//! `parquet` crate handles page headers, footers and all other columns. With the environment
//! variable `DELTA_SQL_USE_PARQUET_CRATE=true`, it handles every column.

mod calendar;
mod read;
mod switch;
mod write;

pub use calendar::Calendar;
pub use read::{
    ColumnReader, Decoded, DetachedFile, HadoopBlocks, ParquetFile, Selection, leaf_count,
};
pub use write::FlatColumn;
