//! Table properties: which ones exist, what they accept, and what they mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Cause, Error, Result};
use crate::schema::ColumnMapping;

pub(crate) const COLUMN_MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(crate) const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
const TARGET_FILE_SIZE: &str = "delta.targetFileSize";

const DEFAULT_INDEXED_COLUMNS: usize = 32;
const DEFAULT_FILE_SIZE: u64 = 256 * 1024 * 1024;

#[derive(Clone, Copy)]
enum Accepts {
    Boolean,
    AtLeast(i64),
    Bytes,
    OneOf(&'static [&'static str]),
    Text,
}

/// The `delta.*` properties that a new table may set.
const SETTABLE: &[(&str, Accepts)] = &[
    ("delta.appendOnly", Accepts::Boolean),
    (COLUMN_MAPPING_MODE, Accepts::OneOf(&["none", "name", "id"])),
    (INDEXED_COLUMNS, Accepts::AtLeast(-1)),
    (STATS_COLUMNS, Accepts::Text),
    ("delta.enableChangeDataFeed", Accepts::Boolean),
    ("delta.enableDeletionVectors", Accepts::Boolean),
    (IN_COMMIT_TIMESTAMPS, Accepts::Boolean),
    (TARGET_FILE_SIZE, Accepts::Bytes),
];

/// A table's properties. Unknown ones are kept as they are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Properties(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Option<String>>::deserialize(deserializer)?;
        Ok(Self(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()))
    }
}

impl Properties {
    /// A property's value.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// All properties, ordered by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The size in bytes at which a writer starts a new file.
    pub fn target_file_size(&self) -> u64 {
        self.get(TARGET_FILE_SIZE).and_then(parse_bytes).unwrap_or(DEFAULT_FILE_SIZE)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn column_mapping(&self) -> Result<ColumnMapping> {
        match self.get(COLUMN_MAPPING_MODE).map(str::to_ascii_lowercase).as_deref() {
            None | Some("none") => Ok(ColumnMapping::None),
            Some("name") => Ok(ColumnMapping::Name),
            Some("id") => Ok(ColumnMapping::Id),
            Some(mode) => {
                let what = format!("the column mapping mode `{mode}`");
                Err(Cause::Unsupported { action: "reading", what }.into())
            }
        }
    }

    /// How many leaf columns get statistics, unless they are listed by name.
    pub(crate) fn indexed_columns(&self) -> usize {
        let count = self.get(INDEXED_COLUMNS).and_then(|count| count.parse::<i64>().ok());
        count.map_or(DEFAULT_INDEXED_COLUMNS, |count| usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// The first version whose commit holds its own time, if the table records these.
    pub(crate) fn in_commit_timestamps_since(&self) -> Option<u64> {
        let since = self.get("delta.inCommitTimestampEnablementVersion");
        self.is_on(IN_COMMIT_TIMESTAMPS)
            .then(|| since.and_then(|version| version.parse().ok()).unwrap_or(0))
    }

    /// The paths of the columns that get statistics, if they are listed by name.
    pub(crate) fn stats_columns(&self) -> Option<Vec<Vec<String>>> {
        let (mut columns, mut path, mut name) = (Vec::new(), Vec::new(), String::new());
        let mut quoted = false;
        let mut characters = self.get(STATS_COLUMNS)?.chars().chain([',']).peekable();
        while let Some(character) = characters.next() {
            match character {
                '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
                '`' => quoted = !quoted,
                _ if quoted => name.push(character),
                '.' => path.push(std::mem::take(&mut name)),
                ',' if name.is_empty() && path.is_empty() => {}
                ',' => {
                    path.push(std::mem::take(&mut name));
                    columns.push(std::mem::take(&mut path));
                }
                _ if character.is_whitespace() => {}
                _ => name.push(character),
            }
        }
        Some(columns)
    }

    pub(crate) fn insert(&mut self, key: &str, value: String) {
        self.0.insert(key.to_owned(), value);
    }

    /// Sets a property that a user gave. `delta.*` keys ignore case and have their values checked.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let lower = key.to_ascii_lowercase();
        if !lower.starts_with("delta.") {
            self.insert(key, value.to_owned());
            return Ok(());
        }
        let Some(&(key, accepts)) =
            SETTABLE.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))
        else {
            let distance = |known: &&str| strsim::levenshtein(&known.to_ascii_lowercase(), &lower);
            let nearest =
                SETTABLE.iter().map(|(known, _)| *known).min_by_key(distance).unwrap_or_default();
            return Err(Error::invalid_input(format!(
                "the table property `{key}` is unknown or cannot be set. The nearest is `{nearest}`"
            )));
        };
        let is_any_of =
            |choices: &[&str]| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value));
        let expected = match accepts {
            Accepts::Boolean if !is_any_of(&["true", "false"]) => "true or false".to_owned(),
            Accepts::OneOf(choices) if !is_any_of(choices) => {
                format!("one of {}", choices.join(", "))
            }
            Accepts::AtLeast(least)
                if !value.parse::<i32>().is_ok_and(|number| i64::from(number) >= least) =>
            {
                format!("a whole number of at least {least}")
            }
            Accepts::Bytes if parse_bytes(value).is_none() => {
                "a size such as 1048576 or 128mb".to_owned()
            }
            _ => {
                self.insert(key, value.to_owned());
                return Ok(());
            }
        };
        Err(Error::invalid_input(format!(
            "the table property `{key}` must be {expected}, not `{value}`"
        )))
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" => 10,
        "m" | "mb" => 20,
        "g" | "gb" => 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|bytes| *bytes > 0)
}
