//! Builds a table file by file, without the code under test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_provider::DeltaTable;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Fixture {
    folder: TempDir,
    next_version: u64,
}

pub(crate) fn field(name: &str, data_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": data_type.into(), "nullable": true, "metadata": {}})
}

pub(crate) fn struct_of(fields: &[Value]) -> Value {
    json!({"type": "struct", "fields": fields})
}

pub(crate) fn protocol(features: &[&str]) -> Value {
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}})
}

pub(crate) fn metadata(fields: &[Value], partition_columns: &[&str], properties: Value) -> Value {
    json!({"metaData": {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": struct_of(fields).to_string(),
        "partitionColumns": partition_columns,
        "configuration": properties,
    }})
}

/// The actions that create a table with the one column `id`.
pub(crate) fn id_table_actions() -> [Value; 2] {
    [
        protocol(&["deletionVectors", "v2Checkpoint"]),
        metadata(&[field("id", "long")], &[], json!({})),
    ]
}

pub(crate) fn remove(add: &Value) -> Value {
    json!({"remove": {"path": add["add"]["path"], "deletionVector": add["add"]["deletionVector"], "dataChange": true}})
}

/// Returns a copy of the `add` action with the field `name` set to `value`.
pub(crate) fn with(add: &Value, name: &str, value: impl Into<Value>) -> Value {
    let mut add = add.clone();
    add["add"][name] = value.into();
    add
}

pub(crate) fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
        .unwrap()
}

pub(crate) fn from_json(fields: Vec<Field>, rows: &[Value]) -> RecordBatch {
    let schema = Arc::new(Schema::new(fields));
    let mut decoder = ReaderBuilder::new(Arc::clone(&schema))
        .with_batch_size(rows.len() + 1)
        .build_decoder()
        .unwrap();
    decoder.serialize(rows).unwrap();
    decoder.flush().unwrap().unwrap_or_else(|| RecordBatch::new_empty(schema))
}

pub(crate) fn bitmap_bytes(rows: impl IntoIterator<Item = u64>) -> (Vec<u8>, u64) {
    let rows = RoaringTreemap::from_iter(rows);
    let mut bytes = 1_681_511_377_u32.to_le_bytes().to_vec();
    rows.serialize_into(&mut bytes).unwrap();
    (bytes, rows.len())
}

pub(crate) fn inline_vector(rows: impl IntoIterator<Item = u64>) -> Value {
    let (mut bytes, cardinality) = bitmap_bytes(rows);
    let size = bytes.len();
    bytes.resize(size.next_multiple_of(4), 0);
    json!({"storageType": "i", "pathOrInlineDv": z85::encode(bytes), "sizeInBytes": size, "cardinality": cardinality})
}

