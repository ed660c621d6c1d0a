//! Random tables and settings, and the statements that make them.

use fastrand::Rng;

use crate::rng::{chance, pick};
use crate::sql_text::{Dialect, list};
use crate::types::{Field, Type, Value};

#[derive(Debug, PartialEq)]
pub(crate) struct Column {
    pub(crate) name: &'static str,
    pub(crate) ty: Type,
    /// A SQL template that turns any value `{0}` of the column's type into one that the column can
    /// store.
    pub(crate) store_template: &'static str,
}

/// The first column of every table. It is unique and never NULL.
pub(crate) const ID: &str = "id";
/// The only string column that may be a partition column. Its values are never empty, since Delta
/// stores an empty partition value as NULL.
const TAG: &str = "tag";
/// A decimal column with more digits than a DOUBLE or a BIGINT holds.
const WIDE: &str = "w";

/// The columns that every table chooses from, so that tables share column names.
pub(crate) static COLUMNS: [Column; 12] = [
    Column { name: ID, ty: Type::Int, store_template: "coalesce({0}, 0)" },
    Column { name: "a", ty: Type::Int, store_template: "{0}" },
    Column { name: "b", ty: Type::Int, store_template: "{0}" },
    Column { name: "n", ty: Type::BigInt, store_template: "{0}" },
    Column { name: "m", ty: Type::Decimal, store_template: "{0} % 100000" },
    Column { name: WIDE, ty: Type::Decimal, store_template: "{0}" },
    Column { name: "x", ty: Type::Double, store_template: "{0}" },
    Column { name: "s", ty: Type::Text, store_template: "{0}" },
    Column { name: TAG, ty: Type::Text, store_template: "nullif({0}, '')" },
    Column { name: "f", ty: Type::Bool, store_template: "{0}" },
    Column { name: "d", ty: Type::Date, store_template: "{0}" },
    Column { name: "ts", ty: Type::Timestamp, store_template: "{0}" },
];

const IDS: [&str; 12] = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"];

/// DataFusion settings, each with the values to choose from. An empty value keeps the default.
const SETTINGS: &[(&str, &[&str])] = &[
    ("execution.target_partitions", &["1", "2", "3", "4"]),
    ("execution.batch_size", &["", "", "1", "2", "5"]),
    ("optimizer.repartition_file_min_size", &["", "0"]),
    ("optimizer.hash_join_single_partition_threshold", &["", "", "0"]),
    ("optimizer.prefer_hash_join", &["", "", "", "", "", "", "", "false"]),
];

#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) values: Vec<Value>,
    /// The index of the INSERT statement that writes the row.
    pub(crate) insert: u8,
    /// Whether the row is deleted again before any generated statement runs.
    pub(crate) is_deleted: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub(crate) name: &'static str,
    pub(crate) columns: Vec<&'static Column>,
    pub(crate) rows: Vec<Row>,
    pub(crate) partitioned_by: Vec<&'static str>,
    pub(crate) has_deletion_vectors: bool,
    pub(crate) declares_not_null: bool,
}

/// The settings and tables that the statements of one seed run on.
#[derive(Debug, Clone)]
pub(crate) struct Setup {
    /// SET statements for the session under test.
    pub(crate) settings: Vec<String>,
    /// The memory limit of that session, in bytes.
    pub(crate) memory_limit: Option<usize>,
    pub(crate) tables: Vec<Table>,
}

impl Setup {
    pub(crate) fn random(rng: &mut Rng, memory_limit: Option<usize>) -> Self {
        let settings = SETTINGS.iter().filter_map(|(key, choices)| {
            let value = pick(rng, choices);
            (!value.is_empty()).then(|| format!("SET datafusion.{key} = {value}"))
        });
        let settings = settings.collect();
        let tables = ["t", "u", "v"].map(|name| Table::random(name, rng)).into();
        Self { settings, memory_limit, tables }
    }

    pub(crate) fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Returns the statements that prepare the session under test.
    pub(crate) fn script(&self) -> Vec<String> {
        self.settings.iter().cloned().chain(self.tables.iter().flat_map(Table::script)).collect()
    }
}

