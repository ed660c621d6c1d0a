//! RENAME, which changes two entry files atomically and moves no data.
//!
//! ```text
//! 1. old name: stamped     2. new name: Arriving     3. old name: Departed     4. new name: the entry
//! ```
//!
//! Each step replaces a file only if it is as it was read. Step 3 is the commit: a reader who finds
//! `Arriving` looks at the old name. Whoever wants to write a name first [settles](settled) what an
//! interrupted or running rename has left there.

use delta_error::{Error, ErrorClass, Result};
use delta_log::TableStore;
use uuid::Uuid;

use super::entries::{Entry, EntryFile, Record, Slot};
use super::schema::{Schema, Stored, TableFolder};
use super::{check_new_name, is_valid_name};
use crate::object::Name;

/// How often a step starts over because another process has changed one of its names.
const MAX_ATTEMPTS: u32 = 20;

fn file_of(root: &TableStore, name: &Name) -> Result<EntryFile> {
    EntryFile::new(root, &[&name.schema, &name.name])
}

fn has_departed(slot: &Slot, id: Uuid) -> bool {
    matches!(slot.entry(), Some(Entry::Departed { rename, .. }) if rename == id)
}

pub(super) fn contended(name: &Name) -> Error {
    let message = format!("other processes keep changing {name}. Run the statement again");
    Error::new(ErrorClass::DeltaConcurrentWrite, message)
}

pub(super) fn gone(name: &Name) -> Error {
    let message = format!("another process has renamed or dropped {name}");
    Error::new(ErrorClass::TableOrViewNotFound, message)
}

/// Stops a rename of the managed table in the folder `path`. Fails if `name` no longer stands for it.
///
/// DROP calls this after it has marked the table, and a rename looks for that mark after step 1. So
/// they never both succeed.
pub(super) async fn stop(schema: &Schema, name: &str, path: &str) -> Result<()> {
    if !is_valid_name(name) {
        return Ok(());
    }
    for _ in 0..MAX_ATTEMPTS {
        let mut slot = schema.settled(name).await?;
        let entry = match slot.entry() {
            None => return Ok(()),
            Some(Entry::Managed { folder }) if folder == path => Entry::Managed { folder },
            Some(_) => return Err(gone(&schema.name_of(name))),
        };
        if slot.swap(Record::from(entry).stamped(Uuid::new_v4())).await? {
            return Ok(());
        }
    }
    Err(contended(&schema.name_of(name)))
}

/// Reads the entry of `name` as it counts, without writing. It is never `Arriving`.
pub(super) async fn current(root: &TableStore, name: &Name) -> Result<Option<Entry>> {
    let file = file_of(root, name)?;
    let mut entry = file.read().await?;
    while let Some(Entry::Arriving { rename, from, record }) = &entry {
        if has_departed(&file_of(root, from)?.slot().await?, *rename) {
            return Ok(Some(record.entry()));
        }
        // The rename may have ended since, and its old name be in use again.
        let again = file.read().await?;
        if again == entry {
            return Ok(Some(Entry::Unowned));
        }
        entry = again;
    }
    Ok(entry)
}

/// Reads the entry of `name` in order to change it. A rename that has committed is completed, and
/// one that has not is stopped for good. So if the entry is `Arriving` or `Departed`, the name is
/// free.
pub(super) async fn settled(root: &TableStore, name: &Name) -> Result<Slot> {
    let file = file_of(root, name)?;
    for _ in 0..MAX_ATTEMPTS {
        let mut slot = file.slot().await?;
        match slot.entry() {
            Some(Entry::Departed { rename, to }) => {
                complete(&mut file_of(root, &to)?.slot().await?, rename).await?;
            }
            Some(Entry::Arriving { rename, from, .. }) => {
                let mut source = file_of(root, &from)?.slot().await?;
                if has_departed(&source, rename) {
                    complete(&mut slot, rename).await?;
                    continue;
                }
                if let Some(record) = source.record().filter(|own| own.stamp == Some(rename)) {
                    source.swap(record.clone().stamped(Uuid::new_v4())).await?;
                    continue;
                }
                if file.read().await? != slot.entry() {
                    continue;
                }
            }
            _ => {}
        }
        return Ok(slot);
    }
    Err(contended(name))
}

/// Takes the last step of the committed rename `id`, unless another process has.
async fn complete(target: &mut Slot, id: Uuid) -> Result<()> {
    if let Some(Entry::Arriving { rename, record, .. }) = target.entry()
        && rename == id
    {
        target.swap(*record).await?;
    }
    Ok(())
}

/// Renames a table or view. Returns false if the new name is taken.
pub(super) async fn rename(source: &Schema, old: &str, target: &Schema, new: &str) -> Result<bool> {
    check_new_name(new, "table or view")?;
    let from = source.name_of(old);
    let to = target.name_of(new);
    if !is_valid_name(old) {
        return Err(Error::invalid(format!(
            "`{old}` is a folder whose name the catalog cannot record. Rename the folder itself"
        )));
    }
    target.check_writable().await?;
    for attempt in 0..MAX_ATTEMPTS {
        if let Some(is_renamed) = try_rename(source, &from, target, &to).await? {
            return Ok(is_renamed);
        }
        source.folder.environment().back_off(attempt).await;
    }
    Err(contended(&from))
}

/// Returns whether the object was renamed, or `None` if another process got in the way.
async fn try_rename(
    source: &Schema,
    from: &Name,
    target: &Schema,
    to: &Name,
) -> Result<Option<bool>> {
    let mut old = source.settled(&from.name).await?;
    let record = match (source.stored(&from.name, old.entry()).await?, old.entry()) {
        (Some(_), Some(entry)) => Record::from(entry),
        (Some(Stored::Managed(table)), None) => Entry::Managed { folder: table.path }.into(),
        _ => return Err(gone(from)),
    };
    let mut new = target.settled(&to.name).await?;
    if target.stored(&to.name, new.entry()).await?.is_some() {
        return Ok(Some(false));
    }
    target.finish_drop_behind(&to.name, &new).await?;

    let id = Uuid::new_v4();
    let was_absent = new.record().is_none();
    let arriving =
        Entry::Arriving { rename: id, from: from.clone(), record: Box::new(record.clone()) };
    if !old.swap(record.stamped(id)).await? {
        return Ok(None);
    }
    // In this order, since a DROP removes its mark only after the log.
    if let Some(Entry::Managed { folder }) = old.entry() {
        let table = TableFolder::at(&source.root, &folder)?.table;
        delta_log::check_not_dropping(&table).await?;
        if !delta_log::has_log(&table).await? {
            return Err(gone(from));
        }
    }
    if !new.swap(arriving.into()).await? {
        return Ok(None);
    }
    // The reservation must not hide a managed table that was created meanwhile.
    if was_absent && target.has_table_folder(&to.name).await? {
        return new.delete().await.map(|()| Some(false));
    }
    if !old.swap(Entry::Departed { rename: id, to: to.clone() }.into()).await? {
        return Ok(None);
    }
    // The rename stands even if this fails, and the next writer of either name completes it.
    let _ = complete(&mut new, id).await;
    Ok(Some(true))
}
