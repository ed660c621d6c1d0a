//! Tests reading columns from files that were written under another schema or by old writers.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Float64Array, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use delta_provider::delta_log::{
    self, Changes, ColumnPosition, Operation, Snapshot, TableChange, TableStore, Transaction,
};
use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet_variant_compute::{json_to_variant, shred_variant, variant_to_json};
use serde_json::{Value, json};

use crate::fixture::{
    Fixture, assert_mentions, batch, field, from_json, metadata, protocol, struct_of, with,
};

fn plain(columns: &[Value]) -> Fixture {
    Fixture::new(&[
        protocol(&["typeWidening", "timestampNtz", "variantType", "variantShredding"]),
        metadata(columns, &[], json!({})),
    ])
}

fn int(name: &str) -> Field {
    Field::new(name, DataType::Int32, true)
}

fn array_of(element: Value) -> Value {
    json!({"type": "array", "elementType": element, "containsNull": true})
}

#[tokio::test]
async fn columns_match_by_name_whatever_their_case_or_position() {
    let nested =
        struct_of(&[field("a", "integer"), field("added", "string"), field("b", "integer")]);
    let mut table = plain(&[field("userId", "integer"), field("s", nested), field("new", "date")]);
    let stored =
        vec![Field::new_struct("S", vec![int("B"), int("dropped"), int("a")], true), int("USERID")];
    let rows = [json!({"S": {"B": 2, "dropped": 0, "a": 1}, "USERID": 7}), json!({"USERID": 8})];
    table.commit(&[table.file("a.parquet", &from_json(stored, &rows))]);
    assert_eq!(
        table.query("SELECT * FROM t").await,
        "7 {a: 1, added: NULL, b: 2} NULL; 8 NULL NULL"
    );
    assert_eq!(
        table.query("SELECT s.b FROM t WHERE new IS NULL AND s.added IS NULL").await,
        "2; NULL"
    );
    assert_eq!(
        table.query("SELECT count(*) FROM t WHERE new IS NOT NULL OR s.added = 'x'").await,
        "0"
    );
}

#[tokio::test]
async fn a_struct_with_only_new_fields_keeps_its_nulls() {
    let mut table = plain(&[field("s", struct_of(&[field("new", "integer")]))]);
    let rows = from_json(
        vec![Field::new_struct("s", vec![int("old")], true)],
        &[json!({"s": {"old": 1}}), json!({})],
    );
    table.commit(&[table.file("a.parquet", &rows)]);
    assert_eq!(table.query("SELECT * FROM t").await, "{new: NULL}; NULL");
}

#[tokio::test]
async fn required_fields_of_a_null_struct_are_null() {
    let required = |name, data_type: Value| {
        let mut column = field(name, data_type);
        column["nullable"] = json!(false);
        column
    };
    let inner = struct_of(&[required("b", json!("integer"))]);
    let outer = struct_of(&[required("a", json!("integer")), required("inner", inner)]);
    let mut table = plain(&[field("s", outer)]);
    let inner = Field::new_struct("inner", vec![int("b").with_nullable(false)], false);
    let rows = from_json(
        vec![Field::new_struct("s", vec![int("a").with_nullable(false), inner], true)],
        &[json!({"s": {"a": 1, "inner": {"b": 2}}}), json!({})],
    );
    table.commit(&[table.file("a.parquet", &rows)]);
    assert_eq!(table.query("SELECT s.a, s['inner']['b'] FROM t").await, "1 2; NULL NULL");
    assert_eq!(table.query("SELECT count(*) FROM t WHERE s.a IS NULL").await, "1");
}

