//! Reads `_spark_metadata`, the log in which a Spark streaming file sink records the Parquet files
//! that it has committed.

use std::collections::HashSet;

use delta_error::{Error, Result};
use delta_log::TableStore;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

const FOLDER: &str = "_spark_metadata";

#[derive(Deserialize)]
struct Line {
    path: String,
    action: String,
}

/// Returns the names of the committed files, or `None` if no stream has written to the folder. Any
/// other files are left over from failed batches. File names are used instead of paths, because
/// they are unique and stay valid when the folder moves.
pub(super) async fn committed_files(folder: &TableStore) -> Result<Option<HashSet<String>>> {
    let log = folder.child(FOLDER)?;
    let mut batches: Vec<(u64, String)> = Vec::new();
    for entry in log.entries().await? {
        let number = entry.name.strip_suffix(".compact").unwrap_or(&entry.name).parse().ok();
        batches.extend(number.map(|number| (number, entry.name)));
    }
    batches.sort_unstable();
    if batches.is_empty() {
        return Ok(None);
    }
    let unusable = |problem: String| {
        Error::invalid(format!(
            "`{log}` {problem}, so it does not tell which files the stream committed. Restore it, or \
             delete it to take all files"
        ))
    };
    // A compacted batch includes the entries of all earlier batches.
    let compacted = batches.iter().rposition(|(_, name)| name.ends_with(".compact"));
    let first = compacted.map_or(0, |position| batches[position].0);
    let mut names = HashSet::new();
    for (expected, (number, batch)) in (first..).zip(&batches[compacted.unwrap_or(0)..]) {
        if *number != expected {
            return Err(unusable(format!("lacks the batch {expected}")));
        }
        let damaged = || unusable(format!("has the damaged file `{batch}`"));
        let bytes = log.file(batch)?.read_if_present().await?.ok_or_else(damaged)?;
        let lines = bytes.strip_prefix(b"v1").ok_or_else(damaged)?;
        for line in serde_json::Deserializer::from_slice(lines).into_iter() {
            let Line { path, action } = line.map_err(|_| damaged())?;
            let name = percent_decode_str(path.rsplit('/').next().unwrap_or(&path));
            let name = name.decode_utf8_lossy().into_owned();
            if action == "add" {
                names.insert(name);
            } else {
                names.remove(&name);
            }
        }
    }
    Ok(Some(names))
}
