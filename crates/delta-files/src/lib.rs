//! Reads and writes plain CSV, JSON and Parquet files, which are not part of a Delta table.
//!
//! ```text
//! path ── listing ──▶ files ── schema inference ──▶ columns, types, dialect ── scan ──▶ rows
//!                              (first pass)            └──▶ notices          (second pass)
//! ```

mod charset;
mod chunks;
mod compression;
mod context;
mod conversion;
mod export;
mod file_set;
mod formats;
mod formulas;
mod inferred_type;
mod input;
mod listing;
mod notices;
mod options;
mod partitions;
mod reader;
mod rejects;
mod separator;
mod spark_options;
mod table;
mod targets;
mod values;

pub use context::FileContext;
pub use conversion::Conversion;
pub use export::Export;
pub use file_set::{FileSet, LoadCheck, is_plain, open};
pub use formats::inference::SchemaCache;
pub use listing::{InputFile, Selection};
pub use options::{ReadOptions, flag, known_option};
pub use table::codec::FileScanSpec;
pub use table::scan::{DistributeTextFiles, FileScan};
pub use table::{FileTable, METADATA};
pub use targets::Targets;
