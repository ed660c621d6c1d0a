//! The file formats. Each can infer the schema of a file, and decode its rows.

pub(crate) mod csv;
pub(crate) mod inference;
pub(crate) mod json;
pub(crate) mod parquet;
pub(crate) mod request;
