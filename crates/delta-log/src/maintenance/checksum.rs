//! Writes the version checksum file `N.crc`, whose totals Spark uses to validate a version and to
//! load it faster.

use serde_json::{Value, json};

use super::NewCommit;
use crate::actions::FileAction;
use crate::error::Result;
use crate::log_file::checksum_name;
use crate::log_folder::log_file;
use crate::snapshot::Snapshot;

pub(super) async fn write(previous: &Snapshot, commit: &NewCommit<'_>) -> Result<()> {
    let table = previous.table();
    let recorded = log_file(table, &checksum_name(previous.version()))?.read_if_present().await?;
    let recorded: Value =
        recorded.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let (mut files, mut bytes) =
        match recorded["numFiles"].as_u64().zip(recorded["tableSizeBytes"].as_u64()) {
            _ if commit.actions.is_none() => {
                let files = Snapshot::at_version(table, commit.version).await?.files(None).await?;
                (files.len() as u64, files.bytes())
            }
            Some(totals) => totals,
            None => previous.files(None).await.map(|files| (files.len() as u64, files.bytes()))?,
        };
    for action in commit.actions.unwrap_or_default() {
        (files, bytes) = match action {
            FileAction::Add(file) => (files.wrapping_add(1), bytes.wrapping_add(file.size)),
            FileAction::Remove(file) => (files.wrapping_sub(1), bytes.wrapping_sub(file.size)),
            FileAction::Cdc(_) => continue,
        };
    }
    let mut checksum = json!({
        "txnId": commit.id,
        "tableSizeBytes": bytes,
        "numFiles": files,
        "numMetadata": 1,
        "numProtocol": 1,
        "metadata": commit.state.metadata,
        "protocol": commit.state.protocol,
    });
    if let Some(time) = commit.time {
        checksum["inCommitTimestampOpt"] = time.into();
    }
    log_file(table, &checksum_name(commit.version))?.create(format!("{checksum}\n").into()).await?;
    Ok(())
}
