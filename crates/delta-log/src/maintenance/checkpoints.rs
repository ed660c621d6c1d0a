//! Writes checkpoints. A classic checkpoint is one Parquet file, and a V2 checkpoint is a JSON file
//! with its file actions in a sidecar.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use delta_storage::{Created, FileLocation};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::checkpoint_rows::Layout;
use crate::error::Result;
use crate::file_list::{DataFile, FileList};
use crate::log_folder::{log_file, sidecar};
use crate::log_segment::{LAST_CHECKPOINT, hinted_version};
use crate::ownership::has_writers_name;
use crate::snapshot::Snapshot;

/// The maximum rows in a checkpoint's row group. Readers decode row groups in parallel.
const ROW_GROUP_ROWS: usize = 128 * 1024;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Writes a checkpoint of `snapshot` and updates `_last_checkpoint`. Returns false if the version
/// is no longer in the log.
pub(crate) async fn write(snapshot: &Snapshot) -> Result<bool> {
    if snapshot.checkpoint_version() == Some(snapshot.version()) {
        return snapshot.is_still_in_log().await;
    }
    let table = snapshot.table();
    let version = snapshot.version();
    let properties = &snapshot.metadata().properties;
    let environment = table.environment();
    let live = snapshot.files(None).await?;
    let since = environment.now().saturating_sub(properties.deleted_file_retention());
    let removed = snapshot.tombstones(&live, i64::MIN).await?;
    // Keep the expired tombstone of a file that is not named as Delta writers name files, as after
    // CONVERT. Nothing else shows that the file belongs to the table.
    let is_kept = |file: DataFile| {
        file.modification_time().unwrap_or(0) > since || !has_writers_name(file.path())
    };
    let kept = removed.iter().map(is_kept).collect();
    let removed = removed.retain(&kept)?;
    let mut others =
        vec![json!({"protocol": snapshot.protocol()}), json!({"metaData": snapshot.metadata()})];
    others.extend(snapshot.apps().await?.iter().map(|app| json!({"txn": app})));
    others.extend(snapshot.domains().await?.iter().map(|domain| json!({"domainMetadata": domain})));

    let encoded = |file: &FileLocation, others: &[Value]| {
        encode(snapshot, others, &live, &removed).map_err(|error| file.write_failed(error))
    };
    let (file, content) = if properties.wants_v2_checkpoints()
        && snapshot.protocol().supports("v2Checkpoint")
    {
        let name = format!(
            "{version:020}.checkpoint.0000000001.0000000001.{}.parquet",
            environment.new_id()
        );
        let sidecar = sidecar(table, &name)?;
        let content = encoded(&sidecar, &[])?;
        others.insert(0, json!({"checkpointMetadata": {"version": version}}));
        others.push(json!({"sidecar": {"path": name, "sizeInBytes": content.len(), "modificationTime": environment.now()}}));
        if !snapshot.is_still_in_log().await? {
            return Ok(false);
        }
        // No other writer has this name, so "already exists" concerns our own request. That answer
        // does not prove that the write took effect, so write the sidecar again.
        if !sidecar.create_new(content.clone()).await? {
            sidecar.replace(content, |_| false).await?;
        }
        let lines: String = others.iter().map(|action| format!("{action}\n")).collect();
        (
            log_file(table, &format!("{version:020}.checkpoint.{}.json", environment.new_id()))?,
            lines.into(),
        )
    } else {
        let file = log_file(table, &format!("{version:020}.checkpoint.parquet"))?;
        let content = encoded(&file, &others)?;
        (file, content)
    };
    if !publish(snapshot, &file, content).await? {
        return Ok(false);
    }
    let hint = json!({"version": version, "size": others.len() + live.len() + removed.len(), "numOfAddFiles": live.len()});
    let is_newer = move |current: &[u8]| hinted_version(current) > Some(version);
    log_file(table, LAST_CHECKPOINT)?.replace(format!("{hint}\n").into(), is_newer).await?;
    Ok(true)
}

/// Writes the checkpoint file, and returns false if the version is no longer in the log. The table
/// may have been dropped and recreated during encoding, and a stale checkpoint would then replace
/// the new table's rows.
async fn publish(snapshot: &Snapshot, file: &FileLocation, content: Bytes) -> Result<bool> {
    if !snapshot.is_still_in_log().await? {
        return Ok(false);
    }
    match file.create(content.clone()).await? {
        Created::Yes if !snapshot.is_still_in_log().await? => {
            file.delete().await?;
            return Ok(false);
        }
        Created::Yes => {}
        // The existing file is either an equivalent checkpoint from a concurrent writer or damaged,
        // so replacing it is safe.
        Created::Exists => file.replace(content, |_| false).await?,
        Created::Unknown(source) => return Err(file.write_failed(source).into()),
    }
    Ok(true)
}

/// Encodes the actions as Parquet. Adds, removes and other actions get separate row groups, so that
/// a reader can skip the kinds that it does not need.
fn encode(
    snapshot: &Snapshot,
    others: &[Value],
    live: &FileList,
    removed: &FileList,
) -> Result<Bytes, Failure> {
    let layout = Layout::new(snapshot.state(), !others.is_empty())?;
    let mut writer = parquet_writer(layout.schema(), snapshot.metadata().properties.compression())?;
    let mut write = |mut batches: &mut dyn Iterator<Item = Result<RecordBatch, Failure>>| {
        (&mut batches).try_for_each(|batch| Ok::<_, Failure>(writer.write(&batch?)?))?;
        Ok::<_, Failure>(writer.flush()?)
    };
    write(&mut layout.others(others)?.into_iter().map(Ok))?;
    write(&mut live.batches().iter().map(|files| layout.adds(files)))?;
    write(&mut removed.batches().iter().map(|files| layout.removes(files)))?;
    Ok(writer.into_inner()?.into())
}

fn parquet_writer(
    schema: SchemaRef,
    compression: Compression,
) -> Result<ArrowWriter<Vec<u8>>, Failure> {
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?)
}
