//! Declarative pipelines: streaming tables, materialized views, expectations and AUTO CDC.
//!
//! ```text
//! .sql files ── syntax ──▶ declarations ── graph ──▶ datasets in order ── run ──▶ update ──▶ one commit
//!                                                                          └──▶ event log ──▶ report
//! ```
//!
//! A pipeline keeps no state of its own. What each flow has read is in the log of the table that it
//! writes, in the same commit as the rows, so a run can be killed or repeated at any point.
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
mod error;
mod events;
mod expectations;
mod flow;
mod graph;
mod report;
mod run;
mod same_sql;
mod settings;
mod sieve;
mod status;
mod tables;
mod update;

use std::sync::Arc;

use delta_engine::Session;

pub use error::{Error, Result};
pub use run::{Run, Stop};
pub use status::{State, Update};

/// A checked graph of datasets on one warehouse.
#[derive(Debug)]
pub struct Pipeline(Arc<graph::Graph>);

impl Pipeline {
    /// Parses scripts, each given as its name and its text, and checks their names and references.
    /// The event log knows the pipeline by `name`. A table belongs to the script that declares it, if the
    /// script's name is the path of its file, and otherwise to the pipeline of this `name`.
    pub async fn load(session: &Session, name: &str, scripts: &[(&str, &str)]) -> Result<Self> {
        graph::Graph::build(session.fork(), name, scripts).await.map(Arc::new).map(Self)
    }

    /// The names of the datasets, each after those that it reads.
    pub fn datasets(&self) -> impl Iterator<Item = &str> {
        self.0.datasets.iter().map(|dataset| dataset.name.as_str())
    }

    /// Plans every query, and writes nothing. Returns the graph as text.
    pub async fn check(&self) -> Result<String> {
        update::check_all(&self.0).await.map(|notes| self.0.describe(&notes))
    }

    /// Brings the datasets up to date, and returns how each has fared. A dataset's failure is among
    /// those results, and is no error of this call.
    pub async fn run(&self, options: Run) -> Result<Vec<Update>> {
        run::run(&self.0, options).await
    }

    /// One HTML page that needs nothing else, with the graph and what the event log says of it.
    pub async fn report(&self) -> Result<String> {
        report::page(&self.0).await
    }
}
