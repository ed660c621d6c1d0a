//! Finds tables and views by name.
//!
//! [`Catalog`] is all that the engine knows of where names are kept. [`FolderCatalog`] keeps them in the
//! warehouse's folder.

mod catalog;
mod folder;
mod object;

pub use catalog::Catalog;
pub use folder::FolderCatalog;
pub use object::{DEFAULT_SCHEMA, Name, Object, ShallowClone, View, ViewColumn};
