//! The keys by which a table's rows are laid out, stored as Spark's liquid clustering stores them.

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

/// A table with the clustering feature must keep its domain.
pub(crate) const NO_KEYS: &str = r#"{"clusteringColumns":[]}"#;

/// Spark's limit.
const MAX_KEYS: usize = 4;

const PROVIDER: &str = "liquid";
const RUN_TAG: &str = "ZCUBE_ID";
const KEYS_TAG: &str = "ZCUBE_ZORDER_BY";
const SIZE_TAG: &str = "OPTIMIZE_TARGET_SIZE";

/// What OPTIMIZE has recorded about a file that it wrote.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The columns by which its rows were chosen, each a path with dots.
    pub keys: Vec<String>,
    /// Files that were ordered together share this.
    pub run: Option<String>,
    /// The target size that it was filled to.
    pub filled_to: Option<u64>,
    /// Whether a kind of clustering has claimed it that is neither Spark's nor ours.
    pub is_foreign: bool,
    /// Whether clustering ordered it, and not ZORDER BY.
    pub is_clustered: bool,
}

impl DataFile<'_> {
    /// What OPTIMIZE has recorded about the file.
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
    /// The same action in a commit that only moves rows between files.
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
    /// Fails unless ordering rows by these columns helps to skip files. Returns their own spelling.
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

    /// The content of the domain for these keys.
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

    /// The keys in the content of a domain.
    pub(crate) fn keys_in(&self, domain: &str) -> Vec<Vec<String>> {
        physical_paths(domain).iter().filter_map(|path| logical_path(&self.schema, path)).collect()
    }

    /// Fails if a change to the definition has made the clustering invalid.
    pub(crate) fn check_clustering(&self, domain: &str) -> Result<()> {
        if !self.schema.partition_columns().is_empty() {
            return Err(Error::refused(
                ErrorClass::DeltaClusterByWithPartitionedBy,
                "a table cannot be partitioned if it is clustered, or ever was. Choose one, for a new table if need be",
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
    /// The columns of CLUSTER BY, each as a path of names.
    pub async fn clustering_keys(&self) -> Result<Vec<Vec<String>>> {
        if !self.protocol().supports("clustering") {
            return Ok(Vec::new());
        }
        Ok(self.state().keys_in(&self.domain(DOMAIN).await?.unwrap_or_default()))
    }
}

/// Spark writes each key as a list of names, and the protocol's example has one name.
fn physical_paths(domain: &str) -> Vec<Vec<String>> {
    let domain: Value = serde_json::from_str(domain).unwrap_or_default();
    let path = |key: &Value| match key {
        Value::String(name) => Some(vec![name.clone()]),
        names => serde_json::from_value(names.clone()).ok(),
    };
    domain["clusteringColumns"].as_array().into_iter().flatten().filter_map(path).collect()
}

fn logical_path(schema: &Schema, physical: &[String]) -> Option<Vec<String>> {
    let (mut fields, mut names) = (schema.fields(), Vec::new());
    for name in physical {
        let field = fields.iter().find(|field| name == field.physical_name(schema.mapping()))?;
        names.push(field.name().to_owned());
        fields = if let DataType::Struct(members) = field.data_type() { members } else { &[] };
    }
    Some(names)
}
