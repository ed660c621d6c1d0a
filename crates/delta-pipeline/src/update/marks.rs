//! The properties by which a table says which definition has made it. The first is their version.
//!
//! | Property | Holds |
//! |---|---|
//! | `pipeline.format` | `2` |
//! | `pipeline.owner`, `pipeline.file` | The pipeline's name, and the file that declares the dataset |
//! | `pipeline.definition` | A hash of the whole declaration, by which a renamed pipeline is known |
//! | `pipeline.layout` | `view`, or as SQL what a streaming table cannot change |
//! | `pipeline.clauses` | A hash of what it can change |
//! | `pipeline.flows` | As JSON, the names of its flows, each with the SQL by which it makes change events |
//! | `pipeline.inputs`, `pipeline.version` | What a materialized view was computed from, and in which of its versions |
//! | `pipeline.events`, `pipeline.keys` | The folder with the events of an AUTO CDC target, and its keys |
//! | `pipeline.files.*`, `pipeline.place.*` | The columns of a stream's files so far, and a hash of where they are |
//!
//! Format 1 has no owner or keys, and has hashes in place of SQL. The first run migrates it.

use std::collections::BTreeMap;

use delta_log::Snapshot;
use delta_sources::stored::{FORMAT, KEYS};
use delta_syntax::pipeline::Kind;
use delta_syntax::quote_text;

use super::{Work, property};
use crate::dataset::short_hash;
use crate::error::{Error, Result};
use crate::flow::Flow;
use crate::same_sql::{has_hash_of_format_1, is_same_sql};
use crate::settings::RESET_ALLOWED;
use crate::status::State;
use crate::tables::find_table;

const CURRENT_FORMAT: &str = "2";
const LAYOUT: &str = "pipeline.layout";
const CLAUSES: &str = "pipeline.clauses";
const FLOWS: &str = "pipeline.flows";

/// The layout of each materialized view.
const VIEW: &str = "view";

/// Whether a table's property stands for this SQL.
fn stands_for(table: &Snapshot, stored: &str, sql: &str) -> bool {
    if property(table, FORMAT) == Some("1") && !sql.is_empty() {
        has_hash_of_format_1(sql, stored)
    } else {
        is_same_sql(stored, sql)
    }
}

impl Work<'_> {
    fn clauses(&self, flows: &str) -> String {
        short_hash(&(self.dataset.alter_statements().concat() + flows))
    }

    fn marks(&self) -> Vec<(&'static str, String)> {
        let dataset = self.dataset;
        let flows = serde_json::json!(dataset.flows()).to_string();
        let is_view = dataset.kind == Kind::Materialized;
        let mut marks = vec![
            (FORMAT, CURRENT_FORMAT.to_owned()),
            (LAYOUT, if is_view { VIEW.to_owned() } else { dataset.layout() }),
            (CLAUSES, self.clauses(&flows)),
            (FLOWS, flows),
        ];
        marks.extend(dataset.cdc().map(|cdc| (KEYS, serde_json::json!(cdc.keys).to_string())));
        marks.extend(self.owner_marks());
        marks
    }

    pub(super) fn mark_as_own(&self, flow: &mut Flow) {
        for (key, value) in self.marks() {
            flow.set_property(key, &value);
        }
    }

    fn has_layout(&self, table: &Snapshot) -> bool {
        let (stored, layout) = (property(table, LAYOUT).unwrap_or_default(), self.dataset.layout());
        if self.dataset.kind == Kind::Materialized {
            return stored == VIEW;
        }
        // For AUTO CDC, format 1 also hashed whether the source was a change feed.
        ["", " feed false", " feed true"]
            .iter()
            .any(|ending| stands_for(table, stored, &format!("{layout}{ending}")))
    }

    /// Fails if what the table's flows have read would be read again, or was read by other rules.
    fn check_flows(&self, table: &Snapshot) -> Result<()> {
        let old: BTreeMap<String, String> =
            serde_json::from_str(property(table, FLOWS).unwrap_or_default()).unwrap_or_default();
        let new = self.dataset.flows();
        let gone = old.keys().find(|name| !new.contains_key(*name));
        if let Some((gone, added)) = gone.zip(new.keys().find(|name| !old.contains_key(*name))) {
            return Err(Error::invalid(format!(
                "the flow {gone} is gone and {added} is new, which would read everything again. Keep the old name, or run with \
                 --full-refresh. If they have different sources, remove the one in an earlier run"
            )));
        }
        let differs = |(name, rules): &(&String, &String)| {
            old.get(*name).is_some_and(|old| !stands_for(table, old, rules))
        };
        match new.iter().find(differs) {
            Some((name, _)) => Err(Error::invalid(format!(
                "the flow {name} has other COLUMNS, SEQUENCE BY or APPLY AS DELETE than its events so far. Run the pipeline with --full-refresh"
            ))),
            None => Ok(()),
        }
    }

    /// The dataset's table, if there is one. Fails if the pipeline must not write to it as it is.
    pub(super) async fn existing(&mut self) -> Result<Option<Snapshot>> {
        let name = &self.dataset.name;
        let Some(table) = find_table(&self.graph.session, name).await? else { return Ok(None) };
        let refusal = |problem: &str| Err(Error::invalid(format!("{name} exists, and {problem}")));
        match property(&table, FORMAT) {
            Some("1" | CURRENT_FORMAT) => self.check_owner(&table).await?,
            Some(_) => return refusal("a newer release has made that table. Use that release"),
            None => {
                return refusal(
                    "no pipeline has made that table. Drop it, or give the dataset another name",
                );
            }
        }
        if self.starts_over && self.dataset.is_spared_by(table.metadata().properties.iter()) {
            self.starts_over = false;
            self.update.notices.push(format!(
                "Warning: the table's property {RESET_ALLOWED} spares it the full refresh. ALTER TABLE can unset that."
            ));
        }
        if !self.starts_over {
            if !self.has_layout(&table) {
                return refusal(
                    "its kind, columns, partitions or rules for changes differ from the table's. Run the pipeline with --full-refresh",
                );
            }
            self.check_flows(&table)?;
        }
        Ok(Some(table))
    }

    /// Gives a table that is not replaced the clauses, flows and owner of the definition.
    pub(super) async fn alter(&mut self, table: &Snapshot) -> Result<()> {
        let flows = property(table, FLOWS).unwrap_or_default();
        let has_clauses = property(table, CLAUSES) == Some(&self.clauses(flows));
        let old: BTreeMap<String, String> = serde_json::from_str(flows).unwrap_or_default();
        let is_current = has_clauses
            && old.keys().eq(self.dataset.flows().keys())
            && property(table, FORMAT) == Some(CURRENT_FORMAT)
            && self.is_marked_as_own(table);
        if is_current {
            return Ok(());
        }
        let mut statements = if has_clauses { Vec::new() } else { self.dataset.alter_statements() };
        let marks = self
            .marks()
            .into_iter()
            .map(|(key, value)| format!("'{key}' = {}", quote_text(&value)));
        statements.push(format!(
            "ALTER TABLE {} SET TBLPROPERTIES ({})",
            self.dataset.name,
            marks.collect::<Vec<_>>().join(", ")
        ));
        let mut session = self.graph.session.fork();
        for sql in statements {
            session.execute_with_progress(&sql, self.progress.clone()).await?;
        }
        if !has_clauses {
            self.update.state = State::Updated;
        }
        Ok(())
    }
}
