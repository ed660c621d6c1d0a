//! Reads and writes Parquet pages.
//!
//! Top-level numbers, dates, times and text have a decoder and an encoder of their own, which work
//! a page at a time. The Parquet crate handles headers, footers and all other columns. With the
//! environment variable `DELTA_SQL_USE_PARQUET_CRATE=true`, it handles every column.

mod calendar;
mod read;
mod switch;
mod write;

pub use calendar::Calendar;
pub use read::{DetachedFile, HadoopBlocks, ParquetFile};
pub use write::FlatColumn;
