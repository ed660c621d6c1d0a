//! Unity Catalog, for delta-sql and for any DataFusion session.
//!
//! ```no_run
//! use datafusion::prelude::SessionContext;
//! use delta_unity::UnityCatalog;
//!
//! # async fn example(token: String) -> Result<(), Box<dyn std::error::Error>> {
//! let catalog = UnityCatalog::builder("https://unity.example.com", "main").with_token(token);
//! let context = SessionContext::new();
//! delta_provider::install(&context)?;
//! context.register_catalog("main", catalog.connect().await?.provider().await?);
//! context.sql("DELETE FROM main.sales.orders WHERE amount = 0").await?.collect().await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`UnityCatalog`] implements the `Catalog` trait of `delta-catalog`, which also creates and drops
//! tables. [`UnityProvider`] is the same catalog as a DataFusion `CatalogProvider`.

mod catalog;
mod credentials;
mod external;
mod managed;
mod mirror;
mod provider;
mod rest;

pub use catalog::{UnityBuilder, UnityCatalog};
pub use delta_catalog;
pub use provider::UnityProvider;
pub use rest::TokenSource;
