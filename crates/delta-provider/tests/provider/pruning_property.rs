//! Tests that pruning never changes a result: a filtered scan returns the same rows as filtering in
//! memory, for random types, statistics, NULLs, deleted rows and predicates.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, StructArray, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{Expr, Operator, binary_expr, col, lit, not, try_cast};
use datafusion::prelude::{DataFrame, SessionContext};
use delta_provider::DeltaTable;
use delta_provider::delta_log::{StatsEncoder, format_partition_value};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::fixture::{
    Fixture, batch, field, inline_vector, metadata, protocol, struct_of, with, write_checkpoint,
};

const VALUES: usize = 8;
const LONG: &str = "abcdefghijklmnopqrstuvwxyzabcdef";

/// The types under test. Each entry has a Delta type, its Arrow type, and edge-case values in
/// ascending order. In a value, `~` stands for the string `LONG`.
const TYPES: [(&str, &str, [&str; VALUES]); 11] = [
    ("byte", "Int8", ["-128", "-1", "0", "1", "2", "9", "10", "127"]),
    (
        "long",
        "Int64",
        [
            "-9223372036854775808",
            "-1",
            "0",
            "1",
            "9007199254740992",
            "9007199254740993",
            "9007199254740994",
            "9223372036854775807",
        ],
    ),
    ("float", "Float32", ["-inf", "-1.5", "-0.0", "0.0", "0.1", "3.4", "inf", "NaN"]),
    ("double", "Float64", ["-inf", "-1e300", "-0.0", "0.0", "0.1", "1", "1e300", "NaN"]),
    (
        "decimal(5,2)",
        "Decimal128(5, 2)",
        ["-999.99", "-0.50", "0", "0.29", "0.30", "1.00", "1.75", "999.99"],
    ),
    (
        "decimal(38,3)",
        "Decimal128(38, 3)",
        [
            "-12000000000000000001",
            "-1",
            "0",
            "0.001",
            "11999999999999999999.999",
            "12000000000000000000",
            "12000000000000000000.001",
            "99999999999999999999999999999999999.999",
        ],
    ),
    ("string", "Utf8", ["10", "9", "a", "ab%", "~", "~a", "~😈", "é"]),
    ("boolean", "Boolean", ["false", "false", "false", "false", "true", "true", "true", "true"]),
    (
        "date",
        "Date32",
        [
            "0001-01-01",
            "1582-10-04",
            "1969-12-31",
            "1970-01-01",
            "2024-02-29",
            "2024-03-01",
            "2262-01-01",
            "9999-12-31",
        ],
    ),
    ("timestamp", "Timestamp(µs, \"UTC\")", TIMES),
    ("timestamp_ntz", "Timestamp(µs)", TIMES),
];

const TIMES: [&str; VALUES] = [
    "1700-01-01T00:00:00",
    "1969-12-31T23:59:59.999",
    "1969-12-31T23:59:59.9995",
    "1970-01-01T00:00:00",
    "1970-01-01T00:00:00.000001",
    "2024-01-01T00:00:00.123",
    "2024-01-01T00:00:00.123456",
    "2024-01-01T00:00:00.124",
];

/// An index into the test values of a type, or `None` for NULL.
type Pick = Option<usize>;

#[derive(Debug, Clone, Copy)]
enum Stats {
    Absent,
    CountOnly,
    /// Statistics from this project's `StatsEncoder`.
    Ours,
    /// Statistics that are truncated and rounded as by other writers. See `Domain::foreign_bound`.
    Foreign,
}

#[derive(Debug, Clone)]
struct DataFile {
    /// The column `x`, the struct `s` with its field `y`, and whether the row is deleted.
    rows: Vec<(Pick, Option<Pick>, bool)>,
    partition: Pick,
    stats: Stats,
    /// Whether each row is repeated to fill a page of its own.
    is_paged: bool,
    is_in_checkpoint: bool,
}