impl Fixture {
    pub(crate) fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), next_version: 0 }
    }

    pub(crate) fn new(head: &[Value]) -> Self {
        let mut table = Self::empty();
        table.commit(head);
        table
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn location(&self) -> String {
        self.root().display().to_string()
    }

    /// Returns the absolute path of a file in the table, and creates its parent folder.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        let path = self.root().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn log_path(&self, version: u64, suffix: &str) -> PathBuf {
        self.path(&format!("_delta_log/{version:020}.{suffix}"))
    }

    pub(crate) fn write_lines(&self, version: u64, suffix: &str, actions: &[Value]) {
        let lines: Vec<_> = actions.iter().map(Value::to_string).collect();
        fs::write(self.log_path(version, suffix), lines.join("\n")).unwrap();
    }

    pub(crate) fn commit(&mut self, actions: &[Value]) {
        self.write_lines(self.next_version, "json", actions);
        self.next_version += 1;
    }

    pub(crate) fn delete_commits(&self, versions: impl IntoIterator<Item = u64>) {
        for version in versions {
            fs::remove_file(self.log_path(version, "json")).unwrap();
        }
    }

    /// Writes a data file and returns its `add`, without statistics.
    pub(crate) fn file_with(
        &self,
        name: &str,
        rows: &RecordBatch,
        properties: Option<WriterProperties>,
    ) -> Value {
        write_parquet(&self.path(name), rows, properties);
        self.add_of(name)
    }

    pub(crate) fn add_of(&self, name: &str) -> Value {
        let size = fs::metadata(self.path(name)).unwrap().len();
        json!({"add": {"path": name, "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": true}})
    }

    pub(crate) fn file(&self, name: &str, rows: &RecordBatch) -> Value {
        self.file_with(name, rows, None)
    }

    /// Writes a data file with the column `id`, and returns its `add` action with exact statistics.
    pub(crate) fn ids(&self, name: &str, ids: impl IntoIterator<Item = i64>) -> Value {
        let ids: Vec<_> = ids.into_iter().collect();
        let stats = json!({"numRecords": ids.len(), "minValues": {"id": ids.iter().min()}, "maxValues": {"id": ids.iter().max()}, "nullCount": {"id": 0}});
        with(
            &self.file(name, &batch([("id", Arc::new(Int64Array::from(ids)))])),
            "stats",
            stats.to_string(),
        )
    }

    pub(crate) async fn context(&self) -> Result<SessionContext> {
        let context =
            SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        context.register_table("t", Arc::new(DeltaTable::open(self.location()).await?))?;
        Ok(context)
    }

    /// Runs SQL on the table `t`.
    pub(crate) async fn query(&self, sql: &str) -> String {
        query(&self.context().await.unwrap(), sql).await.unwrap()
    }

    pub(crate) async fn all_ids(&self) -> String {
        self.query("SELECT id FROM t ORDER BY id").await
    }

    /// Asserts that reading fails, and that the error names the table and everything in `parts`.
    pub(crate) async fn assert_refused(&self, parts: &[&str]) {
        let read = async { query(&self.context().await?, "SELECT * FROM t").await };
        let table = self.root().file_name().unwrap().to_str().unwrap();
        assert_mentions(&read.await.unwrap_err(), &[&[table], parts].concat());
    }

    /// Runs SQL, and returns its result and the sums of the named metrics.
    pub(crate) async fn measure<const N: usize>(
        &self,
        sql: &str,
        names: [&str; N],
    ) -> (String, [usize; N]) {
        let context = self.context().await.unwrap();
        let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
        let rows = show(&collect(Arc::clone(&plan), context.task_ctx()).await.unwrap());
        let mut sums = [0; N];
        plan.apply(|node| {
            for (sum, name) in sums.iter_mut().zip(names) {
                *sum += node
                    .metrics()
                    .and_then(|metrics| metrics.sum_by_name(name))
                    .map_or(0, |value| value.as_usize());
            }
            Ok(TreeNodeRecursion::Continue)
        })
        .unwrap();
        (rows, sums)
    }
}

pub(crate) fn assert_mentions(error: &impl ToString, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message} lacks one of {parts:?}");
}

pub(crate) fn write_parquet(path: &Path, rows: &RecordBatch, properties: Option<WriterProperties>) {
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), properties).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// Writes `actions` as a Parquet checkpoint. If `stats_parsed` is given, the checkpoint has an
/// `add.stats_parsed` column of that type.
pub(crate) fn write_checkpoint(path: &Path, actions: &[Value], stats_parsed: Option<DataType>) {
    let of = |data_type: DataType| move |name: &str| Field::new(name, data_type.clone(), true);
    let text = of(DataType::Utf8);
    let int = of(DataType::Int32);
    let long = of(DataType::Int64);
    let texts = of(DataType::new_list(DataType::Utf8, true));
    let map = |name: &str| {
        Field::new_map(
            name,
            "key_value",
            text("key").with_nullable(false),
            text("value"),
            false,
            true,
        )
    };
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let vector = || {
        group(
            "deletionVector",
            vec![
                text("storageType"),
                text("pathOrInlineDv"),
                int("offset"),
                int("sizeInBytes"),
                long("cardinality"),
            ],
        )
    };
    let mut add = vec![
        text("path"),
        map("partitionValues"),
        long("size"),
        long("modificationTime"),
        text("stats"),
        vector(),
    ];
    add.extend(stats_parsed.map(|data_type| Field::new("stats_parsed", data_type, true)));
    let fields = vec![
        group("add", add),
        group("remove", vec![text("path"), vector()]),
        group(
            "metaData",
            vec![text("id"), text("schemaString"), texts("partitionColumns"), map("configuration")],
        ),
        group(
            "protocol",
            vec![
                int("minReaderVersion").with_nullable(false),
                int("minWriterVersion"),
                texts("readerFeatures"),
                texts("writerFeatures"),
            ],
        ),
        group(
            "domainMetadata",
            vec![
                text("domain"),
                text("configuration"),
                Field::new("removed", DataType::Boolean, true),
            ],
        ),
        group("sidecar", vec![text("path"), long("sizeInBytes")]),
    ];
    write_parquet(path, &from_json(fields, actions), None);
}

/// Runs `sql`, and returns its rows as text, separated by semicolons.
pub(crate) async fn query(context: &SessionContext, sql: &str) -> Result<String> {
    Ok(show(&context.sql(sql).await?.collect().await?))
}

pub(crate) fn show(batches: &[RecordBatch]) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let rows = batches.iter().flat_map(|batch| {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        (0..batch.num_rows()).map(move |row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ")
        })
    });
    rows.collect::<Vec<_>>().join("; ")
}
