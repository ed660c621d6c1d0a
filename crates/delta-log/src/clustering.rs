//! Clustering keys and the file tags that OPTIMIZE writes, in the format of Spark's liquid
//! clustering.

use delta_error::ErrorClass;
use serde_json::{Value, json};

use crate::actions::{FileAction, FileEntry};
use crate::error::{Error, Result};
use crate::file_list::DataFile;
use crate::schema::{DataType, Leaf, Schema};
use crate::snapshot::Snapshot;
use crate::stats::StatsEncoder;
use crate::table_state::TableState;

pub(crate) const DOMAIN: &str = "delta.clustering";

/// The domain metadata of a table without clustering keys. A table with the `clustering` feature
/// must keep the domain even then.
pub(crate) const NO_KEYS: &str = r#"{"clusteringColumns":[]}"#;

/// The maximum number of clustering keys, as in Spark.
const MAX_KEYS: usize = 4;

const PROVIDER: &str = "liquid";
const RUN_TAG: &str = "ZCUBE_ID";
const KEYS_TAG: &str = "ZCUBE_ZORDER_BY";
const SIZE_TAG: &str = "OPTIMIZE_TARGET_SIZE";

/// The tags that OPTIMIZE has recorded about a file that it wrote: how the rows were ordered and
/// how the file was sized.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The columns by which the file's rows were clustered or Z-ordered, each as a dot-separated
    /// path.
    pub keys: Vec<String>,
    /// An id shared by all files whose rows were ordered together (Spark's Z-cube id).
    pub run: Option<String>,
    /// The target file size in bytes, if OPTIMIZE filled the file up to that size.
    pub filled_to: Option<u64>,
    /// Whether the file's `clusteringProvider` is set and is not `liquid`, the provider that Spark
    /// and delta-sql use.
    pub is_foreign: bool,
    /// Whether the file was ordered by clustering, as opposed to ZORDER BY.
    pub is_clustered: bool,
}

impl DataFile<'_> {
    /// Returns the tags that OPTIMIZE has recorded about the file.
    pub fn layout(&self) -> Layout {
        if self.batch.tags.is_none() && self.batch.clustering_provider.is_none() {
            return Layout::default();
        }
        let FileEntry { tags, clustering_provider: provider, .. } = self.batch.entry(self.row);
        let tag = |name| tags.get(name).cloned().flatten();
        Layout {
            keys: tag(KEYS_TAG)
                .and_then(|keys| serde_json::from_str(&keys).ok())
                .unwrap_or_default(),
            run: tag(RUN_TAG),
            filled_to: tag(SIZE_TAG).and_then(|size| size.parse().ok()),
            is_clustered: provider.is_some(),
            is_foreign: provider.is_some_and(|name| name != PROVIDER),
        }
    }
}

impl FileAction {
    /// Marks the action as only moving rows between files (`dataChange = false`). An `add` is also
    /// tagged with `layout`.
    #[must_use]
    pub fn rearranging(mut self, layout: &Layout) -> Self {
        let (Self::Add(file) | Self::Remove(file) | Self::Cdc(file)) = &mut self;
        file.data_change = false;
        if let Self::Add(file) = &mut self {
            let tags = [
                (RUN_TAG, layout.run.clone()),
                (KEYS_TAG, layout.run.as_ref().map(|_| json!(layout.keys).to_string())),
                (SIZE_TAG, layout.filled_to.map(|size| size.to_string())),
            ];
            let tags = tags.into_iter().filter(|(_, value)| value.is_some());
            file.tags.extend(tags.map(|(name, value)| (name.to_owned(), value)));
            file.clustering_provider = layout.is_clustered.then(|| PROVIDER.to_owned());
        }
        self
    }
}

impl TableState {
    /// Validates `columns` as clustering or Z-order keys, and returns their paths in the letter
    /// case of the schema.
    ///
    /// # Errors
    ///
    /// Fails if a column is listed twice, does not exist, is a partition column, or gets no min/max
    /// statistics.
    pub fn layout_keys(&self, columns: &[Vec<String>]) -> Result<Vec<Vec<String>>> {
        let mut keys = Vec::new();
        for column in columns {
            let key = logical_path(&self.schema, &self.layout_leaf(column)?.physical_path);
            if keys.contains(&key) {
                return Err(Error::refused(
                    ErrorClass::ColumnAlreadyExists,
                    format!("`{}` is listed twice", column.join(".")),
                )
                .about(column.join(".")));
            }
            keys.push(key);
        }
        Ok(keys.into_iter().flatten().collect())
    }

