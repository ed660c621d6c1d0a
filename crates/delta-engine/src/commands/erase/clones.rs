//! Keeps ERASE from deleting files that a shallow clone needs.

use delta_catalog::ShallowClone;
use delta_error::{Error, Result};
use delta_log::{Erasure, Snapshot};
use delta_syntax::TableName;

use super::pipelines::Condition;
use super::{change_rows, count};
use crate::commands::new_binder;
use crate::state::StatementContext;

/// Fails if `erasure` would delete a file that a shallow clone needs. Otherwise returns the
/// table's clones.
pub(super) async fn check(
    context: &StatementContext,
    source: &Snapshot,
    erasure: &Erasure,
) -> Result<Vec<ShallowClone>> {
    let clones = context.catalogs().clones_of(source.table()).await?;
    match clones.iter().find(|clone| clone.files.iter().any(|path| erasure.deletes(path))) {
        Some(clone) => Err(Error::invalid(format!(
            "the shallow clone {0} needs files that ERASE would delete. First drop it, or give it files of its own \
             with INSERT OVERWRITE {0} SELECT * FROM {0} and then ERASE from it",
            clone.name
        ))),
        None => Ok(clones),
    }
}

/// Runs [`check`] before any row is deleted. At that point `erasure` does not yet list the files
/// with matching rows, so this function also fails if a clone has matching rows.
pub(super) async fn check_before(
    context: &StatementContext,
    condition: &Condition<'_>,
    source: &Snapshot,
    erasure: &Erasure,
) -> Result<()> {
    for ShallowClone { name, location, .. } in check(context, source, erasure).await? {
        let binder = &mut new_binder(context);
        let clone = binder.snapshot(&TableName::Path { format: None, path: location }).await?;
        let statement = condition.applied_to(clone.table());
        // The predicate may not fit a clone whose schema has changed. Such a clone is still
        // protected, because `check` runs again after the rows are deleted.
        let Ok(plan) = change_rows::plan_matches(binder, &statement, &clone, false).await else {
            continue;
        };
        if count(context, &plan).await?.0 > 0 {
            return Err(Error::invalid(format!(
                "the shallow clone {name} has the rows too, and would lose its files. First ERASE from it, or drop it"
            )));
        }
    }
    Ok(())
}
