//! Gives a new table its name.

use delta_catalog::Object;
use delta_error::{Error, ErrorClass, Result};
use delta_log::TableStore;

use super::catalogs::FullName;

/// The name of a table that a statement creates or registers.
#[derive(Debug, Clone)]
pub(crate) struct Registration {
    pub name: FullName,
    pub table: TableStore,
    /// Whether the table has a LOCATION. A managed table has its name from its first commit on.
    pub is_external: bool,
    /// Whether the statement creates the table, rather than registering an existing one.
    pub is_new: bool,
}

impl Registration {
    /// Runs a table's first `commit`, and gives the table its name. That may have been taken in the
    /// time that the statement or transaction has run.
    pub(crate) async fn around<T>(self, commit: impl Future<Output = Result<T>>) -> Result<T> {
        let FullName { catalog, name } = &self.name;
        catalog.check_new_table(name, Some(&self.table).filter(|_| !self.is_external)).await?;
        let committed = commit.await?;
        if !self.is_external && catalog.is_warehouse() {
            // The table exists, so a failed lookup must not fail the statement.
            match catalog.get(name).await {
                Ok(Some(Object::Table(found))) if found.location == self.table.url().as_str() => {}
                Ok(Some(_)) => return Err(self.nameless()),
                Ok(None) | Err(_) => {}
            }
        }
        self.complete().await.map(|()| committed)
    }

    /// Gives the table its name, once the table exists.
    pub(crate) async fn complete(self) -> Result<()> {
        let FullName { catalog, name } = &self.name;
        if !self.is_external || catalog.register_table(name, &self.table, self.is_new).await? {
            return Ok(());
        }
        Err(self.nameless())
    }

    fn nameless(&self) -> Error {
        Error::new(
            ErrorClass::TableOrViewAlreadyExists,
            format!(
                "the name `{}` was taken meanwhile. The table is at `{}`, and has no name",
                self.name.name.name, self.table
            ),
        )
    }
}
