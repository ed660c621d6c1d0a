//! Updates an AUTO CDC target: appends new events to a separate table of events, and merges them
//! from there into the target.

use delta_log::{Snapshot, TableStore, same_name};
use delta_sources::stored::EVENTS;
use delta_syntax::ast::{Expr, Ident, Query, Relation, RelationKind, Select};
use delta_syntax::{TableName, Write};

use super::{Updater, property};
use crate::cdc::{Cdc, Events};
use crate::dataset::FlowSpec;
use crate::error::{Error, Result};
use crate::flow::{Destination, Flow, FlowQuery, conflict};
use crate::status::State;
use crate::tables::{find_table, lookup, path_of};

/// The name of the internal flow that reads the stored change events and writes the AUTO CDC
/// target.
const FLOW: &str = "AUTO CDC";

/// Returns the name of the folder that holds a target's events.
fn events_of(table: Option<&Snapshot>) -> Option<String> {
    Some(property(table?, EVENTS)?.to_owned())
}

impl Updater<'_> {
    /// Stores the new change events and applies them to the target. A target that is created or
    /// replaced gets a new folder of events, so that a single commit switches both the rows and the
    /// events.
    pub(super) async fn apply_changes(
        &mut self,
        cdc: &Cdc,
        existing: Option<Snapshot>,
    ) -> Result<()> {
        let folder = lookup(&self.graph.session).warehouse().events_folder(&self.dataset.key)?;
        let before = events_of(existing.as_ref());
        let own = before
            .clone()
            .filter(|_| !self.must_replace)
            .unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        let earlier = before.as_deref().map(|name| folder.child(name)).transpose()?;
        self.earlier_rows = earlier.map(|events| path_of(&events).into());
        let log = path_of(&folder.child(&own)?);
        let outcome = self.apply_through(cdc, &log, &own, before.as_deref()).await;
        if outcome.is_ok() && self.update.state != State::Updated {
            return Ok(());
        }
        let current =
            events_of(find_table(&self.graph.session, self.dataset.table()).await?.as_ref());
        if current.as_ref() == Some(&own) {
            return outcome.and(remove_all_but(&folder, &own).await);
        }
        // The target does not refer to this run's events, because another run committed first or
        // this run has failed. On failure, delete the events, unless the error is transient and no
        // other run has won: then the commit may have landed after all.
        let has_lost_race = current != before;
        if outcome.as_ref().is_err_and(|error| has_lost_race || !error.is_transient()) {
            delta_log::delete_folder(&folder, &own).await?;
        }
        outcome.map_err(
            |error| if has_lost_race { conflict(self.dataset.table()).into() } else { error },
        )
    }

    /// Appends the new events to the table `log`, and merges them into the target. `log` is the
    /// table in the folder `own`, and `before` is the folder that the target has
    /// referred to so far.
    async fn apply_through(
        &mut self,
        cdc: &Cdc,
        log: &TableName,
        own: &str,
        before: Option<&str>,
    ) -> Result<()> {
        self.change_feeds.clear();
        for spec in &self.dataset.flows {
            if self.is_change_feed(spec, log).await.map_err(|error| error.at(&spec.place))? {
                self.change_feeds.push(spec.name.clone());
            }
        }
        let followed = if before == Some(own) { self.follow_edits(cdc, log).await? } else { None };
        self.append_all(Some(log)).await?;

        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, self.options(FLOW)).await?;
        if events_of(flow.existing()).as_deref() != before {
            return Err(Error::invalid("another run has replaced the table"));
        }
        let is_edited = flow.is_edited().await?;
        if is_edited && flow.existing().map(Snapshot::version) != followed {
            return Err(conflict(self.dataset.table()).into());
        }
        let events = self.plan_events(&mut flow, log).await?;
        let existing = flow.existing().filter(|_| !self.must_replace).cloned();
        if existing.is_some() && !flow.has_new_input() && !is_edited {
            return Ok(());
        }
        self.set_state_properties(&mut flow);
        flow.set_property(EVENTS, own);
        let report = if let Some(table) = existing {
            let merge = cdc.merge(self.dataset.table().clone(), table.schema(), &events)?;
            flow.write(Write::ChangeRows(Box::new(merge))).await
        } else {
            flow.write_rows(cdc.all_rows(&events)?, Destination::Create).await
        };
        let report = report.map_err(|error| Error::from(error).during_row_processing())?;
        self.record_commit(&report);
        Ok(())
    }

    async fn plan_events(&self, flow: &mut Flow<'_>, log: &TableName) -> Result<Events> {
        // Skip commits that update or delete stored events. Only ERASE and `follow_edits` make such
        // commits, and the target already reflects their changes.
        let all = log.clone();
        let options = vec![(Ident::new("skipChangeCommits"), Expr::boolean(true))];
        let new = Relation::from(RelationKind::Stream(Box::new(all.clone().into()), options));
        let text = Query::from(Select::all_of(new.clone())).into();
        let columns = flow.plan(&FlowQuery { text, texts: Vec::new() }, true).await?;
        Ok(Events { all, new, columns, is_change_feed: !self.change_feeds.is_empty() })
    }

    /// Rewrites the stored events of the keys whose target rows another statement has changed, so
    /// that a later event does not undo the edit. Returns the target's version if the target may
    /// have been edited.
    async fn follow_edits(&self, cdc: &Cdc, log: &TableName) -> Result<Option<u64>> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, self.options(FLOW)).await?;
        let is_edited = flow.is_edited().await?;
        let Some(target) = flow.existing().filter(|_| is_edited).cloned() else { return Ok(None) };
        let events = self.plan_events(&mut flow, log).await?;
        let merge = cdc.follow(self.dataset.table().clone(), target.schema(), &events)?;
        flow.write_elsewhere(Write::ChangeRows(Box::new(merge)))
            .await
            .map_err(|error| Error::from(error).during_row_processing())?;
        Ok(Some(target.version()))
    }

    /// Returns whether a flow's rows have the column `_change_type`, which marks a Delta change
    /// feed.
    async fn is_change_feed(&self, spec: &FlowSpec, log: &TableName) -> Result<bool> {
        // First infer the schema from the start of each file, which is usually enough. Read whole
        // files only if that fails.
        for max_sample_files in [Some(usize::MAX), None] {
            let mut context = self.begin_statement();
            context.max_sample_files = max_sample_files;
            let options = self.options_of(spec, Some(log));
            let mut flow = Flow::new(&mut context, options).await?;
            let query = FlowQuery::parse(flow.context(), &spec.query)?;
            match flow.plan(&query, true).await.map_err(Error::from) {
                Ok(columns) => {
                    return Ok(columns
                        .fields()
                        .iter()
                        .any(|own| same_name(own.name(), "_change_type")));
                }
                Err(error) if error.is_waiting_for_input() => break,
                Err(error) if max_sample_files.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(false)
    }
}

async fn remove_all_but(folder: &TableStore, kept: &str) -> Result<()> {
    for entry in folder
        .entries()
        .await?
        .into_iter()
        .filter(|entry| entry.name != kept && !entry.name.starts_with('.'))
    {
        delta_log::delete_folder(folder, &entry.name).await?;
    }
    Ok(())
}
