//! A mock catalog, and a DataFusion session that uses it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use delta_catalog::{Catalog, Name, Object};
use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, Snapshot, TableDefinition, TableStore};
use delta_provider::DeltaWrite;
use delta_unity::{UnityBuilder, UnityCatalog, UnityProvider};
use tempfile::TempDir;

use crate::http::Server;
use crate::mock_catalog::MockCatalog;

pub(crate) struct Unity {
    pub server: Arc<Server>,
    pub folder: TempDir,
    mock: Arc<Mutex<MockCatalog>>,
}

impl Unity {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mock = Arc::new(Mutex::new(MockCatalog::default()));
        let root = url::Url::from_file_path(folder.path().canonicalize().unwrap()).unwrap();
        mock.lock().unwrap().root = root.into();
        let shared = Arc::clone(&mock);
        let server = Server::start(move |request| shared.lock().unwrap().answer(request));
        Self { server, folder, mock }
    }

    /// Starts a catalog that has the empty table `t`, and connects to it.
    pub(crate) async fn with_table(definition: TableDefinition) -> (Self, Client) {
        let unity = Self::start();
        let client = unity.client().await;
        client.create("t", definition).await.unwrap();
        (unity, client)
    }

    pub(crate) fn mock(&self) -> MutexGuard<'_, MockCatalog> {
        self.mock.lock().unwrap()
    }

    pub(crate) fn builder(&self) -> UnityBuilder {
        UnityCatalog::builder(&self.server.url, "main")
    }

    pub(crate) async fn client(&self) -> Client {
        Client::new(self.builder()).await
    }

    /// Returns a path in the folder of the first managed table.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join("id1").join(relative)
    }

    /// Counts the files of the first managed table in `folder` whose names have `text`.
    pub(crate) fn count_files(&self, folder: &str, text: &str) -> usize {
        let files = std::fs::read_dir(self.path(folder)).into_iter().flatten();
        files
            .filter(|file| file.as_ref().unwrap().file_name().to_string_lossy().contains(text))
            .count()
    }

    /// Returns the newest version of `t`, and how many commits the catalog holds.
    pub(crate) fn versions(&self) -> (u64, usize) {
        let mock = self.mock();
        (mock.tables["t"].latest, mock.tables["t"].unpublished.len())
    }
}

pub(crate) struct Client {
    pub catalog: UnityCatalog,
    pub context: SessionContext,
}

impl Client {
    pub(crate) async fn new(builder: UnityBuilder) -> Self {
        let catalog = builder.connect().await.unwrap();
        let context = SessionContext::new();
        delta_provider::install(&context).unwrap();
        context.register_catalog("main", Arc::new(UnityProvider::new(catalog.clone())));
        Self { catalog, context }
    }

    pub(crate) async fn create(&self, table: &str, definition: TableDefinition) -> Result<()> {
        create_at(self.catalog.reserve_table(&name(table)).await?, definition).await
    }

    pub(crate) async fn open(&self, table: &str) -> Result<TableStore> {
        match self.catalog.get(&name(table)).await? {
            Some(Object::Table(found)) => self.catalog.open(&name(table), &found).await,
            _ => Err(self.catalog.not_found(&name(table)).await),
        }
    }

    pub(crate) async fn snapshot(&self) -> Snapshot {
        Snapshot::latest(&self.open("t").await.unwrap()).await.unwrap()
    }

    /// Runs a statement, and returns the values of its first column.
    pub(crate) async fn sql(&self, sql: &str) -> Result<String> {
        let batches = self.context.sql(sql).await?.collect().await?;
        let values = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|row| array_value_to_string(batch.column(0), row).unwrap())
        });
        Ok(values.collect::<Vec<_>>().join(" "))
    }

    pub(crate) async fn insert(&self, n: i64) -> Result<String> {
        self.sql(&format!("INSERT INTO main.s.t VALUES ({n})")).await
    }

    pub(crate) async fn rows(&self) -> String {
        self.sql("SELECT n FROM main.s.t ORDER BY n").await.unwrap()
    }
}

pub(crate) async fn create_at(store: TableStore, definition: TableDefinition) -> Result<()> {
    DeltaWrite::create(store, definition)?.execute_empty().await?;
    Ok(())
}

pub(crate) fn name(table: &str) -> Name {
    Name { schema: "s".to_owned(), name: table.to_owned() }
}

pub(crate) fn numbers() -> TableDefinition {
    TableDefinition::new(vec![Field::new("n", DataType::Long)])
}

#[track_caller]
pub(crate) fn assert_fails<T, E: Into<Error>>(
    outcome: Result<T, E>,
    class: ErrorClass,
    text: &str,
) {
    let error: Error = outcome.err().unwrap().into();
    assert!(error.class() == class && error.to_string().contains(text), "{error:?}");
}
