//! Streams: the rows of a table or a folder of files that a flow has not read yet.
//!
//! A flow is one write to one table. [`stream_table`] and [`stream_files`] start at the offsets in its
//! [`FlowState`], and the new offsets commit with its rows, so each row arrives once.
//!
//! ERASE removes commits that streams depend on. [`Lineage`] finds those streams, [`Unread`] keeps the rows
//! that they still need, and [`ErasedRows`] keeps them from bringing erased rows back.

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

pub use erased::{Digest, ErasedRows, Recognition};
pub use files::stream_files;
pub use fingerprint::{Fingerprint, has_same_rows};
pub use flow::FlowState;
pub use incremental::is_stream;
pub use lineage::Lineage;
pub use scan::{STREAM, scan};
pub use table::{StreamOptions, stream_table};
pub use unread::Unread;
pub use warehouse::Warehouse;
