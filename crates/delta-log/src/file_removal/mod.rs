//! The operations that delete a table's data files: VACUUM, ERASE and DROP. They never run
//! automatically.

mod borrowing;
mod dropping;
mod erasure;
mod usage;
mod vacuum;

pub use borrowing::BorrowedFiles;
pub use dropping::{PlannedDrop, check_not_dropping, finish_drop, has_unfinished_drop, plan_drop};
pub use erasure::Erasure;
pub use vacuum::{Vacuum, VacuumOptions, explain_missing_file};
