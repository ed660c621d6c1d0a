//! Tests reading Parquet files whose column types Delta Lake does not have.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, NullArray, RecordBatch, TimestampMillisecondArray,
    TimestampNanosecondArray, UInt8Array, UInt32Array, UInt64Array,
};
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use parquet::data_type::ByteArrayType;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::sandbox::Sandbox;

/// Writes a Parquet file with one row per row group.
fn write(sandbox: &Sandbox, name: &str, columns: Vec<(&str, ArrayRef)>) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    sandbox.write(name, writer.into_inner().unwrap());
}

#[tokio::test]
async fn unsigned_numbers_dictionaries_and_milliseconds_keep_their_values() {
    let mut sandbox = Sandbox::new();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("a", Arc::new(UInt8Array::from(vec![1, u8::MAX]))),
        ("b", Arc::new(UInt32Array::from(vec![1, u32::MAX]))),
        ("c", Arc::new(UInt64Array::from(vec![1, u64::MAX]))),
        ("d", Arc::new(["x", "y"].into_iter().collect::<DictionaryArray<Int8Type>>())),
        (
            "e",
            Arc::new(TimestampMillisecondArray::from(vec![0, 86_400_001]).with_timezone("+01:00")),
        ),
        ("f", Arc::new(NullArray::new(2))),
    ];
    write(&sandbox, "p/1.parquet", columns);
    sandbox.run("CREATE TABLE t AS FROM '@/p/1.parquet'").await;
    assert_eq!(
        sandbox.run("SELECT data_type FROM (DESCRIBE t)").await,
        ["'smallint'", "'bigint'", "'decimal(20,0)'", "'string'", "'timestamp'", "'string'"]
    );
    sandbox.run("CONVERT TO DELTA parquet.`@/p`").await;
    for table in ["t", "p", "'@/p/1.parquet'"] {
        for condition in ["a > 200", "b > 4000000000", "c > 2", "d = 'y'", "e > '1970-01-02'"] {
            assert_eq!(
                sandbox.run(&format!("FROM {table} WHERE {condition}")).await,
                ["'255' '4294967295' '18446744073709551615' 'y' '1970-01-02 00:00:00.001' NULL"],
                "{table}: {condition}"
            );
        }
    }
}

#[tokio::test]
async fn an_enum_is_text_and_must_be_valid() {
    let mut sandbox = Sandbox::new();
    for (name, value) in [("good/1.parquet", "größer".as_bytes()), ("bad.parquet", b"gr\xf6")] {
        let schema = "message m { required binary flat (ENUM); required group s { required binary inner (ENUM); } }";
        let schema = Arc::new(parse_message_type(schema).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        while let Some(mut column) = group.next_column().unwrap() {
            column
                .typed::<ByteArrayType>()
                .write_batch(&[value.to_vec().into()], None, None)
                .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        sandbox.write(name, writer.into_inner().unwrap());
    }
    sandbox.run("CONVERT TO DELTA parquet.`@/good`").await;
    for table in ["good", "'@/good/1.parquet'"] {
        let rows = sandbox.run(&format!("FROM {table} WHERE flat > 'g'")).await;
        assert_eq!(rows, ["'größer' '{inner: größer}'"]);
    }
    for column in ["flat", "s"] {
        let refusal = sandbox.try_run(&format!("SELECT {column} FROM '@/bad.parquet'")).await;
        assert!(refusal.unwrap_err().to_string().contains("damaged"));
    }
}

#[tokio::test]
async fn nanoseconds_are_cut_only_on_request() {
    let mut sandbox = Sandbox::new();
    write(
        &sandbox,
        "p/1.parquet",
        vec![("at", Arc::new(TimestampNanosecondArray::from(vec![1_000, -1])))],
    );
    write(
        &sandbox,
        "round.parquet",
        vec![("at", Arc::new(TimestampNanosecondArray::from(vec![1_000])))],
    );
    assert_eq!(sandbox.run("FROM '@/round.parquet'").await, ["'1970-01-01 00:00:00.000001'"]);
    sandbox.run("CREATE TABLE t (at TIMESTAMP_NTZ)").await;
    for sql in ["FROM '@/p'", "COPY INTO t FROM '@/p'", "CONVERT TO DELTA '@/p'"] {
        assert!(
            sandbox.try_run(sql).await.unwrap_err().to_string().contains("nanoseconds"),
            "{sql}"
        );
    }
    for (hint, last) in [
        ("TIMESTAMP", "'1969-12-31 23:59:59.999999'"),
        ("STRING", "'1969-12-31 23:59:59.999999999'"),
    ] {
        assert_eq!(
            sandbox.run(&format!("FROM read_files('@/p', schemaHints => 'at {hint}')")).await[1],
            last
        );
    }
}
