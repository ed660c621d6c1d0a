//! What a session keeps between BEGIN and COMMIT: the versions that it has seen, and its writes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use delta_error::{Error, ErrorClass, Result};
use delta_log::{Progress, Snapshot, TableStore, same_name};
use delta_provider::{ReadLog, StagedWrite, WriteSequence};
use delta_syntax::TableName;
use url::Url;

use super::app_writes::AppUse;
use super::catalogs::{CatalogId, FullName};
use super::registration::Registration;

/// An open transaction. The copies of a session that its statements run on share it.
#[derive(Debug)]
pub(crate) struct OpenTransaction {
    /// The progress of all stores that the transaction opens. It follows the running statement's.
    pub progress: Progress,
    /// What the transaction's queries have read, for conflict detection at COMMIT.
    pub reads: ReadLog,
    has_ended: AtomicBool,
    seen: Mutex<Seen>,
    writes: futures::lock::Mutex<WriteSequence>,
}

#[derive(Debug, Default)]
struct Seen {
    /// The table that each name stood for when it was first used.
    names: HashMap<(CatalogId, String), TableStore>,
    /// The version of each table that was first read.
    snapshots: HashMap<Url, Snapshot>,
    target: Option<Target>,
    /// Each savepoint's name with the number of writes before it, oldest first.
    savepoints: Vec<(String, usize)>,
    /// Each `txnVersion` that is in use, with the number of writes up to its first.
    apps: Vec<(AppUse, usize)>,
}

/// The one table that a transaction writes.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub name: TableName,
    /// The table with the transaction's writes.
    pub preview: Snapshot,
    /// The table's name, if the transaction creates it.
    pub registration: Option<Registration>,
}

/// The writes of a transaction that has ended.
pub(crate) struct Ended {
    pub writes: WriteSequence,
    pub target: Target,
    /// The version that the writes were made on, unless the table is new.
    pub base: Option<Snapshot>,
}

fn key(name: &FullName) -> (CatalogId, String) {
    (name.catalog.id.clone(), name.name.to_string().to_lowercase())
}

impl OpenTransaction {
    pub(crate) fn begin() -> Self {
        Self {
            progress: Progress::relay(),
            reads: ReadLog::default(),
            has_ended: AtomicBool::new(false),
            seen: Mutex::default(),
            writes: futures::lock::Mutex::default(),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.has_ended.load(Ordering::Acquire)
    }

    /// Returns the name of the table that the transaction creates, if it does.
    pub(crate) fn new_table(&self) -> Option<Registration> {
        self.seen().target.as_ref()?.registration.clone()
    }

    /// Returns the table that `name` stands for in this transaction, if it has been used.
    pub(crate) fn table(&self, name: &FullName) -> Option<TableStore> {
        let new = self.new_table().filter(|new| key(&new.name) == key(name));
        new.map(|new| new.table).or_else(|| self.seen().names.get(&key(name)).cloned())
    }

    pub(crate) fn pin_name(&self, name: &FullName, table: &TableStore) {
        self.seen().names.insert(key(name), table.clone());
    }

    /// Returns the table as the transaction sees it, with its own writes, if it has been read.
    pub(crate) fn snapshot(&self, table: &Url) -> Option<Snapshot> {
        let seen = self.seen();
        let preview = seen.target.as_ref().map(|target| &target.preview);
        preview.filter(|own| own.table().url() == table).or(seen.snapshots.get(table)).cloned()
    }

    /// Returns the version of the table that the transaction first read.
    pub(crate) fn base(&self, table: &Url) -> Option<Snapshot> {
        self.seen().snapshots.get(table).cloned()
    }

    pub(crate) fn pin(&self, snapshot: &Snapshot) {
        self.seen().snapshots.insert(snapshot.table().url().clone(), snapshot.clone());
    }

    /// Fails unless the transaction may write the table `name`, whose folder is `table` if it has
    /// one yet.
    pub(crate) fn check_target(&self, name: &TableName, table: Option<&Url>) -> Result<()> {
        match &self.seen().target {
            Some(target) if Some(target.preview.table().url()) != table => Err(Error::new(
                ErrorClass::TransactionNotSupported,
                format!(
                    "a transaction can write one table, and this one has written {}. COMMIT or ROLLBACK before you write {name}",
                    target.name
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Adds a statement's write. If that fails, the transaction is as it was.
    pub(crate) async fn push(
        &self,
        name: &TableName,
        write: StagedWrite,
        registration: Option<Registration>,
    ) -> Result<()> {
        let mut writes = self.writes.lock().await;
        let preview = writes.push(write).await?;
        match &mut self.seen().target {
            Some(target) => target.preview = preview,
            none => *none = Some(Target { name: name.clone(), preview, registration }),
        }
        Ok(())
    }

    /// Returns how an earlier write of the transaction has used this `txnVersion`, if one has.
    pub(crate) fn app_use(&self, (app_id, version): (&str, i64)) -> Option<AppUse> {
        let is_same = |own: &&AppUse| own.app_id == app_id && own.version == version;
        self.seen().apps.iter().map(|(own, _)| own).find(is_same).cloned()
    }

    /// Notes that the newest write has used a `txnVersion`.
    pub(crate) async fn note_app_use(&self, app: AppUse) {
        let writes = self.writes.lock().await;
        self.seen().apps.push((app, writes.len()));
    }

    /// Sets a savepoint, which hides any earlier one of the same name until it is released.
    pub(crate) async fn savepoint(&self, name: &str) {
        let writes = self.writes.lock().await;
        self.seen().savepoints.push((name.to_owned(), writes.len()));
    }

    fn find_savepoint(&self, name: &str) -> Result<(usize, usize)> {
        let savepoints = &self.seen().savepoints;
        let position = savepoints.iter().rposition(|(own, _)| same_name(own, name));
        position.map(|position| (position, savepoints[position].1)).ok_or_else(|| {
            let message = format!("there is no savepoint `{name}`. The transaction goes on");
            Error::new(ErrorClass::TransactionSavepointNotFound, message).about(name)
        })
    }

    /// Forgets a savepoint and all later ones, and keeps the writes.
    pub(crate) fn release(&self, name: &str) -> Result<()> {
        let (position, _) = self.find_savepoint(name)?;
        self.seen().savepoints.truncate(position);
        Ok(())
    }

    /// Undoes the writes after a savepoint, which stays. Returns how many those were.
    pub(crate) async fn roll_back_to(&self, name: &str) -> Result<usize> {
        let mut writes = self.writes.lock().await;
        let (position, kept) = self.find_savepoint(name)?;
        let undone = writes.len() - kept;
        writes.truncate(kept).await;
        let seen = &mut *self.seen();
        seen.savepoints.truncate(position + 1);
        seen.apps.retain(|(_, writes)| *writes <= kept);
        let left = seen.target.take().zip(writes.preview().cloned());
        seen.target = left.map(|(target, preview)| Target { preview, ..target });
        Ok(undone)
    }

    /// Ends the transaction, and returns its writes if it has any.
    pub(crate) async fn end(&self) -> Option<Ended> {
        let writes = std::mem::take(&mut *self.writes.lock().await);
        self.has_ended.store(true, Ordering::Release);
        let mut seen = std::mem::take(&mut *self.seen());
        let target = seen.target?;
        Some(Ended { writes, base: seen.snapshots.remove(target.preview.table().url()), target })
    }
}
