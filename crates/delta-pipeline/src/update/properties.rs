//! The table properties that record which pipeline and definition created a table.
//! `pipeline.format` is the version of these properties.
//!
//! | Property | Holds |
//! |---|---|
//! | `pipeline.format` | `2` |
//! | `pipeline.migrated` | `true`, if the table was in format 1 |
//! | `pipeline.owner`, `pipeline.file` | The pipeline's name, and the declaring file |
//! | `pipeline.definition` | A hash of the declaration, to recognize a renamed pipeline |
//! | `pipeline.layout` | `view`, or a streaming table's columns, partitioning and CDC rules |
//! | `pipeline.clauses` | A hash of the clustering, comment, properties and flows |
//! | `pipeline.flows` | JSON that maps each flow's name to the select list of its change events |
//! | `pipeline.inputs` | A fingerprint of the inputs that a materialized view was computed from |
//! | `pipeline.version` | The table version that holds a materialized view's last result |
//! | `pipeline.events`, `pipeline.keys` | An AUTO CDC target's folder of events, and its keys |
//! | `pipeline.files.*` | The columns found so far in a stream's files |
//! | `pipeline.place.*` | A hash of the location of a stream's files |
//!
//! Format 1 has no owner or keys, and stores hashes instead of SQL. The first run on such a table
//! migrates it.

use std::collections::BTreeMap;

use delta_log::Snapshot;
use delta_sources::stored::{FORMAT, KEYS, MIGRATED, is_from_format_1};
use delta_syntax::pipeline::Kind;

use super::{Updater, property};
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

/// The value of `pipeline.layout` for every materialized view.
const VIEW: &str = "view";

/// Returns whether the property value `stored` matches `sql`. With `pipeline.format` 1, the value
/// is a hash of the SQL.
fn matches_stored(table: &Snapshot, stored: &str, sql: &str) -> bool {
    if property(table, FORMAT) == Some("1") && !sql.is_empty() {
        has_hash_of_format_1(sql, stored)
    } else {
        is_same_sql(stored, sql)
    }
}

impl Updater<'_> {
    fn clauses(&self, flows: &str) -> String {
        short_hash(&(self.dataset.clauses_text() + flows))
    }

    /// Returns the `pipeline.*` properties that describe the dataset's current definition and
    /// owner.
    fn state_properties(&self) -> Vec<(&'static str, String)> {
        let dataset = self.dataset;
        let flows = serde_json::json!(dataset.event_columns_by_flow()).to_string();
        let is_view = dataset.kind == Kind::Materialized;
        let mut state_properties = vec![
            (FORMAT, CURRENT_FORMAT.to_owned()),
            (LAYOUT, if is_view { VIEW.to_owned() } else { dataset.layout() }),
            (CLAUSES, self.clauses(&flows)),
            (FLOWS, flows),
        ];
        state_properties
            .extend(dataset.cdc().map(|cdc| (KEYS, serde_json::json!(cdc.keys).to_string())));
        state_properties.extend(self.owner_properties());
        state_properties.extend(self.is_migrated.then(|| (MIGRATED, true.to_string())));
        state_properties
    }

    pub(super) fn set_state_properties(&self, flow: &mut Flow) {
        for (key, value) in self.state_properties() {
            flow.set_property(key, &value);
        }
    }

    fn has_layout(&self, table: &Snapshot) -> bool {
        let stored = property(table, LAYOUT).unwrap_or_default();
        let layout = self.dataset.layout();
        if self.dataset.kind == Kind::Materialized {
            return stored == VIEW;
        }
        // With `pipeline.format` 1, the hash of an AUTO CDC layout also covers whether the source
        // is a change feed, so accept either answer.
        ["", " feed false", " feed true"]
            .iter()
            .any(|ending| matches_stored(table, stored, &format!("{layout}{ending}")))
    }

    /// Fails if a flow seems to have been renamed, which would read its input again, or if a flow's
    /// AUTO CDC clauses differ from the clauses that produced its stored events.
    fn check_flows(&self, table: &Snapshot) -> Result<()> {
        let old: BTreeMap<String, String> =
            serde_json::from_str(property(table, FLOWS).unwrap_or_default()).unwrap_or_default();
        let new = self.dataset.event_columns_by_flow();
        let gone = old.keys().find(|name| !new.contains_key(*name));
        if let Some((gone, added)) = gone.zip(new.keys().find(|name| !old.contains_key(*name))) {
            return Err(Error::invalid(format!(
                "the flow {gone} is gone and {added} is new, which would read everything again. Keep the old name, or run with \
                 --full-refresh. If they have different sources, remove the one in an earlier run"
            )));
        }
        let differs = |(name, rules): &(&String, &String)| {
            old.get(*name).is_some_and(|old| !matches_stored(table, old, rules))
        };
        match new.iter().find(differs) {
            Some((name, _)) => Err(Error::invalid(format!(
                "the flow {name} has other COLUMNS, SEQUENCE BY or APPLY AS DELETE than its events so far. Run the pipeline with --full-refresh"
            ))),
            None => Ok(()),
        }
    }

    /// Returns the dataset's table, if it exists. Fails if this pipeline does not own the table, or
    /// if the definition has changed in a way that needs a full refresh.
    pub(super) async fn existing(&mut self) -> Result<Option<Snapshot>> {
        let name = &self.dataset.name;
        let Some(table) = find_table(&self.graph.session, self.dataset.table()).await? else {
            return Ok(None);
        };
        self.is_migrated = is_from_format_1(&table);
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
        if self.must_replace
            && self.dataset.is_refresh_disabled_by(table.metadata().properties.iter())
        {
            self.must_replace = false;
            self.update.notices.push(format!(
                "Warning: the table's property {RESET_ALLOWED} spares it the full refresh. ALTER TABLE can unset that."
            ));
        }
        if !self.must_replace {
            if !self.has_layout(&table) {
                return refusal(
                    "its kind, columns, partitions or rules for changes differ from the table's. Run the pipeline with --full-refresh",
                );
            }
            self.check_flows(&table)?;
        }
        Ok(Some(table))
    }

    /// Updates an existing table's clauses, flow names and owner to match the definition, without
    /// changing its rows.
    pub(super) async fn alter(&mut self, table: &Snapshot) -> Result<()> {
        let flows = property(table, FLOWS).unwrap_or_default();
        let has_clauses = property(table, CLAUSES) == Some(&self.clauses(flows));
        let old: BTreeMap<String, String> = serde_json::from_str(flows).unwrap_or_default();
        let is_current = has_clauses
            && old.keys().eq(self.dataset.event_columns_by_flow().keys())
            && property(table, FORMAT) == Some(CURRENT_FORMAT)
            && self.has_owner_properties(table);
        if is_current {
            return Ok(());
        }
        let mut statements = if has_clauses { Vec::new() } else { self.dataset.alter_statements() };
        statements.push(self.dataset.set_properties(self.state_properties()));
        let mut session = self.graph.session.fork();
        for statement in statements {
            session.execute_built(statement, self.progress.clone()).await?;
        }
        if !has_clauses {
            self.update.state = State::Updated;
        }
        Ok(())
    }
}
