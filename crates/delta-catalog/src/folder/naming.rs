//! Takes and releases the names of a schema's tables and views.

use delta_error::{Error, Result};
use delta_log::TableStore;
use uuid::Uuid;

use super::entries::{Entry, Slot};
use super::renaming::{self, contended};
use super::schema::{Schema, Stored, TableFolder};
use super::{check_new_name, check_not_a_table, is_valid_name};
use crate::object::View;

/// The subfolder of a catalog for the tables whose name's folder holds a table that was renamed.
pub(super) const OTHER_TABLES: &str = "_tables";

/// How often a name is read again because another process has just changed it.
const MAX_ATTEMPTS: u32 = 20;

impl Schema {
    pub(super) async fn check_writable(&self) -> Result<()> {
        check_not_a_table(&self.root).await?;
        self.catalog.storage.check_writable(&self.root).await
    }

    /// Validates `name` and returns the folder for a new table. As in Spark, the folder name is in
    /// lower case, so processes that create the same name in different case compete for the same
    /// folder.
    pub(super) async fn new_table_folder(&self, name: &str) -> Result<TableStore> {
        check_not_a_table(&self.root).await?;
        check_new_name(name, "table")?;
        Ok(self.folder.child(&name.to_lowercase())?)
    }

    /// Returns whether the folder for a new table of this name holds a table.
    pub(super) async fn has_table_folder(&self, name: &str) -> Result<bool> {
        Ok(delta_log::has_log(&self.folder.child(&name.to_lowercase())?).await?)
    }

    /// Returns the folder for a new managed table. That is the [one of its
    /// name](Self::new_table_folder), unless a renamed table lives there. Fails if it still holds a
    /// table that was created with a LOCATION.
    pub(super) async fn reserve(&self, name: &str) -> Result<TableStore> {
        let own = self.new_table_folder(name).await?;
        for _ in 0..MAX_ATTEMPTS {
            let mut slot = self.settled(name).await?;
            match slot.entry() {
                None => return Ok(own),
                Some(Entry::Managed { folder }) => {
                    return Ok(TableFolder::at(&self.root, &folder)?.table);
                }
                Some(Entry::Table { .. } | Entry::View(_)) => break,
                Some(_) => {}
            }
            let mut folder = self.path_of(&name.to_lowercase());
            let is_same = |claimed: &String| claimed.to_lowercase() == folder.to_lowercase();
            if self.catalog.claimed_folders().await?.iter().any(|(_, claimed)| is_same(claimed)) {
                folder = format!("{OTHER_TABLES}/{}-{}", name.to_lowercase(), Uuid::new_v4());
            } else if let Some(Stored::Managed(found)) = self.find_folder(name).await? {
                return Err(Error::invalid(format!(
                    "the folder `{}` holds a table that was made with a LOCATION or a path. To use it, \
                     give that LOCATION. Otherwise move or delete the folder",
                    found.table
                )));
            } else if slot.entry() == Some(Entry::Unowned) {
                return slot.delete().await.map(|()| own);
            }
            slot.swap(Entry::Managed { folder }.into()).await?;
        }
        Err(contended(&self.name_of(name)))
    }

    /// Adds the entry for a view or an external table. Returns false if the name is taken.
    pub(super) async fn add(&self, name: &str, entry: Entry) -> Result<bool> {
        check_new_name(name, "table or view")?;
        self.check_writable().await?;
        let own = self.folder.child(&name.to_lowercase())?;
        let is_itself =
            matches!(&entry, Entry::Table { location } if location == own.url().as_str());
        let mut slot = self.settled(name).await?;
        if let Some(current) = slot.entry() {
            if current == entry {
                return Ok(true);
            }
            if self.stored(name, Some(current)).await?.is_some() {
                return Ok(false);
            }
            self.finish_drop_behind(name, &slot).await?;
            return slot.swap(entry.into()).await;
        }
        if !slot.swap(entry.into()).await? {
            return Ok(false);
        }
        // The new entry must not hide a managed table that was created concurrently.
        let is_taken = !is_itself && self.has_table_folder(name).await?;
        if is_taken {
            slot.delete().await?;
        }
        Ok(!is_taken)
    }

    /// Replaces a view's definition. Returns false if the name is not a view's.
    pub(super) async fn replace_view(&self, name: &str, view: &View) -> Result<bool> {
        check_new_name(name, "view")?;
        for _ in 0..MAX_ATTEMPTS {
            let mut slot = self.settled(name).await?;
            if !matches!(slot.entry(), Some(Entry::View(_))) {
                return Ok(false);
            }
            if slot.swap(Entry::View(view.clone()).into()).await? {
                return Ok(true);
            }
        }
        Err(contended(&self.name_of(name)))
    }

    /// Removes the entry of a view, an external table, or a managed table whose log is gone.
    /// Deletes no data. Returns false if another process has removed or replaced the entry since.
    pub(super) async fn release(&self, name: &str, is_it: impl Fn(&Entry) -> bool) -> Result<bool> {
        if !is_valid_name(name) {
            return Ok(false);
        }
        for _ in 0..MAX_ATTEMPTS {
            let mut slot = self.settled(name).await?;
            if !slot.entry().as_ref().is_some_and(&is_it) {
                return Ok(false);
            }
            // Swapping first stops a rename that is under way. If a table's folder has this name,
            // the marker stays: without it that would become a managed table, whose files DROP deletes.
            if slot.swap(Entry::Unowned.into()).await? {
                if self.find_folder(name).await?.is_none() {
                    slot.delete().await?;
                }
                return Ok(true);
            }
        }
        Err(contended(&self.name_of(name)))
    }

    /// Returns whether `name` stands for the managed table in `table` once that has a log.
    pub(super) async fn is_reserved(&self, name: &str, table: &TableStore) -> Result<bool> {
        let folder = match renaming::current(&self.root, &self.name_of(name)).await? {
            None => self.folder.child(&name.to_lowercase())?,
            Some(Entry::Managed { folder }) => TableFolder::at(&self.root, &folder)?.table,
            Some(_) => return Ok(false),
        };
        Ok(folder.url() == table.url())
    }

    /// Deletes the files that an interrupted DROP has left in the folder that `slot` names, since
    /// nothing leads to them once the entry is overwritten.
    pub(super) async fn finish_drop_behind(&self, name: &str, slot: &Slot) -> Result<bool> {
        let Some(Entry::Managed { folder }) = slot.entry() else { return Ok(false) };
        super::dropping::finish_drop(self, name, &TableFolder::at(&self.root, &folder)?.table).await
    }
}
