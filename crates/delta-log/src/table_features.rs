//! The list of supported table features, and the protocol checks and upgrades based on it. Features
//! that are not listed here are rejected.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::actions::Protocol;
use crate::error::{Access, Cause, Error, Result};
use crate::properties::{
    APPEND_ONLY, CHANGE_DATA_FEED, DELETION_VECTORS, ICEBERG_COMPAT, IN_COMMIT_TIMESTAMPS,
    Properties, ROW_TRACKING, TYPE_WIDENING, VARIANT_SHREDDING,
};
use crate::schema::{ColumnMapping, DataType, Field, Schema};

/// The reader version from which a protocol lists its reader features by name.
const FEATURES_READER_VERSION: u32 = 3;
/// The writer version from which a protocol lists its writer features by name.
const FEATURES_WRITER_VERSION: u32 = 7;

/// A function that tells whether a table's schema or properties use a feature.
type InUse = fn(&Schema, &Properties) -> bool;

struct Feature {
    name: &'static str,
    /// Whether readers, and not only writers, must support the feature. This crate can read every
    /// feature in `FEATURES`.
    for_readers: bool,
    /// For a legacy feature, the lowest writer version that implies the feature without listing it.
    implied_by: Option<u32>,
    in_use: InUse,
    /// Another feature that the protocol must have whenever it has this feature.
    prerequisite: Option<&'static str>,
}

const fn writer_only(name: &'static str, in_use: InUse) -> Feature {
    Feature { name, for_readers: false, implied_by: None, in_use, prerequisite: None }
}

const fn reader_writer(name: &'static str, in_use: InUse) -> Feature {
    Feature { for_readers: true, ..writer_only(name, in_use) }
}

impl Feature {
    const fn since(self, writer_version: u32) -> Self {
        Self { implied_by: Some(writer_version), ..self }
    }

    const fn needs(self, name: &'static str) -> Self {
        Self { prerequisite: Some(name), ..self }
    }
}

/// The name of `timestampNtz` in an early draft of the protocol. Some writers have logged this
/// name.
const OLD_NAME_OF_NTZ: &str = "timestampWithoutTimezone";

pub(crate) const CATALOG_MANAGED: &str = "catalogManaged";

/// The `in_use` test for features that no column or property turns on.
const NEVER: InUse = |_, _| false;

const FEATURES: &[Feature] = &[
    writer_only("appendOnly", |_, properties| properties.is_on(APPEND_ONLY)).since(2),
    // Spark enforces NOT NULL through this feature and refuses a table that lacks it.
    writer_only("invariants", |schema, _| {
        has_metadata(schema, "delta.invariants")
            || schema.structs().iter().copied().flatten().any(|field| !field.is_nullable())
    })
    .since(2),
    writer_only("checkConstraints", |_, properties| properties.constraints().next().is_some())
        .since(3),
    writer_only("changeDataFeed", |_, properties| properties.is_on(CHANGE_DATA_FEED)).since(4),
    writer_only("generatedColumns", |schema, _| has_metadata(schema, "delta.generationExpression"))
        .since(4),
    reader_writer("columnMapping", |schema, _| schema.mapping() != ColumnMapping::None).since(5),
    writer_only("identityColumns", |schema, _| has_metadata(schema, "delta.identity.start"))
        .since(6),
    writer_only("allowColumnDefaults", |schema, _| has_metadata(schema, "CURRENT_DEFAULT")),
    reader_writer("deletionVectors", |_, properties| properties.is_on(DELETION_VECTORS)),
    reader_writer("timestampNtz", |schema, _| has_type(schema, &DataType::TimestampNtz)),
    reader_writer("variantType", |schema, _| has_type(schema, &DataType::Variant)),
    reader_writer("variantType-preview", NEVER),
    reader_writer("variantShredding", |_, properties| properties.is_on(VARIANT_SHREDDING))
        .needs("variantType"),
    reader_writer("variantShredding-preview", NEVER).needs("variantType"),
    reader_writer("typeWidening", |_, properties| properties.is_on(TYPE_WIDENING)),
    reader_writer("typeWidening-preview", NEVER),
    reader_writer("v2Checkpoint", |_, properties| properties.wants_v2_checkpoints()),
    reader_writer("vacuumProtocolCheck", NEVER),
    writer_only("inCommitTimestamp", |_, properties| properties.is_on(IN_COMMIT_TIMESTAMPS)),
    writer_only("domainMetadata", NEVER),
    writer_only("clustering", NEVER).needs("domainMetadata"),
    writer_only("checkpointProtection", NEVER),
    writer_only("rowTracking", |_, properties| properties.is_on(ROW_TRACKING))
        .needs("domainMetadata"),
    writer_only("icebergCompatV2", |_, properties| properties.is_on(ICEBERG_COMPAT))
        .needs("columnMapping"),
    writer_only("materializePartitionColumns", NEVER),
    reader_writer(CATALOG_MANAGED, NEVER).needs("inCommitTimestamp"),
];