#[tokio::test]
async fn mapped_columns_are_found_by_physical_name_or_id_at_every_depth() {
    let mapped = |name: &str, data_type: Value, id: i64| {
        let mut column = field(name, data_type);
        column["metadata"] = json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": format!("col-{id}")});
        column
    };
    // `readded` replaces a dropped column with the id 5.
    let columns = [
        mapped("s", struct_of(&[mapped("x", "integer".into(), 2)]), 1),
        mapped("list", array_of(struct_of(&[mapped("y", "integer".into(), 4)])), 3),
        mapped("readded", "integer".into(), 6),
        mapped("p", "integer".into(), 7),
    ];
    for (mode, prefix) in [("name", "col-"), ("id", "other-")] {
        let name = |id: i64| format!("{prefix}{id}");
        let with_id = |field: Field, id: i64| {
            field.with_metadata(HashMap::from([("PARQUET:field_id".to_owned(), id.to_string())]))
        };
        let element = Field::new_struct("element", vec![with_id(int(&name(4)), 4)], true);
        let stored = vec![
            with_id(int("readded"), 5),
            with_id(Field::new_list(name(3), element, true), 3),
            with_id(Field::new_struct(name(1), vec![with_id(int(&name(2)), 2)], true), 1),
        ];
        let row = json!({"readded": 5, name(3): [{name(4): 4}], name(1): {name(2): 2}});
        let mut table = Fixture::new(&[
            protocol(&["columnMapping"]),
            metadata(&columns, &["p"], json!({"delta.columnMapping.mode": mode})),
        ]);
        let add = with(
            &table.file("a.parquet", &from_json(stored, &[row])),
            "partitionValues",
            json!({"col-7": "7"}),
        );
        table.commit(&[with(
            &add,
            "stats",
            json!({"minValues": {"col-1": {"col-2": 2}}}).to_string(),
        )]);
        assert_eq!(
            table.query("SELECT * FROM t WHERE s.x = 2 AND p = 7").await,
            "{x: 2} [{y: 4}] NULL 7",
            "{mode}"
        );
        assert_eq!(
            table.measure("SELECT p FROM t WHERE s.x = 1", ["files_skipped"]).await,
            (String::new(), [1]),
            "{mode}"
        );

        if mode == "id" {
            table.commit(&[
                table.file("b.parquet", &from_json(vec![int("col-6")], &[json!({"col-6": 1})]))
            ]);
            table.assert_refused(&["b.parquet", "no field ids"]).await;
        }
    }
}

#[tokio::test]
async fn widened_types_are_cast_for_each_file() {
    let mut double = field("f", "double");
    double["metadata"] = json!({"delta.typeChanges": [{"fromType": "float", "toType": "double"}]});
    let columns = [
        field("i", "decimal(12,2)"),
        double,
        field("d", "timestamp_ntz"),
        field("list", array_of("long".into())),
        field("at", "timestamp"),
    ];
    let mut table = plain(&columns);
    let millis = Field::new("at", DataType::Timestamp(TimeUnit::Millisecond, None), true);
    let stored = vec![
        int("i"),
        Field::new("f", DataType::Float32, true),
        Field::new("d", DataType::Date32, true),
        Field::new_list("list", int("element"), true),
        millis,
    ];
    let add = table.file(
        "a.parquet",
        &from_json(stored, &[json!({"i": 1, "f": 3.4, "d": "2024-09-09", "list": [1], "at": 1})]),
    );
    table.commit(&[with(
        &add,
        "stats",
        r#"{"numRecords":1,"minValues":{"f":3.4},"maxValues":{"f":3.4}}"#,
    )]);
    let row = "1.00 3.4000000953674316 2024-09-09T00:00:00 [1] 1970-01-01T00:00:00.001Z";
    assert_eq!(table.query("SELECT * FROM t WHERE f = 3.4000000953674316").await, row);
    assert_eq!(
        table.query("SELECT count(*) FROM t WHERE at >= '1970-01-01T00:00:00.0015Z'").await,
        "0"
    );
}

#[tokio::test]
async fn a_type_that_would_lose_values_is_refused() {
    let mut table = plain(&[field("x", "integer")]);
    table.commit(&[
        table.file("a.parquet", &batch([("x", Arc::new(Float64Array::from(vec![1.5])))]))
    ]);
    table.assert_refused(&["a.parquet", "`x` is int in the table but Float64"]).await;

    let mut narrowed = field("x", "integer");
    narrowed["metadata"] =
        json!({"delta.typeChanges": [{"fromType": "string", "toType": "integer"}]});
    plain(&[narrowed]).assert_refused(&["from string to integer"]).await;
}

