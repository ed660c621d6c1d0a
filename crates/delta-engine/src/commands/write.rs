//! The steps shared by all statements that write rows: applying the session's settings, committing,
//! and building the report.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use delta_error::{Error, Result, counted};
use delta_log::{ColumnMapping, Field, Snapshot, TableChange};
use delta_provider::{DeltaWrite, WritePlan, WriteReport};
use delta_syntax::{TableName, Write};
use url::Url;

use super::{change_rows, create_table, insert, transaction};
use crate::bind::{Binder, SparkCompiler};
use crate::output::Report;
use crate::state::app_writes::{AppUse, Claim, Fingerprint};
use crate::state::{Registration, StatementContext, settings};

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// A write that has been planned, and has changed nothing yet.
pub(super) struct Prepared {
    pub table: TableName,
    pub kind: Kind,
    /// The plan that writes the rows, or `None` if there is nothing to commit.
    pub plan: Option<WritePlan>,
    /// The table's snapshot before the write, or `None` for a new table.
    pub base: Option<Snapshot>,
    pub registration: Option<Registration>,
    /// The table's location. It is needed only for a new table, which has no `base`.
    pub url: Option<Url>,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Create {
        has_rows: bool,
        may_exist: bool,
    },
    Replace,
    Register,
    /// CREATE TABLE IF NOT EXISTS found that the table already exists.
    Exists,
    Insert,
    Copy {
        files: u64,
    },
    Overwrite,
    Delete,
    Update,
    Merge,
}

pub(super) async fn prepare(binder: &mut Binder<'_>, statement: Write) -> Result<Prepared> {
    let is_versioned = matches!(settings::app_version(&binder.context.session), Ok(Some(_)));
    // The statement's text is part of the fingerprint that tells a retry from a different write
    // with the same `txnVersion`. A pipeline flow resumes where it stopped, so its write is never a
    // retry and needs no fingerprint.
    let text = (is_versioned && binder.flow.is_none())
        .then(|| format!("{statement:?} {:?}", binder.context.parameter_values()));
    let prepared = plan(binder, statement).await?;
    let fingerprint = text.zip(prepared.target()).map(|(text, target)| {
        blake3::keyed_hash(binder.hash_of_sources(target).as_bytes(), text.as_bytes())
    });
    Ok(Prepared { fingerprint, ..prepared })
}

async fn plan(binder: &mut Binder<'_>, statement: Write) -> Result<Prepared> {
    match statement {
        Write::Create(create) => create_table::prepare(binder, *create).await,
        Write::Insert(statement) => insert::prepare(binder, *statement).await,
        Write::ChangeRows(statement) => change_rows::prepare(binder, &statement).await,
        Write::Truncate(table) => {
            let snapshot = binder.writable(&table).await?;
            let write =
                once(binder.context, configured(binder, DeltaWrite::truncate(&snapshot)?)?)?;
            Prepared::new(table, Kind::Delete, Some(&snapshot), write, None)
        }
    }
}

pub(super) fn configured(binder: &Binder<'_>, write: DeltaWrite) -> Result<DeltaWrite> {
    let write = write
        .with_compiler(Arc::new(SparkCompiler::new(binder.context.state().clone())))
        .with_read_log(binder.reads.clone());
    let note = binder.context.session.settings.get(settings::USER_METADATA);
    let write = note.into_iter().fold(write, DeltaWrite::with_user_metadata);
    match &binder.flow {
        Some(flow) => flow.record_in(write),
        None => Ok(write),
    }
}

pub(super) const MAPPING_MODE: &str = "delta.columnMapping.mode";

/// Returns whether any of `columns` has a name that needs column mapping, and if so adds a notice
/// that column mapping is being turned on.
pub(super) fn announce_mapping(context: &StatementContext, columns: &[Field]) -> bool {
    let notice = columns.iter().find(|column| column.needs_mapping()).map(|column| {
        format!("Column mapping is now on, since names such as `{}` need it. Very old Delta readers lack it.", column.name())
    });
    notice.map(|notice| context.notices.add(notice)).is_some()
}

fn app_use(context: &StatementContext, app: (&str, i64)) -> Option<AppUse> {
    context.transaction()?.app_use(app)
}

/// Makes the write idempotent if the session has set `txnAppId` and `txnVersion`.
pub(super) fn once(context: &StatementContext, write: DeltaWrite) -> Result<DeltaWrite> {
    Ok(match settings::app_version(&context.session)? {
        // The transaction's commit has the version already, and must not skip its own writes.
        Some(app) if app_use(context, app).is_some_and(|earlier| !earlier.is_repeat) => write,
        Some((app_id, version)) => write.with_app_version(app_id, version),
        None => write,
    })
}

fn version_taken(table: &TableName, (app_id, version): (&str, i64)) -> Error {
    Error::invalid(format!(
        "another write to {table} has used txnVersion {version} of the application '{app_id}', so this \
         one would be skipped. SET {} to a higher number, or RESET it and txnAppId",
        settings::APP_VERSION
    ))
}

impl Prepared {
    pub(super) fn new(
        table: TableName,
        kind: Kind,
        base: Option<&Snapshot>,
        write: DeltaWrite,
        rows: Option<Plan>,
    ) -> Result<Self> {
        let url = Some(write.table().url().clone());
        let plan = match rows {
            Some(rows) => write.plan(rows)?,
            None => write.plan_empty()?,
        };
        Ok(Self { plan: Some(plan), base: base.cloned(), url, ..Self::without_commit(table, kind) })
    }

