//! Opens a partition's next files ahead of time, so that requests to a remote store overlap.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::context::ScanContext;
use super::file_reader::FileReader;
use super::splits::Split;
use crate::error::{Error, Result};

/// The most files that one partition opens ahead.
const MAX_FILES: usize = 32;

/// A partition stops opening files ahead once their splits total this many bytes, because an idle
/// partition cannot take over splits that another has claimed.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

/// The queue of files that one partition has started to open.
#[derive(Default)]
pub(super) struct Prefetcher {
    /// The size in bytes of each split, and the future that opens its file.
    files: VecDeque<(u64, BoxFuture<'static, Result<FileReader>>)>,
    /// How many files have been popped so far.
    taken: usize,
}

impl Prefetcher {
    /// Returns whether to start opening another file. The prefetch depth grows with each file that
    /// is consumed, since a LIMIT or TopK may need only the first file.
    pub(super) fn has_room(&self, context: &ScanContext) -> bool {
        self.files.is_empty()
            || (!context.files.list.table().is_local()
                && self.files.len() < (4 * self.taken).min(MAX_FILES)
                && self.files.iter().map(|(bytes, _)| bytes).sum::<u64>() < MAX_BYTES)
    }

    pub(super) fn push(&mut self, split: Split, bytes: u64, context: &ScanContext) {
        let files = Arc::clone(&context.files);
        let metrics = context.metrics.clone();
        let file = async move {
            match FileReader::open(split, &files, &metrics).await {
                Err(Error::Log(error)) => {
                    Err(delta_log::explain_missing_file(files.list.table(), error, files.version)
                        .await
                        .into())
                }
                file => file,
            }
        };
        self.files.push_back((
            bytes,
            if context.files.list.table().is_local() {
                file.boxed()
            } else {
                SpawnedTask::spawn(file).map(|file| file?).boxed()
            },
        ));
    }

    pub(super) async fn pop(&mut self) -> Result<Option<(u64, FileReader)>> {
        let Some((bytes, file)) = self.files.pop_front() else { return Ok(None) };
        self.taken += 1;
        Ok(Some((bytes, file.await?)))
    }
}
