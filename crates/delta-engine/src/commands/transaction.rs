//! BEGIN, COMMIT, ROLLBACK and savepoints, and what may stand between them.

use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result, counted};
use delta_provider::{StagedWrite, WriteReport};
use delta_syntax::{Analyze, CatalogChange, Statement, TableName, TransactionControl};

use crate::bind::Binder;
use crate::output::Report;
use crate::state::{Ended, OpenTransaction, Registration, SessionData, StatementContext};

pub(super) async fn control(
    context: &StatementContext,
    session: &mut SessionData,
    statement: TransactionControl,
) -> Result<Report> {
    let Some(transaction) = context.transaction() else {
        if !matches!(statement, TransactionControl::Begin) {
            let message = "no transaction is open, so each statement has committed by itself. BEGIN starts one";
            return Err(Error::new(ErrorClass::TransactionNotActive, message));
        }
        session.transaction = Some(Arc::new(OpenTransaction::begin()));
        return Ok(Report::new("Began a transaction.".to_owned()));
    };
    // None of these may be given up halfway.
    let committing = context.progress().begin_commit()?;
    let message = match statement {
        TransactionControl::Begin => {
            let message =
                "a transaction is open already. COMMIT or ROLLBACK it first, or set a SAVEPOINT";
            return Err(Error::new(ErrorClass::TransactionAlreadyActive, message));
        }
        TransactionControl::Commit => {
            let report = commit(context, transaction).await?;
            report.version.into_iter().for_each(|version| committing.landed(version));
            return Ok(report);
        }
        TransactionControl::Rollback => match transaction.end().await {
            Some(Ended { mut writes, target, .. }) => {
                let undone = counted(writes.len() as u64, "write");
                writes.truncate(0).await;
                format!("Rolled back {undone} to {}.", target.name)
            }
            None => "Rolled back. The transaction had written nothing.".to_owned(),
        },
        TransactionControl::Savepoint(name) => {
            transaction.savepoint(&name).await;
            format!("Set savepoint {name}.")
        }
        TransactionControl::RollbackTo(name) => {
            let undone = transaction.roll_back_to(&name).await?;
            format!("Rolled back {} to savepoint {name}.", counted(undone as u64, "write"))
        }
        TransactionControl::Release(name) => {
            transaction.release(&name)?;
            format!("Released savepoint {name}.")
        }
    };
    Ok(Report::new(message))
}

async fn commit(context: &StatementContext, transaction: &OpenTransaction) -> Result<Report> {
    let Some(Ended { writes, target, base }) = transaction.end().await else {
        return Ok(Report::new("Committed. The transaction had written nothing.".to_owned()));
    };
    let what = format!("Committed {} to {}", counted(writes.len() as u64, "write"), target.name);
    let commit = writes.commit(&transaction.reads, context.state().task_ctx());
    let mut has_committed = false;
    let commit = async { commit.await.inspect(|_| has_committed = true) };
    let written = match named(target.registration, commit).await {
        Ok(written) => written,
        Err(error) if has_committed || error.class() == ErrorClass::CommitOutcomeUnknown => {
            return Err(error);
        }
        Err(mut error) => {
            if let Some(base) = &base
                && delta_log::has_log(base.table()).await.is_ok_and(|has_log| !has_log)
            {
                let message = format!("another process has dropped {}", target.name);
                error = Error::new(ErrorClass::TableOrViewNotFound, message);
            }
            return Err(
                error.with_advice("The whole transaction is rolled back, so start again at BEGIN")
            );
        }
    };
    let rows = written.rows_inserted + written.rows_updated + written.rows_deleted;
    Ok(Report::of_commit(&what, rows, written.version).of_write(
        &target.name,
        base.as_ref(),
        written,
    ))
}

/// Runs `commit`, and gives the table its name if it is new.
async fn named(
    registration: Option<Registration>,
    commit: impl Future<Output = delta_provider::Result<WriteReport>>,
) -> Result<WriteReport> {
    let commit = Box::pin(async { Ok(commit.await?) });
    match registration {
        Some(registration) => registration.around(commit).await,
        None => commit.await,
    }
}

/// Commits a statement's write to `table`, or adds it to the open transaction.
pub(super) async fn commit_or_keep(
    context: &StatementContext,
    table: &TableName,
    write: StagedWrite,
    registration: Option<Registration>,
) -> Result<WriteReport> {
    let Some(transaction) = context.transaction() else {
        return named(registration, write.commit()).await;
    };
    // A statement that is reported as cancelled must not become part of the transaction.
    let _keeping = context.progress().begin_commit()?;
    let written = write.report().clone();
    transaction.push(table, write, registration).await?;
    Ok(written)
}

/// Starts the report of a write that has gone through [`commit_or_keep`].
pub(super) fn report(
    context: &StatementContext,
    what: &str,
    rows: u64,
    version: Option<u64>,
) -> Report {
    if context.transaction().is_none() {
        return Report::of_commit(what, rows, version);
    }
    let mut report = Report::new(format!("{what} (not committed yet)."));
    report.rows = rows;
    report
}

/// Fails if a transaction is open. `what` names the action, which could not be rolled back.
pub(super) fn refuse_inside(context: &StatementContext, what: &str) -> Result<()> {
    if context.transaction().is_none() {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::TransactionNotSupported,
        format!(
            "{what} cannot be part of a transaction. COMMIT or ROLLBACK first, and then run it by itself"
        ),
    ))
}

/// Fails if a transaction is open and `statement` cannot be rolled back, or needs commits of its own.
pub(super) fn check_allowed(binder: &Binder<'_>, statement: &Statement) -> Result<()> {
    let what = match statement {
        Statement::Catalog(change) => match change {
            CatalogChange::Use { .. } | CatalogChange::Attach(_) => return Ok(()),
            CatalogChange::CreateView(view) if view.is_temporary => return Ok(()),
            CatalogChange::AlterView(name, _)
            | CatalogChange::Rename { from: name, .. }
            | CatalogChange::Drop { name, .. }
                if binder.temporary_view(name).is_some() =>
            {
                return Ok(());
            }
            CatalogChange::Drop { .. } | CatalogChange::DropContainer { .. } => "DROP",
            CatalogChange::Detach { .. } => "DETACH",
            _ => "a change to the catalog",
        },
        Statement::Maintenance(..) => "OPTIMIZE, REORG, VACUUM or FSCK",
        Statement::Checkpoint(_) => "CHECKPOINT",
        Statement::DropFeature { .. } => "DROP FEATURE",
        Statement::Erase { .. } => "ERASE",
        Statement::Restore(_) => "RESTORE",
        Statement::Convert(_) => "CONVERT TO DELTA",
        Statement::CopyTo(_) => "COPY TO",
        Statement::Analyze(Analyze::Files(_)) => "COMPUTE DELTA STATISTICS",
        Statement::Query(_)
        | Statement::Explain { .. }
        | Statement::Inspect(_)
        | Statement::Write(_)
        | Statement::CopyInto(_)
        | Statement::Alter(..)
        | Statement::ClusterBy(..)
        | Statement::SyncIdentity(..)
        | Statement::Transaction(_)
        | Statement::Function(_)
        | Statement::Variable(_)
        | Statement::ExecuteImmediate(_)
        | Statement::Analyze(_)
        | Statement::Cache(_)
        | Statement::Set { .. } => return Ok(()),
    };
    refuse_inside(binder.context, what)
}
