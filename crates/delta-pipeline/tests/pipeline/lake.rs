//! A temporary warehouse for tests. In SQL, `@/` expands to the warehouse's folder.

use std::fs;
use std::path::Path;

use arrow::array::Array;
use delta_engine::{Output, Script, Session, to_text};
use delta_pipeline::{Pipeline, Run, State, Update};
use tempfile::TempDir;

pub(crate) struct Lake {
    pub folder: TempDir,
    pub session: Session,
}

impl Lake {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { session: Session::builder(folder.path()).build().unwrap(), folder }
    }

    fn rooted(&self, sql: &str) -> String {
        sql.replace("@/", &format!("{}/", self.folder.path().display()))
    }

    pub(crate) fn put(&self, name: &str, content: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Runs a script, and returns the last statement's rows, sorted and joined by `; `.
    pub(crate) async fn sql(&self, script: &str) -> String {
        let script = self.rooted(script);
        let mut session = self.session.fork();
        let mut lines = Vec::new();
        for statement in Script::new(&script).statements() {
            lines.clear();
            let output = session.execute(statement.sql).await;
            let Output::Rows(rows) = output.unwrap_or_else(|error| panic!("{error}\n{script}"))
            else {
                continue;
            };
            for batch in rows.collect().await.unwrap() {
                let columns = batch.columns().iter().zip(batch.schema_ref().fields());
                let columns: Vec<_> =
                    columns.map(|(values, field)| to_text(values, field).unwrap()).collect();
                lines.extend((0..batch.num_rows()).map(|row| {
                    let cells = columns
                        .iter()
                        .map(|column| if column.is_null(row) { "NULL" } else { column.value(row) });
                    cells.collect::<Vec<_>>().join(" ")
                }));
            }
        }
        lines.sort();
        lines.join("; ")
    }

    /// Runs a statement that returns no rows, and returns its report as text.
    pub(crate) async fn report(&self, sql: &str) -> String {
        match self.session.fork().execute(&self.rooted(sql)).await.unwrap() {
            Output::Done(report) => report.to_string(),
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn version(&self, table: &str) -> String {
        self.sql(&format!("SELECT max(version) FROM (DESCRIBE HISTORY {table})")).await
    }

    pub(crate) async fn load(&self, sql: &str) -> delta_pipeline::Result<Pipeline> {
        Pipeline::load(&self.session, "p", &[("p.sql", &self.rooted(sql))]).await
    }

    pub(crate) async fn run_with(&self, sql: &str, options: Run) -> Vec<Update> {
        self.load(sql).await.unwrap_or_else(|error| panic!("{error}")).run(options).await.unwrap()
    }

    /// Runs a pipeline, and returns each dataset's state. Panics if a dataset fails.
    pub(crate) async fn run(&self, sql: &str) -> String {
        states(&self.run_with(sql, Run::default()).await, false)
    }

    pub(crate) async fn refresh(&self, sql: &str) -> String {
        states(&self.run_with(sql, Run::default().full_refresh(true)).await, false)
    }

    /// Runs a pipeline, and returns the message of the first dataset that fails.
    pub(crate) async fn failure(&self, sql: &str) -> String {
        let updates = self.run_with(sql, Run::default()).await;
        updates.iter().find(|update| update.state == State::Failed).unwrap().to_string()
    }
}

pub(crate) fn states(updates: &[Update], may_fail: bool) -> String {
    let state = |update: &Update| {
        assert!(may_fail || update.state != State::Failed, "{update}");
        format!("{} {}", update.dataset, update.state)
    };
    updates.iter().map(state).collect::<Vec<_>>().join(", ")
}

pub(crate) fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}
