//! Writes the catalog's copy of a table's definition, in the shapes of the Delta API.

use std::collections::BTreeMap;

use delta_log::{Metadata, Protocol};
use serde_json::{Map, Value, json};

pub(crate) const CLUSTERING: &str = "delta.clustering";

/// The metadata domains that the catalog keeps, each with its one field.
const DOMAINS: [(&str, &str); 2] =
    [(CLUSTERING, "clusteringColumns"), ("delta.rowTracking", "rowIdHighWaterMark")];

/// The properties that the server derives by itself, besides `delta.feature.*`.
const DERIVED: [&str; 7] = [
    "clusteringColumns",
    "delta.minReaderVersion",
    "delta.minWriterVersion",
    "delta.clusteringColumns",
    "delta.rowTracking.rowIdHighWaterMark",
    "delta.lastUpdateVersion",
    "delta.lastCommitTimestamp",
];

/// Metadata domains, each with its configuration unless it is removed.
pub(crate) type Domains = [(String, Option<String>)];

/// What the catalog keeps of a `metaData` action.
struct Definition {
    columns: Value,
    partition_columns: Value,
    comment: Option<String>,
    properties: BTreeMap<String, Value>,
}

impl Definition {
    fn of(metadata: &Metadata) -> Self {
        let logged = json!(metadata);
        let schema = logged["schemaString"].as_str().and_then(|text| text.parse().ok());
        let is_own = |key: &str| !DERIVED.contains(&key) && !key.starts_with("delta.feature.");
        let properties = logged["configuration"].as_object().cloned().unwrap_or_default();
        Self {
            columns: data_type(&schema.unwrap_or_default()),
            partition_columns: logged["partitionColumns"].clone(),
            comment: metadata.description.clone(),
            properties: properties.into_iter().filter(|(key, _)| is_own(key)).collect(),
        }
    }
}

/// Converts a type of the log, whose keys are in camel case, to the API's hyphenated keys.
fn data_type(logged: &Value) -> Value {
    match logged["type"].as_str() {
        Some("struct") => {
            let fields = logged["fields"].as_array().into_iter().flatten().map(|field| {
                json!({
                    "name": field["name"],
                    "type": data_type(&field["type"]),
                    "nullable": field["nullable"].as_bool().unwrap_or(true),
                    "metadata": field["metadata"].as_object().cloned().unwrap_or_default(),
                })
            });
            json!({"type": "struct", "fields": fields.collect::<Value>()})
        }
        Some("array") => json!({
            "type": "array",
            "element-type": data_type(&logged["elementType"]),
            "contains-null": logged["containsNull"],
        }),
        Some("map") => json!({
            "type": "map",
            "key-type": data_type(&logged["keyType"]),
            "value-type": data_type(&logged["valueType"]),
            "value-contains-null": logged["valueContainsNull"],
        }),
        Some("udt") => data_type(&logged["sqlType"]),
        _ => logged.clone(),
    }
}

fn protocol(protocol: &Protocol) -> Value {
    let logged = json!(protocol);
    let keys = [
        ("min-reader-version", "minReaderVersion"),
        ("min-writer-version", "minWriterVersion"),
        ("reader-features", "readerFeatures"),
        ("writer-features", "writerFeatures"),
    ];
    keys.into_iter().filter_map(|(key, own)| Some((key, logged.get(own)?.clone()))).collect()
}

fn set_domains(domains: &Domains) -> Map<String, Value> {
    let kept = domains.iter().filter_map(|(name, configuration)| {
        let (_, field) = DOMAINS.iter().find(|(known, _)| known == name)?;
        let configuration: Value = configuration.as_ref()?.parse().ok()?;
        Some((name.clone(), json!({*field: configuration[field]})))
    });
    kept.collect()
}

/// Returns the body of the request that creates a table, except for its name, place and type.
pub(crate) fn creation(
    own_protocol: &Protocol,
    metadata: &Metadata,
    domains: &Domains,
    timestamp: i64,
) -> Value {
    let Definition { columns, partition_columns, comment, properties } = Definition::of(metadata);
    let mut body = json!({
        "columns": columns,
        "partition-columns": partition_columns,
        "properties": properties,
        "protocol": protocol(own_protocol),
        "last-commit-timestamp-ms": timestamp,
    });
    if let Some(comment) = comment {
        body["comment"] = comment.into();
    }
    let domains = set_domains(domains);
    if !domains.is_empty() {
        body["domain-metadata"] = domains.into();
    }
    body
}

/// How much of a table's new metadata is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// What differs from the old metadata, of which the catalog has an exact copy.
    Changes,
    /// The columns and properties in full, since the catalog may have missed earlier changes.
    Whole,
}

/// Returns the update actions for a commit that changes the protocol, the metadata from the first
/// of a pair to the second, or some domains. Properties that only the catalog has are left alone.
pub(crate) fn updates(
    new_protocol: Option<&Protocol>,
    metadata: Option<(&Metadata, &Metadata)>,
    domains: &Domains,
    extent: Extent,
) -> Vec<Value> {
    let is_whole = extent == Extent::Whole;
    let mut updates = Vec::new();
    let mut update = |is_needed: bool, action: &str, key: &str, value: Value| {
        if is_needed {
            updates.push(json!({"action": action, key: value}));
        }
    };
    if let Some(new) = new_protocol {
        update(true, "set-protocol", "protocol", protocol(new));
    }
    if let Some((old, new)) = metadata {
        let [old, mut new] = [old, new].map(Definition::of);
        let removed: Vec<_> =
            old.properties.keys().filter(|key| !new.properties.contains_key(*key)).collect();
        update(!removed.is_empty(), "remove-properties", "removals", json!(removed));
        new.properties.retain(|key, value| is_whole || old.properties.get(key) != Some(value));
        update(!new.properties.is_empty(), "set-properties", "updates", json!(new.properties));
        update(is_whole || old.columns != new.columns, "set-columns", "columns", new.columns);
        let is_changed = is_whole || old.partition_columns != new.partition_columns;
        update(is_changed, "set-partition-columns", "partition-columns", new.partition_columns);
        let is_changed = old.comment != new.comment;
        update(is_changed, "set-table-comment", "comment", new.comment.unwrap_or_default().into());
    }
    let set = set_domains(domains);
    update(!set.is_empty(), "set-domain-metadata", "updates", set.into());
    let is_removed = |name: &&str| domains.iter().any(|(own, left)| own == name && left.is_none());
    let removed: Vec<_> = DOMAINS.iter().map(|(name, _)| *name).filter(is_removed).collect();
    update(!removed.is_empty(), "remove-domain-metadata", "domains", json!(removed));
    updates
}
