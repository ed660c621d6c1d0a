//! Opens a partition's next files ahead of time, so that requests to a remote store overlap.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::file_reader::FileReader;
use super::partition_reader::ScanContext;
use super::splits::Split;
use crate::error::{Error, Result};

const MAX_FILES: usize = 32;

/// What one partition has taken, another that is idle cannot take over.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Opening {
    /// Each with the bytes of its split.
    files: VecDeque<(u64, BoxFuture<'static, Result<FileReader>>)>,
    taken: usize,
}

impl Opening {
    /// It looks further ahead with each file that is used, since a limit or a sort may need only the first.
    pub(super) fn has_room(&self, context: &ScanContext) -> bool {
        self.files.is_empty()
            || (!context.files.list.table().is_local()
                && self.files.len() < (4 * self.taken).min(MAX_FILES)
                && self.files.iter().map(|(bytes, _)| bytes).sum::<u64>() < MAX_BYTES)
    }

    pub(super) fn push(&mut self, split: Split, bytes: u64, context: &ScanContext) {
        let (files, metrics) = (Arc::clone(&context.files), context.metrics.clone());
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
            match context.files.list.table().is_local() {
                true => file.boxed(),
                false => SpawnedTask::spawn(file).map(|file| file?).boxed(),
            },
        ));
    }

    pub(super) async fn pop(&mut self) -> Result<Option<(u64, FileReader)>> {
        let Some((bytes, file)) = self.files.pop_front() else { return Ok(None) };
        self.taken += 1;
        Ok(Some((bytes, file.await?)))
    }
}