fn has_metadata(schema: &Schema, key: &str) -> bool {
    let is_set = |field: &&Field| field.metadata(key).is_some_and(|value| *value != Value::Null);
    schema.all_fields().iter().any(is_set)
}

fn has_type(schema: &Schema, data_type: &DataType) -> bool {
    schema.all_fields().iter().any(|field| field.data_type() == data_type)
}

fn feature(name: &str) -> Option<&'static Feature> {
    let name = if name == OLD_NAME_OF_NTZ { "timestampNtz" } else { name };
    FEATURES.iter().find(|feature| feature.name.eq_ignore_ascii_case(name))
}

fn refuse(action: Access, what: String) -> Error {
    Cause::Unsupported { action, what }.into()
}

fn refuse_features(action: Access, names: &[&str]) -> Result<()> {
    match names {
        [] => Ok(()),
        [name] => Err(refuse(action, format!("the table feature `{name}`"))),
        _ => Err(refuse(action, format!("the table features `{}`", names.join("`, `")))),
    }
}

impl Protocol {
    /// Returns the features that the table supports, whether listed or implied by the protocol
    /// versions.
    pub fn features(&self) -> Vec<&str> {
        let implies = |feature: &&Feature| {
            self.min_writer_version < FEATURES_WRITER_VERSION
                && feature.implied_by.is_some_and(|version| version <= self.min_writer_version)
        };
        let listed = self.reader_features.iter().chain(&self.writer_features).flatten();
        let mut names: Vec<&str> = listed.map(String::as_str).collect();
        names.extend(FEATURES.iter().filter(implies).map(|feature| feature.name));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Returns whether this protocol needs a higher reader version than `older`, or a reader
    /// feature that `older` lacks.
    pub fn locks_out_readers_of(&self, older: &Self) -> bool {
        let is_new = |name: &String| !older.supports(name);
        self.min_reader_version > older.min_reader_version
            || self.reader_features.iter().flatten().any(is_new)
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.min_reader_version > FEATURES_READER_VERSION {
            return Err(refuse(
                Access::Reading,
                format!("reader version {}", self.min_reader_version),
            ));
        }
        let listed = self.reader_features.iter().flatten().map(String::as_str);
        refuse_features(
            Access::Reading,
            &listed.filter(|name| feature(name).is_none()).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn supports(&self, name: &str) -> bool {
        let is_readable = name != "columnMapping" || self.min_reader_version > 1;
        is_readable && self.features().contains(&name)
    }

    /// Returns whether the protocol supports the feature `name`, either under that name or under an
    /// equivalent preview or draft name.
    pub(crate) fn supports_any_form(&self, name: &str) -> bool {
        self.supports(name)
            || self.supports(&format!("{name}-preview"))
            || (name == "timestampNtz" && self.supports(OLD_NAME_OF_NTZ))
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.min_writer_version > FEATURES_WRITER_VERSION {
            return Err(refuse(
                Access::Writing,
                format!("writer version {}", self.min_writer_version),
            ));
        }
        let mut unknown = self.features();
        unknown.retain(|name| feature(name).is_none());
        refuse_features(Access::Writing, &unknown)
    }

    /// Returns the lowest protocol with exactly these features. As in Spark, a legacy protocol
    /// without feature lists is used only if it implies exactly these features.
    pub(crate) fn of_features(names: &BTreeSet<&str>) -> Self {
        let legacy = |writer| Self {
            min_reader_version: if names.contains("columnMapping") { 2 } else { 1 },
            min_writer_version: writer,
            reader_features: None,
            writer_features: None,
        };
        if let Some(exact) = (1..FEATURES_WRITER_VERSION)
            .map(legacy)
            .find(|protocol| protocol.features().iter().eq(names))
        {
            return exact;
        }
        let for_readers =
            || names.iter().filter_map(|name| feature(name)).filter(|feature| feature.for_readers);
        let mut protocol = legacy(FEATURES_WRITER_VERSION);
        protocol.writer_features = Some(names.iter().map(|name| (*name).to_owned()).collect());
        if for_readers().any(|feature| feature.implied_by.is_none()) {
            protocol.min_reader_version = FEATURES_READER_VERSION;
            protocol.reader_features =
                Some(for_readers().map(|feature| feature.name.to_owned()).collect());
        }
        protocol
    }

    /// Returns the lowest protocol that supports `schema`, `properties` and `request`, and is not
    /// below `current`. As in Spark, a new table gets at least writer version 2, unless `request`
    /// gives a writer version.
    pub(crate) fn lowest_for(
        current: Option<&Self>,
        request: &ProtocolRequest,
        schema: &Schema,
        properties: &Properties,
    ) -> Self {
        let is_wanted = |feature: &Feature| {
            (feature.in_use)(schema, properties) || request.features.contains(&feature.name)
        };
        let is_present =
            |feature: &Feature| current.is_some_and(|current| current.supports(feature.name));
        let is_prerequisite = |feature: &Feature| {
            let mut users = FEATURES.iter().filter(|user| user.prerequisite == Some(feature.name));
            users.any(|user| is_wanted(user) || is_present(user))
        };
        let is_needed = |feature: &&Feature| {
            (is_wanted(feature) || is_prerequisite(feature))
                && !current.is_some_and(|current| current.supports_any_form(feature.name))
        };
        let needed: Vec<_> = FEATURES.iter().filter(is_needed).collect();
        let (old_reader, old_writer) = current
            .map_or((1, request.writer.map_or(2, |_| 1)), |current| {
                (current.min_reader_version, current.min_writer_version)
            });
        let reader_for = |feature: &&Feature| match (feature.for_readers, feature.implied_by) {
            (false, _) => 1,
            (true, Some(_)) => 2,
            (true, None) => FEATURES_READER_VERSION,
        };
        let reader = needed.iter().map(reader_for).chain(request.reader).fold(old_reader, u32::max);
        let writers =
            needed.iter().map(|feature| feature.implied_by.unwrap_or(FEATURES_WRITER_VERSION));
        let for_reader = (reader == FEATURES_READER_VERSION).then_some(FEATURES_WRITER_VERSION);
        let writer = writers.chain(request.writer).chain(for_reader).fold(old_writer, u32::max);
        if let Some(current) =
            current.filter(|_| needed.is_empty() && (reader, writer) == (old_reader, old_writer))
        {
            return current.clone();
        }

        // An explicit feature list must also name the features that the old protocol versions
        // implied.
        let kept = current.iter().flat_map(|current| {
            current.features().into_iter().filter(|name| current.supports(name))
        });
        let names: BTreeSet<&str> = kept.chain(needed.iter().map(|feature| feature.name)).collect();
        let listed = |only_readers: bool| {
            let is_listed = |name: &&&str| {
                !only_readers || feature(name).is_some_and(|feature| feature.for_readers)
            };
            names.iter().filter(is_listed).map(|name| (*name).to_owned()).collect()
        };
        Self {
            min_reader_version: reader,
            min_writer_version: writer,
            reader_features: (reader == FEATURES_READER_VERSION).then(|| listed(true)),
            writer_features: (writer == FEATURES_WRITER_VERSION).then(|| listed(false)),
        }
    }
}

/// The protocol versions and features that a user requests, beyond what the table needs.
#[derive(Debug, Default)]
pub(crate) struct ProtocolRequest {
    pub reader: Option<u32>,
    pub writer: Option<u32>,
    features: Vec<&'static str>,
}

impl ProtocolRequest {
    pub(crate) fn clustering() -> Self {
        Self { features: vec!["clustering"], ..Self::default() }
    }

    /// Returns a request for every known feature that `protocol` supports.
    pub(crate) fn of(protocol: &Protocol) -> Self {
        let names = protocol.features().into_iter().filter(|name| protocol.supports(name));
        Self {
            features: names.filter_map(|name| Some(feature(name)?.name)).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn add_feature(&mut self, name: &str) -> Result<()> {
        let unknown = || refuse(Access::Writing, format!("the table feature `{name}`"));
        let feature = feature(name).ok_or_else(unknown)?;
        // A clustered table is invalid without the `delta.clustering` domain, which a property
        // cannot create.
        if feature.name == "clustering" {
            return Err(Error::invalid_input(
                "the feature `clustering` cannot be turned on by a property. Use CLUSTER BY",
            ));
        }
        self.features.push(feature.name);
        Ok(())
    }
}
