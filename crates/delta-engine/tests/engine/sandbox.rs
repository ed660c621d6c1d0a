//! A test session on a temporary folder. Statements refer to the folder as `@/`.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::Array;
use delta_engine::{Error, Output, Session, to_text};
use tempfile::TempDir;

pub(crate) struct Sandbox {
    folder: Arc<TempDir>,
    session: Session,
    /// The notices or the report of the last statement.
    pub messages: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self::on(Arc::new(tempfile::tempdir().unwrap()))
    }

    fn on(folder: Arc<TempDir>) -> Self {
        Self {
            session: Session::builder(folder.path()).build().unwrap(),
            folder,
            messages: String::new(),
        }
    }

    /// Returns another session on the same folder.
    pub(crate) fn other_session(&self) -> Self {
        Self::on(Arc::clone(&self.folder))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Runs a statement and returns each row as one string of quoted values and NULLs.
    pub(crate) async fn try_run(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let root = format!("{}/", self.folder.path().display());
        let (messages, batches) = match self.session.execute(&sql.replace("@/", &root)).await? {
            Output::Rows(rows) => (rows.notices().join("\n"), rows.collect().await?),
            Output::Done(report) => (report.to_string(), Vec::new()),
            _ => Default::default(),
        };
        self.messages = messages.replace(&root, "");
        let mut rows = Vec::new();
        for batch in batches {
            let columns = batch.columns().iter().zip(batch.schema_ref().fields());
            let columns: Vec<_> =
                columns.map(|(values, field)| to_text(values, field).unwrap()).collect();
            rows.extend((0..batch.num_rows()).map(|row| {
                let cells = columns.iter().map(|column| {
                    if column.is_null(row) {
                        "NULL".to_owned()
                    } else {
                        format!("'{}'", column.value(row))
                    }
                });
                cells.collect::<Vec<_>>().join(" ")
            }));
        }
        Ok(rows)
    }

    pub(crate) async fn run(&mut self, sql: &str) -> Vec<String> {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{error}\n{sql}"))
    }
}
