//! Compacts a group of files by copying their rows, in order, into files of the target size.

use datafusion::common::runtime::SpawnedTask;
use delta_log::FileAction;
use tokio::sync::mpsc::channel;

use super::Work;
use super::selection::{Candidate, in_runs};
use crate::error::{Error, Result};

/// Each read task is given consecutive files that total about this many bytes. The tasks read ahead
/// while the writer consumes earlier rows.
const BYTES_PER_READER: u64 = 2 * 1024 * 1024;
const BATCHES_AHEAD: usize = 8;

pub(super) async fn rewrite(work: &Work, group: Vec<Candidate>) -> Result<Vec<FileAction>> {
    let mut starts = in_runs(group, BYTES_PER_READER).into_iter().map(|files| {
        let work = work.clone();
        let (sender, receiver) = channel(BATCHES_AHEAD);
        let reader = SpawnedTask::spawn(async move {
            let mut rows =
                work.scan.read(&files.iter().map(|file| file.index).collect::<Vec<_>>())?;
            while let Some(batch) = rows.next().await? {
                if sender.send(work.job.rules.conform_stored(&batch)?).await.is_err() {
                    break;
                }
            }
            Ok::<_, Error>(())
        });
        (reader, receiver)
    });
    let mut readers: std::collections::VecDeque<_> = starts.by_ref().take(work.readers).collect();
    let mut writer = work.writer();
    while let Some((reader, mut batches)) = readers.pop_front() {
        while let Some(batch) = batches.recv().await {
            writer.write(&batch, None).await?;
        }
        reader.await??;
        readers.extend(starts.next());
    }
    Ok(writer.finish().await?.into_iter().map(|(action, _)| action).collect())
}