#[derive(Debug, Clone)]
enum Predicate {
    Compare(usize, Operator, Pick),
    CastCompare(usize, &'static str, Operator, Pick),
    In(usize, Vec<Pick>, bool),
    IsNull(usize),
    Like(usize, usize, usize),
    Not(Box<Predicate>),
    IsTrue(Box<Predicate>),
    Both(Box<Predicate>, Operator, Box<Predicate>),
}

fn pick() -> impl Strategy<Value = Pick> {
    prop::option::weighted(0.8, 0..VALUES)
}

fn data_file() -> impl Strategy<Value = DataFile> {
    let row = (pick(), prop::option::weighted(0.8, pick()), prop::bool::weighted(0.15));
    let stats = prop_oneof![1 => Just(Stats::Absent), 1 => Just(Stats::CountOnly), 4 => Just(Stats::Ours), 4 => Just(Stats::Foreign)];
    (prop::collection::vec(row, 1..5), pick(), stats, prop::bool::weighted(0.15), any::<bool>())
        .prop_map(|(rows, partition, stats, is_paged, is_in_checkpoint)| DataFile {
            rows,
            partition,
            stats,
            is_paged,
            is_in_checkpoint,
        })
}

fn predicate() -> impl Strategy<Value = Predicate> {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let operator = || {
        prop::sample::select(vec![Eq, NotEq, Lt, LtEq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom])
    };
    let column = || 0..3_usize;
    let target = prop::sample::select(vec![
        "Float64",
        "Float32",
        "Decimal128(38, 3)",
        "Utf8",
        "Date32",
        "Timestamp(µs)",
    ]);
    let leaf = prop_oneof![
        5 => (column(), operator(), pick()).prop_map(|(column, op, value)| Predicate::Compare(column, op, value)),
        2 => (column(), target, operator(), pick()).prop_map(|(column, to, op, value)| Predicate::CastCompare(column, to, op, value)),
        2 => (column(), prop::collection::vec(pick(), 1..6), any::<bool>()).prop_map(|(column, list, not)| Predicate::In(column, list, not)),
        1 => column().prop_map(Predicate::IsNull),
        1 => (column(), 0..VALUES, 1..35_usize).prop_map(|(column, value, length)| Predicate::Like(column, value, length)),
    ];
    leaf.prop_recursive(3, 6, 2, |inner| {
        let boxed = || inner.clone().prop_map(Box::new);
        prop_oneof![
            2 => boxed().prop_map(Predicate::Not),
            1 => boxed().prop_map(Predicate::IsTrue),
            3 => (boxed(), prop::sample::select(vec![And, Or]), boxed()).prop_map(|(left, op, right)| Predicate::Both(left, op, right)),
        ]
    })
}

/// The values of the type under test.
struct Domain {
    delta_type: &'static str,
    texts: Vec<String>,
    values: ArrayRef,
}

impl Domain {
    fn new((delta_type, arrow_type, texts): (&'static str, &str, [&str; VALUES])) -> Self {
        let texts: Vec<_> = texts.iter().map(|text| text.replace('~', LONG)).collect();
        let values = cast(&StringArray::from(texts.clone()), &arrow_type.parse().unwrap()).unwrap();
        assert_eq!(values.null_count(), 0);
        Self { delta_type, texts, values }
    }

    fn column(&self, picks: impl Iterator<Item = Pick>) -> ArrayRef {
        take(
            &self.values,
            &picks.map(|pick| pick.map(|index| index as u32)).collect::<UInt32Array>(),
            None,
        )
        .unwrap()
    }

    fn literal(&self, pick: Pick) -> Expr {
        lit(ScalarValue::try_from_array(&self.column([pick].into_iter()), 0).unwrap())
    }

    fn expr(&self, predicate: &Predicate) -> Expr {
        let column = |index: &usize| [col("x"), col("s").field("y"), col("p")][*index].clone();
        match predicate {
            Predicate::Compare(index, op, value) => {
                binary_expr(column(index), *op, self.literal(*value))
            }
            Predicate::CastCompare(index, to, op, value) => {
                let to: DataType = to.parse().unwrap();
                let from = self.values.data_type();
                let is_meaningful = from.is_string()
                    || to.is_string()
                    || (from.is_numeric() && to.is_numeric())
                    || (from.is_temporal() && to.is_temporal());
                let converted =
                    |value| if is_meaningful { try_cast(value, to.clone()) } else { value };
                binary_expr(converted(column(index)), *op, converted(self.literal(*value)))
            }
            Predicate::In(index, list, negated) => column(index)
                .in_list(list.iter().map(|value| self.literal(*value)).collect(), *negated),
            Predicate::Like(index, value, length) if self.delta_type == "string" => {
                let prefix: String = self.texts[*value].chars().take(*length).collect();
                column(index).like(lit(format!("{}%", prefix.replace('%', "\\%"))))
            }
            Predicate::IsNull(index) | Predicate::Like(index, ..) => column(index).is_null(),
            Predicate::Not(inner) => not(self.expr(inner)),
            Predicate::IsTrue(inner) => self.expr(inner).is_true(),
            Predicate::Both(left, op, right) => binary_expr(self.expr(left), *op, self.expr(right)),
        }
    }

    /// Returns a minimum or maximum as other writers may log it: NaN is left out, strings are cut
    /// to 32 characters (so a maximum may be too low), timestamps are cut to milliseconds, and
    /// decimals become doubles.
    fn foreign_bound(&self, picks: &[Pick], is_max: bool) -> Value {
        let known = picks.iter().flatten().filter(|index| self.texts[**index] != "NaN");
        let Some(text) =
            if is_max { known.max() } else { known.min() }.map(|index| &self.texts[*index])
        else {
            return Value::Null;
        };
        match self.values.data_type() {
            DataType::Utf8 => text.chars().take(32).collect::<String>().into(),
            DataType::Timestamp(..) => text[..text.len().min(23)].into(),
            DataType::Decimal128(..) => text.parse::<f64>().unwrap().into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        }
    }
}

/// Writes a data file. Returns its `add` action, and its undeleted rows including the partition
/// column.
async fn write_file(
    table: &Fixture,
    domain: &Domain,
    number: usize,
    file: &DataFile,
) -> (Value, RecordBatch) {
    let copies = if file.is_paged { 1024 } else { 1 };
    let rows: Vec<_> = file.rows.iter().flat_map(|row| std::iter::repeat_n(*row, copies)).collect();
    let (xs, ys): (Vec<_>, Vec<_>) = rows.iter().map(|(x, s, _)| (*x, s.flatten())).unzip();
    let y = Field::new("y", domain.values.data_type().clone(), true);
    let s = StructArray::new(
        vec![y].into(),
        vec![domain.column(ys.iter().copied())],
        Some(rows.iter().map(|(_, s, _)| s.is_some()).collect()),
    );
    let ids =
        Int64Array::from_iter_values((0..rows.len()).map(|row| (number * 10_000 + row) as i64));
    let partition = domain.column(std::iter::repeat_n(file.partition, rows.len()));
    let all = batch([
        ("id", Arc::new(ids)),
        ("x", domain.column(xs.iter().copied())),
        ("s", Arc::new(s)),
        ("p", Arc::clone(&partition)),
    ]);
    let data = all.project(&[0, 1, 2]).unwrap();

    let name = format!("{number}.parquet");
    let layout = WriterProperties::builder()
        .set_max_row_group_row_count(Some(copies * 3))
        .set_data_page_row_count_limit(copies)
        .set_write_batch_size(copies);
    let mut add = table.file_with(&name, &data, Some(layout.build()));
    add = with(
        &add,
        "partitionValues",
        json!({"p": format_partition_value("p", &partition, 0).unwrap()}),
    );
    let nulls = |picks: &[Pick]| picks.iter().filter(|pick| pick.is_none()).count();
    let bounds = |is_max| json!({"x": domain.foreign_bound(&xs, is_max), "s": {"y": domain.foreign_bound(&ys, is_max)}});
    let stats = match file.stats {
        Stats::Absent => None,
        Stats::CountOnly => Some(json!({"numRecords": rows.len()}).to_string()),
        Stats::Foreign => Some(json!({"numRecords": rows.len(), "minValues": bounds(false), "maxValues": bounds(true), "nullCount": {"x": nulls(&xs), "s": {"y": nulls(&ys)}}}).to_string()),
        Stats::Ours => {
            let mut encoder = StatsEncoder::new(DeltaTable::open(table.location()).await.unwrap().snapshot().state());
            encoder.observe(&data);
            Some(encoder.finish(&ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(table.path(&name)).unwrap()).unwrap()))
        }
    };
    add = with(&add, "stats", stats);
    let deleted: Vec<_> =
        (0..).zip(&rows).filter(|(_, (.., is_deleted))| *is_deleted).map(|(row, _)| row).collect();
    if !deleted.is_empty() {
        add = with(&add, "deletionVector", inline_vector(deleted));
    }
    (
        add,
        arrow::compute::filter_record_batch(
            &all,
            &rows.iter().map(|(.., is_deleted)| Some(!is_deleted)).collect(),
        )
        .unwrap(),
    )
}

async fn ids(rows: DataFrame) -> Vec<i64> {
    let batches = rows.select_columns(&["id"]).unwrap().collect().await.unwrap();
    let mut ids: Vec<_> = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
        .collect();
    ids.sort_unstable();
    ids
}

async fn check(domain: &Domain, files: &[DataFile], predicates: &[Predicate]) {
    let of_type = |name| field(name, domain.delta_type);
    let columns =
        [field("id", "long"), of_type("x"), field("s", struct_of(&[of_type("y")])), of_type("p")];
    let head =
        [protocol(&["deletionVectors", "timestampNtz"]), metadata(&columns, &["p"], json!({}))];
    let mut table = Fixture::new(&head);
    let mut checkpoint = head.to_vec();
    let mut commit = vec![json!({"commitInfo": {}})];
    let mut live = Vec::new();
    for (number, file) in files.iter().enumerate() {
        let (add, rows) = write_file(&table, domain, number, file).await;
        if file.is_in_checkpoint {
            checkpoint.push(add)
        } else {
            commit.push(add)
        }
        live.push(rows);
    }
    write_checkpoint(&table.log_path(0, "checkpoint.parquet"), &checkpoint, None);
    table.commit(&commit);

    let delta = table.context().await.unwrap().table("t").await.unwrap();
    let memory = SessionContext::new().read_batches(live).unwrap();
    for predicate in predicates {
        let filter = domain.expr(predicate);
        let found = ids(delta.clone().filter(filter.clone()).unwrap()).await;
        let expected = ids(memory.clone().filter(filter.clone()).unwrap()).await;
        assert!(
            found == expected,
            "{filter} gives {} rows instead of {}",
            found.len(),
            expected.len()
        );
    }
}

proptest! {
    // Set PROPTEST_CASES for a longer run.
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2020), failure_persistence: None, ..Config::default() })]

    #[test]
    fn pruning_never_changes_a_result(
        data_type in prop::sample::select(&TYPES[..]),
        files in prop::collection::vec(data_file(), 1..6),
        predicates in prop::collection::vec(predicate(), 1..10),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(check(&Domain::new(data_type), &files, &predicates));
    }
}
