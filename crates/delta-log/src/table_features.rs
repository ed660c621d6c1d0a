//! The one table of protocol features. What it does not allow is refused.

use serde_json::Value;

use crate::actions::Protocol;
use crate::error::{Cause, Error, Result};
use crate::properties::{IN_COMMIT_TIMESTAMPS, Properties};
use crate::schema::{ColumnMapping, DataType, Field, Schema};

/// From these versions on, a protocol lists its features by name.
const LISTING_READER: u32 = 3;
const LISTING_WRITER: u32 = 7;

type InUse = fn(&Schema, &Properties) -> bool;

struct Feature {
    name: &'static str,
    /// Whether readers must know it. All that are in the table can be read.
    for_readers: bool,
    /// The writer version that implies it, for features older than the lists.
    implied_by: Option<u32>,
    in_use: InUse,
    /// Whether rows can be added to a table that uses it.
    writable: bool,
}

const fn writers(name: &'static str, in_use: InUse) -> Feature {
    Feature { name, for_readers: false, implied_by: None, in_use, writable: true }
}

const fn everyone(name: &'static str, in_use: InUse) -> Feature {
    Feature { for_readers: true, ..writers(name, in_use) }
}

impl Feature {
    const fn since(self, writer_version: u32) -> Self {
        Self { implied_by: Some(writer_version), ..self }
    }

    const fn read_only(self) -> Self {
        Self { writable: false, ..self }
    }
}

/// For features that a new table never needs and that ask nothing of an append.
const NEVER: InUse = |_, _| false;

const FEATURES: &[Feature] = &[
    writers("appendOnly", |_, properties| properties.is_on("delta.appendOnly")).since(2),
    writers("invariants", |schema, _| has_metadata(schema, "delta.invariants"))
        .since(2)
        .read_only(),
    writers("checkConstraints", |_, properties| {
        properties.iter().any(|(key, _)| key.starts_with("delta.constraints."))
    })
    .since(3)
    .read_only(),
    writers("changeDataFeed", |_, properties| properties.is_on("delta.enableChangeDataFeed"))
        .since(4),
    writers("generatedColumns", |schema, _| has_metadata(schema, "delta.generationExpression"))
        .since(4)
        .read_only(),
    everyone("columnMapping", |schema, _| schema.mapping() != ColumnMapping::None).since(5),
    writers("identityColumns", |schema, _| has_metadata(schema, "delta.identity.start"))
        .since(6)
        .read_only(),
    writers("allowColumnDefaults", |schema, _| has_metadata(schema, "CURRENT_DEFAULT")).read_only(),
    everyone("deletionVectors", |_, properties| properties.is_on("delta.enableDeletionVectors")),
    everyone("timestampNtz", |schema, _| has_type(schema, &DataType::TimestampNtz)),
    everyone("variantType", |schema, _| has_type(schema, &DataType::Variant)),
    everyone("variantType-preview", NEVER),
    everyone("variantShredding", NEVER),
    everyone("variantShredding-preview", NEVER),
    everyone("typeWidening", NEVER),
    everyone("typeWidening-preview", NEVER),
    everyone("v2Checkpoint", NEVER),
    everyone("vacuumProtocolCheck", NEVER),
    writers("inCommitTimestamp", |_, properties| properties.is_on(IN_COMMIT_TIMESTAMPS)),
    writers("domainMetadata", NEVER),
    writers("clustering", NEVER),
    writers("checkpointProtection", NEVER),
];

fn has_metadata(schema: &Schema, key: &str) -> bool {
    let is_set = |field: &&Field| field.metadata(key).is_some_and(|value| *value != Value::Null);
    schema.all_fields().iter().any(is_set)
}

fn has_type(schema: &Schema, data_type: &DataType) -> bool {
    schema.all_fields().iter().any(|field| field.data_type() == data_type)
}

fn feature(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name.eq_ignore_ascii_case(name))
}

fn refuse(action: &'static str, what: String) -> Error {
    Cause::Unsupported { action, what }.into()
}

fn refuse_features(action: &'static str, names: &[&str]) -> Result<()> {
    match names {
        [] => Ok(()),
        [name] => Err(refuse(action, format!("the table feature `{name}`"))),
        _ => Err(refuse(action, format!("the table features `{}`", names.join("`, `")))),
    }
}

impl Protocol {
    /// The features that the table supports, whether listed or implied by its versions.
    pub fn features(&self) -> Vec<&str> {
        let implies = |feature: &&Feature| {
            self.min_writer_version < LISTING_WRITER
                && feature.implied_by.is_some_and(|version| version <= self.min_writer_version)
        };
        let listed = self.reader_features.iter().chain(&self.writer_features).flatten();
        let mut names: Vec<&str> = listed.map(String::as_str).collect();
        names.extend(FEATURES.iter().filter(implies).map(|feature| feature.name));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.min_reader_version > LISTING_READER {
            return Err(refuse("reading", format!("reader version {}", self.min_reader_version)));
        }
        let listed = self.reader_features.iter().flatten().map(String::as_str);
        refuse_features(
            "reading",
            &listed.filter(|name| feature(name).is_none()).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn check_writable(&self, schema: &Schema, properties: &Properties) -> Result<()> {
        if self.min_writer_version > LISTING_WRITER {
            return Err(refuse("writing", format!("writer version {}", self.min_writer_version)));
        }
        let mut lacking = self.features();
        lacking.retain(|name| feature(name).is_none());
        let blocks = |feature: &&Feature| !feature.writable && (feature.in_use)(schema, properties);
        lacking.extend(FEATURES.iter().filter(blocks).map(|feature| feature.name));
        refuse_features("writing", &lacking)
    }

    /// The lowest protocol that serves a new table. Like Spark's, it starts at writer version 2.
    pub(crate) fn lowest_for(schema: &Schema, properties: &Properties) -> Self {
        let used: Vec<_> =
            FEATURES.iter().filter(|feature| (feature.in_use)(schema, properties)).collect();
        let for_readers: Vec<_> =
            used.iter().copied().filter(|feature| feature.for_readers).collect();
        let names = |features: &[&Feature]| {
            features.iter().map(|feature| feature.name.to_owned()).collect::<Vec<_>>()
        };

        let reader_lists = for_readers.iter().any(|feature| feature.implied_by.is_none());
        let min_reader_version =
            if reader_lists { LISTING_READER } else { 1 + u32::from(!for_readers.is_empty()) };
        let versions = used.iter().map(|feature| feature.implied_by.unwrap_or(LISTING_WRITER));
        let min_writer_version = versions.max().unwrap_or(2);
        let writer_features = (min_writer_version == LISTING_WRITER).then(|| {
            let mut listed = names(&used);
            // Spark enforces NOT NULL through this feature and refuses a table that lacks it.
            if schema.structs().iter().copied().flatten().any(|field| !field.is_nullable()) {
                listed.push("invariants".to_owned());
            }
            listed
        });
        let reader_features = reader_lists.then(|| names(&for_readers));
        Self { min_reader_version, min_writer_version, reader_features, writer_features }
    }
}