    fn layout_leaf(&self, column: &[String]) -> Result<Leaf> {
        let indexed = StatsEncoder::new(self).columns;
        let problem = match self.schema.leaf(column) {
            None => "is not a column of the table that has a simple type",
            Some(leaf) if leaf.is_partition => {
                "is a partition column, which has one value in each file"
            }
            Some(Leaf { data_type: DataType::Boolean | DataType::Binary, .. }) => {
                "has a type without bounds in statistics"
            }
            Some(leaf) if indexed.iter().any(|(path, _)| *path == leaf.physical_path) => {
                return Ok(leaf);
            }
            Some(_) => "gets no statistics. List it in 'delta.dataSkippingStatsColumns'",
        };
        Err(Error::invalid_input(format!(
            "rows cannot be laid out by `{}`, which {problem}",
            column.join(".")
        ))
        .about(column.join(".")))
    }

    /// Validates `columns` as clustering keys, and returns the JSON for the `delta.clustering`
    /// domain.
    pub(crate) fn clustering_domain(&self, columns: &[Vec<String>]) -> Result<String> {
        if columns.len() > MAX_KEYS {
            return Err(Error::refused(
                ErrorClass::DeltaClusterByInvalidNumColumns,
                format!("CLUSTER BY takes at most {MAX_KEYS} columns"),
            ));
        }
        let keys = self.layout_keys(columns)?;
        let paths = keys.iter().map(|key| self.layout_leaf(key).map(|leaf| leaf.physical_path));
        Ok(json!({"clusteringColumns": paths.collect::<Result<Vec<_>>>()?}).to_string())
    }

    /// Returns the logical paths of the clustering keys in the JSON of a `delta.clustering` domain.
    pub(crate) fn keys_in(&self, domain: &str) -> Vec<Vec<String>> {
        physical_paths(domain).iter().filter_map(|path| logical_path(&self.schema, path)).collect()
    }

    /// Fails if the table is partitioned, or if a clustering key in `domain` has been dropped or is
    /// no longer a valid key.
    pub(crate) fn check_clustering(&self, domain: &str) -> Result<()> {
        if !self.schema.partition_columns().is_empty() {
            return Err(Error::refused(
                ErrorClass::DeltaClusterByWithPartitionedBy,
                "a table cannot be partitioned if it is clustered, or ever was. Choose one, \
                 for a new table if need be",
            ));
        }
        let gone = || {
            Error::refused(
                ErrorClass::DeltaUnsupportedDropClusteringColumn,
                "a column that the table is clustered by cannot go. Change CLUSTER BY first",
            )
        };
        physical_paths(domain).iter().try_for_each(|path| {
            self.layout_leaf(&logical_path(&self.schema, path).ok_or_else(gone)?).map(drop)
        })
    }
}

impl Snapshot {
    /// Returns the table's CLUSTER BY columns, each as a path of field names.
    ///
    /// # Errors
    ///
    /// Fails if the domain metadata cannot be read from the checkpoint.
    pub async fn clustering_keys(&self) -> Result<Vec<Vec<String>>> {
        if !self.protocol().supports("clustering") {
            return Ok(Vec::new());
        }
        Ok(self.state().keys_in(&self.domain(DOMAIN).await?.unwrap_or_default()))
    }
}

/// Parses the physical paths of the clustering keys from a `delta.clustering` domain. Spark writes
/// each key as a list of names, while the protocol's example uses a plain string, so both are
/// accepted.
fn physical_paths(domain: &str) -> Vec<Vec<String>> {
    let domain: Value = serde_json::from_str(domain).unwrap_or_default();
    let path = |key: &Value| match key {
        Value::String(name) => Some(vec![name.clone()]),
        names => serde_json::from_value(names.clone()).ok(),
    };
    domain["clusteringColumns"].as_array().into_iter().flatten().filter_map(path).collect()
}

fn logical_path(schema: &Schema, physical: &[String]) -> Option<Vec<String>> {
    let mut fields = schema.fields();
    let mut names = Vec::new();
    for name in physical {
        let field = fields.iter().find(|field| name == field.physical_name(schema.mapping()))?;
        names.push(field.name().to_owned());
        fields = if let DataType::Struct(members) = field.data_type() { members } else { &[] };
    }
    Some(names)
}
