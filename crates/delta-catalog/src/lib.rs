//! Finds tables, views and functions by name.
//!
//! The engine resolves names only through the [`Catalog`] trait. [`FolderCatalog`] implements the
//! trait on top of a warehouse folder.

mod catalog;
mod folder;
mod object;

pub use catalog::Catalog;
pub use folder::FolderCatalog;
pub use object::{
    DEFAULT_CATALOG, DEFAULT_SCHEMA, Description, Function, Name, Object, Parameter, Returns,
    ShallowClone, Table, View, ViewColumn,
};
