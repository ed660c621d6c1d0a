//! Appends the new rows of each flow to a streaming table.

use std::collections::HashSet;

use arrow::datatypes::SchemaRef;
use delta_syntax::{CreateTable, TableName};
use futures::TryStreamExt;

use super::Updater;
use super::truncation::check_no_truncation;
use crate::dataset::FlowSpec;
use crate::error::{Error, Result};
use crate::events::AUTO_COMPACT;
use crate::expectations::checked_query;
use crate::flow::{Destination, Flow, FlowOptions};

/// The maximum number of trial queries in the search for unreadable files. Files that are still
/// unchecked after that are left for a later run, like the unreadable files.
const MAX_TRIALS: usize = 64;

/// Names a list of files for a message, as in "`a.csv` and 2 other files".
fn some_files(files: &[String]) -> String {
    match files {
        [only] => format!("`{only}`"),
        [first, _] => format!("`{first}` and 1 other file"),
        [first, others @ ..] => format!("`{first}` and {} other files", others.len()),
        [] => String::new(),
    }
}

impl Updater<'_> {
    /// Appends the new rows of every flow to the dataset's table, or to the table `events` for AUTO
    /// CDC. A flow that is waiting for input does not block the other flows.
    pub(super) async fn append_all(&mut self, events: Option<&TableName>) -> Result<()> {
        let mut waiting = None;
        let mut has_table = false;
        // Each flow commits separately, so validate the later flows before the first flow commits.
        if self.must_replace || self.dataset.can_reject_rows() {
            for spec in self.dataset.flows.iter().skip(1) {
                match self.validate_rows(spec, events).await {
                    Err(error) if !error.is_waiting_for_input() => {
                        return Err(error.at(&spec.place));
                    }
                    _ => {}
                }
            }
        }
        for spec in &self.dataset.flows {
            match self.append(spec, events).await.map_err(|error| error.at(&spec.place)) {
                Err(error) if error.is_waiting_for_input() => waiting = Some(error),
                outcome => has_table = outcome.map(|()| true)?,
            }
        }
        waiting.filter(|_| !has_table).map_or(Ok(()), Err)
    }

    pub(super) fn options_of(&self, spec: &FlowSpec, events: Option<&TableName>) -> FlowOptions {
        let mut options = self.options(&spec.name);
        if let Some(events) = events {
            let properties = vec![(AUTO_COMPACT.to_owned(), "true".to_owned())];
            options.definition = CreateTable { properties, ..CreateTable::new(events.clone()) };
            options.is_from_scratch = false;
        }
        options
    }

    /// Plans the query of `spec` in `flow`, and returns its columns.
    async fn plan(&self, flow: &mut Flow<'_>, spec: &FlowSpec) -> Result<SchemaRef> {
        let is_change_feed = self.change_feeds.contains(&spec.name);
        let query = checked_query(flow.context(), self.dataset, spec, is_change_feed)?;
        Ok(flow.plan(&query, true).await?)
    }

    /// Runs a flow's new rows through the expectations, without writing anything.
    async fn validate_rows(&mut self, spec: &FlowSpec, events: Option<&TableName>) -> Result<()> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, self.options_of(spec, events)).await?;
        let columns = self.plan(&mut flow, spec).await?;
        let checker = self.row_checker(&flow, &columns).await?;
        let outcome = checker.pass(flow.rows().await?).try_for_each(|_| async { Ok(()) }).await;
        self.record(&checker, false)?;
        // Ignore a read error here, because `append` skips unreadable files and loads the rest. A
        // full refresh skips no file, so it must fail now.
        if !self.must_replace && !flow.new_files().is_empty() {
            return Ok(());
        }
        outcome.map_err(|error| Error::invalid(error.to_string()).during_row_processing())
    }

    /// Appends the new rows of one flow. If only some files cannot be read, they are left for a
    /// later run and the others are loaded, except in a full refresh, which fails.
    async fn append(&mut self, spec: &FlowSpec, events: Option<&TableName>) -> Result<()> {
        let mut options = self.options_of(spec, events);
        let mut files = Vec::new();
        let error = match self.append_rescuing(spec, events, &options, &mut files).await {
            Err(error) if error.is_data_error() && files.len() > 1 && !self.must_replace => error,
            outcome => return outcome,
        };
        let (held, cause) = self.find_unreadable(spec, &options, &files).await?;
        let Some(cause) = cause.filter(|_| held.len() < files.len()) else { return Err(error) };
        options.skipped_files = held.iter().cloned().collect();
        self.append_rescuing(spec, events, &options, &mut Vec::new()).await?;
        self.update.omissions.push(Error::held_back(some_files(&held), cause).at(&spec.place));
        Ok(())
    }

    /// Appends a flow's new rows, and after a data error retries with the column `_rescued_data`. A
    /// table thus gains that column only when a value needs it.
    async fn append_rescuing(
        &mut self,
        spec: &FlowSpec,
        events: Option<&TableName>,
        options: &FlowOptions,
        files: &mut Vec<String>,
    ) -> Result<()> {
        let error = match self.append_with(spec, events, options.clone(), files).await {
            Err(error) if error.is_data_error() && !files.is_empty() && !self.must_replace => error,
            outcome => return outcome,
        };
        let options = FlowOptions { rescues: true, ..options.clone() };
        // Adding `_rescued_data` may make the query invalid, as in a UNION. Then report the first
        // error.
        if self.try_query(spec, options.clone()).await.is_err() {
            return Err(error);
        }
        self.append_with(spec, events, options, files).await
    }

    /// Bisects the new `files` to find the files on which the query fails. Returns those files and
    /// the first error.
    async fn find_unreadable(
        &self,
        spec: &FlowSpec,
        options: &FlowOptions,
        files: &[String],
    ) -> Result<(Vec<String>, Option<Error>)> {
        let mut pending = vec![files];
        let mut held = Vec::new();
        let mut cause = None;
        for _ in 0..MAX_TRIALS {
            let Some(part) = pending.pop() else { break };
            let taken: HashSet<_> = part.iter().collect();
            let skipped_files =
                files.iter().filter(|file| !taken.contains(file)).cloned().collect();
            let options = FlowOptions { skipped_files, ..options.clone() };
            let mut outcome = self.try_query(spec, options.clone()).await;
            if outcome.is_err()
                && self.try_query(spec, FlowOptions { rescues: true, ..options }).await.is_ok()
            {
                outcome = Ok(());
            }
            match outcome {
                Err(error) if error.is_data_error() && part.len() == 1 => {
                    held.extend_from_slice(part);
                    cause.get_or_insert(error);
                }
                Err(error) if error.is_data_error() => {
                    let (first, second) = part.split_at(part.len() / 2);
                    pending.extend([second, first]);
                }
                Err(error) if error.is_transient() => return Err(error),
                // Ignore other errors, because a subset of the files may lack a column that the
                // query names.
                _ => {}
            }
        }
        held.extend(pending.concat());
        Ok((held, cause))
    }

    async fn try_query(&self, spec: &FlowSpec, options: FlowOptions) -> Result<()> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, options).await?;
        self.plan(&mut flow, spec).await?;
        let mut rows = flow.rows().await?;
        while rows.next_batch().await?.is_some() {}
        Ok(())
    }

    /// Makes one attempt to append a flow's new rows. Sets `files` to the new files that the flow
    /// tried to read, even if the attempt fails.
    async fn append_with(
        &mut self,
        spec: &FlowSpec,
        events: Option<&TableName>,
        options: FlowOptions,
        files: &mut Vec<String>,
    ) -> Result<()> {
        let mut context = self.begin_statement();
        let replaces = options.is_from_scratch;
        let mut flow = Flow::new(&mut context, options).await?;
        if events.is_none() {
            self.check_not_created_meanwhile(&flow)?;
        }
        let columns = self.plan(&mut flow, spec).await;
        *files = flow.new_files();
        let columns = columns?;
        if let Some(cdc) = &spec.cdc {
            cdc.target_schema(&columns)?;
        }
        if let Some(table) = flow.existing().filter(|_| {
            !replaces && (events.is_some() || self.dataset.definition.columns.is_empty())
        }) {
            check_no_truncation(&columns, table)?;
        }
        let destination = match flow.existing() {
            Some(_) if !replaces => flow.has_new_input().then_some(Destination::Append),
            _ => Some(Destination::Create),
        };
        if let Some(destination) = destination {
            if events.is_none() {
                self.set_state_properties(&mut flow);
            }
            let report = self.write(&mut flow, destination, &columns).await?;
            if events.is_none() {
                self.record_commit(&report);
            }
        }
        self.collect_notices(&flow);
        let changed = flow.changed_files();
        if !changed.is_empty() && !self.dataset.is_quarantine {
            self.update.omissions.push(Error::invalid(format!(
                "{} changed after being loaded, and the table has only what was there then. Run with --full-refresh to \
                 load it all again, or move the file away and deliver its new rows under a new name",
                some_files(&changed)
            )).at(&spec.place));
        }
        Ok(())
    }
}
