//! Keeps a pipeline from writing to another pipeline's table.
//!
//! A table belongs to the file that declares it. If that file no longer exists, the table belongs
//! to a pipeline with the same name (the pipeline was moved), or with the same declaration (the
//! pipeline was renamed).

use std::path::{Component, Path, PathBuf};

use delta_log::Snapshot;
use delta_syntax::ast::{Expr, Query, Relation, Select};
use serde::Deserialize;

use super::{Updater, property};
use crate::dataset::short_hash;
use crate::error::{Error, Result};
use crate::events::query;
use crate::tables::local_warehouse;

const OWNER: &str = "pipeline.owner";
const FILE: &str = "pipeline.file";
const DEFINITION: &str = "pipeline.definition";

/// Returns the path of `file` relative to `folder`. Both arguments must be absolute.
fn relative_to(folder: &Path, file: &Path) -> PathBuf {
    let shared = folder
        .components()
        .zip(file.components())
        .take_while(|(left, right)| left == right)
        .count();
    if shared == 0 {
        return file.to_owned();
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}

impl Updater<'_> {
    /// Returns the path of the file that declares the dataset, or an empty string if the script is
    /// not a file. The path is relative to a local warehouse, so that project and warehouse can
    /// move together.
    fn declaring_file(&self) -> String {
        let Some(file) = self.graph.files.get(&self.dataset.place.file) else {
            return String::new();
        };
        let warehouse = local_warehouse(&self.graph.session);
        warehouse.map_or(file.clone(), |folder| relative_to(&folder, file)).display().to_string()
    }

    fn definition_hash(&self) -> String {
        let mut text = self.dataset.definition_text();
        text.extend(self.dataset.flows.iter().map(|spec| format!("\0{}", spec.query)));
        short_hash(&text)
    }

    pub(super) fn owner_properties(&self) -> [(&'static str, String); 3] {
        [
            (OWNER, self.graph.name.clone()),
            (FILE, self.declaring_file()),
            (DEFINITION, self.definition_hash()),
        ]
    }

    pub(super) fn has_owner_properties(&self, table: &Snapshot) -> bool {
        let file = self.declaring_file();
        property(table, FILE) == Some(&file)
            && (!file.is_empty() || property(table, OWNER) == Some(&self.graph.name))
    }

    /// Returns the pipeline that last ran this dataset, according to the event log. This serves as
    /// the owner of a table with `pipeline.format` 1, which stores no owner.
    async fn last_writer(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Row {
            pipeline: String,
        }
        let Some(log) = crate::events::existing_log(&self.graph.session).await? else {
            return Ok(None);
        };
        let lower = |text| Expr::call("lower", [text]);
        let is_own = lower(Expr::column("dataset")).equals(lower(Expr::text(&self.dataset.name)));
        let kinds = ["dataset_updated", "dataset_unchanged"];
        let has_run =
            Expr::any(kinds.map(|kind| Expr::column("event_type").equals(Expr::text(kind))));
        let select = Relation::from(log).select([Expr::column("pipeline")]);
        let mut last = Query::from(Select { filter: Some(is_own.and(has_run)), ..select });
        last.organization.order_by = vec![Expr::column("timestamp").sorted(true)];
        last.organization.limit = Some(Expr::whole(1));
        Ok(query::<Row>(self.graph, last).await?.pop().map(|row| row.pipeline))
    }

    pub(super) async fn check_owner(&self, table: &Snapshot) -> Result<()> {
        if self.takes_over {
            return Ok(());
        }
        let owner = match property(table, OWNER) {
            Some(owner) => Some(owner.to_owned()),
            None => self.last_writer().await?,
        };
        let Some(owner) = owner else { return Ok(()) };
        let stored = property(table, FILE).filter(|file| !file.is_empty());
        let warehouse = local_warehouse(&self.graph.session).unwrap_or_default();
        let file = stored.and_then(|file| warehouse.join(file).canonicalize().ok());
        let is_own = match &file {
            Some(file) if !self.graph.files.is_empty() => {
                self.graph.files.values().any(|own| own == file)
            }
            Some(_) => owner == self.graph.name,
            None => {
                owner == self.graph.name
                    || (stored.is_some()
                        && property(table, DEFINITION) == Some(&self.definition_hash()))
            }
        };
        if is_own {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} belongs to the pipeline `{owner}`{}. Give the dataset another name. If it has moved from there to \
             here, run once with --take-over",
            self.dataset.name,
            file.map(|file| format!(" in `{}`", file.display())).unwrap_or_default()
        )))
    }
}
