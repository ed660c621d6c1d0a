//! The table functions `table_changes` and `table_diff`, whose bounds are versions or timestamps.

use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use delta_log::Snapshot;
use delta_resolver::Table;
use delta_sources::scan;
use delta_syntax::TableName;

use super::tables::version_number;
use super::{Binder, delta_table};

async fn at_version(latest: &Snapshot, version: u64) -> Result<Snapshot> {
    Ok(if version == latest.version() {
        latest.clone()
    } else {
        Snapshot::at_version(latest.table(), version).await?
    })
}

impl Binder<'_> {
    /// Resolves `bound` to a version. A timestamp selects the last version at or before it.
    async fn version_until(&self, latest: &Snapshot, bound: &ScalarValue) -> Result<u64> {
        if bound.data_type().is_numeric() {
            version_number(bound)
        } else {
            Ok(latest.version_at(self.instant(bound)?).await?)
        }
    }

    /// Returns the rows of `table_changes`. The range may end after the table's newest
    /// version, but may not start after it.
    pub(super) async fn changes(
        &mut self,
        table: &TableName,
        first: &ScalarValue,
        last: Option<&ScalarValue>,
    ) -> Result<Table> {
        let latest = self.committed(table).await?;
        let start = if first.data_type().is_numeric() {
            Some(version_number(first)?)
        } else {
            latest.first_version_since(self.instant(first)?).await?
        };
        let Some(start) = start.filter(|start| *start <= latest.version()) else {
            return Err(Error::new(
                ErrorClass::DeltaVersionNotFound,
                format!(
                    "the changes of {table} cannot start after its newest version, {}",
                    latest.version()
                ),
            ));
        };
        let end = match last {
            Some(last) => self.version_until(&latest, last).await?.min(latest.version()),
            None => latest.version(),
        };
        // Another commit could extend the range. Listing the files is worth it only for a writer.
        let may_write = self.context.transaction().is_some()
            || self.target.as_ref() == Some(latest.table().url());
        if may_write && end == latest.version() {
            self.all_files(&latest).await?;
        }
        let end = at_version(&latest, end).await?;
        let changes = delta_provider::table_changes(start, &end, self.context.time_zone()).await?;
        delta_table(scan("table_changes", changes)?, &end)
    }

    pub(super) async fn diff(
        &mut self,
        table: &TableName,
        [from, to]: [&ScalarValue; 2],
        keys: &[ScalarValue],
    ) -> Result<Table> {
        let latest = self.committed(table).await?;
        let from = at_version(&latest, self.version_until(&latest, from).await?).await?;
        let to = at_version(&latest, self.version_until(&latest, to).await?).await?;
        let keys: Option<Vec<_>> =
            keys.iter().map(|key| Some(key.try_as_str()??.to_owned())).collect();
        let keys = keys.ok_or_else(|| {
            Error::invalid("the keys of table_diff are column names as text, such as 'id'")
        })?;
        let diff = delta_provider::table_diff(&from, &to, &keys, self.context.time_zone()).await?;
        delta_table(scan("table_diff", diff)?, &to)
    }
}
