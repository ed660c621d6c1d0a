//! Compacts a group of files by copying their rows, in order, into files of the target size.

use std::collections::VecDeque;

use datafusion::common::runtime::SpawnedTask;
use delta_log::FileAction;
use tokio::sync::mpsc::channel;

use super::Work;
use super::selection::{Candidate, in_runs};
use crate::error::{Error, Result};
use crate::write::data_file::size_of_values;

/// Each read task is given consecutive files that total about this many bytes. The tasks read ahead
/// while the writer consumes earlier rows.
const BYTES_PER_READER: u64 = 2 * 1024 * 1024;
/// A task sends its batches in bundles of this size, so that it gets as far ahead with the short
/// batches of small files as with full ones.
const BYTES_PER_BUNDLE: usize = 1024 * 1024;
const BUNDLES_AHEAD: usize = 8;

pub(super) async fn rewrite(work: &Work, group: Vec<Candidate>) -> Result<Vec<FileAction>> {
    let mut starts = in_runs(group, BYTES_PER_READER).into_iter().map(|files| {
        let work = work.clone();
        let (sender, receiver) = channel(BUNDLES_AHEAD);
        let reader = SpawnedTask::spawn(async move {
            let mut rows =
                work.scan.read(&files.iter().map(|file| file.index).collect::<Vec<_>>())?;
            let (mut bundle, mut bytes) = (Vec::new(), 0);
            while let Some(mut batch) = rows.next().await? {
                bytes += size_of_values(&batch);
                let origins =
                    work.job.origins.as_ref().map(|_| batch.remove_column(batch.num_columns() - 1));
                bundle.push((work.job.rules.conform_stored(&batch)?, origins));
                if bytes >= BYTES_PER_BUNDLE {
                    bytes = 0;
                    if sender.send(std::mem::take(&mut bundle)).await.is_err() {
                        break;
                    }
                }
            }
            // This fails only if the writer has, which reports its own error.
            let _ = sender.send(bundle).await;
            Ok::<_, Error>(())
        });
        (reader, receiver)
    });
    // Some tasks have their rows ready and wait, so there are more tasks than threads.
    let mut readers: VecDeque<_> = starts.by_ref().take(2 * work.readers).collect();
    let mut writer = work.writer();
    while let Some((reader, mut bundles)) = readers.pop_front() {
        while let Some(bundle) = bundles.recv().await {
            for (batch, origins) in bundle {
                writer.write_from(&batch, None, origins).await?;
            }
        }
        reader.await??;
        readers.extend(starts.next());
    }
    Ok(writer.finish().await?.into_iter().map(|(action, _)| action).collect())
}
