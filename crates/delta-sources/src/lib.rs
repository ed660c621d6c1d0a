//! Streaming sources: the rows of a table or a folder of files that a flow has not read yet.
//!
//! A flow is a query that feeds one target table. [`stream_table`] and [`stream_files`] start at
//! the offsets in the flow's [`FlowState`]. The new offsets are committed together with the rows,
//! so each row is written exactly once.
//!
//! ERASE removes commits that streams may depend on. [`Lineage`] finds the affected streams,
//! [`Unread`] keeps the rows that they have not read yet, and [`ErasedRows`] stops them from
//! reloading erased rows.

mod column_changes;
mod erased;
mod files;
mod fingerprint;
mod flow;
mod incremental;
mod lineage;
mod scan;
pub mod stored;
mod table;
mod unread;
mod warehouse;

pub use erased::{Digest, ErasedRows, MatchedBy};
pub use files::stream_files;
pub use fingerprint::{Fingerprint, has_same_rows};
pub use flow::FlowState;
pub use incremental::is_stream;
pub use lineage::Lineage;
pub use scan::{scan, scan_stream};
pub use table::{StreamOptions, stream_table};
pub use unread::{StreamPosition, Unread};
pub use warehouse::Warehouse;
