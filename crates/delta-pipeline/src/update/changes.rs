//! Updates an AUTO CDC target: new events go to its table of events, and from there into the target.

use delta_log::{Snapshot, TableStore, same_name};
use delta_sources::stored::EVENTS;
use delta_syntax::quote_text;

use super::{Work, property};
use crate::cdc::{Cdc, Events};
use crate::dataset::Feed;
use crate::error::{Error, Result};
use crate::flow::{Flow, conflict};
use crate::status::State;
use crate::tables::{find_table, lookup};

/// The flow from the events to the target.
const FLOW: &str = "AUTO CDC";

fn events_of(table: Option<&Snapshot>) -> Option<String> {
    Some(property(table?, EVENTS)?.to_owned())
}

impl Work<'_> {
    /// A target that is made or replaced gets a new folder of events, so that starting over is one commit.
    pub(super) async fn apply_changes(
        &mut self,
        cdc: &Cdc,
        existing: Option<Snapshot>,
    ) -> Result<()> {
        let folder = lookup(&self.graph.session).warehouse().events_folder(&self.dataset.key)?;
        let before = events_of(existing.as_ref());
        let own = before
            .clone()
            .filter(|_| !self.starts_over)
            .unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        let sql_of = |name: &str| Ok::<_, Error>(quote_text(folder.child(name)?.url().as_str()));
        self.earlier_rows = before.as_deref().map(sql_of).transpose()?;
        let outcome = self.apply_through(cdc, &sql_of(&own)?, &own, before.as_deref()).await;
        if outcome.is_ok() && self.update.state != State::Updated {
            return Ok(());
        }
        let current =
            events_of(find_table(&self.graph.session, &self.dataset.name).await?.as_ref());
        if current.as_ref() == Some(&own) {
            return outcome.and(remove_all_but(&folder, &own).await);
        }
        // Another run got there first, or this one has failed, and no table will name these events.
        let is_overtaken = current != before;
        if outcome.as_ref().is_err_and(|error| is_overtaken || !error.may_pass()) {
            delta_log::delete_folder(&folder, &own).await?;
        }
        outcome
            .map_err(|error| if is_overtaken { conflict(&self.dataset.name).into() } else { error })
    }

    /// `log` is SQL for the table of events in the folder `own`. So far the target names the folder `before`.
    async fn apply_through(
        &mut self,
        cdc: &Cdc,
        log: &str,
        own: &str,
        before: Option<&str>,
    ) -> Result<()> {
        self.change_feeds.clear();
        for feed in &self.dataset.feeds {
            if self.is_change_feed(feed, log).await.map_err(|error| error.at(&feed.place))? {
                self.change_feeds.push(feed.name.clone());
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
            return Err(conflict(&self.dataset.name).into());
        }
        let events = self.plan_events(&mut flow, log).await?;
        let sql = match flow.existing().filter(|_| !self.starts_over) {
            Some(_) if !flow.has_news() && !is_edited => return Ok(()),
            Some(table) => cdc.merge(&self.dataset.name, table.schema(), &events)?,
            None => format!(
                "{} AS {}",
                self.dataset.create_statement(flow.existing().is_some()),
                cdc.all_rows(&events)?
            ),
        };
        self.mark_as_own(&mut flow);
        flow.set_property(EVENTS, own);
        let report = flow.write(&sql, None).await.map_err(|error| Error::from(error).of_rows())?;
        self.count(&report);
        Ok(())
    }

    async fn plan_events(&self, flow: &mut Flow<'_>, log: &str) -> Result<Events> {
        // Only ERASE and `follow_edits` change stored events, and they leave the target as it should be.
        let new = format!("stream({log}, skipChangeCommits => true)");
        let columns = flow.plan(&format!("FROM {new}"), true).await?;
        Ok(Events { all: log.to_owned(), new, columns, are_of_feed: !self.change_feeds.is_empty() })
    }

    /// Rewrites the stored events of the keys whose rows another statement has changed, so that their next
    /// event does not undo that. Returns the version of the target, if it may have been changed.
    async fn follow_edits(&self, cdc: &Cdc, log: &str) -> Result<Option<u64>> {
        let mut context = self.begin_statement();
        let mut flow = Flow::new(&mut context, self.options(FLOW)).await?;
        let is_edited = flow.is_edited().await?;
        let Some(target) = flow.existing().filter(|_| is_edited).cloned() else { return Ok(None) };
        let events = self.plan_events(&mut flow, log).await?;
        let sql = cdc.follow(&self.dataset.name, target.schema(), &events)?;
        flow.write_elsewhere(&sql).await.map_err(|error| Error::from(error).of_rows())?;
        Ok(Some(target.version()))
    }

    /// Whether a feed's rows have the column `_change_type`, as a Delta change feed has.
    async fn is_change_feed(&self, feed: &Feed, log: &str) -> Result<bool> {
        // The start of each file mostly tells its columns.
        for max_sample_files in [Some(usize::MAX), None] {
            let mut context = self.begin_statement();
            context.max_sample_files = max_sample_files;
            let options = self.options_of(feed, Some(log));
            let mut flow = Flow::new(&mut context, options).await?;
            match flow.plan(&feed.query, true).await.map_err(Error::from) {
                Ok(columns) => {
                    return Ok(columns
                        .fields()
                        .iter()
                        .any(|own| same_name(own.name(), "_change_type")));
                }
                Err(error) if error.is_not_yet() => break,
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
