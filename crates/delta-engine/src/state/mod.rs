//! The engine's state, split by lifetime.
//!
//! | Type | Lives for | Holds |
//! |---|---|---|
//! | [`Engine`] | The process | Memory pool, functions and snapshot cache. No credentials |
//! | [`SessionData`] | One user's session | Catalog, credentials, settings and temporary views |
//! | [`StatementContext`] | One statement | Its start time, progress, cancellation and notices |

pub(crate) mod app_writes;
mod engine;
mod session;
pub(crate) mod settings;
mod spark_settings;
mod statement;
mod task_settings;
mod temp_files;

pub use engine::Engine;
pub(crate) use engine::EngineOptions;
pub(crate) use session::SessionData;
pub use statement::{Distributor, StatementContext};
pub use task_settings::TaskSettings;
