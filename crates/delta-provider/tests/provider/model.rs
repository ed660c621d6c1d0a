//! The oracle for [`Statement`]s: applies them one after another to rows in memory, and compares
//! each version of a table with the result.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use delta_provider::DeltaTable;
use delta_provider::delta_log::Snapshot;

use crate::fixture::query;
use crate::statements::{KEYS, Statement, context, select, select_changes, tag_of};

#[derive(Debug, Clone, Copy, PartialEq)]
struct Row {
    key: i64,
    v: i64,
    p: i64,
    /// The version that inserted or last updated the row.
    version: u64,
}

/// The rows by tag.
type Rows = BTreeMap<i64, Row>;

#[derive(Debug, Clone)]
pub(crate) struct Model {
    rows: Rows,
    /// The row id that each tag had when it was first seen.
    ids: HashMap<i64, i64>,
}

fn shown(tag: i64, Row { key, v, p, .. }: &Row) -> String {
    format!("{tag} {key} {v} {p}")
}

impl Model {
    /// Returns the model of a table at version 0.
    pub(crate) async fn new(first: &Snapshot) -> Self {
        let rows = (0..KEYS).map(|key| (key, Row { key, v: 0, p: key % 2, version: 0 }));
        let mut model = Self { rows: rows.collect(), ids: HashMap::new() };
        model.check_ids(first, "version 0").await;
        model
    }

    fn apply(&mut self, statement: Statement, tag: i64, version: u64) {
        let rows = &mut self.rows;
        let insert = |rows: &mut Rows, tag, key: i64, v| {
            assert!(rows.insert(tag, Row { key, v, p: key % 2, version }).is_none());
        };
        let update = |rows: &mut Rows, key, change: &dyn Fn(&mut Row)| {
            for row in rows.values_mut().filter(|row| row.key == key) {
                change(row);
                row.version = version;
            }
        };
        match statement {
            Statement::Insert(key) => insert(rows, tag, key, 0),
            Statement::Increment(key) => update(rows, key, &|row| row.v += 1),
            Statement::Move(key) => update(rows, key, &|row| row.p = 1 - row.p),
            Statement::Rekey(key, new) => update(rows, key, &|row| row.key = new),
            Statement::Delete(key) => rows.retain(|_, row| row.key != key),
            Statement::DeleteFrom(v) => rows.retain(|_, row| row.v < v),
            Statement::DeletePartition(p) => rows.retain(|_, row| row.p != p),
            Statement::Upsert(first, second) => {
                for (key, tag) in [(first, tag), (second, tag + 1)] {
                    if rows.values().any(|row| row.key == key) {
                        update(rows, key, &|row| row.v += 1);
                    } else {
                        insert(rows, tag, key, 0);
                    }
                }
            }
            Statement::Replace(key) => {
                rows.retain(|_, row| row.key != key);
                insert(rows, tag, key, 0);
            }
            Statement::Overwrite(key) => {
                rows.clear();
                insert(rows, tag, key, 0);
            }
            Statement::Derive(key, from) | Statement::SelectAndInsert(key, from) => {
                let v = rows.values().filter(|row| row.key == from).map(|row| row.v + 1).sum();
                insert(rows, tag, key, v);
            }
            Statement::Optimize | Statement::ZOrder => {}
        }
    }

    /// Applies the statements of the transaction `note`, and checks that `after` has the same rows,
    /// change data feed, row ids and row commit versions. `case` names the test in a failure.
    pub(crate) async fn check(
        &mut self,
        note: i64,
        statements: &[Statement],
        after: &Snapshot,
        case: &str,
    ) {
        let version = after.version();
        let case = format!("{case}, version {version}: {statements:?}");
        let before = self.rows.clone();
        for (position, statement) in statements.iter().enumerate() {
            self.apply(*statement, tag_of(note, position), version);
        }
        let rows: Vec<_> = self.rows.iter().map(|(tag, row)| shown(*tag, row)).collect();
        let actual = select(after, "SELECT tag, key, v, p FROM t ORDER BY tag").await;
        assert_eq!(actual, rows.join("; "), "{case}");
        if after.state().records_changes() {
            let sql =
                "SELECT tag, key, v, p, _change_type AS kind FROM feed ORDER BY tag, kind DESC";
            assert_eq!(select_changes(after, sql).await, self.changes_since(&before), "{case}");
        }
        self.check_ids(after, &case).await;
    }

    fn changes_since(&self, before: &Rows) -> String {
        let mut changes = Vec::new();
        for tag in before.iter().chain(&self.rows).collect::<BTreeMap<_, _>>().into_keys() {
            let images = match (before.get(tag), self.rows.get(tag)) {
                (Some(old), Some(new)) if old != new => {
                    vec![(old, "update_preimage"), (new, "update_postimage")]
                }
                (Some(old), None) => vec![(old, "delete")],
                (None, Some(new)) => vec![(new, "insert")],
                _ => Vec::new(),
            };
            changes.extend(images.iter().map(|(row, kind)| format!("{} {kind}", shown(*tag, row))));
        }
        changes.join("; ")
    }

    async fn check_ids(&mut self, table: &Snapshot, case: &str) {
        let Some([id, version]) = table.state().tracking_columns() else { return };
        let context = context();
        let tracked = DeltaTable::from_snapshot(table.clone()).with_row_tracking().unwrap();
        context.register_table("t", Arc::new(tracked)).unwrap();
        let rows = query(&context, &format!("SELECT tag, \"{id}\", \"{version}\" FROM t")).await;
        for row in rows.unwrap().split_terminator("; ") {
            let numbers: Vec<i64> = row.split(' ').map(|text| text.parse().unwrap()).collect();
            let [tag, id, version] = numbers[..] else { panic!("{row}") };
            assert_eq!(*self.ids.entry(tag).or_insert(id), id, "{case}: the id of {tag}");
            assert_eq!(self.rows[&tag].version, version as u64, "{case}: the version of {tag}");
        }
        let distinct: HashSet<_> = self.ids.values().collect();
        assert_eq!(distinct.len(), self.ids.len(), "{case}: a row id was given twice");
    }
}