#[tokio::test]
async fn int96_and_two_level_lists_are_read() {
    let mut table = plain(&[field("times", array_of("timestamp".into())), field("small", "byte")]);
    let schema = parse_message_type(
        "message m { optional group times (LIST) { repeated int96 array; } required int32 small; }",
    )
    .unwrap();
    let mut writer = SerializedFileWriter::new(
        File::create(table.path("a.parquet")).unwrap(),
        Arc::new(schema),
        Arc::default(),
    )
    .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let julian_days = [1_721_426, 5_373_484].map(|day| Int96::from(vec![1_000, 0, day]));
    column.typed::<Int96Type>().write_batch(&julian_days, Some(&[2, 2]), Some(&[0, 1])).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int32Type>().write_batch(&[5], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
    table.commit(&[table.add_of("a.parquet")]);
    assert_eq!(
        table.query("SELECT * FROM t").await,
        "[0001-01-01T00:00:00.000001Z, 9999-12-31T00:00:00.000001Z] 5"
    );
}

#[tokio::test]
async fn days_that_spark_counted_in_the_julian_calendar_keep_their_dates() {
    let stored = vec![
        Field::new("day", DataType::Date32, true),
        Field::new("at", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true),
    ];
    let rows = ["0000-12-30", "1000-01-06", "1582-10-14", "1582-10-15"]
        .map(|day| json!({"day": day, "at": format!("{day}T12:00:00Z")}));
    let written_by = |entries: &[(&str, &str)]| {
        let entries = entries.iter().map(|(key, value)| {
            KeyValue::new(format!("org.apache.spark.{key}"), (*value).to_owned())
        });
        let footer =
            WriterProperties::builder().set_key_value_metadata(Some(entries.collect())).build();
        let mut table = plain(&[field("day", "date"), field("at", "timestamp")]);
        table.commit(&[table.file_with(
            "a.parquet",
            &from_json(stored.clone(), &rows),
            Some(footer),
        )]);
        table
    };
    for table in [
        written_by(&[("version", "2.4.8")]),
        written_by(&[("version", "4.1.0"), ("legacyDateTime", "")]),
    ] {
        assert_eq!(
            table.query("SELECT day FROM t WHERE day = CAST(at AS DATE)").await,
            "0001-01-01; 1000-01-01; 1582-10-04; 1582-10-15"
        );
    }
    assert_eq!(
        written_by(&[("version", "3.0.0")])
            .query("SELECT max(day) FROM t WHERE day < '1500-01-01'")
            .await,
        "1000-01-06"
    );
    written_by(&[("legacyDateTime", ""), ("timeZone", "Europe/Vienna")])
        .assert_refused(&["a.parquet", "legacy calendar"])
        .await;
}

#[tokio::test]
async fn a_negative_nan_is_above_every_number() {
    let mut table = plain(&[field("x", "float")]);
    table.commit(&[table
        .file("a.parquet", &batch([("x", Arc::new(Float32Array::from(vec![-f32::NAN, 1.0])))]))]);
    assert_eq!(table.query("SELECT x FROM t ORDER BY x").await, "1.0; NaN");
}

#[tokio::test]
async fn variants_read_alike_shredded_or_not() {
    let values = [Some(r#"{"a":1,"b":"x"}"#), None, Some("[true]")];
    let texts: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
    let whole = json_to_variant(&texts).unwrap();
    let shredded = shred_variant(
        &whole,
        &DataType::Struct(vec![Field::new("a", DataType::Int64, true)].into()),
    )
    .unwrap();
    for stored in [whole, shredded] {
        let mut table = plain(&[field("v", "variant")]);
        table.commit(&[table.file("a.parquet", &batch([("v", Arc::new(stored.into_inner()))]))]);
        let read =
            table.context().await.unwrap().table("t").await.unwrap().collect().await.unwrap();
        assert_eq!(read[0].column(0).as_struct().num_columns(), 2);
        assert_eq!(variant_to_json(read[0].column(0)).unwrap().to_data(), texts.to_data());
    }
}

#[tokio::test]
async fn a_change_of_schema_keeps_what_was_not_understood() {
    let stored = struct_of(&[field("size", "integer")]);
    let vector = json!({"type": "udt", "class": "VectorUDT", "sqlType": stored});
    let list = json!({"type": "array", "elementType": vector, "containsNull": true, "note": 1});
    let mut fields = [field("one", vector), field("many", list), field("code", "varchar(3)")];
    fields[2]["origin"] = "elsewhere".into();
    let table = Fixture::new(&[protocol(&[]), metadata(&fields, &[], json!({}))]);
    let base = Snapshot::latest(&TableStore::local(table.root()).unwrap()).await.unwrap();
    let add = |parent: &[&str]| {
        let parent = parent.iter().map(|name| (*name).to_owned()).collect();
        let label = delta_log::Field::new("label", delta_log::DataType::Double);
        TableChange::AddColumn(parent, label, ColumnPosition::Last)
    };
    let mapped = TableChange::SetProperty("delta.columnMapping.mode".to_owned(), "name".to_owned());
    let altered = Transaction::new(&base).unwrap().alter([add(&[]), mapped]).unwrap();
    altered.commit(&Operation::new("ADD COLUMNS"), &Changes::default()).await.unwrap();

    let latest = base.refresh().await.unwrap();
    let written = serde_json::to_value(&latest.schema().fields()[..3]).unwrap();
    for (index, field) in fields.iter().enumerate() {
        assert_eq!(written[index]["type"], field["type"]);
        assert_eq!(written[index]["origin"], field["origin"]);
    }
    let refusal = Transaction::new(&latest).unwrap().alter([add(&["one"])]).unwrap_err();
    assert_mentions(&refusal, &["`one` has a user-defined type"]);
}
