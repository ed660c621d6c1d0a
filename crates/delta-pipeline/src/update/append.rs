//! Appends what is new in each of a streaming table's feeds.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::Work;
use super::cut_values::check_nothing_is_cut;
use crate::dataset::Feed;
use crate::error::{Error, Result};
use crate::expectations::checked_query;
use crate::flow::{Flow, FlowOptions, ROWS};

/// How many sets of files the search for unreadable ones tries. What is still in doubt then is held back.
const MAX_TRIALS: usize = 64;

/// `` `a.csv` and 2 other files ``
fn some_files(files: &[String]) -> String {
    match files {
        [only] => format!("`{only}`"),
        [first, _] => format!("`{first}` and 1 other file"),
        [first, others @ ..] => format!("`{first}` and {} other files", others.len()),
        [] => String::new(),
    }
}

impl Work<'_> {
    /// Into the dataset, or into the table of its `events`. One feed that waits does not hold up the others.
    pub(super) async fn append_all(&mut self, events: Option<&str>) -> Result<()> {
        let (mut waiting, mut has_table) = (None, false);
        // Each flow has a commit of its own, so the later ones are tried before the first commits.
        if self.starts_over || self.dataset.can_refuse() {
            for feed in self.dataset.feeds.iter().skip(1) {
                match self.rehearse(feed, events).await {
                    Err(error) if !error.is_not_yet() => return Err(error.at(&feed.place)),
                    _ => {}
                }
            }
        }
        for feed in &self.dataset.feeds {
            match self.append(feed, events).await.map_err(|error| error.at(&feed.place)) {
                Err(error) if error.is_not_yet() => waiting = Some(error),
                outcome => has_table = outcome.map(|()| true)?,
            }
        }
        waiting.filter(|_| !has_table).map_or(Ok(()), Err)
    }

    pub(super) fn options_of(&self, feed: &Feed, events: Option<&str>) -> FlowOptions {
        let mut options = self.options(&feed.name);
        if let Some(events) = events {
            options.definition = format!(
                "CREATE TABLE {events} TBLPROPERTIES (delta.autoOptimize.autoCompact = true)"
            );
            (options.table, options.is_from_scratch) = (events.to_owned(), false);
        }
        options
    }

    fn query_of(&self, feed: &Feed) -> String {
        checked_query(self.dataset, feed, self.change_feeds.contains(&feed.name))
    }

    /// Passes a feed's new rows through the expectations, and writes nothing.
    async fn rehearse(&mut self, feed: &Feed, events: Option<&str>) -> Result<()> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, self.options_of(feed, events)).await?;
        let columns = flow.plan(&self.query_of(feed), true).await?;
        let gate = self.gate(&flow, &columns).await?;
        let outcome = gate.pass(flow.rows().await?).try_for_each(|_| async { Ok(()) }).await;
        self.record(&gate, false)?;
        // Outside of a full refresh, the files that cannot be read are held back.
        if !self.starts_over && !flow.new_files().is_empty() {
            return Ok(());
        }
        outcome.map_err(|error| Error::invalid(error.to_string()).of_rows())
    }

    /// A file that cannot be read is held back, and does not keep the others out.
    async fn append(&mut self, feed: &Feed, events: Option<&str>) -> Result<()> {
        let (mut options, mut files) = (self.options_of(feed, events), Vec::new());
        let error = match self.append_rescuing(feed, events, &options, &mut files).await {
            Err(error) if error.is_of_data() && files.len() > 1 && !self.starts_over => error,
            outcome => return outcome,
        };
        let (held, cause) = self.find_unreadable(feed, &options, &files).await?;
        let Some(cause) = cause.filter(|_| held.len() < files.len()) else { return Err(error) };
        options.skipped_files = held.iter().cloned().collect();
        self.append_rescuing(feed, events, &options, &mut Vec::new()).await?;
        self.update.omissions.push(Error::held_back(some_files(&held), cause).at(&feed.place));
        Ok(())
    }

    /// A table without the rescued column gains it only when a value needs it.
    async fn append_rescuing(
        &mut self,
        feed: &Feed,
        events: Option<&str>,
        options: &FlowOptions,
        files: &mut Vec<String>,
    ) -> Result<()> {
        let error = match self.append_with(feed, events, options.clone(), files).await {
            Err(error) if error.is_of_data() && !files.is_empty() && !self.starts_over => error,
            outcome => return outcome,
        };
        let options = FlowOptions { rescues: true, ..options.clone() };
        // With one more column the query may not plan, as in a UNION.
        if self.try_query(feed, options.clone()).await.is_err() {
            return Err(error);
        }
        self.append_with(feed, events, options, files).await
    }

    /// Halves the new `files` until those are left on which the query fails. Also returns the first failure.
    async fn find_unreadable(
        &self,
        feed: &Feed,
        options: &FlowOptions,
        files: &[String],
    ) -> Result<(Vec<String>, Option<Error>)> {
        let (mut pending, mut held, mut cause) = (vec![files], Vec::new(), None);
        for _ in 0..MAX_TRIALS {
            let Some(part) = pending.pop() else { break };
            let taken: HashSet<_> = part.iter().collect();
            let skipped_files =
                files.iter().filter(|file| !taken.contains(file)).cloned().collect();
            let options = FlowOptions { skipped_files, ..options.clone() };
            let mut outcome = self.try_query(feed, options.clone()).await;
            if outcome.is_err()
                && self.try_query(feed, FlowOptions { rescues: true, ..options }).await.is_ok()
            {
                outcome = Ok(());
            }
            match outcome {
                Err(error) if error.is_of_data() && part.len() == 1 => {
                    held.extend_from_slice(part);
                    cause.get_or_insert(error);
                }
                Err(error) if error.is_of_data() => {
                    let (first, second) = part.split_at(part.len() / 2);
                    pending.extend([second, first]);
                }
                Err(error) if error.may_pass() => return Err(error),
                // A part of the files may lack a column that the query names.
                _ => {}
            }
        }
        held.extend(pending.concat());
        Ok((held, cause))
    }

    async fn try_query(&self, feed: &Feed, options: FlowOptions) -> Result<()> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, options).await?;
        flow.plan(&self.query_of(feed), true).await?;
        let mut rows = flow.rows().await?;
        while rows.next_batch().await?.is_some() {}
        Ok(())
    }

    /// `files` gets the new files that the feed has tried to take.
    async fn append_with(
        &mut self,
        feed: &Feed,
        events: Option<&str>,
        options: FlowOptions,
        files: &mut Vec<String>,
    ) -> Result<()> {
        let mut context = self.begin_statement();
        let (table, definition, replaces) =
            (options.table.clone(), options.definition.clone(), options.is_from_scratch);
        let mut flow = Flow::new(&mut context, options).await?;
        if events.is_none() {
            self.check_not_overtaken(&flow)?;
        }
        let columns = flow.plan(&self.query_of(feed), true).await;
        *files = flow.new_files();
        let columns = columns?;
        feed.cdc.iter().try_for_each(|cdc| cdc.target_schema(&columns).map(drop))?;
        if let Some(table) = flow.existing().filter(|_| {
            !replaces && (events.is_some() || self.dataset.definition.columns.is_empty())
        }) {
            check_nothing_is_cut(&columns, table)?;
        }
        let head = match flow.existing() {
            None => Some(format!("{definition} AS")),
            Some(_) if replaces => Some(format!("{} AS", self.dataset.create_statement(true))),
            Some(_) => flow
                .has_news()
                .then(|| format!("INSERT WITH SCHEMA EVOLUTION INTO {table} BY NAME")),
        };
        if let Some(head) = head {
            if events.is_none() {
                self.mark_as_own(&mut flow);
            }
            let report =
                self.write(&mut flow, &format!("{head} SELECT * FROM {ROWS}"), &columns).await?;
            if events.is_none() {
                self.count(&report);
            }
        }
        self.note(&flow);
        let changed = flow.changed_files();
        if !changed.is_empty() && !self.dataset.is_quarantine {
            self.update.omissions.push(Error::invalid(format!(
                "{} changed after being loaded, and the table has only what was there then. Run with --full-refresh to \
                 load it all again, or move the file away and deliver its new rows under a new name",
                some_files(&changed)
            )).at(&feed.place));
        }
        Ok(())
    }
}
