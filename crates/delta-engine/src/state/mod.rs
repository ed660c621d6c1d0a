//! The engine's state, split by lifetime.
//!
//! | Type | Lives for | Holds |
//! |---|---|---|
//! | [`Engine`] | The process | Memory pool, functions and snapshot cache. No credentials |
//! | [`SessionData`] | One user's session | Catalogs, credentials, settings, temporary objects and the open transaction |
//! | [`StatementContext`] | One statement | Its start time, progress, cancellation and notices |

pub(crate) mod app_writes;
mod catalogs;
mod dynamic_sql;
mod engine;
mod registration;
mod session;
pub(crate) mod settings;
mod spark_settings;
mod statement;
mod task_settings;
mod temp_files;
mod transaction;
pub(crate) mod variables;

pub(crate) use catalogs::{Attached, CatalogId, FullName, Namespace, OpenCatalog, Source};
pub(crate) use dynamic_sql::Runnable;
pub use engine::Engine;
pub(crate) use engine::EngineOptions;
pub(crate) use registration::Registration;
pub(crate) use session::SessionData;
pub use statement::{Distributor, StatementContext};
pub use task_settings::TaskSettings;
pub(crate) use transaction::{Ended, OpenTransaction};