impl Table {
    fn random(name: &'static str, rng: &mut Rng) -> Self {
        let (always, others) = COLUMNS.split_at(2);
        let columns: Vec<_> =
            always.iter().chain(others.iter().filter(|_| chance(rng, 50))).collect();
        let null_percents: Vec<_> =
            columns.iter().map(|_| pick(rng, &[0, 0, 0, 15, 15, 15, 25, 25, 25, 50, 90])).collect();
        let count = pick(rng, &[0, 1, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, 9, 9, 10, 10, 12]);
        let inserts = rng.usize(1..=3);
        let deleted_percent = pick(rng, &[0, 15, 30]);
        let mut ids = IDS[..count].to_vec();
        if rng.bool() {
            rng.shuffle(&mut ids);
        }
        let mut rows = Vec::new();
        for (index, id) in ids.into_iter().enumerate() {
            let values =
                columns.iter().zip(&null_percents).map(|(column, nulls)| match column.name {
                    ID => Some(id),
                    _ if chance(rng, *nulls) => None,
                    WIDE if chance(rng, 25) => Some("12345678901234567890.12"),
                    TAG => Some(pick(rng, &["a", "b", "A", "a%"])),
                    _ => Some(pick(rng, column.ty.values())),
                });
            rows.push(Row {
                values: values.collect(),
                insert: (index * inserts / count) as u8,
                is_deleted: chance(rng, deleted_percent),
            });
        }
        let mut partitioned_by: Vec<_> = columns[1..].iter().map(|column| column.name).collect();
        partitioned_by.retain(|name| *name != "s");
        rng.shuffle(&mut partitioned_by);
        partitioned_by.truncate(pick(rng, &[0, 0, 0, 1, 1, 2]));
        Self {
            name,
            columns,
            rows,
            partitioned_by,
            has_deletion_vectors: rng.bool(),
            declares_not_null: rng.bool(),
        }
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| (column.name, column.ty)).collect()
    }

    /// Returns the statements that create the table under test, with its partitions, files and
    /// deleted rows.
    pub(crate) fn script(&self) -> Vec<String> {
        let mut create = format!("CREATE TABLE {}", self.definition(self.declares_not_null));
        if !self.partitioned_by.is_empty() {
            create += &format!(" PARTITIONED BY ({})", self.partitioned_by.join(", "));
        }
        if self.has_deletion_vectors {
            create += " TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')";
        }
        let mut script = vec![create];
        let inserts = self.rows.chunk_by(|left, right| left.insert == right.insert);
        script.extend(inserts.map(|rows| self.insert(rows, Dialect::Ours)));
        let deleted = self.rows.iter().filter(|row| row.is_deleted);
        let ids = list(deleted.filter_map(|row| row.values[0]));
        if !ids.is_empty() {
            script.push(format!("DELETE FROM {} WHERE {ID} IN ({ids})", self.name));
        }
        script
    }

    /// Returns the statements that create or reset the reference's copy of the table, which has the
    /// same rows in one file without statistics.
    pub(crate) fn plain_script(&self, dialect: Dialect) -> Vec<String> {
        let mut create = format!("CREATE OR REPLACE TABLE {}", self.definition(false));
        if dialect != Dialect::DuckDb {
            create += " USING delta TBLPROPERTIES ('delta.dataSkippingNumIndexedCols' = '0')";
        }
        let rows: Vec<_> = self.rows.iter().filter(|row| !row.is_deleted).cloned().collect();
        let insert = (!rows.is_empty()).then(|| self.insert(&rows, dialect));
        [create].into_iter().chain(insert).collect()
    }

    fn definition(&self, declares_not_null: bool) -> String {
        let columns = self.columns.iter().map(|Column { name, ty, .. }| match *name {
            ID if declares_not_null => format!("{name} INT NOT NULL"),
            WIDE => format!("{name} DECIMAL(30, 2)"),
            _ => format!("{name} {}", ty.name()),
        });
        format!("{} ({})", self.name, list(columns))
    }

    fn insert(&self, rows: &[Row], dialect: Dialect) -> String {
        let rows = rows.iter().map(|row| {
            let cells = self.columns.iter().zip(&row.values).map(|(column, value)| match value {
                Some(_) => column.ty.literal(*value, dialect),
                None => "NULL".to_owned(),
            });
            format!("({})", list(cells))
        });
        format!("INSERT INTO {} VALUES {}", self.name, list(rows))
    }
}
