//! Declarative pipelines: streaming tables, materialized views, expectations and AUTO CDC.
//!
//! ```text
//! .sql files ──▶ declarations ──▶ datasets in dependency order ── run ──▶ a commit per flow
//!                                                                  └──▶ event log ──▶ report
//! ```
//!
//! A pipeline needs no separate checkpoints. Each flow's position in its input is stored in the
//! target table's log, in the same commit as the rows, so a run can be killed or repeated at any
//! point.
//!
//! ```no_run
//! use delta_engine::Session;
//! use delta_pipeline::{Pipeline, Run};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let session = Session::builder("./delta-warehouse").build()?;
//! let sql = "CREATE STREAMING TABLE orders AS FROM STREAM read_files('landing/')";
//! let pipeline = Pipeline::load(&session, "shop", &[("shop.sql", sql)]).await?;
//! for update in pipeline.run(Run::default()).await? {
//!     println!("{update}");
//! }
//! # Ok(())
//! # }
//! ```

mod cdc;
mod dataset;
mod erasure_filter;
mod error;
mod events;
mod expectations;
mod flow;
mod graph;
mod report;
mod run;
mod same_sql;
mod settings;
mod status;
mod tables;
mod update;

use std::sync::Arc;

use delta_engine::Session;
use futures::FutureExt;
use futures::future::BoxFuture;

pub use error::{Error, Result};
pub use run::{Run, Stop};
pub use status::{State, Update};

/// A parsed pipeline: its streaming tables and materialized views, in dependency order.
#[derive(Debug)]
pub struct Pipeline(Arc<graph::Graph>);

// The methods return boxed futures, so that they are compiled once, here, and not in each crate
// that awaits them.
impl Pipeline {
    /// Parses a pipeline from `scripts`, each a pair of name and SQL text, and resolves its
    /// dependencies.
    ///
    /// `name` identifies the pipeline in the event log. If a script's name is the path of a file,
    /// that file owns the tables that the script declares. Otherwise the pipeline called `name`
    /// owns them.
    ///
    /// # Errors
    /// Fails if a statement or setting is invalid, a name is unknown or declared twice, the
    /// pipeline has no dataset, or the dependencies form a cycle.
    pub fn load<'a>(
        session: &'a Session,
        name: &'a str,
        scripts: &'a [(&str, &str)],
    ) -> BoxFuture<'a, Result<Self>> {
        async move {
            let graph = graph::Graph::build(session.fork(), name, scripts).await?;
            Ok(Self(Arc::new(graph)))
        }
        .boxed()
    }

    /// Returns the names of the datasets in dependency order.
    pub fn datasets(&self) -> impl Iterator<Item = &str> {
        self.0.datasets.iter().map(|dataset| dataset.name.as_str())
    }

    /// Plans every query without writing anything, and returns the dependency graph as text.
    ///
    /// # Errors
    /// Fails if a query cannot be planned, or an existing table has another owner or needs a full
    /// refresh.
    pub fn check(&self) -> BoxFuture<'_, Result<String>> {
        async move { update::check_all(&self.0).await.map(|notes| self.0.describe(&notes)) }.boxed()
    }

    /// Brings the datasets up to date, and returns the outcome for each dataset. A dataset that
    /// fails is reported in its [`Update`].
    ///
    /// # Errors
    /// Fails only if the event log cannot be written.
    pub fn run(&self, options: Run) -> BoxFuture<'_, Result<Vec<Update>>> {
        async move { run::run(&self.0, options).await }.boxed()
    }

    /// Returns a self-contained HTML page with the lineage graph and the pipeline's history from
    /// the event log.
    ///
    /// # Errors
    /// Fails if the event log cannot be read.
    pub fn report(&self) -> BoxFuture<'_, Result<String>> {
        async move { report::page(&self.0).await }.boxed()
    }
}
