//! Parses and builds the names of the files in `_delta_log`.

use delta_storage::{FileLocation, FileStatus, TableStore};

use crate::error::Result;
use crate::log_folder::log_file;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Commit,
    /// A log compaction, which holds the reconciled commits from the file's version up to `end`.
    Compaction {
        end: u64,
    },
    /// One part of a checkpoint. Classic and V2 checkpoints are part 1 of 1.
    Checkpoint {
        part: u32,
        parts: u32,
    },
    /// A version checksum (`N.crc`), whose totals let a reader validate a version.
    Checksum,
}

#[derive(Debug, Clone)]
pub(crate) struct LogFile {
    pub name: String,
    pub version: u64,
    pub kind: Kind,
    /// The file's size and modification time, if the listing provided them.
    pub status: Option<FileStatus>,
}

pub(crate) fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

pub(crate) fn checksum_name(version: u64) -> String {
    format!("{version:020}.crc")
}

fn digits<T: std::str::FromStr>(text: &str, length: usize) -> Option<T> {
    (text.len() == length && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().ok())?
}

/// Parses a version of 20 digits. The protocol limits versions to signed 64-bit numbers.
fn version(text: &str) -> Option<u64> {
    digits::<i64>(text, 20).map(i64::cast_unsigned)
}

impl LogFile {
    /// Parses the name of a file in `_delta_log`. Returns `None` for files that a reader ignores.
    pub(crate) fn parse(name: String, status: Option<FileStatus>) -> Option<Self> {
        let (first, rest) = name.split_once('.')?;
        let start = version(first)?;
        let kind = match *rest.split('.').collect::<Vec<_>>() {
            ["json"] => Kind::Commit,
            ["crc"] => Kind::Checksum,
            [end, "compacted", "json"] => {
                Kind::Compaction { end: version(end).filter(|end| *end > start)? }
            }
            ["checkpoint", "parquet"] => Kind::Checkpoint { part: 1, parts: 1 },
            ["checkpoint", id, "json" | "parquet"] if !id.is_empty() => {
                Kind::Checkpoint { part: 1, parts: 1 }
            }
            ["checkpoint", part, parts, "parquet"] => {
                let parts = digits(parts, 10)?;
                Kind::Checkpoint {
                    part: digits(part, 10).filter(|part| (1..=parts).contains(part))?,
                    parts,
                }
            }
            _ => return None,
        };
        Some(Self { name, version: start, kind, status })
    }

    /// Returns the version in the name of a staged commit, `VERSION.UUID.json`.
    pub(crate) fn staged_version(name: &str) -> Option<u64> {
        version(name.strip_suffix(".json")?.split_once('.')?.0)
    }

    pub(crate) fn is_commit_of(&self, version: u64) -> bool {
        self.kind == Kind::Commit && self.version == version
    }

    /// Returns whether a listing of `_delta_log` shows this file. False for a staged commit that
    /// only a custom log source knows.
    pub(crate) fn is_published(&self) -> bool {
        self.kind != Kind::Commit || self.name == commit_name(self.version)
    }

    /// Returns the newest version that the file covers.
    pub(crate) fn end(&self) -> u64 {
        if let Kind::Compaction { end } = self.kind { end } else { self.version }
    }

    pub(crate) fn location(&self, table: &TableStore) -> Result<FileLocation> {
        log_file(table, &self.name)
    }

    pub(crate) async fn status(&self, table: &TableStore) -> Result<FileStatus> {
        match &self.status {
            Some(status) => Ok(status.clone()),
            None => Ok(self.location(table)?.status().await?),
        }
    }
}
