//! The SQL functions of one schema, each in `_catalog/<schema>/_functions/<name>.json`.

use delta_error::Result;

use super::entries::{self, Entry, EntryFile};
use super::schema::Schema;
use super::{check_new_name, is_valid_name};
use crate::object::Function;

const FUNCTIONS: &str = "_functions";

impl Schema {
    fn function_file(&self, name: &str) -> Result<EntryFile> {
        EntryFile::new(&self.root, &[&self.name, FUNCTIONS, name])
    }

    pub(super) async fn functions(&self) -> Result<Vec<String>> {
        entries::names(&self.root, &[&self.name, FUNCTIONS]).await
    }

    pub(super) async fn function(&self, name: &str) -> Result<Option<Function>> {
        if !is_valid_name(name) {
            return Ok(None);
        }
        Ok(match self.function_file(name)?.read().await? {
            Some(Entry::Function(function)) => Some(function),
            _ => None,
        })
    }

    pub(super) async fn create_function(
        &self,
        name: &str,
        function: &Function,
        replaces: bool,
    ) -> Result<bool> {
        check_new_name(name, "function")?;
        self.check_writable().await?;
        let file = self.function_file(name)?;
        let entry = Entry::Function(function.clone());
        if replaces {
            return file.replace(entry).await.map(|()| true);
        }
        Ok(file.read().await?.is_none() && file.create(entry).await?)
    }

    pub(super) async fn drop_function(&self, name: &str) -> Result<bool> {
        if self.function(name).await?.is_none() {
            return Ok(false);
        }
        self.function_file(name)?.delete().await.map(|()| true)
    }
}