    pub(super) fn without_commit(table: TableName, kind: Kind) -> Self {
        Self {
            table,
            kind,
            plan: None,
            base: None,
            registration: None,
            url: None,
            fingerprint: None,
        }
    }

    fn target(&self) -> Option<&Url> {
        self.base.as_ref().map(|base| base.table().url()).or(self.url.as_ref())
    }

    pub(super) fn plan(&self) -> Option<Plan> {
        self.plan.clone().map(|plan| Arc::new(plan) as Plan)
    }

    pub(super) async fn distributed(
        mut self,
        context: &StatementContext,
        is_analyzed: bool,
    ) -> Result<Self> {
        if let Some(plan) = self.plan.take() {
            let placed = context.distribute(Arc::new(plan), is_analyzed).await?;
            self.plan = Some(WritePlan::from_root(placed.as_ref())?);
        }
        Ok(self)
    }

    pub(super) async fn run(self, context: &StatementContext) -> Result<Report> {
        self.distributed(context, false).await?.run_without_distributing(context).await
    }

    pub(super) async fn run_without_distributing(
        self,
        context: &StatementContext,
    ) -> Result<Report> {
        let target = self.target().cloned();
        let Self { table, mut kind, plan, base, registration, url: _, fingerprint } = self;
        let app = settings::app_version(&context.session).ok().flatten();
        let key = app.zip(target).map(|((app_id, _), target)| (app_id.to_owned(), target));
        // Claim `txnVersion` before writing, because a write that fails with an unknown outcome may
        // still have committed.
        let earlier = app.and_then(|app| app_use(context, app));
        let claim = key.as_ref().map(|key| {
            if earlier.as_ref().is_some_and(|earlier| !earlier.is_retry) {
                context.session.app_writes.join(key, fingerprint);
            }
            context.session.app_writes.claim(key, fingerprint)
        });
        let mut written = WriteReport::default();
        if let Some(plan) = plan {
            let may_exist = matches!(kind, Kind::Create { may_exist: true, .. });
            let staged = plan.stage(context.state().task_ctx()).await?;
            let is_repeat = staged.report().is_repeat;
            if let Some(app) = app.filter(|_| is_repeat && claim == Some(Claim::Taken)) {
                return Err(version_taken(&table, app));
            }
            match transaction::commit_or_keep(context, &table, staged, registration.clone()).await {
                Err(error) if may_exist && error.is_conflict() => kind = Kind::Exists,
                outcome => written = outcome?,
            }
            if let Some(((app_id, version), open)) = app.zip(context.transaction())
                && earlier.is_none()
            {
                let is_retry = is_repeat && claim == Some(Claim::Retry);
                open.note_app_use(AppUse {
                    app_id: app_id.to_owned(),
                    version,
                    is_repeat,
                    is_retry,
                })
                .await;
            }
        }
        if let Some(registration) =
            registration.filter(|_| matches!(kind, Kind::Register | Kind::Exists))
        {
            registration.complete().await?;
        }
        if let Some((app_id, version)) = app.filter(|_| written.is_repeat) {
            return Ok(Report::new(format!(
                "Skipped: {table} already has version {version} of the application '{app_id}', or a later one."
            )));
        }
        if let Some(key) = key.filter(|_| earlier.is_none()) {
            context.session.app_writes.record(key, fingerprint);
        }
        let inserted = counted(written.rows_inserted, "row");
        let deleted = counted(written.rows_deleted, "row");
        let what = match kind {
            Kind::Exists => {
                return Ok(Report::new(format!("Table {table} exists already. Nothing changed.")));
            }
            Kind::Register => {
                return Ok(Report::new(format!("Registered the existing table as {table}.")));
            }
            Kind::Create { has_rows: false, .. } => format!("Created table {table}"),
            Kind::Create { has_rows: true, .. } => format!("Created table {table} with {inserted}"),
            Kind::Replace => format!("Replaced table {table}, which now has {inserted}"),
            Kind::Insert => format!("Inserted {inserted} into {table}"),
            Kind::Copy { files } => {
                format!("Loaded {inserted} from {} into {table}", counted(files, "file"))
            }
            Kind::Overwrite => format!("Inserted {inserted} into {table} in place of {deleted}"),
            Kind::Delete => format!("Deleted {deleted} from {table}"),
            Kind::Update => format!("Updated {} in {table}", counted(written.rows_updated, "row")),
            Kind::Merge => format!(
                "Merged into {table}: inserted {inserted}, updated {} and deleted {}",
                written.rows_updated, written.rows_deleted
            ),
        };
        let rows = match kind {
            Kind::Delete | Kind::Update | Kind::Merge => {
                written.rows_inserted + written.rows_updated + written.rows_deleted
            }
            _ => written.rows_inserted,
        };
        let report = transaction::report(context, &what, rows, written.version);
        Ok(report.of_write(&table, base.as_ref(), written))
    }
}

/// Turns on schema evolution for a write, and also column mapping if a column name of `rows` needs
/// it.
pub(super) fn evolving(
    context: &StatementContext,
    write: DeltaWrite,
    rows: &Plan,
) -> Result<DeltaWrite> {
    let columns = rows
        .schema()
        .fields()
        .iter()
        .map(|field| Field::from_arrow(field))
        .collect::<Result<Vec<_>, _>>()?;
    let needs_mapping = write.state().schema().mapping() == ColumnMapping::None
        && announce_mapping(context, &columns);
    let mapped = TableChange::SetProperty(MAPPING_MODE.to_owned(), "name".to_owned());
    Ok(if needs_mapping { write.alter([mapped])? } else { write }.with_schema_evolution())
}
