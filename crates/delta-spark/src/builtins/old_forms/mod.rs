//! Plans the expressions in SQL that version 0.1.0 has stored. That version took DataFusion's forms
//! of a function beside Spark's, and converted values more freely.

mod calls;
mod conversions;
mod patterns;

pub use conversions::old_common_type;
pub use patterns::has_old_regex;
