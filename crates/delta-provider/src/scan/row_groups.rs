//! Finds the row groups that one partition of a scan reads: takes splits from the queue, skips
//! those that dynamic filters rule out, and opens the files of the others.

use std::sync::Arc;

use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use delta_log::FileFilter;

use super::context::ScanContext;
use super::file_reader::FileReader;
use super::prefetch::Prefetcher;
use super::row_group::RowGroup;
use super::source::ScanFiles;
use super::splits::{Split, SplitQueue};
use crate::column_path::ExprRef;
use crate::error::Result;
use crate::skipping::Skipping;

pub(super) struct RowGroups {
    context: Arc<ScanContext>,
    queue: SplitQueue,
    prefetch: Prefetcher,
    filters: Vec<ExprRef>,
    /// The cached skipping predicate, and the generation of the dynamic filters that it was built
    /// from.
    skipping: Option<(u64, Option<Skipping>)>,
    file: Option<FileReader>,
    /// The bytes of the current split that no row group has taken as its share of the progress.
    unreported: u64,
}

impl RowGroups {
    pub(super) fn new(context: Arc<ScanContext>, queue: SplitQueue, filters: Vec<ExprRef>) -> Self {
        let prefetch = Prefetcher::default();
        Self { context, queue, prefetch, filters, skipping: None, file: None, unreported: 0 }
    }

    /// Returns the next row group that may have matching rows, and the bytes to report as progress
    /// once it has been read.
    pub(super) async fn next(&mut self) -> Result<Option<(RowGroup, u64)>> {
        loop {
            // Yield to the runtime now and then. Reads of local files never yield, and a query that
            // matches no rows must still be cancellable.
            tokio::task::coop::consume_budget().await;
            self.update_skipping();
            let skipping = self.skipping.as_ref().and_then(|(_, skipping)| skipping.as_ref());
            let files = &self.context.files.list;
            if let Some(file) = &mut self.file {
                let group = file.next_row_group(skipping, &self.context).await?;
                let share = self.unreported / (file.groups_left() + 1);
                self.unreported -= share;
                match group {
                    Some(group) => return Ok(Some((group, share))),
                    None => files.table().progress().advance(share),
                }
                self.file = None;
                continue;
            }
            while self.prefetch.has_room(&self.context)
                && let Some(split) = self.queue.pop()
            {
                let bytes =
                    files.get(split.file).map_or(0, |file| file.size() / u64::from(split.parts));
                if self.skips(split, skipping)? {
                    files.table().progress().advance(bytes);
                } else {
                    self.prefetch.push(split, bytes, &self.context);
                }
            }
            let Some((bytes, file)) = self.prefetch.pop().await? else { return Ok(None) };
            (self.unreported, self.file) = (bytes, Some(file));
        }
    }

    /// Rebuilds the skipping predicate if a dynamic filter has changed.
    fn update_skipping(&mut self) {
        let generation = self.filters.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        if self.skipping.as_ref().is_none_or(|(known, _)| *known != generation) {
            let ScanFiles { table, schema, .. } = &*self.context.files;
            self.skipping = Some((generation, Skipping::new(&self.filters, table, schema)));
        }
    }

    /// Returns whether the log's statistics rule out the split's file, and updates the metrics.
    fn skips(&self, split: Split, skipping: Option<&Skipping>) -> Result<bool> {
        let ScanContext { files, metrics, .. } = &*self.context;
        let Some(skipping) = skipping else { return Ok(false) };
        let stats = files.stats(skipping.columns())?.of_file(split.file);
        let skips = stats.is_some_and(|stats| !skipping.may_match(&stats).value(0));
        if let Some(file) = files.list.get(split.file).filter(|_| skips && split.part == 0) {
            metrics.files_skipped.add(1);
            metrics.bytes_skipped.add(file.size() as usize);
        }
        Ok(skips)
    }
}
