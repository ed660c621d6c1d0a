//! DataFusion's optimizer and functions, corrected where they give wrong results.

pub mod functions;
